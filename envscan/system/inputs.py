"""A probe's only way to files, folders and variables.

Whatever is read is noted with its stamp, so the cache can tell later whether a conclusion still holds.
Nothing here raises on a missing or unreadable file, or blocks on a pipe. A read that fails gives what an
absent file would, and is noted, so that the scan is incomplete and the conclusion is not cached.
"""

import mmap
import os
import re
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar, cast

from envscan.model.facts import Unchecked
from envscan.system import stamps
from envscan.system.sealed import READ_AT_ONCE
from envscan.system.stamps import ABSENT, DENIED, FAILED, FOLDER, UNSETTLED, Stamp, Stamps

T = TypeVar("T")

MAX_READ = 64 << 20
# A file system's clock ticks coarsely: a file this fresh may change again and keep its stamp.
SETTLE_NS = 2_000_000_000
_WORKING_FOLDER = "\0"  # among the variables, under a name that none can have

Seen = tuple[dict[str, Any], dict[str, dict[str, bool]]]  # each path's status, and each folder's listing


def head(path: str, limit: int = 8192) -> bytes:
    """The start of a file, for what is never cached. Empty unless it is a readable, regular file."""
    if os.path.isfile(path):
        with suppress(OSError):
            descriptor = os.open(path, READ_AT_ONCE)
            try:
                return _read(descriptor, limit)
            finally:
                os.close(descriptor)
    return b""


def _read(descriptor: int, most: int) -> bytes:
    data = os.read(descriptor, most)
    while data and len(data) < most and (more := os.read(descriptor, most - len(data))):
        data += more
    return data


