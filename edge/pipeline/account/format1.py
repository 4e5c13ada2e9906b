"""The account's saved state as version 0.1.0 has it: read after an upgrade, and written in case of a rollback."""

from math import nan

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from edge.config.load import Config, fingerprint
from edge.pipeline.account.engine import EngineState, new_engine_state
from edge.pipeline.account.evidence import TURNING, UNKNOWN, Part, Scene, empty_stretch
from edge.pipeline.account.plant import Plant
from edge.pipeline.account.timeline import Timeline
from edge.pipeline.account.totalisers import Reading, no_flows
from edge.pipeline.account.verdict import judge
from edge.records.types import Fuel

_REGISTER_FIELDS = (
    *("address", "type", "function", "byte_order", "unit", "scale"),
    *("healthy", "alarm_bits", "warning_bits"),
)


class Booking(Struct, array_like=True):
    """Fuel that is booked, or that would be booked if the totalisers did not return."""

    kind: str
    start_s: int
    end_s: int
    fuel_kg: float
    activity: str = ""
    notes: list[str] = []
    totals_kg: list[float] | None = None


class Counter(Struct, array_like=True):
    """One meter's totaliser and flow at the start of a cycle, and its flow since."""

    start_kg: float
    start_kg_h: float
    flowed_kg: float = 0.0
    flow_s: int = 0


class Cycle(Struct):
    """The time since the last trusted reading of the totalisers."""

    start_s: int = 0
    counters: list[Counter] | None = field(default=None, name="dials")
    fallback: list[Booking] = field(default_factory=list, name="pieces")
    seen_s: int = 0
    flow_s: int = 0
    alarm_s: int = 0
    is_untimed: bool = False


class Ledger(Struct):
    """One engine's state."""

    meters_id: str = ""
    end_s: int | None = None
    cycle: Cycle = field(default_factory=Cycle, name="step")
    carry_kg: float = 0.0
    open: Booking | None = None
    density_15c_kg_m3: float = nan
    density_s: int = 0
    peak_kg_h: float = 0.0


def meters_id_of(config: Config, engine: str) -> str:
    """That version counts on from a saved reading only if this is the same."""
    signs, described = config.consumers[engine].signs, []
    for meter in signs:
        settings, profile = config.meters[meter], config.profiles[meter]
        registers = {name: to_builtins(register) for name, register in profile.registers.items() if "total" in name}
        totalisers = {name: {key: fields[key] for key in _REGISTER_FIELDS} for name, fields in registers.items()}
        described.append((settings.address, profile.byte_order, totalisers, settings.density_kg_m3))
    return fingerprint(signs, described)


def known_kind(fuel: Fuel) -> Fuel:
    """That version loses all its state over a kind that it does not know."""
    return replace(fuel, kind="estimated") if fuel.kind == "reported" else fuel


def upgraded(ledger: Ledger, plant: Plant, has_same_meters: bool) -> EngineState:
    """All but `ledger.open`, which is already booked."""
    state, cycle, count = new_engine_state(plant), ledger.cycle, len(plant.meters)
    gathered, usual = state.gathered, state.usual
    usual.density_15c_kg_m3, usual.density_s = ledger.density_15c_kg_m3, ledger.density_s
    usual.is_density_known = ledger.density_s > 0
    usual.peak_kg_h, gathered.next_s, gathered.is_unseen = ledger.peak_kg_h, ledger.end_s, bool(cycle.fallback)
    flows_kg_h = [0.0] * count
    if cycle.counters and has_same_meters:
        totals_kg = [counter.start_kg for counter in cycle.counters]
        flows_kg_h = [counter.start_kg_h if counter.start_kg_h > 0 else 0.0 for counter in cycle.counters]
        totalisers = gathered.totalisers
        totalisers.trusted = Reading(
            cycle.start_s, totals_kg, [0.0] * count, [nan] * count, flows_kg_h, no_flows(count)
        )
        totalisers.flows.unseen_s = (ledger.end_s or 0) - cycle.start_s
        totalisers.flows.is_untimed, totalisers.looked_s = cycle.is_untimed, cycle.start_s
        totalisers.carry_kg = [ledger.carry_kg, *[0.0] * (count - 1)]
    for booking in cycle.fallback:
        stretch = empty_stretch(booking.start_s, False, count)
        stretch.end_s, stretch.before = booking.end_s, Scene(flows_kg_h)
        engine = TURNING if booking.fuel_kg > 0 else UNKNOWN
        stretch.parts.append(Part(booking.activity, engine, stretch.length_s, 0.0, max(booking.fuel_kg, 0.0)))
        gathered.stretches.append(stretch)
    if gathered.stretches:
        gathered.stretches[-1].alarm_s, gathered.stretches[-1].is_untimed = cycle.alarm_s, cycle.is_untimed
    return state


def downgraded(state: EngineState, meters_id: str) -> Ledger:
    """All that is unsettled, as one cycle, and what only waits for the clock as one booking."""
    plant, usual, stretches = state.plant, state.usual, state.gathered.stretches
    end_s = state.gathered.next_s and state.gathered.next_s - len(state.gathered.unknown)
    cycle = Cycle(stretches[0].start_s if stretches else end_s or 0)
    for stretch in stretches:
        if stretch.is_seen:
            booking = Booking("measured", stretch.start_s, stretch.end_s, plant.net(stretch.flowed_kg))
            cycle.flow_s += stretch.length_s
        else:
            verdict = judge(stretch, plant, usual)
            kind = "missing" if verdict.kind == "missing" else "estimated"
            booking = Booking(kind, stretch.start_s, stretch.end_s, verdict.burn.kg)
        cycle.fallback.append(booking)
        cycle.seen_s += stretch.length_s - stretch.off_s
        cycle.alarm_s += stretch.alarm_s
        cycle.is_untimed |= stretch.is_untimed
    totalisers = state.gathered.totalisers
    if trusted := totalisers.trusted:
        cycle.counters = []
        for at, total_kg in enumerate(trusted.totals_kg):
            now_kg = total_kg + totalisers.flows.flowed_kg[at] - totalisers.carry_kg[at]
            flowed_kg = sum(stretch.flowed_kg[at] for stretch in stretches)
            start_kg = now_kg - flowed_kg - sum(stretch.surplus_kg[at] for stretch in stretches)
            cycle.counters.append(Counter(start_kg, trusted.flows_kg_h[at], flowed_kg, cycle.flow_s))
    undated = _undated(state)
    return Ledger(meters_id, end_s, cycle, 0.0, undated, usual.density_15c_kg_m3, int(usual.density_s), usual.peak_kg_h)


def _undated(state: EngineState) -> Booking | None:
    if not state.timeline.waiting:
        return None
    whole = Timeline(state.timeline, state.plant).as_one(state.timeline.waiting)
    kind = "estimated" if whole.kind == "reported" else whole.kind
    return Booking(kind, whole.start_s, whole.end_s, whole.burn.kg, "", ["clock"], whole.totals_kg)
