"""One notebook, two ways to run: from its panel in JupyterLab, or straight through under papermill."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from IPython import get_ipython
from IPython.display import display

from kit import api
from kit.base.errors import InputError, RunError, suggest
from kit.base.privacy import Scrubber
from kit.model import front
from kit.model.plan import Plan
from kit.model.result import Result
from kit.notebook.injected import papermill_command, read_history
from kit.report import display as outputs
from kit.report import studies
from kit.report.pages import EVIDENCE, FINDINGS, REPORT, fragment
from kit.report.watchers import is_unattended, watched
from kit.runs import store
from kit.runs.runner import Interrupted


class Notebook:
    """Make one in the cell after the parameters. `path` is the notebook's own, for the command that repeats it."""

    def __init__(self, path: str) -> None:
        shell = get_ipython()
        if shell is None:
            raise InputError("kit.Notebook needs a kernel. In a script, use kit.compare.")
        self._path = path
        self._names = shell.user_ns
        self._declared = read_history(self._names["In"][:-1], self._names)
        self._shown: list[tuple[Any, Sequence[str], str]] = []
        self._authors: Sequence[studies.Author] = ()
        self._verdict: Any = None
        self.result: Result | None = None

    def run(
        self,
        make_plan: Callable[..., Plan],
        package: str | None = None,
        choices: Mapping[str, Sequence[Any]] | None = None,
        sections: Sequence[studies.Author] = (),
    ) -> None:
        """Run the plan that `make_plan` returns. Its arguments are the notebook's parameters of those names.

        In JupyterLab this shows a panel and waits for Run. The panel offers the releases of `package` for
        `version` and `baseline`, and `choices` for any other parameter. `sections` are as for `kit.run`.
        """
        self._authors = sections
        values = {}
        for name in inspect.signature(make_plan).parameters:
            if name not in self._names:
                raise InputError(f"{name} is not a parameter of this notebook. {suggest(name, self._declared)}")
            values[name] = self._names[name]
        # Colab does not show what a thread does to a widget, so the panel would seem to hang there.
        if "google.colab" in sys.modules or is_unattended():
            self._run_through(make_plan, values)
            return
        from kit.notebook.panel import Panel

        panel = Panel(values, package, choices or {}, self._command, lambda now: self._carry_out(make_plan, now, None))
        display(panel.widget)
        self._verdict = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, *sections: str, otherwise: str = "This run has nothing to show here.") -> None:
        """Show sections of the report. They are filled in again after each run from the panel."""
        known = {*FINDINGS, *EVIDENCE, *(author.__name__ for author in (*studies.authors(), *self._authors))}
        for name in sections:
            if name not in known:
                raise InputError(f"A report has no section {name}. {suggest(name, known)}")
        handle = display(self._sections(sections, otherwise), raw=True, display_id=True)
        self._shown.append((handle, sections, otherwise))

    def _command(self, values: Mapping[str, Any]) -> str:
        return papermill_command(self._path, values, self._declared)

    def _sections(self, sections: Sequence[str], otherwise: str) -> dict[str, str]:
        if self.result is None:
            return {"text/plain": "Press Run in the panel above."}
        html = fragment(self.result, sections)
        return {"text/html": html, "text/plain": f"({', '.join(sections)})"} if html else {"text/plain": otherwise}

    def _run_through(self, make_plan: Callable[..., Plan], values: dict[str, Any]) -> None:
        result = self._carry_out(make_plan, values, self._names.get("out") if "out" in self._declared else None)
        display(outputs.bundle(result, outputs.OPENING), raw=True)
        print(Scrubber().text(f"Report: {result.folder}/{REPORT}"))
        if not result.complete:
            raise KeyboardInterrupt
        if result.exit_status():
            raise RunError("Something could not be run. The cause is shown above.")

    def _carry_out(self, make_plan: Callable[..., Plan], values: Mapping[str, Any], out: store.Out) -> Result:
        kind: Any = "params file" if os.environ.get(store.CELL_VARIABLE) else "notebook"
        with watched(), front.using(front.Front(kind, tuple(self._declared))):
            plan = make_plan(**values)
            if not isinstance(plan, Plan):
                raise InputError(f"{make_plan.__name__} must return kit.plan(...), not {type(plan).__name__}.")
            try:
                self.result = api.run(plan.model_copy(update={"command": self._command(values)}), out, self._authors)
            except Interrupted as stop:
                self.result = stop.result
        if self._verdict is not None:
            self._verdict.update(outputs.bundle(self.result, ("verdict", "failures")), raw=True)
        for handle, sections, otherwise in self._shown:
            handle.update(self._sections(sections, otherwise), raw=True)
        return self.result
