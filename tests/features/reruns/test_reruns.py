"""A report alone repeats its run."""

import base64
import gzip
import json
import os
import re
import shutil
import sys
from pathlib import Path

import planted
import pytest
from helpers import ROOT, answer, write

import kit
from kit import api
from kit.cli import consent, main
from kit.features.reruns.follow_up import RerunFollowUp
from kit.features.reruns.reading import read
from kit.model.result import Result
from kit.report.pages import page

RELEASED = ROOT / "tests/released"
OUTSIDE = dict(os.environ)
QUICK = {"explain": False, "metric": "time", "margin": "50%"}


def released(name="comparison", release="77e7baf"):
    return json.loads(gzip.decompress((RELEASED / release / "results" / name / "result.json.gz").read_bytes()))


def report_of(data):
    """Write a page that carries this result, however damaged."""
    encoded = base64.b64encode(json.dumps(data).encode()).decode()
    return write("report.html", f'<a id="result-data" download="r" href="data:application/json;base64,{encoded}">')


def alone(result, monkeypatch):
    """Move to a folder that has nothing but the report."""
    Path("maintainer").mkdir()
    shutil.copy(result.folder / "report.html", "maintainer")
    monkeypatch.chdir("maintainer")


def test_a_report_repeats_on_the_same_packages_with_the_files_that_it_carries(house, few_restarts, monkeypatch):
    for version, source in {"1.0": planted.FAST, "2.0": planted.SLOW}.items():
        planted.wheel(house, version, source, requires=["base"])
    planted.wheel(house, "1.0", "", name="base")
    write("helper.py", "def size():\n    return int(open('size.txt').read())")
    write("size.txt", "2")
    write("slow.py", "import helper, toy\nsize = helper.size()\ndef work():\n    return toy.run()[:size]")
    first = kit.compare("slow.py", "toy==1.0", "toy>1.1", attach=["helper.py", "size.txt"], **QUICK)
    planted.wheel(house, "2.0", "raise ImportError", name="base")
    planted.wheel(house, "3.0", planted.FAST)
    for name in ("slow.py", "helper.py", "size.txt"):
        Path(name).unlink()
    alone(first, monkeypatch)
    monkeypatch.setenv("KIT_CACHE", str(Path("../other-cache").resolve()))

    again = kit.rerun("report.html", yes=True, out="again")
    assert [side.packages for side in again.environments.values()] == [
        {"base": "1.0", "toy": version} for version in ("1.0", "2.0")
    ]
    assert (again.verdict, again.earlier.differences) == ("regressed", [])
    assert answer(again, "Did it repeat").startswith("Yes. Earlier: regressed")
    assert "The earlier run and this one" in Path("again/report.html").read_text()
    assert {path.name for path in Path().iterdir()} == {"report.html", "again"}
    assert "helper.py" in str(read(kit.load("again/report.html"), "again", {}))


def test_a_released_report_repeats_once_the_user_agrees(house, monkeypatch, capsys):
    Path("old.html").write_bytes(gzip.decompress((RELEASED / "77e7baf/results/comparison/report.html.gz").read_bytes()))
    planted.wheel(house, "2.0", planted.FAST)
    assert main(["rerun", "old.html"]) == 2
    shown = capsys.readouterr().err
    assert all(text in shown for text in ("toy==1.0", "toy==2.0", "toy.run()", "add --yes"))
    monkeypatch.setattr(consent, "can_ask", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert main(["rerun", "old.html"]) == 2
    assert not Path("outputs").exists()
    planted.wheel(house, "2.0", planted.SLOW)
    monkeypatch.setattr("builtins.input", lambda _: "y")
    assert main(["rerun", "old.html", "--check"]) == 1
    assert "Did it repeat: Yes." in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["suite", "command", "script", "wheel", "bisection", "host"])
def test_every_kind_of_run_repeats(house, monkeypatch, kind):
    sides, options = ["toy==1.0", "toy==2.0"], QUICK | {"budget": 20}
    write("benchmarks/marks.py", "import os, time\ndef time_nap():\n    time.sleep(float(os.environ['NAP']))")
    if kind == "suite":
        # asv's runner comes from the real index.
        for name in ("PIP_NO_INDEX", "PIP_CONFIG_FILE", "PIP_FIND_LINKS"):
            monkeypatch.setenv(name, OUTSIDE[name]) if name in OUTSIDE else monkeypatch.delenv(name)
    write("flat.py", "import time, toy\nbegan = time.perf_counter()\ntoy.run()\nprint(time.perf_counter() - began)")
    write("nap.py", "import os, time\ndef work():\n    time.sleep(float(os.environ['NAP']))")
    write("job.py", "import time, toy\ntime.sleep(float(toy.__version__) - 1)")
    first = {
        "suite": lambda: kit.compare("benchmarks", "iniconfig NAP=0.002", "iniconfig NAP=0.05", **options),
        "command": lambda: kit.compare(*sides, command="python job.py", attach=["job.py"], **options),
        "script": lambda: kit.compare("flat.py", *sides, **options),
        "wheel": lambda: kit.compare("slow.py", sides[0], house / "toy-2.0-py3-none-any.whl", **options),
        "bisection": lambda: kit.bisect("slow.py", *sides, **options),
        "host": lambda: kit.compare("nap.py", "NAP=0.002", "NAP=0.05", **options),
    }[kind]()
    alone(first, monkeypatch)
    again = kit.rerun("report.html", yes=True, cwd=house if kind == "wheel" else None)
    assert (again.verdict, answer(again, "Did it repeat")[:4]) == ("regressed", "Yes."), str(again)


