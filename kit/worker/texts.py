"""Take out of a text what differs between two processes that do the same thing."""

from __future__ import annotations

import functools
import os
import re

SIDE_FOLDER = "<side folder>"
DECIMAL = re.compile(r"(-?(?<!\d)\d+(?:\.\d+(?:e[+-]?\d{1,3})?|\.?e[+-]\d{1,3}))")
# Only inside the angle brackets of a repr. Any other hexadecimal number may be a result.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=>|[,;: ][^<>\n]{0,300}>)")


@functools.lru_cache(maxsize=1)
def _spellings(*folders: str) -> list[str]:
    spellings = {spell(folder) for folder in folders if folder for spell in (os.path.normpath, os.path.realpath)}
    return sorted(spellings, key=len, reverse=True)


def side_folders() -> list[str]:
    return _spellings(os.environ.get("KIT_SIDE_FOLDER", ""), os.environ.get("KIT_PROJECT_FOLDER", ""))


def neutral(text: str, folders: list[str]) -> str:
    """Return the text without the side's own folder, and without the addresses of objects."""
    for folder in folders:
        text = text.replace(folder, SIDE_FOLDER)
    return _ADDRESS.sub(" at 0x", text) if " at 0x" in text else text
