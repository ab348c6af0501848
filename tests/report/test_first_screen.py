"""What a report's first screen and its comment say, on constructed results."""

import base64
import gzip
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import simulated
from helpers import ROOT, answer, publish

import kit
from kit.api import view_of
from kit.base.figures import amount
from kit.features.fixes.follow_up import FixFollowUp
from kit.model.comparison import Comparison, Metric
from kit.model.findings import Newest
from kit.model.frontend import Frontend
from kit.model.remark import Remark
from kit.model.result import CellRecord, Environment, ProjectRecord
from kit.model.side import Side
from kit.model.workload import Workload
from kit.report import pages
from kit.report.comment import markdown
from kit.report.rows import Row
from kit.report.wording import status_lines

SAME, SLOW = ("unchanged", 0.98, 1.02), ("regressed", 4.8, 5.2)
PAIR = simulated.pair(random.Random(0), 1)


def figures(verdict, low, high=None):
    """Without `high`, it is one pair with no interval."""
    ratio = (low * high) ** 0.5 if high else low
    bounds = {"low": low, "high": high, "pairs": 4} if high else {"pairs": 1}
    return Metric(verdict=verdict, ratio=ratio, baseline=0.01, candidate=0.01 * ratio, **bounds)


def releases(found, **changes):
    """Return a result for toy 1.0 against each of these releases."""
    result = simulated.result([{}])
    [step], result.comparisons = result.plan.steps, []
    result.plan.steps = [step.model_copy(update={"candidate": Side(f"toy=={version}")}) for version in found]
    for version in ("1.0", *found):
        result.environments[version] = Environment(
            kind="built", python="3.11", packages={"toy": version}, named=["toy"]
        )
    for number, (version, estimate) in enumerate(found.items()):
        own = {"baseline": "toy==1.0", "candidate": f"toy=={version}", "verdict": estimate[0], "step": number}
        own |= {"environments": {"baseline": "1.0", "candidate": version}, "metrics": {"time": figures(*estimate)}}
        result.comparisons.append(Comparison(**own | changes, pairs=[PAIR], method="forked", done=True))
    for finding in FixFollowUp().conclude(result):
        finding.add()
    return result


def twelve():
    slower = {f"2.{n}": ("regressed", 4.8 + n / 10, 5.2 + n / 10) for n in range(10)}
    return releases({"1.1": SAME, "1.2": SAME} | slower)


def disturbed():
    return releases({"2.0": SLOW, "3.0": ("inconclusive", 2.3)}, load=1.8)


def sided(baseline, candidate):
    result = releases({"2.0": SLOW}, baseline=baseline, candidate=candidate)
    result.plan.steps[0] = result.plan.steps[0].model_copy(
        update={"baseline": Side(baseline), "candidate": Side(candidate)}
    )
    return result


def test_over_many_releases_the_headline_is_the_step():
    result = twelve()
    assert view_of(result).headline == (
        "The regression appears in toy 2.0, which is 5.0× slower than 1.0. It is still there in 2.9."
    )
    assert "toy 2.0 is the first bad one, and 1.2 the last good one" in answer(result, "Since when")
    assert answer(result, "How large").startswith("toy 2.0: ")
    assert answer(result, "Is it fixed").count("×") == 2
    assert "bisection" not in str(result)


def test_a_small_early_rise_does_not_hide_the_large_one():
    result = releases({"1.1": ("regressed", 1.1, 1.2), "2.0": SLOW, "3.0": SAME, "4.0": ("regressed", 2, 2.2)})
    assert view_of(result).headline == (
        "The largest rise comes with toy 2.0, which is 5.0× slower than 1.0. "
        "It is fixed in 3.0, but 4.0 regressed again."
    )
    assert "toy 1.1 is the first bad one, and 1.0 the last good one" in answer(result, "Since when")


def test_a_fixed_release_has_one_status_and_its_own_figure():
    result = releases({"2.0": SLOW, "3.0": ("inconclusive", 0.85, 1.17)})
    assert answer(result, "Is it fixed") == "Yes: toy 3.0 is back at 1.00× the time of 1.0 (0.85–1.17×)."
    for text in (str(result), markdown(view_of(result)), pages.fragment(view_of(result), ["verdict"])):
        assert "inconclusive" not in text


def test_a_regression_with_no_later_release_says_that_none_was_measured():
    result = releases({"2.0": SLOW})
    assert answer(result, "Is it fixed") == "Unknown: no later release was measured."
    result.complete = False
    assert "Is it fixed" not in str(result)


