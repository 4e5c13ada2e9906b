"""Why an interval is not plainly measured, in the words that its record carries."""

from enum import IntEnum, StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    """The values are saved with the account, so they never change."""

    GATEWAY_OFF = "gateway off"
    SILENT = "silent"
    TOTALS_ALONE = "totals alone"
    ALARM = "alarm"
    UNPOWERED = "unpowered"
    WARNING = "warning"
    AIR = "air"
    FROZEN = "frozen"
    NO_FLOW = "no flow"
    UNDRIVEN = "undriven"
    DRY_LINE = "dry line"
    BACKWARD = "backward"
    OVER_RATING = "over rating"
    JUMPED = "jumped"
    STALLED = "stalled"
    OUT_OF_STEP = "out of step"
    TOO_LITTLE = "too little"
    UNCONFIRMED = "unconfirmed"
    FLOW_DIFFERS = "flow differs"
    UNUSUAL = "unusual"
    NEAR_FAULT = "near fault"
    LEAK = "leak"
    NO_METER = "no meter"
    UNREPORTED = "unreported"
    OUTVOTED = "outvoted"
    REPORT_DIFFERS = "report differs"
    ODD_REPORT = "odd report"
    COUNTER_ALONE = "counter alone"
    RAN_UNHEARD = "ran unheard"
    CLOCK_UNVERIFIED = "clock unverified"
    CLOCK_SET = "clock set"


class Alarm(IntEnum):
    """The values of the working column `<engine>/disputed`."""

    NONE = 0  # no doubt, or one that another alert covers or that needs no action
    METER = 1
    DOUBT = 2


class Wording(NamedTuple):
    """A cause's sentence, its word for the record's `notes`, and the alert that it opens."""

    text: str
    note: str = ""
    alarm: Alarm = Alarm.NONE


WORDING = {
    Cause.GATEWAY_OFF: Wording("The gateway was off."),
    Cause.SILENT: Wording("A meter gave no reading."),
    Cause.TOTALS_ALONE: Wording("Only the totalisers were read in this time."),
    Cause.ALARM: Wording("A meter was in alarm.", "alarm"),
    Cause.UNPOWERED: Wording("The engine and its meters had no power."),
    Cause.WARNING: Wording("A meter warned, or its density was unusual.", "suspect", Alarm.METER),
    Cause.AIR: Wording("Supply and return differed in density: air in a line.", "suspect", Alarm.METER),
    Cause.FROZEN: Wording("A meter was frozen at one value.", "stalled", Alarm.METER),
    Cause.NO_FLOW: Wording("The engine worked, but no fuel passed its meters.", "disputed", Alarm.METER),
    Cause.UNDRIVEN: Wording("She was under way, but no fuel passed the meters.", "disputed", Alarm.DOUBT),
    Cause.DRY_LINE: Wording("Fuel passed only one meter of the pair.", "disputed", Alarm.METER),
    Cause.BACKWARD: Wording("The meters gave a burn below zero.", "disputed", Alarm.METER),
    Cause.OVER_RATING: Wording("The meters gave more than the engine can burn.", "disputed", Alarm.METER),
    Cause.JUMPED: Wording("A totaliser jumped: it was reset or replaced.", "reset"),
    Cause.STALLED: Wording("A totaliser stood still while fuel flowed.", "stalled", Alarm.METER),
    Cause.OUT_OF_STEP: Wording("Supply and return totalisers were out of step.", "disputed", Alarm.METER),
    Cause.TOO_LITTLE: Wording("The totalisers gained too little: a meter may have been off.", "disputed", Alarm.DOUBT),
    Cause.UNCONFIRMED: Wording("Nothing confirms what the totaliser gained.", "disputed", Alarm.DOUBT),
    Cause.FLOW_DIFFERS: Wording("A meter's totaliser and its flow disagreed.", "disputed", Alarm.METER),
    Cause.UNUSUAL: Wording("The metered burn was far from what is usual for this work.", "disputed", Alarm.DOUBT),
    Cause.NEAR_FAULT: Wording("The meters were in doubt just before or after.", "disputed"),
    Cause.LEAK: Wording("Fuel flowed with the engine stopped: a leak, or a meter's zero error."),
    Cause.NO_METER: Wording("The engine has no meter, and gives no figure of its own."),
    Cause.UNREPORTED: Wording("The engine's controller gave no fuel figure that could be believed."),
    Cause.OUTVOTED: Wording(
        "The engine's own figure and its speed both contradict the meters: a bypass or a leak.", "disputed", Alarm.METER
    ),
    Cause.REPORT_DIFFERS: Wording("The meters and the engine's own figure disagreed.", "disputed", Alarm.DOUBT),
    Cause.ODD_REPORT: Wording("The engine's own figure was far from what this work takes.", "disputed", Alarm.DOUBT),
    Cause.COUNTER_ALONE: Wording("The engine's fuel counter may have been reset or replaced in the gap.", "disputed"),
    Cause.RAN_UNHEARD: Wording(
        "The engine's counter shows that it ran while it seemed switched off. That fuel is booked here.",
        "disputed",
        Alarm.DOUBT,
    ),
    Cause.CLOCK_UNVERIFIED: Wording("The clock was not verified, so the times may be wrong.", "clock"),
    Cause.CLOCK_SET: Wording("The clock was set, so fuel near this time may be wrongly dated.", "clock"),
}
