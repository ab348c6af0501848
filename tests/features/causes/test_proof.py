"""A cause is called one only after it was undone in a copy, and measured again."""

import ast
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import planted
import pytest
from helpers import write
from still_clock import SOURCE, release

import kit
from kit.features.causes.profiling import py_spy
from kit.features.causes.reverts.edits import Edit, Editor
from kit.features.causes.reverts.hunks import hunks_of, with_hunks
from kit.features.causes.reverts.proving import Prover

pytestmark = pytest.mark.usefixtures("few_restarts", "patient_proof")


def proven(house, old, new, needs=((), ()), **options):
    release(house, "7.0", old, requires=needs[0])
    release(house, "8.0", new, requires=needs[1])
    result = kit.compare("slow.py", "toy==7.0", "toy==8.0", out="out", margin="20%", **options)
    assert result.verdict == "regressed"
    return result.main[0], str(result)


def site_files():
    return {path: path.read_bytes() for path in Path(os.environ["KIT_CACHE"]).glob("envs/*/lib/*/*/toy/*.py")}


TWO_STEPS = """
    from .clock import pause

    def wait(rounds):
        # A remark.
        for _ in range(rounds):
            pause(0.008)

    def plan():
        "What to do."
        rounds = 1
        label = "a"
        return rounds

    def run():
        wait(plan())
        return [1, 2, 3]
"""


def test_a_cosmetic_edit_is_refuted_and_the_one_line_that_matters_is_proven(house, page):
    new = TWO_STEPS.replace("pause(0.008)", "pause(8 / 1000)").replace("rounds = 1", "rounds = 6")
    new = new.replace("return rounds", "return int(rounds)").replace("What to do.", "What is to be done.")
    found, text = proven(house, TWO_STEPS, new)
    assert (found.proof.status, found.proof.undone, found.proof.outputs) == ("proven", ["plan"], "same")
    assert (found.proof.attempts[0].undone, found.suspects) == (["wait"], [])
    assert "The cause is a change to plan in toy. Putting back one line (toy/__init__.py:12) removes the" in text
    assert "No: toy 8.0 is the newest release." in text
    assert all(b"rounds = 1" not in text for text in site_files().values() if b"'8.0'" in text)

    shutil.unpack_archive(house / "toy-8.0-py3-none-any.whl", "site", "zip")
    timed = "import toy, time\n{}\ntoy.run(); print(time.now < 0.01)"

    def is_quick(preamble=""):
        return subprocess.check_output([sys.executable, "-Bc", timed.format(preamble)], cwd="site") == b"True\n"

    assert not is_quick()
    assert is_quick(found.proof.workaround)
    subprocess.run(["git", "apply", "../out/fix.patch"], cwd="site", check=True)
    assert is_quick()
    page.goto(Path("out/report.html").absolute().as_uri())
    page.click("summary:has-text('Flame graph')")
    assert "→" in page.locator(".flames div:text('wait')").get_attribute("title")


def test_two_changes_that_are_slow_only_together_are_both_named(house):
    source = """
        from .clock import pause

        def store():
            return {}

        def run():
            pause(0.048 if {} and type(DATA) is list else 0.008)

        DATA = store()
    """
    found, text = proven(house, source.format("set()", False), source.format("list()", True))
    assert (found.proof.status, sorted(found.proof.undone), found.proof.either) == ("proven", ["run", "store"], True)
    assert "Undoing either one removes the slowdown" in text


def test_old_code_brings_its_import_its_helper_and_its_caller(house):
    old = """
        from .clock import pause as sleep
        sleep = sleep or None

        def nap():
            sleep(0.008)

        def inner(x):
            nap()

        def run():
            inner(1)
    """
    new = "from . import clock\ndef inner(x, y):\n    clock.pause(0.048)\ndef run():\n    inner(1, 2)"
    found, _ = proven(house, old, new)
    assert found.proof.status == "proven"
    assert "TypeError" in found.proof.attempts[0].void
    assert "+from .clock import pause as sleep\n" in found.proof.patch


def test_a_copy_whose_outputs_match_neither_side_proves_nothing(house):
    source = "from .clock import pause\nN = int(open(__path__[0] + '/n').read())\n"
    source += "def run():\n    return pause({}) or N // {}"
    release(house, "7.0", source.format(0.008, 1), files={"n": "2"})
    release(house, "8.0", source.format(0.048, 2), files={"n": "4"})
    result = kit.compare("slow.py", "toy==7.0", "toy==8.0", margin="20%")
    assert result.main[0].proof.status == "not shown"
    assert "The cause is" not in str(result)
    assert "its outputs match neither side" in result.main[0].proof.reason


