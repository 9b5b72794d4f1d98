"""The two ends of a failure: the package that asks for something, and the one that does not give it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from envscan import knowledge
from envscan.formats.asked_for import requests_in
from envscan.knowledge import history, owners, uses
from envscan.knowledge.history import Life
from envscan.knowledge.packages import package
from envscan.model.facts.distributions import Distribution, Requirement, normalise
from envscan.model.facts.proofs import Failure
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Install, SetVariable, Step
from envscan.model.versions import admits, numbers, series

INSIDE_A_SITE = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^\s'\"():]+)")


class Ends(NamedTuple):
    asker: Distribution | None  # None: the job itself
    provider: Distribution | None  # None: it is not installed, is Python's own, or cannot be told
    asked_in: str  # the asker's file and line
    through: tuple[Distribution, ...]  # all that the failure goes through, outermost first

    @property
    def violated(self) -> Requirement | None:
        """The asker's own requirement, where the provider does not meet it."""
        required = self.asker.requires if self.asker and self.provider else ()
        return next(
            (each for each in required if self.provider and each.name == self.provider.name and not each.met),
            None,
        )


def owner_of(module: str, snapshot: Snapshot) -> Distribution | None:
    """In a namespace, the one whose own package it is."""
    claimants = [each for each in snapshot.installed().values() if module.partition(".")[0] in each.modules]
    inside = (
        each for each in claimants if any(f"{module}.".startswith(f"{main}.") for main in each.main_imports)
    )
    is_namespace = any("." in main for each in claimants for main in each.main_imports)
    return next(inside, None if is_namespace or not claimants else claimants[0])


def owner_of_file(path: str, snapshot: Snapshot) -> Distribution | None:
    if not (inside := INSIDE_A_SITE.findall(path)):
        return None
    *folders, file = re.split(r"[/\\]", inside[-1])
    return owner_of(".".join((*folders, file.partition(".")[0])), snapshot)


def ends_of(failure: Failure, snapshot: Snapshot) -> Ends:
    frames = [(copy, frame) for frame in failure.frames if (copy := owner_of(frame.module, snapshot))]
    subject = owner_of(failure.subject, snapshot)
    through = tuple(dict.fromkeys(filter(None, (subject, *(copy for copy, _ in frames)))))
    if failure.lacks in ("override", "result"):
        return Ends(None, owner_of(failure.holder, snapshot), failure.site, through)
    for strict, *_ in _too_strict(failure, snapshot) if not failure.holder else ():
        # NumPy may be the one that raises, on what the strict package has made.
        askers = [(copy, frame.place) for copy, frame in frames if copy.name not in (strict.name, "numpy")]
        asker, place = askers[-1] if askers else (None, failure.site)
        return Ends(asker, strict, place, through)
    provider = (
        owner_of(failure.holder, snapshot) if failure.holder else _last_resort(failure, through, snapshot)
    )
    if provider and failure.lacks == "member" and frames and frames[-1][0] is provider:
        provider = _dropper_of(failure.name, provider, snapshot) or provider
    others = [(copy, frame.place) for copy, frame in frames if copy is not provider]
    objects = (owner_of(frame.object, snapshot) for frame in failure.frames)
    is_of_an_object = not failure.lacks and "ImportError" not in failure.raised
    given = [copy for copy in objects if copy and copy is not provider and is_of_an_object]
    if (
        given
        and not others
        and provider is subject
        and failure.doing
        and "AttributeError" not in failure.raised
    ):
        return Ends(
            provider, given[-1], frames[-1][1].place if frames else "", through
        )  # it cannot read that object
    others = others or [(copy, "") for copy in given]
    if provider and failure.lacks == "member" and frames and frames[-1][0] is provider:
        # It fails on its own object, which a package that knows nothing of it has only passed along.
        others = [each for each in others if _requires(each[0], provider)] or others
    is_called_back = provider and others and not failure.lacks and _requires(provider, others[-1][0])
    if is_called_back and failure.kind == "call":  # it is the one that must suit the other
        return Ends(provider, others[-1][0], failure.raised_in, through)
    if others:
        return Ends(others[-1][0], provider, others[-1][1], through)
    # All of it lies in one package. That asks of itself, unless it is only answering the job.
    is_the_jobs = failure.kind != "use" and failure.subject.endswith(failure.name or failure.holder or "\0")
    is_the_jobs |= failure.kind == "call" and bool(failure.site) and failure.lacks in ("keyword", "arguments")
    if is_the_jobs or not through:
        return Ends(None, provider, failure.site, through)
    return Ends(through[-1], provider, frames[-1][1].place if frames else "", through)


