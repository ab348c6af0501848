"""The kit changes no file that it did not write."""

import gzip
import os
import shutil
from pathlib import Path

import nbformat
import pytest
import simulated
from helpers import ROOT, publish, write

import kit
from kit.api import FEATURES, view_of
from kit.base import locks, owned, places
from kit.cli import main
from kit.notebook.matrix.matrix import Matrix
from kit.notebook.matrix.params_file import read_params
from kit.report import downloads, pages

RELEASED = ROOT / "tests/released/d4dc2a6/results"
QUICK = {"budget": 0.1, "metric": "time", "explain": False, "margin": "50%", "out": "out"}
MARKS_ITS_RUN = "import pathlib\npathlib.Path('it-ran').touch()\nwork = list"


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refusal(capsys, *words):
    before = contents()
    assert main(words) == 2
    assert before.items() <= contents().items()
    return capsys.readouterr().err


def published():
    return publish(simulated.result([{"n": 1}, {"n": 2}]), Path("out"))


def matrix(code="pass"):
    cells = [nbformat.v4.new_code_cell("n = 1", metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(code)]
    kernel = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "n.ipynb")
    return write("p.yaml", "notebook: n.ipynb")


@pytest.mark.heavy
def test_a_run_keeps_the_users_lock_and_does_not_resume_over_an_edit():
    lock = Path(write("out/.lock", "mine"))
    lock.chmod(0o600)
    before = lock.stat()
    kit.compare(write("w.py", MARKS_ITS_RUN), "host", "host", **QUICK)
    assert (lock.read_text(), lock.stat().st_mode, lock.stat().st_mtime) == ("mine", before.st_mode, before.st_mtime)
    Path("it-ran").unlink()
    write("out/summary.md", "my words")
    with pytest.raises(kit.InputError, match=r"out/summary\.md has changed since the kit wrote it"):
        kit.compare("w.py", "host", "host", **QUICK | {"budget": 9})
    assert not Path("it-ran").exists()


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("name", ["summary.md", "results.csv"])
def test_a_report_is_not_rendered_over_an_edit(name, has_record, capsys):
    published()
    if not has_record:
        Path("out", owned.RECORD).unlink()
    with Path("out", name).open("a") as file:
        file.write("my words")
    assert f"out/{name}" in refusal(capsys, "report", "out")
    Path("out", name).rename("mine")
    assert main(["report", "out"]) == 0
    assert Path("out", name).exists()


def test_a_moved_folder_renders_again_from_an_edited_result():
    published()
    shutil.move("out", "moved")
    result = Path("moved/result.json")
    result.write_text(result.read_text().replace("toy==2.0", "redacted"))
    write("moved/fix.patch", "mine")
    assert main(["report", "moved"]) == 0
    assert "redacted" in Path("moved/results.csv").read_text()
    assert Path("moved/fix.patch").read_text() == "mine"


def test_an_edit_during_a_run_loses_neither_it_nor_the_samples():
    result = published()
    write("out/summary.md", "my words")
    result.notes.append("later")
    with pytest.raises(kit.InputError, match=r"summary\.md"):
        publish(result, Path("out"))
    assert (Path("out/summary.md").read_text(), kit.load("out").notes) == ("my words", ["later"])


def test_a_failed_write_leaves_the_earlier_file_the_kits(monkeypatch):
    owned.write(Path("out"), {"a": "first"})
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *_: os.close(-1))
        with pytest.raises(kit.RunError):
            owned.write(Path("out"), {"a": "second"})
    owned.write(Path("out"), {"a": "third"})


@pytest.mark.parametrize("run", ["comparison", "sweep"])
def test_a_released_folder_renders_again_and_loses_nothing(run):
    Path("out").mkdir()
    for path in (RELEASED / run).iterdir():
        Path("out", path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    before = set(contents().values())
    assert main(["report", "out"]) == 0
    assert before <= set(contents().values())


@pytest.mark.parametrize("run", ["comparison", "triage"])
def test_every_export_is_checked_for_beforehand(run):
    Path("result.json").write_bytes(gzip.decompress((RELEASED / run / "result.json.gz").read_bytes()))
    result = kit.load("result.json")
    assert downloads.derived_files(view_of(result)).keys() <= set(pages.file_names(FEATURES.sections))


def test_an_older_summary_is_known_by_the_copy_in_its_report():
    page = ROOT / "outputs/examples/convnext-quick.html"
    result = kit.load(page)
    write("out/result.json", result.model_dump_json())
    # Another release words the same result differently.
    older = page.read_bytes().replace(b"Is it fixed", b"Has it been mended")
    Path("out/report.html").write_bytes(older)
    Path("out/summary.md").write_bytes(downloads.files_in(older, result)["summary.md"])
    assert "Has it been mended" in Path("out/summary.md").read_text()
    assert main(["report", "out"]) == 0
    assert Path("out/report.earlier-1.html").read_bytes() == older
    assert "Has it been mended" not in Path("out/summary.md").read_text()


def test_a_cell_is_not_run_again_over_its_edited_notebook(capsys):
    words = ["run", matrix(), "--out", "out"]
    begun = Matrix(read_params("p.yaml"), Path("out"), "")
    begun.save()
    owned.write(begun.cells[0].folder, {"notebook.ipynb": "as it failed"})
    write("out/cells/01-n/notebook.ipynb", "my mends")
    assert "01-n/notebook.ipynb has changed" in refusal(capsys, *words)


def test_only_the_kits_own_state_is_forgotten(monkeypatch):
    monkeypatch.setenv("KIT_STATE", ".")
    for name in ("mine.json", f"{'0' * 16}.json"):
        os.utime(write(places.state_folder() / name, "{}"), (0, 0))
    published()
    assert Path("runs/mine.json").exists()
    assert not Path(f"runs/{'0' * 16}.json").exists()


def test_the_machines_lock_keeps_its_mode(monkeypatch):
    monkeypatch.setenv("KIT_LOCK", write("lock", "mine"))
    os.chmod("lock", 0o600)
    with locks.machine() as held:
        assert held
    assert (Path("lock").read_text(), os.stat("lock").st_mode & 0o777) == ("mine", 0o600)


@pytest.mark.parametrize(
    ("path", "why"),
    [("link", "is a link"), ("dangling", "is a link"), ("pipe", "not a plain file"), ("no/lock", "No such file")],
)
def test_the_machines_lock_is_a_plain_file(path, why, monkeypatch):
    os.symlink(write("mine", ""), "link")
    os.symlink("absent", "dangling")
    os.mkfifo("pipe")
    monkeypatch.setenv("KIT_LOCK", path)
    with pytest.raises(kit.RunError, match=f"{path} .*{why}.* KIT_LOCK"), locks.machine():
        pass
    assert not Path("absent").exists()
