"""Sound meters, gaps, and totalisers that misbehave."""

import random
import struct
from math import inf

import pytest

from edge.formats.folder import write_output
from edge.pipeline.core import Snapshot
from edge.pipeline.state import pack, unpack
from tests.support.account import EVERY, STOPPED, Account, accounts
from tests.support.cli import read_csv
from tests.support.core import pipeline_for
from tests.support.frames import NOON_S, config_from, exchange, run_pipeline
from tests.support.plant import PLANT, Plant


def test_a_steady_run_is_measured_by_the_minute(config):
    main, _ = accounts(config, Plant().run(180))
    assert [(fuel.start_s - NOON_S, fuel.kind) for fuel in main.intervals] == [(at, "measured") for at in (0, 60, 120)]
    last = main.intervals[-1]
    # 840 kg/m3 at 30 C is 850.6 at 15 C.
    assert (last.fuel_kg, last.fuel_l, last.co2_kg) == pytest.approx((1.2, 1.2 / 0.8506, 1.2 * 3.206), abs=0.001)
    assert last.totalisers_kg == pytest.approx({"feed": 5021.6, "spill": 4018.0})
    # A quarter of a per cent of the 13.2 kg that passed the two meters.
    steady = main.intervals[1]
    assert (steady.fuel_low_kg, steady.fuel_high_kg) == pytest.approx((1.2 - 0.033, 1.2 + 0.033), abs=0.002)
    assert (steady.metered_kg, main.causes, main.notes) == (steady.fuel_kg, "", set())


def test_the_range_follows_the_meters_stated_accuracy(tmp_path):
    config = config_from(PLANT.replace("address = 3,", "address = 3, accuracy_pct = 2,"), tmp_path)
    _, gen = accounts(config, Plant().run(600))
    assert (gen.low_kg, gen.high_kg) == pytest.approx((3 * 0.98, 3 * 1.02), abs=0.012)


def test_litres_use_the_bunker_notes_density(tmp_path):
    config = config_from(PLANT.replace("type =", "density_15c_kg_m3 = 800\ntype ="), tmp_path)
    assert accounts(config, Plant().run(60))[0].intervals[0].fuel_l == pytest.approx(1.2 / 0.8, abs=0.001)


def test_a_blend_has_its_own_co2_factor(tmp_path):
    main, _ = accounts(config_from(PLANT.replace("type =", "co2_kg_per_kg = 0.66\ntype ="), tmp_path), Plant().run(60))
    assert main.intervals[0].co2_kg == pytest.approx(1.2 * 0.66, abs=0.001)


@pytest.mark.parametrize("gap", [{"is_gateway_on": False}, {"silent": {"spill", "gen"}}])
def test_a_gap_is_recovered_as_one_interval(config, gap):
    plant = Plant().run(100).run(300, burn_kg_h=100, **gap).run(100)
    for name, account in zip(("main", "gen"), accounts(config, plant), strict=True):
        assert account.total_kg == pytest.approx(plant.true_kg[name], abs=0.002)
        assert [fuel.kind for fuel in account.intervals].count("recovered") == 1
        assert account.seconds["recovered"] == 300


def test_meters_that_boot_in_alarm_do_not_cost_the_nights_recovery(config):
    plant = Plant().run(60).run(9000, is_gateway_on=False, burn_kg_h=20).run(90, in_alarm=EVERY).run(60)
    main, _ = accounts(config, plant)
    assert main.kg["recovered"] == pytest.approx(51.8, abs=0.1)


@pytest.mark.parametrize(
    "fault",
    [
        {"in_alarm": {"feed", "gen"}, "held": {"feed", "gen"}},
        {"in_alarm": {"spill", "gen"}, "held": {"spill", "gen"}},
        {"silent": {"spill", "gen"}, "held": {"spill", "gen"}},
        {"silent": EVERY, "held": EVERY},
    ],
    ids=["supply in alarm", "return in alarm", "return unpowered", "all unpowered"],
)
def test_a_stopped_totaliser_is_estimated_for_a_main_and_missing_for_a_generator(config, fault):
    plant = Plant().run(400).run(200, **fault).run(100)
    main, gen = accounts(config, plant)
    assert main.total_kg == pytest.approx(plant.true_kg["main"], rel=0.01)
    assert main.seconds["estimated"] == pytest.approx(200, abs=6)
    assert (gen.seconds["missing"], gen.seconds["estimated"]) == (pytest.approx(200, abs=6), 0)
    assert not main.kg["recovered"] and not gen.kg["recovered"]


