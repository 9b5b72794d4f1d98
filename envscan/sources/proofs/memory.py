"""The answers of earlier proofs, each with the stamps of all that it read.

The proofs of one environment read much the same files, so they share one table of stamps, and each has a
bit for every row that it rests on. One that passed is kept without its place, so that it also holds for a
copy of the job in another folder.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import translate
from functools import cache, cached_property
from typing import Any

from envscan import knowledge
from envscan.formats.python.essence import essence
from envscan.model.facts.interpreter import SITES, Interpreter
from envscan.model.variables import loader_entries
from envscan.sources.proofs import bytecode
from envscan.sources.proofs.tasks import Task
from envscan.system import node
from envscan.system.cache import Cache
from envscan.system.digests import digest
from envscan.system.inputs import Inputs
from envscan.system.stamps import UNSETTLED, Stamp, checksum

_MOST_ANSWERS = 600
_CODE = (".py", ".pyc", ".so", ".pyd", ".pth", ".egg-link", ".egg-info")
_LIBRARY_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_LIBRARIES = (".so", ".dylib", *"0123456789")
_PLACES = ("script", "first_on_path", "working_folder")  # in an order
_OWN_FOLDER = "\0"  # in an item, for the folder in which the job starts
_BYTECODE = "bytecode "  # begins an item whose change need not mean another proof
_LOADER_FILES = ("/etc/ld.so.cache", "/etc/ld.so.preload")

Read = Mapping[str, Sequence[str]]  # an agent's list of files, bytecode, folders, modules and variables


class Memory:
    def __init__(self, store: Cache, inputs: Inputs, python: Interpreter, flags: Sequence[str]) -> None:
        self._store, self._inputs, self._python = store, inputs, python
        installed = [entry for entry in python.path if entry.origin != "working folder"]
        self._installed = [entry.path for entry in installed]
        # An environment may lie in the project's folder.
        self._sites = python.folders((*SITES, "standard library", ".pth", "editable"))
        settled = python._replace(path=tuple(installed), startup_output="")
        self._key = f"proofs {settled!r} {flags} {node.fingerprint()}"
        self._stamp = cache(self._stamp_now)
        self._in_folder = cache(lambda folder: self._modules_in([folder]))
        self._essence = cache(lambda path: _name(essence(inputs.read_bytes(path) or b"").decode("latin-1")))
        self._new: dict[str, tuple[Any, list[tuple[str, Stamp]]]] = {}
        self.rewritten: set[str] = set()  # folders of bytecode, since a recalled answer was noted
        self._in_doubt: list[tuple[Task, str]] = []  # those answers, by name
        self._load()

    def _load(self) -> None:
        entry = self._store.get(self._key) or {"rows": [], "answers": {}}
        self._rows: list[tuple[str, Stamp]] = [(item, stamp) for item, stamp in entry["rows"]]
        self._answers: dict[str, tuple[Any, str]] = entry["answers"]

    def recall(self, task: Task) -> Any:
        """None unless all that it read is as it was, but for what is then among `rewritten`."""
        for name in (self._name_anywhere(task), _name(task.order, task.folders)) if self._answers else ():
            answer, bits = self._answers.get(name, (None, "0"))
            if answer and self._holds(task, name, list(self._marked(bits))):
                if answer["failures"] and answer.get("made_for") not in (None, self._as_written(task)):
                    site = task.order.get("script", "")  # the lines are those of another copy
                    return {**answer, "failures": [{**each, "site": site} for each in answer["failures"]]}
                return answer
        return None

    def _holds(self, task: Task, name: str, rows: Sequence[tuple[str, Stamp]]) -> bool:
        rewritten, failures = set(), self._answers[name][0]["failures"]
        for item, stamp in rows:
            if stamp is UNSETTLED or self._stamp(_at(task, item)) != stamp:
                if not item.startswith(_BYTECODE) or any(each.get("bytecode") for each in failures):
                    return False
                rewritten.add(_at(task, item).removeprefix(_BYTECODE))
        if rewritten:
            self.rewritten |= rewritten
            self._in_doubt.append((task, name))
        return True

    def accept_rewritten(self) -> None:
        for task, name in self._in_doubt:
            answer, bits = self._answers[name]
            self._new[name] = answer, [(item, self._stamp(_at(task, item))) for item, _ in self._marked(bits)]

    def note(self, task: Task, answer: Any, reads: Sequence[Read]) -> None:
        if not self._store.enabled:
            return
        items = {"start-up", *(item for read in reads for item in self._items(task, read))}
        if any(map(_may_rest_on_bytecode, answer["failures"])):  # else the job's first run would undo it
            items.update(f"file {each}" for read in reads for each in read["bytecode"])
        unsettled = [item for item in items if self._stamp(item) is UNSETTLED]  # a replay rests on each stamp
        if any(not item.startswith(_BYTECODE) for item in unsettled):
            self._inputs.unsettle()
            return
        searched = {os.path.dirname(item.partition(" ")[2]) for item in items if item.startswith("module ")}
        name = _name(task.order, task.folders)
        searched = {each for each in searched if not each.startswith(self._sites)}  # as setuptools' _vendor
        is_bound = answer.get("unfollowed") or answer.get("adds_own_folder")
        if (
            all(map(_is_a_packages_risk, answer["failures"]))
            and not is_bound
            and searched <= {"", *task.folders[:1]}
        ):
            answer = {**answer, "made_for": self._as_written(task)}
            name, items = self._name_anywhere(task), set(self._without_place(task, items))
        self._new[name] = answer, [(item, self._stamp(_at(task, item))) for item in items]

    def save(self) -> None:
        if not self._new:
            return
        self._load()  # another scan may have added to it
        kept = [(name, each) for name, each in self._answers.items() if name not in self._new][
            -_MOST_ANSWERS:
        ]
        rests_on = {name: (answer, list(self._marked(bits))) for name, (answer, bits) in kept}
        rests_on |= self._new
        positions: dict[tuple[str, Stamp], int] = {}
        answers = {}
        for name, (answer, rows) in rests_on.items():
            marks = bytearray(b"0") * (len(positions) + len(rows) + 1)
            for row in rows:
                marks[-1 - positions.setdefault(row, len(positions))] = ord("1")
            answers[name] = answer, f"{int(marks, 2):x}"
        self._store.put(self._key, {"rows": list(positions), "answers": answers})

    def _marked(self, bits: str) -> Iterator[tuple[str, Stamp]]:
        return (row for row, bit in zip(self._rows, f"{int(bits, 16):b}"[::-1], strict=False) if bit == "1")

    def _name_anywhere(self, task: Task) -> str:
        order = {key: value for key, value in task.order.items() if key not in _PLACES}
        if (script := task.order.get("script")) and order["cells"] is None:
            order["script"] = self._essence(script)
        return _name(order, len(task.folders))

    def _as_written(self, task: Task) -> str:
        is_read = task.order.get("script") and task.order["cells"] is None  # a notebook's are in the order
        return _name(task.order, is_read and checksum(self._inputs.read_bytes(task.order["script"])))

    def _without_place(self, task: Task, items: Iterable[str]) -> Iterator[str]:
        """The user's own sources count by their text, which a copy keeps.

        The original's count too: a copy may still come to them, through an editable install or PYTHONPATH.
        """
        script = task.order.get("script", "")
        inside = tuple(os.path.join(folder, "") for folder in task.folders[:1])
        # A script that is imported too is more than its name says.
        covered = "" if f"module {os.path.splitext(os.path.basename(script))[0]}" in items else script
        for item in items:
            kind, _, path = item.partition(" ")
            folder = os.path.join(path, "")
            is_own = folder.startswith(inside) and not folder.startswith(self._sites)
            if kind == "file" and path == covered:
                continue
            if is_own:
                kind = "text" if kind == "file" and path.endswith(".py") else kind
                yield f"{kind} {_OWN_FOLDER}{path[len(task.folders[0]) :]}"
            yield f"{kind} {path}" if is_own else item

    def _items(self, task: Task, read: Read) -> Iterator[str]:
        path = {*self._installed, *task.folders}
        yield from (f"file {each}" for each in read["files"])
        yield from (f"{'distributions' if each in path else 'folder'} {each}" for each in read["folders"])
        for each in read["modules"]:
            yield from (f"module {os.path.join(folder, each)}" for folder in ("", *task.folders))
        yield from (f"variable {each}" for each in read["variables"])
        modules = set(read["files"]) - {task.order.get("script")}
        sources = (each for each in modules if each.endswith(".py") and os.path.isabs(each))
        for folder in set(map(os.path.dirname, sources)):
            yield _BYTECODE + bytecode.folder_for(folder, self._inputs, self._python)
        # The loader takes a library from the folder of the one that needs it.
        libraries = (
            each for each in read["files"] if ".so" in each and each.startswith(self._inputs.installation)
        )
        yield from (f"libraries {os.path.dirname(each)}" for each in libraries)

    def _stamp_now(self, item: str) -> Stamp:
        inputs, (kind, _, name) = self._inputs, item.partition(" ")
        if kind == "file":
            return inputs.stamp(inputs.absolute(name))
        if kind == "bytecode":
            return inputs.folder_stamp(name)
        if kind == "text":
            return checksum(inputs.read_bytes(name))
        if kind == "folder":
            return checksum(sorted(inputs.listing(name, _CODE)))
        if kind == "libraries":
            return checksum(sorted(each for each in inputs.listing(name) if ".so" in each))
        if kind == "module":
            folder, module = os.path.split(name)
            found = (self._in_folder(folder) if folder else self._on_path).get(module, ())
            return checksum([each.removeprefix(folder) for each in found])
        if kind == "distributions":
            return checksum(sorted(each for each in inputs.listing(name, _CODE) if each.endswith("-info")))
        if kind == "variable" and name.isidentifier():  # there are hundreds, too many for a pattern each
            return checksum(inputs.variable(name))
        if kind == "variable":
            fleeting = _any_of(knowledge.load("proofs")["fleeting"])
            return inputs.variables_like(f"(?!{fleeting}).*" if name == "*" else re.escape(name))
        return self._start_up()

    @cached_property
    def _on_path(self) -> dict[str, list[str]]:
        return self._modules_in(self._installed)

    def _modules_in(self, folders: Iterable[str]) -> dict[str, list[str]]:
        """Top-level name -> what is so called in the folders, in their order."""
        found: dict[str, list[str]] = {}
        for folder in folders:
            for name in sorted(self._inputs.listing(folder, _CODE)):
                found.setdefault(name.partition(".")[0], []).append(os.path.join(folder, name))
        return found

    def _start_up(self) -> Stamp:
        """What decides how Python and the loader start, before any hook can watch."""
        inputs = self._inputs
        hooks = [path for paths in self._on_path.values() for path in paths if path.endswith(".pth")]
        files = [inputs.stamp(path) for path in (*_LOADER_FILES, self._python.executable, *hooks)]
        # An entry may be a link, or relative; an empty one is the working folder.
        places = [
            inputs.absolute(entry or ".")
            for variable in _LIBRARY_PATHS
            for entry in loader_entries(variable, inputs.variable(variable))
        ]
        held = ((place, inputs.listing(place, _LIBRARIES)) for place in places)
        folders = [
            (inputs.real_path(place), libraries)
            for place, names in held
            if (libraries := sorted(name for name in names if ".so" in name or ".dylib" in name))
        ]
        natively = inputs.variables_like(_any_of(knowledge.load("proofs")["read_natively"]))
        return UNSETTLED if UNSETTLED in files else checksum([hooks, files, folders, natively])


def _name(*parts: object) -> str:
    return digest(json.dumps(parts, sort_keys=True), 12)


def _is_a_packages_risk(failure: Mapping[str, Any]) -> bool:
    """On a branch of installed code that may not be taken. Most large jobs have one."""
    return bool(failure.get("frames")) and failure.get("sure") is False and not failure["excuse"]


def _may_rest_on_bytecode(failure: Mapping[str, Any]) -> bool:
    return bool(failure.get("bytecode")) or not (failure.get("excuse") or _is_a_packages_risk(failure))


def _at(task: Task, item: str) -> str:
    return item.replace(_OWN_FOLDER, task.folders[0]) if task.folders else item


def _any_of(patterns: Sequence[str]) -> str:
    return "|".join(map(translate, patterns))
