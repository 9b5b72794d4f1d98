"""What an interpreter would say of itself, worked out from its files as getpath.py and site.py do.

The answer has the form of agent/interpreter.py's. Nothing is run, so what start-up code does is unknown.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from envscan import knowledge
from envscan.agent.interpreter import libc
from envscan.model.errors import BrokenInterpreter, ScanError
from envscan.model.versions import numbers
from envscan.system.folders import upwards
from envscan.system.inputs import Inputs

_LIBRARY = re.compile(r"python(3\.\d+)t?")
_PROGRAM_STARTS = (b"\x7fELF", b"#!", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_MOST_LINKS = 40


class _Base(NamedTuple):
    """The installation that has the standard library."""

    prefix: str
    library: str

    @property
    def series(self) -> str:
        return os.path.basename(self.library).removeprefix("python").removesuffix("t")


def answer(inputs: Inputs, executable: str) -> dict[str, Any]:
    import platform  # late: every scan imports this module

    if sys.platform == "win32":
        raise ScanError("on Windows, a Python that is not started cannot be judged")
    _check_program(inputs, executable)
    venv, settings = _venv(inputs, executable)
    base = _base(inputs, executable, venv, settings)
    inputs.installation = (os.path.join(venv or base.prefix, ""),)  # what is closed there hides packages
    build = _build_settings(inputs, base)
    shares = not venv or settings.get("include-system-site-packages", "true").lower() == "true"
    own_sites = _site_folders(inputs, base, venv, in_venv=True) if venv else []
    shared_sites = _site_folders(inputs, base, base.prefix, in_venv=bool(venv)) if shares else []
    user_site = _user_site(inputs, base)
    has_user_site = shares and not inputs.variable("PYTHONNOUSERSITE")
    sites = filter(inputs.is_folder, [*own_sites, *([user_site] if has_user_site else []), *shared_sites])
    path, hooks = _start_up(inputs, base, list(sites))
    suffixes = [build.get("EXT_SUFFIX") or f".cpython-{base.series.replace('.', '')}.so", ".abi3.so", ".so"]
    return {
        "executable": executable,
        "version": _version(inputs, base, settings),
        "prefix": venv or base.prefix,
        "base_prefix": base.prefix,
        "platform": sys.platform,
        "os_name": os.name,
        "system": platform.system(),
        "machine": platform.machine(),
        "bits": 32 if build.get("SIZEOF_VOID_P") == "4" else 64,
        "abi_flags": build.get("ABIFLAGS", ""),
        "libc": libc(),
        "starts_in_folder": not (inputs.variable("PYTHONSAFEPATH") and numbers(base.series) >= (3, 11)),
        "sys_path": path,
        "standard_library": base.library,
        "site_folders": [*own_sites, *shared_sites],
        "user_site": user_site,
        "user_site_enabled": has_user_site,
        "extension_suffixes": suffixes,
        "builtin_modules": _builtin_modules(inputs, base, build),
        "frozen_modules": _tabled("frozen", base),
        "startup_modules": _tabled("started", base),
        "finders": hooks,
        "started": False,
    }


def _check_program(inputs: Inputs, executable: str) -> None:
    start = inputs.read_bytes(executable, 4)
    if start is not None and not start.startswith(_PROGRAM_STARTS):
        raise BrokenInterpreter(f"{executable} is not a program", "create the environment again")


def _venv(inputs: Inputs, executable: str) -> tuple[str, dict[str, str]]:
    """The virtual environment's folder and its pyvenv.cfg, if it is one."""
    programs = os.path.dirname(executable)
    for folder in (programs, os.path.dirname(programs)):
        if os.path.exists(file := os.path.join(folder, "pyvenv.cfg")):
            if (text := inputs.read_text(file, 1 << 16)) is None:
                raise ScanError(f"{file} is not a readable file")
            pairs = (line.partition("=") for line in text.splitlines())
            return os.path.dirname(programs), {key.strip().lower(): value.strip() for key, _, value in pairs}
    return "", {}