def test_a_dependency_that_has_gone_is_the_cause(house):
    planted.wheel(house, "1.0", "", name="speedup")
    source = """
        from .clock import pause

        def run():
            try:
                import speedup
            except ImportError:
                pause(0.04)
            pause(0.008)
    """
    release(house, "9.0", source, requires=["speedup"])
    found, text = proven(house, source, source, needs=(["speedup"], []))
    assert "The cause is that speedup is gone. Installing speedup 1.0 removes the slowdown" in text
    assert found.newest.version == "9.0"
    assert found.newest.status == "fixed"
    assert "Yes: the newest release, toy 9.0" in text


def test_a_changed_default_is_said_where_the_call_trees_part(house):
    source = """
        from .clock import pause
        BEAMS = int(open(__path__[0] + '/n').read())

        def greedy():
            pause(0.008)

        def beam_search():
            pause(0.048)

        def generate(num_beams):
            return greedy() if num_beams == 1 else beam_search()

        def run():
            generate(BEAMS)
    """
    for version, beams in (("7.0", "1"), ("8.0", "5")):
        release(house, version, source, files={"n": beams})
    text = str(kit.compare("slow.py", "toy==7.0", "toy==8.0"))
    assert "generate() now calls beam_search(), in place of greedy()." in text
    assert "In generate(), num_beams was 1, and is 5." in text


POOL = "import multiprocessing, toy\npool = multiprocessing.Pool(1)\nwork = lambda: pool.apply(toy.decode, [1])"


@pytest.mark.parametrize("has_loader", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_slowdown_inside_a_worker_process_is_traced_there(house, has_loader, monkeypatch):
    # The pool's threads would set off a second measurement, which is not the subject here.
    monkeypatch.setattr("kit.features.causes.oversubscription.check", lambda *_: None)
    source = "import time\ndef decode(n):\n    time.sleep({})\n    return n"
    workload = """
        import torch, toy

        class Data(torch.utils.data.IterableDataset):
            def __iter__(self):
                while True:
                    yield toy.decode(1)

        batches = iter(torch.utils.data.DataLoader(Data(), num_workers=1))

        def work():
            return next(batches)
    """
    write("slow.py", workload if has_loader else POOL)
    found, _ = proven(house, source.format(0.002), source.format(0.03), proof=False)
    assert (found.suspects[0].name, found.suspects[0].package, found.suspects[0].line) == ("decode", "toy", 4)


def test_compiled_code_is_named_and_not_the_wrapper_round_it(house):
    source = """
        import numpy
        DATA = numpy.random.rand(int(open(__path__[0] + '/n').read()))

        def run():
            DATA.argsort({})
    """
    planted.wheel(house, "7.0", source.format(""), files={"n": "30000"})
    planted.wheel(house, "8.0", source.format("axis=-1"), files={"n": "900000"})
    result = kit.compare("slow.py", "toy==7.0", "toy==8.0", requirements="numpy", wheelhouse=house, threads=1)
    assert (result.main[0].proof.status, result.main[0].suspects) == ("refuted", [])
    assert "the same calls of ndarray.argsort went from" in str(result)
    assert "of numpy." in result.main[0].explanation.summary


@pytest.mark.heavy
def test_an_operator_gets_a_script_that_was_measured():
    """The variable stands for a setting that slows one operator down, whoever calls it."""
    write("clock.py", SOURCE)
    write(
        "sitecustomize.py",
        """
        import os, time, torch
        from clock import pause

        def lgamma(x):
            pause(float(os.environ["DELAY"]))
            if torch.autograd._profiler_enabled():
                # It has a clock of its own.
                time.sleep(float(os.environ["DELAY"]))
            return x.clone()

        library = torch.library.Library("aten", "IMPL")
        library.impl("lgamma", lgamma, "CPU")
        """,
    )
    script = write("w.py", "import torch\nx = torch.ones(4, 6).t()\ndef work():\n    return x.lgamma() + 1")
    sides = [f"PYTHONPATH={os.getcwd()} DELAY={delay}" for delay in (0.01, 1)]
    result = kit.compare(script, *sides, threads=1, device="cpu", out="out")
    assert result.main[0].operator.name == "aten.lgamma.default"
    assert result.main[0].operator.low > 2
    assert "given(tensor([6, 4], torch.float32, strides=[1, 6]))" in Path("out/operator_alone.py").read_text()


def test_where_py_spy_cannot_attach_it_says_so(tmp_path):
    ended = subprocess.Popen(["true"])
    ended.wait()
    with py_spy.spying(ended.pid, tmp_path / "stacks", native=True) as seen:
        pass
    assert seen.problem.startswith("py-spy could not attach")


def test_a_default_that_only_the_set_up_reads_is_the_cause(house):
    source = """
        import types
        from .clock import pause

        class Pipeline:
            DEFAULTS = dict(beams={})

            def __init__(self):
                self.config = types.SimpleNamespace(**self.DEFAULTS)

        def search(config):
            pause(0.008 * config.beams)

        def run(pipeline=Pipeline()):
            search(pipeline.config)
    """
    found, text = proven(house, source.format(1), source.format(6))
    assert [each.undone for each in found.proof.attempts] == [["Pipeline.DEFAULTS"]]
    assert "config.beams was 1, and is 6" in text


def test_a_getter_is_undone_though_a_setter_has_its_name(tmp_path):
    source = "class A:\n    @property\n    def x(self): return {}\n    @x.setter\n    def x(self, value): pass\n"
    for name, number in {"old": 1, "new": 2}.items():
        write(tmp_path / name / "m.py", source.format(number))
    editor = Editor([tmp_path / "old"], [tmp_path / "new"])
    assert editor.undone(editor.of_function("m.py", "A.x", "m.py", "A.x")) == {"m.py": source.format(1)}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_keeps_the_rest_of_a_file_as_it_is(tmp_path, line_end):
    old = "import os\n\nclass A:\n    def gone(self):\n        return os.sep\n\n"
    old += "    @staticmethod\n    def f(self):\n        return self.gone()\n"
    new = "import sys  # é\n\nif sys:\n    class A:\n        LIMIT = 5\n\n"
    new += "        def f(self):\n            return 2\n\nTAIL = 1"
    for name, text in {"old": old, "new": new}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "m.py").write_text(text, newline=line_end)
    editor = Editor([tmp_path / "old"], [tmp_path / "new"])
    assert [edit.name for edit in editor.of_file("m.py", "m.py")] == ["A.LIMIT", "A.f"]
    files = editor.undone([Edit("m.py", "A.f", "m.py", "A.f")])
    names = {}
    exec(ast.unparse(ast.parse(files["m.py"])), names)
    assert (names["A"].f(names["A"]()), names["A"].LIMIT) == (os.sep, 5)
    assert with_hunks(editor, hunks_of(editor, files))["m.py"].startswith(f"import sys  # é{line_end}")


