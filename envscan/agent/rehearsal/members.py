"""Whether a real module or class lacks a name for good, or something may yet put it there."""

import os
import re
import sys
import types
from functools import lru_cache

from envscan.agent.failures import descendants
from envscan.agent.rehearsal.values import is_module
from envscan.agent.replay import may_spell

MYPY = False
if MYPY:
    from collections.abc import Iterator
    from typing import Any

_DYNAMIC = frozenset(("setattr", "__dict__", "__setattr__", "vars", "add_module", "register_module"))
_ADDS_A_CHILD = frozenset(("setattr", "add_module", "register_module"))
_LOOKS_INSIDE = frozenset(("__dict__", "vars", "__getattribute__", "hasattr"))
# A function that gives its module whatever name it is passed, as deap.creator.create does.
_ADDS_GLOBALS = re.compile(
    r"(?m)^def (?!_)\w+\((\w+)\b.*\n(?:(?:[ \t].*)?\n)*?[ \t]+globals\(\)\[\1\] *=[^=]"
)
_texts: "dict[str, str]" = {}


def text_of(path: str) -> str:
    if path not in _texts:
        try:
            with open(path, encoding="utf-8", errors="replace") as file:
                _texts[path] = file.read()
        except OSError:
            _texts[path] = ""
    return _texts[path]


def is_standard(module: str) -> bool:
    file = getattr(sys.modules.get(module.partition(".")[0]), "__file__", None) or ""
    is_built_in = module in sys.builtin_module_names
    return is_built_in or (file.startswith(os.path.dirname(os.__file__)) and "-packages" not in file)


def loaded(name: str) -> "Any":
    """The class of that dotted name, if its module has been imported."""
    module, _, last = name.rpartition(".")
    return getattr(sys.modules.get(module), "__dict__", {}).get(last)


def is_redefined(kind: type, name: str) -> bool:
    """By a subclass that has been imported, or by what one mixes in."""
    below = [base for each in descendants(kind) for base in each.__mro__ if base not in kind.__mro__]
    return any(name in vars(each) or "__getattr__" in vars(each) for each in below)


def own_members(kind: type) -> "Any":
    """A metaclass may answer anything."""
    return vars(type)["__dict__"].__get__(kind)


def package_of(kind: type) -> str:
    try:
        return str(vars(type)["__module__"].__get__(kind)).partition(".")[0]
    except AttributeError:
        return ""


def classes_with(name: str) -> "list[type]":
    """Of those that have been loaded."""
    return _classes_by_member(len(sys.modules)).get(name, [])


def homes_of(name: str) -> "set[str]":
    return set(map(package_of, classes_with(name)))


@lru_cache(1)
def _classes_by_member(_: int) -> "dict[str, list[type]]":
    """Made again after an import."""
    found: "dict[str, list[type]]" = {}
    for kind in {id(each): each for each in descendants(object)}.values():
        for name in own_members(kind):
            found.setdefault(name, []).append(kind)
    return found


def is_set_anywhere(name: str) -> bool:
    """By a loaded module: in itself, or on an object."""
    modules = filter(is_module, list(sys.modules.values()))
    if any(name in object.__getattribute__(each, "__dict__") for each in modules):
        return True
    texts = (text_of(path) for _, path in loaded_sources() if may_spell(path, name))
    return any(re.search(r"\.%s *=[^=]" % name, text) for text in texts if name in text)


def makes_names(kind: type, name: str, is_called: bool, plain: "list[Any]") -> bool:
    """Whether its objects may have an attribute that no source spells. Few of those are methods.

    The classes that are `plain` only hand out, through their __getattr__, what was set.
    """
    fields = getattr(getattr(kind, "DESCRIPTOR", None), "fields_by_name", ())  # of a protobuf message
    if name in fields:
        return True
    for each in [each for each in kind.__mro__[:-1] if each not in plain]:
        members = vars(each)
        has_own_lookup = isinstance(members.get("__getattribute__"), types.FunctionType)
        holds_only_data = (
            is_called and hasattr(kind, "__array__") and "getattr" not in _words(members.get("__getattr__"))
        )
        if "__getattr__" in members and not (holds_only_data or complaint(kind, name)):
            return True
        methods = [members.get("__init__"), members.get("__new__")] if is_called else members.values()
        if (
            has_own_lookup
            or "proxy" in each.__name__.lower()
            or any(_DYNAMIC & _words(one) for one in methods)
        ):
            return True
        if is_called and any(base in plain for base in kind.__mro__) and _adds_children(kind, each):
            return True
    is_compiled = not isinstance(_past_wrapper(kind.__init__), types.FunctionType)  # type: ignore[misc]
    return (
        (is_compiled or any(each in plain for each in kind.__mro__))
        and bool(kind.__dictoffset__)
        and not is_called
    )


def _adds_children(kind: type, base: type) -> bool:
    """By name, in a method that its constructor calls or as a dict does. A child can be called."""
    names = _words(vars(base).get("__init__")) | {"__setitem__"}
    methods = (vars(each).get(name) for each in kind.__mro__ for name in names - {"__init__"})
    return any(_ADDS_A_CHILD & _words(each) for each in methods)


