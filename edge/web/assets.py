"""Where the pages' styles and scripts are."""

from importlib.util import find_spec
from pathlib import Path

STATIC = Path(__file__).with_name("static")


def plotly_js() -> Path:
    """The chart library's browser half. Finding it imports nothing, so it costs a gateway no memory."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name="plotly")
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"
