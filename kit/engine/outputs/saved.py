"""The outputs that one case's workers have saved, and what they show without another run."""

import shutil
from pathlib import Path
from typing import NamedTuple

from kit.engine.outputs.differences import compare_saved, kind_of
from kit.model.comparison import SIDES, Which

MAX_KEPT = 3


class Lapse(NamedTuple):
    """A late call on one side alone does not return what its first call did."""

    side: Which
    difference: str
    # False if the sides made unequal numbers of calls, which could explain it.
    is_certain: bool


class SavedOutputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Whether they are compared with the tolerance of TF32.
        self.tf32 = False
        # The generation that saved a late call's output, and how many calls came before that on each side.
        self.late_generation = 0
        self.late_calls: dict[Which, int] = {}

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def first_calls(self, which: Which) -> dict[int, Path]:
        """Return a side's saved first-call outputs, by generation."""
        return dict(sorted((int(path.stem), path) for path in (self.folder / which).glob("*.json")))

    def next_path(self, which: Which, generation: int) -> Path | None:
        """Return where the next first call should save its output, if that would tell anything new."""
        saved = self.first_calls(which)
        if generation in saved or len(saved) >= MAX_KEPT:
            return None
        (self.folder / which).mkdir(parents=True, exist_ok=True)
        return self.folder / which / f"{generation}.json"

    def late_path(self, which: Which) -> Path:
        return self.folder / which / f"{self.late_generation}.late"

    def matched(self) -> list[tuple[Path, Path]]:
        """Return the outputs that both sides made under the same hash seed."""
        old, new = (self.first_calls(which) for which in SIDES)
        return [(old[generation], new[generation]) for generation in old if generation in new]

    def differ(self) -> bool:
        return any(compare_saved(*paths, self.tf32).differences for paths in self.matched())

    def need_witness(self) -> bool:
        """A difference counts only once each side has repeated its output in a separately started interpreter."""
        return any(len(self.first_calls(which)) < 2 for which in SIDES) and self.differ()

    def lapse(self) -> Lapse | None:
        calls = {which: (self.first_calls(which).get(self.late_generation), self.late_path(which)) for which in SIDES}
        saved = {which: (first, late) for which, (first, late) in calls.items() if first and late.exists()}
        if len(saved) < len(SIDES):
            return None
        differences = {which: compare_saved(*saved[which], self.tf32).differences for which in SIDES}
        changed = [which for which in SIDES if differences[which]]
        reshaped = [which for which in changed if kind_of(saved[which][0]) != kind_of(saved[which][1])]
        # A workload that keeps state changes on both sides, and that says nothing.
        odd = reshaped or changed
        if len(odd) != 1:
            return None
        return Lapse(odd[0], differences[odd[0]][0], bool(reshaped) or len(set(self.late_calls.values())) == 1)
