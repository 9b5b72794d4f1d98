"""From what is missing to a prediction: the route that reaches it, who is involved, and how sure it is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from envscan import knowledge
from envscan.formats.python import flow, patterns
from envscan.knowledge import owners
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.imports import CHANGES_IMPORTS, IN_THE_FILE, ON_A_CONDITION, BrokenImport, ImportNeed
from envscan.model.facts.trials import Trial
from envscan.sources.python.imports.graph import LIKELY, NEVER, POSSIBLE, SURE, Node
from envscan.sources.python.imports.guards import JobGuards
from envscan.sources.python.imports.missing import AskingNode
from envscan.sources.python.imports.supplies import Supplies
from envscan.sources.python.imports.walk import JOB, Walk
from envscan.sources.python.installed_files import read_record


class _Route(NamedTuple):
    chain: list[str]  # from the start to the node that asks
    sure: bool
    incidental: bool = False


class Predictor:
    def __init__(self, walk: Walk, guards: JobGuards) -> None:
        self._walk, self._guards, self._graph = walk, guards, walk.graph
        self._nodes, self._files = walk.graph.nodes, walk.graph.files
        self._finder, self._owners = walk.graph.finder, walk.graph.owners
        self._tables = knowledge.load("imports")
        self._supplies = Supplies(walk.graph, walk.installed)
        self._dependencies = {each.name for copy in walk.installed.values() for each in copy.requires}

    def predict(self, missing: BrokenImport, askers: Sequence[AskingNode]) -> BrokenImport | None:
        """None if nothing that is judged runs into it."""
        walk = self._walk
        best = {each.node: each for each in sorted(askers, key=lambda each: -each.certainty)}
        sure, likely = (
            walk.importers_of((name for name, each in best.items() if each.certainty <= limit), limit)
            for limit in (SURE, LIKELY)
        )
        # A function of the user's may still read a missing attribute.
        late = (
            _Route([name], False) for name in best if name in walk.used and best[name].certainty == POSSIBLE
        )
        route = self._route(missing, sure, likely) or next(late, None)
        if route is None or (site := self._site(asker := best[route.chain[-1]])) is None:
            return None
        module = self._nodes[asker.node].module
        importer = self._owners.provider(module)
        provider = self._provider(missing, importer)
        stops = [name for name in (sure if route.sure else likely) if name in walk.mains]
        named = missing._replace(provider=provider, importer=self._owners.package(module))
        changed = self._changed_by(route.chain, named)
        recorded = missing.failure == "module" and self._is_recorded(missing.module, provider)
        if missing.failure == "module" and importer and importer.name == provider and not importer.editable:
            # A package that was published without a part that it imports has some way to make it.
            missing = missing.doubted(not recorded)
        return missing._replace(
            provider=provider,
            recorded=recorded,
            importer=named.importer,
            site=site,
            chain=tuple(name for name in route.chain if name != JOB),
            stops=tuple(dict.fromkeys([*(name for name in route.chain[:1] if name in walk.mains), *stops])),
            need="possible" if asker.certainty == POSSIBLE else self._need(sure, likely, stops),
            incidental=route.incidental,
            doubt=self._doubt(missing, route, changed),
            changed_by_job=changed is not None and changed.own,
            trial=self._trial(route.chain, missing),
            guards=self._guards.around(list(best)),
        )

    def _route(self, missing: BrokenImport, sure: dict[str, str], likely: dict[str, str]) -> _Route | None:
        walk = self._walk
        for onward in (sure, likely):
            starts = [name for name in (*walk.job, *walk.entrances) if name in onward]
            for start in (*starts, *(name for name in onward if name in walk.mains)):
                if not self._is_incidental(missing, chain := _follow(start, onward)):
                    return _Route(chain, onward is sure)
        return next((_Route(_follow(name, sure), True, True) for name in sure if name in walk.mains), None)

    def _is_incidental(self, missing: BrokenImport, chain: list[str]) -> bool:
        """Whether a mere dependency imports an extra, or its plugin host, without requiring it."""
        copy = self._walk.mains.get(chain[0])
        if not copy or chain[0] in self._walk.used or chain[0] in self._tables["stack"]:
            return False
        return (
            missing.failure in ("module", "standard library")
            and not missing.found
            and self._provider(missing, copy) not in (each.name for each in copy.requires)
            and self._owners.provider(self._nodes[chain[-1]].module) is copy
            and (copy.name in self._dependencies or len(copy.main_imports) > 1)
        )

    def _need(self, sure: dict[str, str], likely: dict[str, str], stops: list[str]) -> ImportNeed:
        walk = self._walk
        if any(name in sure for name in walk.job):
            return "required"
        if any(name in likely for name in (*walk.job, *walk.entrances)):
            return "used"
        in_scope = walk.scoped and any(name.partition(".")[0] in walk.in_scope for name in stops)
        return "possible" if in_scope else "installed"

    def _site(self, asker: AskingNode) -> str | None:
        """None if the scanner misread the file."""
        module, statement = self._nodes[asker.node].module, asker.statement
        if not statement or not (path := module.path):
            return module.path
        line: int | None = statement.line
        if not line and (tree := self._files.tree(path)):
            # The parser does not follow a very long chain of `elif` to its end.
            is_long = any(each.kind == "unless" and each.block for each in statement.guard)
            limit = SURE if asker.certainty == SURE and not is_long else NEVER
            line = self._graph.line_among(flow.at_import(tree).imports, statement, module, limit)
        if not line:
            return None if line is None else path
        return f"{path}, code cell {line}" if self._files.is_notebook(path) else f"{path}:{line}"

    def _provider(self, missing: BrokenImport, importer: Distribution | None) -> str:
        module = missing.module
        holder = missing.found and (self._finder.find(module) or self._finder.nearest(module)[0])
        if holder and not missing.detail.startswith("a folder"):
            return self._owners.package(holder)
        if claimants := [copy for copy in self._owners.claimants(module) if _installs(copy, module)]:
            return claimants[0].name
        if missing.failure == "other python":
            return module
        declared = [each.name for each in importer.requires] if importer and not missing.name else []
        known = (
            [] if missing.name and module not in self._tables["distributions"] else owners.providers(module)
        )
        choices = [name for name in (*known, *owners.spellings(module)) if name in declared]
        choices += [name for name in known if name in self._walk.installed] + known
        return choices[0] if choices else ""

    def _is_recorded(self, module: str, provider: str) -> bool:
        copy = self._walk.installed.get(provider)
        if copy is None or copy.editable:
            return False
        stem = module.replace(".", "/")
        paths = read_record(self._finder.inputs, copy.location, copy.metadata, containing=stem)
        sources, binaries = (f"{stem}.py", f"{stem}/__init__.py"), (f"{stem}.cp", f"{stem}.abi3")
        return any(path in sources or path.startswith(binaries) for path in paths)

    def _changed_by(self, chain: list[str], missing: BrokenImport) -> Node | None:
        """A file on the way, or one that it imports, which may put the missing thing in place."""
        leaf = missing.name or missing.module.rpartition(".")[2]
        holder = [missing.module] if missing.name and missing.module in self._nodes else []
        is_nowhere = missing.failure == "module" and not missing.found
        onward = {self._nodes[name]: after for name, after in pairwise(chain)}
        begun = None
        if self._nodes[chain[0]].own:
            entrance = next((name for name in chain if not self._nodes[name].own), missing.wanted)
            begun = self._supplies.under_way(chain[0], (entrance, missing.wanted))
        for node in self._near(chain + holder) if missing.failure not in IN_THE_FILE else ():
            if node.own and begun is not None and node not in begun:
                continue
            path = node.module.path
            is_movable = is_nowhere or (node.own and self._is_local(missing.top))
            if node.own:
                before = onward.get(node, missing.wanted if chain[-1] in (path, node.module.name) else "")
                before = begun[node] if begun else before
                if self._supplies.may_supply(node.module, missing, before, is_movable):
                    return node
            elif is_movable and self._files.changes_path(path):
                return node
            text = self._files.text(path)
            is_set = missing.name and patterns.sets_attribute(text, leaf)
            if is_set or patterns.registers_quoted(text, leaf):
                return node
        return None

    def _is_local(self, name: str) -> bool:
        """A script that edits sys.path may mean another `utils`; it hardly means another transformers."""
        top = self._finder.find(name)
        is_main = any(each.main_imports == (name,) for each in self._owners.claimants(name))
        return top is None or not (top.standard or is_main)

    def _near(self, chain: list[str]) -> list[Node]:
        near: dict[str, Node] = {}
        for name in chain:
            node = near[name] = self._nodes[name]
            for target, certainty in node.edges.items():
                other = self._nodes.get(target) if certainty == SURE or node.own else None
                if other and (other.own or other.module.root == node.module.root):
                    near[target] = other
        return [node for node in near.values() if node.module.kind == "source"]

    def _doubt(self, missing: BrokenImport, route: _Route, changed: Node | None) -> str:
        if not route.sure and not (changed and changed.own):
            return ON_A_CONDITION
        if changed and self._files.reads_all and changed.module.top == missing.top:
            return missing.doubted(True).doubt  # which the tables may lift
        if changed:
            return f"{changed.module.path} {CHANGES_IMPORTS}"
        if missing.failure == "module" and not missing.found and (hooks := self._finder.hooks.unknown):
            return f"the import hook {hooks[0]} may supply it"
        return (
            missing.doubt
            or missing.doubted(missing.failure == "attribute" and not self._files.reads_all).doubt
        )

    def _trial(self, chain: list[str], missing: BrokenImport) -> Trial | None:
        """The first import on the way that runs none of the user's files."""
        if missing.doubt and missing.failure == "syntax":
            return Trial("builtins", "compile", argument=missing.found)
        users = [at for at, name in enumerate(chain) if self._is_users(self._nodes[name])]
        if not users:
            return Trial(chain[0])
        if users[-1] + 1 < len(chain):
            node, target = self._nodes[chain[users[-1]]], chain[users[-1] + 1]
            # Behind a lazy module, only asking for the name shows whether `target` is imported.
            lazy = node.lazily.get(target) if node.edges.get(target) == LIKELY else None
            return lazy or Trial(target)
        top = self._finder.find(missing.top)
        if missing.failure in IN_THE_FILE or (
            top and (self._is_users(self._graph.node(top.name)) or top.kind == "namespace")
        ):
            return None
        return Trial(missing.module, name="" if missing.detail == "not built" else missing.name)

    def _is_users(self, node: Node) -> bool:
        if node.module.is_program:  # trying it would start the job
            return True
        copy = self._owners.provider(node.module)
        return bool(copy.editable) if copy else node.own or node.module.top in self._owners.shadowing


def _follow(start: str, onward: dict[str, str]) -> list[str]:
    chain = [start]
    while onward[chain[-1]]:
        chain.append(onward[chain[-1]])
    return chain


def _installs(copy: Distribution, module: str) -> bool:
    """Not every member of a namespace installs every package in it."""
    return module in copy.modules or any(f"{main}.".startswith(f"{module}.") for main in copy.main_imports)