def _base(inputs: Inputs, executable: str, venv: str, settings: dict[str, str]) -> _Base:
    """The nearest folder above the program that has a standard library of its version."""
    program = _behind_links(executable)
    made_with = settings.get("version") or settings.get("version_info", "")
    named = re.search(r"python(\d\.\d+t?)", os.path.basename(program)) or re.match(r"(\d\.\d+)", made_with)
    if named and named[1].startswith("2"):
        raise ScanError(f"{executable} is Python {named[1]}; envscan scans Python 3.6 and newer")
    starts = [(inputs.variable("PYTHONHOME") or "").partition(":")[0]]
    starts += [settings.get("home", ""), os.path.dirname(program), os.path.dirname(os.path.realpath(program))]
    for folder in (above for start in starts if os.path.isabs(start) for above in upwards(start)):
        if folder == os.sep:  # /lib is a link to /usr/lib, where no other Python looks
            continue
        libraries = {os.path.basename(each): each for each in _standard_libraries(inputs, folder)}
        wanted = [f"python{named[1]}", f"python{named[1]}t"] if named else list(libraries)
        if library := next(filter(None, map(libraries.get, wanted)), None):
            return _Base(folder, library)
    if not os.access(program, os.R_OK) or inputs.failures:
        raise ScanError(f"the files of {executable} cannot be read")
    if b"pypy" in os.fsencode(program) or (inputs.read_bytes(program, 2) == b"#!" and not venv):
        raise ScanError(f"only starting {executable} would tell which Python it is")
    raise BrokenInterpreter(f"the standard library of {executable} is gone", "create the environment again")


def _behind_links(path: str) -> str:
    """Python follows the links to its program, but not those of the folders above."""
    for _ in range(_MOST_LINKS):
        if not os.path.islink(path):
            break
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    return path


def _standard_libraries(inputs: Inputs, prefix: str) -> Iterator[str]:
    for folder in (os.path.join(prefix, "lib64"), os.path.join(prefix, "lib")):
        if folder.endswith("64") and os.path.islink(folder):
            continue
        names = filter(_LIBRARY.fullmatch, inputs.listing(folder))
        for name in sorted(names, key=len, reverse=True):  # conda links python3.1 to python3.11
            if inputs.is_file(os.path.join(folder, name, "os.py")):
                yield os.path.join(folder, name)


def _build_settings(inputs: Inputs, base: _Base) -> dict[str, str]:
    names = sorted(name for name in inputs.listing(base.library) if name.startswith("_sysconfigdata"))
    usual = [name for name in names if sys.platform in name.split("_")[2:4] and not re.search("_dm?_", name)]
    text = inputs.read_text(os.path.join(base.library, (usual or names)[0])) if names else ""
    # pprint folds a long value into several strings, and uv writes the file again with double quotes.
    pattern = r"""["'](ABIFLAGS|EXT_SUFFIX|MODBUILT_NAMES|SIZEOF_VOID_P)["']: ([^,]*),"""
    return {
        key: re.sub(r"""["']\s*\n\s*["']|["']""", "", value) for key, value in re.findall(pattern, text or "")
    }


def _version(inputs: Inputs, base: _Base, settings: dict[str, str]) -> str:
    """pyvenv.cfg comes last, because the Python may have been upgraded since."""
    include = os.path.join(base.prefix, "include", os.path.basename(base.library))
    headers = (inputs.read_text(os.path.join(include + flag, "patchlevel.h")) or "" for flag in ("", "m"))
    records = " ".join(inputs.listing(os.path.join(base.prefix, "conda-meta")))
    release = rf"({re.escape(base.series)}\.\d+(?:(?:a|b|rc)\d+)?)"
    found = (
        re.search(rf'PY_VERSION\s+"{release}', "".join(headers))
        or re.search(rf"(?<!\S)python-{release}-", records)
        or re.match(release, settings.get("version") or settings.get("version_info", ""))
    )
    if found:
        return found[1]
    program = inputs.read_bytes(os.path.join(base.prefix, "bin", f"python{base.series}")) or b""
    inside = re.search(rf"\0{release}\+?\0".encode(), program)
    return inside[1].decode() if inside else f"{base.series}.0"


def _tabled(kind: str, base: _Base) -> list[str]:
    since = knowledge.load("startup")[kind]
    return sorted(name for first in since if numbers(first) <= numbers(base.series) for name in since[first])


def _builtin_modules(inputs: Inputs, base: _Base, build: dict[str, str]) -> list[str]:
    files = (*inputs.listing(os.path.join(base.library, "lib-dynload")), *inputs.listing(base.library))
    names = {*_tabled("built_in", base), *build.get("MODBUILT_NAMES", "").split()}
    return sorted(names - {file.partition(".")[0] for file in files})


