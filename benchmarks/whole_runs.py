"""Whole commands, with their proof and their fix: against the last release, beside a load, and on very slow calls."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import kit
from benchmarks.rows import KIT, Options, Row

RELEASED = "77e7baf"
ROOT = Path(__file__).resolve().parent.parent
SLOW_CALLS = """
import time
import numpy as np, xarray as xr

axes = {"t": np.arange(110.0), "x": np.arange(60.0), "y": np.arange(60.0)}
cube = xr.DataArray(np.random.rand(110, 60, 60), coords=axes)
path = xr.DataArray(np.random.rand(110) * 59, coords={"t": cube.t})
start = time.perf_counter()
for _ in range(10):
    cube.interp(y=path)
print(time.perf_counter() - start)
"""


def _released(options: Options) -> Path:
    tree = options.folder()
    subprocess.run(
        ["tar", "-x"], input=subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT), cwd=tree, check=True
    )
    return tree


def _seconds_in(tree: Path, *command: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}, check=True, capture_output=True)
    return time.perf_counter() - began


def _quick(tree: Path, out: Path) -> float:
    return _seconds_in(tree, sys.executable, "-m", "kit", "run", "params/convnext-quick.yaml", "--out", out)


def _is_told(out: Path) -> bool:
    bad, fix = kit.load(out).main
    return bool(bad.proof and bad.proof.status == "proven" and fix.fix and fix.fix.status == "fixed")


def quick(options: Options) -> Iterator[Row]:
    """Run this twice: the first time builds the environments of both releases."""
    out = options.folder()
    old, new = _quick(_released(options), options.folder()), _quick(ROOT, out)
    figures = f"{new:.0f} s against {old:.0f} s; {'' if _is_told(out) else 'not '}proven and fixed"
    yield Row("`convnext-quick`", f"2× sooner than {RELEASED}", figures, old >= 2 * new and _is_told(out))


def papermill(options: Options) -> Iterator[Row]:
    def seconds(tree: Path) -> float:
        out = options.folder()
        words = ["notebooks/convnext.ipynb", out / "out.ipynb", "-p", "out", out / "run"]
        return _seconds_in(tree, KIT.with_name("papermill"), *words)

    old, new = seconds(_released(options)), seconds(ROOT)
    yield Row("The papermill command", f"2× sooner than {RELEASED}", f"{new:.0f} s against {old:.0f} s", old >= 2 * new)


def busy(options: Options) -> Iterator[Row]:
    outs = [options.folder() for _ in range(options.count(5))]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other_program:
        try:
            seconds = [_quick(ROOT, out) for out in outs]
        finally:
            other_program.kill()
    told = sum(map(_is_told, outs))
    figures = f"{told} of {len(outs)}; {', '.join(f'{one:.0f}' for one in seconds)} s"
    yield Row("`convnext-quick` beside one busy core", "4 of 5 proven and fixed", figures, options.judged(told >= 4))


def slow_calls(options: Options) -> Iterator[Row]:
    script = options.folder() / "interp.py"
    script.write_text(SLOW_CALLS)
    command = [KIT, "compare", script, "xarray==2024.11.0", "xarray==2025.1.0", "--with", "scipy"]
    began, verdict, proof = time.perf_counter(), math.inf, math.inf
    with subprocess.Popen(
        [*command, "--out", options.folder()], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr:
            verdict = min(verdict, time.perf_counter() - began) if line.startswith("regressed") else verdict
            proof = min(proof, time.perf_counter() - began) if "Why: The cause is" in line else proof
    figures = f"{verdict:.0f} s; {proof:.0f} s"
    yield Row("xarray's `interp`", "a verdict in 60 s, a proof in 180 s", figures, verdict < 60 and proof < 180)
