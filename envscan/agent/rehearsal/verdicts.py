"""Whether a stand-in call has failed because two releases do not fit, and not because of its data."""

import importlib.util
import re
import sys
import types

from envscan.agent import failures
from envscan.agent.attempts import Failed
from envscan.agent.rehearsal import forms, history, members, values
from envscan.agent.rehearsal.forms import Form

MYPY = False
if MYPY:
    from collections.abc import Iterator
    from typing import Any

_KEYWORD = re.compile(
    r"(?i)(?:unexpected|invalid|unknown|unrecogni[sz]ed) (?:keyword|argument|kwarg|propert)[\w ()]*"
    r":? ?[\[({]?['\"]?\b(\w+)['\"]"
    r"|'(\w+)' is an invalid keyword|has no property '(\w+)'|Invalid parameter '?(\w+)'? for"
    r"|keyword (?:[a-z]+_)?(\w+) is not recogni"
)
_REFUSES_A_CHOICE = re.compile(
    r"(?i)must be (?:one of|in|either|an? str among)|parameter of \S+ must be"
    r"|not an? (?:valid|recogni[sz]ed|known)|\b(?:invalid|unknown|unrecogni[sz]ed|unsupported) \w+"
    r"|(?:valid|supported) (?:options|values) are"
)
_DOES_NOT_KNOW = re.compile(
    r"(?i)\b(?:unknown|unrecogni[sz]ed|invalid|not an? (?:valid|known|recogni[sz]ed))\b"
)
_DEMANDS = re.compile(
    r"(?i)(?:must|need to|have to|please) (?:specify|provide|pass|set) (?:the |an? )?[`'\"]?(\w+)"
    r"|(\w+)[`'\"]? (?:parameter |argument )?(?:is required|must be (?:specified|provided|given|set))"
)
_ABOUT_DATA = re.compile(
    r"(?i)\b(?:column|label|level|index|key|categor|feature|node|variable|dimension|target|class|shape|literal"
    r"|entry|sample|dtype|file|name|cast)"
)
_WRONG_CLASS = re.compile(
    r"object has no attribute|too many values|could not convert string to float: '\W|Buffer dtype mismatch"
)
_ABOUT_SIZE = re.compile(
    r"(?i)empty|singleton|size|shape|exceed|[<>]=|0-d|\d-?D\b|dimension|at least|no numeric|len\(|same length"
    r"|length-1|to a Python scalar|InvalidParameter|Got -?\d|stand.in|pickle"
)
_NEVER_OF_DATA = re.compile(r"^NameError|Can't instantiate abstract class|can't set attribute|has no setter")


class Circumstances:
    """How near a stand-in call has come to the job's."""

    def __init__(
        self, step: forms.Step, made: "dict[Form, Any]", guessed: "set[Form]", defaulted: "set[str]"
    ) -> None:
        """`made` has stood for each form. What is `guessed` may be of another class or shape."""
        self.defaulted = defaulted  # the parameters whose default has stood for an unknown value
        self.form = step.form
        self.made = {each: made[each] for each in step.form.walk() if each in made}
        self.doubtful = [thing for each, thing in self.made.items() if not guessed.isdisjoint(each.walk())]
        self.has_left_out = any(each not in made for each in step.left_out)
        self.is_exact = guessed.isdisjoint(step.form.walk()) and not self.has_left_out


