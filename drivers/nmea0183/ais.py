"""The vessel's own position report, as her AIS transponder repeats it in `!AIVDO`. Layouts: ITU-R M.1371."""

from math import nan

# By message type: its length in bits, and where its speed begins. From there on all five have the same layout.
_LAYOUTS = {1: (168, 50), 2: (168, 50), 3: (168, 50), 18: (168, 46), 19: (312, 46)}
_SIX_BITS = {chr(code + (48 if code < 40 else 56)): code for code in range(64)}
_STEPS_PER_DEGREE = 600_000
# In place of the fix's second: typed in by hand, and the receiver is out of order.
_NO_FIX_SECONDS = (61, 63)


def own_report(payload: str) -> tuple[float, float, float, float, float] | None:
    """Latitude, longitude, speed, course and heading, with NaN for "not available". None for any other message.

    Raises ValueError or LookupError for a payload that is cut short or is not in the six-bit alphabet.
    """
    if not payload or (layout := _LAYOUTS.get(_SIX_BITS[payload[0]])) is None:
        return None
    length, start = layout
    if 6 * len(payload) < length:
        raise ValueError("the message is cut short")
    bits = "".join([f"{_SIX_BITS[letter]:06b}" for letter in payload])

    def field(at: int, width: int, is_signed: bool = False) -> int:
        text = bits[start + at : start + at + width]
        return int(text, 2) - ((1 << width) if is_signed and text[0] == "1" else 0)

    speed, course, heading = field(0, 10), field(66, 12), field(78, 9)
    lon_deg, lat_deg = field(11, 28, True) / _STEPS_PER_DEGREE, field(39, 27, True) / _STEPS_PER_DEGREE
    heading_deg = float(heading) if heading < 360 else nan
    # "Not available" is 91 and 181 degrees.
    if field(87, 6) in _NO_FIX_SECONDS or abs(lat_deg) > 90 or abs(lon_deg) > 180 or lat_deg == lon_deg == 0:
        return nan, nan, nan, nan, heading_deg
    return lat_deg, lon_deg, speed / 10 if speed < 1022 else nan, course / 10 if course < 3600 else nan, heading_deg
