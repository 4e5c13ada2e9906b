"""The channels that an engine's own controller gives, on CAN or through a Modbus panel."""

from typing import TYPE_CHECKING, Literal, get_args

from edge.config.plant import FROM_ECU

if TYPE_CHECKING:
    from edge.config.load import Config, ConfigFile

# Each ends the name of its channel, and is in that channel's unit.
EcuQuantity = Literal["rpm", "reported_l_h", "reported_total_l", "load_pct", "hours_h"]


def ecu_channels(config: "ConfigFile", engine: str) -> dict[EcuQuantity, tuple[str, ...]]:
    """Each quantity's own channel, and then any shafts that take their speed from this engine."""
    channels = {quantity: (f"{engine}_{quantity}",) for quantity in get_args(EcuQuantity)}
    shafts = [name for name, shaft in config.shafts.items() if (shaft.engine, shaft.source) == (engine, FROM_ECU)]
    # A shaft with a tachometer of its own may have the engine's name, and turn at another speed.
    own = f"{engine}_engine" if engine in config.shafts and engine not in shafts else engine
    return channels | {"rpm": tuple(f"{name}_rpm" for name in dict.fromkeys([own, *shafts]))}


def kg_per_reported_l(config: "Config", engine: str) -> float:
    ecu = config.engines[engine].ecu
    return config.vessel.stated_density_kg_m3 / 1000 * (ecu.calibration if ecu else 1.0)


def reporting_engines(config: "Config", name: str) -> tuple[str, ...]:
    """An account's engines, if each has a controller. One without would leave its part of the burn out."""
    engines = config.consumers[name].engines
    return engines if all(config.engines[engine].ecu for engine in engines) else ()
