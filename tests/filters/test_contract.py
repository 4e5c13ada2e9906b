"""What holds for every filter. A new one joins FILTERS."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filters.chain import Chain
from filters.chart import Chart
from filters.fft import Fft
from filters.haar import Haar
from filters.kalman import Kalman
from tests.support.signals import filtered, manoeuvres, rms, with_spikes


def guided_haar():
    haar = Haar(levels=6)
    haar.guides = {0: 1}
    return haar


FILTERS = {
    "chart": Chart,
    "chart, long": lambda: Chart(delay=5),
    "haar": Haar,
    "haar, no delay": lambda: Haar(levels=3, delay=0),
    "fft": Fft,
    "kalman": Kalman,
    "kalman, fixed": lambda: Kalman(drift=0.5),
}
CHAINS = {name: lambda make=make: Chain([make()]) for name, make in FILTERS.items()}
CHAINS["all"] = lambda: Chain([Chart(), guided_haar(), Fft(), Kalman()], delay=10)
every_filter = pytest.mark.parametrize("make", FILTERS.values(), ids=FILTERS)
LENGTH = 300


def awkward_channels(seed):
    rng = np.random.default_rng(seed)
    rpm = manoeuvres(rng, LENGTH)
    noise = rng.normal(size=(4, LENGTH))
    fuel, _ = with_spikes(rng, 2e-5 * rpm**3 + 5 * noise[0], 0.1, (20, 1e7))
    block = np.array([fuel, rpm + noise[1], noise[2].round()[::2].repeat(2), 1e-6 * noise[3]])
    block[rng.random(block.shape) < 0.02] = np.nan
    block[3, :100] = np.nan
    return block


@pytest.mark.parametrize("make", CHAINS.values(), ids=CHAINS)
@settings(max_examples=15)
@given(seed=st.integers(0, 999), cuts=st.sets(st.integers(1, LENGTH - 1), max_size=12), singly=st.integers(1, 280))
def test_any_split_gives_the_same_bits_from_the_tails_alone(make, seed, cuts, singly):
    block = awkward_channels(seed)
    whole, whole_rejected = make().process(block, 0)
    chain = make()
    for start, end in pairwise(sorted({0, LENGTH, *cuts, *range(singly, singly + 12)})):
        channels = 3 if end <= 100 else 4
        cleaned, rejected = chain.process(block[:channels, start:end], start)
        np.testing.assert_array_equal(cleaned, whole[:channels, start:end])
        np.testing.assert_array_equal(rejected, whole_rejected[:channels, start:end])
        saved, chain = chain, make()
        for old, new in zip(saved.tails, chain.tails, strict=True):
            new.samples = old.samples


@pytest.mark.parametrize("delay", [1, 2, 5])
def test_the_chart_gives_the_same_row_by_row_among_zeros_and_gaps(delay):
    block = np.random.default_rng(4).choice([0, 0, 0, np.nan, 1, 25, 26, -200, 300], (8, LENGTH))
    chain = Chain([Chart(delay=delay)])
    singly = [chain.process(block[:, at : at + 1], at)[0] for at in range(LENGTH)]
    np.testing.assert_array_equal(np.hstack(singly), Chain([Chart(delay=delay)]).process(block, 0)[0])


@every_filter
def test_a_channel_does_not_depend_on_its_neighbours_and_the_input_is_kept(make):
    block = awkward_channels(1)
    block.flags.writeable = False
    together, _ = Chain([make()]).process(block, 0)
    for channel in range(len(block)):
        np.testing.assert_array_equal(Chain([make()]).process(block[channel : channel + 1], 0)[0][0], together[channel])


@every_filter
@pytest.mark.parametrize("level", [0.0, 0.1, -1234.567])
@pytest.mark.parametrize("noise", [0.0, 3.0])
def test_flat_stays_exactly_flat(make, level, noise):
    flat = np.full(150, level)
    flat[70:73] = np.nan
    np.testing.assert_array_equal(filtered(make(), flat, noise), flat)


@every_filter
def test_a_step_comes_out_after_the_stated_delay(make):
    step = make()
    block = np.repeat([10.0, 110.0], 80)[None]
    cleaned = step.process(block, np.full(block.shape, 0.1))[0]
    assert np.isnan(cleaned[: step.delay]).all()
    assert np.argmax(cleaned > 20) == 80 + step.delay


@every_filter
@pytest.mark.parametrize("gap", [1, 40])
def test_a_gap_stays_a_gap_and_nothing_crosses_it(make, gap):
    series = np.random.default_rng(2).normal(50, 1, 200)
    series[100 : 100 + gap] = np.nan
    cleaned = filtered(make(), series, 1)
    np.testing.assert_array_equal(np.isnan(cleaned), np.isnan(series))
    np.testing.assert_array_equal(cleaned[:100], filtered(make(), series[:100], 1))
    np.testing.assert_array_equal(cleaned[100 + gap :], filtered(make(), series[100 + gap :], 1))


@pytest.mark.parametrize("make", [Haar, Fft, Kalman])
def test_smoothers_at_least_halve_white_noise_without_bias(make):
    errors = filtered(make(), np.random.default_rng(3).normal(100, 2, 4_000), 2) - 100
    assert rms(errors) < 1
    assert abs(errors.mean()) < 0.1
