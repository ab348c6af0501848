"""Results that earlier releases stored open whole. `released/record.py` recorded them."""

import csv
import datetime
import gzip
import html
import json
import re
from pathlib import Path

import pytest
from helpers import ROOT, kit_here, stored

import kit
from kit.api import view_of
from kit.report.pages import page as page_of

RESULTS = ROOT / "tests/released/d4dc2a6/results"
VERDICTS = {
    "comparison": "regressed",
    "failed": "failed",
    "bisection": "regressed",
    "sweep": "regressed",
    "matrix": "regressed",
    "interrupted": "inconclusive",
    "qwen_processor": "regressed",
    "triage": "regressed",
}


def released(name):
    return gzip.decompress((RESULTS / f"{name}.gz").read_bytes())


def unpack(name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(released(name))
    return name


def as_released(run):
    return json.loads(released(f"{run}/result.json"))


def differences(old, new, where="result"):
    """Return the places where `new` has lost or changed something of `old`. New fields are allowed."""
    if isinstance(old, dict):
        fields = new if isinstance(new, dict) else {name: getattr(new, name) for name in old if hasattr(new, name)}
        lost = [f"{where}.{name} is gone" for name in old if name not in fields]
        kept = [name for name in old if name in fields]
        return lost + [each for name in kept for each in differences(old[name], fields[name], f"{where}.{name}")]
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return [each for n in range(len(old)) for each in differences(old[n], new[n], f"{where}[{n}]")]
    if isinstance(new, datetime.date):
        new = new.isoformat()
    return [] if old == new else [f"{where} was {old!r:.80} and is {new!r:.80}"]


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup.replace("<wbr>", ""))).split())


def as_shown(label):
    """Return a pattern for a side's label, in which a report may put a space for ==."""
    return re.escape(label).replace("==", "(?:==| )")


def render(run):
    """Render a released result again, and return the text under each heading. The opening is under "verdict"."""
    done = kit_here("report", Path(unpack(f"{run}/result.json")).parent)
    assert done.returncode == 0, done.stderr
    assert stored(run) == as_released(run)
    assert Path(run, "summary.md").read_text()
    body = Path(run, "report.html").read_text().partition("<body")[2]
    opening, *rest = map(text_of, re.split(r"<h2[^>]*>|</h2>", body))
    return {"verdict": opening} | dict(zip(rest[::2], rest[1::2], strict=True))


def assert_same_table(name):
    old = list(csv.DictReader(released(name).decode().splitlines()))
    new = list(csv.DictReader(Path(name).read_text().splitlines()))
    assert old
    assert differences(old, new, name) == []


@pytest.mark.parametrize("run", [*VERDICTS, "notebook", "comparison/report.html", "executed.ipynb"])
def test_what_77e7baf_stored_is_read_unchanged_and_renders(run):
    def unpacked(name):
        return gzip.decompress((ROOT / f"tests/released/77e7baf/results/{name}.gz").read_bytes())

    file = run if "." in run else f"{run}/result.json"
    Path(Path(file).name).write_bytes(unpacked(file))
    result = kit.load(Path(file).name)
    folder = "notebook" if run == "executed.ipynb" else run.partition("/")[0]
    assert differences(json.loads(unpacked(f"{folder}/result.json")), result) == []
    assert result.verdict == VERDICTS.get(folder, "regressed")
    assert "<h1>" in page_of(view_of(result))


@pytest.mark.parametrize(("run", "verdict"), VERDICTS.items())
def test_every_stored_field_is_read_unchanged(run, verdict):
    unpack(f"{run}/result.json")
    result = kit.load(run)
    assert differences(as_released(run), result) == []
    assert (result.verdict, result.folder) == (verdict, Path(run))
    assert set(result.to_dataframe()["candidate"]) == {each["candidate"] for each in as_released(run)["comparisons"]}


@pytest.mark.heavy
@pytest.mark.parametrize(("file", "run"), [("comparison/report.html", "comparison"), ("executed.ipynb", "notebook")])
def test_a_report_and_an_executed_notebook_hold_their_whole_result(file, run):
    assert differences(as_released(run), kit.load(unpack(file))) == []
    done = kit_here("report", file, "--out", "again")
    assert done.returncode == 0, done.stderr
    assert differences(as_released(run), stored("again")) == []
    assert differences(as_released(run), kit.load("again/report.html")) == []


def test_a_comparison_shows_its_verdict_cause_and_outputs():
    page = render("comparison")
    [found] = as_released("comparison")["comparisons"]
    assert "regressed" in page["verdict"]
    assert f"{found['metrics']['time']['ratio']:.1f}" in page["verdict"]
    assert found["suspects"][0]["name"] in page["Why"]
    assert "pause(0.004 * 5)" in page["Why"]
    assert found["outputs"] == "different"
    assert found["outputs_detail"] in page["Did the results change"]
    assert "toy.run()" in page["The code that ran"]
    assert "toy 1.0 2.0" in page["Packages that differ"]


def test_a_failed_side_shows_its_cause():
    page = render("failed")
    assert "failed" in page["verdict"]
    assert "ValueError: planted" in page["What could not be run"]


@pytest.mark.heavy
def test_a_bisection_shows_its_answer():
    assert {"1.1", "2.0"} <= set(re.findall(r"\d\.\d", render("bisection")["Since when"]))
    found = kit.load("bisection").bisect
    assert (found.last_good, found.first_bad) == ("1.1", "2.0")


def test_a_sweep_shows_and_exports_every_case():
    page = " ".join(render("sweep").values())
    assert "three does not apply" in page
    assert_same_table("sweep/results.csv")


def test_a_matrix_shows_every_cell():
    opening = render("matrix")["verdict"]
    for each in as_released("matrix")["comparisons"]:
        assert re.search(f"{as_shown(each['candidate'])} .{{0,5}}{each['verdict']}", opening)


@pytest.mark.heavy
def test_scaling_remedy_and_share_keep_their_sections():
    page = render("qwen_processor")
    by_role = {}
    for each in as_released("qwen_processor")["comparisons"]:
        by_role.setdefault(each["role"], []).append(each)
    assert "regressed" in page["verdict"]
    assert all(each["candidate"] in page["Remedies"] for each in by_role["remedy"])
    for each in by_role["scaling"] + by_role["main"]:
        assert re.search(f"{each['ranks']} {as_shown(each['baseline'])}", page["Ranks"])
    assert "processor(text=" in next(text for title, text in page.items() if title.startswith("Share of a whole step"))


@pytest.mark.heavy
def test_a_triage_shows_every_claim_and_writes_its_exports():
    table = render("triage")["Every claim"]
    for claim in as_released("triage")["claims"]:
        row = text_of(html.escape(f"{claim['test']} {claim['reason'][:100]}"))
        assert re.search(f"{re.escape(row)}.{{0,110}}? {claim['label']}", table), claim
    for name in ("triage/claims.csv", "triage/results.csv"):
        assert_same_table(name)
    for name in ("triage/metrics-baseline.json", "triage/metrics-candidate.json"):
        assert json.loads(Path(name).read_text()) == json.loads(released(name))


def test_an_interrupted_run_is_shown_as_partial():
    assert "partial" in render("interrupted")["verdict"].lower()


def test_an_interrupted_run_is_never_mixed_with_new_samples(house):
    text = json.dumps(as_released("interrupted"))
    Path("out").mkdir()
    Path("out/result.json").write_text(text)
    with pytest.raises(kit.InputError, match="another release of the kit"):
        kit.compare("slow.py", "toy==1.0", "toy==2.0", metric="time", explain=False, out="out")
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"result.json": text}
