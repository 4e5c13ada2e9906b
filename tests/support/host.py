"""A machine whose clocks a test moves."""

from edge.system.host import HostTime


class FakeHost(HostTime):
    def __init__(self, system_ms, synchronised=False, has_rtc=False):
        self.has_rtc = has_rtc
        self.elapsed = 5_000
        self.system_offset_ms = system_ms - self.elapsed
        self.synchronised = synchronised

    def elapsed_ms(self):
        return self.elapsed

    def system_ms(self):
        return self.elapsed + self.system_offset_ms

    def has_working_rtc(self):
        return self.has_rtc

    def is_synchronised(self):
        return self.synchronised
