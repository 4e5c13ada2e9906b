"""The life of a gateway under real systemd: install, upgrade, hang, lose power, uninstall. Run by `make vm-test`.

The simulated tug sails on the host, so her meters go on counting while the guest is off. The guest is its own shore.
"""

import argparse
import time
from itertools import islice, pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from edge.config.load import load_config
from edge.formats.totals_csv import interval_row
from edge.records.times import iso_time
from edge.sim.live import LiveSim
from edge.sim.simulation import Simulation
from tests.deploy.guest.can_step import listen_to_engines
from tests.deploy.guest.sandbox_steps import start_on_last_good, use_the_sandbox
from tests.deploy.guest.service import CONFIG, FORGET, SHIPPED, await_status, report, stored_fuel
from tests.deploy.guest.vm import Guest

TUG = Path(__file__).parents[3] / "deploy/vessels/tug.toml"
SHORT_STEPS = {"can": listen_to_engines, "sandbox": use_the_sandbox, "last-good": start_on_last_good}
BEGIN_S = 1500
# The account is cut at whole seconds, and the meters are read in between. That error does not build up.
TOLERANCE_KG = 0.5
# A release that passes `edge check`, says that it is ready, and then hangs.
SPOIL_THE_WHEEL = """cp -al bundle spoilt; python3 - spoilt/wheels/harbour_edge-*.whl <<'END'
import os, re, sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    files = {name: wheel.read(name) for name in wheel.namelist() if "dist-info" in name or "system/host" in name}
files["edge/cli/main.py"] = b'''
import sys, time, edge.system.host
def main():
    if sys.argv[1] == "run":
        edge.system.host.notify("READY=1")
        time.sleep(999)
'''
os.unlink(sys.argv[1])
with zipfile.ZipFile(sys.argv[1], "w") as wheel:
    for name, content in files.items():
        wheel.writestr(name, re.sub(b"Requires-Dist.*\\n", b"", content))
END"""


def is_all_well(status):
    parts = [*status.get("ports", {}).values(), *status.get("core", {}).get("meters", {}).values()]
    troubles = status.get("problems") or status.get("outbox", {}).get("problem")
    return status.get("clock") == "gps" and [part["state"] for part in parts] == ["ok"] * 9 and not troubles


def install(guest):
    assert guest.run("ls /sys/class/net").split() in (["lo"], ["can0", "lo"])
    guest.run("python3 -c 'import ensurepip'", status=1)
    guest.run("mkdir bundle; tar -xf /dev/vdb -C bundle --strip-components=1; bundle/install")
    assert guest.run("systemctl is-enabled edge") == "enabled"
    assert guest.run("find /opt/harbour-edge/current/lib -path '*/edge/gateway/*' -name 'gateway.*.pyc'")
    report("installed with no network, and running with no ports")


def commission(guest):
    guest.run(f"""
        cp {SHIPPED}/udev/70-edge-ports.rules /etc/udev/rules.d/
        sed -i '/edge.wind/s/FT6X1R2K.*=="01"/WIND"/' /etc/udev/rules.d/70-edge-ports.rules
        udevadm control --reload; udevadm trigger --settle --subsystem-match=tty
        cp {SHIPPED}/vessels/tug.toml {CONFIG}
        systemctl stop edge; {FORGET}""")
    assert "port_supply" in guest.run(f"edge probe --config {CONFIG}")
    guest.run(f"edge run --config {CONFIG}", status=2)
    guest.run("systemctl start edge")
    await_status(guest, is_all_well)
    report("reading four USB serial ports by their udev names:\n" + guest.run("edge status"))


def upgrade(guest):
    old, config = guest.run("readlink /opt/harbour-edge/current"), guest.run(f"cat {CONFIG}")
    guest.run("bundle/install shore")
    assert old not in guest.run("ls /opt/harbour-edge")
    assert guest.run(f"cat {CONFIG}") == config
    report("upgraded while recording, and shore added")


def link(guest):
    guest.run(f"""
        edge-broker setup localhost; edge-broker issue tug-01; cd tug-01-credentials
        install -m 600 edge-broker-password /etc/credstore/; cat link.toml >>{CONFIG}
        systemctl restart edge""")
    await_status(guest, lambda status: is_all_well(status) and status["links"]["4g"]["state"] == "connected")
    await_status(guest, lambda status: not status["outbox"].keys() & {"backlog", "unconfirmed"})
    assert ",recovered," in guest.run(
        "edge export --db /var/lib/edge-shore/shore.db --vessel tug-01 --out export; cat export/fuel.csv"
    )
    guest.run("runuser -u harbour-edge -- cat /etc/credstore/edge-broker-password", status=1)
    for port in (8080, 8090):
        guest.run(f"python3 -c 'import urllib.request as u; u.urlopen(\"http://127.0.0.1:{port}/\")'")
    report("shore has confirmed the backlog, over TLS with passwords as credentials; both displays answer")


def reload_and_stop(guest):
    pid = guest.unit("edge", "MainPID")
    guest.run(f"cp {CONFIG} good.toml; echo 'colour = 1' >>{CONFIG}; systemctl reload edge", status=1)
    await_status(guest, lambda status: "colour" in str(status.get("problems")))
    guest.run(f"cp good.toml {CONFIG}; systemctl reload edge")
    await_status(guest, is_all_well)
    assert guest.unit("edge", "MainPID") == pid
    began_s = time.monotonic()
    guest.run("systemctl stop edge")
    took_s = time.monotonic() - began_s
    assert guest.unit("edge", "Result") == "success"
    report(f"a bad reload was refused and a good one taken, by the same process; it stopped cleanly in {took_s:.1f} s")
    guest.run("systemctl start edge")


