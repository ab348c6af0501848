"""What every benchmark takes, and what it gives."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

KIT = Path(sys.executable).with_name("kit")


@dataclass(frozen=True)
class Options:
    scratch: Path
    fraction: float
    peers: int
    networkx: Path | None = None

    def count(self, full: int) -> int:
        return max(1, round(full * self.fraction))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def judged(self, holds: bool) -> bool | None:
        """A target about rates says nothing about a smaller sample."""
        return holds if self.fraction >= 1 else None


@dataclass(frozen=True)
class Row:
    work: str
    target: str
    kit: str
    holds: bool | None
    peers: str = ""
