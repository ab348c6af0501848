"""Which of many package changes brought a slowdown."""

import sys
import textwrap
from pathlib import Path

import planted
import pytest
from helpers import command, kit_command, stored, write

import kit

pytestmark = pytest.mark.usefixtures("few_restarts")
IDLE = [f"idle{number}" for number in range(6)]


def freeze(name, **pins):
    return write(name, "".join(f"{package}=={version}\n" for package, version in pins.items()))


def releases(house, name, *sources, requires=None):
    for number, source in enumerate(sources, 1):
        planted.wheel(house, f"{number}.0", source, name=name, requires=(requires or {}).get(number, ()))


def slow_if(condition):
    return f"{textwrap.dedent(planted.CLOCK)}\ndef work():\n    pause(0.02 if {condition} else 0.004)\n"


def tried(result):
    return [(mix.packages, mix.status) for mix in result.bisect.narrowing.mixes]


def test_two_freezes_give_the_package_the_release_and_the_pin(house):
    planted.wheel(house, "2.1", planted.SLOW)
    for name in IDLE:
        releases(house, name, "", "")
    releases(
        house, "aaa", "import toy\ndef run():\n    return toy.run()", "import toy\ndef run():\n    return toy.run()"
    )
    write("slow.py", "import aaa, idle0\ndef work():\n    return aaa.run()\n")
    freeze("old.txt", toy="1.0", aaa="1.0", **dict.fromkeys(IDLE, "1.0"))
    freeze("new.txt", toy="2.1", aaa="2.0", **dict.fromkeys(IDLE, "2.0"))
    words = ("bisect", "slow.py", "old.txt", "new.txt", "--no-proof", "--out", "out")
    done = kit_command(*words)
    found = stored()["bisect"]
    assert (found["package"], found["last_good"], found["first_bad"]) == ("toy", "1.1", "2.0")
    assert [mix["packages"] for mix in found["narrowing"]["mixes"]] == [["toy"]]
    assert found["narrowing"]["unused"] == IDLE[1:]
    assert "toy (1.0 → 2.1), of the 8 packages that differ" in done.stdout
    assert "What to pin: Pin toy==1.1" in done.stdout
    before = stored()["comparisons"]
    assert (kit_command(*words).returncode, stored()["comparisons"]) == (0, before)


def test_a_pair_that_is_slow_only_together(house):
    for name in ("a", "b", "c"):
        releases(house, name, "NEW = False", "NEW = True", "NEW = True")
    write("slow.py", "import a, b, c\n" + slow_if("a.NEW and c.NEW"))
    old, new = (freeze(f"{version}.txt", a=version, b=version, c=version) for version in ("1.0", "3.0"))
    result = kit.bisect("slow.py", old, new, explain=False)
    assert (sorted(result.bisect.packages), result.bisect.first_bad) == (["a", "c"], "2.0")
    assert result.bisect.narrowing.pin.requirements == [f"{result.bisect.package}==1.0"]
    assert ", together, of the 3 packages" in str(result)


def test_a_change_that_only_forces_the_cause_is_not_blamed_and_a_broken_mix_is_passed_over(house):
    releases(house, "zbase", "SLOW = False", "SLOW = True")
    releases(house, "front", "", "", requires={2: ["zbase>=2"]})
    releases(house, "crashes", "", "import front\nassert front.__version__ == '2.0'")
    write("slow.py", "import crashes, front, zbase\n" + slow_if("zbase.SLOW"))
    result = kit.bisect("slow.py", "crashes==1.0 front==1.0 zbase==1.0", "crashes==2.0 front==2.0", explain=False)
    assert result.bisect.packages == ["zbase"]
    assert (["crashes"], "skipped") in tried(result)
    assert ["front"] not in [packages for packages, _ in tried(result)]
    assert "so that one must go back too" in str(result)


@pytest.mark.slow
def test_packages_that_move_in_step(house):
    releases(house, "core", "", "", "")
    sources = ["import core, time\nassert core.__version__ == __version__\n" + slow_if(slow) for slow in (0, 1, 1)]
    releases(house, "shell", *sources, requires={number: [f"core=={number}.0"] for number in (1, 2, 3)})
    write("slow.py", "import shell\ndef work():\n    shell.work()\n")
    old, new = (freeze(f"{version}.txt", core=version, shell=version) for version in ("1.0", "3.0"))
    result = kit.bisect("slow.py", old, new, explain=False)
    assert (result.bisect.packages, result.bisect.first_bad) == (["shell", "core"], "2.0")
    assert result.bisect.narrowing.pin.requirements == ["shell==1.0", "core==1.0"]


@pytest.mark.slow
def test_a_package_that_is_never_imported_can_still_be_the_cause(house):
    releases(house, "plugin", "")
    write("slow.py", "import importlib.util, toy\nFOUND = importlib.util.find_spec('plugin')\n" + slow_if("FOUND"))
    result = kit.bisect("slow.py", freeze("old.txt", toy="1.0"), freeze("new.txt", toy="1.1", plugin="1.0"))
    assert (result.bisect.package, result.bisect.first_bad) == ("plugin", None)
    assert "Which package: plugin (1.0 added)" in str(result)


def test_two_existing_environments_are_searched_and_left_as_they_were(house, tmp_path):
    private = [planted.wheel(tmp_path / "private", version, "", name="own") for version in ("1.0", "2.0")]
    for folder, toy, own in zip(("old", "new"), ("1.0", "2.0"), private, strict=True):
        command("uv", "venv", "--python", sys.executable, folder)
        command("uv", "pip", "install", "--python", folder, "--no-index", "-f", house, f"toy=={toy}", own)
    write("slow.py", "import own\n" + planted.WORKLOAD)
    result = kit.bisect("slow.py", "./old", "./new", explain=False)
    assert (result.bisect.package, result.bisect.last_good, result.bisect.first_bad) == ("toy", "1.1", "2.0")
    assert result.bisect.narrowing.pin.requirements == ["toy==1.1"]
    installed = sorted(path.name for path in Path().glob("*/lib/*/site-packages/toy-*"))
    assert installed == ["toy-1.0.dist-info", "toy-2.0.dist-info"]


def test_a_cause_outside_the_packages_blames_none(house):
    write("slow.py", "import os, toy\n" + slow_if("'SLOW' in os.environ"))
    result = kit.bisect("slow.py", "toy==1.0", "toy==1.1 SLOW=1", explain=False)
    assert (result.verdict, result.bisect.package) == ("regressed", "")
    assert "That leaves variables, parameters" in str(result)


def test_sides_with_the_same_packages_are_refused(house):
    with pytest.raises(kit.InputError, match="have the same packages"):
        kit.bisect("slow.py", "toy==1.0 A=1", "toy==1.0 A=2")
