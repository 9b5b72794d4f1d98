"""Whether a stand-in call has failed between releases, where it had a tiny model or a hollow class."""

import glob
import inspect
import os
import re
import sys

from envscan.agent import failures
from envscan.agent.attempts import Failed
from envscan.agent.rehearsal import forms, heirs, members
from envscan.agent.rehearsal.forms import Form, Heir
from envscan.agent.rehearsal.verdicts import Circumstances, Verdict, package_at

MYPY = False
if MYPY:
    from typing import Any

_MISFITS = re.compile(r"(\w+)\(\) (?:got an unexpected keyword argument '(\w+)'|takes |missing \d+ required)")
_REFUSES_AN_OPTION = re.compile(
    r"(?i)validation error|must be|should be|has to be|expected|invalid|not (?:valid|supported)|required"
)
_OF_THE_MACHINE = re.compile(
    r"(?i)\b(?:file|director|folder|path|exist|found|key\b|token\b|environ|process|world|rank|download|device"
    r"|distributed|initiali|regist|memory|backend|availab)"
)
_OF_RANKS = frozenset(("world_size", "get_world_size", "num_processes", "n_gpu", "device_count"))
_REFUSES_A_CLASS = re.compile(r"(?i)must be of type|invalid (?:input )?type")
_QUOTES_A_CLASS = r"(?:, not|got|found|Got) (?:<class )?'?(?:[\w.]+\.)?%s\b|'%s' object is not"
_OF_CONTENTS = re.compile(r"(?i)None|dtype|Float|Long|Half|Double")


class WithModels:
    """The further circumstances of such a call."""

    def __init__(
        self, is_loaded: bool, is_foreign: bool, is_verbatim: bool, changed: "set[str]", misses_a_file: bool
    ) -> None:
        self.is_loaded = is_loaded  # something has come from the hub's stand-in
        self.is_foreign = is_foreign  # and may be of another family than the job's
        self.is_verbatim = is_verbatim  # it was given nothing but the job's own constants
        self.changed = changed  # but for these options
        self.misses_a_file = misses_a_file  # which the job would have found


