"""Run the checks, and give each line of the findings as soon as it is known."""

import contextlib
import importlib.metadata
import os
import platform
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from kit import api
from kit.base.errors import InputError, KitError, suggest
from kit.base.figures import count, listed
from kit.cli.doctor import cpu_checks, gpu_checks
from kit.cli.doctor.harness import Check, Harness, Outcome
from kit.engine import device_selection, machine
from kit.report.wording.environment import machine_facts
from kit.timing import nvml

CHECKS = cpu_checks.CHECKS | gpu_checks.CHECKS
MARKS = {True: "pass", False: "FAIL", None: "skip"}


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in CHECKS:
            raise InputError(f"There is no check {name}. {suggest(name, CHECKS)}")


def examine(names: Sequence[str], say: Callable[[str], None]) -> bool:
    """Run these checks, or else all that apply, and return whether they passed."""
    began = time.monotonic()
    for name, value in _environment():
        say(f"{name}: {value}")
    say("")
    outcomes: dict[str, Outcome] = {}

    def record(name: str, outcome: Outcome) -> None:
        outcomes[name] = outcome
        lead = f"{MARKS[outcome.passed]}  {name:<15}"
        say(textwrap.fill(outcome.figures, 118, initial_indent=lead, subsequent_indent=" " * len(lead)))

    with tempfile.TemporaryDirectory(prefix="kit-doctor-") as scratch:
        for device, checks in (("cpu", cpu_checks.CHECKS), ("cuda", gpu_checks.CHECKS)):
            harness, wanted = Harness(Path(scratch), device), [name for name in checks if name in names or not names]
            if wanted and device == "cuda" and (obstacle := _obstacle(harness)):
                record("gpu", obstacle._replace(passed=False) if names else obstacle)
                continue
            for name in wanted:
                record(name, _outcome(checks[name], harness))
    failed = [name for name, outcome in outcomes.items() if outcome.passed is False]
    passed = count(sum(outcome.passed is True for outcome in outcomes.values()), "check")
    ending = f"Failed: {listed(failed, len(failed))}." if failed else "None failed."
    say(f"\n{passed} passed in {time.monotonic() - began:.0f} s. {ending}")
    return not failed


def _environment() -> list[tuple[str, str]]:
    versions = [f"Python {platform.python_version()}"]
    for name in ("perf-repro-kit", "torch", "triton", "uv"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    return [*machine_facts(machine.describe()), ("Software", ", ".join(versions))]


def _obstacle(harness: Harness) -> Outcome | None:
    """Say why the GPU's checks cannot run. An NVIDIA GPU that the installed torch cannot use is a failure."""
    if device_selection.offered("auto") != "cuda":
        return Outcome(None, "This machine offers no CUDA GPU.")
    if "torch" not in importlib.metadata.packages_distributions():
        return Outcome(None, "The checks of the GPU need torch, which is not installed.")
    try:
        api.device_for(api.plan(harness.workload("spinning"), "host", "host", device="cuda").steps[0])
    except InputError as error:
        # AMD's driver is also there for graphics alone, which torch is not meant to use.
        is_nvidia = nvml.installed() or os.path.exists(device_selection.NVIDIA_FILE)
        return Outcome(False if is_nvidia else None, str(error))
    return None


def _outcome(check: Check, harness: Harness) -> Outcome:
    try:
        return check(harness)
    except (KitError, subprocess.TimeoutExpired) as error:
        return Outcome(False, f"It could not be run. {error}")
    except Exception as error:
        # The other checks still have something to say, above all on a machine where things break.
        return Outcome(False, f"It broke: {error!r}")
