"""A saved report, judged again."""

from collections.abc import Sequence

from envscan.api import assess, check_job
from envscan.model.facts.job import FailOn, Job
from envscan.model.redact.commands import pasteable
from envscan.model.redact.personal import is_redacted
from envscan.model.report import Fix, Report
from envscan.sources import saved


def reopen(path: str, fail_on: FailOn | None, ignore: Sequence[str]) -> Report:
    check_job(Job(ignore=tuple(ignore)))
    snapshot = saved.load(path)
    job = snapshot.job
    job = job._replace(fail_on=fail_on or job.fail_on, ignore=(*job.ignore, *ignore))
    snapshot = snapshot._replace(job=job)
    report = assess(snapshot)
    if not is_redacted(snapshot):
        return report
    findings = [finding._replace(fix=Fix(*pasteable(*finding.fix, snapshot))) for finding in report.findings]
    return Report(findings, report.unchecked, snapshot)
