"""The Python that an environment file asks for.

A lock that does not allow the host's Python gets the oldest that it allows. Any patch release will do.
"""

import os
import platform
import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from kit.base.errors import InputError
from kit.envs import checkouts, pythons
from kit.features.lockfiles.formats import MAX_BYTES
from kit.features.lockfiles.listing import Listing
from kit.inputs.sides import Checkout

FIRST_FREE_THREADED = 13
# uv's forms, such as 3.12, 3.13t, python3.12, cpython@3.12 and cpython-3.13.2+freethreaded-linux-x86_64-gnu.
_PYTHON_REQUEST = re.compile(r"(?:c?python|cp)?[-@]?(3)\.?(\d+)(?:\.\d+)?(?:(?:a|b|rc)\d+)?(t|\+freethreaded)?(?:-.*)?")


def python_for(listing: Listing, file: Checkout, is_lock: bool) -> str | None:
    """Return nothing if the host's will do. A lock's own choice may depend on the Python."""
    chosen = Checkout(file.path.with_name(".python-version"), file.revision)
    lines = checkouts.text_of(chosen, MAX_BYTES).splitlines() if is_lock and checkouts.has(chosen) else []
    wanted = next(filter(None, (line.partition("#")[0].strip() for line in lines)), "")
    if match := _PYTHON_REQUEST.fullmatch(wanted):
        return f"{match[1]}.{match[2]}{'t' if match[3] else ''}"
    try:
        allowed = SpecifierSet(listing.python) & SpecifierSet(wanted)
    except InvalidSpecifier:
        raise InputError(
            f"{os.path.relpath(chosen.path)} asks for {wanted[:40]!r}, which is no version of CPython. "
            "Add python==3.12, say, to the side."
        ) from None
    if allowed.contains(platform.python_version()) and not listing.is_free_threaded:
        return None
    oldest = FIRST_FREE_THREADED if listing.is_free_threaded else pythons.OLDEST[1]
    minors = (f"3.{minor}" for minor in (*range(oldest, 30), *range(oldest)))
    if fitting := next((m for m in minors if any(allowed.contains(f"{m}.{patch}") for patch in range(30))), None):
        return fitting + "t" * listing.is_free_threaded
    raise InputError(f"{file.path.name} asks for Python {allowed}. Add python==3.12, say, to the side.")
