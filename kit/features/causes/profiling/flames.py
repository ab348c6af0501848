"""The bad side's call tree, with what each function cost on the good side, for a differential flame graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kit.features.causes.profiling.matching import Matching
from kit.features.causes.profiling.profiles import Path, Profile
from kit.features.causes.profiling.sources import Function
from kit.model.findings import Flame

NARROWEST = 0.015
MAX_DEPTH = 60


def flames(old: Profile, new: Profile, matching: Matching) -> list[Flame]:
    """Stacks differ between releases, so each box is compared by its function's cost, wherever that is called."""

    def boxes(paths: list[tuple[Path, float]], depth: int, start: float) -> Iterator[Flame]:
        below: dict[Function, list[tuple[Path, float]]] = defaultdict(list)
        for path, weight in paths:
            if len(path) > depth:
                below[path[depth][0]].append((path, weight))
        widths = {function: sum(weight for _, weight in own) / new.total for function, own in below.items()}
        for function in sorted(widths, key=lambda function: -widths[function]):
            if widths[function] >= NARROWEST and depth < MAX_DEPTH:
                before = old.inclusive.get(matching.before.get(function) or function, 0)
                costs: Any = {"baseline": before, "candidate": new.inclusive[function]}
                place: Any = {"depth": depth, "start": round(start, 4), "width": round(widths[function], 4)}
                yield Flame(name=function.name, where=function.file, **costs, **place)
                yield from boxes(below[function], depth + 1, start)
            start += widths[function]

    return list(boxes(new.paths, 0, 0.0)) if new.total else []