class ModelVerdict(Verdict):
    def __init__(self, failed: Failed, order: "dict[str, Any]", how: Circumstances, more: WithModels) -> None:
        super().__init__(failed, order, how)
        self.models, self.more, self.is_loaded = self.tables["stand_ins"]["models"], more, more.is_loaded
        self.is_verbatim = more.is_verbatim and not how.has_left_out
        self.overridden, self.refused = self._overridden(), self._refused_object()

    def is_plain(self) -> bool:
        if self.more.misses_a_file or any(isinstance(each, OSError) for each in failures.chain(self.error)):
            return False
        if self.refused or self.overridden:
            return True
        if self.form.name.partition(".")[0] in self.models["plain"]:
            return False
        if self.facts.get("holder") == heirs.HOME:
            return self._lacks_set_up()
        if any(re.search(r"\b%s\b" % each.title, self.text) for each in self._heirs()):
            return False
        if self.is_loaded and self._may_be_a_setting():
            return False
        if self.more.is_foreign and not self._holds_for_any_family():
            return False
        return super().is_plain() or self._refuses_its_options()

    def told(self) -> "dict[str, Any]":
        told = self._told()
        frames = told["frames"]
        if told.get("lacks") in ("member", "keyword", "arguments"):
            frames = [each for each in frames if each["module"] not in self.models["hand_on"]]
        return dict(told, frames=frames, subject=self._subject())

    def _subject(self) -> str:
        """What was called, by its real class; empty unless that is the package's own."""
        callee = self.made.get(self.form.callee) if isinstance(self.form, forms.Made) else None
        kind, package = type(getattr(callee, "__self__", callee)), self.form.name.partition(".")[0]
        words = (package, kind.__name__, forms.method_of(self.form))
        return ".".join(filter(None, words)) if members.package_of(kind) == package else ""

    def _may_be_a_setting(self) -> bool:
        """A loader hands a keyword to the model unless the real configuration has such a key."""
        is_handed_on = (
            forms.method_of(self.form) == "from_pretrained" and self.facts.get("lacks") == "keyword"
        )
        is_the_jobs = self.name in getattr(self.form, "keywords", ())
        return is_handed_on and is_the_jobs and not re.match(self.models["hub"]["options"], self.name)

    def _holds_for_any_family(self) -> bool:
        lacks, owner = self.facts.get("lacks"), self.facts.get("owner", "")
        if lacks == "member" and re.search(self.models["hub"]["alike_in_all"], owner):
            return "_" in self.name[1:] and not self._is_in_a_shared_base()
        names = [owner] + [each.__name__ for each in self._classes()]
        is_its_own = any(
            re.search(self.models["hub"]["loaded_whole"] + "|Model|For[A-Z]", each) for each in names
        )
        return bool(lacks) and not is_its_own

    def _is_in_a_shared_base(self) -> bool:
        """Whether the real class may inherit it from a base that the stand-in's has not loaded."""
        package = sys.modules[self.facts["holder"].partition(".")[0]]
        patterns = (os.path.join(glob.escape(each), self.models["hub"]["bases"]) for each in package.__path__)
        texts = (members.text_of(path) for each in patterns for path in glob.glob(each))
        return any("def %s(" % self.name in each for each in texts)

    def gist(self) -> str:
        """Two families fail alike where a base class that they share has dropped a public member."""
        is_public = self.facts.get("lacks") == "member" and not self.name.startswith("_")
        bases = self._changed_classes() if is_public and self.is_loaded else []
        return "%s.%s" % (bases[-1], self.name) if bases else super().gist()

    def _told(self) -> "dict[str, Any]":
        if self.overridden:
            owner, word = self.overridden
            asker = self.facts["frames"][-1]["module"]
            return dict(self.facts, lacks="override", holder=asker, owner=owner, name=word, offered=[])
        if self.facts.get("holder") == heirs.HOME:
            owner, asker = self.facts["owner"] + ".__init__", package_at(self._asker())
            return dict(self.facts, lacks="override", holder=asker, owner=owner, offered=[])
        if self.refused:
            return self._as_a_result(*self.refused)
        if self._refuses_its_options() and not self.facts.get("lacks"):
            package, owner = self.form.name.partition(".")[0], self.form.name.rpartition(".")[2]
            said = " ".join(self.text.split("\n    For further")[0].split())
            return dict(self.facts, error=said, frames=[], lacks="arguments", holder=package, owner=owner)
        return super().told()

    def _as_a_result(self, maker: Form, thing: "Any") -> "dict[str, Any]":
        package, kind = maker.name.partition(".")[0], type(thing).__name__
        said = self.text if str(self.error) else "%s no attribute '%s'" % (self.text, self._asked_of(thing))
        return dict(self.facts, error=said, frames=[], lacks="result", holder=package, owner=kind, name="")

    def _heirs(self) -> "list[Heir]":
        return [each for each in self.form.walk() if isinstance(each, Heir)]

    def _overridden(self) -> "tuple[str, ...]":
        """The job's method that its base's package has dropped or calls otherwise, and the word at fault."""
        is_gone = re.search(self.tables["stand_ins"]["says_removed"], self.text)
        for heir in self._heirs() if is_gone and self.frames else ():
            for name in sorted(set(re.findall(r"[a-z]+_\w+", self.text)).intersection(heir.own)):
                if not any(hasattr(each, name) for each in heir.bases):
                    return "%s.%s" % (heir.title, name), name
        found = _MISFITS.search(self.text) if type(self.error) is TypeError and self.frames else None
        depends = self.models["depends_on_data" if " missing " in self.text else "given_data"]
        if not found or re.search(depends, found[1]):
            return ()
        for heir in self._heirs():
            owner = "%s.%s" % (heir.title, found[1])
            is_its = self.facts.get("owner") == owner or owner + "(" in self.text
            if is_its and any(hasattr(each, found[1]) for each in heir.bases):
                return owner, found[2] or ""
        return ()

    def _lacks_set_up(self) -> bool:
        """A base class misses a member that only newer releases have, and that the job does not give it."""
        own = [each for each in self._heirs() if each.title == self.facts.get("owner")]
        asker = self._asker() if own and self.facts.get("lacks") == "member" else None
        if not asker or heirs.set_up_calls(own[0]) is None or self.name in "".join(own[0].texts):
            return False
        return package_at(asker) == own[0].name.partition(".")[0] and bool(self._changed_classes())

    def _refuses_its_options(self) -> bool:
        is_refused = isinstance(self.error, (ValueError, TypeError)) and _REFUSES_AN_OPTION.search(self.text)
        if not (self.is_verbatim and is_refused) or self.is_loaded or _OF_THE_MACHINE.search(self.text):
            return False
        names_one = any(re.search(r"\b%s\b" % each, self.text) for each in getattr(self.form, "keywords", ()))
        words = {
            word for each in self.more.changed for word in (each, each.rpartition("_")[2]) if word != "to"
        }
        is_ours = any(each in self.text for each in words)
        counts_ranks = any(_OF_RANKS.intersection(each.f_code.co_names) for each in self.frames[-1:])
        return (self.is_exact or names_one) and not (is_ours or counts_ranks)

    def _refused_object(self) -> "tuple[Any, ...]":
        """A package's result that is turned down for its class, with its form."""
        plain = self.models["plain"] + self.tables["stand_ins"]["foundations"]
        given = self.form.parts[1:] if isinstance(self.form, forms.Made) else self.form.parts[:1]
        for form in filter(self.made.__contains__, given if self.is_exact else ()):
            thing = self.made[form]
            kind, maker = type(thing), form.name.partition(".")[0]
            is_a_key = kind is str and getattr(form, "is_unpacked", False)  # of what used to be a tuple
            if not maker or maker in plain or not (is_a_key or members.package_of(kind) == maker):
                continue
            if re.search(
                self.models["hub"]["loaded_whole"], " ".join(each.__name__ for each in kind.__mro__)
            ):
                continue
            is_quoted = re.search(_QUOTES_A_CLASS % (kind.__name__, kind.__name__), self.text)
            is_a_neighbours = maker != self.form.name.partition(".")[0] and _REFUSES_A_CLASS.search(self.text)
            is_refused = type(self.error) in (ValueError, TypeError) and (is_quoted or is_a_neighbours)
            # What a tensor has, and so no file of the model's could have given it.
            is_no_tensor = self._asked_of(thing) and hasattr(
                members.loaded("torch.Tensor"), self._asked_of(thing)
            )
            if is_refused or (is_no_tensor and isinstance(self.form, forms.Made)):
                return form, thing
        return ()

    def _asked_of(self, thing: "Any") -> str:
        """The attribute that it lacks, also where its __getattr__ raises an error that has no text."""
        if not isinstance(self.error, AttributeError):
            return ""
        for frame in self.frames[-1:]:
            given = [frame.f_locals.get(each) for each in frame.f_code.co_varnames[:2]]
            if frame.f_code.co_name == "__getattr__" and given[0] is thing:
                return str(given[1])
        if type(thing) is str:
            return "".join(re.findall(r"'str' object has no attribute '(\w+)'", self.text))
        return self.name if self.facts.get("owner") == type(thing).__name__ else ""

    def _lacks_a_member(self) -> bool:
        """What a model or a tokenizer has may depend on its files, and a configuration has only that."""
        owner, tables = self.facts.get("owner", ""), self.models["hub"]
        asker, kinds = self._asker(), self._classes()
        homes = list(map(members.package_of, kinds))
        if not kinds or (self.is_loaded and re.search(tables["settings"], owner)):
            return False
        if asker and set(homes) == {package_at(asker)}:
            return False
        if asker and package_at(asker) in set(homes) - {homes[0]} and not self.is_loaded:
            # A base class misses what its own constructor would have set.
            return self.is_exact or (self.name.startswith("_") and bool(self._changed_classes()))
        is_a_layer = any(each.__name__ == "Module" for each in kinds)
        is_guessed = not (self.is_exact or (asker and not self.is_loaded and self._is_no_guess(kinds[0])))
        if is_guessed or (self.is_loaded and (is_a_layer or re.search(tables["from_files"], owner))):
            return bool(self._changed_classes()) and not self._may_be_set(kinds)
        return (not asker and forms.method_of(self.form) == self.name) or super()._lacks_a_member()

    def _may_be_set(self, kinds: "list[type]") -> bool:
        """By a method of its class that was not called, or only under other settings."""
        is_set = re.compile(r"\bself\.%s\b[^\n(=]*=[^=]" % self.name).search
        files = ((each, getattr(sys.modules.get(each.__module__), "__file__", None) or "") for each in kinds)
        try:
            return any(
                is_set(members.text_of(file)) and is_set(inspect.getsource(each)) for each, file in files
            )
        except (OSError, TypeError):
            return True

    def _is_of_types(self) -> bool:
        return not _OF_CONTENTS.search(self.text) and super()._is_of_types()