def test_a_return_meter_that_was_off_for_part_of_a_gap_is_not_billed(config):
    plant = Plant().run(400).run(150, silent={"spill"}, held={"spill"}).run(150, silent={"spill"}).run(60)
    main, _ = accounts(config, plant)
    assert main.total_kg == pytest.approx(plant.true_kg["main"], rel=0.01)


@pytest.mark.parametrize("stalled_s", [20, 200])
@pytest.mark.parametrize("meter", ["feed", "spill"])
def test_a_totaliser_that_stalls_with_no_alarm_gives_way_to_the_flow(config, meter, stalled_s):
    plant = Plant().run(90).run(stalled_s, held={meter}).run(90)
    main, _ = accounts(config, plant)
    assert main.kg["measured"] == pytest.approx(plant.true_kg["main"], abs=0.005)
    assert "stalled" in main.notes


@pytest.mark.parametrize("new_total_kg", [0.0, 4990.0, 5100.0, 730_000.0], ids=["reset", "lower", "higher", "replaced"])
def test_a_jump_in_a_totaliser_is_not_fuel(config, new_total_kg):
    plant = Plant().run(90)
    plant.totals_kg["feed"] = new_total_kg
    main, _ = accounts(config, plant.run(90))
    assert main.kg["measured"] == pytest.approx(plant.true_kg["main"], abs=0.07)
    assert "reset" in main.notes


def test_a_reset_during_a_power_cut_is_missing_time(config):
    plant = Plant().run(60).run(100, is_gateway_on=False)
    plant.totals_kg["gen"] = 0.0
    _, gen = accounts(config, plant.run(100, is_gateway_on=False).run(60))
    assert (gen.seconds["missing"], gen.kg["recovered"]) == (pytest.approx(200, abs=6), 0)


def test_a_coarse_float32_totaliser_gives_smooth_minutes_and_the_right_sum(config):
    plant = Plant(totals_kg={"feed": 9.1e6, "spill": 9.0e6, "gen": 9e6}).run(900)
    main, gen = accounts(config, plant)
    assert [fuel.fuel_kg for fuel in main.intervals] == pytest.approx([1.2] * 15, abs=0.01)
    assert [fuel.fuel_kg for fuel in gen.intervals] == pytest.approx([0.3] * 15, abs=0.01)
    assert "disputed" not in main.notes | gen.notes


def test_with_no_totaliser_the_flow_is_integrated(config):
    plant = Plant(without_totaliser=EVERY).run(120).run(100, is_gateway_on=False).run(60)
    _, gen = accounts(config, plant)
    assert gen.kg["measured"] == pytest.approx(0.9, abs=0.001)
    assert (gen.seconds["missing"], gen.notes, gen.high_kg) == (100, {"integrated"}, inf)


def test_flow_that_disagrees_with_its_totaliser_is_disputed(tmp_path):
    in_pounds = PLANT.replace("address = 3,", 'address = 3, units = { mass_total = "lb" },')
    records = run_pipeline(config_from(in_pounds, tmp_path), Plant().run(300).events)
    assert all("disputed" in fuel.notes for fuel in Account(records, "gen").intervals)
    summary = write_output(records, tmp_path / "out")
    assert summary["fuel_kg"]["gen"]["disputed_s"] == 300
    assert [(alert["kind"], alert["subject"]) for alert in summary["alerts"]] == [("sensor_fault", "gen meters")]


@pytest.mark.parametrize("off_s", [4, 9, 14, 25])
@pytest.mark.parametrize("meter", ["feed", "spill"])
def test_a_meter_that_reboots_is_not_billed_for_it(config, meter, off_s):
    plant = Plant().run(400).run(off_s, silent={meter}, held={meter}).run(60)
    assert accounts(config, plant)[0].total_kg == pytest.approx(plant.true_kg["main"], abs=0.02)


def test_a_totaliser_that_lags_and_catches_up_is_not_billed_for_it(config):
    plant = Plant().run(90).run(5, silent={"spill"})
    plant.totals_kg["spill"] -= 0.5
    plant.run(1).totals_kg["spill"] += 0.5
    assert accounts(config, plant.run(60))[0].total_kg == pytest.approx(plant.true_kg["main"], abs=0.005)


def test_one_wild_totaliser_reading_is_not_fuel(config):
    plant = Plant().run(90)
    plant.totals_kg["feed"] += 6
    plant.run(1).totals_kg["feed"] -= 6
    assert accounts(config, plant.run(90))[0].total_kg == pytest.approx(plant.true_kg["main"], abs=0.005)


