"""The whole service with a GPS that tells a false date, and no NTP."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from edge.records.channels import CLOCK_UNVERIFIED
from edge.records.types import Fuel
from tests.support.frames import sentence
from tests.support.gateway import replayed, stored
from tests.support.installs import ENGINES, FIRST_S, booked_kg, install, start, true_kg, voyage
from tests.support.shipping import content

DAY_S = 86_400
DEAD_RTC_MS = -1000 * FIRST_S


def misdated(recording, error_s):
    def told(second, line):
        fields = line[1:].partition("*")[0].split(",")
        if not fields[0].endswith("RMC"):
            return line
        moment = datetime.fromtimestamp(second.time_s + error_s, UTC)
        fields[1], fields[9] = f"{moment:%H%M%S}{fields[1][6:]}", f"{moment:%d%m%y}"
        return sentence(",".join(fields))

    return [(second, [(*event[:3], told(second, event[3])) for event in events]) for second, events in recording]


def assert_fuel_is_on_its_true_time(records, seconds):
    for engine in ENGINES:
        fuel = sorted((r for r in records if isinstance(r, Fuel) and r.engine == engine), key=lambda r: r.start_s)
        assert all(before.end_s == after.start_s for before, after in pairwise(fuel))
        assert fuel[0].start_s >= FIRST_S - 1 and FIRST_S + seconds - 11 <= fuel[-1].end_s <= FIRST_S + seconds + 1
        assert booked_kg(fuel) == pytest.approx(true_kg(0, fuel[-1].end_s - FIRST_S, [engine]), rel=0.02, abs=0.02)


@pytest.mark.parametrize("error_s", [400 * DAY_S, -3600])
def test_a_jump_dates_nothing_and_is_reported_while_it_lasts(tmp_path, error_s):
    gateway = start(config := install(tmp_path))
    gateway.hear(voyage()[:30] + misdated(voyage()[30:55], error_s), step_s=5)
    assert "the GPS on bridge is" in gateway.status.problems[0]
    gateway.hear(voyage()[55:90], step_s=5)
    assert not gateway.status.problems
    gateway.stop()
    assert [time_s - FIRST_S for time_s, _ in content(stored(config))[0]] == list(range(90))
    assert_fuel_is_on_its_true_time(stored(config), 90)


@pytest.mark.parametrize("error_s", [400 * DAY_S, 30 * DAY_S])
def test_with_a_dead_rtc_a_false_date_over_two_boots_costs_no_fuel_and_books_no_false_day(tmp_path, error_s):
    config = install(tmp_path)
    for from_s, to_s, run_error_s in (0, 40, 0), (50, 90, error_s), (100, 130, error_s), (140, 200, 0):
        gateway = start(config, from_s, DEAD_RTC_MS if from_s else 0)
        gateway.hear(misdated(voyage()[from_s:to_s], run_error_s), step_s=5)
        assert bool(gateway.status.problems) == bool(run_error_s)
        gateway.stop()
    assert_fuel_is_on_its_true_time(stored(config), 200)
    assert content(stored(config)) == content(replayed(config))


@pytest.mark.parametrize("error_s", [400 * DAY_S, -6 * 3600])
def test_a_false_date_in_the_first_seconds_of_a_pc_with_no_clock_dates_no_fuel(tmp_path, error_s):
    gateway = start(config := install(tmp_path), 0, DEAD_RTC_MS)
    gateway.hear(misdated(voyage()[:25], error_s) + voyage()[25:200], step_s=5)
    gateway.stop()
    assert_fuel_is_on_its_true_time(stored(config), 200)
    assert content(stored(config)) == content(replayed(config))
    rows = dict(content(stored(config))[0])
    assert CLOCK_UNVERIFIED not in [name for name, *_ in rows[FIRST_S + 199]]
    assert CLOCK_UNVERIFIED in [name for name, *_ in rows[FIRST_S + error_s + 10]]
