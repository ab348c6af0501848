"""The kit reads the files and variables of asv, pytest and Slurm as their owners do."""

import json

import nbformat
import pytest
from helpers import write
from test_slurm import cluster, cluster_variables, folder, ignore, job_id, slurm  # noqa: F401

import kit
from kit.api import read_workload
from kit.model.settings import Settings
from kit.notebook.matrix.slurm import run_on_slurm
from kit.notebook.matrix.slurm_options import SlurmOptions

QUICK = {"budget": 0.1, "metric": "time", "explain": False, "margin": "50%"}
SIDE = "iniconfig"


@pytest.mark.heavy
def test_the_params_file_wins_over_sbatch_variables(cluster, folder, monkeypatch):  # noqa: F811
    overridden = {"PARTITION": "absent", "TIMELIMIT": "99", "JOB_NAME": "other", "EXPORT": "NONE", "OUTPUT": "log"}
    overridden |= {"ARRAY_INX": "0-1", "EXCLUSIVE": "exclusive", "GRES": "gpu:1", "MEM_PER_CPU": "1M"}
    for name, value in (overridden | {"ACCOUNT": "lab"}).items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    options = SlurmOptions(partition="test", time=7, memory="100M", gpus="0", exclusive=False)
    assert run_on_slurm({"one": ["true"]}, options, folder, ignore) == {"one": None}
    job = slurm("scontrol", "show", "job", job_id(folder, "one"))
    assert {"Account=lab", "TimeLimit=00:07:00", "MinMemoryNode=100M"} <= set(job.split())
    assert "NumCPUs=4" not in job
    assert "ArrayJobId" not in job
    assert str(folder) in job


@pytest.mark.heavy
def test_a_teardown_with_no_setup_runs_between_calls():
    source = "held = []\ndef time_fill():\n    assert not held\n    held.append(1)\ndef teardown():\n    held.clear()"
    [found] = kit.compare(write("MARKS.PY", source), SIDE, SIDE, **QUICK).main
    assert found.case == {"benchmark": "MARKS.time_fill"}
    assert found.failure is None
    assert found.pairs


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("source", "side", "name"),
    [("def test_a(benchmark):\n    benchmark(list)", SIDE, "X.PY::test_a"), ("def work():\n    pass", "host", "X.PY")],
)
def test_a_suffix_may_be_in_capitals(source, side, name):
    write("suite/X.PY", source)
    [found] = kit.compare("suite", side, side, **QUICK).main
    assert (found.case, found.failure) == ({"benchmark": name}, None)


def test_so_may_a_notebooks():
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("work = list")]), "N.IPYNB")
    assert read_workload("N.IPYNB", Settings()).form == "work"


def notes(**config):
    write("benchmarks/a.py", "def time_a():\n    pass")
    return " ".join(read_workload(write("asv.conf.json", json.dumps(config)), Settings()).notes)


@pytest.mark.heavy
def test_the_notes_on_an_asv_configuration_give_the_true_reason():
    local = notes(environment_type="virtualenv", matrix={"req": {"pip+-e ../helper": []}})
    assert "pip install -e ../helper" in local
    assert "conda" not in local
    conda = notes(environment_type="conda", matrix={"libblas": [], "off": [None, None]})
    assert "conda's libblas," in conda
    assert "'libblas'" not in conda
    assert notes(matrix={"env": {"UNSET": [None]}, "env_nobuild": {"UNSET_TOO": None}}) == ""
    assert "put FAST=1 in the sides" in notes(matrix={"env": {"FAST": [None, "1"]}})
    with pytest.raises(kit.InputError, match="matrix must map"):
        notes(matrix={"env": ["FAST"]})
