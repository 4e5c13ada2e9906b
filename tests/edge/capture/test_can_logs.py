"""Other loggers' CAN logs, through replay."""

import gzip

import pytest

from edge.capture.reader import open_recordings
from edge.config.load import load_config
from edge.errors import UserError
from edge.replay import Replay
from edge.tables.read import read_table
from tests.support import can
from tests.support.can import NOON_MS
from tests.support.cli import edge
from tests.support.frames import NOON_S, config_from, rows_of

RATE = "engine0_reported_l_h"


def traffic(seconds=range(20), has_gps=True, is_whole=False, start_ms=NOON_MS):
    """Times and frames. The engine burns as many litres an hour as seconds have passed."""
    for second in seconds:
        time_ms = start_ms + 1000 * second
        if has_gps:
            yield time_ms + 5, can.n2k_time(time_ms)
        for half in (0, 1):
            state = can.n2k_state(second, sequence=2 * second + half)
            whole = [can.frame(127489, 9, can.engine_state(second))]
            for text in (can.n2k_speed(800), *(whole if is_whole else state), can.frame(130312, 5, bytes(8))):
                yield time_ms + 10 + 500 * half, text


def replayed(folder, lines, config=None, **options):
    (folder / "log").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    replay = Replay(open_recordings([folder / "log"], **options), config or load_config(None))
    return rows_of(replay.records(replay.blocks()), "raw"), " ".join(replay.notices())


def rates(rows, start_s=NOON_S, name=RATE):
    return {time_s - start_s: round(row[name], 2) for time_s, row in rows.items() if name in row}


def as_pcdin(_, text):
    return can.pcdin(int(text[:8], 16) >> 8 & 0x3FFFF, int(text[6:8], 16), bytes.fromhex(text[9:]))


