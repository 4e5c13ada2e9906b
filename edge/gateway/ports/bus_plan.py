"""What the config wants from one Modbus port."""

from dataclasses import dataclass, field

from drivers.flowmeters.profile import RegisterMap
from drivers.modbus.polling import Step, plan_sweep
from edge.config.buses import device_names, reads_after_meters, register_maps
from edge.config.load import Config


@dataclass(frozen=True)
class BusPlan:
    """Our own sweep, and the name and the profile of the device at each address."""

    steps: list[Step] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    profiles: dict[int, RegisterMap] = field(default_factory=dict)


def bus_plan(config: Config, port: str) -> BusPlan:
    """In the sweep, the meters of each engine are side by side, and all else follows them."""
    on_bus = {name: meter.address for name, meter in config.meters.items() if meter.port == port}
    groups = [[name for name in consumer.signs if name in on_bus] for consumer in config.consumers.values()]
    groups += [[name] for name in on_bus if not any(name in group for group in groups)]
    steps = plan_sweep([{on_bus[name]: config.profiles[name] for name in group} for group in groups])
    steps += [Step(address, read) for address, read in reads_after_meters(config, port)]
    return BusPlan(steps, device_names(config, port), register_maps(config, port))
