"""Which of a suite's files a report carries."""

from pathlib import Path

import pytest
from helpers import write

from kit.api import read_workload
from kit.model.settings import Settings

# No scanner would know any of these.
UNNAMED = ["Vx81kq2Lm7", "plain words here", "Rt55/nb20aa", "inacomment", "Hh3j9s0w1e", "onthefailingline"]


def leaked(text, *others):
    return [secret for secret in (*UNNAMED, *others) if secret in text]


@pytest.mark.parametrize(
    ("name", "source", "others"),
    [
        ("bench_a.py", "import config\ndef time_a():\n    pass", []),
        ("test_a.py", "import config\ndef test_a(benchmark):\n    pass", ["conftest.py", "pytest.ini"]),
        ("a.py", "import config\nwork = list", []),
    ],
)
def test_a_suites_workload_is_the_files_with_its_benchmarks(name, source, others):
    write(f"suite/{name}", source)
    write("suite/__init__.py", "")
    for other in ("config.py", *others):
        write(f"suite/{other}" if other != "config.py" or name == "a.py" else other, f"# {UNNAMED[3]}")
    workload = read_workload("suite", Settings())
    assert sorted(Path(each).name for each in workload.not_attached()) == sorted(["config.py", *others])
    assert leaked(workload.public().model_dump_json()) == []
    assert source in workload.carried().values()
