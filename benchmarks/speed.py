"""How soon the kit answers."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import kit
from benchmarks import peers
from benchmarks.rows import KIT, Options, Row
from benchmarks.verdicts import Tally
from kit.api import FEATURES
from kit.base import places
from kit.notebook.convnext import SIZES

NEEDS = ["torch", "matplotlib"]
SIDES = ("transformers==4.50.3", "transformers==4.51.3")


def _seconds(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def start(options: Options) -> Iterator[Row]:
    for name, command in {"kit --help": [KIT, "--help"], "import kit": [sys.executable, "-c", "import kit"]}.items():
        seconds = statistics.median(_seconds(*command) for _ in range(9))
        yield Row(f"`{name}`", "under 0.3 s", f"{seconds:.3f} s", seconds < 0.3)


def _convnext(options: Options, size: str) -> Path:
    """Write the notebook's own workload as a file, with its imports on top, where asv's fork server shares them."""
    cells = json.loads((places.shipped_folder("notebooks") / "convnext.ipynb").read_text())["cells"]
    source = "".join(next(cell["source"] for cell in cells if cell["id"] == "workload"))
    imports = [line.strip() for line in source.splitlines() if line.startswith(("    import", "    from"))]
    path = options.folder() / f"{size}.py"
    # asv, pyperf and a plain run find the stand-ins only beside the workload.
    shutil.copy(Path(kit.__file__).parent / "notebook/carried/kit_stand_ins.py", path.parent)
    path.write_text("\n".join([*imports, source, f'work = train_step("", "", "cpu", 1, *{SIZES[size]})\n']))
    return path


def convnext(options: Options) -> Iterator[Row]:
    workload = _convnext(options, "atto")
    with FEATURES.environments() as environments:
        plan = kit.plan(workload, *SIDES, requirements=NEEDS)
        pythons = [side.python for side in environments.prepare(plan.steps[0]).values()]
        for python in pythons:
            _seconds(python, workload)
        outs = [options.folder() for _ in range(max(3, options.peers))]
        command = [KIT, "compare", workload, *SIDES, "--with", "torch", "--with", "matplotlib", "--no-explain"]
        rivals = (("asv", peers.asv_compare, 3), ("pyperf", peers.pyperf_compare, 25))
        seconds: list[float] = []
        found: dict[str, list[peers.PeerVerdict]] = {name: [] for name, _, _ in rivals}
        # The three take turns, since the machine's speed drifts from minute to minute.
        for turn, out in enumerate(outs):
            seconds.append(_seconds(*command, "--out", out))
            for name, method, _ in rivals:
                # One run of pyperf takes minutes, and is itself the sum of 40 processes.
                if turn < options.peers and (name != "pyperf" or turn == options.peers // 2):
                    found[name].append(method(workload, *pythons, options.folder()))
        ours = statistics.median(seconds)
        verdicts = [kit.load(out).verdict for out in outs]
        for name, _, factor in rivals:
            runs = found[name]
            theirs = statistics.median(run.seconds for run in runs) if runs else 0
            holds = theirs >= factor * ours and set(verdicts) == {"regressed"}
            yield Row(
                "ConvNeXtV2 atto, environments ready",
                f"{factor}× sooner than {name}",
                f"{ours:.1f} s; {verdicts.count('regressed')} of {len(outs)} regressed",
                holds if options.peers >= 3 else None,
                f"{name} {theirs:.0f} s, the median of {len(runs)}: {theirs / ours:.2g}× as long" if runs else "",
            )


def _unchanged(options: Options, size: str, candidate: str, count: int) -> Tally:
    workload, found = _convnext(options, size), Tally([], [])
    plan = kit.plan(workload, SIDES[0], candidate, requirements=NEEDS, threads=2, explain=False)
    with FEATURES.environments() as environments:
        for side in environments.prepare(plan.steps[0]).values():
            _seconds(side.python, workload)
    for _ in range(options.count(count)):
        began = time.perf_counter()
        found.metrics.append(kit.run(plan, options.folder()).main[0].deciding)
        found.seconds.append(time.perf_counter() - began)
    return found


def atto(options: Options) -> Iterator[Row]:
    found = _unchanged(options, "atto", SIDES[0], 10)
    holds = found["unchanged"] >= 8 and not found["regressed"] + found["improved"]
    holds &= statistics.median(found.seconds) < 90
    yield Row("ConvNeXtV2 atto, identical", "8 unchanged; no alarm; under 90 s", str(found), options.judged(holds))


def large(options: Options) -> Iterator[Row]:
    found = _unchanged(options, "large", "transformers==4.52.1", 3)
    holds = options.judged(found["unchanged"] >= 2)
    yield Row("ConvNeXtV2 large, 4.52.1 against 4.50.3", "2 of 3 unchanged", str(found), holds)
