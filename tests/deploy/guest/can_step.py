"""The workboat's example config, on SocketCAN."""

import json
import time
from itertools import pairwise
from pathlib import Path

from edge.sim.simulation import Simulation
from tests.deploy.guest.service import SHIPPED, await_status, port_states, report, start_afresh, stored_fuel

INTERFACES = "can_port can_stbd can_backbone"
BEGIN_S = 200  # her engines have just started
REOPENED_S = 10
HEARD_AGAIN_S = 130  # holds a whole minute
ALL_HEARD = dict.fromkeys(("port_bus", "stbd_bus", "backbone"), "ok")


def listen_to_engines(guest):
    bring_up_at_boot(guest)
    start_afresh(guest, guest.run(f"cat {SHIPPED}/vessels/workboat.toml"))
    await_status(guest, lambda status: port_states(status) == dict.fromkeys(ALL_HEARD, "no bus"))
    pid = guest.unit("edge", "MainPID")
    guest.run(f"for name in {INTERFACES}; do ip link add $name up type vcan; done")
    guest.write("engines.py", Path(__file__).with_name("engines.py").read_bytes())
    start_s = int(guest.run("date +%s")) - BEGIN_S
    guest.run(f"""systemd-run --unit=engines --property=StandardOutput=file:/root/sent.json \
        /opt/harbour-edge/current/bin/python /root/engines.py {start_s}""")
    await_status(guest, lambda status: port_states(status) == ALL_HEARD and status.get("clock") == "gps")
    time.sleep(20)
    since_s = int(guest.run("date +%s; ip link set can_port down"))
    await_status(guest, lambda status: port_states(status) == ALL_HEARD | {"port_bus": "no bus"})
    time.sleep(30)
    until_s = int(guest.run("ip link set can_port up; date +%s"))
    await_status(guest, lambda status: port_states(status) == ALL_HEARD)
    report(f"three vcan interfaces are heard, and one was down for {until_s - since_s} s:\n{guest.run('edge status')}")
    time.sleep(HEARD_AGAIN_S)
    assert guest.unit("edge", "MainPID") == pid
    intervals = stored_fuel(guest, "workboat-01")
    await_status(guest, lambda status: port_states(status) == ALL_HEARD)
    check_that_nothing_was_sent(guest)
    check_account(intervals, start_s, since_s, until_s)


def bring_up_at_boot(guest):
    """The shipped rule, with the emulated card in place of the first adapter."""
    guest.run(f"""
        sed '/can_backbone/s/14.0-usb-0:1:1.0", NAME="can_backbone/15.0", NAME="can_card/' \
            {SHIPPED}/udev/71-edge-can.rules >/etc/udev/rules.d/71-edge-can.rules
        sync""")
    guest.cut_power()
    guest.power_on()
    guest.await_boot()
    details = guest.run("udevadm settle; ip -details link show can_card")
    assert all(words in details for words in (",UP", "<LISTEN-ONLY>", "bitrate 250000")), details
    report("after a reboot the CAN card has its name, and is up and listen-only")


def check_that_nothing_was_sent(guest):
    """The kernel counts every frame that any program sends."""
    sent = json.loads(guest.run("systemctl stop engines; cat sent.json"))
    for name in INTERFACES.split():
        assert int(guest.run(f"cat /sys/class/net/{name}/statistics/tx_packets")) == sent[name] > 0
    report(f"the interfaces carried the simulator's {sum(sent.values())} frames, and no others")


def check_account(intervals, start_s, since_s, until_s):
    """From the interface going down. This early the fuel counter is not yet trusted, so that time may be missing."""
    simulation = Simulation("workboat", "hour", start_s=start_s)
    seconds = list(simulation.seconds())

    def true_kg(interval):
        period = seconds[interval.start_s - start_s : interval.end_s - start_s]
        return sum(second.fuel_kg_h[interval.engine] for second in period) / 3600

    for engine in simulation.craft.engines:
        account = [each for each in intervals if each.engine == engine and each.end_s > since_s]
        assert account[0].start_s <= since_s, account
        assert all(one.end_s == following.start_s for one, following in pairwise(account)), account
        low_kg, high_kg = sum(each.fuel_low_kg for each in account), sum(each.fuel_high_kg for each in account)
        assert low_kg <= sum(map(true_kg, account)) <= high_kg, account
        heard = [each for each in account if engine != "port" or each.start_s > until_s + REOPENED_S]
        assert {each.kind for each in heard} == {"reported"}, account
        booked_kg, burnt_kg = sum(each.fuel_kg for each in heard), sum(map(true_kg, heard))
        report(f"{engine}: {booked_kg:.3f} kg reported and {burnt_kg:.3f} kg burnt; {[each.kind for each in account]}")
        assert abs(booked_kg - burnt_kg) < 0.06 * burnt_kg
