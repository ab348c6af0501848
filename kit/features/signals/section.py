"""What TorchBench adds to a report: a triage's claims, and a sweep's metrics files."""

from kit.model.comparison import SIDES
from kit.model.section import Section
from kit.report.answers.deciding import Answers
from kit.report.view import SectionWriter

CLAIMS_TABLE, SIGNAL_FILE = "claims.csv", "claimed.txt"
METRICS_FILES = {which: f"metrics-{which}.json" for which in SIDES}


class SignalSections(SectionWriter):
    file_names = (*METRICS_FILES.values(), CLAIMS_TABLE, SIGNAL_FILE)

    def about_sweep(self, answers: Answers) -> dict[str, str]:
        if not answers.result.claims:
            return {}
        from kit.features.signals import tables

        return tables.answers(answers.result)

    def sections(self, answers: Answers) -> dict[str, list[Section]]:
        if not answers.result.claims:
            return {}
        from kit.features.signals import tables

        return {"verdict": [tables.verdict(answers.result)], "sweep": tables.sweep(answers.result)}

    def files(self, answers: Answers) -> dict[str, str]:
        result = answers.result
        if not result.is_sweep:
            return {}
        from kit.features.signals import exports

        files = {name: text for which, name in METRICS_FILES.items() if (text := exports.metrics_file(result, which))}
        if result.claims:
            files |= {CLAIMS_TABLE: exports.claims_table(result), SIGNAL_FILE: exports.as_signal(result)}
        return files
