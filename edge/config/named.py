"""[channels.*]: any other reading, from a Modbus register, an XDR transducer or a field of a sentence."""

import re
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from drivers.flowmeters.profile import ByteOrder, Register, RegisterType
from edge.config.strict import BadKey, Settings, suggestion
from edge.config.units import conversions_to
from edge.records.channels import BY_UNIT, FIXED_NAMES, channel, is_built_in, is_channel

_NAME = re.compile(r"[a-z][a-z0-9_]{0,47}")
# The built-in endings that are only readings. The others decide the account, the activity or the model.
_OPEN_ENDINGS = ("_level_pct", "_load_pct", "_hours_h")
# By the key that says where a reading is: the keys that it needs, and those that it may have.
_SOURCES = {
    "register": (("port", "address", "type"), ("function", "byte_order", "not_available")),
    "xdr": ((), ("port", "where")),
    "sentence": (("field",), ("port", "where")),
}


class ChannelSettings(Settings):
    """Where one named channel is read. Its value is the number read, times `scale`, plus `offset`, in `unit`."""

    port: str | None = None  # left out, any NMEA 0183 port
    address: Annotated[int, Meta(ge=0, le=255)] | None = None
    register: Annotated[int, Meta(ge=0, le=65535)] | None = None  # as sent on the wire, counted from 0
    type: RegisterType | None = None
    function: Literal[3, 4] | None = None  # left out: that of the meter or panel at this address, or else 3
    byte_order: ByteOrder | None = None  # likewise, or else ABCD
    not_available: tuple[int | float, ...] | UnsetType = UNSET
    xdr: Annotated[str, Meta(min_length=1)] | None = None  # the transducer's name
    sentence: str | None = None  # as pynmea2 calls it, with or without a talker
    field: str | None = None
    where: dict[str, str] | None = None  # other fields, and the text that they must hold
    unit: str | None = None  # left out, the channel's. A sentence's own unit field goes before it.
    scale: float = 1.0
    offset: float = 0.0
    low: float | None = None  # in the channel's unit: a reading outside these is unknown
    high: float | None = None
    max_age_s: Annotated[int, Meta(ge=1, le=7200)] | None = None  # left out, it follows the sensor's own pace

    def __post_init__(self) -> None:
        given = {key for key in self.__struct_fields__ if getattr(self, key) not in (None, UNSET)}
        if len(sources := given & _SOURCES.keys()) != 1:
            raise ValueError("give one of `register`, `xdr` and `sentence`, to say where the reading is")
        needed, optional = _SOURCES[source := sources.pop()]
        for key in sorted(set(needed) - given):
            raise ValueError(f"`{source}` needs `{key}` too")
        of_any_source = {key for keys in _SOURCES.values() for group in keys for key in group}
        for key in sorted(given & of_any_source - {*needed, *optional}):
            raise ValueError(f"`{key}` does not go with `{source}`. Remove it")
        if not self.scale:
            raise ValueError("`scale` cannot be 0")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("`low` must be below `high`")
        if self.type == "text":
            raise ValueError("a channel is a number, so its `type` cannot be text")
        if self.register is not None and self.register + self.modbus_register().words > 65536:
            raise ValueError(f"a {self.type} at {self.register} runs past the last register")

    def modbus_register(self) -> Register:
        """Unscaled, for a channel that has a `register`."""
        assert self.register is not None and self.type is not None
        return Register(self.register, self.type, self.function, self.byte_order, not_available=self.not_available)


def check_channel(name: str, settings: ChannelSettings) -> None:
    """Raises BadKey."""
    key = f"channels.{name}"
    _check_name(key, name)
    entry = channel(name)
    if settings.unit is not None and settings.unit not in (units := conversions_to(entry.unit)):
        fix = f"Use one of: {', '.join(units)}." if units else "Remove it, or end the name with a unit."
        raise BadKey(f"{key}.unit", f"{settings.unit!r} cannot be turned into {entry.unit or 'a plain value'}. {fix}")
    if settings.register is None:
        _check_fields(key, settings)


def _check_name(key: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise BadKey(key, "start the name with a letter and use up to 48 of a-z, 0-9 and _.")
    if not is_channel(name):
        endings = ", ".join(entry.name[1:] for entry in BY_UNIT)
        raise BadKey(key, f"end the name with its unit, as in shaft_power_kw. Use one of: {endings}.")
    if name in FIXED_NAMES:
        raise BadKey(key, "is the name of a built-in channel. Choose another.")
    if is_built_in(name) and not name.endswith(_OPEN_ENDINGS):
        fix = "For other revs, end it with _per_min." if name.endswith("_rpm") else "Choose another ending."
        raise BadKey(key, f"ends like a built-in channel ({channel(name).description}). {fix}")


def _check_fields(key: str, settings: ChannelSettings) -> None:
    from drivers.nmea0183 import fields  # only a config that names a sentence pays for pynmea2

    kind = "XDR"
    if settings.sentence is not None:
        kind = fields.split_talker(settings.sentence)[1]
        if kind == "XDR":
            raise BadKey(f"{key}.sentence", 'XDR holds many readings. Pick one by its name: xdr = "FUEL#0".')
        if kind not in (kinds := fields.sentence_kinds()):
            raise BadKey(f"{key}.sentence", f"pynmea2 knows no {settings.sentence!r}. Use one of: {', '.join(kinds)}.")
        if settings.field not in (numbers := fields.number_fields(kind)):
            choices = f"Use one of: {', '.join(numbers)}."
            raise BadKey(f"{key}.field", f"{kind} has no number called {settings.field!r}. {choices}")
    for name in settings.where or ():
        if name not in (names := fields.field_names(kind)):
            raise BadKey(f"{key}.where.{name}", f"{kind} has no such field. {suggestion(name, names)}")
