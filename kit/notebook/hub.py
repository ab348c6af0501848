"""Fetch a notebook's files from the Hugging Face hub once, for all sides, and give up in good time.

The fetching runs in a process of its own: it can then be ended, and the kernel imports nothing under test.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kit.base import commands, places, progress
from kit.base.digests import digest
from kit.base.errors import InputError

ANSWER_SECONDS = 20.0
DATASET_SECONDS = 90.0
DOWNLOAD_SECONDS = 3600.0

_SNAPSHOT = """
import sys, huggingface_hub as hub
print(hub.snapshot_download(sys.argv[1], allow_patterns=sys.argv[3:], local_files_only=sys.argv[2] == "cached"))
"""
_IMAGE = """
import sys, datasets
splits = datasets.load_dataset(sys.argv[1])
split = splits["test"] if "test" in splits else next(iter(splits.values()))
split[0]["image"].convert("RGB").save(sys.argv[2], "PNG")
"""


class Fetched(NamedTuple):
    """`path` is empty when the files could not be had, and `reason` then says why."""

    path: str
    reason: str = ""


def _python(code: str, arguments: Sequence[str], limit: float) -> Fetched:
    # These end a connection that has stalled, whatever the user's own settings allow.
    variables = os.environ | {"HF_HUB_ETAG_TIMEOUT": "10", "HF_HUB_DOWNLOAD_TIMEOUT": "30", "NO_COLOR": "1"}
    try:
        done = commands.run([sys.executable, "-P", "-c", code, *arguments], variables, limit)
    except subprocess.TimeoutExpired:
        return Fetched("", f"no answer in {limit:g} s")
    if done.returncode:
        return Fetched("", _reason(done.stderr))
    return Fetched(done.stdout.strip().rpartition("\n")[2] or "done")


def _reason(log: str) -> str:
    if "ModuleNotFoundError" in log:
        return "the kit's ml extra is not installed"
    if "OfflineModeIsEnabled" in log or os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        return "HF_HUB_OFFLINE is set, and it is not in the cache"
    if "GatedRepoError" in log or "gated dataset" in log:
        return "it is gated: accept its terms on the hub, and log in with `hf auth login`"
    refused = any(code in log for code in ("401", "403", "404", "NotFound"))
    return "the hub does not offer it here" if refused else "the hub could not be reached"


def _local_folder(name: str) -> Path | None:
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or not name:
        raise InputError(f"There is no folder {name!r}. Give a folder, or a hub id such as owner/name.")
    return None


def model_files(model: str, patterns: Sequence[str], needs: Sequence[str]) -> Fetched:
    """Return a folder with the files that match `patterns`, among which one must match any of `needs`."""
    return _fetch(str(model), [patterns], needs)


def first_of(model: str, choices: Sequence[str], beside: Sequence[str]) -> Fetched:
    """Return a folder with the files that match `beside`, and those of the first of `choices` that the model has."""
    return _fetch(str(model), [[*beside, choice] for choice in choices], choices)


def _fetch(name: str, attempts: Sequence[Sequence[str]], needs: Sequence[str]) -> Fetched:
    def is_whole(folder: str | Path) -> bool:
        return bool(folder) and any(any(Path(folder).glob(pattern)) for pattern in needs)

    if folder := _local_folder(name):
        if not is_whole(folder):
            raise InputError(f"{name} has no {' or '.join(needs)}. Give a folder written by save_pretrained.")
        return Fetched(str(folder))
    progress.status(f"Looking for {name}")
    if is_whole((cached := _python(_SNAPSHOT, [name, "cached", *attempts[0]], ANSWER_SECONDS)).path):
        return cached
    if not (config := _python(_SNAPSHOT, [name, "fetch", "config.json"], ANSWER_SECONDS)).path:
        return config
    progress.status(f"Downloading {name}")
    for patterns in attempts:
        download = _python(_SNAPSHOT, [name, "fetch", *patterns], DOWNLOAD_SECONDS)
        if download.reason or is_whole(download.path):
            return download
    return Fetched("", f"it has no {' or '.join(needs)}")


def first_image(dataset: str) -> Fetched:
    """Load a dataset through `datasets`, and return its first image as a file."""
    folder = _local_folder(str(dataset))
    stamps = [(str(path), path.stat().st_mtime_ns) for path in sorted(folder.rglob("*"))] if folder else dataset
    target = places.cache_folder("images") / f"{digest(stamps)}.png"
    if not target.exists():
        progress.status(f"Loading {dataset}")
        draft = target.with_suffix(f".{os.getpid()}")
        fetched = _python(_IMAGE, [str(folder or dataset), str(draft)], DATASET_SECONDS)
        if not fetched.path and folder:
            raise InputError(f"datasets cannot load an image from {dataset}. Give a folder of images.")
        if not fetched.path:
            return fetched
        draft.replace(target)
    return Fetched(str(target))
