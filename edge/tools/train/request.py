"""What the user asked `edge train` for."""

from pathlib import Path

from msgspec import Struct

from edge.config.load import Config
from models.file import Source

FAMILY_NAMES = ("linear", "lasso", "svr", "forest", "network", "boosting", "grey-box", "blend")


class Layout(Struct, kw_only=True):
    """How to get channels out of a file."""

    config: Config
    target: str
    inputs: list[str] = []  # as named by --input; the defaults are added when the data is seen
    sources: dict[str, Source] = {}  # by channel, from --map
    day_first: bool | None = None
    stored_sources: dict[str, Source] = {}  # a model's own map, which serves where the table has those columns


class Request(Layout, kw_only=True):
    tables: list[Path]
    out: Path
    ranges: dict[str, tuple[float, float]] = {}  # rows outside these are left out
    seed: int = 0
    budget_s: float = 30.0
    family: str | None = None
    paper_protocol: bool = False
    sequence: bool = False
    classes: str = "k-means"
    fleet: list[Path] = []  # for a speed model: a config for each table
