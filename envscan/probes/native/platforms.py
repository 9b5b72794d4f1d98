"""The choice between the loaders."""

from envscan.facts.snapshot import Snapshot
from envscan.inputs import Inputs
from envscan.probes.native.elf.python import GlibcPython
from envscan.probes.native.simulation import AnyPython, NotModelled


def simulate(inputs: Inputs, snapshot: Snapshot) -> AnyPython:
    """The interpreter as its user would start it. Raises NotModelled."""
    interpreter = snapshot.interpreter
    if interpreter and interpreter.platform == "win32":
        from envscan.probes.native.pe.python import WindowsPython

        return WindowsPython(inputs, snapshot, interpreter)
    if interpreter and interpreter.platform == "linux" and interpreter.libc.startswith("glibc"):
        return GlibcPython(inputs, snapshot, interpreter)
    raise NotModelled("only the loaders of Windows and of Linux with glibc are modelled")
