"""CAN frames through the core, judged by the raw rows."""

import struct
from math import radians

import pytest

from edge.config.load import load_config
from edge.pipeline.decode.stage import Decoder
from edge.records.channels import Quality
from tests.support import can
from tests.support.can import NOON_MS, ecu_config, in_order, sending
from tests.support.frames import NOON_S, config_from, rows_of, run_pipeline, sentence

RATE, TOTAL = "main_reported_l_h", "main_reported_total_l"


class Run:
    def __init__(self, config, *streams):
        events = in_order(*streams)
        records = run_pipeline(config, events)
        self.raw, self.quality = rows_of(records, "raw"), rows_of(records, "quality")
        decoder = Decoder(config)
        decoder.process(events)
        self.notices, self.counts = " ".join(decoder.notices()), decoder.state.counts

    def at(self, second):
        return self.raw[NOON_S + second]

    def values(self, name):
        return {round(row[name], 3) for row in self.raw.values() if name in row}

    def conflicts(self, name=RATE):
        return {time_s - NOON_S for time_s, row in self.quality.items() if row.get(name) == Quality.CONFLICT}


@pytest.fixture
def j1939(tmp_path):
    return config_from(ecu_config("j1939", more='[shafts.prop]\nsource = "ecu"\nengine = "main"'), tmp_path)


@pytest.fixture
def nmea2000(tmp_path):
    return config_from(ecu_config("nmea2000"), tmp_path)


def burning(seconds, l_h, source=9, offset_ms=10, **others):
    return sending(seconds, lambda n: can.n2k_state(l_h, source=source, sequence=n, **others), offset_ms=offset_ms)


def test_a_j1939_engine_gives_its_channels_and_its_shafts(j1939):
    frames = ["0CF00400#4FFFD1C83927F4FF", "18FEF200#CC1030000000FFFF", "18FEE900#C902000061230200"]
    frames += ["0CF00300#FFFF54FFFFFFFFFF", "18FEE500#10270000FFFFFFFF"]
    run = Run(j1939, sending(range(9), lambda _: frames))
    wanted = {"main_rpm": 1849, "prop_rpm": 1849, RATE: 215, TOTAL: 70_064.5, "main_load_pct": 84, "main_hours_h": 500}
    assert {name: run.at(8)[name] for name in wanted} == pytest.approx(wanted)
    assert not run.notices


def test_one_nmea2000_source_can_carry_two_engines(nmea2000):
    both = sending(
        range(4), lambda n: [*can.n2k_state(40, 0, sequence=2 * n), *can.n2k_state(7, 11, sequence=2 * n + 1)]
    )
    run = Run(nmea2000, both, sending(range(4), lambda _: [can.n2k_speed(1200)]))
    assert (run.values(RATE), run.values("engine11_reported_l_h"), run.values("main_rpm")) == ({40}, {7}, {1200})
    assert not run.conflicts()
    assert "NMEA 2000 instance 11 on bus is not in the config" in run.notices


def test_a_code_ends_the_value_at_once(j1939):
    run = Run(j1939, sending(range(6), lambda n: [can.j1939_rate(50) if n < 6 else "18FEF200#00FEFFFFFFFFFFFF"]))
    assert RATE in run.at(2) and RATE not in run.at(3) and run.values(RATE) == {50}


def test_a_throttle_that_closes_is_no_conflict_and_equal_readings_all_count(j1939):
    run = Run(j1939, sending(range(3), lambda _: map(can.j1939_rate, (300, 300, 300, 0))))
    assert run.values(RATE) == {225} and not run.conflicts()


def test_two_sources_are_flagged_and_neither_added_nor_averaged(nmea2000):
    run = Run(nmea2000, burning(range(60), 40), burning(range(20, 30), 7, source=12, offset_ms=200))
    assert run.values(RATE) == {40}
    assert set(range(20, 30)) <= run.conflicts() <= set(range(20, 41))
    assert "two sources: address 9 on bus and address 12 on bus" in run.notices


