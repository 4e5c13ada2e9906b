"""The flat messages: the present as plain JSON objects, for Telegraf, Node-RED and the like."""

from typing import Any

import numpy as np
from msgspec import json

from edge.records.channels import channel
from edge.records.times import iso_time
from edge.records.types import Fuel, Seconds


def flat_values(block: Seconds) -> bytes:
    """The block's last row. An unknown value is left out."""
    message: dict[str, Any] = {"time": iso_time(int(block.time_s[-1]))}
    for name, column in block.values.items():
        if not np.isnan(value := float(column[-1])):
            labels = channel(name).labels
            message[name] = labels[int(value)] if labels else value
    return json.encode(message)


def flat_fuel(fuel: Fuel) -> bytes:
    """An unknown amount is left out, and so is a high end that has no bound."""
    message = {"time": iso_time(fuel.start_s), "duration_s": fuel.end_s - fuel.start_s}
    fields = ("engine", "kind") if fuel.kind == "missing" else ("engine", "kind", "fuel_kg", "fuel_l", "co2_kg")
    message |= {name: getattr(fuel, name) for name in (*fields, "fuel_low_kg", "fuel_high_kg")}
    if fuel.cause:  # otherwise the meters said just `fuel_kg`, or there are none
        message |= {"metered_kg": fuel.metered_kg, "cause": fuel.cause}
    return json.encode({name: value for name, value in message.items() if value is not None})
