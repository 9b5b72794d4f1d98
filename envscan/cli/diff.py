"""Two reports: what changed, likeliest cause first. Many, or a folder: the odd nodes out."""

import argparse
import json
import os
import sys
from typing import Any

from envscan.cli.output import Destination, add_output_options, deliver, to_each
from envscan.model.errors import ScanError
from envscan.model.redact.personal import redactor
from envscan.model.report import redacted
from envscan.model.wording import printable
from envscan.output.compare import fleet, pair, render
from envscan.output.markdown import listing
from envscan.output.terminal import paint, wants_colour
from envscan.sources import saved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports",
        nargs="+",
        metavar="REPORT",
        help="two reports, the one that worked first; or many, or a folder",
    )
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="list every difference and every odd node"
    )
    add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = arguments.reports
    if paths.count("-") > 1:
        raise ScanError("standard input can hold only one of the reports")
    if len(paths) > 2 or any(map(os.path.isdir, paths)):
        return _many(paths, arguments)
    if len(paths) == 1:
        saved.load(paths[0])  # a mistyped folder should be called that
        raise ScanError("diff needs two reports, or a folder of them", "`envscan show REPORT` judges one")
    return _two(paths, arguments)


def _two(paths: list[str], arguments: argparse.Namespace) -> int:
    from envscan.api import assess

    reports = [assess(saved.load(path)) for path in paths]
    plain = pair.compare(paths, reports)

    def write(destination: Destination) -> None:
        result = plain
        if destination.redact:
            names = [os.path.basename(path) for path in paths]
            names = names if len(set(names)) == 2 else [f"{names[0]} (first)", f"{names[1]} (second)"]
            result = pair.compare(names, [redacted(report) for report in reports])
        _deliver(render.pair_lines(result, arguments.verbose), render.pair_document(result), destination)

    to_each(arguments, write)
    return plain.exit_code


def _many(paths: list[str], arguments: argparse.Namespace) -> int:
    result = fleet.compare(paths)

    def write(destination: Destination) -> None:
        clean = redactor(result.sample) if destination.redact else str
        document = render.fleet_document(result, clean) if destination.form == "json" else {}
        _deliver(render.fleet_lines(result, arguments.verbose, clean), document, destination)

    to_each(arguments, write)
    return result.exit_code


def _deliver(lines: list[render.Line], document: dict[str, Any], destination: Destination) -> None:
    if destination.form == "json":
        text = json.dumps(document, indent=2)
    elif destination.form == "markdown":
        text = listing("envscan diff", [line.text for line in lines])
    else:
        colour = destination.file is None and wants_colour(sys.stdout)
        text = "\n".join(paint(printable(text), style, colour and bool(style)) for text, style in lines)
    deliver(text + "\n", destination.file)
