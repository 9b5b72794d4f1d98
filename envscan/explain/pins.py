"""A resolver's account of requirements that contradict each other."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from envscan.explain.diagnosis import Diagnosis, reasoned
from envscan.knowledge import matrix
from envscan.model.facts.distributions import normalise
from envscan.model.versions import admits, release
from envscan.sources.pasted.paste import Paste

_CLAUSE = r"[<>=!~]=?\d[\w.+*]{0,40}(?<!\.)"
_NAME, _EXTRAS = r"[\w.-]{1,60}", r"(?:\[[\w,-]{1,60}\])?"
_RANGE = rf"{_CLAUSE}(?:(?:, ?|,? and ){_CLAUSE}){{0,9}}"
_WANTED = re.compile(rf"(?<![\w.-])({_NAME}){_EXTRAS}({_RANGE})")
# pip's words, and uv's. What uv only concludes is nobody's requirement.
_NEEDS = re.compile(
    r"(?:The user requested(?: \(constraint\))?|(?<!conclude that )(?:you require|your project depends on)"
    rf"|(?<![\w.-])(?P<asker>{_NAME}){_EXTRAS}(?: |==)(?P<version>\d[\w.+]{{0,40}}) depends on)"
    rf" (?P<wanted>{_NAME}{_EXTRAS}{_RANGE}(?: and {_NAME}{_EXTRAS}{_RANGE}(?![\w.+*]| depends))?)"
)
_MOST = 40


class Need(NamedTuple):
    name: str
    specifier: str
    asker: str = ""  # none for the user's own pin
    version: str = ""
    at: int = 0

    def excludes(self, other: "Need") -> bool:
        """Ranges that meet have a version in common at, or just beside, a bound of theirs."""
        bounds = [each.strip("<>=!~.*") for each in f"{self.specifier},{other.specifier}".split(",")]
        tried = ["0", *bounds, *(f"{release(each)}.0.0.1" for each in bounds)]
        return not any(admits(self.specifier, each) and admits(other.specifier, each) for each in tried)


def diagnose(paste: Paste) -> Iterator[Diagnosis]:
    needs = list(islice(_needs(paste), _MOST))
    # The user's own pins come first: those are the ones that they can change.
    for one in sorted(needs, key=lambda each: bool(each.asker)):
        for other in needs:
            if other.asker not in ("", one.asker) and other.name == one.name and one.excludes(other):
                exact = one.specifier.removeprefix("==").partition("+")[0] if one.name == "torch" else ""
                yield reasoned(
                    "pins-contradict/two-packages" if one.asker else "pins-contradict",
                    name=one.name,
                    pin=one.name + one.specifier,
                    needed=other.name + other.specifier,
                    asker=other.asker,
                    version=other.version,
                    first=one.asker,
                    first_version=one.version,
                    partner=matrix.partner(other.asker, exact) if exact[:1].isdigit() else "",
                ).resting_on(paste, other.at)
                return


def _needs(paste: Paste) -> Iterator[Need]:
    """uv wraps its sentences, so the lines are read as one."""
    if "depends" not in paste.text:
        return
    lines = {at: " ".join(line.text.split()) for at, line in paste.output()}
    places, ends = list(lines), list(accumulate(len(each) + 1 for each in lines.values()))
    for found in _NEEDS.finditer(" ".join(lines.values())):
        asker, at = normalise(found["asker"] or ""), places[bisect(ends, found.start())]
        for name, span in _WANTED.findall(found["wanted"]):
            specifier = ",".join(re.findall(_CLAUSE, span))
            yield Need(normalise(name), specifier, asker, found["version"] or "", at)
