import csv
import json
from datetime import UTC
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from edge.advice.speed_loss import weekly_speed_loss
from edge.cli.main import run_command
from edge.errors import UserError
from edge.pipeline.state import pack, unpack
from edge.pipeline.voyage.activity import TRANSIT
from edge.pipeline.voyage.speed_advice import AdviseState
from edge.records.channels import ACTIVITIES
from edge.records.times import iso_time
from models.hull.particulars import estimate_hull
from models.hull.power import speed_at_power_kn
from tests.support.cli import read_csv
from tests.support.core import adviser_for
from tests.support.transits import advised, config_of, minutes_of, rows_of, sailed

HOURS = 400


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(name, columns):
    columns = dict(columns)
    times = [iso_time(time_s) for time_s in columns.pop("time_s").tolist()]
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([["time", *columns], *zip(times, *columns.values(), strict=True)])


def train(options, target="stw_kn"):
    assert run_command(["train", *options.split(), "--target", target, "--out", "out"]) == 0
    return {name: each["mae"] for name, each in json.loads(Path("out/metrics.json").read_text())["scores"].items()}


def predict(model, table):
    assert run_command(["predict", model, table, "--out", "predicted.csv"]) == 0
    return np.array([float(row["expected"] or "nan") for row in read_csv(Path("predicted.csv"))])


def coaster(name, length_m, beam_m=None):
    """A ship that obeys the physics at an efficiency of 0.6, but for a loss in beam winds that it does not know of."""
    random, beam_m = np.random.default_rng(length_m), beam_m or length_m / 6
    draft_m, rated_kw = beam_m / 2.6, length_m**2 / 4
    main = {"length_m": length_m, "beam_m": beam_m, "draft_m": draft_m}
    main["displacement_t"] = 0.68 * length_m * beam_m * draft_m
    shaft = f'[shafts.{name}]\nsource = "S0"\nrated_kw = {rated_kw}\nrated_rpm = 200\n'
    particulars = "".join(f"{key} = {value}\n" for key, value in main.items())
    Path(f"{name}.toml").write_text(f'[vessel]\nid = "{name}"\n{shaft}[hull]\n{particulars}')
    rpm, wind_ms, from_deg, heading_deg, share = random.uniform(
        (110, 0, 0, 0, 0.7), (200, 14, 360, 360, 1), (HOURS, 5)
    ).T
    wind = wind_ms * np.exp(1j * np.radians(from_deg - heading_deg))
    hull, power_kw = estimate_hull(**main, propulsive_efficiency=0.6), 0.9 * rated_kw * (rpm / 200) ** 3
    stw_kn = speed_at_power_kn(hull, power_kw, wind.real, wind.imag, 0.0, share * draft_m)
    columns = {"time_s": 1_800_000_000 + 3600 * np.arange(HOURS), f"{name}_rpm": rpm, "draft_m": share * draft_m}
    columns |= {"wind_true_speed_ms": wind_ms, "wind_true_dir_deg": from_deg, "heading_deg": heading_deg}
    columns["stw_kn"] = stw_kn * (1 - 0.0006 * wind.imag**2) + random.normal(0, 0.03, HOURS)
    write_table(f"{name}.csv", columns)
    return columns


def test_the_hybrid_beats_physics_which_beats_proportion_and_the_file_agrees():
    columns = coaster("a", 80)
    mae = train("a.csv --config a.toml")
    assert 2 * mae["hybrid"] < mae["physics alone"] < mae["in proportion to rpm"]
    columns["a_rpm"][0], columns["wind_true_speed_ms"][1], columns["wind_true_speed_ms"][2] = 0, 40, np.nan
    write_table("later.csv", columns)
    expected_kn = predict("out/model.onnx", "later.csv")
    assert np.isnan(expected_kn[:3]).all()
    assert np.abs(expected_kn - columns["stw_kn"])[3:].mean() < 0.08


