"""Whoever ran the kit gets every piece of advice, and a ticket gets only the findings."""

import html
import random

import pytest
import simulated

import kit
from kit.api import view_of
from kit.base.withholding import Withheld
from kit.engine import warnings
from kit.engine.case import CaseSamples
from kit.engine.workers.failures import from_error, from_timeout
from kit.envs.prepared import SideError
from kit.envs.preparing import blaming
from kit.envs.uv import InstallError
from kit.model.remark import Remark
from kit.report import pages
from kit.report.comment import markdown
from kit.worker import process_state
from kit.worker.messages import misuse


def assert_only_the_reporter_is_advised(result, finding, advice):
    stored = kit.Result.model_validate(result.public())
    view = view_of(stored)
    ticket = markdown(view), html.unescape(pages.page(view))
    own = str(stored), html.unescape(pages.fragment(view, ["verdict", "failures"]))
    assert [finding in text for text in (*own, *ticket)] == [True] * 4
    assert [advice in text for text in (*own, *ticket)] == [True, True, False, False]


@pytest.mark.parametrize("cases", [[{}], [{"n": 1}, {"n": 2}]], ids=["one", "sweep"])
def test_an_alert_and_a_warning_each_keep_their_advice(cases):
    result, rng = simulated.result(cases), random.Random(0)
    samples = CaseSamples()
    for generation in range(6):
        pair = simulated.pair(rng, 1, generation=generation)
        pair.candidate.iterator, pair.candidate.threads = "map", 16
        samples.add(pair, "forked")
    found = result.comparisons[0] = result.comparisons[0].model_copy(update=samples.as_stored())
    found.warn(warnings.about_run(found, result.plan.steps[0], warnings.Conditions(2, 2.0, {}, 10**9)))
    assert_only_the_reporter_is_advised(result, "returns a lazy map", "Return list(...)")
    assert_only_the_reporter_is_advised(result, "so it is throttled.", "threads=2")


def test_no_sentence_of_a_finding_is_taken_for_advice():
    result = simulated.result([{}])
    result.main[0].warn([Remark(finding="It is odd. It may be wrong.", advice="Wait. Then run it again.")])
    assert result.public()["comparisons"][0]["warnings"] == ["It is odd. It may be wrong."]
    assert_only_the_reporter_is_advised(result, "It is odd. It may be wrong.", "Wait.")


def not_installed():
    with pytest.raises(SideError) as caught, blaming("candidate"):
        raise InstallError("No such Python", advice="Put it on PATH.")
    return caught.value.failure


def misused():
    return from_error(process_state.described(misuse("work is a list", "Rename it.")), "set-up")


@pytest.mark.parametrize("cases", [[{}], [{"n": 1}, {"n": 2}]], ids=["one", "sweep"])
@pytest.mark.parametrize(
    ("failure", "finding", "advice"),
    [
        (lambda: from_timeout(5, "set-up"), "No end after 5 s", "If it only needs longer"),
        (not_installed, "No such Python", "Put it on PATH"),
        (misused, "work is a list", "Rename it"),
    ],
)
def test_a_failure_keeps_its_advice_off_the_ticket(cases, failure, finding, advice):
    result = simulated.result(cases)
    result.main[0].fail(failure().model_copy(update={"log": ""}))
    assert_only_the_reporter_is_advised(result, finding, advice)


@pytest.mark.parametrize("is_of_plan", [True, False])
def test_a_note_keeps_its_advice_off_the_ticket(is_of_plan):
    result = simulated.result([{}])
    (result.plan if is_of_plan else result).notes.append(Remark(finding="It ran on the CPU.", advice="Get a build."))
    assert_only_the_reporter_is_advised(result, "It ran on the CPU.", "Get a build.")


def test_a_finding_beside_its_advice_quotes_no_local_file(monkeypatch):
    line = "connect(host='internal-database-7')"
    monkeypatch.setattr(kit.model.result.Result, "withheld", lambda _: Withheld({f"{line}\n"}, set()))
    result, remark = simulated.result([{}]), Remark(finding=f"It printed {line}.", advice="Look there.")
    result.main[0].warn([remark])
    result.notes, result.plan.notes = [remark], [remark]
    assert "internal-database-7" not in str(result.public())
    assert_only_the_reporter_is_advised(result, "It printed", "Look there.")
