"""The graph of modules and the imports between them, built as far as it is asked for."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from envscan import knowledge
from envscan.formats.python import conditions
from envscan.formats.python.flow import CATCHES, INSTEAD, OUTSIDE
from envscan.formats.python.scanner import FALLBACK, IF, TRY, UNLESS, Statement, names_of
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.trials import Trial
from envscan.sources.python.imports.finder import Finder, Module, absolute, script_module
from envscan.sources.python.imports.own import OwnFiles
from envscan.sources.python.imports.sources import Source, Sources

# How sure it is that a statement runs when its module is imported.
SURE = 0
LIKELY = 1  # behind a lazy module, a test for a package that is installed, or a `try` that will fail
POSSIBLE = 2
NEVER = 3


class Want(NamedTuple):
    """What a statement may not get: a module without a file, or another package's names."""

    module: str
    names: str  # as written
    certainty: int
    position: int  # of the statement in its file


class Node:
    __slots__ = ("edges", "links", "module", "own", "source", "wants")

    def __init__(self, module: Module, source: Source, own: bool) -> None:
        self.module, self.source, self.own = module, source, own
        self.edges: dict[str, int] = {}  # module -> certainty, in import order, its parent first
        self.wants: list[Want] = []
        self.links: list[
            tuple[str, Trial, str]
        ] = []  # of an own file: each module, what imports it, its guard

    def link(self, name: str, certainty: int, guard: str = "", trial: Trial | None = None) -> None:
        if self.own:
            self.links.append((name, trial or Trial(name), guard))
        if certainty < self.edges.get(name, NEVER):
            self.edges[name] = certainty


