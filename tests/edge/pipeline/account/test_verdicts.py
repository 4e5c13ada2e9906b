"""Wrong meters are found out, and right ones are not overruled."""

import pytest

from edge.records.types import Alert
from tests.support.account import EVERY, STOPPED, Account, accounts
from tests.support.frames import NOON_S, config_from, of_type, run_pipeline
from tests.support.plant import PLANT, Plant

OFF = {"is_gateway_on": False}


@pytest.fixture(scope="module")
def engine_speed(tmp_path_factory):
    return config_from(PLANT.replace('"S0"', '"E0"'), tmp_path_factory.mktemp("plant"))


def judged(config, plant, engine="main"):
    records = run_pipeline(config, plant.events)
    account = Account(records, engine)
    account.assert_each_holds(plant.burnt_kg[engine])
    return account, {alert.kind for alert in of_type(records, Alert)}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"shares": {"feed": 0, "spill": 0}}, "no fuel passed"),
        ({"shares": {"feed": 0}}, "only one meter"),
        ({"shares": {"spill": 0}}, "only one meter"),
        ({"shares": {"feed": 0.7}}, "below zero"),
        ({"shares": {"spill": -1}}, "only one meter"),
        ({"shares": {"feed": 2.2}}, "more than the engine can burn"),
        ({"shares": {"spill": 0.97}, "densities_kg_m3": {"spill": 815}}, "air in a line"),
        ({"shares": {"spill": 0.8}, "warning": {"spill"}}, "warned"),
    ],
)
@pytest.mark.parametrize("start_s", [420, 477])
def test_a_meter_that_fails_a_check_gives_way_to_the_model(config, fault, words, start_s):
    plant = Plant().run(start_s).run(303, **fault).run(200)
    main, alerts = judged(config, plant)
    assert words in main.causes and "sensor_fault" in alerts
    assert main.total_kg == pytest.approx(plant.true_kg["main"], rel=0.03)
    estimated = [fuel for fuel in main.intervals if fuel.kind == "estimated"]
    assert len(estimated) >= 5 and estimated[2].metered_kg != pytest.approx(1.2, rel=0.1)


def test_a_burn_that_stays_put_while_the_revs_move_is_frozen(config):
    plant = Plant().run(200, rpm=250, burn_kg_h=130).run(200)
    plant.run(200, rpm=250, burn_kg_h=130, shares={"feed": 432 / 490})
    main, _ = judged(config, plant)
    assert "frozen" in main.causes and main.total_kg == pytest.approx(plant.true_kg["main"], rel=0.05)


def test_a_generators_meter_that_reads_backwards_leaves_its_fuel_unknown(config, tmp_path):
    plant = Plant().run(120).run(240, shares={"gen": -1}).run(120)
    gen, alerts = judged(config, plant, "gen")
    assert (gen.seconds["missing"], gen.intervals[3].fuel_high_kg, alerts) == (240, None, {"sensor_fault"})
    rated = config_from(PLANT.replace('meter = "gen"', 'meter = "gen", rated_kw = 150'), tmp_path)
    assert judged(rated, plant, "gen")[0].intervals[3].fuel_high_kg == pytest.approx(1.0, abs=0.002)


@pytest.mark.parametrize("fault", [{"burn_kg_h": 72 * 1.4}, {"shares": {"feed": 0.93}}], ids=["excess", "part bypass"])
def test_the_model_alone_never_overrules_but_the_range_covers_it_from_the_start(config, fault):
    plant = Plant().run(610).run(1800, **fault).run(300)
    main, alerts = judged(config, plant)
    assert set(main.kg) == {"measured"} and alerts & {"fuel_in_doubt", "excess_burn", "low_burn"}
    doubtful = [fuel for fuel in main.intervals if fuel.cause]
    # Half an hour of it has taught nothing, and the doubt ends with it.
    assert 540 <= doubtful[0].start_s - NOON_S <= 600 and 2410 <= doubtful[-1].end_s - NOON_S <= 2580
    assert all(fuel.fuel_kg == fuel.metered_kg and fuel.fuel_low_kg < 1.2 < fuel.fuel_high_kg for fuel in doubtful)


def test_a_fault_in_the_first_minutes_does_not_leave_sound_readings_in_doubt_for_ever(config):
    main, _ = accounts(config, Plant(burn_kg_h=63).run(600, shares={"feed": 0.94}).run(2400))
    assert any(fuel.cause for fuel in main.intervals) and not any(fuel.cause for fuel in main.intervals[-10:])


def test_a_fire_pump_on_a_declutched_engine_stays_metered(config):
    pumping = {"rpm": 0, "sog_kn": 0, "burn_kg_h": 200, "spill_kg_h": 150}
    plant = Plant().run(600).run(300, **pumping).run(600, silent=EVERY, **pumping).run(120)
    main, _ = judged(config, plant)
    assert main.kg["measured"] + main.kg["recovered"] == pytest.approx(plant.true_kg["main"], abs=0.02)


def test_with_the_engine_stopped_a_leak_stays_metered_and_the_meters_error_is_not_fuel(engine_speed):
    plant = Plant(tachometer="E,0", **STOPPED).run(600, spill_kg_h=900, shares={"feed": 1.003})
    main, alerts = judged(engine_speed, plant)
    assert (main.total_kg, main.causes, alerts) == (0, "", set())
    assert main.intervals[3].metered_kg == pytest.approx(0.045, abs=0.002)
    main, alerts = judged(engine_speed, plant.run(600, burn_kg_h=24))
    assert main.kg["measured"] == pytest.approx(4, abs=0.02) and "leak" in main.causes
    assert alerts == {"flow_while_stopped"}


