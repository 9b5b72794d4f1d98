"""`envscan checks`: list the checks, or describe one."""

import argparse
import textwrap

from envscan.engine import catalogue
from envscan.output.formats import as_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the check to describe")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    checks = [catalogue.describe(arguments.id)] if arguments.id else list(catalogue.descriptions().values())
    if arguments.json:
        print(as_json(1, checks=tuple(checks)), end="")
    elif arguments.id:
        [check] = checks
        print(f"{check.id}: {check.title}\n\n{textwrap.fill(check.description, 100)}")
        if check.source:
            print(f"\nsource: {check.source}")
    else:
        width = max(len(check.id) for check in checks)
        print("\n".join(f"{check.id:<{width}}  {check.title}" for check in checks))
    return 0
