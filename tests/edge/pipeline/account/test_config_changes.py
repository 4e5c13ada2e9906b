"""What is pending outlasts a change of config."""

import pytest

from tests.support.account import Account
from tests.support.core import pipeline_for
from tests.support.frames import config_from
from tests.support.plant import PLANT, Plant


def changed_over(config, changed, plant, carry_on):
    before, after = pipeline_for(config), pipeline_for(changed)
    records = before.feed([*plant.events, (plant.time_s * 1000 - 1, "-", "stop", "")])
    after.restore(before.snapshot())
    plant.events = []
    return records + after.feed(carry_on(plant).events) + after.finish()


@pytest.mark.parametrize(
    "edits",
    [
        {"rated_kw = 1000": "rated_kw = 1100"},
        {"main = { role": "centre = { role", 'engine = "main"': 'engine = "centre"'},
        {"feed": "supply_meter"},
        {"feed": "a", "spill": "b", "main = { role": "centre = { role", 'engine = "main"': 'engine = "centre"'},
        {"type =": "density_15c_kg_m3 = 860\ntype ="},
        {"address = 1,": "address = 1, density_kg_m3 = 860,"},
    ],
    ids=["rating", "engine", "meter", "every name", "density", "meter's density"],
)
def test_a_pending_gap_is_still_recovered(config, tmp_path, edits):
    text = PLANT
    for old, new in edits.items():
        text = text.replace(old, new)
    plant = Plant().run(90).run(900, silent={"spill"})
    records = changed_over(config, config_from(text, tmp_path), plant, lambda p: p.run(100, silent={"spill"}).run(90))
    main = Account(records, "main", "centre")
    assert main.kg["recovered"] == pytest.approx(20, abs=0.01)
    assert main.total_kg == pytest.approx(plant.true_kg["main"], abs=0.005)


def test_a_meter_that_is_found_at_another_address_recovers_the_gap(config, tmp_path):
    wrong = config_from(PLANT.replace("address = 2,", "address = 9,"), tmp_path)
    plant, pipeline, records = Plant().run(90), pipeline_for(config), []
    for next_config, seconds in ((wrong, 900), (config, 90)):
        records += pipeline.feed([*plant.events, (plant.time_s * 1000 - 1, "-", "stop", "")])
        snapshot, pipeline, plant.events = pipeline.snapshot(), pipeline_for(next_config), []
        pipeline.restore(snapshot)
        plant.run(seconds)
    main = Account(records + pipeline.feed(plant.events) + pipeline.finish(), "main")
    assert main.kg["recovered"] == pytest.approx(18, abs=0.01)


def test_with_another_unit_the_old_readings_are_not_counted_from(config, tmp_path):
    in_pounds = config_from(PLANT.replace("address = 2,", 'address = 2, units = { mass_total = "lb" },'), tmp_path)
    plant = Plant().run(300).run(600, silent={"spill"})
    main = Account(changed_over(config, in_pounds, plant, lambda plant: plant.run(15)), "main")
    assert not main.kg["recovered"] and main.kg["estimated"] == pytest.approx(12, rel=0.02)


def test_an_engine_that_leaves_the_config_is_settled(config, tmp_path):
    without = config_from(PLANT.replace('gen = { role = "auxiliary", meter = "gen" }', ""), tmp_path)
    gen = Account(changed_over(config, without, Plant().run(120).run(100, silent={"gen"}), lambda p: p.run(60)), "gen")
    assert (gen.seconds["measured"], gen.seconds["missing"]) == (120, 100)
