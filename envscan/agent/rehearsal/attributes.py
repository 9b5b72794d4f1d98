"""Names and attributes: what they stand for, asked of the real objects."""

import builtins
import importlib
import importlib.util
import os
import re
import sys
import traceback
import types
import warnings
from functools import lru_cache

from envscan.agent import failures
from envscan.agent.attempts import Failed
from envscan.agent.rehearsal import members, values
from envscan.agent.rehearsal.importing import Importing
from envscan.agent.rehearsal.members import loaded
from envscan.agent.rehearsal.values import (
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Decorated,
    Function,
    Instance,
    Module,
    Real,
    Scope,
    Super,
    Value,
)

MYPY = False
if MYPY:
    from typing import Any

_ABSENT = Value()
_SETTLED = re.compile(r"version|^(platform|name|sep|pardir|curdir|maxsize)$|^_*[A-Z][A-Z0-9_]+$")


class Attributes(Importing):
    def look_up(self, name: str) -> Value:
        scope: "Scope | None" = self.frame.scope
        while scope:
            if name in scope.names:
                value = scope.names[name]
                return UNKNOWN if not scope.parent and self._may_change(scope, name, value) else value
            if name in scope.real:
                value = values.real(scope.real[name], values.name_of(scope.real[name]))
                is_the_machines = values.is_constant(value) and self.is_about_gpus(name)
                return UNKNOWN if is_the_machines or self._may_change(scope, name, value) else value
            scope = scope.parent
        return Real(vars(builtins)[name], name) if name in vars(builtins) else UNKNOWN

    def bind(self, name: str, value: Value) -> None:
        scope = self.frame.scope
        if name in scope.shared:
            while scope.parent and (scope is self.frame.scope or name not in scope.names):
                scope = scope.parent
            value = _lasting(value if self.is_sure else values.merged(scope.names.get(name), value))
        self.rebindings += name in scope.names and (not scope.parent or scope is not self.frame.scope)
        scope.names[name] = value

    def is_about_gpus(self, word: str) -> bool:
        """A proof sees no GPU, and the job may."""
        return bool(re.search(self.tables["about_gpus"], word))

    def _may_change(self, scope: Scope, name: str, value: Value) -> bool:
        if isinstance(value, (values.Items, values.Keywords)) and scope is not self.frame.scope:
            is_fixed = isinstance(value, values.Items) and not value.is_list
            return not is_fixed and (not scope.source.is_own or self._changes_of(name) > 0)
        text = scope.source.text if values.is_constant(value) else ""
        return "global " in text and bool(re.search(r"global [\w, ]*\b%s\b" % re.escape(name), text))

    def _changes_of(self, table: str) -> int:
        """In the job's files. One that is not followed could be made at any time."""
        return sum(_changes(table, text) for text in self.own_texts if table in text)

    def attribute(self, holder: Value, name: str, is_called: bool = False) -> Value:
        is_own = isinstance(getattr(holder, "kind", holder), Class)
        if name.startswith("__") and not name.endswith("__") and not is_own:
            return UNKNOWN  # it is mangled
        found: Value
        if isinstance(holder, Module):
            value = holder.scope.names.get(name, UNKNOWN)
            return UNKNOWN if self._may_change(holder.scope, name, value) else value
        if isinstance(holder, Super):
            receiver = holder.receiver
            kinds = values.lineage(receiver.kind if isinstance(receiver, Instance) else holder.home)
            after = [at for at, each in enumerate(kinds) if values.merged(each, holder.home) is not UNKNOWN]
            found = self._member(kinds[after[0] + 1 :], name, receiver) if after else UNKNOWN
        elif isinstance(holder, Instance):
            found = holder.members.get(name) or self._of_instance(holder, name, is_called)
        elif isinstance(holder, Class):
            found = self._member(values.lineage(holder), name, holder)
        elif isinstance(holder, Real):
            found = self._of_real(holder, name)
        else:
            is_data = isinstance(holder, (values.Items, values.Keywords, values.Parser))
            found = Bound(Real(name), holder) if is_data else UNKNOWN
        return UNKNOWN if found is _ABSENT else found

    def imported_from(self, module: Value, home: str, name: str) -> Value:
        """`from home import name`"""
        if isinstance(module, Module):
            is_bound = name in module.scope.names
            return self.attribute(module, name) if is_bound else self.module("%s.%s" % (home, name))
        if not isinstance(module, Real):
            return UNKNOWN
        found: "dict[str, Any]" = {}
        if name not in getattr(module.thing, "__dict__", ()):
            if not self.is_certain and not self.in_own_code:
                return UNKNOWN
            self.attempts.announce(kind="import", subject=home, name=name, site=self.site())
        statement = "from %s import %s" % (home, name)
        if self.attempt("import", "%s.%s" % (home, name), exec, statement, found):
            return UNKNOWN
        for each in sorted(set(found) - {"__builtins__"}) if name == "*" else ():
            self.bind(each, self._settled(found[each], home, each))
        return self._settled(found.get(name), home, name)

    def _settled(self, thing: "Any", holder: str, name: str) -> Value:
        """A constant counts only where its name says that nothing changes it."""
        may_change = values.is_plain(thing) and (not _SETTLED.search(name) or self.is_about_gpus(name))
        if may_change or thing is None or any(thing is each for each in self.replaced):
            return UNKNOWN
        return values.real(thing, "%s.%s" % (holder, name))

    def _of_real(self, holder: Real, name: str) -> Value:
        thing = holder.thing
        if values.is_plain(thing):
            found = getattr(thing, name, None)
            if callable(found):
                return Bound(Real(name), holder)
            return UNKNOWN if found is None else values.result(found)
        if not (values.is_module(thing) or values.is_class(thing)):
            if (
                thing is sys.path
                or thing is os.environ
                or thing is sys.modules
                or holder.name.endswith(".parents")
            ):
                return Bound(Real(name), holder)
            found = self._member(
                values.lineage(Real(type(thing))), name, Instance(Real(type(thing), holder.name))
            )
            return (
                found if isinstance(found, Bound) and name not in getattr(thing, "__dict__", ()) else UNKNOWN
            )
        if name not in vars(thing) and values.is_module(thing):
            if not (self.is_sure or self.in_own_code) and name in dir(thing):
                return UNKNOWN  # it is lazy, and its import would only cost time
            self.attempts.announce(kind="name", subject="%s.%s" % (holder.name, name), site=self.site())
        try:
            found = self.attempts.run(quietly, getattr, thing, name)
        except Failed as failed:
            return self._not_found(holder, name, failed)
        if values.is_class(thing) and values.is_plain(found) and name != "__name__":
            return UNKNOWN
        if isinstance(found, types.MethodType):
            is_on_a_class = values.is_class(found.__self__)
            receiver = (
                Real(found.__self__, holder.name) if is_on_a_class else Instance(Real(type(found.__self__)))
            )
            return Bound(Real(found.__func__), receiver, "%s.%s" % (holder.name, name))
        return Real(found) if name == "__name__" else self._settled(found, holder.name, name)

    def _not_found(self, holder: Real, name: str, failed: Failed) -> Value:
        thing, subject = holder.thing, "%s.%s" % (holder.name, name)
        facts = failed.facts
        is_that_name = isinstance(failed.error, AttributeError) and facts.get("name", name) == name
        if is_that_name:
            if values.is_module(thing) and _has_submodule(thing, name):
                # Any call before this one may have imported it.
                return self.module("%s.%s" % (thing.__name__, name))
            is_patched = any(each is thing for each in self.patched)
            if (
                is_patched
                or not self.concerns_the_job(thing)
                or members.may_be_given(thing, name, self.own_texts)
            ):
                return self.undecided()
            facts = dict(facts, frames=[], **failures.lacking(thing, name))
        return self.fail("name", subject, failed.error, facts, failed.excuse)

    def concerns_the_job(self, thing: "Any") -> bool:
        """A package agrees with itself: inside one, only what it asks of another is in doubt."""
        source = self.frame.scope.source
        return source.is_own or failures.module_of(thing).partition(".")[0] != source.module.partition(".")[0]

    def _of_instance(self, holder: Instance, name: str, is_called: bool) -> Value:
        found = self._member(values.lineage(holder.kind), name, holder)
        if (
            not isinstance(holder.kind, Real)
            or isinstance(found, Bound)
            or not self.concerns_the_job(holder.kind.thing)
        ):
            return found
        kind, subject = holder.kind.thing, "%s.%s" % (holder.name, name)
        sample = self.sample_of(kind)
        if found is not _ABSENT and sample is None:
            return found
        error: BaseException = AttributeError("'%s' object has no attribute '%s'" % (kind.__name__, name))
        if sample is not None:
            try:
                self.attempts.run(quietly, getattr, sample, name)
                return found
            except Failed as failed:
                error = failed.error
            if found is not _ABSENT and not re.search(self.tables["says_gone"], str(error)):
                return found  # it depends on what the object holds
            if not is_called and hasattr(kind, "__getattr__"):
                return UNKNOWN  # it may be a column
        elif members.makes_names(kind, name, is_called, list(map(loaded, self.tables["keep_what_is_set"]))):
            return UNKNOWN
        else:
            error = members.complaint(kind, name) or error
        is_inexact = (
            holder.known_by != "constructor" and found is _ABSENT and members.is_redefined(kind, name)
        )
        is_lookalike = any(hasattr(each, name) for each in self._lookalikes(holder))
        is_patched = holder.known_by == "patched" or any(each in self.patched for each in kind.__mro__)
        if is_inexact or is_lookalike or is_patched or members.may_be_given(kind, name, self.own_texts):
            return self.undecided()
        facts: "dict[str, Any]" = dict(failures.describe(error), frames=[], **failures.lacking(kind, name))
        return self.fail("name", subject, error, facts)

    def _lookalikes(self, holder: Instance) -> "list[type]":
        """Annotations often say ndarray where a Tensor or a list is given, and a sum may be a number."""
        is_an_array = hasattr(holder.kind.thing, "__array__") and not hasattr(holder.kind.thing, "keys")
        plain: "list[type]" = [list, float, int] if is_an_array else []
        if holder.known_by == "annotation":
            return self.sampled() + plain
        return plain[1:]

    def sampled(self) -> "list[type]":
        """The loaded classes of which a real object can be had."""
        return [kind for kind in map(loaded, self.tables["samples"]) if kind]

    def sample_of(self, kind: type) -> "Any":
        for name, arguments in self.tables["samples"].items():
            if loaded(name) is kind:
                return quietly(kind, *arguments)
        return None

    def _member(self, kinds: "list[Value]", name: str, receiver: Value) -> Value:
        for kind in kinds:
            if isinstance(kind, Class) and name in kind.members:
                return self._bound_own(kind.members[name], receiver)
            if isinstance(kind, Real) and name in vars(kind.thing):
                spelled = "%s.%s" % (receiver.name or values.name_of(kind.thing), name)
                return self._bound_real(vars(kind.thing)[name], receiver, spelled)
            if kind is UNKNOWN:
                return UNKNOWN
        return _ABSENT

    def own_method(self, holder: Value, name: str) -> "Value | None":
        """One that Python calls by itself, such as `__iter__`, if the job has defined it."""
        is_the_jobs = isinstance(holder, Instance) and isinstance(holder.kind, Class)
        method = self.attribute(holder, name) if is_the_jobs else UNKNOWN
        return method if isinstance(getattr(method, "function", None), Function) else None

    def _bound_own(self, member: Value, receiver: Value) -> Value:
        if isinstance(member, Instance):
            return UNKNOWN  # a descriptor or a model's field, which stands for another value
        if not isinstance(member, (Function, Decorated)):
            return _lasting(member)
        kind, is_object = getattr(member, "kind", ""), isinstance(receiver, Instance)
        if kind == "classmethod":
            return Bound(member, receiver.kind if isinstance(receiver, Instance) else receiver)
        if kind == "property":
            return self.call(member, Arguments([receiver])) if is_object else UNKNOWN
        return Bound(member, receiver) if is_object and not kind else member

    def _bound_real(self, member: "Any", receiver: Value, name: str) -> Value:
        kind = type(member)
        if kind is staticmethod:
            return Real(member.__func__, name)
        if kind is classmethod:
            return Bound(
                Real(member.__func__), receiver.kind if isinstance(receiver, Instance) else receiver, name
            )
        if not isinstance(receiver, Instance):
            return UNKNOWN
        if kind is property and member.fget:
            return self.call(Bound(Real(member.fget), receiver, name), Arguments())
        if (
            kind.__name__ == "_AvailableIfDescriptor"
        ):  # scikit-learn's, for a method that only some objects have
            return Bound(Real(member.fn), receiver, name)
        is_method = kind is types.FunctionType or kind.__name__ in ("method_descriptor", "wrapper_descriptor")
        return Bound(Real(member), receiver, name) if is_method else UNKNOWN

    def store(self, holder: Value, name: str, value: Value) -> None:
        """A shim that the job puts into an installed module is really put there."""
        if isinstance(holder, Real) and self.in_own_code and holder.thing is sys and name == "path":
            self.may_supply = True
        elif isinstance(holder, Real) and self.in_own_code and holder.thing is not sys:
            if values.is_module(holder.thing) or values.is_class(holder.thing):
                self._put_shim(holder.thing, name, value)
        elif isinstance(holder, (Instance, Class, Module)):
            if isinstance(holder, Instance) and self.in_own_code:
                holder.is_changed = True
                self._check_setter(holder, name, value)
            names = holder.scope.names if isinstance(holder, Module) else holder.members
            value = value if self.is_sure else values.merged(names.get(name, UNKNOWN), value)
            self.rebindings += name in names
            if self._is_a_fixed_table(name, value):
                names[name] = value
                return
            names[name] = value if self._is_set_once(name, value) else _lasting(value)
        values.escape(value)

    def exact_bases(self, holder: Value) -> "list[type]":
        """The installed classes of an object, down to `object`; none if they may be others, or changed."""
        if not isinstance(holder, Instance) or holder.known_by != "constructor":
            return []
        is_changed = self.has_shims or self.patched or self.replaced
        return (
            [] if is_changed or UNKNOWN in values.lineage(holder.kind) else values.real_classes(holder.kind)
        )

    def _check_setter(self, holder: Instance, name: str, value: Value) -> None:
        """A release may turn an attribute into a property that cannot be set."""
        bases = self.exact_bases(holder)
        home = next((each for each in bases if name in vars(each)), None)
        if not home or type(vars(home)[name]) is not property or vars(home)[name].fset:
            return
        own = [each.members for each in values.lineage(holder.kind) if isinstance(each, Class)]
        setters = [each for each in bases[:-1] if "__setattr__" in vars(each)]
        if members.is_standard(home.__module__) or any(name in each or "__setattr__" in each for each in own):
            return
        # torch's modules keep a module or a parameter elsewhere, and pass all else on.
        is_data = values.is_constant(value) or isinstance(value, (values.Items, values.Keywords))
        if not setters or (is_data and set(setters) <= set(map(loaded, self.tables["keep_what_is_set"]))):
            error = AttributeError("property '%s' of '%s' object has no setter" % (name, home.__name__))
            facts = dict(failures.describe(error), holder=home.__module__)
            self.fail("call", "%s.%s" % (values.name_of(home), name), error, facts)

    def _put_shim(self, holder: "Any", name: str, value: Value) -> None:
        """Later imports still need what is really there, and the job's own may take other arguments."""
        self.has_shims |= not isinstance(value, Real)
        try:
            if isinstance(value, Real) or not hasattr(holder, name):
                setattr(holder, name, shim(value))
            elif isinstance(getattr(holder, name), types.FunctionType):
                setattr(holder, name, _taking_anything(getattr(holder, name)))
            else:
                self.replaced.append(getattr(holder, name))
        except Exception:
            pass

    def _is_a_fixed_table(self, name: str, value: Value) -> bool:
        """A list or a dict that the job keeps in an attribute, and that no other statement touches."""
        if not (self.in_own_code and self.is_sure and isinstance(value, (values.Items, values.Keywords))):
            return False
        is_by_name = any("setattr" in text or "__dict__" in text for text in self.own_texts)
        return not is_by_name and self._changes_of(name) == 1

    def _is_set_once(self, name: str, value: Value) -> bool:
        """An option that an installed class's constructor keeps, and that nothing else in its file sets."""
        if self.in_own_code or not values.is_constant(value) or name.lstrip("_") not in self.frame.options:
            return False
        stores = re.compile(r"\.%s *[-+|*]?=[^=]" % re.escape(name))
        is_the_jobs = any(stores.search(text) or "set_params" in text for text in self.own_texts)
        return not is_the_jobs and len(stores.findall(self.frame.scope.source.text)) == 1


