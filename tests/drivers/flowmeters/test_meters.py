"""Profiles against literal register words, so that they share no mistake with the simulator."""

import math
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.flowmeters.density import density_at_15c, volume_correction
from drivers.flowmeters.meter import Flowmeter, MeterState
from drivers.flowmeters.profile import decode_value
from drivers.modbus.decode import BAD_CRC, MISMATCH, UNASKED, UNKNOWN_METER, BadFrame, BusDecoder
from drivers.modbus.polling import plan_sweep
from edge.config.load import fingerprint
from edge.config.plant import MeterSettings, built_in_profiles, meter_profile, read_profile
from edge.config.strict import BadKey
from edge.pipeline.decode.meters import meter_health
from tests.support.frames import exchange, rtu

KEYPAD = {"mass_flow": "kg/h", "density": "kg/m3", "temperature": "C", "mass_total": "kg"}
VOLUMETRIC = """
[registers]
volume_flow = { address = 10, type = "int32", scale = 0.1, unit = "L/h" }
volume_total = { address = 12, type = "uint32", unit = "L" }
temperature = { address = 14, type = "int16", scale = 0.1, unit = "C" }
"""


class Meter:
    def __init__(self, profile, folder=None, **settings):
        self.profile = meter_profile("m", MeterSettings(port="p", address=7, profile=profile, **settings), folder)
        self.bus, self.device, self.state = (
            BusDecoder({7: self.profile}),
            Flowmeter(self.profile, 850, 9000),
            MeterState(),
        )

    def reads(self, function, first, words):
        _, registers = self.bus.decode(*exchange(7, function, first, bytes.fromhex(words)), is_tcp=False)
        self.device.update(self.state, registers)
        return self.state


def values(state):
    return state.flow_kg_h, state.density_kg_m3, state.temperature_c, state.total_kg


# As float32 ABCD: 0.125 is 3e00 0000, 450 is 43e1 0000, 845.3 is 4453 5333, 30 is 41f0 0000, 303.15 is 4397 9333,
# 125000 is 47f4 2400, 125 is 42fa 0000 and 0.8453 is 3f58 6595.
WANTED = pytest.approx((450, 845.3, 30, 125_000), rel=1e-6)


def test_krohne():
    meter = Meter("krohne-mfc400")
    meter.reads(4, 30000, "0000 0000 0000 0000 3e00 0000 4397 9333 4453 5333")
    assert values(meter.reads(3, 40504, "47f4 2400")) == WANTED


@pytest.mark.parametrize("function", [3, 4])
def test_promass(function):
    meter = Meter("eh-promass-83", units=KEYPAD)
    meter.reads(function, 2006, "0000 43e1 0000 0000 0000 0000 5333 4453 0000 0000 0000 41f0")
    assert values(meter.reads(function, 2609, "2400 47f4 0000 0000")) == WANTED


@pytest.mark.parametrize("overflow", ["0000 4000", "9680 4b98"], ids=["a count of 2", "a quantity of 2e7"])
def test_promass_overflow(overflow):
    assert Meter("eh-promass-83", units=KEYPAD).reads(3, 2609, f"2400 47f4 {overflow}").total_kg == 20_125_000


def test_mass6000_has_a_float64_total():
    meter = Meter("siemens-mass6000")
    meter.reads(3, 3000, "3e00 0000 0000 0000 4453 5333 41f0 0000")
    state = meter.reads(3, 3014, "40fe 8480 0000 0000")
    assert values(state) == WANTED
    assert state.total_step_kg < 1e-9


def test_fc410():
    state = Meter("siemens-fc410").reads(3, 3000, "3e00 0000 0000 0000 4453 5333 0000 0000 0000 0000 41f0 0000")
    assert values(state)[:3] == pytest.approx((450, 845.3, 30))


