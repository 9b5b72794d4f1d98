"""The form of what the job hands to a package: enough to make a stand-in, and none of its data."""

import re

from envscan.agent.rehearsal import members, values
from envscan.agent.rehearsal.values import Instance, Items, Keywords, Product, Real, Value

MYPY = False
if MYPY:
    from collections.abc import Iterable, Iterator
    from typing import Any

WORD = re.compile(r"[\w+-]{0,32}\Z")


class Form:
    parts: "tuple[Form, ...]" = ()
    name = ""  # dotted, where an installed function has led to it

    def walk(self, seen: "set[Form] | None" = None) -> "Iterator[Form]":
        """Itself and all that it is made of, each once."""
        seen, waiting = set() if seen is None else seen, [self]
        while waiting:
            form = waiting.pop()
            if form not in seen:
                seen.add(form)
                yield form
                waiting += form.parts


OWN = Form()  # a class or an object of the job's, for which nothing can stand
ANYTHING = Form()  # where only the keyword is asked about
SPREAD = "**"  # in place of a keyword, for a mapping that is spread out


class Constant(Form):
    """Or an installed module, class or function."""

    def __init__(self, thing: "Any", name: str = "") -> None:
        self.thing, self.name = thing, name


class Saved(Form):
    """The name of a file that an earlier step has written."""

    def __init__(self, text: Form, by: Form) -> None:
        self.text, self.by, self.parts = text, by, (by,)


class Callback(Form):
    """A function of the job's."""


class Data(Form):
    def __init__(self, code: str = "", shape: "tuple[int | None, ...] | None" = None, name: str = "") -> None:
        """`code` makes its stand-in; without it, not even the class is known."""
        self.code, self.shape, self.name = code, shape, name
        self.levels = 0  # of its labels, where they are known
        self.choices: "Form | None" = None  # the words that it is drawn from


class Row(Form):
    def __init__(self, parts: "Iterable[Form]", kind: type) -> None:
        """A dict's parts are its keys and values in turn."""
        self.parts, self.kind = tuple(parts), kind
        self.is_lost = False  # something may have changed it


class Part(Form):
    """An attribute, or else an item."""

    def __init__(self, whole: Form, attribute: str = "", key: "Form | None" = None) -> None:
        self.whole, self.attribute, self.key = whole, attribute, key
        self.parts = (whole, key) if key else (whole,)
        self.is_unpacked = False  # as in `a, b = whole`
        self.name = "%s.%s" % (whole.name, attribute) if whole.name and attribute else whole.name


class Blend(Form):
    """What an operator gives: data like that of its operands."""

    def __init__(self, parts: "Iterable[Form]", operator: str) -> None:
        self.parts, self.operator = tuple(parts), operator
        self.name = next((each.name for each in self.parts if each.name), "")


class Made(Form):
    """What an installed function or class returns."""

    def __init__(self, callee: Form, positional: "list[Form]", keywords: "dict[str, Form]") -> None:
        self.callee, self.positional, self.keywords = callee, positional, keywords
        self.parts, self.name = (callee, *positional, *keywords.values()), callee.name
        self.otherwise = Data()  # what is known of it, if it cannot be made
        self.is_an_instance = False  # the rehearsal has a value of its own for it


class Heir(Form):
    """A class of the job's with installed `bases`. Only its members' names and signatures are kept."""

    def __init__(self, title: str, bases: "tuple[type, ...]", own: "dict[str, Value]", name: str) -> None:
        self.title, self.bases, self.own, self.name = title, bases, own, name
        self.texts: "list[str]" = []  # of the job's files
        self.has_own_base = False


class Step:
    """What the job does with a package, or to something that a package has made."""

    def __init__(self, form: Form, site: str, handlers: "list[Any]", can_be_tried: bool) -> None:
        self.form, self.site, self.handlers, self.can_be_tried = form, site, handlers, can_be_tried
        self.package = form.name.partition(".")[0]
        self.suspects: "set[str]" = set()  # the words on which reading says that it may fail
        self.is_incidental = False  # it has no data, and is made only for a step that needs its result
        self.left_out: "tuple[Form, ...]" = ()  # the earlier calls of that package which have no data


def method_of(form: Form) -> str:
    """Empty unless it is a call of an attribute."""
    return str(getattr(getattr(form, "callee", None), "attribute", ""))


def class_called(form: Form) -> "Any":
    """None unless it is a call of an installed class."""
    callee = getattr(form, "callee", None)
    thing = getattr(callee, "thing", None)
    if isinstance(callee, Part) and isinstance(callee.whole, Constant):
        thing = getattr(callee.whole.thing, "__dict__", {}).get(callee.attribute)
    return thing if values.is_class(thing) else None


def text_of(form: Form) -> str:
    """Empty unless it is a string."""
    return form.thing if isinstance(form, Constant) and type(form.thing) is str else ""


def is_a_packages(form: Form) -> bool:
    """Whether it is data or an object that a package has made."""
    return bool(form.name) and not isinstance(form, Constant)


def has_data(form: Form) -> bool:
    """Whether envscan has something of its own to put into it."""
    return any(map(_is_replaced, form.walk()))


def _is_replaced(form: Form) -> bool:
    is_a_range = type(getattr(form, "thing", None)) is range
    return isinstance(form, (Data, Callback)) or is_a_range or is_a_table(form) or is_a_sentence(form)


def words_in(form: Form) -> "set[str]":
    """The job's modes and names in that call."""
    inner = (words_in(each) for each in form.parts if isinstance(each, Row))
    return set(filter(WORD.match, filter(None, map(text_of, form.parts)))).union(*inner)


def is_a_sentence(form: Form) -> bool:
    text = getattr(form, "thing", None)
    return type(text) is str and bool(re.match(r"[^\W\d]+(?:[,.]? [\w']+)+[.!?]?\Z", text))


def is_a_table(form: Form) -> bool:
    """Unlike a pair of numbers, which is more often a size or a range."""
    return shape_of(form) > (2,) or len(shape_of(form)) > 1


def shape_of(form: Form) -> "tuple[int, ...]":
    """Of a list of numbers, or of such lists; else empty."""
    if not (isinstance(form, Row) and form.kind is list and form.parts):
        return ()
    if all(type(getattr(each, "thing", None)) in (int, float) for each in form.parts):
        return (len(form.parts),)
    inner = set(map(shape_of, form.parts))
    return (len(form.parts), *inner.pop()) if len(inner) == 1 and all(inner) else ()


def of_value(value: Value, objects: "dict[str, str]") -> Form:
    """As far as the value alone tells. `objects` are the classes that have a stand-in."""
    if type(value.thing) is tuple:
        return Row(map(Constant, value.thing), tuple)
    if isinstance(value, Real):
        return Constant(value.thing, value.name or values.name_of(value.thing))
    if isinstance(value, Items) and not value.is_open:
        return Row([of_value(each, objects) for each in value.items], list if value.is_list else tuple)
    if isinstance(value, Keywords) and not value.is_open:
        pairs = ((Constant(key), of_value(each, objects)) for key, each in value.items.items())
        return Row([each for pair in pairs for each in pair], dict)
    if isinstance(value, values.Function):
        return Callback()
    kinds = value.kinds if isinstance(value, Product) else ()
    if isinstance(value, Instance):
        if value.form or not isinstance(value.kind, Real):
            return value.form or OWN
        kinds = (value.kind.thing,)
    for name, code in objects.items() if len(kinds) == 1 else ():
        if members.loaded(name) is kinds[0]:
            return Data(code, name=name)
    return Data() if values.is_unknown(value) or isinstance(value, Items) else OWN
