"""Find the lines of one version of a script in another."""

import difflib


def line_numbers(source: str, other: str) -> dict[int, int]:
    """Return, for each line of `source` that `other` has too, as it is or rewritten, its number there."""
    lines, others = source.split("\n"), other.split("\n")
    numbers: dict[int, int] = {}
    matcher = difflib.SequenceMatcher(None, lines, others, autojunk=False)
    for _, start, stop, other_start, other_stop in matcher.get_opcodes():
        if stop - start == other_stop - other_start:
            numbers |= {line + 1: other_start + line - start + 1 for line in range(start, stop)}
            continue
        for line in range(start, stop):
            for nearest in difflib.get_close_matches(lines[line], others[other_start:other_stop], n=1):
                numbers[line + 1] = other_start = others.index(nearest, other_start) + 1
    return numbers