def test_micro_motion_in_its_own_units():
    meter = Meter("micro-motion", units=KEYPAD | {"mass_flow": "g/s", "density": "g/cm3", "mass_total": "t"})
    meter.reads(3, 246, "0000 42fa 6595 3f58 0000 41f0")
    assert values(meter.reads(3, 258, "0000 42fa")) == WANTED


@pytest.mark.parametrize(
    ("profile", "function", "first", "healthy", "warning", "alarm"),
    [
        ("krohne-mfc400", 4, 30502, "0000", "0020", "0080"),
        ("eh-promass-83", 3, 6858, "0001", None, "0000"),
        ("siemens-mass6000", 3, 3200, "0000 ffff", "0040 ffff", "0000 0000"),
        ("siemens-fc410", 3, 3014, "0000 0000", "0000 0040", "0080 0000"),
    ],
)
def test_each_maker_has_its_own_healthy_status(profile, function, first, healthy, warning, alarm):
    meter = Meter(profile, units=KEYPAD if "eh" in profile else {})
    for words, wanted in ((alarm, (True, False)), (warning, (False, True)), (healthy, (False, False))):
        if words:
            state = meter.reads(function, first, words)
            assert (bool(state.alarms), bool(state.warnings)) == wanted


@pytest.mark.parametrize(
    ("order", "single", "double"),
    [
        ("ABCD", "4453 5333", "408a 6a66 6666 6666"),
        ("CDAB", "5333 4453", "6666 6666 6a66 408a"),
        ("BADC", "5344 3353", "8a40 666a 6666 6666"),
        ("DCBA", "3353 5344", "6666 6666 666a 8a40"),
    ],
)
def test_byte_orders(order, single, double):
    assert decode_value(bytes.fromhex(double), "float64", order) == 845.3
    assert Meter("krohne-mfc400", byte_order=order).reads(4, 30008, single).density_kg_m3 == pytest.approx(845.3)


def test_nan_is_an_alarm_and_density_betrays_air_or_a_wrong_map():
    meter = Meter("krohne-mfc400")
    assert meter.reads(4, 30004, "7fc0 0000 4397 9333 4453 5333").alarms
    state = meter.reads(4, 30004, "3e00 0000 4397 9333 442f 0000")  # 700 kg/m3
    assert not state.alarms
    assert "air" in state.warnings["density"]
    assert "wrong map" in meter.reads(4, 30004, "3e00 0000 4397 9333 5333 4453").alarms["density"]


def test_a_lively_flow_that_sticks_is_unknown_but_a_constant_one_is_not():
    lively, constant = Meter("krohne-mfc400"), Meter("krohne-mfc400")
    for step in range(120):
        lively.reads(4, 30004, f"3e00 {min(step, 40):04x}")
        constant.reads(4, 30004, "3e00 0000")
    assert math.isnan(lively.state.flow_kg_h)
    assert constant.state.flow_kg_h == 450


def flows(readings_kg_h):
    """The state of a meter whose float register gave these flows, and then repeated the last one 60 times."""
    meter = Meter("krohne-mfc400")
    for at, flow_kg_h in enumerate([*readings_kg_h, *readings_kg_h[-1:] * 60]):
        assert not meter.state.is_frozen or at >= len(readings_kg_h) + 10
        meter.reads(4, 30004, struct.pack(">f", flow_kg_h / 3600).hex())
    return meter.state


@pytest.mark.parametrize("noise_steps", [1.5, 3, 30])
def test_a_coarse_flow_that_sticks_is_frozen_though_it_sometimes_repeated(noise_steps):
    for seed in range(20):
        rng = random.Random(seed)
        readings = [round(rng.gauss(200, noise_steps / 10), 1) for _ in range(200)]
        state = flows([*readings, 200.05])
        assert state.is_frozen and math.isnan(state.flow_kg_h)


