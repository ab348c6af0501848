"""Read a file or pasted text as a workload, in whichever form it has."""

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kit.base.errors import InputError
from kit.base.files import read_text
from kit.features.scripts import pasted
from kit.inputs.clocks import times_itself
from kit.inputs.declarations import MAX_NOTEBOOK_BYTES
from kit.inputs.forms import form_of, is_written_for_us
from kit.inputs.harnesses import ADVICE, does_nothing, harness_of
from kit.inputs.replacing import replaced
from kit.inputs.timing_magics import timed_lines
from kit.inputs.workloads import read_source, with_imports
from kit.model.frontend import format_option
from kit.model.plan import Plan
from kit.model.settings import AUTO_LINES, WHOLE_SCRIPT, Settings
from kit.model.workload import Form, Workload
from kit.pipeline.environments import Environments
from kit.pipeline.features import Reader
from kit.worker.marking import find_lines


class ScriptReader(Reader):
    def workload(self, source: Any, settings: Settings, arguments: Sequence[str]) -> Workload | None:
        if isinstance(source, pasted.Script):
            workload = from_script(source, "workload.py", settings)
            return with_imports(workload, Path.cwd(), workload.source)
        return read(source, settings, arguments) if isinstance(source, str | os.PathLike) else None

    def complete(self, plan: Plan, environments: Environments) -> Plan:
        """Give each script that runs whole the outline of what its workers record."""
        steps = [step.model_copy(update={"workload": outlined(step.workload, step.settings)}) for step in plan.steps]
        return plan.model_copy(update={"steps": steps})


def outlined(workload: Workload, settings: Settings) -> Workload:
    if not workload.runs_whole or workload.command:
        return workload
    from kit.features.scripts.outlines import outline

    return workload.model_copy(update={"outline": outline(workload, settings.step)})


def read(file: str | os.PathLike[str], settings: Settings | None = None, arguments: Sequence[str] = ()) -> Workload:
    path = Path(file)
    name = f"{path.stem}.py" if _is_notebook(path) else path.name
    workload = from_script(script_in(path), name, settings or Settings())
    workload = workload.model_copy(update={"arguments": tuple(arguments), "path": str(path)})
    return with_imports(workload, path.resolve().parent, workload.source)


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def script_in(path: Path) -> pasted.Script:
    if _is_notebook(path):
        return pasted.from_notebook(read_text(path, MAX_NOTEBOOK_BYTES), str(path))
    return pasted.as_python(read_source(path), str(path))


def from_script(script: pasted.Script, name: str, settings: Settings) -> Workload:
    source = replaced(script.source, settings.replace)
    form, lines = _form(source, name, settings)
    return Workload(
        form=form, lines=lines, name=name, source=source, requirements=script.requirements, notes=script.notes
    )


def _form(source: str, name: str, settings: Settings) -> tuple[Form, tuple[int, int] | None]:
    tree = ast.parse(source)
    if not tree.body:
        raise InputError(f"{name} has no Python statements to time.")
    # A script's regions have times, but only its whole process has a peak of memory or a cold start.
    has_regions = settings.figures[0] == "time"
    if settings.lines not in (None, AUTO_LINES, WHOLE_SCRIPT):
        from kit.features.scripts.outlines import awaits, is_repeatable

        lines = _line_range(settings.lines, tree, name)
        if awaits(tree, *lines) and not has_regions:
            raise InputError(f"Lines {settings.lines} can be judged only by their time, because they await or yield.")
        return "regions" if has_regions and not is_repeatable(tree, *lines) else "lines", lines
    if settings.step and not is_written_for_us(tree):
        return "regions" if has_regions and settings.lines != WHOLE_SCRIPT else "script", None
    # Timing magics say what to time, as --lines does.
    is_marked = bool(timed_lines(source))
    if not (is_marked or is_written_for_us(tree)) and (harness := harness_of(tree)):
        raise InputError(f"{name} {ADVICE[harness]}")
    form = "script" if is_marked else form_of(tree)
    if form == "script" and not is_marked and does_nothing(tree):
        raise InputError(
            f"{name} defines functions and never calls them, so there is nothing to time. Name the function to time "
            f"work, with no arguments, or give the lines to time with {format_option('lines')}."
        )
    if form == "script" and settings.metric == "growth" and (is_marked or times_itself(tree)):
        raise InputError(
            f"Growth is the memory that each call keeps, and {name} runs only once. Give the lines to repeat with "
            f"{format_option('lines')}, name its step with {format_option('step')}, or define work()."
        )
    return "regions" if form == "script" and has_regions and settings.lines != WHOLE_SCRIPT else form, None


def _line_range(lines: str, tree: ast.Module, name: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)(?:\s*[-–:]\s*(\d+))?\s*", lines)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 0 < first <= last:
        raise InputError(
            f"{format_option('lines')} cannot be {lines!r}. Write two line numbers, as in 12-18, or auto or all."
        )
    end = tree.body[-1].end_lineno or 0
    if first > end:
        raise InputError(f"{name} ends at line {end}, before lines {lines}.")
    if find_lines(tree, first, last) is None:
        raise InputError(
            f"Lines {first}-{last} of {name} are not whole statements of one block. "
            "Move the ends to where statements begin and end."
        )
    return first, last
