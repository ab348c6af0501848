"""Run commands as Slurm jobs, and follow them to their end.

Jobs are followed with `squeue`, so the cluster needs no accounting database.
"""

import contextlib
import hashlib
import io
import json
import os
import re
import shlex
import shutil
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError, JobPaths

from kit.base.errors import InputError, RunError
from kit.base.files import write_text
from kit.notebook.matrix import slurm_queue
from kit.notebook.matrix.slurm_job import run_command
from kit.notebook.matrix.slurm_options import SlurmOptions
from kit.notebook.matrix.slurm_queue import Status

_POLL_SECONDS = (0.3, 10.0)
# Long enough for a controller to restart.
_PATIENCE_SECONDS = 300
# No flag undoes these `SBATCH_*` variables. A cell is one job with one log, exclusive as the params file says.
_UNSET = ("ARRAY_INX", "WAIT", "ERROR", "EXCLUSIVE")
_GPU_VARIABLES = ("GPUS", "GPUS_PER_NODE", "GPUS_PER_SOCKET", "GPUS_PER_TASK", "GRES")


@dataclass
class _Job:
    """Jobs are followed by a unique name: it is known before sbatch answers, and ids are reused."""

    job_name: str
    id: str | None = None
    state: str | None = None
    left_over: bool = False


def run_on_slurm(
    commands: Mapping[str, Sequence[str]],
    options: SlurmOptions,
    folder: Path,
    on_change: Callable[[str, str], None],
) -> dict[str, str | None]:
    """Run each command as a job. Return None for one that exited by itself, or else why its job died.

    A name whose job, from an earlier call with this `folder`, is still queued or running is waited for
    and not submitted again. Any exception, Ctrl-C included, cancels the jobs.
    """
    if missing := [tool for tool in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(tool)]:
        raise RunError(
            f"Slurm's {missing[0]} is not on the PATH. Run this on a login node of the cluster, "
            "or use --executor local."
        )
    folder = folder.absolute()
    if re.search(r"[%\\'\n]", str(folder)):
        raise InputError(f"Slurm cannot write logs under {folder}. Choose a path with no %, \\ or '.")
    run = _Run(commands, options, folder, on_change)
    try:
        return run.finish()
    except BaseException:
        with contextlib.suppress(RunError):
            slurm_queue.cancel({job.job_name for job in run.active.values()})
        raise