class Graph:
    def __init__(
        self,
        finder: Finder,
        sources: Sources,
        interpreter: Interpreter,
        own_files: OwnFiles,
        *,
        scoped: bool,
        through_standard: bool,
    ) -> None:
        """`scoped` adds the edges that are only possible; `through_standard`, the standard library's."""
        self.finder, self.sources = finder, sources
        self.nodes: dict[str, Node] = {}
        self.own_files = own_files
        self._limit = POSSIBLE if scoped else LIKELY
        self._through_standard = through_standard
        self._known = conditions.constants(interpreter.version, interpreter.platform)
        self._assumed = knowledge.load("imports")["assumed"] if finder.find("torch") else {}
        self._certainties = {"": SURE}
        self._optional: dict[str, set[str]] = {}  # lazy names that depend on what is installed
        self._lazy_tables: dict[str, dict[str, str]] = {}

    def node(self, name: str) -> Node:
        """`name` must be one that the finder finds."""
        node = self.nodes.get(name)
        if node is None:
            module = self.finder.find(name)
            assert module is not None
            node = self.add_module(name, module)
        return node

    def add_module(self, name: str, module: Module) -> Node:
        own = self.own_files.ownership.is_own(module)
        if module.kind != "source" or (module.standard and not self._through_standard):
            source = Source([])
        else:
            source = self.sources.own(module.path) if own else self.sources.installed(module.path)
        return self.add(name, module, source, own)

    def add_script(self, path: str) -> None:
        """Its node is named by its path."""
        self.add(path, script_module(path), self.sources.own(path), own=True)

    def add(self, name: str, module: Module, source: Source, own: bool) -> Node:
        node = self.nodes[name] = Node(module, source, own)
        if parent := module.name.rpartition(".")[0]:
            node.link(parent, SURE)
        failing: dict[str, int] = {}  # each handler that will run -> the statement that fails before it
        for index, statement in enumerate(source.statements):
            guard = statement[2]
            certainty = self.certainty(guard, module, failing) if guard else SURE
            last = guard.rpartition("\n")[2] if guard else ""
            if certainty == LIKELY and last in failing and self._is_absent(statement[0]):
                # The fallback fails too, and it is the first choice that should be installed.
                self._follow(node, source.statements[failing[last]], certainty, failing[last])
            elif certainty <= self._limit:
                self._follow(node, statement, certainty, index)
            if certainty == POSSIBLE and self._fails_its_try(module, statement, failing):
                failing.setdefault(FALLBACK + last[1:], index)
        if source.discovers is not None:
            for child in self._children(module):
                if child.name.endswith(source.discovers):
                    for each in (child, *self._children(child)):
                        node.link(each.name, LIKELY)
        return node

    def _children(self, package: Module) -> Iterator[Module]:
        for folder in package.folders:
            for stem in sorted(self.finder.index(folder, package.entry)):
                if (
                    stem[:1].isalpha()
                    and "test" not in stem
                    and (child := self.finder.find(f"{package.name}.{stem}"))
                ):
                    yield child

    def reach(self, starts: Iterable[str], limit: int, seen: dict[str, str]) -> Iterator[Node]:
        """Each new node within `limit`, in import order. `seen` gains it, with the module that imports it."""
        pending = [(name, "") for name in reversed(list(starts))]
        while pending:
            name, importer = pending.pop()
            if name not in seen:
                seen[name] = importer
                node = self.node(name)
                yield node
                edges = reversed(node.edges.items())
                pending += [(each, name) for each, how in edges if how <= limit and each not in seen]

    def certainty(self, guard: str, module: Module, failing: Container[str] = ()) -> int:
        certainty = SURE
        for mark in guard.split("\n"):
            if mark[:1] in (CATCHES, INSTEAD, ""):
                continue
            if mark[0] == OUTSIDE:
                if not self.own_files.may_use(mark[1:], module.path):
                    return NEVER
                continue
            if module.is_program and "__name__" in mark and mark[0] in (IF, UNLESS):
                certainty = max(certainty, self._decide(mark, "__main__"))
                continue
            if module.root in self._assumed and mark[1:].replace("'", '"') in self._assumed[module.root]:
                certainty = max(certainty, SURE if mark[0] == IF else NEVER)
                continue
            if mark not in self._certainties:
                self._certainties[mark] = self._decide(mark) if mark[0] in (IF, UNLESS) else POSSIBLE
            certainty = max(certainty, LIKELY if mark in failing else self._certainties[mark])
        return certainty

    def behind(self, package: Module, name: str) -> list[str]:
        """The modules that a lazy package imports when it is asked for `name`."""
        modules: list[str] = []
        while home := self._lazy_table(package).get(name):
            inner = self.finder.find(f"{home}.{name}") or self.finder.find(home)
            if inner is None or inner.name in modules:
                break
            if name in self._optional.get(package.name, ()) and self._lacks_backend(inner):
                break
            modules.append(inner.name)
            package = inner
        return modules

    def _lacks_backend(self, module: Module) -> bool:
        """Where TensorFlow is absent, transformers hands out a dummy in place of a TensorFlow model."""
        statements = self.sources.installed(module.path).statements if module.kind == "source" else []
        return any(self._is_absent(name) for name, _, guard in statements if not guard)

    def _decide(self, mark: str, name: str = "") -> int:
        known = {**self._known, "__name__": name} if name else self._known
        wanted = mark[0] == IF
        value = conditions.decide(mark[1:], known)
        if value is not None:
            return SURE if value == wanted else NEVER
        return LIKELY if conditions.decide(mark[1:], known, self._installed) == wanted else POSSIBLE

    def _installed(self, name: str) -> bool:
        module = self.finder.find(name)
        return module is not None and module.kind != "namespace" and not module.standard

    def _is_absent(self, name: str) -> bool:
        return name[0] != "." and not self.finder.find(name.partition(".")[0])

    def _fails_its_try(self, module: Module, statement: Statement, failing: Container[str]) -> bool:
        outer, _, last = statement[2].rpartition("\n")
        if last[0] != TRY or not self._is_absent(statement[0]):
            return False
        return self.certainty(outer, module, failing) <= LIKELY

    def _follow(self, node: Node, statement: Statement, certainty: int, index: int) -> None:
        name, names, guard = statement
        if name[0] == "." and not (name := absolute(name, node.module)):
            return
        find = self.finder.find
        target = find(name)
        if target is None:
            if parent := self.finder.nearest(name)[0]:
                node.link(parent.name, certainty, guard)
            node.wants.append(Want(name, names, certainty, index))
            return
        node.link(name, certainty, guard)
        if not names:
            if node.own and target.kind == "namespace":
                node.wants.append(Want(name, "", certainty, index))
            return
        if target.folders:
            unresolved = []
            for each in names_of(names):
                if find(f"{name}.{each}"):
                    node.link(f"{name}.{each}", certainty, guard)
                else:
                    unresolved.append(each)
                    for hidden in self.behind(target, each):
                        node.link(hidden, max(certainty, LIKELY), guard, Trial(name, name=each))
            names = ",".join(unresolved)
        # A package agrees with itself, except about submodules, which may be built for another Python.
        if names and (target.folders or node.own or target.root != node.module.root):
            node.wants.append(Want(name, names, certainty, index))

    def _lazy_table(self, package: Module) -> dict[str, str]:
        table = self._lazy_tables.get(package.name)
        if table is None:
            table = self._lazy_tables[package.name] = {}
            readable = package.kind == "source" and package.folders and not package.standard
            if readable and (source := self.sources.installed(package.path)).lazy:
                for module, names, guard in source.statements:
                    if is_for_type_checkers(guard) and f"\n{FALLBACK}" not in guard:
                        home = absolute(module, package)
                        if "\n" in guard:
                            self._optional.setdefault(package.name, set()).update(names_of(names))
                        table.update(
                            (each, home) for each in names_of(names) if home.startswith(package.name)
                        )
        return table


def is_for_type_checkers(guard: str) -> bool:
    return guard.startswith(IF) and "TYPE_CHECKING" in guard.partition("\n")[0] and "not " not in guard[:5]
