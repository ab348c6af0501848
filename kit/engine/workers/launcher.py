"""Start one side's workers: forks of a server that has done the imports, or fresh processes."""

import contextlib
import os
import socket
import sys
from pathlib import Path

from kit.base import places
from kit.engine.machine import THREAD_VARIABLES
from kit.engine.workers import shared_files
from kit.engine.workers.folders import SideFolders, chosen_folder
from kit.engine.workers.group import WorkerGroup
from kit.engine.workers.processes import Process, Supervisor
from kit.envs.prepared import Prepared, Project, SideError
from kit.envs.uv import COLOUR_VARIABLES
from kit.inputs.arguments import takes
from kit.inputs.attachments import real_path
from kit.inputs.imports import leading_imports
from kit.model.comparison import Failure, Which
from kit.model.plan import Case, Step
from kit.model.settings import NEW_FOLDER
from kit.model.workload import BENCHMARK, Workload
from kit.worker.messages import Child, Fork, Program, Ready, Reap

# A kernel or a shell sets these for itself, and they would change what the side imports or how fast.
_NOT_PASSED = (*COLOUR_VARIABLES, "MPLBACKEND", "PYTHONDONTWRITEBYTECODE", "PYTHONSTARTUP", "PYTHONINSPECT")
_NOT_ISOLATED = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


class Launcher:
    def __init__(self, which: Which, prepared: Prepared, step: Step, device: str, owner: Supervisor) -> None:
        self.which = which
        self.prepared = prepared
        self.settings = step.settings
        self.owner = owner
        self.given = {"device": device} if takes(step.workload, "device") else {}
        # A side that sets its own number of threads keeps it, in torch as in every other library.
        threads = None if prepared.variables.keys() & THREAD_VARIABLES else step.settings.threads
        self.program = _program(step, prepared, owner.scratch / which[:4], device)._replace(threads=threads)
        project, named = prepared.project, shared_files.texts_in(step.workload)
        # The two paths are equally long, since even that can move a process's memory.
        self.folders = SideFolders(
            owner.scratch / which[:4], named, prepared.variables, project.root if project else None
        )
        self.variables = _variables(prepared, device, threads) | self.folders.variables | prepared.variables
        self.shared_folder = None if step.settings.cwd == NEW_FOLDER else _shared_folder(step)
        self.folder = Path(_own(prepared, self.shared_folder)) if self.shared_folder else self.folders.working
        if step.settings.cwd:
            self.variables |= _anchored(self.variables) | {"PWD": str(self.folder)}
        if project:
            # An earlier commit may not have the folder that the user is in.
            self.folder.mkdir(parents=True, exist_ok=True)
            self.variables |= _in_project(self.variables, prepared, project) | {"PWD": str(self.folder)}
        self.fork_server: WorkerGroup | None = None
        self.import_tracebacks: set[str] = set()

    def start_fork_server(self, hash_seed: int) -> None:
        """Begin the imports. The other side can do its own meanwhile."""
        self.end_fork_server()
        self.fork_server = self._spawn([self._group(0, _free_port())], hash_seed, fork=True)

    def wait_for_fork_server(self) -> bool:
        assert self.fork_server is not None
        [ready] = self.fork_server.collect(Ready, "imports")
        self.fork_server.pause()
        self.import_tracebacks = self.fork_server.tracebacks()
        return ready.can_fork

    def end_fork_server(self) -> None:
        if self.fork_server is not None:
            self.fork_server.dismiss()
            self.fork_server = None

    def start_fresh(self, hash_seed: int, extra: dict[str, str] | None = None) -> WorkerGroup:
        """Begin the imports in processes of their own. Collect that reply, then send `SetUp`."""
        port = _free_port()
        shared = extra or {}
        return self._spawn([self._group(r, port) | shared for r in range(self.settings.ranks)], hash_seed, False)

    def fork(self) -> WorkerGroup:
        """Fork workers, which wait for `SetUp`."""
        server = self.fork_server
        assert server is not None
        port = _free_port()

        def ask(order: Fork | Reap, fds: tuple[int, ...] = ()) -> Child | None:
            server.resume()
            with contextlib.suppress(OSError):
                server.processes[0].channel.send(order, fds)
                return server.processes[0].channel.receive()  # type: ignore[no-any-return]
            return None

        def start(rank: int) -> Process:
            def begin(line: int, log: int) -> int:
                if child := ask(Fork(self._group(rank, port)), (line, log)):
                    return child.pid
                raise SideError(Failure(side=self.which, kind="crash", cause="The fork server died"))

            return Process(self.owner, begin, lambda pid: (ask(Reap(pid)) or Child(pid, status=1)).status)

        workers = WorkerGroup(self.which, [start(rank) for rank in range(self.settings.ranks)], self.settings.timeout)
        server.pause()
        return workers

    def params(self, case: Case) -> Case:
        params = self.given | case | self.prepared.side.params
        return {name: _own(self.prepared, value) if isinstance(value, str) else value for name, value in params.items()}

    def _spawn(self, ranks: list[dict[str, str]], hash_seed: int, fork: bool) -> WorkerGroup:
        # A script may tidy up by removing the folder that it ran in.
        self.folders.working.mkdir(exist_ok=True)
        seeded = {"PYTHONHASHSEED": str(hash_seed)} | self.variables
        processes = [Process.spawn(self.owner, self.prepared.python, seeded | own, self.folder) for own in ranks]
        workers = WorkerGroup(self.which, processes, self.settings.timeout)
        workers.send(self.program._replace(will_fork=fork))
        return workers

    def _group(self, rank: int, port: int) -> dict[str, str]:
        """Return what torchrun sets for a process group."""
        if self.settings.ranks == 1:
            return {}
        values = {
            **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank),
            **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), self.settings.ranks),
            "GROUP_RANK": 0,
            "GROUP_WORLD_SIZE": 1,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": port,
        }
        return {name: str(value) for name, value in values.items()}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def inherited_variables(prepared: Prepared) -> dict[str, str]:
    dropped = (
        _NOT_PASSED
        + ("KIT_CELL", "KIT_NOTEBOOK", "KIT_PROGRESS")
        + (_NOT_ISOLATED if prepared.record.kind == "built" else ())
    )
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    variables["PATH"] = os.pathsep.join([str(prepared.python.parent), variables.get("PATH", os.defpath)])
    return variables


