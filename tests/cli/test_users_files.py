"""No command replaces a file of the user's."""

from pathlib import Path

import nbformat
import pytest
import simulated
from helpers import write

from kit.base import owned
from kit.cli import main
from kit.pipeline import store

MARKS_ITS_RUN = "import pathlib\npathlib.Path('it-ran').touch()\nwork = list"


TICKET = "toy is slow after 1.0 -> 2.0\n\n```python\nimport toy\ntoy.run()\n```\n"


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refusal(capsys, *words):
    before = contents()
    assert main(words) == 2
    assert before.items() <= contents().items()
    return capsys.readouterr().err


def matrix(code="pass"):
    cells = [nbformat.v4.new_code_cell("n = 1", metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(code)]
    kernel = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "n.ipynb")
    return write("p.yaml", "notebook: n.ipynb")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("compare w.py host host", "results.csv"),
        ("compare w.py host host", "fix.patch"),
        ("compare w.py host host", "result.json"),
        ("compare w.py host host", "metrics-baseline.json"),
        ("compare w.py host host", owned.RECORD),
        ("bisect w.py toy==1.0 toy==2.0", "operator_alone.py"),
        ("verify w.py host host host", "summary.md"),
        ("repro ticket.md --yes", "params.yaml"),
        ("run p.yaml", "results.csv"),
        ("run p.yaml", "cells/01-n/notebook.ipynb"),
        ("report other", "claims.csv"),
        ("doctor clock", "doctor.txt"),
    ],
)
def test_a_file_of_the_users_is_named_before_anything_runs(words, name, capsys):
    write("w.py", MARKS_ITS_RUN)
    write("ticket.md", TICKET)
    matrix(MARKS_ITS_RUN)
    store.save(simulated.result([{}]), Path("other"))
    write(f"out/{name}", "mine")
    assert Path(name).name in refusal(capsys, *words.split(), "--out", "out")
    assert list(contents()) == [Path("out", name)]
    assert not Path("it-ran").exists()


def test_a_link_is_not_replaced(capsys):
    Path("out").mkdir()
    Path("out/results.csv").symlink_to("nowhere")
    assert "out/results.csv" in refusal(capsys, "compare", write("w.py", MARKS_ITS_RUN), "host", "host", "--out", "out")
    Path("params").mkdir()
    Path("params/mine.yaml").symlink_to("nowhere")
    assert "params/mine.yaml" in refusal(capsys, "new", "mine")
