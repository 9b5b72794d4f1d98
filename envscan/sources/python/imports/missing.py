"""What the statements that the walk reaches ask for in vain. `predictions` fills in who is involved."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from envscan import knowledge
from envscan.formats.python import flow
from envscan.model.facts.imports import ON_WINDOWS, BrokenImport, FailureKind, catches, raised_by
from envscan.model.facts.statements import MAYBE, Import
from envscan.model.versions import matches
from envscan.sources.python.imports.cycles import too_early
from envscan.sources.python.imports.finder import Module
from envscan.sources.python.imports.graph import LIKELY, POSSIBLE, SURE, Node, Want
from envscan.sources.python.imports.guards import handlers_of
from envscan.sources.python.imports.names import NameLookup
from envscan.sources.python.imports.standard import StandardLibrary, is_supplied
from envscan.sources.python.imports.walk import JOB, Walk

_VENDOR_FOLDER = re.compile(r"vendor|third_?party|extern|bundled")
# As protoc wrote them before 3.19. protobuf's compiled part refuses them from release 4. Its own
# descriptor_pb2 still has them, beside the call that it uses instead.
_OLD_DESCRIPTORS = re.compile(r"_descriptor\.(?:Field|EnumValue)Descriptor\(")
_PURE_PROTOBUF = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"


class AskingNode(NamedTuple):
    node: str
    certainty: int
    statement: Import | None = None  # None where the whole file is at fault


class MissingSearch:
    def __init__(self, walk: Walk) -> None:
        self._walk, self._graph = walk, walk.graph
        self._finder, self._files = walk.graph.finder, walk.graph.files
        self._names, self._standard = NameLookup(self._finder, self._files), StandardLibrary(self._finder)
        self._module, self._name = cache(self._missing_module), cache(self._missing_name)

    def gather(self) -> dict[BrokenImport, list[AskingNode]]:
        found: dict[BrokenImport, list[AskingNode]] = {}
        for name in self._walk.likely:
            if not (node := self._graph.nodes[name]).module.standard:
                for missing, certainty, statement in self._in_node(node):
                    found.setdefault(missing, []).append(AskingNode(name, certainty, statement))
        for name, part in self._standard.without_compiled_part().items():
            if name in self._walk.likely:
                askers = [AskingNode(*each) for each in self._walk.importers[name]]
                found[BrokenImport("standard library", name, part, detail="not built")] = askers
        for script in (self._graph.nodes[name] for name in self._walk.job if name != JOB):
            if script.module.name == "__main__" and (cycle := too_early(self._graph, script)):
                failing = cycle[0].module
                found[self._at(failing, "syntax", detail=cycle[1])] = [AskingNode(failing.name, SURE)]
        if named := self._walk.no_program:
            why = "it is a package without a __main__.py" if named.folders else "it is a compiled module"
            found[self._at(named, "no program", detail=why)] = [AskingNode(JOB, SURE)]
        return found

    def _at(
        self, found: Module, failure: FailureKind, module: str = "", name: str = "", detail: str = ""
    ) -> BrokenImport:
        """`found` is what is there instead."""
        entry = self._finder.on_python_path(found.entry)
        return BrokenImport(failure, module or found.name, name, "", found.path, detail, entry)

    def _in_node(self, node: Node) -> Iterator[tuple[BrokenImport, int, Import | None]]:
        if unloadable := self._unloadable(node) or (self._files.reads_all and self._unrunnable(node.module)):
            yield unloadable, SURE, None
        for want in node.wants:
            if want.certainty <= LIKELY:
                yield from ((each, want.certainty, want.statement) for each in self._wanted(node, want))
            elif node.own and self._is_caught_only_if_absent(node, want):
                yield from ((each, SURE, want.statement) for each in self._wanted(node, want) if each.name)
        yield from self._own_reads(node) if node.own else self._watched_reads(node)

    def _own_reads(self, node: Node) -> Iterator[tuple[BrokenImport, int, Import]]:
        for read in node.file.reads:
            # A function of the user's is there to be called; a branch may be there to avoid this.
            certainty = self._graph.certainty((each for each in read.guard if each != MAYBE), node.module)
            is_caught = catches(handlers_of(read.guard), raised_by("attribute", read.listed))
            if certainty <= LIKELY and not is_caught and (missing := self._attribute(read)):
                yield missing, POSSIBLE if MAYBE in read.guard else certainty, read

    def _watched_reads(self, node: Node) -> Iterator[tuple[BrokenImport, int, Import]]:
        for read in node.file.reads:
            is_foreign = read.module.partition(".")[0] != node.module.root
            missing = self._attribute(read) if is_foreign else None
            tree = self._files.tree(node.module.path) if missing else None
            for each in self._places_of(read, tree, node.module) if tree else ():
                if missing and (certainty := self._graph.certainty(each.guard, node.module)) <= LIKELY:
                    yield missing, certainty, read._replace(line=each.line)
                    break

    def _places_of(self, read: Import, tree: ast.Module, module: Module) -> Iterator[Import]:
        """Where an import reads it, outside any `try` or `with`. Of `a.b.c`, the flow knows only `a.b`."""
        lines = self._files.text(module.path).split("\n")  # which starts with a line end
        blocks = (
            node for node, _ in flow.statements_at_import(tree) if isinstance(node, (ast.Try, ast.With))
        )
        guarded = {line for node in blocks for line in range(node.lineno, (node.end_lineno or 0) + 1)}
        for each in flow.at_import(tree).reads:
            is_on_the_way = f"{each.module}.{each.listed}" == read.module
            is_same = each[:2] == read[:2] or (
                is_on_the_way
                and re.search(rf"\.{each.listed}\.{read.listed}\b(?!\s*=[^=])", lines[each.line])
            )
            if is_same and each.line not in guarded:
                yield each

    def _unloadable(self, node: Node) -> BrokenImport | None:
        module, grammar, own = node.module, self._finder.python.version_info, sys.version_info[:2]
        if node.file.damage:
            return self._at(module, "unreadable", detail=node.file.damage)
        error, is_unsure = node.file.syntax_error, grammar > own or grammar < (3, 7)
        if not error and node.own and module.kind == "source" and not self._files.is_notebook(module.path):
            error, is_unsure = self._relative_import_without_package(node), False
            if not error and grammar < own:
                error, is_unsure = self._files.too_new(module.path, grammar), True
        doubt = "envscan runs on another version of Python" if is_unsure else ""
        return self._at(module, "syntax", detail=error)._replace(doubt=doubt) if error else None

    def _unrunnable(self, module: Module) -> BrokenImport | None:
        """What a proof would show, for where there can be none. Every library is taken to be missing."""
        if module.name.endswith("_pb2") and self._finder.find("google._upb._message"):
            root = self._finder.find(module.root)
            is_slow = root and root.kind == "source" and _PURE_PROTOBUF in self._files.text(root.path)
            text = self._files.text(module.path)
            if _OLD_DESCRIPTORS.search(text) and "AddSerializedFile" not in text and not is_slow:
                return self._at(module, "generated code")
        for row in knowledge.load("imports")["opens_a_library"].get(module.name, ()):
            copies = self._graph.owners.claimants(module.top)
            are_listed = (
                it.name in row["packages"] and matches(it.version, row["releases"]) for it in copies
            )
            if copies and all(are_listed) and not self._may_be_caught(module):
                return self._at(module, "library", detail=row["library"])
        return None

    def _may_be_caught(self, module: Module) -> bool:
        """By another package: ctypes raises an OSError."""
        importers = (self._graph.nodes[name] for name, _ in self._walk.importers.get(module.name, ()))
        return any(
            name == module.name and catches(handlers_of(statement.guard), ("OSError",))
            for node in importers
            if node.module.root != module.root
            for name, statement, _ in self._graph.imported_by(node)
        )

    def _relative_import_without_package(self, node: Node) -> str:
        for each in node.file.imports:
            is_lost = each.line and not node.module.absolute(each.module)
            if is_lost and self._graph.certainty(each.guard, node.module) == SURE:
                is_mended = "__package__" in self._files.text(node.module.path)
                return "" if is_mended else f"line {each.line}: a relative import leads out of any package"
        return ""

    def _is_caught_only_if_absent(self, node: Node, want: Want) -> bool:
        """`except ModuleNotFoundError` lets a missing name through, unless a missing module comes first."""
        handlers = handlers_of(guard := want.statement.guard)
        return (
            catches(handlers, raised_by("module", ""))
            and not catches(handlers, raised_by("name", ""))
            and self._graph.certainty((each for each in guard if each.kind != "try"), node.module) == SURE
            and all(self._finder.find(each.module) for each in node.wants if each.statement.guard == guard)
        )

    def _wanted(self, node: Node, want: Want) -> Iterator[BrokenImport]:
        target = self._finder.find(want.module)
        if target is None:
            if (missing := self._module(want.module)) and not self._is_vendored(missing.module, node.module):
                yield missing
        elif target.kind == "namespace" and (built := self._behind_stubs(target)):
            yield built
        elif node.own and "." not in target.name and self._finder.is_hollow(target):
            yield self._at(target, "module", detail="a folder without code")
        else:
            is_stranger = node.own or target.standard or target.root != node.module.root
            has_files = target.folders and not target.standard
            files = self._finder.index(target.folders[0], target.entry) if has_files else {}
            for name in want.names:
                if name in files and (built := self._other_python(f"{target.name}.{name}", target)):
                    yield built
                elif name in files and self._finder.are_loadable(files[name]):  # a link to nowhere
                    yield self._at(target, "module", f"{target.name}.{name}")
                elif is_stranger and name != "*" and (missing := self._name(target, name, "name")):
                    yield missing

    def _missing_module(self, name: str) -> BrokenImport | None:
        parent, name = self._finder.nearest(name)
        if is_supplied(name, self._finder):
            return None
        if built := self._other_python(name, parent):
            return built
        presence = self._names.of_submodule(parent, name) if parent else "absent"
        if presence == "there":
            return None
        why = self._standard.why_missing(name) if parent is None or parent.standard else None
        if why is not None:
            return BrokenImport("standard library", name, detail=why).doubted(presence == "doubtful")
        if parent is None or (parent.kind == "namespace" and not parent.root):
            return BrokenImport("module", name)
        return self._at(parent, "module", name).doubted(presence == "doubtful")

    def _missing_name(self, holder: Module, name: str, failure: FailureKind) -> BrokenImport | None:
        why = self._standard.lacking.get((holder.name, name), "") if holder.standard else ""
        if holder.standard and failure == "name" and self._standard.is_for_windows(holder.name, name):
            why = ON_WINDOWS
        presence = "absent" if why else self._names.of_name(holder, name)
        if presence == "there" and holder.standard and failure == "name":
            is_unknown = self._standard.may_lack(holder.name, name)
            is_spelled = is_unknown and holder.kind == "source" and name in self._files.text(holder.path)
            presence = "doubtful" if is_unknown and not is_spelled else presence
        if presence == "there":
            return None
        if holder.standard:
            is_doubtful = presence == "doubtful" or failure == "attribute"
            return BrokenImport("standard library", holder.name, name, detail=why).doubted(is_doubtful)
        if holder.kind == "namespace" and not holder.root and failure == "name":
            return BrokenImport("module", f"{holder.name}.{name}")
        return self._at(holder, failure, name=name).doubted(presence == "doubtful")

    def _attribute(self, read: Import) -> BrokenImport | None:
        holder, owners = self._finder.find(read.module), self._graph.owners
        if holder is None or holder.kind == "namespace" or self._finder.find(f"{read.module}.{read.listed}"):
            return None
        is_judged = not owners.is_own(holder) or holder.top in owners.shadowing
        return self._name(holder, read.listed, "attribute") if is_judged else None

    def _other_python(self, name: str, parent: Module | None) -> BrokenImport | None:
        for built in self._finder.foreign_builds(name, parent):
            tag = os.path.basename(built.path).split(".")[1]
            if tag.startswith(("cp", "pypy", "abi3", "graalpy")) or built.path.endswith(".pyd"):
                return self._at(built, "other python", detail=tag)
        return None

    def _behind_stubs(self, folder: Module) -> BrokenImport | None:
        """Where torch._C is built for another Python, its folder of type stubs is imported instead."""
        parent = self._finder.find(folder.name.rpartition(".")[0]) if "." in folder.name else None
        built = self._other_python(folder.name, parent) if parent else None
        return built if built and self._finder.is_hollow(folder) else None

    def _is_vendored(self, name: str, importer: Module) -> bool:
        """setuptools and others put a folder of their own on sys.path."""
        if "." in name or importer.name == "__main__":
            return False
        return any(
            name in self._finder.index(os.path.join(folder, inner), package.entry)
            for package in filter(None, (self._finder.find(importer.root), importer))
            for folder in package.folders
            for inner in self._finder.index(folder, package.entry)
            if _VENDOR_FOLDER.search(inner) and self._files.changes_path(package.path)
        )
