"""A cell's folder: what the matrix puts in, and what the cell leaves."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kit.api import FEATURES
from kit.base import owned
from kit.base.files import write_text
from kit.model.result import Result
from kit.pipeline import publishing, store

NOTEBOOK, HTML = "notebook.ipynb", "notebook.html"
ORDER, OUTCOME, PROGRESS = ".order.json", "outcome.json", ".progress"


class Outcome(BaseModel):
    """How the notebook ended. papermill's own marks cannot be trusted, and neither is this without a result."""

    error: str = ""
    log: str = ""


def run_folders(cell_folder: Path) -> list[Path]:
    return [cell_folder, *sorted(path for path in cell_folder.glob("run-*") if path.is_dir())]


@dataclass(frozen=True)
class Cell:
    name: str
    parameters: dict[str, Any]
    folder: Path

    @classmethod
    def at(cls, root: Path, number: int, name: str, parameters: dict[str, Any]) -> "Cell":
        slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-.")[:60]
        return cls(name, parameters, root.absolute() / "cells" / f"{number:02}-{slug}")

    def protect(self, is_resumed: bool) -> None:
        """Refuse now, if running the cell might replace a file of the user's."""
        if is_resumed and not owned.recorded(self.folder):
            owned.adopt_keeping_copies(self.folder, (NOTEBOOK, HTML, OUTCOME))
        owned.check(self.folder, (NOTEBOOK, HTML, OUTCOME, *(() if is_resumed else (ORDER, PROGRESS))))
        for folder in run_folders(self.folder):
            publishing.protect(folder, FEATURES.sections)

    def order(self, notebook: Path) -> list[str]:
        """Get the folder ready, and return the command that runs the cell."""
        write_text(self.folder / ORDER, json.dumps({"notebook": str(notebook), "parameters": self.parameters}))
        owned.remove(self.folder, OUTCOME)
        return [sys.executable, "-P", "-m", "kit.notebook.matrix.cell", str(self.folder)]

    def tidy(self) -> None:
        """These hold the machine's paths, and the folder may be attached to a ticket."""
        for name in (ORDER, PROGRESS):
            (self.folder / name).unlink(missing_ok=True)

    def outcome(self) -> Outcome | None:
        path = self.folder / OUTCOME
        return Outcome.model_validate_json(path.read_text()) if path.exists() else None

    def results(self) -> list[Result]:
        paths = [folder / store.RESULT for folder in run_folders(self.folder)]
        return [store.read_whole(path) for path in paths if path.exists()]

    def is_done(self) -> bool:
        outcome, results = self.outcome(), self.results()
        succeeded = bool(results) and all(result.complete and not result.exit_status() for result in results)
        return outcome is not None and not outcome.error and succeeded
