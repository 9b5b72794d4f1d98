"""From a suspect to a prediction: the route that reaches it, who is involved, and how sure it is."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from envscan import knowledge
from envscan.formats.python import parser, patterns
from envscan.formats.python.scanner import names_of
from envscan.model.facts.distributions import Distribution, normalise
from envscan.model.facts.imports import BrokenImport, Need
from envscan.model.facts.trials import Trial
from envscan.sources.python.imports.finder import absolute
from envscan.sources.python.imports.graph import LIKELY, POSSIBLE, SURE, Node
from envscan.sources.python.imports.guards import Guards
from envscan.sources.python.imports.ownership import python_path_spelling
from envscan.sources.python.imports.sources import Sources
from envscan.sources.python.imports.suspects import Lack, Use
from envscan.sources.python.imports.walk import JOB, Walk
from envscan.system.inputs import Inputs


class Route(NamedTuple):
    chain: list[str]  # from the start to the node that asks
    sure: bool
    incidental: bool = False


class Predictor:
    def __init__(self, inputs: Inputs, walk: Walk, guards: Guards) -> None:
        self._guards = guards
        self._inputs, self._walk, self._hooks = inputs, walk, walk.graph.finder.hooks.unknown
        self._nodes, self._sources = walk.graph.nodes, walk.graph.sources
        self._finder, self._ownership = walk.graph.finder, walk.ownership
        self._tables = knowledge.load("imports")

    def predict(self, lack: Lack, uses: Sequence[Use]) -> BrokenImport | None:
        """None if nothing that is judged runs into it."""
        walk = self._walk
        best = {use.node: use for use in sorted(uses, key=lambda use: -use.certainty)}
        sure = walk.importers_of((name for name, use in best.items() if use.certainty == SURE), SURE)
        likely = walk.importers_of((name for name, use in best.items() if use.certainty <= LIKELY), LIKELY)
        route = self._route(lack, sure, likely)
        if route is None:  # a function of the user's may still read a missing attribute
            late = [name for name in best if name in walk.used and best[name].certainty == POSSIBLE]
            if not late:
                return None
            route = Route(late[:1], False)
        use, node = best[route.chain[-1]], self._nodes[route.chain[-1]]
        line = use.line or self._line(node, use, lack)
        if line is None:
            return None
        importer = self._ownership.provider(node.module)
        provider = self._provider(lack, importer)
        stops = [name for name in (sure if route.sure else likely) if name in walk.mains]
        from_variable = lack.entry if lack.entry and lack.entry.origin == "PYTHONPATH" else None
        changed = self._changes(route.chain, lack)
        recorded = lack.failure == "module" and self._is_recorded(lack.module, walk.installed.get(provider))
        if lack.failure == "module" and importer and importer.name == provider and not importer.editable:
            # A package that was published without a part that it imports has some way to make it.
            lack = lack._replace(doubtful=not recorded)
        return BrokenImport(
            failure=lack.failure,
            module=lack.module,
            name=lack.name,
            provider=provider,
            found=lack.found,
            detail=lack.detail,
            python_path_entry=python_path_spelling(self._inputs, from_variable.path)
            if from_variable
            else None,
            recorded=recorded,
            importer=self._ownership.package(node.module),
            site=_site(self._sources, node.module.path, line),
            chain=tuple(name for name in route.chain if name != JOB),
            stops=tuple(dict.fromkeys([*(name for name in route.chain[:1] if name in walk.mains), *stops])),
            need=self._need(use, sure, likely, stops),
            incidental=route.incidental,
            doubt=self._doubt(lack, route, changed),
            changed_by_job=changed is not None and changed.own,
            trial=self._trial(route.chain, lack),
            guards=self._guards.around(list(best)),
        )

    def _route(self, lack: Lack, sure: dict[str, str], likely: dict[str, str]) -> Route | None:
        walk = self._walk
        for onward in (sure, likely):
            starts = [
                *(name for name in walk.job if name in onward),
                *(name for name in walk.entrances if name in onward),
                *(name for name in onward if name in walk.mains),
            ]
            for start in starts:
                chain = _follow(start, onward)
                if not self._is_incidental(lack, chain):
                    return Route(chain, onward is sure)
        main = next((name for name in sure if name in walk.mains), None)
        return Route(_follow(main, sure), True, True) if main else None

    def _is_incidental(self, lack: Lack, chain: list[str]) -> bool:
        """Whether a mere dependency imports an extra, or its plugin host, without requiring it."""
        copy = self._walk.mains.get(chain[0])
        if not copy or chain[0] in self._walk.used or chain[0] in self._tables["stack"]:
            return False
        if lack.found or lack.failure not in ("module", "standard library"):
            return False
        if self._provider(lack, copy) in (each.name for each in copy.requires):
            return False
        if self._ownership.provider(self._nodes[chain[-1]].module) is not copy:
            return False
        return copy.name in self._dependencies or len(copy.main_imports) > 1

    @cached_property
    def _dependencies(self) -> set[str]:
        return {each.name for copy in self._walk.installed.values() for each in copy.requires}

    def _need(self, use: Use, sure: dict[str, str], likely: dict[str, str], stops: list[str]) -> Need:
        walk = self._walk
        if use.certainty == POSSIBLE:
            return "possible"
        if any(name in sure for name in walk.job):
            return "required"
        if any(name in likely for name in (*walk.job, *walk.entrances)):
            return "used"
        in_scope = walk.scoped and any(name.partition(".")[0] in walk.in_scope for name in stops)
        return "possible" if in_scope else "installed"

    def _line(self, node: Node, use: Use, lack: Lack) -> int | None:
        """Where the statement is; None if the syntax tree shows that the quick scan misread the file."""
        if use.position < 0 or not node.module.path:
            return 0
        if node.source.lines:
            return node.source.lines[use.position]
        tree = self._sources.tree(node.module.path)
        if tree is None:
            return 0
        module, names, _ = node.source.statements[use.position]
        for (other, others, guard), line in parser.imports(tree):
            same = other == module and names_of(others) == names_of(names)
            if same and (
                use.certainty != SURE or not guard or self._walk.graph.certainty(guard, node.module) == SURE
            ):
                return line
        return None

    def _provider(self, lack: Lack, importer: Distribution | None) -> str:
        if lack.found and lack.entry and not lack.detail.startswith("a folder"):
            holder = self._finder.find(lack.module) or self._finder.nearest(lack.module)[0]
            if holder:
                return self._ownership.package(holder)
        claimants = [copy for copy in self._ownership.claimants(lack.module) if _installs(copy, lack.module)]
        if claimants:
            return claimants[0].name
        if lack.failure == "other python":
            return lack.module
        plain = normalise(lack.module)
        declared = [each.name for each in importer.requires] if importer else []
        known = self._tables["distributions"].get(lack.module, [] if lack.name else None)
        if known is None:
            known = [plain] if lack.module in self._tables["named_like_their_module"] else []
        spellings = (*known, plain, f"py{plain}", f"python-{plain}", f"{plain}-py")
        choices = [name for name in spellings if name in declared and not lack.name]
        choices += [name for name in known if name in self._walk.installed] + known
        return choices[0] if choices else ""

    def _is_recorded(self, module: str, copy: Distribution | None) -> bool:
        if copy is None or copy.editable:
            return False
        record = b"\n" + (
            self._inputs.read_bytes(os.path.join(copy.location, copy.metadata, "RECORD")) or b""
        )
        path = os.fsencode(module.replace(".", "/"))
        return any(b"\n" + path + end in record for end in (b".py,", b"/__init__.py,", b".cp", b".abi3"))

    def _changes(self, chain: list[str], lack: Lack) -> Node | None:
        """A file on the way, or one that it imports, which may put the missing thing in place."""
        if lack.failure in ("unreadable", "syntax", "no program"):
            return None
        leaf = lack.name or lack.module.rpartition(".")[2]
        holder = [lack.module] if lack.name and lack.module in self._nodes else []
        for node in self._near(chain + holder):
            path = node.module.path
            is_movable = (lack.failure == "module" and not lack.found) or (node.own and self._is_local(lack))
            is_understood = path in self._walk.graph.own_files.understood
            if is_movable and not is_understood and self._sources.changes_path(path):
                return node
            text = self._sources.text(path)
            if lack.name and patterns.sets_attribute(text, lack.name):
                return node
            if patterns.registers_modules(text) and patterns.is_quoted(text, leaf):
                return node
        return None

    def _is_local(self, lack: Lack) -> bool:
        """A script that edits sys.path may mean another `utils`; it hardly means another transformers."""
        top = self._finder.find(lack.module.partition(".")[0])
        return top is None or not (
            top.standard
            or any(each.main_imports == (top.name,) for each in self._ownership.claimants(top.name))
        )

    def _near(self, chain: list[str]) -> Iterable[Node]:
        near: dict[str, Node] = {}
        for name in chain:
            node = near[name] = self._nodes[name]
            for target, certainty in node.edges.items():
                other = self._nodes.get(target)
                if (
                    other
                    and (certainty == SURE or node.own)
                    and (other.own or other.module.root == node.module.root)
                ):
                    near[target] = other
        return [node for node in near.values() if node.module.kind == "source"]

    def _doubt(self, lack: Lack, route: Route, changed: Node | None) -> str:
        if changed:
            return f"{changed.module.path} changes what can be imported"
        if lack.failure == "module" and not lack.found and self._hooks:
            return f"the import hook {self._hooks[0]} may supply it"
        if lack.doubtful and lack.failure == "syntax":
            return "envscan runs on another version of Python"
        if lack.doubtful or lack.failure == "attribute":
            return f"{lack.module} may gain it at run time"
        return "" if route.sure else "it is imported on a condition, or lazily"

    def _trial(self, chain: list[str], lack: Lack) -> Trial | None:
        """The first import on the way that runs none of the user's files."""
        if lack.doubtful and lack.failure == "syntax":
            return Trial("builtins", "compile", argument=lack.found)
        users = [at for at, name in enumerate(chain) if self._is_users(self._nodes[name])]
        if not users:
            return Trial(chain[0])
        if users[-1] + 1 < len(chain):
            return self._statement_leading_to(self._nodes[chain[users[-1]]], chain[users[-1] + 1])
        if lack.failure in ("unreadable", "syntax", "no program"):
            return None
        top = self._finder.find(lack.module.partition(".")[0])
        if top and (self._is_users(self._walk.graph.node(top.name)) or top.kind == "namespace"):
            return None
        return Trial(lack.module, name="" if lack.detail == "not built" else lack.name)

    def _statement_leading_to(self, node: Node, target: str) -> Trial:
        """Behind a lazy module, only asking for the name shows whether `target` is imported."""
        for module, names, _ in node.source.statements if node.edges.get(target) == LIKELY else ():
            package = self._finder.find(absolute(module, node.module))
            for name in names_of(names) if package else ():
                if package and target in self._walk.graph.behind(package, name):
                    return Trial(package.name, name=name)
        return Trial(target)

    def _is_users(self, node: Node) -> bool:
        if node.module.is_program:  # trying it would start the job
            return True
        copy = self._ownership.provider(node.module)
        if copy:
            return bool(copy.editable)
        return node.own or node.module.name.partition(".")[0] in self._ownership.hidings


def _follow(start: str, onward: dict[str, str]) -> list[str]:
    chain = [start]
    while onward[chain[-1]]:
        chain.append(onward[chain[-1]])
    return chain


def _installs(copy: Distribution, module: str) -> bool:
    """Not every member of a namespace installs every package in it."""
    return module in copy.modules or any(f"{main}.".startswith(f"{module}.") for main in copy.main_imports)


def _site(sources: Sources, path: str, line: int) -> str:
    if not line:
        return path
    return f"{path}, code cell {line}" if sources.is_notebook(path) else f"{path}:{line}"
