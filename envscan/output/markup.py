"""Markdown in which a user's text stays text: no markup, link, mention, issue reference or emoji."""

import re
from collections.abc import Iterable

from envscan.model.wording import printable

# An underscore between letters or digits opens no emphasis.
_PLAIN_WORD = re.compile(r"""[("']*(?:[^\W_]+(?:(?:[-_+/,'=]|\.(?=\d))[^\W_]+)*%?|[-+/=])?[)"'.,;:?]*""")
_REFERENCE = re.compile(r"(?i)gh-\d")


def prose(text: str) -> str:
    """For the middle of a line. A word that could mean something to Markdown or to GitHub becomes code."""
    words = []
    for quoted, closing, word in re.findall(r"`([^`]+)`([).,;:]*)(?![^ ])|([^ ]+)", printable(text)):
        if quoted:
            words.append(code(quoted) + closing)
        elif _PLAIN_WORD.fullmatch(word) and not _REFERENCE.search(word):
            words.append(word)
        else:
            core = word.rstrip(".,;:") or word
            words.append(code(core) + word[len(core) :])
    return " ".join(words)


def code(text: str) -> str:
    text = printable(text)
    ticks = "`" * (_longest_ticks(text) + 1)
    padding = " " if text.startswith(("`", " ")) or text.endswith(("`", " ")) or not text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(lines: Iterable[str], language: str = "text") -> str:
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, _longest_ticks(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def folded(title: str, body: str) -> str:
    """`title` is envscan's own text."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