def test_a_slower_older_release_is_fixed_by_the_baseline():
    result = releases({"0.9": SLOW})
    assert answer(result, "Is it fixed") == "Yes: the good side, toy 1.0, is the newer release."
    assert answer(result, "What to do").startswith("Upgrade to toy 1.0.")


def test_an_undecided_release_from_before_the_baseline_holds_nothing_up():
    result = releases({"0.9": ("inconclusive", 0.9, 1.2), "2.0": SLOW})
    assert answer(result, "What to do").endswith("Post the comment, and attach the report.")


@pytest.mark.parametrize(
    ("fields", "subject"),
    [
        ({"form": "work", "source": "keys = []\ndef work():\n    return sorted(keys)\n"}, "w.py: sorted(keys)"),
        ({"form": "work", "source": "def work():\n    keys = []\n    return sorted(keys)\n"}, "w.py"),
        ({"form": "lines", "source": "keys = []\nkeys.sort()\n", "lines": (2, 2)}, "w.py: keys.sort()"),
        ({"form": "script", "source": "run()\n", "command": "python -m train"}, "python -m train"),
    ],
)
def test_a_report_with_no_title_says_what_ran(fields, subject):
    result = releases({"2.0": SLOW})
    result.plan.steps[0] = result.plan.steps[0].model_copy(update={"workload": Workload(name="w.py", **fields)})
    assert f'<span class="faint">{subject}</span>' in pages.fragment(view_of(result), ["verdict"])


def test_a_remedy_is_recommended_with_the_alert_about_it():
    result = releases({"2.0": SLOW, "3.0": ("inconclusive", 0.4, 0.6)}, outputs="same")
    remedy, alert = result.comparisons[1], "The candidate printed a traceback."
    remedy.role, remedy.withheld, remedy.alerts = "remedy", "improved", [alert]
    assert answer(result, "What to do").endswith(f"with the same outputs. That is not confirmed. {alert}")
    assert view_of(result).sections["remedies"][0].remarks == [f"toy==3.0: {alert}"]


def test_heavier_imports_are_stated_and_hide_no_slower_case():
    result = simulated.result([{"size": n} for n in range(12)])
    heavier = Metric(verdict="regressed", ratio=1.3, low=1.2, high=1.4, baseline=300, candidate=390, unit="MiB")
    for number, case in enumerate(result.comparisons):
        time = figures(*(SAME if number else SLOW))
        case.metrics, case.verdict, case.metric = {"time": time, "import_memory": heavier}, time.verdict, "time"
    assert answer(result, "Across cases").startswith(
        "Memory after the imports rose in all 12 cases, typically to 1.30×"
    )
    assert answer(result, "What to do").startswith("Report the 1 case that regressed. A rise in nearly every case")


def test_one_disturbed_pair_is_neither_plotted_nor_to_be_posted():
    result = disturbed()
    view = view_of(result)
    svg = base64.b64decode(view.plot(view.main).wide.partition(",")[2]).decode()
    assert ("2.3×" in svg, "too few pairs to tell" in svg) == (False, True)
    assert "Before you post this, get an answer for toy 3.0. Stop the other programs" in answer(result, "What to do")
    assert "Post the comment" not in str(result)
    assert re.match("Take care: the machine was busy and too few pairs .* A pair is ", answer(result, "Trust"))


@pytest.mark.parametrize(("changes", "is_faster"), [({}, True), ({"seems_worse": ["host_memory"]}, False)])
def test_an_interval_below_one_is_called_faster_unless_something_speaks_against_it(changes, is_faster):
    view = view_of(releases({"2.0": ("inconclusive", 0.92, 0.98)}, **changes))
    assert ("5% faster than toy 1.0" in view.headline) == is_faster
    assert view.main[0].state == ("seems faster" if is_faster else "inconclusive")


def test_a_newest_release_that_looks_fixed_is_not_answered_with_a_pin():
    result = releases({"2.0": SLOW}, newest=Newest(package="toy", version="3.0", ratio=0.95))
    assert answer(result, "Is it fixed").startswith("It looks so, but is not confirmed: ")
    assert answer(result, "What to do").startswith("Try toy 3.0")
    assert "Until it is fixed" not in str(result)


