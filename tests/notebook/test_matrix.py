"""A matrix keeps what was measured, whatever happens to its cells."""

import os
import subprocess
from pathlib import Path

import planted
import pytest
import slurm_cluster
from helpers import kit_here, leftovers, start_kit, stored, wait_for, write
from pacing import Gate


def no_process_is_left():
    return wait_for(lambda: not leftovers())


def gated(cell):
    gate = Gate(f"out/cells/{cell}")
    write("slow.py", planted.WORKLOAD + gate.source)
    return gate


def matrix(versions, extra=""):
    """Make a notebook and its params file as a user would."""
    assert kit_here("new", "toy", "--from", "slow.py", "--baseline", "1.0", "--version", "2.0").returncode == 0
    notebook = Path("notebooks/toy.ipynb")
    notebook.write_text(notebook.read_text().replace("proof=proof", "proof=proof, explain=False"))
    return write(
        "params/toy.yaml",
        f"notebook: ../notebooks/toy.ipynb\nparameters: {{proof: false}}\nmatrix:\n  version: {versions}\n{extra}",
    )


def verdicts():
    return [comparison["verdict"] for comparison in stored()["comparisons"]]


@pytest.mark.heavy
def test_a_matrix_survives_bad_cells_a_dead_kernel_and_being_killed(house):
    planted.wheel(house, "3.0", planted.SLOW, requires=["nowhere"])
    planted.wheel(house, "4.0", planted.SLOW)
    gate = gated("04-version-4.0")
    words = ["run", matrix("[2.0, 3.0, 9.9, 4.0]"), "--out", "out"]
    run = start_kit(*words)
    wait_for(gate.is_reached, 600)
    leftovers("ipykernel_launcher")[0].kill()
    assert run.wait() == 3
    assert verdicts() == ["regressed", "failed", "failed", "failed"]
    causes = [comparison["failure"]["cause"] for comparison in stored()["comparisons"][1:]]
    assert ["nowhere" in causes[0], "no release 9.9" in causes[1], "Kernel died" in causes[2]] == [True] * 3
    first = stored()["comparisons"][0]

    run = start_kit(*words)
    wait_for(lambda: leftovers("ipykernel_launcher"))
    run.kill()
    run.wait()
    assert no_process_is_left()

    gate.open()
    planted.wheel(house, "1.0", "", name="nowhere")
    assert kit_here(*words).returncode == 3
    assert verdicts()[0::3] == ["regressed", "regressed"]
    assert verdicts()[1] != "failed"
    assert stored()["comparisons"][0] == first
    assert "<script" not in Path("out/cells/01-version-2.0/notebook.html").read_text()


@pytest.mark.heavy
@pytest.mark.skipif(not slurm_cluster.available(), reason=slurm_cluster.REASON)
def test_a_matrix_on_slurm_with_a_job_cancelled(house, tmp_path_factory, monkeypatch):
    planted.wheel(house, "4.0", planted.SLOW)
    gate = gated("02-version-4.0")
    words = ["run", matrix("[2.0, 4.0]", "slurm: {partition: test, time: 10}"), "--executor", "slurm", "--out", "out"]
    with slurm_cluster.running_cluster(tmp_path_factory.mktemp("slurm")) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        run = start_kit(*words)
        wait_for(gate.is_reached, 600)
        running = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()
        subprocess.run(["scancel", *running], check=True)
        assert run.wait() == 3
        assert verdicts() == ["regressed", "failed"]
        assert "cancel" in stored()["comparisons"][1]["failure"]["cause"].lower()
        gate.open()
        assert kit_here(*words).returncode == 0
        assert verdicts() == ["regressed", "regressed"]
    assert no_process_is_left()
    assert os.path.exists("out/report.html")


def test_a_matrix_refuses_an_edited_script(house):
    write("flat.py", "import toy\ntoy.run()")
    made = kit_here("new", "toy", "--from", "flat.py", "--baseline", "1.0", "--version", "2.0")
    assert made.returncode == 0, made.stderr
    write("one.yaml", "notebook: notebooks/toy.ipynb\nparameters: {budget: 0.01}")
    assert kit_here("run", "one.yaml", "--out", "out").returncode == 0
    before = stored()
    write("flat.py", "import toy\ntoy.run()\ntoy.run()")
    done = kit_here("run", "one.yaml", "--out", "out")
    assert done.returncode == 2
    assert "flat.py has changed" in done.stderr
    assert stored() == before
