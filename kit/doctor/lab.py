"""Make copies of a plant that differ in a constant, and measure them as a user's sides would be measured."""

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

PLANTS = Path(__file__).with_name("plants")
LONGEST_SCRIPT = 120
# So small a budget ends after the first pair.
ONE_PAIR = 0.01

Constants = Mapping[str, Any]


class Outcome(NamedTuple):
    """`passed` is None for a check that does not apply."""

    passed: bool | None
    figures: str


class Lab:
    def __init__(self, scratch: Path, device: str, plants: str | None = None) -> None:
        self.scratch = scratch
        self.device = device
        self.source = (PLANTS / (plants or ("on_cpu.py" if device == "cpu" else "on_gpu.py"))).read_text()

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def plant(self, constants: Constants) -> Path:
        source = self.source
        for name, value in constants.items():
            source = re.sub(rf"(?m)^{name} = .*", f"{name} = {value!r}", source)
        path = self._folder() / "kit_plant.py"
        path.write_text(source)
        return path

    def side(self, constants: Constants, label: str) -> Side:
        folders = [str(self.plant(constants).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        return Side(shlex.quote(f"PYTHONPATH={os.pathsep.join(folders)}"), label)

    def workload(self, step: str) -> Path:
        path = self._folder() / f"{step}.py"
        path.write_text(f"import kit_plant\n\ndef setup(device):\n    return kit_plant.{step}(device)\n")
        return path

    def compare(self, step: str, change: Constants, both: Constants | None = None, **options: Any) -> Comparison:
        sides = self.side(both or {}, "the baseline"), self.side({**(both or {}), **change}, "the candidate")
        options = {"device": self.device, "explain": False, "timeout": LONGEST_SCRIPT, **options}
        [found] = api.compare(self.workload(step), *sides, out=self._folder(), **options).main
        if found.verdict == "failed" and found.failure:
            raise RunError(found.failure.cause)
        return found

    def truth(self, step: str, *sides: Constants) -> list[float]:
        """Return each side's time in a plain loop."""
        return list(self.script("plain_loop.py", step, self.device, *(str(self.plant(each)) for each in sides)))

    def script(self, name: str, *arguments: str) -> Any:
        done = commands.run([sys.executable, "-P", str(PLANTS / name), *arguments], os.environ, LONGEST_SCRIPT)
        if done.returncode:
            raise RunError(done.stderr.strip().rpartition("\n")[2] or f"It ended with status {done.returncode}")
        return json.loads(done.stdout.strip().rpartition("\n")[2])


Check = Callable[[Lab], Outcome]


def is_near(value: float | None, truth: float, tolerance: float) -> bool:
    return bool(value) and abs(math.log((value or 1) / truth)) <= math.log1p(tolerance)


def verdict_of(found: Comparison) -> str:
    return f"{found.verdict} at {times(found.ratio)} ({span(found.deciding)})"


def first_suspect(found: Comparison) -> str:
    return found.suspects[0].name if found.suspects else "none"


def added(found: Comparison, metric: str) -> float:
    figures = found.metrics.get(metric)
    return (figures.candidate or 0) - (figures.baseline or 0) if figures else 0
