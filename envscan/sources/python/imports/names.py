"""Whether a module holds a name or a submodule, as far as reading can tell."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from envscan import knowledge
from envscan.formats.python import flow, parser, patterns
from envscan.model.facts.statements import with_packages
from envscan.sources.python.imports.files import SourceFiles
from envscan.sources.python.imports.finder import Finder, Module

# there: or nothing can be said. doubtful: only importing can tell, and it is worth trying.
Presence = Literal["there", "doubtful", "absent"]

_SHELL_IMPORTS = 4


class _CloserLook(NamedTuple):
    names: list[str]  # bound inside top-level blocks
    has_getattr: bool
    fills_itself: bool


class NameLookup:
    def __init__(self, finder: Finder, files: SourceFiles) -> None:
        self._inputs, self._finder, self._files = finder.inputs, finder, files
        self._spelled = frozenset(knowledge.load("imports")["spell_their_names"])
        self._at_top = cache(self._bound_at_top)

    def of_submodule(self, parent: Module, name: str) -> Presence:
        """For a child of `parent` that has no file."""
        if parent.kind == "namespace":
            return "there" if self._stands_for_binary(parent) else "absent"
        if parent.kind != "source":
            return "there"
        leaf, text = name.rpartition(".")[2], self._files.text(parent.path)
        if patterns.registers_modules(text) and (not parent.folders or self._registers_children(parent)):
            return "there"
        if self._installs_finder(parent) or "globals().update(" in text:  # which may bring a new __path__
            return "there"
        for package in self._lineage(parent):
            around = self._files.text(package.path)
            if patterns.has_finder(around) and (package is parent or "meta_path" in around):
                return "there"
            if patterns.registers_modules(around) and patterns.has_word(around, leaf):
                return "there"
        imported = (parent.absolute(each.module) for each in self._files.installed(parent.path).imports)
        if patterns.has_word(text, leaf) and name not in imported:
            return "doubtful"
        return "doubtful" if self._is_in_binary(parent, leaf) else "absent"

    def of_name(self, module: Module, name: str) -> Presence:
        if module.kind == "namespace":
            is_closed = module.path and not name.startswith("__") and not self._stands_for_binary(module)
            return "absent" if is_closed else "there"
        if module.kind != "source" or (name.startswith("__") and name != "__version__"):
            return "there"
        if name in self._at_top(module.path):
            return "there"
        if module.name in self._spelled:
            return "there" if self._is_spelled(module, name) else "absent"
        if self._files.reads_all and self._may_refuse(module, name):
            return "doubtful"
        closure: list[Module] = []
        is_open = False
        for each in self._star_closure(module, name):
            if each is None or each.kind != "source" or (each.standard and not module.standard):
                if self._by_stub(module, name) != "doubtful":
                    return "there"
                is_open = True
                continue
            if name in self._at_top(each.path) or (each.folders and self._finder.find(f"{each.name}.{name}")):
                is_kept = self._says(patterns.keeps_from_star, each.path, name)
                if not is_kept or self._by_stub(module, name) != "doubtful":
                    return "there"
                is_open = True
            closure.append(each)
        return "doubtful" if is_open else self._judge_closely(closure, name)

    def _may_refuse(self, module: Module, name: str) -> bool:
        """A __getattr__ may spell a name only to say that it is gone."""
        from envscan.knowledge.removed import was_dropped

        return was_dropped(module.name, name) and self._closer_look(module.path).has_getattr

    def _judge_closely(self, closure: list[Module], name: str) -> Presence:
        presence: Presence = "absent"
        for each in closure:
            look = self._closer_look(each.path)
            if name in look.names:
                return "there"
            if look.fills_itself:
                return self._by_stub(closure[0], name) or "there"
            if look.has_getattr:
                if by_stub := self._by_stub(each, name):
                    return by_stub
                if any(self._says(patterns.has_word, it.path, name) for it in self._servers(each)):
                    return "there"
                presence = "doubtful"
        if self._installs_finder(closure[0]) or any(self._binds_exactly(each.path, name) for each in closure):
            return "there"
        return presence

    def _servers(self, module: Module) -> Iterator[Module]:
        """Where its __getattr__ may be written. A scan looks at the module alone, and tries the rest."""
        yield module
        if self._files.reads_all and "\n__getattr__ = " in self._files.text(module.path):
            imported = (module.absolute(each.module) for each in self._files.installed(module.path).imports)
            found = map(self._finder.find, filter(None, imported))
            yield from (each for each in found if each and each.kind == "source" and each.root == module.root)

    def _says(self, test: Callable[[str, str], bool], path: str, name: str) -> bool:
        """Remembered, or each new script would read the file again."""
        kind = f"{test.__name__} {name}"
        return self._inputs.fact(kind, path, lambda _: test(self._files.text(path), name))

    def _registers_children(self, package: Module) -> bool:
        tree, lines = self._files.tree(package.path), self._files.text(package.path).split("\n")
        if tree is None:
            return True
        numbers = (node.lineno for node, _ in flow.statements_at_import(tree) if not hasattr(node, "body"))
        return any(patterns.registers_any_child("".join(lines[at : at + 1])) for at in numbers)

    def _stands_for_binary(self, folder: Module) -> bool:
        """A folder of type stubs, for a compiled module that the package around it loads by hand."""
        texts = (self._files.text(package.path) for package in self._lineage(folder))
        return any(map(patterns.registers_modules, texts)) and self._finder.is_hollow(folder)

    def _installs_finder(self, package: Module) -> bool:
        """Whether it is a shell that an import hook fills, as gi.repository and tlz are."""
        imports = self._files.installed(package.path).imports
        if not package.folders or len(imports) > _SHELL_IMPORTS:
            return False
        parts = (package, *(self._finder.find(name) for each in imports for name in package.named_in(each)))
        own = (each for each in parts if each and each.kind == "source" and each.root == package.root)
        return any("meta_path" in self._files.text(each.path) for each in own)

    def _binds_exactly(self, path: str, name: str) -> bool:
        def read(path: str) -> bool:
            if not patterns.has_word(text := self._files.text(path), name):
                return False
            if patterns.declares_global(text, name):
                return True
            tree = self._files.tree(path)
            return tree is None or name in parser.bindings(tree)

        return self._inputs.fact(f"binds {name}", path, read)

    def _by_stub(self, module: Module, name: str) -> Presence | None:
        """A package's own type stub lists its public names, however it makes them."""
        folder = self._finder.index(module.folders[0], module.entry) if module.folders else {}
        if ".pyi" not in folder.get("__init__", ()) or name.startswith("_"):
            return None
        stub = module.path + "i"
        if name in self._at_top(stub) or name in self._closer_look(stub).names:
            return "there"
        if self._stars(stub) or self._closer_look(stub).has_getattr:
            return None
        return "there" if name in self._closer_look(module.path).names else "doubtful"

    def _is_spelled(self, module: Module, name: str) -> bool:
        sources = (each.path for each in self._star_closure(module, name) if each and each.kind == "source")
        return any(self._says(patterns.has_word, path, name) for path in sources)

    def _star_closure(self, module: Module, name: str) -> Iterator[Module | None]:
        """The module and all that it star-imports, the likeliest home of `name` first."""
        hint = name.lower().replace("_", "")
        pending: list[Module | None] = [module]
        seen = {module.name}
        while pending:
            yield (each := pending.pop())
            if each and each.kind == "source":
                stars = list(map(each.absolute, self._stars(each.path)))
                fresh = [star for star in reversed(stars) if star not in seen]
                seen.update(fresh)
                fresh.sort(key=lambda star: _likeness(star.rpartition(".")[2].replace("_", ""), hint))
                pending += map(self._finder.find, fresh)

    def _stars(self, path: str) -> list[str]:
        return [each.module for each in self._files.installed(path).imports if each.listed == "*"]

    def _bound_at_top(self, path: str) -> frozenset[str]:
        def read(path: str) -> str:
            text, file = self._files.text_once(path), self._files.installed(path)
            return ",".join(sorted(patterns.bound_at_top(text, file.imports)))

        return frozenset(self._inputs.fact("names", path, read).split(","))

    def _closer_look(self, path: str) -> _CloserLook:
        def read(path: str) -> _CloserLook:
            text, file = self._files.text(path), self._files.installed(path)
            unknown = bool(file.damage) or file.past_limit or patterns.fills_its_namespace(text)
            return _CloserLook(sorted(patterns.bound_in_blocks(text)), patterns.has_getattr(text), unknown)

        return _CloserLook(*self._inputs.fact("inner names", path, read))

    def _lineage(self, module: Module) -> Iterator[Module]:
        packages = map(self._finder.find, reversed(with_packages(module.name)))
        return (each for each in packages if each and each.kind == "source")

    def _is_in_binary(self, parent: Module, leaf: str) -> bool:
        """A compiled module may register its own submodules under the package around it."""
        for star in self._stars(parent.path):
            module = self._finder.find(parent.absolute(star))
            data = self._inputs.map(module.path) if module and module.kind == "extension" else None
            if data is not None and data.find(leaf.encode()) >= 0:
                return True
        return False


def _likeness(module: str, name: str) -> int:
    """transformers keeps BertModel in `bert`, and AutoModel and the mappings in `auto`."""
    return 1 + len(module) if module in name else module == "auto"
