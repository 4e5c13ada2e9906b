from datetime import UTC, datetime
from functools import reduce
from itertools import pairwise
from operator import xor

import pytest

from edge.capture.redate import Redater
from edge.gateway.clock import Clock
from tests.support.host import FakeHost

TRUE_MS = 1_772_496_000_000  # 2026-03-03
HOUR_MS = 3_600_000


def rmc(time_ms, status="A"):
    moment = datetime.fromtimestamp(time_ms / 1000, UTC)
    body = f"GPRMC,{moment:%H%M%S}.{time_ms % 1000:03d},{status},0115.0,N,10350.0,E,5.0,90.0,{moment:%d%m%y},,"
    return f"${body}*{reduce(xor, body.encode()):02X}"


class Run:
    """A gateway that starts at TRUE_MS. Each of `receivers` turns the true time into a sentence."""

    def __init__(self, system_ms, after_ms=0, synchronised=False):
        self.host, self.true_ms = FakeHost(system_ms, synchronised), TRUE_MS
        self.clock = Clock(self.host, self.host.elapsed, after_ms)
        self.events = [self.clock.boot("")]

    def go(self, seconds, *receivers, true_ms_per_s=1000):
        for _ in range(seconds):
            self.host.elapsed += 1000
            self.true_ms += true_ms_per_s
            heard = [(self.host.elapsed, f"gps{n}", "nmea", say(self.true_ms)) for n, say in enumerate(receivers)]
            self.events += self.clock.stamp(heard, self.host.elapsed)
        return self

    @property
    def steps(self):
        return [payload for _, _, kind, payload in self.events if kind == "clock"]

    @property
    def error_ms(self):
        return self.clock.now_ms - self.true_ms


def test_a_synchronised_system_clock_is_trusted_at_once_and_outranks_gps():
    run = Run(TRUE_MS, synchronised=True).go(60, lambda ms: rmc(ms + HOUR_MS))
    assert (run.steps, run.error_ms) == (["0 ntp"], 0)


def test_gps_that_agrees_with_the_system_clock_is_trusted_at_its_first_fix():
    assert Run(TRUE_MS + 400).go(1, rmc).steps == ["-400 gps"]


@pytest.mark.parametrize("system_ms", [0, TRUE_MS + 1000 * HOUR_MS])
def test_a_wrong_clock_is_set_by_gps_and_early_events_are_redated(system_ms):
    run = Run(system_ms).go(20, lambda ms: rmc(ms, "V")).go(2, rmc)
    assert run.steps == []
    run.go(5, rmc)
    assert run.steps == [f"{TRUE_MS - system_ms} gps"]
    lines_ms = [time_ms for time_ms, _, kind, _ in Redater().feed(run.events) if kind == "nmea"]
    assert lines_ms == [TRUE_MS + 1000 * second for second in range(1, 28)]


@pytest.mark.parametrize(
    "receiver",
    [lambda ms: rmc(TRUE_MS), lambda ms: rmc(ms - 1024 * 168 * HOUR_MS), lambda ms: rmc(ms)[:-2] + "00"],
    ids=["frozen", "rolled over", "bad checksum"],
)
def test_after_five_minutes_without_a_valid_source_the_system_clock_serves(receiver):
    run = Run(TRUE_MS - HOUR_MS).go(299, receiver)
    assert run.steps == []
    assert run.go(1, receiver).steps == ["0 system"]
    assert run.go(3, rmc).steps == ["0 system", f"{HOUR_MS} gps"]


def test_a_system_clock_behind_the_last_recorded_event_carries_on_from_that_event():
    run = Run(0, after_ms=TRUE_MS - HOUR_MS).go(300)
    assert (run.events[0][0], run.steps) == (TRUE_MS - HOUR_MS, ["0 system"])


@pytest.mark.parametrize(("ahead_ms", "boot_ms"), [(700, TRUE_MS + 700), (HOUR_MS, TRUE_MS)])
def test_a_start_follows_the_last_stop_unless_that_run_was_well_ahead(ahead_ms, boot_ms):
    run = Run(0, after_ms=TRUE_MS + ahead_ms).go(3, rmc)
    assert Redater().feed(run.events)[0][0] == boot_ms


def test_a_step_of_the_system_clock_counts_only_if_it_is_synchronised():
    run = Run(TRUE_MS).go(5, rmc)
    run.host.system_offset_ms += HOUR_MS
    assert run.go(5).error_ms == 0
    run.host.synchronised = True
    assert run.go(1).steps == ["0 gps", f"{HOUR_MS} ntp"]


def test_a_short_gps_glitch_moves_nothing_and_a_lasting_change_is_followed():
    run = Run(TRUE_MS).go(15, rmc).go(8, lambda ms: rmc(ms + 24 * HOUR_MS)).go(15, rmc)
    assert run.steps == ["0 gps"]
    assert run.go(12, lambda ms: rmc(ms - HOUR_MS)).steps == ["0 gps", f"{-HOUR_MS} gps"]


def test_two_receivers_that_disagree_do_not_take_turns():
    def wrong(ms):
        return rmc(ms + HOUR_MS)

    assert Run(TRUE_MS).go(60, wrong, rmc).go(20, wrong).go(60, wrong, rmc).steps == ["0 gps"]


@pytest.mark.parametrize("drift_ms", [-1, 1])
def test_a_drifting_crystal_is_slewed_with_no_step_and_time_never_runs_backwards(drift_ms):
    run = Run(TRUE_MS)
    for _ in range(4000):  # 250 ppm: four seconds in all
        run.go(3, rmc).go(1, rmc, true_ms_per_s=1000 + drift_ms)
    assert run.steps == ["0 gps"]
    assert abs(run.error_ms) < 300
    assert all(before[0] <= after[0] for before, after in pairwise(run.events))
