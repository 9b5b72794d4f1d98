"""Python's own importer, with its reads of installed files answered from what an earlier proof read.

On a shared file system each of those reads is a round trip. sources/proofs/replay.py lends the answers, and
a scan compares their stamps as it would those of a remembered proof.
"""

import errno
import io
import marshal
import os
import sys
import zlib

MYPY = False
if MYPY:
    from typing import Any

LENT, RECORDED = ".replay-lent", ".replay-recorded"  # in the scratch folder
FORMAT = 4  # of marshal, which both Pythons read
CONTENT = "\0"  # after a path, for the file's bytes rather than its code
_ENTRY_POINTS = os.path.join(".dist-info", "entry_points.txt")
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
        self._scratch, self._scratch_name = os.path.join(scratch, ""), os.path.basename(scratch)
        self._record = open(self._scratch + RECORDED, "ab", buffering=0)  # noqa: SIM115
        self._asked: "dict[tuple[Any, str], Any]" = {}
        self._stat, self._lstat, self._listdir = os.stat, os.lstat, os.listdir

    def start(self) -> None:
        # importlib.machinery would be read from its files.
        source_loader = getattr(sys.modules["_frozen_importlib_external"], "SourceFileLoader")  # noqa: B009
        read_code = source_loader.get_code

        def get_code(loader: "Any", fullname: str) -> "Any":
            # Another loader may rewrite the source.
            if type(loader) is not source_loader or not isinstance(loader.path, str):
                return read_code(loader, fullname)
            kind = getattr(sys.modules.get("importlib.metadata"), "PathDistribution", None)
            if kind and kind.read_text.__module__ == "importlib.metadata":
                self._replay_entry_points(kind)
            taken.add(loader.path)
            if loader.path in _codes:
                return marshal.loads(_codes[loader.path][1])
            code = read_code(loader, fullname)
            if loader.path.startswith(self._to_record):
                self._keep(loader.path, os.path.islink(loader.path), marshal.dumps(code))
            return code

        source_loader.get_code = get_code
        importers: "Any" = sys.modules[os.name]  # `os` has names of its own for these functions
        importers.stat, importers.listdir = self.stat_for_importer, self.replay_listdir
        # `inspect` resolves the path of every loaded module, which is half of the calls of `import torch`.
        replace(os, "stat", self.stat)
        replace(os, "lstat", self.lstat)
        setattr(__import__("tokenize"), "_builtin_open", self._open_source)  # noqa: B010

    def _open_source(self, path: "Any", *arguments: "Any") -> "Any":
        """For linecache, which torch asks for the lines around each of its operators."""
        is_for_lines = sys._getframe(2).f_globals.get("__name__") == "linecache" and isinstance(path, str)
        data = self._content(path) if is_for_lines and path.endswith(".py") else None
        return open(path, *arguments) if data is None else io.BytesIO(data)

    def _replay_entry_points(self, kind: "Any") -> None:
        """To find one plug-in, importlib.metadata opens a file of every distribution."""
        real = kind.read_text

        def read_text(distribution: "Any", filename: "Any") -> "Any":
            path = os.path.join(str(getattr(distribution, "_path", "")), str(filename))
            try:
                data = self._content(path) if path.endswith(_ENTRY_POINTS) else None
            except (FileNotFoundError, PermissionError):
                return None
            if data is None:
                return real(distribution, filename)
            return io.TextIOWrapper(io.BytesIO(data), "utf-8").read()

        kind.read_text = read_text

    def _content(self, path: str) -> "bytes | None":
        """None where it is for Python to open."""
        if not path.startswith(self._to_record):
            return None
        taken.add(path)
        if not self._statuses.get(path, True):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        if path + CONTENT not in _codes:
            with open(path, "rb", buffering=0) as file:
                self._keep(path + CONTENT, False, file.read())
        return _codes[path + CONTENT][1]

    def stat_for_importer(self, path: "Any", **options: "Any") -> "Any":
        # It looks at the script's folder for each top-level name.
        if path in sys.path[:1] and not (options or self._may_be_written(path)):
            return self._once(self._stat, path)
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
        if path in _codes and path not in self._statuses:  # an agent's: it only asks whether this is a file
            return self._once(self._stat, self._record.name)
        return self._recalled(self._stat, path)

    def stat(self, path: "Any", **options: "Any") -> "Any":
        if options or not self._is_fixed(path):
            return self._stat(path, **options)
        return (self._recalled if path.endswith(".py") else self._once)(self._stat, path)

    def lstat(self, path: "Any", **options: "Any") -> "Any":
        if options or not self._is_fixed(path):
            return self._lstat(path, **options)
        is_plain = path in _codes and not _codes[path][0]
        return (self._recalled if is_plain else self._once)(self._lstat, path)

    def replay_listdir(self, path: "Any" = ".") -> "Any":
        is_known = isinstance(path, str) and path in self._listings
        return list(self._listings[path]) if is_known else self._listdir(path)

    def _may_be_written(self, path: str) -> bool:
        return not os.path.isabs(path) or self._scratch_name in path or path.startswith("/dev/shm")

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

    def _keep(self, path: str, is_link: bool, data: bytes) -> None:
        """In one write, as forks share the file; with a checksum, as one may be killed while it writes."""
        _codes[path] = is_link, data
        try:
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
