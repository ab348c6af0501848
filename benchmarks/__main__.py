"""Measure the rows of docs/benchmarks.md. Run nothing else meanwhile."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import helper, scale, speed, suite, sweep, verdicts, whole_runs, work
from benchmarks.rows import Options
from kit.base import progress
from kit.engine.machine import describe

GROUPS = {
    "start": speed.start,
    "measure": helper.measure,
    "doctor": helper.doctor,
    "memory": verdicts.memory,
    "identical": verdicts.identical,
    "planted": verdicts.planted,
    "inside": verdicts.inside,
    "inside-long": verdicts.inside_for_long,
    "command": verdicts.command,
    "simulated": verdicts.simulated,
    "stall": verdicts.stall,
    "torch": verdicts.two_threads,
    "slow-step": verdicts.slow_step,
    "atto": speed.atto,
    "large": speed.large,
    "convnext": speed.convnext,
    "sweep": sweep.optimizers,
    "suite": suite.networkx,
    "quick": whole_runs.quick,
    "papermill": whole_runs.papermill,
    "busy": whole_runs.busy,
    "slow-calls": whole_runs.slow_calls,
    "counted": work.convnext,
    "counted-identical": work.identical,
    "counted-peaks": work.peaks,
    "scale": scale.growth,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--fraction", type=float, default=1, help="make this share of each row's comparisons")
    parser.add_argument("--peers", type=int, default=3, help="runs of pyperf and asv for each row; 0 for none")
    parser.add_argument("--networkx", type=Path, help="a checkout of networkx, for the group suite")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the runs' results")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    machine = describe()
    print(f"{machine.cpu}, {machine.cores} cores, {machine.system}\n")
    print("| Work | Target | Kit | Holds | Peers |\n| --- | --- | --- | --- | --- |")
    missed = False
    with tempfile.TemporaryDirectory() as scratch, progress.observed_by(progress.Observer()):
        options = Options(
            (arguments.keep or Path(scratch)).absolute(), arguments.fraction, arguments.peers, arguments.networkx
        )
        options.scratch.mkdir(parents=True, exist_ok=True)
        for name in arguments.groups or GROUPS:
            for row in GROUPS[name](options):
                holds = {True: "yes", False: "NO", None: "not judged"}[row.holds]
                print(f"| {row.work} | {row.target} | {row.kit} | {holds} | {row.peers} |", flush=True)
                missed |= row.holds is False
    return int(missed)


sys.exit(main())
