"""Checks of each port's traffic, and of the named channels that come through them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from drivers.can import listener
from drivers.nmea0183.decode import GOOD, OTHER
from edge.config.buses import device_names, panels_on, register_maps
from edge.config.load import Config
from edge.config.ports import CAN_PROTOCOLS
from edge.pipeline.decode.can import CONFLICT
from edge.tools.commission.seconds import FAULTY_SHARE, HEARD_SHARE
from edge.tools.commission.sheet import Result
from edge.tools.commission.trial import Trial
from edge.tools.commission.unasked import lack_text, unasked

_SOUND = (GOOD, OTHER, listener.OTHER)
_NO_FAULT = (*_SOUND, CONFLICT, listener.UNKNOWN_ORDER)  # a conflict is its engine's fault, and not the port's


def check_ports(trial: Trial, config: Config) -> Iterator[Result]:
    """Another logger does not use our port names. Its sources are judged under their own, unless an engine tells."""
    foreign = {source: counts for source, counts in trial.counts.items() if counts and source not in config.ports}
    unmatched = dict(foreign)
    for port, settings in config.ports.items():
        counts = Counter(trial.counts.get(port, {}))
        for source in trial.engine_ports.get(port, set()) & foreign.keys():
            counts.update(foreign[source])
            unmatched.pop(source, None)
        # Many panels go off with the key.
        counts -= trial.unanswered_panels.get(port, Counter())
        if not counts and (settings.protocol in CAN_PROTOCOLS or panels_on(config, port)) and not foreign:
            detail = "could not tell: it was silent, as with the ignition off. If it was on, try `edge probe --config`."
            yield Result("port", port, "untested", detail)
        elif not counts and (trial.has_other_logs or settings.protocol in CAN_PROTOCOLS):
            yield Result("port", port, "untested", "could not tell: nothing in these files is known to be from it.")
        else:
            yield _judged(port, counts)
    if trial.has_other_logs:
        yield from (_judged(Path(source).name, counts) for source, counts in unmatched.items())


def _judged(port: str, counts: Mapping[str, int]) -> Result:
    good = sum(counts.get(outcome, 0) for outcome in _SOUND)
    faults = {outcome: count for outcome, count in counts.items() if outcome not in _NO_FAULT}
    detail = ", ".join([f"{good} good", *(f"{count} {outcome}" for outcome, count in faults.items())])
    if good and sum(faults.values()) <= FAULTY_SHARE * good:
        return Result("port", port, "pass", detail)
    return Result("port", port, "fail", f"{detail}. Look into it with `edge probe --config`.")


def check_reads(trial: Trial, config: Config) -> Iterator[Result]:
    """On a bus that another master polls, we have only what it asks for."""
    for port, settings in config.ports.items():
        if not (settings.listen_only or any(port == heard_on for heard_on, _ in trial.reads)):
            continue
        names = device_names(config, port)
        for address, profile in register_maps(config, port).items():
            lacking = unasked(profile, trial.reads.get((port, address), ()))
            if len(lacking) == len(profile.registers):
                detail = f"the bus's master never asks address {address} for any of its registers."
                yield Result("read", names[address], "fail", f"{detail} See what it reads with `edge probe --config`.")
            elif lacking:
                lacks = "; nor for ".join(lack_text(profile, name) for name in lacking)
                detail = f"the bus's master never asks for {lacks}. Have it read them, or drop them from the config."
                yield Result("read", names[address], "fail", detail)
            elif settings.listen_only:
                yield Result("read", names[address], "pass", "the other master asks for all its registers")


def check_channels(trial: Trial, config: Config) -> Iterator[Result]:
    """Only the engineer can say whether a value is right, so the sheet shows it."""
    for name in config.channels:
        values = trial.column(name)
        known = np.flatnonzero(~np.isnan(values))
        problem = trial.channel_problems.get(name)
        if not len(known):
            yield Result("channel", name, "fail", f"it {problem or 'had no reading'}. Check its keys, and its sensor.")
            continue
        share = len(known) / (len(values) - known[0])  # a slow sensor may take minutes to speak first
        detail = f"from {np.nanmin(values):.6g} to {np.nanmax(values):.6g}, known {share:.0%} of the time"
        if share >= HEARD_SHARE:
            yield Result("channel", name, "pass", f"{detail}. Compare that with its own display.")
        elif problem:
            yield Result("channel", name, "fail", f"{detail}. At times it {problem}.")
        else:
            yield Result("channel", name, "untested", f"{detail}. Keep its sensor switched on, or set max_age_s.")
