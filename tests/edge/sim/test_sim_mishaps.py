"""The faults that are not part of "all", the variants and the mixtures."""

import hashlib
import struct
from functools import cache
from itertools import groupby, pairwise
from statistics import median

import pytest

from edge.config.load import load_config
from edge.errors import UserError
from edge.gateway.clock import Clock
from edge.gateway.dates import ClockMemory
from edge.sim.craft import CRAFT
from edge.sim.faults import KINDS, REBOOTING, parse_fault
from edge.sim.live import LiveSim
from edge.sim.simulation import START_S, Simulation
from edge.sim.unknowable import LEFT_OUT, why_unknowable
from edge.sim.variants import VARIANTS
from edge.system.host import HostTime
from tests.support.cli import edge
from tests.support.mishaps import METERED

SPAN = range(200, 260)
WHEN = "@200+60"


def tug(*faults, variants=(), duration_s=300):
    return Simulation("tug", "short", duration_s=duration_s, faults=faults, variants=variants)


@cache
def events(*faults, variants=()):
    return list(tug(*faults, variants=variants).events())


def krohne(faults, request, read, address=1):
    """What port_supply, or at address 2 port_return, answered in each second."""
    bus = [event for event in events(*faults) if event[1] == "fuel" and event[3].startswith(f"{address:02x}")]
    return {
        asked[0] // 1000 - START_S: read(bytes.fromhex(answer[3])[3:-2])
        for asked, answer in pairwise(bus)
        if asked[2] == "tx" and asked[3][2:].startswith(request) and answer[2] == "rx"
    }


@cache
def flows(*faults, address=1):
    return krohne(faults, "047534", lambda data: 3600 * struct.unpack_from(">f", data)[0], address)


@cache
def densities(*faults):
    return krohne(faults, "047534", lambda data: struct.unpack_from(">f", data, 8)[0])


@cache
def totals(*faults, address=1):
    return krohne(faults, "039e38", lambda data: struct.unpack(">f", data)[0], address)


def counted_share(*faults, address=1):
    """Of what a sound meter counts in the span."""
    faulty, sound = totals(*faults, address=address), totals(address=address)
    return (faulty[270] - faulty[190] - (sound[270] - sound[190])) / (sound[260] - sound[200]) + 1


