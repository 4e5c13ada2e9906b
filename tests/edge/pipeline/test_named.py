"""Channels that the config names, from sentences to rows."""

import random
import subprocess
import sys

import pytest

from drivers.nmea0183 import fields
from edge.config.units import conversions_to
from edge.errors import UserError
from edge.records.channels import BY_UNIT, channel
from edge.records.types import Minute
from tests.support.core import pipeline_for
from tests.support.frames import NOON_S, config_from, of_type, rows_of, run_pipeline, sentence

TANK = 'day_level_pct = { xdr = "FUEL#0" }'
WATER = 'sea_c = { sentence = "MTW", field = "temperature" }'
TICK = sentence("HEHDT,10.0,T")


def config_of(folder, *channels):
    return config_from("\n".join(['vessel.id = "v"', "[channels]", *channels]), folder)


def events_of(lines_at, length):
    """A heading comes each second, so that there are rows."""
    return [
        ((NOON_S + second) * 1000 + 100 + at, "bridge", "nmea", line)
        for second in range(length)
        for at, line in enumerate([TICK, *lines_at.get(second, ())])
    ]


def column(config, lines_at, length):
    (name,) = config.channels
    return [row.get(name) for row in rows_of(run_pipeline(config, events_of(lines_at, length))).values()]


def field(name, kind, field, more=""):
    return f'{name} = {{ sentence = "{kind}", field = "{field}"{more} }}'


@pytest.mark.parametrize(
    ("setting", "body", "value"),
    [
        (WATER, "YXMTW,12.5,C", 12.5),
        (WATER, "YXMTW,50,F", 10),
        *((WATER, f"YXMTW,{text},C", None) for text in ("", "nan", "inf", "1_0", "warm", "1e99", "\xb2")),
        (WATER, "YXMTW,12.5,", None),
        (WATER, "YXMTW,12.5,M", None),
        (field("sea_c", "MTW", "temperature", ', unit = "F"'), "YXMTW,50,", 10),
        (field("sea_c", "MTW", "temperature", ', unit = "F"'), "YXMTW,50,C", 50),
        (field("sea_c", "IIMTW", "temperature"), "YXMTW,12.5,C", None),
        (field("sea_c", "MTW", "temperature", ", high = 40"), "YXMTW,99.9,C", None),
        (field("air_hpa", "MDA", "b_pressure_bar"), "WIMDA,29.9,I,1.0132,B,8.0,C,,,,,,,,,,,,,,", 1013.2),
        (field("rudder_deg", "RSA", "rsa_starboard"), "IIRSA,-12.5,A,,V", -12.5),
        (field("rudder_deg", "RSA", "rsa_port"), "IIRSA,-12.5,A,3.0,V", None),
        (field("turn_per_min", "ROT", "rate_of_turn"), "TIROT,-3.1,V", None),
        (field("sway_kn", "VBW", "trans_water_spd"), "VDVBW,8.0,-0.4,A,,,V", -0.4),
        (field("gust_ms", "MWV", "wind_speed"), "WIMWV,10,T,36,K,A", 10),
        (field("gust_ms", "MWV", "wind_speed", ', where = { reference = "R" }'), "WIMWV,10,T,36,K,A", None),
        (field("variation_deg", "HDG", "variation"), "HCHDG,98.3,,,7.1,W", -7.1),
        (field("north_dir_deg", "HDM", "heading"), "HCHDM,360.0,M", 0),
        (field("gps_kn", "RMC", "spd_over_grnd"), "GPRMC,120000,A,5100.0,N,00400.0,E,8.0,90,030326,,,A,V", 8),
        (field("gps_kn", "RMC", "spd_over_grnd"), "GPRMC,120000,A,5100.0,N,00400.0,E,8.0,90,030326,,,S", None),
        (field("roll_deg", "PRDID", "roll"), "PRDID,-1.31,7.81,47.31", 7.81),
        (field("heave_m", "ASHRATT", "heave"), "PASHR,130533.620,0.311,T,-8.4,-1.3,0.25,0.06,0.06,0.2,2,1", 0.25),
        (TANK, "IIXDR,C,20,C,AIR,V,62.5,P,FUEL#0,V,10,P,FUEL#01", 62.5),
        (TANK, "IIXDR,V,1.5,M,FUEL#0", None),
        (TANK, "IIXDR,P,50,P,FUEL#0", None),
        (TANK, "IIXDR,V,101,P,FUEL#0", None),
        ('day_l = { xdr = "FUEL#0" }', "IIXDR,V,1.5,M,FUEL#0", 1500),
        ('house_a = { xdr = "BATT" }', "IIXDR,U,24.1,V,BATT,I,-31.5,A,BATT,C,20,C,BATT", -31.5),
        ('house_value = { xdr = "BATT" }', "IIXDR,U,24.1,V,BATT,I,-31.5,A,BATT", None),
        ('shaft_power_kw = { xdr = "SHAFT", unit = "W" }', "IIXDR,G,850000,,SHAFT", 850),
        ('house_a = { xdr = "BATT", scale = -1 }', "IIXDR,U,24.1,V,BATT,I,-31.5,A,BATT", 31.5),
        ('draft_m = { xdr = "D", where.type = "P", scale = 10.2, offset = 0.5 }', "IIXDR,P,0.25,B,D", 3.05),
    ],
)
def test_a_sentences_own_flags_and_units_decide(tmp_path, setting, body, value):
    assert column(config_of(tmp_path, setting), {0: [sentence(body)]}, 1) == [value]