def test_sides_are_named_by_what_was_measured_and_get_advice_that_fits():
    assert view_of(sided("toy==1.0", "toy")).headline.startswith("toy 2.0 is ")
    own = sided(".@HEAD", ".")
    for key, commit in (("1.0", "abc"), ("2.0", "abc+changes")):
        own.environments[key].project = ProjectRecord(commit=commit)
    assert view_of(own).headline == "the working tree is 5.0× slower than commit HEAD at abc."
    settings = sided("A=1", "A=2")
    settings.main[0].environments["candidate"] = "1.0"
    assert "keep the baseline's settings" in answer(settings, "What to do")
    assert "Post" not in str(own) + str(settings)


def test_a_sweep_over_sizes_keeps_their_order_and_its_progress_names_them():
    result = simulated.result([{"size": 2**n} for n in range(12)])
    assert [row.name for row in view_of(result).main] == [f"size={2**n}" for n in range(12)]
    assert "[size=8]" in status_lines.about_comparison(result.main[3])


def test_advice_to_the_reporter_stays_in_the_terminal():
    result = releases({"2.0": SLOW}, outputs="different")
    result.main[0].warn([Remark(finding="The CPU was hot.", advice="Let it cool.")])
    assert re.search("Post the comment.*Let it cool", str(result), re.DOTALL)
    for text in (markdown(view_of(result)), pages.page(view_of(result))):
        assert "slower than toy 1.0. The outputs changed too." in text
        assert "The CPU was hot." in text
        assert "pin toy==1.0" in text
        assert not re.search("Post the comment|Let it cool|bisection", text)


def test_the_script_in_the_comment_runs_by_itself():
    source = "import sys\ndef setup():\n    print('```set up', file=sys.stderr)\n    return list\n"
    result = simulated.result([{}], source=source)
    step = result.plan.steps[0]
    result.plan.steps[0] = step.model_copy(update={"settings": step.settings.model_copy(update={"once": True})})
    comment = markdown(view_of(result))
    Path("repro.py").write_text(re.search(r"(?s)\n````python\n(.*?)\n````\n", comment)[1])
    done = subprocess.run([sys.executable, "repro.py"], capture_output=True, text=True)
    assert (done.stdout[:7], done.stderr) == ("median ", "```set up\n")
    assert len(re.findall(r"(?m)^uv run .* python repro.py$", comment)) == 2


def test_only_the_kits_own_backticks_mark_code():
    result = releases({"2.0": SLOW}, candidate="my `<b>` side", warnings=["On my `<b>` side, `x<y` is odd."])
    result.plan.front = Frontend("python")
    assert r"On my \`&lt;b&gt;\` side, `x<y` is odd." in markdown(view_of(result))
    assert "On my `&lt;b&gt;` side, <code>x&lt;y</code> is odd." in pages.page(view_of(result))


def test_a_matrix_report_links_to_nothing_outside_itself():
    result = releases({"2.0": SLOW})
    result.cells = [CellRecord(name="one", parameters={}, folder="cells/01-one", machine=result.machine)]
    page = pages.page(view_of(result))
    assert "cells/01-one" in page
    assert set(re.findall(r'href="(.{5})', page)) == {"data:"}


def test_the_method_says_each_thing_once():
    result = releases({"2.0": SLOW, "3.0": SAME})
    result.main[1].pairs = [PAIR.model_copy(update={"sliced": True})]
    assert dict(view_of(result).facts())["Method"].count("short turns") == 1
    assert "In 1 of 2 comparisons, long calls were paused" in dict(view_of(result).facts())["Method"]


@pytest.mark.parametrize(("later", "advice"), [(SAME, "Keep the change that fixed it."), (SLOW, "A bisection")])
def test_a_project_that_is_fixed_is_not_told_to_look_further(later, advice):
    result = releases({"2.0": SLOW, "3.0": later})
    for version, environment in result.environments.items():
        environment.project = ProjectRecord(commit=version)
    assert answer(result, "What to do").startswith(advice)


