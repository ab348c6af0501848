import csv
import getpass
import html
import io
import json
import platform
import re
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import pytest
import simulated
from helpers import ROOT, kit_command, publish, stored, write

import kit
from kit.api import view_of
from kit.base.files import read_text
from kit.base.privacy import Scrubber
from kit.model.comparison import Failure
from kit.model.result import Result
from kit.pipeline import store

MARKUP = '<img src="x" onerror="window.hit=1"><script>window.hit=1</script>$\\frac$ [a](b) ```'
TOKEN = "hf_" + "aB3" * 11


def opened(page, path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(path).absolute().as_uri())
    return requests


def downloaded(page, name):
    with page.expect_download() as download:
        page.click(f"a[download='{name}']")
    download.value.save_as(f"saved/{name}")
    return Path("saved", name)


def test_a_report_stands_alone(house, page):
    kit.compare("slow.py", "toy==1.0", "toy==2.0", out="out", wheelhouse="house")
    shutil.copy("out/report.html", "only.html")
    requests = opened(page, "only.html")
    assert "slower than toy 1.0" in page.inner_text("h1")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert [url for url in requests if not url.startswith("data:")] == [Path("only.html").absolute().as_uri()]
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    assert json.loads(downloaded(page, "result.json").read_text()) == stored()
    assert downloaded(page, "slow.py").read_text() == Path("slow.py").read_text()
    assert "toy==2.0" in downloaded(page, "pins-toy-2.0.txt").read_text()
    assert kit_command("report", "only.html", "--out", "again").returncode == 0
    assert Path("again/report.html").read_text() == Path("only.html").read_text()

    shutil.copy(downloaded(page, "repro.py"), ".")
    lines = page.locator("main > pre:has-text('uv run')").all_inner_texts()
    assert '# dependencies = [\n#     "toy==2.0",' in Path("repro.py").read_text()
    printed = [subprocess.run(line, shell=True, capture_output=True, text=True, check=True).stdout for line in lines]
    old, new = (float(re.match(r"median (\S+) ms", text)[1]) for text in printed)
    assert new > 2 * old
    assert Path("out/summary.md").read_text().rstrip().endswith("```")


def test_planted_markup_is_inert_and_secrets_are_gone(page, monkeypatch):
    monkeypatch.setenv("MY_SERVICE_SECRET", "hunter2hunter2")
    monkeypatch.setattr(platform, "node", lambda: "gpu-box-17")
    monkeypatch.setattr(getpass, "getuser", lambda: "a-login")
    private = [TOKEN, "hunter2hunter2", "gpu-box-17", "a-login", f"{Path.home()}/", "/home/someone", "pa55word"]
    text = f"{MARKUP} {' '.join(private[:-1])} https://me:pa55word@example.invalid/simple"
    script = write(
        "w.py",
        f"""
        # {text}
        import time

        def setup(note, fail=False):
            if fail:
                raise ValueError({text!r})
            return lambda: time.sleep(0.001)
        """,
    )
    cases = [{"note": "=1+1"}, {"note": text}, {"note": "", "fail": True}]
    result = kit.compare(script, "host", kit.Side(f"HF_TOKEN={TOKEN}", MARKUP), cases=cases, budget=3, out="out")

    requests = opened(page, "out/report.html")
    assert page.evaluate("window.hit") is None
    assert (page.locator("img[src=x]").count(), page.locator("script").count()) == (0, 1)
    assert MARKUP in page.inner_text("h1")
    assert sum(not url.startswith("data:") for url in requests) == 1
    carried = [downloaded(page, link.get_attribute("download")) for link in page.locator("a[download]").all()]
    published = [path.read_text() for path in (*Path("out").iterdir(), *carried)]
    for content in (*published, json.dumps(result._repr_mimebundle_())):
        assert [secret for secret in private if secret in html.unescape(content)] == []
    prose = re.sub(r"(?s)(`{3,})\w+\n.*?\n\1\n", "", Path("out/summary.md").read_text())
    # What is left of these is the kit's own markup.
    prose = re.sub(r"</?(details|summary)>|`(repro\.py|budget(=\d+)?)`", "", prose)
    assert not re.search(r"<|(?<!\\)[\[$`]", prose)
    assert next(csv.DictReader(io.StringIO(Path("out/results.csv").read_text())))["note"] == "'=1+1"


@pytest.mark.parametrize(
    "code",
    ["tokenizer = load('bert-base-123')", "pad_token='<|endoftext|>'", "MAX_NEW_TOKENS=128", "sorted(x, key=len)"],
)
def test_ordinary_code_is_not_scrubbed(code):
    assert Scrubber().text(code) == code


