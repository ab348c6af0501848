"""Read a report, ask, and repeat its run."""

import os
from pathlib import Path

from kit import api
from kit.api import Result
from kit.base.errors import InputError
from kit.cli import consent
from kit.features.reruns.follow_up import RerunFollowUp
from kit.features.reruns.pinning import PinsReader
from kit.features.reruns.reading import read
from kit.model import gate
from kit.model.frontend import format_option
from kit.model.options import Device
from kit.pipeline import store

_WARNING = "This installs those packages, and perhaps the newest release too, and runs that code with your rights."


def rerun(
    report: str | os.PathLike[str],
    *,
    yes: bool = False,
    cwd: str | os.PathLike[str] | None = None,
    device: Device | None = None,
    budget: float | None = None,
    out: store.Out = None,
    check: bool = False,
    fail_on: gate.FailOn = None,
) -> Result:
    """Repeat the run in a report, on the same packages. The result's `earlier` has the report's own figures.

    It first shows what it will install and run, and does so only with `yes=True` or if you agree when it asks.
    """
    outcomes = gate.outcomes(check, fail_on)
    earlier = api.load_checked(report)
    reading = read(earlier, os.fspath(report), {"cwd": cwd, "device": device, "budget": budget})
    if out and (held := Path(out, store.RESULT).expanduser()).exists() and store.read(held).started == earlier.started:
        raise InputError(f"{out} holds the run that is to be repeated. Change {format_option('out')}.")
    consent.show(reading)
    if not yes:
        consent.ask(_WARNING)
    with store.claim(out, f"rerun-{Path(reading.steps[0].workload.name).stem[:60]}") as folder:
        plan = reading.unpack(folder)
    return api.checked(api.run_with(plan, folder, RerunFollowUp(earlier), PinsReader(reading.pins)), outcomes)