def _past_wrapper(method: "Any") -> "Any":
    """A decorator that is compiled may stand before Python's code."""
    is_a_function = isinstance(method, types.FunctionType) or type(method).__name__.startswith("cython_f")
    return getattr(method, "__wrapped__", method) if is_a_function else method


def _words(function: "Any") -> "set[str]":
    functions = (each for each in (function, _past_wrapper(function)) if type(each) is types.FunctionType)
    return {word for each in functions for word in each.__code__.co_names}


def complaint(kind: type, name: str) -> "AttributeError | None":
    """What its __getattr__ raises for that name, if it does so without a look at what the object holds."""
    asked = []

    def watch(frame: "Any", event: str, _: "Any") -> None:
        if event == "call":
            code = frame.f_code
            is_another = code.co_name == "__getattr__" and frame.f_locals.get(code.co_varnames[1]) != name
            looks_inside = code.co_name == "__getattr__" and _LOOKS_INSIDE.intersection(code.co_names)
            asked.append(is_another or looks_inside)

    try:
        thing: "Any" = object.__new__(kind)
        sys.setprofile(watch)
        getattr(thing, name)
    except AttributeError as error:
        is_container = hasattr(kind, "keys")
        return error if name in str(error) and asked and not any(asked) and not is_container else None
    except Exception:
        pass
    finally:
        sys.setprofile(None)
    return None


def may_be_given(holder: "Any", name: str, own_texts: "list[str]") -> bool:
    """Whether the job, or a package that it has imported, sets that attribute anywhere."""
    word = re.escape(name)
    assigned = r"\.%s\b(?:(?:, *[\w.]+)*\)? *(?::[^=\n]+)?=(?!=))" % word
    by_name = r"setattr\([^,\n]+, *['\"]%s['\"]" % word
    not_itself = "(?<!self)" if is_module(holder) else ""
    if any(re.search(not_itself + assigned + "|" + by_name, text) for text in own_texts if name in text):
        return True
    if is_patched_in(own_texts, name):
        return True
    adds_children = any(
        re.search(r"\.(?:add_module\(|register_module\(|_modules\b)", text) for text in own_texts
    )
    if adds_children and not is_module(holder) and hasattr(holder, "add_module"):
        return True
    if is_module(holder) and _ADDS_GLOBALS.search(text_of(vars(holder).get("__file__") or "")):
        return True
    kinds = [holder] if is_module(holder) else list(holder.__mro__[:-1])
    if not is_module(holder) and any(name in _declared(each) for each in kinds):
        return True
    homes = {each.__name__ if is_module(holder) else each.__module__ for each in kinds}
    called = "|".join(re.escape(each.__name__.rpartition(".")[2]) for each in kinds) or "object"
    from_afar = re.compile(
        r"\b(?:%s)%s|setattr\([\w.]*\b(?:%s), *['\"]%s['\"]" % (called, assigned, called, word)
    )
    at_home = re.compile(r"%s|%s|global [\w, ]*\b%s\b" % (assigned, by_name, word))
    in_package = re.compile(r"(?<!self)%s|%s" % (assigned, by_name))
    tops = {each.partition(".")[0] for each in homes}
    # Each begins with a fixed text, and so is sought many times faster than the patterns above.
    signs = [re.compile(each).search for each in (assigned, by_name, r"global [\w, ]*%s" % word)]
    for module, path in loaded_sources():
        text = text_of(path) if may_spell(path, name) else ""
        if name in text and any(sign(text) for sign in signs):
            is_near = module.partition(".")[0] in tops and not is_module(holder)
            if (at_home if module in homes else in_package if is_near else from_afar).search(text):
                return True
    return False


def is_patched_in(own_texts: "list[str]", name: str) -> bool:
    """With unittest.mock, through an object's dict, or by a package's means of registering a name."""
    mocked = r"\bpatch(?:\.object)?\(\s*[\w.,'\" ]*['\".]{0}['\"]"
    entered = r"(?:__dict__|vars\([\w.]+\))(?:\[['\"]{0}['\"]\] *=[^=]|\.(?:update|setdefault)\(.*\b{0}\b)"
    registered = r"\bregister\w*\(\s*(?:name ?= ?)?['\"]{0}['\"]"
    pattern = "|".join((mocked, entered, registered)).format(re.escape(name))
    return any(re.search(pattern, text) for text in own_texts if name in text)


def _declared(kind: type) -> "Any":
    """The fields that it annotates, as a dataclass does."""
    try:
        return getattr(kind, "__annotations__", ())
    except Exception:  # from Python 3.14, asking evaluates them
        return getattr(kind, "__dataclass_fields__", ())


def loaded_sources(package: str = "") -> "Iterator[tuple[str, str]]":
    """The modules and their files: all, or one package's."""
    for name, module in list(sys.modules.items()):
        if package and name.partition(".")[0] != package:
            continue
        path = object.__getattribute__(module, "__dict__").get("__file__") if is_module(module) else None
        if isinstance(path, str) and path.endswith(".py"):
            yield name, path
