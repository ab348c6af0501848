"""Short names for contents."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def data_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@functools.lru_cache(maxsize=16)
def slow_digest(text: str) -> str:
    """Return a digest of text that may hold a password. scrypt makes each guess as costly as a login's."""
    return hashlib.scrypt(text.encode(errors="replace"), salt=b"perf-repro-kit", n=1 << 14, r=8, p=1, dklen=8).hex()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
