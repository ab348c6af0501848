"""The commands and the Python calls that the manual of commit d4dc2a6 documents keep working."""

import os
import sys
import time
from pathlib import Path

import planted
import pytest
from helpers import ROOT, kit_command, kit_here, stored, write
from packaging.version import Version

import kit

SIZED = """
    import toy

    def setup(size: int = 1, device=None):
        if size == 3:
            raise NotImplementedError("three does not apply")
        return lambda: {"size": size, "found": toy.run(), "kit_note": f"{toy.__version__} on {device}"}
"""
FLAT = "import sys, toy\nassert sys.argv[1:] == ['--own']\ntoy.run()\nraise SystemExit('never reached')"
SIGNAL = """
    Affected Tests:
    - yolov3, SGD, cuda, default: +40.00000%
    - yolov3, Adam, cuda, default: +30.00000%
    - yolov3, SGD, cuda, foreach: +11.00000%
    - resnet18, SGD, cuda, default: +50.00000%
"""
FILTERS = ["--only", "yolov3", "--skip", "adam", "--min-delta", "20%"]
QUICK = {"budget": 0.1, "explain": False}


def succeeds(*words):
    done = kit_here(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def settings(*names):
    found = stored()["plan"]["steps"][0]["settings"]
    return [found[name] for name in names]


def with_flags(verb, house, *more):
    planted.wheel(house, "1.0", "", name="extra")
    flags = ["--metric", "time", "--margin", "10%", "--with", "extra", "--borrow", "packaging", "--wheelhouse", house]
    flags += ["-p", "size", 2, "--device", "cpu", "--threads", 1, "--ranks", 1, "--budget", 60, "--timeout", 90]
    done = kit_here(verb, write("sized.py", SIZED), "toy==1.1", "toy==2.0", *flags, *more, "--check", "--out", "out")
    assert done.returncode == 1, done.stdout + done.stderr
    assert settings("margin", "threads", "budget", "timeout") == [0.1, 1, 60, 90]
    assert {"report.html", "summary.md", "result.json"} <= set(os.listdir("out"))


def same_options(house):
    """A folder takes only the run that it holds, so these open it only if they mean what the flags meant."""
    options = {"metric": "time", "margin": 0.1, "requirements": ["extra"], "borrow": ["packaging"], "device": "cpu"}
    options |= {"wheelhouse": house, "threads": 1, "ranks": 1, "budget": 60, "timeout": 90}
    return options | {"params": {"size": 2}, "out": "out"}


def test_bisect_by_command_and_in_python(house):
    with_flags("bisect", house, "--no-explain")
    found = kit.bisect(
        workload="sized.py", good="toy==1.1", bad="toy==2.0", explain=False, **same_options(house)
    ).bisect
    assert (found.package, found.last_good, found.first_bad, found.fixed) == ("toy", "1.1", "2.0", False)


def test_a_flat_script_with_lines_once_ranks_and_its_own_arguments(house):
    flags = ["--lines", "3-3", "--once", "--ranks", 2, "--budget", 0.1, "--no-explain", "--out", "out"]
    succeeds("compare", write("flat.py", FLAT), "toy==1.0", "toy==1.1", "toy==2.*", *flags, "--", "--own")
    assert settings("lines", "once", "ranks", "explain") == ["3-3", True, 2, False]
    assert [(each.ranks, each.outputs) for each in kit.load("out").main] == [(2, "same")] * 2


def test_a_further_index(house, monkeypatch):
    planted.wheel(Path("served/toy"), "3.0", planted.FAST)
    with planted.served_index(Path("served")) as url:
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/none")
        succeeds("compare", "slow.py", "toy==1.0", "toy==3.0", "--index", url, "--budget", 0.1, "--out", "out")
    assert kit.load("out").main[0].imported["candidate"]["toy"].version == "3.0"


@pytest.mark.parametrize("verb", ["compare", "bisect"])
def test_the_date_is_read(house, verb):
    done = kit_here(verb, "slow.py", "toy==1.0", "toy==2.0", "--as-of", "2024-13-45")
    assert done.returncode == 2
    assert "2024-13-45" in done.stderr


def test_exit_statuses(house):
    assert kit_command("compare", "absent.py", "toy==1.0", "toy==2.0").returncode == 2
    broken = planted.wheel(Path("dist"), "3.0", "raise ValueError")
    assert kit_command("compare", "slow.py", "toy==1.0", broken, "--check").returncode == 3


def test_the_flags_of_triage(house):
    signal = write("signal.txt", SIGNAL)
    assert succeeds("triage", signal, "--list", "--json", *FILTERS).count('"test"') == 1
    # The filters leave only a model that the kit does not build, so nothing is installed.
    flags = ["--baseline", "2.0.1", "--version", "2.1.0", "--python", "3.10", "--batch-size", 2, "--margin", 10]
    flags += ["--with", "toy", "--borrow", "packaging", "--as-of", "2024-01-01", "--wheelhouse", house]
    flags += ["--index", house.as_uri(), "--device", "cpu", "--threads", 1, "--budget", 5, "--timeout", 60]
    succeeds("triage", signal, *FILTERS, *flags, "--check", "--out", "out")
    assert [claim["label"] for claim in stored()["claims"]] == ["not run"] * 4


def test_new_run_and_envs(house):
    planted.wheel(house, "1.0", "", name="extra")
    flags = ["--package", "toy", "--baseline", "1.0", "--version", "2.0", "--with", "extra", "--lines", "2-2"]
    succeeds("new", "mine", "--from", write("flat.py", "import toy\ntoy.run()"), *flags)
    assert "2.0" in succeeds("run", "params/mine.yaml", "--dry-run", "--executor", "slurm")
    write("brief.yaml", "notebook: notebooks/mine.ipynb\nparameters: {version: 1.1, budget: 0.1}")
    succeeds("run", "brief.yaml", "--executor", "local", "--check", "--out", "out")
    assert [cell.status for cell in kit.load("out").cells] == ["done"]
    assert "toy" not in succeeds("envs", "prune", "--unused-days", 30)
    assert "toy" in succeeds("envs", "list")


def test_released_params_files_are_still_known_by_name():
    names = "convnext convnext-quick models models-module-loading optimizers optimizers-2023 qwen_processor"
    assert {*names.split(), "qwen_processor-bisect"} <= {path.stem for path in (ROOT / "params").iterdir()}
    assert "4.51.3" in succeeds("run", "convnext-quick", "--dry-run")


def test_the_version():
    assert kit_command("--version").stdout[0].isdigit()


def test_compare_by_command_and_in_python(house):
    with_flags("compare", house)
    result = kit.compare("sized.py", "toy==1.1", "toy==2.0", explain=True, **same_options(house))
    assert isinstance(result, kit.Result)
    assert (result.verdict, result.complete, result.folder, result.bisect) == ("regressed", True, Path("out"), None)
    assert result.claims == []
    assert result.cells == []
    assert result.format >= 1
    assert result.machine.cores >= 1
    [found] = result.main
    assert (found.case, found.baseline, found.candidate) == ({"size": 2}, "toy==1.1", "toy==2.0")
    assert found.notes == {"baseline": "1.1 on cpu", "candidate": "2.0 on cpu"}
    side = result.environments[found.environments["candidate"]]
    assert "extra" in side.packages
    assert "packaging" in side.borrowed
    assert (found.role, found.outputs, found.failure, found.suspects[0].name[-3:]) == ("main", "same", None, "run")
    metric = found.metrics["time"]
    assert 1 < metric.low <= metric.ratio <= metric.high
    assert metric.unit == "s"
    assert metric.baseline < metric.candidate
    assert found.ratio == metric.ratio
    assert result.to_dataframe().set_index("metric").loc["time", "ratio"] == metric.ratio
    assert "toy" in str(result)
    assert "toy" in result._repr_mimebundle_()["text/html"]
    assert kit.load(source="out").verdict == "regressed"
    with pytest.raises(kit.RegressionError):
        kit.compare("sized.py", "toy==1.1", "toy==2.0", check=True, **same_options(house))


def test_a_function_on_labelled_sides(house):
    def sleeper(seconds: float):
        import time

        return lambda: time.sleep(seconds)

    slow = kit.Side("host", "slow", {"seconds": 0.02})
    quick = kit.Side(spec=sys.executable, label="quick", params={"seconds": 0.004})
    [found] = kit.compare(sleeper, slow, quick, check=True).main
    assert (found.baseline, found.candidate, found.verdict) == ("slow", "quick", "improved")


def test_a_sweep(house):
    # The budget may end before the second case is begun.
    cases = [{"size": 3}, {"size": 1}]
    result = kit.compare(write("sized.py", SIZED), "toy==1.0", "toy==1.1 A=1", cases=cases, budget=0.5, explain=False)
    assert [each.case for each in result.main] == cases
    assert result.main[0].failure.kind == "unsupported"
    assert (result.folder / "results.csv").exists()


def test_triage():
    options = {"python": "3.10", "only": ["yolov3"], "skip": ["adam"], "min_delta": "20%", "batch_size": 2}
    result = kit.triage(write("signal.txt", SIGNAL), baseline="2.0.1", version="2.1.0", budget=5, out="out", **options)
    first = result.claims[0]
    assert (first.test, first.delta, first.label) == ("yolov3, SGD, cuda, default", 0.4, "not run")
    assert first.reason
    assert first.measured is None


def test_plans_add_up_and_run(house):
    figure = {"what": "A call", "metric": "time", "baseline": 1, "candidate": 5, "unit": "s", "device": "cpu"}
    about = {"title": "Toy", "notes": ["Planted."], "reported": [figure], "bisect": False, "role": "main"}
    plan = kit.plan("slow.py", "toy==1.0", "toy==2.0", **about, **QUICK)
    plan += kit.plan(
        write("flat.py", FLAT), "toy==1.0", "toy==1.1", lines="3-3", once=True, arguments=["--own"], **QUICK
    )
    result = kit.run(plan=plan, out="out")
    assert [(each.candidate, each.outputs) for each in result.main] == [("toy==2.0", "same"), ("toy==1.1", "same")]
    assert (result.plan.title, result.plan.notes, result.plan.reported[0].what) == ("Toy", ["Planted."], "A call")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("metric", {each: each for each in ("time", "first_call", "host_memory", "gpu_memory", "cmem", "gmem")}),
        ("margin", {"10%": 0.1, 10: 0.1, 0.1: 0.1, None: 0.05}),
        ("device", {"auto": "auto", "cpu": "cpu"}),
        ("lines", {"": None}),
        ("budget", {None: None, "5": 5}),
    ],
)
def test_the_values_of_options(house, name, values):
    for given, meant in values.items():
        [step] = kit.plan("slow.py", "toy==1.0", "toy==2.0", **{name: given}).steps
        assert getattr(step.settings, name) == meant


