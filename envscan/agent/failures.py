"""An exception as plain data: its text, its frames, and which module lacks what it asked for."""

import difflib
import errno
import gc
import linecache
import os
import re
import sys
import types

MYPY = False
if MYPY:
    from collections.abc import Iterator
    from typing import Any

AGENTS = os.path.dirname(os.path.abspath(__file__))
_MOST_FRAMES = 24
_REFUSED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENETUNREACH, errno.EXDEV)
_PASSING = (errno.EIO, errno.ESTALE, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EAGAIN)
_SAYS_REFUSED = re.compile(
    "Read-only file system|Permission denied|Network is unreachable|name resolution|resolve host"
    "|unable to open database|readonly database|open SHM"
)
_SAYS_MISMATCH = re.compile(
    r"(?i)size changed|binary incompatib|undefined symbol|compiled (?:using|against) (?:NumPy|API|ABI)"
    r"|(?:requires?|needs) (?!cuda|driver|sm_)[\w-]+ ?[<>=]=? ?\d"
)
_NO_NAME = re.compile(
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"
    r"|[Mm]odule ['`](?P<in_module>[\w.]+)['`] has no attribute ['`]+(?P<attribute>\w+)"
    r"|(?:(?:type object )?'(?:[\w.]+\.)?|^)(?P<kind>\w+)'? (?:object )?has no attribute '?(?P<member>\w+)"
)
_BAD_ARGUMENTS = re.compile(
    r"^(?P<function>[\w.<>]+)\(\) (?:got an unexpected keyword argument '(?P<keyword>\w+)'"
    r"|takes |missing \d+ required|got multiple values)"
)


def chain(error: "BaseException | None") -> "Iterator[BaseException]":
    """The exception, then those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def text_of(error: BaseException) -> str:
    try:
        return "%s: %s" % (type(error).__name__, error)
    except Exception:
        return type(error).__name__


def frames_of(error: BaseException) -> "list[Any]":
    """Each with its line, outermost first; without the importer's, an operation's and envscan's own."""
    frames, trace = [], error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not file.startswith(("<", AGENTS)):
            frames.append((trace.tb_frame, trace.tb_lineno))
        trace = trace.tb_next
    return frames


def innermost_frame(error: BaseException) -> str:
    return "".join("%s:%d" % (frame.f_code.co_filename, line) for frame, line in frames_of(error)[-1:])


def describe(error: BaseException) -> "dict[str, Any]":
    """The fields of a Failure that the exception tells."""
    root = error
    for cause in chain(error):
        # A lazy package, or one with a page of advice, wraps the one telling line.
        if cause is not error and len(str(cause)) > 12 and str(cause) in str(root):
            root = cause
    frames = frames_of(error) + (frames_of(root) if root is not error else [])
    is_long = len(text_of(error)) > 400
    described = {
        "error": text_of(root if is_long else error)[:4000],
        "raised": [kind.__name__ for kind in type(error).__mro__],
        "raised_in": innermost_frame(error),
        "frames": [_frame(*each) for each in frames[-_MOST_FRAMES:]],
        "bytecode": next(filter(None, map(_damaged_bytecode, chain(error))), ""),
    }
    return dict(described, **next(filter(None, map(_lacked, (root, *chain(error)))), {}))


def _damaged_bytecode(error: BaseException) -> str:
    """The file that the importer could not unmarshal."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or trace.tb_frame.f_code.co_name != "_compile_bytecode":
        return ""
    path = str(trace.tb_frame.f_locals.get("bytecode_path"))
    return path if sys.implementation.cache_tag in path else ""  # any other has no source


def _frame(frame: "Any", line: int) -> "dict[str, str]":
    code = frame.f_code
    # A base class may fail on what another package's subclass lacks.
    subject = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    return {
        "module": str(frame.f_globals.get("__name__", "")),
        "place": "%s:%d" % (code.co_filename, line),
        "code": code_at(code.co_filename, line),
        "object": "" if subject is None else module_of(type(subject)),
    }


def code_at(path: str, line: int) -> str:
    """Up to its first string or comment, which could hold a credential."""
    return re.split("['\"#]", linecache.getline(path, line), maxsplit=1)[0].strip()[:200]


def is_passing(error: BaseException) -> bool:
    """Whether the machine failed, and may not fail again: a disk, a file server, or memory."""
    for each in chain(error):
        if isinstance(each, MemoryError) or (isinstance(each, OSError) and each.errno in _PASSING):
            return True
    return False


def module_of(thing: "Any") -> str:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", "")
    return name if isinstance(name, str) and name != "builtins" else ""


def lacking(holder: "Any", name: str) -> "dict[str, Any]":
    """A module or a class has no `name`. With what it offers instead."""
    is_module = isinstance(holder, types.ModuleType)
    try:
        offered = [each for each in dir(holder) if not each.startswith("_") and each != name]
    except Exception:
        offered = []
    similar = difflib.get_close_matches(name, offered, 3, 0.75)
    return {
        "lacks": "name" if is_module else "member",
        "holder": module_of(holder),
        "owner": "" if is_module else holder.__name__,
        "name": name,
        "offered": (_moved(module_of(holder), name) if is_module else []) + similar,
    }


def _moved(module: str, name: str) -> "list[str]":
    """Where else that package has a class or a function so called."""
    top, homes = module.partition(".")[0], []
    for home, other in list(sys.modules.items()):
        if home.partition(".")[0] == top and "._" not in home and home != module:
            thing = getattr(other, "__dict__", {}).get(name)
            if callable(thing) and module_of(thing).partition(".")[0] == top:
                homes.append("%s.%s" % (home, name))
    return sorted(homes, key=len)[:1]


def refusing(function: "Any", keyword: str) -> "dict[str, Any]":
    """A function does not take `keyword`, or else that number of arguments."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {
        "lacks": "keyword" if keyword else "arguments",
        "holder": module_of(function),
        "owner": function.__qualname__.replace(".__init__", ""),
        "name": keyword,
        "offered": difflib.get_close_matches(keyword, parameters, 3),
    }


