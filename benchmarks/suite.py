"""A project's own asv suite, measured by the kit and by asv."""

import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator

import kit
from benchmarks import peers
from benchmarks.rows import KIT, Options, Row
from kit.api import FEATURES

SIDES = ("networkx==3.2.1", "networkx==3.5")
FILES = ("__init__.py", "benchmark_classes.py", "benchmark_neighbors.py")
WORK, TARGET = "networkx's asv benchmarks of classes and neighbours", "sooner than asv"


def networkx(options: Options) -> Iterator[Row]:
    if options.networkx is None:
        yield Row(WORK, TARGET, "needs --networkx", None)
        return
    suite, out = options.folder() / "benchmarks", options.folder()
    suite.mkdir()
    for name in FILES:
        shutil.copy(options.networkx / "benchmarks/benchmarks" / name, suite)
    with FEATURES.environments() as environments:
        pythons = [side.python for side in environments.prepare(kit.plan(suite, *SIDES).steps[0]).values()]
        began = time.perf_counter()
        command = [KIT, "compare", suite, *SIDES, "-k", "not 1000", "--no-explain", "--out", out]
        subprocess.run(command, check=True, capture_output=True)
        ours = time.perf_counter() - began
        theirs = peers.asv_suite_seconds(suite, "^(?!.*1000)", pythons, options.folder())
    verdicts = Counter(comparison.verdict for comparison in kit.load(out).main)
    found = ", ".join(f"{number} {verdict}" for verdict, number in verdicts.most_common())
    yield Row(WORK, TARGET, f"{ours:.0f} s; {found}", ours < theirs, f"asv {theirs:.0f} s")
