"""Run every cell of a params file, and gather one result."""

import json
import shlex
import shutil
from pathlib import Path

from kit import api
from kit.api import Interrupted
from kit.base import progress
from kit.base.digests import digest
from kit.base.errors import RunError
from kit.base.files import read_text
from kit.base.privacy import Scrubber
from kit.inputs.declarations import MAX_NOTEBOOK_BYTES
from kit.model import frontend
from kit.model.comparison import Comparison, Failure
from kit.model.plan import Plan
from kit.model.result import CellRecord
from kit.notebook.matrix.cell_files import Cell
from kit.notebook.matrix.local import run_here
from kit.notebook.matrix.params_file import Params
from kit.notebook.matrix.staleness import refuse_stale
from kit.pipeline import publishing, stages, store
from kit.pipeline.merging import merge
from kit.pipeline.store import PLAN_ONLY_VARIABLE
from kit.report.wording.naming import value_text


def cell_name(params: Params, parameters: dict[str, object]) -> str:
    words = [f"{key}={value_text(parameters[key])}" for key in params.varied if key in parameters]
    return ", ".join(words) or params.notebook.stem


def run_matrix(params: Params, typed: str, out: store.Out, executor: str) -> api.Result:
    if executor == "slurm" and not shutil.which("sbatch"):
        raise RunError("There is no sbatch here. Run this on a Slurm login node, or leave out --executor.")
    with store.claim(out, params.path.stem) as folder:
        matrix = Matrix(params, folder, shlex.join(["kit", "run", typed]))
        stored = store.earlier(folder, matrix.result, same_machine=executor == "local")
        publishing.protect(folder, api.FEATURES.sections)
        try:
            matrix.run(executor, is_resumed=stored is not None)
        except KeyboardInterrupt:
            raise Interrupted(matrix.finish()) from None
        return matrix.finish()


def _digest(params: Params) -> str:
    cells = json.loads(read_text(params.notebook, MAX_NOTEBOOK_BYTES))["cells"]
    return digest(["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"], params.cells)


class Matrix:
    def __init__(self, params: Params, folder: Path, command: str) -> None:
        self.params = params
        self.folder = folder
        # A name becomes that of a folder, which may be attached to a ticket.
        scrub = Scrubber().data
        names = [cell_name(params, scrub({"parameters": values})["parameters"]) for values in params.cells]
        self.cells = [Cell.at(folder, n, *cell) for n, cell in enumerate(zip(names, params.cells, strict=True), 1)]
        self.result = store.new_result(Plan(command=command, front=frontend.current()), _digest(params))
        self.records = {
            cell.folder: CellRecord(name=cell.name, parameters=cell.parameters, folder=f"cells/{cell.folder.name}")
            for cell in self.cells
        }
        self.result.cells = list(self.records.values())
        self.save = store.Saver(self.result, folder)

    def run(self, executor: str, is_resumed: bool) -> None:
        refuse_stale((part for cell in self.cells for part in cell.results()), self.folder)
        waiting = []
        for cell in self.cells:
            if cell.is_done():
                self.gather(cell)
            else:
                cell.protect(is_resumed)
                waiting.append(cell)
        self.save()
        if executor == "slurm":
            self._on_slurm(waiting)
            return
        for cell in waiting:
            progress.status(f"{self._place(cell)}: starting")
            self.gather(cell, run_here(cell, cell.order(self.params.notebook), self._place(cell)))
            self.save()

    def _place(self, cell: Cell) -> str:
        return f"Cell {int(cell.folder.name.partition('-')[0])} of {len(self.cells)}"

    def _on_slurm(self, waiting: list[Cell]) -> None:
        from kit.notebook.matrix.slurm import run_on_slurm

        by_name = {cell.folder.name: cell for cell in waiting}
        commands = {name: cell.order(self.params.notebook) for name, cell in by_name.items()}
        # Compute nodes often have no network.
        for name, cell in by_name.items():
            place = f"{self._place(cell)}, before submitting"
            if trouble := run_here(cell, commands[name], place, {PLAN_ONLY_VARIABLE: "1"}):
                note = f"The environments of {cell.name} could not be built before submitting. {trouble}"
                self.result.notes.append(note)
                progress.status(note)

        def on_change(name: str, state: str) -> None:
            progress.status(f"{self._place(by_name[name])}: {state}")
            if state == "ended" and by_name[name].outcome():
                self.gather(by_name[name])
                self.save()

        for name, death in run_on_slurm(commands, self.params.slurm, self.folder / ".slurm", on_change).items():
            if self.records[by_name[name].folder].status == "waiting":
                self.gather(by_name[name], death)

    def gather(self, cell: Cell, death: str | None = None) -> None:
        """Add a cell that has ended. Only a stored result that says it is complete counts as done."""
        results, outcome = cell.results(), cell.outcome()
        record = self.records[cell.folder]
        first = len(self.result.comparisons)
        for part in results:
            merge(self.result, part, cell.name)
            record.machine = part.machine
        added = self.result.comparisons[first:]
        complete = bool(results) and all(part.complete for part in results)
        error = death or (outcome.error if outcome else "The cell ended without a word")
        if not complete:
            error = error or "The notebook ended without a complete result. It must call kit.compare or kit.run"
        explained = complete and any(part.exit_status() for part in results)
        if error and not explained:
            failure = Failure(kind="error", cause=error, log=outcome.log if outcome else "")
            unfinished = [c for c in added if c.role == "main" and not c.done]
            if not unfinished:
                baseline = value_text(cell.parameters.get("baseline", "the baseline"))
                unfinished = [Comparison(baseline=baseline, candidate=cell.name, step=-1, cell=cell.name)]
                self.result.comparisons += unfinished
            for comparison in unfinished:
                comparison.fail(failure)
        record.status = "failed" if error or explained else "done"
        cell.tidy()

    def finish(self) -> api.Result:
        """Store the result in the order of the params file, with what unfinished cells have so far."""
        for cell in self.cells:
            if self.records[cell.folder].status == "waiting":
                cell.tidy()
                for part in cell.results():
                    merge(self.result, part, cell.name)
        order = {cell.name: place for place, cell in enumerate(self.cells)}
        self.result.comparisons.sort(key=lambda comparison: order[comparison.cell or ""])
        self.result.complete = all(record.status != "waiting" for record in self.result.cells)
        return api.Result.of(stages.finish(self.result, self.folder, api.FEATURES))
