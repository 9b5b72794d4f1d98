"""A call of an installed function: whether it takes the arguments, what it needs, and what it returns."""

import ast
import builtins
import inspect
import re
import sys

from envscan.agent import failures
from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import asking, bodies, forms, history, members, signatures, values
from envscan.agent.rehearsal.following import Following, marks_of
from envscan.agent.rehearsal.leads import Leads
from envscan.agent.rehearsal.members import loaded
from envscan.agent.rehearsal.state import matches
from envscan.agent.rehearsal.trying import Trying
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Function, Instance, Real, Scope, Source, Value

MYPY = False
if MYPY:
    from typing import Any

_DEEPEST = 6
_STEPS_IN_A_CALL = 6000  # of one call by the job
# Towards something stale, the walk goes deeper, and also where it is not sure to get.
_DEEPEST_LEAD = 20
_STEPS_ON_LEADS = 60000  # in all
_GUESSES = 2  # visits of one function that is not sure to be called
_DEFERRED = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Installed(Following):
    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self.stand_ins = Trying(attempts)
        self._followed: "set[tuple[Any, ...]]" = set()
        self._asked_for: "list[tuple[Any, str]]" = []
        self._refusals: "dict[tuple[Any, str], dict[str, Any] | None]" = {}
        self._leads: "dict[str, tuple[int, Leads]]" = {}  # with the number of modules at the time
        self._guesses: "dict[Any, int]" = {}
        self._steps_on_leads = 0
        self._lead_began_at: "int | None" = None
        # Of the job's call that is being followed:
        self._began_at = 0
        self._given_keywords: "set[str]" = set()
        self.given_constants: "list[Value]" = []

    def enter_installed(self, callee: "Any", name: str, arguments: Arguments) -> Value:
        """Check the call against the real function, then go through that."""
        function, wrappers = signatures.unwrapped(callee)
        receiver, found = arguments.first(), UNKNOWN
        if self.in_own_code:
            self._began_at, self._given_keywords = self.steps, set(arguments.keywords)
            self.given_constants = list(filter(values.is_constant, arguments.values()))
        if not _may_be_overridden(function or callee, receiver):
            self.checked_calls += self.in_own_code and function is not None
            misfit = function and signatures.misfit(function, wrappers, arguments)
            misfit = misfit or self._asked_misfit(callee, arguments)
            misfit = misfit or (function and self._dropped_keyword(callee, function, arguments))
            if misfit and self._counts(misfit, function or callee, receiver):
                facts = dict(failures.describe(TypeError()), **misfit)
                return self.fail("call", name or misfit["owner"], _like(facts), facts)
            if function and not misfit and self._is_worth_following(function, wrappers):
                found = self._follow(function, wrappers, arguments)
            elif function and not misfit and self._is_worth_exploring(function, receiver):
                found = self._follow_lead(function, wrappers, arguments)
        elif function and getattr(receiver, "known_by", "") == "table":  # seldom a subclass's object
            misfit = self._dropped_keyword(callee, function, arguments)
            if misfit and self._counts(misfit, function, receiver):
                return self.fail("call", name, _like(misfit), dict(failures.describe(TypeError()), **misfit))
        for each in arguments.values():
            values.escape(each)
        if values.is_constant(found) and self.in_own_code:
            return UNKNOWN  # it may rest on what an earlier call would have changed
        listed = self._listed_result([name, values.name_of(function)], arguments)
        if listed:
            return listed
        promised = self._promised(function or callee, name, receiver) if values.is_unknown(found) else found
        return found if promised is UNKNOWN else promised

    def package(self) -> str:
        """The installed one that is being gone through; empty in the job's own code."""
        return "" if self.in_own_code else self.frame.scope.source.module.partition(".")[0]

    def leads_of(self, package: str) -> Leads:
        """They are sought again after an import has loaded more of it."""
        count, leads = self._leads.get(package, (0, None))
        if leads is None or count != len(sys.modules):
            modules = [name for name, _ in members.loaded_sources(package)] if package else []
            if leads is None or leads.modules != modules:
                leads = Leads(package, modules, self.attempts.order["histories"], self._signs())
            self._leads[package] = len(sys.modules), leads
        return leads

    def _signs(self) -> "dict[str, str]":
        return {
            row["call"].rpartition(".")[2]: r"\.%s\(.*\b%s ?= ?%s"
            % (row["call"].rpartition(".")[2], row["keyword"], row["value"])
            for row in self.tables["stricter"]
            if self._strictness(row)
        }

    def _strictness(self, row: "dict[str, Any]") -> "Failed | None":
        """How this release fails on a row of `stricter`, if it does."""
        function = loaded(row.get("call", ""))
        try:
            if function:
                self.attempts.run(lambda: function([0.0], **{row["keyword"]: row["value"]}))
        except Failed as failed:
            return failed
        return None

    def check_strictness(self, callee: Real, arguments: Arguments) -> None:
        """An option that this release refuses for a list, and may refuse for anything else."""
        rows = [row for row in self.tables["stricter"] if row.get("keyword") in arguments.keywords]
        for row in rows if rows and self.concerns_the_job(callee.thing) else ():
            is_given = arguments.keywords[row["keyword"]].thing is row["value"]
            failed = self._strictness(row) if is_given and callee.thing is loaded(row["call"]) else None
            data = arguments.first()
            if failed and (isinstance(data, values.Items) or values.is_constant(data)):
                facts = dict(failed.facts, error=failed.facts["error"].splitlines()[0], name=row["keyword"])
                self.fail(
                    "call", row["call"], failed.error, dict(facts, holder=row["call"].partition(".")[0])
                )
            elif failed and not self.in_own_code:
                self.suspect(row["keyword"], failed.error)

    def has_leads(self) -> bool:
        return not self.in_own_code and bool(self.leads_of(self.package()).codes)

    def is_a_lead(self, function: "Any") -> bool:
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        return function is not None and function.__code__ in self.leads_of(package).codes

    def guess(self, function: "Any", arguments: Arguments) -> None:
        """Go through a function that may be the one which is called, if it takes the arguments."""
        with self.perhaps():
            if not signatures.misfit(function, [], arguments) and self._is_worth_exploring(function, UNKNOWN):
                self._follow_lead(function, [], arguments)

    def _is_worth_exploring(self, function: "Any", receiver: Value) -> bool:
        spent = self._steps_on_leads + self.steps - (self._lead_began_at or self.steps)
        if self.silence or self._depth() >= _DEEPEST_LEAD or spent > _STEPS_ON_LEADS or self.is_spent():
            return False
        # A neighbour's base class may call back into the package.
        kind = _class_of_method(function, receiver)
        names = self.leads_of(members.package_of(kind)).names if kind else set()
        calls_back = not names.isdisjoint(function.__code__.co_names) and self._may_enter(function)
        return calls_back or self.is_a_lead(function)

    def _follow_lead(self, function: "Any", wrappers: "list[Any]", arguments: Arguments) -> Value:
        is_sure = self._runs_now(function, wrappers)
        visits = self._guesses[function] = self._guesses.get(function, 0) + (not is_sure)
        if visits > _GUESSES and not is_sure:
            return UNKNOWN
        outer, self._lead_began_at = self._lead_began_at, self._lead_began_at or self.steps
        try:
            if is_sure:
                return self._follow(function, wrappers, arguments)
            with self.perhaps():
                self._follow(function, wrappers, arguments)
            return UNKNOWN
        finally:
            if outer is None:  # the rest of the job's call keeps its own steps
                self._steps_on_leads += self.steps - self._lead_began_at
                self._began_at += self.steps - self._lead_began_at
            self._lead_began_at = outer

    def _asked_misfit(self, callee: "Any", arguments: Arguments) -> "dict[str, Any] | None":
        can_ask = self.is_sure and self.attempts.order["width"]
        doubts = self._given_keywords.intersection(asking.in_doubt(callee, arguments) if can_ask else ())
        if can_ask and self.in_own_code and asking.has_too_many(callee, arguments):
            doubts.add("")
        for keyword in sorted(doubts):
            if (callee, keyword) not in self._asked_for:
                self._asked_for.append((callee, keyword))
                error = asking.refusal(callee, arguments, keyword, self.tables["says_gone"])
                if error:
                    title = getattr(callee, "__qualname__", callee.__name__).replace(".__init__", "")
                    holder = signatures.home_of(callee) or self.frame.scope.source.module
                    return {
                        "error": error,
                        "lacks": "keyword" if keyword else "arguments",
                        "holder": holder,
                        "owner": title,
                        "name": keyword,
                    }
        return None

    def _dropped_keyword(self, callee: "Any", function: "Any", given: Arguments) -> "dict[str, Any] | None":
        """One that an earlier release named, and that **kwargs now refuses. One that it ignores is noted."""
        path = self.attempts.order["histories"].get(signatures.home_of(function).partition(".")[0])
        takes_any = given.keywords and function.__code__.co_flags & inspect.CO_VARKEYWORDS
        if not (path and takes_any and self.concerns_the_job(function)) or self.silence:
            return None
        is_constructor = function.__name__ == "__init__"
        title = function.__qualname__.replace(".__init__", "").rpartition(".")[2]
        dropped = history.dropped_keywords(path).get(title, set()).intersection(given.keywords)
        for keyword in sorted(dropped.difference(*signatures.parameters(function))):
            wrappers = signatures.unwrapped(callee)[1]
            if bodies.ignores(function, keyword):
                is_passed_on = all(signatures.passes_on(each, keyword) for each in wrappers)
                if is_passed_on and self.in_own_code and values.truth(given.keywords[keyword]) is not False:
                    self._is_ignored(function, keyword)
                continue
            asked = getattr(given.first(), "kind", UNKNOWN).thing if is_constructor else callee
            if callable(asked) and (asked, keyword) not in self._refusals:
                receiver = forms.of_value(given.first(), self.tables["stand_ins"]["objects"])
                self._refusals[asked, keyword] = self.stand_ins.refusal(asked, receiver, keyword)
            facts = self._refusals.get((asked, keyword))
            if facts:
                error = facts["error"].partition(";")[0]  # a list of all that it takes may follow
                return dict(failures.refusing(function, keyword), error=error, raised=facts["raised"])
        return None

    def _is_ignored(self, function: "Any", keyword: str) -> None:
        facts = dict(failures.describe(TypeError()), **failures.refusing(function, keyword))
        facts.update(error="%s() ignores %s=" % (facts["owner"], keyword), raised=[], is_ignored=True)
        self.suspects.add(keyword + "=")
        with self.perhaps():
            self.fail("call", values.name_of(function), Warning(), facts)

    def fail_as_in_a_fork(self, step: forms.Step, facts: "dict[str, Any]") -> None:
        """Once the whole job has been gone through."""
        error = _like(facts)
        if not any(each.catches(error) and not each.gives_up for each in step.handlers):
            failure = dict(
                facts, kind="call", subject=facts.get("subject") or step.form.name, site=step.site, sure=True
            )
            failure["excuse"] = self.attempts.by_nature(facts) or self.changed_by_job(failure)
            risks = [each for each in self.failures if not each["sure"] and each.get("name")]
            settled = [
                each
                for each in risks
                if re.search(r"\b%s\b" % each["name"], facts["error"].partition("\n")[0])
                or (each.get("is_ignored") and each["site"] == step.site)
            ]
            if settled and not facts.get("lacks"):  # reading knows whose it is
                failure.update((key, settled[0].get(key, "")) for key in ("lacks", "holder", "owner", "name"))
            self.failures = [each for each in self.failures if each not in settled] + [failure]

    def _counts(self, misfit: "dict[str, Any]", function: "Any", receiver: Value) -> bool:
        kind = _class_of_method(function, receiver) if function.__name__ != "__init__" else None
        if kind and members.may_be_given(kind, function.__name__, self.own_texts):
            return False
        if members.is_patched_in(self.own_texts, misfit["owner"].rpartition(".")[2]):
            return False
        return self.concerns_the_job(function) or (self.is_sure and misfit["name"] in self._given_keywords)

    def _is_worth_following(self, function: "Any", wrappers: "list[Any]") -> bool:
        if self._depth() >= _DEEPEST or self.steps - self._began_at > _STEPS_IN_A_CALL or self.is_spent():
            return False
        return self.is_sure and self._may_enter(function) and self._runs_now(function, wrappers)

    def _depth(self) -> int:
        return sum(not each.scope.source.is_own for each in self.frames)

    def _may_enter(self, function: "Any") -> bool:
        module, code = str(function.__globals__.get("__name__")), function.__code__
        is_a_packages = not (members.is_standard(module) or code.co_filename.startswith(failures.AGENTS))
        is_left_out = matches(["%s.%s" % (module, function.__qualname__)], self.tables["not_followed"])
        return is_a_packages and not is_left_out

    def _runs_now(self, function: "Any", wrappers: "list[Any]") -> bool:
        """Whether its body is sure to run, with nothing around it that may catch a failure."""
        is_deferred = function.__code__.co_flags & _DEFERRED
        return self.is_sure and not is_deferred and not any(map(_may_catch, wrappers))

    def _follow(self, function: "Any", wrappers: "list[Any]", arguments: Arguments) -> Value:
        node = signatures.node_of(function)
        key = (node, self.is_sure, bool(self.handlers), marks_of(arguments), self.in_own_code and self.site())
        if node is None or key in self._followed:
            return UNKNOWN
        self._followed.add(key)
        inner = _as_function(function, node)
        if wrappers:
            arguments, inner.defaults = _past(wrappers, arguments), {}
        found = self.run_function(inner, arguments, self.is_sure)
        if isinstance(found, Instance) and found is not arguments.first():
            return Instance(found.kind, "result")
        return found

    def _listed_result(self, names: "list[str]", arguments: Arguments) -> "Value | None":
        """Of a function that makes one class unless an option asks for another."""
        for row in self.tables["makes"]:
            if matches(names, row["calls"]) and not arguments.more_keywords:
                if any(each in arguments.keywords for each in row.get("unless", ())):
                    return None
                parts = list(map(self._listed_object, row["classes"]))
                return parts[0] if len(parts) == 1 else values.Items(parts)
        return None

    def _listed_object(self, name: str) -> Value:
        kind = loaded(name.rstrip("[]"))
        if kind and name.endswith("[]"):
            return values.product(members.package_of(kind), (kind,), True)
        return self.instance_of(kind, "table") if kind else UNKNOWN

    def _promised(self, function: "Any", name: str, receiver: Value) -> Value:
        """What the tables, its annotation, its help or its name say that it returns."""
        rows = (kind for kind, patterns in self.tables["returns"].items() if matches([name], patterns))
        listed = next(rows, "")
        kind: "Any" = listed if listed == "Self" else loaded(listed) or signatures.promised(function)
        if kind == "Self":
            return receiver if isinstance(receiver, Instance) else UNKNOWN
        if kind and issubclass(kind, tuple) and hasattr(_class_of_method(function, receiver), "forward"):
            return UNKNOWN  # a model is annotated so for TorchScript, and may give a tensor
        if kind:
            return self.instance_of(kind, "result")
        kind = signatures.documented(function) or _made_by(name, receiver)
        return self.instance_of(kind, "annotation") if kind else UNKNOWN

    def instance_of(self, kind: "Any", known_by: str) -> Value:
        """Unknown where the class only stands for others, as a standard one or a protocol does."""
        is_abstract = getattr(kind, "_is_protocol", False) or getattr(kind, "__abstractmethods__", ())
        if is_abstract or members.is_standard(kind.__module__):
            return UNKNOWN
        short = "%s.%s" % (kind.__module__.partition(".")[0], kind.__name__)
        return Instance(Real(kind, short if loaded(short) is kind else values.name_of(kind)), known_by)


