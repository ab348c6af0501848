"""Every shipped notebook, under real papermill, and in real JupyterLab."""

import http.server
import inspect
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import planted
import pytest
from helpers import ROOT, command, kit_here, stored, write
from jupyter_client import run_kernel

import kit
from kit.api import view_of
from kit.notebook import convnext, hub
from kit.notebook.matrix.params_file import read_params
from kit.report.pages import page as page_of
from kit.torchbench import grid, sweeps

TESTED = {"convnext", "qwen_processor", "optimizers", "models", "template", "measure"}


def papermill(name, **parameters):
    """`name` is a shipped notebook's, or the path of a changed copy."""
    words = [word for key, value in parameters.items() for word in ("-p", key, value)]
    return command(
        "papermill", name if "." in name else ROOT / f"notebooks/{name}.ipynb", "out.ipynb", "-p", "out", "out", *words
    )


def executed(name, **parameters):
    done = papermill(name, **parameters)
    assert done.returncode == 0, done.stderr[-3000:] + Path("out/summary.md").read_text()
    assert stored()["complete"]
    return stored()["comparisons"]


def test_every_notebook_is_tested_and_stored_clean():
    paths = list((ROOT / "notebooks").glob("*.ipynb"))
    assert {path.stem for path in paths} == TESTED
    assert not any(cell.get("outputs") for path in paths for cell in json.loads(path.read_text())["cells"])
    assert all(read_params(str(path)).cells for path in (ROOT / "params").iterdir())


@pytest.mark.heavy
def test_convnext_with_a_saved_model_and_a_local_dataset(monkeypatch):
    import torch
    from PIL import Image
    from transformers import ConvNextV2Config, ConvNextV2Model

    torch.manual_seed(0)
    net = ConvNextV2Model(ConvNextV2Config(depths=[1, 1, 1, 1], hidden_sizes=[8, 16, 32, 64]))
    for value in net.parameters():
        value.data.normal_(std=0.3)
    net.save_pretrained("small")
    Path("photos/test").mkdir(parents=True)
    Image.radial_gradient("L").save("photos/test/a.png")
    # Other tests keep the cores busy, where a pool of threads would stall.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    [found] = executed("convnext", version="4.51.3", model="small", dataset="photos", budget=400, proof=False)
    assert (found["verdict"], found["suspects"][0]["name"]) == ("regressed", "ConvNextV2GRN.forward")
    assert [side["transformers"]["version"] for side in found["imported"].values()] == ["4.50.3", "4.51.3"]
    assert (found["case"]["weights"], found["case"]["image"][-4:], found["outputs"]) == ("./small", ".png", "different")
    assert command("jupyter", "nbconvert", "--to", "html", "out.ipynb").returncode == 0
    page = Path("out.html").read_text()
    assert "<h1>" in page
    assert "data:image/svg" in page
    assert "widget-view" not in page


@pytest.mark.heavy
def test_a_hub_that_never_answers_gives_declared_stand_ins(monkeypatch):
    monkeypatch.setattr(hub, "ANSWER_SECONDS", 3)
    monkeypatch.setattr(hub, "DATASET_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", os.getcwd())
        params, [note] = convnext.inputs("facebook/convnextv2-atto-1k-224", "some/photos")
    assert params == {"weights": "", "image": "", "depths": [2, 2, 6, 2], "width": 40}
    assert "seeded weights" in note


