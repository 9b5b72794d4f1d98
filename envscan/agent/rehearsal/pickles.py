"""The classes and functions that a pickle names. It is only parsed: loading one may run anything."""

import _compat_pickle
import io
import pickletools
import zipfile
from contextlib import suppress
from itertools import islice

MYPY = False
if MYPY:
    from collections.abc import Iterator

_MOST_BYTES = 4 << 20
_MOST_OPERATIONS = 100000
_TORCHS_MAGIC = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."  # before torch 1.6; two more pickles come first
_ENDS_THE_PICKLE = "NumpyArrayWrapper"  # joblib's, which raw numbers follow


def names_in(path: str) -> "list[tuple[str, str]]":
    """Each with its module, as far as the file can be read."""
    found: "dict[tuple[str, str], None]" = {}
    with suppress(Exception):  # the job will tell what it makes of a file that is none of these
        data = _start_of(path)
        stream = io.BytesIO(data)
        for _ in range(4 if data.startswith(_TORCHS_MAGIC) else 1):
            for module, name in _names(stream):
                found[module, name.partition(".")[0]] = None
    return [each for each in found if all(map(str.isidentifier, ".".join(each).split(".")))]


def _start_of(path: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read(4)
        if data != b"PK\x03\x04":
            return data + file.read(_MOST_BYTES)
        archive = zipfile.ZipFile(file)
        inside = {each.partition("/")[2]: each for each in archive.namelist()}
        if "constants.pkl" in inside:  # TorchScript's classes are in the archive itself
            return b""
        return archive.open(inside["data.pkl"]).read(_MOST_BYTES)


def _names(stream: io.BytesIO) -> "Iterator[tuple[str, str]]":
    last, memo = ["", ""], {}  # type: list[str], dict[object, str]
    protocol = 0
    for operation, given, _ in islice(pickletools.genops(stream), _MOST_OPERATIONS):
        kind = operation.name
        if kind.endswith("GLOBAL"):
            module, name = str(given).split(" ", 1) if given else last
            yield (module, name) if protocol > 2 else _in_python_3(module, name)
            if name == _ENDS_THE_PICKLE:
                return
        if kind == "PROTO":
            protocol = int(str(given))
        elif kind == "MEMOIZE" or kind.endswith("PUT"):
            memo[len(memo) if given is None else given] = last[1]
        elif kind != "FRAME":
            text = memo.get(given, "") if kind.endswith("GET") else given if "UNICODE" in kind else ""
            last = [last[1], str(text)]


def _in_python_3(module: str, name: str) -> "tuple[str, str]":
    """torch.save still writes the names of Python 2."""
    return _compat_pickle.NAME_MAPPING.get(
        (module, name), (_compat_pickle.IMPORT_MAPPING.get(module, module), name)
    )
