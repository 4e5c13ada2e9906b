"""Reading and checking the installed files for a reload, without holding up the core."""

import threading
from pathlib import Path

from edge.errors import UserError
from edge.gateway.choice import Choice, installed
from edge.loading import load_inputs, try_models
from edge.pipeline.inputs import Inputs
from models.trial import has_passed


class Reload:
    """One request to reload. New models are tried on a thread of its own; ask for `result` once it `is_ready`."""

    def __init__(self, config_path: Path, running: Choice) -> None:
        self._outcome: Choice | Exception
        self._trial: threading.Thread | None = None
        try:
            self._outcome = wanted = installed(config_path)
            _check_reloadable(running, wanted)
        except Exception as error:  # noqa: BLE001 - `result` raises it
            self._outcome = error
            return
        if not all(map(has_passed, wanted.files.model_digests)):
            self._trial = threading.Thread(target=self._try_models, args=(wanted,), name="trial", daemon=True)
            self._trial.start()

    @property
    def is_ready(self) -> bool:
        return not (self._trial and self._trial.is_alive())

    def result(self) -> tuple[Choice, Inputs]:
        """Raises UserError or OSError for files that cannot be used, or any bug that they set off."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome, load_inputs(self._outcome.config)

    def _try_models(self, wanted: Choice) -> None:
        try:
            try_models(wanted.config)
        except UserError as error:
            self._outcome = error


def _check_reloadable(running: Choice, wanted: Choice) -> None:
    old, new = running.config, wanted.config
    for fault in wanted.secret_faults:
        if fault not in running.secret_faults:
            raise UserError(fault)
    for key, was, now in (
        ("vessel.id", old.vessel.id, new.vessel.id),
        ("storage.dir", old.storage.dir, new.storage.dir),
        ("storage.outbox_mb", old.storage.outbox_mb, new.storage.outbox_mb),
    ):
        if was != now:
            raise UserError(f"{key} can change only with a restart.")
