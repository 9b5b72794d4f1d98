"""Whose class or function lacks a member or a keyword: the message names no package."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from envscan.knowledge import history
from envscan.knowledge.history import Life
from envscan.knowledge.owners import distribution, names
from envscan.model.facts.proofs import Failure
from envscan.model.versions import numbers
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.tracebacks import PastedError

_MOST_CANDIDATES = 3
_SAME_FAMILY = 8  # letters that a subclass's name begins with, as in FigureCanvasInterAgg
_COMMON_WORD = 4  # letters
_LAST_WORD = re.compile(r"[A-Z][a-z]+(?=(?:Fast|Base|Mixin)?$)")


def lives_of(failure: Failure, error: PastedError, paste: Paste) -> list[Life]:
    """The releases that have it. The packages that the text shows are asked first."""
    if failure.lacks == "arguments":
        return []
    framed = _framed(error)
    groups = (framed, _told(paste), history.packages() if _is_telling(failure) else ())
    # A method that a package calls without naming its class is that package's business.
    is_called_back = failure.lacks == "keyword" and failure.owner != "__init__" and bool(framed)
    look_ups: tuple[tuple[Callable[[str], list[Life]], Sequence[Sequence[str]]], ...] = (
        (lambda each: _exactly(each, failure), groups),
        (lambda each: _by_kinship(each, failure, each in framed), groups[:1] if is_called_back else groups),
    )
    for look_up, asked in look_ups:
        for group in asked:
            found = list(filter(None, map(look_up, group)))
            if lives := next(iter(found), []) if group is framed else the_one(found):
                return lives if _is_believable(failure, lives) else []
            if found:
                return []
    return _handed_on(failure, error)


def caller_of(error: PastedError) -> str:
    """The package that made the call or read the member; "" for the user's code."""
    frames = (each for each in reversed(error.frames) if each.location.kind != "python")
    frame = next((each for each in frames if not each.only_relays), None)
    return distribution(frame.location.package) if frame else ""


def _framed(error: PastedError) -> list[str]:
    return [each for each in map(distribution, error.packages) if each in history.packages()]


def shown_in(error: PastedError, paste: Paste) -> list[str]:
    """The packages with a history that the frames show, and then those that the text names."""
    return list(dict.fromkeys([*_framed(error), *_told(paste)]))


def _told(paste: Paste) -> list[str]:
    return [each for each in history.packages() if paste.names(each)]


def candidates(failure: Failure, error: PastedError, paste: Paste) -> list[tuple[str, Life]]:
    """The classes and functions that had or gained it, and may be the one meant; none if they are many."""
    if not failure.name or failure.owner in names("plain_types"):
        return []
    for group in (shown_in(error, paste), history.packages()):
        found = {each: fits for each in group if (fits := _candidates_in(each, failure, error))}
        if kept := [
            each for name, each in found.items() if len(found) == 1 or name not in names("second_names")
        ]:
            return [each for fits in kept for each in fits] if len(kept) <= _MOST_CANDIDATES else []
    return []


def _candidates_in(provider: str, failure: Failure, error: PastedError) -> list[tuple[str, Life]]:
    if failure.lacks != "arguments" and (lives := _exactly(provider, failure)):
        return [(failure.owner, lives[-1])]
    is_telling = "_" in failure.name or provider in _framed(error) or len(failure.name) > _SAME_FAMILY
    held = history.holders(provider, _section(failure), failure.name) if is_telling else {}
    fitting = [each for each in held if _may_be(each, failure)]
    if failure.lacks == "arguments":  # an override waits for an argument that is no longer passed
        fitting = [each for each in fitting if held[each][-1].after]
    if not fitting:
        return []
    life = held[holder := min(fitting, key=len)][-1]
    if failure.lacks != "member" or life.after:
        return [(holder, life)]
    # A subclass lacks what its base has gained: it was written before that, or the base is too old.
    if error.frames:
        return [(holder, life.earlier if caller_of(error) == provider else life)]
    return [(f"{holder}, if the last frame is in {provider}", life.earlier), ("if it is not", life)]


