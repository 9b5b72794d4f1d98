"""Objects that a package has made and whose class is not plain: which members they cannot have."""

import os
import re
import sys
from functools import lru_cache
from importlib.machinery import PathFinder

from envscan.agent import failures
from envscan.agent.rehearsal import bodies, history, members, signatures, values
from envscan.agent.rehearsal.calls import Calls
from envscan.agent.rehearsal.state import matches
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Bound, Class, Instance, Product, Real, Value

_BY_NAME = re.compile("[gs]etattr|__dict__|register|alias|deprecat|delegate|namedtuple")
_SAME_ITEMS = ("flat", "flatten", "ravel", "reshape", "T")
COMPOUND = re.compile("[a-z][_A-Z]")


class Products(Calls):
    def result_of(self, callee: Value, arguments: Arguments) -> Value:
        """For a call that has told nothing of its result."""
        function = callee.function if isinstance(callee, Bound) else callee
        names = [callee.name, values.name_of(function.thing)]
        if matches(names, self.tables["makes_anything"]) or "trust_remote_code" in arguments.keywords:
            return UNKNOWN
        if not isinstance(function, Real) or values.is_constant(function):
            return self.item_of(function)
        kinds = signatures.alternatives(function.thing)
        if not all(isinstance(self.instance_of(each, "annotation"), Instance) for each in kinds):
            kinds = ()
        return self._product(signatures.home_of(function.thing) or callee.name, kinds)

    def item_of(self, holder: Value) -> Value:
        return holder if _is_nested(holder) else self.part_of(holder)

    def returned_by(self, holder: Value, method: str) -> "Value | None":
        """A method that Python calls on the job's object, if its source names each class that it returns."""
        kind = holder.kind.thing if isinstance(holder, Instance) and self.in_own_code else object
        known_by = getattr(holder, "known_by", "")
        if not values.is_class(kind) or known_by not in ("constructor", "result") or kind in self.patched:
            return None
        kinds = bodies.classes_returned(kind, method, known_by == "constructor")
        made = [self.instance_of(each, "result") for each in kinds]
        if not kinds or UNKNOWN in made:
            return None
        return made[0] if len(kinds) == 1 else values.product(members.package_of(kinds[0]), kinds)

    def unnested(self, holder: Value, name: str) -> Value:
        """An array of objects, or one of them: only the one has a member that no array has."""
        if (
            isinstance(holder, Product)
            and holder.is_nested
            and not hasattr(members.loaded("numpy.ndarray"), name)
        ):
            return self.instance_of(holder.kinds[0], "table")
        return holder

    def part_of(self, holder: Value) -> Value:
        """One of its attributes or items."""
        if isinstance(holder, Product):
            return self._product(holder.package)
        is_installed = isinstance(holder, Instance) and isinstance(holder.kind, Real)
        return self._product(_package_of(holder)) if is_installed else UNKNOWN

    def _product(self, module: str, kinds: "tuple[type, ...]" = ()) -> Value:
        package = module.partition(".")[0]
        if not (self.in_own_code or self.has_leads()):
            return UNKNOWN
        is_telling = kinds or package in self.attempts.order["histories"] or self.leads_of(package).methods
        return values.product(package, kinds) if is_telling else UNKNOWN

    def own_attribute(self, holder: Value, name: str, is_called: bool) -> Value:
        """As the job itself reads it."""
        if _is_nested(holder) and name in _SAME_ITEMS:
            return holder
        if isinstance(holder, Product) and not holder.is_nested:
            able = [kind for kind in holder.kinds if self._may_have(kind, name, is_called)]
            if holder.kinds and not (able or is_called):
                self.lacks_member(holder.package, name, True)
                return UNKNOWN
            kinds = able or holder.kinds[:1]  # the only class that may have it; the first, if none may
            holder = self.instance_of(kinds[0], "annotation") if len(kinds) == 1 else holder
        undecided = self.undecided_steps
        found = self.attribute(holder, name, is_called)
        if found is not UNKNOWN or undecided != self.undecided_steps:
            return found
        package = _package_of(holder)
        is_the_jobs = isinstance(getattr(holder, "kind", None), Class)
        may_be_data = not is_called and (is_the_jobs or not COMPOUND.search(name))
        if not may_be_data and self._is_nowhere(package, name):
            self.lacks_member(package, name, is_called)  # a column or a setting may be so called
            return UNKNOWN
        return UNKNOWN if name in self.tables["hold_settings"] else self.part_of(holder)

    def lacks_member(self, package: str, name: str, is_plain: bool) -> None:
        error = AttributeError("the objects of %s have no attribute '%s'" % (package, name))
        facts = dict(failures.describe(error), lacks="member", holder=package, name=name)
        if is_plain:
            self.fail("name", "%s.%s" % (package, name), error, facts)
        else:
            with self.perhaps():
                self.fail("name", "%s.%s" % (package, name), error, facts)

    def _may_have(self, kind: type, name: str, is_called: bool) -> bool:
        return (
            hasattr(kind, name)
            or name.startswith("__")
            or any(each in self.patched for each in kind.__mro__)
            or members.makes_names(kind, name, is_called, [])
            or members.is_redefined(kind, name)
            or members.may_be_given(kind, name, self.own_texts)
        )

    def _is_nowhere(self, package: str, name: str) -> bool:
        """Another release has such a member, and now no class has: loaded, the job's, or the package's."""
        path = self.attempts.order["histories"].get(package)
        if not path or name not in history.changing_members(path) or members.classes_with(name):
            return False
        return not (any(defines(text, name) for text in self.own_texts) or is_in_sources(package, name))


@lru_cache(None)
def is_in_sources(package: str, name: str) -> bool:
    """Whether one of its files, loaded or not, gives a class or an object that member."""
    return any(name in text and defines(text, name) for text in map(members.text_of, _sources(package)))


def defines(text: str, name: str) -> bool:
    in_a_class = r"(?m)^[ \t]+(?:(?:async )?def {0}\b|{0} *[:=])|\.{0}\b[\w., ]*(?::.*)?=[^=]"
    is_by_name = re.search("['\"]%s['\"]" % name, text) and _BY_NAME.search(text)
    return bool(is_by_name or re.search(in_a_class.format(name), text))


def _is_nested(holder: Value) -> bool:
    return isinstance(holder, Product) and holder.is_nested


def _package_of(holder: Value) -> str:
    if isinstance(holder, Product):
        return holder.package
    kinds = values.lineage(holder.kind) if isinstance(holder, Instance) else []
    bases = [failures.module_of(each.thing) for each in kinds if isinstance(each, Real)]
    return "" if UNKNOWN in kinds else "".join(bases[:1]).partition(".")[0]


def _sources(package: str) -> "list[str]":
    """Also of a package that is only imported inside a function, and so not yet."""
    found: "list[str]" = []
    spec = None if package in sys.modules else PathFinder.find_spec(package)
    unloaded = (spec and spec.submodule_search_locations) or ()
    for root in getattr(sys.modules.get(package), "__path__", unloaded):
        for folder, inner, files in os.walk(root):
            inner[:] = [each for each in inner if each not in ("tests", "__pycache__")]
            found += [os.path.join(folder, each) for each in files if each.endswith((".py", ".pyi"))]
    return found
