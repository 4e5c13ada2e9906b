"""A vessel's burn from physics alone: from its shafts, or from its hull where no shaft is measured."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from models.features import TRUE_WIND, Columns, wind_parts
from models.hull.particulars import Hull
from models.hull.power import shaft_power_kw
from models.propeller import PropellerLaw, Shaft
from models.runtime import Floats

# A hull has no rating, so its engines are taken to be at this load wherever the SFOC curve asks.
HULL_ENGINE_LOAD = 0.5
# Below this a vessel is lying still: a GPS often sends no course, and her motion is too small to matter.
STILL_KN = 0.5


class HullDrive(Struct, frozen=True):
    """A hull running free. It knows nothing of pushing or towing."""

    hull: Hull
    law: PropellerLaw  # only its SFOC and idle burn matter
    speed_column: str

    def fuel_kg_h(self, columns: Columns) -> Floats:
        """Weather that is unknown is taken as calm. NaN when not moving: the engines may be off or at full power."""
        speed_kn = np.abs(columns[self.speed_column])
        wind = [columns.get(name, np.full(len(speed_kn), np.nan)) for name in TRUE_WIND]
        head_ms, cross_ms = np.nan_to_num(wind_parts(*wind))
        waves_m = np.nan_to_num(columns.get("wave_height_m", 0.0))
        power_kw = shaft_power_kw(self.hull, speed_kn, head_ms, cross_ms, waves_m, columns.get("draft_m"))
        typical_kw = np.array([HULL_ENGINE_LOAD * self.law.rated_kw])
        kg_per_kwh = (self.law.fuel_at_power_kg_h(typical_kw) - self.law.idle_kg_h) / typical_kw
        return np.where(speed_kn < STILL_KN, np.nan, power_kw * kg_per_kwh + self.law.idle_kg_h)


class Physics(Struct, frozen=True):
    shafts: tuple[Shaft, ...] = ()  # a speed, or whatever else drives the burn, stands in where there is no rpm
    hull: HullDrive | None = None

    @property
    def knows_stops(self) -> bool:
        """Stopped shafts burn nothing, but a vessel that is merely not moving may be pushing."""
        return bool(self.shafts) and all(shaft.speed_column.endswith("_rpm") for shaft in self.shafts)

    def fuel_kg_h(self, columns: Columns) -> Floats:
        parts = [self.hull] if self.hull else self.shafts
        return np.asarray(sum(part.fuel_kg_h(columns) for part in parts))

    def calibrated(self, sfoc_factor: float, idle_kg_h: float) -> "Physics":
        def change(law: PropellerLaw) -> PropellerLaw:
            return replace(law, sfoc_g_kwh=law.sfoc_g_kwh * sfoc_factor, idle_kg_h=idle_kg_h)

        shafts = tuple(replace(shaft, law=change(shaft.law)) for shaft in self.shafts)
        return Physics(shafts, self.hull and replace(self.hull, law=change(self.hull.law)))
