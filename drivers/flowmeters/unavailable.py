"""The codes that a register holds in place of a reading."""

from msgspec import UNSET

from drivers.flowmeters.profile import SERIAL, Register, conversion, serial_number

# A reading this many steps or fewer from the one before it continues from it.
_NEAR_STEPS = 8


class UnavailableCodes:
    """Tells one register's "not available" codes from its readings. Values are as the Modbus decoder gives them.

    A code that the profile lists is never a reading. With no list, an integer register has two: all ones, and the
    largest signed number. Real readings can pass through some of those: a counter through both, a signed flow through
    all ones (-1), and an unsigned flow through the middle of its range. These are readings only if they continue from
    the last one.
    """

    def __init__(self, name: str, register: Register) -> None:
        listed = register.not_available
        codes: list[float] = []
        if listed is not UNSET:
            codes = [register.as_read(code) for code in listed]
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

    def holds(self, value: float, last_reading: float) -> bool:
        """Whether the value is a code. `last_reading` is the register's last value that was not one, or NaN."""
        if value in self._may_be_readings and abs(value - last_reading) <= self._reach:
            return False
        return value in self.codes
