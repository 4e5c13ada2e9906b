"""A made-up twin-screw tug whose true burn is known, as columns, a config and a table."""

import numpy as np

from edge.config.load import load_config
from edge.pipeline.rows import Rows
from tests.support.core import columns_of

START_S = 1_772_400_000
PLANT = """
[vessel]
id = "tug"
[ports.fuel]
url = "/dev/null"
protocol = "modbus"
[meters.a]
port = "fuel"
address = 1
profile = "krohne-mfc400"
[meters.b]
port = "fuel"
address = 2
profile = "krohne-mfc400"
[engines.port]
role = "propulsion"
meter = "a"
[engines.stbd]
role = "propulsion"
meter = "b"
[shafts.port]
source = "S2"
engine = "port"
rated_kw = 1800
rated_rpm = 250
[shafts.stbd]
source = "S1"
engine = "stbd"
rated_kw = 1800
rated_rpm = 250
"""


def tug_config(folder, extra="", text=PLANT):
    path = folder / "vessel.toml"
    path.write_text(text + extra)
    return load_config(path)


def tug_columns(count, seed=0, leg_rows=90):
    """Legs of running free and of pushing, which burns a fifth more. Neither follows the day-one curve."""
    random = np.random.default_rng(seed)
    legs = count // leg_rows + 1
    rpm = np.repeat(random.uniform(70, 240, legs), leg_rows)[:count]
    pushing = np.repeat(random.random(legs) < 0.4, leg_rows)[:count]
    burn = (14 + 290 * (rpm / 250) ** 2.8) * np.where(pushing, 1.2, 1.0)
    port, stbd = (scale * burn * random.normal(1, 0.01, count) for scale in (1.0, 0.93))
    return {
        "port_rpm": rpm,
        "stbd_rpm": rpm + random.normal(0, 0.2, count),
        "sog_kn": np.where(pushing, 1.0, rpm / 20) + random.uniform(0, 0.1, count),
        "wind_rel_speed_ms": random.uniform(0, 12, count),
        "wind_rel_angle_deg": random.uniform(0, 360, count),
        "port_fuel_kg_h": port,
        "stbd_fuel_kg_h": stbd,
        "propulsion_fuel_kg_h": port + stbd,
    }


def rows_of(columns, start=0, end=None, time_s=None):
    values = {name: np.array(column[start:end], float) for name, column in columns.items()}
    count = len(next(iter(values.values())))
    times = START_S + start + np.arange(count) if time_s is None else time_s[start:end]
    return Rows(times, np.ones(count, bool), {}, values, {}, {}, columns_of("port", "stbd"))


def write_table(path, columns, row_s=60):
    count = len(next(iter(columns.values())))
    times = np.datetime_as_string((START_S + row_s * np.arange(count)).astype("datetime64[s]"), timezone="UTC")
    with path.open("w") as file:
        print("time", *columns, sep=",", file=file)
        for time, row in zip(times, np.column_stack(list(columns.values())), strict=True):
            print(time, *("" if value != value else f"{value:.2f}" for value in row.tolist()), sep=",", file=file)
    return path
