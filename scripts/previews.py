"""Measure `envscan preview` on public requirements and lock files, against really installing them.

Each case is a folder with the project's files and case.toml: `source` (their address), `file` and `python`.
`install` writes truth.json into each case that has none; it runs the packages' code, and needs `unshare`.
"""

import argparse
import json
import re
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from tabulate import tabulate

from envscan.formats import manifests, requirements
from envscan.formats.text import decode
from envscan.model.facts.distributions import normalise
from scripts.environments import SuiteError, tools

_SECONDS = 420  # for one command: about three minutes of building, and downloads on a busy machine
_REGISTRIES = ("pypi.org", "files.pythonhosted.org", "conda.anaconda.org")
_ELSEWHERE = re.compile(r"\w+://(?!(?:pypi\.org|files\.pythonhosted\.org)/)\S+|\bgit@\S+")
_PROSE = {"urls", "homepage", "repository", "documentation", "description", "classifiers", "authors"}
_NO_VERDICT = re.compile(
    r"ProxyError|tunnel error|Connection refused|\b(?:40[34]|429|50[234]) (?:Client|Server|Forb|Not F|Too|Bad"
    r"|Serv|Gate)|offline mode|No space left|does not exist \(perhaps a typo"
    r"|Download error|Transfer finalized, status: [45]|Failed to download package|Subdir \S+ not loaded"
)
# pip's own traceback, unless it only reports that a package's build backend cannot be imported.
_PIP_CRASHED = re.compile(r"(?ms)^(?:ERROR: )?Exception:\nTraceback(?!.*BackendUnavailable)")
_NO_DEVICE = re.compile(r"libcuda\.so|no NVIDIA driver|No CUDA GPUs|\$?DISPLAY\b")
_BLAMED = re.compile(
    r"(?:Failed to (?:download and )?build `|No matching distribution found for |Failed building wheel for "
    r"|no version of |The user requested |Distribution `)([\w.-]+)"
)
_UNPREPARED = re.compile(r"(?m)^Collecting ([\w.-]+).*\n(?:  .*\n)*?.*finished with status 'error'")
# A setup.py may do anything: nvidia-pyindex's rewrites each of pip's settings files that it can.
_SYSTEM_READ_ONLY = 'for each in /etc /usr; do mount --rbind -o ro $each $each; done; exec "$@"'
# One process, as in a job. Each name is printed first, so that a crash has a culprit.
_IMPORTER = """
import sys, traceback
for name in sys.argv[1:]:
    print("\\n@@" + name, file=sys.stderr, flush=True)
    try:
        __import__(name)
        print("\\n@imported", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
"""


@dataclass
class Truth:
    outcome: str  # works, install fails, import fails or unknown
    packages: list[str] = field(default_factory=list)  # any of them counts as the right one
    error: str = ""
    note: str = ""
    versions: dict[str, str] = field(default_factory=dict)


class Case:
    def __init__(self, folder: Path) -> None:
        settings = tomli.loads((folder / "case.toml").read_text())
        self.folder, self.python = folder.resolve(), str(settings["python"])
        self.file: Path = self.folder / settings["file"]
        self.project, self.truth = self.file.with_name("pyproject.toml"), folder / "truth.json"
        self.is_conda = self.file.suffix in (".yml", ".yaml")
        for path in self.folder.rglob("*"):
            if path.is_file() and path.name not in ("case.toml", "truth.json"):
                for place in _other_places(path):
                    raise SuiteError(f"{path} names another index or host: {place}")
        self.required = {normalise(line.requirement.name) for line in self._lines() if line.requirement}

    def _lines(self) -> Iterator[requirements.Line]:
        if self.is_conda:
            for lines in manifests.conda_environment(_text(self.file)):
                yield from self._with_includes(self.file, iter(lines))
        elif self.file.suffix == ".txt":
            yield from self._with_includes(self.file, requirements.read(_text(self.file)))
        else:
            text = _text(self.project)
            yield from (line for line, _ in manifests.pyproject(tomli.loads(text), text))

    def _with_includes(self, file: Path, lines: Iterator[requirements.Line]) -> Iterator[requirements.Line]:
        for line in lines:
            if line.option in requirements.INCLUDES:
                other = (file.parent / line.value).resolve()
                if not other.is_relative_to(self.folder):
                    raise SuiteError(f"{file} includes a file outside its case: {line.value}")
                if line.option == "--requirement":
                    yield from self._with_includes(other, requirements.read(_text(other)))
            yield line


