"""Install or upgrade harbour-edge from this bundle. Config and data are kept."""

import argparse
import json
import platform
import re
import shutil
import signal
import sys
import time
import venv
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from deploy.machine import (
    COMMANDS,
    CONFIG,
    CREDENTIALS,
    HOME,
    ROLES,
    TRIAL_UNITS,
    UNITS,
    Machine,
    Refusal,
    Role,
    run,
    run_as_root,
    say,
    write_file,
)

TRIAL_S = 45  # longer than the gateway's watchdog takes to notice a hang
NEEDED_MB = 600  # a release, and room for the running one to go on recording
# Most of the libraries' source, and so of the time that compiling would take.
_NEVER_IMPORTED = r"site-packages/(plotly|pygments/lexers|onnxruntime/(transformers|quantization|tools)|numpy.*/tests)/"
# In a gateway's status: it stays up, but not on its config, or without a link or its display.
_MAKING_DO = re.compile(r"running on the last good config|.*? cannot start")
_INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # the last is a dropped SSH connection


def install(machine: Machine, bundle: Path, role_name: str | None = None) -> None:
    """The new release runs on trial, through units that a power cut erases, and only then replaces the old one."""
    roles = _roles_to_install(machine, role_name)
    pins = _pins_for_this_machine(bundle)
    home = machine.root / HOME
    home.mkdir(parents=True, exist_ok=True)
    if (free_mb := shutil.disk_usage(home).free // 10**6) < NEEDED_MB:
        raise Refusal(f"{home} has {free_mb} MB free, and {NEEDED_MB} are needed.")
    release = Path(mkdtemp(prefix="release-", dir=home))
    try:
        _build_release(release, bundle, pins, roles)
        _prepare(machine, release, roles)
        _try_out(machine, release, roles)
    except BaseException:
        shutil.rmtree(release)
        raise
    _adopt(machine, release, roles)
    for other in set(home.glob("release-*")) - {release}:
        shutil.rmtree(other)
    say(f"Installed {run(release / 'bin/edge', '--version').strip()}. The manual is in {home}/current/docs.")
    if ROLES["gateway"] in roles:
        say(f"The config is /{CONFIG}. See how the gateway is doing with: sudo edge status")
    if ROLES["shore"] in roles and not (machine.root / ROLES["shore"].settings).exists():
        say("Next: sudo edge-broker setup HOST_NAME")


def _roles_to_install(machine: Machine, role_name: str | None) -> list[Role]:
    roles = machine.installed_roles()
    if role_name and ROLES[role_name] not in roles:
        roles.append(ROLES[role_name])
    return roles or [ROLES["gateway"]]


def _pins_for_this_machine(bundle: Path) -> Path:
    # A 32-bit system on a 64-bit kernel, as on many Raspberry Pis, names the kernel's architecture.
    arch = platform.machine() if sys.maxsize > 2**32 else "a 32-bit system"
    python = "{}.{}".format(*sys.version_info)
    if not (pins := bundle / "pins" / f"{arch}-{python}.txt").exists():
        offered = ", ".join(path.stem.replace("-", " with Python ") for path in sorted(bundle.glob("pins/*.txt")))
        raise Refusal(f"this is {arch} with Python {python}, and the bundle is for {offered or 'nothing'}.", 2)
    return pins


def _build_release(release: Path, bundle: Path, pins: Path, roles: list[Role]) -> None:
    say("Unpacking and compiling...")
    release.chmod(0o755)
    venv.create(release, symlinks=True)
    pip = max(bundle.glob("wheels/pip-*.whl"), default=bundle / "wheels/pip.whl") / "pip"
    options = ["--isolated", "--no-cache-dir", "--no-index", "--only-binary=:all:", "--no-compile"]
    sources: list[str | Path] = ["--find-links", bundle / "wheels", "--constraint", pins]
    try:
        run(release / "bin/python", "-I", pip, "install", *options, *sources, *(role.requirement for role in roles))
    except Refusal as error:
        raise Refusal(f"{error}\nNothing was changed. If the bundle is damaged, copy it again.") from None
    # The services may not write bytecode, and would compile everything again at each start.
    run(release / "bin/python", "-Im", "compileall", "-qj0", "-x", _NEVER_IMPORTED, release / "lib")
    for name in ("deploy", "docs"):
        # Not with the bundle's modes, which a USB stick does not keep.
        for file in filter(Path.is_file, (bundle / name).rglob("*")):
            (copy := release / file.relative_to(bundle)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _prepare(machine: Machine, release: Path, roles: list[Role]) -> None:
    """Users and a first config. None of this disturbs a release that is running."""
    (machine.root / CREDENTIALS).mkdir(0o700, parents=True, exist_ok=True)
    run("systemd-sysusers", f"--root={machine.root}", "--inline", *(f"u {role.user} -" for role in roles))
    if ROLES["gateway"] in roles:
        if not (config := machine.root / CONFIG).exists():
            write_file(config, (release / "deploy/vessel.toml").read_text("utf-8"))
        try:
            run(release / "bin/edge", "check", "--config", config)
        except Refusal as error:
            raise Refusal(f"{error}\nThe new version cannot use the config, so nothing was changed.", 2) from None


def _try_out(machine: Machine, release: Path, roles: list[Role]) -> None:
    """Returns with the release running. On any failure, what ran before runs again."""
    if not (units := [role.unit for role in roles if (machine.root / role.settings).exists()]):
        return
    is_gateway = ROLES["gateway"].unit in units
    known = _shortfalls(machine, release) if is_gateway else {}
    began_s = time.time()
    try:
        for unit in units:
            text = (release / "deploy/systemd" / unit).read_text("utf-8")
            write_file(machine.root / TRIAL_UNITS / unit, text.replace(f"/{HOME}/current", str(release)))
        _watch_start(machine, units)
        for subject, problem in (_shortfalls(machine, release) if is_gateway else {}).items():
            if subject not in known:
                raise Refusal(f"the new version started, but its status says: {problem}")
    except (Refusal, OSError, KeyboardInterrupt) as error:
        logs = "".join(machine.log_of(unit, began_s) for unit in units)
        raise Refusal(f"{str(error) or 'interrupted.'}\n\n{logs}\n{_roll_back(machine, units)}") from None


def _watch_start(machine: Machine, units: list[str]) -> None:
    say(f"Starting it, and watching it for {TRIAL_S} s...")
    machine.systemctl("daemon-reload")
    machine.systemctl("restart", *units)
    question = ("show", "--property=MainPID,SubState", *units)
    at_start = machine.systemctl(*question)
    for _ in range(TRIAL_S):
        machine.pause(1)
        if at_start.count("SubState=running") < len(units) or machine.systemctl(*question) != at_start:
            raise Refusal("the new version started, but did not stay up.")


def _shortfalls(machine: Machine, release: Path) -> dict[str, str]:
    """What the running gateway does without, by subject, since another version may word the reason otherwise."""
    try:
        status = json.loads(run(release / "bin/edge", "status", "--json", "--config", machine.root / CONFIG))
    except Refusal:  # none is running
        return {}
    return {found[0]: problem for problem in status.get("problems", ()) if (found := _MAKING_DO.match(problem))}


def _roll_back(machine: Machine, units: list[str]) -> str:
    old_units = [role.unit for role in machine.installed_roles() if role.unit in units]
    with suppress(Refusal):  # a unit that did not even load
        machine.systemctl("stop", *units)
    machine.end_trial()
    if not old_units:
        return "Nothing was installed."
    try:
        machine.systemctl("restart", *old_units)
    except Refusal:
        return "The old version is back in place, but it does not start either."
    return "The old version is running again."


def _adopt(machine: Machine, release: Path, roles: list[Role]) -> None:
    run("sync", "--file-system", release)  # the release must be on disk before anything points to it
    link = release.with_name("next")
    link.unlink(missing_ok=True)
    link.symlink_to(release.name)
    link.replace(release.with_name("current"))
    for role in roles:
        write_file(machine.root / UNITS / role.unit, (release / "deploy/systemd" / role.unit).read_text("utf-8"))
        for name in role.commands:
            write_file(machine.root / COMMANDS / name, (release / "deploy/bin" / name).read_text("utf-8"), 0o755)
    machine.end_trial()
    machine.systemctl("enable", *(role.unit for role in roles))
    run("sync", "--file-system", release)


def _interrupt_once(*_: object) -> None:
    """The first signal starts the roll-back, and no second one may cut that short."""
    for number in _INTERRUPTIONS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(prog="install", description=__doc__)
    parser.add_argument("role", nargs="?", choices=ROLES, help="default: what is installed, or else gateway")
    role_name = parser.parse_args().role
    for number in _INTERRUPTIONS:
        signal.signal(number, _interrupt_once)
    run_as_root("install", lambda machine: install(machine, Path(__file__).parent.parent, role_name))


if __name__ == "__main__":
    main()
