"""The core and its stages, with the files that a config names loaded."""

from edge.loading import load_inputs
from edge.pipeline.core import Pipeline
from edge.pipeline.predict.stage import Predictor
from edge.pipeline.voyage.speed_advice import Adviser


def pipeline_for(config, **options):
    return Pipeline(config, load_inputs(config), **options)


def predictor_for(config, filter_delay_s):
    return Predictor(config, load_inputs(config), filter_delay_s)


def adviser_for(config):
    return Adviser(config, load_inputs(config))
