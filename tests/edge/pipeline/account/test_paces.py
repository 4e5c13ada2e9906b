"""One engine whose registers are each read at a pace of their own, from the bus's bytes to the account."""

import struct
from itertools import accumulate
from random import Random

import pytest

from edge.gateway.ports.bus_plan import bus_plan
from edge.gateway.ports.overhearing import Overhearing
from edge.pipeline.decode.stage import Decoder
from edge.records.types import Alert, Fuel
from tests.support.frames import NOON_S, config_from, exchange, of_type, rows_of, run_pipeline, sentence
from tests.support.mishaps import range_kg

VESSEL = """
vessel = { id = "v", density_15c_kg_m3 = 850 }
ports.fuel = { url = "/dev/a", protocol = "modbus", listen_only = true }
"""
METER = """
meters.m = { port = "fuel", address = 1, profile = "device.toml", density_kg_m3 = 850 }
engines.main = { role = "propulsion", meter = "m" }
"""
PANEL = 'engines.main = { role = "propulsion", ecu = { port = "fuel", id = 1, profile = "device.toml" } }'
FLOW, TOTAL = 'mass_flow = { address = 0, unit = "kg/h" }', 'mass_total = { address = 20, unit = "kg" }'
RATE, COUNTER = 'fuel_rate = { address = 0, unit = "kg/h" }', 'fuel_total = { address = 20, unit = "kg" }'
STATUS = "status = { address = 40, type = 'uint16', healthy = [0] }"
LENGTH_S = 1500
# Idling, with 17 s of hard work in every 97.
BURNS_KG_H = [(300 if second % 97 < 17 else 40) + Random(second).random() for second in range(LENGTH_S)]
BURNT_KG = [0.0, *accumulate(kg_h / 3600 for kg_h in BURNS_KG_H)]


def config_of(folder, plant, *registers):
    (folder / "device.toml").write_text("\n".join(["[registers]", *registers]))
    return config_from(VESSEL + plant, folder)


def flows(seconds):
    return [(second + 0.2, 0, struct.pack(">f", BURNS_KG_H[second])) for second in seconds]


def totals(seconds):
    return [(second + 0.9, 20, struct.pack(">f", 5000 + BURNT_KG[second + 1])) for second in seconds]


def every(sweep_s, length_s=LENGTH_S):
    return range(0, length_s, sweep_s)


def overheard(config, reads, length_s=LENGTH_S):
    """The events, and what the port's status says at the end. A read is its time, its first register and its data."""
    events = [((NOON_S + second) * 1000, "bridge", "nmea", sentence("HEHDT,10.0,T")) for second in range(length_s)]
    plan, kinds = bus_plan(config, "fuel"), {"request": "tx", "reply": "rx"}
    frames = []
    port = Overhearing(lambda kind, frame: frames.append((kinds[kind], frame.hex())))
    for at_s, first, data in sorted(reads):
        port.take(bytes.fromhex("".join(exchange(1, 3, first, data))), at_s, plan)
        events += [(round((NOON_S + at_s) * 1000), "fuel", *frame) for frame in frames]
        frames.clear()
    return sorted(events, key=lambda event: event[0]), port.state(plan, length_s)[1]


def account(config, reads, first_s, last_s):
    """The intervals between two times, what was really burnt in them, the kinds of alert, and the port's status."""
    events, status = overheard(config, reads)
    records = run_pipeline(config, events)
    fuel = [
        each for each in of_type(records, Fuel) if first_s <= each.start_s - NOON_S and each.end_s - NOON_S <= last_s
    ]
    return fuel, sum(map(true_kg, fuel)), {alert.kind for alert in of_type(records, Alert)}, status


def true_kg(interval):
    return BURNT_KG[interval.end_s - NOON_S] - BURNT_KG[interval.start_s - NOON_S]


def outside(fuel):
    return [each for each in fuel if not each.fuel_low_kg - 0.01 <= true_kg(each) <= each.fuel_high_kg + 0.01]


@pytest.mark.parametrize(
    ("flow_s", "total_s", "kind"),
    [
        ((), every(5), "recovered"),
        ((), every(30), "recovered"),
        (every(200), every(200), "recovered"),
        (every(60), every(60), "measured"),
        (*[[second for second in every(1) if second % 30 < 8]] * 2, "measured"),
    ],
    ids=["totals at 5 s", "totals at 30 s", "both at 200 s", "both at 60 s", "bursts"],
)
def test_totalisers_give_the_fuel_at_any_pace(tmp_path, flow_s, total_s, kind):
    config = config_of(tmp_path, METER, FLOW, TOTAL)
    fuel, truth_kg, alerts, status = account(config, flows(flow_s) + totals(total_s), 400, 1210)
    assert truth_kg > 12 and {each.kind for each in fuel} == {kind} and not outside(fuel)
    assert sum(each.fuel_kg for each in fuel) == pytest.approx(truth_kg, abs=0.05 if kind == "recovered" else 1.3)
    is_too_seldom = flow_s == every(200)
    assert ("mass_flow only every 200 s" in status) == is_too_seldom
    assert is_too_seldom or not alerts


