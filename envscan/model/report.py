"""The result of a scan, as programs see it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from envscan.model import codec
from envscan.model.facts import Unchecked
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Confirmation, Owner, Severity
from envscan.model.redact.secrets import rewritten

SCHEMA_VERSION = 1
Verdict = Literal["ok", "warning", "error"]


class Fix(NamedTuple):
    commands: tuple[str, ...] = ()
    note: str = ""


class Finding(NamedTuple):
    id: str
    severity: Severity
    owner: Owner
    packages: tuple[str, ...]
    summary: str
    evidence: tuple[str, ...] = ()
    fix: Fix = Fix()
    confirmation: Confirmation = ""
    waived: bool = False


class Report:
    """Findings, gravest first, and what could not be checked."""

    def __init__(
        self, findings: Sequence[Finding], unchecked: Sequence[Unchecked], snapshot: Snapshot
    ) -> None:
        self.findings = tuple(findings)
        self.unchecked = tuple(unchecked)
        self._snapshot = snapshot

    @property
    def complete(self) -> bool:
        """Whether everything that the verdict depends on was judged."""
        return not any(item.needed for item in self.unchecked)

    @property
    def verdict(self) -> Verdict:
        """The gravest severity among the findings that are not waived. An incomplete scan is never ok."""
        severities = {finding.severity for finding in self.findings if not finding.waived}
        if not self.complete:
            severities.add("warning")
        return "error" if "error" in severities else "warning" if "warning" in severities else "ok"

    @property
    def exit_code(self) -> int:
        """0 fit to run, 1 the environment or the job is at fault, 2 incomplete, 3 the node is at fault."""
        gate = {"error": ("error",), "warning": ("error", "warning")}.get(self._snapshot.job.fail_on, ())
        counting = (each for each in self.findings if not each.waived and each.id != "scan-incomplete")
        owners = {finding.owner for finding in counting if finding.severity in gate}
        return 3 if "node" in owners else 1 if owners else 0 if self.complete else 2

    def to_dict(self, *, redact: bool = True) -> dict[str, Any]:
        """The JSON report."""
        report = redacted(self) if redact else self
        return {
            "schema_version": SCHEMA_VERSION,
            "verdict": report.verdict,
            "complete": report.complete,
            "findings": codec.encode(report.findings),
            "unchecked": codec.encode(report.unchecked),
            "snapshot": codec.encode(report._snapshot),
        }

    def __repr__(self) -> str:
        return f"<envscan.Report {self.verdict} {[finding.id for finding in self.findings]}>"


def counts(finding: Finding) -> bool:
    """Whether it bears on the verdict."""
    return finding.severity in ("error", "warning") and not finding.waived


def snapshot_of(report: Report) -> Snapshot:
    """For envscan's own use: the snapshot's classes are not public, only its JSON is."""
    return report._snapshot


def redacted(report: Report, *, keep_host: bool = False) -> Report:
    """The report without personal details, which is judged exactly like the original."""
    from envscan.model.redact.commands import pasteable
    from envscan.model.redact.personal import without_personal_details

    snapshot, hide = without_personal_details(report._snapshot, keep_host=keep_host)
    findings = [
        rewritten(finding, hide)._replace(id=finding.id, packages=finding.packages)  # programs match on these
        for finding in report.findings
    ]
    findings = [finding._replace(fix=Fix(*pasteable(*finding.fix, snapshot))) for finding in findings]
    return Report(findings, rewritten(report.unchecked, hide), snapshot)
