"""A resolver's account of requirements that contradict each other."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envscan.explain.diagnosis import Diagnosis, reasoned
from envscan.knowledge import matrix
from envscan.model.facts.distributions import normalise
from envscan.model.versions import admits
from envscan.sources.pasted.paste import Paste

_CLAUSE = r"[<>=!~]=?\d[\w.+*]{0,40}(?<!\.)"
_NAME, _EXTRAS = r"[\w.-]{1,60}", r"(?:\[[\w,-]{1,60}\])?"
_WANTED = rf"(?P<name>{_NAME}){_EXTRAS}(?P<range>{_CLAUSE}(?:(?:, ?|,? and ){_CLAUSE}){{0,9}})"
# pip's words, and uv's.
_PINNED = re.compile(
    rf"(?:The user requested(?: \(constraint\))?|you require|your project depends on) {_WANTED}"
)
_NEEDED = re.compile(
    rf"(?<![\w.-])(?P<asker>{_NAME}){_EXTRAS}(?: |==)(?P<version>\d[\w.+]{{0,40}}) depends on {_WANTED}"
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
        bounds = re.findall(r"(?<![\w.+])\d+(?:\.\d+)*(?:\+[\w.]+)?", f"{self.specifier},{other.specifier}")
        tried = ["0", *bounds, *(f"{each}.0.0.1" for each in bounds if "+" not in each)]
        return not any(admits(self.specifier, each) and admits(other.specifier, each) for each in tried)


def diagnose(paste: Paste) -> Iterator[Diagnosis]:
    needs = list(_needs(paste))[:_MOST]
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
    for at, line in paste.output():
        if "depends on" in line.text or " requ" in line.text:
            for found in (*_PINNED.finditer(line.text), *_NEEDED.finditer(line.text)):
                told = found.groupdict()
                specifier = ",".join(re.findall(_CLAUSE, told["range"]))
                asker = normalise(told.get("asker", ""))
                yield Need(normalise(told["name"]), specifier, asker, told.get("version", ""), at)
