"""What to try against one failure: several lines of inquiry, each with the cost of starting on it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from envscan.changes import clues
from envscan.changes.ranking import likeliest
from envscan.knowledge import removed
from envscan.model import ranges
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.earlier import UNKNOWN
from envscan.model.faults import DropPathEntry, Fault, Install, ReplaceTorch, RestoreName, SetVariable, Sync
from envscan.model.variables import SEARCH_PATHS
from envscan.model.versions import admits
from envscan.repair.choosing.going_back import steps_back, why_back
from envscan.repair.choosing.solver import solve
from envscan.repair.choosing.torch_choice import first_on_pypi, first_usable
from envscan.repair.draft import Draft
from envscan.repair.family import is_torch_or_partner
from envscan.repair.plan import ImpossibleError
from envscan.repair.search import absent
from envscan.repair.search.bench import Bench
from envscan.repair.search.ladders import Ladders, move_to
from envscan.repair.search.moves import Move, Moves, Try, combined
from envscan.repair.search.suspects import Suspects
from envscan.repair.search.upgrades import upgrades

_MOST_PROVIDERS = 4
_MOST_ASKERS = 3
_MOST_NEIGHBOURS = 4
_MOST_OF_AN_ERA = 60
_LOOKUPS_AT_ONCE = 8
_BIG_BUILDS_COST = 14
_NEEDED = frozenset(("PATH", "HOME", "PWD", "USER", "SHELL", "VIRTUAL_ENV", "CONDA_PREFIX", *SEARCH_PATHS))
_OF_THE_LOADER = re.compile(r"undefined symbol|shared object|version `|symbol lookup|Fatal Python|SIG[A-Z]+")
_ADVISED_SETTING = re.compile(
    r"(?i:set|setting|export|variable) `?([A-Z][A-Z0-9]*_[A-Z0-9_]+)=['\"]?([\w-]+)"
)


class Line(NamedTuple):
    cost: float
    title: str
    leads: Iterator[Moves]  # lazy: each may ask the index, or what came of the one before


def moves_of(faults: Iterable[Fault]) -> Moves:
    return tuple(Move(step, blames=fault.packages) for fault in faults for step in fault.steps)


class Leads:
    def __init__(self, failed: Try, bench: Bench, date: str, outcome: Callable[[Moves], Try | None]) -> None:
        """`date` is that of the job's own code, if it is known."""
        self._failed, self._bench, self._catalog, self._date = failed, bench, bench.catalog, date
        self._outcome = outcome
        self._suspects = Suspects(failed, bench.start.disk)
        self._installed, self._project = self._suspects.installed, failed.stack.project
        self._ladders = Ladders(failed, bench.catalog, outcome)
        self._wishes = list(absent.wishes(self._suspects, self._project, bench.start.disk))

    @property
    def chief_suspects(self) -> list[str]:
        """A message may name packages in passing, so those come after the one that raised it."""
        suspects = self._suspects
        copies = () if suspects.is_hopeless else (suspects.holder, *suspects.askers[:1], *suspects.providers)
        return list(dict.fromkeys(copy.name for copy in copies if copy))[:_MOST_PROVIDERS]

    def follows_from(self, lead: Moves) -> bool:
        """The error points at what a moved package requires, as an older pandas does at NumPy 2."""
        moved = filter(None, (self._installed.get(str(move.subject)) for move in lead))
        required = {each.name for copy in moved if copy in self._suspects.askers for each in copy.requires}
        return any(copy.name in required for copy in self._suspects.pointed_at[:1])

    def lines(self) -> Iterator[Line]:
        suspects = self._suspects
        yield from _if_any(1.5, "the variables that it involves", self._variables())
        if suspects.is_hopeless:
            return
        yield Line(0, "what the error asks for", self._wished())
        if any(each.is_unexpected for each in self._bench.start.management.drift):
            yield Line(-1, "the lock file", iter([(Move(Sync(), stays=True),)]))
        askers = (copy.name for copy in suspects.askers if not suspects.absent_module)
        yield Line(-0.5, "an upgrade", ((move,) for move in upgrades(self._bench, askers)))
        yield from self._going_back()
        yield Line(0.2, "the tables' advice", self._advised())
        yield Line(0.4, "the project's own pins", self._pinned())
        yield from _if_any(12, "the variable that the error suggests", self._workarounds())
        if not suspects.absent_module:
            yield from self._for_providers()
        for rank, asker in enumerate(suspects.askers[:_MOST_ASKERS]):
            yield from self._releases(asker, forward=2 + 3 * rank, back=7 + 3 * rank)
        holder = suspects.holder
        if (
            suspects.missing
            and holder
            and not (holder.editable or self._bench.resolver.is_heavy(holder.name))
        ):
            yield Line(4.2, f"the wheels of {holder.name}", self._ladders.holding(holder, suspects.missing))
        yield Line(4.5, "the releases of that time, together", self._era())
        if holder and is_torch_or_partner(holder.name):  # no neighbour can give torch a name back
            return
        for rank, copy in enumerate(suspects.neighbours[:_MOST_NEIGHBOURS]):
            yield from self._releases(copy, back=9 + rank, forward=11 + rank)

    def _going_back(self) -> Iterator[Line]:
        """The likeliest of the changes alone; then all at once, which shrinking cuts down."""
        start, suspects = self._bench.start.snapshot, self._suspects
        failure = clues.of_raised(suspects.raised, (copy.name for copy in suspects.pointed_at))
        if not (ranked := likeliest(self._failed.stack, [failure], start.earlier)):
            return
        earlier = ranked.earlier
        light = [each for each in earlier.changes if not self._bench.resolver.is_heavy(each.name)]
        ways = (steps_back(start, earlier, part) for part in (light[:1], light[1:2], light))
        leads = [
            tuple(Move(step, why_back(earlier)) for step in steps) for steps in dict.fromkeys(ways) if steps
        ]
        yield from _if_any(0.1 if ranked.score else 2.2, "what was there before", leads)
        for change in light[:1]:
            if change.before == UNKNOWN and change.name in self._installed:
                yield from self._releases(self._installed[change.name], back=0.9 if ranked.score else 3.5)

    def _for_providers(self) -> Iterator[Line]:
        suspects = self._suspects
        for rank, copy in enumerate(suspects.providers[:_MOST_PROVIDERS]):
            if is_torch_or_partner(copy.name):
                if suspects.is_of_an_interface and rank < 2:
                    yield Line(_BIG_BUILDS_COST + rank, "other releases of torch", self._torch(copy))
            elif copy in suspects.pointed_at or copy not in suspects.askers:
                yield from self._releases(copy, back=1 + 2.5 * rank, forward=3 + 2.5 * rank)
            else:  # the error was raised in it, which makes it either side
                yield from self._releases(copy, back=2.5 + 2 * rank)

    def _releases(self, copy: Distribution, back: float, forward: float | None = None) -> Iterator[Line]:
        if is_torch_or_partner(copy.name) or copy.editable:
            return
        extra = _BIG_BUILDS_COST if self._bench.resolver.is_heavy(copy.name) else 0
        yield Line(back + extra, f"earlier releases of {copy.name}", self._back(copy))
        if forward is not None:
            yield Line(forward + extra, f"later releases of {copy.name}", self._forward(copy))

    def _asked(self, of: str = "") -> tuple[str, str]:
        """When the code that fails was written, and that in words."""
        for asker in self._suspects.askers:
            if asker.name != of and not is_torch_or_partner(asker.name) and (date := self._date_of(asker)):
                return date, f"current when {asker.name} {asker.version} came out"
        return self._date, f"current on {self._date}, the date of the code"

    def _date_of(self, copy: Distribution) -> str:
        return self._catalog.date_of(copy.name, copy.public_version)

    def _back(self, copy: Distribution) -> Iterator[Moves]:
        date, why = self._asked(copy.name)
        # One that is older than its asker is more likely too old, and gets no second try for now.
        is_older = bool(date) and self._date_of(copy) < date
        if is_older:
            yield ()
        yield from self._ladders.back(copy, "" if is_older else date, why)

    def _forward(self, copy: Distribution) -> Iterator[Moves]:
        others = [
            each for each in (*self._suspects.providers[:1], *self._suspects.askers) if each.name != copy.name
        ]
        date = self._date_of(others[0]) if others else self._date
        yield from self._ladders.forward(copy, date, "a later release")

    def _torch(self, copy: Distribution) -> Iterator[Moves]:
        date, missing = self._asked()[0], self._suspects.missing
        came_later = missing and removed.addition(copy.name, missing.module, missing.name)
        is_too_old = bool(came_later) or (bool(date) and "" < self._date_of(copy) < date)
        yield from self._ladders.torch(copy, missing, date, is_too_old)

    def _advised(self) -> Iterator[Moves]:
        """What a scan would say; but where that is torch, the lighter leads come first."""
        assert self._failed.setback
        missing, holder = self._suspects.missing, self._suspects.holder
        if missing and holder and (gone := removed.removal(holder.name, missing.module, missing.name)):
            why = f"{missing.module}.{missing.name}".rstrip(".") + f" is gone from {gone.removed_in}"
            if not is_torch_or_partner(holder.name):
                yield (Move(Install(holder.name, f"<{gone.removed_in}"), why),)
        for fault in self._failed.setback.faults:
            steps = [step for step in fault.steps if not isinstance(step, RestoreName)]
            draft = solve(Draft(self._failed.draft.snapshot, [fault._replace(steps=tuple(steps))]))
            if steps and not any(change.basis == "guessed" for change in draft.changes.values()):
                yield moves_of(draft.faults)

    def _wished(self) -> Iterator[Moves]:
        date, _ = self._asked()
        for wish in self._wishes:
            if all(self._project.pin(name) and name not in self._installed for name, _, _ in wish):
                yield from self._obtainable(self._project_as_of_its_date())
            unmet = [each for each in wish if not self._has(*each[:2])]
            for day in dict.fromkeys((date, "")):
                yield from self._obtainable(tuple(self._added(*each, day) for each in unmet))

    def _obtainable(self, lead: Moves) -> Iterator[Moves]:
        """Many sites mirror PyPI and reach no other index, so a later torch may have to do."""
        yield lead
        for move in lead if self._outcome(lead) is None else ():
            if isinstance(move.step, ReplaceTorch) and (version := ranges.exact(move.step.specifier)):
                with suppress(ImpossibleError):
                    if (later := first_on_pypi(self._failed.draft, version)) not in ("", version):
                        yield combined(lead, (move._replace(step=ReplaceTorch(f"=={later}")),))

    def _has(self, name: str, specifier: str) -> bool:
        return name in self._installed and admits(specifier, self._installed[name].version)

    def _added(self, name: str, specifier: str, why: str, date: str) -> Move:
        """The release of `date` that this Python, and for torch this GPU, can use."""
        pin = self._project.pin(name)
        if pin and ranges.overlap(specifier, pin.specifier):
            specifier = ranges.join(specifier, pin.specifier)
        if (pin and pin.url) or (name != "torch" and is_torch_or_partner(name)):
            return Move(Install(name), why)
        if name == "torch":
            return self._torch_of(specifier, why, date)
        release = self._catalog.as_of(name, specifier, date) if date else None
        return move_to(name, release, why) if release else Move(Install(name, specifier), why)

    def _torch_of(self, specifier: str, why: str, date: str) -> Move:
        if date and (release := self._catalog.as_of("torch", specifier, date)):
            with suppress(ImpossibleError):
                specifier = ranges.join(specifier, f"=={first_usable(self._failed.draft, release.version)}")
        return Move(ReplaceTorch(specifier), why)

    def _project_as_of_its_date(self) -> Moves:
        """All that its files ask for and is not installed."""
        main = _file(self._project.wanted[0].place)  # the others are for tests, docs and the like
        pins = {pin.name: pin for pin in reversed(self._project.wanted) if pin.name not in self._installed}
        names = sorted(name for name, pin in pins.items() if not pin.editable and _file(pin.place) == main)
        if "torch" not in (*self._installed, *names) and any(map(is_torch_or_partner, names)):
            names.append("torch")
        when = f", as of {self._date}" if self._date else ""
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            moves = pool.map(
                lambda name: self._added(name, "", f"the project asks for it{when}", self._date), names
            )
            return tuple(move._replace(stays=True) for move in moves)

    def _pinned(self) -> Iterator[Moves]:
        """Installed releases that the project, or a suspect, does not allow."""
        suspects = (*self._suspects.providers, *self._suspects.askers)
        for pin in filter(None, (self._project.pin(copy.name) for copy in suspects)):
            if not self._has(pin.name, pin.specifier) and not is_torch_or_partner(pin.name):
                yield (self._added(pin.name, "", f"as {pin.short_place} asks", self._date),)
        for copy in suspects:
            unmet = [each for each in copy.requires if not each.met and each.name in self._installed]
            moves = [Move(Install(each.name, each.specifier), f"{copy.name} requires it") for each in unmet]
            yield from filter(
                None, [tuple(move for move in moves if not is_torch_or_partner(str(move.subject)))]
            )

    def _era(self) -> Iterator[Moves]:
        """All that the failing code rests on, as it was. Shrinking then finds the ones that matter."""
        suspects = self._suspects
        outermost = [
            (self._date_of(copy), f"current when {copy.name} {copy.version} came out")
            for copy in suspects.askers[-1:]
        ]
        of_the_code = (self._date, f"current on {self._date}, the date of the code")
        names = self._below([*suspects.askers, *suspects.providers, *suspects.neighbours])
        for date, why in dict.fromkeys((self._asked(), *outermost, of_the_code)):
            if date:
                yield self._as_of(names, date, why)

    def _as_of(self, names: list[str], date: str, why: str) -> Moves:
        def earlier(name: str) -> Move | None:
            own = self._installed[name].public_version
            release = self._catalog.as_of(name, "", date)
            pin = self._project.pin(name)
            if (
                release
                and admits(f"<{own}", release.version)
                and admits(pin.specifier if pin else "", release.version)
            ):
                return move_to(name, release, why)
            return None

        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            moves = list(filter(None, pool.map(earlier, names)))
        # A package that stays has the last word on what it requires.
        moving = {move.subject for move in moves}
        demands = [
            each for copy in self._installed.values() if copy.name not in moving for each in copy.requires
        ]
        return tuple(
            move
            for move in moves
            if isinstance(move.step, Install)
            and all(
                ranges.overlap(each.specifier, move.step.specifier)
                for each in demands
                if each.name == move.subject
            )
        )

    def _below(self, copies: list[Distribution]) -> list[str]:
        """Those and all that they require, nearest first, without the big builds."""
        found: dict[str, Distribution] = {}
        waiting = list(copies)
        while waiting and len(found) < _MOST_OF_AN_ERA:
            copy = waiting.pop(0)
            if not (
                copy.name in found or copy.editable or copy.source or self._bench.resolver.is_heavy(copy.name)
            ):
                found[copy.name] = copy
                waiting += filter(None, (self._installed.get(each.name) for each in copy.requires))
        return list(found)

    def _variables(self) -> Iterator[Moves]:
        """An entry of a search path that the failure lies in; a variable that it names or quotes."""
        raised, variables = self._suspects.raised, self._bench.start.disk.variables
        text = " ".join((raised.text, *(call.file for call in raised.calls[1:])))
        for name in SEARCH_PATHS:
            for entry in filter(None, variables.get(name, "").split(os.pathsep)):
                is_named = os.path.isabs(entry) and entry.rstrip("/\\") in text
                if is_named or (name != "PYTHONPATH" and _OF_THE_LOADER.search(raised.text)):
                    yield (Move(DropPathEntry(name, entry)),)
        words = set(re.findall(r"\w+", " ".join((raised.text, *(call.code for call in raised.calls[-2:])))))
        for name, value in variables.items():
            is_quoted = len(value) > 2 and f"'{value}'" in raised.error and not value.isdecimal()
            if name not in _NEEDED and len(name) > 2 and (name in words or is_quoted):
                yield (Move(SetVariable(name, None)),)

    def _workarounds(self) -> Iterator[Moves]:
        for name, value in _ADVISED_SETTING.findall(self._suspects.raised.text):
            yield (Move(SetVariable(name, value)),)


def _if_any(cost: float, title: str, leads: Iterable[Moves]) -> list[Line]:
    """For leads that cost nothing to list."""
    found = list(leads)
    return [Line(cost, title, iter(found))] if found else []


def _file(place: str) -> str:
    return place.rpartition(":")[0] or place
