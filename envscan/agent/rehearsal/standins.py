"""Makes what stands in for the job's data and objects, in a fork, from their forms.

Flags, modes, classes and small counts choose a package's path, and are kept. Data, other numbers, texts and
paths are envscan's own, and none of the job's functions is called.
"""

import inspect
import os
import re
import sys
from functools import lru_cache

from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import forms, members, values
from envscan.agent.rehearsal.forms import Blend, Constant, Data, Form, Made, Part, Row
from envscan.agent.rehearsal.verdicts import Circumstances, Verdict

MYPY = False
if MYPY:
    from collections.abc import Iterator
    from typing import Any

_LARGEST_COUNT = 16
LARGEST_EFFORT = 12
_MOST_WORDS = 12
_COLUMNS = 4
_COLUMN = "a column"  # in place of a parameter's name
_APPLIES = {"Add": "__add__", "Mult": "__mul__", "BitOr": "__or__", "Sub": "__sub__"}
LEFT_OUT, REQUIRED = object(), inspect.Parameter.empty


class Unlike(BaseException):
    """Nothing can stand for something that may choose the function's path."""


class StandIns:
    def __init__(self, tables: "dict[str, Any]", turn: int, steps: "list[forms.Step]") -> None:
        """Each `turn` has other data. The words in the `steps` may name its columns."""
        self.tables, self.turn = tables, turn
        self.words = sorted({word for each in steps for word in forms.words_in(each.form)})[:_MOST_WORDS]
        self.rows: int = tables["rows"][turn % len(tables["rows"])]
        self.made: "dict[Form, Any]" = {}
        self.guessed: "set[Form]" = set()  # what may be of another class or shape than the job's
        self.guesses: "set[Form]" = set()  # those of them in the call that failed last
        self._defaulted: "set[str]" = set()
        self._failed: "set[Form]" = set()
        self._spoiled: "list[Any]" = []
        self._texts: "dict[str, str]" = {}
        self._draws = 0
        for module, code in tables["first"].items():
            if module in sys.modules:
                self._evaluate(code)

    def take(self, form: Form) -> "Any":
        """Make that call, or read that part. If it fails, what it was given may be left half changed."""
        try:
            self.made[form] = self._call(form) if isinstance(form, Made) else self._part(form)
        except BaseException:
            self.guesses = self.guessed.intersection(form.walk())
            self.skip(form)
            raise
        return self.made[form]

    def verdict(self, failed: Failed, attempts: Attempts, step: forms.Step) -> Verdict:
        """On the step that has just failed."""
        return Verdict(failed, attempts.order, self._circumstances(step))

    def _circumstances(self, step: forms.Step) -> Circumstances:
        return Circumstances(step, self.made, self.guesses, self._defaulted)

    def skip(self, form: Form) -> None:
        self._failed.add(form)
        waiting = [] if self._changes_nothing(form) else list(form.parts)
        while waiting:
            each = waiting.pop()
            if each in self.made and not self._is_data(self.made[each]):
                self._spoiled.append(self.made[each])
            elif not isinstance(each, Constant):
                self.guessed.add(each)
            waiting += each.parts if isinstance(each, (Row, Part)) else ()

    def _changes_nothing(self, form: Form) -> bool:
        return isinstance(form, Part) or bool(re.match(self.tables["changes_nothing"], forms.method_of(form)))

    def taint(self, form: Form) -> None:
        """A call with a guess among its arguments passes the doubt on to the object that it may change."""
        changed = form.parts[:2] if isinstance(form, Made) else ()
        self.guessed.update(
            getattr(each, "whole", each) for each in changed if not isinstance(each, Constant)
        )

    def _is_data(self, thing: "Any") -> bool:
        """Whatever is done to it, it stays data of its class."""
        kinds = tuple(filter(None, map(members.loaded, self.tables["objects"])))
        return values.is_plain(thing) or isinstance(thing, (list, *kinds))

    def _call(self, form: Made) -> "Any":
        callee = self.of(form.callee, "self")
        positional, keywords = self._arguments(form, parameters_of(callee))
        return callee(*positional, **keywords)

    def _arguments(self, form: Made, declared: "Any") -> "tuple[list[Any], dict[str, Any]]":
        names = [name for name, each in declared.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        defaults = {name: each.default for name, each in declared.items()}
        positional = []
        for name, each in zip(names + [""] * len(form.positional), form.positional):
            made = self._argument(each, name, defaults.get(name, REQUIRED))
            positional.append(defaults[name] if made is LEFT_OUT else made)
        keywords = {
            name: self._argument(each, name, defaults.get(name)) for name, each in form.keywords.items()
        }
        keywords.update(keywords.pop(forms.SPREAD, {}))
        return positional, {name: each for name, each in keywords.items() if each is not LEFT_OUT}

    def _argument(self, form: Form, name: str, default: "Any") -> "Any":
        return _refuse() if name == forms.SPREAD else self.of(form, name, default)

    def _part(self, form: "Any") -> "Any":
        whole = self.of(form.whole, "self")
        return getattr(whole, form.attribute) if form.attribute else whole[self.of(form.key, "key", None)]

    def of(self, form: Form, name: str = "", default: "Any" = REQUIRED) -> "Any":
        """For a parameter of that name, with that default."""
        if form is forms.ANYTHING:
            return object()
        if isinstance(form, Constant):
            return self._constant(form, name, default)
        if isinstance(form, forms.Saved):
            return self.of(form.text, name, default) if form.by in self.made else _refuse()
        if isinstance(form, Row):
            return self._unknown(form, name, default) if form.is_lost else self._row(form, name, default)
        if isinstance(form, forms.Callback):
            self.guessed.add(form)
            return self._callback()
        if form in self._failed:
            self.guessed.add(form)
            otherwise = form.otherwise if isinstance(form, Made) else Data()
            return self.of(otherwise, name, default) if self._is_from_data(form) else _refuse()
        if form not in self.made:
            if isinstance(form, Data) and not form.code:
                return self._unknown(form, name, default)
            self.made[form] = self._new(form, name)
        held = [] if self._is_data(self.made[form]) else list(map(self.made.get, self._within(form)))
        return _refuse() if set(map(id, held)).intersection(map(id, self._spoiled)) else self.made[form]

    def _within(self, form: Form) -> "Iterator[Form]":
        """What its stand-in was made of."""
        return form.walk()

    def _is_from_data(self, form: Form) -> bool:
        return form.name.partition(".")[0] in self.tables["of_data"]

    def _new(self, form: Form, name: str) -> "Any":
        if isinstance(form, Data):
            return self._data(form, name)
        if isinstance(form, Blend):
            return self._blend(form, name)
        return self.take(form) if isinstance(form, (Made, Part)) else _refuse()

    def _role(self, name: str) -> str:
        return "labels" if name == _COLUMN or re.search(self.tables["labels"], name) else "table"

    def _kind_of_data(self) -> "dict[str, str]":
        kinds = [row for row in self.tables["data"] if row["module"] in sys.modules]
        return dict(kinds[self.turn % len(kinds)])

    def _unknown(self, form: Form, name: str, default: "Any") -> "Any":
        self.guessed.add(form)
        if type(default) in (int, float):
            self._defaulted.add(name)
            return LEFT_OUT
        is_data = (
            default is REQUIRED or self._role(name) == "labels" or re.search(self.tables["tables"], name)
        )
        if name == "self" or not is_data:
            raise Unlike
        return self._evaluate(self._kind_of_data()[self._role(name)])

    def _data(self, form: Data, name: str) -> "Any":
        if form.shape is None:
            self.guessed.add(form)
            is_flat = form.code == "NUMBERS" and (self._role(name) == "labels" or self.turn % 2)
            return self._evaluate(form.code, (self.rows,) if is_flat else None, form.levels)
        sizes = [self._size(each or (_COLUMNS if at else self.rows)) for at, each in enumerate(form.shape)]
        made = self._evaluate(form.code, tuple(sizes), form.levels or len(getattr(form.choices, "parts", ())))
        if isinstance(form.choices, Row):
            return sys.modules["numpy"].array([self.of(each) for each in form.choices.parts])[made]
        self.guessed.update([form] if form.choices and not isinstance(form.choices, Constant) else [])
        return made

    def _size(self, count: int) -> int:
        return count if count <= _LARGEST_COUNT else self.rows

    def _blend(self, form: Blend, name: str) -> "Any":
        given = [self.of(each, name) for each in form.parts if not isinstance(each, Constant)]
        if len(given) == 2 and form.operator in _APPLIES and not any(map(self._is_data, given)):
            return getattr(given[0], _APPLIES[form.operator])(given[1])  # a package's way to join its objects
        if not given or not all(hasattr(each, "shape") and self._is_data(each) for each in given):
            raise Unlike
        is_sparse = [hasattr(each, "nnz") for each in given]
        if any(is_sparse) and (form.operator == "Div" or not all(is_sparse)):
            raise Unlike  # the result may be dense
        like = max(given, key=_richness)
        if len({each.shape for each in given}) > 1 or len(set(map(type, given))) > 1:
            self.guessed.add(form)
        if form.operator == "MatMult" and not all(is_sparse):
            self.guessed.add(form)
            like = min(given, key=lambda each: len(each.shape))
        if form.operator == "Compare":
            return like > like.mean()
        is_fractional = form.operator == "Div" or any(
            type(getattr(each, "thing", 0)) is float for each in form.parts
        )
        if form.operator.startswith("Bit"):
            return like.copy() if hasattr(like, "copy") else like
        if any(type(each.thing) not in (int, float) for each in form.parts if isinstance(each, Constant)):
            self.guessed.add(form)
        return like * (1.0 if is_fractional else 1)

    def _callback(self) -> "Any":
        def stand_in(*_: "Any", **__: "Any") -> float:
            self._draws += 1
            return self._draws * 0.37 % 1

        return stand_in

    def _row(self, form: Row, name: str, default: "Any") -> "Any":
        is_option = re.search(self.tables["options"], name) or not (
            default is REQUIRED or self._role(name) == "labels" or re.search(self.tables["tables"], name)
        )
        shape = forms.shape_of(form)
        if forms.is_a_table(form) and not is_option:
            numbers = [each.thing for each in form.walk() if isinstance(each, Constant)]
            are_whole = all(type(each) is int for each in numbers)
            if not are_whole and len(shape) == 2 and _has_a_whole_column(form):
                self.guessed.add(form)  # a frame would keep its type, where the stand-in has only one
            levels = min(len(set(numbers)), _LARGEST_COUNT) if are_whole else 0
            return _nested(tuple(map(self._size, shape)), levels, iter(range(self.turn, sys.maxsize)))
        inner = None if is_option else REQUIRED
        role = name if is_option else _COLUMN if form.kind is dict else ""
        is_long = len(form.parts) > _LARGEST_COUNT and form.kind is list and not is_option
        parts = (form.parts * self.rows)[: self.rows] if is_long else form.parts
        made = [self.of(each, role, inner) for each in parts]
        if form.kind is dict:
            return dict(zip(made[::2], made[1::2]))
        given: "list[Any]" = [getattr(each, "thing", None) for each in parts]
        if all(type(each) in (int, float) for each in given) and len(set(made)) < len(set(given)):
            ranks = sorted(set(given))  # bounds and choices must stay apart
            made = [each * (1 + ranks.index(was)) / len(ranks) for each, was in zip(made, given)]
            made = [int(each) if type(was) is int else each for each, was in zip(made, given)]
        return form.kind(made)

    def _constant(self, form: Constant, name: str, default: "Any") -> "Any":
        thing = form.thing
        if type(thing) is str:
            return self._text(form, name)
        if isinstance(thing, (os.PathLike, bytes)):
            return self._path(str(thing)) if not isinstance(thing, bytes) else _refuse()
        if type(thing) is slice:
            ends = (thing.start, thing.stop, thing.step)
            return thing if all(abs(each or 0) <= _LARGEST_COUNT for each in ends) else slice(None)
        if type(thing) is range:
            return range(self.turn + 1, self.turn + 1 + self._size(len(thing)))
        if type(thing) is int and thing:
            if re.search(self.tables["workers"], name):
                return 1
            if re.search(self.tables["effort"], name):
                return min(thing, LARGEST_EFFORT)
            if abs(thing) > _LARGEST_COUNT:
                return default if type(default) is int and default > _LARGEST_COUNT else self.rows
        if type(thing) is float and abs(thing) not in (0, 1, float("inf")) and thing == thing:
            if type(default) is float and default * thing > 0 and (default < 1) == (thing < 1):
                return default
            return (0.25 if abs(thing) < 1 else 2.5) * (1 if thing > 0 else -1)
        return thing

    def _text(self, form: Constant, name: str) -> str:
        text = form.thing
        if forms.WORD.match(text) and not re.search(self.tables["secrets"], name):
            return str(text)
        self.guessed.add(form)
        if forms.is_a_sentence(form):
            sentences = self.tables["sentences"]
            return self._texts.setdefault(text, sentences[len(self._texts) % len(sentences)])
        return self._path(text)

    def _path(self, text: str) -> str:
        """In the scratch folder, with the same suffix. A formula, an address or a format has no stand-in."""
        suffix = re.match(r"[\w./~-]*?\w((?:\.[a-z]\w{0,7}){1,2})\Z", text)
        if not suffix:
            raise Unlike
        return self._scratch_name(text, suffix[1])

    def _scratch_name(self, path: str, suffix: str = "") -> str:
        name = "stand-in-%d-%d%s" % (os.getpid(), len(self._texts), suffix)
        return self._texts.setdefault(os.path.normpath(path), name)

    def _evaluate(
        self, code: str, shape: "tuple[int, ...] | None" = None, levels: int = 0, **more: "Any"
    ) -> "Any":
        self._draws += 1
        names: "dict[str, Any]" = {name: each for name, each in list(sys.modules.items()) if "." not in name}
        names.update(
            more,
            SHAPE=(self.rows, _COLUMNS) if shape is None else shape,
            LEVELS=self._size(levels) or 2 + self.turn % 2,
            SEED=100 * self.turn + self._draws,
            WORDS=self.words,
        )
        return eval(_expanded(code, tuple(self.tables["parts"].items())), names)


def parameters_of(callee: "Any") -> "Any":
    try:
        return inspect.signature(callee).parameters
    except (TypeError, ValueError):
        return {}


@lru_cache(None)
def _expanded(code: str, parts: "tuple[tuple[str, str], ...]") -> str:
    """A part may use those before it."""
    for name, part in reversed(parts):
        code = re.sub(r"\b%s\b" % name, "(%s)" % part, code)
    return code


def _richness(data: "Any") -> "tuple[bool, int, bool]":
    """An operator's result has its operands' labels, their most dimensions, and their fractions."""
    return hasattr(data, "index"), len(data.shape), "float" in str(getattr(data, "dtype", ""))


def _has_a_whole_column(table: Row) -> bool:
    columns = zip(*(row.parts for row in table.parts))
    return any(all(type(getattr(each, "thing", None)) is int for each in column) for column in columns)


def _nested(shape: "tuple[int, ...]", levels: int, counter: "Any") -> "Any":
    if shape:
        return [_nested(shape[1:], levels, counter) for _ in range(shape[0])]
    return next(counter) % levels if levels else 0.1 + next(counter) * 0.37 % 1


def _refuse() -> "Any":
    raise Unlike
