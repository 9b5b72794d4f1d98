"""Judge and render a saved report, with no access to its machine."""

import argparse

from envscan.api.show import reopen
from envscan.cli.output import add_output_options, emit
from envscan.model.facts.job import FAIL_ON


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", metavar="REPORT", help="a JSON or Markdown report; - is standard input")
    parser.add_argument("--fail-on", choices=FAIL_ON, help="default: as in the report")
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="ID[:PACKAGE]", help="waive a finding; repeatable"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show all evidence and context")
    add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    report = reopen(arguments.report, arguments.fail_on, arguments.ignore)
    emit(report, arguments)
    return report.exit_code
