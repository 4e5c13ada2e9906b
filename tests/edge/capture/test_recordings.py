import gzip
import zlib
from datetime import UTC, datetime

import pytest

from edge.capture.reader import merged_events, open_recordings, streams_of
from edge.errors import UserError
from edge.records.events import HEADER, format_event
from tests.support.frames import NOON_S, sentence

HEADING = sentence("HEHDT,12.0,T")
DAY_S = 86_400


def clock(time_s, form):
    return datetime.fromtimestamp(time_s, UTC).strftime(form)


def rmc(time_s, date_s=None):
    date = clock(time_s if date_s is None else date_s, "%d%m%y")
    return sentence(f"GPRMC,{clock(time_s, '%H%M%S')},A,5154.750,N,00430.500,W,7.2,301.5,{date},,,A")


def gga(time_s, talker="GP"):
    return sentence(f"{talker}GGA,{clock(time_s, '%H%M%S')},5154.750,N,00430.500,W,1,09,0.8,3.1,M,47.0,M,,")


def events_of(*paths, **options):
    return [event for batch in merged_events(streams_of(open_recordings(paths, **options))) for event in batch]


@pytest.fixture
def heading_times(tmp_path):
    def read(lines, end="\n", **options):
        (tmp_path / "log").write_text(end.join(lines), "latin-1", newline="")
        events = events_of(tmp_path / "log", **options)
        return [time_ms / 1000 for time_ms, _, _, line in events if line == HEADING]

    return read


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "prefix",
    [
        "%Y-%m-%dT%H:%M:%S.2500Z ",
        "%Y-%m-%d %H:%M:%S.250,",
        "[%Y/%m/%d %H:%M:%S.25] ",
        "gyro  %Y-%m-%dT%H:%M:%S.250+00:00\t",
        "%Y-%m-%d %H:%M:%S,250 +00 ",
        "%m/%d/%Y,%H:%M:%S.250,",
        "{unix}250;N;",
        "{unix}.25 ",
        "\\s:gyro,c:{unix}250*4F\\",
    ],
)
def test_a_loggers_time_leads(heading_times, prefix, end):
    times_s = range(NOON_S, NOON_S + 5)
    lines = [clock(t, prefix.format(unix=t)) + line for t in times_s for line in (rmc(t - 9 * DAY_S - 7), HEADING)]
    assert heading_times(lines, end) == [t + 0.25 for t in times_s]


