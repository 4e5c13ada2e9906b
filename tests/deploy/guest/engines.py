"""Runs in the guest: puts the simulated workboat's frames on vcan interfaces, and counts those that went out."""

import json
import signal
import socket
import struct
import sys
import time
from collections import Counter
from contextlib import suppress

from edge.sim.simulation import Simulation

EXTENDED = 1 << 31
COOLANT = "18FEEE00#7DFFFFFFFFFFFFFF"  # of no use to the gateway


def main(start_s):
    simulation, buses, sent = Simulation("workboat", "hour", start_s=start_s), {}, Counter()
    for name in simulation.craft.buses:
        buses[name] = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
        buses[name].bind((f"can_{name.removesuffix('_bus')}",))
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    for time_ms, name, _, frame in simulation.events():
        if stopping:
            break
        if (wait_s := time_ms / 1000 - time.time()) > -1:
            time.sleep(max(wait_s, 0))
            for identifier, data in (frame.split("#"), COOLANT.split("#")):
                with suppress(OSError):  # the interface is down
                    buses[name].send(struct.pack("=IB3x8s", EXTENDED | int(identifier, 16), 8, bytes.fromhex(data)))
                    sent[buses[name].getsockname()[0]] += 1
    print(json.dumps(sent))


if __name__ == "__main__":
    main(int(sys.argv[1]))
