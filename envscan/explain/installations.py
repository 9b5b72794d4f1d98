"""Reason from the frames' paths: which installations ran, and whether they are the stated one."""

import re
from collections.abc import Iterator

from envscan.explain.diagnosis import Diagnosis, Weight
from envscan.explain.reading import Reading, distribution
from envscan.model.versions import series
from envscan.sources.pasted.paths import Place, locate


def diagnose(reading: Reading) -> Iterator[Diagnosis]:
    # One traceback at a time: a post may well show two runs in two environments.
    for failure in reading.failures:
        places = [frame.place for frame in failure.frames] + _named_in_message(reading, failure.at)
        if mixed := _mixed([place for place in places if place.root]):
            yield mixed
            break
    if other := _not_the_stated_one(reading):
        yield other


def mention_user_site(diagnosis: Diagnosis, reading: Reading) -> None:
    """A package in the user site overrides every environment's own, whether or not a frame shows that one."""
    failure = reading.failure_at(diagnosis.at)
    places = [frame.place for frame in failure.frames] if failure else []
    places += _named_in_message(reading, diagnosis.at)
    names = dict.fromkeys(distribution(place.package) for place in places if place.is_user_site)
    if "PYTHONNOUSERSITE" in diagnosis.note:
        return
    if names and diagnosis.cause in ("environment", "undetermined") and diagnosis.status != "confirmed":
        diagnosis.note += (
            f" The user site supplies {', '.join(list(names)[-3:])}, ahead of any environment's own copy: "
            "try PYTHONNOUSERSITE=1."
        )


def _named_in_message(reading: Reading, at: int) -> list[Place]:
    module = re.findall(r"\(([^()]{1,400}\.py)\)", reading.lines[at].text)
    return [locate(path) for path in (reading.binary_at(at), *module)]


def same_folder(one: str, other: str) -> bool:
    """Whether two spellings, either perhaps shortened to `~` or short of a backslash, may be one folder."""
    short, long = sorted(("".join(filter(str.isalnum, path.lower())) for path in (one, other)), key=len)
    return long.endswith(short) if "~" in one + other else long == short


def _context(id: str, summary: str, note: str, packages: list[str], evidence: list[str]) -> Diagnosis:
    commands = [
        f"envscan which {name.replace('-', '_')}" for name in packages[:1] if name.replace("-", "").isalnum()
    ]
    return Diagnosis(id, "environment", summary, note, commands, packages, evidence, weight=Weight.CONTEXT)


def _mixed(places: list[Place]) -> Diagnosis | None:
    roots: dict[str, list[Place]] = {}
    for place in places:
        root = next((root for root in roots if same_folder(root, place.root)), place.root)
        roots.setdefault(root, []).append(place)
    # Debian's two folders are one installation, and so are pip's build environment and its host.
    roots = {root: found for root, found in roots.items() if "pip-build-env" not in root}
    if len(roots) < 2:
        return None
    names = {
        root: list(dict.fromkeys(distribution(p.package) for p in found)) for root, found in roots.items()
    }
    evidence = [f"from {root}: {', '.join(packages)}" for root, packages in names.items()]
    user = next((root for root, found in roots.items() if found[0].is_user_site), None)
    if user:
        rest = next(root for root in roots if root != user)
        summary = (
            f"{', '.join(names[user])} comes from the user site ({user}), "
            f"and {', '.join(names[rest])} from {rest}"
        )
        note = "Install what the environment lacks into it, and run with PYTHONNOUSERSITE=1."
        return _context("user-site-mixed-in", summary, note, names[user], evidence)
    summary = f"The frames come from two installations: {' and '.join(list(roots)[:2])}"
    note = "Unset PYTHONPATH, and start the job with the environment's own python -m."
    return _context("installations-mixed", summary, note, names[list(roots)[-1]], evidence)


def _not_the_stated_one(reading: Reading) -> Diagnosis | None:
    stated, prefix = series(reading.listing.versions.get("python", "")), reading.listing.conda_prefix
    places = [frame.place for frame in reading.frames if frame.place.root]
    others = [place for place in places if stated and place.python not in ("", stated)]
    if prefix:
        unlisted = [place for place in places if not same_folder(prefix, place.root)]
        # Where some frames are in the listed environment, `_mixed` tells the story.
        suspects = others or (unlisted if unlisted == places else [])
    else:
        suspects = [] if any(place.python == stated for place in places) else others
    if not suspects:
        return None
    place, differs = suspects[-1], bool(others)
    ran = f"{place.root} (Python {place.python})" if place.python else place.root
    meant = f"the conda environment {prefix}" if prefix else "the environment that the text lists"
    summary = f"The frames come from another installation, {ran}, than {meant}"
    summary += f" (Python {stated})" if differs else ""
    note = (
        "Packages installed in the listed environment have no effect on "
        "this run: start the job with its python."
    )
    evidence = [f"the frames are under {place.root}"]
    return _context("another-installation-ran", summary, note, [], evidence)
