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
from pathlib import Path
from typing import Any

from kit.base import places

HIDDEN = "[hidden]"
_SECRET = r"TOKEN(?!S|IZ)|SECRET|PASSW(?:OR)?D|CREDENTIAL|(?:API|ACCESS|PRIVATE)_?KEY|AUTH(?!OR(?!IZ))|(?<=_)KEY\b"
_SECRET_NAME = re.compile(_SECRET, re.IGNORECASE)
_PATTERNS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=://)(?!git@)[^/\s'\"<>]+@", ""),
        (
            r"(?i)([?&][\w-]*(?:token|key|secret|password|signature|sig|credential)=)[^&\s'\"<>]+",
            rf"\1{HIDDEN}",
        ),
        (r"\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,})", HIDDEN),
        (r"\b(?:sk-[\w-]{20,}|pypi-[\w-]{30,}|xox[abpr]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16})", HIDDEN),
        (r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+", HIDDEN),
        (r"\b(Bearer )[\w.~+/=-]{12,}", rf"\1{HIDDEN}"),
        (rf"\b((?=[A-Z0-9_]{{0,60}}?(?:{_SECRET}))[A-Z0-9_]+=)[^\s'\"]+", rf"\1{HIDDEN}"),
        (
            rf"(?i)((?:{_SECRET})['\"]?\]?(?:: ?str)? ?[=:] ?['\"])(?=[^'\"]{{0,200}}\d)[\w./+=-]{{8,}}",
            rf"\1{HIDDEN}",
        ),
        (r"(?i)((?:--|-p )[\w-]*(?:token|password|secret|api[-_]key)[ =])[^\s'\"]{6,}", rf"\1{HIDDEN}"),
        (r"(?<![\w.~])(?:/mnt/\w)?/(?:home|Users)/[^/\s'\"<>:]+", "~"),
    )
]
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
    "pairs",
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
        self.secrets = sorted(
            (v for name, v in os.environ.items() if _SECRET_NAME.search(name) and len(v) >= 8 and v[0] != "/"),
            key=len,
            reverse=True,
        )
        # These may be part of a name in source code, which must still parse.
        names = dict.fromkeys((platform.node(), platform.node().partition(".")[0]), "HOSTNAME")
        with contextlib.suppress(KeyError, OSError):
            names[getpass.getuser()] = "USERNAME"
        self.names = [
            (re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"), replacement)
            for name, replacement in names.items()
            if len(name) >= 3 and name.lower() not in _COMMON
        ]
        self._seen: dict[str, str] = {}

    def text(self, text: str) -> str:
        if text not in self._seen:
            clean = text
            for secret in self.secrets:
                clean = clean.replace(secret, HIDDEN)
            for pattern, replacement in (*self.places, *_PATTERNS, *self.names):
                clean = pattern.sub(replacement, clean)
            self._seen[text] = clean
        return self._seen[text]

    def whole(self, document: dict[str, Any], first: str) -> dict[str, Any]:
        """Read the part `first` beforehand, so that a secret among its parameters is also known in the rest."""
        self.data(document[first])
        self._seen.clear()
        return dict(self.data(document))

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
        if key in ("case", "params", "parameters", "variables", "environment_variables") and isinstance(value, dict):
            secret = {name for name, item in value.items() if _SECRET_NAME.search(name) and isinstance(item, str)}
            self.secrets += [value[name] for name in secret if len(value[name]) >= 8]
            return {name: HIDDEN if name in secret else self.data(item) for name, item in value.items()}
        if key == "cases" and isinstance(value, list):
            return [self._field("case", case) for case in value]
        return value if key in _NOT_TEXT else self.data(value)
