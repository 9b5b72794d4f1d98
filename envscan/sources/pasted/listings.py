"""Versions that the text states: pip and conda lists, `collect_env`, `nvidia-smi`, and prose."""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

from envscan.knowledge import load, names_in
from envscan.model.facts.distributions import CondaPackage, normalise
from envscan.sources.pasted.lines import PastedLine

_VERSION = r"(?P<version>\d{1,4}\.\d{1,4}[\w.+]{0,40})"
# `name==1.0`, `name 1.0 build channel`, `- name=1.0=build`, after collect_env's `[pip3]` or a table's bar
_ROW = re.compile(
    rf"[\s|*-]{{0,12}}(?:\[(?:pip3?|conda)\] )?(?P<name>[A-Za-z][\w.-]{{0,60}})"
    rf"(?:==?|[\s|]{{1,60}}){_VERSION}"
    r"(?:[\s|=]{1,60}(?P<build>[\w.+]{1,60}))?(?:[\s|]{1,60}(?P<channel>[\w./:-]{1,120}))?[\s|]{0,60}$"
)
_NAME = r"(?P<name>[A-Za-z][\w.-]{0,60})"
# Rows that carry more: a pin with extras, a comment or uv's `+`; `pip freeze`'s URL; `poetry show`.
_LONG_ROWS = (
    re.compile(
        rf"[\s+]{{0,12}}{_NAME}(?:\[[\w, -]{{1,60}}\])?=={_VERSION}(?:\s{{1,60}}(?:#.*|\\|\(from .*))?"
    ),
    re.compile(rf"\s{{0,12}}{_NAME} @ \S{{1,400}}/\w{{1,60}}-{_VERSION}-[\w.-]{{1,200}}\.whl\S{{0,100}}"),
    re.compile(rf"{_NAME} {{2,60}}{_VERSION} {{1,60}}[A-Za-z]\S{{0,40}} [^\s\d]\S{{0,40}} \S.{{0,200}}"),
)
_ADDED_BY_UV = re.compile(rf" ?\+ {_NAME}==\d")
_STRUCK_OUT = re.compile(rf"\s{{0,8}}(?:(?P<comment>#+ ?)|- ){_NAME}==\d")
_NAMED_ABOVE = re.compile(
    r"^\s{0,8}Name: ([\w.-]{1,60})$|^(?!.*__version__.*__version__).*?(\w{1,60})\.__version__\W{0,3}$"
)
_VERSION_ALONE = re.compile(rf"\s{{0,8}}(?:Version: |Out ?\[\d{{1,6}}\]: )?['\"]?{_VERSION}['\"]?")
_HEADING = re.compile(r"Package +Version *|[- ]*|# Name +Version .*|#")
# `pip list --format json`, all on one line
_JSON_ROW = re.compile(rf'"name": ?"(?P<name>[\w.-]{{1,60}})", ?"version": ?"{_VERSION}"')
_INSTALLED = re.compile(rf" (?P<name>[A-Za-z][\w.-]{{0,60}}?)-{_VERSION}")
# Messages that give the installed torch away.
_TORCH_IN_A_MESSAGE = re.compile(
    r"(?:lib(?:graphbolt|tensoradapter|dgl_sparse)_|graphbolt_|dgl_sparse_)py(?P<name>torch)_(?P<version>\d\.\d{1,2}\.\d)"
)
_XFORMERS_WARNING = re.compile(rf"(?P<name>PyTorch) \S{{1,40}} with CUDA \w{{1,6}} \(you have {_VERSION}\)")
_PIPS_CONFLICT = re.compile(rf"but you(?:'ll)? have (?P<name>torch) {_VERSION}")
# Lines of `collect_env`, `conda list` and `nvidia-smi -L`. Each group is a field of Listing.
_FIELD = re.compile(
    r"CUDA used to build PyTorch: (?P<torch_cuda>None|Could not collect|\d{1,4}\.\d{1,4})"
    r"|ROCM used to build PyTorch: (?P<torch_rocm>\d{1,4}\.\d{1,4})"
    r"|Is CUDA available: (?P<cuda_works>True|Yes)"
    r"|packages in environment at (?P<conda_prefix>.{1,400}?):?$"
    r"|^\W{0,4}(?:OS|Python platform): (?:Microsoft )?(?P<system>Windows|macOS)"
    r"|(?:^\s{0,4}|configuration: )GPU \d{1,3}: (?P<gpus>[A-Z][\w -]{0,80})"
)
_FIELD_CUE = re.compile("CUDA |ROCM |GPU |OS: |platform: |packages in")  # far quicker to search for
_NOT_A_STATEMENT = re.compile(
    r"Error|Warning|[Rr]equire|built (?:for|with)|you have|Collecting"
    r"|install|pgrad|owngrad|tried|\bwork(?:s|ed)|[<>]=?\s?\d"
)
# A sentence may state a version, and then quote the error.
_ERROR_ONWARDS = re.compile(r"(?<=\s)`?\w{1,60}Error: .*")
# These have such a word in them, and do tell what is there.
_IS_THERE = re.compile(r"(?:\b(?:is|are|have|has)|'s|(?<=\d)) installed\b")
_PROJECTS_PINS = re.compile(r"\brequirements[\w-]{0,30}\.txt (?:pins|has|lists)|\binstallation instructions")


