"""The steps of a script that does not time itself."""

import textwrap

import planted
import pytest
from helpers import answer, write

import kit
from kit.report.wording.regions import name

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("few_restarts")]
HEAD = "import os, time\nFACTOR = float(os.environ['FACTOR'])\n"
TIMED = """
def fit(steps, seconds):
    for number in range(steps):
        pause(0.02)
        start = time.time()
        step(seconds * (10 if number == 0 else 1))
        took = time.time() - start

def step(seconds):
    pause(seconds)
"""


def compare(script, library=TIMED, factor=3, **options):
    write("library.py", planted.beside(HEAD + textwrap.dedent(library)))
    write("train.py", planted.beside(f"{HEAD}import library\n{textwrap.dedent(script)}"))
    return kit.compare("train.py", "FACTOR=1", f"FACTOR={factor}", **{"explain": False, "margin": "20%"} | options)


def phases(result):
    return {c.case["phase"]: round(c.deciding.baseline, 2) for c in result.main if "phase" in c.case}


def leading(result):
    return next(comparison for comparison in result.main if comparison.leads)


def test_a_timer_in_another_file_marks_the_steps_and_an_endless_run_is_stopped():
    result = compare("pause(500)\nlibrary.fit(10**12, 0.1 * FACTOR)")
    assert phases(result) == pytest.approx(
        {"start-up": 500, "first step": 1, "steady step": 0.1, "between steps": 0.02}, rel=0.02
    )
    assert (leading(result).case, leading(result).ratio) == ({"phase": "steady step"}, pytest.approx(3, rel=0.05))
    assert "in its steady step" in str(result).partition("\n")[0]
    assert "the timer in fit() of library.py" in answer(result, "Steps")
    assert "stopped after some steps" in answer(result, "Steps")


def test_equal_steps_are_unchanged_only_after_a_longer_run():
    result = compare("pause(50)\nlibrary.fit(10**12, 0.1)")
    assert result.verdict == "unchanged"
    assert "lines='all'" in answer(result, "What to do")
    [whole] = result.having("script")
    assert whole.loops[0].calls > 10 * whole.pairs[0].calls


@pytest.mark.parametrize(
    ("script", "where"),
    [
        ("pause(50 * FACTOR)\nlibrary.fit(10**12, 0.1)", "start-up"),
        ("library.fit(50, 0.1)\npause(50 * FACTOR)", "line 6"),
    ],
)
def test_a_slowdown_before_or_after_equal_steps_is_not_missed(script, where):
    result = compare(script)
    assert result.verdict == "regressed"
    assert where in [name(c.region) for c in result.main if c.verdict == "regressed"]


def test_steps_that_become_slow_late_are_not_unchanged():
    library = TIMED.replace("(10 if number == 0 else 1)", "(FACTOR if number > 30 else 1)")
    assert compare("pause(50)\nlibrary.fit(10**12, 0.1)", library, factor=5).verdict == "regressed"


@pytest.mark.parametrize(
    ("step", "script"),
    [
        ("library:step", "from library import step\nwhile True:\n    step(0.1 * FACTOR)\n    pause(1)"),
        ("train:own", "def own():\n    pause(0.1 * FACTOR)\nwhile True:\n    own()\n    pause(1)"),
        (
            "train.py:Model.run",
            "class Model:\n    @staticmethod\n    def run(depth):\n"
            "        pause(0.05 * FACTOR)\n        depth and Model.run(depth - 1)\n"
            "while True:\n    Model().run(1)\n    pause(1)",
        ),
    ],
)
def test_a_named_function_is_the_step(step, script):
    result = compare(script, step=step)
    assert (phases(result)["steady step"], phases(result)["between steps"]) == (0.1, 1)
    assert leading(result).ratio == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("library:fit", "the run ended without calling it"),
        ("library:absent", "library has no absent"),
        ("train:absent", "train has no absent"),
        ("elsewhere:fit", "it never imported elsewhere"),
    ],
)
def test_a_step_that_is_never_called_is_named(step, cause):
    assert compare("library.step(1)", step=step).main[0].failure.cause == f"The step {step} was never timed: {cause}"


def test_a_step_needs_a_script_and_a_module():
    write("slow.py", planted.WORKLOAD)
    with pytest.raises(kit.InputError, match="already says what to time"):
        kit.plan("slow.py", "A=1", "A=2", step="toy:run")
    with pytest.raises(kit.InputError, match="MODULE:FUNCTION"):
        kit.plan("slow.py", "A=1", "A=2", step="run")


def test_an_optimizer_marks_the_steps():
    script = """
        import torch
        import torch._dynamo
        weight = torch.ones(3, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        while True:
            pause(0.2 * FACTOR)
            weight.sum().backward()
            optimizer.step()
    """
    result = compare(script, factor=6, threads=1, budget=0.1)
    assert leading(result).ratio == pytest.approx(6, rel=0.1)
    assert "from one SGD.step() to the next" in answer(result, "Steps")


def test_the_steady_step_is_profiled_without_the_start_up():
    library = TIMED.replace(
        "    pause(seconds)", "    pause(seconds)\n    load()\ndef load():\n    time.sleep(0.002 * FACTOR**2)"
    )
    result = compare("time.sleep(0.2)\nlibrary.fit(10**12, 0.1 * FACTOR)", library, explain=True, proof=False)
    assert {line.line for line in leading(result).explanation.lines} == {6}
    assert "load" in [flame.name for flame in leading(result).explanation.flames]