class Inputs:
    def __init__(self, variables: Mapping[str, str], working_folder: str) -> None:
        self._working_folder = working_folder
        # Where a file that is closed to this user hides something. Elsewhere the job passes over it too.
        self.installation: tuple[str, ...] = ()
        self._variables = variables
        self._settled_before = time.time_ns() - SETTLE_NS
        self._stats: dict[str, os.stat_result | None] = {}
        self._listings: dict[str, dict[str, bool]] = {}
        self.begin({})

    def begin(self, known: dict[str, Any], keep: bool = True) -> None:
        """Start a probe's record afresh. `known` holds the per-file facts of its last run.

        Without `keep` there is no cache, and the costlier stamps are not made.
        """
        self.stamps: Stamps = {kind: {} for kind in stamps.KINDS}
        self.unchecked: list[Unchecked] = []
        self.failures: dict[str, str] = {}  # path -> why it could not be read
        self.file_facts: dict[str, dict[str, Any]] = {}  # by kind, then by path
        self.learned = False  # whether `file_facts` holds anything new
        self._files = self.stamps["file"]
        self._known, self._keep = known, keep

    def skip(self, what: str, why: str, needed: bool = False, packages: tuple[str, ...] = ()) -> None:
        """Say that something could not be checked. If the verdict `needed` it, the scan is incomplete."""
        self.unchecked.append(Unchecked(what, why, needed, packages=packages))

    @property
    def working_folder(self) -> str:
        """A conclusion that rests on it holds in no other."""
        self.variable(_WORKING_FOLDER)
        return self._working_folder

    def absolute(self, path: str) -> str:
        return path if os.path.isabs(path) else os.path.join(self.working_folder, path)

    def variable(self, name: str) -> str | None:
        self.stamps["variable"][name] = self.variable_stamp(name)
        return self._variables.get(name)

    def variables_like(self, pattern: str) -> int:
        """The stamp of all the variables whose names match a regular expression."""
        self.variable(f"={pattern}")  # no name begins so
        return cast(int, self.stamps["variable"][f"={pattern}"])

    def stamp(self, path: str) -> Stamp:
        self.stat(path)
        return cast(Stamp, self._files[path])

    def folder_stamp(self, folder: str) -> Stamp:
        """Unlike a listing, it also moves where an entry is replaced by one of the same name."""
        _, stamp = self._status(folder)
        self.stamps["folder"][f"{folder}\0"] = stamp, None
        return stamp

    def last_stamp(self, path: str) -> Stamp:
        """As it was when it was looked at, with no call and no note. UNSETTLED if it never was."""
        return self._stamp(self._stats[path]) if path in self._stats else UNSETTLED

    def rest_on_all_seen(self) -> None:
        """For a conclusion that may have come from anything that was looked at."""
        for path in list(self._stats):
            self.stat(path)
        for folder in list(self._listings):
            self.listing(folder)

    def unsettle(self) -> None:
        """The conclusion holds for this scan only."""
        self._files[""] = UNSETTLED

    def skip_this_time(self, what: str, why: str) -> None:
        """For something that may work next time, so that this answer must not be cached."""
        self.failures[what] = why
        self.skip(what, why)

    def fail(self, path: str, error: OSError | ValueError) -> Stamp:
        """Note why `path` could not be read, and return the stamp that this amounts to."""
        if not isinstance(error, OSError) or error.errno in stamps.NO_SUCH_FILE:
            return ABSENT
        denied = isinstance(error, PermissionError) and _is_closed(path)
        if denied and not os.path.join(path, "").startswith(self.installation):
            return DENIED
        self._note_failure(path, error.strerror or str(error), "denied" if denied else "failed")
        return FAILED

    def stat(self, path: str) -> os.stat_result | None:
        if path in self._files:
            return self._stats.get(path)
        status, stamp = self._status(path)
        self._files[path] = FOLDER if status and stat.S_ISDIR(status.st_mode) else stamp
        return status

    def is_file(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISREG(status.st_mode)

    def is_program(self, path: str) -> bool:
        return self.is_file(path) and os.access(path, os.X_OK)  # chmod and chown change the stamp

    def is_folder(self, path: str) -> bool:
        status = self.stat(path)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def real_path(self, path: str) -> str:
        links: dict[str, str] = self.stamps["link"]
        if path not in links:
            try:
                links[path] = os.path.realpath(path, strict=True)
            except OSError as error:
                self.fail(path, error)
                links[path] = os.path.realpath(path)
        return links[path]

    def listing(self, folder: str, suffixes: tuple[str, ...] = ()) -> Mapping[str, bool]:
        """Name -> is it a folder; empty if `folder` cannot be listed.

        With `suffixes`, other files are left out, so a job's logs do not spoil the cache.
        """
        key = "\0".join((folder, *suffixes))
        if not self._keep or key in self.stamps["folder"]:
            return self._list(folder, suffixes)
        changed, entries = self.stamped_listing(folder, suffixes)
        self.stamps["folder"][key] = changed, stamps.of_listing(entries)
        return entries

    def stamped_listing(self, folder: str, suffixes: tuple[str, ...]) -> tuple[Stamp, Mapping[str, bool]]:
        _, stamp = self._status(folder)  # a stamp is always taken before the listing that it vouches for
        entries = self._list(folder, suffixes)
        return stamp if folder in self._listings else UNSETTLED, entries

    def read_bytes(self, path: str, limit: int | None = None) -> bytes | None:
        """The whole file, or its first `limit` bytes; None unless it is a readable, regular file."""
        descriptor = self._open(path)
        if descriptor is None:
            return None
        try:
            wanted = cast(os.stat_result, self._stats[path]).st_size
            if limit is not None:
                wanted = min(wanted, limit)
            elif wanted > MAX_READ:
                self._note_failure(path, f"it is larger than {MAX_READ >> 20} MiB", "failed")
                return None
            return _read(descriptor, wanted)
        except OSError as error:
            self.fail(path, error)
            return None
        finally:
            os.close(descriptor)

    def read_text(self, path: str, limit: int | None = None) -> str | None:
        data = self.read_bytes(path, limit)
        return None if data is None else data.decode("utf-8-sig", "replace")

    def map(self, path: str) -> mmap.mmap | bytes | None:
        """The file mapped read-only, holding a descriptor until it is dropped; None as for `read_bytes`."""
        descriptor = self._open(path)
        if descriptor is None:
            return None
        try:
            return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        except ValueError:  # an empty file
            return b""
        except OSError as error:
            self.fail(path, error)
            return None
        finally:
            os.close(descriptor)

    def fact(self, kind: str, path: str, read: Callable[[str], T]) -> T:
        """`read(path)`, or what it gave last time if the file is unchanged.

        `read` looks at that file alone and returns plain JSON values: lists, not tuples.
        """
        self.stat(path)
        stamp, facts = self._files[path], self.file_facts.setdefault(kind, {})
        if (entry := facts.get(path)) is None or entry[0] != stamp:
            entry = self._known.get(kind, {}).get(path)
            if entry is None or entry[0] != stamp or stamp is UNSETTLED:
                entry, self.learned = (stamp, read(path)), True
            facts[path] = entry
        return cast(T, entry[1])

    def seen_in(self, folders: tuple[str, ...]) -> Seen:
        """What was looked at there, for `recalling`."""
        statuses = {
            path: status and [*status, status.st_mtime_ns, status.st_ctime_ns]
            for path, status in self._stats.items()
            if path.startswith(folders) and self._stamp(status) is not UNSETTLED
        }
        return statuses, {folder: each for folder, each in self._listings.items() if folder in statuses}

    def stamps_from(self, seen: Seen) -> Stamps:
        """Those that rest on the earlier look."""
        return {
            kind: {
                key: stamp for key, stamp in self.stamps[kind].items() if key.partition("\0")[0] in seen[0]
            }
            for kind in ("folder", "file")
        }

    def recalling(self, seen: Seen) -> "Inputs":
        """Inputs that answer from an earlier look, with its stamps, which are yet to be compared."""
        inputs = Inputs(self._variables, self._working_folder)
        inputs.installation = self.installation
        statuses, inputs._listings = seen
        inputs._stats = {
            path: row and os.stat_result(row[:-2], {"st_mtime_ns": row[-2], "st_ctime_ns": row[-1]})
            for path, row in statuses.items()
        }
        return inputs

    def _note_failure(self, path: str, why: str, read: Literal["denied", "failed"]) -> None:
        if path not in self.failures:
            self.failures[path] = why
            self.unchecked.append(Unchecked(path, f"cannot be read: {why}", True, read))

    def _open(self, path: str) -> int | None:
        try:
            return os.open(path, READ_AT_ONCE) if self.is_file(path) else None
        except OSError as error:
            self.fail(path, error)
            self._files[path] = UNSETTLED  # who may open a file changes without its stamp
            return None

    def _status(self, path: str) -> tuple[os.stat_result | None, Stamp]:
        """A failure is not remembered, so that each probe which meets it notes it."""
        if path not in self._stats:
            try:
                self._stats[path] = os.stat(path)
            except (OSError, ValueError) as error:
                if (stamp := self.fail(path, error)) != ABSENT:
                    return None, stamp
                self._stats[path] = None
        return self._stats[path], self._stamp(self._stats[path])

    def _stamp(self, status: os.stat_result | None) -> Stamp:
        if status is None or not self._keep:
            return UNSETTLED if status else ABSENT
        if status.st_ctime_ns > self._settled_before or (
            os.name == "nt" and status.st_mtime_ns > self._settled_before  # there, ctime is the birth
        ):
            return UNSETTLED
        return stamps.of_status(status)

    def variable_stamp(self, name: str) -> int:
        """A checksum, because the value may be a secret."""
        found: object = self._working_folder if name == _WORKING_FOLDER else None
        if name.startswith("="):
            like = re.compile(name[1:]).fullmatch
            found = sorted(each for each in self._variables.items() if like(each[0]))
        return stamps.checksum(self._variables.get(name, found))

    def _list(self, folder: str, suffixes: tuple[str, ...]) -> dict[str, bool]:
        entries = self._listings.get(folder)
        if entries is None:
            failures = len(self.failures)
            try:
                entries = {entry.name: self._leads_to_folder(entry) for entry in os.scandir(folder)}
            except (OSError, ValueError) as error:
                if self.fail(folder, error) != ABSENT:
                    return {}
                entries = {}
            entries.pop("__pycache__", None)
            if len(self.failures) == failures:
                self._listings[folder] = entries
        if not suffixes:
            return entries
        return {name: inner for name, inner in entries.items() if inner or name.endswith(suffixes)}

    def _leads_to_folder(self, entry: os.DirEntry[str]) -> bool:
        try:
            return entry.is_dir()
        except OSError as error:  # a link
            self.fail(entry.path, error)
            return False


def _is_closed(path: str) -> bool:
    """Whether permissions explain a refusal, which the job will then meet too."""
    if os.path.exists(path):
        return not os.access(path, os.R_OK)
    folder = os.path.realpath(path)
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return not os.access(folder, os.X_OK)
