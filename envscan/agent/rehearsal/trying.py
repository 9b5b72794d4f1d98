"""Tries the job's sure calls into packages on stand-ins, in forks, and keeps what no kind of data escapes."""

import itertools
import re
import signal
import sys
import time
import warnings

from envscan.agent import forks
from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import forms, history, leads, members, signatures, values
from envscan.agent.rehearsal.forms import Constant, Form, Made, Part, Step
from envscan.agent.rehearsal.standins import StandIns, Unlike

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any

_MOST_AIMS = 60
_SECONDS_OF_WORK = 4  # of a processor, in one turn
_SECONDS_A_TURN = 12
_SECONDS = 20  # after which no turn is begun
_TIMES_AS_LONG_FOR_MODELS = 4  # for their imports; allowance.py limits their work
_REFUSES = re.compile(
    r"(?i)(?:not |un)recogni[sz]ed|has no property|(?:unexpected|invalid|unknown) (?:keyword|argument)"
)


class _Late(BaseException):
    pass


class Trying:
    def __init__(self, attempts: Attempts) -> None:
        self.attempts, self.tables = attempts, attempts.order["tables"]["stand_ins"]
        self.read: "list[dict[str, list[str]]]" = []  # by the forks
        self._passed: "set[Step]" = set()
        self._builds_on: "dict[tuple[str, str], bool]" = {}
        self._has_models = False  # among the aims

    def failure(self, sketch: "list[Step]", set_up: "set[str]") -> "tuple[Step, dict[str, Any]] | None":
        """The first step that fails plainly, and alike, on two kinds of data, and that none gets through."""
        aims = self._aims(sketch, set_up)
        kinds = [row["module"] for row in self.tables["data"] if row["module"] in sys.modules]
        found: "dict[Step, dict[int, dict[str, Any]]]" = {}  # by turn
        self._has_models = any(map(self._is_of_models, aims))
        end, guessed = time.monotonic() + self._stretched(_SECONDS), set()
        for turn in range(len(kinds)):
            aims = [each for each in aims if self._needs_turn(each, turn, each in guessed, each in found)]
            outcomes = self._turn(sketch, aims, turn) if aims and time.monotonic() < end else {}
            self._passed.update(sketch[int(at)] for at, each in outcomes.items() if each.get("passed"))
            for step in list(aims):
                outcome = outcomes.get(str(sketch.index(step)), {"passed": True})
                if outcome.get("passed"):
                    aims.remove(step)
                    found.pop(step, None)
                guessed.update([step] if outcome.get("guessed") else [])
                if "plain" in outcome and set_up.isdisjoint(_packages_in(outcome["plain"])):
                    found.setdefault(step, {})[turn] = outcome
        for step in sorted(found, key=sketch.index):
            first = found[step][min(found[step])]
            facts, alike = (
                first["plain"],
                [turn for turn, each in found[step].items() if each["gist"] == first["gist"]],
            )
            # Where the data's class is a guess, the failure must not be that of one class.
            is_varied = step not in guessed or len({kinds[each] for each in alike}) >= min(2, len(set(kinds)))
            is_settled = (
                len(alike) > (step in guessed) if self._is_of_models(step) else len(alike) > 1 and is_varied
            )
            if is_settled or any(each in facts["error"] for each in step.suspects):
                return step, facts
        return None

    def has_passed(self, site: str, names: "list[str]") -> bool:
        """Whether the job's call of that function was made, on stand-ins."""
        words = {each.rpartition(".")[2] for each in names}
        calls = (each for each in self._passed if each.site == site and isinstance(each.form, Made))
        return any(each.form.name.rpartition(".")[2] in words for each in calls)

    def _needs_turn(self, step: Step, turn: int, is_guessed: bool, has_failed: bool) -> bool:
        is_for_models = self._has_models and step.package in self.tables["foundations"]
        if turn and (is_for_models or self._is_of_models(step)):  # each would import its packages again
            return turn == 1 and is_guessed and has_failed
        return is_guessed or turn < 1 or (turn == 1 and has_failed)

    def _stretched(self, seconds: int) -> int:
        return seconds * (_TIMES_AS_LONG_FOR_MODELS if self._has_models else 1)

    def _is_of_models(self, step: Step) -> bool:
        """Whether it is a call into a package that builds on torch or transformers, or what that needs."""
        tables = self.tables["models"]
        if set(tables["beside"]).isdisjoint(sys.modules):
            return False
        if step.package in tables["plain"]:
            made = (each.name.partition(".")[0] for each in step.form.parts[1:] if forms.is_a_packages(each))
            return self._has_models or any(
                each not in tables["plain"] and self._is_on_torch(each) for each in made
            )
        return self._is_on_torch(step.package)

    def _is_on_torch(self, package: str) -> bool:
        tables = self.tables["models"]
        is_a_base = (
            package in self.tables["foundations"] + self.tables["frameworks"] + self.tables["left_alone"]
        )
        return not is_a_base and (package in tables["packages"] or self._imports(package, tables["beside"]))

    def _aims(self, sketch: "list[Step]", set_up: "set[str]") -> "list[Step]":
        """The steps that are worth trying, and the calls that have to come before them."""
        worthy = (each for each in sketch if self._is_worth_trying(each, set_up))
        aims = list(itertools.islice(worthy, _MOST_AIMS))
        calls = (each for each in _needed(sketch, aims) if isinstance(each.form, Made) and each.can_be_tried)
        return aims + [each for each in calls if each not in aims and each.package not in set_up]

    def _is_worth_trying(self, step: Step, set_up: "set[str]") -> bool:
        form, package = step.form, step.package
        if not (step.can_be_tried and package) or package in set_up or package in self.tables["left_alone"]:
            return False
        if step.is_incidental:
            return False
        if self._is_of_models(step):
            return True
        if not (step.suspects and isinstance(form, Made)) and self._is_too_heavy(step):
            return False
        is_a_foundation = package in self.tables["foundations"]
        if isinstance(form, Part) and form.attribute:
            is_computed = _is_a_property(form) and not is_a_foundation and self._is_on_a_foundation(package)
            return is_computed or (self._has_changed(form.attribute) and forms.has_data(form))
        if isinstance(form, Part) and not _is_a_telling_item(form, is_a_foundation):
            return False
        is_due = getattr(form, "keywords", ()) and getattr(form, "is_an_instance", False)
        is_due = is_due or re.match(self.tables["needs_no_data"], forms.method_of(form))
        if not (is_due or forms.has_data(form)):
            return False
        if package in self.tables["slow"]:
            return bool(step.suspects or getattr(form, "keywords", ()))
        return bool(step.suspects) or self._is_on_a_foundation(package)

    def _is_on_a_foundation(self, package: str) -> bool:
        return self._imports(package, self.tables["foundations"] + self.tables["frameworks"])

    def _is_too_heavy(self, step: Step) -> bool:
        calls = (each for each in step.form.walk() if isinstance(each, Made))
        return any(each.name.partition(".")[0] in self.tables["heavy"] for each in calls)

    def _has_changed(self, member: str) -> bool:
        paths = (path for name, path in self.attempts.order["histories"].items() if name in sys.modules)
        return bool(member) and any(member in history.changing_members(path) for path in paths)

    def _imports(self, package: str, bases: "list[str]") -> bool:
        """Whether it is, or imports, one of them."""
        key = package, " ".join(bases)
        if key not in self._builds_on:
            near = (leads.imported_by(name) for name, _ in members.loaded_sources(package))
            self._builds_on[key] = package in bases or any(each.intersection(bases) for each in near)
        return self._builds_on[key]

    def _turn(self, sketch: "list[Step]", aims: "list[Step]", turn: int) -> "dict[str, Any]":
        """How each aim has ended, by its place in the sketch. One that time was too short for is left out."""

        def work() -> "dict[str, Any]":
            steps, outcomes = _needed(sketch, aims), {}
            kind = self.attempts.load_late("rehearsal.models").ModelStandIns if self._has_models else StandIns
            stand_ins = kind(self.tables, turn, steps)
            for step in steps:
                outcome = self._take(stand_ins, step)
                if outcome is None:
                    break
                outcomes[str(sketch.index(step))] = outcome
                if "plain" in outcome and (step.handlers or not outcome["guessed"]):
                    break  # the job ends here, or goes a way that was not followed
            return outcomes

        return self._in_a_fork(work) or {}

    def _take(self, stand_ins: StandIns, step: Step) -> "dict[str, Any] | None":
        """None if time has run out."""
        method = forms.method_of(step.form) or step.form.name.rpartition(".")[2]
        may_act = step.package in self.tables["left_alone"] or re.search(self.tables["never"], method)
        if may_act or not step.can_be_tried:
            stand_ins.skip(step.form)
            return {}
        try:
            self.attempts.run(stand_ins.take, step.form)
            if not stand_ins.guessed.isdisjoint(step.form.walk()):
                stand_ins.taint(step.form)
            return {"passed": True}
        except Failed as failed:
            if isinstance(failed.error, _Late):
                return None
            outcome: "dict[str, Any]" = {"guessed": bool(stand_ins.guesses)}
            if not (failed.excuse or isinstance(failed.error, Unlike)):
                verdict = stand_ins.verdict(failed, self.attempts, step)
                if verdict.is_plain() or verdict.is_about(step.suspects):
                    outcome.update(plain=verdict.told(), gist=verdict.gist())
            return outcome

    def refusal(self, function: "Any", receiver: Form, keyword: str) -> "dict[str, Any] | None":
        """The failure with which what lies behind its **kwargs turns that keyword down."""
        is_a_class = values.is_class(function)
        inner = signatures.unwrapped(function.__init__ if is_a_class else function)[0]
        names = signatures.parameters(inner)[0][is_a_class:]
        required = [each for each in names if each not in signatures.defaults(inner)]
        given = [receiver if each == "self" else forms.Data() for each in required]
        probe = Made(Constant(function), given, {keyword: forms.ANYTHING})

        def ask() -> "Any":
            for turn in range(len(self.tables["data"])):
                try:
                    self.attempts.run(StandIns(self.tables, turn, []).take, probe)
                    return None
                except Failed as failed:
                    said = failed.facts["error"].partition(":")[2]
                    if _REFUSES.search(said) and re.search(r"(?<![^\W_])%s(?!\w)" % keyword, said):
                        return failed.facts
            return None

        return self._in_a_fork(ask)

    def _in_a_fork(self, work: "Callable[[], Any]") -> "dict[str, Any] | None":
        def answer() -> "dict[str, Any]":
            warnings.simplefilter("ignore")
            signal.signal(signal.SIGALRM, _give_up)
            signal.setitimer(signal.ITIMER_REAL, self._stretched(_SECONDS_A_TURN) - 2)
            if self._has_models:
                self.attempts.load_late("rehearsal.allowance").start(_Late)
            else:
                signal.signal(signal.SIGPROF, _give_up)
                signal.setitimer(signal.ITIMER_PROF, _SECONDS_OF_WORK)
            # This ends compiled code too.
            signal.setitimer(signal.ITIMER_VIRTUAL, self._stretched(_SECONDS_OF_WORK + 1))
            found = work()
            for number in (signal.SIGPROF, signal.SIGALRM):
                signal.signal(number, signal.SIG_IGN)
            return {"found": None if self.attempts.watch.mishap else found, "read": self.attempts.read(True)}

        works = [(answer, self._stretched(_SECONDS_A_TURN))] if self.attempts.order["width"] else []
        for _, each in forks.answers(works, 1):
            self.read += [each["read"]] if "read" in each else []
            return each.get("found")
        return None


