"""What people paste becomes plain Python, on the same lines wherever that can be done."""

import json
import re
import textwrap
from dataclasses import dataclass

from kit.base.errors import InputError
from kit.features.scripts.fences import PYTHON, fences
from kit.features.scripts.install_lines import Extras, read_header, shortened
from kit.features.scripts.magics import without_magics
from kit.features.scripts.shell_lines import python_commands
from kit.features.scripts.transcripts import first_prompt, typed_lines
from kit.inputs.timing_magics import parse

_FROM_WEB_PAGES = str.maketrans(dict.fromkeys("\u00a0\u2007\u202f", " ") | dict.fromkeys("\u200b\ufeff", ""))


@dataclass(frozen=True)
class Script:
    source: str
    requirements: tuple[str, ...] = ()
    # The header's `requires-python`, as typed.
    python: str | None = None
    # What was left out or changed.
    notes: tuple[str, ...] = ()


def as_python(text: str, name: str) -> Script:
    """Return `text` as Python that needs no IPython. Text that is Python already comes back unchanged."""
    extras = Extras()
    return _script(_source(text, name, extras), name, extras)


def from_notebook(text: str, name: str) -> Script:
    """Return the code cells of a notebook's JSON, each after a `# %%` line."""
    try:
        notebook = json.loads(text)
        cells = ["".join(cell["source"]) if cell["cell_type"] == "code" else "" for cell in notebook["cells"]]
        language = str(notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python"))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: this is not a notebook's JSON. Save it again.") from None
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise InputError(f"{name} is not a notebook of format 4. Open it in Jupyter and save it again.") from None
    if not language.lower().startswith("python"):
        raise InputError(f"{name} is a notebook in {shortened(language)}. Give one in Python.")
    extras = Extras()
    sources = [
        _source(cell, f"{name}, cell {number}", extras).rstrip() for number, cell in enumerate(cells, 1) if cell.strip()
    ]
    return _script("".join(f"# %%\n{source}\n" for source in sources), name, extras)


def plain_lines(text: str) -> list[str]:
    """Split text into lines, without a web page's unusual spaces or a terminal's colours."""
    return re.split(r"\r\n?|\n", re.sub(r"\x1b\[[0-9;]*+m", "", text).translate(_FROM_WEB_PAGES))


def _script(source: str, name: str, extras: Extras) -> Script:
    python = read_header(source, name, extras)
    return Script(source, tuple(dict.fromkeys(extras.requirements)), python, tuple(dict.fromkeys(extras.notes)))


def _source(text: str, name: str, extras: Extras) -> str:
    if _is_python(text):
        return text
    lines = plain_lines(text)
    try:
        lines = _fenced(lines, extras) if fences(lines) else _block(lines, extras)
    except SyntaxError as error:
        number = min(error.lineno or 1, len(lines))
        raise InputError(
            f"{name}, line {number}: this is not Python ({error.msg}): {shortened(lines[number - 1])!r}. "
            "Fix that line or remove it."
        ) from None
    return "\n".join(lines).rstrip() + "\n"


def _is_python(text: str) -> bool:
    try:
        parse(text)
    except SyntaxError:
        return False
    # To Python, `In [1]: f()` is an annotation.
    return not text.lstrip().startswith("In [")


def _fenced(lines: list[str], extras: Extras) -> list[str]:
    """Return the code between the fences, and blank lines for the prose and the output around it."""
    code: list[str] = []
    failures = []
    for start, stop, language in fences(lines):
        try:
            block = _block(lines[start:stop], extras)
        except SyntaxError as error:
            error.lineno = start + (error.lineno or 1)
            if language in PYTHON:
                raise
            failures.append(error)
            for line in lines[start:stop]:
                extras.take_installs(line)
            extras.notes.append(f"Left out lines {start + 1}-{stop}, which are not Python.")
            continue
        code += [""] * (start - len(code)) + block
        if any("# %%time" in line for line in block):
            code.append("# %%")
    if failures and not any(code):
        raise failures[0]
    return code


def _block(lines: list[str], extras: Extras) -> list[str]:
    """Return one run of code as Python, or raise the SyntaxError of its likeliest reading."""
    lines = textwrap.dedent("\n".join(lines)).split("\n")
    if _is_python("\n".join(lines)):
        return lines
    prompt, commands = first_prompt(lines), python_commands(lines)
    if prompt is None and not commands:
        return _checked(without_magics(lines, extras))
    # A prompt may be in a docstring, and `!python -c` may be one line of a longer cell.
    if (code := _as_cell(lines, extras)) is not None:
        return code
    if prompt is not None:
        before = _as_cell(lines[:prompt], extras) or [""] * prompt
        for line in lines[:prompt]:
            extras.take_installs(line)
        return _checked(before + without_magics(typed_lines(lines[prompt:]), extras))
    first = commands[0]
    for command in commands:
        if command.code != first.code:
            raise SyntaxError("a second command, with other code", (None, command.start + 1, None, None))
    for line in lines[: first.start + 1]:
        extras.take_installs(line)
    extras.requirements += first.extras.requirements
    extras.notes += first.extras.notes
    return _checked([""] * first.start + first.code.split("\n"))


def _as_cell(lines: list[str], extras: Extras) -> list[str] | None:
    """Return the lines as Python if they hold statements, and nothing but magics is in the way."""
    own = Extras()
    code = without_magics(lines, own)
    source = "\n".join(code)
    if not _is_python(source) or not parse(source).body or re.search(r"^In \[", source, re.MULTILINE):
        return None
    extras.requirements += own.requirements
    extras.notes += own.notes
    return code


def _checked(lines: list[str]) -> list[str]:
    parse("\n".join(lines))
    return lines
