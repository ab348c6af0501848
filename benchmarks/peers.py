"""Ask pyperf, asv and TorchBench's method for a verdict on one workload, each near its defaults.

A workload is a file with top-level set-up and `work()`. pyperf and asv must be installed in the
interpreter that runs this. The two measured interpreters get them through links in `scratch`.
"""

import ast
import importlib.util
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Verdict = Literal["regressed", "improved", "unchanged"]

TORCHBENCH_THRESHOLD = 0.10
# pyperf is given the kit's margin. By default it has none.
MARGIN = 0.05

# asv interleaves its rounds by default, but not in existing environments, where it cannot install each commit.
# Nothing is installed here, so that check is switched off. A failed run still shows, as a missing verdict.
_ASV_INTERLEAVED = """
import asv.commands.run, asv.main
asv.commands.run.any = lambda found: False
asv.main.main()
"""

_LOADER = """\
import functools, runpy, sys
sys.path.insert(0, {folder!r})

@functools.lru_cache(None)
def load():
    return runpy.run_path({workload!r}, run_name="workload")["work"]
"""

# Only the workers pay for the set-up, not the process that starts them.
_PYPERF = """
import pyperf
runner = pyperf.Runner()
runner.bench_func("work", load() if runner.parse_args().worker else load)
"""

# asv's fork server pays for top-level imports once. It calls setup before every sample, hence the cache.
_ASV = """
{imports}

class Workload:
    def setup(self):
        self.work = load()

    def time_work(self):
        self.work()
"""

# As in Timer.blocked_autorange: find a block that dwarfs the timer's overhead, then fill 0.2 s with blocks.
_TORCHBENCH = """
import timeit
timer = timeit.Timer(load())
timer.timeit(2)
number = 1
while timer.timeit(number) < 0.002:
    number *= 10
blocks = []
while sum(blocks) < 0.2:
    blocks.append(timer.timeit(number))
with open(sys.argv[1], "w") as file:
    file.write(repr(sum(blocks) / len(blocks) / number))
"""


@dataclass(frozen=True)
class PeerVerdict:
    """The peer's own call, its candidate-over-baseline ratio, and its wall time without installs."""

    verdict: Verdict
    ratio: float | None
    seconds: float


def pyperf_compare(
    workload: Path, baseline_python: Path, candidate_python: Path, scratch: Path, fast: bool = False
) -> PeerVerdict:
    """Run pyperf on each side in turn, and take the verdict of `pyperf compare_to`."""
    import pyperf

    folder = _new_folder(scratch, "pyperf")
    script = _write_script(folder / "bench.py", workload, _PYPERF)
    env = os.environ | {"PYTHONPATH": _lend(["pyperf", "psutil"], folder)}
    results = [folder / "baseline.json", folder / "candidate.json"]
    options = ["--quiet", "--copy-env", *(["--fast"] if fast else [])]

    start = time.perf_counter()
    for python, result in zip((baseline_python, candidate_python), results, strict=True):
        _run([python.absolute(), script, *options, "--output", result], env=env)
    answer = _run([sys.executable, "-m", "pyperf", "compare_to", f"--min-speed={100 * MARGIN:g}", *results])
    seconds = time.perf_counter() - start

    before, after = (pyperf.Benchmark.load(str(result)).mean() for result in results)
    significant = "not significant" not in answer.lower()
    return PeerVerdict(_verdict(significant, after / before), after / before, seconds)


def asv_compare(workload: Path, baseline_python: Path, candidate_python: Path, scratch: Path) -> PeerVerdict:
    """Run asv once over both sides as `existing:` environments, and take the verdict of `asv compare`."""
    folder = _new_folder(scratch, "asv")
    _write_asv_suite(folder / "benchmarks", workload)
    commits, environments = _asv_project(folder, [baseline_python, candidate_python])
    start = time.perf_counter()
    _asv(folder, "run", *environments, "--interleave-rounds", "--show-stderr", "--set-commit-hash", commits[0])
    before, after = _file_as_two_commits(folder / "results", commits[1])
    answer = _asv(folder, "compare", *commits)
    seconds = time.perf_counter() - start

    row = re.search(r"^\|\s*([+-]?)\s*\|.*time_work", answer, re.MULTILINE)
    if not row:
        raise RuntimeError(f"asv compare gave no verdict:\n{answer}")
    return PeerVerdict(_verdict(bool(row[1]), after / before), after / before, seconds)


def asv_suite_seconds(suite: Path, pattern: str, pythons: list[Path], scratch: Path) -> float:
    """Return what asv takes to run the benchmarks that match on both sides."""
    folder = _new_folder(scratch, "asv")
    shutil.copytree(suite, folder / "benchmarks")
    commits, environments = _asv_project(folder, pythons)
    start = time.perf_counter()
    _asv(folder, "run", *environments, "--bench", pattern, "--set-commit-hash", commits[0])
    return time.perf_counter() - start


