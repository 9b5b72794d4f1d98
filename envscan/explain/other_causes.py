"""Take back "your code" where another Python, another version or an earlier fault is as likely."""

import re

from envscan.explain.diagnosis import Diagnosis, Weight, reasoned
from envscan.knowledge.owners import distribution, downloaded_code, names, pattern
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.tracebacks import PastedError

_BUILD_SCRIPT = re.compile(r"(?:^|[\\/])setup\w{0,20}\.py$|build_meta\.py$|cpp_extension\.py$")
_OTHER_PYTHON = re.compile(
    r"\basync\b|\bprint\s+['\"\w]|\bf['\"]|:=|^(?:match|case) |->|^[\w.]+: \w|except\*|\*\w+,|, /"
    r"|Missing parentheses in call|f-string|Non-ASCII character|'dict_(?:keys|values|items)'|'iteritems'"
    r"|'has_key'|name '(?:xrange|unicode|basestring|raw_input|long)'|a bytes-like object|'decode'"
    r"|'float' object cannot be interpreted as an integer|slice indices must be|Population must be a sequence"
)
_RETIRED = re.compile(r"deprecat|no longer|removed|renamed|legacy|inhomogeneous|0-dim tensor", re.I)
_INTERFACE = re.compile(
    r"values to unpack|invalid combination of arguments|incompatible function arguments|multiple values for"
    r"|positional arguments? but|required (?:positional|keyword-only) argument|argument '\w+'.{0,30} must be"
    r"|'module' object is not|is not a valid|registry|abstract (?:class|method)|metaclass"
)
_CALL = re.compile(r"= (?!self\.)[\w.]*[a-z]_\w+\(")
_OPTIONAL = re.compile(r"'NoneType' object (?:is not callable|has no attribute '(\w+))")


def reconsider(diagnoses: list[Diagnosis], paste: Paste) -> None:
    fallback = next((each for each in diagnoses if each.id in names("fallbacks")), None)
    for diagnosis in diagnoses:
        if diagnosis.cause != "code":
            continue
        error = paste.error_at(diagnosis.at)
        packages = (
            [name for name in error.packages if name not in names("check_their_arguments")] if error else []
        )
        if error and (other := _from_frames(diagnosis, error, packages)):
            _undetermine(diagnosis, other, packages or error.packages)
        elif error and (maker := _model_library(diagnosis, error)):
            _undetermine(
                diagnosis,
                f"the model's copied or downloaded code was written for another version of {maker}",
                [maker],
            )
            diagnosis.note = f"{reasoned('copied-model-code', package=maker).note} {diagnosis.note}"
        elif fallback and fallback.at < diagnosis.at and _may_follow_a_fallback(diagnosis, error):
            _undetermine(diagnosis, f"it follows from this earlier fault: {fallback.summary}", [])


def _from_frames(diagnosis: Diagnosis, error: PastedError, packages: list[str]) -> str:
    if error.packages and error.is_importing:
        return f"{distribution(error.packages[0])}, which was being imported, does not fit this environment"
    if any(_BUILD_SCRIPT.search(frame.path) for frame in error.frames):
        return "this build script misses a tool or a variable (nvcc, CUDA_HOME)"
    if diagnosis.id not in names("tensor_errors") or not packages:
        return ""
    if any(each in downloaded_code() for each in packages):
        return ""
    innermost = next(frame for frame in reversed(error.frames) if frame.location.package == packages[0])
    if pattern("library_state").search(f"{innermost.function} {innermost.source}"):
        return (
            f"the code was written for another version of {distribution(packages[0])}, which made this tensor"
        )
    return ""


def _model_library(diagnosis: Diagnosis, error: PastedError) -> str:
    """That which a model's code was downloaded for or copied from, and which makes its masks and caches."""
    if diagnosis.id not in names("tensor_errors"):
        return ""
    frame = error.user_frame
    is_copied = (
        frame
        and set(error.packages) <= {"torch"}
        and pattern("copied_model").search(f"{frame.path} {frame.source}")
    )
    return next(filter(None, map(downloaded_code().get, error.packages)), "transformers" if is_copied else "")


def _may_follow_a_fallback(diagnosis: Diagnosis, error: PastedError | None) -> bool:
    if diagnosis.id == "error-in-your-code":
        return bool(error and error.kind not in ("FileNotFoundError", "SyntaxError", "KeyError"))
    return diagnosis.id == "tensor-dtype-mismatch"


def _undetermine(diagnosis: Diagnosis, other: str, packages: list[str]) -> None:
    diagnosis.cause = "undetermined"
    diagnosis.summary += f". Or else {other}"
    note = "" if diagnosis.note_needs_certainty else diagnosis.note
    diagnosis.note = f"{note} First scan, and compare the versions with those that the project names.".strip()
    diagnosis.packages = [distribution(name) for name in packages[:2]]
    diagnosis.commands = ["envscan"]
    diagnosis.weight = max(diagnosis.weight, Weight.INFERRED)


def other_cause(error: PastedError) -> str:
    """What else than a mistake would give this error here; "" if nothing likely does."""
    kind, message = error.kind, error.message
    source = frame.source if (frame := error.user_frame) else ""
    if _OTHER_PYTHON.search(message) or (kind == "SyntaxError" and _OTHER_PYTHON.search(source)):
        return "it was written for another Python version"
    if _RETIRED.search(message) or (_INTERFACE.search(message) and _may_call_a_package(error, source)):
        return "it was written for another version of torch, numpy or the package that it calls"
    optional = _OPTIONAL.search(message)
    if (optional and optional[1] not in names("tensor_basics") and not (optional[1] and error.packages)) or (
        kind == "NameError"
        and not pattern("everyday_names").search(message)
        and "Did you mean" not in message
    ):
        return "an optional import failed earlier, because a package or extension is missing or does not load"
    return ""


def _may_call_a_package(error: PastedError, source: str) -> bool:
    if "forward()" in error.message:
        return bool(pattern("library_model").search(source))
    if "values to unpack" in error.message and _CALL.search(source):
        return True  # nothing shows whose function that is
    return not source or bool(error.packages) or bool(pattern("library_call").search(source))
