"""Find the statements that a comment such as `# %timeit` marks as the ones to time."""

import ast
import bisect
import io
import re
import tokenize
import warnings


def parse(source: str) -> ast.Module:
    """Parse a stranger's text quietly. Every way in which that can fail is a SyntaxError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (RecursionError, MemoryError):
        raise SyntaxError("it is nested too deeply") from None
    except ValueError:
        raise SyntaxError("it has a character that no source file can hold") from None


def timed_lines(source: str) -> list[tuple[int, int, bool]]:
    """Return the first and last line of each marked run of statements, and whether it may be repeated."""
    if "%time" not in source:
        return []
    tree = parse(source)
    ends: dict[int, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            ends[node.lineno] = max(ends.get(node.lineno, 0), node.end_lineno or 0)
    marked = set()
    cells: list[tuple[int, str | None]] = []
    statement = 0
    for token in tokenize.generate_tokens(io.StringIO(source, newline=None).readline):
        if token.type == tokenize.COMMENT:
            marker = re.search(r"# (%%?)(timeit|time)$", token.string.rstrip())
            if not statement and token.string.startswith("# %%"):
                cells.append((token.start[0], marker[2] if marker and not marker.start() else None))
            elif marker and statement and marker[1] == "%%":
                cells.append((token.start[0], marker[2]))
            elif marker and statement in ends:
                marked.add((statement, ends[statement], marker[2] == "timeit"))
        elif token.type == tokenize.NEWLINE:
            statement = 0
        elif token.string.strip():
            statement = statement or token.start[0]
    starts = [node.lineno for node in tree.body]
    for index, (line, magic) in enumerate(cells):
        first = bisect.bisect_right(starts, line)
        stop = bisect.bisect_left(starts, cells[index + 1][0]) if index + 1 < len(cells) else len(starts)
        if magic and first < stop:
            marked.add((starts[first], ends[starts[stop - 1]], magic == "timeit"))
    return sorted(marked)