def test_a_silent_meter_is_waited_for_through_a_busy_day(config):
    plant = Plant().run(30)
    for _ in range(170):
        plant.run(6, silent={"spill"}).run(6, silent={"spill"}, rpm=0, sog_kn=0, burn_kg_h=0)
    main, _ = accounts(config, plant.run(30))
    assert main.kg["recovered"] == pytest.approx(170 * 6 * 0.02, abs=0.03)


def test_totalisers_that_return_after_days_recover_the_gap_from_a_small_state(config):
    plant, pipeline = Plant().run(300).run(60, **STOPPED), pipeline_for(config)
    plant.run(3 * 86_400, is_gateway_on=False, **STOPPED)
    plant.events += [((NOON_S + at_s) * 1000, "-", "tick", "") for at_s in range(360, 360 + 3 * 86_400, 10)]
    records = pipeline.feed(plant.events)
    assert len(unpack(pipeline.snapshot(), Snapshot).stages["account"]) < 80_000
    plant.events = []
    gen = Account(records + pipeline.feed(plant.run(60, **STOPPED).events) + pipeline.finish(), "gen")
    assert gen.kg["recovered"] == pytest.approx(3 * 24 * 18, abs=0.01) and gen.high_kg < 1.003 * plant.true_kg["gen"]


@pytest.mark.parametrize(("is_sum_lost", "stops"), [(False, True), (True, True), (True, False)])
def test_a_volumetric_meter_keeps_its_litres_through_a_change_of_config(tmp_path, is_sum_lost, stops):
    (tmp_path / "oval.toml").write_text("""function = 4
        registers.volume_flow = { address = 0, unit = "L/h" }
        registers.volume_total = { address = 2, type = "float64", unit = "L" }
        registers.temperature = { address = 6, unit = "C" }""")
    text = PLANT.replace('3, profile = "krohne-mfc400"', '3, profile = "oval.toml", density_kg_m3 = 780')

    def polls(start_s, total_l, temperature_c, flow_l_h):
        for at_s in range(60):
            words = struct.pack(">fdf", flow_l_h, total_l + flow_l_h * (at_s + 1) / 3600, temperature_c)
            for kind, frame in zip(("tx", "rx"), exchange(3, 4, 0, words), strict=True):
                yield (start_s + at_s) * 1000, "fuel", kind, frame

    evening = pipeline_for(config_from(text, tmp_path))
    records = evening.feed([*polls(NOON_S, 100_000, 35, 0), *[((NOON_S + 60) * 1000, "-", "stop", "")] * stops])
    morning = pipeline_for(config_from(text.replace("512", "600"), tmp_path))
    saved = unpack(evening.snapshot(), Snapshot)
    saved.stages["decode"] = b"" if is_sum_lost else saved.stages["decode"]
    morning.restore(pack(saved))
    records += morning.feed(list(polls(NOON_S + 36_000, 100_000, 15, 60))) + morning.finish()
    gen = Account(records, "gen")
    assert sum(fuel.fuel_l for fuel in gen.intervals) == pytest.approx(1, abs=0.02 if is_sum_lost else 0.001)
    assert (gen.seconds["missing"] > 35_000) == is_sum_lost == any("afresh" in n for n in morning.health().notices)


@pytest.mark.parametrize(("serial", "recovered_kg"), [(7001, 15), (7002, 0)])
def test_a_new_serial_number_shows_a_replacement_whose_count_looks_likely(tmp_path, serial, recovered_kg):
    (tmp_path / "own.toml").write_text("""function = 4
        registers.mass_flow = { address = 0, unit = "kg/h" }
        registers.mass_total = { address = 2, type = "float64", unit = "kg" }
        registers.serial = { address = 6, type = "uint32" }""")
    config = config_from(PLANT.replace('3, profile = "krohne-mfc400"', '3, profile = "own.toml"'), tmp_path)
    events = [
        ((NOON_S + at_s) * 1000, "fuel", kind, frame)
        for at_s in [*range(120), *range(3120, 3240)]
        for words in [struct.pack(">fdI", 18, 900 + at_s / 200, 7001 if at_s < 120 else serial)]
        for kind, frame in zip(("tx", "rx"), exchange(3, 4, 0, words), strict=True)
    ]
    gen = Account(run_pipeline(config, events), "gen")
    assert gen.kg["recovered"] == pytest.approx(recovered_kg, abs=0.01)
    assert ("replaced" in gen.causes) == (not recovered_kg)


