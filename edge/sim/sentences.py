"""The NMEA instruments, with their noise, spikes and repeated lines."""

import math
import time
from collections.abc import Iterator
from functools import lru_cache
from random import Random

import pynmea2

from edge.sim.craft import Craft, Main, bearing_of, towards
from edge.sim.truth import M_PER_DEG, Second

Line = tuple[int, str, str]  # milliseconds into the second, port, sentence or frame

PORT_OF = dict.fromkeys(("RMC", "HDT", "VHW", "VDR", "DPT"), "bridge") | {"MWV": "wind", "RPM": "engines"}
SPIKE_SHARE = 0.002
DUPLICATE_SHARE = 0.002


@lru_cache(maxsize=16_384)
def _render(talker: str, kind: str, *fields: str) -> str:
    return str(getattr(pynmea2, kind)(talker, kind, fields).render())


def _degrees_minutes(degrees: float, digits: int) -> str:
    whole, minutes = divmod(round(degrees * 60, 5), 60)
    return f"{whole:0{digits}.0f}{minutes:08.5f}"


def _bearing(degrees: float) -> str:
    return f"{round(degrees, 1) % 360:.1f}"


def rpm_source(craft: Craft) -> str:
    """The RPM sentence's letter: engine or shaft."""
    return "E" if craft.gear_ratio else "S"


class Instruments:
    def __init__(self, craft: Craft, random: Random) -> None:
        self._craft, self._random, self._gauss = craft, random, random.gauss
        self._last: dict[str, str] = {}  # by sensor: what it repeats if it freezes

    def lines(self, second: Second, from_s: float = 0.0) -> list[Line]:
        """One round of every instrument, in order of time. The GPS stamps it `from_s` into the second."""
        garbling = second.fault("garbled_lines")
        lines = []
        for at_ms, kind, sentence in self._sentences(second, from_s):
            if garbling and self._random.random() < (garbling.size or 0):
                sentence = self._garbled(sentence)
            lines.append((at_ms, PORT_OF[kind], sentence))
            if self._random.random() < DUPLICATE_SHARE:
                lines.append((at_ms + 5, PORT_OF[kind], sentence))
        return lines

    def _sentences(self, second: Second, from_s: float) -> Iterator[tuple[int, str, str]]:
        fitted, gauss = self._craft.sentences, self._gauss
        if "RMC" in fitted:
            yield 15, "RMC", self._position(second, from_s)
        if "HDT" in fitted:
            yield 45, "HDT", _render("HE", "HDT", _bearing(gauss(second.heading_deg, 0.2)), "T")
        if "VHW" in fitted:
            yield 60, "VHW", _render("VW", "VHW", "", "T", "", "M", f"{gauss(second.stw_kn, 0.08):.2f}", "N", "", "K")
        if "VDR" in fitted:
            set_deg, drift_kn = gauss(second.weather.current_to_deg, 3), abs(gauss(second.weather.current_kn, 0.05))
            yield 75, "VDR", _render("II", "VDR", _bearing(set_deg), "T", "", "M", f"{drift_kn:.1f}", "N")
        if "DPT" in fitted:
            depth_m = gauss(16 + 6 * math.sin(400 * (second.lat_deg + second.lon_deg)), 0.1)
            yield 90, "DPT", _render("SD", "DPT", f"{depth_m:.1f}", "0.0")
        for index, main in enumerate(self._craft.mains):
            if main.rpm_number is not None:
                sentence = self._unless_frozen(second, f"{main.name}_rpm", self._speed(second, main))
                if not second.fault("rpm_silent", main.name):
                    yield 110 + 45 * index, "RPM", sentence
        if "MWV" in fitted:
            for at_ms in (185, 685):
                yield at_ms, "MWV", self._unless_frozen(second, "wind", self._wind(second))

    def _speed(self, second: Second, main: Main) -> str:
        craft = self._craft
        rpm = (second.engine_rpm if craft.gear_ratio else second.rpm)[main.name]
        shown = rpm and abs(self._gauss(rpm, 0.003 * craft.rated_rpm) + self._spike(-0.5 * rpm, rpm))
        shown *= 0 if second.fault("rpm_zero", main.name) else craft.gear_ratio or 1
        return _render("ER", "RPM", rpm_source(craft), str(main.rpm_number), f"{shown:.1f}", "", "A")

    def _position(self, second: Second, from_s: float) -> str:
        date, clock = time.strftime("%d%m%y %H%M%S", time.gmtime(second.time_s)).split()
        clock += f".{int(100 * from_s):02d}"
        if not second.has_gps_fix:
            return _render("GP", "RMC", clock, "V", "", "", "", "", "", "", date, "", "", "N")
        gauss = self._gauss
        ground_kn = towards(second.sog_kn, second.cog_deg) + complex(gauss(0, 0.05), gauss(0, 0.05))
        lat = _degrees_minutes(gauss(second.lat_deg, 1 / M_PER_DEG), 2)
        lon = _degrees_minutes(gauss(second.lon_deg, 1 / M_PER_DEG), 3)
        motion = f"{abs(ground_kn):.2f}", _bearing(bearing_of(ground_kn))
        return _render("GP", "RMC", clock, "A", lat, "N", lon, "E", *motion, date, "", "", "A")

    def _wind(self, second: Second) -> str:
        if second.fault("wind_failed"):
            return _render("WI", "MWV", "", "R", "", "M", "V")
        speed_ms = abs(self._gauss(second.wind_rel_speed_ms, 0.4)) + self._spike(12, 42)
        angle_deg = round(self._gauss(second.wind_rel_angle_deg, 4.5)) % 360
        return _render("WI", "MWV", str(angle_deg), "R", f"{speed_ms:.1f}", "M", "A")

    def _spike(self, low: float, high: float) -> float:
        return self._random.uniform(low, high) if self._random.random() < SPIKE_SHARE else 0.0

    def _unless_frozen(self, second: Second, sensor: str, sentence: str) -> str:
        if not second.fault("frozen", sensor):
            self._last[sensor] = sentence
        return self._last.setdefault(sensor, sentence)

    def _garbled(self, sentence: str) -> str:
        """Cut short, with a byte dropped, with a bit flipped, or run into the next line."""
        at = self._random.randrange(7, len(sentence) - 3)
        head, tail = sentence[:at], sentence[at + 1 :]
        return self._random.choice((head, head + tail, head + chr(ord(sentence[at]) ^ 1) + tail, head + sentence))
