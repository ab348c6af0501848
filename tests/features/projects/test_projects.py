"""A commit as a side is the whole project."""

import json
import platform
import subprocess
import sys
from pathlib import Path

import planted
import pytest
from helpers import answer, kit_command, write
from planted import commit, git

import kit
from kit import api
from kit.features.projects import declared, origins, untracked
from kit.inputs.sides import Checkout
from kit.pipeline.requirements import inferred
from kit.report import standalone

pytestmark = pytest.mark.usefixtures("few_restarts")
QUICK = {"metric": "time", "explain": False, "out": "../out"}
PACKAGE = f"""{planted.CLOCK}
    def fit(size, passes):
        pause(0.002 * size * passes)
        return [1, 2, 3]
"""
BENCH = """
    import json
    from demo import fit

    SIZE = json.load(open("config.json"))["size"]

    def work():
        return fit(SIZE, passes=1)
"""
# It builds whichever layout there is, and needs nothing installed.
BACKEND = """
    import pathlib, zipfile

    def build_wheel(folder, config_settings=None, metadata_directory=None):
        needs = "".join(f"Requires-Dist: {line}\\n" for line in pathlib.Path("needs").read_text().split())
        with zipfile.ZipFile(pathlib.Path(folder, "demo-1.0-py3-none-any.whl"), "w") as archive:
            archive.write(next(pathlib.Path().rglob("demo/__init__.py")), "demo/__init__.py")
            archive.writestr("demo/generated.py", "BUILT = True")
            metadata = f"Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n{needs}"
            archive.writestr("demo-1.0.dist-info/METADATA", metadata)
            archive.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
            archive.writestr("demo-1.0.dist-info/RECORD", "demo/__init__.py,,\\ndemo/generated.py,,\\n")
        return "demo-1.0-py3-none-any.whl"
"""
BUILDS = {"pyproject.toml": planted.PYPROJECT, "backend.py": BACKEND, "needs": ""}


@pytest.fixture
def project(house, tmp_path, monkeypatch):
    """Return a function that makes the first commit, tags it `good`, and goes into the repository."""

    def make(files=(), top=""):
        start = {f"{top}demo/__init__.py": PACKAGE, "bench.py": BENCH, "config.json": '{"size": 1}\n'}
        commit(tmp_path / "repo", start | dict(files))
        monkeypatch.chdir(tmp_path / "repo")
        git(".", "tag", "good")

    return make


def state_of_checkout():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def notes(result):
    return " ".join(result.plan.notes + result.notes)


@pytest.mark.parametrize(("top", "more"), [("", {}), ("src/", {}), ("", BUILDS), ("src/", BUILDS)])
def test_the_script_the_config_and_the_package_are_each_commits_own(project, top, more):
    project(more, top)
    changes = {"bench.py": BENCH.replace("passes=1", "passes=3"), "config.json": '{"size": 2}'}
    commit(".", changes | {f"{top}demo/__init__.py": PACKAGE.replace("0.002", "0.004")})
    write("config.json", '{"size": 100}')
    before = state_of_checkout()
    result = kit.compare("bench.py", ".@good", ".@HEAD", **QUICK)
    assert (result.verdict, result.main[0].ratio) == ("regressed", pytest.approx(12, rel=0.1))
    assert "Uncommitted changes were not measured" in notes(result)
    assert state_of_checkout() == before


def test_the_working_tree_is_a_side_with_its_uncommitted_changes(project):
    project()
    write("config.json", '{"size": 4}')
    result = kit.compare("bench.py", ".@HEAD", ".", **QUICK)
    assert result.main[0].ratio == pytest.approx(4, rel=0.1)
    assert result.environments[result.main[0].environments["candidate"]].project.commit.endswith("+changes")


@pytest.mark.parametrize(
    "declare",
    [
        lambda pin: {"requirements.txt": pin},
        lambda pin: {"pyproject.toml": f'[project]\nname = "demo"\nversion = "0"\ndependencies = ["{pin}"]'},
        lambda pin: BUILDS | {"needs": pin},
    ],
)
def test_the_dependencies_are_those_that_each_commit_declares(project, declare):
    project({"bench.py": planted.WORKLOAD, **declare("toy==1.0")})
    commit(".", declare("toy==2.0"))
    result = kit.compare("bench.py", ".@good", ".@HEAD", **QUICK)
    assert result.main[0].ratio == pytest.approx(5, rel=0.1)
    assert [side.packages for side in result.environments.values()] == [{"toy": "1.0"}, {"toy": "2.0"}]


