import json
import textwrap

import planted
import pytest
from helpers import answer, kit_command, stored, write

import kit
from kit.base import progress
from kit.engine.scheduler import Scheduler

pytestmark = pytest.mark.usefixtures("few_restarts")


def history(house, *sources):
    for number, source in enumerate(sources):
        planted.wheel(house, f"5.{number}", source)


@pytest.mark.slow
def test_a_commit_among_fifty_with_an_uninstallable_one_on_the_way(house, tmp_path):
    repo = tmp_path / "repo"
    commits = planted.repository(repo, 50, first_slow=31, broken={24})
    write("repo/toy.py", "unsaved work")
    done = kit_command("bisect", "slow.py", f"repo@{commits[0]}", "repo@HEAD", "--no-proof", "--out", "out")
    assert done.returncode == 0, done.stderr
    found = stored()["bisect"]
    assert (found["last_good"], found["first_bad"], found["skipped"]) == (commits[30], commits[31], [commits[24]])
    assert found["commits"][commits[31]].endswith("Change 31")
    assert (planted.git(repo, "rev-parse", "HEAD"), (repo / "toy.py").read_text()) == (commits[-1], "unsaved work")


def test_a_nightly_in_an_index_on_loopback(house, tmp_path, monkeypatch):
    for day in range(1, 9):
        files = {"version.py": f"git_version = '{str(day) * 40}'"}
        planted.wheel(
            tmp_path / "index/toy", f"3.0.dev2026010{day}", planted.SLOW if day > 5 else planted.FAST, files=files
        )
    monkeypatch.delenv("PIP_NO_INDEX")
    with planted.served_index(tmp_path / "index", yanked=["3.0.dev20260104"]) as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/empty")
        result = kit.bisect("slow.py", "toy==3.0.dev20260101", "toy==3.0.dev20260108", index=url, proof=False)
    found = result.bisect
    assert (found.first_bad, found.skipped, found.confirmed) == ("3.0.dev20260106", ["3.0.dev20260104"], True)
    assert list(found.commits.values()) == ["5" * 40, "6" * 40]
    assert result.main[-1].suspects[0].name == "run"
    assert 0.7 < found.share < 1.3


def test_one_pair_places_a_release_that_is_far_beyond_the_midpoint(house):
    crawling = planted.FAST.replace("0.004", "0.4")
    history(house, planted.FAST, crawling, crawling)
    result = kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False)
    assert (result.bisect.first_bad, result.bisect.confirmed, result.bisect.points[1].certain) == ("5.1", True, True)
    assert [len(each.pairs) for each in result.having("probe")] == [1]


def test_a_crash_that_hides_the_answer_gives_a_range(house):
    history(house, planted.FAST, "import os; os.abort()", planted.SLOW)
    result = kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False)
    assert (result.bisect.last_good, result.bisect.hidden, result.bisect.first_bad) == ("5.0", ["5.1"], "5.2")
    assert "began after toy 5.0 and by 5.2" in str(result)


@pytest.mark.parametrize("kind", ["memory", "timeout"])
def test_running_out_of_memory_or_time_is_bad(house, hang, kind):
    fault = "raise MemoryError" if kind == "memory" else hang("timeout")
    history(house, planted.FAST, f"def run():\n    {fault}", planted.SLOW)
    found = kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False).bisect
    assert (found.first_bad, found.skipped, found.confirmed) == ("5.1", [], True)


def test_a_slow_release_before_one_that_times_out_is_the_first_bad(house, hang):
    history(house, planted.FAST, planted.SLOW, f"def run():\n    {hang('timeout')}")
    assert kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False).bisect.first_bad == "5.1"


@pytest.mark.parametrize("ends", [("toy==5.2", "toy==5.0"), ("toy==5.0", "toy==5.2")])
def test_the_fix_is_found_from_either_end(house, ends):
    history(house, planted.SLOW, planted.FAST, planted.FAST)
    assert "fixed in toy 5.1" in str(kit.bisect("slow.py", *ends, explain=False))


