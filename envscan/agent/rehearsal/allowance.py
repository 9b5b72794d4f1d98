"""Ends a turn with models that has worked too long, or has taken too much memory.

Imports are no work: a package of models loads most of itself at its first call, as it would for the job.
"""

import resource
import signal
import sys
import time
from contextlib import suppress

MYPY = False
if MYPY:
    from typing import Any

_SECONDS_OF_WORK = 3.0
_MOST_KIBIBYTES = 1500000  # more than before the turn
_TICK = 0.05


def start(late: "type[BaseException]") -> None:
    """`late` is raised in whatever is running then."""
    left, last, most = _SECONDS_OF_WORK, time.process_time(), _kibibytes() + _MOST_KIBIBYTES

    def tick(_: int, frame: "Any") -> None:
        nonlocal left, last
        while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        before, last = last, time.process_time()
        left -= 0 if frame else last - before
        if left < 0 or _kibibytes() > most:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise late

    _limit_allocations()
    signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, _TICK, _TICK)


def _limit_allocations() -> None:
    """No tick interrupts one large operation. What is only reserved counts here too, hence the margin."""
    with suppress(OSError, ValueError), open("/proc/self/statm", encoding="ascii") as file:
        most = int(file.read().split()[5]) * resource.getpagesize() + _MOST_KIBIBYTES * 2048
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _kibibytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (1024 if sys.platform == "darwin" else 1)
