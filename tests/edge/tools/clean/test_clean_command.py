"""`edge clean`, as a user runs it."""

import tomllib

import numpy as np
import pynmea2
import pytest

from edge.cli.main import run_command
from edge.config.load import load_config
from edge.records.times import iso_time
from edge.sim.simulation import Simulation
from tests.support.browser import chromium, visit
from tests.support.cli import edge, read_csv
from tests.support.signals import rms

START_S = 1_772_500_000
TRUTH = np.repeat([20.0, 300, 80], 200)
NOISY = TRUTH + np.random.default_rng(1).normal(0, 3, 600) + 500 * (np.arange(600) == 100)


def write_table(path, values, name="flow", seconds=None):
    seconds = range(len(values)) if seconds is None else seconds
    lines = [f"{iso_time(START_S + int(s))},{value:.4f}" for s, value in zip(seconds, values, strict=True)]
    path.write_text("\n".join([f"time,{name}", *lines]))
    return path


def clean(table, *options, column="flow", status=0):
    out = table.parent / "out"
    assert run_command(["clean", str(table), "--column", column, "--out", str(out), *map(str, options)]) == status
    return read_csv(out / "cleaned.csv") if status == 0 else out


def numbers(rows, name="cleaned"):
    return np.array([float(row[name] or "nan") for row in rows])


@pytest.mark.parametrize(
    ("chain", "limit"),
    [("chart,haar", 1.2), ("chart,fft", 6), ("chart,kalman", 18), ("chart,smoother", 4), ("chart,spline", 9)],
)
def test_each_chain_runs_on_a_table(tmp_path, chain, limit):
    rows = clean(write_table(tmp_path / "log.csv", NOISY), "--chain", chain)
    np.testing.assert_allclose(numbers(rows, "raw"), NOISY, atol=1e-4)
    assert rows[100]["spike"] == "1"
    assert not numbers(rows, "spike")[:100].any()
    assert numbers(rows, "spike").mean() < 0.01
    assert rms(numbers(rows) - TRUTH) < limit < rms(NOISY - TRUTH)
    assert rms(numbers(rows) - NOISY) > 1


def test_a_capture_gives_what_the_gateway_publishes(tmp_path):
    Simulation("tug", "short").write(tmp_path)
    capture, config = tmp_path / "capture.log.gz", ("--config", tmp_path / "vessel.toml")
    edge("clean", capture, "--column", "port_fuel_kg_h", *config, "--out", tmp_path / "tried")
    edge("replay", capture, *config, "--out", tmp_path / "replayed")
    tried, published = read_csv(tmp_path / "tried/cleaned.csv"), read_csv(tmp_path / "replayed/samples.csv")
    assert [row["time"] for row in tried] == [row["time"] for row in published]
    assert (
        rms(numbers(tried) - numbers(published, "port_fuel_kg_h"))
        < 0.2
        < 2
        < rms(numbers(tried) - numbers(tried, "raw"))
    )


def test_a_slow_log_is_held_between_its_sentences_as_on_the_gateway(tmp_path, capsys):
    depths = np.random.default_rng(4).normal(12, 0.3, 200) + 40 * (np.arange(200) == 120)
    sentences = (pynmea2.DPT("SD", "DPT", (f"{depth:.1f}", "0.0")) for depth in depths)
    log = tmp_path / "sounder.log"
    log.write_text("".join(f"{iso_time(START_S + 2 * n)} {sentence}\n" for n, sentence in enumerate(sentences)))
    tried = clean(log, column="depth_m")
    assert capsys.readouterr().out.startswith("[cleaning")
    assert run_command(["replay", str(log), "--out", str(tmp_path / "replayed")]) == 0
    published = read_csv(tmp_path / "replayed/samples.csv")
    np.testing.assert_allclose(numbers(tried)[:-3], numbers(published, "depth_m")[:-3], atol=0.051)