def test_a_count_that_rises_while_the_engine_is_seen_stopped_is_not_fuel(engine_speed):
    plant = Plant(tachometer="E,0", **STOPPED).run(120).run(1800, silent={"feed"})
    plant.totals_kg["feed"] += 100
    main, _ = judged(engine_speed, plant.run(120))
    assert main.total_kg == 0 and [fuel.metered_kg for fuel in main.intervals if fuel.metered_kg] == [100]


def test_a_tachometer_that_the_meters_have_shown_up_cannot_vouch_for_a_stop(engine_speed):
    plant = Plant(tachometer="E,0", sog_kn=1).run(300).run(120, rpm=0)
    main, _ = judged(engine_speed, plant.run(300, rpm=0, in_alarm={"feed"}, held={"feed"}).run(60))
    assert main.seconds["missing"] == 300


@pytest.mark.parametrize("held", [EVERY, {"spill"}, {"feed"}], ids=["blackout", "return", "supply"])
def test_meters_that_were_off_in_a_gap_are_not_believed(config, held):
    plant = Plant(north_nm=0).run(600).run(3000, held=held, **OFF).run(45, **OFF).boot().run(300)
    main, _ = judged(config, plant)
    assert not main.kg["recovered"] and main.kg["estimated"] == pytest.approx(3045 * 0.02, rel=0.05)


@pytest.mark.parametrize(("off_s", "is_in_doubt"), [(600, False), (1200, True)])
def test_meters_that_were_off_for_part_of_a_passage_widen_its_range(config, off_s, is_in_doubt):
    plant = Plant(north_nm=0).run(600).run(3000 - off_s, **OFF).run(off_s, held=EVERY, **OFF).boot().run(300)
    # A fair tide would explain the smaller shortfall just as well.
    assert ("too little" in judged(config, plant)[0].causes) == is_in_doubt


def test_a_gap_beside_a_fault_is_in_doubt_too(config):
    fault = {"shares": {"feed": 0.93}}
    plant = Plant(north_nm=0).run(600).run(900, **fault, **OFF).boot().run(300, **fault)
    assert "just before or after" in judged(config, plant)[0].causes


@pytest.mark.parametrize("is_at_rest", [False, True])
def test_a_sound_gap_is_as_narrow_as_sound_running(config, is_at_rest):
    doing = STOPPED if is_at_rest else {}
    plant = Plant(north_nm=0).run(600).run(120, **doing).run(7200, **doing, **OFF).boot().run(120, **doing)
    for engine, width in (("main", 0.06), ("gen", 0.008)):
        account, alerts = judged(config, plant, engine)
        assert account.high_kg - account.low_kg < width * account.total_kg + 0.02
        assert (account.causes, alerts) == ("The gateway was off.", set())


@pytest.mark.parametrize(("meter", "engine", "added_kg"), [("feed", "main", 300), ("gen", "gen", 150)])
def test_a_meter_replaced_overnight_by_one_with_a_higher_count(config, meter, engine, added_kg):
    plant = Plant(north_nm=0).run(600).run(120, **STOPPED).run(20_000, **STOPPED, **OFF)
    plant.totals_kg[meter] += added_kg
    account, _ = judged(config, plant.boot().run(120, **STOPPED), engine)
    assert "disputed" in account.notes


def test_totalisers_that_the_model_cannot_explain_stay_in_the_range(config):
    plant = Plant().run(600).run(900, silent=EVERY, rpm=100).run(120)
    assert judged(config, plant)[0].kg["recovered"] == pytest.approx(18, abs=0.01)


def test_meters_on_the_engines_supply_leave_no_doubt_over_a_stop(config):
    idling = {"rpm": 90, "sog_kn": 0, "burn_kg_h": 15}
    plant = Plant().run(300).run(120, **idling).run(1200, silent={"feed", "spill"}, **STOPPED).run(120, **idling)
    main, alerts = judged(config, plant.run(900, silent={"feed", "spill"}, **STOPPED))
    assert (main.high_kg - main.low_kg < 1.5, main.notes, alerts) == (True, set(), set())
    assert main.intervals[-1].cause == "The engine and its meters had no power."


def test_a_generator_that_ran_at_both_ends_of_a_silence_did_not_rest(config):
    plant = Plant(**STOPPED).run(300).run(7200, silent={"gen"}, held={"gen"}).run(120)
    assert judged(config, plant, "gen")[0].seconds["missing"] == 7200


def test_a_meter_that_answers_zeros_for_hours_and_counts_on(config):
    plant = Plant(**STOPPED).run(300)
    count_kg, plant.totals_kg["gen"] = plant.totals_kg["gen"], 0.0
    plant.run(9000, shares={"gen": 0}).totals_kg["gen"] = count_kg + 45
    assert judged(config, plant.run(120), "gen")[0].kg["recovered"] == pytest.approx(45, abs=0.4)


def test_a_trace_of_air_in_the_return_widens_the_range(config):
    plant = Plant().run(300).run(600, shares={"spill": 0.988}, densities_kg_m3={"spill": 830})
    assert set(judged(config, plant)[0].kg) == {"measured"}


def test_an_engine_that_idles_at_both_ends_of_a_short_blackout_may_have_pushed(config):
    idling = {"rpm": 90, "sog_kn": 0, "burn_kg_h": 15}
    plant = Plant(north_nm=0).run(300).run(120, **idling).run(1200, sog_kn=0, burn_kg_h=150, held=EVERY, **OFF)
    assert judged(config, plant.boot().run(120, **idling))[0].high_kg > plant.true_kg["main"]
