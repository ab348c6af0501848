"""As much of torch as the tests' workloads use. A tensor on a GPU takes its memory, and its operations its time."""

import copy
import math
import os
import weakref
from types import SimpleNamespace

import numpy as np

from . import cuda

__version__ = "2.99.0"
version = SimpleNamespace(cuda=cuda.MACHINE["build"], hip=None)
_C = cuda._C
accelerator = SimpleNamespace(reset_peak_memory_stats=lambda: _C._accelerator_resetPeakStats(cuda.current_device()))
backends = SimpleNamespace(
    cudnn=SimpleNamespace(allow_tf32=True), cuda=SimpleNamespace(matmul=SimpleNamespace(allow_tf32=False))
)
uint8, channels_last, contiguous_format = np.uint8, "channels_last", "contiguous_format"
FLOPS = 4e13
KERNEL_SECONDS = 5e-6
_random = SimpleNamespace(generator=np.random.default_rng())


class Tensor:
    is_quantized, layout = False, "torch.strided"

    def __init__(self, values, device="cpu", memory_format=contiguous_format, seconds=KERNEL_SECONDS):
        self.values, self.device, self.memory_format = np.asarray(values), device, memory_format
        self.dtype = f"torch.{self.values.dtype}"
        if device != "cpu":
            self.index = int(device.partition(":")[2] or cuda.current_device())
            context = cuda.context(self.index)
            block = context.allocate(self.values.nbytes)
            weakref.finalize(self, context.free, self.values.nbytes, block)
            cuda.current_stream(self.index).launch(seconds)

    def _like(self, values):
        return Tensor(values, self.device, self.memory_format)

    def __add__(self, number):
        return self._like(self.values + number)

    def __mul__(self, number):
        return self._like(self.values * np.float32(number))

    def sum(self):
        return self._like(self.values.sum())

    def to(self, device):
        return Tensor(self.cpu().values, device)

    def cpu(self):
        if self.device != "cpu":
            cuda.current_stream(self.index).synchronize()
        return Tensor(self.values)

    def item(self):
        return self.cpu().values.item()

    def contiguous(self, memory_format=contiguous_format):
        return Tensor(np.ascontiguousarray(self.values), self.device, memory_format)

    def is_contiguous(self):
        return self.memory_format == contiguous_format

    def _view(self, values):
        view = copy.copy(self)
        view.values, view.base = values, self
        return view

    def reshape(self, *shape):
        return (self._view if self.is_contiguous() else self._like)(self.values.reshape(*shape))

    def split(self, size):
        return [self._view(self.values[start : start + size]) for start in range(0, len(self.values), size)]

    def detach(self):
        return self

    resolve_conj = resolve_neg = detach
    shape = property(lambda self: self.values.shape)

    def numel(self):
        return self.values.size

    def element_size(self):
        return self.values.itemsize

    def data_ptr(self):
        return self.values.ctypes.data

    def __matmul__(self, other):
        return mm(self, other)

    add = __add__


def manual_seed(seed):
    _random.generator = np.random.default_rng(seed)


def randn(*shape):
    return Tensor(_random.generator.standard_normal(shape, np.float32))


def ones(*shape, dtype=np.float32, device="cpu"):
    """The values take none of the host's memory."""
    return Tensor(np.broadcast_to(dtype(1), shape), device)


empty = ones


def mm(a, b):
    """Only of tensors that hold one value throughout."""
    values = np.broadcast_to(a.values[0] @ b.values[:, 0], (a.shape[0], b.shape[1]))
    return Tensor(values, a.device, seconds=2 * math.prod(a.shape) * b.shape[1] / FLOPS)


def _to_tf32(values):
    return ((np.ascontiguousarray(values).view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def _conv2d(images, weight, padding):
    """Each layout has its own kernel, which adds up in its own order."""
    x, w = images.values, weight.values
    is_allowed = backends.cudnn.allow_tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    if images.device != "cpu" and is_allowed and cuda.get_device_capability() >= (8, 0):
        x, w = _to_tf32(x), _to_tf32(w)
    if images.memory_format == channels_last:
        x, w = x[:, ::-1], w[:, ::-1]
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], axis=(2, 3))
    return images._like(np.tensordot(windows, w, [(1, 4, 5), (1, 2, 3)]).transpose(0, 3, 1, 2))


nn = SimpleNamespace(functional=SimpleNamespace(conv2d=_conv2d))
