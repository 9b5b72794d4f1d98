"""A failed proof as a fault: what it says, whom it blames, and how grave it is."""

import re
import sys
from collections.abc import Iterator

from envscan.knowledge import owners, removed
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.imports import BrokenImport, FailureKind
from envscan.model.facts.proofs import Failure
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault, Reinstall, SetAside, Severity
from envscan.model.versions import numbers
from envscan.model.wording import listed, shortened
from envscan.rules.imports import providers
from envscan.rules.imports.causes import explain, file_of
from envscan.rules.proofs.ends import Ends, ends_of, has_a_remedy, owner_of, releases_with, what_should_move

_LONGEST_QUOTE = 160
# With no job to go by, these may only mean that a package is not meant to be imported bare.
_WANTS_SETTING_UP = re.compile(
    r"^SystemExit|^KeyError: '[A-Z_0-9]+'|^\w*(?:Configur|Settings|Credential)\w*:"
)


def faults_of(snapshot: Snapshot) -> Iterator[Fault]:
    calls = {each.raised_in for each in snapshot.proofs.failures if each.kind == "call" and each.sure} - {""}
    advised = {each.raised_in for each in snapshot.proofs.failures if each.sure and has_a_remedy(each)}
    for failure in snapshot.proofs.failures:
        if failure.raised_in in calls and failure.kind == ("call" if failure.raised_in in advised else "use"):
            continue  # the job's own call has shown it, or an operation that knows what to do about it
        ends = ends_of(failure, snapshot)
        if _is_of_a_submodule(failure, snapshot) and not _is_a_mismatch(failure, ends):
            continue  # it may be of another release, or need an extra
        if failure.sure or failure.kind == "use" or ends.asker is None or _has_gone(failure, ends):
            yield _fault(failure, ends, snapshot)


def _is_of_a_submodule(failure: Failure, snapshot: Snapshot) -> bool:
    """With no scope, of one that was tried for its package, which imports."""
    is_unasked = failure.kind == "import" and not snapshot.job.has_scope
    return is_unasked and any(failure.subject.startswith(f"{name}.") for name in snapshot.proofs.imported)


def _is_a_mismatch(failure: Failure, ends: Ends) -> bool:
    """The submodule is there, and wants what an installed neighbour, or Python, does not have."""
    is_pythons = failure.holder.partition(".")[0] in sys.stdlib_module_names and bool(failure.name)
    is_a_neighbours = bool(failure.lacks) and ends.provider not in (None, ends.asker)
    return bool(ends.asker and failure.frames) and (is_pythons or is_a_neighbours)


def _has_gone(failure: Failure, ends: Ends) -> bool:
    """A package's branch that asks for a name which is yet to come is usually for the release that has it."""
    is_a_name = ends.provider and not failure.owner  # a module may have dropped a member's namesake
    row = ends.provider and is_a_name and removed.removal(ends.provider.name, failure.holder, failure.name)
    life = releases_with(failure, ends.provider)
    is_past = life and ends.provider and numbers(life.last) < numbers(ends.provider.version)
    return bool(row or is_past or re.search("removed|deprecated", failure.error))


def _fault(failure: Failure, ends: Ends, snapshot: Snapshot) -> Fault:
    is_absence = failure.lacks in ("module", "name") and not failure.variables
    fault = _absence(failure, ends, snapshot) if is_absence else _other(failure, ends, snapshot)
    fault = _with_bytecode(_with_overwriter(fault, failure, ends, snapshot), failure)
    top = failure.subject.partition(".")[0]
    severity = _severity(failure, snapshot)
    prefix = f"{_sentence(failure.doing)} fails: " if failure.doing and is_absence else ""
    how = "it would raise" if failure.foretold else "reproduced"
    outcomes = () if failure.is_ignored else (f"{how}: {failure.error}",)
    return fault._replace(
        severity=severity,
        summary=prefix + fault.summary,
        evidence=(*_places(failure, ends), *fault.evidence, *_hints(failure, ends), *outcomes),
        steps=fault.steps if severity != "info" else (),
        modules=(top,) if owner_of(failure.subject, snapshot) else (),
        stops_import=failure.kind == "import" and top == failure.subject and failure.sure,
        guards=(),
        confirmation="reproduced",
        proof=failure,
    )


