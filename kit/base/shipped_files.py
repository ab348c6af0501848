"""Find the notebooks and params files that come with the kit."""

from pathlib import Path
from typing import Literal


def folder(kind: Literal["notebooks", "params"]) -> Path:
    """Return where the shipped files of this kind lie, in a wheel or in a checkout."""
    package = Path(__file__).resolve().parent.parent
    in_wheel = package / "shipped" / kind
    return in_wheel if in_wheel.is_dir() else package.parent / kind
