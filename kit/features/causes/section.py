"""Why, in words that match the evidence: only what was undone and measured again is called the cause."""

import math
from pathlib import Path

from kit.base.figures import METRIC_NAMES, clipped, count, interval, listed, opening, span, times
from kit.model.comparison import Comparison
from kit.model.findings import Change, Flame, Proof
from kit.model.result import Result
from kit.model.section import Table
from kit.report.answers.actions import MAX_NAMED_CHANGES
from kit.report.answers.deciding import Answers
from kit.report.comment import as_text, code_block
from kit.report.rendering import render
from kit.report.view import MAX_DETAILED, SectionWriter, View
from kit.report.wording.naming import side_name

TEMPLATE = Path(__file__).with_name("section.html")


class CauseSection(SectionWriter):
    names = ("cause",)
    file_names = ("fix.patch", "operator_alone.py")

    def answers(self, answers: Answers) -> dict[str, str]:
        return {"Why": cause(answers.scope, answers.explained)} if answers.explained else {}

    def html(self, view: View, name: str) -> str:
        explained = [row for row in view.main if row.comparison.explanation][:MAX_DETAILED]
        helpers = {"why": cause, "attempts": attempts, "flame_shade": _flame_shade}
        return render(TEMPLATE, view=view, explained=explained, **helpers) if explained else ""

    def comment(self, view: View, room: int) -> str:
        """GitHub fails on uploads of .patch files, so the comment holds the patch. Part of one would be of no use."""
        if view.focus is None:
            return ""
        proof, suspects, crowd = view.focus.proof, view.focus.suspects, view.focus.oversubscription
        if proof and proof.status in ("proven", "partial"):
            is_own = any(view.result.environments[key].project for key in view.focus.environments.values())
            whole = (
                f"This patch undoes the change. It applies with `{'git apply' if is_own else 'patch -p1'}`:\n\n"
                + code_block(proof.patch.removesuffix("\n"), "diff", most=None)
            )
            too_long = "The patch is too long for a comment. Download fix.patch from the report."
            return proof.patch and (whole if len(whole) <= room else too_long)
        if not suspects or (crowd and crowd.is_cause):
            return ""
        first = f"First suspect: {as_text(suspects[0].name)} in {as_text(suspects[0].file)}"
        with_diff = f"{first}\n\n{code_block(suspects[0].diff, 'diff')}"
        return with_diff if suspects[0].diff and len(with_diff) <= room else first

    def files(self, answers: Answers) -> dict[str, str]:
        focus = answers.focus
        patch = {"fix.patch": focus.proof.patch} if focus and focus.proof and focus.proof.patch else {}
        return patch | ({"operator_alone.py": focus.operator.source} if focus and focus.operator else {})

    def unpublished_files(self, result: Result) -> dict[str, str]:
        patches = [c.proof.patch for c in result.main if c.proof and c.proof.withheld and c.proof.patch]
        return {"fix.patch": patches[-1]} if patches else {}


def cause(result: Result, comparison: Comparison) -> str:
    explanation, proof = comparison.explanation, comparison.proof
    if proof and proof.status in ("proven", "partial"):
        return " ".join(filter(None, [_shown(result, comparison, proof), *_how(comparison, proof)]))
    profile = " ".join([explanation.summary, *explanation.differences[:3]]) if explanation else ""
    if proof or comparison.suspects:
        profile = f"Not proven. {profile} {_not_shown(proof)}".strip()
    crowd = comparison.oversubscription
    # One process with a few idle helper threads is only worth a word if they turned out to matter.
    if crowd is None or (crowd.ranks == 1 and crowd.is_cause is False):
        return profile
    capped = next(c for c in result.comparisons if c.key == crowd.capped and c.cell == comparison.cell)
    load = f"{count(crowd.ranks, 'rank')} × {crowd.threads} threads share {count(crowd.cores, 'core')}"
    limit, setting = (
        f"With both sides limited to {count(crowd.cap, 'thread')} a process",
        f"OMP_NUM_THREADS={crowd.cap}",
    )
    trial = f"{limit}, the ratio is {times(capped.ratio)} ({span(capped.deciding)})"
    if crowd.is_cause:
        # A remedy with the same setting has the figure for it, which is against the baseline as it is.
        is_remedy = any(step.role == "remedy" and setting in step.candidate.spec.split() for step in result.plan.steps)
        outcome = f"{limit}, the slowdown goes." if is_remedy else f"{trial}, so the slowdown goes. Set {setting}."
        return f"Thread oversubscription: {load}. {outcome}"
    verdict = "so that is not the whole cause" if crowd.is_cause is False else "which settles nothing"
    return f"{profile} Also, {load}. {trial}, {verdict}.".strip()


