"""Take back "your code" where the frames or the output around it leave the environment as likely."""

import re

from envscan.explain.blame import NUMERIC, is_building, is_importing
from envscan.explain.diagnosis import Diagnosis, Weight
from envscan.explain.reading import Reading, distribution
from envscan.sources.pasted.tracebacks import Failure

# Errors about tensors: whoever made the tensor is at fault, and that need not be the user.
_ABOUT_TENSORS = frozenset(
    "tensor-shape-mismatch tensor-dtype-mismatch tensors-on-different-devices index-out-of-range "
    "bad-tensor-argument error-in-your-code".split()
)
# What a model library makes for itself, in a form that changes between its releases.
_LIBRARY_STATE = re.compile(r"causal_mask|attn_mask|past_key|cache|rotary|rope|inv_freq|\bcos\b", re.I)
# Warnings after which a program limps on without its GPU or an extension.
_FALLBACKS = frozenset(
    "gpu-not-visible no-driver driver-too-old cuda-unknown-error cuda-init-failed libcuda-shadowed "
    "forward-compatibility-unsupported fabric-manager-not-running numpy-abi-warning "
    "bitsandbytes-cpu-binary extension-not-built extension-torch-mismatch".split()
)


def reconsider(diagnoses: list[Diagnosis], reading: Reading) -> None:
    fallback = next((each for each in diagnoses if each.id in _FALLBACKS), None)
    for diagnosis in diagnoses:
        if diagnosis.cause != "code":
            continue
        failure = reading.failure_at(diagnosis.at)
        packages = [name for name in failure.packages if name not in NUMERIC] if failure else []
        if failure and (doubt := _from_frames(diagnosis, failure, packages)):
            _undetermine(diagnosis, doubt, packages or failure.packages)
        elif fallback and fallback.at < diagnosis.at and _may_follow_a_fallback(diagnosis, failure):
            _undetermine(diagnosis, f"it follows from this earlier fault: {fallback.summary}", [])


def _from_frames(diagnosis: Diagnosis, failure: Failure, packages: list[str]) -> str:
    if failure.packages and is_importing(failure):
        return f"{distribution(failure.packages[0])}, which was being imported, does not fit this environment"
    if is_building(failure):
        return "this build script misses a tool or a variable (nvcc, CUDA_HOME)"
    if diagnosis.id not in _ABOUT_TENSORS or not packages:
        return ""
    if "transformers_modules" in packages:
        return "the model's downloaded code was written for another version of transformers"
    innermost = next(frame for frame in reversed(failure.frames) if frame.place.package == packages[0])
    if _LIBRARY_STATE.search(f"{innermost.function} {innermost.source}"):
        return (
            f"the code was written for another version of {distribution(packages[0])}, which made this tensor"
        )
    return ""


def _may_follow_a_fallback(diagnosis: Diagnosis, failure: Failure | None) -> bool:
    if diagnosis.id == "error-in-your-code":
        return bool(failure and failure.kind not in ("FileNotFoundError", "SyntaxError", "KeyError"))
    return diagnosis.id == "tensor-dtype-mismatch"


def _undetermine(diagnosis: Diagnosis, doubt: str, packages: list[str]) -> None:
    diagnosis.cause = "undetermined"
    diagnosis.summary += f". Or else {doubt}"
    diagnosis.note = (
        f"{diagnosis.note} First scan, and compare the versions with those that the project names."
    )
    diagnosis.note = diagnosis.note.removeprefix("Nothing needs reinstalling.").strip()
    diagnosis.packages = [distribution(name) for name in packages[:2]]
    diagnosis.commands = ["envscan"]
    diagnosis.weight = max(diagnosis.weight, Weight.INFERRED)
