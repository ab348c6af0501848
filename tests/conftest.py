import os
import shutil
import uuid
from pathlib import Path

import planted
import pytest
from gpu_cards import cards  # noqa: F401
from helpers import BIN, write


def pytest_collection_modifyitems(items):
    for item in items:
        if {"house", "page"} & set(item.fixturenames):
            item.add_marker(pytest.mark.heavy)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KIT_CACHE", str(folder / "cache"))
        patch.setenv("KIT_STATE", str(folder / "state"))
        # Planted effects are large, so test processes need not take turns at the machine.
        patch.setenv("KIT_LOCK", str(folder / "lock"))
        patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        patch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_MARK", uuid.uuid4().hex)


@pytest.fixture
def house(tmp_path, monkeypatch):
    """toy 1.0 and 1.1 are fast and 2.0 is slow, in a folder that stands in for the index."""
    folder = tmp_path / "house"
    for version, source in {"1.0": planted.FAST, "1.1": planted.FAST, "2.0": planted.SLOW}.items():
        planted.wheel(folder, version, source)
    write("slow.py", planted.WORKLOAD)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=str(Path(path)), args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1200, "height": 1400})
        browser.close()
