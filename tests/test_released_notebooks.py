"""The notebooks and params files of commit d4dc2a6, and the modules that they import, keep working."""

import inspect
import re
import shutil
import textwrap
from pathlib import Path

import nbformat
import planted
import pytest
from helpers import ROOT, command, kit_command, stored, write

import kit
from kit.notebook import convnext, hub
from kit.torchbench import grid, sweeps

RELEASED = ROOT / "tests/released/d4dc2a6"
CELLS = {
    "convnext-quick": 2,
    "convnext": 6,
    "models-module-loading": 1,
    "models": 39,
    "optimizers-2023": 4,
    "optimizers": 39,
    "qwen_processor-bisect": 1,
    "qwen_processor": 3,
}
SECTIONS = "verdict sweep failures since cause ranks remedies implementations outputs figures code environment"


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def is_still_shipped(name):
    paths = [folder / f"notebooks/{name}.ipynb" for folder in (RELEASED, ROOT)]
    if not paths[1].exists():
        return False
    old, new = ([cell.source for cell in code_cells(read(path))] for path in paths)
    return old == new


def unless_still_shipped(name):
    return pytest.mark.skipif(is_still_shipped(name), reason=f"test_notebooks.py runs the same code cells of {name}")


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


def with_planted_workload(name, function):
    """Copy a released notebook with a quick body in its workload, the one cell that makes no call to the kit."""
    notebook = read(RELEASED / f"notebooks/{name}.ipynb")
    [cell] = [cell for cell in code_cells(notebook) if cell.source.startswith(f"def {function}(")]
    body = "import transformers\n\ndef step():\n    found = transformers.run()\n    return found\n\nreturn step"
    cell.source = cell.source.splitlines()[0] + "\n" + textwrap.indent(body, "    ")
    nbformat.write(notebook, "planted.ipynb")
    return "planted.ipynb"


@pytest.fixture
def planted_transformers(house, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    planted.wheel(house, "1.0", planted.FAST, name="transformers")
    planted.wheel(house, "2.0", planted.SLOW, name="transformers")
    planted.wheel(house, "1.0", "", name="matplotlib")


@pytest.mark.parametrize(("name", "cells"), CELLS.items())
def test_params_files_fit_the_released_notebooks_and_the_shipped_ones(name, cells):
    path = RELEASED / f"params/{name}.yaml"
    shutil.copytree(RELEASED / "notebooks", "kept")
    line, notebook = re.search(r"(?m)^notebook: (\w+)", path.read_text()).group(0, 1)
    files = [write("kept.yaml", path.read_text().replace(line, f"notebook: kept/{notebook}.ipynb"))]
    if not is_still_shipped(notebook):
        # As it was released, the file names the notebook that ships today.
        files.append(path)
    for file in files:
        done = kit_command("run", file, "--dry-run")
        assert done.returncode == 0, done.stderr
        assert len(re.findall(r"\{.*\}", done.stdout)) == cells


def test_the_template(house):
    for version in ("24.2", "25.0"):
        planted.wheel(house, version, "", name="packaging", files={"version.py": "Version = str"})
    [found] = execute(RELEASED / "notebooks/template.ipynb", budget=0.1).main
    assert (found.baseline, found.candidate, found.outputs) == ("packaging==24.2", "packaging==25.0", "same")
    assert "Every metric" in shown("outputs")


@unless_still_shipped("convnext")
def test_convnext(planted_transformers):
    write("saved/model.safetensors", "")
    notebook = with_planted_workload("convnext", "train_step")
    result = execute(notebook, baseline="1.0", version="2.0", model="saved", device="cpu", budget=0.1)
    [found] = result.main
    assert found.ratio > 2
    assert Path(found.case["weights"]).name == "saved"
    assert "One cold step" in shown("figures")


def test_qwen_processor(planted_transformers):
    write("saved/preprocessor_config.json", "{}")
    notebook = with_planted_workload("qwen_processor", "prepare_batch")
    result = execute(notebook, baseline="1.0", version="2.0", model="saved", ranks=2, budget=0.1)
    assert {"main", "scaling", "share", "remedy"} <= {each.role for each in result.comparisons if each.pairs}
    assert "Ranks" in shown("ranks")
    assert "transformers.run()" in shown("ranks")
    assert "one batched call" in shown("remedies")


@unless_still_shipped("optimizers")
def test_optimizers():
    sides = {"baseline": "host", "version": "host", "showcase": ""}
    result = execute(RELEASED / "notebooks/optimizers.ipynb", **sides, optimizers="SGD", flags="default", budget=1)
    assert [(each.case["optimizer"], bool(each.pairs)) for each in result.main] == [("SGD", True)]


@unless_still_shipped("models")
def test_models():
    write("mine.py", "import torch\ndef build():\n    return torch.nn.Linear(4, 4), torch.ones(2, 4)")
    sides = {"baseline": "host", "version": "host", "variables": "A=1"}
    result = execute(RELEASED / "notebooks/models.ipynb", **sides, models="mine:build", tests="train", budget=1)
    assert [(each.metric, bool(each.pairs)) for each in result.main] == [("time", True), ("cmem", True)]


def test_every_section_can_be_shown(house):
    plan = """
        def make_plan(budget):
            ways = kit.plan("slow.py", "toy==1.0", "toy==1.1", role="implementation", budget=budget)
            probe = kit.plan("slow.py", "toy==1.0", "toy==1.1", role="probe", budget=budget)
            return kit.plan("slow.py", "toy==1.0", "toy==2.0", budget=budget) + ways + probe

        notebook.run(make_plan=make_plan, package="toy", choices={"budget": [0.1, 1.0]})
        assert notebook.result.main[0].ratio > 2
    """
    notebook = read(RELEASED / "notebooks/template.ipynb")
    sources = ['import kit\nnotebook = kit.Notebook(path="mine.ipynb")', textwrap.dedent(plan)]
    sources += [f'notebook.show("{name}", otherwise="Nothing.")' for name in SECTIONS.split()]
    notebook.cells = [code_cells(notebook)[0], *map(nbformat.v4.new_code_cell, sources)]
    nbformat.write(notebook, "mine.ipynb")
    result = execute("mine.ipynb", budget=0.1)
    assert {each.role for each in result.comparisons} == {"main", "probe", "implementation"}
    filled = {name for name in SECTIONS.split() if shown(name)}
    assert filled >= {"verdict", "implementations", "figures", "code", "environment"}


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (hub.model_files, "model patterns needs"),
        (hub.first_image, "dataset"),
        (convnext.inputs, "model dataset"),
        (grid.implementation, "flags device"),
        (sweeps.workload, "name models"),
        (sweeps.torch_sides, "baseline version models python variables"),
        (sweeps.simplifications, "models"),
        (sweeps.optimizer_cases, "models optimizers flags pt2"),
        (sweeps.optimizer_sweep, "baseline version cases python"),
        (sweeps.implementations, "baseline version model optimizer python"),
        (sweeps.model_cases, "models tests batch_size"),
        (sweeps.model_sweep, "baseline version cases python variables"),
    ],
)
def test_parameters_keep_their_names_and_order(function, names):
    by_name = {name: name for name in names.split()}
    signature = inspect.signature(function)
    assert signature.bind(*by_name).arguments == signature.bind(**by_name).arguments == by_name