def _text(path: Path) -> str:
    return decode(path.read_bytes())


def _other_places(path: Path) -> Iterator[str]:
    def values(value: object) -> Iterator[str]:
        if isinstance(value, dict):
            value = [each for key, each in value.items() if key not in _PROSE]
        if isinstance(value, list):
            yield from (text for each in value for text in values(each))
        else:
            yield str(value)

    text = _text(path)
    if path.suffix in (".yml", ".yaml"):
        channels = yaml.safe_load(text).get("channels") or ["defaults"]
        yield from {*channels, *re.findall(r"([\w./-]+)::", text)} - {"conda-forge", "nodefaults"}
    if path.suffix in (".toml", ".lock"):
        text = "\n".join(values(tomli.loads(text)))
    yield from _ELSEWHERE.findall(re.sub(r"(?m)(?:^|\s)#.*", "", text))


def _install(
    case: Case, prefix: Path, variables: dict[str, str], seconds: float
) -> tuple[tools.Outcome, str]:
    """What the installer said, and a note."""

    def run(*command: str | Path) -> tools.Outcome:
        guarded = ["unshare", "--mount", "sh", "-ec", _SYSTEM_READ_ONLY, "sh", *command]
        return tools.run(guarded, variables | {"UV_PROJECT_ENVIRONMENT": str(prefix)}, seconds)

    uv, python, listed = tools.need("uv"), prefix / "bin/python", prefix.with_name("requirements.txt")
    if case.is_conda:
        # Not --quiet, which hides whether the solver or the registry refused.
        options = ("--yes", "--no-pyc", "--override-channels", "--channel", "conda-forge")
        return run(tools.need("micromamba"), "create", *options, "-p", prefix, "-f", case.file), ""
    if case.file.name == "uv.lock":
        as_locked = ("--frozen", "--no-install-workspace", "--quiet", "--python", case.python)
        return run(uv, "sync", *as_locked, "--project", case.file.parent), ""
    # The pip and setuptools that `python -m venv` gives, without the time it takes to compile them.
    tools.must([case.python, "-m", "venv", "--without-pip", prefix])
    bundled = Path(case.python).resolve().parents[1].glob("lib/python3*/ensurepip/_bundled/*.whl")
    newest = {wheel.name.partition("-")[0]: wheel for wheel in sorted(bundled)}
    tools.must([uv, "pip", "install", "--python", python, *newest.values()])
    wanted: list[str | Path] = ["-r", listed]
    if case.file.name == "poetry.lock":
        poetry = (uv, "tool", "run", "--with", "poetry-plugin-export", "poetry", "-C", case.file.parent)
        if (exported := run(*poetry, "export", "--all-groups", "--without-hashes", "-o", listed)).status:
            return exported, ""
        wanted.append("--no-deps")
    elif case.file == case.project:
        listed.write_text("\n".join(tomli.loads(_text(case.file))["project"]["dependencies"]))
    else:
        wanted = ["-r", case.file]
    by_uv = run(uv, "pip", "install", "--quiet", "--python", python, *wanted)
    if not by_uv.status:
        # uv disregards an upper bound in Requires-Python, which stops pip or makes it choose another release.
        version = tools.must([python, "-c", "import sys; print('%d.%d.%d' % sys.version_info[:3])"])
        refused = [name for name, each in _installed(prefix).items() if _excludes(each, version)]
        if not refused:
            return by_uv, ""
        tools.must([uv, "pip", "uninstall", "--python", python, *refused])
        by_uv = tools.Outcome(0, f"installed {' '.join(refused)} against Requires-Python", "")
    by_pip = run(python, "-m", "pip", "install", "--no-compile", "--no-cache-dir", *wanted)
    return by_pip, f"pip's answer; uv said: {by_uv.output[:600]}"


