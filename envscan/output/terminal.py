"""Colour, where a terminal shows it."""

import os
import sys
from typing import TextIO

_CODES = {"error": "1;31", "warning": "1;33", "info": "1;36", "ok": "1;32", "bold": "1", "dim": "2"}


def wants_colour(stream: TextIO) -> bool:
    wanted = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if wanted and sys.platform == "win32":
        from envscan.system import win32

        return win32.enable_colour(stream.fileno())
    return wanted


def paint(text: str, style: str, colour: bool) -> str:
    """`style` is a severity, "ok", "bold" or "dim"."""
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour else text
