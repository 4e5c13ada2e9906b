"""The workboat, whose engines report on CAN, through the gateway's own decoders and account."""

import pytest

from edge.errors import UserError
from edge.sim import frames
from edge.sim.can_devices import RUN_ON_S
from edge.sim.live import LiveSim
from edge.sim.simulation import START_S, Simulation
from tests.support.frames import rows_of
from tests.support.gateway import ANY_DISPLAY_PORT, Service, is_all_well, replayed, stored
from tests.support.mishaps import breaches, day_of, span_of


def workboat(*faults, **options):
    return Simulation("workboat", "hour", faults=faults, **options)


def test_frames_are_those_of_a_real_engine():
    """The values are from a MAN engine's documented frames. It fills more of the fields."""
    assert frames.j1939_speed(0x27, 1849) == "0CF00427#FFFFFFC839FFFFFF"
    assert frames.j1939_fuel_rate(0x27, 215) == "18FEF227#CC10FFFFFFFFFFFF"
    assert frames.j1939_total(0x27, 70_064.5) == "18FEE927#FFFFFFFF61230200"


def test_a_controller_is_heard_only_with_the_ignition_on():
    recording = list(Simulation("workboat", "short").recording())
    running_s = [second.elapsed_s for second, _ in recording if second.rpm["port"]]
    heard_s = [second.elapsed_s for second, events in recording if any(event[1] == "port_bus" for event in events)]
    assert heard_s == list(range(running_s[0], running_s[-1] + 1 + RUN_ON_S))


def test_a_sound_hour_is_reported_with_each_controller_s_bias_and_no_alert():
    simulation = workboat()
    day = day_of(simulation, 1)
    assert breaches(day) == [] and day.alerts == []
    # Until a controller has been heard, its silence is not known to be a stop.
    first_start_s = next(second.elapsed_s for second in simulation.seconds() if second.rpm["port"])
    for ecu in simulation.can_devices().ecus:
        intervals = day.fuel[ecu.fitted.engine]
        assert 0.02 <= abs(ecu.gain - 1) <= 0.05
        booked_kg = sum(each.fuel_kg for each in intervals)
        assert booked_kg == pytest.approx(ecu.gain * day.burnt_kg[ecu.fitted.engine][-1], rel=0.005)
        assert {(each.kind, each.cause) for each in intervals if span_of(each)[0] > first_start_s} == {("reported", "")}


def test_each_fault_shows_and_the_truth_stays_in_the_range():
    faults = ("ecu_silent:port@300+120", "gps_lost@500+100", "bus_cut:stbd_bus@800+120", "ecu_no_rate:gen@1200+120")
    day = day_of(workboat(*faults, "wind_failed@1600+100", "gateway_off@2200+120", "bus_cut:backbone@3150+100"), 1)
    assert breaches(day) == []
    opened = {(alert.subject, (alert.start_s - START_S) // 100) for alert in day.alerts}
    assert opened >= {("port controller", 3), ("gps", 5), ("stbd controller", 8), ("gen controller", 12), ("wind", 16)}
    assert opened >= {("gps", 32), ("gen controller", 32)}
    # Their counters ran on while nobody listened.
    for engine in ("port", "stbd"):
        (gap,) = (each for each in day.fuel[engine] if span_of(each)[0] <= 2260 < span_of(each)[1])
        assert gap.kind == "reported" and gap.fuel_kg == pytest.approx(day.true_kg(engine, *span_of(gap)), abs=0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"faults": [kind]}, "nothing that") for kind in ("silent", "bypass", "leak", "blackout", "garbled_lines")),
        ({"faults": ["swapped_sides"]}, "Use one of: .*ecu_silent"),
        ({"faults": ["bus_cut:port"]}, "Use one of: port_bus, stbd_bus, backbone"),
        ({"faults": ["mixed"]}, "for vessels with meters"),
        ({"variants": ["single-meters"]}, "cannot be single-meters"),
    ],
)
def test_what_she_is_not_fitted_for_is_refused(options, words):
    with pytest.raises(UserError, match=words):
        Simulation("workboat", "hour", **options)


@pytest.mark.parametrize("transport", ["pty", "tcp"])
def test_live_through_text_gateways_equals_its_replay(tmp_path, transport):
    with (
        LiveSim(workboat(), tmp_path, transport=transport, begin_s=400, extra_config=ANY_DISPLAY_PORT) as live,
        Service(live.config_path) as service,
    ):
        began_s = service.until(is_all_well).time_s
        service.until(lambda status: status.time_s >= began_s + 3)
        service.stop()
    records = stored(live.config_path)
    rows = rows_of(records)
    assert rows == rows_of(replayed(live.config_path))
    for name in ("port_reported_l_h", "stbd_reported_l_h", "gen_reported_l_h", "port_rpm", "sog_kn"):
        assert any((row.get(name) or 0) > 1 for row in rows.values()), name
