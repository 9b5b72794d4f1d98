"""The files that the job loads: what it has saved there itself, or what a file of another release needs."""

import os
import re
import sys

from envscan.agent import forks
from envscan.agent.attempts import Attempts
from envscan.agent.rehearsal import syntax, values
from envscan.agent.rehearsal.inheritance import Inheritance
from envscan.agent.rehearsal.state import Call, matches
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Instance, OpenFile, Real, Value

MYPY = False
if MYPY:
    from typing import Any

_MOST_FILES = 8
_MOST_NAMES = 200  # in one pickle
_SECONDS_TO_READ = 5
_WRITING_MODE = re.compile(r"(?:[wxa]|rb?\+)[bt+]*\Z")
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*\Z")


class Files(Inheritance):
    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self._saved: "dict[Any, list[type]]" = {}  # by file, the classes of the objects in it
        self._pickles: "dict[str, list[tuple[str, str]]]" = {}  # by path, what each names
        self._may_have_written = False
        self._handed_on: "set[str]" = set()  # the paths that a call may have done anything with

    def note_writing(self, node: "Any", callee: Value, arguments: Arguments) -> None:
        """After a call of the job's that may change a file, what is on the disk now says nothing."""
        tables, word = self.tables["files"], syntax.last_word(node)
        opens_to_write = word == "open" and any(map(_WRITING_MODE.match, syntax.strings_in(node)))
        self._may_have_written |= opens_to_write or bool(re.search(tables["may_write"], word))
        if not (self._may_have_written or re.search(tables["only_reads"], word)):
            given = map(_path, [getattr(callee, "receiver", UNKNOWN), *arguments.values()])
            self._handed_on.update(map(self._as_a_folder, filter(None, given)))

    def _as_a_folder(self, path: str) -> str:
        return os.path.join(os.path.normpath(os.path.join(self.working_folder, path)), "")

    def opened(self, callee: Real, arguments: Arguments) -> "Value | None":
        path = _path(arguments.first()) if callee.name == "open" and self.in_own_code else ""
        return OpenFile(path) if path else None

    def note_file(self, call: Call, arguments: Arguments, node: "Any") -> None:
        """A call that loads a file is told what that holds, or where it is."""
        tables = self.tables["files"]
        if matches(call.names, tables["saves"]):
            self._saved[self._file(arguments, node, 1)] = _pickled_classes(arguments.first())
        elif matches(call.names, tables["unpickles"]):
            held = self._saved.get(self._file(arguments, node, 0)) or self._unpickle(arguments)
            if held:
                call.held, call.text = held, call.text + " <saved objects>"
        elif matches(call.names, tables["loads_a_model"]) and values.is_class(arguments.first().thing):
            is_plain = set(arguments.keywords) <= set(tables["plain_options"]) and not arguments.more_keywords
            is_redirected = self.has_shims or self.patched or self._spells(tables["redirects_models"])
            name = _path(arguments.positional[-1]) if is_plain and not is_redirected else ""
            call.folder = self._on_disk(name) or self._in_the_hubs_cache(name)
            call.given = [arguments.first().thing] if call.folder else call.given

    def _spells(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self.own_texts)

    def _file(self, arguments: Arguments, node: "Any", at: int) -> "Any":
        """Equal for the same file: by its name, or by a variable that is set only once."""
        path = (arguments.positional[at:] or [UNKNOWN])[0]
        if values.is_constant(path):
            return str(path.thing)
        name = "".join(getattr(each, "id", "") for each in getattr(node, "args", ())[at : at + 1])
        stores = r"(?m)\b{0} *[+/]?=[^=]|\b(?:for|as) [\w, ]*\b{0}\b".format(name)
        is_set_once = name and len(re.findall(stores, self.frame.scope.source.text)) == 1
        return (self.frame.scope, name) if is_set_once else object()

    def _on_disk(self, path: str) -> str:
        """Empty unless it is there, and the job will find it as it is."""
        if not path or self._may_have_written or self.may_make_files:
            return ""
        place = self._as_a_folder(path)
        if any(place.startswith(each) or each.startswith(place) for each in self._handed_on):
            return ""
        self.attempts.watch.files.add(path)  # if relative, it stands for any working folder
        whole = os.path.join(self.working_folder, path)
        return whole if os.path.exists(whole) else ""

    def _in_the_hubs_cache(self, name: str) -> str:
        """The folder of the revision that was fetched last."""
        if not _HUB_NAME.match(name) or self._may_have_written or self.may_set_variables:
            return ""
        hub = self.attempts.order["hub"]
        self.attempts.watch.variables.update(hub["variables"])
        home = os.path.join(hub["cache"], "models--" + name.replace("/", "--"))
        newest = os.path.join(home, "refs", "main")
        try:
            with open(newest if os.path.isfile(newest) else os.devnull, encoding="ascii") as file:
                revision = file.read(64).strip()
            return revision and self._on_disk(os.path.join(home, "snapshots", revision))
        except (OSError, ValueError):
            return ""

    def _unpickle(self, arguments: Arguments) -> "list[Any]":
        """Import what the file names, as loading it would. Gives those that are installed."""
        tables, given = self.tables["files"], arguments.first()
        is_redirected = self.may_supply or self._spells(tables["redirects"])
        path = "" if is_redirected or arguments.more_keywords else self._on_disk(_path(given))
        if path not in self._pickles and len(self._pickles) < _MOST_FILES and os.path.isfile(path):
            self._pickles[path] = self._names_in(path)[:_MOST_NAMES]
        known, found = list(self.failures), []
        for module, name in self._pickles.get(path, ()):
            if not re.search(tables["not_imported"], "%s.%s" % (module, name)):
                found.append(self.imported_from(self.module(module), module, name))
            for failure in (each for each in self.failures if each not in known):
                failure["doing"] = "loading " + os.path.basename(path)
                return []
        return [each.thing for each in found if isinstance(each, Real) and callable(each.thing)]

    def _names_in(self, path: str) -> "list[tuple[str, str]]":
        def read() -> "dict[str, Any]":
            return {"names": self.attempts.load_late("rehearsal.pickles").names_in(path)}

        works = [(read, _SECONDS_TO_READ)] if self.attempts.order["width"] else []
        return [each for _, answer in forks.answers(works, 1) for each in answer.get("names", ())]


def _path(value: Value) -> str:
    """Empty unless it is known."""
    if isinstance(value, OpenFile):
        return value.path
    is_known = values.is_constant(value) and isinstance(value.thing, (str, os.PathLike))
    return str(value.thing) if is_known and "\0" not in str(value.thing) else ""


def _pickled_classes(value: Value) -> "list[type]":
    """Of the objects in it that are known to be more than numbers, tensors and tables of those."""
    if isinstance(value, values.Namespace):
        return [sys.modules["argparse"].Namespace] if "argparse" in sys.modules else []
    if isinstance(value, Instance) and value.known_by != "annotation":
        kind = next(iter(values.real_classes(value.kind)), dict)
        is_plain_data = issubclass(kind, (dict, list, tuple)) or hasattr(kind, "requires_grad")
        return [] if is_plain_data else [kind]
    return [kind for each in values.parts_of(value) for kind in _pickled_classes(each)]
