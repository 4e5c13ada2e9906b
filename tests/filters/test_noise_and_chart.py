from itertools import product

import numpy as np
import pytest

from filters.chain import Chain
from filters.chart import Chart
from filters.noise import NoiseMeter
from tests.support.signals import filtered, manoeuvres, with_spikes

RNG = np.random.default_rng(7)
WHITE = RNG.normal(0, 2, 3_000)


def noise_of(series):
    return NoiseMeter().process(np.asarray(series, float)[None], 0)[0]


@pytest.mark.parametrize(
    "series",
    [
        WHITE,
        WHITE + 9 * np.arange(3_000),
        WHITE + manoeuvres(RNG, 3_000),
        with_spikes(RNG, WHITE, 0.01, (50, 5_000))[0],
        WHITE.repeat(2),
        WHITE.repeat(5),
        WHITE.round(),
        np.where(RNG.random(3_000) < 0.1, np.nan, WHITE),
    ],
    ids=["plain", "ramp", "manoeuvres", "spikes", "held 2 s", "held 5 s", "whole numbers", "gaps"],
)
def test_the_noise_is_found(series):
    assert np.median(noise_of(series)) == pytest.approx(2, rel=0.25)


def test_steps_and_spikes_on_a_flat_signal_are_not_noise():
    series = np.repeat([0.0, 300, 0, 120], 50)
    series[[20, 30, 170]] = 900
    assert not noise_of(series).any()


def test_the_estimate_follows_an_engine_that_starts():
    assert noise_of(np.append(np.zeros(200), 20 + WHITE))[213] > 1


def test_a_start_with_a_spike_in_it_is_not_noise():
    for start, at in product(range(200, 204), range(10)):
        series = np.append(np.zeros(start), 200 + WHITE[:30])
        series[start + at] += 300
        assert noise_of(series).max() < 10


@pytest.mark.parametrize("seconds", [3, 12])
def test_the_chart_keeps_a_push_at_full_power(seconds):
    series = 20 + WHITE[:200]
    series[100 : 100 + seconds] += 340
    np.testing.assert_array_equal(filtered(Chart(), series, 2), series)


def test_the_chart_keeps_the_tip_of_a_burst():
    series = np.array([20.0] * 10 + [30, 45, 66, 92, 125, 166, 110, 70, 45] + [40] * 10)
    np.testing.assert_array_equal(filtered(Chart(), series, 1), series)


@pytest.mark.parametrize("size", [-90, 90])
@pytest.mark.parametrize("slope", [-25, 25])
def test_a_spike_on_a_ramp_is_put_back_on_the_ramp(size, slope):
    ramp = slope * np.arange(30.0)
    np.testing.assert_allclose(filtered(Chart(), ramp + size * (np.arange(30) == 15), 1), ramp)


def test_a_longer_delay_rejects_a_longer_spike():
    series = np.repeat([5.0, 80, 5], [20, 4, 20])
    assert filtered(Chart(delay=3), series, 0.1).max() == 80
    assert filtered(Chart(delay=4), series, 0.1).max() == 5


def test_a_spike_does_not_discredit_the_start_of_a_ramp_before_it():
    ramp = np.append(np.full(10, 236.0), 236 - 14 * np.arange(1, 10))
    np.testing.assert_allclose(filtered(Chart(), ramp + 96 * (np.arange(19) == 12), 1), ramp)


def test_a_spike_in_the_second_reading_of_a_start_is_rejected_in_any_unit():
    series = [0.0] * 10 + [22.9, -203.2, 25.3, 24.1, 26.0]
    np.testing.assert_allclose(filtered(Chart(), series, 0)[10:], [22.9, 24, 25.3, 24.1, 26.0], atol=1)


def test_sound_readings_are_seldom_rejected():
    _, rejected = Chain([Chart(4.5)]).process(np.random.default_rng(9).normal(size=(10, 10_000)), 0)
    assert rejected.mean() < 1 / 1_000
