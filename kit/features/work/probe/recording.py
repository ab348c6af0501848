"""The probe: it starts before the workload's set-up, and then records its calls."""

from __future__ import annotations

import functools
import gc
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from ....timing import clock
from ....worker.messages import Program
from . import compiles, cuda, pretrained
from .messages import Order, Record
from .places import Places
from .recorder import Recorder
from .simulator import Simulator

MIN_TORCH = (2, 4)
# Operators that only the CPU runs, and what a GPU does instead.
_OTHER_PATHS = {
    "_safe_softmax": "Attention ran unfused. A GPU would often fuse it, and not keep the matrix of weights.",
    "_scaled_dot_product_flash_attention_for_cpu": (
        "Attention took the CPU's fused path. A GPU chooses among its own kernels by the mask and the dtype."
    ),
    "bernoulli_": "Dropout kept a mask of floats. A GPU fuses dropout, and keeps one byte for each element.",
}


class Probe:
    def __init__(self, program: Program, order: list[Any]) -> None:
        if tuple(map(int, torch.__version__.split(".")[:2])) < MIN_TORCH:
            raise RuntimeError(f"Counting work needs torch 2.4 or later, and this side has {torch.__version__}")
        self.order = Order(*order)
        self.places = Places(self.order, program.path)
        self.recorder = Simulator(self.places) if self.order.is_simulated else Recorder(self.places)
        if isinstance(self.recorder, Simulator):
            cuda.install(self.recorder)
            pretrained.install(self.recorder)
            compiles.without_kernels(self.recorder)
        else:
            _count_waits(self.recorder)
        _follow_threads(self.recorder)
        self.recorder.__enter__()

    def record(self, work: Callable[[], Any]) -> Record:
        recorder, calls = self.recorder, []
        # The set-up's garbage is not the calls' memory.
        gc.collect()
        recorder.storages.reset_peak()
        for _ in range(self.order.calls):
            if isinstance(work, clock.Resetting):
                work.reset()
            counts = recorder.counts = Counter()
            (work.work if isinstance(work, clock.Resetting) else work)()
            recorder.counts = None
            calls.append(counts)
        # What was compiled earlier, even in the set-up, is what the last call runs.
        calls[-1] += compiles.so_far(self.places)
        stand_ins = []
        if isinstance(recorder, Simulator):
            names = {operation.name for counts in calls for _, operation in counts if operation.on_gpu}
            stand_ins = [*recorder.stand_ins, *(path for name, path in _OTHER_PATHS.items() if name in names)]
        listed = [[[*key, count] for key, count in counts.items()] for counts in calls]
        at_peak = [[*key, count] for key, count in recorder.storages.at_peak().items()]
        return Record(listed, recorder.storages.peak, at_peak, stand_ins, self.places.digests())


def _count_waits(recorder: Recorder) -> None:
    def counted(plain: Any) -> Any:
        @functools.wraps(plain)
        def wait(*arguments: Any, **keywords: Any) -> Any:
            recorder.count_wait(plain.__name__)
            return plain(*arguments, **keywords)

        return wait

    torch.cuda.synchronize, torch.cuda.empty_cache = counted(torch.cuda.synchronize), counted(torch.cuda.empty_cache)


def _follow_threads(recorder: Recorder) -> None:
    """A dispatch mode holds for one thread only."""
    plain = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def bootstrap(thread: threading.Thread) -> None:
        torch._C._push_on_torch_dispatch_stack(recorder)
        try:
            plain(thread)
        finally:
            torch._C._pop_torch_dispatch_stack(None)

    threading.Thread._bootstrap_inner = bootstrap  # type: ignore[attr-defined]