def _installed(prefix: Path) -> dict[str, metadata.Distribution]:
    folders = sorted({str(path.resolve()) for path in prefix.glob("lib/python3*/site-packages")})
    return {normalise(each.name): each for each in metadata.distributions(path=folders)}


def _excludes(distribution: metadata.Distribution, python: str) -> bool:
    try:
        return python not in SpecifierSet(",".join(distribution.metadata.get_all("Requires-Python") or ()))
    except InvalidSpecifier:  # pip ignores it too
        return False


def _is_verdict(failure: tools.Outcome) -> bool:
    """Whether the file is at fault, and not the registry, this machine or the installer itself."""
    said = failure.output
    return failure.status > 0 and bool(said) and not (_NO_VERDICT.search(said) or _PIP_CRASHED.search(said))


def _main_module(name: str, distribution: metadata.Distribution) -> str | None:
    """The outermost module that is named like the distribution, or else the one with the most files."""
    paths = [
        re.sub(r"(?:\.[\w-]+)?\.so$|\.py$", "", str(path)).split("/")
        for path in distribution.files or ()
        if path.suffix in (".py", ".so")
    ]
    modules = [
        path[:-1] if path[-1] == "__init__" else path
        for path in paths
        if len(path) == 1 or "__init__" in path
    ]
    public = [
        each
        for each in modules
        if all(re.fullmatch(r"(?!(?:tests?|src)$)[A-Za-z]\w*", part) for part in each)
    ]

    def rank(module: list[str]) -> tuple[bool, int, int]:
        size = sum(path[: len(module)] == module for path in paths)
        return normalise(".".join(module)) != name, len(module), -size

    return ".".join(min(public, key=rank)) if public else None


def _last_lines(text: str) -> str:
    return "\n".join(line[:300] for line in text.strip().splitlines()[-25:])


def _import(case: Case, prefix: Path, seconds: float) -> Truth:
    installed = _installed(prefix)
    direct = sorted(case.required & installed.keys())
    modules = {module: name for name in direct if (module := _main_module(name, installed[name]))}
    command: tools.Command = ["unshare", "-n", prefix / "bin/python", "-IB", "-c", _IMPORTER, *modules]
    said = tools.run(command, {"HOME": str(prefix.parent), "MPLBACKEND": "agg"}, seconds).stderr
    attempts = (each.partition("\n") for each in said.split("\n@@")[1:])
    failed = {modules[module]: text for module, _, text in attempts if "\n@imported" not in text}
    ignored = [name for name, text in failed.items() if _NO_DEVICE.search(text.strip().rpartition("\n")[2])]
    failed = {name: text for name, text in failed.items() if name not in ignored}
    if modules and "\n@@" not in said:
        raise SuiteError(said)
    return Truth(
        "import fails" if failed else "works",
        list(failed),
        "\n\n".join(f"{name}:\n{_last_lines(text)}" for name, text in failed.items()),
        f"imported {' '.join(modules)}" + "".join(f"; {name} needs a GPU or display" for name in ignored),
        {name: each.version for name, each in sorted(installed.items())},
    )


