"""Where a workload runs."""

from pathlib import Path

import pytest
from helpers import write

import kit

QUICK = {"budget": 0.1, "metric": "time", "explain": False, "margin": "50%"}


@pytest.mark.heavy
def test_a_named_folder_is_used_and_belongs_to_the_run(monkeypatch):
    write("there/input", "")
    write("lib/found_by_path.py", "")
    write("w.py", "import importlib\nimportlib.import_module('found_by_path')\nopen('input').close()\nwork = list")
    sides = ["host PYTHONPATH=lib"] * 2
    result = kit.compare("w.py", *sides, cwd="there", out="out", **QUICK)
    assert result.main[0].failure is None
    assert "--cwd there" in result.plan.command
    assert kit.compare("w.py", *sides, cwd=Path("there").absolute(), out="out", **QUICK).started == result.started
    for other in (None, "lib", ":new:"):
        with pytest.raises(kit.InputError, match="different run"):
            kit.compare("w.py", *sides, cwd=other, out="out", **QUICK)


@pytest.mark.heavy
def test_a_file_that_is_only_in_the_users_folder_is_pointed_out():
    write("input.csv", "")
    result = kit.compare(write("w.py", "open('input.csv')\nwork = list"), "host", "host", cwd=":new:", **QUICK)
    assert "new, empty folder. To let it use your input.csv" in result.main[0].failure.advice
