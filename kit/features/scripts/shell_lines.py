"""Python that is given on a command line: `python -c`, `python -m timeit`, and here-documents."""

import getopt
import re
import shlex
import textwrap
from typing import NamedTuple

from kit.features.scripts.install_lines import Extras, shortened

MAX_COMMAND = 20_000

# A bare `$`, or one after a user, a folder or an environment's name.
PROMPT = r"(?:\([\w.-]{1,40}\) )?(?:[\w@:~/.-]{0,80} ?\$|[%>❯➜]) "
_PYTHON = re.compile(
    rf" *+(?:{PROMPT}|!)? *+(?:(?:pip3?|uv) [^&\n]{{1,300}}&& *+)?(?P<before>(?:time ++|env ++|[A-Z_][A-Z_\d]*+=\S*+ ++"
    r"|uv run (?:(?!python)\S++ ++|--python \S++ ++){0,20})*+)(?:[\w./~-]{0,200}/)?(?:python[\d.]{0,5}t?|py)"
    r"(?: ++(?:-[XW] ?\S++|-[BEIOSsuq]++))*+ ++(?P<how>-c|-m ?timeit|(?:- *+)?<<-?) *+"
)
_WORDS = re.compile(r"""(?:[^'"\\\n|;&>#]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+")*+""", re.DOTALL)
_TIMEIT_OPTIONS = ("n:r:s:u:pv", ["number=", "repeat=", "setup=", "unit=", "process", "verbose"])


class Command(NamedTuple):
    """`lines[start:stop]` is the command."""

    start: int
    stop: int
    code: str
    extras: Extras


def python_commands(lines: list[str]) -> list[Command]:
    """Return the commands that carry Python code. One that a shell would refuse is passed over."""
    text = "\n".join(lines) + "\n"
    commands = []
    index = position = 0
    while index < len(lines):
        end = position
        if call := _PYTHON.match(text, position, position + len(lines[index])):
            extras = _surroundings(call["before"])
            rest = text[call.end() : call.end() + MAX_COMMAND]
            code, length = _here_document(rest) if "<<" in call["how"] else _arguments(call["how"], rest, extras)
            end = call.end() + length
            if code.strip():
                stop = index + text.count("\n", position, end) + 1
                commands.append(Command(index, stop, textwrap.dedent(code).rstrip(), extras))
        index += text.count("\n", position, end) + 1
        position = text.find("\n", end) + 1
    return commands


def _surroundings(before: str) -> Extras:
    extras = Extras()
    for words in re.findall(r"--with[ =](\S+)", before):
        extras.require(words.strip("'\""))
    for variable in re.findall(r"(?<!\S)[A-Z_][A-Z_\d]*+=\S*", before):
        extras.notes.append(f"Left out the variable {shortened(variable)}, which stood before the command.")
    return extras


def _here_document(rest: str) -> tuple[str, int]:
    first, *lines = rest.split("\n")
    ends = [line.strip() for line in lines]
    mark = first.strip().partition(" ")[0].strip("'\"")
    if mark not in ends:
        return "", len(rest) - 1
    count = ends.index(mark)
    return "\n" + "\n".join(lines[:count]), len("\n".join([first, *lines[: count + 1]]))


def _arguments(how: str, rest: str, extras: Extras) -> tuple[str, int]:
    """Return the code in a command's arguments, and how many characters they take."""
    match = _WORDS.match(rest)
    typed = match[0].removesuffix("\n") if match else ""
    if rest[len(typed) :].startswith(("'", '"')):
        # To a shell, all that follows is inside the open quote.
        return "", len(rest) - 1
    try:
        words = shlex.split(typed.replace("\\\n", ""))
        if how == "-c":
            if words[1:] not in ([], ["2"]):
                extras.notes.append(f"Left out the arguments after the code: {shortened(shlex.join(words[1:]))}")
            return "".join(words[:1]), len(typed)
        options, statements = getopt.getopt(words, *_TIMEIT_OPTIONS)
    except (ValueError, getopt.GetoptError):
        return "", len(typed)
    setup = [textwrap.dedent(value).strip() for flag, value in options if flag in ("-s", "--setup")]
    timed = textwrap.dedent("\n".join(statements)).strip()
    marked = f"# %%timeit\n{timed}" if "\n" in timed else f"{timed}  # %timeit"
    return "\n".join([*setup, marked]) if timed else "", len(typed)
