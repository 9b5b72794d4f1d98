"""An install that fails for want of a wheel: which Pythons the release has one for, and the reverse."""

import re
import sys

from envscan.explain.diagnosis import Diagnosis, Weight, reasoned
from envscan.knowledge import load, matrix, newest
from envscan.knowledge.owners import is_public, names, providers
from envscan.knowledge.packages import package
from envscan.model.facts.distributions import normalise
from envscan.model.versions import compare, numbers, release, series
from envscan.sources.pasted.paste import Paste

_NAME, _VERSION = r"(?P<name>[A-Za-z][\w.-]{0,60}?)", r"(?P<version>\d{1,4}(?:\.\d{1,4}){1,3})"
_NOT_FOUND = re.compile(
    rf"(?:distribution found for|satisfies the requirement) {_NAME}(?:(?:==|~=|>=){_VERSION}|(?![\w.-]))"
)
_NOT_BUILT = re.compile(
    rf"(?:Failed building wheel for|not build wheels for|Failed to build(?! installable)|based projects) "
    rf"[(`']?{_NAME}(?:=={_VERSION}|(?![\w.-]))"
)
_SOURCE_ARCHIVE = re.compile(
    rf"(?:Downloading|Using cached) (?:\S{{0,400}}/)?{_NAME}-{_VERSION}\.(?:tar\.gz|zip)"
)
_OFFERED = re.compile(r"\(from versions: (\d[^()]{0,20000})\)")
_TAGGED = re.compile(r"\b(?:cp3(\d{1,2})-cp3|cpython-3(\d{1,2})\b|[Pp]ython ?3\.?(\d{1,2})\b(?![.\d]*\]))")
_AGAINST_TORCH = r"nvcc|cpp_extension|torch[\\/]include|CUDA"


def advise(diagnosis: Diagnosis, paste: Paste) -> None:
    if diagnosis.id in names("no_wheel"):
        _not_found(diagnosis, paste)
    elif diagnosis.id in names("of_a_build"):
        _not_built(diagnosis, paste)


def _not_found(diagnosis: Diagnosis, paste: Paste) -> None:
    if not (asked := _NOT_FOUND.search(paste.text)):
        return
    name, version = normalise(asked["name"]), asked["version"] or ""
    if other := _elsewhere(asked["name"]):
        diagnosis.note = other.note
        return
    offered = _offered(paste) if version else []
    if any(compare(each, version) == 0 for each in offered):
        return  # this Python can have the release, if not that build of it
    told = _by_the_offer(name, version, offered) if offered else None
    # Where this Python has its pre-release, it was yanked or never made, which the tables' spans do not show.
    if not (offered and paste.mentions(rf"[ (]{re.escape(version)}(?:a|b|rc)\d")):
        told = _by_the_tables(name, "" if ">=" in asked[0] else version, _python(paste), told) or told
    if told:
        is_aside = diagnosis.id != "no-wheel-for-this-python"
        diagnosis.note = f"{diagnosis.note} {told.note}" if is_aside else told.note


def _offered(paste: Paste) -> list[str]:
    """The final releases that pip lists for this Python, oldest first."""
    found = _OFFERED.search(paste.text)
    public = (each.strip().partition("+")[0] for each in (found[1].split(",") if found else ()))
    return [each for each in public if each and release(each) == each.partition(".post")[0]]


def _elsewhere(spelled: str) -> Diagnosis | None:
    """A requirement that no Python would find on the index."""
    name, module = normalise(spelled), spelled.replace("-", "_")
    if module in sys.stdlib_module_names:
        return reasoned("not-on-the-index/standard", name=name)
    meant = providers(module)
    if meant and name not in meant:
        return reasoned("not-on-the-index/module", name=spelled, meant=meant[0])
    way = load("explain-names")["to_match_torch"]["pyg"].format(name=name)
    return reasoned("not-on-the-index", way=way) if package(name).wheels == "pyg" else None


def _not_built(diagnosis: Diagnosis, paste: Paste) -> None:
    archives = {normalise(each["name"]): each["version"] for each in _SOURCE_ARCHIVE.finditer(paste.text)}
    failed = _NOT_BUILT.search(paste.text)
    name = normalise(failed["name"]) if failed else next(reversed(archives), "")
    known = package(name)
    if not name or known.compiled or known.follows_torch or name.replace("-", "_") in names("extensions"):
        return
    version = (failed and failed["version"]) or archives.get(name, "")
    told = _by_the_tables(name, version, _python(paste), None)
    # Any other name may be an extension of the project's, which never had a wheel.
    is_plain = (name in archives or is_public(name)) and not paste.mentions(_AGAINST_TORCH)
    if diagnosis.id == "build-failed" and (newest.wheels(name) or is_plain):
        diagnosis.reword("built-from-source", name=name, usual=not told, has_wheels=newest.wheels(name))
        diagnosis.packages, diagnosis.weight = [name], Weight.FOLLOW_ON
    if told:
        diagnosis.note = f"{told.note} {diagnosis.note}"


def _python(paste: Paste) -> str:
    """An installer's log gives it away by the tags of the wheels that it takes."""
    minors = {"".join(each) for each in _TAGGED.findall(paste.text)}
    return series(paste.python) or (f"3.{minors.pop()}" if len(minors) == 1 else "")


def _by_the_offer(name: str, version: str, offered: list[str]) -> Diagnosis:
    first, last = offered[0], offered[-1]
    if compare(version, first) < 0:
        return reasoned("wheels-for-pythons/python-too-new", name=name, version=version, first=first)
    if compare(version, last) > 0:
        return reasoned("wheels-for-pythons/python-too-old", name=name, version=version, last=last)
    later = next((each for each in offered if compare(each, version) > 0), last)
    return reasoned("wheels-for-pythons/left-out", name=name, version=version, later=later)


def _by_the_tables(name: str, version: str, python: str, hint: Diagnosis | None) -> Diagnosis | None:
    """None where the release has a wheel for this Python, so that the cause is another."""
    spans = newest.wheels(name)
    pythons = [
        each
        for each, (first, last) in spans.items()
        if compare(first, version) <= 0 <= compare(last, version)
    ]
    torch = version if name == "torch" else matrix.partner_series(name, version)
    if known := matrix.torch_release(torch) if torch else None:
        pythons = list(known.pythons)
    if not version and spans and python and python not in spans:
        pythons = list(spans)
    if not pythons or (python and numbers(pythons[0]) <= numbers(python) <= numbers(pythons[-1])):
        return None
    is_too_old = bool(python and numbers(python) < numbers(pythons[0]))
    first, last = spans.get(python, ("", ""))
    found = reasoned(
        "wheels-for-pythons",
        name=name,
        version=version,
        oldest=pythons[0],
        newest=pythons[-1],
        python=python,
        other=first and (f"{name}<={last}" if is_too_old else f"{name}>={first}"),
    )
    if hint and not python:
        found.note = f"{found.note} {hint.note}"
    return found
