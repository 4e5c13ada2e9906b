"""What is read on a Modbus port: meters, engines' panels and the registers of named channels."""

from msgspec.structs import replace

from drivers.flowmeters.profile import Read, Register, RegisterMap
from edge.config.load import Config

# Starts the key of a named channel's register, so that no profile's register has the same.
CHANNEL_KEY = "channels."


def register_maps(config: Config, port: str) -> dict[int, RegisterMap]:
    """By address, every register that is understood on this port, whoever asks for it."""
    maps = _profiles(config, port)
    for address, named in _named_registers(config, port).items():
        own = maps.get(address, RegisterMap({}))
        maps[address] = RegisterMap(own.registers | named, own.function, own.byte_order, own.same_data_on_3_and_4)
    return maps


def device_names(config: Config, port: str) -> dict[int, str]:
    """What to call the device at each address."""
    names = {
        address: ", ".join(named).replace(CHANNEL_KEY, "") for address, named in _named_registers(config, port).items()
    }
    names |= {address: panel_name(engine) for address, engine in panels_on(config, port).items()}
    return names | {meter.address: name for name, meter in config.meters.items() if meter.port == port}


def panel_name(engine: str) -> str:
    """As the status shows it. It has a space, so no meter has the same."""
    return f"{engine} panel"


def panels_on(config: Config, port: str) -> dict[int, str]:
    """The engine of the panel at each address."""
    return {
        e.ecu.id: name for name, e in config.engines.items() if name in config.panels and e.ecu and e.ecu.port == port
    }


def reads_after_meters(config: Config, port: str) -> list[tuple[int, Read]]:
    """Each address and read for the panels, and then for the named channels.

    A named register never widens a meter's or a panel's read: if the device refused it, the fuel would be lost too.
    """
    reads = [(at, read) for at, engine in panels_on(config, port).items() for read in config.panels[engine].reads()]
    profiles, maps = _profiles(config, port), register_maps(config, port)
    for address, named in _named_registers(config, port).items():
        whole, own = maps[address], profiles.get(address)
        covered = {key for read in (own.reads() if own else ()) for key in whole.covered_by(read)}
        rest = {key: register for key, register in named.items() if key not in covered}
        # Many devices refuse a read that takes in a register they do not have.
        apart = replace(whole, registers=rest, max_gap_words=0, max_read_words=(own or whole).max_read_words)
        reads += [(address, read) for read in apart.reads()]
    return reads


def _profiles(config: Config, port: str) -> dict[int, RegisterMap]:
    panels = {address: config.panels[engine] for address, engine in panels_on(config, port).items()}
    return {**panels, **{m.address: config.profiles[name] for name, m in config.meters.items() if m.port == port}}


def _named_registers(config: Config, port: str) -> dict[int, dict[str, Register]]:
    registers: dict[int, dict[str, Register]] = {}
    for name, named in config.channels.items():
        if named.port == port and named.address is not None:
            registers.setdefault(named.address, {})[CHANNEL_KEY + name] = named.modbus_register()
    return registers
