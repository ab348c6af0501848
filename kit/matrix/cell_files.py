"""A cell's folder: what the matrix puts in, and what the cell leaves."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kit.base.files import write_text
from kit.model.result import Result
from kit.runs import store

NOTEBOOK, HTML = "notebook.ipynb", "notebook.html"
ORDER, OUTCOME, PROGRESS = ".order.json", "outcome.json", ".progress"


class Outcome(BaseModel):
    """How the notebook ended. papermill's own marks cannot be trusted, and neither is this without a result."""

    error: str = ""
    log: str = ""


@dataclass(frozen=True)
class Cell:
    name: str
    parameters: dict[str, Any]
    folder: Path

    @classmethod
    def at(cls, root: Path, number: int, name: str, parameters: dict[str, Any]) -> "Cell":
        slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-.")[:60]
        return cls(name, parameters, root.absolute() / "cells" / f"{number:02}-{slug}")

    def order(self, notebook: Path) -> list[str]:
        """Get the folder ready, and return the command that runs the cell."""
        write_text(self.folder / ORDER, json.dumps({"notebook": str(notebook), "parameters": self.parameters}))
        (self.folder / OUTCOME).unlink(missing_ok=True)
        return [sys.executable, "-P", "-m", "kit.matrix.cell", str(self.folder)]

    def tidy(self) -> None:
        """These hold the machine's paths, and the folder may be attached to a ticket."""
        for name in (ORDER, PROGRESS):
            (self.folder / name).unlink(missing_ok=True)

    def outcome(self) -> Outcome | None:
        path = self.folder / OUTCOME
        return Outcome.model_validate_json(path.read_text()) if path.exists() else None

    def results(self) -> list[Result]:
        paths = [self.folder / store.RESULT, *sorted(self.folder.glob(f"run-*/{store.RESULT}"))]
        return [store.read_whole(path) for path in paths if path.exists()]

    def is_done(self) -> bool:
        outcome, results = self.outcome(), self.results()
        succeeded = bool(results) and all(result.complete and not result.exit_status() for result in results)
        return outcome is not None and not outcome.error and succeeded