def test_a_date_and_an_index_in_python(house):
    [step] = kit.plan("slow.py", "toy==1.0", "toy==2.0", as_of="2024-01-01", index=house.as_uri()).steps
    assert (str(step.settings.as_of), step.settings.index) == ("2024-01-01", house.as_uri())


def test_measure():
    found = kit.measure(fn=lambda: time.sleep(0.004), budget=0.1)
    assert min(found.time, found.first_call) >= 0.004
    assert found.host_memory > 0
    assert all(each is None or each >= 0 for each in (found.event_time, found.gpu_memory, found.gpu_utilization))


def test_release(house):
    assert [kit.release(package="toy", version=each) for each in ("1.1", "latest")] == ["1.1", "2.0"]
    assert Version(kit.release("toy", 1.1)) == Version("1.1")


def test_errors(house):
    broken = planted.wheel(Path("dist"), "3.0", "raise ValueError")
    assert kit.compare("slow.py", "toy==1.0", broken).verdict == "failed"
    with pytest.raises(kit.RunError):
        kit.compare("slow.py", "toy==1.0", broken, check=True)
    with pytest.raises(kit.InputError):
        kit.load("absent")
    assert all(issubclass(each, kit.KitError) for each in (kit.InputError, kit.RunError, kit.RegressionError))
