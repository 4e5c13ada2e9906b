from datetime import date, timedelta

import numpy as np
import pytest

from edge.config.load import load_config
from edge.errors import UserError
from edge.tools.train.prepare import choose_inputs, merged, sift
from edge.tools.train.request import Request
from edge.tools.train.units import parse_map
from tests.support.fuel_data import tug_columns, write_table

TARGET = "propulsion_fuel_kg_h"
NOON_MAP = (f"{TARGET}=HFO+MGO:t", "shaft_rpm=RPM", "wind_true_speed_ms=Wind:bft", "draft_m=Fore+Aft")


def prepare(path, maps=(), **options):
    sources = dict(parse_map(text, 850) for text in maps)
    request = Request(config=load_config(None), target=TARGET, tables=[path], out=path, sources=sources, **options)
    data = merged(request)
    return sift(data, choose_inputs(data, request), request)


def noon_reports():
    days = [date(2025, 1, 1) + timedelta(days) for days in range(80)]
    rows = [[day, 20, 60.5 + index % 9, 20.5 + index % 9, "", 4, 10, 11] for index, day in enumerate(days)]
    rows[3][1] = 6
    rows[4][2] = 650
    rows[5][3] = 0
    rows[6][5] = 44
    return [*rows, [days[0], 13, 61, 9, 1, 4, 10, 11]]


def test_noon_reports_are_prepared_alike_however_they_were_saved(tmp_path):
    header = ["Date", "Steaming hours", "RPM", "HFO", "MGO", "Wind", "Fore", "Aft"]
    clean, typed = tmp_path / "clean.csv", tmp_path / "typed.csv"
    clean.write_text("\n".join(",".join(map(str, row)) for row in [header, *noon_reports()]))
    rows = [
        [day.strftime("%d/%m/%Y"), *(str(cell).replace(".", ",") for cell in rest)] for day, *rest in noon_reports()
    ]
    typed.write_text("Noon reports\n\n" + "\n\n".join(";".join(row).upper() for row in [header, *rows[::-1]]))
    first, second = prepare(clean, NOON_MAP), prepare(typed, NOON_MAP)
    assert list(first.removed.values()) == [1] * 5 and first.removed == second.removed
    assert [rule.split()[0] for rule in first.removed] == [
        "repeated",
        "under",
        "dead",
        "shaft_rpm",
        "wind_true_speed_ms",
    ]
    assert all(np.array_equal(first.columns[name], second.columns[name]) for name in first.columns)
    assert first.columns[TARGET][0] == 20_500 / 20
    assert (first.columns["draft_m"][0], first.columns["wind_true_speed_ms"][0]) == pytest.approx((10.5, 6.688))


def test_dead_and_stuck_meters_and_stopped_shafts_are_dropped(tmp_path):
    columns = tug_columns(400, leg_rows=5)
    columns[TARGET][:20], columns[TARGET][50:90], columns[TARGET][100] = 0, 123.4, np.nan
    columns["port_rpm"][200:210] = columns["stbd_rpm"][200:210] = 0
    removed = prepare(write_table(tmp_path / "t.csv", columns)).removed
    assert removed == {f"no {TARGET}": 1, "shafts stopped": 10, "dead meter or no burn": 20, "stuck meter": 40}


def test_default_inputs_never_include_fuel_and_skip_an_empty_column(tmp_path):
    columns = tug_columns(100) | {"stw_kn": np.full(100, np.nan), "expected_stw_kn": np.ones(100), "x": np.ones(100)}
    path = write_table(tmp_path / "t.csv", columns)
    defaults = ["port_rpm", "sog_kn", "stbd_rpm", "wind_rel_angle_deg", "wind_rel_speed_ms"]
    assert prepare(path).inputs == defaults
    assert prepare(path, inputs=["x"]).inputs == [*defaults, "x"]
    assert prepare(path, inputs=["sog_kn", "x"]).inputs == ["sog_kn", "x"]
    with pytest.raises(UserError, match="give the answer away"):
        prepare(path, inputs=["port_fuel_kg_h"])


@pytest.mark.parametrize(("count", "row_s"), [(30, 3600), (300, 1)])
def test_too_little_data_is_refused(tmp_path, count, row_s):
    with pytest.raises(UserError, match="too little data"):
        prepare(write_table(tmp_path / "t.csv", tug_columns(count), row_s))


@pytest.mark.parametrize(
    ("text", "factor"), [(f"{TARGET}=F:MT/d", 1000 / 24), (f"{TARGET}=F:L/h", 0.85), ("sog_kn=S:km/h", 1 / 1.852)]
)
def test_units(text, factor):
    assert parse_map(text, 850)[1].factor == pytest.approx(factor)


@pytest.mark.parametrize(
    ("text", "message"), [("speed", "write it like"), ("stw=S", "is no channel"), ("stw_kn=S:t/day", "cannot be in")]
)
def test_a_bad_map_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        parse_map(text, 850)
