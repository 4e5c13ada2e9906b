"""The registers that a bus's master never asks for, and what is lost without each."""

from collections.abc import Iterable

from drivers.flowmeters.profile import OVERFLOW, Read, RegisterMap

_LOSSES = {
    "flow": "there is no burn rate, and most checks on the meter are lost",
    "total": "the flow is added up in its place, and fuel burnt while the gateway is off cannot be recovered",
    "status": "the readings of a meter in alarm may be believed",
    "density": "air or an empty pipe goes unnoticed",
    "temperature": "a volume cannot be corrected for warm fuel, nor two densities compared",
    "serial": "a replaced meter may go unnoticed",
}


def unasked(profile: RegisterMap, reads: Iterable[Read]) -> list[str]:
    """A value that is only read in parts counts too: its halves would be of different moments."""
    asked = {name for read in reads for name in profile.covered_by(read)}
    return [name for name in profile.registers if name not in asked]


def lack_text(profile: RegisterMap, name: str) -> str:
    function, address, words = profile.read_of(profile.registers[name])
    loss = next((f": {loss}" for word, loss in _LOSSES.items() if word in name and "." not in name), "")
    loss = ": the totaliser will seem to be reset when it rolls over" if name == OVERFLOW else loss
    return f"{name} (function {function}, registers {address} to {address + words - 1}){loss}"
