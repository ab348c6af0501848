"""CUDA as its manual describes it: streams that drain in real time, contexts, a caching allocator, and no forks."""

import collections
import contextlib
import os
import threading
import time
import warnings
from types import SimpleNamespace

import cards

MACHINE = cards.machine()
_ORDER = cards.in_cuda_order()
CYCLES_PER_SECOND = 2e9
QUEUE_DEPTH = 1024
# Under WSL2 a full card spills into the host's memory, and only gets slower.
SPILL_FACTOR = 5
# torch's allocator gathers all its statistics for each question.
STATISTICS_SECONDS = 1e-4

_state = SimpleNamespace(driver_pid=None, started=False, current=0, overslept=0.0)
_streams = threading.local()
_contexts = {}


class OutOfMemoryError(RuntimeError):
    pass


def _visible():
    every = _ORDER
    words = os.environ.get("CUDA_VISIBLE_DEVICES")
    if words is None:
        return list(every)
    named = (word for word in words.split(",") if word)
    known = [(str(index), f"GPU-{cards.uuid(card)}", card) for index, card in enumerate(every)]
    return [card for word in named for index, uuid, card in known if word == index or uuid.startswith(word)]


def _obstacle():
    if not MACHINE["build"]:
        return "Torch not compiled with CUDA enabled"
    if MACHINE["build"].startswith("13") and int(MACHINE["driver"].partition(".")[0]) < 580:
        return "The NVIDIA driver on your system is too old (found version 12040)."
    return "" if _visible() else "No CUDA GPUs are available"


def is_available():
    _state.driver_pid = _state.driver_pid or os.getpid()
    if "too old" in _obstacle():
        warnings.warn(f"CUDA initialization: {_obstacle()}", stacklevel=2)
    return not _obstacle()


def _start():
    if _state.driver_pid not in (None, os.getpid()):
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
    if not _state.started and not is_available():
        raise RuntimeError(_obstacle())
    _state.started = True


def is_initialized():
    return _state.started and _state.driver_pid == os.getpid()


def device_count():
    return len(_visible())


def current_device():
    _start()
    return _state.current


def set_device(index):
    _start()
    _state.current = index


class _Context:
    def __init__(self, index):
        self.card = _visible()[index]
        self.streams = []
        self.cached = []
        self.bytes = {pool: {"current": 0, "peak": 0} for pool in ("allocated", "reserved")}
        self.has_spilled = False
        cards.hold(self.card, cards.CONTEXT_BYTES)

    def _add(self, pool, size):
        figures = self.bytes[pool]
        figures["current"] += size
        figures["peak"] = max(figures.values())

    def allocate(self, size):
        block = min((each for each in self.cached if each >= size), default=None)
        if block is None:
            block = max(size, 2 << 20)
            if cards.used(self.card) + block > MACHINE["bytes"]:
                if MACHINE.get("nvml") != "wsl2":
                    raise OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size / cards.GIB:.2f} GiB.")
                self.has_spilled = True
            self._add("reserved", block)
            cards.hold(self.card, cards.CONTEXT_BYTES + self.bytes["reserved"]["current"])
        else:
            self.cached.remove(block)
        self._add("allocated", size)
        return block

    def free(self, size, block):
        self._add("allocated", -size)
        self.cached.append(block)


def context(index=None):
    index = current_device() if index is None else index
    _start()
    if index not in _contexts:
        _contexts[index] = _Context(index)
        Stream(index)
    return _contexts[index]


def _sleep_until(moment):
    # CUDA spins while it waits, so it wakes at once.
    while (left := moment - time.monotonic()) > 0:
        time.sleep(left - 0.001 if left > 0.002 else 0)


class Stream:
    def __init__(self, device=None):
        self.context = context(device)
        self.context.streams.append(self)
        self.ends = collections.deque([0.0], QUEUE_DEPTH)

    def launch(self, seconds):
        if MACHINE["capability"] < [7, 5] and MACHINE["build"].startswith("13"):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        if len(self.ends) == QUEUE_DEPTH:
            _sleep_until(self.ends[0])
        start = max(time.monotonic(), self.ends[-1])
        self.ends.append(start + seconds * (SPILL_FACTOR if self.context.has_spilled else 1))
        cards.log_busy(self.context.card, start, self.ends[-1])
        if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
            self.synchronize()

    def synchronize(self):
        _sleep_until(self.ends[-1])


def current_stream(device=None):
    chosen = getattr(_streams, "chosen", None)
    return chosen if chosen and chosen.context is context(device) else context(device).streams[0]


@contextlib.contextmanager
def stream(chosen):
    _streams.chosen = chosen
    yield
    _streams.chosen = None


def synchronize(device=None):
    done = max(time.monotonic(), *(each.ends[-1] for each in context(device).streams))
    _sleep_until(done)
    # A busy machine wakes this process late. Events leave that out, so that they read the same under any load.
    _state.overslept += time.monotonic() - done


def _sleep(cycles):
    current_stream().launch(cycles / CYCLES_PER_SECOND)


class Event:
    def __init__(self, enable_timing=False):
        self.enable_timing = enable_timing

    def record(self, stream=None):
        self.at = max(time.monotonic(), (stream or current_stream()).ends[-1])
        self.stamp = self.at - _state.overslept

    def synchronize(self):
        _sleep_until(self.at)

    def elapsed_time(self, end_event):
        if not self.enable_timing or max(self.at, end_event.at) > time.monotonic():
            raise RuntimeError("CUDA error: device not ready")
        return 1000 * (end_event.stamp - self.stamp)


def _statistics(index):
    _sleep_until(time.monotonic() + STATISTICS_SECONDS)
    found = _contexts.get(index)
    nothing = {"current": 0, "peak": 0}
    pools = ("allocated", "reserved")
    return {f"{pool}_bytes": {"all": dict(found.bytes[pool] if found else nothing)} for pool in pools} | {"num_ooms": 0}


def _reset_peaks(index):
    for figures in context(index).bytes.values():
        figures["peak"] = figures["current"]


# As in torch, the public functions look these up in `torch._C` at each call.
_C = SimpleNamespace(
    _cuda_memoryStats=_statistics,
    _cuda_resetPeakMemoryStats=_reset_peaks,
    _accelerator_getDeviceStats=_statistics,
    _accelerator_resetPeakStats=_reset_peaks,
)


def memory_stats_as_nested_dict(device=None):
    return _C._cuda_memoryStats(_state.current if device is None else device)


def memory_reserved(device=None):
    return memory_stats_as_nested_dict(device)["reserved_bytes"]["all"]["current"]


def max_memory_allocated(device=None):
    return memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["peak"]


def reset_peak_memory_stats(device=None):
    _C._cuda_resetPeakMemoryStats(_state.current if device is None else device)


def reset_max_memory_allocated(device=None):
    reset_peak_memory_stats(device)


def mem_get_info(device=None):
    return max(0, MACHINE["bytes"] - cards.used(context(device).card)), MACHINE["bytes"]


def get_device_properties(device):
    return SimpleNamespace(uuid=cards.uuid(_visible()[device]))


def get_device_capability(device=None):
    return tuple(MACHINE["capability"])