def _too_strict(failure: Failure, snapshot: Snapshot) -> Iterator[tuple[Distribution, str, str]]:
    """The package whose release is known to raise this, the releases that do not, and what they accept."""
    for row in knowledge.load("proofs")["rehearsal"]["stricter"]:
        for name, specifier in row["lenient"].items() if row["says"] in failure.error else ():
            copy = snapshot.installed().get(name)
            is_in_use = "call" in row or (failure.kind == "call" and name in snapshot.proofs.loaded)
            if copy and is_in_use and not admits(specifier, copy.version):
                yield copy, specifier, f"{row['keyword']}={row['value']}" if "call" in row else "this"


def _dropper_of(member: str, heir: Distribution, snapshot: Snapshot) -> Distribution | None:
    """A package does not lack its own member: its class has inherited that from a neighbour's until now."""
    required = (snapshot.installed().get(each.name) for each in heir.requires) if "_" in member else ()
    for copy in filter(None, required):
        held = history.holders(copy.name, "members", member).values()
        if held and all(each[-1].after and numbers(each[-1].last) < numbers(copy.version) for each in held):
            return copy
    return None


def _requires(copy: Distribution, provider: Distribution) -> bool:
    return any(each.name == provider.name for each in copy.requires)


def _last_resort(
    failure: Failure, through: tuple[Distribution, ...], snapshot: Snapshot
) -> Distribution | None:
    """The innermost package. If it is the only one, a neighbour that its message or its last line names."""
    if not through:
        return None
    inner = (owner_of(frame.module, snapshot) for frame in reversed(failure.frames))
    last = next(filter(None, inner), through[-1]) if failure.kind == "call" else through[-1]
    text = f"{failure.error.partition(':')[2]} {' '.join(frame.code for frame in failure.frames[-1:])}"
    words = {normalise(word) for word in re.findall(r"(?<![/\w.-])[A-Za-z][\w-]+", text)}
    words |= {module for module, alias in knowledge.load("imports")["aliases"].items() if alias in words}
    declared = {each.name: each for each in last.requires}
    named = [
        copy
        for copy in snapshot.installed().values()
        if copy is not last
        and not words.isdisjoint(map(normalise, (copy.name, *copy.main_imports)))
        and (copy.name in declared or copy.name in _named_with_versions(failure.error))
    ]
    named.sort(key=lambda copy: copy.name not in declared or declared[copy.name].met)
    unmet = [snapshot.installed().get(name) for name, each in declared.items() if not each.met]
    return next(filter(None, (*named, *unmet)), last) if len(through) == 1 or named else last


def _named_with_versions(error: str) -> dict[str, str]:
    return {each.name: each.specifier for each in reversed(requests_in(error))}


def releases_with(failure: Failure, provider: Distribution | None) -> Life | None:
    """The nearest ones that have the member or the keyword, if its history is known."""
    if provider is None or failure.lacks not in ("member", "keyword"):
        return None
    is_inherited = failure.lacks == "member" and failure.holder.partition(".")[0] not in provider.modules
    if failure.owner and not is_inherited:
        look_up = history.of_member if failure.lacks == "member" else history.of_keyword
        lives = look_up(provider.name, failure.owner, failure.name)
        if not lives and failure.lacks == "member":  # it may have come from a class that was mixed in
            mixed_in = knowledge.load("proofs")["mixed_in"].get(failure.owner, "")
            lives = history.holders(provider.name, "members", failure.name).get(mixed_in, [])
    else:  # of whichever class kept it longest
        held = history.holders(provider.name, "members", failure.name).values()
        gone = [
            each for each in held if each[-1].after and numbers(each[-1].last) < numbers(provider.version)
        ]
        lives = max(gone or held, key=lambda each: numbers(each[-1].last), default=[])
    is_told = lives and not any(life.covers(provider.version) for life in lives)
    return history.nearest(lives, provider.version) if is_told else None