def test_a_loggers_time_of_day_runs_past_midnight_and_takes_the_date_from_gps(heading_times):
    times_s = list(range(NOON_S + DAY_S // 2 - 2, NOON_S + DAY_S // 2 + 2))
    assert heading_times([clock(t, "%H:%M:%S.000: <- ") + HEADING for t in times_s]) == [86398, 86399, 86400, 86401]
    assert heading_times([clock(t, "%H:%M:%S ") + line for t in times_s for line in (rmc(t), HEADING)]) == times_s


MIDNIGHT = list(range(NOON_S + DAY_S // 2 - 30, NOON_S + DAY_S // 2 + 30))


@pytest.mark.parametrize(
    "lines_at",
    [
        lambda t: [rmc(t)],
        lambda t: [gga(t), rmc(t)] if t % 5 == 0 else [gga(t)],
        lambda t: [rmc(t, t - DAY_S if t == MIDNIGHT[0] else t + DAY_S * (t == MIDNIGHT[40]))],
        lambda t: [rmc(t), gga(t + 3600, "II")],
        lambda t: [gga(t - 18, "II"), rmc(t)],
        lambda t: [rmc(t), gga(t + 5, "II")],
        lambda t: [rmc(t), sentence(f"GPZDA,{clock(t, '%H%M%S')},{clock(t - 1024 * 7 * DAY_S, '%d,%m,%Y')},00,00")],
        lambda t: [rmc(t), rmc(t + 5000), gga(t)] if t == MIDNIGHT[20] else [rmc(t)],
    ],
    ids=["plain", "mostly undated", "stray dates", "local clock", "GPS time", "fast clock", "rollover", "stray time"],
)
def test_gps_time_across_midnight(heading_times, lines_at):
    assert heading_times([line for t in MIDNIGHT for line in (*lines_at(t), HEADING)]) == MIDNIGHT


@pytest.mark.parametrize("gap_s", [600, 13 * 3600, 3 * DAY_S + 77])
def test_gps_time_across_a_gap(heading_times, gap_s):
    times_s = [*range(NOON_S, NOON_S + 30), *range(NOON_S + gap_s, NOON_S + gap_s + 30)]
    assert heading_times([line for t in times_s for line in (gga(t), HEADING, rmc(t))]) == times_s


def test_a_second_clock_carries_on_when_the_first_falls_silent(heading_times):
    times_s = list(range(NOON_S, NOON_S + 90))
    lines = [line for t in times_s for line in (rmc(t) if t < NOON_S + 40 else "", gga(t + 3600, "II"), HEADING)]
    assert heading_times(lines) == pytest.approx(times_s, abs=3)


def test_no_date_means_1970_unless_a_start_is_given(heading_times):
    lines = [line for t in (NOON_S, NOON_S + 1) for line in (gga(t), HEADING)]
    assert heading_times(lines) == [43_200, 43_201]
    assert heading_times(lines, start="2026-03-03") == [NOON_S, NOON_S + 1]
    assert heading_times(lines, start="2026-03-03T21:00:00+08:00") == [NOON_S + 3600, NOON_S + 3601]


def test_no_clock_needs_a_rate(heading_times):
    with pytest.raises(UserError, match="--rate"):
        heading_times([HEADING] * 3)
    assert heading_times([HEADING] * 3, rate=2) == [0, 0.5, 1]


def test_one_stamp_from_the_future_hides_nothing(heading_times):
    times_s = [NOON_S, NOON_S + 1, NOON_S + 9 * DAY_S, NOON_S + 2, NOON_S + 3]
    assert heading_times([f"{t} {HEADING}" for t in times_s]) == [NOON_S + step for step in range(4)]


def capture_text(events):
    return HEADER + "".join(map(format_event, events))


EVENTS = [(NOON_S * 1000 + 137 * step, "gyro", "nmea", sentence(f"HEHDT,{step % 360}.0,T")) for step in range(9000)]


def test_files_are_merged_by_time_whatever_their_order(tmp_path):
    for name, events in {"a": EVENTS[6000:], "b": EVENTS[1:6000:2], "c": EVENTS[:6000:2]}.items():
        (tmp_path / name).write_bytes(gzip.compress(capture_text(events).encode()))
    assert events_of(*(tmp_path / name for name in "abca")) == events_of(tmp_path) == EVENTS


@pytest.mark.parametrize("tail", [b"", bytes(4096), b"\xff" * 100], ids=["nothing", "zeros", "garbage"])
def test_a_capture_cut_by_a_power_cut_reads_up_to_the_cut(tmp_path, tail):
    packer = zlib.compressobj(wbits=31)
    (tmp_path / "cut").write_bytes(
        packer.compress(capture_text(EVENTS)[:-9].encode()) + packer.flush(zlib.Z_SYNC_FLUSH) + tail
    )
    assert events_of(tmp_path / "cut") == EVENTS[:-1]


def test_events_from_before_the_clock_was_known_are_dated_anew(tmp_path):
    step_ms = NOON_S * 1000
    early = [(0, "-", "boot", "x"), (500, "gyro", "nmea", HEADING), (step_ms + 900, "-", "clock", f"{step_ms} gps")]
    (tmp_path / "boot").write_text(capture_text(early))
    assert [event[0] for event in events_of(tmp_path / "boot") if event[2] == "nmea"] == [step_ms + 500]


def test_an_endless_line_is_skipped(tmp_path):
    (tmp_path / "log").write_text(f"{NOON_S} {HEADING}\n{'x' * 3_000_000}\n{NOON_S + 1} {HEADING}\n")
    (recording,) = open_recordings([tmp_path / "log"])
    assert sum(map(len, recording.events())) == 2
    assert "skipped 1 lines of over" in next(recording.notices())


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        (b"", "seems to be empty"),
        (b"time,fuel\n1,2\n3,4\n", "seems to be a table"),
        (b"PK\x03\x04abc", "zip archive"),
        (HEADING.encode("utf-16"), "UTF-16"),
        (bytes(range(128, 256)) * 9, "wrong baud rate"),
        (b"# edge capture 2\n", "format 2. Upgrade"),
        (f"25/13/2026,12:00:00.000,{HEADING}".encode(), "no real dates"),
    ],
)
def test_says_what_a_useless_file_seems_to_be(tmp_path, content, wanted):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UserError, match=wanted):
        events_of(tmp_path / "file")


@pytest.mark.parametrize("stamp", ["20:00:00 +0800", "20:00:00+08", "20:00:00,000+08:00", "09:00:00 -03:00"])
def test_a_stated_offset_is_honoured(heading_times, stamp):
    assert heading_times([f"2026-03-03 {stamp} {HEADING}"]) == [NOON_S]


def test_the_gps_says_whether_the_day_comes_first(heading_times):
    fifth_s = NOON_S + 2 * DAY_S
    for date in ("05/03/2026", "03/05/2026"):
        assert heading_times([f"{date},12:00:00,{line}" for line in (rmc(fifth_s), HEADING)]) == [fifth_s]


def test_a_logger_on_local_time_gets_a_notice(tmp_path):
    (tmp_path / "log").write_text(f"2026-03-03 20:00:00 {rmc(NOON_S)}")
    assert "GPS says 2026-03-03T12:00:00Z" in next(open_recordings([tmp_path / "log"])[0].notices())


def test_a_cold_start_is_dated_by_the_first_fix(heading_times):
    times_s = list(range(NOON_S, NOON_S + 3000))
    searching = [sentence(f"GPRMC,{clock(t, '%H%M%S')},V,,,,,,,060180,,,N") for t in times_s[:2900]]
    assert (
        heading_times([line for fix in [*searching, *map(rmc, times_s[2900:])] for line in (fix, HEADING)]) == times_s
    )
