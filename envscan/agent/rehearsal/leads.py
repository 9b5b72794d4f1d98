"""The functions of a package that may come to something which a neighbour has dropped.

This goes by words alone and reports nothing. It only says where a longer walk is worth its time.
"""

import re
import sys
import types
from functools import lru_cache

from envscan.agent import failures
from envscan.agent.rehearsal import history, members, signatures, values

MYPY = False
if MYPY:
    from collections.abc import Iterator
    from typing import Any

_MOST_MODULES = 250  # loaded ones; a larger package would take too long to read
_INNER_IMPORT = re.compile(r"\n[ \t]+(?:from|import) (\w+)")


class Leads:
    def __init__(
        self, package: str, modules: "list[str]", histories: "dict[str, str]", signs: "dict[str, str]"
    ) -> None:
        """`signs` are further words, each with what a module that misuses it looks like."""
        self.modules = modules  # those that are loaded
        self.codes: "set[Any]" = set()
        self.names: "set[str]" = set()  # by which they are called
        self.methods: "dict[str, list[tuple[type, Any]]]" = {}
        self.stale: "dict[str, set[str]]" = {}  # the words, by module
        if package in histories or len(modules) > _MOST_MODULES or members.is_standard(package):
            return
        functions = [each for name in modules for each in _functions(name, package)]
        words = {function.__code__: _words(function.__code__) for _, _, function in functions}
        stale = self.stale = {name: _stale_words(name, histories) for name in modules}
        for name in modules:
            stale[name].update(word for word, sign in signs.items() if re.search(sign, _text(name)))
        found = [each for each in functions if words[each[2].__code__] & stale.get(each[2].__module__, set())]
        while found:
            for name, kind, function in found:
                self._add(name, kind, function)
            functions = [each for each in functions if each[2].__code__ not in self.codes]
            found = [each for each in functions if words[each[2].__code__] & self.names]

    def _add(self, name: str, kind: "type | None", function: "Any") -> None:
        self.codes.add(function.__code__)
        self.names.add(name)
        if kind and name in ("__init__", "__post_init__", "__call__"):
            self.names.update(each.__name__ for each in (kind, *failures.descendants(kind)))
        if kind and function.__code__.co_varnames[:1] == ("self",):
            self.methods.setdefault(name, []).append((kind, function))


def _functions(module: str, package: str) -> "Iterator[tuple[str, type | None, Any]]":
    """With their names and classes."""
    for name, thing in list(vars(sys.modules[module]).items()):
        kind = thing if values.is_class(thing) and vars(thing).get("__module__") == module else None
        for key, member in list(vars(kind).items()) if kind else [(name, thing)]:
            if type(member) in (staticmethod, classmethod, property):
                member = member.fget if type(member) is property else member.__func__
            function = signatures.unwrapped(member)[0] if type(member) is types.FunctionType else None
            if function and str(function.__module__).partition(".")[0] == package:
                yield key, kind, function


def _words(code: "Any") -> "set[str]":
    inner = (_words(each) for each in code.co_consts if type(each) is types.CodeType)
    return set(code.co_names).union(*inner)


def _text(module: str) -> str:
    return members.text_of(getattr(sys.modules.get(module), "__file__", None) or "")


def imported_by(module: str) -> "set[str]":
    """The packages from which it has imported something."""
    things = list(getattr(sys.modules.get(module), "__dict__", {}).values())
    return {values.name_of(each).partition(".")[0] for each in things}


@lru_cache(None)
def neighbours(module: str) -> "frozenset[str]":
    """The other packages from which it imports something, also inside its functions."""
    return frozenset(imported_by(module).union(_INNER_IMPORT.findall(_text(module)))) - {
        "",
        module.partition(".")[0],
    }


def _stale_words(module: str, histories: "dict[str, str]") -> "set[str]":
    text, found = _text(module), set(_absent_names(module))
    known = [each for each in neighbours(module) if each in histories]
    if not known:
        return found
    read, keywords = set(re.findall(r"\.(\w+)", text)), set(re.findall(r"[ (](\w+)=", text))
    called = set(re.findall(r"\b(\w+)\(", text))
    for package in known:
        for name in read & history.dropped_members(histories[package]):
            homes = members.homes_of(name)
            # A list's `append` is never given a keyword, nor is its result used.
            unlike_a_lists = r"\.{0}\(.*\w=|= [\w.]+\.{0}\(".format(name)
            is_no_lists = hasattr([], name) and re.search(unlike_a_lists, text)
            heirs = _classes(module) if "self.%s(" % name in text else []
            is_lost = any(has_lost(each, name, histories) for each in heirs)
            if homes.isdisjoint((package, "builtins")) or is_no_lists or is_lost:
                found.add(name)
        dropped = history.dropped_keywords(histories[package])
        found.update(name for name in called.intersection(dropped) if dropped[name] & keywords)
    return found


def _classes(module: str) -> "list[type]":
    things = filter(values.is_class, list(vars(sys.modules[module]).values()))
    return [each for each in things if vars(each).get("__module__") == module]


def has_lost(kind: type, name: str, histories: "dict[str, str]") -> str:
    """The neighbour from whose base class it used to inherit that member; else empty."""
    for base in kind.__mro__[1:] if not hasattr(kind, name) else ():
        package = members.package_of(base)
        path = histories.get(package) if package != members.package_of(kind) else None
        if (
            path
            and name in history.dropped_members(path)
            and base.__name__ in history.classes_that_dropped(path, name)
        ):
            return package
    return ""


def _absent_names(module: str) -> "Iterator[str]":
    """The last word of `np.int` and the like."""
    own = module.partition(".")[0]
    for alias, thing in list(vars(sys.modules[module]).items()):
        if values.is_module(thing) and values.name_of(thing).partition(".")[0] != own:
            for chain in set(re.findall(r"%s\.([\w.]*\w)" % re.escape(alias), _text(module))):
                holder = thing
                for word in chain.split("."):
                    if values.is_module(holder):
                        names = object.__getattribute__(holder, "__dict__")
                        holder = names.get(word)
                        if word not in names:
                            yield word
