"""The workers of one side, one for each rank, which take every order together."""

import contextlib
import re
import select
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kit.base import progress
from kit.engine import machine
from kit.engine.workers import failures
from kit.engine.workers.processes import Process
from kit.envs.prepared import SideError
from kit.model.comparison import Failure, Phase, Which
from kit.worker.messages import Call, Turn

POLL_SECONDS = 0.1
WATCH_SECONDS = 0.005
GOODBYE_SECONDS = 1.0
_TRACEBACK = re.compile(rb"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\S.*)")

Reply = TypeVar("Reply")
Watch = Callable[[], None] | None


class WorkerGroup:
    def __init__(self, which: Which, processes: Sequence[Process], timeout: float) -> None:
        self.which = which
        self.processes = list(processes)
        self.timeout = timeout
        self.oom_kills = machine.oom_kills()
        self.is_stopped = False

    def pause(self) -> None:
        # Idle OpenMP threads spin, so the waiting side would slow the running one.
        for process in self.processes:
            process.signal(signal.SIGSTOP)
        self.is_stopped = True

    def resume(self) -> None:
        if self.is_stopped:
            for process in self.processes:
                process.signal(signal.SIGCONT)
        self.is_stopped = False

    def send(self, order: tuple[Any, ...]) -> None:
        self.resume()
        if len(self.processes) > 1 and isinstance(order, Call | Turn):
            order = order._replace(start_at=time.clock_gettime(time.CLOCK_MONOTONIC) + 0.002 * len(self.processes))
        for process in self.processes:
            with contextlib.suppress(OSError):
                process.channel.send(order)
            if isinstance(order, Call):
                # The first rank's output stands for the side.
                order = order._replace(save_output_to=None)

    def ask(
        self, order: tuple[Any, ...], kind: type[Reply], phase: Phase, watch: Watch = None, extra_time: float = 0
    ) -> list[Reply]:
        self.send(order)
        return self.collect(kind, phase, watch, extra_time)

    def collect(self, kind: type[Reply], phase: Phase, watch: Watch = None, extra_time: float = 0) -> list[Reply]:
        """Wait for every rank's reply, calling `watch` meanwhile. One rank's failure ends them all."""
        replies: dict[int, Reply] = {}
        deadline = time.monotonic() + self.timeout + extra_time
        wait = WATCH_SECONDS if watch else POLL_SECONDS
        checked = time.monotonic()
        while len(replies) < len(self.processes):
            poll = select.poll()
            waiting = {p.channel.socket.fileno(): r for r, p in enumerate(self.processes) if r not in replies}
            for fd in waiting:
                poll.register(fd, select.POLLIN)
            for fd, _ in poll.poll(wait * 1000):
                replies[waiting[fd]] = self._receive(waiting[fd], kind, phase)
            now = time.monotonic()
            if watch:
                watch()
                wait = min(POLL_SECONDS, max(WATCH_SECONDS, 10 * (time.monotonic() - now)))
            if now - checked >= POLL_SECONDS:
                checked = now
                self._check([rank for rank in waiting.values() if rank not in replies], phase, now > deadline)
        progress.checkpoint()
        for process in self.processes:
            process.trim_log()
        return [replies[rank] for rank in range(len(self.processes))]

    def _receive(self, rank: int, kind: type[Reply], phase: Phase) -> Reply:
        reply = self.processes[rank].channel.receive()
        if reply is None:
            raise self._died(rank, phase)
        if isinstance(reply, kind):
            return reply
        # When a rank dies the others complain of a lost connection, and its death is the cause.
        for other, process in enumerate(self.processes):
            if other != rank and not process.is_alive() and not _has_reply(process):
                raise self._died(other, phase)
        raise self._failed(rank, failures.from_error(reply, phase))

    def _check(self, ranks: list[int], phase: Phase, overdue: bool) -> None:
        progress.checkpoint()
        for rank in ranks:
            self.processes[rank].trim_log()
            if not self.processes[rank].is_alive() and not _has_reply(self.processes[rank]):
                raise self._died(rank, phase)
        if overdue and ranks:
            # faulthandler then writes where each one hangs.
            for rank in ranks:
                self.processes[rank].dump_stack()
            time.sleep(0.2)
            raise self._failed(ranks[0], failures.from_timeout(self.timeout, phase), others=ranks[1:])

    def _died(self, rank: int, phase: Phase) -> SideError:
        self._let_exit([self.processes[rank]])
        status = self.processes[rank].end()
        return self._failed(rank, failures.from_exit(status, phase, machine.oom_kills() > self.oom_kills))

    def _failed(self, rank: int, failure: Failure, others: Sequence[int] = ()) -> SideError:
        failure.side = self.which
        logs = [self.processes[blamed].read_log() for blamed in (rank, *others[:3])]
        failure.log = "\n".join([*logs, failure.log]).strip()
        if len(self.processes) > 1:
            failure.cause = f"Rank {', '.join(map(str, (rank, *others)))}: {failure.cause}"
        for process in self.processes:
            process.end()
        return SideError(failure)

    def _let_exit(self, processes: Sequence[Process]) -> None:
        deadline = time.monotonic() + GOODBYE_SECONDS
        while any(process.is_alive() for process in processes) and time.monotonic() < deadline:
            time.sleep(0.001)

    def tracebacks(self) -> set[str]:
        """Return the last line of each traceback that a worker has printed."""
        lines = (line for process in self.processes for line in _TRACEBACK.findall(process.log.read_bytes()))
        return {line.decode(errors="replace")[:300] for line in lines}

    def dismiss(self) -> None:
        """Let the workers run their exit handlers, which remove temporary files, then end them."""
        self.resume()
        for process in self.processes:
            process.note_strays()
            process.channel.socket.close()
        self._let_exit(self.processes)
        self.end()

    def end(self) -> None:
        for process in self.processes:
            process.end()
            process.log.unlink(missing_ok=True)


def _has_reply(process: Process) -> bool:
    return process.status is None and process.channel.has_message()
