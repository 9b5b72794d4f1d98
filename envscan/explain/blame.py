"""Judge an exception that no signature knows by where it was raised, and by whom."""

import re
from collections.abc import Iterator

from envscan.explain.diagnosis import Cause, Diagnosis, Weight
from envscan.explain.drift import TENSOR_BASICS, other_cause
from envscan.explain.reading import Reading, distribution
from envscan.sources.pasted.tracebacks import Failure, Frame

_PROGRAM_ERRORS = frozenset(
    "TypeError ValueError IndexError KeyError NameError AttributeError AssertionError ZeroDivisionError "
    "UnboundLocalError RecursionError SyntaxError IndentationError TabError StopIteration".split()
)
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
# These check their arguments, so a plain error raised inside them is the caller's.
NUMERIC = frozenset(("torch", "torchvision", "numpy", "pandas", "PIL", "sklearn", "scipy", "einops"))
_TORCH_MACHINERY = re.compile(
    r"[\\/](?:_dynamo|_inductor|cuda|backends|distributed|cpp_extension|onnx|jit)\b"
)
_ABOUT_SET_UP = re.compile(
    r"cuda|cudnn|nccl|\bgpus?\b|driver|install|version|compil|\bbuil[dt]\b|\bdll\b|\.so\b|librar|upgrade"
    r"|environment|import|support|available|INTERNAL ASSERT|triton|flash.?att|xformers",
    re.I,
)
_ABOUT_TENSORS = re.compile(
    r"\b(?:shapes?|sizes?|dim|dimensions?|dimensional|tensors?|dtype|index|indices)\b", re.I
)
_TORCH_INIT = re.compile(r"(?:^|[\\/])torch[\\/]__init__\.py$")
_ABOUT_DATA = re.compile(r"shape|size|dim|len\(|label|class|image|data|file|path|exist|batch|token", re.I)
_CALL_MISMATCH = re.compile(
    r"unexpected keyword argument|required (?:positional|keyword-only) argument|positional arguments? but"
)
_NO_ATTRIBUTE = re.compile(r"'?(\w{1,100})'? (?:object )?has no attribute '?(\w{1,100})")
_PLAIN_TYPES = frozenset(
    "NoneType list tuple dict str int float bool set function method generator builtin_function_or_method "
    "ndarray Namespace OrderedDict DataLoader Subset Sequential".split()
)
_NEVER_ON_TENSORS = frozenset(
    "append astype copy items keys get parameters state_dict read save convert logits last_hidden_state "
    "train eval extend iloc loc".split()
)
_WANTS_A_PACKAGE = re.compile(
    r"pip3? install|conda install|please (?:re)?install|(?:please|need to|must) (?:upgrade|downgrade)"
    r"|is not installed|installed correctly"
    r"|(?:requires?|needs?) \w[\w-]{0,40}(?: version)? ?(?:[<>=]=|\d+\.\d+ or )",
    re.I,
)


def diagnose(reading: Reading) -> Iterator[Diagnosis]:
    for failure in reading.failures:
        verdict = _judge(failure)
        if verdict is None:
            continue
        id, cause, summary, note = verdict
        if cause == "code" and (other := other_cause(failure)):
            id, cause, summary = "code-or-version", "undetermined", f"{summary}. Or else {other}"
            note = "Compare the versions with those that the project names, and read the warnings further up."
        weight = Weight.VAGUE if cause == "undetermined" or failure.is_handled else Weight.INFERRED
        diagnosis = reading.diagnosis(
            failure.at, id, cause, summary, note, Weight.FOLLOW_ON if failure.is_wrapper else weight
        )
        if cause != "code":
            diagnosis.packages = [distribution(name) for name in failure.packages[:2]]
            diagnosis.commands = ["envscan"]
        yield diagnosis


_Verdict = tuple[str, Cause, str, str]


