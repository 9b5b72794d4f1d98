"""From what a diagnosis wants to a command: through the planner, and aimed at the Python that ran."""

import re
from collections.abc import Callable, Sequence

from envscan.explain.diagnosis import Diagnosis
from envscan.knowledge import load, matrix
from envscan.knowledge.owners import names
from envscan.knowledge.packages import package
from envscan.model import shells
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault, Install, MatchTorch, ReplaceTorch, Step
from envscan.model.report import Fix
from envscan.model.versions import admits
from envscan.model.wording import listed
from envscan.sources.pasted.paste import Paste
from envscan.sources.pasted.paths import pip_of

Planner = Callable[[Snapshot, Sequence[Fault]], list[Fix]]

_PIP = "python -m pip install "
_UNISOLATED = "--no-build-isolation"
_REQUIREMENT = re.compile(r"([a-z0-9][a-z0-9-]*)((?:[<>=!]=?[\d.]*\d,?)*)")
SEARCH = "`envscan fix -- COMMAND` tries other versions until the command passes."
_TORCH_INDEX = "Name the --index-url that torch came from, and leave out the packages that you do not use."


def prescribe(diagnosis: Diagnosis, snapshot: Snapshot, plan: Planner) -> None:
    """Where the text is not enough for a command, the note says which fact is missing."""
    on_windows = snapshot.interpreter and snapshot.interpreter.platform == "win32"
    renamed: dict[str, str] = load("explain-names")["on_windows"] if on_windows else {}
    parsed = filter(None, map(_REQUIREMENT.fullmatch, diagnosis.install))
    wanted = [Install(renamed.get(each[1], each[1]), each[2]) for each in parsed]
    if diagnosis.match_torch not in ("", "torch") and ("torch" in snapshot.installed() or not wanted):
        fix = _matched(diagnosis.match_torch, snapshot, plan)
    elif unmet := [each for each in wanted if not _is_met(each, snapshot)]:
        fix = _installed(unmet, snapshot, plan)
    else:
        fix = Fix(note=_deciding_fact(diagnosis, snapshot))
    if fix.commands:
        diagnosis.commands = list(fix.commands)
    diagnosis.note = f"{diagnosis.note} {fix.note}".strip()
    if not diagnosis.match_torch:
        _keep_torch(diagnosis, snapshot)


def _keep_torch(diagnosis: Diagnosis, snapshot: Snapshot) -> None:
    """Another release of an extension has to be for the installed torch, and must not replace it."""
    known = package(next(iter(diagnosis.packages), ""))
    ranged = [each for each in diagnosis.commands if re.search(rf" install .*'{known.name}[<>]", each)]
    if not (known.follows_torch and ranged):
        return
    if known.wheels == "none":
        diagnosis.commands = [
            f"{each} {_UNISOLATED}" if each in ranged and _UNISOLATED not in each else each
            for each in diagnosis.commands
        ]
    elif known.wheels == "torch" and "torch" not in snapshot.installed():
        diagnosis.note += " Add torch==VERSION to the command, or pip may replace torch."


def borrow(ranked: Sequence[Diagnosis]) -> None:
    """An error that leaves the versions open takes the fix of a listed conflict among its packages."""
    first = ranked[0]
    if first.id not in names("decided_by_versions") or first.has_install_command:
        return
    for listed_fault in ranked[1:]:
        is_related = not set(listed_fault.packages).isdisjoint(set(first.packages) - {"torch"})
        if listed_fault.is_listed and is_related and listed_fault.has_install_command:
            first.commands = list(listed_fault.commands)
            first.note = f"First mend this: {listed_fault.summary}. {listed_fault.note}".strip()
            return


def aim(diagnosis: Diagnosis, paste: Paste) -> None:
    """A bare `python` may be another than the one whose packages the frames show."""
    frames = paste.frames_at(diagnosis.at) or paste.frames
    paths = [*(frame.path for frame in frames), *paste.module_files_at(diagnosis.at)]
    if pip := pip_of([*paths, paste.binary_at(diagnosis.at)]):
        shell = shells.for_platform("win32" if pip[0].endswith(".exe") else "linux")
        aimed = f"{shell.command(shells.run(*pip))} "
        diagnosis.commands = [
            aimed + each.removeprefix(_PIP) if each.startswith(_PIP) else each for each in diagnosis.commands
        ]


def _is_met(wanted: Install, snapshot: Snapshot) -> bool:
    copy = snapshot.installed().get(wanted.name)
    return bool(copy and admits(wanted.specifier, copy.version))


def _planned(steps: Sequence[Step], snapshot: Snapshot, plan: Planner) -> Fix:
    return plan(snapshot, [Fault("pasted", "error", "", steps=tuple(steps))])[0]


def _installed(wanted: list[Install], snapshot: Snapshot, plan: Planner) -> Fix:
    name, specifier = wanted[0]
    known = package(name)
    if name == "torch" or (known.partner and specifier):
        return _with_torch(wanted[0], snapshot, plan)
    if not specifier and (known.follows_torch or known.partner or known.wheels in ("pyg", "none")):
        return _matched(name, snapshot, plan)
    return _planned(wanted, snapshot, plan)


def _matched(name: str, snapshot: Snapshot, plan: Planner) -> Fix:
    if "torch" in snapshot.installed():
        return _planned([MatchTorch(name)], snapshot, plan)
    ways = load("explain-names")["to_match_torch"]
    way = ways.get(name, ways[package(name).wheels])
    fact = "torch's version decides the command: add the line that `python -m pip list` gives for torch."
    return Fix(note=f"{way.format(name=name)} {fact}".strip())


def _with_torch(wanted: Install, snapshot: Snapshot, plan: Planner) -> Fix:
    """torch and its partners move only together."""
    name, specifier = wanted
    if "torch" in snapshot.installed():
        span = specifier if name == "torch" else _as_torch(name, specifier)
        return _planned([ReplaceTorch(span)], snapshot, plan) if span else Fix()
    if snapshot.interpreter and snapshot.interpreter.platform == "win32":
        where = "from the index that pytorch.org gives for your GPU: PyPI's torch for Windows is a CPU build"
        return Fix(note=f"Install {name}{specifier} {where}.")
    if not specifier:
        return Fix((_PIP + name,))
    others = " ".join(each for each in ("torch", "torchvision", "torchaudio") if each != name)
    return Fix((f"{_PIP}'{name}{specifier}' {others}",), _TORCH_INDEX)


def _as_torch(partner: str, specifier: str) -> str:
    clauses = re.findall(r"(<|>=)([\d.]+)", specifier)
    return ",".join(
        sign + torch for sign, bound in clauses if (torch := matrix.partner_series(partner, bound))
    )


def _deciding_fact(diagnosis: Diagnosis, snapshot: Snapshot) -> str:
    unknown = [name for name in diagnosis.packages[:2] if name not in snapshot.installed()]
    if diagnosis.has_install_command or diagnosis.id not in names("decided_by_versions"):
        return ""
    if not unknown:
        return f"Where it fails, {SEARCH}" if diagnosis.packages else ""
    fact = f"What would decide it is the version of {listed(unknown)}"
    return f"{fact}: add the output of `python -m pip list`. Where it fails, {SEARCH}"
