"""What a ticket needs is found on an index, and shown before anything is installed."""

import functools
import http.server
import io
import os
import sys
import textwrap
import zipfile
from pathlib import Path

import planted
import pytest

import kit
from kit import api
from kit.cli import main, repro
from kit.envs import wheels
from kit.envs.indexes import Indexes

OLDER = f"3.{sys.version_info.minor - 1}"


class Files(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "Range" not in self.headers or "whole" in self.path:
            return super().do_GET()
        data = Path(self.translate_path(self.path)).read_bytes()
        first, last = (int(end or len(data) - 1) for end in self.headers["Range"].removeprefix("bytes=").split("-"))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
        self.end_headers()
        self.wfile.write(data[first : last + 1])

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    def publish(name, version="1.0", source="def go(): pass", python="py3", **more):
        path = planted.wheel(tmp_path / "index" / name.replace("_", "-"), version, source, name=name, **more)
        return path.rename(path.with_name(path.name.replace("py3", python)))

    with planted.serving(functools.partial(Files, directory=tmp_path / "index")) as url:
        for name, value in {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": url, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
        publish("toy", "1.0.0", planted.FAST)
        publish("toy", "2.0.0", planted.SLOW)
        yield publish


def ticket(code="", prose="toy 1.0.0 -> 2.0.0"):
    return f"Slow\n\n{prose}\n\n```python\nimport toy\n{code}\ntoy.run()\n```\n"


def reading(*arguments, **keywords):
    return repro.read(ticket(*arguments, **keywords), [], None, None, {})


@pytest.mark.parametrize("module", ["zq_helper", "zq_whole"])
def test_an_import_is_found_in_a_published_wheel(publish, module):
    publish(module)
    read = reading(f"from {module} import go")
    assert (read.providers, read.unknown_modules) == ({module: module.replace("_", "-")}, [])
    assert "Install, if missing" in str(read)


def test_a_name_alone_is_no_evidence(publish):
    publish("zqutils")
    other = publish("zqother")
    (other.parent.parent / "zqempty").mkdir()
    other.rename(other.parent.parent / "zqempty" / other.name.replace("zqother", "zqempty"))
    read = reading("import zqempty, zqabsent\nfrom zqutils import load_my_data")
    assert (read.providers, read.unknown_modules) == ({}, ["zqabsent", "zqempty", "zqutils"])


def test_the_index_names_the_package_and_rules_out_versions(publish):
    read = reading(prose="Slow after 1.0.0 -> 2.0.0. Please mend it in 2.1.0.")
    assert [fact.value for fact in read.choices] == ["toy==1.0.0", "toy==2.0.0"]


def test_the_index_bears_out_a_package_that_the_script_does_not_import(publish):
    for version in ("3.0.0", "3.1.0"):
        publish("zqcore", version)
    assert reading(prose="Slow after zqcore 3.0.0 -> 3.1.0").bad.value == "zqcore==3.1.0"


def test_an_accent_is_no_traceback_in_an_ascii_locale(publish, monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True))
    Path("t.md").write_text(ticket("# café"), encoding="utf-8")
    assert main(["repro", "t.md", "--dry-run"]) == 0
    assert rb"# caf\xe9" in sys.stdout.buffer.getvalue()


def test_a_python_is_chosen_for_which_the_dependencies_have_wheels(publish):
    publish("zqnative", python=f"cp{OLDER.replace('.', '')}")
    publish("toy", "1.0.0", requires=["zqnative"])
    assert f"python=={OLDER}" in reading().requirements


def test_a_build_from_source_is_announced(publish, tmp_path):
    (tmp_path / "index/zqnative").mkdir()
    (tmp_path / "index/zqnative/zqnative-1.0.tar.gz").touch()
    publish("toy", "1.0.0", requires=["zqnative"])
    read = reading(prose="toy 1.0.0 -> 2.0.0\n\nPython version: 3.8.10")
    assert (read.builds, read.requirements) == (["zqnative"], {})
    assert "Build from source" in str(read)


def test_the_hosts_python_is_kept_where_it_has_wheels(publish):
    sources = Indexes(default=os.environ["PIP_INDEX_URL"])
    assert wheels.choose_python([["toy==1.0.0"]], sources, wheels.in_order(OLDER)) == (wheels.HOST, [[]])


@pytest.mark.heavy
def test_a_published_import_and_pkg_resources_do_not_stop_a_run(publish):
    publish("zq_helper")
    publish("toy", "1.0.0", f"import pkg_resources\n{textwrap.dedent(planted.FAST)}")
    for version in ("79.0", "82.0"):
        with zipfile.ZipFile(publish("setuptools", version), "a") as wheel:
            if version < "80":
                wheel.writestr("pkg_resources/__init__.py", "")
    text = ticket("from zq_helper import go", "toy 1.0.0 -> 2.0.0\n\nPython version: 3.8.10")
    result = kit.repro(text, yes=True, explain=False)
    assert result.verdict == "regressed", result
    assert all(
        {"zq-helper", "setuptools"} <= side.packages.keys()
        for side in map(result.environments.get, result.main[0].environments.values())
    )
    assert "python==3.8" not in " ".join(map(str, result.plan.notes))


@pytest.mark.heavy
def test_an_install_says_when_it_builds_from_source(publish, tmp_path, capsys):
    files = {"backend.py": planted.BACKEND, "pyproject.toml": planted.PYPROJECT, "toy.py": ""}
    files["PKG-INFO"] = "Metadata-Version: 2.2\nName: toy\nVersion: 1.0\n"
    with zipfile.ZipFile(
        next((tmp_path / "index/toy").glob("toy-1.0.0*")).rename("index/toy/toy-1.0.zip"), "w"
    ) as sdist:
        for name, text in files.items():
            sdist.writestr(f"toy-1.0/{name}", text)
    Path("w.py").write_text("def work(): pass")
    api.device_for(kit.plan("w.py", "toy==1.0", "toy==2.0.0").steps[0])
    assert "Building toy from source" in capsys.readouterr().err


def test_versions_that_stand_alone_are_of_the_import_that_has_them(publish):
    publish("other", "7.0.0")
    read = reading("import other", prose="It was fine on 1.0.0, and is slow on 2.0.0.")
    assert (read.good.value, read.bad.value, read.problems) == ("toy==1.0.0", "toy==2.0.0", [])


def test_a_series_that_is_blamed_is_also_measured_at_its_start(publish):
    publish("toy", "2.0.1", planted.FAST)
    read = reading(prose="toy 1.0.0 -> 2.0")
    assert [choice.value for choice in read.choices] == ["toy==1.0.0", "toy==2.0.0", "toy==2.0.*"]


@pytest.mark.parametrize("code", ["import zqutils", "from zqutils import *\nimport zqutils\nzqutils.__version__"])
def test_an_import_whose_names_go_unused_needs_another_package_to_vouch_for_it(publish, code):
    publish("zqutils")
    assert reading(code).unknown_modules == ["zqutils"]
    publish("toy", "2.0.0", requires=["zqutils; extra == 'all'"])
    assert reading(code).providers == {"zqutils": "zqutils"}


def test_a_star_import_in_a_wheel_does_not_stand_for_every_name(publish):
    with zipfile.ZipFile(publish("zqutils", source="from .inner import *"), "a") as wheel:
        wheel.writestr("zqutils/inner.py", "def go(): pass")
    assert reading("from zqutils import load_my_data").unknown_modules == ["zqutils"]
    assert reading("from zqutils import go").providers == {"zqutils": "zqutils"}


def test_the_versions_that_a_ticket_names_vouch_for_an_unused_import(publish):
    for version in ("7.0.0", "7.1.0"):
        publish("zqcore", version)
    assert reading("import zqcore", prose="It was fine on 7.0.0, and is slow on 7.1.0.").bad.value == "zqcore==7.1.0"
