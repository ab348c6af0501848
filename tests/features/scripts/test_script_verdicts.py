"""A flat script that is worse in any part never passes a gate."""

import planted
import pytest
from helpers import write

import kit

pytestmark = pytest.mark.usefixtures("few_restarts")
HEAD = "import os, time\nFACTOR = int(os.environ['FACTOR'])\n"


SIDES = ("FACTOR=1", "FACTOR=5")


def compare(source, **options):
    return kit.compare(
        write("w.py", planted.beside(HEAD + source) if "pause(" in source else HEAD + source),
        *SIDES,
        **{"explain": False} | options,
    )


def headline(result):
    return str(result).partition("\n")[0]


@pytest.mark.heavy
def test_a_small_step_of_a_flat_script_decides():
    result = compare("pause(70)\npause(0.25 * FACTOR)\n", margin="20%")
    assert result.verdict == "regressed"
    assert "on line 5" in headline(result)


@pytest.mark.heavy
def test_slower_imports_of_a_flat_script_decide():
    write("heavy.py", f"{HEAD}time.sleep(0.1 * FACTOR)")
    result = kit.compare(write("w.py", "import time, heavy\ntime.sleep(0.05)"), *SIDES, margin="20%", explain=False)
    assert result.verdict == "regressed"
    assert "over the whole script" in headline(result)


@pytest.mark.heavy
def test_lines_that_use_up_their_input_regress_on_their_first_call():
    result = compare("todo = [0.3 * FACTOR]\npause(todo.pop() if todo else 0.002)", lines="5", margin="20%")
    assert (result.verdict, result.main[0].metric) == ("regressed", "first_call")


@pytest.mark.heavy
def test_what_a_script_leaves_to_its_exit_is_timed():
    result = compare("import atexit\natexit.register(time.sleep, 0.05 * FACTOR)\ntime.sleep(0.02)", margin="20%")
    assert result.verdict == "regressed"


@pytest.mark.heavy
def test_growth_needs_calls_or_steps_to_repeat():
    with pytest.raises(kit.InputError, match="runs only once"):
        compare("began = time.time()\nprint(time.time() - began)", metric="growth")
    assert "no step was found that repeats" in compare("time.sleep(0.01)", metric="growth").main[0].failure.cause
