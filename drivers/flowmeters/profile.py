"""A flowmeter's register map, and what its registers mean."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType, field

PROFILE_DIR = Path(__file__).parent / "profiles"

# A is the most significant byte. For 64 bits, CDAB means that all four words are reversed.
ByteOrder = Literal["ABCD", "CDAB", "BADC", "DCBA"]
BYTE_ORDERS: tuple[ByteOrder, ...] = ("ABCD", "CDAB", "BADC", "DCBA")
RegisterType = Literal["float32", "float64", "uint16", "int16", "uint32", "int32", "uint64", "int64", "text"]
_INTEGER_CODES = {"uint16": "H", "int16": "h", "uint32": "I", "int32": "i", "uint64": "Q", "int64": "q"}
_STRUCT_CODES = {"float32": "f", "float64": "d", **_INTEGER_CODES}

_KG = {"g": 0.001, "kg": 1.0, "t": 1000.0, "lb": 0.45359237}
_M3 = {"L": 0.001, "m3": 1.0, "gal": 0.003785411784}  # US gallons
_PER_HOUR = {"s": 3600.0, "min": 60.0, "h": 1.0, "d": 1 / 24}


def _rates(amounts: dict[str, float]) -> dict[str, tuple[float, float]]:
    return {f"{name}/{per}": (size * times, 0.0) for name, size in amounts.items() for per, times in _PER_HOUR.items()}


# quantity: {unit: (scale, offset)} to kg/h, m3/h, kg, m3, kg/m3 and degrees C
UNITS: dict[str, dict[str, tuple[float, float]]] = {
    "mass_flow": _rates(_KG),
    "volume_flow": _rates(_M3),
    "mass_total": {name: (size, 0.0) for name, size in _KG.items()},
    "volume_total": {name: (size, 0.0) for name, size in _M3.items()},
    "density": {
        "kg/m3": (1.0, 0.0),
        "g/L": (1.0, 0.0),
        "g/cm3": (1000.0, 0.0),
        "kg/L": (1000.0, 0.0),
        "lb/ft3": (16.01846337, 0.0),
        "lb/gal": (119.8264273, 0.0),
    },
    "temperature": {"C": (1.0, 0.0), "K": (1.0, -273.15), "F": (5 / 9, -160 / 9)},
}
OVERFLOW = "total_overflow"
SERIAL = "serial"
_SERIAL_MODULUS = 2**53 - 111  # the largest prime that a float holds exactly


class Register(Struct, forbid_unknown_fields=True, frozen=True):
    """Where one value is, and how to read it.

    Saved accounts know their totalisers by a fingerprint of these fields. A new field must default to UNSET, which
    leaves that as it was: otherwise an upgrade or a rollback would look like a change of meter.
    """

    address: Annotated[int, Meta(ge=0, le=65535)]  # as sent on the wire, counted from 0
    type: RegisterType = "float32"
    function: Literal[3, 4] | None = None  # left out: the profile's
    byte_order: ByteOrder | None = None  # likewise
    unit: str | None = None  # left out: set at the meter's keypad, so the config must state it
    scale: Annotated[float, Meta(gt=0)] = 1.0  # for integer registers that count tenths, say
    # A register whose name starts with "status" has either the values that mean healthy, or bit masks.
    healthy: tuple[int, ...] = ()
    alarm_bits: int = 0
    warning_bits: int = 0
    notices: tuple[int, ...] | UnsetType = UNSET  # status values that leave the readings good
    not_available: tuple[int | float, ...] | UnsetType = UNSET  # before scaling; see UnavailableCodes
    text_words: Annotated[int, Meta(ge=1, le=125)] | UnsetType = field(default=UNSET, name="words")
    follows: str | UnsetType = UNSET  # a config that moves or drops that register does the same to this one

    def __post_init__(self) -> None:
        if (self.type == "text") != bool(self.text_words):
            raise ValueError('type = "text" needs `words`, its length, and no other type has one')
        for code in self.not_available or ():
            try:
                self.as_read(code)
            except (KeyError, OverflowError, struct.error):
                raise ValueError(f"a {self.type} cannot hold {code}. Give `not_available` before any scale") from None

    @property
    def words(self) -> int:
        return self.text_words or struct.calcsize(_STRUCT_CODES[self.type]) // 2

    @property
    def is_integer(self) -> bool:
        return self.type in _INTEGER_CODES

    def as_read(self, code: float) -> float:
        """A number from a manual as this type reads it: 0x8000 is -32768 in an int16, and a float32 is rounded."""
        letter = _STRUCT_CODES[self.type]
        written_as = letter.upper() if self.is_integer and code >= 0 else letter
        value: float = struct.unpack(f">{letter}", struct.pack(f">{written_as}", code))[0]
        return value

    def spellings(self, word: int) -> tuple[int, int]:
        """Unsigned and signed: a manual may write the same 16 bits as 0x8001 or as -32767, whatever their type."""
        modulus = 1 << 16 * self.words
        return word % modulus, word % modulus - modulus

    def is_alarm(self, word: int) -> bool:
        """Whether this status register says that its device's readings are void."""
        return bool(word & self.alarm_bits or (self.healthy and set(self.healthy).isdisjoint(self.spellings(word))))


class Read(NamedTuple):
    function: int
    address: int
    words: int


