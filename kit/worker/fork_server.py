"""Pay for a workload's imports once, then fork a worker for each pair, or become the only one."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import gc
import os
import signal
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from typing import NoReturn

from ..timing import memory
from . import cutoff, late_imports, loading, serving
from .channel import Channel
from .messages import Child, Fork, ListBenchmarks, Program, Ready, SetUp

PROBE_SECONDS = 5.0
_NEVER = 1 << 30


def main(fd: int) -> NoReturn:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    cutoff.ignore()
    channel = Channel(fd)
    program = channel.receive()
    if program is None:
        os._exit(0)
    began = time.monotonic()
    try:
        # Fresh processes are what memory is judged on, and garbage would raise their peak.
        with _collecting_once() if program.will_fork else contextlib.nullcontext():
            loading.prepare(program)
    except BaseException as error:
        serving.fail(channel, error)
    program = program._replace(import_seconds=time.monotonic() - began, import_size=memory.resident())
    with _collecting_once() if program.late_imports else contextlib.nullcontext():
        late_imports.run(program.late_imports)
    channel.send(Ready(program.will_fork and _fork_is_safe(program.device)))
    while (order := channel.receive()) is not None:
        if isinstance(order, SetUp):
            serving.serve(channel, program, order, memory.Inherited())
        elif isinstance(order, Fork):
            channel.send(Child(_fork_worker(channel, program, order)))
        elif isinstance(order, ListBenchmarks):
            serving.list_benchmarks(channel, program)
        else:
            channel.send(Child(order.pid, os.waitstatus_to_exitcode(os.waitpid(order.pid, 0)[1])))
    serving.leave()


@contextlib.contextmanager
def _collecting_once() -> Iterator[None]:
    """Imports are not timed, and a fifth of a large library's goes on collecting among objects that all survive."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_NEVER, *thresholds[1:])
    yield
    # A library that has set thresholds of its own keeps them.
    if gc.get_threshold()[0] == _NEVER:
        gc.set_threshold(thresholds[0], *gc.get_threshold()[1:])
    gc.collect()


def _fork() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _fork_worker(channel: Channel, program: Program, order: Fork) -> int:
    line, log = channel.fds
    inherited = memory.Inherited.of_this_process()
    pid = _fork()
    if pid:
        # Set from both ends, so that the group exists before the kit can stop this server's.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        os.close(line)
        os.close(log)
        return pid
    os.setpgid(0, 0)
    channel.socket.close()
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    _forget_exit_handlers()
    os.environ.update(order.variables)
    if program.outline:
        memory.take_over_pages()
    own = Channel(line)
    serving.serve(own, program, own.receive(), inherited.after_fork())


def _forget_exit_handlers() -> None:
    # What the imports arranged to clean up belongs to the fork server, and later forks still need it.
    atexit._clear()
    for entry in getattr(weakref.finalize, "_registry", {}).values():
        entry.atexit = False
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]


def _fork_is_safe(device: str) -> bool:
    """Try what a forked worker will do: thread pools and GPU contexts do not survive a fork."""
    if sys.platform != "linux" or threading.active_count() > 1 or _has_children():
        return False
    pid = _fork()
    if not pid:
        try:
            _exercise(device)
        except BaseException:
            os._exit(1)
        os._exit(0)
    deadline = time.monotonic() + PROBE_SECONDS * (1 if device == "cpu" else 6)
    while time.monotonic() < deadline:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return status == 0
        time.sleep(0.002)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    return False


def _has_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _exercise(device: str) -> None:
    if torch := sys.modules.get("torch"):
        square = torch.ones(512, 512)
        (square @ square).add(1).sum()
        if device != "cpu":
            square.to(device)
    if numpy := sys.modules.get("numpy"):
        numpy.ones((256, 256)) @ numpy.ones((256, 256))
