"""Compare what torch's operators are given on the two sides."""

import re
from collections import defaultdict

from kit.features.causes.profiling.profiles import Profile

# An operator is the story if it has this share of the time that operators gained.
MIN_SHARE = 0.3
SLOWER = 1.2

_SCRIPT = '''"""{name} alone, on the shapes that the workload gives it."""

import torch


def tensor(shape, dtype, strides=None, device="cpu"):
    size = torch.Size(shape).numel() if strides is None else 1 + sum((n - 1) * s for n, s in zip(shape, strides))
    # Whole numbers may be indices, and 0 is one into anything.
    values = (torch.randn(size) if dtype.is_floating_point or dtype.is_complex else torch.zeros(size)).to(device, dtype)
    return values.view(shape) if strides is None else values.as_strided(shape, strides)


def given(*arguments, **keywords):
    return arguments, keywords


arguments, keywords = given({arguments})


def work():
    return torch.ops.{name}(*arguments, **keywords)


if __name__ == "__main__":
    from torch.utils.benchmark import Timer

    print(Timer("work()", globals=globals(), num_threads=torch.get_num_threads()).blocked_autorange(min_run_time=2))
'''


def _by_operator(side: Profile) -> dict[str, dict[str, tuple[int, float]]]:
    by_name: dict[str, dict[str, tuple[int, float]]] = defaultdict(dict)
    for (name, arguments), cost in side.operator_calls.items():
        by_name[name][arguments] = cost
    return by_name


def compare(old: Profile, new: Profile) -> tuple[str, tuple[str, str] | None]:
    """Return a sentence on the operator that gained most and, if the same call is slower, its name and a script."""
    was, now = _by_operator(old), _by_operator(new)
    gains = {name: _total(calls) - _total(was.get(name, {})) for name, calls in now.items()}
    name = max(gains, key=lambda operator: gains[operator], default="")
    if not was.get(name) or gains[name] < MIN_SHARE * sum(gain for gain in gains.values() if gain > 0):
        return "", None
    arguments = max(now[name], key=lambda given: now[name][given][1] - was[name].get(given, (0, 0))[1])
    if arguments not in was[name]:
        gone = {given: cost for given, cost in was[name].items() if given not in now[name]} or was[name]
        before = max(gone, key=lambda given: gone[given][1])
        return f"{name} was given {_tensors(before)}, and is given {_tensors(arguments)}.", None
    (old_calls, old_seconds), (calls, seconds) = was[name][arguments], now[name][arguments]
    is_slower = seconds / calls > SLOWER * old_seconds / old_calls
    return "", (name, _SCRIPT.format(name=name, arguments=arguments)) if is_slower else None


def _total(calls: dict[str, tuple[int, float]]) -> float:
    return sum(seconds for _, seconds in calls.values())


def _tensors(arguments: str) -> str:
    tensors = re.findall(r"tensor\((\[.*?\]), torch\.(\w+)(, strides)?", arguments)[:4]
    return (
        ", ".join(f"{dtype}{shape}{' (strided)' * bool(strided)}" for shape, dtype, strided in tensors)
        or arguments[:80]
    )
