from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.config.load import load_config
from edge.errors import UserError
from edge.pipeline.clean.stage import CleanState
from edge.pipeline.state import pack, unpack
from edge.records.channels import Quality
from tests.support.core import cleaner_for
from tests.support.signals import cleaned_apart, cleaned_rows, joined, manoeuvres, rms, rows_of, with_spikes

VESSEL = """
vessel.id = "test"
ports.fuel = { url = "/dev/null", protocol = "modbus" }
meters.main = { port = "fuel", address = 1, profile = "krohne-mfc400" }
meters.gen = { port = "fuel", address = 2, profile = "krohne-mfc400" }
engines.main = { role = "propulsion", meter = "main" }
engines.gen = { role = "auxiliary", meter = "gen" }
shafts.main = { source = "S1", engine = "main" }
"""


@pytest.fixture(scope="module")
def configure(tmp_path_factory):
    def load(extra=""):
        path = tmp_path_factory.mktemp("config") / "vessel.toml"
        path.write_text(VESSEL + extra)
        return load_config(path)

    return load


@pytest.fixture(scope="module")
def config(configure):
    return configure()


def voyage(seed, length):
    rng = np.random.default_rng(seed)
    rpm = manoeuvres(rng, length)
    truth = {"main_rpm": rpm, "main_fuel_kg_h": 12 + 2.2e-5 * rpm**3, "gen_fuel_kg_h": np.full(length, 11.0)}
    truth |= {"sog_kn": rpm / 20, "wind_rel_speed_ms": np.full(length, 6.0)}
    noise = dict(zip(truth, (0.8, 5, 0.3, 0.05, 0.3), strict=True))
    raw = {name: truth[name] + rng.normal(0, noise[name], length) for name in truth}
    raw["main_fuel_kg_h"], truth["spikes"] = with_spikes(rng, raw["main_fuel_kg_h"], 0.006, (100, 900))
    raw["wind_rel_angle_deg"] = rng.normal(0, 5, length) % 360
    raw["lat_deg"], raw["lon_deg"] = 1 + rng.normal(0, 1e-5, (2, length))
    raw["main_flow_kg_h"] = raw["propulsion_fuel_kg_h"] = raw["main_fuel_kg_h"]
    raw["fuel_kg_h"] = raw["main_fuel_kg_h"] + raw["gen_fuel_kg_h"]
    return raw, truth


def assert_same(rows, wanted):
    np.testing.assert_array_equal(rows.time_s, wanted.time_s)
    np.testing.assert_array_equal(rows.heard, wanted.heard)
    for field in ("raw", "values", "quality", "work"):
        np.testing.assert_equal(getattr(rows, field), getattr(wanted, field))


def restored(cleaner, config):
    fresh = cleaner_for(config)
    fresh.state = unpack(pack(cleaner.state), CleanState)
    return fresh


@settings(max_examples=20)
@given(seed=st.integers(0, 99), cuts=st.sets(st.integers(1, 299), max_size=15), singly=st.integers(0, 280))
def test_any_split_with_restarts_and_late_columns_gives_the_same_rows(config, seed, cuts, singly):
    raw, _ = voyage(seed, 300)
    raw["wind_rel_speed_ms"][60:200] = 6.1
    raw["sog_kn"][150:160] = raw["main_rpm"][:50] = np.nan
    raw["depth_m"] = np.where(np.arange(300) < 90, np.nan, 2 * raw["main_rpm"])
    cleaner, blocks = cleaner_for(config), []
    for start, end in pairwise(sorted({0, 300, *cuts, *range(singly, singly + 9)})):
        present = {name: column for name, column in raw.items() if not np.isnan(column[:end]).all()}
        blocks.append(cleaner.process(rows_of(present, start, end)))
        cleaner = restored(cleaner, config)
    assert_same(joined([*blocks, cleaner.flush()]), cleaned_rows(cleaner_for(config), raw))


def test_rows_come_out_in_step_five_seconds_late(config):
    raw, _ = voyage(1, 100)
    raw["sog_kn"][40:43] = np.nan
    cleaner, given_rows = cleaner_for(config), rows_of(raw)
    first = cleaner.process(given_rows)
    assert (cleaner.delay_s, len(first)) == (5, 95)
    rows = joined([first, cleaner.flush()])
    assert cleaner.flush() is None
    assert_same(given_rows, rows_of(raw))
    np.testing.assert_equal((rows.heard, rows.raw, rows.work), (given_rows.heard, raw, given_rows.work))
    assert rows.values.keys() == rows.quality.keys() == raw.keys() - {"main_flow_kg_h"}
    np.testing.assert_array_equal(np.isnan(rows.values["sog_kn"]), np.isnan(raw["sog_kn"]))
    assert (rows.quality["sog_kn"][40:43] == Quality.MISSING).all()
    np.testing.assert_array_equal(rows.values["lat_deg"], raw["lat_deg"])


