"""Read another commit's version of a workload's file."""

from pathlib import Path

from kit.base.errors import InputError
from kit.features.scripts.reader import from_script, script_in
from kit.inputs.line_numbers import line_numbers
from kit.inputs.replacing import replaced
from kit.model.frontend import format_option
from kit.model.settings import Settings
from kit.model.workload import Workload


def version_of(workload: Workload, file: Path, settings: Settings) -> Workload:
    """Return the workload with this file's source. The lines that are to be timed are found again in it."""
    script = script_in(file)
    hold = format_option("hold", [workload.path])
    if workload.lines:
        numbers = line_numbers(workload.source, replaced(script.source, settings.replace))
        if not numbers.keys() >= set(workload.lines):
            raise InputError(f"Its {workload.name} does not have the lines to time. Use one version with {hold}")
        settings = settings.model_copy(update={"lines": "-".join(str(numbers[line]) for line in workload.lines)})
    own = from_script(script, workload.name, settings)
    if own.form != workload.form:
        raise InputError(f"Its {workload.name} is another kind of workload. Use one version with {hold}")
    return workload.model_copy(update={"source": own.source, "lines": own.lines})