@pytest.mark.slow
def test_two_thousand_rows_stay_usable(page, tmp_path):
    result = simulated.result(
        [{"model": f"m{n // 10}", "optimizer": f"o{n % 10}", "flags": "default"} for n in range(2000)]
    )
    result.comparisons[1].failure = Failure(kind="unsupported", cause="no such kernel")
    result.comparisons[1].verdict = "failed"
    publish(result, tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 2 << 20
    assert len((tmp_path / "summary.md").read_text()) < 32767
    assert kit.load("report.html").model_dump() == kit.load(".").model_dump()
    assert json.loads(Path("metrics-baseline.json").read_text())["metrics"]["m0, o0, cpu, default"] > 0
    assert len(result.to_dataframe().query("metric == 'time'")) == 2000
    opened(page, "report.html")
    assert "regressed" in page.inner_text("#comparisons tbody tr")
    page.fill("input[data-filters=comparisons]", "m17, regressed")
    assert page.locator("#comparisons tbody tr:visible").count() == 1


@pytest.mark.parametrize(
    ("text", "message"), [("[]", "not a result"), ('{"format": 99}', "Upgrade"), ("{", "not JSON")]
)
def test_other_files_are_refused(text, message):
    with pytest.raises(kit.InputError, match=message):
        kit.load(write("result.json", text))


@pytest.mark.heavy
@pytest.mark.parametrize("path", sorted((ROOT / "outputs/examples").glob("*.html")), ids=lambda path: path.stem)
def test_results_stored_by_earlier_runs_open_whole(path):
    from kit.report.downloads import embedded_result

    def contained(old, new):
        if isinstance(old, dict):
            return all(key in new and contained(value, new[key]) for key, value in old.items())
        return len(old) == len(new) and all(map(contained, old, new)) if isinstance(old, list) else old == new

    result = kit.load(path)
    assert contained(embedded_result(path.read_text()), result.model_dump(mode="json"))
    assert publish(result, Path()).complete


@pytest.mark.heavy
def test_an_unsupported_case_does_not_fail_a_sweep():
    def partly(n: int):
        if n:
            raise NotImplementedError("not here")
        return list

    result = kit.compare(partly, "host", "host", cases=[{"n": 1}, {"n": 0}], budget=1, check=True)
    assert result.verdict != "failed"
    assert "Baseline: Python" in (result.folder / "summary.md").read_text()


def test_a_case_in_doubt_has_the_name_of_its_row():
    result = simulated.result([{"optimizer": name, "flags": flags} for name in ("Adam", "SGD") for flags in "ab"])
    for comparison in result.main[2:]:
        comparison.alerts, comparison.doubts = ["It is odd. Try this."], ["unaudited", "skipped work"]
    assert view_of(result).headline.endswith("doubt about SGD, a and SGD, b. A side may not have done the work.")
    assert "It is odd. Try this." in repr(result)


@pytest.mark.heavy
def test_a_failed_baseline_is_not_blamed_on_the_candidates():
    result = kit.compare(write("w.py", "import os\nos.environ['NEW']\nwork = list"), "OLD=1", "NEW=1", "NEW=2")
    assert "the baseline, OLD=1, could not be run" in str(result)
    assert "NEW=2: the baseline failed" in (result.folder / "summary.md").read_text()


def test_a_user_name_inside_code_leaves_it_parsing(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "adam")
    assert Scrubber().text("def adam_step(): adam = 1") == "def USERNAME_step(): USERNAME = 1"


def test_a_traceback_does_not_name_the_temporary_folder():
    def broken():
        raise ValueError("no")

    [comparison] = kit.compare(broken, "host", "host").comparisons
    assert 'File "<scratch>/workload/' in comparison.failure.log


@pytest.mark.heavy
def test_a_report_walks_the_cases_no_more_often_when_there_are_more(monkeypatch):
    result = kit.compare(write("w.py", "work = list"), "host", "host", budget=0.1)
    [measured], having, walks = result.main, Result.having, []
    monkeypatch.setattr(Result, "having", lambda self, role: walks.append(len(self.comparisons)) or having(self, role))
    for count in (30, 90):
        cases = tuple({"model": f"m{n}", "test": "eval"} for n in range(count))
        result.plan.steps[0] = result.plan.steps[0].model_copy(update={"cases": cases})
        result.comparisons = [measured.model_copy(update={"case": case}) for case in cases]
        publish(result, Path())
    assert walks.count(90) == walks.count(30) > 0


def test_reading_a_small_result_takes_little_memory():
    path = write("result.json", "{}")
    tracemalloc.start()
    text, peak = read_text(Path(path), store.MAX_RESULT_BYTES), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text == "{}"
    assert peak < 1 << 20


@pytest.mark.heavy
def test_no_note_is_dropped():
    result = kit.compare(write("w.py", "work = list"), "host", "host", budget=0.1)
    result.notes = [f"Not read: line {n}." for n in range(60)]
    publish(result, result.folder)
    shown = (result.folder / "report.html").read_text()
    assert all(note in shown for note in result.notes)
