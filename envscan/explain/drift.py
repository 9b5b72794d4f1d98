"""Errors in the user's own file that another Python, another package version or a failed import give too."""

import re

from envscan.sources.pasted.tracebacks import Failure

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
_LIBRARY_CALL = re.compile(
    r"\b(?:torch\w*|np|numpy|F|nn|cv2|pd|yaml|dgl|plt|librosa|scipy|transforms|_C|_ext|_backend|\w+_cuda)\.\w"
    r"|\benv\.(?:step|reset)|model\w*\(|bert\w*\(|super\("
)
_EVERYDAY_NAMES = re.compile(r"name '(?:torch|nn|F|np|os|sys|pd|plt|optim|device|model|args|self|\w)'")
_OPTIONAL = re.compile(r"'NoneType' object (?:is not callable|has no attribute '(\w+))")
TENSOR_BASICS = frozenset(
    "to cuda cpu size shape dim view reshape permute squeeze unsqueeze float long item detach numpy backward "
    "data log_softmax".split()
)


def other_cause(failure: Failure) -> str:
    """What else than a mistake would give this error here; "" if nothing likely does."""
    kind, message = failure.kind, failure.message
    source = frame.source if (frame := failure.user_frame) else ""
    if _OTHER_PYTHON.search(message) or (kind == "SyntaxError" and _OTHER_PYTHON.search(source)):
        return "it was written for another Python version"
    if _RETIRED.search(message) or (_INTERFACE.search(message) and _may_call_a_package(failure, source)):
        return "it was written for another version of torch, numpy or the package that it calls"
    optional = _OPTIONAL.search(message)
    if (optional and optional[1] not in TENSOR_BASICS and not (optional[1] and failure.packages)) or (
        kind == "NameError" and not _EVERYDAY_NAMES.search(message) and "Did you mean" not in message
    ):
        return "an optional import failed earlier, because a package or extension is missing or does not load"
    return ""


def _may_call_a_package(failure: Failure, source: str) -> bool:
    if "forward()" in failure.message:
        return bool(re.search(r"_C\.|_ext|_cuda|rasteriz|bert|clip|llama", source, re.I))
    return not source or bool(failure.packages) or bool(_LIBRARY_CALL.search(source))
