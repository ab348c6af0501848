"""Remove what identifies a user or a machine, and any credential, from text that may be published."""

import builtins
import contextlib
import getpass
import keyword
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kit.base import credentials, places
from kit.base.credentials import HIDDEN

_HOMES = re.compile(r"(?<![\w.~])(?:(?:/mnt/\w)?/(?:home|Users)/[^/\s'\"<>:]+|[A-Za-z]:\\+Users\\+[^\\\s'\"<>:]+)")
# This much of a long secret is hidden too, as where an error has cut it short.
FRAGMENT = 12
_BY_NAME = ("case", "params", "parameters", "variables", "environment_variables")
# Its keys are the lines of an environment file.
_ENTRIES = "left_out"
# What this process was given as a notebook's parameters. They can turn up in any text that it publishes.
_given: dict[str, Any] = {}

# Names that identify nobody, and that replacing would garble code or the result's own words.
_COMMON = {
    *{"root", "user", "admin", "ubuntu", "runner", "jovyan", "localhost", "host", "main", "work", "setup", "data"},
    *{"torch", "numpy", "model", "kit", "cpu", "gpu", "cuda", "baseline", "candidate", "python", "linux", "app"},
    *dir(builtins),
    *keyword.kwlist,
    *sys.stdlib_module_names,
}
# Fields that hold no free text: the result's own vocabulary, raw samples and pictures.
_NOT_TEXT = {
    "timelines",
    "metrics",
    "image/png",
    "verdict",
    "kind",
    "role",
    "method",
    "cell_type",
    "output_type",
}


