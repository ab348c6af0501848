"""Expand a matrix into combinations, by the rules of GitHub Actions."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Combination(NamedTuple):
    """`include` is the position of the entry that made it, or None if it comes from the axes."""

    values: dict[str, Any]
    include: int | None = None


def expand(
    axes: Mapping[str, Sequence[Any]],
    include: Sequence[Mapping[str, Any]],
    exclude: Sequence[Mapping[str, Any]],
) -> list[Combination]:
    """Return the product of the axes less `exclude`, then extended or added to by `include`."""
    if not axes:
        return [Combination(dict(entry), at) for at, entry in enumerate(include)]
    product = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    excluded = _index(exclude, axes)
    kept = [
        values
        for values in product
        if not any(identity(values, names) in entries for names, entries in excluded.items())
    ]
    included = _index(include, axes)
    matched: set[int] = set()
    for values in kept:
        matches = (entries.get(identity(values, names), ()) for names, entries in included.items())
        for position in sorted(itertools.chain.from_iterable(matches)):
            values.update(include[position])
            matched.add(position)
    added = [Combination(dict(entry), at) for at, entry in enumerate(include) if at not in matched]
    return [Combination(values) for values in kept] + added


def identity(values: Mapping[str, Any], names: Iterable[str]) -> Hashable:
    """Return a key that is equal for two combinations that agree on `names`."""
    return tuple(repr(values[name]) for name in names)


def _index(
    entries: Sequence[Mapping[str, Any]], axes: Iterable[str]
) -> dict[tuple[str, ...], dict[Hashable, list[int]]]:
    # One look-up per set of axes, where trying each entry on each combination would be quadratic.
    index: dict[tuple[str, ...], dict[Hashable, list[int]]] = {}
    for position, entry in enumerate(entries):
        names = tuple(name for name in axes if name in entry)
        index.setdefault(names, {}).setdefault(identity(entry, names), []).append(position)
    return index