@pytest.mark.parametrize(
    "readings",
    [
        [200, 201] * 100,
        [150, 151] * 50 + [200, 201] * 20,
        [100] * 100 + list(range(101, 141)),
        [0] * 100 + list(range(1, 41)),
        [100, 101] * 50 + list(range(102, 125)) + [125, 126] * 5,
        [200, 203, 199, 202, 198] * 20 + [0],
    ],
    ids=["toggles", "toggles round a step", "ramp", "start", "ramp between toggles", "stop"],
)
def test_a_coarse_flow_may_come_to_rest(readings):
    assert flows(readings).flow_kg_h == pytest.approx(readings[-1])


@pytest.mark.parametrize(("first", "bits"), [(3012, (4, 6, 14, 17, 23)), (3014, (5, 7, 8, 23))])
def test_fc410_failures_in_both_alarm_groups(first, bits):
    meter = Meter("siemens-fc410")
    assert [bit for bit in range(32) if meter.reads(3, first, f"{1 << bit:08x}").alarms] == list(bits)
    assert meter.profile.reads() == [(3, 3000, 16)]


def test_a_config_that_moves_or_drops_the_fc410s_status_does_so_for_both_groups():
    def addresses(**registers):
        profile = Meter("siemens-fc410", registers=registers).profile
        return [register.address for name, register in profile.registers.items() if "status" in name]

    assert addresses(status={"address": 3013}) == [3011, 3013]
    assert addresses(status=False) == []
    assert addresses(status=False, status_group_1={"address": 3011}) == [3011]
    assert addresses(status_group_1=False) == [3014]


@pytest.mark.parametrize("code", [39, 42, 112])
def test_a_promass_notice_is_shown_and_is_an_alarm_only_with_no_flow(code):
    meter = Meter("eh-promass-83", units=KEYPAD)
    meter.reads(3, 2006, "0000 43e1")
    state = meter.reads(3, 6858, f"{code:04x}")
    assert not state.alarms and not state.warnings
    assert health(state).state == "ok" and f"status is {code}" in health(state).reason
    meter.reads(3, 2006, "0000 7fc0")
    assert meter.reads(3, 6858, f"{code:04x}").alarms.keys() == {"flow", "status"}
    meter.reads(3, 2006, "0000 43e1")
    assert health(meter.reads(3, 6858, "0001")).reason == ""


def health(state):
    state.heard_ms = 0
    return meter_health(state, 0)


def with_register(name, **keys):
    """A meter that has this register at address 0."""
    return Meter("krohne-mfc400", registers={name: {"address": 0, "function": 3, **keys}})


@pytest.mark.parametrize("words", [1, 2, 4])
@pytest.mark.parametrize("kind", ["uint", "int"])
@pytest.mark.parametrize("top", ["ff", "7f"])
@pytest.mark.parametrize(
    ("name", "unit", "attribute", "verdict"),
    [
        ("mass_flow", "kg/h", "flow_kg_h", "warning"),
        ("mass_total", "kg", "total_kg", "warning"),
        ("density", "kg/m3", "density_kg_m3", "ok"),
        ("temperature", "K", "temperature_c", "ok"),
    ],
)
def test_the_usual_codes_for_not_available_are_unknown_and_no_alarm(words, kind, top, name, unit, attribute, verdict):
    meter = with_register(name, type=f"{kind}{16 * words}", unit=unit, scale=0.1)
    sound, code = f"{3000 if unit == 'K' else 8450:0{4 * words}x}", top.ljust(4 * words, "f")
    for _ in range(2):
        for _ in range(70):
            state = meter.reads(3, 0, code)
            assert math.isnan(getattr(state, attribute)) and not state.alarms and not state.warnings
        assert (health(state).state, health(state).reason) == (verdict, f"{name.replace('_', ' ')} is not available")
        assert getattr(meter.reads(3, 0, sound), attribute) == pytest.approx(26.85 if unit == "K" else 845)
        assert not state.unavailable


