"""The statements, among all that the walk reaches, that ask for something which is not there."""

import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from envscan.formats.python import parser
from envscan.formats.python.scanner import MAYBE, TRY, names_of
from envscan.model.facts.imports import Failure, catches, raised_by
from envscan.model.facts.interpreter import Interpreter, PathEntry
from envscan.sources.python.imports.finder import Module, absolute
from envscan.sources.python.imports.graph import LIKELY, POSSIBLE, SURE, Node, Want
from envscan.sources.python.imports.guards import handlers_of
from envscan.sources.python.imports.names import Names
from envscan.sources.python.imports.standard import StandardLibrary
from envscan.sources.python.imports.walk import JOB, Walk

_VENDOR_FOLDER = re.compile(r"vendor|third_?party|extern|bundled")


class Lack(NamedTuple):
    """What is not there."""

    failure: Failure
    module: str
    name: str = ""
    found: str = ""
    entry: PathEntry | None = None  # of `found`
    detail: str = ""
    doubtful: bool = False


class Use(NamedTuple):
    """Who asks for it."""

    node: str
    certainty: int
    position: int = -1  # of the import statement; -1 where the whole file is at fault
    line: int = 0


class Suspects:
    def __init__(self, walk: Walk, names: Names, interpreter: Interpreter) -> None:
        self._walk, self._names = walk, names
        self._finder = walk.graph.finder
        self._standard = StandardLibrary(interpreter, self._finder)
        self._grammar = interpreter.version_info
        self._modules: dict[str, Lack | None] = {}

    def gather(self) -> dict[Lack, list[Use]]:
        found: dict[Lack, list[Use]] = {}
        for name in self._walk.likely:
            node = self._walk.graph.nodes[name]
            if not node.module.standard:
                for lack, use in self._in_node(name, node):
                    found.setdefault(lack, []).append(use)
        for name, part in self._standard.without_compiled_part().items():
            if name in self._walk.likely:
                uses = [Use(importer, certainty) for importer, certainty in self._walk.importers[name]]
                found[Lack("standard library", name, part, detail="not built")] = uses
        if named := self._walk.no_program:
            why = "it is a package without a __main__.py" if named.folders else "it is a compiled module"
            found[Lack("no program", named.name, "", named.path, named.entry, why)] = [Use(JOB, SURE)]
        return found

    def _in_node(self, name: str, node: Node) -> Iterator[tuple[Lack, Use]]:
        module, source = node.module, node.source
        error, doubtful = self._syntax(node)
        if source.damage:
            yield (
                Lack("unreadable", module.name, "", module.path, module.entry, source.damage),
                Use(name, SURE),
            )
        elif error:
            yield Lack("syntax", module.name, "", module.path, module.entry, error, doubtful), Use(name, SURE)
        for want in node.wants:
            if want.certainty <= LIKELY:
                for lack in self._lacks(node, want):
                    yield lack, Use(name, want.certainty, want.position)
            elif node.own and self._is_caught_only_if_absent(node, want):
                for lack in self._lacks(node, want):
                    if lack.name:
                        yield lack, Use(name, SURE, want.position)
        for holder, attribute, guard, line in source.attributes or ():
            # A function of the user's is there to be called; a branch may be there to avoid this.
            marks = "\n".join(mark for mark in guard.split("\n") if mark != MAYBE or not node.own)
            certainty = self._walk.graph.certainty(marks, module) if marks else SURE
            if catches(handlers_of(guard.split("\n")), raised_by("attribute", attribute)):
                continue
            if certainty <= LIKELY and (missing := self._attribute(holder, attribute)):
                yield missing, Use(name, certainty if marks == guard else POSSIBLE, line=line)

        for holder, attribute in source.mentions or ():
            missing = self._attribute(holder, attribute) if holder != module.root else None
            if missing and (line := self._reads(node, missing)):
                yield missing, Use(name, LIKELY, line=line)

    def _syntax(self, node: Node) -> tuple[str, bool]:
        """Why the file is wrong as written, and whether it takes the target's compiler to be sure."""
        sources, path, own = self._walk.graph.sources, node.module.path, sys.version_info[:2]
        if error := node.source.syntax_error:
            return error, self._grammar > own or self._grammar < (3, 7)
        if not node.own or node.module.kind != "source" or sources.is_notebook(path):
            return "", False
        for (name, _, guard), line in zip(node.source.statements, node.source.lines or (), strict=False):
            is_lost = (
                not absolute(name, node.module) and self._walk.graph.certainty(guard, node.module) == SURE
            )
            if is_lost and "__package__" not in sources.text(path):
                return f"line {line}: a relative import leads out of any package", False
        return sources.too_new(path, self._grammar) if self._grammar < own else "", True

    def _is_caught_only_if_absent(self, node: Node, want: Want) -> bool:
        """`except ModuleNotFoundError` lets a missing name through, unless a missing module comes first."""
        statements = node.source.statements
        marks = statements[want.position][2].split("\n")
        handlers, rest = handlers_of(marks), "\n".join(mark for mark in marks if mark[:1] != TRY)
        return (
            catches(handlers, raised_by("module", ""))
            and not catches(handlers, raised_by("name", ""))
            and self._walk.graph.certainty(rest, node.module) == SURE
            and all(
                self._finder.find(each.module)
                for each in node.wants
                if statements[each.position][2] == statements[want.position][2]
            )
        )

    def _reads(self, node: Node, lack: Lack) -> int:
        """The line at which importing a package's module may read the attribute; 0 if none does."""
        graph = self._walk.graph
        tree = graph.sources.tree(node.module.path)
        for holder, attribute, guard, line in parser.attribute_uses(tree) if tree else ():
            if (holder, attribute) == (lack.module, lack.name) and (
                not guard or graph.certainty(guard, node.module) <= LIKELY
            ):
                return line
        return 0

    def _lacks(self, node: Node, want: Want) -> Iterator[Lack]:
        target = self._finder.find(want.module)
        if target is None:
            if want.module not in self._modules:
                self._modules[want.module] = self._module(want.module)
            if (lack := self._modules[want.module]) and not self._is_vendored(lack.module, node.module):
                yield lack
        elif target.kind == "namespace" and (built := self._behind_stubs(target)):
            yield built
        elif node.own and "." not in target.name and self._finder.is_hollow(target):
            yield Lack("module", target.name, "", target.path, target.entry, "a folder without code")
        elif target.standard:
            yield from filter(None, (self._standard_name(target, name) for name in names_of(want.names)))
        else:
            is_stranger = node.own or target.root != node.module.root
            files = self._finder.index(target.folders[0], target.entry) if target.folders else {}
            for name in names_of(want.names):
                if name in files and (built := self._other_python(f"{target.name}.{name}", target)):
                    yield built
                elif self._finder.are_loadable(files.get(name, ())):  # yet not found: a link to nowhere
                    yield Lack("module", f"{target.name}.{name}", "", target.path, target.entry)
                elif is_stranger and name != "*" and (lack := self._name(target, name, "name")):
                    yield lack

    def _module(self, name: str) -> Lack | None:
        parent, missing = self._finder.nearest(name)
        if self._standard.is_supplied(missing):
            return None
        if built := self._other_python(missing, parent):
            return built
        verdict = self._names.submodule(parent, missing) if parent else "absent"
        if verdict == "there":
            return None
        why = self._standard.why_missing(missing) if parent is None or parent.standard else None
        if why is not None:
            return Lack("standard library", missing, detail=why, doubtful=verdict == "doubtful")
        if parent is None or (parent.kind == "namespace" and not parent.root):
            return Lack("module", missing)
        return Lack("module", missing, "", parent.path, parent.entry, doubtful=verdict == "doubtful")

    def _name(self, holder: Module, name: str, failure: Failure) -> Lack | None:
        verdict = self._names.verdict(holder, name)
        if verdict == "there":
            return None
        if holder.kind == "namespace" and not holder.root and failure == "name":
            return Lack("module", f"{holder.name}.{name}")
        return Lack(failure, holder.name, name, holder.path, holder.entry, doubtful=verdict == "doubtful")

    def _standard_name(self, holder: Module, name: str) -> Lack | None:
        why = self._standard.lacking.get(holder.name, {}).get(name, "")
        verdict = "absent" if why else "there" if name == "*" else self._names.verdict(holder, name)
        if verdict == "there":
            return None
        return Lack("standard library", holder.name, name, detail=why, doubtful=verdict == "doubtful")

    def _attribute(self, name: str, attribute: str) -> Lack | None:
        holder = self._finder.find(name)
        if holder is None or holder.kind == "namespace" or self._finder.find(f"{name}.{attribute}"):
            return None
        if holder.standard:
            lack = self._standard_name(holder, attribute)
            return lack._replace(doubtful=True) if lack else None
        ownership = self._walk.ownership
        if ownership.is_own(holder) and name.partition(".")[0] not in ownership.hidings:
            return None
        return self._name(holder, attribute, "attribute")

    def _other_python(self, name: str, parent: Module | None) -> Lack | None:
        for path, entry in self._finder.foreign_builds(name, parent):
            tag = os.path.basename(path).split(".")[1]
            if tag.startswith(("cp", "pypy", "abi3", "graalpy")) or path.endswith(".pyd"):
                return Lack("other python", name, "", path, entry, tag)
        return None

    def _behind_stubs(self, folder: Module) -> Lack | None:
        """Where torch._C is built for another Python, its folder of type stubs is imported instead."""
        parent = self._finder.find(folder.name.rpartition(".")[0]) if "." in folder.name else None
        built = self._other_python(folder.name, parent) if parent else None
        return built if built and self._finder.is_hollow(folder) else None

    def _is_vendored(self, name: str, importer: Module) -> bool:
        """setuptools and others put a folder of their own on sys.path."""
        if "." in name or importer.name == "__main__":
            return False
        packages = filter(None, (self._finder.find(importer.root), importer))
        return any(
            name in self._finder.index(os.path.join(folder, inner), package.entry)
            for package in packages
            for folder in package.folders
            for inner in self._finder.index(folder, package.entry)
            if _VENDOR_FOLDER.search(inner) and self._walk.graph.sources.changes_path(package.path)
        )
