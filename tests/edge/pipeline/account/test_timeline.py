"""Intervals do not overlap when the clock goes to another date and comes back."""

from itertools import pairwise

import pytest

from edge.records.types import Fuel
from tests.support.frames import NOON_S, of_type, run_pipeline
from tests.support.plant import Plant

DAY_S = 86_400


def main_fuel(config, plant):
    fuel = [fuel for fuel in of_type(run_pipeline(config, plant.events), Fuel) if fuel.engine == "main"]
    fuel.sort(key=lambda each: each.start_s)
    assert all(before.end_s <= after.start_s for before, after in pairwise(fuel))
    assert sum(each.fuel_kg for each in fuel) == pytest.approx(plant.true_kg["main"], abs=0.005)
    return fuel


def laid_up(plant, days):
    plant.time_s += days * DAY_S
    return plant


def test_a_jump_back_into_booked_time_leaves_the_account_on_its_own_time(config):
    plant = laid_up(laid_up(Plant().run(300), 5).boot().run(60), 5).boot().run(600)
    fuel = main_fuel(config, plant.set_clock(-9 * DAY_S).run(700).set_clock(9 * DAY_S).run(300))
    assert fuel[-1].end_s == plant.time_s
    assert all(each.kind == "measured" for each in fuel if each.start_s > plant.time_s - 1500)


def test_back_from_a_false_date_the_time_away_is_missing_and_that_date_is_not_booked_twice(config):
    plant = Plant().run(600).set_clock(10 * DAY_S).run(900).set_clock(-10 * DAY_S).run(600)
    plant = laid_up(laid_up(plant, 5).boot().run(60), 4)
    plant.time_s = NOON_S + 10 * DAY_S
    fuel = main_fuel(config, plant.boot().run(1800))
    away = next(each for each in fuel if each.kind == "missing")
    assert away.start_s < NOON_S + 600 and 600 <= away.end_s - away.start_s <= 960


def test_a_short_run_after_a_lay_up_keeps_its_date_once_the_next_start_bears_it_out(config):
    plant = laid_up(Plant().run(300), 150).boot("system").run(600)
    fuel = main_fuel(config, laid_up(plant, 1).boot().run(300))
    first_day = [each for each in fuel if NOON_S + 150 * DAY_S <= each.start_s < each.end_s < NOON_S + 151 * DAY_S]
    assert sum(each.fuel_kg for each in first_day) == pytest.approx(12, abs=0.3)


def test_a_boot_on_tomorrows_date_does_not_take_today_from_the_true_one(config):
    plant = Plant().run(300).boot("gps", DAY_S).run(900).set_clock(-DAY_S).run(900)
    fuel = [each for each in of_type(run_pipeline(config, plant.events), Fuel) if each.engine == "main"]
    assert sum(each.fuel_kg for each in fuel) == pytest.approx(plant.true_kg["main"], abs=0.005)
    assert (fuel[-1].end_s, fuel[-1].cause) == (plant.time_s, "")


def test_fuel_that_is_squeezed_into_seconds_has_no_low_end(config):
    fuel = main_fuel(config, Plant().run(900).set_clock(-600).run(900))
    assert {each.fuel_low_kg for each in fuel if each.end_s - each.start_s == 1 and "clock" in each.notes} == {0}


@pytest.mark.parametrize("next_error_s", [0, -3600])
def test_a_long_time_off_keeps_its_start_although_the_next_run_is_never_verified(config, next_error_s):
    plant = laid_up(Plant().run(300).run(600, is_gateway_on=False), 10).boot("system").run(600)
    fuel = main_fuel(config, plant.boot("gps", next_error_s).run(300))
    assert all(before.end_s == after.start_s for before, after in pairwise(fuel))
    assert max(fuel, key=lambda each: each.end_s - each.start_s).start_s == NOON_S + 300


def test_undated_fuel_with_no_known_time_before_it_has_no_low_end(config):
    plant = Plant().boot("system", -3600).run(600).run(300, is_gateway_on=False).boot("gps", 3600).run(300)
    first = main_fuel(config, plant)[0]
    assert first.fuel_kg > 5 and first.fuel_low_kg == 0
