"""What would keep an installer from giving what a file asks for."""

from collections.abc import Iterator

from envscan.knowledge.packages import package
from envscan.model.check import declare
from envscan.model.facts.preview import LOCKS, Hindrance, HindranceKind, Preview
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Depth, Fault, Install, MatchTorch, Reinstall, ReplaceTorch, Step

IDS = {
    "release-unavailable": """A line asks for a release that cannot be had
        No index of the file's has that name, release or build; the release needs another Python, or has
        neither a wheel for this one nor a source; or the line names a path that is not there.""",
    "requirements-unsatisfiable": """No set of releases meets all lines
        The resolver is uv, or conda's own. The release that is offered instead was resolved too.""",
    "source-build-fails": """A release has no wheel for this Python, and its source cannot be built here
        Its setup.py imports what an isolated build lacks or reads a file that its archive lacks, its C code
        predates this Python, or a compiler or headers are missing. The archive is read, never run.""",
    "source-build-needed": """A release has no wheel for this Python, so it will be compiled
        Nothing is known to stop that, but it takes time, and old code often fails on a newer Python.""",
    "requirement-misspelled": """A line for pip is spelled as for conda
        `conda list --export` writes NAME=VERSION=BUILD, at which pip and uv stop.""",
    "lock-outdated": """Poetry refuses to install from the lock
        Its content-hash is not that of the pyproject.toml beside it, or only Poetry 1 reads it.""",
    "lock-lacks-cuda": """A poetry.lock has PyPI's torch for Linux without NVIDIA's wheels
        Poetry installs nothing else, so torch finds no cuBLAS or cuDNN unless the machine has its own.""",
    "builds-chosen": """These builds work together on this machine
        The answer of `envscan preview NAME...`: the newest set, with the commands that install it.""",
    "builds-incompatible": """No builds of these packages work together on this machine
        It names the package that holds the others back.""",
}
_IDS: dict[HindranceKind, str] = {
    "conflict": "requirements-unsatisfiable",
    "build": "source-build-fails",
    "compiles": "source-build-needed",
    "spelling": "requirement-misspelled",
    "lock": "lock-outdated",
    "cuda": "lock-lacks-cuda",
    "set": "builds-incompatible",
}


@declare(IDS, needs=("packages",))
def check(snapshot: Snapshot) -> Iterator[Fault]:
    if preview := snapshot.preview:
        yield from (_fault(each, preview, snapshot) for each in preview.hindrances)
        if preview.syntax in LOCKS and snapshot.imports.broken:  # no file was read, so no other check looks
            from envscan.rules.imports import broken

            yield from broken.check(snapshot)
        if chosen := preview.chosen:
            named = ", ".join(f"{each.name} {each.version.lstrip('=')}" for each in chosen if not each.why)
            extras = (f"{each.name} {each.version}: {each.why}" for each in chosen if each.why)
            evidence = tuple(filter(None, (preview.holding_back, *extras)))
            yield Fault(
                "builds-chosen", "info", f"Install {named}", tuple(it.name for it in chosen), evidence
            )


def _fault(hindrance: Hindrance, preview: Preview, snapshot: Snapshot) -> Fault:
    name, kind = hindrance.packages[0], hindrance.kind
    steps: tuple[Step, ...] = tuple(
        ReplaceTorch(f"=={version}") if other == "torch" else Install(other, f"=={version}")
        for other, version in hindrance.instead.items()
    )
    cause, advice, known = f"install:{name}", hindrance.advice, package(name)
    hindered = {each.packages[0] for each in preview.hindrances if each.kind == kind}
    if kind == "index" and (known.follows_torch or name == "torch"):
        steps, cause = (Reinstall(name),), "install:torch" if known.partner and "torch" in hindered else cause
    elif hindrance.lacks == "torch" and known.follows_torch and snapshot.builds.torch:
        steps, advice = (MatchTorch(name),), ""
    elif hindrance.lacks and not steps:
        first = "setuptools<82" if hindrance.lacks == "pkg_resources" else hindrance.lacks
        advice = f"Install it by itself, with --no-build-isolation, once {first} is installed."
    elif kind in ("python", "wheel") and (name == "torch" or (known.partner and "torch" in hindered)):
        steps, cause = (ReplaceTorch(),), "install:torch"
    elif kind == "conflict" and (
        partner := next((it for it in hindrance.packages if package(it).partner), "")
    ):
        cause = f"torch-pairing:{partner}"
    return Fault(
        _IDS.get(kind, "release-unavailable"),
        "warning" if kind == "compiles" or not hindrance.is_sure else "error",
        hindrance.summary,
        hindrance.packages,
        hindrance.evidence,
        steps,
        advice or ("" if steps else "Choose another release of it, or another Python."),
        depth=Depth.ROOT,
        cause=cause,
    )