def _variables(prepared: Prepared, device: str, threads: int | None) -> dict[str, str]:
    variables = inherited_variables(prepared) | {"MPLBACKEND": "agg", "KIT_DEVICE": device}
    if device == "cpu":
        variables["CUDA_VISIBLE_DEVICES"] = ""
    # JAX would take three quarters of the GPU for whichever side starts first.
    variables.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if threads:
        variables |= dict.fromkeys(THREAD_VARIABLES, str(threads))
    return variables


def _own(side: Prepared, text: str | Path) -> str:
    return side.project.with_own_paths(str(text)) if side.project else str(text)


def _in_project(variables: dict[str, str], side: Prepared, project: Project) -> dict[str, str]:
    own = {name: _own(side, variables[name]) for name in (*side.variables, "PYTHONPATH") if name in variables}
    path = filter(None, [own.get("PYTHONPATH"), *map(str, project.import_path)])
    return own | {"PYTHONPATH": os.pathsep.join(path), "KIT_PROJECT_FOLDER": str(project.root)}


def _anchored(variables: dict[str, str]) -> dict[str, str]:
    """Return the search paths with absolute entries. `PYTHONPATH=old` must mean the same from any working folder."""
    paths = {name: value.split(os.pathsep) for name, value in variables.items() if name.endswith("PATH")}
    return {
        name: os.pathsep.join(str(Path(entry).absolute()) if os.path.exists(entry) else entry for entry in entries)
        for name, entries in paths.items()
        if any(os.path.exists(entry) and not os.path.isabs(entry) for entry in entries)
    }


