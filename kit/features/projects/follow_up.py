"""After a bisection, make the patch fit the bad end, which is what the user has checked out."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kit.base.errors import KitError
from kit.envs.checkouts import clone, git
from kit.envs.prepared import Project
from kit.inputs.sides import Checkout
from kit.pipeline.features import FollowUp
from kit.pipeline.run import Finding, Measured, Run


class PatchFollowUp(FollowUp):
    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        proof, bisection = measured.comparison.proof, run.result.bisect
        if not (proof and proof.patch and bisection and bisection.first_bad) or bisection.fixed:
            return
        if project := run.environments.prepare(measured.step)["candidate"].project:
            end = bisection.points[-1].version
            patch = _moved(proof.patch, project, bisection.first_bad, end)
            if patch is None:
                run.note(f"fix.patch is for {bisection.first_bad[:10]}. Later commits changed the same lines.")
            elif patch != proof.patch:
                run.note(
                    f"The patch was proven on {bisection.first_bad[:10]}, and fix.patch is merged into {end[:10]}."
                )
                yield Finding(measured.comparison, "proof", proof.model_copy(update={"patch": patch}))


def _moved(patch: str, project: Project, base: str, end: str) -> str | None:
    """Return a patch of `base` as one of `end`, or None if they conflict."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(KitError):
        copy, file = Path(scratch, "copy"), Path(scratch, "fix.patch")
        file.write_text(patch, encoding="utf-8", newline="")
        clone(Checkout(project.repository, end), copy)
        with contextlib.suppress(KitError):
            git(copy, "apply", "--check", str(file))
            return patch
        git(copy, "checkout", "--quiet", base)
        git(copy, "apply", "--index", str(file))
        author = ("-c", "user.name=kit", "-c", "user.email=kit@example.invalid")
        fix = git(copy, *author, "commit-tree", "--no-gpg-sign", git(copy, "write-tree"), "-p", base, "-m", "Fix")
        git(copy, "checkout", "--quiet", "--force", end)
        git(copy, *author, "cherry-pick", "--no-commit", fix)
        git(copy, "diff-index", "--cached", "--patch", f"--output={file}", end)
        return file.read_bytes().decode(errors="replace") or None
    return None
