"""What the gateway does beside reading ports, and the unit's sandbox could forbid."""

from tests.deploy.guest.service import CONFIG, await_status, port_states, report, start_afresh
from tests.support.bad_models import SOUND_MODEL

ADAPTER = "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_A50285BI-if00-port0"
VESSEL = f"""[vessel]
id = "sandbox-01"
[ports.bridge]
url = "{ADAPTER}"
protocol = "nmea"
baud = 38400
"""
GROUP = '[ports.network]\nurl = "udp://239.192.0.4:60004"\nprotocol = "nmea"\n'
MODEL = '[model]\npath = "fuel.onnx"\n'
# On the guest's loopback interface.
TALK_TO_THE_GROUP = """systemd-run --unit=talker python3 -c '
import socket as s, time
talker = s.socket(type=s.SOCK_DGRAM)
talker.setsockopt(s.IPPROTO_IP, s.IP_MULTICAST_IF, s.inet_aton("127.0.0.1"))
while talker.sendto(b"$$HEHDT,90.0,T*16\\r\\n", ("239.192.0.4", 60004)):
    time.sleep(1)'"""


def use_the_sandbox(guest):
    guest.run(f"systemctl stop edge; systemd-run --unit=holder flock {ADAPTER} sleep infinity")
    guest.run(TALK_TO_THE_GROUP)
    guest.write("/etc/edge/fuel.onnx", SOUND_MODEL.read_bytes())
    start_afresh(guest, VESSEL + GROUP + MODEL)
    status = await_status(guest, lambda status: port_states(status) == {"bridge": "in use", "network": "ok"})
    assert not status.get("problems"), status
    assert "is held by" in guest.attempt(f"edge probe {ADAPTER}")[1]
    guest.run("systemctl stop holder talker")
    await_status(guest, lambda status: port_states(status).get("bridge") == "ok")
    guest.run("cmp /etc/edge/fuel.onnx /var/lib/edge/last-good/*/fuel_model.onnx")
    report("a multicast group is heard, a model passed its trial, and a locked serial port was read once it was free")


def start_on_last_good(guest):
    start_afresh(guest, VESSEL)
    before = await_status(guest, lambda status: port_states(status) == {"bridge": "ok"} and status.get("config_id"))
    guest.run(f"sed -i 's/^baud = /baud /' {CONFIG}; systemctl restart edge")
    after = await_status(guest, lambda status: port_states(status) == {"bridge": "ok"} and status.get("config_id"))
    assert after["boot_id"] != before["boot_id"] and after["config_id"] == before["config_id"]
    words = guest.run("edge status")
    assert "last good config" in words, words
    report(f"after a typing error and a restart it records on:\n{words}")
    guest.write(CONFIG, VESSEL.encode())
    guest.run("systemctl reload edge")
    await_status(guest, lambda status: not status.get("problems"))
    report("the mended config was taken up by a reload")
