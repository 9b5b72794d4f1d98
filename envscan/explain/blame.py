"""Judge an exception that no signature knows by where it was raised, and by whom."""

import re
from collections.abc import Iterator

from envscan.explain import refusals
from envscan.explain.changes import model_lives
from envscan.explain.diagnosis import Diagnosis, Weight, reasoned
from envscan.explain.other_causes import other_cause
from envscan.knowledge import newest
from envscan.knowledge.history import Life
from envscan.knowledge.owners import distribution, downloaded_code, is_public, names, pattern, public_modules
from envscan.knowledge.packages import package
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.tracebacks import Frame, PastedError

_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
_TORCH_MACHINERY = re.compile(
    r"[\\/](?:_dynamo|_inductor|cuda|backends|distributed|cpp_extension|onnx|jit)\b"
)
# A printed value, as in `tensor(3.)`, does not make a message one about tensors.
_ABOUT_TENSORS = re.compile(
    r"\b(?:shapes?|sizes?|dim|dimensions?|dimensional|tensors?|dtype|index|indices)\b(?!\()", re.I
)
_SOURCE_FILE = re.compile(r" at \S{1,300}\.(?:c|cpp|cu|cuh|h):\d+")  # of torch, whose path may hold any word
_TORCH_INIT = re.compile(r"(?:^|[\\/])torch[\\/]__init__\.py$")
_ABOUT_DATA = re.compile(r"shape|size|dim|len\(|label|class|image|data|file|path|exist|batch|token", re.I)
_CALL_MISMATCH = re.compile(
    r"unexpected keyword argument|required (?:positional|keyword-only) argument|positional arguments? but"
)
# Without frames, a missing argument tells of a version only if a name is of several words.
_OF_A_SIGNATURE = re.compile(
    r"unexpected keyword|multiple values for|\(\) missing \d.{0,99}_|\w_\w+\(\) missing \d"
    r"|\(\) takes (?:from )?\d"
)
_NO_ATTRIBUTE = re.compile(r"'?(\w{1,100})'? (?:object )?has no attribute '?(\w{1,100})")
_UNDEFINED = re.compile(r"name '?(\w{1,100})'? is not defined")
_WANTS_A_PACKAGE = re.compile(
    r"pip3? install|conda install|please (?:re)?install|(?:please|need to|must) (?:upgrade|downgrade)"
    r"|is not installed|installed correctly|need to have \w{1,40} installed|backend is required"
    r"|(?:requires?|needs?) \w[\w-]{0,40}(?: version)? ?(?:[<>=]=|\d+\.\d+ or )"
    r"|please use \w[\w-]{0,40} ?[<>=]=? ?\d",
    re.I,
)
_RETIRED_IN = re.compile(
    r"(?:removed|no longer supported)(?: from [\w ]{1,40})? (?:in|since|as of) (?:the )?"
    r"(?:(?!version)(?P<name>[A-Za-z][\w-]{1,40})(?: |>=))?(?:version |v)?"
    r"(?P<version>\d{1,4}(?:\.\d{1,4}){1,2})",
    re.I,
)


def diagnose(paste: Paste) -> Iterator[Diagnosis]:
    for error in paste.errors:
        frames = [frame for frame in error.frames if frame.location.kind != "python"]
        if error.kind == "KeyboardInterrupt":
            continue
        raisers = refusals.raising(error) if paste.has_few_errors else []
        found = (
            _retired(error, raisers)
            or _undefined(error, frames)
            or (_with_frames(error, frames) if frames else _without_frames(error))
        )
        if raisers and (not found or found.id == "unknown-error"):
            version = paste.listing.versions.get(raisers[0].package, "")
            found = refusals.diagnose(error, raisers, version) or found
        if not found:
            continue
        if found.cause == "code" and (other := other_cause(error)):
            found = reasoned("code-or-version", mistake=found.summary, other=other)
        weight = Weight.VAGUE if found.cause == "undetermined" or error.is_handled else Weight.INFERRED
        found.weight = Weight.FOLLOW_ON if error.is_wrapper else weight
        if found.cause != "code":
            found.packages = found.packages or [distribution(name) for name in error.packages[:2]]
            found.commands = found.commands or ["envscan"]
            found.about_gpus = bool(re.search("GPU|driver|NCCL", error.message))
        yield found.resting_on(paste, error.at)


