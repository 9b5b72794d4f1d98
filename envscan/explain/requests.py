"""What an error itself asks to have installed."""

import re

from envscan.explain.diagnosis import Diagnosis
from envscan.formats.asked_for import Request, requests_in
from envscan.knowledge import load
from envscan.knowledge.owners import distribution, is_public, names
from envscan.knowledge.packages import package
from envscan.model.facts.distributions import normalise
from envscan.model.versions import admits
from envscan.sources.pasted.paste import Paste

_ASKING = re.compile(r"requir|need|install|must|should|please|expect|upgrade|at least|support|metadata", re.I)
# The lines after a message may be the poster's own: what they have, or have tried.
_THE_POSTER = re.compile(r"\bI\b|\b[Tt]ried\b|^\s*(?:[!%$]|pip3? install)|already satisfied|Successfully")
# Python's own messages give no advice, so what follows one on its line is the poster's.
_PYTHONS_OWN = re.compile(r"unexpected keyword argument|object has no attribute")
_AS_A_LIST = re.compile(r"(?<=[<>]=)[\[(](\d+), (\d+), (\d+)[\])]")
_NAME = r"['\"`]?([A-Za-z][\w-]{1,60})['\"`]?"
_ABSENT = re.compile(
    rf"\b{_NAME} (?:library |package )?(?:(?:is|seems to be) not installed|(?:backend )?is required)"
    rf"|(?:[Pp]lease install|to install|requires|need to have) (?:the )?{_NAME}(?![\w-]| ?[<>=\d])"
    rf"|No package metadata was found for {_NAME}"
)


def follow(diagnosis: Diagnosis, paste: Paste) -> None:
    if diagnosis.id not in names("take_the_errors_advice"):
        return
    message = re.sub(r"\bPyTorch(?= ?[<>v\d])", "torch", _message(diagnosis, paste))
    message = _AS_A_LIST.sub(lambda version: ".".join(version.groups()), message)
    requests = requests_in(message)
    if diagnosis.id in ("package-wanted", "version-refused"):
        requests += [Request(each[each.lastindex or 0].lower()) for each in _ABSENT.finditer(message)]
    requests = [each for each in requests if _is_sound(each, diagnosis, paste)]
    if not requests:
        return
    # A range says more than a bare name, which is often a second way out.
    request = next((each for each in requests if each.specifier), requests[0])
    name = _distribution(request)
    asker = next(iter(diagnosis.packages), "")
    if name == "torch" and (package(asker).partner or package(asker).follows_torch):
        diagnosis.match_torch = asker  # it is the smaller, and has a release for each torch
        if request.specifier:
            diagnosis.note += f" Or install torch{request.specifier}, as {asker} asks."
        return
    if request.upgrade and not request.specifier:
        diagnosis.install, diagnosis.commands = [], [f"python -m pip install --upgrade {name}"]
    elif request.specifier or not diagnosis.install:
        diagnosis.install = [name + request.specifier]
    diagnosis.packages = list(dict.fromkeys([name, *diagnosis.packages]))
    diagnosis.evidence.append(f"the error itself asks for {name}{request.specifier}")


def _message(diagnosis: Diagnosis, paste: Paste) -> str:
    """With the exception that was raised in its place, which often holds the advice."""
    error = paste.error_at(diagnosis.at)
    lines = set(error.extent) if error else {diagnosis.at}
    following = next((each for each in paste.errors if error and each.at > error.at), None)
    if error and following and (error.is_handled or following.is_wrapper):
        lines |= following.extent
    texts = (paste.lines[at].text for at in sorted(lines)[:20] if at not in paste.quoted_code)
    asking = filter(_ASKING.search, texts)
    return "\n".join(text for text in asking if not (_THE_POSTER.search(text) or _PYTHONS_OWN.search(text)))


def _distribution(request: Request) -> str:
    name = str(load("explain-names")["listed_as"].get(request.name, request.name))
    return name if request.is_command else normalise(distribution(name))


def _is_sound(request: Request, diagnosis: Diagnosis, paste: Paste) -> bool:
    """A word that only looks like a package must not be installed: a stranger may own that name."""
    name = _distribution(request)
    version = paste.listing.versions.get(name)
    if name in ("pip", "python") or (version and request.specifier and admits(request.specifier, version)):
        return False
    error = paste.error_at(diagnosis.at)
    is_installed = bool(version) or (diagnosis.id == "requirements-conflict" and name in diagnosis.packages)
    return is_public(name) or is_installed or (request.is_command and error is not None)