def test_a_damaged_sentence_gives_nothing_and_a_void_one_ends_the_hold(tmp_path):
    good, void = sentence("YXMTW,12.5,C"), sentence("YXMTW,,C")
    lines = [good, good.replace("12", "72"), "$YXMTW,7.5,C", "$YXMTW,7.5,C*", void, good]
    values = column(config_of(tmp_path, WATER), {at: [line] for at, line in enumerate(lines)}, 6)
    assert values == [12.5, 12.5, 12.5, 12.5, None, 12.5]


def test_two_instruments_are_never_mixed(tmp_path):
    first, second = sentence("YXMTW,10,C"), sentence("IIMTW,20,C")
    values = column(config_of(tmp_path, WATER), {at: [first, second][at >= 15 :] for at in range(30)}, 30)
    assert values == [10] * 20 + [20] * 10


@pytest.mark.parametrize(("period_s", "held_s"), [(1, 5), (10, 25), (60, 150)])
def test_a_value_is_held_by_its_sensors_pace(tmp_path, period_s, held_s):
    """One reading is lost on the way, and then the sensor dies."""
    times_s = [period_s * count for count in range(14) if count != 10]
    lines = {time_s: [sentence("IIXDR,V,62.5,P,FUEL#0")] for time_s in times_s}
    values = column(config_of(tmp_path, TANK), lines, times_s[-1] + held_s + 3)
    assert values == [62.5] * (times_s[-1] + held_s + 1) + [None] * 2


def test_any_split_with_a_restart_gives_the_same_rows_and_minutes(tmp_path):
    config, rng = config_of(tmp_path, TANK, WATER), random.Random(1)
    lines = {at: [sentence(f"IIXDR,V,{at / 10},P,FUEL#0")] for at in rng.sample(range(200), 12)}
    lines |= {at: [sentence(f"YXMTW,{at},C")] for at in range(100, 130)}
    events, records, pipeline = events_of(lines, 240), [], pipeline_for(config)
    for at in range(0, len(events), 7):
        records += pipeline.feed(events[at : at + 7])
        saved, pipeline = pipeline.snapshot(), pipeline_for(config)
        pipeline.restore(saved)
    records, whole = records + pipeline.finish(), run_pipeline(config, events)
    assert rows_of(records) == rows_of(whole) and of_type(records, Minute) == of_type(whole, Minute)
    assert of_type(whole, Minute)[1].means["sea_c"] == 109.5


