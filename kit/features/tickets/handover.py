"""The notebook and the params file that repeat a ticket's run on another machine."""

import json
import pprint
from typing import Any

import nbformat
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from kit.base.privacy import Scrubber
from kit.features.tickets.reading import NO_SANDBOX
from kit.model.options import as_typed
from kit.model.plan import Plan
from kit.model.settings import NEW_FOLDER
from kit.report.comment import as_text

NOTEBOOK, PARAMS, SCRIPT = "repro.ipynb", "params.yaml", "ticket_script.py"
_OWN_PARAMETERS = {"requirements", "lines", "replace", "cwd", "budget", "device"}

_START = f"""import tempfile
from pathlib import Path

import kit

notebook = kit.Notebook("{NOTEBOOK}")
# The script is saved apart from your files, since it may write beside itself.
scratch = tempfile.TemporaryDirectory()
script = Path(scratch.name, "{SCRIPT}")"""
_RUN = """def reproduce(good, bad, requirements, lines, replace, cwd, device, budget):
    # A stand-in in a folder of another machine is left out here, so that the script uses what it names.
    at_hand = [swap for swap in replace if not swap.partition("=")[2].startswith(("/", "~", ".")) or is_here(swap)]
    options = {{"requirements": requirements, "lines": lines, "replace": at_hand, "device": device}}
    plan = kit.plan(script, good, bad, cwd=cwd or {new!r}, budget=budget or None, **options, **about)
    plan.from_ticket = True
    return plan


def is_here(swap):
    return Path(swap.partition("=")[2]).expanduser().exists()


about = {about}
notebook.run(reproduce)"""


def files(plan: Plan, source: str, replace: list[str]) -> dict[str, str]:
    """`source` is the script as the ticket has it, before any replacement."""
    step = plan.steps[0]
    parameters = {
        "good": (step.baseline.spec, "a side from before the slowdown"),
        "bad": (step.candidate.spec, "a side that has it"),
        "requirements": (list(step.settings.requirements), "what else every side needs"),
        "lines": (step.settings.lines or "", "the lines to time, or auto for those that the script times itself"),
        "replace": (replace, "hub ids or paths in the script, each with what stands in for it"),
        "cwd": ("", "the folder that the script runs in; empty for a new one for each side"),
        "device": ("auto", "cpu or cuda; auto takes the GPU if there is one"),
        "budget": (step.settings.budget or 0.0, "seconds of measuring; 0 to let the kit choose"),
        "out": ("", "the folder for the report; empty for a new one in outputs/"),
    }
    given = step.settings.model_dump(exclude_defaults=True, exclude=_OWN_PARAMETERS)
    about: dict[str, Any] = {name: as_typed(name, value) for name, value in given.items()}
    about |= {"title": plan.title, "reported": [figure.model_dump(exclude_defaults=True) for figure in plan.reported]}
    declared = "\n".join(f"{name} = {json.dumps(value)}  # {text}" for name, (value, text) in parameters.items())
    cells = [
        new_markdown_cell(
            f"# {as_text(plan.title) or 'A reported slowdown'}\n\nThis runs the ticket's script on two sides."
        ),
        new_code_cell(declared, metadata={"tags": ["parameters"]}),
        new_code_cell(_START),
        new_markdown_cell(f"## The script\n\nIt is the reporter's, so read it before you run it. {NO_SANDBOX}"),
        new_code_cell(f'%%writefile "{{script}}"\n{source}'),
        new_markdown_cell("## Is it real, and how large"),
        new_code_cell(_RUN.format(new=NEW_FOLDER, about=pprint.pformat(about, width=110, sort_dicts=False))),
        new_markdown_cell("## Why, and did the results change"),
        new_code_cell('notebook.show("cause", "outputs", otherwise="Only a regression is profiled.")'),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.from_dict(Scrubber().whole(new_notebook(cells=cells, metadata={"kernelspec": kernel})))
    params = {
        "notebook": NOTEBOOK,
        "parameters": {"good": step.baseline.spec}
        | ({} if step.settings.cwd == NEW_FOLDER else {"cwd": step.settings.cwd}),
        "matrix": {"bad": [step.candidate.spec]},
    }
    return {
        NOTEBOOK: nbformat.writes(notebook) + "\n",
        PARAMS: f"# This runs the script in {NOTEBOOK}.\n# {NO_SANDBOX}\n"
        + yaml.safe_dump(Scrubber().whole(params), sort_keys=False),
    }
