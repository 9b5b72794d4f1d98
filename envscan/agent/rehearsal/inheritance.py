"""A class of the job's against its installed bases: what they demand of it, and how they call it."""

import types

from envscan.agent import failures
from envscan.agent.rehearsal import bodies, members, signatures, syntax, values
from envscan.agent.rehearsal.plain_calls import PlainCalls
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Class, Function, Instance, Real, Value

MYPY = False
if MYPY:
    from typing import Any


class Inheritance(PlainCalls):
    def lacks_an_abstract_method(self, kind: Class) -> bool:
        kinds = values.lineage(kind)
        for base in values.real_classes(kind) if UNKNOWN not in kinds else ():
            for name in sorted(getattr(base, "__abstractmethods__", ())):
                homes = (each.members if isinstance(each, Class) else vars(each.thing) for each in kinds)
                member = next(each[name] for each in homes if name in each)
                if getattr(member, "__isabstractmethod__", False) is True:
                    said = "Can't instantiate a subclass of %s without the abstract method %s"
                    self._base_refuses(base, TypeError(said % (base.__name__, name)))
                    return True
        return False

    def check_inherited(self, callee: Real, arguments: Arguments) -> None:
        """A call of an installed method, which may no longer do what it did."""
        made = arguments.first()
        if not (isinstance(made, Instance) and made.known_by == "constructor"):
            return
        if callee.thing is object.__init__ and arguments.values()[1:]:
            self._check_plain_base(made)
        elif type(callee.thing) is types.FunctionType and isinstance(made.kind, Class):
            self._check_placeholder(callee.thing, made, made.kind.title)

    def _check_plain_base(self, made: Instance) -> None:
        """`super().__init__(data)`, where another package's base class no longer has a constructor."""
        for base in filter(self.concerns_the_job, installed_classes(made.kind)[-1:]):
            error = TypeError("object.__init__() takes exactly one argument")
            self._base_refuses(base, error, lacks="arguments", owner=base.__name__)

    def _check_placeholder(self, method: "Any", made: Instance, title: str) -> None:
        """The base leaves the method to its subclasses, and the job's has it under an earlier name."""
        name = method.__name__
        base = next((each for each in self.exact_bases(made) if vars(each).get(name) is method), None)
        is_left = base and self.is_certain and bodies.only_raises(method, "NotImplementedError")
        if base and is_left and not members.is_standard(base.__module__):
            may_be_made = any("setattr" in text for text in self.own_texts) or _is_decorated(made.kind)
            if not (may_be_made or members.may_be_given(base, name, self.own_texts)):
                said = "%s leaves %s to its subclass %s" % (base.__name__, name, title)
                self._base_refuses(base, NotImplementedError(said))

    def _base_refuses(self, base: type, error: BaseException, **more: str) -> None:
        facts = dict(failures.describe(error), holder=base.__module__, **more)
        self.fail("call", values.name_of(base), error, facts)

    def refuses_its_base(self, method: Function, arguments: Arguments) -> bool:
        """Whether a package is sure to call a method of the job's with arguments that it does not take."""
        home = method.home
        if self.in_own_code or not (self.is_sure and isinstance(home, Class) and method.scope.source.is_own):
            return False
        name, made = getattr(method.node, "name", ""), arguments.first()
        is_inherited = any(name in vars(each) for each in self.exact_bases(made)[:-1])
        if not is_inherited or home.members.get(name) is not method or _is_decorated(home):
            return False
        hollow = syntax.hollow(home.title, method.node, "None")
        misfit = signatures.misfit(hollow, [], arguments)
        if misfit:
            facts = dict(failures.describe(TypeError()), **misfit)
            facts.update(lacks="override", holder=self.frame.scope.source.module, offered=[])
            self.fail("call", self.called, TypeError(), dict(facts, owner=hollow.__qualname__))
        return bool(misfit)


def installed_classes(kind: Value) -> "list[Any]":
    """Those of its lineage."""
    return [each for each in values.real_classes(kind) if not members.is_standard(each.__module__)]


def _is_decorated(kind: Value) -> bool:
    """A class's decorator may give it other methods."""
    return any(each.is_decorated for each in values.lineage(kind) if isinstance(each, Class))
