"""Libraries that wheels leave to the system, and which of them this machine has."""

import sys
from collections.abc import Collection, Iterator, Mapping

from envscan.formats.elf import ElfError
from envscan.knowledge import load
from envscan.model.facts.distributions import Distribution
from envscan.model.facts.imports import BrokenImport
from envscan.model.versions import matches
from envscan.sources.native.elf.libraries import ElfLibraries
from envscan.sources.native.elf.search import GlibcSearch, variable_entries
from envscan.system.inputs import Inputs


def on_this_machine(variables: Mapping[str, str]) -> set[str] | None:
    """Their names up to `.so`. None where the loader keeps no list, as with musl or Nix."""
    inputs = Inputs(variables, "/")
    try:
        search = GlibcSearch(ElfLibraries(inputs), inputs.real_path(sys.executable))
    except ElfError:
        return None
    return {name.partition(".so")[0] for name in search.names(variable_entries(inputs))} or None


def opened_by(locked: Mapping[str, Distribution], named: Collection[str]) -> Iterator[BrokenImport]:
    """By the table alone, as a lock has no files to read. The project itself asks for those `named`."""
    for module, rows in load("imports")["opens_a_library"].items():
        rivals = [name for name in load("imports")["distributions"].get(module, ()) if name in locked]
        for row in rows:
            for name in locked.keys() & row["packages"]:
                if matches(locked[name].version, row["releases"]) and set(rivals) <= set(row["packages"]):
                    doubt = "" if name in named and "." not in module else f"nothing may import {module}"
                    yield BrokenImport("library", module, provider=name, detail=row["library"], doubt=doubt)
