"""Own-ship AIS reports, and fixes that a simulator made."""

import pytest

from drivers.nmea0183.decode import BAD_FIELD, decode_line, utc_ms
from edge.config.load import load_config
from tests.support.frames import NOON_S, rows_of, run_pipeline, sentence

RMC = "GPRMC,120000,A,5100.000,N,00400.000,E,8.0,90.0,030326,,,{}"


def vdo(kind=1, speed=123, lon=-73.5, lat=-40.25, course=2705, heading=271, second=7, address="AIVDO", cut=0):
    fields = [(kind, 6), (0, 44 if kind < 18 else 40), (speed, 10), (1, 1), (round(lon * 600_000), 28)]
    fields += [(round(lat * 600_000), 27), (course, 12), (heading, 9), (second, 6)]
    bits = "".join(f"{value % 2**width:0{width}b}" for value, width in fields).ljust(312 if kind == 19 else 168, "0")
    alphabet = "0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVW`abcdefghijklmnopqrstuvw"
    payload = "".join(alphabet[int(bits[at : at + 6], 2)] for at in range(0, len(bits) - 6 * cut, 6))
    return "!" + sentence(f"{address},1,1,,,{payload},0")[1:]


def known(line):
    return {name: value for name, value in decode_line(line)[0].readings if value == value}


def rows(*seconds):
    events = [
        ((NOON_S + second) * 1000 + 100 + 30 * at, "bridge", "nmea", line)
        for second, lines in enumerate(seconds)
        for at, line in enumerate(lines)
    ]
    return list(rows_of(run_pipeline(load_config(None), events), "raw").values())


@pytest.mark.parametrize("kind", [1, 2, 3, 18, 19])
def test_each_position_report_and_its_codes(kind):
    whole = {"lat_deg": -40.25, "lon_deg": -73.5, "sog_kn": 12.3, "cog_deg": 270.5, "heading_deg": 271}
    assert known(vdo(kind)) == whole
    assert known(vdo(kind, speed=1023, course=3600, heading=511)).keys() == {"lat_deg", "lon_deg"}
    for no_fix in ({"lon": 181, "lat": 91}, {"second": 61}, {"second": 63}):
        assert known(vdo(kind, **no_fix)) == {"heading_deg": 271}
    assert decode_line(vdo(kind, cut=1))[0].outcome == BAD_FIELD


def test_a_real_transponder_agrees_with_gpsd():
    said = known("!AIVDO,1,1,,,B3aC3LP00063aj7RNpl03wSUwP06,0*43")
    assert said == {"lat_deg": 31619981 / 600_000, "lon_deg": 3175652 / 600_000, "sog_kn": 0, "cog_deg": 0}


def test_other_vessels_and_other_messages_give_nothing():
    assert not known(vdo(address="AIVDM")) and not known(vdo(kind=4))


def test_the_transponder_serves_only_while_no_receiver_does():
    both = [vdo(), sentence(RMC.format("A"))]
    latitudes = [row["lat_deg"] for row in rows(both, both, *[[vdo()]] * 7, both, both)]
    assert latitudes[:6] == [51] * 6 and latitudes[7:9] == [-40.25] * 2 and latitudes[-1] == 51


@pytest.mark.parametrize(
    "body",
    [
        RMC.format("S"),
        RMC.format("M"),
        "GPGGA,120000,5100.000,N,00400.000,E,8,08,1.0,5.0,M,47.0,M,,",
        "GPGLL,5100.000,N,00400.000,E,120000,A,S",
        "GPVTG,90.0,T,,M,8.0,N,14.8,K,S",
    ],
)
def test_a_made_up_fix_is_no_fix_and_no_time_nor_is_its_receivers_unmarked_sentence(body):
    line, unmarked = sentence(body), sentence(RMC.removesuffix(",{}"))
    assert not known(line) and utc_ms(line) is None and decode_line(line)[0].time_of_day_ms is None
    fixes = ["lat_deg" in row for row in rows([line, unmarked], [line, unmarked], *[[unmarked]] * 7)]
    assert not any(fixes[:6]) and fixes[-1]