def test_a_totaliser_may_count_slowly_past_a_code_but_not_stick_there():
    meter = with_register("mass_total", type="uint16", unit="kg")
    meter.reads(3, 0, "7ffe")
    assert [health(meter.reads(3, 0, "7fff")).state for _ in range(601)] == ["ok"] * 600 + ["warning"]


@pytest.mark.parametrize("kind", ["int16", "uint16"])
@pytest.mark.parametrize(("healthy", "notice"), [(0x8000, 0x8001), (-32768, -32767)])
def test_a_status_matches_with_or_without_a_sign(kind, healthy, notice):
    meter = with_register("status", type=kind, healthy=[healthy], notices=[notice], alarm_bits=0, warning_bits=0)
    assert not meter.reads(3, 0, "8000").alarms
    assert not meter.reads(3, 0, "8001").alarms and "(0x8001)" in meter.state.notices["status"]
    assert meter.reads(3, 0, "8002").alarms


def test_a_code_voids_only_its_own_quantity(tmp_path):
    (tmp_path / "oval.toml").write_text(VOLUMETRIC)
    meter = Meter("oval.toml", tmp_path, density_kg_m3=850)
    first_kg = meter.reads(3, 10, "0000 03e8 0000 1000 0096").total_kg
    state = meter.reads(3, 10, "7fff ffff 0000 1064 0096")
    assert math.isnan(state.flow_kg_h) and state.total_kg - first_kg == pytest.approx(85)
    state = meter.reads(3, 10, "0000 03e8 ffff ffff 0096")
    assert state.flow_kg_h == pytest.approx(85) and health(state).total_kg is None
    assert meter.reads(3, 10, "0000 03e8 0000 10c8 0096").total_kg - first_kg == pytest.approx(170)


@pytest.mark.parametrize(
    ("name", "kind", "words", "wanted"),
    [
        ("mass_flow", "int16", "0002 ffff ffff 0000 ffff", [2, -1, -1, 0, -1]),
        ("mass_flow", "int16", "0000 ffff ffff ffff ffff ffff 0001 ffff", [0, -1, -1, -1, math.nan, math.nan, 1, -1]),
        ("mass_flow", "uint16", "7ffe 7fff 7fff 7fff 7fff", [32766, 32767, 32767, 32767, math.nan]),
        ("mass_total", "uint16", "fffe ffff ffff ffff ffff", [65534, 65535, 65535, 65535, math.nan]),
        ("mass_flow", "int16", "7ffe 7fff", [32766, math.nan]),
        ("mass_flow", "uint16", "7ffc 7fff fffe ffff", [32764, 32767, 65534, math.nan]),
        ("mass_total", "uint16", "7ffe 7fff 7fff 8000 fffe ffff", [32766, 32767, 32767, 32768, 65534, 65535]),
    ],
)
def test_a_reading_may_pass_through_a_code_but_not_rest_at_the_end_of_its_range(name, kind, words, wanted):
    meter = with_register(name, type=kind, unit="g/h" if name == "mass_flow" else "g")
    attribute = "flow_kg_h" if name == "mass_flow" else "total_kg"
    got = [1000 * getattr(meter.reads(3, 0, word), attribute) for word in words.split()]
    assert got == pytest.approx(wanted, nan_ok=True)


@pytest.mark.parametrize(
    ("kind", "listed", "code", "reading"),
    [
        ("int16", [0x8000], "8000", "7fff"),
        ("int16", [-1], "ffff", "0000"),
        ("uint64", [2**64 - 1], "ffff ffff ffff ffff", "0000 0000 0000 0001"),
        ("float32", [999.9, -9999], "4479 f99a", "4479 f999"),
        ("float32", [0x7F7FFFFF, 0x80000000], "7f7f ffff", "0000 0000"),
        ("uint16", [], None, "ffff"),
    ],
)
def test_a_list_of_codes_replaces_the_usual_ones(kind, listed, code, reading):
    meter = with_register("mass_flow", type=kind, unit="g/h", not_available=listed)
    assert math.isfinite(meter.reads(3, 0, reading).flow_kg_h)
    if code:
        assert math.isnan(meter.reads(3, 0, code).flow_kg_h) and not meter.state.alarms