def test_what_follows_a_flush_is_not_mixed_with_what_came_before(config):
    cleaner, jitter = cleaner_for(config), np.random.default_rng(1).normal(0, 1, 100)
    cleaned_rows(cleaner, {"main_rpm": 100 + jitter})
    np.testing.assert_array_equal(cleaned_rows(cleaner, {"main_rpm": [101.0, 101]}).values["main_rpm"], [101, 101])


def test_defaults_remove_noise_and_flag_only_the_spikes(config):
    raw, truth = voyage(2, 8_000)
    rows = cleaned_rows(cleaner_for(config), raw)
    assert rms(rows.values["main_fuel_kg_h"] - truth["main_fuel_kg_h"]) < 1.7
    assert rms(rows.values["main_rpm"] - truth["main_rpm"]) < 0.45
    assert rms((rows.values["wind_rel_angle_deg"] + 180) % 360 - 180) < 2
    flagged = rows.quality["main_fuel_kg_h"] == Quality.SPIKE
    assert flagged[truth["spikes"]].all()
    assert flagged[~truth["spikes"]].mean() < 0.002
    np.testing.assert_array_equal(
        rows.values["fuel_kg_h"], rows.values["main_fuel_kg_h"] + rows.values["gen_fuel_kg_h"]
    )
    assert (rows.quality["fuel_kg_h"][flagged] == Quality.SPIKE).all()


def test_shaft_speed_sharpens_the_fuel_of_its_engine(config):
    raw, truth = voyage(2, 4_000)
    guided, alone = (
        rms(cleaned_rows(cleaner_for(config), given).values["main_fuel_kg_h"] - truth["main_fuel_kg_h"])
        for given in (raw, {"main_fuel_kg_h": raw["main_fuel_kg_h"]})
    )
    assert guided < 0.9 * alone


def test_a_twelve_second_push_keeps_its_height_and_its_fuel(config):
    fuel = np.repeat([20.0, 360, 20], [200, 12, 200])
    rows = cleaned_rows(cleaner_for(config), {"main_fuel_kg_h": fuel + np.random.default_rng(3).normal(0, 5, 412)})
    np.testing.assert_allclose(rows.values["main_fuel_kg_h"][195:220], fuel[195:220], atol=12)
    assert rows.values["main_fuel_kg_h"][200:212].mean() == pytest.approx(360, rel=0.02)
    assert not rows.quality["main_fuel_kg_h"][195:220].any()


@pytest.mark.parametrize("case", ["burn changes at steady rpm", "rpm changes at steady burn"])
def test_shaft_speed_does_no_harm_where_fuel_does_not_follow_it(config, case):
    rng = np.random.default_rng(4)
    rpm, fuel = manoeuvres(rng, 4_000), np.full(4_000, 100.0)
    if case == "burn changes at steady rpm":
        rpm, fuel = np.full(4_000, 200.0), np.tile(np.repeat([150.0, 180], 100), 20)
    raw = {"main_fuel_kg_h": fuel + rng.normal(0, 5, 4_000)}
    alone = cleaned_rows(cleaner_for(config), raw).values["main_fuel_kg_h"]
    guided = cleaned_rows(cleaner_for(config), raw | {"main_rpm": rpm + rng.normal(0, 0.8, 4_000)}).values[
        "main_fuel_kg_h"
    ]
    assert rms(guided - fuel) < 1.1 * rms(alone - fuel)


def test_a_stopped_engine_reads_exactly_zero_at_once(config):
    running = np.random.default_rng(5).normal(9, 4, 100)
    values = cleaned_rows(
        cleaner_for(config), {"main_fuel_kg_h": np.concatenate([running, np.zeros(60), running])}
    ).values
    assert not values["main_fuel_kg_h"][100:160].any()


def test_an_engine_that_starts_is_not_taken_for_spikes(config):
    runs = np.random.default_rng(5).normal(25, 4, (40, 120)) * (np.arange(120) >= 90)
    assert (
        cleaned_rows(cleaner_for(config), {"main_fuel_kg_h": runs.ravel()}).quality["main_fuel_kg_h"].astype(bool).sum()
        < 5
    )


