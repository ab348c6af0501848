"""Follow the cells that hold a notebook's workload, so that what is measured is what they say now."""

import ast
import contextlib
from collections.abc import Mapping
from typing import Any

from kit.api import WorkloadSource
from kit.base.errors import InputError
from kit.features.scripts import pasted
from kit.inputs.forms import is_written_for_us, names
from kit.model.workload import top_level_function
from kit.notebook.scopes import Names

_RUN_ALL = "Run all cells, then press Run."


class WorkloadCells:
    """Those between the cell that makes this and the one that calls `close`."""

    _following: "WorkloadCells | None" = None

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        # The text that each cell last ran with.
        self.ran: dict[object, str] = {}
        self.failed: set[object] = set()
        self.between: list[object] = []
        request = shell.kernel.get_parent() if hasattr(shell, "kernel") else {}
        self.first = self.running = request.get("metadata", {}).get("cellId")
        self.last: object = None
        self.ran[self.first] = request.get("content", {}).get("code", "")
        # The cell that last set each name.
        self.setters: dict[str, object] = dict.fromkeys(self._names(self.first).assigned, self.first)
        if earlier := WorkloadCells._following:
            shell.events.unregister("pre_run_cell", earlier._note)
            shell.events.unregister("post_run_cell", earlier._note_outcome)
        shell.events.register("pre_run_cell", self._note)
        shell.events.register("post_run_cell", self._note_outcome)
        WorkloadCells._following = self

    def _note(self, cell: Any) -> None:
        # papermill gives no ids, but it runs each cell only once.
        self.running = getattr(cell, "cell_id", None) or object()
        self.ran[self.running] = cell.raw_cell
        self.setters |= dict.fromkeys(self._names(self.running).assigned, self.running)
        self.failed.discard(self.running)
        if self.last is None and self.running not in self.between:
            self.between.append(self.running)

    def _note_outcome(self, outcome: Any) -> None:
        if outcome and not outcome.success:
            self.failed.add(self.running)

    def _names(self, cell: object) -> Names:
        with contextlib.suppress(SyntaxError, ValueError):
            return Names(self.shell.transform_cell(self.ran[cell]))
        return Names("")

    def close(self) -> None:
        self.last = self.running or object()
        self.between = [cell for cell in self.between if cell != self.last]

    def match(self, screen: Mapping[str, str]) -> None:
        """Take the cells and their order from the screen. Refuse if the kernel has other code than they show."""
        order: list[object] = list(screen)
        if self.first not in order or self.last not in order[order.index(self.first) :]:
            raise InputError(f"The cell with kit.Notebook or the panel's own has moved or gone. {_RUN_ALL}")
        span = slice(order.index(self.first), order.index(self.last) + 1)
        cells = [cell for cell in list(screen)[span] if screen[cell].strip()]
        for cell in cells:
            if self.ran.get(cell, "").strip() != screen[cell].strip():
                state = "has changed since it ran" if cell in self.ran else "has not been run"
                raise InputError(f"{_called(screen[cell])} {state}. Run it, or run all cells, then press Run.")
        # A function reaches the sides from the kernel, which keeps what a deleted or an earlier cell defined.
        used = {name for cell in cells for name in self._names(cell).inputs}
        defined = {name: cell for cell in cells for name in self._names(cell).assigned}
        for name in sorted((used | defined.keys()) & self.setters.keys()):
            if self.setters[name] not in screen:
                raise InputError(f"The kernel still has the {name} of a cell that was deleted. {_RUN_ALL}")
        for name in sorted({"workload", *self._names(self.last).inputs} & defined.keys()):
            if defined[name] in self.failed:
                raise InputError(f"{_called(screen[defined[name]])} ended in an error. Fix it, and run it again.")
            if self.setters[name] != defined[name] and callable(self.shell.user_ns.get(name)):
                raise InputError(f"Another cell has replaced {name}. Run the cell that should define it again.")
        self.between = [cell for cell in cells if cell not in (self.first, self.last)]

    def workload(self) -> WorkloadSource:
        done = [cell for cell in self.between if self.last is not None or cell != self.running]
        texts = [self.ran[cell] for cell in done if self.ran[cell].strip()]
        if not texts:
            raise InputError("There is no workload. Put it in a cell between kit.Notebook and notebook.run.")
        if texts[-1].startswith("%%writefile"):
            return texts[-1].partition("\n")[0].split()[-1]
        script = pasted.as_python("\n\n".join(texts) + "\n", "The workload's cell")
        tree = ast.parse(script.source)
        assignments = [node for node in tree.body if isinstance(node, ast.Assign)]
        if not (top_level_function(tree, "workload") or "workload" in names(assignments, ast.Store)):
            return script
        if is_written_for_us(tree) and not {"work", "setup"} & names(assignments, ast.Load):
            raise InputError("The cells define workload, and also work() or setup(). Delete the one not to time.")
        return self.shell.user_ns["workload"]  # type: ignore[no-any-return]


def _called(text: str) -> str:
    return f"The cell that begins “{text.strip().splitlines()[0][:60]}”"
