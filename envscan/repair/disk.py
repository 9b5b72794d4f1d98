"""This machine's files, as planning reads them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from envscan.formats.record import Recorded, wheel_record
from envscan.model.facts.distributions import Distribution
from envscan.system.inputs import Inputs


class Disk:
    """Without `variables` it is that of a saved report: nothing is found on it, and nothing is missed."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self.is_live, self.variables = variables is not None, variables or {}
        home = self.variables.get("HOME") or self.variables.get("USERPROFILE") or os.path.expanduser("~")
        self.home = home if self.is_live else ""

    def status(self, *parts: str) -> os.stat_result | None:
        with suppress(OSError, ValueError):
            return os.stat(os.path.join(*parts)) if self.is_live else None
        return None

    def glob(self, folder: str, pattern: str) -> Iterator[str]:
        if self.is_live:
            import glob

            yield from glob.iglob(os.path.join(glob.escape(folder), pattern))

    def text(self, *parts: str) -> str:
        return (self.is_live and Inputs({}, "/").read_text(os.path.join(*parts))) or ""

    def record(self, copy: Distribution) -> dict[str, Recorded]:
        return wheel_record(self.text(copy.location, copy.metadata, "RECORD"))

    def lacks(self, path: str) -> bool:
        return self.is_live and not self.status(path)

    def lacks_program(self, program: str) -> bool:
        if not self.is_live:
            return False
        import shutil  # late, like glob: every scan that finds a fault imports this module

        return not shutil.which(program, path=self.variables.get("PATH"))

    def is_linked(self, *parts: str) -> bool:
        """Whether the file has another name, such as one in an installer's cache."""
        return (status := self.status(*parts)) is not None and status.st_nlink > 1

    def unused(self, path: str) -> str:
        """`path`, or a name like it that nothing has yet."""
        stem, suffix = (path[:-3], ".py") if path.endswith(".py") else (path, "")
        number = 1
        while self.is_live and os.path.lexists(path):
            number += 1
            path = f"{stem}{number}{suffix}"
        return path
