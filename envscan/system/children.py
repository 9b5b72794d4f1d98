"""Child processes under a deadline, which leave nothing behind.

An agent answers in marked lines on standard output, so whatever else is printed there does no harm.
"""

import errno
import json
import locale
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import IO, Any, NamedTuple

from envscan.system import interruptions

MARK = b"@@envscan "
KEPT_OUTPUT = 16 << 10
LONGEST_LINE = 16 << 20
# A process stuck inside a driver cannot be killed; it is not waited for longer than this.
GRACE_SECONDS = 1.0

_DESCRIPTORS = 1024
_WINDOWS_EXCEPTIONS = 0xC0000000
_WINDOWS_CRASHES = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC000007B: "a DLL is damaged or for another processor",
    0xC0000135: "a DLL was not found",
    0xC0000139: "a DLL lacks a function",
    0xC0000409: "aborted",
}

Message = dict[str, Any]

_running: set["Child"] = set()
_starting = threading.Lock()  # held from the start of a child until it is in `_running`


class Ended(NamedTuple):
    status: int | None  # negative: killed by that signal. None: ran past its deadline
    messages: tuple[Message, ...]
    output: str  # the end of all else that it printed, on either stream

    def describe(self) -> str:
        if self.status is None:
            return "did not answer in time"
        if self.status >= _WINDOWS_EXCEPTIONS:
            known = _WINDOWS_CRASHES.get(self.status)
            return f"crashed with status 0x{self.status:X}{f' ({known})' if known else ''}"
        if self.status >= 0:
            return f"exited with status {self.status}"
        try:
            return f"was killed by {signal.Signals(-self.status).name}"
        except ValueError:
            return f"was killed by signal {-self.status}"


def agent(name: str) -> str:
    """The path of a script in envscan/agent."""
    return os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "agent", f"{name}.py")


def confined(
    command: Sequence[str], variables: Mapping[str, str], by: str = "confine"
) -> tuple[list[str], dict[str, str]]:
    """What starts it with no network and no writes outside its folder.

    Another agent `by` sets other bounds.
    """
    if not _can_confine():
        return list(command), dict(variables)
    # The job's variables could keep envscan's own Python from starting.
    own = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    own |= {f"JOB_{name}": value for name, value in variables.items()}
    return [sys.executable, "-I", "-S", agent(by), *command], own


def start_confined(
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: str,
    on_message: Callable[[Message], None] | None = None,
) -> "Child":
    """Where it can, the fork confines itself, which saves the start of a Python in between."""
    if not (may_fork() and _can_confine()):
        return Child(*confined(command, variables), folder, on_message)
    from envscan.agent import confine

    def become() -> None:
        try:
            # Popen waits until one of them is closed, and a mount may hang.
            is_listed = os.path.isdir("/proc/self")
            os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1 if is_listed else _DESCRIPTORS)
            confine.become(
                list(command), {os.fsencode(name): os.fsencode(variables[name]) for name in variables}
            )
        finally:
            os._exit(1)

    return Child(command, variables, folder, on_message, become)


def may_fork() -> bool:
    """Not beside the caller's threads, of which Python does not know those that CUDA or OpenMP started."""
    try:
        return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return True


def _can_confine() -> bool:
    return sys.platform == "linux" and bool(find_spec("_ctypes"))


class Child:
    """Starts at once (or raises OSError), so that other work can overlap it."""

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        folder: str | None = None,
        on_message: Callable[[Message], None] | None = None,
        first: Callable[[], None] | None = None,
    ) -> None:
        self._messages: list[Message] = []
        self._output = b""
        self._on_message = on_message
        start = partial(
            subprocess.Popen,
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with interruptions.postponed(), _starting:
            if sys.platform == "win32":
                from envscan.system import win32

                # Without SYSTEMROOT, Python cannot start.
                needed = {"SYSTEMROOT": os.environ.get("SYSTEMROOT", r"C:\Windows")}
                with win32.without_dialogs():
                    self._process = start(env={**needed, **variables})
                self._tree = win32.ProcessTree(self._process.pid)
            else:
                self._process = start(env=dict(variables), start_new_session=True, preexec_fn=first)
            _running.add(self)
            self._reader = threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True)
            try:
                self._reader.start()
            except RuntimeError:  # a thread counts towards the user's limit of processes
                self.kill()
                raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def wait(self, deadline: float) -> Ended:
        """`deadline` is a reading of time.monotonic()."""
        try:
            # The pipe closes at once when it exits, unless a process that it started holds it too.
            while self._reader.is_alive() and self._process.poll() is None and time.monotonic() < deadline:
                self._reader.join(0.05)
            status: int | None = self._process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            status = None
        finally:
            self.kill()
        self._reader.join(GRACE_SECONDS / 2)
        output = self._output.replace(b"\r\n", b"\n").decode(locale.getpreferredencoding(False), "replace")
        return Ended(status, tuple(self._messages), output.strip())

    def kill(self) -> None:
        self.signal_end()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS / 2)
        _running.discard(self)

    def signal_end(self) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._tree.kill()
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
                # Intel's and LLVM's OpenMP remove this only at an orderly exit.
                os.unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{self._process.pid}_{os.getuid()}")

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(LONGEST_LINE):
                message = _message(line)
                if message is not None:
                    self._messages.append(message)
                    if self._on_message:
                        self._on_message(message)
                elif line.strip():
                    self._output = (self._output + line)[-KEPT_OUTPUT:]


def _message(line: bytes) -> Message | None:
    if not line.startswith(MARK):
        return None
    try:
        message = json.loads(line[len(MARK) :])
    except ValueError:
        return None
    return message if isinstance(message, dict) else None


def kill_all() -> None:
    """End the children that are still running, as after Ctrl-C."""
    with interruptions.postponed():
        locked = _starting.acquire(timeout=GRACE_SECONDS)
        try:
            # All before any is waited for: a worker may be killed itself in a moment.
            for child in list(_running):
                child.signal_end()
        finally:
            if locked:
                _starting.release()
        for child in list(_running):
            child.kill()


def forget_all() -> None:
    """For a forked worker: its parent's children are not its own."""
    _running.clear()
