"""Where a rehearsal is, how sure it is to get there, and what becomes of a failure."""

import re
from contextlib import contextmanager
from fnmatch import translate
from functools import lru_cache

from envscan.agent.attempts import Attempts, Failed
from envscan.agent.failures import code_at
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Items, Scope, Value, error_class

MYPY = False
if MYPY:
    from collections.abc import Callable, Iterator
    from typing import Any


def matches(names: "list[str]", patterns: "list[str]") -> bool:
    """Whether one of the dotted names fits a pattern of the tables."""
    return any(map(_matcher(tuple(patterns)), names))


@lru_cache(None)
def _matcher(patterns: "tuple[str, ...]") -> "Any":
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


class Thrown(Exception):
    """A failure on its way to a handler."""

    def __init__(self, error: BaseException, failure: "dict[str, Any]") -> None:
        super().__init__()
        self.error, self.failure = error, failure
        self.name = ""  # what its handler calls it


class Handler:
    def __init__(self, handled: Value, gives_up: bool = False) -> None:
        """Where the class that it handles is not known, it may catch anything."""
        kinds = handled.items if isinstance(handled, Items) and not handled.is_open else [handled]
        self.kinds = tuple(error_class(each) or BaseException for each in kinds)
        self.gives_up = gives_up

    def catches(self, error: BaseException) -> bool:
        return isinstance(error, self.kinds)


class Frame:
    """One file or one call."""

    def __init__(self, scope: Scope, is_sure: bool) -> None:
        self.scope, self.line = scope, 0
        self.doubts = 0 if is_sure else 1  # the undecided branches around the statement
        self.may_have_returned = self.may_have_left_the_loop = False
        # In installed code: a loop was taken to have a turn, or an edge case not to apply.
        self.presumes = False
        self.is_a_fallback = False  # in installed code: it may have returned under a test of versions
        self.tests: "list[Any]" = []  # the decided ones around the statement
        self.messages: "dict[str, str]" = {}  # how the text in each variable began, before more was added
        self.results: "list[Value]" = []
        self.returned: "Any" = None  # the form of its result, if it has only one
        self.options: "Any" = ()  # the parameters, if it is a constructor's
        self.home = self.receiver = UNKNOWN  # for super()
        self.handling: "list[Thrown]" = []
        self.handlers: "list[Handler]" = []  # of its own `try` statements around the statement


class Call:
    """Of an installed function or class, by the job."""

    def __init__(self, names: "list[str]", site: str, sure: bool, text: str, survives: "list[str]") -> None:
        self.names, self.site, self.sure, self.text, self.survives = names, site, sure, text, survives
        self.given: "list[type]" = []  # the installed classes of the objects among its arguments
        self.held: "list[Any]" = []  # and of those that the first was made with
        self.folder = ""  # of the model that it loads, if that is on the disk


