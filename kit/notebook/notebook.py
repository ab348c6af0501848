"""One notebook, two ways to run: from its panel in JupyterLab, or straight through under papermill."""

import contextlib
import html
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from IPython import get_ipython
from IPython.display import display

from kit import api
from kit.api import Interrupted, Result, WorkloadSource
from kit.base import places, privacy
from kit.base.errors import InputError, RunError, suggest
from kit.base.privacy import Scrubber
from kit.model import frontend
from kit.model.plan import Plan
from kit.notebook import whereabouts
from kit.notebook.cells import WorkloadCells
from kit.notebook.injected import papermill_command, read_history
from kit.pipeline import store
from kit.report.pages import OPENING, REPORT, fragment, section_names
from kit.report.watchers import is_unattended, watched

if TYPE_CHECKING:
    from kit.notebook.page import Page, Place


class Notebook:
    """Make one in the cell after the parameters. `path` is the notebook's own, for the command that repeats it."""

    # The folders of this kernel's runs that were stopped, by their plans' digests.
    _stopped: ClassVar[dict[str, Path | None]] = {}

    def __init__(self, path: str) -> None:
        shell = get_ipython()
        if shell is None:
            raise InputError("kit.Notebook needs a kernel. In a script, use kit.compare.")
        self._path = whereabouts.own_path(path)
        self._names = shell.user_ns
        self._declared = read_history(self._names["In"][:-1], self._names)
        self._cells = WorkloadCells(shell)
        self._shown: list[tuple[Place, Sequence[str], str]] = []
        self._authors: Sequence[api.Author] = ()
        self._page: Page | None = None
        self._verdict: Place | None = None
        self.result: Result | None = None
        privacy.know(self._parameters({}))
        # A workload that is tried in this kernel finds the modules that each side is given.
        if str(places.CARRIED) not in sys.path:
            sys.path.append(str(places.CARRIED))

    @property
    def is_attended(self) -> bool:
        """Say whether somebody is at the notebook, as in JupyterLab. Under papermill nobody is."""
        return not is_unattended()

    def workload(self) -> WorkloadSource:
        """Return what the cells between this notebook's start and its `run` say now.

        That is the function or the path named `workload`, if they define one, and otherwise their code as a script.
        """
        return self._cells.workload()

    def run(
        self,
        make_plan: Callable[..., Plan],
        package: str | None = None,
        choices: Mapping[str, Sequence[Any]] | None = None,
        sections: Sequence[api.Author] = (),
    ) -> None:
        """Run the plan that `make_plan` returns. Its arguments are the notebook's parameters of those names.

        In JupyterLab this shows a panel and waits for Run. The panel offers the releases of `package` for
        `version` and `baseline`, and `choices` for any other parameter. `sections` are as for `kit.run`.
        """
        self._authors = sections
        self._cells.close()
        wanted = list(inspect.signature(make_plan).parameters)
        for name in wanted:
            if name not in self._names:
                raise InputError(f"{name} is not a parameter of this notebook. {suggest(name, self._declared)}")
        values = {name: self._names[name] for name in (*wanted, *({"out"} & self._declared.keys()))}

        def carry_out(now: Mapping[str, Any]) -> Result:
            return self._carry_out(lambda: make_plan(**{name: now[name] for name in wanted}), now)

        # Colab does not show what a thread does to a widget, so the panel would seem to hang there.
        if "google.colab" in sys.modules or is_unattended():
            self._show_whole_run(carry_out(values))
            return
        from kit.notebook.page import Page, Place, show_with_hint
        from kit.notebook.panel import Panel

        self._page = self._page or Page()
        panel = Panel(values, package, choices or {}, self._page, self._cells.match, self._command, carry_out)
        show_with_hint(panel.widget)
        self._verdict = Place(self._page, _paragraph(""))
        self._fill(None)

    def show(self, *sections: str, otherwise: str = "This run has nothing to show here.") -> None:
        """Show sections of the report. They are filled in again after each run from the panel."""
        known = section_names(api.FEATURES.sections, [author.__name__ for author in self._authors])
        for name in sections:
            if name not in known:
                raise InputError(f"A report has no section {name}. {suggest(name, known)}")
        if self._page is None:
            display(self._sections(sections, otherwise), raw=True)
            return
        from kit.notebook.page import Place

        self._shown.append((Place(self._page, self._sections(sections, otherwise)), sections, otherwise))

    def _parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return them all, since a plan may read one that it does not take as an argument."""
        return {name: self._names[name] for name in self._declared if name in self._names} | dict(values)

    def _command(self, values: Mapping[str, Any]) -> str:
        given = {name: value for name, value in self._parameters(values).items() if name != "out"}
        # A default that is computed is not known, and would be computed again.
        known = {n: value for n, value in given.items() if n in values or self._declared[n].default is not None}
        return papermill_command(self._path, known, self._declared)

    def _sections(self, sections: Sequence[str], otherwise: str) -> dict[str, str]:
        if shown := self.result and fragment(api.view_of(self.result), sections):
            return {"text/html": shown, "text/plain": f"({', '.join(sections)})"}
        return _paragraph(otherwise if self.result else "Press Run in the panel above.")

    def _show_whole_run(self, result: Result) -> None:
        display(api.notebook_output(result, OPENING), raw=True)
        print(Scrubber().text(f"{api.view_of(result).privacy()}\nReport: {result.folder}/{REPORT}"))
        if not result.complete:
            raise KeyboardInterrupt
        if result.exit_status():
            raise RunError("Something could not be run. The cause is shown above.")

    def _carry_out(self, make_plan: Callable[[], Plan], values: Mapping[str, Any]) -> Result:
        kind: Any = "params file" if os.environ.get(store.CELL_VARIABLE) else "notebook"
        privacy.know(values)
        with watched(), frontend.using(frontend.Frontend(kind, tuple(self._declared))), self._making_way():
            plan = make_plan()
            if not isinstance(plan, Plan):
                raise InputError(f"The notebook's function must return kit.plan(...), not {type(plan).__name__}.")
            out = values.get("out") or self._stopped.pop(plan.digest(), None)
            try:
                result = api.run(plan.model_copy(update={"command": self._command(values)}), out, self._authors)
            except Interrupted as stop:
                result = stop.result
                self._stopped[plan.digest()] = result.folder
        self._fill(result)
        return result

    @contextlib.contextmanager
    def _making_way(self) -> Iterator[None]:
        """The last verdict must not stand under a run that is on its way. It returns if that run gives none."""
        earlier = self.result
        self._fill(None, "A run has started, and has no result yet.")
        try:
            yield
        except BaseException:
            self._fill(earlier, "The last run gave no result. This is the one before it." if earlier else "")
            raise

    def _fill(self, result: Result | None, remark: str = "") -> None:
        self.result = result
        if self._verdict is not None:
            bundle = _paragraph(remark)
            if result:
                opening = bundle["text/html"] + whereabouts.link_to(result)
                bundle = api.notebook_output(result, ("verdict", "failures"))
                bundle["text/html"] = opening + bundle["text/html"]
            self._verdict.update(bundle)
        for place, sections, otherwise in self._shown:
            place.update(self._sections(sections, otherwise))


def _paragraph(text: str) -> dict[str, str]:
    return {"text/html": text and f"<p>{html.escape(text)}</p>", "text/plain": text}