@pytest.mark.heavy
def test_the_hub_says_why_it_gave_nothing(monkeypatch):
    monkeypatch.setattr(hub, "ANSWER_SECONDS", 300)
    monkeypatch.setenv("HF_HOME", os.getcwd())

    class Gate(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

        do_HEAD = do_GET

    with planted.serving(Gate) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        assert "log in" in hub.model_files("some/model", ["*"], ["*"]).reason
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        assert "HF_HUB_OFFLINE is set" in hub.model_files("some/model", ["*"], ["*"]).reason


@pytest.mark.heavy
@pytest.mark.parametrize(("ranks", "tried"), [(1, 1), pytest.param(2, 4, marks=pytest.mark.slow)])
def test_qwen_processor(monkeypatch, ranks, tried):
    """Each comparison imports transformers twice, so the quick case tries only the second remedy."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    text = (ROOT / "notebooks/qwen_processor.ipynb").read_text()
    Path("qwen.ipynb").write_text(text.replace("*remedies,", "*remedies[1:2],") if tried == 1 else text)
    found = executed("qwen.ipynb", ranks=ranks, budget=1)
    assert found[0]["notes"] == {"baseline": "Qwen2VLImageProcessor", "candidate": "Qwen2VLImageProcessorFast"}
    remedies = {each["candidate"]: each["outputs"] for each in found if each["role"] == "remedy"}
    assert (len(remedies), remedies["use_fast=False"]) == (tried, "same")
    assert all(each["pairs"] for each in found)
    assert "chose Qwen2VLImageProcessorFast, the fast one" in stored()["sections"]["processors"][0]["text"]
    assert "processor(" in str(next(each for each in found if each["role"] == "share")["explanation"]["lines"])


@pytest.mark.heavy
def test_optimizers():
    sides = {"baseline": "host", "version": "host", "showcase": ""}
    found = executed("optimizers", **sides, optimizers="SGD,RAdam", flags="default", budget=3)
    assert [(each["case"]["optimizer"], each["failure"]) for each in found] == [("SGD", None), ("RAdam", None)]
    # Only the first case is sure of a pair before the budget ends.
    assert found[0]["pairs"]
    assert "squeezenet1_1, SGD, cpu, default" in json.loads(Path("out/metrics-candidate.json").read_text())["metrics"]


@pytest.mark.heavy
def test_a_study_times_its_step_in_the_kernel_when_somebody_is_there(monkeypatch):
    """The studies share a kernel, so that torch and transformers are imported once."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with run_kernel() as kernel:
        for name, shown in {"convnext": "first call", "qwen_processor": "one call", "optimizers": "fused"}.items():
            notebook, messages = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4), []
            for cell in ["%reset -f", *[cell.source for cell in notebook.cells if "outputs" in cell][:4]]:
                # JupyterLab allows input, and papermill does not.
                reply = kernel.execute_interactive(cell, allow_stdin=True, output_hook=messages.append)["content"]
                assert reply["status"] == "ok", (name, reply)
            [table] = [message["content"]["data"] for message in messages if message["msg_type"] == "display_data"]
            assert shown in table["text/plain"], name
            assert "peak host memory" in table["text/html"], name


def planned(name, **given):
    """Return the plan that a shipped sweep notebook makes of these parameters."""
    cells = [cell.source for cell in nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells if "outputs" in cell]
    parameters, _, workload, sweep = [cell for cell in cells if "kit.measure" not in cell][:4]
    write("cells.py", "\n".join([parameters, workload, sweep.partition("notebook.run(")[0]]))
    names = runpy.run_path(os.path.abspath("cells.py"), {"sweeps": sweeps, "grid": grid})
    names |= {"baseline": "host", "version": "host"} | given
    return names["sweep"](*(names[each] for each in inspect.signature(names["sweep"]).parameters))


@pytest.mark.parametrize(
    ("given", "cases"),
    [
        ({}, 24),
        ({"flags": ["all"]}, 67),
        ({"models": ["resnet18"]}, 67),
        ({"optimizers": ["Adam"]}, 11),
        ({"pt2": ["all"]}, 134),
        ({"budget": 600}, 67),
        ({"budget": 0}, 67),
    ],
)
def test_only_a_sweep_that_chooses_nothing_is_a_first_look(given, cases):
    plan = planned("optimizers", **given)
    assert len(plan.steps[0].cases) == cases
    assert any("first look" in str(note) for note in plan.notes) == (not given)


@pytest.mark.parametrize("given", [{}, {"keep_memory": True}, {"keep_memory": True, "variables": "MALLOC_ARENA_MAX=1"}])
def test_freed_memory_is_kept_only_for_latency_and_never_in_silence(given):
    plan = planned("models", **given)
    keeps = [["MALLOC_TRIM" in side.spec for side in (step.baseline, step.candidate)] for step in plan.steps]
    is_kept = given == {"keep_memory": True}
    assert keeps == [[is_kept, is_kept], [False, False]]
    assert any("page faults" in str(note) for note in plan.notes) == is_kept


