"""envscan's own files: a checksum and JSON, for their owner's eyes, replaced atomically."""

import json
import os
import zlib
from contextlib import suppress
from typing import Any

DRAFT = ".new"
_LONGEST_CHECKSUM = 11
# A pipe in the file's place would wait for ever.
READ_AT_ONCE = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=str, check_circular=False).encode()


def decode(body: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(body)
    return None


def read(path: str, most: int | None = None) -> bytes | None:
    """None where it is absent, damaged, or longer than `most`."""
    with suppress(OSError, ValueError):
        descriptor = os.open(path, READ_AT_ONCE)
        try:
            size = os.fstat(descriptor).st_size if most is None else most + _LONGEST_CHECKSUM
            checksum, _, body = os.read(descriptor, size).partition(b"\n")
        finally:
            os.close(descriptor)
        return body if int(checksum) == zlib.crc32(body) else None
    return None


def write(path: str, body: bytes) -> None:
    """Leaves nothing behind where it cannot."""
    draft = f"{path}.{os.urandom(6).hex()}{DRAFT}"
    try:
        with open(draft, "xb", opener=open_privately) as file:
            file.write(b"%d\n%b" % (zlib.crc32(body), body))
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)


def open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