class Verdict:
    def __init__(self, failed: Failed, order: "dict[str, Any]", how: Circumstances) -> None:
        self.is_exact, self.made, self.doubtful = how.is_exact, how.made, how.doubtful
        self.defaulted = how.defaulted
        self.error, self.facts, self.form = failed.error, failed.facts, how.form
        self.tables, self.histories = order["tables"], order["histories"]
        self.text: str = self.facts["error"]
        self.name: str = self.facts.get("name", "")
        self.frames = [frame for frame, _ in failures.frames_of(self.error)]
        self.frames = [each for each in self.frames if not members.is_standard(package_at(each))]

    def is_plain(self) -> bool:
        lacks = self.facts.get("lacks")
        if self._may_follow_from_a_default():
            return False
        if lacks == "member":
            return self._lacks_a_member()
        if lacks == "name":
            return self._lacks_a_name()
        if isinstance(self.error, ImportError) or failures.is_mismatch(self.text):
            return True
        if lacks == "arguments":
            return self._refuses_arguments()
        keyword = _KEYWORD.search(self.text)
        if keyword:
            return self._refuses_keyword(next(filter(None, keyword.groups())))
        if lacks == "keyword" and self._is_deliberate():  # a handler has put other words to it
            return self._refuses_keyword(self.name)
        rows = (row for row in self.tables["stricter"] if "call" in row or self.is_exact)
        says = [row["says"] for row in rows] + list(self.tables["demands"])
        is_told = re.search(self.tables["stand_ins"]["says_removed"], self.text)
        if is_told or _NEVER_OF_DATA.search(self.text) or any(each in self.text for each in says):
            return True
        is_misused = self._refuses_no_data() or self._misuses_python() or self._demands_an_option()
        return is_misused or self._refuses_a_choice() or self._is_of_types()

    def _may_follow_from_a_default(self) -> bool:
        """An extra is demanded by a function whose option the job may have set so as to do without it."""
        is_demanded = isinstance(self.error, ImportError) and self._is_deliberate()
        return is_demanded and any(self.defaulted.intersection(each.f_locals) for each in self.frames[-1:])

    def told(self) -> "dict[str, Any]":
        """The failure's facts. Where one package refuses what the job spells, it is the job that asks."""
        hand_on = self.tables["stand_ins"]["models"]["hand_on"]
        packages = {package_at(each) for each in self.frames if each.f_globals.get("__name__") not in hand_on}
        is_refused = _KEYWORD.search(self.text) or self._refuses_a_choice() or self._demands_an_option()
        if self.facts.get("lacks") or len(packages) > 1 or not is_refused:
            return self.facts
        holder = "".join(packages) or self.form.name.partition(".")[0]
        return dict(self.facts, lacks="arguments", holder=holder, owner=self.form.name.rpartition(".")[2])

    def gist(self) -> str:
        """The same for failures that are alike."""
        return re.sub(r"0x\w+|\d+", "", self.text)

    def is_about(self, words: "set[str]") -> bool:
        """Whether it fails on a member that reading has suspected, and that such a class used to have.

        Or the function turns down the data's shape, now that it ignores a keyword: a word that ends in `=`.
        """
        if any(each.endswith("=") for each in words) and self._refuses_the_shape():
            return True
        bases = {members.package_of(each) for each in self._classes()}.intersection(self.histories)
        is_dropped = any(self.name in history.dropped_members(self.histories[each]) for each in bases)
        return self.name in words and is_dropped

    def _refuses_the_shape(self) -> bool:
        is_its_own = len(self.frames) == 1 and self._is_deliberate()
        # The stand-in for a number may ask for more room than the job's, unless it is a range of values.
        ranges = [each for name, each in getattr(self.form, "keywords", {}).items() if "range" in name]
        given = (getattr(each, "thing", None) for each in self.form.parts if each not in ranges)
        has_a_size = any(type(each) in (int, float) for each in given)
        return bool(self.is_exact and is_its_own and _ABOUT_SIZE.search(self.text) and not has_a_size)

    def _classes(self) -> "list[type]":
        kinds = failures.classes_called(self.facts.get("owner", ""))
        kinds = [each for each in kinds if failures.module_of(each) == self.facts["holder"]]
        return [base for each in kinds for base in each.__mro__[:-1]]

    def _asker(self) -> "Any":
        """The frame that spells the name; None if the job does."""
        return next((each for each in reversed(self.frames) if self.name in each.f_code.co_names), None)

    def _lacks_a_name(self) -> bool:
        holder = self.facts["holder"]
        try:  # any call that was not tried may have imported it
            is_a_submodule = importlib.util.find_spec("%s.%s" % (holder, self.name))
        except Exception:
            is_a_submodule = None
        asker = self._asker()
        is_a_neighbours = asker and package_at(asker) != holder.partition(".")[0]
        return bool(is_a_neighbours and not is_a_submodule) and not members.may_be_given(
            sys.modules[holder], self.name, []
        )

    def _lacks_a_member(self) -> bool:
        """A stand-in may be of another class than the job's data, or lack its columns."""
        if self.name in self.tables["demands"]:
            return True
        kinds, asker = self._classes(), self._asker()
        is_called = getattr(getattr(self.form, "callee", None), "attribute", "") == self.name or any(
            "%s(" % self.name in each["code"] for each in self.facts["frames"]
        )
        may_be_a_column = not (self.is_exact or is_called) and any(hasattr(each, "keys") for each in kinds)
        if not kinds or (may_be_a_column and not asker):
            return False
        if self._changed_classes():
            is_its_own = asker and all(members.package_of(each) == package_at(asker) for each in kinds)
            return not (is_its_own or self.name.endswith("_"))
        if not asker:
            return self.is_exact and is_called and not members.may_be_given(kinds[0], self.name, [])
        if all(members.package_of(each) in (package_at(asker), "abc") for each in kinds):
            return False
        if self.is_exact or self._is_no_guess(kinds[0]):
            return not (self.name.endswith("_") or members.may_be_given(kinds[0], self.name, []))
        return not (may_be_a_column or members.classes_with(self.name) or members.is_set_anywhere(self.name))

    def _is_no_guess(self, kind: type) -> bool:
        """The class of that object is the job's choice or the package's, whatever the data."""
        homes = {members.package_of(each) for thing in self.doubtful for each in type(thing).__mro__}
        is_given = any(type(each) is kind for each in self.made.values())
        may_be_of_data = members.package_of(kind) in self.tables["stand_ins"]["of_data"] and not is_given
        return not (hasattr(kind, "shape") or may_be_of_data or members.package_of(kind) in homes)

    def _changed_classes(self) -> "list[str]":
        """Of the class and its bases, those that have that member in only some releases."""
        paths = ((each.__name__, self.histories.get(members.package_of(each))) for each in self._classes())
        return [
            kind for kind, path in paths if path and kind in history.classes_that_changed(path, self.name)
        ]

    def _crosses(self) -> bool:
        """Whether the function that has refused is another package's than the one that called it."""
        callers = [each for each in self.frames if not _only_hands_on(each)]
        return bool(callers) and package_at(callers[-1]) != self.facts.get("holder", "").partition(".")[0]

    def _refuses_arguments(self) -> bool:
        line = "".join(each["code"] for each in self.facts["frames"][-1:])
        return self._crosses() and not re.search(r"[(,] ?\*", line)

    def _refuses_keyword(self, keyword: str) -> bool:
        if any(keyword in getattr(each, "keywords", ()) for each in self.form.walk()):
            return True
        packages = set(map(package_at, self.frames)) | {self.facts.get("holder", "").partition(".")[0]}
        is_compiled = any(not each.f_code.co_filename.endswith(".py") for each in self.frames[-1:])
        frames = (frame for each in failures.chain(self.error) for frame, _ in failures.frames_of(each))
        is_spelled = any(keyword in _constants(each.f_code) for each in frames)
        return (is_spelled or is_compiled) and len(packages) > 1

    def _entries(self) -> "Iterator[tuple[Any, list[Any]]]":
        """The last frame of another package than the one that has raised, with the frames after it."""
        others = [
            at for at, each in enumerate(self.frames) if package_at(each) != package_at(self.frames[-1])
        ]
        for at in others[-1:]:
            yield self.frames[at], self.frames[at + 1 :]

    def _refuses_a_choice(self) -> bool:
        """A mode that the job or the asker spells, and that the data has no part in."""
        text = self.text.partition(":")[2]
        if self._knows_no_such_name(text):
            return True
        if not (isinstance(self.error, (ValueError, TypeError, OSError)) and _REFUSES_A_CHOICE.search(text)):
            return False
        option = re.search(
            r"The '(\w+)' parameter of \S+ must be.* Got (?:None|True|False|'[\w-]+') instead", text
        )
        if option:
            return True
        is_about_data = _ABOUT_DATA.search(re.sub(r"'[^']*'", "", text).partition(",")[0])
        return not is_about_data and (self._names_an_option(text) or self._quotes_a_mode(text))

    def _knows_no_such_name(self, text: str) -> bool:
        """A package is asked, with no data, for a model or a metric that it does not have."""
        asked = filter(None, map(forms.text_of, self.form.parts))
        is_quoted = any(re.search(r"(?<![\w.-])%s(?![\w-])" % re.escape(each), text) for each in asked)
        is_constant = all(isinstance(each, forms.Constant) for each in self.form.parts[1:])
        is_of_an_object = any(isinstance(each, forms.Made) for each in self.form.parts[0].walk())
        is_alone = self.is_exact and is_constant and not is_of_an_object
        return bool(is_alone and is_quoted and self._is_deliberate() and _DOES_NOT_KNOW.search(text))

    def _demands_an_option(self) -> bool:
        """One that the function names, and that used to have a default."""
        found = _DEMANDS.search(self.text) if self.is_exact and self._is_deliberate() else None
        if not found or len(set(map(package_at, self.frames))) != 1:
            return False
        name, frame = found[1] or found[2], self.frames[-1]
        is_unset = frame.f_locals.get(name, 0) is None and name not in getattr(self.form, "keywords", ())
        return is_unset and frame.f_code.co_name == self.form.name.rpartition(".")[2]

    def _is_deliberate(self) -> bool:
        return any(each["code"].startswith("raise") for each in self.facts["frames"][-1:])

    def _names_an_option(self, text: str) -> bool:
        """As in "Unknown window type", where the job has given a word or a flag for that."""
        given = {name: getattr(each, "thing", 0) for name, each in getattr(self.form, "keywords", {}).items()}
        kept = (name for name, each in given.items() if type(each) in (str, bool, type(None)) or each != each)
        return any(re.search(r"(?i)(?:invalid|unknown|unrecogni.ed|got) %s\b" % each, text) for each in kept)

    def _quotes_a_mode(self, text: str) -> bool:
        held = {each for frame in self.frames for each in frame.f_locals.values() if type(each) is str}
        quoted = held.intersection(re.findall(r"(?:['\"]|: )([\w-]+)", text))
        if any(quoted & forms.words_in(each) for each in self.form.walk() if isinstance(each, forms.Made)):
            return True
        spellings = [quote % word for word in quoted for quote in ("'%s'", '"%s"')]
        paths = (
            path for asker, _ in self._entries() for _, path in members.loaded_sources(package_at(asker))
        )
        return any(each in members.text_of(path) for path in paths for each in spellings)

    def _is_of_types(self) -> bool:
        """An object is of the wrong class, which does not depend on the data's values."""
        is_of_a_class = isinstance(self.error, TypeError) and not _ABOUT_SIZE.search(self.text)
        is_pythons = type(self.error) in (AttributeError, ValueError) and _WRONG_CLASS.search(self.text)
        may_be_no_result = "None" in self.text and forms.has_data(self.form)
        is_inside = set(map(package_at, self.frames)).difference(self.tables["stand_ins"]["foundations"])
        return bool(self.is_exact and is_inside and (is_of_a_class or is_pythons) and not may_be_no_result)

    def _misuses_python(self) -> bool:
        """A constructor of Python's own library asserts that it is not called so."""
        last = [frame for frame, _ in failures.frames_of(self.error)[-1:] if frame not in self.frames]
        is_a_constructor = any(each.f_code.co_name == "__init__" for each in last)
        return bool(self.frames) and is_a_constructor and type(self.error) is AssertionError

    def _refuses_no_data(self) -> bool:
        """A neighbour turns down a call that holds nothing but constants and its own objects."""
        is_of_contents = type(self.error) in (KeyError, IndexError, AttributeError, StopIteration)
        if is_of_contents or isinstance(self.error, OSError) or "Fitted" in self.text:
            return False
        for asker, inner in self._entries():
            code, spelled = inner[0].f_code, _constants(asker.f_code)
            count = code.co_argcount + code.co_kwonlyargcount + bin(code.co_flags & 12).count("1")
            given = [inner[0].f_locals.get(name) for name in code.co_varnames[:count]]
            is_known = package_at(inner[0]) in self.histories and self._is_deliberate()
            return is_known and all(_is_free_of_data(each, spelled, 1) for each in given)
        return False


