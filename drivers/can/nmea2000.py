"""What each NMEA 2000 PGN that we use says. Fields are little-endian."""

from math import degrees, isnan, nan
from struct import Struct

from drivers.can.messages import Layout, Message, Readings, Topic

# A field's three highest positive values are codes: reserved, error and "not available".
_S8_END, _U8_END, _S16_END, _U16_END, _U32_END = (2**bits - 3 for bits in (7, 8, 15, 16, 32))
_DEG_PER_STEP = degrees(0.0001)
_FULL_CIRCLE = 62_832
_KN_PER_STEP = 0.01 * 3600 / 1852
_DAY_MS = 86_400_000
_TRUE, _MAGNETIC, _APPARENT = 0, 1, 2
_FUEL_TANK = 0
_SATELLITE_CLOCKS = (0, 1)  # GPS and GLONASS; the others are radio stations and the device's own clock
_REAL_FIXES = range(1, 6)
_NO_FIXES = (0, 6, 7, 8)  # none, dead reckoning, typed in by hand, and simulated

_ENGINE_SPEED = Struct("<BH").unpack_from
_ENGINE_STATE = Struct("<B8xhI9xb").unpack_from
_TRIP_FUEL = Struct("<BH").unpack_from
_FLUID_LEVEL = Struct("<Bh").unpack_from
_HEADING = Struct("<xHhhB").unpack_from
_VARIATION = Struct("<4xh").unpack_from
_WATER_SPEED = Struct("<xH").unpack_from
_DEPTH = Struct("<xI").unpack_from
_POSITION = Struct("<ii").unpack_from
_TRACK = Struct("<xBHH").unpack_from
_FIX = Struct("<xHIqq8xB").unpack_from
_TIME = Struct("<xBHI").unpack_from
_WIND = Struct("<xHHB").unpack_from


def _amount(raw: int, end: int, scale: float) -> float:
    """Of something that cannot be negative. Devices fill signed fields with ones for "not available", which is -1."""
    return raw * scale if 0 <= raw < end else nan


def _bearing_deg(raw: int) -> float:
    return raw * _DEG_PER_STEP % 360 if raw <= _FULL_CIRCLE else nan


def _correction_deg(raw: int) -> float:
    return raw * _DEG_PER_STEP if abs(raw) <= _FULL_CIRCLE // 2 else nan


def _position(lat_deg: float, lon_deg: float) -> Readings:
    """The codes lie beyond the poles and the date line. Receivers with no fix yet may send 0 N 0 E."""
    if lat_deg == lon_deg == 0 or not (abs(lat_deg) <= 90 and abs(lon_deg) <= 180):
        lat_deg = lon_deg = nan
    return ("lat_deg", lat_deg), ("lon_deg", lon_deg)