def _releases_that_call_it_so(failure: Failure, provider: Distribution) -> Life | None:
    """Those from before a method that the job overrides was dropped, or gained a parameter."""
    if failure.lacks != "override" or provider.name == "torch" or provider.editable:
        return None
    method = failure.owner.rpartition(".")[2]
    if failure.name == method:
        return releases_with(failure._replace(lacks="member", owner=""), provider)
    if "AttributeError" in failure.raised:
        gains = [
            life
            for lives in history.holders(provider.name, "members", failure.name).values()
            for life in lives
        ]
    elif failure.name:
        held = history.holders(provider.name, "keywords", failure.name)
        gains = [life for holder, lives in held.items() if holder.endswith(f".{method}") for life in lives]
    else:
        gained = history.gains(provider.name, method).values() if " takes " in failure.error else ()
        gains = [life for lives in gained for life in lives]
    gains = [life for life in gains if life.before and life.covers(provider.version)]
    choose = min if failure.name else max
    return choose(gains, key=lambda life: numbers(life.first)).earlier if gains else None


def _releases_with_feature(failure: Failure, snapshot: Snapshot) -> Life | None:
    """Those that have the name which an operation `rests_on`, where this release does not."""
    name, copy = _use_of(failure).get("rests_on", ""), owner_of(failure.subject, snapshot)
    lives = history.of_name(copy.name, name) if name and copy else []
    if not (lives and copy) or any(life.covers(copy.version) for life in lives):
        return None
    return history.nearest(lives, copy.version)


def _can_move_to(life: Life, ends: Ends, snapshot: Snapshot) -> bool:
    """torch stays where the package that asks can move instead, and its partners stay with it."""
    has_wheel = not snapshot.interpreter or history.has_wheel(life, snapshot.interpreter.version)
    return has_wheel and not (package(life.package).partner or (ends.asker and life.package == "torch"))


def what_should_move(failure: Failure, ends: Ends, snapshot: Snapshot) -> tuple[tuple[Step, ...], str]:
    """The steps, and the reason for them."""
    asker, provider, installed = ends.asker, ends.provider, snapshot.installed()
    if failure.variables:
        name = failure.variables[0]
        return (SetVariable(name, None),), f"The value of {name} is what it fails on."
    if advice := _use_of(failure).get("advice"):
        return (), advice
    if asker and (pin := ends.violated):
        return (
            Install(pin.name, pin.specifier),
        ), f"{pin.name} should move: {asker.name} requires {pin.specifier}."
    for name, specifier in _named_with_versions(failure.error).items():
        copy = installed.get(name)
        is_known = copy or name.replace("-", "_") in owners.public_modules()
        if is_known and (copy is None or not admits(specifier, copy.version)):
            return (Install(name, specifier),), f"The error itself asks for {name}{specifier}."
    for copy, specifier, what in _too_strict(failure, snapshot):
        other_way = f"take a later {asker.name}" if asker and asker is not provider else "change your code"
        return (
            Install(copy.name, specifier),
        ), f"{copy.name}{specifier} accepts {what} here. Or {other_way}."
    if (backend := _backend_for(failure)) and backend not in installed:
        return (Install(backend),), f"It has no back end for this, and {backend} is one."
    pinned = snapshot.project.pin(provider.name) if provider else None
    if provider and pinned and not admits(pinned.specifier, provider.version):
        why = f"{provider.name} should move: {pinned.short_place} asks for {pinned.specifier}."
        return (Install(provider.name, pinned.specifier),), why
    if asker and provider and failure.name.startswith("__") and _requires(provider, asker):
        why = f"{provider.name} should move: this {asker.name} demands {failure.name} of its classes."
        return (Install(provider.name, f">{provider.public_version}"),), why
    if provider and (life := _releases_that_call_it_so(failure, provider)):
        why = f"{life.package}{life.specifier} suits {failure.owner}. Or change that method."
        return (Install(life.package, life.specifier),), why
    if life := _releases_with_feature(failure, snapshot):
        return (Install(life.package, life.specifier),), f"{life.package}{life.specifier} has it."
    life = releases_with(failure, provider)
    if life and provider and not provider.editable and _can_move_to(life, ends, snapshot):
        other_way = f"take a release of {asker.name} that does" if asker else "change your code to do"
        why = f"{life.package}{life.specifier} has {failure.name}. Or {other_way} without it."
        return (Install(life.package, life.specifier),), why
    if asker and provider and _is_called_back(failure, asker, provider):
        why = f"{provider.name} should move, to a release that knows {asker.name} {asker.version}."
        return (Install(provider.name, f">{provider.public_version}"),), why
    if life and asker and not asker.editable and not life.after:
        why = f"{asker.name} should move back: {failure.name} only came with {life.package} {life.first}."
        return (Install(asker.name, f"<{asker.public_version}"),), why
    if asker is None or asker.editable:
        return (), ""
    if package(asker.name).partner and provider in (None, asker):
        return (), f"A later {asker.name} may suit, and needs a later torch."
    if history.is_last(asker.name, asker.public_version):
        return _move_the_other_end(asker, provider, snapshot)
    if provider is None or provider is asker:
        why = f"A later {asker.name} may suit what is installed beside it."
    elif _is_near_its_floor(asker, provider) and not history.is_last(provider.name, provider.public_version):
        why = f"{provider.name} should move: it is about the oldest that {asker.name} allows."
        return (Install(provider.name, f">{provider.public_version}"),), why
    else:
        why = (
            f"{asker.name} should move, to a release that knows {provider.name} {provider.version};"
            f" or else {provider.name} should go back to one from before {asker.name} {asker.version}."
        )
    return (Install(asker.name, f">{asker.public_version}"),), why


