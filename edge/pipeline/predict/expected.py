"""The frozen side of the prediction: what each drive should burn, by the trained model or the day-one model."""

from collections.abc import Iterable, Mapping

import numpy as np

from edge.config.drives import Drive, hull_drive, rated_shafts, vessel_constants
from edge.config.load import Config, fingerprint
from edge.pipeline.rows import Rows
from edge.records.types import Floats
from models.features import TRUE_WIND
from models.fuel import FuelModel
from models.hull.particulars import outside_method
from models.propeller import OVERSPEED_RATIO

TOP_FROUDE = 0.4  # about the most that a displacement hull makes
_HULL_INPUTS = ("draft_m", "wave_height_m")
_TURNING_RPM = 1.0  # from here on, a shaft with no rated speed takes a share of the burn


def water_speed_kn(rows: Rows) -> Floats:
    """Through the water, or over the ground where there is no log."""
    through_water = np.abs(rows.value("stw_kn"))
    return np.where(np.isnan(through_water), rows.value("sog_kn"), through_water)


def model_inputs(config: Config, rows: Rows, names: Iterable[str]) -> dict[str, Floats]:
    """The columns that a model asks for, with the config's constants where no sensor gives them."""
    constants = vessel_constants(config)

    def column(name: str) -> Floats:
        if name not in constants and name not in config.channels:
            return rows.value(name)
        read = rows.values.get(name, np.full(len(rows), np.nan))
        return np.where(np.isnan(read), constants.get(name, np.nan), read)

    return {name: column(name) for name in names}


class Expectation:
    """Gives each drive's burn by the frozen models, or NaN where they cannot say. It learns nothing."""

    def __init__(self, config: Config, drives: list[Drive], trained: FuelModel | None) -> None:
        self._config, self._drives = config, drives
        self._shafts = rated_shafts(config)
        self._hull = None if config.shafts else hull_drive(config, "speed_kn")
        self._weather = [*TRUE_WIND, *{*vessel_constants(config), *(config.channels.keys() & _HULL_INPUTS)}]
        self._trained = trained
        self._live_notices: list[str] = []
        self.is_possible = bool(self._trained or self._shafts or self._hull)
        self.model_count = 2 if self._trained else 1
        self.is_rough = self._trained is None and self._hull is not None
        if self._trained:
            self.model_id = self._trained.file.id
        else:
            self.model_id = f"day-one-{fingerprint(self._shafts, self._hull)}" if self.is_possible else "none"

    def full_kg_h(self, drive: Drive) -> float:
        """Roughly the most that a drive burns."""
        if self._trained:
            return self._trained.details.full_burn / len(self._drives)
        if self._hull:
            return float(self._hull.fuel_kg_h({"speed_kn": np.array([self._hull.hull.speed_kn(TOP_FROUDE)])})[0])
        laws = [self._shafts[name].law for name in drive.shafts if name in self._shafts]
        return sum(law.rated_kw * law.sfoc_g_kwh / 1000 + law.idle_kg_h for law in laws) or 1.0

    def process(self, rows: Rows) -> list[tuple[Floats, ...]]:
        """For each drive, its burn by each model that there is, the most trusted first."""
        self._live_notices = []
        day_one = [self._day_one(drive, rows) for drive in self._drives]
        if self._trained is None:
            return [(burn,) for burn in day_one]
        learnt, fitted = self._trained.estimates(model_inputs(self._config, rows, self._trained.file.card.inputs))
        result: list[tuple[Floats, ...]] = []
        for drive, burn, share in zip(self._drives, day_one, self._shares(day_one, rows), strict=True):
            first, second = (np.where(share == 0, 0.0, total * share) for total in (learnt, fitted))
            if drive.is_electric:  # a trained model has seen only turning shafts
                first, second = (np.where(each == 0, np.nan, each) for each in (first, second))
            result.append((first, np.where(np.isnan(second), burn, second)))
        if any(np.isnan(first[-1]) for first, _ in result):
            self._live_notices.append("The trained model is not in use: an input is missing or outside its range.")
        return result

    def notices(self) -> list[str]:
        return self._config_notices() + self._live_notices

    def _day_one(self, drive: Drive, rows: Rows) -> Floats:
        if self._hull:
            weather = model_inputs(self._config, rows, self._weather)
            if "draft_m" in weather:  # while its sensor is silent
                weather["draft_m"] = np.nan_to_num(weather["draft_m"], nan=self._hull.hull.draft_m)
            return self._hull.fuel_kg_h({"speed_kn": water_speed_kn(rows), **weather})
        if not drive.shafts or not self._shafts.keys() >= set(drive.shafts):
            return np.full(len(rows), np.nan)
        total = np.zeros(len(rows))
        for name in drive.shafts:
            shaft = self._shafts[name]
            columns = {column: rows.value(column) for column in (f"{name}_rpm", f"{name}_pitch_pct")}
            burn = shaft.fuel_kg_h(columns)
            if np.isnan(burn[-1]):
                self._live_notices.append(f"No estimate from shaft {name}: {self._reason(name, columns)}.")
            total += np.maximum(burn, shaft.law.idle_kg_h) if drive.is_electric else burn
        return total

    def _reason(self, name: str, columns: Mapping[str, Floats]) -> str:
        rpm, rated_rpm = abs(columns[f"{name}_rpm"][-1]), self._shafts[name].law.rated_rpm
        if np.isnan(rpm):
            return "its speed is unknown"
        if rpm > OVERSPEED_RATIO * rated_rpm:
            return f"it turns far faster than its rated_rpm of {rated_rpm:g}"
        return "its pitch is controllable and there is no pitch signal"

    def _shares(self, physics: list[Floats], rows: Rows) -> list[Floats]:
        """Each drive's part of the vessel's burn, in proportion to its propeller-law fuel."""
        if not all(drive.shafts for drive in self._drives):
            return [np.full(len(rows), 1.0 if len(self._drives) == 1 else np.nan) for _ in self._drives]
        weights = physics
        if self._shafts.keys() != self._config.shafts.keys():  # with no ratings, take the shafts to be alike
            speeds = [[np.abs(rows.value(f"{name}_rpm")) for name in drive.shafts] for drive in self._drives]
            weights = [np.asarray(sum(np.where(rpm < _TURNING_RPM, 0, rpm**3) for rpm in each)) for each in speeds]
        if len(weights) == 1:
            return [np.where(weights[0] == 0, 0.0, 1.0)]
        total = sum(weights)
        return [np.divide(weight, total, out=np.zeros(len(rows)), where=weight != 0) for weight in weights]

    def _config_notices(self) -> list[str]:
        if len(self._drives) > 1 and not self._drives[-1].shafts:
            return ["No prediction for the whole vessel: a propulsion engine has no shaft under [shafts]."]
        if self._trained:
            return []
        if self._hull:
            rough = "With no shaft sensor, fuel is predicted from the hull's resistance, for running free only"
            return ["; ".join([rough, *outside_method(self._hull.hull)]) + "."]
        if not self._config.shafts:
            return ["No fuel prediction: the config has no [shafts] with ratings, no [hull] and no trained model."]
        unrated = [name for name in self._config.shafts if name not in self._shafts]
        return [f"No fuel prediction: shafts.{name} needs rated_kw and rated_rpm." for name in unrated]
