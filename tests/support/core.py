"""The core and its stages, with the files that a config names loaded."""

from edge.loading import load_inputs
from edge.pipeline.clean.stage import Cleaner
from edge.pipeline.columns import ENGINE_COLUMNS, VESSEL_COLUMNS, declared_columns
from edge.pipeline.core import Pipeline
from edge.pipeline.inputs import Inputs
from edge.pipeline.predict.stage import Predictor
from edge.pipeline.voyage.speed_advice import Adviser
from edge.records.channels import FIXED_NAMES


def pipeline_for(config, **options):
    return Pipeline(config, load_inputs(config), **options)


def predictor_for(config, filter_delay_s):
    return Predictor(config, load_inputs(config), filter_delay_s)


def adviser_for(config):
    return Adviser(config, load_inputs(config))


def cleaner_for(config):
    return Cleaner(config, declared_columns(config, Inputs()))


def columns_of(*names):
    """What is declared for a vessel whose engines and shafts have these names."""
    own = ("_rpm", "_pitch_pct", "_fuel_kg_h", *(f"/{what}" for what in ENGINE_COLUMNS))
    return frozenset([*FIXED_NAMES, *VESSEL_COLUMNS, *(name + ending for name in names for ending in own)])
