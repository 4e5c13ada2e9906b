"""Finding another program that has a serial port open.

A lock on a serial port is only advice, and socat and most terminals take none. Two readers then get some bytes each.
"""

import os
from contextlib import suppress
from pathlib import Path


def other_holder(device: str) -> str | None:
    """Such as "socat (process 812)". Only root can see the open files of another user's programs."""
    device = os.path.realpath(device)
    if not device.startswith("/dev/") or device == os.devnull or not os.access(device, os.F_OK):
        return None
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            files = _open_files(process)
            if device in files.values() and int(process.name) != os.getpid() and not _serves(process, files, device):
                return f"{(process / 'comm').read_text(errors='replace').strip()} (process {process.name})"
    return None


def _open_files(process: Path) -> dict[str, str]:
    files = {}
    for descriptor in (process / "fd").iterdir():
        with suppress(OSError):
            files[descriptor.name] = str(descriptor.readlink())
    return files


def _serves(process: Path, files: dict[str, str], device: str) -> bool:
    """The program behind a pseudo-terminal often keeps our end open too, and does not read it."""
    if not device.startswith("/dev/pts/"):
        return False
    for descriptor, name in files.items():
        if name.endswith("/ptmx"):
            _, has_number, rest = (process / "fdinfo" / descriptor).read_text().partition("tty-index:")
            if not has_number or rest.split()[0] == Path(device).name:
                return True
    return False