def test_the_last_fifth_takes_no_part_in_its_own_score():
    columns = coaster("a", 80)
    columns["stw_kn"][HOURS * 4 // 5 :] -= 1
    write_table("a.csv", columns)
    assert train("a.csv --config a.toml")["hybrid"] == pytest.approx(1, abs=0.05)


def test_speed_over_ground_takes_in_the_current():
    columns = coaster("a", 80)
    current_kn, to_deg = np.random.default_rng(0).uniform(0, (2, 360), (HOURS, 2)).T
    sog_kn = columns.pop("stw_kn") + current_kn * np.cos(np.radians(to_deg - columns["heading_deg"]))
    write_table("a.csv", columns | {"sog_kn": sog_kn, "current_speed_kn": current_kn, "current_dir_deg": to_deg})
    assert train("a.csv --config a.toml", "sog_kn")["hybrid"] < 0.12
    assert np.abs(predict("out/model.onnx", "a.csv") - sog_kn).mean() < 0.1


def test_a_fleet_is_scored_on_ships_left_out_and_serves_a_newcomer(capsys):
    ships = {name: coaster(name, length_m) for name, length_m in (("a", 60), ("b", 90), ("c", 120), ("new", 75))}
    fleet = "a.csv b.csv c.csv --fleet a.toml --fleet b.toml --fleet c.toml"
    mae = train(f"{fleet} --config new.toml")
    assert 2 * mae["hybrid"] < mae["physics alone"] and "Scored on ships left out" in capsys.readouterr().err
    for model, name in (("model", "new"), ("b", "b")):
        assert np.nanmean(np.abs(predict(f"out/{model}.onnx", f"{name}.csv") - ships[name]["stw_kn"])) < 0.12
    # Nothing in the other ships could foretell that one is slow.
    write_table("b.csv", ships["b"] | {"stw_kn": ships["b"]["stw_kn"] - 1})
    train(fleet)
    assert json.loads(Path("out/metrics.json").read_text())["vessels"]["b"]["scores"]["hybrid"]["mae"] > 0.9
    coaster("tubby", 40, 13)
    assert run_command(["train", *fleet.split(), "--config", "tubby.toml", "--target", "stw_kn", "--out", "out"]) == 2
    assert "length over beam is 3.08" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("a.csv --fleet a.toml", "at least 3 ships"),
        ("a.csv a.csv a.csv --fleet a.toml --fleet a.toml --fleet a.toml", "'a' is taken"),
        ("a.csv --input stw_kn", "give the answer away"),
        ("a.csv --input draft_m", "needs a shaft speed"),
        ("idle.csv", "needs a shaft speed"),
    ],
)
def test_refusals(capsys, options, message):
    write_table("idle.csv", coaster("a", 80) | {"stw_kn": np.zeros(HOURS)})
    assert run_command(["train", *options.split(), "--target", "stw_kn", "--out", "out"]) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_aboard_a_tug_it_shows_a_fouled_hull_and_is_the_same_in_any_split(tmp_path, capsys):
    columns = sailed("day")
    write_table("day.csv", columns | {"activity": [ACTIVITIES[int(index)] for index in columns["activity"]]})
    config_of(tmp_path, "[hull]\nlength_m = 30\nbeam_m = 11\ndraft_m = 3.5")
    assert train("day.csv --config vessel.toml")["hybrid"] < 0.3
    assert "outside the range of Holtrop's method" in capsys.readouterr().err

    config, minutes = config_of(tmp_path, '[advice]\nspeed_model = "out/model.onnx"'), []
    for week, share in enumerate((1.0, 0.95)):
        columns = sailed(later_s=week * 7 * 86_400)
        columns["stw_kn"] *= share
        whole = advised(adviser_for(config), columns)
        minutes += minutes_of(whole)
    clean, fouled = weekly_speed_loss(minutes, UTC)
    assert (clean.loss_pct, fouled.loss_pct) == pytest.approx((0, 5), abs=1.5)
    assert np.isnan(whole.value("expected_stw_kn")[columns["activity"] != TRANSIT]).all()

    adviser, parts = adviser_for(config), []
    for start, end in pairwise([0, *range(400, 430), *range(437, 2000, 97)]):
        adviser.state = unpack(pack(adviser.state), AdviseState)
        adviser.process(rows := rows_of(columns, slice(start, end)))
        parts.append(rows.value("expected_stw_kn"))
    assert np.isfinite(parts[5]).all()
    np.testing.assert_array_equal(np.concatenate(parts), whole.value("expected_stw_kn")[:end])
    with pytest.raises(UserError, match=r"advice\.speed_model.*needs (port|stbd)_rpm"):
        adviser_for(config_of(tmp_path, '[advice]\nspeed_model = "out/model.onnx"', "double-ender"))
