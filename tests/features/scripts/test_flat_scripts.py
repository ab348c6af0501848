"""Flat scripts, measured whole and by their lines."""

import subprocess

import planted
import pytest
from helpers import command, kit_command, stored, write

import kit
from kit.api import read_workload
from kit.model.settings import Settings
from kit.report import standalone

pytestmark = pytest.mark.usefixtures("few_restarts")
DELAY = "float(os.environ['DELAY'])"


SIDES = ("DELAY=0.005", "DELAY=0.04")


def only(result):
    [comparison] = result.main
    return comparison


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("ending", "lines"),
    [
        ("time.sleep(delay)\ntime.sleep(delay)\nraise SystemExit(9)", "4-5"),
        (
            "def main():\n    own = delay\n    [time.sleep(own) for _ in 'ab']\nif __name__ == '__main__':\n    main()",
            "6",
        ),
    ],
)
def test_lines_of_a_flat_script(ending, lines):
    script = write("flat.py", f"import os, time\ntime.sleep(0.2)\ndelay = {DELAY}\n{ending}\n")
    found = only(kit.compare(script, *SIDES, lines=lines, explain=False))
    assert found.verdict == "regressed"
    assert found.deciding.baseline < 0.1


@pytest.mark.heavy
def test_a_whole_script_gets_its_arguments():
    write("flat.py", f"import os, sys, time\nassert sys.argv[1:] == ['--n', '3']\ntime.sleep(5 * {DELAY})\nsys.exit(0)")
    flags = ["--lines", "all", "--out", "out", "--no-explain"]
    assert kit_command("compare", "flat.py", *SIDES, *flags, "--", "--n", "3").returncode == 0
    [found] = stored()["comparisons"]
    assert (found["verdict"], found["method"]) == ("regressed", "fresh")


@pytest.mark.parametrize(
    ("source", "form"),
    [
        ("x = 1\ndef work(): pass\nif __name__ == '__main__': work()", "work"),
        ("def setup(n=1):\n    return list", "setup"),
        ("def setup(rank): pass\ndef main(): setup(0)\nif __name__ == '__main__': main()", "regions"),
        ("def work(item): pass\nwork(1)", "regions"),
    ],
)
def test_forms(source, form):
    assert read_workload(write("w.py", source), Settings()).form == form


def measured(source, *sides, **options):
    [comparison] = kit.compare(write("w.py", source), *(sides or SIDES), explain=False, out="out", **options).main
    return comparison


@pytest.mark.heavy
def test_timed_lines_get_their_input_again_here_and_in_repro():
    script = """
        import os, time
        rows = [float(os.environ["DELAY"])]
        rows = [row for row in rows if time.sleep(row)]
    """
    assert measured(script, lines="3").verdict == "regressed"
    result = kit.load("out")
    write("repro.py", standalone.script(result, result.main[0], result.plan.steps[0]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DELAY", "0.05")
        assert float(command("python", "repro.py").stdout.split()[1]) >= 50


@pytest.mark.heavy
def test_repro_times_the_chosen_lines():
    script = write("flat.py", planted.beside("pause(300)\npause(1)\n"))
    result = kit.compare(script, "host", "host", lines="3", once=True, budget=0.1)
    write("repro.py", standalone.script(result, result.main[0], result.plan.steps[0]))
    assert 1000 <= float(subprocess.check_output(["python", "repro.py"], text=True).split()[1]) < 300_000