@dataclass
class _Run:
    commands: Mapping[str, Sequence[str]]
    options: SlurmOptions
    folder: Path
    on_change: Callable[[str, str], None]
    waiting: deque[str] = field(default_factory=deque)
    active: dict[str, _Job] = field(default_factory=dict)
    outcomes: dict[str, str | None] = field(default_factory=dict)

    def finish(self) -> dict[str, str | None]:
        self.attach()
        last_change = time.monotonic()
        while self.waiting or self.active:
            while self.waiting and len(self.active) < self.options.max_parallel:
                self.submit(self.waiting.popleft())
                last_change = time.monotonic()
            # The controller is shared, so ask less often the longer a job takes.
            shortest, longest = _POLL_SECONDS
            time.sleep(min(longest, shortest + (time.monotonic() - last_change) / 10))
            statuses = slurm_queue.statuses(_PATIENCE_SECONDS)
            for name, job in list(self.active.items()):
                self.update(name, job, statuses.get(job.job_name))
        return {name: self.outcomes[name] for name in self.commands}

    def attach(self) -> None:
        statuses = slurm_queue.statuses()
        for name in self.commands:
            try:
                job_name = json.loads(self.record(name).read_text("utf-8"))["job_name"]
            except (OSError, ValueError, KeyError):
                job_name = ""
            status = statuses.get(job_name)
            if status and not status.ended:
                self.active[name] = _Job(job_name, status.id, left_over=status.state == "COMPLETING")
            else:
                self.waiting.append(name)
        for name, job in self.active.items():
            if not job.left_over:
                self.announce(name, job, "queued")

    def submit(self, name: str) -> None:
        job = self.active[name] = _Job(f"kit-{_slug(name)}-{uuid.uuid4().hex[:10]}")
        self.save(name, job)
        executor = _executor(self.options, self.folder, job.job_name)
        arguments = [os.fspath(word) for word in self.commands[name]], os.getcwd(), str(self.marker(job))
        try:
            # submitit prints sbatch's complaint, which the error below repeats.
            with contextlib.redirect_stderr(io.StringIO()):
                job.id = executor.submit(run_command, *arguments).job_id
        except (FailedJobError, FailedSubmissionError) as error:
            advice = "Check the `slurm` section of the params file."
            raise RunError(f"Slurm refused the job for {name}:\n{error}\n{advice}") from None
        except OSError as error:
            raise RunError(f"Cannot submit the job for {name}: {error}.") from None
        self.save(name, job)
        self.announce(name, job, "queued")

    def update(self, name: str, job: _Job, status: Status | None) -> None:
        if status and status.never_starts:
            raise RunError(
                f"Slurm will never start the job for {name}: it asks for more than is allowed "
                f"({status.reason}). Lower it in the `slurm` section of the params file."
            )
        if status and not status.ended:
            if not status.queued and not job.left_over:
                self.announce(name, job, "running")
            return
        del self.active[name]
        if job.left_over:
            self.waiting.appendleft(name)
            return
        self.outcomes[name] = self.outcome(job, status)
        if self.outcomes[name] is None:
            # A short job can start and end between two looks.
            self.announce(name, job, "running")
        self.announce(name, job, "ended")

    def outcome(self, job: _Job, status: Status | None) -> str | None:
        completed = status.state == "COMPLETED" if status else self.marker(job).exists()
        if completed:
            return None
        death = slurm_queue.DEATHS[status.state] if status else "left the queue before its command finished"
        log = JobPaths(self.folder, job.id).stdout
        return f"Slurm job {job.id} {death}." + (f" Its log is {log}." if log.exists() else "")

    def announce(self, name: str, job: _Job, state: str) -> None:
        if job.state != state:
            job.state = state
            self.on_change(name, state)

    def save(self, name: str, job: _Job) -> None:
        write_text(self.record(name), json.dumps({"name": name, "job_name": job.job_name, "id": job.id}))

    def record(self, name: str) -> Path:
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
        return self.folder / f"{_slug(name)}-{digest}.json"

    def marker(self, job: _Job) -> Path:
        return self.folder / f"{job.job_name}.exited"


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:40]


class _Executor(submitit.SlurmExecutor):
    """sbatch puts `SBATCH_*` variables above a script's directives, and only its command line above those."""

    unset: Sequence[str] = ()

    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        directives = re.findall(r"^#SBATCH (.*)", submission_file_path.read_text(), re.MULTILINE)
        flags = [word for directive in directives for word in shlex.split(directive)]
        unsetting = [word for name in self.unset for word in ("-u", f"SBATCH_{name}")]
        return ["env", *unsetting, "sbatch", *flags, str(submission_file_path)]


def _executor(options: SlurmOptions, folder: Path, job_name: str) -> submitit.SlurmExecutor:
    # Without exec the shell would die first on SIGTERM, and Slurm would cut the job's clean-up short.
    executor = _Executor(folder, python=f"exec {shlex.quote(sys.executable)}")
    executor.unset = _UNSET + (_GPU_VARIABLES if "gpus" in options.model_fields_set else ())
    executor.update_parameters(
        job_name=job_name,
        partition=options.partition,
        account=options.account,
        qos=options.qos,
        constraint=options.constraint,
        gpus_per_node=options.gpus,
        cpus_per_task=options.cpus,
        mem=options.memory,
        # None replaces submitit's 5 minutes with the partition's default.
        time=options.time,
        exclusive=options.exclusive or None,
        wckey=None,
        stderr_to_stdout=True,
        # One process needs no job step, and some Slurm releases give a step only one of the job's CPUs.
        use_srun=False,
        # When the caller is itself part of a job array, submitit would take its id for this job's.
        setup=["unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID"],
        additional_parameters={"no_requeue": True, "export": "ALL"},
    )
    return executor
