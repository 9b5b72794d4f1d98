"""What a call comes to, by the kind of thing that is called."""

import functools
import linecache
import re
import types

from envscan.agent import failures
from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import bodies, members, signatures, values
from envscan.agent.rehearsal.files import Files
from envscan.agent.rehearsal.inheritance import installed_classes
from envscan.agent.rehearsal.state import Call, Frame, matches
from envscan.agent.rehearsal.values import (
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Decorated,
    Function,
    Instance,
    Real,
    Value,
)

MYPY = False
if MYPY:
    from typing import Any

_MOST_CALLS = 20000


class Calls(Files):
    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self.call_node: "Any" = None  # the call that is being made
        self._registered: "dict[str, tuple[Function, str]]" = {}  # by name, each with what may call it
        self._made: "dict[Class, Instance]" = {}  # an object of each of the job's classes

    def call(self, callee: Value, arguments: Arguments) -> Value:
        node, self.call_node = self.call_node, None
        name = callee.name
        if isinstance(callee, values.Partial):
            self.call_node = node
            return self.call(callee.function, callee.completed(arguments))
        if isinstance(callee, Bound):
            if callee.function.text and values.is_constant(callee.receiver):
                return self.call_on_constant(callee.receiver.thing, callee.function.text, arguments)
            if callee.function.text:
                return self.call_on_data(callee.receiver, callee.function.text, arguments)
            arguments, callee = arguments.after(callee.receiver), callee.function
        if isinstance(callee, Function):
            if self.refuses_its_base(callee, arguments):
                return UNKNOWN
            return self.enter_own(callee, arguments, node is not None and node is self.iterated)
        if isinstance(callee, Decorated):
            given = None if arguments.values() or arguments.more_keywords else self.click_arguments(callee)
            if given:
                while isinstance(callee, Decorated):
                    callee = callee.function
                return self.call(callee, given)
            return self._run_callback(callee.function, callee.is_sure, arguments.positional[:1])
        if isinstance(callee, Class):
            return self._construct_own(callee, arguments)
        if isinstance(callee, Instance):
            method = self._member(values.lineage(callee.kind), "__call__", callee)
            names = self._names(method.function, "") if isinstance(method, Bound) else []
            inner = [
                each for pattern, each in self.tables["calls_through"].items() if matches(names, [pattern])
            ]
            return self.call(self.attribute(callee, inner[0]) if inner else method, arguments)
        if isinstance(callee, Real) and callable(callee.thing):
            method = vars(type(callee.thing)).get("__call__")
            if isinstance(method, types.FunctionType) and not values.is_class(callee.thing):
                if bodies.only_raises(method, "ImportError", "ModuleNotFoundError") and self.in_own_code:
                    return self._call_placeholder(callee)
                if not hasattr(callee.thing, "__wrapped__"):
                    arguments, callee = arguments.after(UNKNOWN), Real(method)
            return self._call_real(Real(callee.thing, name), arguments, node)
        self._hand_over([], arguments)
        return UNKNOWN

    def _call_placeholder(self, callee: Real) -> Value:
        """What a package offers in place of something that needs an extra."""
        try:
            self.attempts.run(callee.thing)
        except Failed as failed:
            if not isinstance(failed.error, TypeError):  # it may have wanted arguments
                return self.fail("call", callee.name, failed.error, failed.facts, failed.excuse)
        return self.undecided()

    def _names(self, callee: Value, spelled: str) -> "list[str]":
        """As the job spells it, and as its package does."""
        own = values.name_of(callee.thing) if isinstance(callee, Real) else ""
        return [each for each in (spelled, own) if each]

    def _call_real(self, callee: Real, arguments: Arguments, node: "Any") -> Value:
        names = self._names(callee, callee.name)
        if self.in_own_code and "." in "".join(names[:1]):  # and so no built-in function
            self.note(names, arguments, node)
        if callee.thing is functools.partial and self._is_plain_partial(arguments):
            return values.Partial(arguments.positional.pop(0), arguments)
        found = self.plain_call(callee, names, arguments)
        if found is not None:
            if callee.thing is map:
                self._hand_over(names, Arguments(arguments.positional[:1]))
            return found
        if self.in_own_code:
            self.suspects.clear()
        self.check_strictness(callee, arguments)
        self.check_inherited(callee, arguments)
        self._call_registered(callee, names, arguments)
        if values.is_class(callee.thing):
            found = self._construct(callee, arguments)
        else:
            found = self.enter_installed(callee.thing, callee.name, arguments)
        if isinstance(found, Instance) and matches(names, self.tables["wraps_its_arguments"]):
            found.holds = values.classes_in(arguments.positional) + [None] * arguments.more_positional
        receiver = arguments.first()
        if self.in_own_code and isinstance(receiver, Instance) and _is_a_method(callee.thing):
            receiver.is_changed |= not re.match("fit|predict|transform|score|get_|__", callee.thing.__name__)
        self._hand_over(names, arguments)
        return self.declaration(callee.name, arguments) or self.opened(callee, arguments) or found

    def _call_registered(self, maker: Real, names: "list[str]", given: Arguments) -> None:
        """A function of the job's is called by its name, with keywords that the package adds."""
        function, pattern = self._registered.get(given.first().text, (None, ""))
        inner = signatures.unwrapped(maker.thing)[0] if function and matches(names, [pattern]) else None
        added = bodies.keywords_added(inner) if inner and self.in_own_code else []
        refused = function and bodies.first_refusal(function, added)
        if refused:
            error = TypeError("%s() got an unexpected keyword argument '%s'" % refused)
            facts = dict(failures.describe(error), lacks="override", holder=inner.__module__)
            self.fail("call", maker.name, error, dict(facts, owner=refused[0], name=refused[1]))

    def _is_plain_partial(self, arguments: Arguments) -> bool:
        """Nothing in it can change, or be called, before the partial is."""
        is_installed = self.in_own_code and isinstance(arguments.first(), Real)
        are_plain = all(values.is_unknown(each) or isinstance(each, Real) for each in arguments.values())
        return is_installed and are_plain and not arguments.more_positional

    def note(self, names: "list[str]", arguments: Arguments, node: "Any") -> None:
        self.called = "".join(names[:1])
        self.may_supply |= matches(names, self.tables["may_supply_modules"])
        self.may_make_files |= matches(names, self.tables["may_make_files"])
        self.may_set_variables |= matches(names, self.tables["sets_variables"])
        receiver = arguments.first()
        if isinstance(receiver, Instance) and names and names[-1].count(".") > 1:  # by each class that has it
            kinds = list(map(values.name_of, values.real_classes(receiver.kind)))
            if names[-1].rpartition(".")[0] in kinds:
                names = names + ["%s.%s" % (each, names[-1].rpartition(".")[2]) for each in kinds]
        if len(self.calls) < _MOST_CALLS and not self.silence:
            texts = [
                repr(each.thing)
                for each in arguments.values()
                if isinstance(each, Real) and values.is_constant(each)
            ]
            texts += [each.name for each in arguments.values()]
            last = getattr(node, "end_lineno", None) or self.frame.line
            lines = linecache.getlines(self.frame.scope.source.path)[self.frame.line - 1 : last]
            survives = [kind.__name__ for each in self.handlers if not each.gives_up for kind in each.kinds]
            text = "".join(lines) + " ".join(texts)
            self.calls.append(Call(names, self.site(), self.is_sure, text, survives))
            objects = (each for each in arguments.values() if isinstance(each, Instance))
            self.calls[-1].given = [each.kind.thing for each in objects if isinstance(each.kind, Real)]
            if isinstance(receiver, Instance) and not receiver.is_changed:
                self.calls[-1].held = receiver.holds
            self.note_file(self.calls[-1], arguments, node)

    def _construct(self, kind: Real, arguments: Arguments) -> Value:
        maker, metaclass = kind.thing.__new__, type(kind.thing)
        if isinstance(metaclass.__call__, types.FunctionType) or (metaclass is type and kind.thing is type):
            self.enter_installed(metaclass.__call__, kind.name, arguments.after(kind))
            return self._may_construct(kind, arguments)
        if isinstance(maker, types.FunctionType) and not members.is_standard(maker.__module__ or ""):
            self.enter_installed(maker, kind.name, arguments.after(kind))
            return self._may_construct(kind, arguments)
        if values.name_of(kind.thing) == "argparse.Namespace":
            return values.Namespace({})
        made = Instance(kind)
        made.holds = values.classes_in(arguments.values())
        made.options = {
            name: each.thing for name, each in arguments.keywords.items() if values.is_constant(each)
        }
        self._initialise(made, arguments)
        return UNKNOWN if members.is_standard(kind.thing.__module__) else made

    def _may_construct(self, kind: Real, arguments: Arguments) -> Value:
        """A metaclass or a `__new__` may make an object of any class."""
        function = signatures.unwrapped(kind.thing.__init__)[0]
        if function:
            self.guess(function, arguments.after(Instance(kind)))
        return UNKNOWN

    def _construct_own(self, kind: Class, arguments: Arguments) -> Value:
        has_own_maker = any("__new__" in getattr(each, "members", ()) for each in values.lineage(kind))
        if has_own_maker or self.lacks_an_abstract_method(kind):
            return UNKNOWN
        made = Instance(kind)
        self._initialise(made, arguments)
        if not self.silence:
            self._made.setdefault(kind, made)
        return made

    def visit_hooks(self) -> None:
        """A package may call any method of the job's that belongs to a subclass of one of its own.

        An object that can be called, such as a transform, was made for that.
        """
        for kind, made in list(self._made.items()):
            has_hooks = bool(installed_classes(kind))
            for name, member in list(kind.members.items()):
                may_be_called = has_hooks or name == "__call__"
                if (
                    may_be_called
                    and isinstance(member, Function)
                    and not (self.has_entered(member) or member.kind)
                ):
                    self.frames.append(Frame(member.scope, is_sure=False))
                    self.call(self.attribute(made, name), Arguments(is_open=True))
                    self.frames.pop()

    def _initialise(self, made: Instance, arguments: Arguments) -> None:
        method = self.attribute(made, "__init__")
        if isinstance(method, Bound) and isinstance(method.function, Real):
            if isinstance(made.kind, Class) and self.in_own_code:
                self.note(self._names(method.function, ""), arguments.after(made), None)
            self.enter_installed(method.function.thing, made.name, arguments.after(made))
        else:
            self.call(method, arguments)
        after = self._member(values.lineage(made.kind), "__post_init__", made)
        if isinstance(after, Bound):  # a dataclass's own __init__ has no source
            self.call(after, Arguments(is_open=True))

    def _hand_over(self, names: "list[str]", arguments: Arguments) -> None:
        """The job gives a function or an object of its own to code that was not followed to the end."""
        methods = [
            method
            for pattern, each in self.tables["runs"].items()
            if matches(names, [pattern])
            for method in each
        ]
        for each in arguments.values() if self.in_own_code else ():
            values.escape(each)
            if isinstance(each, values.Namespace) and not matches(names, self.tables["only_reads"]):
                each.options = {}
            if isinstance(getattr(each, "function", each), (Function, Decorated)):
                self._run_callback(each, "__call__" in methods, [])
            elif isinstance(each, Instance) and isinstance(each.kind, Class):
                for method in methods:
                    found = self._member(values.lineage(each.kind), method, each)
                    if isinstance(getattr(found, "function", None), (Function, Decorated)):
                        self._run_callback(found, True, [])

    def _run_callback(self, function: Value, is_sure: bool, first: "list[Value]") -> Value:
        arguments = Arguments(
            [each for each in first if isinstance(each, Instance) and isinstance(each.kind, Class)], True
        )
        if is_sure:
            return self.call(function, arguments)
        with self.perhaps():
            self.call(function, arguments)
        return UNKNOWN

    def decorate(self, decorator: Value, spelled: str, subject: Value) -> Value:
        """`spelled` is the decorator's dotted name, without the arguments that it may have been given."""
        # What `click.command()` returns is a function too, but going through it would lose the job's.
        is_installed = isinstance(decorator, Function) and not decorator.scope.source.is_own
        if isinstance(decorator, (Function, Class)) and not (is_installed and self.in_own_code):
            return self.call(decorator, Arguments([subject]))
        if isinstance(subject, Class):  # as a dataclass, it may have been given another __init__
            subject.members.setdefault("__init__", UNKNOWN)
            return subject
        for pattern, maker in self.tables["registries"].items():
            if isinstance(subject, Function) and matches([spelled], [pattern]):
                self._registered[subject.node.name] = subject, maker
        kind = "property" if spelled.endswith("cached_property") else spelled
        if kind in ("staticmethod", "classmethod", "property"):
            if isinstance(subject, (Function, Decorated)):
                subject.kind = kind
            return subject
        if re.search(r"\.(wraps|abstractmethod|contextmanager)$", spelled):
            return subject
        return Decorated(subject, matches([spelled], self.tables["plain_decorators"]), decorator)


def _is_a_method(thing: "Any") -> bool:
    return isinstance(thing, types.FunctionType) and "." in thing.__qualname__
