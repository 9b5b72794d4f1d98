"""Which releases the index has, and when they came."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from envscan.knowledge import parse_toml
from envscan.knowledge.packages import package
from envscan.model import ranges
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import MASK
from envscan.model.versions import compare, numbers, parse, series
from envscan.repair.index import WHEELS_ONLY, Index, is_final

_SMALL = 1 << 20
_OLDEST_MINOR = 7  # of the Pythons that uv resolves for
_NEVER = "2999-01-01"


class Release(NamedTuple):
    version: str
    date: str = ""  # ISO; empty where the index gives no upload times
    has_wheel: bool = True
    is_pure: bool = False
    source_size: int = 0


def days_after(date: str, days: int) -> str:
    return str(datetime.date.fromisoformat(date) + datetime.timedelta(days)) if date else ""


def is_compiled(copy: Distribution) -> bool:
    return any(not tag.endswith("-any") for tag in copy.tags) or bool(package(copy.name).compiled)


class Catalog:
    def __init__(self, index: Index, snapshot: Snapshot) -> None:
        self.index, self._project, self._installed = index, snapshot.project, snapshot.installed()

    def date_of(self, name: str, version: str) -> str:
        # With a date to meet, uv passes over the indexes that give none.
        release = parse(version) and self._find(name, f"=={version}", "--exclude-newer", _NEVER)
        return release.date if release else ""

    def newest(self, name: str, specifier: str = "", date: str = "") -> Release | None:
        """As of `date`. Source alone will do for pure Python: anything else takes too long to build."""
        dated = ("--exclude-newer", days_after(date, 1)) if date else ()
        release = self._find(name, specifier, *dated)
        if release is None or release.has_wheel or self._is_pure(name):
            return release
        return self._find(name, specifier, *dated, *WHEELS_ONLY)

    def oldest(self, name: str, specifier: str = "") -> Release | None:
        return self._find(name, specifier or ">0", "--resolution", "lowest-direct", *WHEELS_ONLY)

    def as_of(self, name: str, specifier: str, date: str) -> Release | None:
        """The release of that day, or else the first since then that has a wheel for this Python."""
        if release := self.newest(name, specifier, date):
            return release
        first = self.oldest(name, specifier) if date else None
        if first and first.date:
            return self.newest(name, specifier, first.date)
        return None

    def small_source(self, name: str, specifier: str, date: str) -> Release | None:
        """A release that has no wheel for this Python, but so little to compile that it is worth a try."""
        release = self._find(name, specifier, *(("--exclude-newer", days_after(date, 1)) if date else ()))
        return release if release and not release.has_wheel and 0 < release.source_size < _SMALL else None

    def on_any_python(self, name: str, date: str) -> str:
        """The newest release on `date`, even if this Python is too new for it."""
        dated = ("--exclude-newer", days_after(date, 1), *WHEELS_ONLY)
        found = (
            self._find(name, "", *dated, "--python-version", each) for each in ("3.12", "3.10", "3.8", "3.7")
        )
        return next((release.version for release in found if release), "")

    def for_an_older_python(
        self, name: str, specifier: str, date: str, python: str
    ) -> tuple[str, str] | None:
        """The release of `date` and the newest Python that has its wheel, if `python` has none."""
        dated = ("--exclude-newer", days_after(date, 1), *WHEELS_ONLY)
        if self._find(name, specifier, *dated):
            return None
        for minor in range(numbers(python)[1] - 1, _OLDEST_MINOR - 1, -1):
            if release := self._find(name, specifier, *dated, "--python-version", f"3.{minor}"):
                return release.version, f"3.{minor}"
        return None

    def between(self, name: str, near: str, far: str) -> list[str]:
        """Starting next to `near`, without either."""
        if ranges.lies_above(f"=={far}", near):
            return self.index.releases(name, f">{near},<{far}")[::-1]
        return self.index.releases(name, f">{far},<{near}")

    def series_between(self, name: str, near: str, far: str) -> list[str]:
        """As `between`, but only the last patch of each series, for patches seldom change an interface."""
        if series(near) == series(far):
            return self.between(name, near, far)
        is_up = compare(far, near) > 0
        found: list[str] = []
        floor, ceiling = (near, series(far)) if is_up else (far, series(near))
        while version := self.index.newest(name, f">{floor},<{ceiling}"):
            found += [version] if is_final(version) else []
            ceiling = series(version)
        return found[::-1] if is_up else found

    def options(self, name: str) -> Sequence[str]:
        """The indexes that the project's file names for it."""
        pin = self._project.pin(name)
        return pin.options if pin and not any(MASK in word for word in pin.options) else ()

    def _is_pure(self, name: str) -> bool:
        if copy := self._installed.get(name):
            return not is_compiled(copy)
        latest = self._find(name, "", *WHEELS_ONLY)
        return latest.is_pure if latest else not package(name).compiled

    def _find(self, name: str, specifier: str, *options: str) -> Release | None:
        lock = self.index.lock(name + specifier, *options, *self.options(name))
        found = parse_toml(lock).get("packages", ()) if lock else ()
        if not found or "version" not in found[0]:
            return None
        wheels = found[0].get("wheels", [])
        files = [*wheels, found[0].get("sdist", {})]
        date = min((str(file["upload-time"])[:10] for file in files if "upload-time" in file), default="")
        is_pure = any(file.get("url", file.get("path", "")).endswith("-any.whl") for file in wheels)
        return Release(found[0]["version"], date, bool(wheels), is_pure, files[-1].get("size", 0))