UPTIME_MS = NOON_MS - 90_000
FORMS = {
    "candump": (can.candump, False),
    "candump from a clock that was never set": (lambda at, text: can.candump(at - UPTIME_MS, text), False),
    "screen": (can.candump_screen, False),
    "canboat frames": (can.canboat, False),
    "canboat messages": (can.canboat, True),
    "Yacht Devices": (can.yacht_devices, False),
    "Yacht Devices with uptime": (lambda at, text: can.yacht_devices(at - UPTIME_MS, text), False),
    "Actisense": (can.actisense, True),
    "PCDIN": (as_pcdin, True),
    "MXPGN": (lambda _, text: can.mxpgn(text), False),
    "Signal K": (lambda at, text: f"{at};A;{can.canboat(at, text)}", True),
    "a logger's stamp": (lambda at, text: f"{at / 1000:.3f} {can.yacht_devices(0, text)}", False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_with_no_options(tmp_path, form):
    write, is_whole = FORMS[form]
    rows, notices = replayed(tmp_path, [write(*each) for each in traffic(is_whole=is_whole)])
    # The byte order of $MXPGN is not known when its first time comes.
    first = 2 if form == "MXPGN" else 0
    assert {at: l_h for at, l_h in rates(rows).items() if at >= first} == {at: at for at in range(first, 20)}
    assert "log:" not in notices and "no date" not in notices


def test_stamps_that_are_gaps_are_added_up(tmp_path):
    frames = list(traffic())
    lines = [
        can.candump(at - before, text) for (before, _), (at, text) in zip([frames[0], *frames], frames, strict=False)
    ]
    assert rates(replayed(tmp_path, lines)[0]) == {at: at for at in range(20)}


def test_a_time_of_day_passes_midnight(tmp_path):
    frames = traffic(has_gps=False, start_ms=86_390_000)
    rows, notices = replayed(tmp_path, [can.yacht_devices(*each) for each in frames])
    assert rates(rows, 86_390) == {at: at for at in range(20)} and "has no date" in notices


def test_the_gps_places_a_gateway_that_started_again(tmp_path):
    lines = [can.yacht_devices(at - UPTIME_MS, text) for at, text in traffic()]
    lines += [can.yacht_devices(at - NOON_MS - 300_000, text) for at, text in traffic(range(300, 320))]
    found = rates(replayed(tmp_path, lines)[0])
    assert found[319] == 319 and all(at == l_h for at, l_h in found.items())


def test_with_no_stamps_one_false_time_moves_nothing_and_a_gap_stays_a_gap(tmp_path):
    lines = [can.candump_screen(*each) for each in traffic([*range(10), *range(100, 110)])]
    for at in (0, 60):
        lines.insert(at, can.candump_screen(0, can.n2k_time(NOON_MS + 86_400_000 * 9)))
    found = rates(replayed(tmp_path, lines)[0])
    assert (found[5], found[109], max(found)) == (5, 109, 109) and 50 not in found


def test_with_no_clock_at_all_the_standard_period_serves_and_is_called_a_guess(tmp_path):
    lines = [can.candump_screen(*each) for each in traffic(has_gps=False)]
    rows, notices = replayed(tmp_path, lines)
    assert rates(rows, 0) == {at: at for at in range(20)} and "rest on that guess" in notices
    rows, notices = replayed(tmp_path, lines, rate=6)
    assert len(rows) == 40 and "guess" not in notices


def test_stale_stray_and_cut_lines_cost_nothing_else(tmp_path):
    lines = [can.canboat(*each) for each in traffic(is_whole=True)]
    old, late = lines[2], can.canboat(NOON_MS + 10**9, can.n2k_speed(5))
    lines[100:100] = [old, lines[99], late, lines[99], old[:-9], old.replace("2026-03", "2026-13")]
    rows, notices = replayed(tmp_path, ["# format=FAST", *lines])
    assert rates(rows) == {at: at for at in range(20)}
    assert "skipped 2 lines that are no whole" in notices and "left out 1 frames" in notices


def test_a_bus_is_the_port_that_has_its_interface(tmp_path):
    buses = (("can0", 9), ("can1", 40))
    lines = [can.candump(NOON_MS + at, can.j1939_rate(l_h), bus) for at in range(0, 5000, 100) for bus, l_h in buses]
    rows, notices = replayed(tmp_path, lines, config_from(can.ecu_config("j1939", url="can://can1"), tmp_path))
    assert rates(rows, name="main_reported_l_h") == dict.fromkeys(range(5), 40)
    assert set(rates(rows).values()) == {9} and "J1939 address 0 on can0 is not in the config" in notices


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"!PDGY,127250,2,3,255,481.734,2C20AAAAAAE=\n" * 9, "iKonvert. This gateway is unsupported"),
        (bytes.fromhex("100293130202f801ff7fae3a0a090800fcffff0000ffffe41003") * 9, "NGT-1. This gateway is unsup"),
        (
            b"Time Stamp,ID,Extended,Dir,Bus,LEN,D1\n1,0CF00400,true,Rx,0,1,FF\n",
            "a CAN log. This format is unsupported",
        ),
        (b"2026-03-03T12:00:00Z;2;127488;9;255;8;0;80;0c;ff;ff;7f;ff;ff\n", "a spreadsheet has changed"),
        (b"(1772539200.0) can0 181#0102\n" * 9, "such as CANopen and makers' own, are unsupported"),
    ],
)
def test_what_is_unsupported_is_called_so(tmp_path, data, words):
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(UserError, match=words):
        open_recordings([tmp_path / "log"])


def test_a_can_log_is_no_table_and_a_table_no_can_log(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("\n".join(can.canboat(*each) for each in traffic(range(60))))
    with pytest.raises(UserError, match="a CAN log in the canboat format"):
        read_table(path)
    edge("clean", path, "--column", "engine0_rpm", "--out", tmp_path / "out")
    path.write_text("time,a,b,c,d,e,f\n" + "2026-03-03T12:00:00Z,2,900,9,255,1,20\n" * 9)
    assert len(read_table(path)) == 9


@pytest.mark.parametrize("has_gps", [False, True])
@pytest.mark.parametrize("set_at_s", [10, 900])
def test_lines_from_before_the_loggers_clock_was_set_are_dated_back(tmp_path, set_at_s, has_gps):
    lines = [
        can.candump(at - UPTIME_MS * (at < NOON_MS + 1000 * set_at_s), text)
        for at, text in traffic(range(set_at_s + 10), has_gps)
    ]
    rows, notices = replayed(tmp_path, lines)
    assert rates(rows) == pytest.approx({second: second for second in range(set_at_s + 10)}, abs=0.5)
    assert "1970" not in notices and (has_gps or "clock was set at" in notices)