def test_hub():
    folder = Path(write("saved/config.json", "{}")).parent.resolve()
    found = hub.model_files("saved", ["*.json"], ["config.json"])
    assert found == hub.Fetched(path=str(folder), reason="") == (found.path, found.reason)
    with pytest.raises(kit.InputError):
        hub.first_image("./absent")
    assert min(hub.ANSWER_SECONDS, hub.DATASET_SECONDS, hub.DOWNLOAD_SECONDS) > 0


def test_convnext_sizes():
    assert {"atto", "femto", "pico", "nano", "tiny", "base", "large", "huge"} <= convnext.SIZES.keys()
    assert convnext.SIZES["atto"] == ([2, 2, 6, 2], 40)


def test_grid():
    assert len(grid.OPTIMIZERS) >= 11
    assert "fused, capturable" in grid.OPTIMIZERS["Adam"]
    labels = ["no_foreach", "foreach", "fused", f"{grid.COMPILED}foreach"]
    ways = {grid.implementation(label, "cpu"): label for label in labels}
    assert ways == sweeps.IMPLEMENTATIONS
    assert list(ways) == ["for-loop", "foreach", "fused", "compiled"]


def test_sweep_cases():
    assert sweeps.optimizer_cases(["resnet18"], ["SGD"], ["default"], [sweeps.ALL]) == [
        sweeps.Case(model="resnet18", optimizer="SGD", flags=flags) for flags in ("default", "(pt2) default")
    ]
    assert sweeps.model_cases(["resnet18"], ["eval"], 2) == [{"model": "resnet18", "test": "eval", "batch_size": 2}]
    assert len(sweeps.model_cases([sweeps.ALL], ["eval"], 0)) == len(sweeps.MODELS) >= 39
    assert "resnet18" in " ".join(sweeps.simplifications(["resnet18"]))
    assert sweeps.OLD_AFTER.days > 0


def test_sweep_plans():
    (old, new), options = sweeps.torch_sides("host", "host", ["resnet18"], variables=("A=1", "A=2"))
    assert "A=1" in old.spec
    assert "A=2" in new.spec
    assert "torchvision" in options["requirements"]
    assert sweeps.workload("model_step", []).source == (sweeps.WORKLOADS / "model_step.py").read_text()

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
