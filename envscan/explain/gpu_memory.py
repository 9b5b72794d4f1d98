"""Tell a job that is too large from a GPU that other processes have filled."""

import re

from envscan.explain.diagnosis import Diagnosis
from envscan.sources.pasted.paste import Paste

_SIZE = r"(\d{1,6}(?:\.\d{1,3})?) (GiB|MiB|KiB|bytes)"
_GIB = {"GiB": 1.0, "MiB": 2**-10, "KiB": 2**-20, "bytes": 2**-30}
_FIGURES = {
    "total": rf"{_SIZE} total capac|total capac\w+ of {_SIZE}",
    "free": rf"{_SIZE} (?:is )?free",
    "held": rf"{_SIZE} (?:already allocated|is allocated by|reserved in total)|this process has {_SIZE}",
    "asked": rf"Tried to allocate {_SIZE}",
    "spare": rf"{_SIZE} (?:cached|is reserved by)",
}
_CONTEXT_GIB = 2.0  # what CUDA itself and a desktop may take


def reconsider(diagnosis: Diagnosis, paste: Paste) -> None:
    """Where most of the memory is not this process's, its batch size is not to blame."""
    text = " ".join(line.text for line in paste.lines[diagnosis.at : diagnosis.at + 4])
    text = text[: text.find("out of memory") + 700]
    total, free, held, asked, spare = (_largest(pattern, text) for pattern in _FIGURES.values())
    if total is None or free is None or held is None:
        return
    others = total - free - held - (spare or 0)
    if others > max(total / 2, _CONTEXT_GIB) and held + (asked or 0) < total:
        key = "gpu-memory-taken/nearly-all" if others > total * 0.8 else "gpu-memory-taken"
        diagnosis.reword(key, others=f"{others:.1f}", total=f"{total:.1f}", held=f"{held:.1f}")


def _largest(pattern: str, text: str) -> float | None:
    sizes = [[part for part in found if part] for found in re.findall(pattern, text)]
    return max((float(number) * _GIB[unit] for number, unit in sizes), default=None)