def _about(error: PastedError, key: str, **values: object) -> Diagnosis:
    packages = [distribution(name) for name in error.packages]
    devices = re.search(r"\bdevices?\b", error.message)
    return reasoned(
        key,
        error=f"{error.kind}: {error.message[:140]}" if error.message else error.kind,
        package=packages and packages[0],
        packages=" or ".join(packages[:2]),
        outermost=packages[1:] and packages[-1],
        devices=devices,
        syntax=error.message.startswith("invalid syntax"),
        shapes=not devices and re.search(r"shape|size|dim", error.message),
        **values,
    )


def _retired(error: PastedError, raisers: list[Life]) -> Diagnosis | None:
    """A package that says in which release it dropped something."""
    told = _RETIRED_IN.search(error.message)
    if not told or "will be removed" in error.message:
        return None
    named = distribution(told["name"].lower().replace("pytorch", "torch")) if told["name"] else ""
    provider = named or next(map(distribution, error.packages), raisers[0].package if raisers else "")
    if not is_public(provider) or provider == "torch":  # torch stays, and its message names the replacement
        return None
    return _about(error, "feature-removed", provider=provider, version=told["version"])


def _undefined(error: PastedError, frames: list[Frame]) -> Diagnosis | None:
    """A package that imports another only if it is there, and uses its name all the same."""
    told = _UNDEFINED.match(error.message) if error.kind == "NameError" else None
    if not told or (frames and not error.packages) or pattern("everyday_names").search(error.message):
        return None
    name, raiser = told[1], next(map(distribution, error.packages), "")
    owners = [distribution(name)] if name in public_modules() else []
    if not owners and re.search(r"[a-z][A-Z_]", name):
        owners = [each for each in newest.exporters(name) if each not in (raiser, *names("second_names"))]
    if len(owners) != 1 or owners[0] in (raiser, "torch"):
        return None
    provider, known = owners[0], package(owners[0])
    is_planned = known.follows_torch or known.partner
    return _about(
        error,
        "optional-import-missing" + ("" if frames else "/no-frames"),
        name=name,
        provider=provider,
        requirement=frames and is_planned and provider,
        upgraded=frames and not is_planned and provider,
    )


def _with_frames(error: PastedError, frames: list[Frame]) -> Diagnosis:
    if trees := [each for each in frames if each.location.kind == "user" and _TORCH_INIT.search(each.path)]:
        return _about(error, "module-shadowed/source-tree", file=trees[0])
    if generated := [frame for frame in frames[-2:] if frame.path.endswith("_pb2.py")]:
        return _about(error, "protobuf-mismatch", file=generated[0])
    if error.packages and error.is_importing:
        return _about(error, "import-fails")
    if found := _asks_for_a_package(error):
        return found
    if error.packages[:1] not in ([], ["torch"]) and re.match(
        r"type object '\w+' has no attr", error.message
    ):
        return _about(error, "package-versions-disagree")
    if error.kind == "TypeError" and _CALL_MISMATCH.search(error.message):
        return _call_mismatch(error, frames)
    if _is_the_callers_mistake(error, frames):
        return _about(error, "error-in-your-code", frame=error.user_frame)
    if fetcher := next(filter(None, map(downloaded_code().get, error.packages)), ""):
        return _about(error, "unknown-error/downloaded-code", fetcher=fetcher)
    return _about(error, "unknown-error", last_frame=frames[-1])


