"""Where a ticket has code: between fences, on command lines, and in the middle of prose."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kit.features.scripts.fences import PYTHON
from kit.features.scripts.shell_lines import python_commands
from kit.features.scripts.transcripts import first_prompt
from kit.features.tickets.page import Page
from kit.inputs.timing_magics import parse

_OTHER_LANGUAGES = {"diff", "patch", "toml", "yaml", "yml", "json", "ini", "c", "cpp", "c++", "rust", "r", "sql"}
_OPENS = re.compile(
    r"(?:import [\w.]++(?: as \w++)?(?:[,;]| *+(?:#|$))|from [\w.]++ import |(?:async )?def \w++\(|class \w++[(:]"
    r"|[\w.]++(?:\[[^\]]*+\])?(?:, ?[\w.]++)*+(?:: [\w.\[\], |]+?)? *+[-+*/|]?=(?!=)|[\w.]++[(\[]|%%?[a-z]|![a-z]"
    r"|(?:async )?(?:for|while|if|with|try)\b[^#]*[:(\[,\\] *+(?:#|$)|# (?:%%|/// script)|@[\w.]++(?:\(|$))"
)
_GOES_ON = re.compile(
    r"#|[(\[\"']|(?:elif|else|except|finally|del|assert|await|raise)\b|[\w.]++ ?[-+*/@] ?[\w.]++$|\w++\.[\w.]++$"
    r"|.{0,60} per loop|CPU times: |Wall time: "
)
_PIECES = re.compile(r"""\"{3}|'{3}|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|#.*|[()\[\]{}]""")
_INLINE_COMMAND = re.compile(r"`((?:\$ )?(?:time )?python[^`]{5,2000}+)`")


class Block(NamedTuple):
    """`lines[start:stop]` may be code, and `text` is what to read as Python."""

    start: int
    stop: int
    text: str
    is_command: bool = False


def blocks(page: Page) -> Iterator[Block]:
    """Yield the blocks in the ticket's order."""
    fences = {fence.start - 1: fence for fence in page.fences}
    for post in page.posts:
        start = index = post.start
        while index < post.stop:
            if fence := fences.get(index):
                yield from _in_prose(page.lines[start:index], start)
                if fence.language not in _OTHER_LANGUAGES:
                    yield from _in_fence(page.lines[fence.start : fence.stop], fence.start, fence.language)
                start = index = fence.stop + 1
            else:
                index += 1
        yield from _in_prose(page.lines[start : post.stop], start)


def _commands(lines: list[str], offset: int) -> list[Block]:
    return [
        Block(offset + start, offset + stop, "\n".join(lines[start:stop]), True)
        for start, stop, _, _ in python_commands(lines)
    ]


def _in_fence(lines: list[str], offset: int, language: str) -> Iterator[Block]:
    first = next((line.strip() for line in lines if line.strip() and not line.startswith("#")), "")
    if not _OPENS.match(first) and first_prompt(lines) is None:
        if commands := _commands(lines, offset):
            yield from commands
            return
        # A shell session may show a file with `cat`.
        if language not in PYTHON and first.startswith(("$ ", "% ", "❯ ")):
            yield from _in_prose(lines, offset)
            return
    yield Block(offset, offset + len(lines), "\n".join(lines))


def _in_prose(lines: list[str], offset: int) -> Iterator[Block]:
    lines = [inline[1] if (inline := _INLINE_COMMAND.search(line)) else line for line in lines]
    commands = {command.start - offset: command for command in _commands(lines, offset)}
    index = 0
    while index < len(lines):
        if index in commands:
            yield commands[index]
            index = commands[index].stop - offset
            continue
        if first_prompt([lines[index]]) is not None:
            stop = _end_of_transcript(lines, index)
        elif _OPENS.match(lines[index].strip()[:300]) and not _is_sentence(lines[index]):
            stop = _end_of_code(lines, index)
        else:
            index += 1
            continue
        yield Block(offset + index, offset + stop, "\n".join(lines[index:stop]))
        index = stop


def _end_of_transcript(lines: list[str], start: int) -> int:
    stop = start + 1
    for index in range(start + 1, len(lines)):
        if not lines[index].strip():
            continue
        if index > stop and first_prompt([lines[index]]) is None:
            break
        stop = index + 1
    return stop


def _end_of_code(lines: list[str], start: int) -> int:
    margin = _indent(lines[start])
    stop, depth, quote, continued = 0, 0, "", False
    for index in range(start, len(lines)):
        line, text = lines[index], lines[index].strip()
        if not text:
            continue
        if not (depth > 0 or quote or continued or _indent(line) > margin):
            if _indent(line) < margin or not (_OPENS.match(text[:300]) or _GOES_ON.match(text[:300])):
                break
            if index > start and not lines[index - 1].strip() and _is_sentence(line):
                break
        depth, quote = _still_open(line, depth, quote)
        continued = text.endswith("\\")
        # After the last statement, a line that starts with `#` is a heading.
        if not text.startswith("#") or text == "# ///":
            stop = index + 1
    # A run of nothing but comments is passed as a whole, or each of its lines would start another scan.
    return stop or max(index, start + 1)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _still_open(line: str, depth: int, quote: str) -> tuple[int, str]:
    """Return the depth of brackets after a line, and the triple quote that it leaves open."""
    position = 0
    while True:
        if quote:
            position = line.find(quote, position) + len(quote)
            if position < len(quote):
                return depth, quote
        piece = _PIECES.search(line, position)
        if not piece:
            return depth, ""
        position, quote = piece.end(), piece[0] if piece[0] in ('"""', "'''") else ""
        depth += (piece[0] in "([{") - (piece[0] in ")]}")


def _is_sentence(line: str) -> bool:
    """Tell prose that begins with a call or a link from a statement."""
    text = line.strip()
    if not re.match(r"[\w.]*+[(\[\"']", text) or text.endswith("\\") or _still_open(text, 0, "") != (0, ""):
        return False
    try:
        parse(text)
    except SyntaxError:
        return True
    return False
