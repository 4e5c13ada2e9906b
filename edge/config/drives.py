"""What the config says about who burns the fuel that each shaft needs."""

from collections.abc import Mapping

from msgspec import Struct

from edge.config.hull import hull_of
from edge.config.load import Config
from edge.config.plant import Consumer
from models.physics import HullDrive
from models.propeller import PropellerLaw, Shaft


class Drive(Struct, frozen=True):
    """Shafts and the meters that measure their fuel. Each drive is corrected by itself."""

    consumer: str | None  # set where the burn is exactly one propulsion account
    shafts: tuple[str, ...]
    metered: tuple[str, ...]  # channels that add up to its burn; empty if none do
    is_electric: bool = False  # its generators go on burning with the shafts stopped


def propeller_law(config: Config, rated_kw: float, rated_rpm: float) -> PropellerLaw:
    model = config.model
    return PropellerLaw(rated_kw, rated_rpm, model.load_at_rated_rpm, model.sfoc_g_kwh, model.idle_kg_h)


def rated_shafts(config: Config) -> dict[str, Shaft]:
    """The day-one model of each shaft that has its ratings."""
    return {
        name: Shaft(
            propeller_law(config, shaft.rated_kw, shaft.rated_rpm),
            f"{name}_rpm",
            f"{name}_pitch_pct" if shaft.pitch == "controllable" else None,
        )
        for name, shaft in config.shafts.items()
        if shaft.rated_kw and shaft.rated_rpm
    }


def hull_drive(config: Config, speed_column: str) -> HullDrive | None:
    hull = hull_of(config.hull, config.vessel)
    return HullDrive(hull, propeller_law(config, rated_kw=1.0, rated_rpm=1.0), speed_column) if hull else None


def drives_of(config: Config) -> list[Drive]:
    """One for each engine that turns shafts, and one for the rest, as on a diesel-electric vessel."""
    drives = []
    for name, consumer in config.consumers.items():
        if consumer.shafts and consumer.role == "propulsion":
            drives.append(Drive(name, consumer.shafts, (f"{name}_fuel_kg_h",)))
        elif consumer.shafts:  # its meter also feeds a generator
            drives.append(Drive(None, consumer.shafts, ()))
    loose_shafts = tuple(name for name, shaft in config.shafts.items() if shaft.engine is None)
    loose = {name: c.role for name, c in config.consumers.items() if not c.shafts and c.role != "auxiliary"}
    if loose_shafts or loose or not drives:
        metered = () if "mixed" in loose.values() else tuple(f"{name}_fuel_kg_h" for name in loose)
        drives.append(Drive(None, loose_shafts, metered, is_electric=bool(loose_shafts and metered)))
    return drives


def vessel_constants(config: Config) -> dict[str, float]:
    given = {"draft_m": config.vessel.draft_m, "wave_height_m": config.vessel.wave_height_m}
    return {name: value for name, value in given.items() if value is not None}


def fuel_guides(config: Config) -> dict[str, str]:
    """For each engine that drives a shaft, the channel that its fuel tends to follow."""
    return {
        f"{name}_fuel_kg_h": f"{consumer.shafts[0]}_rpm"
        for name, consumer in config.consumers.items()
        if len(consumer.engines) == 1 and consumer.shafts
    }


def fuel_sums(consumers: Mapping[str, Consumer]) -> dict[str, list[str]]:
    """Each summed fuel channel and the engine channels that it adds up. One unknown part makes it unknown."""
    roles = {f"{name}_fuel_kg_h": consumer.role for name, consumer in consumers.items()}
    sums = {"fuel_kg_h": list(roles)}
    if "mixed" not in roles.values():
        sums["propulsion_fuel_kg_h"] = [name for name, role in roles.items() if role == "propulsion"]
    return {name: parts for name, parts in sums.items() if parts}
