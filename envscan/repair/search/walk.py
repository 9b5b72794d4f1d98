"""Which lead to follow next, and the smallest change among those that pass."""

import heapq
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count

from envscan.model.faults import Install
from envscan.model.ranges import exact
from envscan.model.versions import admits, compare
from envscan.repair.index import UnreachableError
from envscan.repair.search.bench import Bench
from envscan.repair.search.catalog import Release
from envscan.repair.search.ladders import move_to
from envscan.repair.search.leads import Leads, Line
from envscan.repair.search.moves import Move, Moves, OutOfTimeError, Try, combined
from envscan.repair.search.upgrades import is_free_upgrade

_COST_OF_A_MISS = 2.0
_COST_OF_A_SUSPECT = 4.0  # dearer lines are long shots
_MOST_FAILURES = 40
# Once something passes, these bound the hunt for a smaller change and for the nearest release.
_FURTHER_TRIES = 5
_TRIES_TO_SAVE_ONE = 2
_FURTHER_SECONDS = 25.0


class Walk:
    """Best first: each miss makes its line dearer, and a failure that comes later in the job is cheaper."""

    def __init__(self, bench: Bench, date: str) -> None:
        self._bench, self._date = bench, date
        self._queue: list[tuple[float, int, Line, Try]] = []
        self._order, self._seen, self._failures = count(), set[str](), 0
        self._outcomes: dict[Moves, Try | None] = {}
        self.best: Try | None = None
        self.furthest: Try | None = None  # the last failure that came later in the job than the one before
        self.ran_out = False
        self.suspects: dict[str, list[str]] = {}  # by the signature of a failure

    @property
    def untried(self) -> list[str]:
        return list(dict.fromkeys(line.title for _, _, line, _ in sorted(self._queue)))

    def search(self, start: Try) -> Try | None:
        """`start` has just failed."""
        self._branch(start, self._leads(start), 0.0)
        try:
            while self._queue and self.best is None:
                self._step()
            if self.best:
                self._shrink(start)
                self._look_further(start)
                self._approach(start)
        except OutOfTimeError:
            self.ran_out = True
        except UnreachableError:  # also where the deadline has cut a question short
            self.ran_out = time.monotonic() >= self._bench.deadline
            if not (self.ran_out or self.best):
                raise
        return self.best

    def first_that_passes(self, start: Try, candidates: Iterable[Moves]) -> Try | None:
        """Without following any failure further."""
        with suppress(OutOfTimeError):
            for moves in candidates:
                self._attempt(combined(start.moves, moves))
                if self.best:
                    self._approach(start)
                    break
        return self.best

    def _leads(self, failed: Try) -> Leads:
        return Leads(
            failed, self._bench, self._date, lambda lead: self._outcomes.get(combined(failed.moves, lead))
        )

    def _branch(self, failed: Try, leads: Leads, cost: float) -> None:
        assert failed.setback
        self._seen.add(failed.setback.signature)
        self.suspects.setdefault(failed.setback.signature, leads.chief_suspects)
        self._failures += 1
        for line in leads.lines():
            heapq.heappush(self._queue, (cost + line.cost, next(self._order), line, failed))

    def _step(self) -> None:
        cost, _, line, failed = self._queue[0]
        lead = next(line.leads, None)
        tried = self._attempt(combined(failed.moves, lead)) if lead else None
        heapq.heappop(self._queue)  # only now, so that a line that is cut off counts as untried
        if lead is not None:
            heapq.heappush(self._queue, (cost + _COST_OF_A_MISS, next(self._order), line, failed))
        if tried is None or tried.setback is None or self.best:
            return
        # A package that was added and did not help may do so in another release.
        is_news = tried.setback.signature not in self._seen or _adds_one(failed, tried, lead or ())
        if is_news and self._failures < _MOST_FAILURES:
            leads, progress = self._leads(tried), self._progress(failed, tried)
            self._branch(
                tried, leads, cost + (min(progress, 0) if leads.follows_from(lead or ()) else progress)
            )

    def _progress(self, before: Try, after: Try) -> float:
        """As a cost. Adding a package cannot have made things worse."""
        assert before.setback and after.setback
        if after.setback.signature == before.setback.signature:
            return 2.0
        if after.setback.place > before.setback.place or _only_adds(before, after):
            self.furthest = after
            return -8.0
        return 1.5 if after.setback.place == before.setback.place else 6.0

    def _attempt(self, moves: Moves, may_equal: bool = False) -> Try | None:
        """Takes note of it if it passes. Nothing heavier than the best is run."""
        below = None
        if self.best:
            is_heavy, size = self._bench.weight(self.best.draft)
            below = is_heavy, size + may_equal
        self._outcomes[moves] = tried = self._bench.attempt(moves, below)
        if tried and tried.setback is None:
            self.best = tried
        return tried

    def _own(self, start: Try) -> list[Move]:
        assert self.best
        return [move for move in self.best.moves if move not in start.moves and not move.stays]

    def _shrink(self, start: Try) -> None:
        """Leave out halves, then quarters, down to single moves."""
        size = len(self._own(start)) // 2
        while size:
            for part in _parts(self._own(start), size):
                assert self.best
                rest = tuple(move for move in self.best.moves if move not in part)
                if rest and rest != start.moves:
                    self._attempt(rest, may_equal=True)
            size = min(size // 2, len(self._own(start)))

    def _look_further(self, start: Try) -> None:
        """Another suspect may do with fewer packages."""
        least = (False, self._bench.weight(start.draft)[1] + 1)
        self._queue = sorted(entry for entry in self._queue if entry[2].cost <= _COST_OF_A_SUSPECT)
        assert self.best
        is_small = self._bench.weight(self.best.draft) <= (False, least[1] + 1)
        for _ in self._allowance(_TRIES_TO_SAVE_ONE if is_small else _FURTHER_TRIES):
            if not self._queue or self._bench.weight(self.best.draft) <= least:
                return
            if _only_adds(start, self.best) or any(move.stays for move in self.best.moves):
                return
            self._step()

    def _approach(self, start: Try) -> None:
        """Bisect towards the installed release: the nearest one that passes changes the least."""
        allowance = self._allowance()
        for move in self._own(start):
            assert self.best
            name = str(move.subject)
            near, far = start.version(name), self.best.version(name)
            if not (isinstance(move.step, Install) and near and far) or self._bench.resolver.is_heavy(name):
                continue
            if is_free_upgrade(self._bench.start, name, far):  # its tool would not stop halfway
                continue
            for miss in self._misses(name):
                near = miss if compare(near, miss) * compare(miss, far) > 0 else near
            releases = self._bench.catalog.series_between(name, near, far)
            if not exact(bounds := move.step.specifier):  # the error or a table has ruled out the rest
                releases = [each for each in releases if admits(bounds, each)]
            middle = 0  # most faults came with the installed release
            with suppress(StopIteration):
                while releases:
                    next(allowance)
                    passes = self._passes_with(name, releases[middle])
                    releases = releases[:middle] if passes else releases[middle + 1 :]
                    middle = len(releases) // 2

    def _misses(self, name: str) -> list[str]:
        """Its releases that failed beside the best's other moves."""
        assert self.best
        others = {move for move in self.best.moves if move.subject != name}
        return [
            tried.version(name)
            for moves, tried in self._outcomes.items()
            if tried and tried.setback and {move for move in moves if move.subject != name} == others
        ]

    def _passes_with(self, name: str, version: str) -> bool:
        assert self.best
        release = self._bench.catalog.newest(name, f"=={version}") or Release(version)
        move = move_to(name, release, "the nearest release that was seen to pass")
        tried = self._attempt(combined(self.best.moves, (move,)), may_equal=True)
        return tried is not None and tried.setback is None

    def _allowance(self, most: int = _FURTHER_TRIES) -> Iterator[None]:
        tries, until = len(self._bench.account) + most, time.monotonic() + _FURTHER_SECONDS
        while len(self._bench.account) < tries and time.monotonic() < until:
            yield


def _parts(moves: list[Move], size: int) -> list[list[Move]]:
    """The least likely first: they come last."""
    return [moves[at : at + size] for at in range(0, len(moves), size)][::-1]


def _only_adds(before: Try, after: Try) -> bool:
    old, new = (
        {(copy.name, copy.version) for copy in each.stack.installed().values()} for each in (before, after)
    )
    return old < new


def _adds_one(before: Try, after: Try, lead: Moves) -> bool:
    return len(lead) == 1 and not before.version(str(lead[0].subject)) and _only_adds(before, after)
