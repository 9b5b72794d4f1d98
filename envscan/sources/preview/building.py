"""Whether a release with no wheel for this Python could be built here, as its installer would."""

import ast
import glob
import os
import posixpath
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from envscan.formats.python import conditions, parser
from envscan.formats.requirements import requirement
from envscan.knowledge import load
from envscan.model.facts.distributions import Distribution, normalise
from envscan.model.versions import admits, compare, matches, numbers, series
from envscan.sources.preview.catalog import Catalog, Search
from envscan.sources.preview.releases import Release, is_final
from envscan.sources.preview.source_tree import SourceTree, imported_by

_COMPILED = (".c", ".cc", ".cpp", ".cu", ".pyx", ".rs", ".f", ".f90")
_BUILDS_EXTENSIONS = re.compile(
    r"ext_modules|rust_extensions|cffi_modules|maturin|mesonpy|scikit_build|skbuild"
)
_BUILDS_ANYWAY = re.compile(r"optional\s*=\s*True|CCompilerError|BuildFailed|CompileError")
_GIVES_UP = re.compile(r"""raise (?!SystemExit)|(?:raise SystemExit|(?:sys\.)?exit)\((?:-?[1-9]|f?['"])""")
_INSTALLS_FIRST = re.compile(r"fetch_build_eggs|pip['\", ]+install|pip\.main")


class Outlook(NamedTuple):
    fails: str = ""  # why, as the end of "its build fails: ..."
    compiles: bool = False
    lacks: str = ""  # the module that its setup.py imports in vain
    advice: str = ""
    would_fail: str = ""  # with uv, or with a later pip


