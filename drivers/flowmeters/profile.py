"""A flowmeter's register map, and what its registers mean."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

PROFILE_DIR = Path(__file__).parent / "profiles"

# A is the most significant byte. For 64 bits, CDAB means that all four words are reversed.
ByteOrder = Literal["ABCD", "CDAB", "BADC", "DCBA"]
BYTE_ORDERS: tuple[ByteOrder, ...] = ("ABCD", "CDAB", "BADC", "DCBA")
RegisterType = Literal["float32", "float64", "uint16", "int16", "uint32", "int32"]
_STRUCT_CODES = {"float32": "f", "float64": "d", "uint16": "H", "int16": "h", "uint32": "I", "int32": "i"}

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


class Register(Struct, forbid_unknown_fields=True, frozen=True):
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

    @property
    def words(self) -> int:
        return struct.calcsize(_STRUCT_CODES[self.type]) // 2


class Read(NamedTuple):
    function: int
    address: int
    words: int


class Profile(Struct, forbid_unknown_fields=True, frozen=True):
    registers: dict[str, Register]
    function: Literal[3, 4] = 3
    byte_order: ByteOrder = "ABCD"
    same_data_on_3_and_4: bool = False
    max_read_words: Annotated[int, Meta(ge=1, le=125)] = 32
    # Registers this close are fetched in one read, with whatever lies between them.
    max_gap_words: Annotated[int, Meta(ge=0, le=123)] = 4
    overflow_step: float = 1e7  # what one count of `total_overflow` stands for, in the totaliser's unit
    description: str = ""
    confirmed: str = ""  # how far the map can be trusted

    def __post_init__(self) -> None:
        for name, register in self.registers.items():
            if name.startswith("status"):
                if not (register.healthy or register.alarm_bits or register.warning_bits):
                    raise ValueError(f"{name} needs `healthy` values, `alarm_bits` or `warning_bits`")
                if register.type.startswith("float"):
                    raise ValueError(f'{name} needs an integer type, such as type = "uint16"')
            elif name not in (*UNITS, OVERFLOW):
                raise ValueError(f"no register is called {name}; use {', '.join(UNITS)}, {OVERFLOW} or status...")
            elif name in UNITS and register.unit not in (None, *UNITS[name]):
                raise ValueError(f"{name} cannot be in {register.unit!r}; use one of {', '.join(UNITS[name])}")
        for mass, volume in (("mass_flow", "volume_flow"), ("mass_total", "volume_total")):
            if {mass, volume} <= self.registers.keys():
                raise ValueError(f"keep either {mass} or {volume}, not both")
        if not {"mass_flow", "volume_flow"} & self.registers.keys():
            raise ValueError("a meter needs a mass_flow or a volume_flow register")

    @property
    def is_volumetric(self) -> bool:
        return bool({"volume_flow", "volume_total"} & self.registers.keys())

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