PLACES = {
    "after a flat zero": lambda running: (np.append(np.zeros(80), running), range(80, 92)),
    "after a short stop": lambda running: (np.concatenate([running, np.zeros(9), running]), range(49, 55)),
    "after the start of the service": lambda running: (running, range(12)),
    "after a short gap": lambda running: (np.concatenate([running, [np.nan] * 6, running]), range(46, 52)),
    "before a flat zero": lambda running: (np.concatenate([np.zeros(9), running[:6], np.zeros(9)]), range(12, 15)),
    "before a gap": lambda running: (running, range(37, 40)),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("name", "level", "noise", "sizes"),
    [
        ("main_fuel_kg_h", 25, 3, (-228, -60, 60, 900)),
        ("main_fuel_kg_h", 300, 5, (-200, 250)),
        ("main_rpm", 70, 0.8, (-35, 60)),
        ("wind_rel_speed_ms", 7, 0.4, (12,)),
    ],
)
def test_no_spike_passes_where_little_is_known_of_the_signal(config, place, name, level, noise, sizes):
    rng = np.random.default_rng(12)
    truth, tried = PLACES[place](np.full(40, float(level)))
    spikes = list(product(tried, sizes))
    cases = truth + (truth != 0) * rng.normal(0, noise, (len(spikes), len(truth)))
    for case, (at, size) in zip(cases, spikes, strict=True):
        case[at] += size
    for (at, size), case, values, flagged in zip(
        spikes, cases, *cleaned_apart(cleaner_for(config), name, cases), strict=True
    ):
        # Between its neighbours, a reading could be part of a real start or stop.
        if not (0 < at < len(case) - 1 and (case[at] - case[at - 1]) * (case[at + 1] - case[at]) > 0):
            assert flagged[at], (at, size)
            assert -5 * noise <= np.nanmin(values) <= np.nanmax(values) <= level + 5 * noise, (at, size)


@pytest.mark.parametrize("spike", [(300, 310), (300, 300), (-203, -190), (-203, 400)])
@pytest.mark.parametrize("at", range(4))
def test_a_spike_of_two_seconds_at_a_start_is_rejected(config, at, spike):
    series = [0.0] * 20 + [23, 25, 24][:at] + [*spike] + [25, 26, 24, 25]
    values = cleaned_rows(cleaner_for(config), {"main_fuel_kg_h": series}).values["main_fuel_kg_h"]
    assert -10 < values.min() <= values.max() < 35


@pytest.mark.parametrize("spike", [-40, 150])
@pytest.mark.parametrize("zeros_before", [1, 2])
def test_a_spike_just_after_a_stop_is_rejected_and_the_stop_is_kept(config, zeros_before, spike):
    series = [25.0] * 20 + [0] * zeros_before + [spike] + [0] * 9
    assert not cleaned_rows(cleaner_for(config), {"main_fuel_kg_h": series}).values["main_fuel_kg_h"][20:].any()


@pytest.mark.parametrize("before", [0.0, np.nan])
@pytest.mark.parametrize("after", [0.0, np.nan])
@pytest.mark.parametrize(
    "run",
    [
        [25, 25, 25],
        [20, 35, 45, 52, 57, 60, 62, 62, 47, 33, 23],
        [2, 16, 54, 128, 250, 432],
        [340, 200, 120, 70, 45, 30, 25, 25],
        [20, 20, 360, 360, 360, 20, 20, 20],
        [-40, -70, -90, -90, -90],
    ],
    ids=["brief", "up and down", "steepening", "falling", "a push", "astern"],
)
def test_real_starts_steps_and_ramps_pass_unchanged_beside_a_zero_or_a_gap(config, before, run, after):
    if before == 0 and run[0] > run[1] > 0:
        run = [run[0]] * 2 + run  # a peak of two seconds would be a spike
    series = np.array([before] * 20 + run + [after] * 20)
    rows = cleaned_rows(cleaner_for(config), {"main_rpm": series})
    assert not (rows.quality["main_rpm"] == Quality.SPIKE).any()
    np.testing.assert_allclose(rows.values["main_rpm"], series, atol=8)


def test_a_slow_coarse_sensor_loses_its_spike_and_keeps_its_flicker(config):
    depth = np.random.default_rng(6).normal(12, 0.3, 300).round()
    depth[150] = 80
    rows = cleaned_rows(cleaner_for(config), {"depth_m": depth.repeat(2)})
    assert np.flatnonzero(rows.quality["depth_m"]).tolist() == [300, 301]
    assert rows.values["depth_m"].max() < 14


def frozen_rows(config, raw, name):
    return np.flatnonzero(cleaned_rows(cleaner_for(config), raw).quality[name] == Quality.FROZEN).tolist()


