"""The codes that a register holds in place of a reading."""

from collections.abc import Iterable
from math import isfinite

from msgspec import UNSET

from drivers.flowmeters.profile import SERIAL, Register, conversion, decode_value, serial_number

# A reading this many steps or fewer from the one before it continues from it.
_NEAR_STEPS = 8
# A code that continues from a reading is believed this many times in a row. One that stays may hide any value.
PASSING_READINGS = 3


class UnavailableCodes:
    """Tells one register's "not available" codes from its readings. Values are as the Modbus decoder gives them.

    A code that the profile lists is never a reading. With no list, an integer register has two: all ones, and the
    largest signed number. Real readings can pass through some of those: a counter through both, a signed flow through
    all ones (-1), and an unsigned flow through the middle of its range. These are readings only if they continue from
    the last one, and only for PASSING_READINGS.
    """

    def __init__(self, name: str, register: Register) -> None:
        listed = register.not_available
        codes: list[float] = []
        if listed is not UNSET:
            codes = [register.as_read(code) for code in listed] + _bit_patterns(register, listed)
        elif register.is_integer:
            all_ones = 2 ** (16 * register.words) - 1
            codes = [register.as_read(all_ones), all_ones // 2]
        scale, offset = conversion(name, register)
        self._reach = (_NEAR_STEPS + 0.5) * scale
        self._may_be_readings: set[float] = set()
        if name == SERIAL:
            self.codes = {serial_number(int(code)) for code in (0, *codes)}
            return
        self.codes = {code * scale + offset for code in codes}
        if codes and listed is UNSET:
            self._may_be_readings = self.codes if "total" in name else {min(self.codes)}

    def may_be_reading(self, code: float, last_reading: float) -> bool:
        """Whether a real value could be passing. `last_reading` is the register's last that was no code, or NaN."""
        return code in self._may_be_readings and abs(code - last_reading) <= self._reach


def _bit_patterns(register: Register, listed: Iterable[float]) -> list[float]:
    """Manuals give a float's code as its bits too, such as 0x7F7FFFFF. Only a number that fills the top byte can be."""
    if register.is_integer:
        return []
    size = 2 * register.words
    patterns = [code for code in listed if isinstance(code, int) and 256 ** (size - 1) <= code < 256**size]
    values = (decode_value(code.to_bytes(size, "big"), register.type, "ABCD") for code in patterns)
    return [value for value in values if value and isfinite(value)]  # minus zero would equal a real zero
