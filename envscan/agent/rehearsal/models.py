"""Stand-ins for calls into packages that build on torch: small, on the processor, and of one step."""

import itertools
import os
import re
import sys
import time

from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import forms, heirs, hub, members, values
from envscan.agent.rehearsal.forms import Blend, Constant, Data, Form, Heir, Made, Row, Step
from envscan.agent.rehearsal.model_verdicts import ModelVerdict, WithModels
from envscan.agent.rehearsal.standins import (
    LARGEST_EFFORT,
    LEFT_OUT,
    REQUIRED,
    StandIns,
    Unlike,
    parameters_of,
)
from envscan.agent.rehearsal.state import matches
from envscan.agent.rehearsal.verdicts import Verdict

MYPY = False
if MYPY:
    from collections.abc import Iterator
    from typing import Any

_LARGEST_SIZE = 256
_SIZE = 192  # in place of a larger one. The usual numbers of heads divide it
_SHORTEST_SOUND, _LONGEST_SOUND = 4000, 48000  # in samples
_MOST_SOUNDS = 16
_LONGEST_WAIT = 0.2
_PROSE = re.compile(r"[^~=%{}<>*]*\w[,.:]? \w[^~=%{}<>*]*\Z")


class ModelStandIns(StandIns):
    def __init__(self, tables: "dict[str, Any]", turn: int, steps: "list[Step]") -> None:
        self.models = tables["models"]
        spelled = " ".join(word for each in steps for word in (each.form.name, *forms.words_in(each.form)))
        is_foreign = any("trust_remote_code" in getattr(each.form, "keywords", ()) for each in steps)
        self._hub = hub.Hub(self.models["hub"], turn, spelled, is_foreign)
        self._loaded: "set[Form]" = set()  # of the job's class, with other contents than its files have
        self._replaced: "set[Form]" = set()  # by what a role has given
        self._foreign: "set[Form]" = set()  # those of them whose family is a guess
        self._changed: "set[str]" = set()  # the options of the last call that were not the job's
        self._calls: "list[tuple[Made, dict[str, Any]]]" = []  # being made, each with its arguments so far
        self._is_verbatim = False  # the job's numbers are kept, however large
        has_sounds = any(_is_a_sound(each) for step in steps for each in step.form.parts)
        self._largest = _LONGEST_SOUND if has_sounds and "from_pretrained" not in spelled else _LARGEST_SIZE
        super().__init__(tables, turn, steps)
        self._keep_to_itself()

    def _keep_to_itself(self) -> None:
        """It must not wait for the job's other processes, nor for a server."""
        for name in filter(re.compile(self.models["of_launchers"]).match, list(os.environ)):
            del os.environ[name]
        os.environ.update(self.models["variables"])
        for module, code in self.models["first"].items():
            if module in sys.modules:
                self._evaluate(code, MODULE=sys.modules[module])
        time.sleep = _without_patience(time.sleep)

    def verdict(self, failed: Failed, attempts: Attempts, step: Step) -> Verdict:
        form = step.form
        missed = (what for _, what in attempts.watch.refusals if "looks for" in what)
        with_models = WithModels(
            is_loaded=not self._loaded.isdisjoint(form.walk()),
            is_foreign=not self._foreign.isdisjoint(form.walk()),
            is_verbatim=_is_all_constants(form),
            changed=self._changed,
            misses_a_file=any(os.sep + "." not in each for each in missed),  # other than a cache
        )
        return ModelVerdict(failed, attempts.order, self._circumstances(step), with_models)

    def skip(self, form: Form) -> None:
        super().skip(form)
        if forms.method_of(form) not in ("", "eval", *self.models["moves"]):
            self.taint(form)  # even what takes the same path afterwards may lack a result of that call

    def _changes_nothing(self, form: Form) -> bool:
        if not isinstance(form, Made):
            return super()._changes_nothing(form)
        is_a_store = getattr(form.callee, "thing", None) is setattr
        word = getattr(form.positional[1], "thing", "") if is_a_store else forms.method_of(form)
        is_run = isinstance(form.callee, Made)  # a model, a tokenizer or a transform
        return bool(is_run or re.match(self.models["changes_nothing"], word)) or super()._changes_nothing(
            form
        )

    def _within(self, form: Form) -> "Iterator[Form]":
        return form.walk(self._replaced - {form})

    def _part(self, form: "Any") -> "Any":
        if not form.is_unpacked:
            return super()._part(form)
        return next(itertools.islice(self.of(form.whole, "self"), form.key.thing, None))

    def _is_data(self, thing: "Any") -> bool:
        """A hollow object is a guess, whatever is done to it."""
        return super()._is_data(thing) or (type(thing).__module__ == heirs.HOME and hasattr(thing, "forward"))

    def _new(self, form: Form, name: str) -> "Any":
        if isinstance(form, Heir):
            self.guessed.add(form)
            return heirs.hollow(form, self.models["heirs"], self._evaluate)
        return super()._new(form, name)

    def _call(self, form: Made) -> "Any":
        try:
            return self._call_small(form)
        except Exception:
            if self._is_verbatim or not _is_all_constants(form):
                raise
        self._is_verbatim = True  # nothing but the size of a number may have been at fault
        try:
            return self._call_small(form)
        finally:
            self._is_verbatim = False

    def _call_small(self, form: Made) -> "Any":
        if matches([form.name], self.models["wraps"]) and form.positional:
            self.guessed.add(form)
            return self.of(form.positional[0])
        callee = self.of(form.callee, "self")
        if forms.method_of(form) in self.models["moves"] and hasattr(callee, "__self__"):
            kinds = (getattr(each, "thing", None) for each in form.parts)
            kept = [each for each in kinds if type(each).__name__ == "dtype" and "float16" not in str(each)]
            return callee(kept[0]) if kept else callee.__self__
        declared = parameters_of(self._function_of(form, callee))
        self._calls.append((form, {}))
        try:
            positional, keywords = self._arguments(_for_the_base(form, declared), declared)
        finally:
            self._calls.pop()
        self._changed = {name for name, each in form.keywords.items() if self._is_for_gpus(each, name)}
        for name, forced in self.models["forced"].items():
            is_taken = name in keywords or name in list(declared)[len(positional) :]
            is_less = forced["to"] == "1" and getattr(form.keywords.get(name), "thing", None) == 0
            if is_taken and not is_less and re.search(forced.get("of", ""), form.name):
                keywords[name] = self._evaluate(forced["to"])
                self._changed.add(name)
                if name in form.keywords and re.search(forced.get("alters", "(?!)"), form.name):
                    self.guessed.add(form)
        self._hub.served = []
        try:
            return callee(*positional, **keywords)
        finally:
            self._loaded.update([form] if self._hub.served else [])
            self._foreign.update([] if all(self._hub.served) else [form])
            self.guessed.update(self._foreign)

    def _function_of(self, form: Made, callee: "Any") -> "Any":
        """Whose signature tells what the arguments are."""
        if isinstance(form.callee, Heir):
            return form.callee.bases[0]
        is_a_module = isinstance(callee, members.loaded("torch.nn.Module") or ())
        return callee.forward if is_a_module else callee

    def _argument(self, form: Form, name: str, default: "Any") -> "Any":
        call, so_far = self._calls[-1]
        if self._is_for_gpus(form, name) and not (default is REQUIRED and re.search("dtype|precision", name)):
            self.guessed.add(call)
            so_far[name] = "cpu" if default is REQUIRED or name == "device" else LEFT_OUT
            return so_far[name]
        roles = (row for row in self.models["roles"] if re.search(row["named"], name))
        role = next((row for row in roles if re.search(row.get("of", ""), call.name)), None)
        is_hollow = role and role.get("for_own") and isinstance(getattr(form, "callee", None), Heir)
        is_unknown = isinstance(form, forms.Callback) or (isinstance(form, Data) and not form.code)
        if not (role and (is_hollow or is_unknown)):
            try:
                if is_unknown and name == forms.SPREAD:
                    raise Unlike
                so_far[name] = self.of(form, name, default)
                return so_far[name]
            except Unlike:
                if not role:
                    raise
        self.guessed.add(call)
        self._replaced.add(form)
        so_far[name] = self._for_role(role, call, so_far)
        if so_far[name] is LEFT_OUT and default is REQUIRED:
            raise Unlike
        return so_far[name]

    def _for_role(self, role: "Any", call: Made, so_far: "dict[str, Any]") -> "Any":
        try:
            return self._evaluate(
                role["makes"],  # a row without one says that there is no stand-in
                LEFT_OUT=LEFT_OUT,
                CALL=call.name,
                CALLEE=self.made.get(call.callee),
                MODEL=type(getattr(so_far.get("model"), "config", None) and so_far["model"]).__name__,
                SENTENCES=list(self.tables["sentences"]),
            )
        except Exception:
            raise Unlike from None

    def _is_for_gpus(self, form: Form, name: str) -> bool:
        thing = getattr(form, "thing", "")
        is_named = re.search(self.models["gpu_options"], name) and thing not in (None, False, "cpu")
        return bool(is_named or (name and type(thing) is str and re.match(self.models["gpu_values"], thing)))

    def _unknown(self, form: Form, name: str, default: "Any") -> "Any":
        if re.search(self.models["numbers"], name):
            self.guessed.add(form)
            return 2 if default is REQUIRED else LEFT_OUT
        return super()._unknown(form, name, default)

    def _kind_of_data(self) -> "dict[str, str]":
        is_for_models = (
            self._calls and self._calls[-1][0].name.partition(".")[0] not in self.tables["of_data"]
        )
        if not (is_for_models and "torch" in sys.modules):
            return super()._kind_of_data()
        return dict(self.models["data"][self.turn % len(self.models["data"])])

    def _size(self, count: int) -> int:
        if count <= self._largest or self._is_verbatim:
            return count
        return _SIZE if self._largest == _LARGEST_SIZE else self._largest

    def _blend(self, form: Blend, name: str) -> "Any":
        if form.operator == "Compare" or all(isinstance(each, (Constant, Data)) for each in form.parts):
            self.guessed.add(form)
        return super()._blend(form, name)

    def _row(self, form: Row, name: str, default: "Any") -> "Any":
        """A short one keeps its numbers, which may be tokens, sizes or a graph's edges."""
        if sum(1 for _ in form.walk()) > _LARGEST_SIZE or len(form.parts) > _LARGEST_SIZE:
            self.guessed.add(form)
            return super()._row(form, name, default)
        if name in self.models["optional_items"] and form.kind is list:
            return self._those_that_can_be_made(form)
        keys = [getattr(each, "thing", "") for each in form.parts[::2]] if form.kind is dict else []
        names = [str(key) * at for key in keys for at in (0, 1)] or [name] * len(form.parts)
        made = [self.of(each, inner) for each, inner in zip(form.parts, names)]
        if any(each is LEFT_OUT for each in made):
            raise Unlike
        return dict(zip(made[::2], made[1::2])) if form.kind is dict else form.kind(made)

    def _those_that_can_be_made(self, row: Row) -> "list[Any]":
        made = []
        for each in row.parts:
            try:
                made.append(self.of(each))
            except Unlike:
                self.guessed.add(row)
                self._replaced.add(each)
        return made

    def _constant(self, form: Constant, name: str, default: "Any") -> "Any":
        thing = form.thing
        if type(thing) is int and thing > 0 and not self._is_verbatim:
            if re.search(self.tables["workers"], name):
                return 1
            if re.search(self.tables["effort"], name):
                return 1 if "epoch" in name else min(thing, LARGEST_EFFORT)
            return self._size(thing)
        return thing if type(thing) in (int, float) else super()._constant(form, name, default)

    def _text(self, form: Constant, name: str) -> str:
        text = form.thing
        may_name_a_model = re.search(self.models["hub"]["parameters"], name) and hub.NAME.match(text)
        if may_name_a_model and not re.search(self.tables["secrets"], name):
            return str(text)
        if _PROSE.match(text):  # its words choose no path
            sentences = self.tables["sentences"]
            return self._texts.setdefault(text, sentences[len(self._texts) % len(sentences)])
        loads = any(forms.method_of(call) == "from_pretrained" for call, _ in self._calls[-1:])
        if ((loads and not name) or re.search(self.models["folders"], name)) and not forms.WORD.match(text):
            return self._scratch_name(text)
        return super()._text(form, name)


