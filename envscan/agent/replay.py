"""Python's own importer, with its reads of installed files answered from what an earlier proof read.

On a shared file system each of those reads is a round trip. sources/proofs/replay.py lends the answers, and
a scan compares their stamps as it would those of a remembered proof.
"""

import errno
import marshal
import os
import sys
import zlib
from importlib.machinery import SourceFileLoader

MYPY = False
if MYPY:
    from typing import Any

LENT, RECORDED = ".replay-lent", ".replay-recorded"  # in the scratch folder
FORMAT = 4  # of marshal, which both Pythons read
_PLATFORMS_OWN = {"st_blksize", "st_blocks", "st_flags", "st_file_attributes"}.intersection(
    dir(os.stat_result)
)

_codes: "dict[str, tuple[bool, bytes]]" = {}  # by source: whether it is a link, and its marshalled code
taken: "set[str]" = set()  # the sources whose code was asked for, also by runpy, with no import


class Replay:
    def __init__(self, scratch: str) -> None:
        with open(os.path.join(scratch, LENT), "rb") as file:
            lent = marshal.loads(file.read())
        self._folders: "tuple[str, ...]" = lent["folders"]  # no child can change these
        self._to_record: "tuple[str, ...]" = lent["to_record"]
        self._statuses: "dict[str, list[int] | None]" = lent["statuses"]
        self._listings: "dict[str, dict[str, bool]]" = lent["listings"]
        # Compiling may then end otherwise, as at an invalid escape sequence.
        if sys.flags.optimize or any(each.lstrip().startswith("e") for each in sys.warnoptions):
            self._to_record = ()
        else:
            _codes.update(lent["codes"])
        self._scratch = os.path.join(scratch, "")
        self._record = open(self._scratch + RECORDED, "ab", buffering=0)  # noqa: SIM115
        self._asked: "dict[tuple[Any, str], Any]" = {}
        self._stat, self._lstat, self._listdir = os.stat, os.lstat, os.listdir

    def start(self) -> None:
        read_code = SourceFileLoader.get_code

        def get_code(loader: "Any", fullname: str) -> "Any":
            # Another loader may rewrite the source.
            if type(loader) is not SourceFileLoader or not isinstance(loader.path, str):
                return read_code(loader, fullname)
            taken.add(loader.path)
            if loader.path in _codes:
                return marshal.loads(_codes[loader.path][1])
            code = read_code(loader, fullname)
            if loader.path.startswith(self._to_record):
                self._keep(loader.path, code)
            return code

        setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
        importers: "Any" = sys.modules[os.name]  # `os` has names of its own for these functions
        importers.stat, importers.listdir = self.stat_for_importer, self.replay_listdir
        # `inspect` resolves the path of every loaded module, which is half of the calls of `import torch`.
        replace(os, "stat", self.stat)
        replace(os, "lstat", self.lstat)

    def stat_for_importer(self, path: "Any", **options: "Any") -> "Any":
        if options or not self._is_fixed(path):
            return self._stat(path, **options)
        folder, name = os.path.split(path)
        # A proof rests on the absence of an __init__.py itself, and not on its folder's listing.
        if (
            name.startswith("__init__.")
            and name != "__init__.py"
            and name not in self._listings.get(folder, (name,))
        ):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return self._recalled(self._stat, path)

    def stat(self, path: "Any", **options: "Any") -> "Any":
        if options or not self._is_fixed(path):
            return self._stat(path, **options)
        return (self._recalled if path in _codes else self._once)(self._stat, path)

    def lstat(self, path: "Any", **options: "Any") -> "Any":
        if options or not self._is_fixed(path):
            return self._lstat(path, **options)
        is_plain = path in _codes and not _codes[path][0]
        return (self._recalled if is_plain else self._once)(self._lstat, path)

    def replay_listdir(self, path: "Any" = ".") -> "Any":
        is_known = isinstance(path, str) and path in self._listings
        return list(self._listings[path]) if is_known else self._listdir(path)

    def _is_fixed(self, path: "Any") -> bool:
        """In one of the folders, or on the way to one."""
        if not isinstance(path, str) or not path or path.startswith(self._scratch):
            return False
        return path.startswith(self._folders) or any(each.startswith(path + os.sep) for each in self._folders)

    def _recalled(self, ask: "Any", path: str) -> "Any":
        row = self._statuses.get(path)
        if not row:
            return self._once(ask, path)
        modified, changed = row[-2:]
        fields = dict.fromkeys(_PLATFORMS_OWN, 0)  # type: dict[str, float]
        for name, time in (("st_atime", modified), ("st_mtime", modified), ("st_ctime", changed)):
            fields.update({name: time // 10**9 + time % 10**9 * 1e-9, name + "_ns": time})
        return os.stat_result(row[:-2], fields)

    def _once(self, ask: "Any", path: str) -> "Any":
        if (ask, path) not in self._asked:
            self._asked[ask, path] = ask(path)
        return self._asked[ask, path]

    def _keep(self, path: str, code: "Any") -> None:
        """In one write, as forks share the file; with a checksum, as one may be killed while it writes."""
        try:
            is_link, data = _codes[path] = os.path.islink(path), marshal.dumps(code)
            self._record.write(marshal.dumps((path, is_link, zlib.crc32(data), data), FORMAT))
        except (OSError, ValueError):
            pass


def may_spell(path: str, name: str) -> bool:
    """False if that source's code is at hand and lacks the name, so that it need not be read."""
    return path not in _codes or name.encode() in _codes[path][1]


def replace(owner: "Any", name: str, function: "Any") -> None:
    """With one that is said to take the same options."""
    real = getattr(owner, name)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if real in abilities:
            abilities.add(function)
    setattr(owner, name, function)


def start_in(scratch: str) -> None:
    if os.path.isfile(os.path.join(scratch, LENT)):
        Replay(scratch).start()