class Builder:
    def __init__(
        self,
        catalog: Catalog,
        search: Search,
        variables: Mapping[str, str],
        there: Mapping[str, Distribution] = {},
    ) -> None:
        """`there` is what the environment holds, where pip is the installer."""
        self._there = there if _builds_in_place(there) else {}
        self._catalog, self._search, self._variables = catalog, search, variables
        self._python, self._tables = catalog.python, load("building")
        self._known = conditions.constants(self._python.version, self._python.platform)
        del self._known["_SETUP__"]  # a setup.py may set it before it imports its own package
        if series(self._python.version) == self._python.version:  # of any patch, so most likely a late one
            self._known["sys.version_info"] = (*self._known["sys.version_info"][:2], 99, "final", 0)
        self._with_conda = any(each.conda for each in there.values())  # which may bring any tool or header
        self.alongside: Collection[str] = ()  # what is installed with it, which a build in place can use

    def outlook(self, release: Release, is_isolated: bool = True) -> Outlook:
        """An old pip may build what others cannot. Raises UnreachableError."""
        usual = self._judged(release, is_isolated)
        if not (usual.fails and self._there) or self._judged(release, in_place=self._there).fails:
            return usual
        return (
            usual
            if "pyproject.toml" in self._catalog.source(release).files
            else Outlook(would_fail=usual.fails)
        )

    def _judged(
        self,
        release: Release,
        is_isolated: bool = True,
        is_tool: bool = False,
        in_place: Mapping[str, Distribution] = {},
    ) -> Outlook:
        if known := self.known(release, in_place):
            return known
        tree = self._catalog.source(release)
        recipe = tree.text("setup.py") + tree.text("setup.cfg") + str(tree.project.get("build-system"))
        has_code = any(name.endswith(_COMPILED) for name in tree.files)
        builds = _BUILDS_EXTENSIONS.search(recipe) and not re.search(r"ext_modules\s*=\s*\[\]", recipe)
        compiles = bool(release.pythons or builds) and (has_code or not tree.files)
        tools = {name: Release(name, it.version) for name, it in in_place.items()} or self._tools(tree)
        if is_isolated and tree.runs_setup() and (lacking := next(self._lacking_imports(tree, tools), None)):
            return lacking._replace(compiles=compiles)
        must_compile = compiles and not _BUILDS_ANYWAY.search(recipe)
        is_renewed = in_place and "cython" in self.alongside  # which may be installed first
        reasons = (
            *self._signs(tree, tools),
            *(self._failing_setup(tree) if tree.runs_setup() else ()),
            *(self._compiling(tree, tools) if must_compile and not is_renewed else ()),
            *(self._unbuildable(tools) if is_isolated and not (is_tool or in_place) else ()),
        )
        return Outlook(next(iter(reasons), ""), must_compile)

    def known(self, release: Release, in_place: Mapping[str, Distribution] = {}) -> Outlook | None:
        for row in self._tables["known"]:
            if release.name not in row["packages"] or not admits(row.get("releases", ""), release.version):
                continue
            needs = [each for each in row.get("needs", ()) if not (in_place and each in self.alongside)]
            is_spared = (
                not matches(self._python.version, row.get("python", ""))
                or self._python.platform == row.get("but_on")
                or ("needs" in row and all(map(self._has, needs)))
                or (in_place and row.get("isolated"))
                or (in_place and not matches(in_place["setuptools"].version, row.get("setuptools", "")))
            )
            if not is_spared:
                return Outlook(row["why"], compiles=True, advice=row.get("advice", ""))
        return None

    def _tools(self, tree: SourceTree) -> dict[str, Release | None]:
        """The release of each build requirement that an installer would take."""
        found = {}
        for wanted in filter(None, map(requirement, tree.build_requirements())):
            if not wanted.marker or wanted.marker.evaluate({**self._python.markers, "extra": ""}):
                name, specifier = normalise(wanted.name), str(wanted.specifier)
                fitting = [
                    it
                    for it in self._catalog.installable(name, self._search)
                    if admits(specifier, it.version)
                ]
                fitting.sort(key=lambda it: not is_final(it))
                wheels = (self._catalog.completed(it) if it.wheel else it for it in fitting)
                found[name] = next((it for it in wheels if self._catalog.suits(it, self._search)), None)
        return found

    def _lacking_imports(self, tree: SourceTree, tools: Mapping[str, Release | None]) -> Iterator[Outlook]:
        if _INSTALLS_FIRST.search(tree.text("setup.py")):
            return
        provided, removed = self._tables["provided"], load("imports")["standard"]["removed_modules"]
        gone = {
            name
            for since, names in removed.items()
            if matches(self._python.version, f">={since}")
            for name in names
        }
        standard = {*sys.stdlib_module_names, *(name for names in removed.values() for name in names)} - gone
        depth = None if re.search(r"sys\.path\b", tree.text("setup.py")) else 1
        own = {part.partition(".")[0] for name in tree.files for part in name.split("/")[:depth]}
        given = {
            module
            for name, release in tools.items()
            for module, span in provided.get(name, {}).items()
            if release and matches(release.version, span)
        }
        is_closed = all(name in provided for name in tools)  # any other tool may bring any module
        for file, statement in tree.run_by_setup(self._known):
            for module in imported_by(statement, posixpath.dirname(file).replace("/", ".")):
                top = module.partition(".")[0]
                if top in standard or top in own or top in given:
                    continue
                holder = next((tools[name] for name in tools if top in provided.get(name, {})), None)
                if holder:
                    yield Outlook(f"{file} imports {top}, which {holder.label} does not have", lacks=top)
                elif top in gone:
                    yield Outlook(
                        f"{file} imports {top}, which Python {series(self._python.version)} no longer has"
                    )
                elif is_closed:
                    yield Outlook(f"{file} imports {top}, which is not there while it is built", lacks=top)

    def _failing_setup(self, tree: SourceTree) -> Iterator[str]:
        error = parser.parse(tree.text("setup.py").encode())
        if isinstance(error, SyntaxError) and "Missing parentheses in call" in error.msg:
            yield "its setup.py is written for Python 2"
        asking, building, installing = (
            _refusal(tree, {**self._known, "sys.argv": ("setup.py", command)})
            for command in ("egg_info", "bdist_wheel", "install")
        )
        if line := asking or (installing and building):
            yield f"its setup.py refuses to be installed, at line {line}"
        yield from _missing_files(tree, self._known)

    def _signs(self, tree: SourceTree, tools: Mapping[str, Release | None]) -> Iterator[str]:
        setuptools = tools.get("setuptools")
        for row in self._tables["signs"] if setuptools else ():
            versions = {
                "python": self._python.version,
                "setuptools": setuptools.version if setuptools else "",
            }
            is_met = all(matches(version, row.get(name, "")) for name, version in versions.items())
            if is_met and all(re.search(pattern, tree.text(file)) for file, pattern in row["files"].items()):
                yield row["why"].format_map(versions)

    def _compiling(self, tree: SourceTree, tools: Mapping[str, Release | None]) -> Iterator[str]:
        python, setup = series(self._python.version), tree.text("setup.py")
        oldest = self._tables["oldest_cython"].get(python) or ""
        generator = tools.get("cython")
        stamps = (
            [generator.version] if generator else [] if "setup_requires" in setup else tree.files.values()
        )
        newest = max(filter(None, stamps), key=numbers, default="")
        if newest and compare(newest, oldest) < 0:
            yield f"its C code comes from Cython {newest}, and Python {python} needs {oldest} or newer"
        if self._python.platform == "linux" and not self._has("cc|gcc|clang") and "CC" not in self._variables:
            yield "it needs a C compiler, and none is on PATH"
        if "setuptools-rust" in tools and not self._has("cargo"):
            yield "it needs Rust, and cargo is not on PATH"

    def _unbuildable(self, tools: Mapping[str, Release | None]) -> Iterator[str]:
        for name, tool in tools.items():
            if tool is None:
                yield f"the {name} that it is built with has no release for this Python"
            elif not tool.wheel and (why := self._judged(tool, is_tool=True).fails):
                yield f"it is built with {tool.label}, which has no wheel either: {why}"

    def _has(self, choices: str) -> bool:
        """Any of these programs or header files."""
        if self._with_conda:
            return True
        prefixes = ("/usr", "/usr/local", "/opt/homebrew", self._variables.get("CONDA_PREFIX", "/usr"))
        folders = [f"{glob.escape(prefix)}/include{inner}" for prefix in prefixes for inner in ("", "/*")]
        for variable in ("CPATH", "C_INCLUDE_PATH"):
            folders += map(glob.escape, filter(None, self._variables.get(variable, "").split(os.pathsep)))
        return any(
            any(glob.glob(f"{folder}/{name}") for folder in folders)
            if name.endswith(".h")
            else shutil.which(name, path=self._variables.get("PATH"))
            for name in choices.split("|")
        )