def torchbench_compare(workload: Path, baseline_python: Path, candidate_python: Path, scratch: Path) -> PeerVerdict:
    """Take the mean of one short run on each side in turn, and flag a change beyond 10%."""
    folder = _new_folder(scratch, "torchbench")
    script = _write_script(folder / "bench.py", workload, _TORCHBENCH)
    means = []
    start = time.perf_counter()
    for python in (baseline_python, candidate_python):
        _run([python.absolute(), script, folder / "mean"])
        means.append(float((folder / "mean").read_text()))
    seconds = time.perf_counter() - start
    ratio = means[1] / means[0]
    return PeerVerdict(_verdict(abs(ratio - 1) > TORCHBENCH_THRESHOLD, ratio), ratio, seconds)


def _verdict(significant: bool, ratio: float) -> Verdict:
    if not significant:
        return "unchanged"
    return "regressed" if ratio > 1 else "improved"


def _asv(folder: Path, *arguments: str) -> str:
    # asv keeps its description of the machine in the home folder.
    env = os.environ | {"HOME": str(folder)}
    return _run([sys.executable, "-c", _ASV_INTERLEAVED, *arguments], env=env, cwd=folder)


def _write_asv_suite(suite: Path, workload: Path) -> None:
    source = ast.parse(workload.read_bytes()).body
    statements = source[1:] if ast.get_docstring(ast.Module(source, [])) else source
    leading = itertools.takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), statements)
    # Run apart from the module's globals, where asv would take an imported `setup` for a hook.
    imports = f"exec({ast.unparse(ast.Module(list(leading), []))!r}, {{}})"
    suite.mkdir()
    (suite / "__init__.py").touch()
    _write_script(suite / "bench.py", workload, _ASV.format(imports=imports))


def _asv_project(folder: Path, pythons: list[Path]) -> tuple[list[str], list[str]]:
    """Make the folder an asv project. Return its two empty commits, and the options that name the two sides."""
    config = {"version": 1, "project": "workload", "repo": ".", "branches": ["HEAD"]}
    config["environment_type"] = "existing"
    (folder / "asv.conf.json").write_text(json.dumps(config))
    git = ["git", "-c", "user.name=kit", "-c", "user.email=kit@example.invalid", "-c", "commit.gpgsign=false"]
    _run([*git, "init"], cwd=folder)
    for side in ("baseline", "candidate"):
        _run([*git, "commit", "--allow-empty", "--no-verify", "-m", side], cwd=folder)
    lent = _lend(["asv_runner", "importlib_metadata", "zipp"], folder)
    sides = zip(("baseline", "candidate"), pythons, strict=True)
    environments = [f"--environment=existing:{_launcher(folder / side, python, lent)}" for side, python in sides]
    _asv(folder, "machine", "--yes")
    return _run([*git, "rev-parse", "HEAD~", "HEAD"], cwd=folder).split(), environments


def _file_as_two_commits(results: Path, candidate_commit: str) -> tuple[float, float]:
    """Relabel the candidate's result, since asv compares commits and never environments.

    Return the two medians.
    """
    files = [next(results.glob(f"*/*{side}.json")) for side in ("baseline", "candidate")]
    baseline, candidate = (json.loads(file.read_text()) for file in files)
    candidate |= {"commit_hash": candidate_commit, "env_name": baseline["env_name"]}
    files[1].unlink()
    files[0].with_name(candidate_commit[:8] + files[0].name[8:]).write_text(json.dumps(candidate))
    column = baseline["result_columns"].index("result")
    before, after = (side["results"]["bench.Workload.time_work"][column][0] for side in (baseline, candidate))
    return before, after


def _launcher(path: Path, python: Path, lent: str) -> Path:
    """asv names an environment by its path, so two sides on one interpreter need a launcher each."""
    variables = shlex.join([f"PYTHONPATH={lent}", f"HOME={Path.home()}"])
    path.write_text(f'#!/bin/sh\nexport {variables}\nexec {shlex.quote(str(python.absolute()))} "$@"\n')
    path.chmod(0o755)
    return path


def _lend(packages: list[str], folder: Path) -> str:
    """Return a PYTHONPATH with these packages, and nothing else of this interpreter's."""
    lent = folder / "lent"
    lent.mkdir()
    for package in packages:
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise RuntimeError(f"{package} is missing. Install pyperf and asv for {sys.executable}.")
        location = Path(spec.origin).parent
        for path in (location, *location.parent.glob(f"{package}-*.dist-info")):
            (lent / path.name).symlink_to(path)
    return str(lent)


def _new_folder(scratch: Path, peer: str) -> Path:
    scratch.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{peer}-", dir=scratch)).resolve()


def _write_script(path: Path, workload: Path, body: str) -> Path:
    workload = workload.resolve()
    path.write_text(_LOADER.format(folder=str(workload.parent), workload=str(workload)) + body, "utf-8")
    return path


def _run(command: list[str | Path], env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    done = subprocess.run(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