class State:
    def __init__(self, attempts: Attempts) -> None:
        self.attempts, self.tables = attempts, attempts.order["tables"]
        self.working_folder: str = attempts.order["working_folder"]  # the job's; this process is elsewhere
        self.command_line: "list[str] | None" = None  # the script's arguments, where they are known
        self.frames: "list[Frame]" = []
        self.handlers: "list[Handler]" = []  # those around the statement
        self.undecided_steps = 0
        self.called = ""  # by the job, last
        self.failures: "list[dict[str, Any]]" = []
        self.suspects: "set[str]" = set()  # the words on which the job's present call may fail
        self.calls: "list[Call]" = []
        self.checked_calls = 0
        self.unfollowed: "list[str]" = []  # the files that were too much to go through
        self.steps = 0
        self.silence = 0  # under a test of versions that could not be decided, not even a warning is due
        self.may_have_exited = False
        self.may_supply = False  # the job may have made modules importable that are not so here
        self.may_make_files = False  # or may have fetched or unpacked some of its own
        self.may_hide = False  # or put its own in front of installed ones
        self.patched: "list[Any]" = []  # the real objects that it gives attributes whose names are not known
        self.replaced: "list[Any]" = []  # the real classes in whose place it has put its own
        self.has_shims = False  # it has put something of its own into an installed module or class
        self.rebindings = 0  # of globals and attributes, on which a function's result may rest
        # By file and name: what a handler has set, and the failure that it handled.
        self.fallbacks: "dict[tuple[str, str], Thrown]" = {}
        self.may_install = False  # or may have changed any package
        self.may_set_variables = False
        self.own_texts: "list[str]" = []

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def is_sure(self) -> bool:
        if not self.frames:
            return True
        frame = self.frame
        has_left = frame.may_have_returned or frame.may_have_left_the_loop or self.may_have_exited
        return not (frame.doubts or has_left)

    @property
    def is_certain(self) -> bool:
        """Sure, with nothing presumed: needed before a package's own test of its neighbours counts."""
        return self.is_sure and (self.in_own_code or not self.frame.presumes)

    @property
    def in_own_code(self) -> bool:
        return self.frame.scope.source.is_own

    def site(self) -> str:
        """The job's statement that has led here."""
        own = [each for each in self.frames if each.scope.source.is_own and each.scope.source.path]
        source = own[-1].scope.source if own else None
        return (
            "%s%s%d" % (source.path, ", code cell " if source.has_cells else ":", own[-1].line)
            if source
            else ""
        )

    @contextmanager
    def perhaps(self, is_silent: bool = False) -> "Iterator[None]":
        """For what may or may not run."""
        frame = self.frame
        frame.doubts += 1
        self.silence += is_silent
        try:
            yield
        except Thrown:
            pass
        finally:
            frame.doubts -= 1
            self.silence -= is_silent

    def attempt(self, kind: str, subject: str, action: "Callable[..., Any]", *arguments: "Any") -> "Any":
        """The result of a real step; UNKNOWN where it fails and nothing catches that."""
        try:
            return self.attempts.run(action, *arguments)
        except Failed as failed:
            return self.fail(kind, subject, failed.error, failed.facts, failed.excuse)

    def suspect(self, word: str, error: BaseException) -> None:
        """Too little for a warning, and enough to try the package's function."""
        if not (self.silence or any(each.catches(error) and not each.gives_up for each in self.handlers)):
            self.suspects.add(word)

    def undecided(self) -> Value:
        """A step that was not tried may raise: inside a `try`, it is then open which way the job goes."""
        self.undecided_steps += 1
        return UNKNOWN

    def fail(
        self, kind: str, subject: str, error: BaseException, facts: "dict[str, Any]", excuse: str = ""
    ) -> Value:
        failure = dict(facts, kind=kind, subject=subject, site=self.site(), sure=self.is_sure)
        failure["foretold"] = error.__traceback__ is None
        failure["frames"] = self._installed_frames() + facts.get("frames", [])
        failure["excuse"] = excuse or self.attempts.by_nature(facts) or self.changed_by_job(failure)
        return self.throw(error, failure)

    def throw(self, error: BaseException, failure: "dict[str, Any]") -> Value:
        """A `failure` with no error is the job's own `raise`, which says nothing of the environment."""
        is_caught = any(each.catches(error) for each in self.handlers)
        if is_caught and not failure["excuse"]:
            raise Thrown(error, failure)
        if "error" not in failure:
            return self.undecided()
        # Of what an installed function only may do, just its use of a name that is gone is worth a warning.
        is_telling = self.in_own_code or (
            failure.get("lacks") in ("name", "member", "keyword") and not self.frame.is_a_fallback
        )
        if not (failure["sure"] or self.in_own_code) and failure.get("name"):
            self.suspect(failure["name"], error)
        is_a_risk = is_telling and not self.silence and not failure["excuse"]
        is_known = any(
            each["error"] == failure["error"] and each["sure"] >= failure["sure"] for each in self.failures
        )
        if (failure["sure"] or is_a_risk) and not (is_caught or is_known):
            self.failures = [each for each in self.failures if each["error"] != failure["error"]] + [failure]
        return self.undecided()

    def changed_by_job(self, failure: "dict[str, Any]") -> str:
        if self.may_install:
            return "the job installs packages before it"
        may_supply = self.may_supply or (self.may_make_files and not failure["frames"])
        if may_supply and failure.get("lacks") == "module" and "." not in failure["holder"]:
            return "the job may put that module in place"
        if self.may_hide and failure["kind"] == "import" and not self._is_well_installed(failure):
            return "the job may put a module of its own before that one"
        if "StandIn" in failure["error"]:
            return "it depends on a shim of the job's"
        names_one = re.search(r"\b[A-Z]{2,}_[A-Z_]+\b", failure["error"]) and not failure.get("lacks")
        is_a_variable = failure.get("variables") or names_one
        return "the job may set the variable" if self.may_set_variables and is_a_variable else ""

    def _is_well_installed(self, failure: "dict[str, Any]") -> bool:
        """A script that edits sys.path may mean another `utils`; it hardly means another transformers."""
        return (
            bool(failure["frames"])
            or failure["subject"].partition(".")[0] in self.attempts.order["well_known"]
        )

    def _installed_frames(self) -> "list[dict[str, str]]":
        sources = ((each.scope.source, each.line) for each in self.frames if not each.scope.source.is_own)
        return [
            {
                "module": source.module,
                "place": "%s:%d" % (source.path, line),
                "code": code_at(source.path, line),
            }
            for source, line in sources
        ]

    # Each layer of a rehearsal uses those before it, and these three of the later ones.

    def block(self, body: "list[Any]") -> str:
        """Go through statements. Returns how they were left: "", "return", "raise", "break" or "continue"."""
        raise NotImplementedError

    def evaluate(self, node: "Any") -> Value:
        raise NotImplementedError

    def call(self, callee: Value, arguments: Arguments) -> Value:
        raise NotImplementedError
