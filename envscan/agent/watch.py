"""What a proof reads, so that it can be remembered; and what it must not do, where the kernel allows it."""

import builtins
import errno
import functools
import io
import os
import sys
from importlib.machinery import PathFinder

from envscan.agent.replay import replace, taken

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Event -> the positions of the paths that it changes.
_CHANGES = dict.fromkeys(
    ["os." + name for name in "mkdir remove rmdir truncate chmod chown utime".split()], (0,)
)  # type: dict[str, tuple[int, ...]]
_CHANGES.update({"os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,), "sqlite3.connect": (0,)})
_SENDS = ("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg")
_RESOLVES = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile")
_NOT_ON_DISK = ("/proc/", "/sys/", "/dev/")
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL, errno.EBADF)
_FOR_THE_IMPORTER = ("heeding", "replay_listdir")  # the functions that list a folder
_CACHE_TAG = ".%s." % sys.implementation.cache_tag
ALL_VARIABLES = "*"


class Watch:
    def __init__(self, order: "dict[str, Any]") -> None:
        self.files: "set[str]" = set()
        self.folders: "set[str]" = set()  # listed, or searched for a submodule
        self.modules: "set[str]" = set()  # looked for on sys.path; after its folder, where that was added
        self._first_path = list(sys.path)
        self.variables: "set[str]" = set()
        # What the job would have been allowed, or would have found: the module that asked, and for what.
        self.refusals: "list[tuple[str, str]]" = []
        self.mishap = ""  # a read that failed by chance, after which nothing that is found can be trusted
        self._scratch = tuple(
            os.path.join(each, "") for each in (order["scratch"], os.path.realpath(order["scratch"]))
        )
        self._replaced: "list[str]" = order["replaced"]  # what the scratch stands for: working folder, home
        held = set(order["confined_by"])
        self._guards_files = not held & {"read-only mounts", "Landlock"}
        self._guards_programs = self._guards_files or "seccomp" not in held
        self._stat = os.stat
        self._events: "dict[str, Callable[[str, Any], None]]" = {"open": self._opened}
        for names, hear in (
            (("os.listdir", "os.scandir"), self._listed),
            (_CHANGES, self._changed),
            (_SENDS + _RESOLVES, self._connected),
            (_STARTS, self._started),
        ):
            self._events.update(dict.fromkeys(names, hear))

    def start(self, **others: "Callable[[str, Any], None]") -> None:
        """`others` hear the audit events of their names."""
        events = self._events
        taken.clear()  # the agent's own

        def audit(event: str, arguments: "Any") -> None:
            if event in events:
                events[event](event, arguments)
            if event in others:
                others[event](event, arguments)

        if hasattr(sys, "addaudithook"):
            sys.addaudithook(audit)
        else:  # before Python 3.8
            for owner in (builtins, io):
                _spy(owner, "open", lambda path, mode="r", *_: self._opened("", (path, mode, 0)))
            for name in ("listdir", "scandir"):
                _spy(os, name, lambda path=".": self._listed("", (path,)))
        for name in ("stat", "listdir"):  # the importer's, which takes a failure for an absence
            self._heed_failures(sys.modules[os.name], name)
        self._heed_failures(os, "stat")
        _spy(os, "stat", lambda path, *_: self._read(path, self.files))
        _spy(PathFinder, "find_spec", self._searched)
        self._watch_variables()

    def take(self, loaded: "set[str]", with_bytecode: bool = False) -> "dict[str, list[str]]":
        """What was read since the last call. Sound bytecode is watched by its folder."""
        self.files.update(map(_absolute, taken))
        files = {path for path in self.files | loaded | _mapped_files() if not path.startswith(self._scratch)}
        read = {
            "files": [path for path in files if not _is_bytecode(path)],
            "bytecode": list(filter(_is_bytecode, files)) if with_bytecode else [],
            "folders": list(self.folders),
            "modules": list(self.modules),
            "variables": list(self.variables),
        }
        for each in (self.files, loaded, taken, self.folders, self.modules, self.variables):
            each.clear()
        return read

    def _heed_failures(self, owner: "Any", name: str) -> None:
        real = getattr(owner, name)

        def heeding(*arguments: "Any", **options: "Any") -> "Any":
            try:
                return real(*arguments, **options)
            except OSError as error:
                is_closed = error.errno == errno.EACCES and not os.access(error.filename or ".", os.R_OK)
                if error.errno not in _NO_SUCH_FILE and not is_closed:
                    self.mishap = str(error)
                elif str(error.filename).endswith(os.sep + "__init__.py"):  # the folder may become a package
                    self.files.add(_absolute(error.filename))
                raise

        _replace(owner, name, heeding)

    def _watch_variables(self) -> None:
        kind: "Any" = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        in_turn: "list[Any]" = []  # the names still to come, last first, if all are being gone through

        def getting(environ: "Any", name: "Any") -> "Any":
            if in_turn[-1:] == [name]:  # as `dict(os.environ)` and `items` do
                in_turn.pop()
            elif isinstance(name, (str, bytes)):
                self.variables.add(os.fsdecode(name))
            return get(environ, name)

        def iterating(environ: "Any") -> "Any":
            self.variables.add(ALL_VARIABLES)
            in_turn[:] = list(iterate(environ))[::-1]
            return iterate(environ)

        kind.__getitem__, kind.__iter__ = getting, iterating

    def _searched(self, name: str, path: "Any" = None, *_: "Any") -> None:
        if path is None:
            last = name.rpartition(".")[2]
            added = (_absolute(each) for each in sys.path if each not in self._first_path)
            self.modules.add(last)
            self.modules.update(os.path.join(each, last) for each in added if not self._is_scratch(each))
        else:
            self.folders.update(each for each in path if isinstance(each, str))

    def _is_scratch(self, path: str) -> bool:
        return os.path.join(path, "").startswith(self._scratch)

    def _listed(self, _: str, arguments: "Any") -> None:
        if sys._getframe(2).f_code.co_name not in _FOR_THE_IMPORTER:  # `_searched` knows what for
            self._read(arguments[0] or ".", self.folders)

    def _read(self, path: "Any", into: "set[str]") -> None:
        path = _absolute(path)
        scratch = [each for each in self._scratch if (path + os.sep).startswith(each)]
        if scratch:
            inside = path[len(scratch[0]) :]
            for position, folder in enumerate(self._replaced if _may_be_real(inside) else ()):
                real = os.path.join(folder, inside)
                self.files.add(real if position else inside)  # relative, it stands for any working folder
                if self._exists(real) and not self._exists(path):
                    self._note("it looks for " + real)
        elif path and not path.startswith(_NOT_ON_DISK):
            into.add(path)

    def _exists(self, path: str) -> bool:
        try:
            return bool(self._stat(path))
        except (OSError, ValueError):
            return False

    def _opened(self, event: str, arguments: "Any") -> None:
        path, mode, flags = arguments
        if flags & _WRITING or not set(mode or "").isdisjoint("wax+"):
            self._changed("os.truncate", (path,))
        else:
            self._read(path, self.files)

    def _changed(self, event: str, arguments: "Any") -> None:
        for path in [_absolute(arguments[at]) for at in _CHANGES[event]]:
            is_there = event == "os.mkdir" and self._exists(path)  # the kernel's answer says so
            if path and not is_there and not self._is_writable(path):
                self._note("it writes to " + path)
                if self._guards_files:
                    raise PermissionError(errno.EACCES, "Permission denied", path)

    def _is_writable(self, path: str) -> bool:
        is_null = path in (os.devnull, os.path.abspath(os.devnull))
        return is_null or self._is_scratch(os.path.realpath(path))

    def _connected(self, event: str, arguments: "Any") -> None:
        address = arguments[1] if event in _SENDS else (arguments[0],)
        if isinstance(address, (str, bytes)) and address[:1] not in ("\0", b"\0"):
            if self._is_writable(_absolute(address)):
                return
        elif address is None or (event in _RESOLVES and address[0] in (None, "localhost", "127.0.0.1")):
            return
        self._note("it uses the network")
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    def _started(self, event: str, arguments: "Any") -> None:
        program = arguments[0] if event != "os.spawn" else arguments[1]
        if isinstance(program, str) and event != "os.system":
            for folder in os.get_exec_path():
                self._read(os.path.join(folder, program), self.files)
        if self._guards_programs:  # no hook follows a program
            self._note("it starts a program")
            raise PermissionError(errno.EACCES, "Permission denied", str(program))

    def _note(self, what: str) -> None:
        frame: "Any" = sys._getframe()
        while frame and "-packages" not in frame.f_code.co_filename.replace(__file__, ""):
            frame = frame.f_back
        self.refusals.append((str(frame.f_globals.get("__name__")) if frame else "", what))


def _spy(owner: "Any", name: str, hear: "Callable[..., None]") -> None:
    real = getattr(owner, name)

    def spying(*arguments: "Any", **options: "Any") -> "Any":
        if arguments:
            hear(*arguments)
        return real(*arguments, **options)

    _replace(owner, name, spying)


def _replace(owner: "Any", name: str, function: "Callable[..., Any]") -> None:
    """A partial, like a built-in function, does not become a method where a class keeps it."""
    replace(owner, name, functools.update_wrapper(functools.partial(function), getattr(owner, name)))


def _is_bytecode(path: str) -> bool:
    return "__pycache__" in path or (path.endswith(".pyc") and _CACHE_TAG in path)


def _may_be_real(inside: str) -> bool:
    """Whether the job would look for that name too, and not for one that is made up each time."""
    return bool(inside) and not inside.startswith((".bytecode-", "tmp"))


def _absolute(path: "Any") -> str:
    """Empty for a descriptor."""
    try:
        return str(os.path.abspath(os.fsdecode(path)))
    except (TypeError, ValueError, OSError):
        return ""


_seen_mapped: "set[str]" = set()


def _mapped_files() -> "set[str]":
    """The shared libraries that are new since the last call."""
    try:
        with open("/proc/self/maps", "rb", buffering=1 << 16) as maps:
            rows = [line.split(None, 5) for line in maps]
    except OSError:
        return set()
    paths = {os.fsdecode(row[5].strip()) for row in rows if len(row) > 5 and b"x" in row[1]}
    fresh = {path for path in paths - _seen_mapped if path[0] == "/" and not path.startswith(_NOT_ON_DISK)}
    _seen_mapped.update(fresh)
    return fresh