@pytest.mark.parametrize(("rival_l_h", "is_doubted"), [(7, True), (40.5, False)])
def test_a_rival_that_goes_on_alone_is_believed_only_if_it_agreed(nmea2000, rival_l_h, is_doubted):
    rival = burning(range(5, 90), rival_l_h, source=12, offset_ms=200)
    run = Run(nmea2000, burning(range(20), 40), rival, burning(range(95, 120), 40))
    assert run.at(80)[RATE] == pytest.approx(rival_l_h)
    assert (80 in run.conflicts()) == is_doubted and 115 not in run.conflicts()


def test_a_generator_on_the_instance_of_a_stopped_engine_is_a_conflict(nmea2000):
    speeds = sending(range(9), lambda _: [can.n2k_speed(0), can.n2k_speed(1500, source=12)])
    run = Run(nmea2000, speeds, burning(range(9), None), burning(range(9), 7, source=12, offset_ms=200))
    assert run.conflicts() >= set(range(9))


def test_a_tachometer_and_a_flow_sensor_may_share_an_engine(nmea2000):
    run = Run(nmea2000, sending(range(9), lambda _: [can.n2k_speed(900, source=4)]), burning(range(9), 12))
    assert (run.values("main_rpm"), run.values(RATE), run.conflicts()) == ({900}, {12}, set())


def test_an_nmea2000_engine_may_change_its_address(nmea2000):
    run = Run(nmea2000, burning(range(10), 40), burning(range(10, 20), 41, source=10))
    assert all(RATE in run.at(second) for second in range(20))
    assert run.at(19)[RATE] == pytest.approx(41) and not run.conflicts() and not run.notices


def test_a_j1939_engine_is_followed_to_the_address_that_it_claims(j1939):
    claims = [
        (NOON_MS + at, "bus", "can", can.claim(*who)) for at, who in [(0, (77, 0)), (9990, (5, 0)), (9995, (77, 4))]
    ]
    before = sending(range(10), lambda _: [can.j1939_rate(40)])
    run = Run(j1939, claims, before, sending(range(10, 20), lambda _: [can.j1939_rate(41, source=4)]))
    assert run.at(19)[RATE] == pytest.approx(41) and not run.conflicts() and not run.notices


def test_a_twin_that_loses_the_first_claim_is_another_engine(j1939):
    claims = [(NOON_MS + at, "bus", "can", can.claim(*who)) for at, who in [(0, (77, 0)), (20, (5, 0)), (30, (77, 1))]]
    run = Run(j1939, claims, sending(range(9), lambda _: [can.j1939_rate(40), can.j1939_rate(9, source=1)]))
    assert (run.values(RATE), run.values("engine1_reported_l_h"), run.conflicts()) == ({40}, {9}, set())


def test_a_false_count_at_power_up_is_not_given(nmea2000):
    hours = {0: 25_000, 20: 900, 8000: 270.9}
    events = sending(range(4010), lambda n: can.n2k_state(5, sequence=n, hours=hours.get(n, 270)) * (not 40 < n < 8000))
    assert Run(nmea2000, events).values("main_hours_h") == {270}


@pytest.mark.parametrize(
    ("frames_at", "total_l"),
    [
        (lambda n: [can.j1939_used(9000, 50), *[can.j1939_used(8000.125, 3, is_fine=True)] * (n > 4)], 8000.125),
        (lambda n: [can.j1939_used(9000, 50), can.j1939_used(None, 3, is_fine=True)], 9000),
        (lambda n: [can.j1939_used(None, 50)], 50),
        (lambda n: [can.j1939_used(9000, 50), *[can.j1939_used(8000, is_fine=True)] * (n > 40)], 9000),
        (lambda n: [can.j1939_used(9000, 50), *[can.j1939_used(8000, is_fine=True)] * (n < 40)], 8000),
    ],
    ids=["finest", "lifetime before trip", "only a trip", "a finer one comes late", "the chosen one stops"],
)
def test_the_total_stays_with_one_counter(j1939, frames_at, total_l):
    assert Run(j1939, sending(range(60), frames_at)).values(TOTAL) == {total_l}


def test_the_total_keeps_its_counter_over_a_step_of_the_clock(j1939):
    events = sending(range(40), lambda n: [*[can.j1939_used(8000, is_fine=True)] * (n > 30), can.j1939_used(9000)])
    events.append((NOON_MS + 20_000, "-", "clock", "4000 gps"))
    assert Run(j1939, events).values(TOTAL) == {9000}


