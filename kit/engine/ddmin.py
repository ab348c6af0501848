"""Delta debugging: find a few of many changes that do what all of them do."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def ddmin(items: Sequence[Item], suffice: Callable[[list[Item]], bool], has_time: Callable[[], bool]) -> list[Item]:
    """Zeller's delta debugging. The likeliest items come first, and what is known to suffice is always returned."""
    kept, parts = list(items), 2
    if len(kept) > 2 and has_time() and suffice(kept[:1]):
        return kept[:1]
    while len(kept) > 1:
        ends = [len(kept) * part // parts for part in range(parts + 1)]
        cuts = list(itertools.pairwise(ends))
        choices = [(kept[a:b], 2) for a, b in cuts]
        choices += [(kept[:a] + kept[b:], parts - 1) for a, b in reversed(cuts) if parts > 2]
        smaller = next((choice for choice in choices if has_time() and suffice(choice[0])), None)
        if smaller:
            kept, parts = smaller[0], min(max(2, smaller[1]), len(smaller[0]))
        elif parts < len(kept) and has_time():
            parts = min(2 * parts, len(kept))
        else:
            break
    return kept