def header(*requirements):
    return f"# /// script\n# dependencies = {list(requirements)}\n# ///\n{planted.WORKLOAD}"


@pytest.mark.parametrize(
    ("sides", "options", "versions"),
    [
        ([".@good", ".@HEAD"], {}, ["1.0", "2.0"]),
        ([".@good", "."], {}, ["1.0", "1.1"]),
        ([".@good", "python==" + platform.python_version()], {}, ["1.0", "1.1"]),
        (["toy==1.1 .@good", ".@HEAD"], {}, ["1.1", "2.0"]),
        ([".@good", ".@HEAD"], {"requirements": "toy==2.0"}, ["2.0", "2.0"]),
        ([".@good", ".@HEAD"], {"hold": "bench.py"}, ["1.1", "1.1"]),
    ],
)
def test_a_side_gets_what_the_header_of_its_own_script_asks_for(project, sides, options, versions):
    project({"bench.py": header("toy==1.0")})
    commit(".", {"bench.py": header("toy==2.0")})
    write("bench.py", header("toy==1.1"))
    with api.FEATURES.environments() as environments:
        [step] = origins.with_origins(api.plan("bench.py", *sides, **options)).steps
        prepared = environments.prepare(inferred(step, environments)[0])
    assert [side.record.packages["toy"] for side in prepared.values()] == versions


def test_a_built_package_has_its_generated_files_and_lies_in_its_source(project):
    checks = """
        import importlib.metadata, pathlib, demo.generated
        assert importlib.metadata.version("demo") == "1.0"
        assert (pathlib.Path(demo.__file__).parents[2] / "config.json").exists()
        work = lambda: demo.fit(1, 1)
    """
    project(BUILDS | {"bench.py": checks}, "src/")
    commit(".", {"src/demo/__init__.py": PACKAGE.replace("0.002", "0.01")})
    assert kit.compare("bench.py", ".@good", ".@HEAD", **QUICK).verdict == "regressed"


def test_an_extra_is_found_however_it_is_spelled():
    described = {"project": {"optional-dependencies": {"Fast.Math": ["toy"]}}}
    assert declared._dependencies(Checkout(Path(), None, ("fast-math",)), described) == ["toy"]


def test_a_benchmark_that_a_commit_lacks_is_the_working_trees_on_both_sides(project):
    project()
    commit(".", {"new.py": BENCH.replace("passes=1", "passes=50"), "config.json": '{"size": 3}'})
    write("new.py", BENCH)
    result = kit.compare("new.py", ".@good", ".@HEAD", **QUICK)
    assert result.main[0].ratio == pytest.approx(3, rel=0.1)
    assert "the working tree's new.py, which is not in .@good" in notes(result)


def test_a_benchmark_can_be_held_fixed(project):
    project()
    commit(".", {"bench.py": BENCH.replace("passes=1", "passes=10"), "config.json": '{"size": 3}'})
    result = kit.compare("bench.py", ".@good", ".@HEAD", hold="bench.py", **QUICK)
    assert result.main[0].ratio == pytest.approx(3, rel=0.1)
    assert "--hold bench.py" in result.plan.command


def test_a_file_that_only_later_commits_have_is_named_with_the_option_that_brings_it(project):
    project()
    commit(".", {"new.py": "import helper\n" + planted.WORKLOAD, "helper.py": ""})
    failure = kit.compare("new.py", ".@good", ".@HEAD", **QUICK).main[0].failure
    assert (failure.side, failure.missing_module) == ("baseline", "helper")
    assert "hold=['helper.py']" in failure.advice


def test_untracked_data_is_reached_and_never_written(project):
    script = """
        import pathlib, sys
        from demo import fit
        assert pathlib.Path("data/rows.csv").read_text() == pathlib.Path("../beside.csv").read_text() == "1,2"
        size = len(pathlib.Path(sys.argv[1]).read_text())
        for name in ("runs/last.ckpt", "runs/new.ckpt", "config.json.log"):
            pathlib.Path(name).write_text("overwritten")
        work = lambda: fit(size, 1)
    """
    project({"bench.py": script, ".gitignore": "runs/", "size": "x"})
    commit(".", {"size": "xxxx"})
    for name, text in {"data/rows.csv": "1,2", "../beside.csv": "1,2", "runs/last.ckpt": "precious"}.items():
        write(name, text)
    before = state_of_checkout()
    result = kit.compare("bench.py", ".@good", ".@HEAD", arguments=[str(Path("size").resolve())], **QUICK)
    assert result.main[0].ratio == pytest.approx(4, rel=0.1)
    assert state_of_checkout() == before


