"""What makes a CI job fail, and what it shows on the job's page."""

import re
import shlex
from pathlib import Path

import planted
import pytest
import yaml
from helpers import ROOT, write

import kit
from kit.api import view_of
from kit.cli import main
from kit.cli.arguments import parse
from kit.features.lockfiles import carrying
from kit.inputs import sides
from kit.model.comparison import Comparison, Failure, Fix
from kit.model.plan import Plan, Step
from kit.model.workload import Workload
from kit.pipeline import store
from kit.report import job_summary

SKIPPED = Failure(kind="unsupported", cause="skipped")
LOST = Failure(kind="unsupported", cause="skipped", baseline_ran=True)


def result_of(*found, fixes=None):
    sides = {"baseline": kit.Side("a"), "candidate": kit.Side("b")}
    step = Step(workload=Workload(form="work", name="w.py", source=""), cases=[{}] * len(found), fixes=fixes, **sides)
    result = store.new_result(Plan(steps=[step]), "")
    result.comparisons = [Comparison(baseline="a", candidate="b", **fields) for fields in found]
    return result


def failing_on(result):
    return [each for each in ("regressed", "inconclusive", "outputs") if result.exit_status(fail_on=[each]) == 1]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([{"verdict": "unchanged", "outputs": "same"}, {"verdict": "improved"}], []),
        ([{"verdict": "regressed"}, {"verdict": "inconclusive"}], ["regressed", "inconclusive"]),
        ([{"verdict": "improved", "outputs": "different"}], ["outputs"]),
        ([{"verdict": "unchanged"}, {"verdict": "failed", "failure": SKIPPED}], []),
        ([{"verdict": "unchanged"}, {"verdict": "failed", "failure": LOST}], ["inconclusive"]),
    ],
)
def test_each_outcome_fails_only_its_own_gate(found, expected):
    result = result_of(*found)
    assert failing_on(result) == expected
    assert result.exit_status() == 0


@pytest.mark.parametrize(
    ("status", "expected"), [("fixed", []), ("partly fixed", ["regressed"]), ("unknown", ["regressed", "inconclusive"])]
)
def test_a_fix_is_judged_by_its_status(status, expected):
    assert failing_on(result_of({"verdict": "inconclusive", "fix": Fix(status=status, bad="c")}, fixes="c")) == expected


@pytest.mark.parametrize(
    "command", ["compare f a b", "bisect f a b", "verify f a b c", "repro t", "run p.yaml", "triage s"]
)
def test_every_command_with_a_check_takes_a_list(command):
    _, options = parse([*command.split(), "--check", "--fail-on", "Outputs, inconclusive"])
    assert options["fail_on"] == ("regressed", "inconclusive", "outputs")


@pytest.mark.parametrize(("typed", "said"), [("regresed", "Did you mean regressed"), ("", "is empty")])
def test_a_wrong_list_is_refused_before_anything_runs(typed, said, capsys):
    assert main(["compare", "absent.py", "host", "host", "--fail-on", typed]) == 2
    assert said in capsys.readouterr().err
    with pytest.raises(kit.InputError, match=said):
        kit.compare("absent.py", "host", "host", fail_on=typed)


@pytest.mark.heavy
def test_the_gate_and_its_summary(monkeypatch, capsys):
    secret = "hf_" + "k3Jd8sLq0ZxVb7Nm2WcRt5YhUe9PaGf4Oi"
    monkeypatch.setenv("HF_TOKEN", secret)
    monkeypatch.setenv(job_summary.VARIABLE, write("job.md", "An earlier step's text."))
    write("w.py", planted.beside("import os\n\ndef work():\n    return pause(0.005), os.environ['WHO']"))
    sides = ["WHO=a", f"WHO=b HF_TOKEN={secret}"]
    words = ["compare", "w.py", *sides, "--margin", "90%", "--budget", "120", "--no-explain", "--out", "out"]
    assert main([*words, "--fail-on", "regressed,outputs"]) == 1
    assert capsys.readouterr().out.endswith("The gate fails on: outputs.\n")
    written = Path("job.md").read_text()
    assert written.startswith("An earlier step's text.\nThe gate fails on: outputs.\n\n**Unchanged")
    assert written.count("To repeat it") == 1
    assert secret[3:] not in written

    assert main([*words, "--check"]) == 0
    options = {"margin": "90%", "budget": 120, "explain": False, "out": "out"}
    with pytest.raises(kit.RegressionError, match="fails on: outputs"):
        kit.compare("w.py", *sides, fail_on=["outputs"], **options)
    assert Path("job.md").read_text().count("To repeat it") == 3

    monkeypatch.setenv(store.CELL_VARIABLE, "cell")
    kit.compare("w.py", *sides, check=True, **options)
    assert Path("job.md").read_text().count("To repeat it") == 3


def test_a_summary_stays_within_githubs_limit(monkeypatch, capsys):
    result = result_of({"verdict": "unchanged"})
    path = Path(write("job.md", "x" * (job_summary.MAX_BYTES - 80)))
    monkeypatch.setenv(job_summary.VARIABLE, str(path))
    job_summary.append(view_of(result), "")
    assert path.read_text().endswith("b is within 5% of a in time.**\n")
    job_summary.append(view_of(result), "")
    assert path.stat().st_size <= job_summary.MAX_BYTES
    assert "limit of 1 MiB" in capsys.readouterr().err


def test_the_manuals_workflow_takes_the_base_lock_and_gives_a_valid_command():
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    steps = {step.get("name"): step for step in yaml.safe_load(text)["jobs"]["compare"]["steps"]}
    planted.git(".", "init", "-q")
    for version in (1, 2):
        write("uv.lock", f"toy=={version}")
        planted.git(".", "add", "-A")
        planted.git(".", "commit", "-qm", f"Lock {version}")
    words = shlex.split(steps["Compare"]["run"].replace("\\\n", ""))
    _, options = parse(words[words.index("compare") :])
    locks = [sides.parse(side).listing for side in (options["baseline"], *options["candidates"])]
    assert [carrying._text(lock).strip() for lock in locks] == ["toy==1", "toy==2"]
    assert options["fail_on"] == ("regressed", "outputs")
