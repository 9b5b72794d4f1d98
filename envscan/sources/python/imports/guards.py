"""What the job reaches only through imports whose failure it may survive, or that it may never run."""

from collections.abc import Iterator, Sequence

from envscan.formats.python.flow import CATCHES, INSTEAD
from envscan.formats.python.scanner import FALLBACK
from envscan.model.facts.imports import Guarded
from envscan.model.facts.trials import Trial
from envscan.sources.python.imports.graph import LIKELY, Node
from envscan.sources.python.imports.walk import Walk

_WAYS_APART = 16  # a file that is imported under more sets of handlers than this is taken to be under none


class Guards:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        entries = list(dict.fromkeys(self._entries()))
        self._reached: dict[Guarded, set[str]] = {}  # each -> the nodes that no unguarded import comes to
        self.unguarded = {name.partition(".")[0] for name in walk.used}  # top-level modules
        if not any(marks for _, _, marks in entries):
            return
        plain = walk.closure([target for target, _, marks in entries if not marks], {})
        self.unguarded = self._tops(plain)
        for target, trial, marks in entries:
            if marks and (nodes := walk.closure([target], dict.fromkeys(plain, ""))):
                choices = (each for mark in marks if mark[0] == INSTEAD for each in mark[1:].split(","))
                guarded = Guarded(
                    trial,
                    handlers=handlers_of(marks),
                    instead_of=tuple(
                        Trial(module, name=name)
                        for module, _, name in (each.partition(":") for each in choices)
                    ),
                    modules=tuple(sorted(self._tops(nodes) - self.unguarded)),
                )
                self._reached.setdefault(guarded, set()).update(nodes)

    def all(self) -> list[Guarded]:
        return list(self._reached)

    def around(self, nodes: Sequence[str]) -> tuple[Guarded, ...]:
        """The guarded imports that come to those nodes; none if any other import of the job does."""
        used = [name for name in nodes if name in self._walk.used]
        if not all(any(name in reached for reached in self._reached.values()) for name in used):
            return ()
        return tuple(each for each, reached in self._reached.items() if not reached.isdisjoint(used))

    def _tops(self, nodes: set[str]) -> set[str]:
        wants = (want for name in nodes for want in self._walk.graph.nodes[name].wants)
        return {
            name.partition(".")[0]
            for name in (*nodes, *(each.module for each in wants if each.certainty <= LIKELY))
        }

    def _failing_handlers(self, node: Node) -> set[str]:
        """The start of the mark of each `try` whose handler imports what is not there."""
        absent = (each for each in node.wants if not self._walk.graph.finder.find(each.module))
        marks = (node.source.statements[each.position][2].rpartition("\n")[2] for each in absent)
        return {CATCHES + mark[1:] for mark in marks if mark[:1] == FALLBACK}

    def _entries(self) -> Iterator[tuple[str, Trial, frozenset[str]]]:
        """Each import that leaves the user's files, with the marks of every `try` that it is in."""
        graph = self._walk.graph
        ways = {name: {frozenset[str]()} for name in self._walk.job}
        pending = [(name, frozenset[str]()) for name in self._walk.job]
        for name, inherited in pending:
            node = graph.node(name)
            if not node.own:
                yield name, Trial(name), inherited
            futile = self._failing_handlers(node)
            for target, trial, guard in node.links:
                own = (mark for mark in guard.split("\n") if mark[:1] in (CATCHES, INSTEAD))
                marks = inherited | {mark for mark in own if mark.partition(" ")[0] not in futile}
                if not graph.node(target).own:
                    yield target, trial, marks
                    continue
                seen = ways.setdefault(target, set())
                marks = marks if len(seen) < _WAYS_APART else frozenset()
                if marks not in seen:
                    seen.add(marks)
                    pending.append((target, marks))


def handlers_of(marks: frozenset[str] | Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({mark.partition(" ")[2] for mark in marks if mark[:1] == CATCHES}))
