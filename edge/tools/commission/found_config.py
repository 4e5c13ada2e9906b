"""The probe's findings as config: tables to paste, or a whole file that loads.

A guess must never give a fuel figure. Where fuel may be burnt that the file does not count, it has an engine with no
source, whose time the account books as missing.
"""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from drivers.can.messages import FUEL_COUNTERS
from drivers.can.survey import HeardEngine
from edge.config.plant import FROM_ECU
from edge.config.toml_text import toml_table
from edge.tools.commission.finding import CONFIRM, Finding, Tables
from edge.tools.commission.identify import UNKNOWN_UNIT
from edge.tools.commission.probe_can import ecu_protocol, place_of, readings_of

_WIDTH = 110
# The ports are probed one after another, so one engine's counters move a little between them.
_SAME_COUNT = {"hours_h": 1.0} | dict.fromkeys(FUEL_COUNTERS, 200.0)
_ROLE = 'its role. A generator is "auxiliary", and has no shaft. Then give its full power in kW.'
_RATINGS = "the ratings, with rated_rpm as this source reads it. Without them, no fuel is estimated."


def config_section(findings: Sequence[Finding]) -> str:
    """To paste into a config that the engineer is writing."""
    tables = _tables(findings)
    text = "\n".join([*(toml_table(name, keys) for name, keys in tables.items()), *_ecu_engines(findings, tables)])
    notes = ["# Paste this into the config. Rename its tables, and add [engines.*] to say which meter serves what."]
    if f'"{UNKNOWN_UNIT}"' in text:
        notes.append(f"# Replace each {UNKNOWN_UNIT} with the unit that the meter's own display shows.")
    if _named(tables, "shafts"):
        notes.append(
            "# Shafts are named by convention, odd to starboard. Give each its engine, rated_kw and rated_rpm."
        )
    return "\n".join([*notes, "", text]) if tables else ""


def whole_config(findings: Sequence[Finding]) -> str:
    tables = _tables(findings)
    doubts = {name: doubt for finding in findings for name, doubt in finding.doubts.items()}
    has_ecus = any(finding.engines for finding in findings)
    parts = [
        _comment(
            "Written by `edge probe`. Settle each point that is marked to confirm, and delete its note. To use a line "
            "that starts with #, remove the #. Then run `edge check --config` on this file."
        ),
        _vessel(),
        *(toml_table(f"ports.{name}", keys) for name, keys in _named(tables, "ports").items()),
        *(_meter(name, keys, doubts.get(f"meters.{name}")) for name, keys in _named(tables, "meters").items()),
        *_ecu_engines(findings, tables),
        *_shafts(_named(tables, "shafts"), has_ecus),
        *_other_engines(findings, tables, has_ecus),
        _confirm("the broker ashore. With no link, nothing is sent.")
        + _off('[[links]]\nname = "4g"\nurl = "mqtts://broker.example.com"'),
    ]
    return "\n".join(parts)


def _vessel() -> str:
    return (
        "[vessel]\n"
        + _confirm("the id, before a link is added. Shore keeps the records under it.")
        + 'id = "unnamed"\n'
        + _confirm("tug, ferry, launch or other; and the zone of the local day, such as Europe/Lisbon.")
        + 'type = "other"\ntimezone = "UTC"\n'
        + _confirm("the fuel, and its density from the bunker note. They turn an engine's litres into kilograms.")
        + 'fuel = "MGO"\n'
        + _to_fill("density_15c_kg_m3")
    )


def _meter(name: str, keys: Mapping[str, object], doubt: str | None) -> str:
    table = toml_table(f"meters.{name}", keys)
    doubts = [doubt] if doubt else []
    if f'"{UNKNOWN_UNIT}"' in table:
        doubts.append(
            f"the units, which are set at its keypad. Replace each {UNKNOWN_UNIT} with what its display shows."
        )
    if not doubts:
        return table
    return "".join(map(_confirm, doubts)) + _comment("This meter is not read until its table is in use.") + _off(table)


