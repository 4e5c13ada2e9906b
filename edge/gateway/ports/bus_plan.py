"""What the config wants from one Modbus port."""

from dataclasses import dataclass, field

from drivers.flowmeters.profile import Profile
from drivers.modbus.polling import Step, plan_sweep
from edge.config.load import Config


@dataclass(frozen=True)
class BusPlan:
    """Our own sweep, and the name and the profile of the device at each address."""

    steps: list[Step] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    profiles: dict[int, Profile] = field(default_factory=dict)


def bus_plan(config: Config, port: str) -> BusPlan:
    """In the sweep, the meters of each engine are side by side."""
    on_bus = {name: meter.address for name, meter in config.meters.items() if meter.port == port}
    groups = [[name for name in consumer.signs if name in on_bus] for consumer in config.consumers.values()]
    groups += [[name] for name in on_bus if not any(name in group for group in groups)]
    steps = plan_sweep([{on_bus[name]: config.profiles[name] for name in group} for group in groups])
    names = {address: name for name, address in on_bus.items()}
    return BusPlan(steps, names, {address: config.profiles[name] for address, name in names.items()})