def test_the_range_holds_the_step_of_an_integer_flow(tmp_path):
    (tmp_path / "own.toml").write_text('registers.mass_flow = { address = 0, type = "uint16", unit = "kg/h" }')
    config = config_from(PLANT.replace('3, profile = "krohne-mfc400"', '3, profile = "own.toml"'), tmp_path)
    frames = list(zip(("tx", "rx"), exchange(3, 3, 0, struct.pack(">H", 5)), strict=True))
    gen = Account(run_pipeline(config, [((NOON_S + s) * 1000, "fuel", *f) for s in range(720) for f in frames]), "gen")
    assert (gen.low_kg, gen.total_kg, gen.high_kg) == pytest.approx((0.8, 1.0, 1.2), abs=0.015)


def test_a_volumetric_pair_with_no_temperatures_has_a_range_that_holds_warm_return_fuel(tmp_path):
    (tmp_path / "oval.toml").write_text('function = 4\nregisters.volume_flow = { address = 0, unit = "L/h" }')
    config = config_from(PLANT.replace('"krohne-mfc400"', '"oval.toml", density_kg_m3 = 850'), tmp_path)
    # 432 kg/h go in at 25 C, and 360 come back at 55 C.
    flows_l_h = {1: 432 / 0.8429, 2: 360 / 0.8215}
    events = [
        ((NOON_S + at_s) * 1000 + 50 * address, "fuel", kind, frame)
        for at_s in range(600)
        for address, flow_l_h in flows_l_h.items()
        for kind, frame in zip(("tx", "rx"), exchange(address, 4, 0, struct.pack(">f", flow_l_h)), strict=True)
    ]
    main = Account(run_pipeline(config, events), "main")
    assert main.total_kg < 0.9 * 12 and main.low_kg < 12 < main.high_kg


@pytest.mark.parametrize("seed", range(25))
def test_any_gaps_restarts_and_resets_add_up_and_count_nothing_twice(config, tmp_path, seed):
    rng = random.Random(seed)
    # Local midnight in Auckland falls ten minutes in.
    plant, pipeline, records = Plant(time_s=NOON_S - 4200), pipeline_for(config), []
    states = [(0, 0, 0, 0), (90, 0, 15, 360), (200, 8, 72, 360), (260, 1, 150, 360)]
    for _ in range(14):
        plant.rpm, plant.sog_kn, plant.burn_kg_h, plant.spill_kg_h = rng.choice(states)
        meter, seconds = rng.choice(sorted(EVERY)), rng.choice([1, 4, 30, 130])
        plant.run(rng.randrange(20, 110))
        fault = rng.choice(["power cut", "stop", "silent", "alarm", "reset", "reset unseen"])
        if fault == "stop":
            plant.events.append((plant.time_s * 1000 - 1, "-", "stop", ""))
        if fault in ("power cut", "stop", "reset unseen"):
            plant.run(seconds, is_gateway_on=False)
            records += pipeline.feed(plant.events)
            snapshot, pipeline, plant.events = pipeline.snapshot(), pipeline_for(config), []
            pipeline.restore(snapshot)
            plant.events.append((plant.time_s * 1000, "-", "boot", ""))
        if fault == "silent":
            plant.run(seconds, silent={meter})
        if fault == "alarm":
            plant.run(seconds, in_alarm={meter}, held={meter})
        if fault.startswith("reset"):
            plant.totals_kg[meter] += rng.choice([-400, 300, 20_000])
        plant.run(3)
    records += pipeline.feed(plant.run(5).events) + pipeline.finish()

    summary = write_output(records, tmp_path)
    days, trips = read_csv(tmp_path / "days.csv"), read_csv(tmp_path / "trips.csv")
    assert len(days) == 2
    for name in ("main", "gen"):
        account, parts = Account(records, name), summary["fuel_kg"][name]
        assert (account.intervals[0].start_s, account.intervals[-1].end_s) == (NOON_S - 4200, plant.time_s)
        assert parts["measured"] + parts["recovered"] + parts["estimated"] == pytest.approx(parts["total"], abs=0.002)
        assert sum(float(day[f"{name}_fuel_kg"]) for day in days) == pytest.approx(account.total_kg, abs=0.002)
        # What the meters vouch for is the truth of those very seconds.
        for fuel in account.intervals:
            if fuel.kind in ("measured", "recovered"):
                true_kg = sum(plant.burnt_kg[name][fuel.start_s - NOON_S + 4200 : fuel.end_s - NOON_S + 4200])
                assert fuel.fuel_kg == pytest.approx(true_kg, abs=0.02), fuel
    total_kg = sum(parts["total"] for parts in summary["fuel_kg"].values())
    assert sum(float(trip["fuel_kg"]) for trip in trips) + summary["between_trips_kg"] == pytest.approx(
        total_kg, abs=0.01
    )
    assert sum(summary["activity_kg"].values()) == pytest.approx(total_kg, abs=0.01)