def test_what_is_saved_around_the_repository_is_kept_and_replaces_nothing(project, tmp_path):
    script = """
        import os, pathlib
        size = pathlib.Path("size").read_text()
        os.makedirs("../runs", exist_ok=True)
        for name in ("../new.log", f"../runs/{size}.log", "../draft"):
            pathlib.Path(name).write_text("saved")
        os.replace("../draft", "../model.pt")
        if os.path.exists("../inbox/rows.csv"):
            os.rename("../inbox/rows.csv", "../read.csv")
        work = list
    """
    project({"bench.py": script, "size": "1"})
    commit(".", {"size": "2"})
    write("../model.pt", "precious")
    write("../inbox/rows.csv", "1,2")
    assert kit.compare("bench.py", ".@good", ".@HEAD", budget=0.1, **QUICK).main[0].failure is None
    expected = dict.fromkeys(("new.log", "runs/1.log", "runs/2.log"), "saved")
    expected |= {"model.pt": "precious", "read.csv": "1,2"}
    assert {name: (tmp_path / name).read_text() for name in expected} == expected


def test_a_write_through_an_untracked_link_stays_in_the_copy(tmp_path):
    commit("repo", {"new.yaml": "only today"})
    Path("repo/config").symlink_to("new.yaml")
    checkpoint = Path(write("repo/runs/3.ckpt", "precious"))
    Path("repo/relative").symlink_to("runs/3.ckpt")
    Path("repo/absolute").symlink_to(checkpoint.absolute())
    Path("repo/outside").symlink_to(Path(write("data.csv", "1,2")).absolute())
    Path("copy").mkdir()
    untracked.add(tmp_path / "repo", tmp_path / "copy", held=[], with_builds=False)
    for name in ("relative", "absolute"):
        Path("copy", name).write_text(name)
        assert (checkpoint.read_text(), Path("copy/runs/3.ckpt").read_text()) == ("precious", name)
    assert (Path("copy/outside").read_text(), Path("copy/config").read_text()) == ("1,2", "only today")


def test_what_is_past_the_limits_is_linked_and_what_was_built_is_left_out(tmp_path, monkeypatch):
    commit("repo", {"demo/a.py": ""})
    for name in ("demo/fast.so", "demo/local.py", "big.bin", ".venv/pyvenv.cfg", *(f"many/{n}" for n in range(9))):
        write(f"repo/{name}", "x" * (100 if name == "big.bin" else 1))
    monkeypatch.setattr(untracked, "MAX_COPIED_BYTES", 50)
    monkeypatch.setattr(untracked, "MAX_COPIED_ENTRIES", 5)
    Path("copy").mkdir()
    untracked.add(tmp_path / "repo", tmp_path / "copy", held=[], with_builds=False)
    found = {name: Path("copy", name).is_symlink() for name in ("demo/local.py", "big.bin", ".venv", "many")}
    assert found == {"demo/local.py": False, "big.bin": True, ".venv": True, "many": True}
    assert [path.name for path in Path("copy/demo").iterdir()] == ["local.py"]


def test_code_from_the_working_tree_is_refused(project, tmp_path):
    project(
        {"bench.py": f"import sys\nsys.path.insert(0, '{tmp_path}/repo')\nimport demo\nwork = lambda: demo.fit(1, 1)"}
    )
    commit(".", {"demo/__init__.py": PACKAGE.replace("0.002", "0.02")})
    failure = kit.compare("bench.py", ".@good", ".@HEAD", **QUICK).main[0].failure
    assert failure.cause == "demo/__init__.py was imported from the working tree, not from .@good"


def test_a_function_imports_each_commits_modules(project):
    project()
    commit(".", {"demo/__init__.py": PACKAGE.replace("0.002", "0.01")})
    call = "def setup():\n    import demo\n    return lambda: demo.fit(1, 1)\n"
    write("run.py", f"import kit\n{call}print(kit.compare(setup, '.@good', '.@HEAD', **{QUICK}).verdict)")
    assert subprocess.run([sys.executable, "run.py"], capture_output=True, text=True).stdout == "regressed\n"


