"""Prove a cause by undoing it in a copy of the bad side, with as little undone as still works."""

from collections.abc import Sequence

from kit.base import progress
from kit.base.figures import listed
from kit.base.locks import own_time
from kit.engine.ddmin import ddmin
from kit.engine.judge.fix_status import HELPS
from kit.features.causes.profiling.ownership import is_public
from kit.features.causes.reverts import patches, pins
from kit.features.causes.reverts.candidates import RevertCandidate, RevertCandidates, Unit
from kit.features.causes.reverts.copies import measure_copy
from kit.features.causes.reverts.edits import Edit
from kit.features.causes.reverts.extensions import Extension
from kit.features.causes.reverts.hunks import Hunk, hunks_of, may_run, meaning, with_hunks
from kit.features.causes.reverts.modules import span
from kit.model.findings import Attempt, Change, Proof
from kit.pipeline.fix_trials import WORKS, FixTrials, Outcome, Rigour

# The part of the time that is kept for measuring the final copy.
RESERVE = 0.4
# With experiments this short, a second change that the slowdown needs is also sought in the set-up.
CHEAP_SECONDS = 3.0
MAX_HUNKS, HUNK_SECONDS = 16, 45.0

Piece = Unit | Hunk


class Prover:
    def __init__(self, candidates: RevertCandidates, trials: FixTrials) -> None:
        self.candidates = candidates
        self.editor = candidates.editor
        self.trials = trials
        self.attempts: list[Attempt] = []
        self.refuted: list[tuple[str, str]] = []
        self._known: dict[object, Outcome] = {}

    def prove(self, candidates: list[RevertCandidate]) -> Proof:
        helpful: list[Unit] = []
        for candidate in candidates:
            if self.attempts and not self._has_time():
                break
            units, outcome = self._try_in_turn(candidate)
            if outcome.helps and not outcome.works:
                helpful = list(dict.fromkeys(helpful + units))
                units, outcome = helpful, self._try(helpful, Rigour.ESTIMATE)
            if outcome.works and (proof := self._finish(units)):
                return proof
            # A copy that was stopped may still be much faster than the bad side.
            is_in_vain = outcome.status == "not fixed" and outcome.share < HELPS
            if candidate.suspect and is_in_vain and not (outcome.invalid or outcome.comparison.deciding.at_least):
                self.refuted.append(candidate.suspect)
        return (self._finish(helpful) if helpful else None) or self._unproven(candidates)

    def _has_time(self) -> bool:
        return self.trials.left > RESERVE * self.trials.allowance

    def _try_in_turn(self, candidate: RevertCandidate) -> tuple[list[Unit], Outcome]:
        for units in candidate.alternatives:
            if len(units) == 1 == len(self._pieces(units)):
                # What cannot be made any smaller is measured to the end at once, which saves starting it again.
                rigour = Rigour.STATUS
            else:
                rigour = Rigour.REFUTE if candidate.suspect else Rigour.ESTIMATE
            units, outcome = self._mended(units, self._try(units, rigour))
            is_part = len(units) < len(candidate.alternatives[0])
            if outcome.helps or not self._has_time() or not (outcome.invalid or is_part):
                break
        return units, outcome

    def _mended(self, units: list[Unit], outcome: Outcome) -> tuple[list[Unit], Outcome]:
        """Undo what a failing copy's traceback names, for as long as that gets it further."""
        errors = set[str]()
        while outcome.invalid not in errors and self._has_time():
            errors.add(outcome.invalid)
            if more := self.candidates.to_mend(outcome.comparison.failure, units):
                units = [*units, *more]
                outcome = self._try(units, Rigour.ESTIMATE)
        return units, outcome

    def _pieces(self, units: Sequence[Piece]) -> list[Piece]:
        whole = [unit for unit in units if isinstance(unit, Edit)]
        hunks = hunks_of(self.editor, self.editor.undone(whole)) if len(whole) <= MAX_HUNKS else whole
        return [*(unit for unit in units if not isinstance(unit, Edit)), *hunks]

    def _files(self, units: Sequence[Piece]) -> dict[str, str]:
        whole = [unit for unit in units if isinstance(unit, Edit)]
        return self.editor.undone(whole) | with_hunks(self.editor, [u for u in units if isinstance(u, Hunk)])

    def _try(self, units: Sequence[Piece], rigour: Rigour) -> Outcome:
        packages = sorted(unit for unit in units if isinstance(unit, str))
        checks = [edit for name in packages for edit in pins.version_constants(name, self.candidates.bad, self.editor)]
        files = self._files([*units, *checks])
        extensions = sorted(unit for unit in units if isinstance(unit, Extension))
        key = meaning(files), *packages, *extensions
        for known in ((key, Rigour.STATUS), (key, Rigour.REFUTE) if rigour == Rigour.ESTIMATE else None, (key, rigour)):
            if known in self._known:
                return self._known[known]
        names = self._names(units)
        progress.status(f"Undoing {listed(names)}")
        outcome = self._known[key, rigour] = measure_copy(self.trials, files, packages, extensions, rigour)
        figures = outcome.comparison.deciding.model_dump(include={"ratio", "low", "high", "pairs"})
        self.attempts.append(Attempt(undone=names, **figures, share=round(outcome.share, 2), void=outcome.invalid))
        return outcome

    def _names(self, units: Sequence[Piece]) -> list[str]:
        hunks = [unit for unit in units if isinstance(unit, Hunk)]
        whole = [unit if isinstance(unit, str) else unit.label for unit in units if not isinstance(unit, Hunk)]
        return whole + ([f"lines of {name}" for _, name in patches.touched(self.editor, hunks)] if hunks else [])

    def _reduced(self, units: Sequence[Piece]) -> list[Piece]:
        # A part need only do nearly what the whole does.
        least = min(0.8, self._try(units, Rigour.ESTIMATE).share - 0.15)

        def suffice(some: list[Piece]) -> bool:
            outcome = self._try(some, Rigour.ESTIMATE) if may_run(self.editor, self._files(some)) else None
            return outcome is not None and not outcome.invalid and outcome.share >= least

        few = ddmin(units, suffice, self._has_time)
        # The others may be there only to let the first run, as a caller is whose arguments changed.
        likeliest = self._pieces(few[:1])
        pieces = sorted(self._pieces(few), key=lambda piece: piece not in likeliest)
        # The function is known by now, and its exact lines are not worth a long wait.
        deadline = own_time() + HUNK_SECONDS
        return (
            ddmin(pieces, suffice, lambda: self._has_time() and own_time() < deadline)
            if len(pieces) <= MAX_HUNKS
            else pieces
        )

    def _finish(self, units: Sequence[Piece], is_first: bool = True) -> Proof | None:
        """Reduce a revert that works, and measure it again on new pairs, to avoid selection bias."""
        pieces = self._reduced(units)
        outcome = self._try(pieces, Rigour.STATUS)
        if not outcome.works and pieces != self._pieces(units):
            # The smaller revert has lost what the whole one had.
            whole = self._pieces(units), self._try(units, Rigour.STATUS)
            pieces, outcome = max((pieces, outcome), whole, key=lambda tried: tried[1].helps * tried[1].share)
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
        is_cheap = self.trials.start_seconds < CHEAP_SECONDS
        every = dict.fromkeys([*self.candidates.that_ran(), *(self.candidates.nearby() if is_cheap else ())])
        rest: list[Unit] = [unit for unit in every if isinstance(unit, Edit) and unit.label not in proof.undone]
        if not proof.patch:
            rest = [name for name in self.candidates.packages() if name not in proof.undone]
        if not (rest and self._has_time() and (is_cheap or len(rest) <= 2) and self._try(rest, Rigour.ESTIMATE).works):
            return None
        partner = self._finish(rest, is_first=False)
        is_another = partner is not None and not set(partner.undone) & set(proof.undone)
        return partner if partner and is_another and partner.status == "proven" else None

    def _proof(self, pieces: Sequence[Piece], outcome: Outcome) -> Proof:
        comparison = outcome.comparison
        hunks = [piece for piece in pieces if isinstance(piece, Hunk)]
        hunks += hunks_of(self.editor, self.editor.undone([piece for piece in pieces if isinstance(piece, Edit)]))
        changes = [self._package_change(piece) for piece in pieces if isinstance(piece, str)]
        extensions = [piece for piece in pieces if isinstance(piece, Extension)]
        changes += [Change(name=one.label, package=one.package, file=one.file, compiled=True) for one in extensions]
        changes += self._code_changes(hunks) if hunks else []
        proof = Proof(
            status={"fixed": "proven", "partly fixed": "partial"}.get(outcome.status, "not shown"),  # type: ignore[arg-type]
            undone=[change.name for change in changes],
            share=round(min(1, outcome.share), 2),
            outputs=comparison.outputs,
            changes=changes,
            **comparison.estimate,
        )
        if proof.status == "not shown":
            proof.reason = (
                f"Undoing {listed(proof.undone)} seemed to help, but the time ran out before that was certain."
            )
        elif hunks and not extensions:
            proof.patch = patches.patch(self.editor, hunks)
            proof.withheld = self._private_files(hunks)
            package = changes[-1].package
            if proof.status == "proven" and comparison.outputs == "same" and len(hunks) == len(pieces) and package:
                version = self.candidates.bad.record.packages[package]
                proof.workaround = patches.workaround(self.editor, hunks, package, version)
        return proof

    def _private_files(self, hunks: list[Hunk]) -> list[str]:
        good, bad = self.candidates.good, self.candidates.bad
        root = bad.project.root if bad.project else None
        files = sorted({root / hunk.file for hunk in hunks if (root / hunk.file).is_file()}) if root else []
        private = [file for file in files if not is_public(file, bad, good, self.trials.step.workload)]
        return [file.relative_to(root or "").as_posix() for file in private]

    def _package_change(self, name: str) -> Change:
        was, now = (side.record.packages.get(name) for side in (self.candidates.good, self.candidates.bad))
        return Change(name=name, package=name, was=was, now=now, pinned_by=pins.pinned_by(name, self.candidates.bad))

    def _code_changes(self, hunks: list[Hunk]) -> list[Change]:
        changes = []
        for file, name in patches.touched(self.editor, hunks):
            module = self.editor.new(file)
            first, last = span(module.definitions[name]) if module and name in module.definitions else (0, 1 << 30)
            own = [hunk for hunk in hunks if hunk.file == file and first <= hunk.stop and hunk.start < last]
            lines = [line for hunk in sorted(own) for line in range(hunk.start + 1, max(hunk.stop, hunk.start + 1) + 1)]
            changes.append(Change(name=name, package=self.candidates.package_of(file), file=file, lines=lines))
        return changes

    def best_so_far(self) -> Proof | None:
        """Return the smallest attempt that worked, or else the one that helped most, as a proof that is not shown."""
        helpful = [attempt for attempt in self.attempts if attempt.share >= HELPS and not attempt.void]
        if not helpful:
            return None
        best = min(helpful, key=lambda attempt: (-min(attempt.share, WORKS), len(attempt.undone)))
        gone = f"{min(1, best.share):.0%} of the slowdown"
        reason = f"Undoing {listed(best.undone)} seemed to remove {gone}, but that was not confirmed."
        figures = best.model_dump(include={"undone", "share", "ratio", "low", "high"})
        return Proof(status="not shown", reason=reason, attempts=self.attempts, **figures)

    def _unproven(self, candidates: list[RevertCandidate]) -> Proof:
        if best := self.best_so_far():
            return best
        if next((candidate.suspect for candidate in candidates if candidate.suspect), None) in self.refuted:
            return Proof(status="refuted", undone=[name for _, name in self.refuted], attempts=self.attempts)
        if void := self.attempts[0].void:
            reason = f"With {listed(self.attempts[0].undone)} undone, {' '.join(void.split())[:300].rstrip('.')}."
        elif not self._has_time():
            reason = "The time ran out."
        else:
            reason = "Nothing that could be undone removed the slowdown."
        return Proof(status="not shown", reason=reason, attempts=self.attempts)