@lru_cache(None)
def _changes(table: str, text: str) -> int:
    change = r"\b{0}\[.*\] *[-+*/|]?=[^=]|\b{0} *[+|]=|\b(?:del|global) .*\b{0}\b|\.{0} *=[^=]"
    method = r"\b{0}(?:\[.*\])?\.(?:update|setdefault|pop|clear|append|extend|insert|remove|add|discard|sort)"
    return len(re.findall((change + "|" + method).format(re.escape(table)), text))


def _lasting(value: Value) -> Value:
    """Whatever is not followed may change an attribute that holds data."""
    return (
        UNKNOWN if values.is_constant(value) or isinstance(value, (values.Items, values.Keywords)) else value
    )


def shim(value: Value) -> "Any":
    return value.thing if isinstance(value, Real) else values.StandIn()


def _taking_anything(function: "Any") -> "Any":
    def replaced(*arguments: "Any", **options: "Any") -> "Any":
        return function(*arguments, **options)

    return replaced


def by_a_shim(error: BaseException) -> str:
    """An excuse, if it was raised under a function in whose place the job has put its own."""
    stand_in = _taking_anything(None).__code__
    frames = (frame for each in failures.chain(error) for frame, _ in traceback.walk_tb(each.__traceback__))
    return "it depends on a shim of the job's" if any(each.f_code is stand_in for each in frames) else ""


def quietly(function: "Any", *arguments: "Any") -> "Any":
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def _has_submodule(module: "Any", name: str) -> bool:
    try:
        return bool(importlib.util.find_spec("%s.%s" % (module.__name__, name)))
    except Exception:
        return False