@pytest.mark.parametrize("lines", [None, "4"])
def test_a_scripts_lines_are_matched_though_they_have_moved(project, lines):
    project({"flat.py": "from demo import fit\nfit(50, 1)\nfit(100, 1)\n"})
    commit(".", {"flat.py": "from demo import fit\n# A comment.\nfit(50, 1)\nfit(100, 3)\nprint('done')\n"})
    result = kit.compare("flat.py", ".@good", ".@HEAD", lines=lines, **QUICK)
    ratios = {comparison.case.get("lines", lines): round(comparison.ratio) for comparison in result.main}
    assert ratios == ({"4": 3} if lines else {"3": 1, "4": 3})
    assert result.main[-1].alerts == []


def test_a_slow_statement_that_only_one_commit_has_is_found(project):
    project({"flat.py": "from demo import fit\nfit(500, 1)\n"})
    commit(".", {"flat.py": "from demo import fit\nfit(500, 1)\nfit(500, 4)\n"})
    assert kit.compare("flat.py", ".@good", ".@HEAD", explain=False, out="../out").verdict == "regressed"


SECRET = "kq7Zr2mWx9Lp"
CONFIG = f'{{\n"note": "{SECRET}",\n"size": 1,\n"a": 1,\n"b": 1\n}}\n'


def test_a_bisection_finds_a_change_of_config_alone_and_keeps_it_out_of_the_report(project):
    project(BUILDS | {"config.json": CONFIG})
    slow = CONFIG.replace('"size": 1', '"size": 5')
    history = [{}, {}, {}, {"backend.py": "raise SystemExit('broken')"}, {"backend.py": BACKEND}, {}]
    history += [{"config.json": slow}, {"config.json": slow.replace('"b": 1', '"b": 2')}]
    commits = [commit(".", files) for files in history]
    done = kit_command("bisect", "bench.py", ".@good", ".@HEAD", "--metric", "time", "--out", "../out")
    result = kit.load("../out")
    assert (result.bisect.first_bad, result.bisect.skipped) == (commits[6], [commits[3]]), done.stdout
    assert "4 steps left, about" in done.stderr
    assert "1 step left, about" in done.stderr
    assert "config.json:3" in answer(result, "Why")
    assert f"git show {commits[6][:10]}" in answer(result, "What to do")
    assert "maintainers" not in done.stdout
    published = [
        name for name in ("report.html", "summary.md", "result.json") if SECRET in Path("../out", name).read_text()
    ]
    assert published == []
    assert kit_command("report", "../out").returncode == 0
    git(".", "apply", "../out/fix.patch")
    assert json.loads(Path("config.json").read_text()) == {"note": SECRET, "size": 1, "a": 1, "b": 2}


def test_the_patch_of_a_package_applies_at_the_root_and_repro_runs_each_commit(project):
    project(BUILDS, "src/")
    commit(".", {"src/demo/__init__.py": PACKAGE.replace("0.002", "0.01"), "config.json": '{"size": 1} '})
    result = kit.compare("bench.py", ".@good", ".@HEAD", metric="time", out="../out")
    [comparison] = result.main
    assert (comparison.proof.status, comparison.suspects[0].file) == ("proven", "src/demo/__init__.py")
    assert "+++ b/src/demo/__init__.py" in comparison.proof.patch
    git(".", "apply", "--check", "../out/fix.patch")
    step = result.step_of(comparison)
    write("repro.py", standalone.script(result, comparison, step).replace("+ 5\n", "+ 0.1\n"))
    medians = []
    for which in ("baseline", "candidate"):
        before, _, _ = standalone.uv_line(result, comparison, step, which).partition("uv run")
        done = subprocess.run(f"{before} {sys.executable} repro.py", shell=True, capture_output=True, text=True)
        medians.append(round(float(done.stdout.split()[1])))
    assert medians == [2, 10]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([".@nowhere", ".@HEAD"], "has no revision nowhere"),
        (["../house@HEAD", ".@HEAD"], "house is not in a git repository"),
        ([".@good", ".@HEAD", "--hold", "../slow.py"], "--hold takes a path inside"),
        ([".@good", ".@HEAD", "--hold", "absent.py"], "The working tree has no absent.py"),
        (["A=1", "A=2", "--hold", "bench.py"], "--hold is for sides that name commits"),
    ],
)
def test_bad_input_names_its_cause(project, words, cause):
    project()
    done = kit_command("compare", "bench.py", *words, "--out", "../out")
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_commit_whose_script_is_broken_fails_by_name(project):
    project()
    commit(".", {"bench.py": "def work(:"})
    commit(".", {"bench.py": BENCH})
    failure = kit.compare("bench.py", ".@good", ".@HEAD~1", **QUICK).main[0].failure
    assert failure.side == "candidate"
    assert "bench.py, line 1" in failure.cause