def _ecu_engines(findings: Sequence[Finding], tables: Tables) -> Iterator[str]:
    heard = [each for finding in findings for each in finding.engines]
    readable = [(port, e) for port, e in heard if e.protocol == ecu_protocol(tables[f"ports.{port}"]["protocol"])]
    earlier: dict[str, tuple[str, HeardEngine]] = {}
    # Of two sources that may be one engine, the one with a fuel rate is counted.
    for port, engine in sorted(readable, key=lambda each: "reported_l_h" not in each[1].values):
        name = f"{port}_engine{engine.id}"
        twins = [other for other, (at, each) in earlier.items() if at != port and _may_be_one(engine, each)]
        earlier[name] = port, engine  # even if it is in doubt: the engineer may confirm it, and its double too
        text = _comment(f"{place_of(engine)}: {readings_of(engine.values)}.") + f"[engines.{name}]\n"
        text += _confirm(_ROLE) + 'role = "propulsion"\n' + _to_fill("rated_kw")
        ecu = f'ecu = {{ port = "{port}", id = {engine.id} }}\n'
        shaft = _shaft(name, FROM_ECU, name) if "rpm" in engine.values else ""
        if twins:
            text += _confirm(
                f"that this is not {' or '.join(twins)} again, heard on a second port. If it is, delete this engine, "
                "or its fuel would count twice. If it is not, use the lines below. Until then its time is missing."
            )
            yield text + _off(ecu) + (shaft and "\n" + _off(shaft))
            continue
        if engine.rivals:
            text += _confirm("that each engine has its own instance. Two devices gave this one, and were in conflict.")
        yield text + ecu + (shaft and "\n" + shaft)


def _may_be_one(engine: HeardEngine, other: HeardEngine) -> bool:
    """Of engines on two ports. A bridge between the protocols has its own numbers, and may keep its own counts."""
    if engine.protocol != other.protocol:
        return True
    ours, theirs = engine.values, other.values
    shared = _SAME_COUNT.keys() & ours.keys() & theirs.keys()
    return engine.id == other.id and all(abs(ours[name] - theirs[name]) <= _SAME_COUNT[name] for name in shared)


def _shafts(shafts: Tables, has_ecus: bool) -> Iterator[str]:
    """Those that NMEA 0183 gives. Each side gets an engine, unless that may be one whose controller was heard."""
    for name, keys in shafts.items():
        side = name.removesuffix("_engine")
        if has_ecus:
            yield _confirm("which engine drives this shaft. Give each engine only one source for each shaft.") + _off(
                _shaft(name, keys["source"], UNKNOWN_UNIT)
            )
        elif side != name and side in shafts:
            yield _comment(f"{keys['source']} was heard too. It is taken to be the engine that turns shaft {side}.")
        else:
            yield (
                _confirm(f"that {keys['source']} is on this side, and has an engine of its own.")
                + f'[engines.{side}]\nrole = "propulsion"\n\n'
                + _shaft(side, keys["source"], side)
            )


def _shaft(name: str, source: object, engine: str) -> str:
    table = toml_table(f"shafts.{name}", {"source": source, "engine": engine})
    return table + _confirm(_RATINGS) + _to_fill("rated_kw", "rated_rpm")


def _other_engines(findings: Sequence[Finding], tables: Tables, has_ecus: bool) -> Iterator[str]:
    """One engine with no source stands for all that may burn fuel which the others do not count."""
    meters, shafts = _named(tables, "meters"), _named(tables, "shafts")
    doubts = [
        f"whether {finding.url} leads to an engine or a meter. The probe did not find all that may be there."
        for finding in findings
        if finding.may_hide_engines
    ]
    for port, engine in (each for finding in findings for each in finding.engines):
        if engine.protocol != ecu_protocol(tables[f"ports.{port}"]["protocol"]):
            doubts.append(f"whether {place_of(engine)} on {port} is an engine above. A port reads only one protocol.")
    if has_ecus and shafts:
        doubts.append("that the engines above drive all the shafts.")
    if meters:
        doubts.append(
            f"which engine each meter serves: {', '.join(meters)}. Follow the pipes, and give each engine its `supply` "
            "and `return`. Use `meter` only where no fuel returns to the tank past it: a supply meter alone reads "
            "about four times too high."
        )
    if not (doubts or has_ecus or shafts):
        doubts.append("the engines. None was heard.")
    text = _confirm("that every engine and generator is in this file. One that was switched off was not heard.")
    if doubts:
        text += "".join(map(_confirm, doubts))
        text += _comment("Until then this table keeps the totals marked as incomplete. Rename it, or delete it.")
        text += '[engines.unconfirmed]\nrole = "propulsion"\n' + _to_fill(*["supply", "return"] * bool(meters))
    yield text


def _tables(findings: Sequence[Finding]) -> Tables:
    return {name: keys for finding in findings for name, keys in finding.tables.items()}


def _named(tables: Tables, kind: str) -> Tables:
    return {name.partition(".")[2]: keys for name, keys in tables.items() if name.startswith(f"{kind}.")}


def _comment(text: str) -> str:
    lines = textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def _confirm(text: str) -> str:
    return _comment(f"{CONFIRM} {text}")


def _off(lines: str) -> str:
    """A note among the lines stays a note when the engineer removes one # from each."""
    return "".join(f"# {line}\n" for line in lines.splitlines())


def _to_fill(*keys: str) -> str:
    """With no example value, which could be left in by mistake."""
    return "".join(f"# {key} =\n" for key in keys)
