"""Runs one program after another with no network and no writes. The confinement is set up only once."""

import os
import queue
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from envscan.system.children import KEPT_OUTPUT, MARK, Child, Message, start_confined
from envscan.system.inputs import head

_LONGEST_ANSWER = 8 << 20
_SERVE = f"""while read -r _; do
    /bin/sh ./request </dev/null >output 2>complaint
    echo "{MARK.decode()}{{\\"status\\": $?}}"
done <next"""


class Answer(NamedTuple):
    status: int | None  # None: it could not be asked
    output: str
    complaint: str


class ConfinedShell(ExitStack):
    """It starts on first use, and leaves nothing behind."""

    _child: Child | None = None

    def ask(self, words: Sequence[str], variables: Mapping[str, str], folder: str, deadline: float) -> Answer:
        """`deadline` is a reading of time.monotonic()."""
        try:
            child = self._child = self._child or self._start()
            self._request(words, {**variables, "TMPDIR": self._scratch}, folder)
        except (OSError, ValueError) as error:
            return Answer(None, "", str(error))
        while time.monotonic() < deadline and not child.has_ended():
            try:
                status = self._messages.get(timeout=0.05)["status"]
            except queue.Empty:
                continue
            return Answer(status, self._read("output", _LONGEST_ANSWER), self._read("complaint", KEPT_OUTPUT))
        return Answer(None, "", f"it {child.wait(deadline).describe()}")

    def _start(self) -> Child:
        import tempfile

        if not hasattr(os, "mkfifo"):
            raise OSError("there is no POSIX shell")
        self._scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="envscan-"))
        pipe = os.path.join(self._scratch, "next")
        os.mkfifo(pipe)
        self._next = os.open(pipe, os.O_RDWR)
        self.callback(os.close, self._next)
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        child = start_confined(["/bin/sh", "-c", _SERVE], {}, self._scratch, self._messages.put)
        self.callback(child.kill)
        return child

    def _request(self, words: Sequence[str], variables: Mapping[str, str], folder: str) -> None:
        names = (name for name in variables if name.isidentifier() and name.isascii())
        lines = [f"command export {name}={shlex.quote(variables[name])} 2>/dev/null" for name in names]
        lines.append(f"cd {shlex.quote(folder)} && exec {shlex.join(words)}")
        with open(os.path.join(self._scratch, "request"), "wb") as file:
            file.write(os.fsencode("\n".join(lines)))
        os.write(self._next, b"\n")

    def _read(self, name: str, limit: int) -> str:
        return os.fsdecode(head(os.path.join(self._scratch, name), limit))
