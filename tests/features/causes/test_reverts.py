"""An old function is put back with what it needs from the good side, and then has to run."""

import subprocess
import sys
from pathlib import Path

import planted
import pytest
from helpers import write

import kit
from kit.features.causes.reverts import patches
from kit.features.causes.reverts.edits import OLD_FILE, Edit, Editor
from kit.features.causes.reverts.hunks import hunks_of
from kit.features.causes.reverts.proving import Prover

NEW_CORE = """
    class Job:
        def __init__(self):
            self.size = 1

        def run(self):
            return "new"
"""
OLD_CORE = """
    {imports}

    class Job:
        def __init__(self):
            self.size = 1
            self.word = "old"

        def run(self):
            return {result}
"""
OLD_FILES = {
    "names.py": "import os\nWORD = 'old' + os.sep[:0]\ndef word():\n    return WORD\ndef kept():\n    pass\n",
    "gone/__init__.py": "",
    "gone/deep.py": "from ..names import word\n",
}


@pytest.mark.parametrize(
    ("imports", "result"),
    [
        ("", "self.word"),
        ("from .names import word", "word()"),
        ("from toy import names", "names.word()"),
        ("import toy.gone.deep", "toy.gone.deep.word()"),
        ("from .gone.deep import word", "word()"),
    ],
)
def test_the_patch_brings_attributes_names_and_modules(imports, result):
    sides = {
        "old": OLD_FILES | {"core.py": OLD_CORE.format(imports=imports, result=result)},
        "new": {"names.py": "def kept():\n    pass\n", "core.py": NEW_CORE},
    }
    for side, files in sides.items():
        for name, text in (files | {"__init__.py": ""}).items():
            write(f"{side}/toy/{name}", text)
    editor = Editor([Path("old")], [Path("new")])
    files = editor.undone(editor.of_function("toy/core.py", "Job.run", "toy/core.py", "Job.run"))
    patch = patches.patch(editor, hunks_of(editor, files))
    subprocess.run(["git", "apply"], input=patch, text=True, cwd="new", check=True)
    program = "from toy.core import Job; print(Job().run())"
    assert subprocess.check_output([sys.executable, "-c", program], cwd="new", text=True) == "old\n"


def test_a_file_that_is_undone_whole_keeps_what_other_files_now_import():
    write("old/toy/core.py", "def run():\n    return 'old'\n")
    write("new/toy/core.py", "import os\nWORD = os.sep\ndef run():\n    return 'new'\ndef added():\n    return WORD\n")
    files = Editor([Path("old")], [Path("new")]).undone([Edit("toy/core.py", OLD_FILE, "toy/core.py", OLD_FILE)])
    names = {}
    exec(files["toy/core.py"], names)
    assert (names["run"](), names["added"]()) == ("old", "/")


def test_an_interrupt_keeps_the_best_attempt(house, few_restarts, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Prover, "_finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kit.compare("slow.py", "toy==1.0", "toy==2.0", out="out")
    result = kit.load("out")
    assert (result.verdict, result.main[0].proof.status) == ("regressed", "not shown")
    assert "Undoing run seemed to remove" in str(result)


CALLEE = """
    def scale({parameter}):
        return [1, 2, 3]

    def run():
        pause({seconds})
        return scale({parameter}=2)
"""


def test_a_callee_whose_signature_changed_is_undone_too(house, few_restarts, patient_proof):
    planted.wheel(house, "7.0", planted.CLOCK + CALLEE.format(parameter="by", seconds=0.004))
    planted.wheel(house, "8.0", planted.CLOCK + CALLEE.format(parameter="factor", seconds=0.02))
    proof = kit.compare("slow.py", "toy==7.0", "toy==8.0").main[0].proof
    assert (proof.status, proof.undone) == ("proven", ["run"])
    assert "by=2" not in proof.patch