@pytest.mark.parametrize("given", [{}, {"keep_memory": True}])
def test_optimizers_keep_freed_memory_only_when_asked(given):
    plan = planned("optimizers", **given)
    assert {"MALLOC_TRIM" in side.spec for step in plan.steps for side in (step.baseline, step.candidate)} == {
        bool(given)
    }
    assert sum("page faults" in str(note) for note in plan.notes) == len(given)


@pytest.mark.slow
def test_a_change_to_the_optimizer_step_gets_a_verdict():
    notebook = nbformat.read(ROOT / "notebooks/optimizers.ipynb", 4)
    cells = {cell.id: cell for cell in notebook.cells}
    cells["workload"].source = cells["workload"].source.replace(
        "instance.step()", "[instance.step() for _ in 'abcdef']"
    )
    names = {}
    write("edited.py", cells["workload"].source)
    exec(compile(cells["workload"].source, os.path.abspath("edited.py"), "exec"), names)
    plan = sweeps.own_step("host", "host", "squeezenet1_1", "SGD", names["optimizer_step"], threads=1)
    assert re.search(r"Your step is [\d.]+× slower than the plain step", page_of(view_of(kit.run(plan))))


@pytest.mark.heavy
def test_models_with_a_model_of_ones_own():
    write("mine.py", "import torch\ndef build():\n    return torch.nn.Linear(4, 4), torch.ones(2, 4)")
    latency, memory = executed(
        "models", baseline="host", version="host", variables="A=1", models="mine:build", tests="train", budget=2
    )
    assert latency["judged"][0] == "time"
    assert bool(latency["pairs"])
    assert memory["method"] == "solo"
    assert memory["metrics"]["cmem"]["candidate"] > 50


@pytest.mark.heavy
def test_the_tour_of_measure(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    done = command("papermill", ROOT / "notebooks/measure.ipynb", "out.ipynb", "-y", "{batch_size: 2, budget: 0.1}")
    assert done.returncode == 0, done.stderr[-3000:]
    shown = {cell["id"]: str(cell.get("outputs")) for cell in json.loads(Path("out.ipynb").read_text())["cells"]}
    assert "data:image/svg" in shown["block"]
    assert "ratio (95% interval)" in shown["several"]


def test_colab_runs_straight_through(monkeypatch):
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "notebooks/template.ipynb", 4)
    notebook.cells[1].source += "\nbudget, out = 0.1, 'out'"
    # Somebody is there to type, as in Colab, whose kernel has this module loaded.
    attended = "import sys, kit.notebook.notebook as s; s.is_unattended = bool; sys.modules['google.colab'] = sys"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(attended))
    NotebookClient(notebook).execute()
    assert stored()["complete"]


@pytest.mark.heavy
def test_the_template_and_a_report_from_the_notebook_alone():
    executed("template", budget=0.1)
    assert stored()["plan"]["command"].startswith("papermill notebooks/template.ipynb out.ipynb")
    assert kit_here("report", "out.ipynb", "--out", "again").returncode == 0
    assert stored("again") == stored()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"verison": "4.51.3"}, "Did you mean version?"), ({"version": "4.50"}, "4.5.0 or 4.50.0")],
)
def test_plain_papermill_never_measures_the_wrong_thing(parameters, message):
    done = papermill("convnext", **parameters)
    assert done.returncode == 1, done.stderr
    assert message in done.stderr, done.stderr
    assert not Path("out").exists(), done.stderr


@pytest.mark.heavy
def test_the_wheel_ships_notebooks_and_params(tmp_path):
    assert command("uv", "build", "--wheel", "--out-dir", "dist", ROOT).returncode == 0
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    code = "import kit.notebook.matrix.params_file as p, kit.report.pages as r\n"
    code += "print(p.read_params('convnext-quick').notebook, *r.TEMPLATES.iterdir())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd="site", text=True)
    assert f"{tmp_path}/site/kit/shipped/notebooks/convnext.ipynb" in printed
    assert "repro.py.txt" in printed
