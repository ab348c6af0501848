"""A section for each role that the manual names."""

from kit.model.section import Section
from kit.report.answers.deciding import Answers
from kit.report.view import SectionWriter


class RoleSections(SectionWriter):
    names = ("ranks", "remedies", "own_step", "implementations")

    def sections(self, answers: Answers) -> dict[str, list[Section]]:
        result = answers.result
        if all(comparison.role == "main" and comparison.ranks == 1 for comparison in result.comparisons):
            return {}
        from kit.features.roles import alternatives, ranks

        return {
            "ranks": list(ranks.ranks(result)),
            "remedies": list(alternatives.remedies(result, answers.focus)),
            "own_step": list(alternatives.own_step(result)),
            "implementations": list(alternatives.implementations(result)),
        }
