"""In an installed package: members that its neighbours have dropped, on objects whose class is not known."""

import re
import sys

from envscan.agent import failures
from envscan.agent.rehearsal import history, leads, members, signatures, values
from envscan.agent.rehearsal.products import COMPOUND, Products, defines, is_in_sources
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Function, Instance, Product, Real, Value

MYPY = False
if MYPY:
    from typing import Any


class Stale(Products):
    def installed_attribute(self, holder: Value, name: str, keywords: "list[str] | None") -> Value:
        """`keywords` are those with which it is called; None if it is only read."""
        undecided, is_called = self.undecided_steps, keywords is not None
        found = self.attribute(holder, name, is_called)
        if found is not UNKNOWN or undecided != self.undecided_steps:
            return found
        is_an_object = values.is_unknown(holder) or isinstance(holder, (Instance, values.Super))
        if is_an_object and not self.silence and self.has_leads():
            stale = self.leads_of(self.package()).stale.get(self.frame.scope.source.module, ())
            if name in stale and not (self._is_commonplace(name) or self._is_defined_by_asker(name)):
                self.suspect(name, AttributeError())
            if is_called or COMPOUND.search(name):
                self._check_member(getattr(holder, "receiver", holder), name, keywords)
        return self.part_of(holder)

    def _is_commonplace(self, name: str) -> bool:
        """Everyday data has it, or an estimator gains it when it is fitted."""
        return name.endswith("_") or any(hasattr(each, name) for each in self.sampled())

    def _is_defined_by_asker(self, name: str) -> bool:
        """By the package that is being gone through, or by the job."""
        texts = self.own_texts + [members.text_of(path) for _, path in members.loaded_sources(self.package())]
        return any(name in text and defines(text, name) for text in texts)

    def _check_member(self, holder: Value, name: str, keywords: "list[str] | None") -> None:
        source, histories = self.frame.scope.source, self.attempts.order["histories"]
        asker, makers = source.module.partition(".")[0], _makers(holder)
        near = makers | leads.neighbours(source.module)
        droppers = [
            each for each in near if each in histories and name in history.dropped_members(histories[each])
        ]
        if not droppers or re.search("['\"]%s['\"]" % name, source.text):  # it asks for it somewhere
            return
        if keywords is not None and self._is_no_longer_inherited(holder, name):
            return
        kinds = members.classes_with(name)
        able = {members.package_of(each) for each in kinds if _may_take(each, name, keywords or [])}
        if any(each in near or each == asker or members.is_standard(each) for each in able):
            return
        if self._is_defined_by_asker(name):
            return
        package = min(droppers, key=lambda each: (each not in makers, each))
        is_refused = any(members.package_of(each) == package for each in kinds)  # for its keywords
        if not is_refused and any(is_in_sources(each, name) for each in near if each in histories):
            return
        if keywords is None and (package not in makers or _may_be_data(package, histories[package], name)):
            is_plain = False
        elif package not in makers:  # it may be any other package's object, or a module
            is_unread = any(each not in sys.modules and self.is_installed(each) for each in sorted(near))
            is_plain = not (kinds or is_unread or members.is_set_anywhere(name))
        else:
            is_plain = isinstance(holder, Product) or not (able or _may_make(holder, name))
        self.lacks_member(package, name, is_plain)

    def _is_no_longer_inherited(self, holder: Value, name: str) -> bool:
        """It fails where the object's own base class has dropped the method, whichever others have one."""
        kind: "Any" = holder.kind.thing if isinstance(holder, Instance) else None
        package = (
            leads.has_lost(kind, name, self.attempts.order["histories"]) if values.is_class(kind) else ""
        )
        if not package or _may_make(holder, name) or members.is_redefined(kind, name):
            return False
        if self._is_defined_by_asker(name) or members.may_be_given(kind, name, self.own_texts):
            return False
        self.lacks_member(package, name, True)
        return True

    def index(self, holder: Value, node: "Any") -> None:
        """The job takes an item of what a package has made."""
        for package in sorted(_makers(holder)) if self.in_own_code else ():
            self.note([package + ".__getitem__"], Arguments([holder]), node)
            self.explore(
                holder if isinstance(holder, Product) else UNKNOWN, "__getitem__", Arguments([UNKNOWN])
            )

    def explore(self, callee: Value, method: str, arguments: Arguments) -> None:
        """After a call: what else of a package's it may have run, if that may come to something stale."""
        if self.silence:
            return
        receiver = getattr(callee, "receiver", callee)
        is_inexact = isinstance(receiver, Instance) and receiver.known_by != "constructor"
        base = receiver.kind.thing if isinstance(receiver, Instance) else object
        if values.is_unknown(callee) or (is_inexact and values.is_class(base)):
            for package in sorted((_makers(receiver) | {self.package()}) - {""}):
                for kind, function in self.leads_of(package).methods.get(method, ()):
                    if base in kind.__mro__[1:]:
                        self.guess(function, arguments.after(Instance(Real(kind), "result")))
        for each in arguments.values() if not self.in_own_code and self.has_leads() else ():
            function = getattr(each, "function", each)
            if isinstance(function, Function) or self.is_a_lead(signatures.unwrapped(function.thing)[0]):
                with self.perhaps():
                    self.call(each, Arguments(is_open=True))


def _makers(holder: Value) -> "set[str]":
    """The packages that its class is known to come from."""
    if isinstance(holder, Product):
        return {holder.package}
    kinds = values.real_classes(holder.kind) if isinstance(holder, Instance) else []
    return {failures.module_of(each).partition(".")[0] for each in kinds} - {""}


def _may_make(holder: Value, name: str) -> bool:
    """Whether an object may get that member in a way that no class shows."""
    if not isinstance(holder, Instance) or holder.known_by == "patched":
        return True
    return not isinstance(holder.kind, Real) or members.makes_names(holder.kind.thing, name, True, [])


def _may_be_data(package: str, path: str, name: str) -> bool:
    """A column or a setting may be so called, if a class that had it hands out such things."""
    names = history.classes_that_dropped(path, name)
    kinds = [
        each
        for each in failures.descendants(object)
        if members.package_of(each) == package and each.__name__ in names
    ]
    return not kinds or any(
        hasattr(each, "__getattr__") or members.makes_names(each, name, True, []) for each in kinds
    )


def _may_take(kind: type, name: str, keywords: "list[str]") -> bool:
    method: "Any" = members.own_members(kind)[name]
    function, wrappers = signatures.unwrapped(method)
    if function:
        given = Arguments(is_open=True)
        given.keywords = dict.fromkeys(keywords, UNKNOWN)
        return not signatures.misfit(function, wrappers, given)
    if type(method).__name__ != "method_descriptor":
        return True
    said = "%s %s" % (method.__text_signature__, method.__doc__)
    return "**" in said or all(each in said for each in keywords)