def test_the_fitted_kalman_config_loads_and_repeats_the_trial(tmp_path, capsys):
    rng = np.random.default_rng(2)
    table = write_table(tmp_path / "log.csv", 8 + rng.normal(0, 0.02, 600).cumsum() + rng.normal(0, 0.1, 600), "sog_kn")
    fitted = clean(table, "--fit-kalman", "--set", "chart.sigmas=3.5", column="sog_kn")
    config = tmp_path / "vessel.toml"
    config.write_text('vessel.id = "a"\n' + capsys.readouterr().out)
    chain = load_config(config).cleaning.chain_of("sog_kn")
    assert (chain.chain, chain.chart.sigmas) == (("chart", "kalman"), 3.5)
    assert chain.noise == pytest.approx(0.1, rel=0.2)
    assert chain.kalman.drift == pytest.approx(0.02, rel=0.4)
    assert clean(table, "--config", config, column="sog_kn") == fitted


def test_newest_first_gives_the_same_and_a_pause_is_a_gap(tmp_path):
    seconds = np.arange(600) + 3_600 * (np.arange(600) >= 300)
    forward = clean(write_table(tmp_path / "log.csv", NOISY, seconds=seconds))
    assert clean(write_table(tmp_path / "log.csv", NOISY[::-1], seconds=seconds[::-1])) == forward[::-1]
    assert clean(tmp_path / "log.csv", "--to", iso_time(START_S + 300))[::-1][:290] == forward[:290]
    after_pause = clean(write_table(tmp_path / "log.csv", NOISY, seconds=seconds), "--chain", "kalman")[300]
    assert after_pause["cleaned"] == after_pause["raw"]


@pytest.mark.parametrize("chain", ["chart,haar", "spline"])
@pytest.mark.parametrize("centre", [0, 180])
def test_an_angle_is_smoothed_across_its_wrap_and_keeps_its_range(tmp_path, chain, centre):
    angles = (np.random.default_rng(3).normal(centre, 4, 300) + centre) % 360 - centre
    cleaned = numbers(clean(write_table(tmp_path / "log.csv", angles), "--angle", "--chain", chain))
    assert rms((cleaned - centre + 180) % 360 - 180) < 2
    assert -centre <= cleaned.min() < cleaned.max() <= 360 - centre


def test_a_table_with_no_times_and_an_empty_cell(tmp_path):
    table = tmp_path / "log.csv"
    table.write_text("n;Flow\n1;1,5\n2;\n3;2,5\n")
    assert [(row["row"], row["cleaned"]) for row in clean(table)] == [("1", "1.5"), ("2", ""), ("3", "2.5")]


def test_the_page_draws_its_charts_offline_and_a_name_stays_text(tmp_path, capsys):
    name = "<img src=x> flow"
    clean(write_table(tmp_path / "log.csv", NOISY, name), column=name)
    assert list(tomllib.loads(capsys.readouterr().out)["cleaning"]["channels"]) == [name]
    with chromium() as browser, visit(browser, (tmp_path / "out/cleaned.html").as_uri()) as page:
        page.wait_for_function("document.querySelectorAll('.scatterlayer .js-line').length >= 6")
        assert page.locator("h1").inner_text() == f"Cleaning {name}"
        assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--column", "flwo"], "Did you mean 'flow'"),
        (["--chain", "kalmann"], "Did you mean 'kalman'"),
        (["--chain", "spline,haar"], "and last"),
        (["--set", "haar.level=3"], "Did you mean 'levels'"),
        (["--set", "haar"], "KEY=NUMBER"),
        (["--set", "fft.sigmas=2"], "not in `chain`"),
        (["--from", "2030-01-01"], "no values between"),
        (["--chain", "haar", "--fit-kalman"], "needs kalman"),
        (["--fit-kalman"], "changes only 0 times"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, capsys, options, message):
    out = clean(write_table(tmp_path / "log.csv", np.ones(50)), *options, status=2)
    assert message in capsys.readouterr().err
    assert not out.exists()
