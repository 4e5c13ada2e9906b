"""The model file: one ONNX graph from `x` [rows, features] to `y` [rows, outputs], and a card that describes it."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from models.features import Columns, feature_matrix, least_margin
from models.runtime import Floats, ModelError, open_session, run_rows, runtime_errors
from models.trial import require_passed

CARD_KEY = "harbour_edge"
FORMAT = 1
MAX_FILE_BYTES = 50_000_000
# An input is far outside the training range when it is beyond it by this share of the range.
RANGE_MARGIN = 0.4


class Source(Struct, frozen=True):
    """Where a table keeps a channel: the sum of some columns, in a unit that may not be the channel's."""

    columns: tuple[str, ...]
    unit: str = ""
    factor: float = 1.0  # to the channel's unit; for a volume of fuel it includes the density


class Feature(Struct, frozen=True):
    name: str  # see models.features
    low: float
    high: float


class Card(Struct, kw_only=True):
    format: int = FORMAT
    version: str = ""  # of the program that trained it
    kind: str  # "fuel", "speed" or "forecast"
    family: str = ""
    target: str
    unit: str
    inputs: dict[str, str]  # name: unit
    features: list[Feature]  # the columns of `x`, with their training ranges
    sources: dict[str, Source] = {}  # from --map
    metrics: dict[str, Any] = {}
    details: dict[str, Any] = {}  # what only this kind of model needs


class _Versioned(Struct):
    format: int


def model_id_of(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()[:12]


def tried_graph(path: Path) -> bytes:
    """A file's content, once it has passed its trial. Raises ModelError."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB for a model")
        if not path.is_file():
            raise ModelError("is a folder, a device or a pipe")
        graph = path.read_bytes()
    except OSError as error:
        raise ModelError(str(error.strerror)) from None
    require_passed(graph)
    return graph


class ModelFile:
    """A graph that is ready to run. Use `load` for any that this process did not make, because that tries it first."""

    def __init__(self, graph: bytes) -> None:
        self.id = model_id_of(graph)
        self.session = open_session(graph)
        text = self.session.get_modelmeta().custom_metadata_map.get(CARD_KEY)
        if text is None:
            raise ModelError("an ONNX file, but not one that `edge train` wrote: it does not name its inputs")
        try:
            if (found := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
                raise ModelError(f"has model format {found}, and this version reads format {FORMAT}. Train it again")
            self.card = msgspec.json.decode(text, type=Card)
        except msgspec.DecodeError as error:
            raise ModelError(f"its description is damaged ({error})") from None
        self._names = [feature.name for feature in self.card.features]
        low, high = np.array([(feature.low, feature.high) for feature in self.card.features]).reshape(-1, 2).T
        # A range that is narrow for its size, such as a draft that never changed, still gets some room.
        margin = RANGE_MARGIN * np.maximum(high - low, 0.2 * np.maximum(np.abs(high), 1))
        margin = np.maximum(margin, [least_margin(name) for name in self._names])
        self._lowest, self._highest = low - margin, high + margin
        self._middle = (low + high) / 2
        self.try_out()

    @classmethod
    def load(cls, path: Path, kind: str | None = None) -> "ModelFile":
        """Raises ModelError, whose message does not repeat the path."""
        model = cls(tried_graph(path))
        if kind is not None and model.card.kind != kind:
            raise ModelError(f"is a {model.card.kind} model, and a {kind} model is needed here")
        return model

    def predict(self, columns: Columns) -> Floats:
        """The first output; NaN where a feature is unknown or far outside its training range.

        Trees would turn either into a plausible number.
        """
        features = feature_matrix(self._names, columns)
        trusted = self.is_in_range(features).all(axis=1)
        result = np.full(len(features), np.nan)
        if trusted.any():
            result[trusted] = run_rows(self.session, features[trusted])[:, 0]
        return result

    def is_in_range(self, features: Floats) -> NDArray[np.bool_]:
        return np.asarray((features >= self._lowest) & (features <= self._highest))

    def try_out(self) -> None:
        """A graph can load and still fail on its first row."""
        errors: tuple[type[Exception], ...] = (*runtime_errors(), IndexError, TypeError)
        try:
            shape = self.session.get_inputs()[0].shape[1:]
            is_sound = bool(np.isfinite(run_rows(self.session, np.broadcast_to(self._middle, (1, *shape)))).all())
        except errors as error:
            if "alloc" in str(error):
                raise ModelError("needs too much memory") from None
            is_sound = False
        if not is_sound:
            raise ModelError("gives no number for inputs in the middle of its training range")
