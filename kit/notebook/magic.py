"""`%%kit BASELINE CANDIDATE`: measure a cell's last statement on two sides.

A closing `print` is left out if it only shows a value, and is otherwise timed with the statement before it.
"""

import ast
import shlex
import shutil
from pathlib import Path
from typing import Any

from IPython.display import display

from kit import api
from kit.api import Interrupted, Result
from kit.base.errors import InputError
from kit.base.figures import listed
from kit.features.scripts import pasted
from kit.features.scripts import reader as scripts
from kit.inputs import workloads
from kit.model.plan import Plan
from kit.model.settings import Settings
from kit.model.workload import Workload
from kit.notebook import whereabouts
from kit.notebook.kernel_data import Carrier
from kit.pipeline.planning import repeat_command
from kit.report.pages import REPORT

CELL, DATA = "cell.py", "kernel_data.py"
# A ticket's comment cuts a longer block short.
MAX_SCRIPT = 4000
_SHOWING = {"print", "display", "pprint"}


def measure_cell(cell: str, kernel: dict[str, Any], sides: list[str], out: str | None, **options: Any) -> Result:
    plan, arrays = plan_cell(cell, kernel, sides, **options)
    print(plan.notes[0], flush=True)
    try:
        result = api.run(plan, out)
    except Interrupted as stop:
        _hand_over(stop.result, arrays)
        raise
    _hand_over(result, arrays)
    return result


def plan_cell(cell: str, kernel: dict[str, Any], sides: list[str], **options: Any) -> tuple[Plan, list[Path]]:
    """Return the plan, and the files that hold the kernel's arrays."""
    script = pasted.as_python(cell, "The cell")
    body = ast.parse(script.source).body
    if not body:
        raise InputError("The cell is empty. Put the statement to time under the %%kit line.")
    carrier = Carrier(kernel)
    carrier.carry(script.source)
    # This takes the place of the magic's own line, so the others keep the numbers that they have in the cell.
    opening = f"from {Path(DATA).stem} import {', '.join(carrier.carried)}" if carrier.carried else ""
    timed = _to_time(body)
    options["lines"] = options.get("lines") or f"{timed[0].lineno + 1}-{(timed[-1].end_lineno or 0) + 1}"
    whole = pasted.Script(f"{opening}\n{script.source}", script.requirements, notes=script.notes)
    workload = scripts.from_script(whole, CELL, Settings.of(options))
    workload = workloads.with_imports(workload, Path.cwd(), f"{whole.source}\n{carrier.source}")
    if carrier.carried:
        workload = workload.model_copy(update={"neighbours": workload.neighbours | {DATA: carrier.source}})
    notes = [_what_is_timed(workload)]
    if files := [path.name for path in carrier.arrays]:
        notes.append(
            f"To repeat this, the working folder needs {listed(files)}: the notebook's arrays, "
            "which are saved beside the report and are not in it."
        )
    plan = api.plan(workload, *sides, notes=notes, **options)
    plan.command = _shell_script(plan)
    return plan, carrier.arrays


def _to_time(body: list[ast.stmt]) -> list[ast.stmt]:
    """Return the last statement that does more than show a value. A `print` that computes is timed along with it."""
    last = max((place for place, statement in enumerate(body) if not _only_shows(statement)), default=len(body) - 1)
    first = max((place for place in range(last + 1) if not _is_call_of(body[place], _SHOWING)), default=last)
    is_definition = isinstance(body[first], ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
    return body[min(first + is_definition, last) : last + 1]


def _is_call_of(node: ast.AST, functions: set[str]) -> bool:
    call = node.value if isinstance(node, ast.Expr) else node
    return isinstance(call, ast.Call) and ast.unparse(call.func) in functions


def _only_shows(statement: ast.stmt) -> bool:
    plain = (ast.Expr, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.JoinedStr, ast.FormattedValue, ast.keyword)
    if _is_call_of(statement, _SHOWING):
        return all(
            isinstance(node, (*plain, ast.Attribute)) or _is_call_of(node, {*_SHOWING, "len"})
            for node in ast.walk(statement)
        )
    return all(isinstance(node, plain) for node in ast.walk(statement))


def _what_is_timed(workload: Workload) -> str:
    if workload.lines is None:
        return "Timed: the cell, as a script."
    first, last = workload.lines
    code = " ⏎ ".join(line.strip() for line in workload.source.splitlines()[first - 1 : last] if line.strip())
    where = f"line {first}" if first == last else f"lines {first}-{last}"
    return f"Timed, {where} of the cell: {code[:200]}{'…' * (len(code) > 200)}"


def _shell_script(plan: Plan) -> str:
    """Return commands that write the cell and what it reads to files, and compare those."""
    first, *rest = plan.steps
    parts = []
    for name, text in {**first.workload.public().neighbours, CELL: first.workload.source}.items():
        end = "EOF"
        while end in text.splitlines():
            end += "_"
        parts.append(f"cat > {shlex.quote(name)} <<'{end}'\n{text.rstrip()}\n{end}")
    # The source has its replacements made, and not the requirements of the `%pip` lines that were taken out.
    needs = (*first.settings.requirements, *map(shlex.quote, first.workload.requirements))
    settings = first.settings.model_copy(update={"replace": (), "requirements": needs})
    as_file = {"workload": first.workload.model_copy(update={"path": CELL}), "settings": settings}
    script = "\n".join([*parts, repeat_command("compare", [first.model_copy(update=as_file), *rest])])
    return script if len(script) <= MAX_SCRIPT else f"kit rerun {REPORT}"


def _hand_over(result: Result, arrays: list[Path]) -> None:
    assert result.folder
    for path in arrays:
        # The name has the digest of the contents.
        if not (result.folder / path.name).exists():
            shutil.copyfile(path, result.folder / path.name)
    link = whereabouts.link_to(result)
    display({"text/html": link, "text/plain": f"Report: {whereabouts.report_path(result)}"}, raw=True)
