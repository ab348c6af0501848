"""Wait for JAX, which can wait only for an array and never for a device. Nothing here starts a backend.

Each call waits for the output of the call before. The wait that ends a turn covers every live array and callback, and
queues an empty computation on each device, which covers work whose arrays were dropped. In a script that starts JAX
itself, such work is not waited for. Visiting every live array adds to a `with` block and to a first call.
"""

from __future__ import annotations

import contextlib
import sys
from typing import Any

# For each device, a computation that does nothing, and its argument. It queues behind work whose arrays were dropped.
_fences: dict[Any, tuple[Any, Any]] = {}


def backends() -> dict[str, Any]:
    # JAX's public way to ask would start them.
    return dict(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {}))


def _live_arrays() -> list[Any]:
    return [array for backend in backends().values() for array in getattr(backend, "live_arrays", list)()]


def prepare(jax: Any) -> None:
    """Compile a fence for each device that holds an array. That takes a while, so no timer may be running."""
    # Without one, as on a release that lacks these calls, the live arrays are still waited for.
    with contextlib.suppress(AttributeError, RuntimeError, TypeError, ValueError):
        for device in {device for array in _live_arrays() for device in array.sharding.addressable_devices}:
            # Some programs free memory by deleting every live array.
            if device not in _fences or _fences[device][1].is_deleted():
                token = jax.device_put(False, device)
                _fences[device] = jax.jit(lambda flag: ~flag).lower(token).compile(), token


def wait_for(jax: Any, output: Any) -> None:
    """Wait for the arrays in `output`. One that was donated is gone, and the arrays made from it stand for it."""
    for leaf in jax.tree_util.tree_leaves(output):
        if hasattr(leaf, "block_until_ready") and not getattr(leaf, "is_deleted", bool)():
            leaf.block_until_ready()


def wait(jax: Any, output: Any) -> None:
    """Wait for all the work that can be reached. Only a failure in `output` or in a callback is raised."""
    arrays = _live_arrays()
    for fence, token in _fences.values():
        # It is refused under `disable_jit`, or once its argument is deleted.
        with contextlib.suppress(RuntimeError, ValueError):
            arrays.append(fence(token))
    for array in arrays:
        try:  # noqa: SIM105  (`suppress` would take longer than the wait)
            array.block_until_ready()
        except RuntimeError:
            pass
    wait_for(jax, output)
    getattr(jax, "effects_barrier", bool)()
