"""Work out what the importer will do with the job and with each distribution's main import."""

import os
import sys
from collections.abc import Iterator

from envscan.facts.imports import BrokenImport, Extension, Imports, ImportWalk, Shadow
from envscan.facts.interpreter import Interpreter, PathEntry
from envscan.facts.job import Job
from envscan.facts.snapshot import Snapshot
from envscan.inputs import Inputs
from envscan.probes.imports.archives import ArchiveInputs
from envscan.probes.imports.broken import Predictor
from envscan.probes.imports.editables import dead_editables
from envscan.probes.imports.finder import Finder
from envscan.probes.imports.graph import Graph
from envscan.probes.imports.names import Names
from envscan.probes.imports.ownership import Ownership
from envscan.probes.imports.shadows import shadows
from envscan.probes.imports.sources import Sources
from envscan.probes.imports.suspects import Lack, Suspects
from envscan.probes.imports.walk import Walk


def probe(inputs: Inputs, snapshot: Snapshot) -> ImportWalk:
    python = snapshot.interpreter
    if python is None:
        return ImportWalk()
    users = [snapshot.job.application, *(each.path for each in python.path if each.origin == "PYTHONPATH")]
    if archives := [path for path in users if path and inputs.is_file(path)]:
        inputs = ArchiveInputs(inputs, archives)
    sources = Sources(inputs)
    walks = list(_walks(inputs, snapshot, python, sources))
    broken: dict[tuple[str, str, str], BrokenImport] = {}
    hiding: dict[str, Shadow] = {}
    extensions: dict[str, Extension] = {}
    for walk in walks:
        lacks = Suspects(walk, Names(inputs, walk.graph.finder, sources), python).gather()
        hiding |= {
            shadow.path: shadow for shadow in shadows(inputs, walk, lacks) if shadow.path not in hiding
        }
        explained = {shadow.module for shadow in hiding.values() if shadow.breaks}
        left = [lack for lack in lacks if lack.module.partition(".")[0] not in explained]
        if python.version_info > sys.version_info[:2] or python.version_info < (3, 7):
            left = [lack for lack in left if not _is_other_grammar(inputs, lack)]
        predictor = Predictor(inputs, walk)
        for lack in left:
            if prediction := predictor.predict(lack, lacks[lack]):
                key = (lack.module, lack.name, lack.found)
                if key not in broken or prediction.need == "required":
                    broken[key] = prediction
        for extension in walk.extensions:
            extensions.setdefault(extension.path, extension)
    finder = walks[0].graph.finder

    def importable(name: str) -> bool:
        module = finder.find(name)
        return module is not None and not finder.is_hollow(module)

    imports = Imports(
        edges={top: tuple(sorted(others)) for top, others in sorted(walks[0].edges().items())},
        in_scope=tuple(sorted({top for walk in walks for top in walk.in_scope})) if walks[0].scoped else None,
        extensions=tuple(extensions.values()),
        broken=tuple(broken.values()),
        shadows=tuple(hiding.values()),
        dead_editables=tuple(dead_editables(inputs, walks[0].installed.values(), importable, finder.hooks)),
    )
    return ImportWalk(imports, tuple(dict.fromkeys(path for walk in walks for path in walk.sources())))


def _is_other_grammar(inputs: Inputs, lack: Lack) -> bool:
    """What envscan's own Python cannot parse may be fine for the target."""
    if lack.failure == "syntax":
        inputs.skip(f"the syntax of {lack.found}", f"envscan's own Python cannot parse it ({lack.detail})")
    return lack.failure == "syntax"


def search_path(python: Interpreter, first: str | None, application: str) -> list[PathEntry]:
    """sys.path for a script in the folder `first`. -I and -P keep that off it, but not an application."""
    if first == application:
        return [
            PathEntry(first, "working folder"),
            *(each for each in python.path if each.origin != "working folder"),
        ]
    return [
        PathEntry(first, entry.origin) if first and entry.origin == "working folder" else entry
        for entry in python.path
    ]


def _walks(inputs: Inputs, snapshot: Snapshot, python: Interpreter, sources: Sources) -> Iterator[Walk]:
    """One for each folder that a script starts in. The first also has the modules and the main imports."""
    job, installed = snapshot.job, snapshot.installed()
    by_folder: dict[str | None, list[str]] = {None: []} if job.module else {}
    for script in job.scripts:
        # Python follows a link to a script; Jupyter starts the kernel where the notebook is listed.
        start = script if sources.is_notebook(script) else inputs.real_path(script)
        start = script if os.path.dirname(script) == job.application else start
        by_folder.setdefault(os.path.dirname(start), []).append(script)
    for number, (folder, scripts) in enumerate(by_folder.items() or [(None, [])]):
        finder = Finder(inputs, python, search_path(python, folder, job.application))
        installed = {name: finder.hooks.completed(copy) for name, copy in installed.items()}
        ownership = Ownership(inputs, finder, installed.values())
        graph = Graph(
            finder,
            sources,
            python,
            ownership.is_own,
            scoped=job.has_scope,
            through_standard=any(each.hidden.standard for each in ownership.hidings.values()),
        )
        part = Job(scripts=tuple(scripts)) if number else job._replace(scripts=tuple(scripts))
        yield Walk(graph, ownership, installed, part, mains=not number)
