"""A command's work in a fork, so that the process that was started can outlive a hung mount.

A call to a file server that does not answer cannot be interrupted, and sometimes not even killed.
"""

import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from envscan.model.errors import ScanError
from envscan.system import interruptions

GRACE_SECONDS = 6.0  # after a deadline, for judging and printing on a slow file system
_TICK = 0.25  # time is counted in these, so that a suspended job does not run out of it
_TO_CLEAN_UP = 4.0
_MOST_DESCRIPTORS = 1 << 16  # no address is so low
_AT_FDCWD = 0xFFFFFF9C  # the first argument of a call whose second is the path

_to_watcher: int | None = None


class Lost(ScanError):
    """The work hung or crashed; `note` is the last that it left."""

    def __init__(self, why: str, note: str) -> None:
        super().__init__(why)
        self.note = note


def allow(seconds: float, note: str = "") -> None:
    """The work will end, or call this again, within that time and the grace."""
    if _to_watcher is not None:
        try:
            os.write(_to_watcher, f"{seconds} {note}\n".encode())
        except BrokenPipeError:  # the command was killed, so no report may follow
            raise interruptions.Interrupted(signal.SIGTERM) from None


def status_of(work: Callable[[], int], seconds: float) -> int:
    """Raises Lost. The fork does not return: it ends at once with the status, or lets an exception unwind."""
    global _to_watcher
    if sys.platform != "linux":
        return work()
    reader, writer = os.pipe()
    try:
        with interruptions.postponed():
            child = os.fork()
    except OSError:  # out of processes or memory
        return work()
    if child == 0:
        os.close(reader)
        _to_watcher = writer
        interruptions.heed_only_the_first()  # one from a terminal or a scheduler also comes by the watcher
        status = work()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)  # Python would first free all that it holds
    os.close(writer)
    try:
        return _watch(child, reader, seconds + GRACE_SECONDS)
    except KeyboardInterrupt as interruption:
        with interruptions.postponed(), suppress(Lost, OSError):
            os.kill(child, getattr(interruption, "number", signal.SIGINT))
            _watch(child, reader, _TO_CLEAN_UP)
        raise
    finally:
        os.close(reader)


def _watch(child: int, reader: int, seconds: float) -> int:
    poller, note = select.poll(), ""
    poller.register(reader, select.POLLIN)
    while seconds > 0:
        heard = os.read(reader, 4096) if poller.poll(_TICK * 1000) else None
        if heard:
            for line in heard.decode().splitlines():
                allowed, _, left = line.partition(" ")
                seconds, note = float(allowed) + GRACE_SECONDS, left or note
            continue
        # A worker that is stuck holds the pipe too, so its end is not the only sign.
        ended, status = os.waitpid(child, os.WNOHANG if heard is None else 0)
        if ended and os.WIFSIGNALED(status):
            raise Lost(f"the scan was killed by {signal.Signals(os.WTERMSIG(status)).name}", note)
        if ended:
            return os.WEXITSTATUS(status)
        seconds -= _TICK
    where = f" at {path}" if (path := _awaited_file(child)) else ""
    _kill_tree(child)
    raise Lost(f"the scan hangs{where} past its deadline, as when a file system does not answer", note)


def _awaited_file(child: int) -> str:
    """The file of the system call that it is in, where the kernel shows that to a parent."""
    with suppress(OSError, ValueError, OverflowError):
        with open(f"/proc/{child}/syscall") as call:
            number, first, second, *_ = (int(word, 0) for word in call.read().split())
        if number < 0:  # it waits for a page
            return ""
        if first < _MOST_DESCRIPTORS:
            path = os.readlink(f"/proc/{child}/fd/{first}")
            return path if first > 2 and os.path.isabs(path) else ""
        with open(f"/proc/{child}/mem", "rb", buffering=0) as memory:
            memory.seek(second if first & 0xFFFFFFFF == _AT_FDCWD else first)
            path = os.fsdecode(memory.read(4096).partition(b"\0")[0])
        return path if path.isprintable() else ""
    return ""


def _kill_tree(child: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for process in (root := psutil.Process(child), *root.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()
