"""Reading the profile of an engine's panel."""

from pathlib import Path

from drivers.flowmeters.panel import PanelProfile
from edge.config.strict import BadKey, convert, read_toml


def panel_profile(engine: str, profile: str, folder: Path) -> PanelProfile:
    """Raises BadKey."""
    key, path = f"engines.{engine}.ecu.profile", folder / profile
    if not path.is_file():
        raise BadKey(key, f"there is no file {path}. A panel's profile is a .toml file that lists its registers.")
    try:
        return convert(read_toml(path), PanelProfile)
    except BadKey as error:
        raise BadKey(key, f"in {path}: {error}") from None