def _how(comparison: Comparison, proof: Proof) -> list[str]:
    """A change on the costly path is explained by what it calls. One that acts from afar, by what it makes differ."""
    if not (comparison.explanation and proof.has_patch):
        return []
    is_on_path = len(proof.changes) <= MAX_NAMED_CHANGES and any(
        suspect.name in proof.undone for suspect in comparison.suspects
    )
    return [comparison.explanation.inner] if is_on_path else comparison.explanation.differences[:2]


def _shown(result: Result, comparison: Comparison, proof: Proof) -> str:
    # Old code may need an old build only in order to run.
    needed = [one for one in proof.changes if one.compiled and not all(other.compiled for other in proof.changes)]
    changes = [change for change in proof.changes if change not in needed]
    causes, undoing = _cause_and_undoing(changes, is_one_change=not proof.either)
    if needed:
        causes += f", or else in the compiled code of {listed([change.name for change in needed])}"
        undoing += ", with the old build of that code,"
    harm = "slowdown" if comparison.deciding.unit == "s" else "rise"
    good = side_name(result, comparison, "baseline")
    left = f"{times(proof.ratio)} the {METRIC_NAMES[comparison.metric]} of {good}"
    left += f" ({interval(proof.low, proof.high)})" if proof.low and proof.high else ""
    restores = " and restores the outputs" if proof.outputs == "same" and comparison.outputs == "different" else ""
    if len(proof.changes) > MAX_NAMED_CHANGES:
        is_one_file = len({change.file or change.name for change in proof.changes}) == 1
        places = listed(list(dict.fromkeys(one.file if is_one_file else one.package for one in proof.changes)))
        causes = f"among {len(proof.changes)} changes in {places}, which were not told apart"
        undoing = "undoing them all"
    if proof.status == "partial":
        effect = f"removes {proof.share:.0%} of the {harm}{restores}, which leaves {left}"
        return f"Part of the cause is {causes}. {opening(undoing)} {effect}."
    if proof.either:
        effect = f"Undoing either one removes the {harm}{restores}; the first leaves {left}"
        return f"The cause is {causes}, together. {effect}."
    return f"The cause is {causes}. {opening(undoing)} removes the {harm}{restores}: the patched code has {left}."


def _cause_and_undoing(changes: list[Change], is_one_change: bool) -> tuple[str, str]:
    """Functions of one package that must be put back together are told as one change."""
    is_code = all(change.file and not change.compiled for change in changes)
    if is_one_change and is_code and len(changes) > 1 and len({change.package for change in changes}) == 1:
        whole = changes[0].model_copy(update={"name": listed([change.name for change in changes], 5)})
        return _as_cause(whole), f"putting back their old code ({listed([_place(change) for change in changes], 5)})"
    return listed([_as_cause(change) for change in changes], 5), listed([_as_undoing(change) for change in changes], 5)


def _as_cause(change: Change) -> str:
    if change.compiled:
        return f"a change in the compiled module {change.name}"
    if change.file:
        return f"a change to {change.name}" + (f" in {change.package}" if change.package else "")
    if change.was and change.now:
        return f"the change of {change.name} from {change.was} to {change.now}"
    return f"that {change.name} is {'gone' if change.was else 'now installed'}"


def _as_undoing(change: Change) -> str:
    if change.pinned_by and change.was:
        return f"making {change.pinned_by} use {change.name} {change.was}"
    if not change.file:
        return f"installing {change.name} {change.was}" if change.was else f"removing {change.name}"
    if change.compiled:
        return "putting back its old build"
    return f"putting back {'one line' if len(change.lines) == 1 else 'its old code'} ({_place(change)})"


def _place(change: Change) -> str:
    if len(change.lines) == 1:
        return f"{change.file}:{change.lines[0]}"
    return f"{change.file}:{change.lines[0]}–{change.lines[-1]}" if change.lines else change.file


def _not_shown(proof: Proof | None) -> str:
    if proof and proof.status == "refuted":
        return f"Undoing {listed(proof.undone)} did not help."
    return proof.reason if proof else ""


def attempts(proof: Proof) -> Table:
    rows = [
        [
            listed(attempt.undone, 4) + (f"\nProves nothing, as {clipped(attempt.void, 200)}" if attempt.void else ""),
            times(attempt.ratio),
            span(attempt),
        ]
        for attempt in proof.attempts
    ]
    return Table(
        columns={"Undone in a copy": "text", "Ratio to the baseline": "figure", "Interval": "figure"}, rows=rows
    )


def _flame_shade(flame: Flame) -> str:
    ratio = flame.candidate / flame.baseline if flame.baseline else math.inf
    return "down1" if ratio < 0.8 else f"up{sum(ratio > limit for limit in (1.25, 2, 10))}".replace("up0", "none")