def _for_the_base(form: Made, declared: "Any") -> Made:
    """Of what the job's own constructor is given, what it may pass on."""
    own = getattr(form.callee, "own", {}).get("__init__")
    if own is None:
        return form
    spelled = own.node.args if isinstance(own, values.Function) else None
    names = [each.arg for each in spelled.args[1:]] if spelled else []
    given = dict(zip(names, form.positional), **form.keywords)
    keywords = {name: each for name, each in given.items() if name in declared}
    return Made(form.callee, form.positional if spelled and spelled.vararg and not names else [], keywords)


def _is_a_sound(form: Form) -> bool:
    """Its length must stay above that of a window, which a package may choose itself."""
    *others, length = getattr(form, "shape", None) or (0,)
    return (length or 0) >= _SHORTEST_SOUND and all((each or 0) <= _MOST_SOUNDS for each in others)


def _is_all_constants(form: Form) -> bool:
    """A call of an installed class, with no text that has a stand-in."""
    if forms.class_called(form) is None or any(isinstance(each, Heir) for each in form.parts):
        return False
    given = [each for part in form.parts[1:] for each in part.walk() if not isinstance(each, Row)]
    texts = [getattr(each, "thing", None) for each in given]
    is_kept = all(forms.WORD.match(each) for each in texts if type(each) is str)
    return is_kept and all(isinstance(each, Constant) for each in given)


def _without_patience(sleep: "Any") -> "Any":
    def sleeping(seconds: float) -> None:
        if seconds > _LONGEST_WAIT:  # before another attempt to download
            raise Unlike
        sleep(seconds)

    return sleeping
