"""What the service asks of the machine: its clocks, and word to systemd."""

import ctypes
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

_UNSYNCHRONISED_ERROR_US = 16_000_000  # the kernel's bound on its own error stops here; timedatectl tests the same
_MAXERROR = 3  # its index in a 64-bit `struct timex`
_RTC_SECONDS = Path("/sys/class/rtc/rtc0/since_epoch")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_libc = ctypes.CDLL(None)
_Timex = ctypes.c_long * 32


class HostTime:
    """The only clocks that the service reads."""

    def elapsed_ms(self) -> int:
        """Never steps, and counts time asleep."""
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000

    def system_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def boot_id(self) -> str:
        """The kernel's, new at each boot of the machine. Empty if it cannot be read."""
        try:
            return _BOOT_ID.read_text().strip()
        except OSError:
            return ""

    def has_working_rtc(self) -> bool:
        """Whether a hardware clock tells the system's time. If not, the system may have booted at a saved time."""
        try:
            return abs(1000 * int(_RTC_SECONDS.read_text()) - self.system_ms()) < 60_000
        except (OSError, ValueError):
            return False

    def is_synchronised(self) -> bool:
        """Whether timesyncd, chrony or ntpd has set the system clock lately. With all fields 0 the call only reads."""
        timex = _Timex()
        return bool(_libc.adjtimex(timex) >= 0 and timex[_MAXERROR] < _UNSYNCHRONISED_ERROR_US)


def notify(message: str) -> None:
    """sd_notify. It does nothing outside systemd, and never waits."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
