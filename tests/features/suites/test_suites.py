"""asv suites, pytest-benchmark tests and folders of workloads, with the real asv_runner and pytest-benchmark."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import planted
import pytest
from helpers import write

import kit
from kit.api import read_workload
from kit.base import places
from kit.features.suites.selection import selected
from kit.model.settings import Settings
from kit.report import standalone
from kit.report.answers.states import state

pytestmark = pytest.mark.usefixtures("few_restarts")
OLD = f"""{planted.CLOCK}
    def run(seconds=0.002):
        pause(seconds)
        return 1

    def drain(items):
        while items:
            run(items.pop())

    def hold():
        return b"x" * 1_000_000

    SIZES = ["small", "gone"]
    ANSWER = 1
"""
NEW = (
    OLD.replace("pause(seconds)\n", "pause(5 * seconds)\n")
    .replace("1_000_000", "80_000_000")
    .replace('"gone"', '"added"')
    .replace("ANSWER = 1", "ANSWER = 2")
)
SOURCE_TREE = "raise SystemExit('the source tree was imported')"
QUICK = {"explain": False, "margin": "50%", "out": "out"}


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    return [str(planted.wheel(folder, version, source)) for version, source in {"1.0": OLD, "2.0": NEW}.items()]


def by_name(result):
    return {each.case["benchmark"]: each for each in result.main}


def states(result):
    return {name: state(each) for name, each in by_name(result).items()}


def run_repro(result, name):
    """Run the report's script elsewhere, in the candidate's environment."""
    found = by_name(result)[name]
    script = write("elsewhere/repro.py", standalone.script(result, found, result.step_of(found)))
    packages = result.environments[found.environments["candidate"]].packages
    wanted = [f"{package.replace('-', '_')}-{version}.dist-info" for package, version in packages.items()]
    sites = places.cache_root().glob("**/lib/python*/site-packages")
    site = next(site for site in sites if all((site / each).exists() for each in wanted))
    command = [site.parents[2] / "bin/python", Path(script).name]
    done = subprocess.run(command, cwd="elsewhere", capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.partition("median ")[2].split()[0])


@pytest.mark.heavy
def test_an_asv_suite(sides):
    write("project/toy/__init__.py", SOURCE_TREE)
    write("project/asv.conf.json", '{\n // The suite.\n "benchmark_dir": "marks",\n "matrix": {"absent": null},\n}')
    write("project/marks/__init__.py", "")
    write("project/marks/shared.py", "import random\nDRAWN = random.random()")
    write("project/marks/broken.py", "import toy\ntoy.missing")
    write(
        "project/marks/core.py",
        """
        import pathlib, toy
        from asv_runner.benchmarks.mark import SkipNotImplemented, skip_benchmark
        from marks.shared import DRAWN

        class Drain:
            params = [toy.SIZES, [2]]
            param_names = ["size", "items"]

            def setup_cache(self):
                pathlib.Path("version").write_text(toy.__version__)
                return 0.001

            def setup(self, seconds, size, items):
                assert pathlib.Path("version").read_text() == toy.__version__
                toy.run(0.002)
                self.items = [seconds] * items

            def time_drain(self, seconds, size, items):
                assert self.items, "the set-up was not run again"
                toy.drain(self.items)
                return DRAWN

        class Declined:
            def setup(self):
                raise NotImplementedError("no GPU")

            def time_it(self):
                pass

        def peakmem_hold():
            toy.hold()

        def time_raises():
            assert toy.ANSWER == 1, "wrong answer"

        def time_skips():
            raise SkipNotImplemented("not today")

        @skip_benchmark
        def time_marked():
            pass

        def track_answer():
            return toy.ANSWER
        """,
    )
    result = kit.compare("project", *sides, attach="project/marks/shared.py", **QUICK)
    assert states(result) == {
        "core.Drain.time_drain('small', 2)": "regressed",
        "core.Drain.time_drain('gone', 2)": "unsupported",
        "core.Drain.time_drain('added', 2)": "unsupported",
        "core.Declined.time_it": "unsupported",
        "core.peakmem_hold": "regressed",
        "core.time_raises": "failed",
        "core.time_skips": "unsupported",
        "core.time_marked": "unsupported",
        "core.track_answer": "unsupported",
        "broken": "failed",
    }
    found = by_name(result)
    drain = found["core.Drain.time_drain('small', 2)"]
    # With its set-up timed, a call would take twice as long.
    assert drain.deciding.baseline < 0.0038
    assert drain.outputs == "same"
    assert found["core.peakmem_hold"].metric == "host_memory"
    assert found["core.Drain.time_drain('gone', 2)"].failure.cause.startswith(f"It runs only on {sides[0]}.")
    assert found["core.Drain.time_drain('added', 2)"].failure.cause.startswith(f"It runs only on {sides[1]}.")
    assert "wrong answer" in found["core.time_raises"].failure.cause
    assert "missing" in found["broken"].failure.cause
    for text in (str(result), Path("out/summary.md").read_text().replace("\\", "")):
        assert "Not compared: core.Declined.time_it. Its setup skips it: NotImplementedError('no GPU')" in text
        assert "and not track_" in text
    assert {row["benchmark"] for row in csv.DictReader(Path("out/results.csv").read_text().splitlines())} == set(found)
    assert result.plan.command.startswith("kit compare project ")
    assert result.exit_status() == 3
    assert "inconclusive" in result.outcomes()
    assert run_repro(result, "core.Drain.time_drain('small', 2)") > 9


@pytest.mark.heavy
def test_pytest_benchmark_tests(sides):
    write("toy/__init__.py", SOURCE_TREE)
    write(
        "pyproject.toml",
        """
        [tool.pytest.ini_options]
        addopts = "--benchmark-disable --cov=toy -m 'not slow' --strict-config"
        filterwarnings = ["error", "ignore:Benchmark fixture was not used"]
        timeout = 1
        pythonpath = ["."]
        """,
    )
    write("tests/__init__.py", "")
    write("tests/test_other.py", "import absent\ndef test_plain():\n    pass")
    write(
        "tests/conftest.py",
        """
        import pathlib, tempfile, pytest

        @pytest.fixture
        def seconds():
            with tempfile.TemporaryDirectory(dir=".", prefix=".held") as folder:
                yield 0.002
        """,
    )
    write("tests/test_optional.py", "import pytest\npytest.importorskip('absent')\ndef test_it(benchmark):\n    pass")
    write(
        "tests/test_speed.py",
        """
        from unittest import mock
        import pytest, toy

        @pytest.mark.slow
        @pytest.mark.parametrize("size", toy.SIZES)
        def test_call(benchmark, seconds, size):
            with mock.patch.object(toy, "INSIDE", True, create=True):
                assert benchmark(lambda: toy.INSIDE and toy.run(seconds)) == 1
            assert benchmark.stats["mean"] > 0

        class TestForms:
            def test_pedantic(self, benchmark):
                benchmark.pedantic(toy.drain, setup=lambda: (([0.002],), {}), rounds=2)

            def test_single_call(self, benchmark):
                benchmark.pedantic(toy.drain, args=([0.01],))

        def test_asserts_afterwards(benchmark):
            @benchmark
            def answer():
                return toy.ANSWER

            assert answer == 1

        @pytest.mark.skip(reason="too slow")
        def test_skipped(benchmark):
            benchmark(toy.run)

        def test_idle(benchmark):
            pass

        def test_plain():
            assert False
        """,
    )
    result = kit.compare("tests", *sides, **QUICK)
    assert states(result) == {
        "test_speed.py::test_call[small]": "regressed",
        "test_speed.py::test_call[gone]": "unsupported",
        "test_speed.py::test_call[added]": "unsupported",
        "test_speed.py::TestForms::test_pedantic": "regressed",
        "test_speed.py::TestForms::test_single_call": "regressed",
        "test_speed.py::test_asserts_afterwards": "failed",
        "test_speed.py::test_skipped": "unsupported",
        "test_speed.py::test_idle": "unsupported",
        "test_optional.py": "unsupported",
    }
    found = by_name(result)
    assert "assert answer == 1" in found["test_speed.py::test_asserts_afterwards"].failure.cause
    assert "too slow" in found["test_speed.py::test_skipped"].failure.cause
    assert found["test_speed.py::TestForms::test_single_call"].pairs[0].candidate.calls == 1
    assert not list(Path().glob(".held*"))
    assert run_repro(result, "test_speed.py::TestForms::test_single_call") > 45

    with pytest.raises(kit.RunError, match="too slow"):
        kit.compare("tests/test_speed.py", *sides, select="skipped", check=True)


def test_a_folder_of_workloads(house):
    for version, source in {"1.0": OLD, "1.1": OLD, "2.0": NEW}.items():
        planted.wheel(house, version, source.replace("0.002", "0.0001"))
    write("marks/helper.py", "def twice(f):\n    return f(), f()")
    write("marks/first.py", "import toy\nfrom helper import twice\n\ndef work():\n    return twice(toy.run)")
    write("marks/second.py", "import toy\n\ndef setup(device):\n    assert device == 'cpu'\n    return toy.run")
    write("marks/flat.py", "import toy\nprint(toy.run())")
    result = kit.compare("marks", "toy==1.0", "toy==2.0", device="cpu", **QUICK)
    assert states(result) == {"first.py": "regressed", "second.py": "regressed", "flat.py": "unsupported"}
    assert result.exit_status(["regressed"]) == 1

    with pytest.raises(kit.InputError, match=r"follows one benchmark, and there are 3.*`select`"):
        kit.bisect("marks", "toy==1.0", "toy==2.0")
    with pytest.raises(kit.InputError, match=r"chooses none.*second\.py"):
        kit.compare("marks", "toy==1.0", "toy==2.0", select="secnod")
    searched = kit.bisect("marks", "toy==1.1", "toy==2.0", select="second", device="cpu", explain=False, margin="50%")
    assert searched.bisect.first_bad == "2.0"
    assert "The benchmark is second.py." in str(searched)
    assert "-k second" in searched.plan.command


@pytest.mark.heavy
def test_a_side_that_is_used_as_it_is_must_have_the_runner():
    write("marks.py", "def time_nothing():\n    pass")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    with pytest.raises(kit.RunError, match="Install asv-runner in that environment"):
        kit.compare("marks.py", "bare/bin/python", "bare/bin/python A=1")


@pytest.mark.heavy
def test_a_suite_inside_the_measured_package_is_refused(sides):
    write("toy/__init__.py", "")
    write("toy/test_speed.py", "import toy\ndef test_it(benchmark):\n    benchmark(print)")
    with pytest.raises(kit.RunError, match="would hide the installed toy"):
        kit.compare("toy/test_speed.py", *sides)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import pyperf\nrunner = pyperf.Runner()\nrunner.bench_func('a', sum, [1])", "pyperf script.*def work"),
        ("def a(): pass\ndef b(): pass\n__benchmarks__ = [(a, b, 'ab')]", "richbench"),
        ("import google_benchmark as g\n@g.register\ndef f(state): pass\ng.main()", "google_benchmark"),
        ("DATA = list(range(9))\ndef test_sum():\n    assert sum(DATA)", "none that uses the `benchmark` fixture"),
        ("import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\nunittest.main()", "has tests"),
        ("DATA = list(range(9))\ndef bench_sum():\n    sum(DATA)", "never calls them"),
        ("class Marks:\n    def bench_sum(self):\n        sum([1])", "never calls them"),
        ("```python\nN = int(1e3)\ndef test_it(benchmark):\n    benchmark(sum, [N])\n```", "plain Python"),
    ],
)
def test_a_file_that_would_time_nothing_is_refused(source, said):
    with pytest.raises(kit.InputError, match=said):
        read_workload(write("w.py", source), Settings())


@pytest.mark.parametrize(
    ("source", "form"),
    [
        ("def time_it(f):\n    f()\ntime_it(list)", "regions"),
        ("def time_gpu():\n    pass\nprint(sum(range(9)))", "regions"),
        ("def test_speed(benchmark):\n    pass\ntest_speed(True)", "regions"),
        ("def time_sort(n):\n    pass\ntime_sort.params = [1, 2]", "suite"),
        ("def time_old():\n    pass\ndef work():\n    pass", "work"),
        ("import random\nrandom.seed(1)\ndef setup():\n    pass\ndef time_a():\n    pass", "suite"),
        ("import pytest\ndef test_a(benchmark):\n    pass\nif __name__ == '__main__':\n    pytest.main()", "suite"),
    ],
)
def test_a_script_is_told_from_a_suite(source, form):
    assert read_workload(write("w.py", source), Settings()).form == form


def test_what_an_asv_configuration_asks_for():
    write("benchmarks/a.py", "def time_a():\n    pass")
    matrix = {"req": {"numpy": ["1.0"], "libblas": [], "pip+own": [""], "off": None}, "env": {"FAST": ["1"]}}
    write("asv.conf.json", json.dumps({"environment_type": "conda", "matrix": matrix}))
    workload = read_workload("benchmarks/a.py", Settings())
    assert workload.requirements == ("asv-runner", "numpy", "own")
    assert "libblas" in workload.notes[0] and "FAST" in workload.notes[1]
    write("asv.conf.json", '{"matrix":\n {"numpy" []}}')
    with pytest.raises(kit.InputError, match="is not JSON: line 2"):
        read_workload(".", Settings())


NAMES = ["a.time_copy('Graph')", "a.time_copy('DiGraph')", "a.time_copy_all", "b.time_rank('Drug network')"]


@pytest.mark.parametrize(
    ("words", "chosen"),
    [
        ("COPY graph", [0, 1]),
        ("not drug and not all", [0, 1]),
        ("rank or copy and not (digraph or all)", [0, 3]),
        ('"drug network"', [3]),
        ("a.time_copy('Graph')", [0]),
    ],
)
def test_choosing_benchmarks(words, chosen):
    assert selected(NAMES, words) == [NAMES[number] for number in chosen]


@pytest.mark.parametrize(
    ("words", "read"), [("not slow", ["quick"]), ("not (slow and big)", ["quick", "slow"]), ("big", ["quick", "slow"])]
)
def test_a_file_is_left_unread_only_if_its_name_rules_it_out(words, read):
    for name in ("quick", "slow"):
        write(f"marks/{name}.py", "def time_big():\n    pass")
    workload = read_workload("marks", Settings.of({"select": words}))
    assert [name[:-3] for name in workload.neighbours if name not in workload.runners] == read


@pytest.mark.parametrize("words", ["copy and", "(copy", "copy)", "not", " "])
def test_a_broken_choice_is_refused(words):
    with pytest.raises(kit.InputError, match="Join words with"):
        selected(NAMES, words)


def test_an_asv_suite_has_folders_of_its_own():
    with pytest.raises(kit.InputError, match="Leave out `cwd`"):
        kit.plan(write("marks.py", "def time_a():\n    pass"), "host", "host", cwd=".")
