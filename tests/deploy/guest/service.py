"""Asking after the gateway that is installed in the guest."""

import json
import subprocess
import time
from base64 import b64decode
from pathlib import Path
from tempfile import TemporaryDirectory

from edge.records.times import iso_time
from edge.records.types import Fuel
from tests.support.gateway import stored

CONFIG = "/etc/edge/vessel.toml"
SHIPPED = "/opt/harbour-edge/current/deploy"
FORGET = "find /var/lib/edge -mindepth 1 -delete"  # so that it can be another vessel's gateway
# `edge status` takes many seconds to start under emulation, and this is all that it asks.
ASK_STATUS = """python3 -ISc 'import _socket as s; c = s.socket(s.AF_UNIX); c.connect("/var/lib/edge/status.sock")
print(open(c.detach()).read())'"""


def report(text):
    print(f"{iso_time(int(time.time()))} {text}", flush=True)


def await_status(guest, condition, timeout_s=600):
    deadline = time.monotonic() + timeout_s
    while True:
        failed, output = guest.attempt(ASK_STATUS)
        if not failed and output.strip() and condition(status := json.loads(output)):
            return status
        assert time.monotonic() < deadline, output + guest.run("journalctl -b -u edge -u edge-shore -n 60")
        time.sleep(2)


def start_afresh(guest, config_text):
    guest.write(CONFIG, config_text.encode())
    guest.run(f"systemctl stop edge; {FORGET}; systemctl start edge")


def port_states(status):
    return {name: port["state"] for name, port in status.get("ports", {}).items()}


def stored_fuel(guest, vessel_id):
    packed = guest.run("systemctl stop edge; cd /var/lib/edge; tar -cz outbox* | base64; systemctl start edge")
    with TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xzC", folder], input=b64decode(packed), check=True)
        (config := Path(folder, "copy.toml")).write_text(f'[vessel]\nid = "{vessel_id}"\n[storage]\ndir = "."')
        return [record for record in stored(config) if isinstance(record, Fuel)]