def _shared_folder(step: Step) -> Path:
    """Unless told, run where the user is, or beside the workload if it names a file that exists only there."""
    workload = step.workload
    if chosen := chosen_folder(step.settings):
        return chosen
    if workload.path is None:
        return Path.cwd()
    beside = Path(workload.root).resolve() if workload.root else Path(workload.path).resolve().parent
    names = shared_files.texts_in(workload if workload.root else workload.model_copy(update={"neighbours": {}}))
    only_beside = any(os.path.exists(beside / name) and not os.path.exists(name) for name in names)
    needs_here = any(os.path.exists(word) and not os.path.exists(beside / word) for word in workload.arguments)
    return beside if only_beside and not needs_here else Path.cwd()


def _copy_sources(workload: Workload, side: Prepared, copies: Path) -> list[str]:
    """Write what has no file that a worker could import. Return the folders of the side's project that stand in."""
    folders = []
    for name, source in {"kit_workload.py": workload.source, **workload.neighbours}.items():
        if workload.path is None or name == "kit_workload.py" or name in workload.runners:
            file = str(real_path(workload.local_files[name])) if name in workload.local_files else ""
            if _own(side, file) != file:
                folders.append(_own(side, file.removesuffix(os.sep + name)))
                continue
            (copies / name).parent.mkdir(parents=True, exist_ok=True)
            (copies / name).write_text(source, encoding="utf-8")
    return list(dict.fromkeys(folders))


def _timer_folder(workload: Workload, side: Prepared, path: Path, step: Step) -> str:
    """Return the folder of the code whose own timer can mark the workload's steps, if it has any besides its script."""
    if not (workload.outline and workload.outline.finds_steps):
        return ""
    if side.project:
        return str(side.project.root)
    return str(_shared_folder(step)) if workload.command else str(path.parent) if workload.neighbours else ""


def _program(step: Step, side: Prepared, scratch: Path, device: str) -> Program:
    workload = side.project.workload(step) if side.project else step.workload
    # A copy under a safe name, for the processes that the workload spawns to import.
    copies = scratch.parent / "workload" if side.project is None else scratch / "workload"
    in_project = _copy_sources(workload, side, copies)
    path = Path(_own(side, Path(workload.path).resolve())) if workload.path else copies / "kit_workload.py"
    folders = [*in_project, str(path.parent), str(copies)]
    if workload.root:
        # A suite puts its folder on the path itself, behind what is installed.
        path, folders = Path(workload.root).resolve() / workload.name, [str(copies)]
    importable = path.suffix == ".py" and path.stem.isidentifier() and path.stem not in sys.stdlib_module_names
    # A neighbour may read its rank as it is imported, so each rank imports it for itself.
    local = workload.local_modules() - {path.stem for path in places.CARRIED.glob("*.py")}
    function = workload.function if workload.form == "setup" else None
    imports = leading_imports(workload.source, function, local if step.settings.ranks > 1 else ())
    timed = [workload.lines] if workload.lines else workload.outline.timed if workload.outline else []
    first_timed = min((lines[0] for lines in timed), default=None)
    if workload.form == "script":
        imports = []
    elif first_timed:
        imports = [(line, text) for line, text in imports if line < first_timed]
    return Program(
        **workload.model_dump(include={"form", "source", "function", "lines"}),
        arguments=tuple(_own(side, word) for word in workload.arguments),
        command=_own(side, workload.command),
        step=step.settings.step or "",
        project=_timer_folder(workload, side, path, step),
        repository=str(side.project.repository) if side.project else "",
        path=str(path),
        module=path.stem if importable and path.stem not in workload.modules() else "kit_workload",
        folders=folders,
        imports=imports,
        threads=None,
        device=device,
        watch=sorted(side.modules),
        outline=workload.outline,
        benchmarks=[case[BENCHMARK] for case in step.cases if BENCHMARK in case] if workload.root else (),
    )
