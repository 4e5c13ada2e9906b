"""Other ways to fit out a simulated vessel."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from edge.errors import UserError
from edge.sim.craft import MAKE_WITHOUT_TOTALISER, Craft, Meter

RATED_ENGINE_RPM = 1800


def _no_tachometer(craft: Craft) -> Craft:
    mains = tuple(replace(main, rpm_number=None) for main in craft.mains)
    return replace(craft, mains=mains, sentences=tuple(kind for kind in craft.sentences if kind != "RPM"))


def _engine_speed(craft: Craft) -> Craft:
    mains = tuple(replace(main, rpm_number=main.rpm_number or 1) for main in craft.mains)
    sentences = tuple(dict.fromkeys((*craft.sentences, "RPM")))
    return replace(craft, mains=mains, sentences=sentences, gear_ratio=RATED_ENGINE_RPM / craft.rated_rpm)


def _single_meters(craft: Craft) -> Craft:
    meters = (Meter(engine, craft.meters_of(engine)[0].make, engine, "meter") for engine in craft.engines)
    return replace(craft, meters=tuple(meters))


def _no_totalisers(craft: Craft) -> Craft:
    return replace(craft, meters=tuple(replace(meter, make=MAKE_WITHOUT_TOTALISER) for meter in craft.meters))


VARIANTS: dict[str, Callable[[Craft], Craft]] = {
    "no-tachometer": _no_tachometer,
    "engine-speed": _engine_speed,
    "single-meters": _single_meters,
    "no-totalisers": _no_totalisers,
    "thirsty": lambda craft: replace(craft, thirst=1.2),
    "frugal": lambda craft: replace(craft, thirst=0.8),
    "rated-engines": lambda craft: replace(craft, states_ratings=True),
}
_NEED_METERS = ("no-tachometer", "engine-speed", "single-meters", "no-totalisers")
_OPPOSITES = (("no-tachometer", "engine-speed"), ("thirsty", "frugal"))


def varied(craft: Craft, variants: Iterable[str]) -> Craft:
    names = list(variants)
    for one, other in _OPPOSITES:
        if one in names and other in names:
            raise UserError(f"a vessel cannot be both {one} and {other}.")
    for name in names:
        if not craft.meters and name in _NEED_METERS:
            raise UserError(f"the {craft.type} cannot be {name}: her engines report their own fuel and speed.")
        craft = VARIANTS[name](craft)
    return craft
