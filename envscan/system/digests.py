"""Names for what is kept."""

from _blake2 import blake2b  # as hashlib does, which also loads OpenSSL: 7 ms and 40 file calls


def digest(text: str, size: int) -> str:
    """Of `size` bytes, in hexadecimal."""
    return blake2b(text.encode("utf-8", "backslashreplace"), digest_size=size).hexdigest()