def _without_frames(error: PastedError) -> Diagnosis | None:
    lack = _NO_ATTRIBUTE.search(error.message)
    # With no frames, a stray None or int may as well be a package's own.
    if lack and _is_a_slip(lack) and (lack[1] == "Tensor" or lack[2] in names("tensor_basics")):
        return _about(error, "error-in-your-code/wrong-type")
    # A bare key that is a model type with a version in its name is seldom the program's own.
    key = re.fullmatch(r"['\"]([a-z]+\d\w{0,20})['\"]", error.message) if error.kind == "KeyError" else None
    if key and (lives := model_lives(key[1])):
        return _about(error, "unknown-error/model-type", name=key[1], first=lives[-1].first)
    if lack or _OF_A_SIGNATURE.search(error.message):
        return _about(error, "unknown-error/no-frames")
    is_of_a_list = error.message.startswith(("list index", "tuple index"))  # which may be any package's
    if (
        error.kind in (*names("program_errors"), "RuntimeError")
        and not is_of_a_list
        and _is_about_tensors(error.message)
    ):
        return _about(error, "bad-tensor-argument")
    return _asks_for_a_package(error)


def _asks_for_a_package(error: PastedError) -> Diagnosis | None:
    if "attempted relative import" in error.message:
        return _about(error, "error-in-your-code/relative-import")
    asks = error.kind in ("ImportError", "DistributionNotFound", "VersionConflict")
    return _about(error, "package-wanted") if asks or _WANTS_A_PACKAGE.search(error.message) else None


def _is_a_slip(attribute: re.Match[str]) -> bool:
    """Whether no version of the class has that attribute. Tensor gains methods with every release."""
    owner, name = attribute.groups()
    return owner in names("plain_types") or (owner == "Tensor" and name in names("never_on_tensors"))


def _is_about_tensors(message: str) -> bool:
    words = _SOURCE_FILE.sub("", message)
    return bool(_ABOUT_TENSORS.search(words)) and not pattern("set_up").search(words)


def _call_mismatch(error: PastedError, frames: list[Frame]) -> Diagnosis:
    callers = [each for each in frames if not each.only_relays]
    caller, message = (callers or frames)[-1], error.message[:140]
    owner, is_forward = distribution(caller.location.package), "forward()" in message
    if owner and owner != "torch" and not is_forward and not re.search(r"kwargs|inputs", caller.source):
        called = re.search(r"(\w+)(?:\.\w+)?\(\)", message)
        callee = called and called[1].strip("_") != "init" and called[1]
        return _about(error, "package-versions-disagree/call", caller=owner, callee=callee)
    is_mistake = not owner and (is_forward or "unexpected keyword" not in message)
    return _about(
        error, "error-in-your-code/wrong-arguments" if is_mistake else "call-mismatch", caller=caller
    )


def _is_the_callers_mistake(error: PastedError, frames: list[Frame]) -> bool:
    kind, message, last = error.kind, error.message, frames[-1]
    if kind in _SYNTAX_ERRORS:
        return last.location.kind == "user"
    entered = error.frames[error.frames.index(error.user_frame) if error.user_frame else 0 :]
    in_machinery = any(_TORCH_MACHINERY.search(each.path) for each in entered[1:])
    if in_machinery or not set(error.packages).issubset(names("check_their_arguments")):
        return _is_about_tensors(message) and kind in ("RuntimeError", "ValueError", "IndexError")
    if attribute := _NO_ATTRIBUTE.search(message):
        # On another package's class it may as well be that package's version.
        user = error.user_frame
        return _is_a_slip(attribute) or bool(user and f"self.{attribute[2]}" in user.source)
    if kind in ("FileNotFoundError", "IsADirectoryError", "NotADirectoryError"):
        return not re.search(r"site-packages|\.so\b|\.dll|WinError 2\]|/bin/", message) and not any(
            "subprocess" in frame.path for frame in error.frames
        )
    if kind == "NameError":
        return last.location.kind == "user" and not pattern("optional_names").search(message)
    if pattern("set_up").search(message) and not re.search("unsupported operand|item assignment", message):
        return False
    if pattern("set_up").search(last.source) and not _ABOUT_TENSORS.search(message):
        return False
    if kind == "AssertionError":
        return bool(_ABOUT_DATA.search(f"{message} {last.source}"))
    if "'module' object is not callable" in message and "torch." in last.source:
        return False  # a function in one release, a module in another
    if kind == "KeyError" and "environ" in (error.user_frame or last).source:
        return False
    if kind == "NotImplementedError":
        return "forward" in message or "forward" in last.function
    return kind in names("program_errors") or (kind == "RuntimeError" and _is_about_tensors(message))