def _utc_ms(day: int, ticks: int) -> int | None:
    # A leap second stays in its own day.
    is_known = 0 < day < _U16_END and ticks // 10 < _DAY_MS + 1000
    return day * _DAY_MS + min(ticks // 10, _DAY_MS - 1) if is_known else None


def _engine(instance: int, *readings: tuple[str, float]) -> Message | None:
    return Message(Topic.ENGINE, readings, instance) if instance < _U8_END else None


def engine_speed(data: bytes) -> Message | None:
    instance, speed = _ENGINE_SPEED(data)
    return _engine(instance, ("rpm", _amount(speed, _U16_END, 0.25)))


def engine_state(data: bytes) -> Message | None:
    instance, rate, running_s, load = _ENGINE_STATE(data)
    return _engine(
        instance,
        ("reported_l_h", _amount(rate, _S16_END, 0.1)),
        ("hours_h", _amount(running_s, _U32_END, 1 / 3600)),
        ("load_pct", _amount(load, _S8_END, 1.0)),
    )


def trip_fuel(data: bytes) -> Message | None:
    instance, used_l = _TRIP_FUEL(data)
    return _engine(instance, ("trip_l", _amount(used_l, _U16_END, 1.0)))


def fluid_level(data: bytes) -> Message | None:
    tank, level = _FLUID_LEVEL(data)
    if tank >> 4 != _FUEL_TANK:
        return None
    return Message(Topic.TANK, (("level_pct", _amount(level, _S16_END, 0.004)),), tank & 0xF)


def heading(data: bytes) -> Message:
    """A compass heading is true only once its variation is known. No deviation given means none."""
    sensor, deviation, own_variation, reference = _HEADING(data)
    heading_deg = _bearing_deg(sensor)
    if reference & 3 != _MAGNETIC:
        return Message(Topic.SENSOR, (("heading_deg", heading_deg if reference & 3 == _TRUE else nan),))
    deviation_deg, variation_deg = _correction_deg(deviation), _correction_deg(own_variation)
    heading_deg += sum(each for each in (deviation_deg, variation_deg) if not isnan(each))
    return Message(Topic.SENSOR, (("heading_deg", heading_deg % 360),), rank=1, is_magnetic=isnan(variation_deg))


def variation(data: bytes) -> Message:
    return Message(Topic.VARIATION, (("variation_deg", _correction_deg(_VARIATION(data)[0])),))


def water_speed(data: bytes) -> Message:
    return Message(Topic.SENSOR, (("stw_kn", _amount(_WATER_SPEED(data)[0], _U16_END, _KN_PER_STEP)),))


def depth(data: bytes) -> Message:
    return Message(Topic.SENSOR, (("depth_m", _amount(_DEPTH(data)[0], _U32_END, 0.01)),))


def position(data: bytes) -> Message:
    lat, lon = _POSITION(data)
    return Message(Topic.GPS, _position(lat / 1e7, lon / 1e7))


def track(data: bytes) -> Message:
    reference, course, speed = _TRACK(data)
    cog_deg = _bearing_deg(course) if reference & 3 in (_TRUE, _MAGNETIC) else nan
    readings = ("sog_kn", _amount(speed, _U16_END, _KN_PER_STEP)), ("cog_deg", cog_deg)
    return Message(Topic.GPS, readings, is_magnetic=reference & 3 == _MAGNETIC)


def fix(data: bytes) -> Message:
    day, ticks, lat, lon, kind = _FIX(data)
    method = kind >> 4
    if method not in _REAL_FIXES:
        return Message(Topic.GPS, _position(nan, nan), has_fix=False if method in _NO_FIXES else None)
    return Message(Topic.GPS, _position(lat / 1e16, lon / 1e16), has_fix=True, utc_ms=_utc_ms(day, ticks))


def system_time(data: bytes) -> Message | None:
    clock, day, ticks = _TIME(data)
    return Message(Topic.GPS, utc_ms=_utc_ms(day, ticks)) if clock & 0xF in _SATELLITE_CLOCKS else None


def wind(data: bytes) -> Message | None:
    speed, angle, reference = _WIND(data)
    speed_ms, angle_deg, reference = _amount(speed, _U16_END, 0.01), _bearing_deg(angle), reference & 7
    if reference == _APPARENT:
        return Message(Topic.SENSOR, (("wind_rel_speed_ms", speed_ms), ("wind_rel_angle_deg", angle_deg)))
    if reference not in (_TRUE, _MAGNETIC):  # a true wind that is measured from the bow is neither of our winds
        return None
    # An instrument that knows no direction has no compass, so its speed is not over ground either.
    readings = ("wind_true_speed_ms", nan if isnan(angle_deg) else speed_ms), ("wind_true_dir_deg", angle_deg)
    return Message(Topic.SENSOR, readings, rank=reference, is_magnetic=reference == _MAGNETIC)


LAYOUTS = {
    126992: Layout(system_time, 8, 1000),
    127250: Layout(heading, 8, 100),
    127258: Layout(variation, 6),
    127488: Layout(engine_speed, 6, 100),
    127489: Layout(engine_state, 26, 500, is_fast=True),
    127497: Layout(trip_fuel, 9, 1000, is_fast=True),
    127505: Layout(fluid_level, 7, 2500),
    128259: Layout(water_speed, 6, 1000),
    128267: Layout(depth, 7, 1000),
    129025: Layout(position, 8, 100),
    129026: Layout(track, 6, 250),
    129029: Layout(fix, 43, 1000, is_fast=True),
    130306: Layout(wind, 6, 100),
}
