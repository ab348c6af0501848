"""Run one cell of a matrix, here or on a compute node: `python -m kit.matrix.cell FOLDER`."""

import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jinja2 import DictLoader
from nbconvert import HTMLExporter

from kit.base import owned, privacy
from kit.base.files import write_text
from kit.base.privacy import Scrubber
from kit.base.withholding import Withheld, sources_in
from kit.engine import machine
from kit.inputs.workloads import local_sources
from kit.notebook.matrix.cell_files import HTML, NOTEBOOK, ORDER, OUTCOME, PROGRESS, Outcome, run_folders
from kit.pipeline import store
from kit.pipeline.store import NOTEBOOK_VARIABLE, PLAN_ONLY_VARIABLE
from kit.report.comment import COMMENT_FILE
from kit.report.pages import REPORT
from kit.report.watchers import PROGRESS_VARIABLE

KERNEL = "perf-repro-kit"
# nbconvert's own template fetches these scripts from the web.
_BLOCKS = ("html_head_js", "jupyter_widgets", "html_head_js_mathjax", "html_head_js_mermaidjs")
_OFFLINE = "{% extends 'index.html.j2' %}" + "".join(f"{{% block {name} %}}{{% endblock %}}" for name in _BLOCKS)


def main(folder: Path) -> None:
    order = json.loads((folder / ORDER).read_text())
    privacy.know(order["parameters"])
    os.environ[NOTEBOOK_VARIABLE] = order["notebook"]
    os.environ |= {store.CELL_VARIABLE: str(folder), PROGRESS_VARIABLE: str(folder / PROGRESS)}
    _set_aside_other_machines(folder)
    # papermill formats braces in paths and saves as it goes, unscrubbed, so it works on private copies.
    with tempfile.TemporaryDirectory(prefix="kit-cell-") as scratch:
        _register_kernel(Path(scratch))
        source, draft = Path(scratch, "source.ipynb"), Path(scratch, NOTEBOOK)
        source.write_bytes(Path(order["notebook"]).read_bytes())
        outcome = _execute(source, draft, order["parameters"])
        if os.environ.get(PLAN_ONLY_VARIABLE):
            sys.exit(outcome.error or 0)
        if draft.exists():
            notebook = nbformat.read(draft, as_version=4)
            outcome = _withhold_local_files(notebook, outcome)
            _publish(notebook, folder)
    owned.write(folder, {OUTCOME: json.dumps(Scrubber().whole(outcome.model_dump()))})


def _register_kernel(folder: Path) -> None:
    """A user's own `python3` kernel may be another interpreter, one without the kit."""
    spec = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "language": "python",
    }
    write_text(folder / "kernels" / KERNEL / "kernel.json", json.dumps(spec | {"display_name": "Python 3"}))
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("JUPYTER_PATH")]))


def _set_aside_other_machines(folder: Path) -> None:
    """A resumed job may land on another node. Its first samples are kept, but cannot be added to."""
    if os.environ.get(PLAN_ONLY_VARIABLE):
        return
    for path in (path / store.RESULT for path in run_folders(folder)):
        if path.exists() and store.read(path).machine.identity != machine.describe().identity:
            owned.remove(path.parent, REPORT, COMMENT_FILE)
            path.rename(path.with_name(f"other-machine-{time.time():.0f}.json"))


def _execute(source: Path, draft: Path, parameters: dict[str, Any]) -> Outcome:
    try:
        papermill.execute_notebook(source, draft, parameters, kernel_name=KERNEL, progress_bar=False, start_timeout=300)
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if error.ename in ("InputError", "RunError") else f"{error.ename}: {error.evalue}"
        return Outcome(error=cause[:1000], log=re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))[-6000:])
    except Exception as error:
        return Outcome(error=f"The notebook did not finish: {str(error) or type(error).__name__}")
    return Outcome()


def _withhold_local_files(notebook: Any, outcome: Outcome) -> Outcome:
    """The kernel's tracebacks and warnings quote the files that it has imported."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", []) if "data" not in output]
    logs = [text for output in outputs for text in (output.get("text", ""), *output.get("traceback", []))]
    code = [cell.source for cell in notebook.cells]
    imported = [text for source in code for text in local_sources(Path.cwd(), source).values()]
    withheld = Withheld([*sources_in(logs), *imported], code)
    for output in outputs:
        output.update(withheld.data(output))
    return Outcome(**withheld.data(outcome.model_dump()))


def _publish(notebook: Any, folder: Path) -> None:
    notebook.metadata.pop("widgets", None)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.metadata.papermill.update(input_path=NOTEBOOK, output_path=NOTEBOOK)
    clean = nbformat.from_dict(Scrubber().whole(notebook))
    owned.write(folder, {NOTEBOOK: nbformat.writes(clean)})
    exporter = HTMLExporter(extra_loaders=[DictLoader({"offline": _OFFLINE})], template_file="offline")
    owned.write(folder, {HTML: exporter.from_notebook_node(clean, {"metadata": {"name": folder.name}})[0]})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
