"""Run a command line once, in the side's environment, and put together what its Python processes have recorded."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO, Any

from ...timing import memory
from .. import activity
from ..messages import Costs, Profile, Program, Raised, State, StepLimit, StepsSeen
from ..placeholders import with_values
from ..process_state import WorkloadError
from .child import ORDER_FILE, RECORD_SUFFIX, Order, Record

POLL_SECONDS = 0.05
# Ranks keep step with each other, so once one has enough steps the others soon have too.
LAST_RANK_SECONDS = 0.25
_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


class Command:
    def __init__(self, program: Program, params: dict[str, Any]) -> None:
        self.program = program
        arguments = [shlex.quote(with_values(word, params, str)) for word in program.arguments]
        self.line = " ".join([with_values(program.command, params), *arguments])
        self.step_limit = StepLimit()
        self.profile: Profile | None = None
        self.records: list[Record] = []
        # Each record's file, with the time at which it was written. Two threads read them.
        self._read: dict[str, tuple[int, Record]] = {}
        self._reading = threading.Lock()
        self.folder = tempfile.mkdtemp(prefix="command-", dir=os.environ["KIT_SIDE_FOLDER"])
        _write_programs(os.path.join(self.folder, "bin"))
        self._last_line = ""

    def __call__(self) -> None:
        variables = {"KIT_COMMAND": self.folder, "PATH": f"{self.folder}/bin{os.pathsep}{os.environ['PATH']}"}
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
        with open(os.path.join(self.folder, ORDER_FILE), "w") as file:
            json.dump(Order(time.perf_counter(), self.program, self.step_limit, self.profile), file)
        process = subprocess.Popen(self.line, shell=True, env=os.environ | variables, stderr=subprocess.PIPE)
        relay = threading.Thread(target=self._relay, args=(process.stderr,), daemon=True)
        relay.start()
        has_ended = threading.Event()
        threading.Thread(target=self._stop_when_enough, args=(process, has_ended), daemon=True).start()
        status = process.wait()
        has_ended.set()
        self._read_records()
        if status and not self._has_enough():
            relay.join(POLL_SECONDS)
            raise WorkloadError(self._failure(status))

    def _relay(self, errors: IO[bytes]) -> None:
        for line in errors:
            os.write(2, line)
            self._last_line = line.decode(errors="replace").strip() or self._last_line

    def _stop_when_enough(self, process: subprocess.Popen[bytes], has_ended: threading.Event) -> None:
        while not has_ended.wait(POLL_SECONDS):
            self._read_records()
            if self._has_enough():
                has_ended.wait(LAST_RANK_SECONDS if len(activity.descendants()) > 2 else 0)
                for pid in (*map(int, activity.descendants()), process.pid):
                    with contextlib.suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
                return

    def _read_records(self) -> None:
        """Bring `records` up to date, oldest first. A record may appear after one that was written later."""
        with self._reading:
            for path in glob.glob(os.path.join(glob.escape(self.folder), f"*{RECORD_SUFFIX}")):
                if path not in self._read:
                    with open(path) as file:
                        self._read[path] = os.stat(path).st_mtime_ns, Record(*json.load(file))
            self.records = [record for _, record in sorted(self._read.values(), key=lambda entry: entry[0])]

    def _has_enough(self) -> bool:
        return any(_steps(record).stopped for record in self.records)

    def _failure(self, status: int) -> Raised:
        """A launcher reports only that its child failed, so the cause is the first error in any process."""
        ending = f"The command exited with status {status}"
        if error := next((Raised(*record.error) for record in self.records if record.error), None):
            return error._replace(error=f"{ending}: {error.error}")
        return Raised(ending, self._last_line[:500], causes=[], missing_module=None, in_library=False, traceback="")

    def _leading(self) -> Record | None:
        """Return the record of the process whose steps took longest. Among ranks, that is the slowest."""

        def rank(record: Record) -> tuple[bool, float, int]:
            steps, state = _steps(record), State(*record.state)
            return steps.stopped, sum(sum(span[-1]) for span in state.spans[1:3]), state.peak

        return max(self.records, key=rank, default=None)

    def state(self, own: State) -> State:
        """Return the command's state in place of the worker's own."""
        states = [State(*record.state) for record in self.records]
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * memory.RUSAGE_UNIT
        on_gpu = [state.gpu_peak for state in states if state.gpu_peak is not None]
        leading = self._leading()
        return (State(*leading.state) if leading else own)._replace(
            first_call=own.first_call,
            peak=max([largest, *(state.peak for state in states)]),
            gpu_peak=sum(on_gpu) if on_gpu else None,
            imported={name: origin for state in states for name, origin in state.imported.items()},
            strays=[file for state in states for file in state.strays],
            import_size=None,
        )

    def profiled(self, order: Profile) -> Costs:
        """Run the command, and have each of its processes profile its own steps."""
        self.profile = order
        self()
        leading = self._leading()
        return Costs(*leading.costs) if leading else Costs()


def _steps(record: Record) -> StepsSeen:
    return StepsSeen(*State(*record.state).steps)


def _write_programs(folder: str) -> None:
    """Give `python` and each package's commands to the side's interpreter.

    A borrowed torch has no torchrun of its own, and the host's would start the host's Python.
    """
    import importlib.metadata

    os.mkdir(folder)
    # The command may set a PYTHONPATH of its own.
    path = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
    python = f'PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{shlex.quote(path)} exec {shlex.quote(sys.executable)}'
    programs = dict.fromkeys(("python", "python3"), f'{python} "$@"')
    for distribution in importlib.metadata.distributions():
        for entry in distribution.entry_points:
            if entry.group == "console_scripts" and os.sep not in entry.name and entry.name not in programs:
                script = os.path.join(folder, f".{entry.name}.py")
                module, _, function = entry.value.partition("[")[0].replace(" ", "").partition(":")
                with open(script, "w") as file:
                    file.write(f"import sys\nimport {module} as module\n")
                    file.write(f"if __name__ == '__main__':\n    sys.exit(module.{function}())\n")
                programs[entry.name] = f'{python} {shlex.quote(script)} "$@"'
    for name, line in programs.items():
        with open(os.path.join(folder, name), "w") as file:
            file.write(f"#!/bin/sh\n{line}\n")
        os.chmod(os.path.join(folder, name), 0o755)
