"""Make copies of a fixture that differ in a constant, and measure them as a user's sides would be measured."""

import json
import math
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kit import api
from kit.base import commands
from kit.base.errors import RunError
from kit.base.figures import span, times
from kit.model.comparison import Comparison
from kit.model.side import Side

FIXTURES = Path(__file__).with_name("fixtures")
MAX_SCRIPT_SECONDS = 120
# So small a budget ends after the first pair.
ONE_PAIR = 0.01

Constants = Mapping[str, Any]


class Outcome(NamedTuple):
    """`passed` is None for a check that does not apply."""

    passed: bool | None
    figures: str


class Harness:
    def __init__(self, scratch: Path, device: str, fixtures: str | None = None) -> None:
        self.scratch = scratch
        self.device = device
        self.source = (FIXTURES / (fixtures or ("on_cpu.py" if device == "cpu" else "on_gpu.py"))).read_text()

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def fixture(self, constants: Constants) -> Path:
        source = self.source
        for name, value in constants.items():
            source = re.sub(rf"(?m)^{name} = .*", f"{name} = {value!r}", source)
        path = self._folder() / "kit_fixture.py"
        path.write_text(source)
        return path

    def side(self, constants: Constants, label: str) -> Side:
        folders = [str(self.fixture(constants).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        return Side(shlex.quote(f"PYTHONPATH={os.pathsep.join(folders)}"), label)

    def workload(self, step: str) -> Path:
        path = self._folder() / f"{step}.py"
        path.write_text(f"import kit_fixture\n\ndef setup(device):\n    return kit_fixture.{step}(device)\n")
        return path

    def compare(self, step: str, change: Constants, both: Constants | None = None, **options: Any) -> Comparison:
        sides = self.side(both or {}, "the baseline"), self.side({**(both or {}), **change}, "the candidate")
        # No check reads a proof, which would take longer than the rest of its comparison.
        options = {"device": self.device, "explain": False, "proof": False, "timeout": MAX_SCRIPT_SECONDS, **options}
        [comparison] = api.compare(self.workload(step), *sides, out=self._folder(), **options).main
        if comparison.verdict == "failed" and comparison.failure:
            raise RunError(comparison.failure.cause)
        return comparison

    def truth(self, step: str, *sides: Constants) -> list[float]:
        """Return each side's time in a plain loop."""
        return list(
            self.script("plain_loop.py", step, self.device, *(str(self.fixture(constants)) for constants in sides))
        )

    def script(self, name: str, *arguments: str) -> Any:
        done = commands.run([sys.executable, "-P", str(FIXTURES / name), *arguments], os.environ, MAX_SCRIPT_SECONDS)
        if done.returncode:
            raise RunError(done.stderr.strip().rpartition("\n")[2] or f"It ended with status {done.returncode}")
        return json.loads(done.stdout.strip().rpartition("\n")[2])


Check = Callable[[Harness], Outcome]


def is_near(value: float | None, truth: float, tolerance: float) -> bool:
    return bool(value) and abs(math.log((value or 1) / truth)) <= math.log1p(tolerance)


def verdict_of(comparison: Comparison) -> str:
    return f"{comparison.verdict} at {times(comparison.ratio)} ({span(comparison.deciding)})"


def first_suspect(comparison: Comparison) -> str:
    return comparison.suspects[0].name if comparison.suspects else "none"


def added(comparison: Comparison, metric: str) -> float:
    figures = comparison.metrics.get(metric)
    return (figures.candidate or 0) - (figures.baseline or 0) if figures else 0