QUEUE = """
    from .clock import pause
    waiting = []

    def store():
        pause(0.008)

    def submit():
        store()

    def flush():
        pass
"""


def test_a_revert_that_skips_the_work_proves_nothing(house):
    write(
        "slow.py",
        "import toy\n\ndef work():\n    toy.pause(0.008)\n    toy.submit()\n    toy.flush()\n    return 1",
    )
    new = QUEUE.replace("        store()", "        waiting.append(0)")
    new = new.replace(
        "        pass", "        while waiting:\n            pause(0.06 + waiting.pop())\n            store()"
    )
    found, _ = proven(house, QUEUE, new)
    assert found.proof.attempts[0].undone == ["flush"]
    assert "may not have done the work" in found.proof.attempts[0].void
    assert (found.proof.status, found.proof.undone) == ("proven", ["submit"])


def test_two_causes_are_both_named(house):
    old = "from .clock import pause\ndef parse():\n    pause(0.004)\ndef render():\n    pause(0.006)\n"
    old += "def run():\n    return parse(), render()\n"
    found, text = proven(house, old, old.replace("0.004", "0.032").replace("0.006", "0.03"))
    assert (found.proof.status, sorted(found.proof.undone)) == ("proven", ["parse", "render"])
    assert "a change to parse and render in toy. Putting back their old code (toy/__init__.py:" in text
    assert not found.proof.either
    assert "parse()" in found.explanation.summary
    assert "render()" in found.explanation.summary


def test_a_search_that_used_up_the_time_leaves_some_to_confirm_what_it_found(house, monkeypatch):
    reduced = Prover._reduced

    def slowly(prover, units):
        pieces = reduced(prover, units)
        prover.trials.began -= prover.trials.allowance
        return pieces

    monkeypatch.setattr(Prover, "_reduced", slowly)
    # These imports are too slow for a trial with no time of its own to reach a status.
    old = "import time\ntime.sleep(0.3)\n" + textwrap.dedent(TWO_STEPS)
    new = old.replace("rounds = 1", "rounds = 6").replace("return rounds", "return int(rounds)")
    found, _ = proven(house, old, new)
    assert (found.proof.status, found.proof.undone) == ("proven", ["plan"])
