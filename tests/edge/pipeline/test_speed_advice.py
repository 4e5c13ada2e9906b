from itertools import pairwise

import numpy as np
import pytest

from edge.config.load import load_config
from edge.errors import UserError
from edge.pipeline.state import pack, unpack
from edge.pipeline.voyage.activity import ASSIST, TRANSIT
from edge.pipeline.voyage.speed_advice import AMOUNTS, AdviseState
from edge.records.times import iso_time
from edge.sim.craft import CALM, CRAFT, TUG, Weather
from edge.sim.simulation import START_S
from edge.sim.skipper import Transit
from tests.support.core import adviser_for
from tests.support.transits import BREEZE, TRIALS, advised, config_of, rows_of, sailed, sailed_kg

DAY_S = 86_400
NORTH = (Transit(2, 0, 8),)
MID_TRANSIT = 500  # a second of NORTH
FOUL = Weather(8, 0, 2.0, 180)


def calibrated(folder, more="", vessel="tug", **options):
    adviser = adviser_for(config_of(folder, more, vessel))
    advised(adviser, sailed(seed=2, vessel=vessel, **options))
    return adviser


def next_day(adviser, weather=CALM, **options):
    return advised(adviser, sailed(NORTH, weather, later_s=DAY_S, **options))


def has_advice(rows):
    return ~np.isnan(rows.value("advised_speed_kn"))


def kg_per_nm(craft, sog_kn, weather):
    state = craft.at_speed(sog_kn, weather)
    return (state.fuel_kg_h + craft.generator_kg_h) / state.sog_kn


@pytest.mark.parametrize("weather", [FOUL, Weather(8, 180, 1.5, 0), Weather(8, 0, 1.5, 0), Weather(8, 180, 2.5, 180)])
def test_a_transit_at_the_advised_speed_burns_within_2_percent_of_the_best(tmp_path, weather):
    # The best can be dead slow into the wind, and only speeds that she has sailed at are advised.
    advised_kn = next_day(calibrated(tmp_path, weather=BREEZE), weather).value("advised_speed_kn")[MID_TRANSIT]
    best_kg = min(sailed_kg(Transit(1.5, 0, sog_kn), weather) for sog_kn in np.arange(2.5, 8, 0.5))
    assert sailed_kg(Transit(1.5, 0, advised_kn), weather) <= 1.02 * best_kg


def test_a_foul_current_and_a_hungry_generator_each_raise_the_water_speed(tmp_path):
    def water_kn(weather, more=""):
        rows = next_day(calibrated(tmp_path, more), weather)
        return rows.value("advised_speed_kn")[MID_TRANSIT] + weather.current_kn

    assert water_kn(Weather(0, 0, 2.5, 180)) > water_kn(CALM) + 1
    assert water_kn(CALM, "[advice]\nunmetered_generator_kg_h = 80") > water_kn(CALM) + 1


@pytest.mark.parametrize("vessel", ["tug", "double-ender"])
def test_the_amounts_for_a_trip_match_the_simulator(tmp_path, vessel):
    rows, craft = next_day(calibrated(tmp_path, vessel=vessel), FOUL, vessel=vessel), CRAFT[vessel]
    steady = slice(400, 700)
    transit_kg, economical_kg, extra_s = (rows.value(name)[steady].sum() for name in AMOUNTS)
    distance_nm, advised_kn = rows.value("sog_kn")[steady].sum() / 3600, rows.value("advised_speed_kn")[steady].mean()
    assert transit_kg == pytest.approx(rows.value("fuel_kg_h")[steady].sum() / 3600, rel=0.05)
    assert economical_kg == pytest.approx(distance_nm * kg_per_nm(craft, advised_kn, FOUL), rel=0.05)
    assert extra_s == pytest.approx(3600 * distance_nm / advised_kn - 300, rel=0.01)


