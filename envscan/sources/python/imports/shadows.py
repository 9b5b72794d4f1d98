"""Project files that hide a package or a standard module, and whether anything goes through them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from envscan import knowledge
from envscan.model.facts.imports import BrokenImport, Shadow
from envscan.sources.python.imports.graph import POSSIBLE, SURE
from envscan.sources.python.imports.missing import AskingNode
from envscan.sources.python.imports.module_owners import Shadowing
from envscan.sources.python.imports.walk import Walk

_Missing = Mapping[BrokenImport, Sequence[AskingNode]]


def shadows(walk: Walk, missing: _Missing) -> Iterator[Shadow]:
    """`missing` holds what was asked of the hiding modules in vain."""
    finder = walk.graph.finder
    for name, shadowing in walk.graph.owners.shadowing.items():
        winner, hidden = shadowing.winner, shadowing.hidden
        provider = walk.graph.owners.provider(hidden)
        reasons = list(_reasons(walk, shadowing, missing))
        # What the job itself runs into comes first.
        breaks, through = min(reasons, key=lambda reason: reason[1] not in walk.used, default=("", name))
        is_main = provider and any(main.partition(".")[0] == name for main in provider.main_imports)
        if not breaks and not is_main and not hidden.standard:
            continue  # a stray `tests` or `utils` that some wheel left in site-packages
        place: Literal["working folder", "script's folder", "PYTHONPATH"] = "PYTHONPATH"
        if winner.entry.origin == "working folder":
            place = (
                "working folder" if winner.entry.path == finder.inputs.working_folder else "script's folder"
            )
        stopped = walk.importers_of((each for _, each in reasons), SURE)
        yield Shadow(
            module=name,
            path=winner.folders[0] if winner.folders else winner.path,
            place=place,
            hidden=hidden.path,
            provider="" if hidden.standard else walk.graph.owners.package(hidden),
            python_path_entry=finder.on_python_path(winner.entry),
            is_package=bool(winner.folders),
            checkout=shadowing.checkout,
            breaks=breaks,
            stops=tuple(each for each in stopped if each in walk.mains and each != name),
            in_job=not walk.scoped or through in walk.used,
        )


def _reasons(walk: Walk, shadowing: Shadowing, missing: _Missing) -> Iterator[tuple[str, str]]:
    """Each sign that the hidden module is the one that is meant, with the node that meets the other."""
    name, nodes = shadowing.winner.name, walk.graph.nodes
    for each, askers in missing.items():
        for asker in askers if each.top == name and not each.doubt and each.failure != "syntax" else ():
            if asker.certainty == SURE or (each.failure == "attribute" and asker.certainty == POSSIBLE):
                label = nodes[asker.node].module.path if nodes[asker.node].own else ""
                yield f"{label or asker.node} needs {each.wanted}, which it lacks", asker.node
    if shadowing.checkout:
        if _is_unbuilt(walk, shadowing):
            yield "it is a source tree without the compiled modules of the installed package", name
        return
    for importer, certainty in walk.importers.get(name, ()):
        node = nodes[importer]
        if certainty == SURE and importer in walk.sure and not node.own and node.module.root != name:
            yield f"{importer} imports {name}, and gets this instead", importer
    if not shadowing.winner.folders and shadowing.winner.kind == "source":
        imports = walk.graph.files.own(shadowing.winner.path).imports
        if any(each.module.partition(".")[0] == name and not each.guard for each in imports):
            yield f"it imports {name}, and so imports itself", name
    tables = knowledge.load("imports")
    if name in tables["stack"]:
        yield f"every `import {name}` from here gets it", name
    if name in tables["standard"]["everyday"]:
        for package in filter(walk.sure.__contains__, tables["stack"]):
            yield f"{package} imports {name} in everyday use, and gets this instead", package


def _is_unbuilt(walk: Walk, shadowing: Shadowing) -> bool:
    """Whether the checkout imports a module that only the installed copy has in compiled form."""
    finder = walk.graph.finder
    for stem in finder.index(shadowing.hidden.folders[0], shadowing.hidden.entry):
        name = f"{shadowing.hidden.name}.{stem}"
        theirs, ours = next(finder.copies(name, shadowing.hidden), None), finder.find(name)
        if theirs and theirs.kind == "extension" and ours and ours.kind == "namespace" and name in walk.sure:
            return True
    return False
