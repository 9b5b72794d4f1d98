"""Versions that the text states: pip and conda lists, `collect_env`, `nvidia-smi`, and prose."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from envscan.explain.lines import Line
from envscan.model.facts.distributions import normalise

_VERSION = r"(?P<version>\d{1,4}\.\d{1,4}[\w.+]{0,40})"
# `name==1.0`, `name 1.0 build channel`, `- name=1.0=build`, after collect_env's `[pip3]` or a table's bar
_ROW = re.compile(
    rf"[\s|*-]{{0,12}}(?:\[(?:pip3?|conda)\] )?(?P<name>[A-Za-z][\w.-]{{0,60}})"
    rf"(?:==?|[\s|]{{1,60}}){_VERSION}"
    r"(?:[\s|=]{1,60}(?P<build>[\w.+]{1,60}))?(?:[\s|]{1,60}[\w./:-]{1,120})?[\s|]{0,60}$"
)
# `pip list --format json`, all on one line
_JSON_ROW = re.compile(rf'"name": ?"(?P<name>[\w.-]{{1,60}})", ?"version": ?"{_VERSION}"')
_STATED = re.compile(
    r"(?<![\w/\\.-])(?P<name>python|pytorch|torch|torchvision|torchaudio|dgl|numpy|driver|cudnn|cudatoolkit|cuda)"
    rf"(?: version)?(?: ?\([^()]{{0,30}}\))?(?: ?[:=]{{1,2}} ?| is | )v?{_VERSION}",
    re.I,
)
_TORCH_CUDA = re.compile(rf"CUDA used to build PyTorch: {_VERSION}")
_CONDA_PREFIX = re.compile(r"packages in environment at (.{1,400}?):?$")
_NOT_A_STATEMENT = re.compile(
    r"Error|Warning|[Rr]equire|built (?:for|with)|you have|Collecting"
    r"|install|pgrad|owngrad|tried|work(?:s|ed)|[<>]=?\s?\d"
)
_ALIASES = {"pytorch": "torch", "cuda-version": "cudatoolkit", "pytorch-cuda": "cudatoolkit"}


@dataclass(slots=True)
class Listed:
    """A name with two versions in the text is left out: it is not known which one ran."""

    packages: dict[str, str] = field(default_factory=dict)  # "python" and "driver" too
    torch_cuda: str = ""
    torch_is_cpu_build: bool = False
    conda_prefix: str = ""


def states_version(text: str) -> bool:
    return bool(_STATED.search(text) or _TORCH_CUDA.search(text) or _CONDA_PREFIX.search(text))


def parse(lines: list[Line]) -> Listed:
    listed = Listed()
    rows: dict[str, list[str]] = {}
    prose: dict[str, list[str]] = {}
    for line in lines:
        text = line.text
        if prefix := "packages in" in text and _CONDA_PREFIX.search(text):
            listed.conda_prefix = prefix[1]
        elif built := "CUDA used" in text and _TORCH_CUDA.search(text):
            listed.torch_cuda = built["version"]
        elif "CUDA used to build PyTorch: None" in text:
            listed.torch_is_cpu_build = True
        elif '"version"' in text:
            for each in _JSON_ROW.finditer(text):
                _add(rows, each)
        elif _NOT_A_STATEMENT.search(text):
            continue
        elif row := _ROW.match(text):
            name = _add(rows, row)
            if name == "torch" and (cuda := re.search(r"cuda(\d+\.\d)", row["build"] or "")):
                listed.torch_cuda = cuda[1]
            listed.torch_is_cpu_build |= name == "torch" and "cpu" in (row["build"] or "")
        else:
            for stated in _STATED.finditer(text):
                # nvidia-smi's "CUDA Version" is only the newest that the driver could run.
                if not (stated["name"] == "CUDA" and "Driver Version" in text):
                    _add(prose, stated)
    for name, versions in (prose | rows).items():
        fullest = max(versions, key=len)
        if all(re.match(rf"{re.escape(version)}(?!\d)", fullest) for version in versions):
            listed.packages[name] = fullest
    local = listed.packages.get("torch", "").partition("+")[2]
    if re.fullmatch(r"cu\d{2,3}", local):
        listed.torch_cuda = f"{local[2:-1]}.{local[-1]}"
    listed.torch_is_cpu_build |= local == "cpu"
    return listed


def _add(found: dict[str, list[str]], match: re.Match[str]) -> str:
    name = normalise(match["name"])
    name = "dgl" if re.fullmatch(r"dgl-cu(?:da)?[\d-]+", name) else _ALIASES.get(name, name)
    found.setdefault(name, []).append(match["version"].rstrip("."))
    return name