def test_advice_comes_only_in_transit_and_within_the_speeds_seen(tmp_path):
    adviser, columns = adviser_for(config_of(tmp_path)), sailed("day")
    rows = advised(adviser, columns)
    given = has_advice(rows)
    assert given.sum() > 1000 and (columns["activity"] == ASSIST).any()
    assert (columns["activity"][given] == TRANSIT).all() and not given[:7200].any()
    assert np.isnan(rows.value("advice/transit_kg")[~given]).all()
    # The skipper never goes under half revs, though the true optimum is near idle.
    slowest_kn = TUG.steady_state(0.5 * TUG.rated_rpm).stw_kn
    assert next_day(adviser).value("advised_speed_kn")[MID_TRANSIT] > 0.95 * slowest_kn


def test_she_is_not_told_to_speed_up_just_because_she_has_never_gone_so_slowly(tmp_path):
    adviser = adviser_for(config_of(tmp_path))
    advised(adviser, sailed("day"))
    speeds_kn = advised(adviser, sailed((Transit(1.5, 0, 4.5),), CALM, later_s=DAY_S)).value("advised_speed_kn")
    assert np.isnan(speeds_kn[:700]).all()
    assert speeds_kn[1300] == pytest.approx(4.5, abs=0.2)  # by now she has two runs at it


def test_one_service_speed_gives_no_advice(tmp_path):
    adviser = adviser_for(config_of(tmp_path))
    rows = advised(adviser, sailed(tuple(Transit(3, 180 * (i % 2), 9) for i in range(6)), CALM))
    assert not has_advice(rows).any()
    assert "Sail a few at other speeds" in adviser.notices()[0]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda burn: burn * np.random.default_rng(0).uniform(0.5, 1.5, 100).repeat(500)[: len(burn)], "differs too"),
        (lambda burn: np.full(len(burn), 100.0), "does not rise with speed"),
    ],
)
def test_runs_that_make_no_sense_give_no_advice(tmp_path, spoil, reason):
    adviser, columns = adviser_for(config_of(tmp_path)), sailed()
    columns["propulsion_fuel_kg_h"] = spoil(columns["propulsion_fuel_kg_h"])
    advised(adviser, columns)
    assert not has_advice(next_day(adviser))[:MID_TRANSIT].any()
    assert reason in adviser.notices()[0]