class RegisterMap(Struct, forbid_unknown_fields=True, frozen=True):
    """Where any Modbus device keeps its values, and how they may be asked for."""

    registers: dict[str, Register]
    function: Literal[3, 4] = 3
    byte_order: ByteOrder = "ABCD"
    same_data_on_3_and_4: bool = False
    max_read_words: Annotated[int, Meta(ge=1, le=125)] = 32
    # Registers this close are fetched in one read, with whatever lies between them.
    max_gap_words: Annotated[int, Meta(ge=0, le=123)] = 4

    def reads(self) -> list[Read]:
        """The fewest requests that cover every register. The one with the flow comes first."""
        reads: list[Read] = []
        for read in sorted(map(self.read_of, self.registers.values())):
            if reads and (last := reads[-1]).function == read.function:
                words = max(last.words, read.address + read.words - last.address)
                if read.address - (last.address + last.words) <= self.max_gap_words and words <= self.max_read_words:
                    reads[-1] = last._replace(words=words)
                    continue
            reads.append(read)
        return sorted(reads, key=lambda read: not {"mass_flow", "volume_flow"} & set(self.covered_by(read)))

    def read_of(self, register: Register) -> Read:
        return Read(register.function or self.function, register.address, register.words)

    def covered_by(self, read: Read) -> Iterable[str]:
        """The names of the registers that a read holds whole."""
        for name, register in self.registers.items():
            function, address, words = self.read_of(register)
            inside = read.address <= address and address + words <= read.address + read.words
            if inside and (function == read.function or self.same_data_on_3_and_4):
                yield name


class Profile(RegisterMap, frozen=True):
    """A flowmeter's map. Each register's name says what it holds."""

    overflow_step: float = 1e7  # what one count of `total_overflow` stands for, in the totaliser's unit
    description: str = ""
    confirmed: str = ""  # how far the map can be trusted

    def __post_init__(self) -> None:
        for name, register in self.registers.items():
            _check_register(name, register)
            if register.follows and register.follows not in self.registers:
                raise ValueError(f"{name} follows {register.follows}, but there is no such register")
        for mass, volume in (("mass_flow", "volume_flow"), ("mass_total", "volume_total")):
            if {mass, volume} <= self.registers.keys():
                raise ValueError(f"keep either {mass} or {volume}, not both")
        if not {"mass_flow", "volume_flow"} & self.registers.keys():
            raise ValueError("a meter needs a mass_flow or a volume_flow register")

    @property
    def is_volumetric(self) -> bool:
        return bool({"volume_flow", "volume_total"} & self.registers.keys())


def check_status(name: str, register: Register) -> None:
    """Raises ValueError for a status register that cannot say how its device is."""
    if not (register.healthy or register.alarm_bits or register.warning_bits):
        raise ValueError(f"{name} needs `healthy` values, `alarm_bits` or `warning_bits`")
    if not register.is_integer:
        raise ValueError(f'{name} needs an integer type, such as type = "uint16"')
    if register.not_available:
        raise ValueError(f"{name} is no measurement, so it cannot have `not_available` values")


def _check_register(name: str, register: Register) -> None:
    if name.startswith("status"):
        check_status(name, register)
    elif name not in (*UNITS, OVERFLOW, SERIAL):
        raise ValueError(f"no register is called {name}; use {', '.join(UNITS)}, {OVERFLOW}, {SERIAL} or status...")
    elif register.notices:
        raise ValueError(f"{name} is no status register, so it cannot have `notices`")
    elif name == SERIAL:
        if register.type.startswith("float"):
            raise ValueError(f'{name} needs an integer type, or type = "text" and its length in `words`')
    elif register.type == "text":
        raise ValueError(f"{name} is a number; only {SERIAL} can be text")
    elif name in UNITS and register.unit not in (None, *UNITS[name]):
        raise ValueError(f"{name} cannot be in {register.unit!r}; use one of {', '.join(UNITS[name])}")


def conversion(name: str, register: Register) -> tuple[float, float]:
    """The scale and the offset from a register's number to our units."""
    if name == SERIAL or (name.startswith("status") and register.scale == 1):
        return 1, 0  # whole numbers, because a float would lose the low bits of 64
    scale, offset = UNITS[name][str(register.unit)] if name in UNITS else (1.0, 0.0)
    return scale * register.scale, offset


def serial_number(content: int | bytes) -> float:
    """A serial register as a whole number below 2**53: itself if it fits, or else a hash. Blank text gives 0."""
    if isinstance(content, bytes):
        content = int.from_bytes(content.translate(None, b"\x00 \xff"), "big")
    return float(content % _SERIAL_MODULUS)


def unpacker(kind: RegisterType, order: ByteOrder) -> tuple[struct.Struct, bool]:
    """The struct that reads a value, and whether the two bytes of every word must be swapped first."""
    endian = "<" if order in ("CDAB", "DCBA") else ">"
    return struct.Struct(endian + _STRUCT_CODES[kind]), order in ("CDAB", "BADC")


def swap_bytes(words: bytes) -> bytearray:
    swapped = bytearray(len(words))
    swapped[::2], swapped[1::2] = words[1::2], words[::2]
    return swapped


def decode_value(words: bytes, kind: RegisterType, order: ByteOrder) -> float:
    layout, swap = unpacker(kind, order)
    return float(layout.unpack(swap_bytes(words) if swap else words)[0])