def _with_overwriter(fault: Fault, failure: Failure, ends: Ends, snapshot: Snapshot) -> Fault:
    """Where another package's files lie in the provider's place, its version says nothing."""
    provider = ends.provider.name if ends.provider else ""
    for winner, loser, *_ in snapshot.integrity.overlaps:
        if provider in (winner, loser) and failure.lacks and not _has_gone(failure, ends):
            return fault._replace(
                packages=tuple(dict.fromkeys((winner, loser, *fault.packages))),
                steps=(Reinstall(loser),),
                advice=f"{winner}'s files are in its place. If {loser}'s lack it too, try another release.",
            )
    return fault


def _with_bytecode(fault: Fault, failure: Failure) -> Fault:
    if not failure.bytecode:
        return fault
    return fault._replace(
        evidence=(f"damaged bytecode: {failure.bytecode}",),
        steps=(SetAside(failure.bytecode),),
        advice="Python makes the file again from its source. A full disk or quota may have cut it short.",
    )


def _severity(failure: Failure, snapshot: Snapshot) -> Severity:
    if not snapshot.job.has_scope and failure.kind == "import" and not _is_of_a_submodule(failure, snapshot):
        copy = owner_of(failure.subject, snapshot)
        # Of several top-level modules, some are scripts or plug-ins of other programs.
        is_a_side_module = copy and not set(copy.main_imports).isdisjoint(snapshot.proofs.imported)
        if is_a_side_module or _WANTS_SETTING_UP.match(failure.error):
            return "info"
    is_unasked = failure.kind == "use" and not (failure.sure or failure.site)
    if is_unasked and "ImportError" in failure.raised and failure.lacks != "name":
        return "info"  # it needs an extra, and nobody has asked for it
    return "error" if failure.sure else "warning"


def _absence(failure: Failure, ends: Ends, snapshot: Snapshot) -> Fault:
    """In the words, and with the steps, of the same fault where reading finds it."""
    top, asker = failure.holder.partition(".")[0], ends.asker
    provider = ends.provider.name if ends.provider else _would_provide(failure.holder, asker, snapshot)
    kind: FailureKind = "name" if "ImportError" in failure.raised else "attribute"
    if ends.provider is None and top in sys.stdlib_module_names:
        kind = "standard library"
    elif failure.lacks == "module":
        kind = "module"
    broken = BrokenImport(
        kind, failure.holder, failure.name, provider, importer=asker.name if asker else "", site=failure.site
    )
    return explain(broken, snapshot.installed(), snapshot)


def _would_provide(module: str, asker: Distribution | None, snapshot: Snapshot) -> str:
    """Installing a guessed name could fetch a stranger's package."""
    declared = (
        each.name for each in (asker.requires if asker else ()) if each.name in owners.spellings(module)
    )
    listed = providers.in_project(module, snapshot.project, snapshot.installed())
    return next(iter((*declared, *filter(None, [listed]), *owners.providers(module))), "")