def hang_the_pipeline(guest):
    before = await_status(guest, is_all_well)
    # Opening a pipe that nobody writes to blocks the pipeline's thread for ever. The ports' threads run on.
    guest.run(f"rm {CONFIG}; mkfifo {CONFIG}; kill -HUP {guest.unit('edge', 'MainPID')}")
    began_s = time.monotonic()
    await_status(guest, lambda status: "stalled" in str(status.get("problems")))
    guest.run(f"rm {CONFIG}; cp good.toml {CONFIG}")
    await_status(guest, lambda status: status["boot_id"] != before["boot_id"] and is_all_well(status))
    assert "Failed with result 'watchdog'" in guest.run("journalctl -b -u edge")
    report(f"the watchdog restarted a hung pipeline; all well again {time.monotonic() - began_s:.0f} s after the hang")


def cut_power(guest, cuts):
    guest.run("sync")
    random = Random(1)
    for cut in range(1, cuts + 1):
        time.sleep(random.uniform(0, 12))
        guest.cut_power()
        began_s = time.monotonic()
        guest.power_on()
        guest.await_boot()
        if cut % 5 == 0:
            # One more, while it is recovering from the last.
            await_status(guest, lambda status: True)
            guest.cut_power()
            guest.power_on()
            guest.await_boot()
        await_status(guest, is_all_well)
        assert guest.unit("edge", "NRestarts") == "0", guest.run("journalctl -b -u edge")
        report(f"power cut {cut}: all well again after {time.monotonic() - began_s:.0f} s")


def fail_an_upgrade(guest):
    releases = guest.run("ls -l /opt/harbour-edge/")
    guest.run(SPOIL_THE_WHEEL)
    assert "The old version is running again" in guest.run("spoilt/install", status=1)
    assert guest.run("ls -l /opt/harbour-edge/") == releases
    await_status(guest, is_all_well)
    report("an upgrade that hangs was rolled back")


def meter_totals_kg(live):
    """By engine and time: supply less return on the meters' own totalisers, by sailing the same day again."""
    simulation, now = Simulation("tug"), live.now
    meters = {meter.name: meter for meter in simulation.flowmeters()}
    consumers = load_config(TUG).consumers
    totals = {engine: {} for engine in consumers}
    for second in islice(simulation.endless_seconds(0), now.elapsed_s + 1):
        for meter in meters.values():
            meter.advance(second)
        for engine, consumer in consumers.items():
            net_kg = sum(sign * meters[name].total_kg for name, sign in consumer.signs.items())
            totals[engine][iso_time(now.time_s - now.elapsed_s + second.elapsed_s)] = net_kg
    return totals


def audit(guest, live, since, until):
    """The stored account must run unbroken over the period, and match the meters at the end of every interval."""
    time.sleep(75)  # for the open minute to settle
    rows = [interval_row(interval) for interval in stored_fuel(guest, "tug-01")]
    for engine, meters_kg in meter_totals_kg(live).items():
        account = sorted((row for row in rows if row["engine"] == engine), key=lambda row: row["start"])
        account = [row for row in account if row["end"] > since]
        assert account[0]["start"] <= since and account[-1]["end"] >= until, (account[0], account[-1])
        assert all(one["end"] == following["start"] for one, following in pairwise(account)), account
        total_kg = recovered_kg = worst_kg = 0.0
        for row in account:
            assert row["kind"] in ("measured", "recovered"), row
            total_kg += row["fuel_kg"]
            recovered_kg += row["fuel_kg"] * (row["kind"] == "recovered")
            metered_kg = meters_kg[row["end"]] - meters_kg[account[0]["start"]]
            worst_kg = max(worst_kg, abs(total_kg - metered_kg))
        report(
            f"{engine}: {total_kg:.2f} kg stored ({recovered_kg:.2f} recovered), {metered_kg:.2f} kg on the meters; "
            f"never more than {worst_kg:.2f} kg apart over {len(account)} intervals"
        )
        assert worst_kg <= TOLERANCE_KG and recovered_kg > TOLERANCE_KG


def uninstall(guest):
    guest.run("edge-uninstall")
    assert guest.attempt("systemctl is-active edge edge-shore")[1].split() == ["inactive", "inactive"]
    guest.run(f"""
        test ! -e /opt/harbour-edge; test ! -e /usr/local/bin/edge
        ls {CONFIG} /etc/credstore/edge-broker-password /var/lib/edge/captures/* /var/lib/edge-shore/shore.db""")
    report("uninstalled, with config and data kept")


def tug(guest, live):
    commission(guest)
    since = iso_time(live.now.time_s)
    reload_and_stop(guest)
    hang_the_pipeline(guest)
    cut_power(guest, 20)
    audit(guest, live, since, iso_time(live.now.time_s))
    fail_an_upgrade(guest)
    upgrade(guest)
    link(guest)
    uninstall(guest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guest", type=Path, help="the folder that build.sh made")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--step", choices=[*SHORT_STEPS, "tug"], action="append", help="default: all")
    args = parser.parse_args()
    chosen = args.step or [*SHORT_STEPS, "tug"]
    with (
        TemporaryDirectory() as scratch,
        LiveSim(Simulation("tug"), Path(scratch), transport="rtu-tcp", begin_s=BEGIN_S) as live,
    ):
        guest = Guest(args.guest, Path(scratch), args.bundle, live.urls)
        try:
            guest.power_on()
            guest.await_boot()
            install(guest)
            for name, step in SHORT_STEPS.items():
                if name in chosen:
                    step(guest)
            if "tug" in chosen:
                tug(guest, live)
        finally:
            guest.cut_power()


if __name__ == "__main__":
    main()