def _judge(failure: Failure) -> _Verdict | None:
    kind, message = failure.kind, failure.message
    error = f"{kind}: {message[:140]}" if message else kind
    frames = [frame for frame in failure.frames if frame.place.kind != "python"]
    if kind == "KeyboardInterrupt":
        return None
    if not frames:
        return _without_frames(kind, message, error)
    packages = [distribution(name) for name in failure.packages]
    if tree := next(
        (each for each in frames if each.place.kind == "user" and _TORCH_INIT.search(each.path)), None
    ):
        summary = f"A torch folder in the working directory or on PYTHONPATH is imported, at {tree} ({error})"
        return (
            "module-shadowed",
            "environment",
            summary,
            "Start Python from another folder, or finish building it.",
        )
    if generated := [frame for frame in frames[-2:] if frame.path.endswith("_pb2.py")]:
        summary = f"The installed protobuf does not go with the generated code in {generated[0]} ({error})"
        return "protobuf-mismatch", "environment", summary, "Install the protobuf that it was generated for."
    if packages and is_importing(failure):
        under = f" for {packages[-1]}" if len(packages) > 1 else ""
        summary = f"{packages[0]} fails while it is being imported{under}, before your code uses it ({error})"
        note = "It does not go with this Python or with another installed package: a scan tells which."
        return "import-fails", "environment", summary, note
    if verdict := _asks_for_a_package(kind, message, error):
        return verdict
    if packages and re.match(r"type object '\w+' has no attribute", message) and packages[0] != "torch":
        summary = f"{packages[0]} uses a class of another package's other version ({error})"
        return (
            "package-versions-disagree",
            "environment",
            summary,
            "Install the versions that it was released with.",
        )
    if kind == "TypeError" and _CALL_MISMATCH.search(message):
        return _call_mismatch(frames, error)
    if _is_the_callers_mistake(failure, frames):
        frame = failure.user_frame
        where = f" at {frame}" if frame else ""
        how = f"passes {packages[0]} something that it rejects" if packages else "fails"
        return (
            "error-in-your-code",
            "code",
            f"Your code {how}{where}{_subject(message)} ({error})",
            "Nothing needs reinstalling.",
        )
    inside = f"inside {packages[0]}" if packages else f"at {frames[-1]}"
    summary = (
        f"The error is raised {inside} ({error}): a mistake in the code or its data, "
        f"or code written for another version of {' or '.join(packages[:2]) or 'torch or another package'}"
    )
    return (
        "unknown-error",
        "undetermined",
        summary,
        "If a scan finds nothing, look at the arguments of the last call.",
    )


def _without_frames(kind: str, message: str, error: str) -> _Verdict | None:
    attribute = _NO_ATTRIBUTE.search(message)
    # With no frames, a stray None or int may as well be a package's own.
    if attribute and _is_a_slip(attribute) and (attribute[1] == "Tensor" or attribute[2] in TENSOR_BASICS):
        return (
            "error-in-your-code",
            "code",
            f"The program has a value of another type than it expects ({error})",
            "",
        )
    if attribute or "unexpected keyword" in message:
        summary = f"A mistake in the code, or code written for another version of a package ({error})"
        return (
            "unknown-error",
            "undetermined",
            summary,
            "Pass the whole traceback: its frames tell whose call it is.",
        )
    if kind in _PROGRAM_ERRORS | {"RuntimeError"} and _is_about_tensors(message):
        return (
            "bad-tensor-argument",
            "code",
            f"The program passes a tensor that does not fit{_subject(message)} ({error})",
            "",
        )
    return _asks_for_a_package(kind, message, error)


def _asks_for_a_package(kind: str, message: str, error: str) -> _Verdict | None:
    if "attempted relative import" in message:
        note = "Run it from the project's root with python -m package.module."
        return "error-in-your-code", "code", f"A module of your project is run as a script ({error})", note
    if kind in ("ImportError", "DistributionNotFound", "VersionConflict") or _WANTS_A_PACKAGE.search(message):
        summary = f"A package is missing, or not of the version that is needed ({error})"
        return (
            "package-wanted",
            "environment",
            summary,
            "Install what the message names, keeping torch as it is.",
        )
    return None


def _subject(message: str) -> str:
    if re.search(r"\bdevices?\b", message):
        return ": check the device placement"
    return ": check the tensor shape" if re.search(r"shape|size|dim", message) else ""


def _is_a_slip(attribute: re.Match[str]) -> bool:
    """Whether no version of the class has that attribute. Tensor gains methods with every release."""
    return attribute[1] in _PLAIN_TYPES or (attribute[1] == "Tensor" and attribute[2] in _NEVER_ON_TENSORS)


def _is_about_tensors(message: str) -> bool:
    return bool(_ABOUT_TENSORS.search(message)) and not _ABOUT_SET_UP.search(message)