def _user_site(inputs: Inputs, base: _Base) -> str:
    home = inputs.variable("HOME") or os.path.expanduser("~")
    user_base = inputs.variable("PYTHONUSERBASE") or os.path.join(home, ".local")
    return os.path.join(user_base, "lib", os.path.basename(base.library), "site-packages")


def _site_folders(inputs: Inputs, base: _Base, prefix: str, in_venv: bool) -> list[str]:
    """Debian and Fedora patch site.py, which shows in its text."""
    platform_folder, python = base.library.split(os.sep)[-2:]
    site = inputs.read_text(os.path.join(base.library, "site.py")) or ""
    folders = [f"{name}/{python}/site-packages" for name in dict.fromkeys((platform_folder, "lib"))]
    if "dist-packages" in site:
        debians = [
            f"{name}/dist-packages" for name in (f"local/lib/{python}", "lib/python3", f"lib/{python}")
        ]
        folders = [*folders, *debians] if in_venv else debians
    elif "RPM_BUILD_ROOT" in site and not in_venv:
        folders = [*(f"local/{folder}" for folder in folders), *folders]
    return [os.path.join(prefix, folder) for folder in folders]


def _start_up(inputs: Inputs, base: _Base, sites: list[str]) -> tuple[list[str], list[str]]:
    """sys.path, and the import hooks that the code in .pth files and sitecustomize may install."""
    folder, python = os.path.split(base.library)
    variable = inputs.variable("PYTHONPATH")
    path = [inputs.absolute(each) for each in variable.split(":")] if variable else []
    path += [os.path.join(folder, f"{python.replace('.', '')}.zip"), base.library]
    path.append(os.path.join(base.library, "lib-dynload"))
    code = []
    for site in sites:
        path.append(site)
        _refuse_pipes(inputs, site)
        for file, line in pth_lines(inputs, site):
            if is_code(line):
                code.append((file, line))
            elif inputs.stat(entry := os.path.join(site, line.rstrip())):
                path.append(entry)
    path = list(dict.fromkeys(map(os.path.normpath, path)))
    code += [(f"{name}.py", f"import {name}") for name in ("sitecustomize", "usercustomize")]
    return path, list(dict.fromkeys(hook for each in code for hook in _hooks(inputs, path, *each)))


def _refuse_pipes(inputs: Inputs, site: str) -> None:
    for file in (os.path.join(site, name) for name in inputs.listing(site) if name.endswith(".pth")):
        if (status := inputs.stat(file)) and stat.S_ISFIFO(status.st_mode):
            raise BrokenInterpreter(f"Python cannot start: it waits to read {file}, which is a pipe")


def pth_lines(inputs: Inputs, site: str) -> Iterator[tuple[str, str]]:
    """Each line that counts in the .pth files of a site folder, with its file. A file is read once."""
    for file in sorted(os.path.join(site, name) for name in inputs.listing(site) if name.endswith(".pth")):
        for line in inputs.fact("pth", file, lambda path: (inputs.read_text(path) or "").splitlines()):
            if line.strip() and not line.startswith("#"):
                yield file, line


def is_code(pth_line: str) -> bool:
    return pth_line.startswith(("import ", "import\t"))


def _hooks(inputs: Inputs, path: list[str], file: str, line: str) -> Iterator[str]:
    """Code that touches the import system counts as a hook, which may supply any module."""
    touches = re.compile(
        r"meta_path|path_hooks|\bpath\.(?:insert|append|extend)|sys\.path\b|addsitedir|exec\("
    )
    if touches.search(line):
        inputs.skip(f"what {file} does at start-up", "only running it would tell")
        yield os.path.basename(file)
    for module in re.findall(r"(?:\bimport\s+|__import__\([\"'])(\w+)", line):
        source = "" if module in sys.stdlib_module_names else _source(inputs, path, module)
        if "editables.redirector" in source:
            yield from (
                ["editables.redirector.RedirectingFinder"] if _source(inputs, path, "editables") else ()
            )
        elif finders := re.findall(r"(?m)^class (\w*Finder)\b", source):
            yield from (f"{module}.{name}" for name in finders if "Namespace" not in name)
        elif touches.search(source):
            inputs.skip(f"what {module} does at start-up", "only running it would tell")
            yield module


def _source(inputs: Inputs, path: list[str], module: str) -> str:
    files = (
        os.path.join(entry, name) for entry in path for name in (f"{module}/__init__.py", f"{module}.py")
    )
    found = next(filter(inputs.is_file, files), None)
    return (inputs.read_text(found) or "\n") if found else ""
