"""What the job and the main imports reach, and by which route."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from envscan import knowledge
from envscan.model.facts.distributions import Distribution, Requirement
from envscan.model.facts.imports import Extension
from envscan.model.facts.job import Job
from envscan.model.facts.statements import MAYBE, Import
from envscan.sources.python.imports.finder import Module, script_module
from envscan.sources.python.imports.graph import LIKELY, SURE, Graph

JOB = "the job"  # the node that imports what --require names


class Walk:
    def __init__(self, graph: Graph, installed: Mapping[str, Distribution], job: Job, mains: bool) -> None:
        """`mains` adds every distribution's main imports to what the job imports."""
        self.graph, self.installed, self._tables = graph, installed, knowledge.load("imports")
        self.scoped = job.has_scope
        self.no_program: Module | None = None  # what `python -m` names, if it cannot be run
        self.job = self._add_job(job)
        self.mains = {
            name: copy
            for copy in (installed.values() if mains else ())
            for main in copy.main_imports
            for name in (main, *self._tables["cores"].get(main, ()))
            if self._is_installed(name)
        }
        # Each of these maps a node to the one that imports it first.
        self.used: dict[str, str] = {}
        self.sure: dict[str, str] = {}
        self.likely: dict[str, str] = {}
        self.entrances = self._find_used()
        in_order = sorted(self.mains, key=lambda name: name not in self._tables["imported_first"])
        starts = [*self.job, *self.entrances, *in_order]
        self.extensions = [
            Extension(node.module.name, node.module.path, self.sure[node.module.name])
            for node in graph.reach(starts, SURE, self.sure)
            if node.module.kind == "extension" and not node.module.standard
        ]
        graph.reach(starts, LIKELY, self.likely)

    def sources(self) -> list[str]:
        modules = (node.module for name in self.likely if not (node := self.graph.nodes[name]).own)
        return [module.path for module in modules if module.kind == "source" and not module.standard]

    def edges(self) -> dict[str, set[str]]:
        """Between top-level modules, for what each one's own main import reaches without leaving it."""
        nodes, edges, seen = self.graph.nodes, dict[str, set[str]](), set(self.mains)
        pending, standard = list(self.mains), {name for name, node in nodes.items() if node.module.standard}
        while pending:
            name = pending.pop()
            top = name.partition(".")[0]
            for target, certainty in nodes[name].edges.items():
                if certainty != SURE or target in standard:
                    continue
                if (other := target.partition(".")[0]) != top:
                    edges.setdefault(top, set()).add(other)
                elif target not in seen:
                    seen.add(target)
                    pending.append(target)
        return edges

    @cached_property
    def in_scope(self) -> set[str]:
        """Top-level modules that the job may import: in any branch, or as a declared requirement."""
        tops: set[str] = set()
        seen: dict[str, str] = {}
        asked: set[str] = set()
        waiting: list[Requirement] = []  # an extra's, until a package that asks for that is in scope
        # One uncertain step is allowed. Two lead from a progress bar to all of Jupyter.
        nodes = self.graph.nodes
        starts = [*self.used, *(target for name in self.used for target in nodes[name].edges)]
        while starts:
            reached, starts = self.graph.reach(starts, LIKELY, seen), []
            for node in reached:
                if node.module.standard:
                    continue
                tops.add(node.module.top)
                # A module that is not there is in scope too: its absence may be another check's finding.
                needed = (want.module for want in node.wants if want.certainty <= LIKELY or node.own)
                tops.update(name.partition(".")[0] for name in needed)
                copy = node.module.root == node.module.name and self.graph.owners.provider(node.module)
                if copy and copy.name not in asked:
                    asked.add(copy.name)
                    waiting += copy.requires
            due = {each for each in waiting if not each.asked_by or asked.intersection(each.asked_by)}
            starts += self._main_imports(each.name for each in waiting if each in due)
            waiting = [each for each in waiting if each not in due]
        return {top for top in tops if not ((module := self.graph.finder.find(top)) and module.standard)}

    def importers_of(self, names: Iterable[str], limit: int) -> dict[str, str]:
        """All that import one of `names`, however indirectly, nearest first -> the next node on the way."""
        onward = dict.fromkeys(names, "")
        queue = list(onward)
        for name in queue:
            for importer, certainty in self.importers.get(name, ()):
                if certainty <= limit and importer not in onward:
                    onward[importer] = name
                    queue.append(importer)
        return onward

    @cached_property
    def importers(self) -> dict[str, list[tuple[str, int]]]:
        importers: dict[str, list[tuple[str, int]]] = {}
        for name in self.likely:
            for target, certainty in self.graph.nodes[name].edges.items():
                importers.setdefault(target, []).append((name, certainty))
        return importers

    def _add_job(self, job: Job) -> list[str]:
        for script in job.scripts:
            self.graph.add(script, script_module(script))  # a program's node is named by its path
        programs, required = list(job.scripts), list(job.require)
        if job.module and (named := self.graph.finder.find(job.module)):
            program = self.graph.finder.find(f"{job.module}.__main__") if named.folders else named
            kind = program and program.kind
            if not program or kind == "extension" or (kind == "built-in" and not program.path):
                self.no_program = named
            elif kind == "source":
                required.remove(job.module)
                self.graph.add(program.path, program._replace(is_program=True))
                programs.insert(0, program.path)
        imports = job.statements or [Import(name, guard=(MAYBE,)) for name in job.if_installed]
        module = script_module("")._replace(kind="built-in", root=JOB)
        self.graph.add(JOB, module, (each for each in (*imports, *map(Import, required)) if each.module))
        return [JOB, *programs]

    def closure(self, starts: Sequence[str], seen: dict[str, str]) -> set[str]:
        """The nodes that are new to `seen`, among those that using the installed modules `starts` imports."""
        found: set[str] = set()
        while names := [node.module.name for node in self.graph.reach(starts, LIKELY, seen)]:
            found.update(names)
            starts = [each for name in names for each in self._reached_lazily(name)]
        return found & self.graph.nodes.keys()

    def _find_used(self) -> list[str]:
        """Fill `used`. Returns the packages that the job imports without requiring them."""
        entrances: dict[str, None] = {}
        starts: Sequence[str] = self.job
        while starts:
            optional = []
            for node in self.graph.reach(starts, LIKELY, self.used):
                if node.own:
                    optional += [name for name, certainty in node.edges.items() if certainty != SURE]
                else:
                    optional += self._reached_lazily(node.module.name)
            entrances |= dict.fromkeys(name for name in optional if not self.graph.node(name).own)
            starts = [name for name in optional if name not in self.used]
        return list(entrances)

    def _reached_lazily(self, name: str) -> Iterator[str]:
        return filter(self._is_installed, self._tables["reaches"].get(name, ()))

    def _main_imports(self, packages: Iterable[str]) -> Iterator[str]:
        for copy in filter(None, map(self.installed.get, packages)):
            yield from filter(self._is_installed, copy.main_imports)

    def _is_installed(self, name: str) -> bool:
        module = self.graph.finder.find(name)
        return module is not None and not module.standard and not self.graph.owners.is_own(module)
