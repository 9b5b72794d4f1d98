"""What came and went between releases: the range of the package that has what the code asks for."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from envscan.explain import askers, holders, interfaces
from envscan.explain.diagnosis import Diagnosis, Weight, reasoned
from envscan.knowledge import history, matrix
from envscan.knowledge.history import Life
from envscan.knowledge.owners import distribution, names
from envscan.knowledge.packages import package
from envscan.model.facts.proofs import Failure
from envscan.model.versions import series
from envscan.sources.pasted.failures import failure_of
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.tracebacks import PastedError

_MODEL_TYPE = re.compile(r"(?:has model type|KeyError:) ['`]?([\w-]{1,60})")
_MOST_LOOKED_UP = 20
_ABOUT_A_CLASS = re.compile(r"no attribute|unexpected keyword|positional argument")
_UNKNOWN_OPTION = re.compile(r"--(\w+)")


def diagnose(paste: Paste) -> Iterator[Diagnosis]:
    """A class's member or a function's argument that only some releases have."""
    for error, failure in islice(_lacks(paste), _MOST_LOOKED_UP):
        lives, is_outgrown = holders.lives_of(failure, error, paste), False
        if not lives:
            lives, is_outgrown = interfaces.before_the_change(failure, error), True
        if not lives:
            continue
        provider = lives[0].package
        askers = {each.location.package for each in error.frames if not each.only_relays}
        others = (distribution(each) for each in error.packages if each in askers)
        importer = next((each for each in others if each != provider), "")
        what = f"{failure.owner}.{failure.name}"
        if failure.lacks != "member":
            what = f"{failure.owner}({failure.name and f'{failure.name}='})"
        # What calls an outgrown class is no more than a passer-by.
        importer = "" if is_outgrown and interfaces.caller_of(error) == provider else importer
        if found := bounded(lives, what, importer, paste, error.at, is_outgrown):
            found.confirmed_by = ()
            found.weight = max(found.weight, Weight.INFERRED if error.is_handled else Weight.CAUSE)
            yield found


def _lacks(paste: Paste) -> Iterator[tuple[PastedError, Failure]]:
    """A title, or a program that catches the exception, gives the message without its class."""
    bare = (
        PastedError("", line.text, at, [])
        for at, line in paste.output()
        if _ABOUT_A_CLASS.search(line.text) and not paste.error_at(at)
    )
    for error in chain(paste.errors, bare):
        failure = failure_of(error)
        if failure.lacks and failure.owner not in names("plain_types"):
            yield error, failure


def lend_bounds(traced: Sequence[Diagnosis], known: Sequence[Diagnosis]) -> None:
    """A known message that names no range takes the one that the history has for its chief culprit."""
    bounds = {(each.at, *each.packages[:1]): each.install for each in traced if each.install}
    for each in known:
        if not each.install and not any(" install " in command for command in each.commands):
            each.install = bounds.get((each.at, *each.packages[:1]), [])


def name_candidates(diagnosis: Diagnosis, paste: Paste) -> None:
    """Where it is not sure whose class or function is meant, say which known ones would fit."""
    error = paste.error_at(diagnosis.at)
    if error and diagnosis.id in names("decided_by_versions") and not diagnosis.has_mend:
        found = holders.candidates(failure_of(error), error, paste)
        if ranges := [f"{life.package}{life.specifier} ({holder})" for holder, life in found]:
            diagnosis.note = f"{reasoned('known-to-history', ranges=', '.join(ranges)).note} {diagnosis.note}"


def date_model(diagnosis: Diagnosis, paste: Paste) -> None:
    """transformers has a module for each type of model that it knows."""
    told = _MODEL_TYPE.search(paste.lines[diagnosis.at].text)
    if diagnosis.id not in names("about_model_types") or not told:
        return
    if lives := model_lives(told[1]):
        diagnosis.install = [f"transformers{lives[-1].specifier}"]
        diagnosis.note = f"transformers {lives[-1].first} knows the model type {told[1]}."
    else:
        diagnosis.commands = []
        diagnosis.note += (
            f" No release in envscan's tables brought {told[1]}: its project may have to register it."
        )


def date_clash(diagnosis: Diagnosis, paste: Paste) -> None:
    """A project that registers a model type, or passes an option, was written before transformers changed."""
    text, lives = paste.lines[diagnosis.at].text, []
    if diagnosis.id == "model-type-taken" and (told := re.search(r"([\w-]{1,60})'? is already used", text)):
        lives = [each.earlier for each in model_lives(told[1])[-1:] if each.before]
    elif diagnosis.id == "training-option-unknown":
        options = _UNKNOWN_OPTION.findall(text)[:_MOST_LOOKED_UP]
        found = (history.of_keyword("transformers", "TrainingArguments", each) for each in options)
        lives = next(filter(None, found), [])
    for life in lives[-1:]:
        diagnosis.cause, diagnosis.weight = "environment", Weight.CAUSE
        diagnosis.install = [life.package + life.specifier]


def model_lives(model_type: str) -> list[Life]:
    return history.of_name("transformers", f"transformers.models.{model_type.replace('-', '_')}")


def bounded(
    lives: Sequence[Life], what: str, importer: str, paste: Paste, at: int, is_outgrown: bool = False
) -> Diagnosis | None:
    """None where the listed release has it, so that no other version would help."""
    provider = lives[0].package
    version = paste.listing.versions.get(provider, "")
    if version and "dev" not in version and any(life.covers(version) for life in lives):
        return None
    life, python = history.nearest(lives, version), paste.python
    fits = history.has_wheel(life, python) and _torch_runs_on(life, python)
    ways = askers.ways_out(what, life, importer, paste, at)
    shown = next((each for each in ways if each.is_shown), None)
    importer = shown.package if shown else importer
    # torch stays where the package that asks can move instead.
    moves_importer = importer and (life.after or shown) and (not fits or provider == "torch")
    is_open = provider == "torch" and ways and not importer
    variant = "added" if not life.after else "between" if life.before else "removed"
    found = reasoned(
        "interface-changed" if is_outgrown else f"name-missing-from-package/{variant}",
        provider=provider,
        importer=importer,
        dotted=what,
        first=life.first,
        last=life.last,
        after=life.ceiling if life.after.startswith(life.ceiling) else f"after {life.last}",
        wanted=provider + life.specifier,
        requirement=fits and not (moves_importer or is_open) and provider + life.specifier,
        python=not fits and series(python),
        instead=shown and str(shown),
        unbounded=importer and not shown,
        unknown=not (importer or ways),
        guessed=not shown and " or ".join(each.package for each in ways),
        ways=" or ".join(map(str, ways)),
        earlier=life is not lives[0] and provider + lives[lives.index(life) - 1].specifier,
    ).resting_on(paste, at)
    found.source = f"{provider} {life.last if life.after else life.first} on PyPI"
    if variant != "between":
        found.versions = {provider: f">={life.ceiling}" if life.after else f"<{life.first}"}
    if provider == "torch" and package(importer).partner:  # released with each torch, and for no other
        found.install, found.match_torch, found.commands = [], importer, ["envscan fix"]
    elif moves_importer and shown:
        found.install = [str(shown)]
    elif moves_importer:
        found.commands = [f"python -m pip install --upgrade {importer}"]
    elif not (life.after or version or provider == "torch" or package(provider).partner):
        # The installed release may be within the range, as a patch release that lacked it for a while.
        found.install, found.commands = [], [f"python -m pip install --upgrade '{provider}{life.specifier}'"]
    return found


def _torch_runs_on(life: Life, python: str) -> bool:
    torch = life.last if life.package == "torch" else matrix.partner_series(life.package, life.last)
    release = matrix.torch_release(torch) if torch and python and life.after else None
    return not release or release.supports_python(python)
