"""Trying a model in a process of its own, under limits of time and memory, before this one opens it."""

import hashlib
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from models.runtime import ModelError

MAX_MEMORY_BYTES = 300_000_000  # beyond the libraries'. The service has 512 MB in all.
MAX_CPU_S = 10  # to load and run it; well under the watchdog's 30 s
MAX_RUN_CPU_S = 0.2  # the gateway runs up to three models a second
_MAX_WAIT_S = 120  # on a machine that is very busy
_REFUSED = 3  # the trial's exit status, with the reason on its standard output

_passed: set[str] = set()  # SHA-256


def has_passed(digest: str) -> bool:
    return digest in _passed


def note_passed(digests: Iterable[str]) -> None:
    """Files with these SHA-256 digests passed in an earlier run."""
    _passed.update(digests)


def require_passed(graph: bytes) -> None:
    """Raises ModelError. It may be called on any thread, and tries each sound model only once."""
    if (digest := hashlib.sha256(graph).hexdigest()) in _passed:
        return
    program = "import models.trial; models.trial.run_trial()"
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    try:
        command = [sys.executable, "-P", "-c", program, str(MAX_CPU_S)]
        trial = subprocess.run(command, input=graph, capture_output=True, env=env, timeout=_MAX_WAIT_S, check=False)
    except (subprocess.TimeoutExpired, OSError) as error:
        raise ModelError(f"could not be tried ({getattr(error, 'strerror', 'it did not finish')})") from None
    if trial.returncode == _REFUSED:
        raise ModelError(trial.stdout.decode(errors="replace"))
    if trial.returncode == -signal.SIGXCPU:
        raise ModelError(f"takes more than {MAX_CPU_S} s to load and run")
    if trial.returncode:
        raise ModelError(f"crashes when it is run, or needs more than {MAX_MEMORY_BYTES // 10**6} MB of memory")
    _passed.add(digest)


def run_trial() -> None:
    """The trial's own process, with the graph on its standard input."""
    import onnxruntime  # noqa: F401 - before the limits, which are for the model

    from models.file import ModelFile
    from models.screening import screen

    _limit_this_process(cpu_s=int(sys.argv[1]))
    try:
        screen(graph := sys.stdin.buffer.read())
        model = ModelFile(graph)
        began_s = time.process_time()
        model.try_out()
        if (taken_s := time.process_time() - began_s) > MAX_RUN_CPU_S:
            raise ModelError(f"takes {taken_s:.1f} s for one prediction, and the limit is {MAX_RUN_CPU_S} s")
    except ModelError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(_REFUSED)


def _limit_this_process(cpu_s: int) -> None:
    with suppress(OSError):  # if the service runs out of memory, the kernel should pick this process
        Path("/proc/self/oom_score_adj").write_text("1000")
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    cpu_s += round(time.process_time())
    for kind, wanted in (
        (resource.RLIMIT_DATA, data_pages * resource.getpagesize() + MAX_MEMORY_BYTES),
        (resource.RLIMIT_CPU, cpu_s),
        (resource.RLIMIT_CORE, 0),
    ):
        hard = resource.getrlimit(kind)[1]
        # The service's unit allows the system call prlimit, and not setrlimit.
        resource.prlimit(0, kind, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard))