def test_another_loggers_bus_is_matched_by_the_engines_number(j1939):
    days = [sending(range(at, at + 9), lambda _: [can.j1939_rate(40)], port=f"/logs/{at}") for at in (0, 30)]
    run = Run(j1939, *days)
    assert RATE in run.at(35) and not run.conflicts() and not run.notices


def test_twins_with_one_address_on_two_buses_are_kept_apart(j1939):
    buses = [
        sending(range(9), lambda _, l_h=l_h: [can.j1939_rate(l_h)], port) for port, l_h in (("can0", 40), ("can1", 9))
    ]
    run = Run(load_config(None), *buses)
    assert (run.values("engine0_reported_l_h"), run.values("can1_engine0_reported_l_h")) == ({40}, {9})
    # The config has one engine with that address, and nothing says which.
    run = Run(j1939, *buses)
    assert run.values(RATE) == {40} and run.conflicts() >= set(range(9))


def test_an_unlisted_engine_never_takes_a_name_of_the_config(tmp_path):
    config = config_from(ecu_config("j1939").replace("engines.main", "engines.engine1"), tmp_path)
    tachometer = sending(range(4), lambda _: [sentence("ERRPM,E,1,333,,A")], "nav", "nmea", offset_ms=0)
    run = Run(config, tachometer, sending(range(4), lambda _: [can.j1939_speed(900, 1), can.j1939_speed(600)]))
    assert (run.values("engine1_rpm"), run.values("bus_engine1_rpm")) == ({600}, {900})


def test_both_wrappers_and_a_sentence_of_one_engine_count_once():
    speed = can.n2k_speed(800)
    lines = [can.mxpgn(speed), can.pcdin(127488, 9, bytes.fromhex(speed[9:])), sentence("YDRPM,E,0,800,,A")]
    run = Run(load_config(None), sending(range(5), lambda _: lines, kind="nmea"))
    assert run.values("engine0_rpm") == {800} and not run.conflicts("engine0_rpm")


def test_only_fuel_tanks_have_a_level():
    tanks = [can.frame(127505, 5, struct.pack("<Bh", tank, level)) for tank, level in ((2, 12500), (0x12, 5), (3, -1))]
    run = Run(load_config(None), sending(range(2), lambda _: [*tanks, "18FEFC17#FFC8FFFFFFFFFFFF"]))
    assert run.at(1) == pytest.approx({"tank2_level_pct": 50, "tank23_level_pct": 80})


def test_a_simulated_fix_gives_no_position_in_any_message():
    def frames_at(n):
        return [*can.n2k_fix(NOON_MS + 1000 * n, method=8 if n < 5 else 1), can.n2k_position(60, 5)]

    run = Run(load_config(None), sending(range(9), frames_at, period_ms=1000))
    assert ["lat_deg" in run.at(second) for second in range(9)] == [False] * 5 + [True] * 4


def test_one_source_leads_across_protocols_and_another_takes_over():
    gps = sending(range(10), lambda _: [sentence("GPGLL,6100.00,N,00500.00,E,120000,A")], "nav", "nmea", offset_ms=0)
    run = Run(load_config(None), gps, sending(range(20), lambda _: [can.n2k_position(60, 5)]))
    assert (run.at(9)["lat_deg"], run.at(19)["lat_deg"], run.values("lat_deg")) == (61, 60, {60, 61})


def test_a_spare_log_that_sends_a_constant_does_not_lead():
    def frames_at(n):
        return [can.frame(128259, source, struct.pack("<BH", 0, cm_s)) for source, cm_s in ((1, 0), (2, 300 + n % 2))]

    assert Run(load_config(None), sending(range(9), frames_at)).at(8)["stw_kn"] == pytest.approx(5.84, abs=0.01)


def test_a_magnetic_heading_waits_for_a_variation():
    heading = can.frame(127250, 7, struct.pack("<BHhhB", 0, round(radians(2) * 1e4), 0x7FFF, 0x7FFF, 0xFD))
    variation = can.frame(127258, 3, struct.pack("<4xh", round(radians(-5) * 1e4)))
    run = Run(load_config(None), sending(range(6), lambda n: [*[variation] * (n == 6), heading]))
    assert "heading_deg" not in run.at(2) and run.at(5)["heading_deg"] == pytest.approx(357, abs=0.01)