@pytest.mark.parametrize("name", ["main_rpm", "wind_rel_speed_ms", "wind_rel_angle_deg", "sog_kn"])
def test_a_lively_sensor_that_sticks_is_flagged_until_it_moves(config, name):
    raw, _ = voyage(7, 400)
    raw[name][100:300] = raw[name][100]
    assert frozen_rows(config, raw, name) == list(range(130, 300))


def test_a_position_that_stands_still_under_way_is_frozen(config):
    still = {"lat_deg": np.full(100, 1.2), "lon_deg": np.full(100, 103.7)}
    assert frozen_rows(config, still | {"sog_kn": np.full(100, 8.0)}, "lat_deg") == list(range(30, 100))
    assert frozen_rows(config, still | {"sog_kn": np.full(100, 0.1)}, "lat_deg") == []
    due_east = still | {"lon_deg": 103.7 + 4e-5 * np.arange(100), "sog_kn": np.full(100, 8.0)}
    assert frozen_rows(config, due_east, "lat_deg") == []


JITTER = np.random.default_rng(8).normal(size=100)


@pytest.mark.parametrize(
    ("name", "before", "steady"),
    [
        ("main_rpm", np.linspace(600, 750, 100) ** 1.01, 801.5),
        ("main_rpm", 750 + (JITTER > 0), 750),
        ("main_rpm", np.append(900 + 5 * JITTER, np.linspace(880, 600, 10)), 600),
        ("main_rpm", np.array([40.5, 40.9, 41, 41.5])[(JITTER + 2).clip(0, 3).astype(int)], 41),
        ("main_rpm", 70 + JITTER, 0),
        ("cog_deg", 180 + 40 * JITTER, 201.7),
        ("heading_deg", 180 + JITTER, 180.2),
    ],
    ids=[
        "ramp to a setpoint",
        "flicker",
        "back to idle",
        "uneven steps",
        "stopped",
        "course at rest",
        "heading at rest",
    ],
)
def test_a_steady_governor_or_a_vessel_at_rest_is_not_frozen(config, name, before, steady):
    series = np.append(before, np.full(200, steady))
    assert frozen_rows(config, {name: series, "sog_kn": np.full(len(series), 0.02)}, name) == []


def test_chains_are_set_by_name_or_pattern(configure):
    config = configure("""
        [cleaning.channels]
        "*_fuel_kg_h".chain = []
        main_fuel_kg_h = { chain = ["chart", "fft", "kalman"], fft.delay_s = 6, kalman.drift = 9 }
    """)
    raw, truth = voyage(9, 2_000)
    cleaner = cleaner_for(config)
    rows = cleaned_rows(cleaner, raw)
    assert cleaner.delay_s == 8
    np.testing.assert_array_equal(rows.values["gen_fuel_kg_h"], raw["gen_fuel_kg_h"])
    assert rms(rows.values["main_fuel_kg_h"] - truth["main_fuel_kg_h"]) < 5
    assert rms(rows.values["main_rpm"] - truth["main_rpm"]) < 0.5
    assert (rows.quality["main_fuel_kg_h"][truth["spikes"]] == Quality.SPIKE).all()


def test_a_change_of_chains_loses_no_waiting_row(config, configure):
    slow = configure('cleaning.channels.main_rpm = { chain = ["haar"], haar.delay_s = 9 }')
    raw, _ = voyage(10, 300)
    cleaner, blocks = cleaner_for(config), []
    for start, changed in ((0, slow), (100, config), (200, slow)):
        blocks.append(cleaner.process(rows_of(raw, start, start + 100)))
        cleaner = restored(cleaner, changed)
    rows = joined([*blocks, cleaner.flush()])
    np.testing.assert_array_equal(rows.time_s, np.arange(300))
    np.testing.assert_allclose(rows.values["main_rpm"], raw["main_rpm"], atol=5)


def test_the_state_does_not_grow(config):
    raw, _ = voyage(11, 3_000)
    cleaner = cleaner_for(config)
    cleaner.process(rows_of(raw))
    assert len(pack(cleaner.state)) < 8_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('main_rpm.chain = ["harr"]', "Did you mean 'haar'"),
        ('main_rpm.chain = ["haar", "haar"]', "may appear once"),
        ('main_rpm = { chain = ["haar"], kalman.drift = 1 }', "not in `chain`"),
        ('main_rpm = { chain = ["haar"], haar.levels = 9 }', "haar.levels"),
        ("mian_rpm.chain = []", "Did you mean 'main_rpm'"),
        ("lat_deg.chain = []", "not a channel that can be filtered"),
        ("fuel_kg_h.chain = []", "sum of the cleaned engines"),
    ],
)
def test_a_mistake_in_a_chain_is_named(configure, line, message):
    with pytest.raises(UserError, match=message):
        configure(f"cleaning.channels.{line}")
