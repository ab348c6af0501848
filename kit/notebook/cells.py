"""Follow the cells that hold a notebook's workload, so that what is measured is what they say now."""

import ast
from typing import Any

from kit.api import WorkloadSource
from kit.base.errors import InputError
from kit.features.scripts import pasted
from kit.inputs.forms import names
from kit.model.workload import top_level_function


class WorkloadCells:
    """Those that run between its making and `close`. A kernel still has what an earlier text of a cell defined."""

    _following: "WorkloadCells | None" = None

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.sources: dict[object, str] = {}
        self.is_open = True
        self.running: object = None
        if earlier := WorkloadCells._following:
            shell.events.unregister("pre_run_cell", earlier._note)
        shell.events.register("pre_run_cell", self._note)
        WorkloadCells._following = self

    def _note(self, cell: Any) -> None:
        # papermill gives no ids, but it runs each cell only once.
        self.running = getattr(cell, "cell_id", None) or object()
        if self.is_open or self.running in self.sources:
            self.sources[self.running] = cell.raw_cell

    def close(self) -> None:
        self.is_open = False
        self.sources.pop(self.running, None)

    def workload(self) -> WorkloadSource:
        texts = [
            text for cell, text in self.sources.items() if text.strip() and not (self.is_open and cell == self.running)
        ]
        if not texts:
            raise InputError("There is no workload. Put it in a cell between kit.Notebook and notebook.run.")
        if texts[-1].startswith("%%writefile"):
            return texts[-1].partition("\n")[0].split()[-1]
        script = pasted.as_python("\n\n".join(texts) + "\n", "The workload's cell")
        tree = ast.parse(script.source)
        assigned = names([node for node in tree.body if isinstance(node, ast.Assign)], ast.Store)
        is_named = top_level_function(tree, "workload") or "workload" in assigned
        return self.shell.user_ns["workload"] if is_named else script  # type: ignore[no-any-return]
