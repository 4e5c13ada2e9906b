"""A QEMU guest with no network card, whose USB serial adapters are wired to the simulator on the host."""

import socket
import subprocess
from base64 import b64decode, b64encode
from urllib.parse import urlsplit

# Serial number and USB socket: as in deploy/udev, but for the wind's. QEMU has no adapter with a second port.
ADAPTERS = {"bridge": ("A50285BI", 1), "engines": ("FT6X1R2K", 2), "fuel": ("0", 3), "wind": ("WIND", 4)}
# Each costs seconds of emulated boot.
NEEDLESS_UNITS = ("getty.target", "timers.target", "e2scrub_reap.service", "modprobe@.service", "ldconfig.service")
WRITE_BYTES = 60_000  # a script is one argument of a command, and so at most 128 kB


class Guest:
    def __init__(self, built, folder, bundle, urls):
        self._folder, self._process = folder, None
        subprocess.run(["cp", "--sparse=always", built / "root.img", folder / "disk.img"], check=True)
        kernel_line = "root=/dev/vda ro console=ttyS0 quiet panic=-1 fsck.repair=yes mitigations=off cryptomgr.notests"
        kernel_line += "".join(f" systemd.mask={unit}" for unit in NEEDLESS_UNITS)
        self._command = [
            *("qemu-system-x86_64", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
            *("-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "1024"),
            *("-kernel", built / "kernel", "-initrd", built / "initrd", "-append", kernel_line),
            *("-drive", f"file={folder}/disk.img,format=raw,if=virtio"),
            *("-drive", f"file={bundle},format=raw,if=virtio,readonly=on"),
            *("-serial", f"file:{folder}/console.log"),
            *("-chardev", f"socket,id=agent,path={folder}/agent.sock"),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=agent,name=agent"),
            *("-device", "virtio-rng-pci", "-device", "qemu-xhci,addr=14.0"),
            # A CAN card with nothing on its bus. Unlike vcan, it has a bit rate and a listen-only mode.
            *("-object", "can-bus,id=bus", "-device", "kvaser_pci,canbus=bus,addr=15.0"),
        ]
        for port, (serial, usb_socket) in ADAPTERS.items():
            self._command += [
                "-chardev",
                f"socket,id={port},host=127.0.0.1,port={urlsplit(urls[port]).port},nodelay=on",
            ]
            self._command += ["-device", f"usb-serial,chardev={port},serial={serial},port={usb_socket}"]

    def power_on(self):
        (address := self._folder / "agent.sock").unlink(missing_ok=True)
        with socket.create_server(str(address), family=socket.AF_UNIX) as server:
            server.settimeout(60)
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
            self._socket = server.accept()[0]
        self._socket.settimeout(1800)
        self._agent = self._socket.makefile("rwb")

    def await_boot(self):
        assert self._agent.readline() == b"ready\n", (self._folder / "console.log").read_text()

    def cut_power(self):
        """All that the guest has not yet written to its disk is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._agent.close()
            self._socket.close()
            self._process = None

    def attempt(self, script):
        """Run a shell script as root. Gives its exit status and its output."""
        self._agent.write(b64encode(script.encode()) + b"\n")
        self._agent.flush()
        status, _, output = self._agent.readline().partition(b" ")
        return int(status), b64decode(output).decode(errors="replace")

    def run(self, script, status=0):
        ended, output = self.attempt(script)
        assert ended == status, f"{script}\nended with {ended}:\n{output}"
        return output

    def write(self, path, content):
        self.run(f": >{path}")
        for at in range(0, len(content), WRITE_BYTES):
            self.run(f"echo {b64encode(content[at : at + WRITE_BYTES]).decode()} | base64 -d >>{path}")

    def unit(self, name, key):
        return self.run(f"systemctl show --value --property={key} {name}")
