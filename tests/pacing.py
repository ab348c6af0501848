"""End a run, or hold it, by what it has done and not by how long the machine took."""

import math
from pathlib import Path
from unittest import mock

from kit.engine.scheduler import Scheduler

# More than any verdict on a planted effect needs.
PLENTY = 60


def budget_lasts(samples=PLENTY):
    """In this process, every budget ends after this many pairs and plain loops. Its seconds still set their length."""

    def spent(scheduler):
        taken = sum(len(runner.samples.pairs) + len(runner.samples.loops) for runner in scheduler.runners)
        return 0 if taken < samples else math.inf

    return mock.patch.object(Scheduler, "spent", property(spent))


GATE = """
def wait_at_gate(marks={marks!r}, result={result!r}):
    import json, os, time

    if not os.path.exists(marks + "/closed") or not os.path.exists(result):
        return
    with open(result) as file:
        if not any(comparison["pairs"] for comparison in json.load(file)["comparisons"]):
            return
    # The first worker passes, so that one side is stopped while the other waits here.
    if not os.path.exists(marks + "/passed"):
        open(marks + "/passed", "w").close()
        return
    open(marks + "/reached", "w").close()
    while os.path.exists(marks + "/closed"):
        time.sleep(0.05)

wait_at_gate()
"""


class Gate:
    """A workload that has `source` among its set-up waits there, once the folder `out` has a pair."""

    def __init__(self, out):
        self.marks = Path("gate").absolute()
        self.marks.mkdir()
        (self.marks / "closed").touch()
        self.source = GATE.format(marks=str(self.marks), result=str(Path(out, "result.json").absolute()))

    def is_reached(self):
        return (self.marks / "reached").exists()

    def open(self):
        (self.marks / "closed").unlink(missing_ok=True)
