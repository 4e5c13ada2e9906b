"""From a vessel's minutes and a question to the sections of its answer."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from edge.advice import observe
from edge.advice.curve import NoAdvice, fit_curve
from edge.advice.runs import RunLog
from edge.advice.speed_loss import weekly_speed_loss
from edge.config.hull import hull_of
from edge.config.load import Config
from edge.errors import UserError
from edge.loading import read_tide_table
from edge.records.types import Minute
from edge.tools.advise import report
from edge.tools.advise.answer import Answer, Passage, arrival_s
from edge.tools.advise.weather import Given, resolve
from edge.web.page import Notice, Section


def answer_question(
    minutes: Sequence[Minute], config: Config, zone: tzinfo, given: Given, depart_s: float, passage: Passage | None
) -> list[Section]:
    weeks = weekly_speed_loss(minutes, zone)
    closing = [report.speed_loss_section(weeks)] if weeks else []
    times_s, observed = observe.observe_minutes(observe.transit_minutes(minutes))
    try:
        curve = fit_curve(RunLog.of(times_s, observed).runs)
    except NoAdvice as lacking:
        if passage or not weeks:
            raise UserError(f"no advice can be given: {lacking}.") from None
        return [Section("Economical speed", [Notice(f"No advice can be given: {lacking}.")]), *closing]

    table, is_general = config.advice.tide_table, not passage and given.course_deg is None
    tide = None if table is None or is_general else read_tide_table(table, zone)
    end_s = depart_s
    # The tide is averaged over the passage, whose length depends on the speed chosen for that tide.
    for _ in range(3 if passage and tide else 1):
        conditions, weather = resolve(given, minutes, tide, (depart_s, end_s))
        answer = Answer.of(curve, conditions, config.advice.unmetered_generator_kg_h)
        end_s = arrival_s(passage, answer.in_time(passage) or answer.choices[-1]) if passage else depart_s
    chosen = answer.for_passage(passage, zone) if passage else None
    usual_kn = np.nanmedian(observed[:, observe.WATER_KN])
    sections = report.economy_sections(answer, weather, float(usual_kn), chosen)
    if passage and chosen:
        sections.insert(0, report.passage_section(passage, chosen, zone))
    if hull := hull_of(config.hull, config.vessel):
        closing.append(Section("Hull", [report.hull_verdict(hull, curve.high_kn)]))
    return sections + closing