def install(case: Case, scratch: Path, seconds: float) -> Truth:
    with socket.socket() as closed:
        # A build that downloads from anywhere but the registries meets a proxy that never listens.
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        routes = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(_REGISTRIES)}
        variables = routes | {name.upper(): value for name, value in routes.items()}
        variables |= {"FLASH_ATTENTION_FORCE_BUILD": "TRUE", "CARGO_NET_OFFLINE": "true", "MAX_JOBS": "1"}
        # Without bytecode, every step of every build compiles pip or setuptools again.
        variables |= {"PYTHONDONTWRITEBYTECODE": "", "TMPDIR": str(scratch)}
        variables |= {"HOME": str(scratch), "XDG_CONFIG_HOME": "", "XDG_CACHE_HOME": str(tools.cache_home())}
        try:
            done, note = _install(case, scratch / "env", variables, seconds)
            if done.status:
                outcome = "install fails" if _is_verdict(done) else "unknown"
                names = _BLAMED.findall(f"{done.output}\n{note}") + _UNPREPARED.findall(done.stdout)
                blamed = sorted({normalise(name) for name in names})
                return Truth(
                    outcome, blamed, _last_lines(done.stdout) + "\n" + _last_lines(done.stderr), note
                )
            truth = _import(case, scratch / "env", seconds)
        except SuiteError as error:
            return Truth("unknown", error=str(error))
    truth.note = "; ".join(filter(None, (truth.note, note)))
    return truth


class Result(NamedTuple):
    case: str
    truth: str
    preview: str  # fails, passes or cannot judge
    right_package: bool
    seconds: float


def measure(case: Case) -> Result:
    truth = Truth(**json.loads(case.truth.read_bytes()))
    command: tools.Command = [tools.need("envscan"), "preview", case.file, "--python", case.python, "--json"]
    tools.run(command)  # warms the metadata
    began = time.monotonic()
    said = tools.run(command)
    seconds = round(time.monotonic() - began, 1)
    # A crash also exits with 1, but prints no report.
    report: dict[str, Any] = json.loads(said.stdout or "{}")
    verdict = {0: "passes", 1: "fails"}.get(said.status if report else 2, "cannot judge")
    errors = (each for each in report.get("findings", ()) if each["severity"] == "error")
    named = {normalise(name) for each in errors for name in each["packages"]}
    return Result(case.folder.name, truth.outcome, verdict, bool(named & set(truth.packages)), seconds)


def summary(results: list[Result]) -> str:
    broken = [each for each in results if each.truth.endswith("fails")]
    foretold = [each for each in broken if each.preview == "fails"]
    working = [each for each in results if each.truth == "works"]
    seconds = [each.seconds for each in results]
    return (
        f"foretold {len(foretold)} of {len(broken)} failures,"
        f" {sum(each.right_package for each in foretold)} with the right package;"
        f" refused {sum(each.preview == 'fails' for each in working)} of {len(working)} working files;"
        f" could not judge {sum(each.preview == 'cannot judge' for each in results)} of {len(results)};"
        f" median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("action", choices=("install", "measure"))
    add("folder", type=Path, help="holds one folder for each case")
    add("cases", nargs="*", help="default: all")
    add("--scratch", help="where to install; on the disk of uv's cache, a copy takes no room")
    add("--seconds", type=float, default=_SECONDS, help="time limit of one command of `install`")
    arguments = parser.parse_intermixed_args()
    names = arguments.cases or sorted(path.parent.name for path in arguments.folder.glob("*/case.toml"))
    try:
        cases = [Case(arguments.folder / name) for name in names]
    except (SuiteError, OSError) as error:
        sys.exit(str(error))
    if arguments.action == "install":
        for case in (each for each in cases if not each.truth.exists()):
            with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
                truth = install(case, Path(scratch), arguments.seconds)
            case.truth.write_text(json.dumps(asdict(truth), indent=1))
            print(case.folder.name, truth.outcome, *truth.packages, flush=True)
    elif results := [measure(case) for case in cases if case.truth.exists()]:
        headers = [name.replace("_", " ") for name in Result._fields]
        print(tabulate(results, headers), summary(results), sep="\n\n")
    else:
        sys.exit(f"no case in {arguments.folder} has a truth.json: run `install` first")


if __name__ == "__main__":
    main()