def _builds_in_place(there: Mapping[str, Distribution]) -> bool:
    """Whether pip runs a setup.py that has no pyproject.toml with the environment's own packages."""
    if not {"pip", "setuptools"} <= there.keys():
        return False
    return matches(there["pip"].version, "<25.3" if "wheel" in there else "<23.1")


def _refusal(tree: SourceTree, known: Mapping[str, Any]) -> int:
    """The line at which setup.py is sure to give up; 0 if there is none."""
    for statement in (each for file, each in tree.run_by_setup(known) if file == "setup.py"):
        if isinstance(statement, ast.FunctionDef):
            continue
        if _GIVES_UP.match(text := ast.unparse(statement)):
            return statement.lineno
        if re.search(r"[eE]xit\(|\bsetup\(|\bargv\b", text):  # it may end well, or change its arguments
            break
    return 0


def _missing_files(tree: SourceTree, known: Mapping[str, Any]) -> Iterator[str]:
    """Such as a README or a requirements.txt that was left out of the archive."""
    for file, statement in tree.run_by_setup(known):
        parts: list[ast.AST] = [statement] if isinstance(statement, (ast.Assign, ast.Expr)) else []
        parts += statement.items if isinstance(statement, ast.With) else []
        text = " ".join(map(ast.unparse, parts))
        if file == "setup.py" and not re.search(r"\b(?:if|lambda)\b|chdir", text):
            for name in re.findall(
                r"(?<![\w.])open\('([\w.-]+)'(?:, 'r[bt]?')?(?:, encoding='[\w-]+')?\)", text
            ):
                if name not in tree.files and tree.text(file).count(name) == 1:
                    yield f"setup.py reads {name}, which its archive lacks"