def _may_be(holder: str, failure: Failure) -> bool:
    """Before Python 3.10 a message leaves out the class of a constructor or a method. It names a subclass."""
    if failure.lacks == "member":
        is_family = len(holder) >= _SAME_FAMILY or holder in names("subclassed")
        return is_family and failure.owner.endswith(holder)
    if failure.name in names("model_inputs"):
        return False
    if failure.owner == "__init__":
        return holder[0].isupper() and "." not in holder
    method = failure.owner.rpartition(".")[2] if failure.lacks == "arguments" else failure.owner
    return method != "forward" and holder.endswith(f".{method}")


def the_one(found: list[list[Life]]) -> list[Life]:
    """Nothing where several packages fit, unless they are one code under two names."""
    if torch := [lives for lives in found if lives[0].package == "torch"]:
        return torch[0]  # the others have copied its class
    found = [lives for lives in found if lives[0].package not in names("second_names")] or found
    return found[0] if len(found) == 1 else []


def is_alike(cls: str, other: str) -> bool:
    """Whether one is named as a subclass of the other would be."""
    ends = _LAST_WORD.findall(other)
    return _begins_alike(cls, other) or (bool(ends) and ends == _LAST_WORD.findall(cls))


def _begins_alike(cls: str, other: str) -> bool:
    """One word shows no kinship: a TokenizerGroup holds a Tokenizer, and is none."""
    start = "".join(
        one for one, _ in takewhile(lambda pair: pair[0] == pair[1], zip(cls, other, strict=False))
    )
    return len(start) >= _SAME_FAMILY and bool(re.search("[a-z][A-Z][a-z]|[A-Z]{3}", start))


def _is_telling(failure: Failure) -> bool:
    """Whether the user's own class is unlikely to have both names."""
    if failure.owner.partition(".")[0] in names("project_classes"):
        return False
    if failure.owner.isalpha() and failure.owner.islower() and len(failure.owner) <= _COMMON_WORD:
        return False  # every numeric package has a dot and a load
    return "_" in failure.name or bool(re.search(r"[a-z][A-Z]", failure.owner)) or len(failure.name) > 6


def _is_believable(failure: Failure, lives: list[Life]) -> bool:
    """What seems to be a new member may always have been set where reading does not look."""
    is_named_twice = "_" in failure.name or len(re.findall("[A-Z][a-z]", failure.owner)) > 2
    return failure.lacks != "member" or bool(lives[-1].after) or is_named_twice


def _section(failure: Failure) -> history.Section:
    return "members" if failure.lacks == "member" else "keywords"


def _exactly(provider: str, failure: Failure) -> list[Life]:
    look_up = history.of_member if failure.lacks == "member" else history.of_keyword
    return look_up(provider, failure.owner, failure.name)


def _by_kinship(provider: str, failure: Failure, is_framed: bool) -> list[Life]:
    """For an unknown subclass, or a method whose class the message leaves out. All must have lost it."""
    held = (
        history.holders(provider, _section(failure), failure.name) if "_" in failure.name.strip("_") else {}
    )
    latest = [lives[-1] for holder, lives in held.items() if _is_kin(provider, holder, failure, is_framed)]
    if latest and all(life.after for life in latest):
        return [min(latest, key=lambda life: numbers(life.last))]
    return []


def _is_kin(provider: str, holder: str, failure: Failure, is_framed: bool) -> bool:
    words = failure.name.strip("_").count("_") + 1
    if failure.lacks == "member":
        if _begins_alike(failure.owner, holder):
            return True
        is_likely = is_framed or words > 3 or (words > 2 and is_alike(failure.owner, holder))
        return is_likely and history.is_base(provider, holder)
    if failure.owner == "__init__":
        return holder[0].isupper() and "." not in holder and (is_framed or words > 2)
    cls, _, method = failure.owner.rpartition(".")
    return (is_framed or (not cls and words > 2)) and method != "forward" and holder.endswith(f".{method}")


def _handed_on(failure: Failure, error: PastedError) -> list[Life]:
    """A function that does not know a keyword may pass it on with its **kwargs."""
    frames = [each for each in error.frames[-3:] if each.location.package and "kwargs" in each.source]
    found = (
        history.of_keyword(distribution(each.location.package), each.function, failure.name)
        for each in (frames if failure.lacks == "keyword" else ())
    )
    return next(filter(None, found), [])
