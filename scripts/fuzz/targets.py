"""Each reader, asked everything that envscan asks it. Only its own error may come out."""

import io
import os
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from scripts.fuzz import seeds


def elf(data: bytes) -> None:
    from envscan.formats.elf import Elf, ElfError, gnu_hash

    try:
        file = Elf(data)
    except ElfError:
        return
    for field in "needed soname rpath runpath interpreter sections versions version_needs".split():
        with suppress(ElfError):
            getattr(file, field)
    wanted = [(b"malloc", "GLIBC_2.2.5"), (b"cuInit", "")]
    with suppress(ElfError):
        wanted += list(file.references())[:50]
    with suppress(ElfError):
        file.relocated()
    with suppress(ElfError):
        file.has_text(b"PyInit_")
    wanted += [(name, "") for name in data[:4096].split(b"\0") if name.isalpha()][:50]
    with suppress(ElfError):
        file.defined_among({symbol: gnu_hash(symbol[0]) for symbol in wanted})


def fatbin(data: bytes) -> None:
    from envscan.formats.fatbin import FatbinError, pe_section, read_fatbins

    with suppress(FatbinError):
        read_fatbins(data, *(pe_section(data) or (0, len(data))))


def pe(data: bytes) -> None:
    from envscan.formats.pe import Pe, PeError

    try:
        file = Pe(data)
    except PeError:
        return
    for field in ("needed", "imports", "exports", "file_version"):
        with suppress(PeError):
            getattr(file, field)


def ldcache(data: bytes) -> None:
    from envscan.formats.ldcache import CacheError, read_entries

    with suppress(CacheError):
        read_entries(data)


def records(data: bytes) -> None:
    from envscan.formats.record import conda_record, sha256_of, size_of, wheel_record

    rows = list(wheel_record(data.decode("utf-8", "replace")).values())
    with suppress(ValueError):
        rows += conda_record(data).values()
    for row in rows:
        size_of(row)
        sha256_of(row)


def source(data: bytes) -> None:
    import ast

    from envscan.formats import pysource, pysource_conditions, pysource_names, pysource_tree
    from envscan.formats import pysource_notebook as notebook

    statements, text = pysource.scan(data), pysource.as_text(data)
    pysource_names.bound_at_top(text, [names for _, names, _ in statements])
    for question in "bound_in_blocks has_getattr fills_its_namespace has_finder edits_path".split():
        getattr(pysource_names, question)(text)
    pysource_names.discovered_suffix(text)
    if isinstance(tree := pysource_tree.parse(data), ast.Module):
        statements += [statement for statement, _ in pysource_tree.imports(tree, deferred=True)]
        pysource_tree.bindings(tree)
        pysource_tree.attribute_uses(tree, deferred=True)
    known = pysource_conditions.constants("3.11.7", "linux")
    for mark in {mark for _, _, guard in statements for mark in guard.split("\n")}:
        pysource_conditions.decide(mark[1:], known, str.islower)
    cells = [text]
    with suppress(ValueError):
        cells = notebook.cells(data)
    for cell in cells:
        notebook.as_python(cell)
        notebook.changes_what_is_importable(cell)


def logs(data: bytes) -> None:
    from envscan.explain import explain, read, render

    explanation = explain(read(io.BytesIO(data)))
    render.document(explanation)
    render.text(explanation, False)


def reports(data: bytes) -> None:
    from envscan import rules, saved
    from envscan.engine.judge import judge
    from envscan.errors import ScanError
    from envscan.repair import advise

    with tempfile.TemporaryDirectory() as folder:
        odd, usual = os.path.join(folder, "odd.json"), os.path.join(folder, "usual.json")
        Path(odd).write_bytes(data)
        Path(usual).write_bytes(seeds.own_report())
        with suppress(ScanError):
            snapshot = saved.load(odd)
            # A rule or a planner that fails is only listed as unchecked, which would hide it here.
            for name in rules.NODE_RULES + (rules.ENVIRONMENT_RULES if snapshot.interpreter else ()):
                list(import_module(f"envscan.rules.{name}").check(snapshot))
            advise(snapshot, judge(snapshot).faults)
        form = ("--format", ("text", "json", "markdown")[len(data) % 3])
        _command("show", odd, "-v", *form)
        _command("diff", *([usual, odd], [odd, usual], [usual, usual, odd])[len(data) // 3 % 3], "-v", *form)


def _command(name: str, *arguments: str) -> None:
    """As the command line runs it, but for the last resort that turns any exception into a message."""
    import argparse

    from envscan.errors import ScanError

    command, parser = import_module(f"envscan.cli.{name}"), argparse.ArgumentParser()
    command.configure(parser)
    with suppress(ScanError), redirect_stdout(io.StringIO()):
        command.run(parser.parse_args(arguments))


class Target(NamedTuple):
    read: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]
    longest: int = 1 << 14


TARGETS = {
    "elf": Target(elf, seeds.libraries, 1 << 16),
    "fatbin": Target(fatbin, seeds.fatbins),
    "pe": Target(pe, seeds.windows_libraries, 1 << 17),
    "ldcache": Target(ldcache, seeds.loader_caches),
    "records": Target(records, seeds.records),
    "source": Target(source, seeds.sources),
    "logs": Target(logs, seeds.logs),
    "reports": Target(reports, lambda: [seeds.own_report()], 1 << 20),
}