def test_a_tow_stops_the_advice_and_does_not_bend_the_curve(tmp_path):
    usual_kn = next_day(calibrated(tmp_path)).value("advised_speed_kn")[MID_TRANSIT]
    adviser, tow = calibrated(tmp_path), sailed((Transit(1.5, 0, 5),), CALM, later_s=DAY_S // 2)
    tow["propulsion_fuel_kg_h"] *= 2
    assert not has_advice(advised(adviser, tow))[800:].any()
    assert "tow" in adviser.notices()[0]
    assert next_day(adviser).value("advised_speed_kn")[900] == pytest.approx(usual_kn, abs=0.2)


@pytest.mark.parametrize(
    ("name", "value"), [("wind_true_speed_ms", np.nan), ("wind_true_speed_ms", 25), ("stw_kn", np.nan), ("stw_kn", 0.5)]
)
def test_a_failed_sensor_or_a_gale_stops_the_advice(tmp_path, name, value):
    adviser, columns = calibrated(tmp_path), sailed(NORTH, CALM, later_s=DAY_S)
    columns[name][:] = value
    adviser.process(rows := rows_of(columns, slice(MID_TRANSIT)))
    assert not has_advice(rows).any()
    assert "the wind, the current" in adviser.notices()[0]


def test_with_no_log_advice_waits_for_word_of_the_current(tmp_path):
    options = {"weather": CALM, "without": ["stw", "heading", "wind"]}
    adviser = calibrated(tmp_path, **options)
    assert not has_advice(next_day(adviser, **options)).any()
    assert "still_water" in adviser.notices()[0]
    rows = next_day(calibrated(tmp_path, "[advice]\nstill_water = true", **options), **options)
    assert rows.value("advised_speed_kn")[MID_TRANSIT] == pytest.approx(4.0, abs=0.4)


def test_a_tide_table_stands_in_for_the_log(tmp_path):
    lines = [f"{iso_time(START_S + 3600 * hour)},1.2,180\n" for hour in range(26)]
    (tmp_path / "tide.csv").write_text("time,current_speed_kn,current_dir_deg\n" + "".join(lines))
    options = {"weather": Weather(0, 0, 1.2, 180), "without": ["stw"]}
    adviser = calibrated(tmp_path, '[advice]\ntide_table = "tide.csv"', **options)
    rows = next_day(adviser, **options)
    assert (rows.value("current_speed_kn")[0], rows.value("current_dir_deg")[0]) == pytest.approx((1.2, 180))
    best = min(kg_per_nm(TUG, sog_kn, options["weather"]) for sog_kn in np.arange(2.5, 8, 0.25))
    assert kg_per_nm(TUG, rows.value("advised_speed_kn")[MID_TRANSIT], options["weather"]) < 1.02 * best
    assert not has_advice(advised(adviser, sailed(NORTH, later_s=2 * DAY_S, **options))).any()
    assert "tide table does not cover" in adviser.notices()[0]


def test_current_is_ground_track_less_water_track_unless_a_sentence_gives_it():
    columns = sailed(NORTH, Weather(0, 0, 1.5, 110), without=["fuel", "propulsion"])
    rows = advised(adviser_for(load_config(None)), columns)
    assert rows.value("current_speed_kn")[300:800] == pytest.approx(1.5, abs=0.1)  # four times the noise
    assert rows.value("current_dir_deg")[300:800] == pytest.approx(110, abs=4)
    assert np.isnan(rows.value("current_speed_kn")[columns["activity"] != TRANSIT]).all()
    assert "advised_speed_kn" not in rows.values
    stated = {"current_speed_kn": np.full(len(rows), 0.7), "current_dir_deg": np.full(len(rows), 40.0)}
    assert (advised(adviser_for(load_config(None)), columns | stated).value("current_speed_kn") == 0.7).all()
    del columns["heading_deg"]
    assert "current_speed_kn" not in advised(adviser_for(load_config(None)), columns).values


def test_any_split_with_restores_gives_the_same_bits(tmp_path):
    config, columns = config_of(tmp_path), sailed(TRIALS[:7])
    columns["stw_kn"][5000:5050] = np.nan
    whole = advised(adviser_for(config), columns)
    assert has_advice(whole).sum() > 1000
    cuts = {0, len(whole), *range(6000, 6200), *np.random.default_rng(3).integers(len(whole), size=60).tolist()}
    state, parts = pack(AdviseState()), []
    for start, end in pairwise(sorted(cuts)):
        adviser = adviser_for(config)
        adviser.state = unpack(state, AdviseState)
        adviser.process(rows := rows_of(columns, slice(start, end)))
        state, parts = pack(adviser.state), [*parts, rows]
    for name in ("current_speed_kn", "current_dir_deg", "advised_speed_kn", *AMOUNTS):
        np.testing.assert_array_equal(np.concatenate([rows.value(name) for rows in parts]), whole.value(name))
    assert len(state) < 8000


def test_the_runs_outlive_a_config_change_but_not_a_change_of_vessel_or_a_season(tmp_path):
    def advises(config, later_s=DAY_S):
        adviser = adviser_for(config)
        adviser.state = unpack(saved, AdviseState)
        return has_advice(advised(adviser, sailed(NORTH, CALM, later_s=later_s)))[MID_TRANSIT]

    saved = pack(calibrated(tmp_path).state)
    assert advises(config_of(tmp_path, "[alerts]\nlong_idle_min = 5"))
    assert not advises(config_of(tmp_path, vessel="ferry"))
    assert not advises(config_of(tmp_path), later_s=100 * DAY_S)


@pytest.mark.parametrize(("key", "message"), [("tide_table", "there is no file"), ("speed_model", "No such file")])
def test_a_missing_file_is_named_with_its_key(tmp_path, key, message):
    with pytest.raises(UserError, match=f"advice.{key}.*{message}"):
        adviser_for(config_of(tmp_path, f'[advice]\n{key} = "absent"'))