@pytest.mark.parametrize("release", ["77e7baf", "d4dc2a6"])
@pytest.mark.parametrize("name", ["bisection", "failed", "interrupted", "matrix", "sweep", "qwen_processor"])
def test_released_results_are_read_with_every_pin(release, name):
    earlier = Result.model_validate(released(name, release))
    reading = read(earlier, name, {})
    assert len(reading.unpack(Path("out")).steps) == len(earlier.plan.steps)
    for key in earlier.main[0].environments.values():
        for package, version in earlier.environments[key].packages.items():
            assert f"{package}=={version.partition('+')[0]}" in str(reading)


def changed(workload=(), environment=(), candidate=(), settings=()):
    data = released()
    step = data["plan"]["steps"][0]
    for part, change in {"workload": workload, "candidate": candidate, "settings": settings}.items():
        step[part].update(change)
    data["environments"][data["comparisons"][0]["environments"]["candidate"]].update(environment)
    return data


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"environment": {"sources": {"toy": "file://./toy-2.0-py3-none-any.whl"}}}, "local wheel toy-2.0-py3"),
        ({"environment": {"sources": {"toy": "ab/t.whl"}, "commits": {"toy": "c" * 40}}}, "checkout, at commit ccc"),
        ({"environment": {"project": {"commit": "d" * 40}}}, "ran in a checkout"),
        ({"workload": {"local_files": {"helper.py": "helper.py"}}}, "local file helper.py"),
        ({"workload": {"neighbours": {"data.py": "load('<cache>/arrays/keys-1.npy')"}}}, "local file keys-1.npy"),
        ({"candidate": {"spec": "toy==2.0 PYTHONPATH=patched"}}, "sets PYTHONPATH to patched"),
        ({"settings": {"wheelhouse": "wheels"}}, "local folder wheels"),
        ({"settings": {"replace": ["org/model=./model"]}}, "reads the local ./model"),
        ({"workload": {"name": "../../escaped.py"}}, "damaged.*outside its folder"),
        ({"workload": {"neighbours": {"a/../../../escaped.py": ""}}}, "damaged.*outside its folder"),
        ({"workload": {"attached": [{"name": "../../escaped", "path": "", "text": ""}]}}, "damaged.*outside"),
        ({"environment": {"packages": {"toy": "2.0", "base": "1\n--no-binary :all:"}}}, "damaged.*not a package"),
        ({"workload": {"form": "unknown"}}, "damaged at plan.steps.0.workload.form"),
    ],
)
def test_what_cannot_be_repeated_is_named_and_nothing_is_written(change, message):
    with pytest.raises(kit.InputError, match=message):
        kit.rerun(report_of(changed(**change)), yes=True, out="out")
    assert [path.name for path in Path().iterdir()] == ["report.html"]


def test_no_path_of_the_reporters_is_used(tmp_path):
    elsewhere = str(tmp_path / "elsewhere")
    data = changed(workload={"path": f"{elsewhere}/slow.py"}, settings={"cwd": elsewhere, "attach": [elsewhere]})
    assert elsewhere not in read(Result.model_validate(data), "r", {}).unpack(Path("out")).model_dump_json()
    with pytest.raises(kit.InputError, match="outside its folder"):
        kit.rerun(report_of(changed(workload={"neighbours": {elsewhere: ""}})), yes=True)


def test_two_environments_stay_apart_or_are_refused():
    data = changed(candidate={"spec": "./new/bin/python"})
    for side in data["environments"].values():
        side |= {"kind": "interpreter", "named": [], "python": "{}.{}.0".format(*sys.version_info)}
    old, new = data["environments"].values()
    old["packages"], new["packages"] = {"toy": "1.0", "base": "1"}, {"toy": "1.0", "base": "2"}
    [step] = read(Result.model_validate(data), "r", {}).steps
    assert (step.baseline.spec, step.candidate.spec) == ("base==1", "base==2")
    new["packages"] = old["packages"]
    with pytest.raises(kit.InputError, match="have the same releases"):
        read(Result.model_validate(data), "r", {})


@pytest.mark.parametrize(("verdict", "word"), [("unchanged", "No."), ("inconclusive", "Cannot tell.")])
def test_another_verdict_or_package_is_on_the_first_screen(verdict, word):
    now = Result.model_validate(changed(environment={"packages": {"toy": "2.0", "base": "3"}}))
    now.comparisons[0].verdict = verdict
    for finding in RerunFollowUp(Result.model_validate(released())).conclude(now):
        finding.add()
    assert re.fullmatch(rf"{word} Earlier: regressed .* Now: {verdict} .*also base\.", answer(now, "Did it repeat"))
    assert "<td>earlier" in re.sub(r"<td[^>]*>(<\w[^>]*>)*", "<td>", page(api.view_of(now)))


def test_a_cut_report_is_damaged_and_other_commands_point_to_rerun(capsys):
    whole = gzip.decompress((RELEASED / "77e7baf/results/comparison/report.html.gz").read_bytes()).decode()
    Path("my report.html").write_text(whole)
    for command in ("run", "repro"):
        assert main([command, "my report.html"]) == 2
        assert "kit rerun 'my report.html'" in capsys.readouterr().err
    for cut in (whole[: whole.index('id="result-data"') + 900], whole[:9000]):
        Path("cut.html").write_text(cut)
        assert main(["rerun", "cut.html", "--yes"]) == 2
        assert "damaged" in capsys.readouterr().err