def test_the_status_says_why_a_channel_is_empty(tmp_path):
    pipeline = pipeline_for(config_of(tmp_path, TANK, WATER))
    pipeline.feed(events_of({0: [sentence("IIXDR,V,1.5,M,FUEL#0")]}, 2))
    assert pipeline.health().notices[-2:] == [
        "Channel day_level_pct comes in m3, which does not fit it.",
        "Channel sea_c has had no reading yet.",
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (field("sea_c", "MTX", "temperature"), "knows no 'MTX'. Use one of: .*MTW"),
        (field("sea_c", "MTW", "units"), "no number called 'units'. Use one of: temperature"),
        (field("north_deg", "GLL", "lat"), "sentence: "),
        (field("sea_c", "MTW", "temperature", ', where = { unit = "C" }'), "Did you mean 'units'"),
        (field("sea_c", "MTW", "temperature", ', unit = "kW"'), "cannot be turned into C"),
        (field("sea_c", "MTW", "temperature", ', port = "aft"'), "no NMEA 0183 port"),
        (field("sea_c", "MTW", "temperature", ", address = 1"), "`address` does not go with `sentence`"),
        ("sea_c = { register = 1 }", "needs `address`"),
        ("sea_c = {}", "give one of"),
        *(
            (f'"{name}" = {{ xdr = "A" }}', "use up to 48")
            for name in ("a,b_m", "=1_m", "a'_m", "a/b_m", "a_m\\n", "A_m")
        ),
        *((f'{name} = {{ xdr = "A" }}', "end the name with its unit") for name in ("time", "power", "kw")),
        *(
            (f'{name} = {{ xdr = "A" }}', "built-in channel")
            for name in ("depth_m", "fan_rpm", "boiler_fuel_kg_h", "x_flow_kg_h", "x_reported_l_h")
        ),
    ],
)
def test_mistakes_are_refused_at_load(tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        config_of(tmp_path, setting)


def test_each_ending_has_its_own_unit_which_can_be_converted_to():
    for entry in BY_UNIT:
        assert channel(entry.name.replace("*", "x")).unit == entry.unit
        assert not entry.unit or conversions_to(entry.unit)[entry.unit] == (1, 0)


def test_what_the_probe_describes_can_be_pasted_into_the_config(tmp_path):
    lines = [sentence("ERRPM,E,2,1500.5,,A"), sentence('IIXDR,U,24.1,V,B"1,I,-3,A,B"1'), sentence("IIZZZ,1")]
    described = [text.strip().partition(" reads ") for text in fields.describe(lines) if " reads " in text]
    assert [reading for _, _, reading in described] == ["2", "1500.5", "24.1 V", "-3 A"]
    for keys, _, reading in described:
        assert column(config_of(tmp_path, f"x_value = {keys}"), {0: lines}, 1) == [float(reading.split()[0])]


def test_junk_in_any_sentence_never_raises():
    rng, texts = random.Random(2), ["", "A", "V", "1", "-2.5", "M", "00", "AVR", "HPR", "23", "x", "\xff", "1e400"]
    addresses = [
        f"P{kind[: rng.choice([3, 4, 9])]}" if len(kind) > 3 else f"II{kind}" for kind in fields.sentence_kinds()
    ]
    lines = [sentence(",".join([address, *rng.choices(texts, k=rng.randrange(1, 16))])) for address in addresses * 30]
    assert len(fields.describe(lines)) > 100


def test_pynmea2_is_imported_only_for_a_config_that_needs_it():
    script = "import sys, edge.replay, edge.gateway.gateway as g, edge.pipeline.core as c, edge.config.load as l"
    script += "; c.Pipeline(l.load_config(None), c.Inputs()); sys.exit('pynmea2' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_offset_does_not_turn_one_quantity_into_another(tmp_path):
    config = config_of(tmp_path, field("draft_m", "MTW", "temperature", ", offset = 0.4"))
    assert column(config, {0: [sentence("YXMTW,12.0,C")]}, 1) == [None]


@pytest.mark.parametrize(
    ("more", "transducers", "value"),
    [
        ("", "D,12.0,x,DRAFT", None),
        ("", "D,10.0,f,DRAFT", pytest.approx(3.05, abs=0.01)),
        (', where = { units = "x" }', "D,12.0,x,DRAFT", 12),
        ("", "G,1,,DRAFT,D,2,M,DRAFT", 2),
        ("", "G,1,,DRAFT,S,2,,DRAFT", None),
    ],
)
def test_a_transducer_is_used_only_if_its_unit_is_sure(tmp_path, more, transducers, value):
    config = config_of(tmp_path, f'draft_m = {{ xdr = "DRAFT", unit = "m"{more} }}')
    assert column(config, {0: [sentence(f"IIXDR,{transducers}")]}, 1) == [value]


def test_one_outage_does_not_lengthen_the_hold(tmp_path):
    lines_at = {second: [sentence("YXMTW,12.0,C")] for second in (*range(20), 220, 221, 222)}
    assert column(config_of(tmp_path, WATER), lines_at, 240)[227:229] == [12, None]


def test_senders_that_share_a_talker_are_not_mixed(tmp_path):
    lines = [
        f"\\n:7,s:II000{number}*00\\{sentence(body)}"
        for number in (1, 2)
        for body in (f"IIXDR,V,{10 * number},P,FUEL#0", f"SDDPT,{number}.0,0")
    ]
    rows = rows_of(run_pipeline(config_of(tmp_path, TANK), events_of(dict.fromkeys(range(3), lines), 3)))
    assert [(row["day_level_pct"], row["depth_m"]) for row in rows.values()] == [(10, 1)] * 3


@pytest.mark.parametrize(("tag", "mode", "value"), [("", "", None), ("", ",A", 6), ("\\s:GP0002*00\\", "", 6)])
def test_a_simulators_other_talker_is_void_unless_it_says_otherwise(tmp_path, tag, mode, value):
    config = config_of(tmp_path, field("track_kn", "VTG", "spd_over_grnd_kts"))
    made_up = sentence("GNGGA,120000.00,5000.0,N,00100.0,E,8,08,1.0,5,M,0,M,,")
    lines = [made_up, tag + sentence(f"GPVTG,76.1,T,,M,6.0,N,11.1,K{mode}")]
    (row,) = rows_of(run_pipeline(config, events_of({0: lines}, 1))).values()
    assert (row.get("track_kn"), row.get("sog_kn")) == (value, value)
