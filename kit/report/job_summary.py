"""Add a result to the summary page of a GitHub Actions job."""

import os
import sys

from kit.report.comment import markdown
from kit.report.view import View

VARIABLE = "GITHUB_STEP_SUMMARY"
# GitHub shows nothing of a step's summary that is larger.
MAX_BYTES = 1 << 20


def append(view: View, remark: str) -> None:
    """The result must be a stored one, which has been scrubbed. The verdict stands whether or not this works."""
    path = os.environ.get(VARIABLE)
    if not path:
        return
    whole = markdown(view)
    headline = whole.partition("\n")[0]
    try:
        with open(path, "ab") as file:
            for text in (whole, headline):
                data = f"\n{remark}\n\n{text}\n".encode(errors="replace")
                if file.tell() + len(data) <= MAX_BYTES:
                    file.write(data)
                    return
        problem = "it has reached GitHub's limit of 1 MiB"
    except OSError as error:
        problem = str(error.strerror)
    print(f"kit: Nothing was added to {VARIABLE}: {problem}.", file=sys.stderr)
