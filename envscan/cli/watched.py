"""What surrounds a command's work: the cached tables, and the watchdog."""

import argparse
import math
import os
import time
from collections.abc import Callable

from envscan.api import kept_tables
from envscan.cli import handover, output
from envscan.model.report import Report
from envscan.model.request import DEFAULT_TIMEOUT, Request
from envscan.system import own_code, watchdog

Work = Callable[[argparse.Namespace], int]


def with_tables(work: Work) -> Work:
    """For a command that scans: the tables of checks/ come from the cache, and its code goes there."""

    def run(arguments: argparse.Namespace) -> int:
        with kept_tables(os.environ, not (arguments.no_cache or vars(arguments).get("node_only"))):
            status = work(arguments)
        own_code.keep()
        return status

    return run


def by_the_watchdog(work: Work) -> Work:
    """For one that a job may wait for: it also ends at its deadline, by raising watchdog.Lost."""
    work = with_tables(work)

    def run(arguments: argparse.Namespace) -> int:
        with handover.waiting_for_children():
            if not arguments.may_fork:
                return work(arguments)
            seconds = arguments.timeout if arguments.timeout and arguments.timeout > 0 else DEFAULT_TIMEOUT
            try:
                return watchdog.status_of(lambda: work(arguments), seconds)
            except watchdog.Lost as lost:
                if not lost.note.isdigit():
                    raise
                return int(lost.note)

    return run


def decided(status: int, seconds: float) -> int:
    """It is the command's status even if what is left to do, which has that much time, should hang."""
    watchdog.allow(seconds, str(status))
    return status


def emitted(report: Report, arguments: argparse.Namespace, seconds: float) -> int:
    """A pager may take its time, and a file may not."""
    watchdog.allow(seconds)
    if any(map(output.is_stream, arguments.outputs or ["-"])):
        watchdog.allow(math.inf)
    output.deliver(report, arguments)
    return decided(report.exit_code, 0)


def from_the_start(request: Request, arguments: argparse.Namespace) -> Request:
    """On a slow file system, envscan's own start takes seconds. They count, up to a point."""
    spent = time.monotonic() - arguments.began
    return request._replace(timeout=request.timeout - min(spent, request.timeout * 0.4))
