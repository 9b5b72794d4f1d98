"""What the job saves to a file, for the call that loads it again."""

import re
import sys

from envscan.agent.rehearsal import values
from envscan.agent.rehearsal.state import Call, matches
from envscan.agent.rehearsal.values import UNKNOWN, Arguments, Instance, Scope, Value

MYPY = False
if MYPY:
    from typing import Any


class SavedFiles:
    def __init__(self, tables: "dict[str, Any]") -> None:
        self._tables = tables
        self._classes: "dict[Any, list[type]]" = {}  # of the objects in each file

    def note(self, call: Call, arguments: Arguments, node: "Any", scope: Scope) -> None:
        """A call that loads such a file is told what it holds."""
        if matches(call.names, self._tables["saves"]):
            self._classes[_file(arguments, node, scope, 1)] = _pickled_classes(arguments.first())
        elif matches(call.names, self._tables["loads"]):
            held = self._classes.get(_file(arguments, node, scope, 0))
            if held:
                call.held, call.text = held, call.text + " <saved objects>"


def _file(arguments: Arguments, node: "Any", scope: Scope, at: int) -> "Any":
    """Equal for the same file: by its name, or by a variable that is set only once."""
    path = (arguments.positional[at:] or [UNKNOWN])[0]
    if values.is_constant(path):
        return str(path.thing)
    name = "".join(getattr(each, "id", "") for each in getattr(node, "args", ())[at : at + 1])
    stores = re.findall(r"(?m)\b{0} *[+/]?=[^=]|\b(?:for|as) [\w, ]*\b{0}\b".format(name), scope.source.text)
    return (scope, name) if name and len(stores) == 1 else object()


def _pickled_classes(value: Value) -> "list[type]":
    """Of the objects in it that are known to be more than numbers, tensors and tables of those."""
    if isinstance(value, values.Namespace):
        return [sys.modules["argparse"].Namespace] if "argparse" in sys.modules else []
    if isinstance(value, Instance) and value.known_by != "annotation":
        kind = next(iter(values.real_classes(value.kind)), dict)
        is_plain_data = issubclass(kind, (dict, list, tuple)) or hasattr(kind, "requires_grad")
        return [] if is_plain_data else [kind]
    return [kind for each in values.parts_of(value) for kind in _pickled_classes(each)]