def _is_a_property(form: Part) -> bool:
    """Of an object that the job has constructed."""
    kind = forms.class_called(form.whole)
    return any(type(vars(each).get(form.attribute)) is property for each in getattr(kind, "__mro__", ()))


def _is_a_telling_item(form: Part, is_a_foundation: bool) -> bool:
    """Of a result. A foundation's is mostly data, so there only `result[0][0]`, which counts on its form."""
    whole = form.whole
    if not is_a_foundation:
        return isinstance(whole, Made)
    is_by_number = type(getattr(form.key, "thing", None)) is int
    return is_by_number and isinstance(whole, Part) and isinstance(whole.whole, Made)


def _give_up(*_: "Any") -> None:
    raise _Late


def _needed(sketch: "list[Step]", aims: "list[Step]") -> "list[Step]":
    """The aims, and each step before one that makes or is given something of what that is made of."""
    wanted: "set[Form]" = set()
    steps = []
    for step in reversed(sketch):
        given = (each for part in step.form.parts for each in _handed(part))
        if step in aims or step.form in wanted or any(each in wanted for each in given):
            steps.append(step)
            list(step.form.walk(wanted) if step.can_be_tried else ())
    return steps[::-1]


def _handed(form: Form) -> "list[Form]":
    inner = form.parts if isinstance(form, (forms.Row, Part)) else ()
    return [form] * (not isinstance(form, Constant)) + [each for part in inner for each in _handed(part)]


def _packages_in(facts: "dict[str, Any]") -> "set[str]":
    """Without torch where it only hands a call on to a model, which none of its settings changes."""
    modules = [each["module"] for each in facts["frames"]]
    handed_on = (each for each in modules[:-1] if not each.startswith("torch."))
    return {each.partition(".")[0] for each in (*handed_on, *modules[-1:])}
