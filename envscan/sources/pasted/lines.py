"""Undo what terminals, launchers and forums do to a line of output."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envscan.formats.logs import Row

_TYPOGRAPHY = {
    **dict.fromkeys((0x2018, 0x2019, 0x201A, 0x2032), "'"),
    **dict.fromkeys((0x201C, 0x201D, 0x201E, 0xAB, 0xBB), '"'),
    **dict.fromkeys((0x2010, 0x2011, 0x2212), "-"),
    **dict.fromkeys((0x2013, 0x2014), "--"),
    **dict.fromkeys((0x200B, 0x200E, 0x200F, 0xAD, 0xFEFF), ""),
    **dict.fromkeys(range(0x2500, 0x2580), " "),  # the boxes that rich draws
    0x2771: "-->",  # rich's mark on the failing line
}
# Colour codes whose escape character was spelled out or lost on the way.
_COLOUR = re.compile(r"(?:\^\[|\\x1b|\\u001b|\\033|#033|[\x1b\u241b\ufffd\u2190])?\[\d[\d;]{0,20}m")
_MARKUP = re.compile(
    r"\*\*|</?(?:pre|code|b|p|summary|details)>|<(?:a href|span)\b[^>]{0,400}>|</(?:a|span)>"
)
_LINK = re.compile(r"\[([^\[\]]{1,300})\]\((?:https?:|file:|vscode|~|/)[^()\s]{0,600}\)")
_ESCAPED_TEXT = re.compile(r'\\n(?:  |Traceback|\\n|[\w.]{0,80}Error)|File \\"|\\n"[,}]')
_ESCAPE = re.compile(r"\\(u00[0-9a-f]{2}|[\\nrt\"'])")
_GLUED = re.compile(
    r'<br ?/?>|(?=File "[^"]{1,300}", line \d)|(?=Traceback \(most recent call last\):)'
    r"|(?=During handling of the above)|(?=The above exception was)"
)
_RANK = (
    r"\[(?:rank|default|trainer)\s?[\d|]{1,9}\]:?"
    r"|\[\d{1,5},\d{1,5}\]<std(?:out|err)>:"
    r"|\(\w{1,60}(?: \w{1,20})?[ ,]{0,2}pid=\d{1,9}[^()]{0,60}\)"
    r"|(?![\w.+-]{0,80}\.(?:so|dll|py|c|cc|cpp|cu)\b)(?=[a-z_.-]{0,40}\d)[a-z\d_.-]{1,60}:(?=\s)"
    r"|[a-z][\w.-]{0,60}\d {1,20}\|(?=\s)"
)
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"\s{{0,8}}(?:(?P<rank>{_RANK})"
    rf"|\[?(?:\d{{2,4}}[-/]\d\d(?:[-/]\d{{2,4}})?[T _])?{_CLOCK}\]?(?::| -)?"
    rf"|\[?[IWEF]\d{{3,4}} {_CLOCK}(?: \d{{1,20}})? [\w./-]{{1,120}}:\d{{1,6}}\]"
    r"|\[?[\w./]{1,60}\.py:\d{1,6}\]|\[\s{0,6}\d{1,9}\.\d{1,6}\]"
    r"|\[?(?:ERROR|WARNING|INFO|DEBUG|CRITICAL|stderr|stdout)\b\]?(?::| -)?"
    r"|#\d{1,4} \d{1,6}\.\d{1,3}(?=\s)|>(?=\s|>\s|[A-Z])|E(?=   )|\|(?=\s))"
)
_WARNING = re.compile(
    r"Warning: |\bWARNING\b|\b(?:NCCL|UCX) +INFO\b|^\W{0,3}warn(?:ing)?\b|: W \w|(?:^|[ \[:])W\d{3,4} \d"
    r"|\bDEBUG\b[ :\]]"
)


class PastedLine(NamedTuple):
    number: int
    text: str  # without the prefixes
    rank: str  # the prefixes that tell one process from another
    is_warning: bool


def tidy(rows: Iterable[Row]) -> list[PastedLine]:
    return [line for number, text in rows for line in _lines(number, text)]


def _lines(number: int, text: str) -> Iterator[PastedLine]:
    if "\\" in text and _ESCAPED_TEXT.search(text):  # a traceback inside a JSON or repr string
        text = _ESCAPE.sub(_unescape, text)
    if "&" in text:
        text = re.sub(r"&#?\w{2,6};", lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    text = _LINK.sub(r"\1", _MARKUP.sub("", _COLOUR.sub("", text)))
    for part in text.split("\n"):
        rank, body = _without_prefixes(part)
        is_warning = bool(_WARNING.search(part.partition("Error: ")[0]))
        pieces = _GLUED.split(body)
        if len(pieces) == 2 and pieces[1].startswith("File ") and "Error" not in pieces[0]:
            pieces = [body]  # one frame, after a prefix of an unknown kind
        for piece in pieces:
            if piece.strip(" `\t"):
                yield PastedLine(number, piece.rstrip(" `\t"), rank, is_warning)


def _without_prefixes(text: str) -> tuple[str, str]:
    rank, at = "", 0
    for _ in range(8):
        prefix = _PREFIX.match(text, at)
        if not prefix:
            break
        rank += prefix["rank"] or ""
        at = prefix.end()
    return rank, text[at:]


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] == "u":
        return chr(int(code[1:], 16))
    return {"n": "\n", "r": "", "t": " "}.get(code, code)
