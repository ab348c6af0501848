"""A notebook adds to the report, and messages speak its user's language, with no change to the kit."""

import inspect
import re
from pathlib import Path

import nbformat
import planted
import pytest
from helpers import command, kit_here, stored, write

import kit
from kit.model.options import OPTIONS

OWN_SECTION = """
def make_plan(budget):
    plan = kit.plan("slow.py", "toy==1.0", "toy==2.0", explain=False)
    return plan + kit.plan("slow.py", "toy==1.0", "toy==1.1", role="neighbour", budget=budget)

def cost_per_day(result):
    rows = [[c.candidate, round(c.deciding.candidate * 1e6)] for c in (*result.main, *result.having("neighbour"))]
    table = kit.Table(columns={"Side": "text", "Seconds for a million calls": "figure"}, rows=rows)
    return kit.Section(title="Cost per <day>", table=table, advice=f"Stay on {result.main[0].baseline}.")

notebook.run(make_plan, sections=[cost_per_day])
"""


def write_notebook(*sources):
    parameters = nbformat.v4.new_code_cell("budget = 1.0\nout = ''", metadata={"tags": ["parameters"]})
    cells = map(nbformat.v4.new_code_cell, ["import kit\nnotebook = kit.Notebook('own.ipynb')", *sources])
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[parameters, *cells], metadata=kernel), "own.ipynb")


def test_a_notebook_with_a_role_and_a_section_of_its_own(house, page):
    write_notebook(OWN_SECTION, "notebook.show('cost_per_day')")
    done = command("papermill", "own.ipynb", "done.ipynb", "-p", "out", "out")
    assert done.returncode == 0, done.stderr
    assert "Cost per &lt;day&gt;" in nbformat.read("done.ipynb", 4).cells[-1].outputs[0].data["text/html"]
    assert "What to do:** Stay on toy==1.0." in Path("out/summary.md").read_text()

    assert kit_here("report", "out/report.html", "--out", "again").returncode == 0
    page.goto(Path("again/report.html").absolute().as_uri())
    rows = page.locator("h2:text-is('Cost per <day>') + div tbody tr").all_inner_texts()
    seconds = [round(each["metrics"]["time"]["candidate"] * 1e6) for each in stored()["comparisons"]]
    assert rows == [f"toy==2.0\t{seconds[0]}", f"toy==1.1\t{seconds[1]}"]


def test_a_mistake_in_a_section_loses_nothing():
    def broken(result):
        return result.main[5]

    plan = kit.plan(write("w.py", "work = list"), "host", "host", budget=0.1)
    result = kit.run(plan, sections=[broken])
    assert result.main[0].pairs
    assert "The section broken could not be made. IndexError" in str(result)


def test_a_misspelt_role_is_refused():
    with pytest.raises(kit.InputError, match="Did you mean remedy"):
        kit.run(kit.plan(write("w.py", "work = list"), "host", "host", role="remdy"))


def test_a_message_spells_an_option_as_its_front_does(house):
    write("slow.py", "import toy, unheard_of\nwork = toy.run")
    assert "Add --with PACKAGE." in kit_here("compare", "slow.py", "toy==1.0", "toy==2.0").stdout
    assert "Add `requirements=['PACKAGE']`." in str(kit.compare("slow.py", "toy==1.0", "toy==2.0"))

    write_notebook("notebook.run(lambda: kit.plan('slow.py', 'toy==1.0', 'toy==2.0'))")
    command("papermill", "own.ipynb", "done.ipynb", "-p", "out", "out")
    assert "Add `requirements=['PACKAGE']` in the notebook’s kit.plan." in str(kit.load("out"))

    write_notebook("notebook.run(lambda budget: kit.plan('idle.py', 'host', 'host', budget=budget))")
    write("idle.py", planted.beside("work = lambda: pause(0.001)"))
    printed = kit_here("run", write("own.yaml", "notebook: own.ipynb\nparameters: {budget: 0.01}")).stdout
    assert re.search(r"`budget: \d+` in the params file", printed)
    assert "--budget" not in printed


@pytest.mark.parametrize("function", [kit.plan, kit.compare, kit.bisect, kit.triage])
def test_a_kernel_can_complete_every_option(function):
    assert OPTIONS.keys() <= inspect.signature(function).parameters.keys()


def test_the_repeat_command_repeats_every_option(house):
    options = {"metric": "first_call", "margin": "150%", "requirements": ["toy"], "borrow": ["pyyaml"], "once": True}
    options |= {"wheelhouse": "house", "device": "cpu", "threads": 1, "ranks": 2, "budget": 0.1, "explain": False}
    plan = kit.plan("slow.py", "toy==1.0", "toy==2.0", timeout=50, **options)
    assert command("kit", *plan.command.split()[1:], "--out", "out").returncode == 0
    repeated = kit.load("out").plan.steps[0].settings
    assert (repeated, repeated.margin) == (plan.steps[0].settings, 1.5)
