"""Every column that stages may pass to each other: the published channels, and these working columns."""

from edge.config.ecus import ecu_channels
from edge.config.load import Config
from edge.pipeline.inputs import Inputs
from edge.pipeline.rows import UndeclaredColumn
from edge.records.channels import FIXED_NAMES

# A working column is named "<owner>/<what>", and is never published. Each comment starts with the stage that adds it.
METER_COLUMNS = (
    "health",  # decode: OK, WARNING, FROZEN or ALARM; unknown while the meter is silent
    "unavailable",  # decode: above 0 while its flow or its totaliser is a "not available" code; the other still counts
    "density_kg_m3",  # decode: at the fuel's own temperature
    "temperature_c",  # decode
    "total_kg",  # decode: the totaliser, only in the second in which it was read
    "step_kg",  # decode: the totaliser's resolution, in the same seconds
    "serial",  # decode: a number that changes when the meter is replaced, in the same seconds
)
ENGINE_COLUMNS = (
    "sweep_s",  # decode: the time between readings of its flow, or else of its totalisers; unknown if that is 1 s
    "expected_kg_h",  # predict: by the frozen model
    "reported_kg_h",  # reported: the engine's own figure, where it can be believed
    "reported_rpm",  # reported: the engine's own speed
    "trouble",  # reported: a Trouble, which says why its silence or its lack of figures is no stop
    "ignition",  # activity: an Ignition; unknown for an engine with meters and no controller
    "condition",  # activity: a Condition
    "running",  # activity: 1 or 0; unknown where no sensor can tell
    "unpowered",  # activity: 1 while its instruments may be switched off with it, or booting
    "shaft_rpm",  # activity: of its fastest shaft, without a sign
    "disputed",  # account: a causes.Alarm, in the rows in which a minute or a gap has just been examined
)
ECU_COLUMNS = (
    "heard",  # decode: HEARD or PORT_LOST
    "rate_sweep_s",  # decode: the time between readings of its fuel rate; unknown if they come every second
)
VESSEL_COLUMNS = (
    "clock/unverified",  # clock: 1 while only the system clock dates the rows
    "motion/sog_kn",  # motion: from the GPS's speed, or else from its fixes
    "motion/distance_nm",  # motion: in this second
    "activity/assist_unknown",  # activity: 1 where a tug is under way and no sensor could show an assist
    "advice/transit_kg",  # advice: this second's fuel as sailed, by her own curve
    "advice/economical_kg",  # advice: the fuel for the same distance at the economical speed
    "advice/extra_s",  # advice: how much longer that would have taken
    "trip/distance_nm",  # trips: this second's distance, less the GPS's wander at a berth
)


def declared_columns(config: Config, inputs: Inputs) -> frozenset[str]:
    """The names that this vessel's stages may use. Sensors that the config does not name can bring more."""
    names = {*FIXED_NAMES, *VESSEL_COLUMNS, *config.channels}
    for meter in config.meters:
        names |= {f"{meter}_flow_kg_h", *(f"{meter}/{what}" for what in METER_COLUMNS)}
    for engine in config.consumers:
        names |= {f"{engine}_fuel_kg_h", *(f"{engine}/{what}" for what in ENGINE_COLUMNS)}
    for engine, settings in config.engines.items():
        if settings.ecu:
            names.update(*ecu_channels(config, engine).values(), (f"{engine}/{what}" for what in ECU_COLUMNS))
    for shaft in config.shafts:
        names |= {f"{shaft}_rpm", f"{shaft}_pitch_pct"}
    return frozenset(names.union(*(model.file.card.inputs for model in inputs.models)))


def fixed_channels(*names: str) -> tuple[str, ...]:
    """The names, checked at once, for code that looks them up in a plain dict."""
    if unknown := set(names) - FIXED_NAMES.keys():
        raise UndeclaredColumn(*unknown)
    return names