def _like(facts: "dict[str, Any]") -> BaseException:
    """An exception that the same handlers catch."""
    kind: "Any" = next(vars(builtins)[name] for name in facts["raised"] if name in vars(builtins))
    return kind.__new__(kind)  # type: ignore[no-any-return]


def _as_function(function: "Any", node: "Any") -> Function:
    path, names = function.__code__.co_filename, function.__globals__
    source = Source(path, str(names.get("__name__")), members.text_of(path), False)
    source.package = names.get("__package__") or source.package
    cells = signatures.closure(function)
    defaults = {name: values.real(thing) for name, thing in signatures.defaults(function).items()}
    made = Function(node, Scope(source, Scope(source, None, names), cells), defaults)
    made.home = Real(cells["__class__"]) if "__class__" in cells else UNKNOWN
    return made


def _class_of_method(function: "Any", receiver: Value) -> "Any":
    """The receiver's class, if that is an installed one."""
    if isinstance(receiver, Instance) and isinstance(receiver.kind, Real):
        return receiver.kind.thing if "." in getattr(function, "__qualname__", "") else None
    return None


def _may_be_overridden(function: "Any", receiver: Value) -> bool:
    kind: "Any" = receiver.kind.thing if isinstance(receiver, Instance) else None
    if not values.is_class(kind) or getattr(receiver, "known_by", "") == "constructor":
        return False
    # A base class may keep its placeholder under another name, as torch does for `forward`.
    held = (name for base in kind.__mro__ for name, each in vars(base).items() if each is function)
    names = {function.__name__} if _class_of_method(function, receiver) else set(held)
    return any(members.is_redefined(kind, name) for name in names)


def _made_by(name: str, receiver: Value) -> "Any":
    """The class of `Class.from_rows()`. A `from_pretrained` or a `from_config` often makes another."""
    holder, _, method = name.rpartition(".")
    kind = next(filter(values.is_class, (loaded(holder), receiver.thing)), None)
    is_maker = re.match("from_(?!pretrained|config)", method) and hasattr(kind, method)
    return kind if is_maker else None


def _past(wrappers: "list[Any]", arguments: Arguments) -> Arguments:
    """What is still known of the arguments behind these decorators."""
    kept = Arguments([each if isinstance(each, Instance) else UNKNOWN for each in arguments.positional], True)
    for keyword, value in arguments.keywords.items():
        if all(signatures.passes_on(each, keyword) for each in wrappers):
            kept.keywords[keyword] = value
    return kept


def _may_catch(wrapper: "Any") -> bool:
    node = signatures.node_of(wrapper)
    handlers = [each for each in ast.walk(node) if isinstance(each, ast.ExceptHandler)] if node else []
    return node is None or any(not isinstance(each.body[-1], ast.Raise) for each in handlers)
