"""A result as a notebook output."""

from collections.abc import Sequence
from typing import Any

from kit.model.result import MIME_TYPE, Result
from kit.report.pages import fragment
from kit.report.text import plain_text

OPENING = ("verdict", "sweep", "failures")


def bundle(result: Result, sections: Sequence[str] = (*OPENING, "since", "cause")) -> dict[str, Any]:
    """The data rides along, so that `kit report` can make a page from the notebook alone."""
    data = result.public()
    clean = Result.model_validate(data)
    return {"text/html": fragment(clean, sections), "text/plain": plain_text(clean), MIME_TYPE: data}
