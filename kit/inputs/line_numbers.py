"""Find the lines of one version of a script in another."""

import difflib


def line_numbers(source: str, other: str) -> dict[int, int]:
    """Return, for each line of `source` that `other` has too, its number there.

    A rewritten line counts if the lines around it leave no doubt which it has become.
    """
    numbers: dict[int, int] = {}
    matcher = difflib.SequenceMatcher(None, source.split("\n"), other.split("\n"), autojunk=False)
    for _, start, stop, other_start, other_stop in matcher.get_opcodes():
        if stop - start == other_stop - other_start:
            numbers |= {line + 1: other_start + line - start + 1 for line in range(start, stop)}
    return numbers
