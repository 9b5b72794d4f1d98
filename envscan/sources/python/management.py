"""Who installs into the environment, and which Pythons the user's other commands would run."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from envscan import knowledge
from envscan.model.facts.distributions import Packages
from envscan.model.facts.interpreter import Command, Interpreter, Management, Neighbour
from envscan.sources.python import homes, project, target
from envscan.system.folders import upwards
from envscan.system.inputs import Inputs

_TOOLS = ("pip", "uv", "conda", "mamba", "micromamba", "poetry", "pixi")
_MOST_NEIGHBOURS_TRIED = 200
_LONGEST_LAUNCHER = 1 << 20


def probe(python: Interpreter, packages: Packages, variables: Mapping[str, str], folder: str) -> Management:
    inputs, commands = Inputs(variables, folder), ("python", *knowledge.load("wrappers")["commands"])
    found = target.users_programs({*_TOOLS, *commands}, variables)
    tools = {name: found[name] for name in _TOOLS if name in found}
    for variable in ("CONDA_EXE", "MAMBA_EXE"):  # an activated shell has these as functions, off PATH
        path = variables.get(variable, "")
        name = os.path.basename(path).removesuffix(".exe")
        if name in _TOOLS and inputs.is_file(path):
            tools.setdefault(name, path)
    activated = variables.get("VIRTUAL_ENV") or variables.get("CONDA_PREFIX") or ""
    lacks_torch = packages.listed and all(copy.name != "torch" for copy in packages.distributions)
    return _manager(inputs, python, packages, variables)._replace(
        writable=os.access(python.site_packages or python.prefix, os.W_OK),
        tools=tools,
        commands=tuple(
            Command(name, found[name], _spelled(runs_in(inputs, found[name]), python))
            for name in commands
            if name in found
        ),
        activated="" if not activated or target.is_private(activated) else _spelled(activated, python),
        neighbours=tuple(islice(_neighbours(inputs, python), 8)) if lacks_torch else (),
    )


def _manager(
    inputs: Inputs, python: Interpreter, packages: Packages, variables: Mapping[str, str]
) -> Management:
    if python.kind == "pixi":
        root = os.path.dirname(os.path.dirname(os.path.dirname(python.prefix)))
        manifests = [os.path.join(root, name) for name in ("pixi.toml", "pyproject.toml")]
        return Management("pixi", next(filter(inputs.is_file, manifests), ""))
    if python.kind == "conda":
        return Management("conda")
    if python.kind == "system":
        libraries = [entry.path for entry in python.path if entry.origin == "standard library"]
        locked = any(inputs.is_file(os.path.join(path, "EXTERNALLY-MANAGED")) for path in libraries)
        return Management("system" if locked else "pip", externally_managed=locked)
    by_poetry = any(copy.installer.startswith("poetry") for copy in packages.distributions)
    governed = project.locked_project(python, inputs.working_folder, variables, by_poetry)
    return governed or Management("uv" if python.kind == "uv" else "pip")


def _spelled(prefix: str, python: Interpreter) -> str:
    """The target's prefix in the target's own spelling, so that a rule can compare text."""
    return python.prefix if prefix and os.path.realpath(prefix) == os.path.realpath(python.prefix) else prefix


def runs_in(inputs: Inputs, program: str) -> str:
    """The environment whose Python runs this program; empty if that cannot be read."""
    if program.lower().endswith((".exe", ".bat", ".cmd")):
        if not (program := _launched_by(inputs, program)):
            return ""
    elif command := target.shebang(program):
        program = command[0]
        if not os.path.basename(program).startswith("python") or not os.path.isabs(program):
            return ""  # a version manager's shim, or `env python`
    for path in (program, os.path.realpath(program)):
        folder = os.path.dirname(path)
        prefix = os.path.dirname(folder) if os.path.basename(folder) in ("bin", "Scripts") else folder
        if inputs.is_file(os.path.join(prefix, "pyvenv.cfg")):
            break
    return prefix


def _launched_by(inputs: Inputs, program: str) -> str:
    """The Python behind a Windows program: named inside its launcher, or else that of its environment."""
    data = inputs.read_bytes(program, _LONGEST_LAUNCHER) or b""
    if not data.startswith(b"MZ"):  # a version manager's shim, or an alias of the store
        return ""
    if named := re.search(rb'#!"?([^\r\n"\0]{1,400}python[\w.]*\.exe)"?\r?\n', data):
        path = named[1].decode("utf-8", "replace")
        if os.path.isabs(path):
            return path
    folder = os.path.dirname(program)
    pythons = (os.path.join(home, "python.exe") for home in (folder, os.path.dirname(folder)))
    return next(filter(inputs.is_file, pythons), "")


def _neighbours(inputs: Inputs, python: Interpreter) -> Iterator[Neighbour]:
    seen = {os.path.realpath(python.prefix)}
    for prefix in islice(_nearby_prefixes(inputs, python), _MOST_NEIGHBOURS_TRIED):
        real = os.path.realpath(prefix)
        if real in seen:
            continue
        seen.add(real)
        library = os.path.join(prefix, "lib")
        versions = sorted(glob.glob("python3*", root_dir=library))  # a listing would follow all its links
        for site in [*(os.path.join(library, name) for name in versions), os.path.join(prefix, "Lib")]:
            text = inputs.read_text(os.path.join(site, "site-packages", "torch", "version.py")) or ""
            line = next((line for line in text.splitlines() if line.startswith("__version__")), "")
            if line:
                yield Neighbour(prefix, line.partition("=")[2].strip(" '\""))
                break


def _nearby_prefixes(inputs: Inputs, python: Interpreter) -> Iterator[str]:
    home = inputs.variable("HOME") or inputs.variable("USERPROFILE") or ""
    yield from filter(None, map(inputs.variable, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    for folder in islice(upwards(inputs.working_folder), 3):
        yield from (os.path.join(folder, name) for name in (".venv", "venv", "env", ".pixi/envs/default"))
    yield from map(os.path.dirname, filter(None, (inputs.variable("PATH") or "").split(os.pathsep)))
    yield from homes.listed_in(os.path.join(home, ".conda"))
    folders = [os.path.join(home, name) for name in homes.USUAL] if home else []
    folders.append(os.path.join(python.prefix, "envs"))
    if python.kind != "system":
        folders.append(os.path.dirname(python.prefix))
    for folder in folders:
        yield from (
            os.path.join(folder, name) for name, inner in sorted(inputs.listing(folder).items()) if inner
        )
