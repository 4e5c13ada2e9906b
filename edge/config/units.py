"""The units that a sensor may send a named channel in."""

from drivers.flowmeters.profile import UNITS
from models.hull.particulars import MS_PER_KN

Conversion = tuple[float, float]  # a scale, and then an offset


def _scales(sizes: dict[str, float]) -> dict[str, Conversion]:
    return {unit: (size, 0.0) for unit, size in sizes.items()}


# Each is one kind of quantity, with the conversion of each unit to a common one.
_KINDS = (
    *UNITS.values(),
    _scales({"%": 1, "ratio": 100}),
    _scales({"m": 1, "mm": 0.001, "cm": 0.01, "km": 1000, "in": 0.0254, "ft": 0.3048, "fathom": 1.8288, "nm": 1852}),
    _scales({"m/s": 1, "kn": MS_PER_KN, "km/h": 1 / 3.6, "mph": 0.44704}),
    _scales({"deg": 1, "rad": 57.29577951308232}),
    _scales({"1/min": 1, "rpm": 1, "Hz": 60}),
    _scales({"h": 1, "min": 1 / 60, "s": 1 / 3600}),
    _scales({"Pa": 1, "hPa": 100, "mbar": 100, "kPa": 1e3, "bar": 1e5, "MPa": 1e6, "psi": 6894.757, "inHg": 3386.389}),
    _scales({"Nm": 1, "kNm": 1000}),
    _scales({"W": 1, "kW": 1e3, "MW": 1e6}),
    _scales({"Wh": 1, "kWh": 1e3, "MWh": 1e6, "MJ": 1e6 / 3600}),
    _scales({"V": 1, "mV": 0.001, "kV": 1000}),
    _scales({"A": 1, "mA": 0.001, "kA": 1000}),
    _scales({"Ah": 1, "mAh": 0.001}),
)


def conversions_to(unit: str) -> dict[str, Conversion]:
    """From each unit of the same kind. Empty for a channel that has no unit."""
    for kind in _KINDS:
        if unit in kind:
            size, zero = kind[unit]
            return {other: (scale / size, (offset - zero) / size) for other, (scale, offset) in kind.items()}
    return {}