def _is_called_back(failure: Failure, asker: Distribution, provider: Distribution) -> bool:
    """A framework asks it of a class that a package has built on one of the framework's own."""
    is_undeclared = asker.name == "torch" and not history.path_of(provider.name)  # many leave torch out
    is_built_on = (is_undeclared or _requires(provider, asker)) and not _requires(asker, provider)
    can_move = not (provider.editable or history.is_last(provider.name, provider.public_version))
    return failure.lacks in ("member", "keyword", "arguments") and is_built_on and can_move


def _move_the_other_end(
    asker: Distribution, provider: Distribution | None, snapshot: Snapshot
) -> tuple[tuple[Step, ...], str]:
    last = f"{asker.name} {asker.version} is its last known release"
    is_built_for_torch = package(asker.name).follows_torch
    if provider in (None, asker):
        provider = snapshot.installed().get("torch") if is_built_for_torch else None
    if provider is None:
        return (), f"{last}. Use the packages of its time beside it."
    floors = _floors(asker, provider)
    if _is_near_its_floor(asker, provider):
        if provider.name == "torch" or history.is_last(provider.name, provider.public_version):
            return (), f"{last}, and was made for this {provider.name}."
        specifier = f">{provider.public_version}"
    elif floors and is_built_for_torch and provider.name == "torch":
        specifier = f"=={series(floors[0])}.*"
    else:
        specifier = f"<{series(provider.version)}"
    return (Install(provider.name, specifier),), f"{provider.name} should move: {last}."


def _use_of(failure: Failure) -> dict[str, Any]:
    return uses.titled(failure.subject, failure.doing) if failure.doing else {}


def has_a_remedy(failure: Failure) -> bool:
    return any(map(_use_of(failure).get, ("rests_on", "advice", "backend")))


def _backend_for(failure: Failure) -> str:
    backend = str(_use_of(failure).get("backend", ""))
    return backend if "backend" in failure.error.lower() or f"'{backend}'" in failure.error else ""


def _is_near_its_floor(asker: Distribution, provider: Distribution) -> bool:
    return any(series(floor) == series(provider.version) for floor in _floors(asker, provider))


def _floors(asker: Distribution, provider: Distribution) -> list[str]:
    specifiers = (each.specifier for each in asker.requires if each.name == provider.name)
    return [floor for each in specifiers for floor in re.findall(r">=?([\d.]+)", each)]
