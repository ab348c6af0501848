"""Tell whether both sides fit at once, from what one side's ranks hold after their first call."""

import psutil

from kit.worker.messages import State

# The share of a GPU to leave free, for a context and for cuDNN's workspaces. Without it, work slows with no error.
GPU_HEADROOM = 0.1


def fits_twice_in_memory(ranks: list[State]) -> bool:
    return sum(state.peak - state.unmapped for state in ranks) <= psutil.virtual_memory().available


def crowds_gpu(ranks: list[State], rival_waits: bool) -> bool:
    """Say whether a GPU is nearly full, or would be once the rival has taken as much as this side."""
    for state in ranks:
        needed = sum(other.gpu_room[0] for other in ranks if other.gpu_room and other.gpu == state.gpu)
        if state.gpu_room and state.gpu_room[1] < GPU_HEADROOM + (needed if rival_waits else 0):
            return True
    return False