def _wording(failure: Failure, ends: Ends) -> tuple[str, str]:
    """The id and the summary."""
    who, holder = (
        _release(ends.asker) or file_of(failure.site) or "the job",
        _release(ends.provider) or "this Python",
    )
    if failure.lacks == "member":
        member = f"{failure.owner}.{failure.name}" if failure.owner else f"an object's {failure.name}"
        return "attribute-missing", f"{who} uses {member}, which {holder} does not have"
    if failure.is_ignored:
        call = f"{who} calls {failure.owner} with {failure.name}=, which {holder} ignores"
        return "arguments-refused", f"{call}, so the call may fail or give another result"
    if failure.lacks == "keyword" and not (failure.doing and ends.asker is ends.provider):
        return (
            "arguments-refused",
            f"{who} calls {failure.owner} with {failure.name}=, which {holder} does not take",
        )
    if failure.lacks == "override":
        is_dropped = failure.owner.endswith(f".{failure.name}")
        how = "no longer allows" if is_dropped else "calls with other arguments"
        how = f"needs to set up {failure.name}" if "AttributeError" in failure.raised else how
        return "arguments-refused", f"{who} defines {failure.owner}, which {holder} {how}"
    if failure.lacks == "result":
        error = shortened(failure.error, _LONGEST_QUOTE)
        return "call-fails", f"{who} cannot use the {failure.owner} that {holder} gives it: {error}"
    if failure.lacks == "arguments":
        return "arguments-refused", f"{who} calls {failure.owner} with other arguments than {holder} takes"
    if failure.kind == "call" and failure.subject == failure.holder and not ends.asker:
        return "call-fails", f"{who} refuses {holder}: {shortened(failure.error, _LONGEST_QUOTE)}"
    pair = listed([_release(copy) for copy in dict.fromkeys((ends.asker, ends.provider)) if copy])
    fails = f"fails{' with ' * bool(pair)}{pair}: {shortened(failure.error, _LONGEST_QUOTE)}"
    if failure.kind == "import":
        return "import-fails", f"import {failure.subject} {fails}"
    if failure.kind == "use":
        return "everyday-use-fails", f"{_sentence(failure.doing)} {fails}"
    return "call-fails", f"{failure.subject} {fails}"


def _other(failure: Failure, ends: Ends, snapshot: Snapshot) -> Fault:
    asker, provider = ends.asker, ends.provider
    name, summary = _wording(failure, ends)
    steps, why = what_should_move(failure, ends, snapshot)
    blamed = [copy.name for copy in ((provider, asker) if ends.violated else (asker, provider)) if copy]
    if asker is None and provider and not steps:
        why = f"Use the release of {provider.name} that your code was written for, or change your code."
    return Fault(
        id=name,
        severity="error",
        summary=summary,
        packages=tuple(dict.fromkeys(blamed)) or (failure.subject.partition(".")[0],),
        steps=steps,
        advice=why,
        owner="environment" if blamed else "code",
        cause=failure.error,
    )


def _places(failure: Failure, ends: Ends) -> list[str]:
    lines = (
        [f"the job {'comes' if failure.sure else 'may come'} to it in {failure.site}"] if failure.site else []
    )
    if ends.asked_in and ends.asked_in != failure.site:
        lines.append(f"asked for in {ends.asked_in}")
    if failure.raised_in and failure.raised_in != ends.asked_in and not failure.lacks:
        lines.append(f"raised in {failure.raised_in}")
    if len(ends.through) > 2:
        lines.append(f"reached by: {' -> '.join(copy.name for copy in ends.through)}")
    return lines


def _hints(failure: Failure, ends: Ends) -> list[str]:
    lines = [f"it reads the variable {name}" for name in failure.variables]
    wanted = (ends.provider.name if ends.provider else "", failure.holder, failure.name)
    if life := releases_with(failure, ends.provider):
        is_gone = life.after and ends.provider and numbers(life.last) < numbers(ends.provider.version)
        went = f"{life.package} {life.last} has it, and {life.after} does not"
        lines.append(went if is_gone else f"it came with {life.package} {life.first}")
    elif gone := removed.removal(*wanted):
        lines.append(f"{wanted[0]} {gone.present_in} has it, and {gone.removed_in} dropped it")
    elif added := removed.addition(*wanted):
        lines.append(f"it came with {wanted[0]} {added.added_in}")
    if failure.offered:
        lines.append(f"this release has {listed(failure.offered)}")
    return lines


def _release(copy: Distribution | None) -> str:
    return f"{copy.name} {copy.version}" if copy else ""


def _sentence(words: str) -> str:
    return words[:1].upper() + words[1:]