@cache
def speeds(*faults, variants=()):
    heard = (event for event in events(*faults, variants=variants) if event[3][:6] + event[3][8:11] == "$ERRPM,2,")
    return {event[0] // 1000 - START_S: float(event[3].split(",")[3]) for event in heard}


def test_the_released_faults_give_the_released_voyage():
    faults = ["all", "frozen:gen@100+100", "zero_offset:gen"]
    simulation = Simulation("tug", "short", seed=3, duration_s=400, faults=faults)
    recorded = simulation.config_text + repr(list(simulation.events()))
    assert hashlib.sha256(recorded.encode()).hexdigest()[:16] == "9f50367ff7a04f31"


@pytest.mark.parametrize(
    ("fault", "flow_share", "count_share", "density_share"),
    [
        (f"bypass:port_supply{WHEN}", 0, 0, 1),
        (f"bypass:port{WHEN}=0.25", 0.75, 0.75, 1),
        (f"air:port_supply{WHEN}=0.2", 0.8, 0.8, 0.8),
        (f"air_warning:port_supply{WHEN}", 0.7, 0.7, 0.7),
        (f"backwards:port_supply{WHEN}", -1, -1, 1),
        (f"total_wrong_unit:port_supply{WHEN}=2", 1, 2, 1),
        (f"calibration:port_supply{WHEN}=-5", 0.95, 0.95, 1),
        (f"zeros:port_supply{WHEN}", 0, 1, 0),
    ],
)
def test_a_meter_reads_and_counts_a_share_of_its_flow(fault, flow_share, count_share, density_share):
    assert flows(fault)[230] / flows()[230] == pytest.approx(flow_share)
    assert densities(fault)[230] / densities()[230] == pytest.approx(density_share)
    assert counted_share(fault) == pytest.approx(count_share, abs=0.01)
    assert [flows(fault)[s] for s in (199, 260)] == [flows()[s] for s in (199, 260)]


def test_an_engines_name_stands_for_both_its_meters():
    assert counted_share(f"bypass:port{WHEN}", address=2) == pytest.approx(0, abs=0.01)
    assert counted_share(f"bypass:port_supply{WHEN}", address=2) == 1


def test_only_air_with_a_warning_sets_the_status():
    def warned(kind):
        status = krohne([f"{kind}:port_supply{WHEN}"], "047724", lambda data: data[4:6])
        return [s for s, word in status.items() if word == b"\x00\x20"]

    assert (warned("air"), warned("air_warning")) == ([], list(SPAN))


def test_a_frozen_meter_stops_its_counter_or_counts_the_held_flow():
    held, runs = "frozen_total_held:port_supply@100+160", "frozen_total_runs:port_supply@100+160"
    for fault in (held, runs):
        assert len({(flows(fault)[s], densities(fault)[s]) for s in range(99, 260)}) == 1
    assert totals(held)[250] == totals(held)[110]
    assert totals(runs)[250] - totals(runs)[110] == pytest.approx(flows()[99] * 140 / 3600, abs=0.03)
    assert flows()[230] > 1.2 * flows()[99]


def test_an_unpowered_or_replaced_meter_neither_answers_nor_counts():
    unpowered, replaced = f"unpowered:port_supply{WHEN}", f"replaced:port_supply{WHEN}=-500"
    assert set(flows(unpowered)) == set(flows(replaced)) == set(range(300)) - set(SPAN)
    assert counted_share(unpowered) == pytest.approx(0, abs=0.01)
    assert totals(replaced)[270] - totals(unpowered)[270] == pytest.approx(-500, abs=0.02)


def test_one_reading_of_the_totaliser_is_false():
    for fault, false_kg in (("total_wild:port_supply@210=70", totals()[210] + 70), ("total_zero:port_supply@205", 0)):
        assert {s: kg for s, kg in totals(fault).items() if kg != totals()[s]} == {
            210: pytest.approx(false_kg, abs=0.2)
        }


def test_a_flow_that_is_not_available_is_all_ones():
    fault = f"flow_not_available:port_supply{WHEN}"
    words = krohne([fault], "047534", lambda data: data[:4])
    assert [s for s, word in words.items() if word == b"\xff" * 4] == list(SPAN)
    assert totals(fault) == totals() and densities(fault) == densities()


def test_meters_on_the_engines_supply_answer_only_while_it_runs():
    assert set(flows("engine_powered:port")) == {s.elapsed_s for s in tug().seconds() if s.rpm["port"]} != set(flows())


def test_a_leak_is_true_fuel_and_passes_only_the_supply_meter():
    leak = f"leak:port{WHEN}=36"
    assert tug(leak).truth().fuel_kg["port"] - tug().truth().fuel_kg["port"] == pytest.approx(0.6)
    assert totals(leak)[270] - totals()[270] == pytest.approx(0.6, abs=0.02)
    assert totals(leak, address=2) == totals(address=2)


@pytest.mark.parametrize(("kind", "burn_kg_h", "engine_rpm"), [("declutched", 10.5, 490), ("fire_pump", 168, 1440)])
def test_out_of_gear_the_shaft_stops_and_the_engine_does_not(kind, burn_kg_h, engine_rpm):
    fault, middle = f"{kind}:port{WHEN}", range(220, 240)
    assert {speeds(fault)[s] for s in middle} == {0}
    assert median(speeds(fault, variants=("engine-speed",))[s] for s in middle) == pytest.approx(engine_rpm, rel=0.02)
    assert list(tug(fault).seconds())[230].fuel_kg_h["port"] == pytest.approx(burn_kg_h, rel=0.01)
    assert median(flows(fault)[s] - flows(fault, address=2)[s] for s in middle) == pytest.approx(burn_kg_h, abs=4)


def test_a_tachometer_is_silent_or_says_zero():
    assert set(speeds(f"rpm_silent:port{WHEN}")) == set(range(300)) - set(SPAN)
    assert [s for s, rpm in speeds(f"rpm_zero:port{WHEN}").items() if rpm != speeds()[s]] == list(SPAN)


def test_in_a_blackout_the_meters_count_only_from_their_own_boot():
    assert counted_share(f"gateway_off{WHEN}") == 1
    assert counted_share(f"blackout{WHEN}=15") == pytest.approx(0.25, abs=0.01)
    assert set(flows(f"blackout{WHEN}=15")) == set(range(300)) - set(SPAN)


class Host(HostTime):
    """A machine with a hardware clock and no network time, whose elapsed time is the true time."""

    def __init__(self, now_ms, error_ms):
        self.now_ms, self._error_ms = now_ms, error_ms

    def elapsed_ms(self):
        return self.now_ms

    def system_ms(self):
        return self.now_ms + self._error_ms

    def has_working_rtc(self):
        return True

    def is_synchronised(self):
        return False


@pytest.mark.parametrize(
    ("fault", "boot_s", "error_s", "sources"),
    [
        ("gateway_off@30+60", 90, 0, ["gps"]),
        ("clock_ahead@30+90=500", 60, 500, ["gps"]),
        ("clock_ahead@30+600=500", 230, 500, ["system", "gps"]),
        ("clock_behind@30+600=50", 230, -50, ["system", "gps"]),
        ("clock_behind@30+600=5000", 230, -5000, ["system", "gps"]),
    ],
)
def test_a_boot_is_recorded_as_the_real_gateways_clock_would(fault, boot_s, error_s, sources):
    recording = list(Simulation("launch", "short", duration_s=660, faults=[fault]).recording())
    last_ms = max(event[0] for _, heard in recording[:boot_s] for event in heard)
    host = Host(1000 * (START_S + boot_s), 1000 * error_s)
    clock = Clock(host, host.now_ms, last_ms, ClockMemory())
    real = [clock.boot("")]
    for second, heard in recording[boot_s:]:
        host.now_ms = 1000 * second.time_s + 999
        real += clock.stamp([(1000 * second.time_s, *event[1:]) for event in heard if event[2] == "nmea"], host.now_ms)
    real = [event for event in real if event[2] in ("boot", "clock")]
    ours = [event for _, heard in recording for event in heard if event[1] == "-"]
    assert [event[0] for event in ours] == pytest.approx([event[0] for event in real], abs=1000)
    # The simulator leaves out the two minutes for which a real gateway tries a GPS that nothing confirms.
    assert [event[3] for event in ours[1:]] == [event[3].removesuffix("-unproven") for event in real[1:]]
    assert [event[3].split()[1] for event in ours[1:]] == sources


@pytest.mark.parametrize("vessel", METERED)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_has_a_valid_config(tmp_path, vessel, variant):
    simulation = Simulation(vessel, "hour", duration_s=5, variants=[variant])
    simulation.write(tmp_path / "day")
    config = load_config(tmp_path / "day/vessel.toml")
    assert list(config.consumers) == CRAFT[vessel].engines
    assert {
        "no-tachometer": not config.shafts and not any("RPM" in event[3] for event in simulation.events()),
        "engine-speed": {(s.source[0], round(s.rated_rpm)) for s in config.shafts.values()} == {("E", 1800)},
        "single-meters": list(config.meters) == list(config.engines),
        "no-totalisers": not any("mass_total" in profile.registers for profile in config.profiles.values()),
        "rated-engines": all(engine.rated_kw for engine in config.engines.values()),
    }.get(variant, simulation.config_text == Simulation(vessel).config_text)


def test_thirst_changes_only_the_main_engines_burn():
    usual, thirsty = (tug(variants=variants).truth().fuel_kg for variants in ([], ["thirsty"]))
    assert (thirsty["port"], thirsty["gen"]) == pytest.approx((1.2 * usual["port"], usual["gen"]))


def test_the_hour_holds_a_whole_job():
    activities = [name for name, _ in groupby(second.activity for second in Simulation("tug", "hour").seconds())]
    assert activities[:8] == ["berth", "idle", "transit", "idle", "assist", "transit", "idle", "berth"]


def test_a_mixture_is_fixed_by_the_seed_and_can_be_given_again_as_text():
    mixtures = [Simulation("tug", "hour", seed=seed, duration_s=700, faults=["mixed"]).faults for seed in range(40)]
    assert Simulation("tug", "hour", seed=7, duration_s=700, faults=["mixed"]).faults == mixtures[7]
    assert [] in mixtures and len({fault.kind for faults in mixtures for fault in faults}) > len(KINDS) / 2
    for faults in mixtures:
        assert Simulation("tug", "hour", duration_s=700, faults=[fault.text for fault in faults]).faults == faults


@pytest.mark.parametrize(
    ("reason", "variant", "left_out", "left_in"),
    [
        ("the day begins", "thirsty", "gateway_off@1400+200", "gateway_off@1300+100"),
        ("a bypass only", "thirsty", "bypass:port@200+100=0.2", "bypass:port_supply@200+100=0.2"),
        ("a meter that reads low", "thirsty", "bypass:gen@200+100", "bypass:port@200+100"),
        ("a meter that reads low", "no-tachometer", "frozen_total_held:port@9+300", "frozen_total_held:port@200+300"),
        ("a leak", "thirsty", "leak:port@200+99 unpowered:port@200+99", "leak:port@200+99 silent:port_supply@200+99"),
        ("an engine's", "engine-speed", "rpm_zero@210+99 air@200+200", "rpm_zero@150+199 air@200+200"),
        ("counters", "thirsty", "blackout@200+100=80", "blackout@200+100=10"),
        ("counters", "thirsty", "blackout@40+1400=5", "gateway_off@40+1400"),
    ],
)
def test_what_no_instrument_could_know_is_told_from_its_neighbour(reason, variant, left_out, left_in):
    def why(faults):
        simulation = tug(*faults.split(), variants=[variant], duration_s=1500)
        return why_unknowable(simulation.craft, simulation.faults, list(simulation.seconds()))

    assert why(left_out) == next(each for each in LEFT_OUT if each.startswith(reason))
    assert why(left_in) == ""


def test_a_size_is_read_with_or_without_a_time():
    assert [parse_fault(text).size for text in ("leak=2.5", "replaced:gen@5+9=-1e3", "leak@5")] == [2.5, -1000, None]


@pytest.mark.parametrize(
    ("fault", "variants", "message"),
    [
        ("bypass=half", [], "size is a number"),
        ("bypass=nan", [], "size is a number"),
        ("bypass=0.5@10", [], "comes last"),
        ("bypass=50", [], "from 0 to 1"),
        ("gps_lost=3", [], "takes no size"),
        ("air_warning:gen", [], "Use one of: port_supply, port_return"),
        ("total_wild", ["no-totalisers"], "has nothing"),
        ("rpm_zero", ["no-tachometer"], "has nothing"),
        ("silent", ["thirsty", "frugal"], "cannot be both"),
        ("mixed", [], "at least 10 minutes"),
    ],
)
def test_what_cannot_be_played_is_refused(fault, variants, message):
    with pytest.raises(UserError, match=message):
        tug(fault, variants=variants)


@pytest.mark.parametrize("kind", REBOOTING)
def test_live_ports_refuse_a_reboot(tmp_path, kind):
    with pytest.raises(UserError, match="Leave out --live"):
        LiveSim(tug(kind), tmp_path)


def test_the_command_says_what_it_mixed(tmp_path):
    options = ("--vessel", "launch", "--variant", "engine-speed", "--scenario", "hour", "--seed", 2, "--fault", "mixed")
    faults = Simulation("launch", "hour", seed=2, faults=["mixed"], variants=["engine-speed"]).faults
    assert faults and f"Mixed: {' '.join(f.text for f in faults)}\n" in edge("sim", "--out", tmp_path, *options).stderr