@pytest.mark.parametrize("kind", ["uint64", "int64"])
@pytest.mark.parametrize(
    ("order", "words"),
    [
        ("ABCD", "0001 0203 0405 0607"),
        ("CDAB", "0607 0405 0203 0001"),
        ("BADC", "0100 0302 0504 0706"),
        ("DCBA", "0706 0504 0302 0100"),
    ],
)
def test_64_bit_counters(kind, order, words):
    state = with_register("mass_total", type=kind, byte_order=order).reads(3, 0, words)
    assert (state.total_kg, state.total_step_kg) == (0x01020304050607, 1)


def test_a_64_bit_status_keeps_its_lowest_bit():
    assert with_register("status", type="uint64", alarm_bits=1).reads(3, 0, "8000 0000 0000 0001").alarms


@pytest.mark.parametrize(
    ("keys", "one", "other", "blanks"),
    [
        ({"type": "uint32"}, "0012 d687", "0012 d688", ["0000 0000", "ffff ffff"]),
        ({"type": "uint64"}, "f000 0000 0000 0001", "f000 0000 0000 0002", ["ff" * 8]),
        ({"type": "text", "words": 6}, b"L804B716000\0".hex(), b"M804B716000\0".hex(), ["00" * 12, "20" * 12]),
    ],
)
def test_a_serial_number_tells_meters_apart(keys, one, other, blanks):
    meter = with_register("serial", **keys)
    first, second, again = (meter.reads(3, 0, words).serial for words in (one, other, one))
    assert first == again != second and 0 < first < 2**53 and first.is_integer()
    assert all(math.isnan(meter.reads(3, 0, words).serial) for words in blanks)


def test_the_serial_number_is_read_before_the_total_that_it_vouches_for():
    profile = with_register("serial", type="uint32", address=50_000).profile
    assert [step.read.address for step in plan_sweep([{7: profile}])] == [30004, 50_000, 40504, 30502]


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("serial", {}, "needs an integer type"),
        ("serial", {"type": "text"}, "needs `words`"),
        ("serial", {"type": "text", "words": 4, "not_available": [0]}, "cannot hold"),
        ("density", {"type": "text", "words": 4}, "only serial"),
        ("density", {"notices": [3]}, "no status register"),
        ("density", {"type": "uint16", "not_available": [6553.5]}, "before any scale"),
        ("density", {"type": "uint16", "not_available": [65536]}, "cannot hold"),
        ("density", {"not_available": [1e39]}, "cannot hold"),
        ("density", {"follows": "serial"}, "no such register"),
        ("status", {"not_available": [0xFFFF]}, "no measurement"),
    ],
)
def test_a_register_that_makes_no_sense_is_refused(name, keys, message):
    with pytest.raises(BadKey, match=message):
        with_register(name, **keys)


def test_a_totaliser_has_the_fingerprint_that_the_first_release_saved():
    assert fingerprint(read_profile("krohne-mfc400").registers["mass_total"]) == "8cc2ea47"


def test_a_register_can_be_moved_or_dropped():
    meter = Meter("krohne-mfc400", registers={"mass_flow": {"address": 100, "unit": "kg/h"}, "mass_total": False})
    assert meter.reads(4, 100, "43e1 0000").flow_kg_h == 450
    assert all(read.address != 40504 for read in meter.profile.reads())


def test_a_users_volumetric_meter_is_corrected_for_temperature(tmp_path):
    (tmp_path / "oval.toml").write_text(VOLUMETRIC)
    meter = Meter("oval.toml", tmp_path, density_kg_m3=850)
    first_kg = meter.reads(3, 10, "0000 03e8 0000 1000 0190").total_kg  # 100 L/h at 40 C
    state = meter.reads(3, 10, "0000 03e8 0000 1064 0190")
    assert (state.flow_kg_h, state.total_kg - first_kg) == pytest.approx((83.224, 83.224), abs=0.001)


