"""Prove a cause by undoing it in a copy of the bad side, with as little undone as still works."""

import time
from collections.abc import Sequence

from kit.base import progress
from kit.base.figures import listed
from kit.diagnose import edits, patches
from kit.diagnose.edits import Edit
from kit.diagnose.hunks import Hunk, hunks_of, may_run, meaning, with_hunks
from kit.diagnose.leads import Lead, Leads, Unit
from kit.model.findings import Attempt, Change, Proof
from kit.runs.experiments import Experiments, Outcome, Rigour
from kit.runs.fixes import HELPS
from kit.runs.reducing import fewest

# The part of the time that is kept for measuring the final copy.
RESERVE = 0.4
# With experiments this short, a second change that the slowdown needs is also sought in the set-up.
CHEAP_SECONDS = 3.0
MAX_HUNKS, HUNK_SECONDS = 16, 45.0

Piece = Unit | Hunk


class Prover:
    def __init__(self, leads: Leads, experiments: Experiments) -> None:
        self.leads = leads
        self.editor = leads.editor
        self.experiments = experiments
        self.attempts: list[Attempt] = []
        self.refuted: list[tuple[str, str]] = []
        self._known: dict[object, Outcome] = {}

    def prove(self, leads: list[Lead]) -> Proof:
        helpful: list[Unit] = []
        for lead in leads:
            if self.attempts and not self._has_time():
                break
            units, outcome = self._climb(lead)
            if outcome.helps and not outcome.works:
                helpful = list(dict.fromkeys(helpful + units))
                units, outcome = helpful, self._try(helpful, "look")
            if outcome.works and (proof := self._finish(units)):
                return proof
            if lead.suspect and not outcome.void and outcome.status == "not fixed" and outcome.share < HELPS:
                self.refuted.append(lead.suspect)
        return (self._finish(helpful) if helpful else None) or self._unproven(leads)

    def _has_time(self) -> bool:
        return self.experiments.left > RESERVE * self.experiments.allowance

    def _climb(self, lead: Lead) -> tuple[list[Unit], Outcome]:
        for units in lead.rungs:
            # What cannot be made any smaller is measured to the end at once, which saves starting it again.
            rigour: Rigour = (
                "settle" if len(units) == 1 == len(self._pieces(units)) else "refute" if lead.suspect else "look"
            )
            outcome = self._try(units, rigour)
            is_part = len(units) < len(lead.rungs[0])
            if outcome.helps or not self._has_time() or not (outcome.void or is_part):
                break
        return units, outcome

    def _pieces(self, units: Sequence[Piece]) -> list[Piece]:
        whole = [unit for unit in units if isinstance(unit, Edit)]
        hunks = hunks_of(self.editor, self.editor.undone(whole)) if len(whole) <= MAX_HUNKS else whole
        return [*(unit for unit in units if not isinstance(unit, Edit)), *hunks]

    def _files(self, units: Sequence[Piece]) -> dict[str, str]:
        whole = [unit for unit in units if isinstance(unit, Edit)]
        return self.editor.undone(whole) | with_hunks(self.editor, [u for u in units if isinstance(u, Hunk)])

    def _try(self, units: Sequence[Piece], rigour: Rigour) -> Outcome:
        files, packages = self._files(units), sorted(unit for unit in units if isinstance(unit, str))
        key = meaning(files), *packages
        for known in ((key, "settle"), (key, "refute") if rigour == "look" else None, (key, rigour)):
            if known in self._known:
                return self._known[known]
        names = self._names(units)
        progress.status(f"Undoing {listed(names)}")
        outcome = self._known[key, rigour] = self.experiments.run(files, packages, rigour)
        figures = outcome.comparison.deciding.model_dump(include={"ratio", "low", "high", "pairs"})
        self.attempts.append(Attempt(undone=names, **figures, share=round(outcome.share, 2), void=outcome.void))
        return outcome

    def _names(self, units: Sequence[Piece]) -> list[str]:
        hunks = [unit for unit in units if isinstance(unit, Hunk)]
        whole = [unit if isinstance(unit, str) else unit.label for unit in units if not isinstance(unit, Hunk)]
        return whole + ([f"lines of {name}" for _, name in patches.touched(self.editor, hunks)] if hunks else [])

    def _reduced(self, units: Sequence[Piece]) -> list[Piece]:
        # A part need only do nearly what the whole does.
        least = min(0.8, self._try(units, "look").share - 0.15)

        def suffice(some: list[Piece]) -> bool:
            outcome = self._try(some, "look") if may_run(self.editor, self._files(some)) else None
            return outcome is not None and not outcome.void and outcome.share >= least

        few = fewest(units, suffice, self._has_time)
        # The others may be there only to let the first run, as a caller is whose arguments changed.
        likeliest = self._pieces(few[:1])
        pieces = sorted(self._pieces(few), key=lambda piece: piece not in likeliest)
        # The function is known by now, and its exact lines are not worth a long wait.
        deadline = time.monotonic() + HUNK_SECONDS
        return (
            fewest(pieces, suffice, lambda: self._has_time() and time.monotonic() < deadline)
            if len(pieces) <= MAX_HUNKS
            else pieces
        )

    def _finish(self, units: Sequence[Piece], is_first: bool = True) -> Proof | None:
        """The looks have picked this copy, so its status comes from pairs of its own."""
        pieces = self._reduced(units)
        outcome = self._try(pieces, "settle")
        if not outcome.helps:
            return None
        proof = self._proof(pieces, outcome)
        if is_first and proof.status == "proven" and (partner := self._partner(proof)):
            proof.undone += partner.undone
            proof.changes += partner.changes
            proof.either = True
        proof.attempts = self.attempts
        return proof

    def _partner(self, proof: Proof) -> Proof | None:
        """Two changes may be slow only together. Undoing either then works, and the first found is half the answer."""
        is_cheap = self.experiments.start_seconds < CHEAP_SECONDS
        every = dict.fromkeys([*self.leads.that_ran(), *(self.leads.nearby() if is_cheap else ())])
        rest: list[Unit] = [unit for unit in every if isinstance(unit, Edit) and unit.label not in proof.undone]
        if not proof.patch:
            rest = [name for name in self.leads.packages() if name not in proof.undone]
        if not (rest and self._has_time() and (is_cheap or len(rest) <= 2) and self._try(rest, "look").works):
            return None
        partner = self._finish(rest, is_first=False)
        is_another = partner is not None and not set(partner.undone) & set(proof.undone)
        return partner if partner and is_another and partner.status == "proven" else None

    def _proof(self, pieces: Sequence[Piece], outcome: Outcome) -> Proof:
        found = outcome.comparison
        hunks = [piece for piece in pieces if isinstance(piece, Hunk)]
        hunks += hunks_of(self.editor, self.editor.undone([piece for piece in pieces if isinstance(piece, Edit)]))
        changes = [self._package_change(piece) for piece in pieces if isinstance(piece, str)]
        changes += self._code_changes(hunks) if hunks else []
        proof = Proof(
            status={"fixed": "proven", "partly fixed": "partial"}.get(outcome.status, "not shown"),  # type: ignore[arg-type]
            undone=[change.name for change in changes],
            share=round(min(1, outcome.share), 2),
            outputs=found.outputs,
            changes=changes,
            **found.deciding.model_dump(include={"ratio", "low", "high"}),
        )
        if proof.status == "not shown":
            proof.reason = (
                f"Undoing {listed(proof.undone)} seemed to help, but the time ran out before that was certain."
            )
        elif hunks:
            proof.patch = patches.patch(self.editor, hunks)
            package = changes[-1].package
            if proof.status == "proven" and found.outputs == "same" and len(hunks) == len(pieces) and package:
                version = self.leads.bad.record.packages[package]
                proof.workaround = patches.workaround(self.editor, hunks, package, version)
        return proof

    def _package_change(self, name: str) -> Change:
        was, now = (side.record.packages.get(name) for side in (self.leads.good, self.leads.bad))
        return Change(name=name, package=name, was=was, now=now)

    def _code_changes(self, hunks: list[Hunk]) -> list[Change]:
        changes = []
        for file, name in patches.touched(self.editor, hunks):
            module = self.editor.new(file)
            first, last = (
                edits.span(module.definitions[name]) if module and name in module.definitions else (0, 1 << 30)
            )
            own = [hunk for hunk in hunks if hunk.file == file and first <= hunk.stop and hunk.start < last]
            lines = [line for hunk in sorted(own) for line in range(hunk.start + 1, max(hunk.stop, hunk.start + 1) + 1)]
            changes.append(Change(name=name, package=self.leads.package_of(file), file=file, lines=lines))
        return changes

    def _unproven(self, leads: list[Lead]) -> Proof:
        if next((lead.suspect for lead in leads if lead.suspect), None) in self.refuted:
            return Proof(status="refuted", undone=[name for _, name in self.refuted], attempts=self.attempts)
        if void := self.attempts[0].void:
            reason = f"With {listed(self.attempts[0].undone)} undone, {' '.join(void.split())[:300].rstrip('.')}."
        elif not self._has_time():
            reason = "The time ran out."
        else:
            reason = "Nothing that could be undone removed the slowdown."
        return Proof(status="not shown", reason=reason, attempts=self.attempts)
