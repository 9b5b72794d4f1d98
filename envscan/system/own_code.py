"""The bytecode that the command itself imports, kept as one entry of the cache in place of 400 files.

It is envscan's, packaging's and Python's. A folder's part holds while its stamp does, which every
install moves. A checkout and a plug-in may be edited in place, so theirs is never kept.
"""

import marshal
import mmap
import os
import select
import sys
import time
import zlib
from _frozen_importlib_external import SourceFileLoader
from types import CodeType

from envscan.system.cache_folder import entry_path, is_private, private_folder

_OWN = ("envscan", "packaging")
_MOST_BYTES = 16 << 20  # all of them come to a third of that
_LARGEST_BYTECODE = 1 << 19
_PATIENCE_MS = 1000
_SIGKILL = 9

# By folder: its stamp, its listing, and the marshalled code of its sources.
Folders = dict[str, tuple[int, list[str], dict[str, bytes | memoryview]]]

_kept: Folders = {}
_missed: tuple[int, int] | None = None  # a pipe, into which this process and its forks write sources' paths


class Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        return _code(fullname, self.path) or super().get_code(fullname)

    def get_data(self, path: str) -> bytes:
        if path.endswith(".pyc"):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                if len(data := os.read(descriptor, _LARGEST_BYTECODE)) < _LARGEST_BYTECODE:
                    return data
            finally:
                os.close(descriptor)
        return super().get_data(path)


def fetch() -> None:
    """In a fork, as the watchdog is not there yet and the cache may be on a mount that hangs."""
    global _missed
    try:
        shared = mmap.mmap(-1, _MOST_BYTES)
        size = _read_in_fork(shared)
        _missed = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        if size:
            shared.readline()  # the checksum
            folders = marshal.loads(shared.read(int(shared.readline())))
            codes = memoryview(shared)[shared.tell() : size]
            for folder, (stamp, names, places) in folders.items():
                _kept[folder] = stamp, names, {file: codes[start:end] for file, start, end in places}
    except (OSError, ValueError, EOFError, TypeError):
        pass


def listing(folder: str) -> list[str]:
    """Ask before any module of that folder is loaded. Raises OSError."""
    if folder in _kept:
        if _kept[folder][0] == _stamp(os.stat(folder)):
            return _kept[folder][1]
        del _kept[folder]
    return os.listdir(folder)


def _code(module: str, source: str) -> CodeType | None:
    folder, file = os.path.split(source)
    if folder in _kept and file in _kept[folder][2]:
        found: CodeType = marshal.loads(_kept[folder][2][file])
        return found
    top = module.partition(".")[0]
    if _missed and (top in sys.stdlib_module_names or (top in _OWN and "-packages" in folder)):
        try:  # noqa: SIM105
            os.write(_missed[1], os.fsencode(source) + b"\0")
        except OSError:  # it is full: the next run will miss it again
            pass
    return None


def keep() -> None:
    """Add what this process and its forks have had to read from files."""
    if not _missed:
        return
    from envscan.system import inputs, sealed

    settled_before, end = time.time_ns() - inputs.SETTLE_NS, time.monotonic() + _PATIENCE_MS / 1000
    is_new, settled = False, {}
    try:
        for source in dict.fromkeys(os.fsdecode(os.read(_missed[0], 1 << 20)).split("\0")[:-1]):
            folder, file = os.path.split(source)
            if folder not in settled:
                settled[folder] = _begin(folder, settled_before)
            if settled[folder] and (found := Loader("kept", source).get_code("kept")):
                _kept[folder][2][file], is_new = marshal.dumps(found), True
            if time.monotonic() > end:  # the job is waiting, and the next run will go on
                break
    except (OSError, ImportError, SyntaxError):  # nothing was missed, or an install is under way
        return
    if is_new and (cache := private_folder(os.environ)):
        sealed.write(_entry_in(cache), _encoded())


def _encoded() -> bytes:
    """An index, and then the codes, which a reader need not copy."""
    index, codes = {}, bytearray()
    for folder, (stamp, names, files) in _kept.items():
        places = []
        for file, each in files.items():
            places.append((file, len(codes), len(codes) + len(each)))
            codes += each
        index[folder] = stamp, names, places
    head = marshal.dumps(index)
    return b"%d\n%b%b" % (len(head), head, bytes(codes))


def _begin(folder: str, settled_before: int) -> bool:
    """False if it is too fresh to be kept."""
    status = os.stat(folder)
    if status.st_ctime_ns > settled_before:
        return False
    if folder not in _kept or _kept[folder][0] != _stamp(status):
        _kept[folder] = _stamp(status), os.listdir(folder), {}
    return True


def _read_in_fork(shared: mmap.mmap) -> int:
    """How many bytes of the entry are now in `shared`. Raises OSError, also if it is too slow."""
    reader, writer = os.pipe()
    try:
        if not (child := os.fork()):
            try:
                os.write(writer, b"%d" % _read(shared))
            finally:
                os._exit(0)
        os.close(writer)
        poller = select.poll()
        poller.register(reader, select.POLLIN)
        if is_late := not poller.poll(_PATIENCE_MS):
            os.kill(child, _SIGKILL)
        if poller.poll(_PATIENCE_MS):  # one that hangs may not even die
            try:  # noqa: SIM105
                os.waitpid(child, 0)
            except ChildProcessError:  # SIGCHLD is ignored
                pass
        if is_late:
            raise TimeoutError
        return int(os.read(reader, 64) or 0)
    finally:
        os.close(reader)


def _read(shared: mmap.mmap) -> int:
    if not (folder := private_folder(os.environ, make=False)):
        return 0
    entry = os.open(_entry_in(folder), os.O_RDONLY | os.O_NONBLOCK)
    size = os.readv(entry, [shared]) if is_private(os.fstat(entry)) else 0
    checksum = int(shared.readline()) if size else None
    return size if checksum == zlib.crc32(memoryview(shared)[shared.tell() : size]) else 0


def _entry_in(folder: str) -> str:
    compiler = ascii((sys.version, sys.flags.optimize, __file__))
    return entry_path(folder, f"code-{zlib.crc32(compiler.encode()):x}")


def _stamp(folder: os.stat_result) -> int:
    return hash((folder.st_ino, folder.st_mtime_ns, folder.st_ctime_ns))
