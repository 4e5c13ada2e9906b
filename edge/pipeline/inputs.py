"""What the files that a config names hold. `edge.loading` reads them, so that the core never does."""

from dataclasses import dataclass

from edge.advice.tide import TideTable
from models.forecast import ForecastModel
from models.fuel import FuelModel
from models.hull.speed_model import SpeedModel


@dataclass(frozen=True)
class Inputs:
    """The models and the tide table of one config, loaded and checked. They never change, so cores may share them."""

    fuel_model: FuelModel | None = None
    forecast_model: ForecastModel | None = None
    speed_model: SpeedModel | None = None
    tide_table: TideTable | None = None

    @property
    def models(self) -> list[FuelModel | ForecastModel | SpeedModel]:
        return [model for model in (self.fuel_model, self.forecast_model, self.speed_model) if model]

    @property
    def content_ids(self) -> list[str]:
        """One for each that is present. It changes with what the file says, and not with where the file is."""
        return [*(model.file.id for model in self.models), *([self.tide_table.id] if self.tide_table else [])]