def test_a_totaliser_that_stalls_is_found_at_a_slow_pace_too(tmp_path):
    stalled = [(second + 0.9, *totals([570])[0][1:]) for second in range(600, LENGTH_S, 30)]
    reads = flows(every(30)) + totals(every(30, 600)) + stalled
    fuel, truth_kg, alerts, _ = account(config_of(tmp_path, METER, FLOW, TOTAL), reads, 600, 1380)
    assert "sensor_fault" in alerts and range_kg(fuel)[0] < truth_kg < range_kg(fuel)[1]


def test_a_slow_panels_range_holds_the_truth_and_its_counter_corrects_it(tmp_path):
    config, reads = config_of(tmp_path, PANEL, RATE, COUNTER), flows(every(30))
    held, truth_kg, *_ = account(config, reads, 600, 1380)
    counted, *_ = account(config, reads + totals(every(30)), 600, 1380)
    assert {each.kind for each in held + counted} == {"reported"} and not outside(held + counted)
    assert sum(each.fuel_kg for each in held) != pytest.approx(truth_kg, rel=0.05)
    assert sum(each.fuel_kg for each in counted) == pytest.approx(truth_kg, rel=0.02)


def test_a_counter_widens_the_range_where_the_rate_misses_all_the_hard_work(tmp_path):
    seconds = range(50, LENGTH_S, 97)
    fuel, *_ = account(config_of(tmp_path, PANEL, RATE, COUNTER), flows(seconds) + totals(seconds), 300, 1260)
    assert len(fuel) == 16 and not outside(fuel)


@pytest.mark.parametrize(("plant", "register", "kind"), [(METER, FLOW, "measured"), (PANEL, RATE, "reported")])
def test_an_alarm_lasts_only_while_the_status_is_read(tmp_path, plant, register, kind):
    config = config_of(tmp_path, plant, register, STATUS)
    for sweep_s, is_believed in ((LENGTH_S, True), (50, False)):
        alarms = [(second + 0.5, 40, b"\0\1") for second in every(sweep_s)]
        fuel, *_ = account(config, flows(every(1, 400)) + alarms, 60, LENGTH_S)
        assert (kind in {each.kind for each in fuel}) == is_believed


def test_a_temperature_that_is_no_longer_read_puts_a_volume_in_doubt(tmp_path):
    registers = 'volume_flow = { address = 0, unit = "L/h" }', 'temperature = { address = 40, unit = "C" }'
    temperatures = [(second + 0.1, 40, struct.pack(">f", 25)) for second in range(150)]
    fuel, *_ = account(config_of(tmp_path, METER, *registers), flows(every(1)) + temperatures, 0, 300)
    assert {(each.start_s - NOON_S >= 120, bool(each.cause)) for each in fuel} == {(False, False), (True, True)}


@pytest.mark.parametrize("keeps_asking", [True, False], ids=["asked each second", "rested"])
def test_missed_replies_are_no_slow_pace(tmp_path, keeps_asking):
    decoder = Decoder(config_of(tmp_path, METER, FLOW))
    for second in range(100):
        request, answer = exchange(1, 3, 0, struct.pack(">f", BURNS_KG_H[second]))
        time_ms, is_answered = (NOON_S + second) * 1000, second < 10 or second in (50, 90)
        events = [(time_ms, "fuel", "tx", request)] * (is_answered or keeps_asking or second in (10, 51, 91, 99))
        decoder.process(events + [(time_ms + 20, "fuel", "rx", answer)] * is_answered)
    assert decoder.device_health()["m"].state == "silent"


def test_a_named_register_is_overheard_whole_or_not_at_all(tmp_path):
    named = "\n".join(
        f'channels.{name} = {{ port = "fuel", address = 1, register = {first}, type = "float32" }}'
        for name, first in (("whole_kw", 60), ("halved_kw", 70))
    )
    config, number = config_of(tmp_path, METER + named, FLOW), struct.pack(">f", 12.5)
    reads = [(0.3, 60, number), (0.4, 70, number[:2]), (0.5, 71, number[2:])]
    reads = [(second + at_s, *read) for second in every(30, 300) for at_s, *read in reads]
    events, status = overheard(config, flows(every(30, 300)) + reads, 300)
    rows = rows_of(run_pipeline(config, events)).values()
    assert {(row.get("whole_kw"), row.get("halved_kw")) for row in rows} == {(12.5, None)}
    assert status == "m: the other master reads its halved_kw in parts, which cannot be used"
