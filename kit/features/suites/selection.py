"""Choose a suite's benchmarks by words in their names, as pytest's `-k` does.

`-k "not NAME"` also spares the import of a slow file with that name.
"""

import re
from collections.abc import Collection
from pathlib import Path

from kit.base.errors import InputError
from kit.model.frontend import format_option

_TOKEN = re.compile(r"""[()]|"[^"]*"|[^\s()]+""")


def selected(names: Collection[str], words: str | None) -> list[str]:
    """A whole name chooses that benchmark alone. Words with nothing between them must all be there."""
    if not words or words in names:
        return [words] if words else list(names)
    chosen = _Expression(words, set(names)).whole()
    return [name for name in names if name in chosen]


def worth_reading(files: dict[str, Path], words: str | None) -> dict[str, Path]:
    """Leave out the files that their labels alone rule out, since a file can take minutes to import."""
    if not words or any(words.startswith(label) for label in files):
        return files
    possible = _Expression(words, set(files), rest_has_all=True).whole()
    return {label: file for label, file in files.items() if label in possible} or files


class _Expression:
    """Where the names are only beginnings, `rest_has_all` says whether their rest is taken to have every word."""

    def __init__(self, words: str, names: set[str], rest_has_all: bool | None = None) -> None:
        self.rest_has_all = rest_has_all
        self.words = words
        self.names = names
        self.tokens = _TOKEN.findall(words)

    def whole(self) -> set[str]:
        chosen = self._any_of()
        if self.tokens:
            raise self._error()
        return chosen

    def _any_of(self) -> set[str]:
        chosen = self._all_of()
        while self._takes("or"):
            chosen |= self._all_of()
        return chosen

    def _all_of(self) -> set[str]:
        chosen = self._term()
        while self._takes("and") or self.tokens[:1] not in ([], ["or"], [")"]):
            chosen &= self._term()
        return chosen

    def _term(self) -> set[str]:
        if self._takes("not"):
            # What is best for being chosen is then the opposite.
            outside = self.rest_has_all
            self.rest_has_all = None if outside is None else not outside
            excluded = self._term()
            self.rest_has_all = outside
            return self.names - excluded
        if self._takes("("):
            chosen = self._any_of()
            if not self._takes(")"):
                raise self._error()
            return chosen
        if self.tokens[:1] in ([], ["and"], ["or"], [")"]):
            raise self._error()
        word = self.tokens.pop(0).strip('"').lower()
        return {name for name in self.names if self.rest_has_all or word in name.lower()}

    def _takes(self, token: str) -> bool:
        is_next = self.tokens[:1] == [token]
        if is_next:
            del self.tokens[0]
        return is_next

    def _error(self) -> InputError:
        return InputError(
            f"{format_option('select')} cannot be {self.words!r}. Join words with and, or, not and brackets, "
            'and put a phrase in "double quotes".'
        )
