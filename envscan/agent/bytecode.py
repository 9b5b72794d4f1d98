"""A source that has no bytecode, as uv installs them, is compiled once for all the forks."""

import marshal
import os
import zlib
from importlib.machinery import SourceFileLoader

MYPY = False
if MYPY:
    from typing import Any


def share_in(folder: str) -> None:
    compile_source: "Any" = SourceFileLoader.source_to_code

    def source_to_code(loader: "Any", data: "Any", path: "Any", *more: "Any", **options: "Any") -> "Any":
        if options or not isinstance(data, bytes):
            return compile_source(loader, data, path, *more, **options)
        name = "%x-%x-%x" % (zlib.crc32(os.fsencode(path)), zlib.crc32(data), len(data))
        kept = os.path.join(folder, ".bytecode-" + name)
        try:
            with open(kept, "rb") as file:
                return marshal.loads(file.read())
        except (OSError, EOFError, ValueError):  # another fork may be writing it
            code = compile_source(loader, data, path, *more)
        try:
            with open(kept, "xb") as new:
                new.write(marshal.dumps(code))
        except OSError:
            pass
        return code

    setattr(SourceFileLoader, "source_to_code", source_to_code)  # noqa: B010
