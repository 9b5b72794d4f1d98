"""Project files that hide a package or a standard module, and whether anything goes through them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from envscan import knowledge
from envscan.model.facts.imports import Shadow
from envscan.sources.python.imports.graph import POSSIBLE, SURE
from envscan.sources.python.imports.ownership import Hiding, python_path_spelling
from envscan.sources.python.imports.suspects import Lack, Use
from envscan.sources.python.imports.walk import JOB, Walk
from envscan.system.inputs import Inputs


def shadows(inputs: Inputs, walk: Walk, lacks: Mapping[Lack, Sequence[Use]]) -> Iterator[Shadow]:
    """`lacks` holds what was asked of the hiding modules in vain."""
    for name, hiding in walk.ownership.hidings.items():
        winner, hidden = hiding.winner, hiding.hidden
        provider = walk.ownership.provider(hidden)
        reasons = list(_reasons(walk, hiding, lacks))
        # What the job itself runs into comes first.
        breaks, through = min(reasons, key=lambda reason: reason[1] not in walk.used, default=("", name))
        is_main = provider is not None and any(
            main.partition(".")[0] == name for main in provider.main_imports
        )
        if not breaks and not is_main and not hidden.standard:
            continue  # a stray `tests` or `utils` that some wheel left in site-packages
        place: Literal["working folder", "script's folder", "PYTHONPATH"] = "PYTHONPATH"
        if winner.entry.origin == "working folder":
            place = "working folder" if winner.entry.path == inputs.working_folder else "script's folder"
        stopped = walk.importers_of((each for _, each in reasons), SURE)
        yield Shadow(
            module=name,
            path=winner.folders[0] if winner.folders else winner.path,
            place=place,
            hidden=hidden.path,
            provider="" if hidden.standard else walk.ownership.package(hidden),
            python_path_entry=python_path_spelling(inputs, winner.entry.path)
            if place == "PYTHONPATH"
            else None,
            is_package=bool(winner.folders),
            checkout=hiding.checkout,
            breaks=breaks,
            stops=tuple(each for each in stopped if each in walk.mains and each != name),
            in_job=not walk.scoped or through in walk.used,
        )


def _reasons(walk: Walk, hiding: Hiding, lacks: Mapping[Lack, Sequence[Use]]) -> Iterator[tuple[str, str]]:
    """Each sign that the hidden module is the one that is meant, with the node that meets the other."""
    name, nodes = hiding.winner.name, walk.graph.nodes
    for lack, uses in lacks.items():
        if lack.module.partition(".")[0] == name and not lack.doubtful and lack.failure != "syntax":
            for use in uses:
                if use.certainty == SURE or (lack.failure == "attribute" and use.certainty == POSSIBLE):
                    wanted = f"{lack.module}.{lack.name}" if lack.name else lack.module
                    yield f"{_label(walk, use.node)} needs {wanted}, which it lacks", use.node
    if hiding.checkout:
        if _is_unbuilt(walk, hiding):
            yield "it is a source tree without the compiled modules of the installed package", name
        return
    for importer, certainty in walk.importers.get(name, ()):
        node = nodes[importer]
        if certainty == SURE and importer in walk.sure and not node.own and node.module.root != name:
            yield f"{importer} imports {name}, and gets this instead", importer
    if not hiding.winner.folders and hiding.winner.kind == "source":
        statements = walk.graph.sources.own(hiding.winner.path).statements
        if any(module.partition(".")[0] == name and not guard for module, _, guard in statements):
            yield f"it imports {name}, and so imports itself", name
    tables = knowledge.load("imports")
    if name in tables["stack"]:
        yield f"every `import {name}` from here gets it", name
    if name in tables["standard"]["everyday"]:
        for package in filter(walk.sure.__contains__, tables["stack"]):
            yield f"{package} imports {name} in everyday use, and gets this instead", package


def _is_unbuilt(walk: Walk, hiding: Hiding) -> bool:
    """Whether the checkout imports a module that only the installed copy has in compiled form."""
    finder = walk.graph.finder
    for stem in finder.index(hiding.hidden.folders[0], hiding.hidden.entry):
        name = f"{hiding.hidden.name}.{stem}"
        theirs, ours = next(finder.copies(name, hiding.hidden), None), finder.find(name)
        if theirs and theirs.kind == "extension" and ours and ours.kind == "namespace" and name in walk.sure:
            return True
    return False


def _label(walk: Walk, name: str) -> str:
    node = walk.graph.nodes[name]
    return node.module.path if node.own and name != JOB else name