def _lacked(error: BaseException) -> "dict[str, Any]":
    if isinstance(error, ModuleNotFoundError) and error.name:
        return {"lacks": "module", "holder": error.name}
    found = _NO_NAME.search(str(error)) if isinstance(error, (ImportError, AttributeError)) else None
    if found and "partially initialized" not in str(error):
        holders = [sys.modules.get(found["module"] or found["in_module"])]
        if found["kind"]:
            holders = _classes_meant(found["kind"], error)
        if len(holders) == 1 and holders[0] is not None and module_of(holders[0]):
            return lacking(holders[0], found["name"] or found["attribute"] or found["member"])
    found = _BAD_ARGUMENTS.match(str(error)) if isinstance(error, TypeError) else None
    functions = _functions_called(found["function"]) if found else []
    if found and len(functions) > 1:  # before Python 3.10, the message does not name the class
        words = {word for frame, _ in frames_of(error)[-1:] for word in frame.f_code.co_names}
        line = "".join(code_at(frame.f_code.co_filename, at) for frame, at in frames_of(error)[-1:])
        functions = [each for each in functions if each.__qualname__.partition(".")[0] in words]
        functions.sort(key=lambda each: each.__qualname__.partition(".")[0] not in re.split(r"\W", line))
    if found and len({module_of(each).partition(".")[0] for each in functions}) == 1:
        return refusing(functions[0], found["keyword"] or "")
    return {}


def _classes_meant(name: str, error: BaseException) -> "list[Any]":
    known = getattr(error, "obj", None)  # from Python 3.10
    if known is not None:
        return [known if isinstance(known, type) else type(known)]
    kinds = classes_called(name)
    near = {id(type(each)) for frame, _ in frames_of(error)[-1:] for each in frame.f_locals.values()}
    told = [each for each in kinds if id(each) in near or "'%s.%s'" % (module_of(each), name) in str(error)]
    return told or kinds


def descendants(kind: type) -> "Iterator[type]":
    children: "list[type]" = type.__subclasses__(kind)
    for child in children:
        yield child
        yield from descendants(child)


def classes_called(name: str) -> "list[type]":
    naming = vars(type)["__name__"]  # a metaclass may answer anything
    return list({id(each): each for each in descendants(object) if naming.__get__(each) == name}.values())


def _functions_called(name: str) -> "list[Any]":
    functions = (each for each in gc.get_objects() if type(each) is types.FunctionType)
    return [each for each in functions if name in (each.__qualname__, each.__name__)]


def is_refusal(text: str) -> bool:
    """Whether a message is what confinement would make compiled code say."""
    return bool(_SAYS_REFUSED.search(text)) and "shared object" not in text


def is_mismatch(text: str) -> bool:
    """Whether a message is about two releases that do not fit, which they would not on any machine."""
    return bool(_SAYS_MISMATCH.search(text))


def excuse(error: BaseException, refusals: "list[tuple[str, str]]") -> str:
    """Why the job might not have failed here; empty if it would. `refusals` are those of this step."""
    errors = list(chain(error))
    if is_mismatch(text_of(error)):
        return ""
    for each in errors:
        if isinstance(each, OSError) and each.errno in _REFUSED:
            if each.errno == errno.ENETUNREACH:
                return "it uses the network"
            if refusals or each.errno != errno.EACCES or not os.path.isfile(str(each.filename)):
                return refusals[-1][1] if refusals else "it writes outside its own folder"
    if any(type(each).__name__ == "CalledProcessError" for each in errors):
        return "a program that it starts fails, perhaps only because it is confined"
    if any(is_refusal(text_of(each)) for each in errors if not isinstance(each, OSError) or not each.errno):
        return "compiled code in it writes outside its own folder, or uses the network"
    if any(isinstance(each, (ModuleNotFoundError, SyntaxError)) for each in errors[:1]) or _lacked(error):
        return ""
    near = {frame.f_globals.get("__name__") for each in errors for frame, _ in frames_of(each)[-3:]}
    return next((what for module, what in reversed(refusals) if module in near or not module), "")
