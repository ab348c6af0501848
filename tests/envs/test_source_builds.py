"""No build from source goes unannounced."""

import sys
import tarfile
from pathlib import Path

from helpers import write

from kit.base import progress
from kit.envs import uv

# It goes on only once the user has been told.
BACKEND = """
    import pathlib, time

    def prepare_metadata_for_build_wheel(folder, config_settings=None):
        deadline = time.monotonic() + 30
        while not pathlib.Path({told!r}).exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        (info := pathlib.Path(folder, "zqslow-1.0.dist-info")).mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\\nName: zqslow\\nVersion: 1.0\\n")
        return info.name
"""


def test_a_build_for_metadata_is_announced_while_it_runs(tmp_path):
    told = tmp_path / "told"

    class Listener(progress.Observer):
        def status(self, text):
            told.write_text(text)

    write("zqslow-1.0/backend.py", BACKEND.format(told=str(told)))
    write("zqslow-1.0/PKG-INFO", "Metadata-Version: 1.1\nName: zqslow\nVersion: 1.0\n")
    write("zqslow-1.0/pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]')
    Path("links").mkdir()
    with tarfile.open("links/zqslow-1.0.tar.gz", "w:gz") as archive:
        archive.add("zqslow-1.0")
    options = ["--no-index", "--find-links=links", "--no-cache", f"--python={sys.executable}"]
    with progress.observed_by(Listener()):
        done = uv.run(["pip", "compile", write("wanted.txt", "zqslow"), *options])
    assert "zqslow==1.0" in done.stdout
    assert told.read_text().startswith("Building zqslow from source")
