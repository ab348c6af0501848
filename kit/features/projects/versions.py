"""Read another commit's version of a workload's file."""

import tempfile
from pathlib import Path

from kit.base.errors import InputError
from kit.envs import checkouts
from kit.features.scripts.pasted import Script
from kit.features.scripts.reader import from_script, script_in
from kit.inputs.line_numbers import line_numbers
from kit.inputs.replacing import replaced
from kit.inputs.sides import Checkout
from kit.inputs.workloads import MAX_SOURCE
from kit.model.frontend import format_option
from kit.model.settings import Settings
from kit.model.workload import Workload


def text_at(file: Path, project: Checkout) -> str:
    return checkouts.text_of(Checkout(file.resolve(), project.revision), MAX_SOURCE)


def script_at(file: Path, project: Checkout) -> Script:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, file.name)
        copy.write_text(text_at(file, project), encoding="utf-8")
        return script_in(copy)


def version_of(workload: Workload, script: Script, settings: Settings) -> Workload:
    """Return the workload with this version of its script. The lines that are to be timed are found again in it."""
    hold = format_option("hold", [workload.path])
    if workload.lines:
        numbers = line_numbers(workload.source, replaced(script.source, settings.replace))
        if not numbers.keys() >= set(workload.lines):
            raise InputError(f"Its {workload.name} does not have the lines to time. Use one version with {hold}")
        settings = settings.model_copy(update={"lines": "-".join(str(numbers[line]) for line in workload.lines)})
    own = from_script(script, workload.name, settings)
    if own.form != workload.form:
        raise InputError(f"Its {workload.name} is another kind of workload. Use one version with {hold}")
    return workload.model_copy(update=own.model_dump(include={"source", "lines", "requirements"}))
