"""Run a cell on this machine, and pass on its progress."""

import contextlib
import os
import subprocess
from collections.abc import Mapping

from kit.base import commands, progress
from kit.engine.workers.processes import Supervisor
from kit.notebook.matrix.cell_files import PROGRESS, Cell
from kit.report.watchers import ANSWER


def run_here(cell: Cell, command: list[str], prefix: str, variables: Mapping[str, str] | None = None) -> str | None:
    """Return why the cell's process died, or None if it ended by itself."""
    news = cell.folder / PROGRESS
    news.write_text("")
    with contextlib.closing(Supervisor()) as owner, news.open(encoding="utf-8") as lines:
        log = owner.new_path("log")
        with log.open("wb") as file:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env={**os.environ, **owner.mark, **(variables or {}), "TMPDIR": str(owner.scratch)},
                start_new_session=True,
            )
        owner.tell(f"+{process.pid}")

        def pass_on_progress() -> None:
            latest = lines.readlines()
            for answer in (line for line in latest if line.startswith(ANSWER)):
                progress.observer().answered(f"{prefix}: {answer.strip()}")
            if latest and not latest[-1].startswith(ANSWER):
                progress.status(f"{prefix}: {latest[-1].strip()}")

        try:
            commands.wait_for(process, meanwhile=pass_on_progress)
        finally:
            process.kill()
            process.wait()
            owner.tell(f"-{process.pid}")
        if process.returncode == 0:
            return None
        last = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"The cell's process ended with status {process.returncode}. {last}".strip()
