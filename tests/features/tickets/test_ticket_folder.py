"""A ticket's script does not run among the user's files."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

import kit
from kit.cli import main
from kit.report import standalone

QUICK = {"budget": 0.1, "metric": "time", "explain": False, "margin": "50%"}


CLEANS_UP = """toy is slow after 1.0 -> 2.0

```python
import os, shutil, time
import toy

assert os.listdir() == [] and os.path.samefile(os.environ.get("PWD") if "KIT_SIDE_FOLDER" in os.environ else ".", ".")
shutil.rmtree("data", ignore_errors=True)
shutil.rmtree(os.path.join(os.path.dirname(__file__), "data"), ignore_errors=True)
os.makedirs("data")
open("data/copy", "w").write(open("theirs.csv").read())
start = time.perf_counter()
toy.run()
print(time.perf_counter() - start)
```
"""


@pytest.fixture(autouse=True)
def no_index(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def test_a_ticket_and_all_that_repeats_it_leave_the_users_files_alone(house, capsys):
    mine = [Path(write(name, "mine")) for name in ("data/precious", "mine.csv", "ticket_script.py")]
    result = kit.repro(CLEANS_UP, yes=True, replace=["theirs.csv=mine.csv"], out="out", **QUICK)
    assert "It will run in a new, empty folder for each side. This is no sandbox" in capsys.readouterr().err
    [found] = result.main
    assert found.failure is None
    assert not any(pair.inherited_file for pair in found.pairs)

    step = result.step_of(found)
    write("page/ticket_script.py", step.workload.source)
    words = shlex.split(result.plan.command.replace("ticket_script.py", "page/ticket_script.py"))
    assert main(words[1:]) == 0

    write("page/toy.py", "run = list")
    subprocess.run([sys.executable, write("page/repro.py", standalone.script(result, found, step))], check=True)

    assert main(["run", "out/params.yaml"]) == 0
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_the_reading_shows_the_folder(capsys):
    assert main(["repro", write("t.md", CLEANS_UP), "--dry-run", "--cwd", "."]) == 0
    assert f"It will run in {Path.cwd()}. This is no sandbox" in capsys.readouterr().out
    assert main(["repro", "t.md", "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["cwd"] == ":new:"


@pytest.mark.parametrize("words", ["compare w.py host host", "repro t.md --yes"])
@pytest.mark.parametrize("folder", ["absent", "w.py"])
def test_a_folder_that_is_not_there_is_refused(words, folder, capsys):
    write("w.py", "work = list")
    write("t.md", CLEANS_UP)
    assert main([*words.split(), "--cwd", folder]) == 2
    assert f"There is no folder {folder}" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["t.md", "w.py"]
