"""Which way to move a package where no history gives a bound: by what its newest release has, or by odds."""

import re

from envscan.explain.diagnosis import Diagnosis, reasoned
from envscan.explain.holders import caller_of, shown_in
from envscan.knowledge import history, newest
from envscan.knowledge.owners import distribution, downloaded_code, names
from envscan.knowledge.packages import package
from envscan.model.facts.proofs import Failure
from envscan.model.versions import numbers
from envscan.sources.pasted.failures import failure_of
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.tracebacks import PastedError

_RANGE = re.compile(r"[a-z][<>]=?\d")
# In a package's own lines, these come of its code and what that calls, and seldom of the user's data.
_OF_AN_INTERFACE = ("AttributeError", "TypeError", "NameError", "UnboundLocalError", "ImportError")
_OF_A_VALUE = re.compile(r"has no len\(\)|unsupported operand|not supported between|indices must be")


def point(diagnosis: Diagnosis, paste: Paste) -> None:
    """Only an upgrade needs no bound, so only that can become a command."""
    if diagnosis.id not in names("decided_by_versions") or diagnosis.has_mend:
        return
    error, is_ranged = paste.error_at(diagnosis.at), bool(_RANGE.search(diagnosis.note))
    way = None
    if diagnosis.lacked:
        way = None if is_ranged else _for_a_name(diagnosis, paste)
    elif error and diagnosis.id != "name-not-found":
        way = _for_a_class(failure_of(error), error, paste, is_ranged)
        way = way or (None if is_ranged else _for_the_raiser(diagnosis, error))
    if way:
        diagnosis.note = f"{way.note} {diagnosis.note}"
        diagnosis.commands = way.commands or diagnosis.commands
        diagnosis.packages = diagnosis.packages or way.packages


def _for_a_name(diagnosis: Diagnosis, paste: Paste) -> Diagnosis | None:
    module, name = diagnosis.lacked or ("", "")
    provider, importer, *_ = (*diagnosis.packages, "", "")
    has = newest.has_name(provider, module, name)
    if has is None and importer:
        return reasoned("which-way/asker", provider=provider, importer=importer)
    if has is None:
        is_unknown = provider and not newest.release(provider) and "." in module
        return reasoned("which-way/unknown", provider=provider) if is_unknown else None
    # A name at the top that no release is known to lack is more often hidden than new.
    is_basic = "." not in module and bool(name)
    if not importer and _may_be_a_slip(provider, paste.error_at(diagnosis.at), has):
        return None
    if has and is_basic and provider in history.packages():
        return reasoned("which-way/always", provider=provider, module=module, what=f"{module}.{name}")
    known = package(provider)
    may_move = not (is_basic or provider == "torch" or known.partner or known.follows_torch)
    what = f"{module}.{name}".rstrip(".")
    return _way(has, provider, what, paste, importer=importer, upgraded=may_move and provider)


def _may_be_a_slip(provider: str, error: PastedError | None, has: bool) -> bool:
    """Of a name in the user's own line: a misspelling, or an attribute that stands for a column or a key.

    Python suggests a near name for one that was renamed too, but a history would hold that.
    """
    if not error or provider not in history.packages():
        return False
    is_dynamic = (
        any(each.function == "__getattr__" for each in error.frames[-1:]) and "object" in error.message
    )
    return is_dynamic or (not has and "Did you mean" in error.message)


def _way(has: bool, provider: str, what: str, paste: Paste, **values: object) -> Diagnosis | None:
    latest, version = newest.release(provider), paste.listing.versions.get(provider, "")
    if has and version and numbers(version) >= numbers(latest):
        return None
    key = "which-way/newer" if has else "which-way/older"
    return reasoned(key, provider=provider, what=what, newest=latest, **values)


def _for_a_class(failure: Failure, error: PastedError, paste: Paste, is_ranged: bool) -> Diagnosis | None:
    if (
        failure.lacks in ("", "arguments")
        or failure.owner in names("plain_types")
        or not paste.has_few_errors
    ):
        return None
    shown = shown_in(error, paste)
    if is_ranged and shown:
        return None
    cls = failure.owner.partition(".")[0]
    provider = _owner(cls, shown) if cls[:1].isupper() else ""
    has = _has(provider, failure) if provider else _is_a_keyword_of("torch", failure) or None
    if not provider and failure.lacks == "keyword":
        provider = next((each for each in shown if _is_a_keyword_of(each, failure)), "")
        provider, has = (provider, True) if provider else ("torch", has)
    # A class of one word, such as Variable, that lacks what torch's lacks too may be anyone's.
    is_unsure = not has and provider not in shown and not _is_telling(cls)
    if has is None or is_unsure or (is_ranged and provider != "torch"):
        return None
    what = (
        f"{failure.owner}.{failure.name}"
        if failure.lacks == "member"
        else f"{failure.owner}({failure.name}=)"
    )
    caller = caller_of(error)
    if not caller and _may_be_a_slip(provider, error, has):
        return None
    return _way(has, provider, what, paste, owner=failure.owner, importer=caller != provider and caller)


def _owner(cls: str, shown: list[str]) -> str:
    """The package that has a class of that name, or had one."""
    if cls in names("project_classes"):
        return ""
    found = newest.definers(cls) or [each for each in history.packages() if history.had_class(each, cls)]
    found = [each for each in found if each not in names("second_names")] or found
    likeliest = [each for each in (*shown, "torch") if each in found]
    return likeliest[0] if likeliest else found[0] if len(found) == 1 and _is_telling(cls) else ""


def _is_telling(cls: str) -> bool:
    return len(re.findall(r"[A-Z][a-z]+|[A-Z\d]+(?![a-z])", cls)) > 1


def _has(provider: str, failure: Failure) -> bool | None:
    """None where another class has it, from which this one may inherit or to which it may pass it."""
    cls, _, method = failure.owner.partition(".")
    lineage = history.lineage(provider, cls)
    if failure.lacks == "member":
        if any(newest.has_member(provider, each, failure.name) for each in lineage):
            return True
        return None if cls == "Tensor" or newest.has_member(provider, "", failure.name) else False
    if failure.name in names("model_inputs") or method in ("forward", "__call__"):
        return None
    return any(newest.has_keyword(provider, each, failure.name) for each in ([method] if method else lineage))


def _is_a_keyword_of(provider: str, failure: Failure) -> bool:
    """Of a function or a constructor whose class the message leaves out."""
    is_bare = failure.lacks == "keyword" and failure.owner != "forward" and not failure.owner[:1].isupper()
    return is_bare and newest.has_keyword(provider, failure.owner, failure.name)


def _for_the_raiser(diagnosis: Diagnosis, error: PastedError) -> Diagnosis | None:
    """A package that fails in its own lines is most often behind those that it uses."""
    callers = (distribution(each) for each in error.packages if each not in names("check_their_arguments"))
    raiser = next((each for each in callers if not package(each).runs_generated_code), "")
    is_of_an_interface = error.kind in _OF_AN_INTERFACE and not _OF_A_VALUE.search(error.message)
    is_its_own = diagnosis.cause == "environment" or is_of_an_interface or "to unpack" in error.message
    is_downloaded = any(each in downloaded_code() for each in error.packages)
    return (
        reasoned("which-way/raiser", provider=raiser) if raiser and is_its_own and not is_downloaded else None
    )
