"""`%%kit BASELINE CANDIDATE`: measure a cell's last statement on two sides."""

import ast
import shlex
from pathlib import Path
from typing import Any

from kit import api
from kit.api import Result
from kit.base.errors import InputError
from kit.features.scripts import pasted
from kit.features.scripts import reader as scripts
from kit.inputs import workloads
from kit.model import frontend
from kit.model.settings import Settings
from kit.notebook.kernel_data import Carrier

DATA = "kernel_data"


def measure_cell(cell: str, kernel: dict[str, Any], sides: list[str], out: str | None, **options: Any) -> Result:
    script = pasted.as_python(cell, "The cell")
    body = ast.parse(script.source).body
    if not body:
        raise InputError("The cell is empty. Put the statement to time under the %%kit line.")
    carrier = Carrier(kernel)
    carrier.carry(script.source)
    # This takes the place of the magic's own line, so the others keep the numbers that they have in the cell.
    opening = f"from {DATA} import {', '.join(carrier.carried)}" if carrier.carried else ""
    options["lines"] = options.get("lines") or f"{body[-1].lineno + 1}-{(body[-1].end_lineno or 0) + 1}"
    whole = pasted.Script(f"{opening}\n{script.source}", script.requirements, notes=script.notes)
    workload = scripts.from_script(whole, "cell.py", Settings.of(options))
    workload = workloads.with_imports(workload, Path.cwd(), f"{whole.source}\n{carrier.source}")
    workload = workload.model_copy(update={"neighbours": workload.neighbours | {f"{DATA}.py": carrier.source}})
    plan = api.plan(workload, *sides, **options)
    words = [*sides, *frontend.flags(plan.steps[0].settings.model_dump(exclude_defaults=True))]
    plan.command = f"%%kit {shlex.join(words)}\n{cell}"
    return api.run(plan, out)
