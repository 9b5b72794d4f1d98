"""Judge and render a saved report, with no access to its machine."""

import argparse

from envscan.api import assess
from envscan.cli.output import add_output_options, emit
from envscan.engine import catalogue
from envscan.model.redact.commands import pasteable
from envscan.model.redact.personal import is_redacted
from envscan.model.report import Fix, Report
from envscan.sources import saved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", metavar="REPORT", help="a JSON or Markdown report; - is standard input")
    parser.add_argument("--fail-on", choices=("error", "warning", "never"), help="default: as in the report")
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="ID[:PACKAGE]", help="waive a finding; repeatable"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show all evidence and context")
    add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    for waiver in arguments.ignore:
        catalogue.describe(waiver.partition(":")[0])
    snapshot = saved.load(arguments.report)
    job = snapshot.job
    job = job._replace(fail_on=arguments.fail_on or job.fail_on, ignore=(*job.ignore, *arguments.ignore))
    snapshot = snapshot._replace(job=job)
    report = assess(snapshot)
    if is_redacted(snapshot):
        findings = [
            finding._replace(fix=Fix(*pasteable(*finding.fix, snapshot))) for finding in report.findings
        ]
        report = Report(findings, report.unchecked, snapshot)
    emit(report, arguments)
    return report.exit_code
