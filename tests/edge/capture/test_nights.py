"""Logs that are stamped only with the time of day, over several days."""

import pytest

from edge.capture.reader import open_recordings
from tests.edge.capture.test_recordings import DAY_S, HEADING, clock, rmc
from tests.support import can
from tests.support.frames import NOON_S

HOUR_S = 3600
MIDNIGHT_S = NOON_S - 12 * HOUR_S
SPEED = can.n2k_speed(800)


def as_can(stamp_s, gps_s):
    return [can.yacht_devices(1000 * stamp_s, each) for each in [can.n2k_time(1000 * gps_s)] * bool(gps_s) + [SPEED]]


def as_nmea(stamp_s, gps_s):
    return [clock(stamp_s, "%H:%M:%S ") + each for each in [rmc(gps_s)] * bool(gps_s) + [HEADING]]


def spell(hour, length_s=30):
    return list(range(start_s := MIDNIGHT_S + round(hour * HOUR_S), start_s + length_s))


@pytest.fixture(params=[as_can, as_nmea])
def dated(request, tmp_path):
    def read(stamps_s, told=lambda time_s: time_s):
        """The time that each reading gets, and the notices. `told` gives 0 where the GPS has no fix."""
        (tmp_path / "log").write_text("\n".join(line for at in stamps_s for line in request.param(at, told(at))))
        (recording,) = open_recordings([tmp_path / "log"])
        events = [event for batch in recording.events() for event in batch if event[3] in (SPEED, HEADING)]
        return [event[0] // 1000 for event in events], " ".join(recording.notices())

    return read


@pytest.mark.parametrize("hours", [(8, 33), (16, 31), (8, 32.1), (8, 31.9), (8, 20.5, 24 * 3 + 7, 24 * 30 + 23.995)])
def test_the_gps_dates_each_day_even_before_it_has_a_fix(dated, hours):
    times_s = [at for hour in hours for at in spell(hour)]
    cold_s = {at for hour in hours for at in spell(hour, 20)}
    assert dated(times_s, lambda at: at * (at not in cold_s)) == (times_s, "")


def test_with_no_gps_an_earlier_time_of_day_is_the_next_days(dated):
    times_s = spell(16) + spell(31) + spell(45) + spell(48 + 20)
    found_s, notices = dated(times_s, lambda _: 0)
    assert found_s == [at - MIDNIGHT_S for at in times_s] and "in 2 of its pauses" in notices


@pytest.mark.parametrize("stray_h", [1, 7, 15, 20])
def test_a_stray_stamp_and_disorder_at_midnight_start_no_day(dated, stray_h):
    times_s = spell(23.995)
    stamps_s = [*times_s[:5], MIDNIGHT_S + stray_h * HOUR_S, *times_s[5:19], times_s[17], *times_s[19:]]
    assert set(dated(stamps_s, lambda _: 0)[0]) == {at - MIDNIGHT_S for at in times_s}


@pytest.mark.parametrize(
    ("false_s", "error_days"),
    [
        (spell(8)[15:], 9),  # with no pause
        (spell(8)[15:] + spell(9) + spell(10), 9),  # from before a pause, and for good
        (spell(9), 9),  # until the next pause
        (spell(10)[:10], 9),  # briefly, after a pause
        (spell(9) + spell(10), 7168),
        (spell(9) + spell(10), -7168),
    ],
)
def test_a_false_gps_date_moves_nothing(dated, false_s, error_days):
    times_s = spell(8) + spell(9) + spell(10)
    assert dated(times_s, lambda at: at + error_days * DAY_S * (at in false_s))[0] == times_s


def test_lines_that_repeat_a_time_by_the_gps_are_not_another_day(dated):
    assert max(dated(spell(8) + spell(9) + spell(8))[0]) == spell(9)[-1]