@cache
def _stated() -> re.Pattern[str]:
    known = (*load("explain-names")["stated_in_prose"].split(), *names_in("history"))
    # Grouped by their first letter, they are tried several times as fast.
    groups = groupby(sorted(known), lambda name: name[0])
    names = "|".join(f"{letter}(?:{'|'.join(each[1:] for each in group)})" for letter, group in groups)
    names = names.replace("-", "[-_]")
    verb = r"`?(?: version)?(?: ?\([^()]{0,30}\))?(?: ?[:=]{1,2} ?| is | | (?:that|which)[a-z' ]{1,40}? is )"
    joined = (
        r"-?(?=\d[\d.]{2,20}(?![\w./\\+-])|\d[\d.]{2,20}\.$)"  # torch1.9 and timm-0.3.2, but no file's name
    )
    return re.compile(rf"(?<![\w/\\.-])(?P<name>{names})(?:{verb}|{joined})v?{_VERSION}", re.I)


@dataclass(slots=True)
class Listing:
    """A name with two versions in the text is left out: it is not known which one ran."""

    versions: dict[str, str] = field(default_factory=dict)  # of "python", "driver" and "cuda" too
    rows: dict[str, CondaPackage] = field(default_factory=dict)  # as spelled; pip's have no build
    lines: set[int] = field(default_factory=set)  # indexes of the lines that are only a row of a list
    gpus: list[str] = field(default_factory=list)
    torch_cuda: str = ""  # no number for a build without CUDA
    torch_rocm: str = ""
    cuda_works: str = ""
    conda_prefix: str = ""
    system: str = ""


def states_version(text: str) -> bool:
    return bool(_stated().search(text) or _FIELD.search(text))


def _told_torch(text: str) -> re.Match[str] | None:
    return _TORCH_IN_A_MESSAGE.search(text) or _XFORMERS_WARNING.search(text) or _PIPS_CONFLICT.search(text)


def _is_no_statement(text: str) -> bool:
    """A wish, a try or an error. A project's pins count where the line sets two of them side by side."""
    if not _NOT_A_STATEMENT.search(text):
        return False
    if _PROJECTS_PINS.search(text) and len(_stated().findall(text)) > 1:
        text = _PROJECTS_PINS.sub("", text)
    return bool(_NOT_A_STATEMENT.search(_IS_THERE.sub("", text)))


def _row(text: str) -> re.Match[str] | None:
    """In `torch 2.0.1 torchvision 0.16.0`, the second package is no build and channel."""
    row = _ROW.match(text)
    return None if row and row["build"] and _stated().match(text, row.start("build")) else row


def _on_one_line(above: str, text: str) -> str:
    """`pip show` and a Python session give a version on the line after its package."""
    if "__version__" in text:
        return re.sub(r"\.__version__\)?[\s:=]{1,4}['\"]?", " ", text)
    named = _NAMED_ABOVE.search(above) if "Name: " in above or "__version__" in above else None
    told = _VERSION_ALONE.fullmatch(text) if named else None
    return f"{named[1] or named[2]}=={told['version']}" if named and told else text


def _shortened(text: str) -> str:
    if "==" not in text and " @ " not in text and "  " not in text:
        return text
    row = next(filter(None, (each.fullmatch(text.replace("%2B", "+")) for each in _LONG_ROWS)), None)
    return f"{row['name']}=={row['version']}" if row else text


def _struck_out(lines: list[PastedLine]) -> set[int]:
    """What is not there: a pin that is commented out beside a live one, and what uv says that it removed."""
    marked = {at: found for at, line in enumerate(lines) if (found := _STRUCK_OUT.match(line.text))}
    pins = [line.text for at, line in enumerate(lines) if marked and at not in marked and "==" in line.text]
    has_live_pins = any(_ROW.match(_shortened(each)) for each in pins)
    is_uvs = any(map(_ADDED_BY_UV.match, pins))
    return {at for at, found in marked.items() if (has_live_pins if found["comment"] else is_uvs)}


def parse(lines: list[PastedLine]) -> Listing:
    listing = Listing()
    rows: dict[str, list[str]] = {}
    prose: dict[str, list[str]] = {}
    struck_out = _struck_out(lines)
    for at, text in enumerate(line.text for line in lines):
        text = _shortened(_on_one_line(lines[at - 1].text, text) if at else text)
        if at in struck_out:
            listing.lines.add(at)
        elif _FIELD_CUE.search(text) and (found := _FIELD.search(text)):
            key = str(found.lastgroup)
            if key == "gpus":
                listing.gpus.append(found[key].strip())
            else:
                setattr(listing, key, found[key])
        elif '"version"' in text:
            for each in _JSON_ROW.finditer(text):
                _add(rows, each)
        elif text.lstrip().startswith("Successfully installed "):
            for each in _INSTALLED.finditer(text):
                _add(rows, each)
        elif "orch" in text and (told := _told_torch(text)):
            _add(prose, told)
        elif _is_no_statement(text := _ERROR_ONWARDS.sub("", text) if "Error: " in text else text):
            continue
        elif row := _row(text):
            name = _add(rows, row)
            listing.lines.update([at] * (not row["build"] or "_" in row["build"]))
            if row["build"] or name not in listing.rows:
                listing.rows[name] = CondaPackage(*row.groups(""))
        elif _HEADING.fullmatch(text):
            listing.lines.add(at)
        else:
            for stated in _stated().finditer(text):
                # nvidia-smi's "CUDA Version" is only the newest that the driver could run.
                if not (stated["name"] == "CUDA" and "Driver Version" in text):
                    _add(prose, stated)
    for name, versions in (prose | rows).items():
        fullest = max(versions, key=len)
        if all(re.match(rf"{re.escape(version)}(?!\d)", fullest) for version in versions):
            listing.versions[name] = fullest
    return listing


def _add(found: dict[str, list[str]], match: re.Match[str]) -> str:
    name = normalise(match["name"])
    name = str(load("explain-names")["listed_as"].get(re.sub(r"-cu(?:da)?\d[\d-]*$", "-cu*", name), name))
    found.setdefault(name, []).append(match["version"].rstrip("."))
    return name
