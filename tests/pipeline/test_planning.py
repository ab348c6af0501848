"""What a plan says, before anything is installed."""

from pathlib import Path

from helpers import write

import kit
from kit.base import places


def test_only_a_download_is_replaced_for_another_machine():
    model = Path("hub/models--some-owner--net").absolute()
    write(model / "refs/main", "abc1")
    params = {
        "latest": str(model / "snapshots/abc1"),
        "pinned": str(model / "snapshots/def2"),
        "image": str(places.cache_root() / "images/a.png"),
        "own": str(places.cache_root() / "data.csv"),
    }
    [step] = kit.plan(write("w.py", "def setup(**params):\n    return list"), "host", "host", params=params).steps
    assert step.elsewhere == {"latest": "some-owner/net", "image": ""}
