"""Programs that stand before the job's Python: `timeout`, `srun`, `uv run`, `conda run`."""

import os
import time
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from envscan import knowledge
from envscan.sources.python import project
from envscan.system.children import Child

_SECONDS_FOR_UV = 10


class Wrapped(NamedTuple):
    candidates: Sequence[Sequence[str]] = ()  # the job is the first of these commands that starts a Python
    prefix: str = ""  # the environment that it activates for the job
    unknown: str = ""  # why the job's environment cannot be told from here


def unwrap(
    program: str, name: str, words: Sequence[str], variables: Mapping[str, str], folder: str
) -> Wrapped:
    table = knowledge.load("wrappers")
    if name in table["transparent"]:
        own = len(list(takewhile(lambda word: not word.startswith(tuple(table["changing"])), words)))
        unknown = f"{name} {words[own]} may change it" if own < len(words) else ""
        return Wrapped([words[at:] for at in range(own)], unknown=unknown)
    if name in table["choosing"]:
        return Wrapped(unknown=f"{name} chooses it")
    if name not in ("uv", "poetry") or "run" not in words:
        return Wrapped()
    at = words.index("run")
    options = [*words[:at], *takewhile(lambda word: word.startswith("-") and word != "-m", words[at + 1 :])]
    job = list(words[len(options) + 1 :])
    if odd := [word for word in options if word not in (*table["uv_harmless"], "--")]:
        return Wrapped(unknown=f"{name} {odd[0]} may change it")
    activated = name == "poetry" and variables.get("VIRTUAL_ENV")
    found = project.environment(folder, variables)
    prefix = activated or (found.prefix if found else "")
    if not prefix or not job:
        return Wrapped(unknown=f"{name} has yet to make it")
    if name == "uv":
        job = ["python", *job] if job[0] == "-m" or job[0].endswith(".py") else job
        if _has_own_needs(os.path.join(folder, job[1] if len(job) > 1 else "")):
            return Wrapped(unknown="uv makes one for this script")
        if not (
            "--no-sync" in options
            or variables.get("UV_NO_SYNC")
            or _is_synced(program, options, variables, folder)
        ):
            return Wrapped(unknown="uv will change it first")
    return Wrapped([job], prefix)


def _has_own_needs(script: str) -> bool:
    """Inline metadata, as in PEP 723."""
    if not (script.endswith(".py") and os.path.isfile(script)):
        return False
    with open(script, "rb") as file:
        return b"# /// script" in file.read(1 << 16)


def _is_synced(uv: str, options: Sequence[str], variables: Mapping[str, str], folder: str) -> bool:
    lock = "--frozen" if "--frozen" in options else "--locked"
    asking = Child([uv, "sync", "--check", "--inexact", "--offline", lock], variables, folder)
    return asking.wait(time.monotonic() + _SECONDS_FOR_UV).status == 0