def is_importing(failure: Failure) -> bool:
    """Whether the user's last frame is an import, with a package's top-level code running under it."""
    for frame in reversed(failure.frames):
        if frame.place.kind == "user":
            return bool(re.match(r"(?:import|from) \w", frame.source))
        if frame.place.kind == "package" and frame.function == "<module>" and not _is_program(frame):
            return True
    return False


def is_building(failure: Failure) -> bool:
    return any(
        re.search(r"(?:^|[\\/])setup\w{0,20}\.py$|build_meta\.py$|cpp_extension\.py$", frame.path)
        for frame in failure.frames
    )


def _is_program(frame: Frame) -> bool:
    """Top-level code that is run, not imported: a launcher under `python -m`, or an `eval`."""
    return "main(" in frame.source or bool(
        re.search(r"(?:main_{0,2}|launch|run|cli)\.py$|^<string>", frame.path)
    )


def _call_mismatch(frames: list[Frame], error: str) -> _Verdict:
    # Wrappers hand `**kwargs` on: the call was written further out.
    callers = [
        frame for frame in frames if not re.search(r"\(.{0,20}(?:args|input), \W{0,4}kwargs\)", frame.source)
    ]
    caller = (callers or frames)[-1]
    package = distribution(caller.place.package)
    is_forward = "forward()" in error
    if package and package != "torch" and not is_forward and not re.search(r"kwargs|inputs", caller.source):
        callee = re.search(r"(\w+)(?:\.\w+)?\(\)", error)
        name = callee[1] if callee and callee[1].strip("_") != "init" else "a function"
        summary = (
            f"{package} calls {name} of another package with arguments that it lacks: "
            f"their versions do not go together ({error})"
        )
        return (
            "package-versions-disagree",
            "environment",
            summary,
            f"Install the versions that {package} was released with.",
        )
    if ("unexpected keyword" not in error and not package) or (is_forward and not package):
        return (
            "error-in-your-code",
            "code",
            f"Your code makes a call with the wrong arguments at {caller} ({error})",
            "",
        )
    summary = (
        f"The call at {caller} has an argument wrong, or was written for "
        f"another version of the package ({error})"
    )
    return (
        "call-mismatch",
        "undetermined",
        summary,
        "Compare the call with the documentation of the installed version.",
    )


def _is_the_callers_mistake(failure: Failure, frames: list[Frame]) -> bool:
    kind, message, last = failure.kind, failure.message, frames[-1]
    if kind in _SYNTAX_ERRORS:
        return last.place.kind == "user"
    entered = (
        failure.frames[failure.frames.index(failure.user_frame) :] if failure.user_frame else failure.frames
    )
    if not NUMERIC.issuperset(failure.packages) or any(
        _TORCH_MACHINERY.search(each.path) for each in entered[1:]
    ):
        return _is_about_tensors(message) and kind in ("RuntimeError", "ValueError", "IndexError")
    if attribute := _NO_ATTRIBUTE.search(message):
        # On another package's class it may as well be that package's version.
        user = failure.user_frame
        return _is_a_slip(attribute) or bool(user and f"self.{attribute[2]}" in user.source)
    if kind in ("FileNotFoundError", "IsADirectoryError", "NotADirectoryError"):
        return not re.search(r"site-packages|\.so\b|\.dll|WinError 2\]|/bin/", message) and not any(
            "subprocess" in frame.path for frame in failure.frames
        )
    if kind == "NameError":
        return last.place.kind == "user" and not re.search(
            r"cuda|_ext|flash|kernel|_C\b|'amp'", message, re.I
        )
    if (
        _ABOUT_SET_UP.search(message)
        and "unsupported operand" not in message
        and "item assignment" not in message
    ):
        return False
    if _ABOUT_SET_UP.search(last.source) and not _ABOUT_TENSORS.search(message):
        return False
    if kind == "AssertionError":
        return bool(_ABOUT_DATA.search(f"{message} {last.source}"))
    if "'module' object is not callable" in message and "torch." in last.source:
        return False  # a function in one release, a module in another
    if kind == "KeyError" and "environ" in (failure.user_frame or last).source:
        return False
    if kind == "NotImplementedError":
        return "forward" in message or "forward" in last.function
    return kind in _PROGRAM_ERRORS or (kind == "RuntimeError" and _is_about_tensors(message))
