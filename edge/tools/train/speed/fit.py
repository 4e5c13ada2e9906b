"""`edge train --target stw_kn` or `sog_kn`: one vessel scored on her last fifth, or a fleet on ships left out."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from edge import __version__
from edge.config.drives import rated_shafts
from edge.config.load import Config, load_config
from edge.errors import UserError
from edge.tools.train.request import Request
from edge.tools.train.speed.report import HYBRID, PHYSICS, PROPORTION, HeldOut, write_report
from edge.tools.train.speed.rows import Ship, physics_of, read_ship
from edge.tools.train.units import known_channel
from models.features import feature_names
from models.file import Card
from models.hull.particulars import outside_method
from models.hull.speed_model import Physics
from models.training.speed import FLEET, ONE_SHIP, Hybrid, Sailed, fitted_efficiency, in_proportion, with_efficiency

TRAINING_SHARE = 0.8
MIN_FLEET = 3
FLEET_FOLDS = 5


def train_speed(request: Request, folder: Path) -> None:
    if request.family or request.paper_protocol:
        raise UserError("--family and --paper-protocol are for fuel models. A speed model is physics plus boosting.")
    ships = _read_fleet(request) if request.fleet else [read_ship(request)]
    held_out = _leave_ships_out(ships) if request.fleet else [hold_out_last(ships[0])]
    hybrid, fitted = _fit(ships, [ship.sailed for ship in ships])
    models = {f"{ship.request.config.vessel.id}.onnx": physics for ship, physics in zip(ships, fitted, strict=True)}
    models = {**(models if request.fleet else {}), "model.onnx": fitted[0]}
    if request.fleet and request.config.hull:
        models["model.onnx"] = _newcomer(request, ships)
    metrics = write_report(folder, request, ships, fitted, held_out)
    for name, physics in models.items():
        card = Card(
            version=__version__,
            kind="speed",
            family="hybrid",
            target=request.target,
            unit="kn",
            inputs={name: entry.unit if (entry := known_channel(name)) else "" for name in physics.inputs},
            features=[],
            sources=request.sources,
            metrics=metrics,
            details=msgspec.to_builtins(physics),
        )
        (folder / name).write_bytes(hybrid.export(card))


def hold_out_last(ship: Ship) -> HeldOut:
    cut = round(TRAINING_SHARE * len(ship.sailed.speed_kn))
    earlier, later = ship.sailed.rows(slice(cut)), ship.sailed.rows(slice(cut, None))
    hybrid, (physics,) = _fit([ship], [earlier])
    predictions = {HYBRID: hybrid.predict(later._replace(physics=physics))}
    if ship.sailed.physics.hull:
        predictions[PHYSICS] = later._replace(physics=_calibrated(ship, [earlier])).physics_alone()
    predictions[PROPORTION] = later._replace(physics=in_proportion(earlier)).physics_alone()
    return HeldOut(ship.request.config.vessel.id, later.speed_kn, predictions)


def _leave_ships_out(ships: list[Ship]) -> list[HeldOut]:
    held_out = []
    for fold in range(folds := min(len(ships), FLEET_FOLDS)):
        others = [ship for index, ship in enumerate(ships) if index % folds != fold]
        theirs = [ship.sailed for ship in others]
        hybrid, _ = _fit(others, theirs)
        for ship in ships[fold::folds]:
            unseen = ship.sailed._replace(physics=_calibrated(ship, theirs))
            predictions = {HYBRID: hybrid.predict(unseen), PHYSICS: unseen.physics_alone()}
            held_out.append(HeldOut(ship.request.config.vessel.id, unseen.speed_kn, predictions))
    return held_out


def _fit(ships: Sequence[Ship], rows: Sequence[Sailed]) -> tuple[Hybrid, list[Physics]]:
    """From each ship's `rows` alone."""
    fitted = [_calibrated(ship, rows) for ship in ships] if len(ships) > 1 else [_best_physics(ships[0], rows[0])]
    features = [*(FLEET if len(ships) > 1 else ONE_SHIP), *feature_names(ships[0].extras)]
    calibrated = [sailed._replace(physics=physics) for sailed, physics in zip(rows, fitted, strict=True)]
    return Hybrid(calibrated, features, ships[0].request.seed), fitted


def _best_physics(ship: Ship, rows: Sailed) -> Physics:
    """Outside the method's range, Holtrop's speed is kept only if it is nearer her own than plain proportion is."""
    if (hull := rows.physics.hull) is None:
        return in_proportion(rows)
    rivals = [_calibrated(ship, [rows]), *([in_proportion(rows)] if outside_method(hull) else [])]
    return min(rivals, key=lambda each: np.abs(rows._replace(physics=each).physics_alone() - rows.speed_kn).mean())


def _calibrated(ship: Ship, rows: Sequence[Sailed]) -> Physics:
    """With the propulsive efficiency as configured, or else as fitted to `rows`."""
    settings = ship.request.config.hull
    if ship.is_rated and settings and settings.propulsive_efficiency:
        return ship.sailed.physics
    return with_efficiency(ship.sailed.physics, fitted_efficiency(rows))


def _read_fleet(request: Request) -> list[Ship]:
    if len(request.fleet) != len(request.tables) or len(request.fleet) < MIN_FLEET:
        raise UserError(
            f"a fleet is at least {MIN_FLEET} ships, each with one table and one --fleet config in the same order. "
            f"There are {len(request.tables)} tables and {len(request.fleet)} configs."
        )
    ships: dict[str, Ship] = {}
    for table, path in zip(request.tables, request.fleet, strict=True):
        config = load_config(path)
        _require_particulars(config, str(path))
        if config.vessel.id in (*ships, "model"):
            raise UserError(f"{path}: the vessel id {config.vessel.id!r} is taken, and it names her model file.")
        ships[config.vessel.id] = ship = read_ship(replace(request, tables=[table], config=config))
        if not ship.is_rated:
            raise UserError(f"{table}: its rpm and pitch columns are not those of the [shafts] in {path}.")
    return list(ships.values())


def _require_particulars(config: Config, where: str) -> None:
    if not config.hull or not config.shafts or rated_shafts(config).keys() != config.shafts.keys():
        raise UserError(f"{where}: a fleet model needs [hull], and rated_kw and rated_rpm for every shaft.")


def _newcomer(request: Request, ships: Sequence[Ship]) -> Physics:
    """The vessel of --config, who need have no data of her own."""
    _require_particulars(request.config, "--config")
    own = [name for shaft in rated_shafts(request.config).values() for name in (shaft.speed_column, shaft.pitch_column)]
    shared = [name for name in ships[0].sailed.physics.inputs if not name.endswith(("_rpm", "_pitch_pct"))]
    physics, _ = physics_of(request, [*filter(None, own), *shared], {})
    for name, value in physics.shape().items():
        fleet = [ship.sailed.physics.shape()[name] for ship in ships]
        if not 0.96 * min(fleet) <= value <= 1.04 * max(fleet):
            raise UserError(
                f"--config: her {name.replace('_', ' ')} is {value:.2f} and the fleet's is {min(fleet):.2f} to "
                f"{max(fleet):.2f}, so its model says nothing of her."
            )
    newcomer = replace(ships[0], request=request, sailed=ships[0].sailed._replace(physics=physics))
    return _calibrated(newcomer, [ship.sailed for ship in ships])
