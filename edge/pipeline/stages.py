"""The one list of the core's stages, and how each is saved, restored and kept from harming the others."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from edge.config.load import Config
from edge.pipeline.account.stage import Account
from edge.pipeline.account.today import Tally
from edge.pipeline.alerts.stage import Alerts
from edge.pipeline.align.derive import DerivedChannels
from edge.pipeline.align.double_ender import DoubleEnder
from edge.pipeline.align.stage import Aligner
from edge.pipeline.clean.stage import Cleaner
from edge.pipeline.columns import declared_columns
from edge.pipeline.decode.stage import Decoder
from edge.pipeline.inputs import Inputs
from edge.pipeline.predict.stage import Predictor
from edge.pipeline.stage import RowStage, Stage
from edge.pipeline.state import pack, unpack
from edge.pipeline.summary.clock import ClockTrust
from edge.pipeline.summary.minutes import Minutes
from edge.pipeline.summary.seconds import SecondRecords
from edge.pipeline.summary.vessel import VesselRecords
from edge.pipeline.voyage.activity import Activity
from edge.pipeline.voyage.motion import Motion
from edge.pipeline.voyage.speed_advice import Adviser
from edge.pipeline.voyage.trips import Trips

S = TypeVar("S", bound=Stage)
T = TypeVar("T")
# Called while an exception is being handled, with the title of the stage that raised it.
OnFault = Callable[[str], None]


class Listing(NamedTuple):
    """A stage's entry in the list."""

    key: str  # of its saved state, so it never changes
    title: str  # for messages
    first_state: bytes
    state_type: type


class Stages:
    """One of each stage, in the order in which data passes through them. A new RowStage needs only its line here.

    Without `on_fault`, a stage's exception reaches the caller. With it, see `attempt`.
    """

    def __init__(self, config: Config, inputs: Inputs, config_id: str, on_fault: OnFault | None) -> None:
        self.listed: dict[Stage, Listing] = {}
        self._on_fault = on_fault
        add, columns = self._add, declared_columns(config, inputs)

        self.decoder = add("decode", "decoding", Decoder(config))
        self.aligner = add("align", "alignment", Aligner(columns))
        add("bow", "finding the leading end", DoubleEnder(config))
        add("derive", "the sums and the true wind", DerivedChannels(config))
        self.cleaner = add("clean", "cleaning", Cleaner(config, columns))
        self.clock = add("core", "the clock's source", ClockTrust())
        self.predictor = add("predict", "fuel prediction", Predictor(config, inputs, self.cleaner.delay_s))
        self.motion = add("motion", "the distance run", Motion())
        add("activity", "the activity", Activity(config))
        add("advise", "speed advice", Adviser(config, inputs))
        self.account = add("account", "the fuel account", Account(config))
        self.trips = add("trips", "the trip", Trips(config))
        self.alerts = add("alerts", "the alerts", Alerts(config, self.predictor.model_id))
        add("seconds", "the one-second rows", SecondRecords())
        add("minutes", "the minute's summary", Minutes(config, self.predictor.model_id))
        self.tally = add("tally", "today's litres on the bridge", Tally(config))
        self.vessel = add("announce", "the vessel record", VesselRecords(config, config_id, self.predictor.model_id))

        order = list(self.listed)
        cleaning = order.index(self.cleaner)
        self.before_cleaning = [stage for stage in order[:cleaning] if isinstance(stage, RowStage)]
        self.after_cleaning = [stage for stage in order[cleaning:] if isinstance(stage, RowStage)]

    def attempt(self, stage: Stage, action: Callable[[], T]) -> T | None:
        """Do something with a stage, so that its failure cannot stop the account.

        One that raises is reported, started afresh and tried once more. If it fails again the result is None, and
        later stages find its columns unknown. The account's own failure is never caught.
        """
        if self._on_fault is None or stage is self.account:
            return action()
        for _ in range(2):
            try:
                return action()
            except Exception:  # noqa: BLE001 - whatever the bug is, fuel must go on being counted
                self._on_fault(self.listed[stage].title)
                self.lose_state(stage)
        return None

    def saved(self) -> dict[str, bytes]:
        return {
            listing.key: self.attempt(stage, partial(_packed_state, stage)) or listing.first_state
            for stage, listing in self.listed.items()
        }

    def restore(self, stage: Stage, saved: dict[str, bytes]) -> str:
        """Returns why its saved state cannot be used, in which case it starts afresh. A new stage has none."""
        if (packed := saved.get(self.listed[stage].key)) is None:
            return ""
        try:
            stage.state = unpack(packed, self.listed[stage].state_type)
        except Exception as error:  # noqa: BLE001 - another version's state can be wrong in any way
            self.lose_state(stage)
            return str(error) or type(error).__name__
        return ""

    def reset(self, stage: Stage) -> None:
        listing = self.listed[stage]
        stage.state = unpack(listing.first_state, listing.state_type)

    def lose_state(self, stage: Stage) -> None:
        self.reset(stage)
        stage.note_lost_state()

    def _add(self, key: str, title: str, stage: S) -> S:
        self.listed[stage] = Listing(key, title, _packed_state(stage), type(stage.state))
        return stage


def _packed_state(stage: Stage) -> bytes:
    return pack(stage.state)
