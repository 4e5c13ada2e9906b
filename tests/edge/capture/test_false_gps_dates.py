"""Replaying a GPS that told a false time: in plain logs, and in captures as release 0.1.0 wrote them."""

import pytest

from edge.capture.reader import merged_events, open_recordings, streams_of
from edge.records.events import HEADER, format_event
from tests.edge.capture.test_recordings import HEADING, gga, rmc
from tests.support.frames import NOON_S

DAY_S = 86_400
ERRORS_S = [400 * DAY_S, 7300 * DAY_S + 1234, 3600, -3600, -40 * DAY_S]


def replayed(path):
    """The seconds of the headings, the clock's steps, and the notices."""
    recordings = open_recordings([path])
    events = [event for batch in merged_events(streams_of(recordings)) for event in batch]
    return (
        [time_ms // 1000 - NOON_S for time_ms, _, _, line in events if line == HEADING],
        {int(payload.split()[0]) for _, _, kind, payload in events if kind == "clock"} - {0},
        " ".join(notice for recording in recordings for notice in recording.notices()),
    )


def write_log(path, errors_s):
    lines = ((gga(NOON_S + at + error_s), rmc(NOON_S + at + error_s), HEADING) for at, error_s in enumerate(errors_s))
    path.write_text("".join(f"{line}\n" for three in lines for line in three))
    return path


@pytest.mark.parametrize("length_s", [25, 3000])
@pytest.mark.parametrize("error_s", ERRORS_S)
def test_a_plain_log_whose_gps_jumps_and_returns(tmp_path, error_s, length_s):
    times_s, _, notices = replayed(write_log(tmp_path / "log", [0] * 1000 + [error_s] * length_s + [0] * 50))
    assert times_s == list(range(1050 + length_s)) and "its GPS was" in notices


@pytest.mark.parametrize("error_s", [400 * DAY_S, -40 * DAY_S])
@pytest.mark.parametrize("is_first", [True, False])
def test_where_only_the_date_changes_the_longer_part_is_true(tmp_path, error_s, is_first):
    errors_s = [0] * 200 + [error_s] * 25
    assert replayed(write_log(tmp_path / "log", errors_s[::-1] if is_first else errors_s))[0] == list(range(225))


def test_a_pause_in_a_plain_log_stays(tmp_path):
    times_s, _, notices = replayed(write_log(tmp_path / "log", [0] * 50 + [3 * DAY_S + 4000] * 20))
    assert (times_s[-1], notices) == (3 * DAY_S + 4069, "")


class OldGateway:
    """Follows every GPS time, boots at no time before its last, and begins a file soon after each step."""

    def __init__(self, folder):
        self.folder, self.true_s, self.error_s, self.files, self.heard_s = folder, 0, 0, [], []

    def boot(self, off_s=0, gps_error_s=0):
        self.true_s, self.error_s = self.true_s + off_s, max(0, self.error_s - off_s)
        self.files.append([])
        self._write("-", "boot", "abc 0.1.0")
        return self.run(3).gps(gps_error_s)

    def gps(self, error_s):
        step_s, self.error_s = error_s - self.error_s, error_s
        self._write("-", "clock", f"{1000 * step_s} gps")
        self.run(5).files.append([])
        return self.run(25)

    def run(self, seconds):
        for _ in range(seconds):
            self._write("gyro", "nmea", HEADING)
            self.heard_s.append(self.true_s)
            self.true_s += 1
        return self

    def assert_replays_truly(self):
        for number, lines in enumerate(self.files, 1):
            (self.folder / f"{number}.log").write_text(HEADER + "".join(lines))
        times_s, steps_ms, notices = replayed(self.folder)
        assert (times_s, steps_ms) == (self.heard_s, set()) and "its GPS was" in notices

    def _write(self, *event):
        self.files[-1].append(format_event((1000 * (NOON_S + self.true_s + self.error_s), *event)))


@pytest.mark.parametrize("error_s", ERRORS_S)
def test_a_capture_that_followed_a_jump_and_its_return(tmp_path, error_s):
    OldGateway(tmp_path).boot().gps(error_s).gps(0).boot(off_s=9000).assert_replays_truly()


@pytest.mark.parametrize("error_s", ERRORS_S)
def test_a_capture_that_started_on_a_false_date(tmp_path, error_s):
    OldGateway(tmp_path).boot(gps_error_s=error_s).gps(0).assert_replays_truly()


@pytest.mark.parametrize("is_false_again", [False, True])
def test_a_capture_that_restarted_on_its_false_date(tmp_path, is_false_again):
    gateway = OldGateway(tmp_path).boot().gps(400 * DAY_S).boot(600, 400 * DAY_S * is_false_again)
    gateway.gps(0).assert_replays_truly()
