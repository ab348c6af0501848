"""A workload that runs in a copy of the project cannot cost the user a file."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write
from planted import commit

import kit
from kit.base import places, progress
from kit.features.projects import untracked
from kit.features.projects.disposal import CopyFolder
from kit.features.projects.write_guard import WriteGuard

SCRIPT = """
    import os, pathlib
    pathlib.Path("checkpoint.pt").write_text("overwritten")
    if os.path.exists("../inbox/rows.csv"):
        os.rename("../inbox/rows.csv", "read.csv")
    work = list
"""
needs_leases = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")


class Listener(progress.Observer):
    said = ""

    def status(self, text):
        self.said += text + "\n"


@pytest.fixture(autouse=True)
def everything_is_large(tmp_path, monkeypatch):
    monkeypatch.setattr(untracked, "MAX_COPIED_BYTES", 1)
    monkeypatch.setenv("KIT_STATE", str(tmp_path / "state"))


def kept():
    return {path.name: path.read_text() for path in places.state_folder().parent.glob("kept/**/*") if path.is_file()}


@needs_leases
def test_a_comparison_loses_neither_a_large_file_nor_a_moved_one(house, tmp_path, monkeypatch):
    commit("repo", {"bench.py": SCRIPT})
    commit("repo", {"more": ""})
    write("repo/checkpoint.pt", "precious")
    write("inbox/rows.csv", "1,2")
    monkeypatch.chdir("repo")
    result = kit.compare("bench.py", ".@HEAD~1", ".@HEAD", budget=0.1, metric="time", explain=False, out="../out")
    assert result.main[0].failure is None
    assert (Path("checkpoint.pt").read_text(), kept()) == ("precious", {"read.csv": "1,2"})


@needs_leases
@pytest.mark.parametrize(
    ("command", "written"),
    [
        (["sh", "-c", "printf new > a"], "new"),
        (["sh", "-c", "printf ' more' >> a"], "precious more"),
        (
            [sys.executable, "-Sc", "import os, threading as t; t.Thread(target=os.truncate, args=('a', 3)).start()"],
            "pre",
        ),
    ],
)
def test_a_write_gives_every_side_a_copy_and_a_read_none(command, written):
    file = Path(write("big", "precious")).absolute()
    for name in "abc":
        Path(name).symlink_to(file)
    with contextlib.closing(WriteGuard()) as guard:
        assert [guard.protect(Path(name).absolute()) for name in "ab"] == [True, True]
        assert (Path("a").read_text(), Path("a").is_symlink()) == ("precious", True)
        subprocess.run(command, check=True, timeout=30)
        assert guard.protect(Path("c").absolute())
    assert [Path(name).read_text() for name in ("big", "a", "b", "c")] == ["precious", written, "precious", "precious"]
    assert not any(Path(name).is_symlink() for name in "abc")


def test_a_folder_is_not_said_to_be_protected(tmp_path):
    Path("link").symlink_to(tmp_path)
    assert not WriteGuard().protect(Path("link"))


def test_only_what_came_from_elsewhere_outlives_the_copy():
    for name in ("renamed", "from another disk", "in place of a tracked one"):
        os.utime(write(name, name), (1, 1))
    with progress.observed_by(listener := Listener()), contextlib.closing(CopyFolder()) as folder:
        for name in ("tracked", "untouched", "edited"):
            shutil.copy2("renamed", folder.path / name)
        folder.note_filled()
        shutil.move("renamed", folder.path)
        shutil.copy2("from another disk", folder.path)
        shutil.move("in place of a tracked one", folder.path / "tracked")
        for name in ("edited", "saved"):
            (folder.path / name).write_text("new")
    assert sorted(kept().values()) == ["from another disk", "in place of a tracked one", "renamed"]
    assert str(places.state_folder().with_name("kept")) in listener.said
    assert not folder.path.exists()


def test_a_link_whose_folder_another_program_deletes_is_not_the_users_file():
    Path("passing").mkdir()
    with progress.observed_by(listener := Listener()), contextlib.closing(CopyFolder()) as folder:
        (folder.path / "passing").symlink_to(Path("passing").absolute())
        os.utime(folder.path / "passing", (1, 1), follow_symlinks=False)
        folder.note_filled()
        Path("passing").rmdir()
    assert not listener.said
