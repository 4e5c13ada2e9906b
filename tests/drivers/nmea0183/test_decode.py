import math
import random
import tracemalloc

import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.nmea0183.decode import (
    BAD_CHECKSUM,
    BAD_FIELD,
    CUT,
    GOOD,
    NOT_NMEA,
    OTHER,
    ChecksumHistory,
    decode_line,
    utc_ms,
)
from drivers.nmea0183.sentences import SENTENCES
from tests.support.frames import sentence

KN = 1852 / 3600
POSITION = {"lat_deg": 51.9125, "lon_deg": -4.508333}
GOOD_SENTENCES = {
    "GPRMC,081530,A,5154.750,N,00430.500,W,7.2,301.5,030326,1.1,W,A": {**POSITION, "sog_kn": 7.2, "cog_deg": 301.5},
    "GPGGA,081530,5154.750,N,00430.500,W,1,09,0.8,3.1,M,47.0,M,,": POSITION,
    "GPGLL,5154.750,N,00430.500,W,081530,A,A": POSITION,
    "GPVTG,301.5,T,302.6,M,7.2,N,13.3,K,A": {"sog_kn": 7.2, "cog_deg": 301.5},
    "GPVTG,301.5,T,,M,,N,18.52,K": {"sog_kn": 10, "cog_deg": 301.5},
    "GPVTG,301.5,302.6,7.2,13.3": {"sog_kn": 7.2, "cog_deg": 301.5},
    "HEHDT,299.1,T": {"heading_deg": 299.1},
    "HETHS,299.1,A": {"heading_deg": 299.1},
    "HCHDG,358.0,1.0,W,4.5,E": {"heading_deg": 1.5},
    "VWVHW,299.1,T,,M,6.8,N,12.6,K": {"stw_kn": 6.8, "heading_deg": 299.1},
    "VDVBW,-1.4,0.2,A,,,V": {"stw_kn": -1.4},
    "IIVDR,75.0,T,76.1,M,1.3,N": {"current_speed_kn": 1.3, "current_dir_deg": 75},
    "SDDPT,14.2,0.9": {"depth_m": 14.2},
    "SDDBT,,f,,M,5.0,F": {"depth_m": 9.144},
    "WIMWV,31,R,18.0,N,A": {"wind_rel_speed_ms": 18 * KN, "wind_rel_angle_deg": 31},
    "WIMWV,31,R,36.0,K,00": {"wind_rel_speed_ms": 10, "wind_rel_angle_deg": 31},
    "WIMWV,31,T,18.0,N,A": {},
    "WIVWR,40,L,,N,6.5,M,,K": {"wind_rel_speed_ms": 6.5, "wind_rel_angle_deg": 320},
    "WIMWD,245.0,T,246.1,M,12.0,N,6.2,M": {"wind_true_speed_ms": 12 * KN, "wind_true_dir_deg": 245},
    "ERRPM,S,2,-143.5,-60.0,A": {"S2_rpm": -143.5, "S2_pitch_pct": -60},
    "IIXDR,C,81.0,C,ENGINE#1,T,1240,R,ENGINE#1": {"E1_rpm": 1240},
    "IIXDR,T,181,R,Shaft2,T,1500,R,GENERATOR#1,T,41000,R,EngineTurbo1": {"S2_rpm": 181},
}


def known(line):
    return {name: value for said in decode_line(line) for name, value in said.readings if not math.isnan(value)}


@pytest.mark.parametrize(("body", "wanted"), GOOD_SENTENCES.items())
def test_reads_in_our_units(body, wanted):
    assert known(sentence(body)) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "body",
    [
        "GPRMC,081530,V,5154.750,N,00430.500,W,7.2,301.5,030326,,,N",
        "GPRMC,081530,A,0000.000,N,00000.000,E,,,030326,,,A",
        "GPGGA,081530,5154.750,N,00430.500,W,0,00,,,M,,M,,",
        "GPGLL,5154.750,N,00430.500,W,081530,V",
        "GPVTG,301.5,T,,M,7.2,N,13.3,K,N",
        "HETHS,299.1,V",
        "HCHDG,358.0,,,,",
        "VDVBW,3.0,0.2,V,,,V",
        "WIMWV,31,R,18.0,N,V",
        "WIMWV,31,R,18.0,M,02",
        "WIMWD,,T,,M,12.0,N,6.2,M",
        "ERRPM,S,2,143.5,60,V",
        *(f"II{name}" + "," * 14 for name in SENTENCES if len(name) == 3),
    ],
)
def test_void_or_empty_is_unknown(body):
    assert known(sentence(body)) == {}


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        (sentence("WIMWV,31,R,18.0,X,A"), BAD_FIELD),
        (sentence("WIMWV,31,R,inf,N,A"), BAD_FIELD),
        (sentence("GPGLL,5174.750,N,00430.500,W,081530,A"), BAD_FIELD),
        (sentence("GPGLL,5154.750,,00430.500,W,081530,A"), BAD_FIELD),
        (sentence("ERRPM,S,4000,143.5,,A"), BAD_FIELD),
        (sentence("HEHDT,299.1,T").replace("299", "298"), BAD_CHECKSUM),
        ("$HEHDT,299.1,T*", CUT),
        (sentence("GPGSV,1,1,00"), OTHER),
        (sentence("PGRMC,A,218.8,100,,,,,,A,3,1,2,4,30"), OTHER),
        ("Booting...", NOT_NMEA),
    ],
)
def test_names_why_a_line_gives_nothing(line, outcome):
    assert [(said.outcome, said.readings) for said in decode_line(line)] == [(outcome, ())]


