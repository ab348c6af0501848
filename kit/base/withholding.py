"""Keep the lines and values of files that the user did not attach out of what a run has printed or raised."""

import ast
import contextlib
import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kit.base import credentials, places
from kit.base.credentials import HIDDEN
from kit.base.errors import InputError
from kit.base.files import read_text

# Anything shorter also occurs in text that has nothing to do with the file.
MIN_LENGTH = 8
MAX_SOURCE = 4 << 20
# The fields of a result, and of a notebook's outputs, that can quote what a workload printed, returned or raised.
_QUOTING = {
    *{"cause", "log", "tracebacks", "alerts", "warnings", "notes", "note", "outputs_detail", "differences"},
    *{"summary", "reason", "problem", "void", "why_apart", "error", "evalue", "traceback", "text", "finding"},
}
_NUMBERS = {"turns", "metrics", "timelines"}
# As Python names a frame's file, and as warnings, pytest and IPython do.
_FRAME = re.compile(r'File "([^"\n]+\.py)"|^(?:File )?([^\s"][^"\n]{0,400}?\.py):\d', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_STRING = re.compile(r"""(?<!\w)(['"])((?:(?!\1).){1,400})\1""")
# Where a string has been cut or scrubbed before it comes here.
_GAP = re.compile(rf"…|{re.escape(HIDDEN)}|://|\\n")
_WORDS = [re.compile(rf"[{letters}]{{{MIN_LENGTH},}}") for letters in (r"\w+/=-", "A-Za-z0-9")]


class _Contents(NamedTuple):
    # Each line and value under its longest word, so that a text is searched only for those that it may have.
    quotes: dict[str, set[str]]
    # These are too short or plain to be looked for inside another line.
    other_lines: set[str]
    # A part of a value is looked up in these: all the values, and all strings and comments.
    values: str
    data: str


class Withheld:
    """`sources` are the files' texts. What `published` has too is no secret, and stays."""

    def __init__(self, sources: Iterable[str], published: Iterable[str] = ()) -> None:
        public = set(published)
        self.files = [_contents(source) for source in set(sources) - public]
        self.public = "\n".join(public)
        self._seen: dict[str, str] = {}

    def data(self, value: Any, quotes: bool = False) -> Any:
        """Return JSON-like data without the files' contents."""
        if isinstance(value, str):
            return self.text(value) if quotes else value
        if not self.files or not isinstance(value, list | dict):
            return value
        if isinstance(value, list):
            return [self.data(item, quotes) for item in value]
        return {
            key: item if key in _NUMBERS else self.data(item, quotes or key in _QUOTING) for key, item in value.items()
        }

    def text(self, text: str) -> str:
        if text not in self._seen:
            clean = plain = _COLOUR.sub("", text)
            words = set(re.findall(r"\w+", plain))
            quotes = {quote for file in self.files for word in words for quote in file.quotes.get(word, ())}
            for quote in sorted(quotes, key=len, reverse=True):
                if quote in clean and quote not in self.public:
                    clean = re.sub(rf"(?<!\w){re.escape(quote)}(?!\w)", HIDDEN, clean)
            clean = re.sub(r"(?m)(?<=  )\S.*$", self._whole_line, clean)
            clean = _STRING.sub(self._string, clean)
            for pattern in _WORDS:
                clean = pattern.sub(self._word, clean)
            self._seen[text] = text if clean == plain else clean
        return self._seen[text]

    def _whole_line(self, line: re.Match[str]) -> str:
        is_theirs = any(line[0] in file.other_lines for file in self.files)
        return HIDDEN if is_theirs and line[0] not in self.public else line[0]

    def _string(self, string: re.Match[str]) -> str:
        parts = [part for part in _GAP.split(string[2]) if len(part) >= MIN_LENGTH and part not in self.public]
        is_theirs = any(part in file.values for part in parts for file in self.files)
        return f"{string[1]}{HIDDEN}{string[1]}" if is_theirs else string[0]

    def _word(self, word: re.Match[str]) -> str:
        """A program may print only part of a value, such as the password of a connection string."""
        is_mixed = re.search(r"\d", word[0]) and re.search("[A-Za-z]", word[0])
        is_theirs = is_mixed and any(word[0] in file.data for file in self.files)
        return HIDDEN if is_theirs and word[0] not in self.public else word[0]


@functools.lru_cache(maxsize=512)
def _contents(source: str) -> _Contents:
    lines = {line.strip() for line in source.splitlines()}
    try:
        with warnings.catch_warnings(action="ignore"):
            strings = list(_strings(ast.parse(source)))
        data = "\n".join([*(text for text, _ in strings), *re.findall("#.*", source)])
    except (SyntaxError, ValueError, RecursionError):
        strings, data = [], source
    values = {text.strip() for text, is_value in strings if is_value}
    values |= {repr(text)[1:-1] for text in values}
    # A single word, such as "baseline", is also part of the kit's own sentences, so it is hidden only in quotes.
    sought = {text for text in lines | values if len(text) >= MIN_LENGTH and not text.isalpha()}
    named = {source[credential.start : credential.stop] for credential in credentials.find(source, thoroughly=False)}
    quotes = defaultdict(set)
    for quote in sought | set(filter(credentials.is_rare, named)):
        quotes[max(re.findall(r"\w+", quote), key=len, default="")].add(quote)
    return _Contents(quotes, {line for line in lines if line not in sought}, "\n".join(values), data)


def _strings(node: ast.AST, is_value: bool = True) -> Iterator[tuple[str, bool]]:
    """Yield each literal, and whether it is a value. An error's message and a key are written to be read."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.value if isinstance(node.value, str) else node.value.decode("latin-1"), is_value
    for field, children in ast.iter_fields(node):
        for child in children if isinstance(children, list) else [children]:
            if isinstance(child, ast.AST):
                yield from _strings(child, is_value and field not in ("exc", "msg", "keys", "slice"))


def sources_in(logs: Iterable[str]) -> Iterator[str]:
    """Yield the text of each local file that a traceback or a warning names, however it came to be imported."""
    names = {quoted or bare for log in logs for quoted, bare in _FRAME.findall(_COLOUR.sub("", log))}
    for name in names:
        with contextlib.suppress(InputError, OSError, RuntimeError, ValueError):
            path = Path(name).expanduser().absolute()
            if path.is_file() and not places.is_installed(path):
                yield read_text(path, MAX_SOURCE)
