"""Python source, read and never run. Only the import model needs more than the names below."""

from envscan.formats.python.outline import Outline, absolute, outline_of
from envscan.formats.python.parser import literals, parse

__all__ = ["Outline", "absolute", "literals", "outline_of", "parse"]
