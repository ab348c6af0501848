"""How soon the kit answers."""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import kit
from benchmarks import peers
from benchmarks.rows import Options, Row
from kit.base import places
from kit.envs.preparing import prepare

KIT = Path(sys.executable).with_name("kit")
SIDES = ("transformers==4.50.3", "transformers==4.51.3")


def _seconds(*command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def start(options: Options) -> Iterator[Row]:
    for name, command in {"kit --help": [KIT, "--help"], "import kit": [sys.executable, "-c", "import kit"]}.items():
        seconds = statistics.median(_seconds(*command) for _ in range(9))
        yield Row(f"`{name}`", "under 0.3 s", f"{seconds:.3f} s", seconds < 0.3)


def _atto(options: Options) -> Path:
    """Write the notebook's own workload as a file, with its imports on top, where asv's fork server shares them."""
    cells = json.loads((places.shipped_folder("notebooks") / "convnext.ipynb").read_text())["cells"]
    source = "".join(next(cell["source"] for cell in cells if cell["id"] == "workload"))
    imports = [line.strip() for line in source.splitlines() if line.startswith(("    import", "    from"))]
    path = options.folder() / "atto.py"
    path.write_text("\n".join([*imports, source, 'work = train_step("", "", "cpu", 1, [2, 2, 6, 2], 40)\n']))
    return path


def convnext(options: Options) -> Iterator[Row]:
    workload = _atto(options)
    with contextlib.ExitStack() as held:
        plan = kit.plan(workload, *SIDES, requirements=["torch", "matplotlib"])
        pythons = [side.python for side in prepare(plan.steps[0], held).values()]
        for python in pythons:
            _seconds(python, workload)
        outs = [options.folder() for _ in range(max(3, options.peers))]
        command = [KIT, "compare", workload, *SIDES, "--with", "torch", "--with", "matplotlib", "--no-explain"]
        rivals = (("asv", peers.asv_compare, 1.5), ("pyperf", peers.pyperf_compare, 10))
        seconds: list[float] = []
        found: dict[str, list[peers.PeerVerdict]] = {name: [] for name, _, _ in rivals}
        # The three take turns, since the machine's speed drifts from minute to minute.
        for turn, out in enumerate(outs):
            seconds.append(_seconds(*command, "--out", out))
            for name, method, _ in rivals if turn < options.peers else ():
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
                holds if len(runs) >= 3 else None,
                f"{name} {theirs:.0f} s, the median of {len(runs)}: {theirs / ours:.2g}× as long" if runs else "",
            )