@pytest.mark.parametrize("name", built_in_profiles())
def test_the_reads_cover_every_register_once(name):
    profile = read_profile(name)
    assert sorted(each for read in profile.reads() for each in profile.covered_by(read)) == sorted(profile.registers)
    assert "mass_flow" in profile.covered_by(profile.reads()[0])


REQUEST, REPLY = exchange(7, 4, 30004, bytes.fromhex("3e000000"))


@pytest.mark.parametrize(
    ("request_hex", "reply_hex", "reason"),
    [
        (REQUEST, REPLY[:-1] + "0", BAD_CRC),
        ("", REPLY, UNASKED),
        (REQUEST, exchange(8, 4, 30004, bytes(4))[1], MISMATCH),
        (REQUEST, exchange(7, 3, 30004, bytes(4))[1], MISMATCH),
        (REQUEST, exchange(7, 4, 30004, bytes(6))[1], MISMATCH),
        (REQUEST, rtu(bytes([7, 0x84, 2])), "Modbus exception 2"),
        (*exchange(8, 4, 30004, bytes(4)), UNKNOWN_METER),
    ],
)
def test_names_why_a_frame_gives_nothing(request_hex, reply_hex, reason):
    with pytest.raises(BadFrame, match=reason):
        Meter("krohne-mfc400").bus.decode(request_hex, reply_hex, is_tcp=False)


def test_modbus_tcp_replies_must_carry_their_requests_number():
    bus = Meter("krohne-mfc400").bus
    assert bus.decode("002a00000006070475340002", "002a000000070704043e000000", True) == (7, {"mass_flow": 450})
    with pytest.raises(BadFrame, match=MISMATCH):
        bus.decode("002b00000006070475340002", "002a000000070704043e000000", True)


@given(st.integers(0, len(REPLY) * 4 - 1))
def test_no_flipped_bit_gets_through(bit):
    with pytest.raises(BadFrame):
        Meter("krohne-mfc400").bus.decode(REQUEST, f"{int(REPLY, 16) ^ 1 << bit:0{len(REPLY)}x}", False)


@given(st.sampled_from(built_in_profiles()), st.randoms(use_true_random=False))
def test_any_register_contents_are_survived(name, rng):
    units = {quantity: unit for quantity, unit in KEYPAD.items() if quantity in read_profile(name).registers}
    meter = Meter(name, units=units)
    for read in meter.profile.reads():
        words = [rng.choice([0, 0x7F80, 0xFFFF, rng.randrange(65536)]) for _ in range(read.words)]
        state = meter.reads(read.function, read.address, struct.pack(f">{read.words}H", *words).hex())
        assert not abs(state.flow_kg_h) > 9000


@pytest.mark.parametrize(
    ("density", "temperature_c", "factor"),
    [(850, 40, 0.97911), (830, 30, 0.98701), (780, 30, 0.98429), (980, 50, 0.97566)],
)
def test_table_54b(density, temperature_c, factor):
    assert volume_correction(density, temperature_c) == pytest.approx(factor, abs=1e-5)
    assert density_at_15c(density * factor, temperature_c) == pytest.approx(density, abs=0.02)


def test_a_meter_that_was_lively_on_an_earlier_run_is_found_frozen_at_its_next_start():
    rng = random.Random(1)
    earlier = [rng.gauss(200, 2) for _ in range(200)]
    assert flows([*earlier, *[0] * 100, 150, 180]).is_frozen
    # A few repeats show a coarse meter, which may since have taken its place.
    assert not flows([*earlier, *[190] * 5, *[0] * 100, 150, 180]).is_frozen