def package_at(frame: "Any") -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _only_hands_on(frame: "Any") -> bool:
    """As a decorator's wrapper does."""
    return bool(frame.f_code.co_flags & 12 == 12 and frame.f_code.co_freevars)


def _constants(code: "Any") -> "set[Any]":
    found, waiting = set(), list(code.co_consts)
    while waiting:
        each = waiting.pop()
        if type(each) in (tuple, frozenset):
            waiting += each
        elif type(each) is types.CodeType:
            waiting += each.co_consts
        else:
            found.add(each)
    return found


def _is_free_of_data(thing: "Any", spelled: "set[Any]", depth: int) -> bool:
    if type(thing) in (int, float, str):
        return thing in spelled
    if type(thing) in (list, tuple, dict):
        parts = list(thing.values() if type(thing) is dict else thing)
        return bool(parts or type(thing) is not list) and all(
            _is_free_of_data(each, spelled, depth) for each in parts
        )
    if thing is None or type(thing) is bool or values.is_class(thing):
        return True
    is_sized = hasattr(type(thing), "__len__") or hasattr(type(thing), "__array__")
    if is_sized or not hasattr(thing, "__dict__") or callable(thing):
        return False
    return not any(
        hasattr(each, "shape") and len(each.shape) and each.size > 2 for each in vars(thing).values()
    )