def test_a_warning_about_several_cases_says_whose_figures_it_has():
    result = simulated.result([{"size": n} for n in range(3)])
    for case, share in zip(result.comparisons, (20, 70), strict=False):
        case.warnings = [f"Other programs took {share}% of a core.", "The calls are very short."]
    own, shared = view_of(result).warnings[:2]
    assert own.endswith("and 1 other case: Other programs took 20% of a core. These figures are of “size=0”.")
    assert shared.endswith("and 1 other case: The calls are very short.")


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "metric"), [("optimizers-1678", "import_memory"), ("models-1666", "cmem")])
def test_a_triage_states_what_its_rows_show(name, metric):
    result = kit.load(ROOT / f"outputs/examples/triage-{name}.html")
    view = view_of(result)
    rows = [c.metrics[metric] for c in result.main if metric in c.metrics and c.metrics[metric].ratio]
    risen, regressed = sum(row.ratio > 1 for row in rows), sum(row.verdict == "regressed" for row in rows)
    assert view.headline.startswith("Nothing ran on CUDA: ")
    assert re.search(f"memory.* rose in .*{risen} .*cases", view.headline)
    assert f"a regression in {regressed}." in answer(result, "Across cases")
    assert answer(result, "Compared") == "torch 2.1.0 against torch 2.0.1."
    moved = Counter(claim.measured.verdict for claim in result.claims if claim.label in ("confirmed", "contradicted"))
    assert all(f"{number} {verdict} " in answer(result, "On the CPU") for verdict, number in moved.items())
    assert "torch 2.0.1" in dict(view.facts())["Baseline"]
    unchanged = [claim for claim in result.claims if claim.measured and claim.measured.verdict == "unchanged"]
    assert len(view.sections["sweep"][-1].plot.series["unchanged"]) == len(unchanged)


@pytest.mark.heavy
def test_a_regression_on_a_stand_in_model_says_so():
    result = kit.load(ROOT / "outputs/examples/triage-models-1666.html")
    assert "stand-in" not in answer(result, "Regressed")
    [claim] = [claim for claim in result.claims if claim.test == "test_eval[resnet50-cuda-eager]_cmem"]
    claim.measured = figures(*SLOW)
    assert "1 of these ran on the kit's stand-in" in answer(result, "Regressed")


@pytest.mark.heavy
def test_the_ranks_plot_and_table_have_the_same_figures():
    packed = ROOT / "tests/released/77e7baf/results/qwen_processor/result.json.gz"
    Path("result.json").write_bytes(gzip.decompress(packed.read_bytes()))
    result = kit.load("result.json")
    curve, share = view_of(result).sections["ranks"]
    plotted = {amount(seconds, "s") for series in curve.plot.series.values() for _, seconds in series}
    assert {row[2] for row in curve.table.rows} == plotted
    assert "train=True" in share.text
    assert answer(result, "What changed").startswith("Qwen2VLImageProcessorFast became the default")
    assert "×" not in answer(result, "Why").partition("cores")[2]


@pytest.mark.heavy
def test_no_label_is_clipped_in_the_plot(page):
    names = ["OMP_NUM_THREADS=1", "W" * 70, "a long label of many words that has to be wrapped on a phone"]
    view = view_of(releases({"2.0": SLOW}))
    picture = view.plot([Row(name, view.focus) for name in names])
    for uri in (picture.wide, picture.narrow):
        page.goto(uri)
        edges = "[...document.querySelectorAll('text')].map(text => text.getBBox()).map(b => [b.x, b.x + b.width])"
        width = page.evaluate("document.documentElement.viewBox.baseVal.width")
        assert [edge for edge in page.evaluate(edges) if edge[0] < 0 or edge[1] > width] == []


@pytest.mark.heavy
def test_the_filters_example_matches_and_its_text_survives_going_back(page):
    publish(simulated.result([{"model": f"net{n}"} for n in range(30)]), Path())
    page.goto(Path("report.html").absolute().as_uri())
    page.fill("input", page.get_attribute("input", "placeholder").partition(": ")[2])
    shown = page.locator("#comparisons tbody tr:visible").count()
    page.goto("about:blank")
    page.go_back()
    assert 0 < page.locator("#comparisons tbody tr:visible").count() == shown < 30


def test_a_fixed_row_shows_the_figure_that_is_fixed():
    result = releases({"2.0": SLOW, "2.1": SAME})
    fix = result.main[1]
    fix.metrics["first_call"] = figures("inconclusive", 0.91, 1.34)
    fix.metric, fix.verdict, fix.judged = "first_call", "inconclusive", ["time", "first_call"]
    row = view_of(result).rows()[1]
    assert (row.name, row.state, row.metric) == ("toy 2.1", "fixed", fix.metrics["time"])


def test_no_budget_of_many_hours_is_advised():
    def advice(seconds):
        result = releases({"2.0": ("inconclusive", 0.93, 1.31)}, budget_to_settle=seconds, horizon=20)
        return answer(result, "What to do")

    assert "would probably settle it" in advice(600)
    assert "may take very long" in advice(22290)