def test_on_memory(house):
    history(house, *(f"def run():\n    return len(b'x' * ({size} << 20))" for size in (1, 1, 80)))
    assert (
        kit.bisect("slow.py", "toy==5.0", "toy==5.2", metric="host_memory", once=True, explain=False).bisect.first_bad
        == "5.2"
    )


def test_ends_that_do_not_differ_stop_the_search(house):
    result = kit.bisect("slow.py", "toy==1.0", "toy==1.1", margin="50%")
    assert (result.bisect.first_bad, len(result.comparisons)) == (None, 1)


@pytest.mark.parametrize("output", ["[]", "None"])
def test_a_release_that_skips_the_work_is_not_the_last_good_one(house, output):
    history(house, planted.FAST, f"def run():\n    return {output}", planted.SLOW)
    result = kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False)
    assert (result.bisect.last_good, result.bisect.hidden) == ("5.0", ["5.1"])
    assert result.main[-1].ratio < 10


def test_a_real_gain_on_the_way_does_not_inflate_the_headline(house):
    history(house, planted.FAST, "def run():\n    return [1, 2, 3]", planted.SLOW)
    printed = str(kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False))
    assert "slower than toy 5.0." in printed.partition("\n")[0]
    assert "larger than the one between the ends" in printed


def test_a_probe_that_the_budget_cut_short_is_not_recorded_as_certain(house, monkeypatch, tmp_path):
    def spent(scheduler, really=Scheduler.spent.fget):
        is_probed = scheduler.pool.step.role == "probe" and scheduler.runners[0].samples.pairs
        return really(scheduler) + (10_000 if is_probed else 0)

    # It lies at the midpoint, the ends scatter from process to process, and its first pair uses up the budget.
    monkeypatch.setattr(Scheduler, "spent", property(spent))
    halfway = planted.FAST.replace("0.004", "0.004 * 5**0.5")
    scattered = f"""{planted.SLOW.replace("* 5", "* 5 * luck()")}
    @__import__("functools").cache
    def luck():
        with open("{tmp_path}/.processes", "a") as count:
            count.write(".")
            return 0.9 + 0.2 * (count.tell() * 0.618 % 1)
    """
    history(house, planted.FAST, halfway, scattered)
    found = kit.bisect("slow.py", "toy==5.0", "toy==5.2", explain=False).bisect
    assert [point.certain for point in found.points] == [True, False, True]
    assert "The budget ended before 5.1 could be placed" in found.note


@pytest.mark.heavy
def test_a_search_goes_on_inside_a_merge_and_records_commits(tmp_path):
    folder = tmp_path / "toy"
    [first] = planted.repository(folder, 1, first_slow=9)
    planted.git(folder, "checkout", "-qb", "topic")
    inside = []
    for number, source in enumerate((planted.FAST, planted.SLOW, planted.SLOW)):
        (folder / "toy.py").write_text(f"# topic {number}\n" + textwrap.dedent(source))
        planted.git(folder, "commit", "-qam", f"Topic {number}")
        inside.append(planted.git(folder, "rev-parse", "HEAD"))
    planted.git(folder, "checkout", "-qb", "trunk", first)
    planted.git(folder, "merge", "-q", "--no-ff", "topic", "-m", "Merge")
    result = kit.bisect(write("slow.py", planted.WORKLOAD), f"./toy@{first}", "./toy@trunk", explain=False)
    assert (result.bisect.last_good, result.bisect.first_bad) == tuple(inside[:2])
    assert planted.git(folder, "rev-parse", "trunk") in json.dumps(
        [each.commits for each in result.environments.values()]
    )


class StopsAtTheFirstPair(progress.Observer):
    def measured(self, *_):
        self.stop.set()


def test_a_search_that_is_stopped_at_its_ends_says_that_it_did_not_finish(house):
    with progress.observed_by(StopsAtTheFirstPair()), pytest.raises(KeyboardInterrupt):
        kit.bisect("slow.py", "toy==1.0", "toy==2.0", out="out")
    assert answer(kit.load("out"), "Since when") == "The search did not finish."