class Scrubber:
    def __init__(self) -> None:
        folders = {
            str(places.cache_root()): "<cache>",
            sys.prefix: "<host>",
            sys.base_prefix: "<python>",
            str(Path(__file__).parent.parent): "<kit>",
            os.getcwd(): ".",
            str(Path.home()): "~",
        }
        self.places = [
            (re.compile(rf"(?<![\w.~>-]){re.escape(path)}(?![\w.-])"), name)
            for path, name in sorted(folders.items(), key=lambda place: -len(place[0]))
            if path not in ("/", "/usr", "/usr/local", tempfile.gettempdir())
        ]
        # Tracebacks name the workers' copy of the workload, and on a cluster the temporary folder names the job.
        self.places.insert(0, (re.compile(rf"{re.escape(tempfile.gettempdir())}/kit-\w+(?=/workload/)"), "<scratch>"))
        # Each secret with what to call it, and the names of those that have been hidden.
        self.secrets: dict[str, str] = {}
        self.hidden: set[str] = set()
        self._sought: re.Pattern[str] | None = None
        self._read: set[str] = set()
        self._pieces: dict[str, str] = {}
        self._seen: dict[str, str] = {}
        self._learn_values({name: value for name, value in os.environ.items() if len(value) >= 8} | _given)
        # These may be part of a name in source code, which must still parse.
        names = dict.fromkeys((platform.node(), platform.node().partition(".")[0]), "HOSTNAME")
        with contextlib.suppress(KeyError, OSError):
            names[getpass.getuser()] = "USERNAME"
        self.names = [
            (re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"), replacement)
            for name, replacement in names.items()
            if len(name) >= 3 and name.lower() not in _COMMON
        ]

    def whole(self, document: dict[str, Any]) -> dict[str, Any]:
        """Read all of it first, so that a secret that is named in one place is known in every other."""
        self._learn(document)
        return dict(self.data(document))

    def _learn(self, value: Any, key: str = "") -> None:
        if isinstance(value, str) and value not in self._read:
            self._read.add(value)
            for credential in credentials.find(value, thoroughly=True):
                if credential.is_sought:
                    self._add(value[credential.start : credential.stop], credential.what)
        elif isinstance(value, list | tuple):
            for item in value:
                self._learn(item, "case" if key == "cases" else "")
        elif isinstance(value, dict):
            self._learn_values(value if key in _BY_NAME else {})
            self._learn(list(value) if key == _ENTRIES else [])
            for name in (name for name in value if _has_text(name, value[name])):
                self._learn(value[name], name)

    def _learn_values(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, dict):
                self._learn_values(value)
            elif isinstance(value, str) and credentials.is_secret(str(name), value):
                self._add(value, name)
            elif isinstance(value, str):
                for credential in credentials.in_urls(value):
                    if credential.is_sought:
                        self._add(value[credential.start : credential.stop], credential.what)

    def _add(self, secret: str, what: str) -> None:
        # `user:password` and `Bearer token` may each turn up by their last part alone.
        is_joined = what.lower() in ("a credential", "authorization")
        for form in {secret, re.split(r"[: ]", secret)[-1] if is_joined else secret, repr(secret)[1:-1]}:
            if credentials.is_rare(form) and form not in self.secrets:
                self.secrets[form], self._sought = what, None
                self._seen.clear()

    def _pattern(self) -> re.Pattern[str]:
        if self._sought is None:
            ordered = sorted(self.secrets, key=len, reverse=True)
            self._pieces = {
                word[at : at + FRAGMENT]: self.secrets[secret]
                for secret in ordered
                for word in re.findall(r"(?=\S*\d)[\w+/=-]{16,}", secret)
                for at in range(len(word) - FRAGMENT + 1)
            }
            self._sought = re.compile(
                "|".join(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])" for word in ordered) or "(?!)"
            )
        return self._sought

    def _hide(self, what: str | None, text: str) -> str:
        self.hidden |= {what} if what else set()
        return HIDDEN if what else text

    def _without(self, text: str, findings: Iterable[credentials.Finding]) -> str:
        pieces, end = [], 0
        for credential in sorted(findings, key=lambda credential: credential.start):
            pieces += [text[end : credential.start], self._hide(credential.what, "")] if credential.start >= end else []
            end = max(end, credential.stop)
        return "".join([*pieces, text[end:]])

    def _hide_fragment(self, word: re.Match[str]) -> str:
        pieces = (word[0][at : at + FRAGMENT] for at in range(len(word[0]) - FRAGMENT + 1))
        return self._hide(next(filter(None, map(self._pieces.get, pieces)), None), word[0])

    def text(self, text: str) -> str:
        if text not in self._seen:
            clean = self._pattern().sub(lambda match: self._hide(self.secrets[match[0]], match[0]), text)
            clean = self._without(clean, credentials.find(clean, thoroughly=False))
            clean = re.sub(rf"[\w+/=-]{{{FRAGMENT},}}", self._hide_fragment, clean) if self._pieces else clean
            for pattern, replacement in (*self.places, (_HOMES, "~"), *self.names):
                clean = pattern.sub(replacement, clean)
            self._seen[text] = clean.replace(f"://{HIDDEN}@", "://")
        return self._seen[text]

    def data(self, value: Any) -> Any:
        """Scrub every string in JSON-like data."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {key: self._field(key, item) for key, item in value.items()}

    def _field(self, key: str, value: Any) -> Any:
        if key in _BY_NAME and isinstance(value, dict):
            secret = {
                name for name, item in value.items() if isinstance(item, str) and credentials.is_secret(name, item)
            }
            return {name: self._hide(name, "") if name in secret else self.data(item) for name, item in value.items()}
        if key == _ENTRIES and isinstance(value, dict):
            return {self.text(entry): self.data(reason) for entry, reason in value.items()}
        if key == "cases" and isinstance(value, list):
            return [self._field("case", case) for case in value]
        return self.data(value) if _has_text(key, value) else value


def _has_text(key: str, value: Any) -> bool:
    """Raw samples are most of a result, and their only text is a traceback."""
    if key == "pairs" and isinstance(value, list):
        return any(side.get("tracebacks") for pair in value for side in pair.values() if isinstance(side, dict))
    return key not in _NOT_TEXT


def know(parameters: Mapping[str, Any]) -> None:
    """Have every later scrubber of this process look for the secrets among these."""
    _given.update(parameters)