def test_gill_polar_frame():
    body = "Q,118,004.50,N,00,"
    checksum = sentence(body)[-2:]
    assert known(f"\x02{body}\x03{checksum}") == pytest.approx(
        {"wind_rel_speed_ms": 4.5 * KN, "wind_rel_angle_deg": 118}
    )
    assert known(f"\x02{body}") == {}


def test_finds_sentences_behind_junk_and_glued_together():
    line = "\xfe\x80x$HEHDT,2" + sentence("HEHDT,299.1,T") + sentence("SDDPT,14.2,0.9")
    assert [said.outcome for said in decode_line(line)] == [CUT, GOOD, GOOD]


@pytest.mark.parametrize("body", GOOD_SENTENCES)
def test_a_device_with_no_checksums_works(body):
    (said,) = decode_line(f"${body}")
    assert ChecksumHistory().accepts(said)
    assert known(f"${body}") == known(sentence(body))


@pytest.mark.parametrize("body", GOOD_SENTENCES)
@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_cut_line_never_gives_another_value(body, has_checksums):
    whole = sentence(body) if has_checksums else f"${body}"
    for length in range(len(whole)):
        # Even as the first line ever heard, what it gives is right.
        assert known(whole[:length]).items() <= known(whole).items()
        habit = ChecksumHistory()
        habit.accepts(decode_line(whole)[0])
        said = decode_line(whole[:length])[0]
        if has_checksums:
            assert said.outcome != GOOD or not habit.accepts(said)


@given(st.floats(-89, 89), st.floats(-179, 179))
def test_positions_agree_with_pynmea2(lat_deg, lon_deg):
    def field(degrees, width):
        whole, minutes = divmod(round(abs(degrees) * 60, 4), 60)
        return f"{int(whole):0{width}d}{minutes:07.4f}"

    line = sentence(f"GPGLL,{field(lat_deg, 2)},{'NS'[lat_deg < 0]},{field(lon_deg, 3)},{'EW'[lon_deg < 0]},081530,A")
    theirs = pynmea2.parse(line)
    wanted = {"lat_deg": theirs.latitude, "lon_deg": theirs.longitude} if theirs.latitude or theirs.longitude else {}
    assert known(line) == pytest.approx(wanted)


@given(
    st.sampled_from(sorted(SENTENCES)),
    st.lists(
        st.sampled_from(["", "A", "N", "S", "E", "R", "T", "1", "-1", "1e999", "999999", "081530", "x"]), max_size=15
    ),
)
def test_no_fields_can_make_it_raise(name, fields):
    for line in (sentence(",".join([f"II{name}", *fields])), ",".join([f"$II{name}", *fields])):
        assert decode_line(line)


def test_memory_is_bounded_on_endless_junk():
    rng = random.Random(1)
    tracemalloc.start()
    sizes = []
    for _ in range(3):
        for _ in range(5000):
            decode_line("$" + rng.randbytes(40).decode("latin-1"))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] < 1.2 * sizes[1]


@pytest.mark.parametrize(
    ("body", "wanted_ms"),
    [
        ("GPRMC,120000.50,A,5154.750,N,00430.500,W,7.2,301.5,030326,,,A", 1_772_539_200_500),
        ("GPZDA,120000,03,03,2026,00,00", 1_772_539_200_000),
        ("GPRMC,120000,V,,,,,,,030326,,,N", None),
        ("GPZDA,120000,01,01,1970,00,00", None),
        ("GPZDA,120000,31,02,2026,00,00", None),
    ],
)
def test_utc(body, wanted_ms):
    assert utc_ms(sentence(body)) == wanted_ms
