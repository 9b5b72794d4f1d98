"""Work in a forked process: on another core, and unable to hang or crash the scan."""

import json
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NoReturn, TypeVar

from envscan.model.errors import failure_text
from envscan.system import children, interruptions

T = TypeVar("T")
_LARGEST_READ = 1 << 20
_TOO_LATE: dict[str, Any] = {"error": "did not finish in time (see --timeout)"}


class WorkFailed(Exception):
    """The message completes the sentence "the probe ..."."""


class Worker:
    """Runs `work`, which returns plain JSON. Where forking is unsafe, it runs in this process.

    The result does not wait for `afterwards`; `finish` does.
    """

    def __init__(
        self,
        work: Callable[[], Any],
        fork: bool,
        deadline: float,
        afterwards: Callable[[], Any] = lambda: None,
    ) -> None:
        self._work, self._afterwards, self._deadline = work, afterwards, deadline
        self._answer = _TOO_LATE
        self._process = 0
        self._pipe = -1
        self._poller: Any = None
        if fork and threading.active_count() == 1:
            with suppress(OSError):  # out of processes or memory
                self._fork()

    def run_unless_forked(self) -> None:
        """At once rather than when the result is wanted, so that the driver gets its share of the time."""
        if not self._process and time.monotonic() < self._deadline:
            self._answer = _attempt(self._work)
            _attempt(self._afterwards)

    def is_busy(self) -> bool:
        return bool(self._process) and not self._poller.poll(0)

    def result(self) -> Any:
        answer = self._receive() if self._process else self._answer
        if "error" in answer:
            raise WorkFailed(answer["error"])
        return answer["value"]

    def finish(self) -> None:
        """Let it end by itself, until the deadline."""
        if self._process and self._wait():
            self._reap(patience=1)

    def stop(self) -> None:
        if self._process:
            with suppress(OSError):
                os.kill(self._process, signal.SIGTERM)
            self._reap(patience=children.GRACE_SECONDS)

    def _fork(self) -> None:
        if sys.platform != "linux":
            return
        import fcntl

        self._pipe, sender = os.pipe()
        with suppress(OSError):  # so that it need not wait for the reader at each 64 KiB
            fcntl.fcntl(sender, fcntl.F_SETPIPE_SZ, _LARGEST_READ)
        self._poller = select.poll()
        self._poller.register(self._pipe, select.POLLIN)
        try:
            self._process = os.fork()
            if self._process == 0:
                os.close(self._pipe)
                _serve(self._work, self._afterwards, sender)
        finally:
            os.close(sender)

    def _wait(self) -> bool:
        return bool(self._poller.poll(min(max(self._deadline - time.monotonic(), 0), 3600) * 1000))

    def _receive(self) -> dict[str, Any]:
        chunks = [b""]
        while not chunks[-1].endswith(b"\n"):
            if not self._wait():
                self.stop()
                return _TOO_LATE
            chunks.append(os.read(self._pipe, _LARGEST_READ))
            if not chunks[-1]:
                return {"error": children.Ended(self._reap(patience=1), (), "").describe()}
        return dict(json.loads(b"".join(chunks)))

    def _reap(self, patience: float) -> int | None:
        if sys.platform != "linux":
            return None
        process, self._process = self._process, 0
        os.close(self._pipe)
        give_up = time.monotonic() + patience
        with suppress(OSError):  # the caller's program may reap children itself
            while time.monotonic() < give_up:
                ended, status = os.waitpid(process, os.WNOHANG)
                if ended:
                    return os.waitstatus_to_exitcode(status)
                time.sleep(0.0005)
            os.kill(process, signal.SIGKILL)
        return None


def side_by_side(
    work: Callable[[T], Any], items: Iterable[T], at_once: int, seconds_each: float
) -> Iterator[tuple[T, Any]]:
    """Each item with its result, or with its WorkFailed, as soon as there is one."""
    waiting = iter(items)
    running: dict[Worker, tuple[T, float]] = {}
    try:
        while True:
            for item in islice(waiting, at_once - len(running)):
                deadline = time.monotonic() + seconds_each
                with interruptions.postponed():
                    worker = Worker(partial(work, item), children.may_fork(), deadline)
                    running[worker] = item, deadline
                worker.run_unless_forked()
            if not running:
                return
            time.sleep(0.005)
            for worker, (item, deadline) in list(running.items()):
                if not worker.is_busy() or time.monotonic() > deadline:
                    yield item, _outcome(worker)
                    del running[worker]
    finally:
        with interruptions.postponed():
            for worker in running:
                worker.stop()


def _outcome(worker: Worker) -> Any:
    try:
        return worker.result()
    except WorkFailed as failure:
        return failure
    finally:
        worker.stop()


def _attempt(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"value": work()}
    except Exception as error:
        return {"error": failure_text(error)}


def _serve(work: Callable[[], Any], afterwards: Callable[[], Any], sender: int) -> NoReturn:
    status = 1
    try:
        children.forget_all()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        answer = json.dumps(_attempt(work)).encode()
        with open(sender, "wb", closefd=False) as pipe:
            pipe.write(answer + b"\n")
        afterwards()
        status = 0
    finally:
        try:
            children.kill_all()
        finally:
            os._exit(status)
