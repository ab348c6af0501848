"""What the released manual documents for notebooks keeps working."""

import textwrap
from pathlib import Path

import nbformat
import pytest
from helpers import ROOT, command, stored, write

import kit
from kit.notebook import convnext, hub
from kit.torchbench import grid, sweeps

SECTIONS = "verdict sweep failures since cause ranks remedies implementations outputs figures code environment"


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def execute(path, **parameters):
    words = [word for name, value in parameters.items() for word in ("-p", name, value)]
    done = command("papermill", path, "out.ipynb", "-p", "out", "out", *words)
    assert done.returncode == 0, done.stderr[-3000:]
    assert stored()["complete"]
    return kit.load("out.ipynb")


def shown(section):
    """Return the HTML under the executed cell that shows this section first."""
    [cell] = [cell for cell in code_cells(read("out.ipynb")) if cell.source.startswith(f'notebook.show("{section}"')]
    return "".join(output.get("data", {}).get("text/html", "") for output in cell.outputs)


def test_every_section_can_be_shown(house):
    plan = """
        def make_plan(budget):
            ways = kit.plan("slow.py", "toy==1.0", "toy==1.1", role="implementation", budget=budget)
            probe = kit.plan("slow.py", "toy==1.0", "toy==1.1", role="probe", budget=budget)
            return kit.plan("slow.py", "toy==1.0", "toy==2.0", budget=budget) + ways + probe

        notebook.run(make_plan=make_plan, package="toy", choices={"budget": [0.1, 1.0]})
        assert notebook.result.main[0].ratio > 2
    """
    notebook = read(ROOT / "notebooks/template.ipynb")
    sources = ['import kit\nnotebook = kit.Notebook(path="mine.ipynb")', textwrap.dedent(plan)]
    sources += [f'notebook.show("{name}", otherwise="Nothing.")' for name in SECTIONS.split()]
    notebook.cells = [code_cells(notebook)[0], *map(nbformat.v4.new_code_cell, sources)]
    nbformat.write(notebook, "mine.ipynb")
    result = execute("mine.ipynb", budget=0.1)
    assert {each.role for each in result.comparisons} == {"main", "probe", "implementation"}
    filled = {name for name in SECTIONS.split() if shown(name)}
    assert filled >= {"verdict", "implementations", "figures", "code", "environment"}


def test_hub():
    folder = Path(write("saved/config.json", "{}")).parent.resolve()
    found = hub.model_files("saved", ["*.json"], ["config.json"])
    assert found == (str(folder), "")
    with pytest.raises(kit.InputError):
        hub.first_image("./absent")


def test_convnext_sizes():
    assert {"atto", "femto", "pico", "nano", "tiny", "base", "large", "huge"} <= convnext.SIZES.keys()
    assert convnext.SIZES["atto"] == ([2, 2, 6, 2], 40)


def test_grid():
    assert len(grid.OPTIMIZERS) >= 11
    assert "fused, capturable" in grid.OPTIMIZERS["Adam"]
    labels = ["no_foreach", "foreach", "fused", f"{grid.COMPILED}foreach"]
    assert [grid.implementation(label, "cpu") for label in labels] == ["for-loop", "foreach", "fused", "compiled"]


def test_sweep_cases():
    assert sweeps.optimizer_cases(["resnet18"], ["SGD"], ["default"], ["all"]) == [
        dict(model="resnet18", optimizer="SGD", flags=flags) for flags in ("default", "(pt2) default")
    ]
    assert sweeps.model_cases(["resnet18"], ["eval"], 2) == [{"model": "resnet18", "test": "eval", "batch_size": 2}]
    assert len(sweeps.model_cases(["all"], ["eval"], 0)) == len(sweeps.MODELS) >= 39


def test_sweep_plans():
    steps = [{"model": "resnet18", "optimizer": "SGD", "flags": "default"}]
    models = [{"model": "resnet18", "test": "eval", "batch_size": 2}]
    plan = sweeps.optimizer_sweep("host", "host", steps, threads=1, budget=None, title="Steps")
    plan += sweeps.model_sweep("host", "host", models, metric="cmem", explain=False)
    plan += sweeps.implementations("host", "host", "resnet18", "Adam", device="cpu")
    optimizer, model, *ways = plan.steps
    assert (plan.title, list(optimizer.cases), list(model.cases)) == ("Steps", steps, models)
    assert (optimizer.settings.threads, model.settings.metric) == (1, "cmem")
    assert [(way.role, way.candidate.label) for way in ways] == [
        ("implementation", label) for label in ("foreach", "fused", "compiled")
    ]
