"""Markdown's fenced blocks."""

import re
from typing import NamedTuple

PYTHON = {"python", "python3", "py", "py3", "ipython", "ipython3", "pycon"}

_OPENING = re.compile(r"\s*+(?:[-*] |\d\. )?(`{3,}+|~{3,}+)([^`]*+)")


class Fence(NamedTuple):
    """`lines[start:stop]` is what lies between the two fences."""

    start: int
    stop: int
    language: str


def fences(lines: list[str]) -> list[Fence]:
    """Return the fenced blocks. One that is never closed runs to the end."""
    blocks = []
    mark, start, language = "", 0, ""
    for index, line in enumerate(lines):
        if not mark:
            # Python underlines part of a traceback's line with tildes and carets.
            if (opening := _OPENING.fullmatch(line)) and "^" not in line:
                mark, start, language = opening[1], index + 1, opening[2].strip().partition(" ")[0].lower()
        elif line.strip().startswith(mark) and not line.strip().strip(mark[0]):
            blocks.append(Fence(start, index, language))
            mark = ""
    if mark:
        blocks.append(Fence(start, len(lines), language))
    return blocks
