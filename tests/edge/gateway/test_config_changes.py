"""A change of config, by reload or by restart, with a kill at each step. Nothing may be lost or misread."""

import shutil
from itertools import pairwise

import pytest

from edge.outbox.outbox import Outbox
from edge.records.types import Fuel, Seconds
from tests.support.frames import rtu
from tests.support.gateway import replayed, stored
from tests.support.installs import FIRST_S, booked_kg, install, start, true_kg, voyage, without_gps
from tests.support.release import STORED
from tests.support.shipping import content

SILENT_S, CHANGE_S, HEARD_S, END_S = 70, 157, 190, 260
CHANGES = {
    "engine renamed": {"engines.stbd]": "engines.starboard]", 'engine = "stbd"': 'engine = "starboard"'},
    "meter renamed": {"stbd_return": "stbd_back"},
    "density": {"address = 4\n": "address = 4\ndensity_kg_m3 = 845\n", '"MGO"': '"MGO"\ndensity_15c_kg_m3 = 845'},
    "address": {"address = 4\n": "address = 14\n"},
}
POUNDS = {'mass_flow = "kg/h"': 'mass_flow = "lb/h"', 'mass_total = "kg"': 'mass_total = "lb"'}


class Killed(Exception):
    pass


def edit(config, replacements):
    text = config.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    config.write_text(text)


def with_silent_meter(new_address):
    """The starboard return meter is silent for two minutes, and comes back at `new_address`."""

    def heard(at_s, event):
        time_ms, port, kind, frame = event
        if port != "fuel" or not frame.startswith("04") or at_s < SILENT_S:
            return [event]
        return (
            [(time_ms, port, kind, rtu(bytes([new_address]) + bytes.fromhex(frame[2:-4])))] if at_s >= HEARD_S else []
        )

    seconds = enumerate(voyage()[:END_S])
    return [(second, [each for event in events for each in heard(at_s, event)]) for at_s, (second, events) in seconds]


def hear_and_die_before_the_commit(gateway, recording, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Outbox, "commit", die)
        gateway.hear(recording)
    gateway.crash()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "steps",
    [
        "reload",
        "reload, kill before the commit",
        "reload, kill",
        "stop",
        "stop, kill",
        "kill",
        "kill, kill before the commit",
    ],
)
def test_pending_fuel_survives(tmp_path, monkeypatch, change, steps):
    config, recording = install(tmp_path), with_silent_meter(14 if change == "address" else 4)
    how, _, then = steps.partition(", ")
    gateway = start(config, synchronised=True)
    gateway.hear(recording[:150], step_s=10)
    gateway.hear(recording[150:CHANGE_S])
    edit(config, CHANGES[change])
    if how == "reload":
        gateway.wants_reload = True
    else:
        gateway.stop() if how == "stop" else gateway.crash()
        gateway = start(config, CHANGE_S, synchronised=True)
    at_s = CHANGE_S + 1
    if then == "kill before the commit":
        gateway._journal._committed_ms = -(10**6)  # one is due
        hear_and_die_before_the_commit(gateway, recording[CHANGE_S:at_s], monkeypatch)
    else:
        gateway.hear(recording[CHANGE_S : (at_s := at_s + 2)])
        if then:
            gateway.crash()
    if then:
        gateway = start(config, at_s, synchronised=True)
    gateway.hear(recording[at_s:], step_s=10)
    assert not gateway.status.problems
    gateway.stop()

    records = stored(config)
    assert content(records) == content(replayed(config))
    # The second in which a gateway starts again counts with the next.
    assert {time_s - FIRST_S for time_s, _ in content(records)[0]} | {CHANGE_S, at_s} == set(range(END_S))
    fuel = [record for record in records if isinstance(record, Fuel) and record.engine in ("stbd", "starboard")]
    fuel.sort(key=lambda record: record.start_s)
    assert all(before.end_s == after.start_s for before, after in pairwise(fuel))
    assert {record.kind for record in fuel} == {"measured", "recovered"} and fuel[-1].end_s > FIRST_S + HEARD_S
    assert booked_kg(fuel) == pytest.approx(true_kg(0, fuel[-1].end_s - FIRST_S, ["stbd"]), rel=0.02)


@pytest.mark.parametrize("how", ["edit after a kill", "reload and kill", "reload and kill with no clock yet"])
def test_each_reading_is_read_in_the_unit_of_its_own_time(tmp_path, monkeypatch, how):
    config, has_clock = install(tmp_path), "no clock" not in how
    recording = voyage() if has_clock else without_gps(voyage()[:80])
    gateway = start(config, synchronised=has_clock)
    gateway.hear(recording[:59])
    edit(config, POUNDS)
    gateway.wants_reload = how != "edit after a kill"
    if how == "reload and kill":
        hear_and_die_before_the_commit(gateway, recording[59:60], monkeypatch)
    else:
        gateway.hear(recording[59:60])
        gateway.crash()
    gateway = start(config, 60, synchronised=True)
    gateway.hear(recording[60:80])
    gateway.stop()

    records = stored(config)
    assert content(records) == content(replayed(config))
    shares = {
        time_s - FIRST_S: kg_h / voyage()[time_s - FIRST_S][0].fuel_kg_h["stbd"]
        for record in records
        if isinstance(record, Seconds) and "stbd_fuel_kg_h" in record.values
        for time_s, kg_h in zip(record.time_s.tolist(), record.values["stbd_fuel_kg_h"], strict=True)
    }
    assert [shares[at_s] for at_s in range(45, 59)] == pytest.approx([1] * 14, abs=0.2)
    assert [shares[at_s] for at_s in range(70, 79)] == pytest.approx([0.4536] * 9, abs=0.1)


def test_a_kill_and_then_the_removal_of_the_model_lose_nothing(tmp_path):
    config = install(tmp_path, '[model]\npath = "fuel.onnx"\n')
    shutil.copy(STORED / "gateway/fuel.onnx", tmp_path)
    gateway = start(config, synchronised=True)
    gateway.hear(voyage()[:57])
    gateway.crash()
    (tmp_path / "fuel.onnx").unlink()
    edit(config, {'path = "fuel.onnx"': ""})
    gateway = start(config, 60, synchronised=True)
    gateway.hear(voyage()[60:130], step_s=10)
    assert not gateway.status.problems and gateway.status.core.model_id.startswith("day-one")
    gateway.stop()
    records = stored(config)
    assert [time_s - FIRST_S for time_s, _ in content(records)[0]] == [*range(57), *range(60, 130)]
    assert booked_kg(records) == pytest.approx(true_kg(0, 130), rel=0.02)
