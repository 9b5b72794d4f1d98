"""The choice between the loaders."""

from envscan.model.facts.snapshot import Snapshot
from envscan.sources.native.elf.python import GlibcPython
from envscan.sources.native.simulation import AnyPython, NotModelled
from envscan.system.inputs import Inputs


def simulate(inputs: Inputs, snapshot: Snapshot) -> AnyPython:
    """The interpreter as its user would start it. Raises NotModelled."""
    interpreter = snapshot.interpreter
    if interpreter and interpreter.platform == "win32":
        from envscan.sources.native.pe.python import WindowsPython

        return WindowsPython(inputs, snapshot, interpreter)
    if interpreter and interpreter.platform == "linux" and interpreter.libc.startswith("glibc"):
        return GlibcPython(inputs, snapshot, interpreter)
    raise NotModelled("only the loaders of Windows and of Linux with glibc are modelled")
