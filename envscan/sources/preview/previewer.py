"""From what a file asks for to a snapshot, for one Python and one machine."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from envscan import knowledge
from envscan.formats.locks import conda_platform
from envscan.knowledge.packages import known, package
from envscan.model.facts import Unchecked
from envscan.model.facts.builds import CompanionBuild
from envscan.model.facts.distributions import CondaPackage, Distribution
from envscan.model.facts.imports import Imports
from envscan.model.facts.preview import LOCKS, Asked, Hindrance, Preview
from envscan.model.facts.snapshot import Snapshot
from envscan.model.request import Request
from envscan.model.versions import matches, parse, series
from envscan.sources.preview import conda, future, installing, libraries, settings
from envscan.sources.preview import wish as wishes
from envscan.sources.preview.building import Builder
from envscan.sources.preview.catalog import Catalog, Search
from envscan.sources.preview.installing import Installation, Outcome
from envscan.sources.preview.pythons import as_version
from envscan.sources.preview.releases import Release, is_within
from envscan.sources.preview.resolver import ConflictError, Problem
from envscan.sources.preview.wish import Wish
from envscan.sources.python.builds.own_formats import chosen_variant
from envscan.system.cache import Cache
from envscan.system.cache_folder import private_folder
from envscan.system.store import Store
from envscan.system.web import UnreachableError, Web

_STRICT_PIP = ">=24.1"
_NOT_RUN = Unchecked("native libraries, and what only running shows", "run `envscan` once it is installed")


class Previewer:
    def __init__(self, request: Request, target: Snapshot, offline: bool, tool: str = "") -> None:
        """`target` has the interpreter, what is installed there, its installers and the machine."""
        assert target.interpreter
        self.target, self.python, self._request = target, target.interpreter, request
        self.deadline = time.monotonic() + request.timeout
        manager = target.management.manager
        self.installer = next((each for each in (tool, manager) if each in ("uv", "poetry", "pixi")), "pip")
        self._settings = settings.read(request.variables, self.python.prefix, self.installer == "uv", offline)
        folder = private_folder(request.variables) if request.cache else None
        self._cache, self.store = Cache(folder, knowledge.roots()), Store(folder)
        self._web = Web(self._settings.access, self.deadline)
        self.catalog = Catalog(self.python, self._web, self.store, self._settings.indexes.default)

    def search(self, own: Search) -> Search:
        return own._replace(indexes=own.indexes.over(self._settings.indexes), as_uv=self.installer == "uv")

    def of_file(self, wish: Wish) -> Snapshot:
        if wish.python and not is_within(self.python, wish.python.specifier):
            summary = f"it is for Python {wish.python.specifier}, but this is {self.python.version}"
            refusal = Hindrance(
                "python", ("python",), summary, advice="Use such a Python: --python names one."
            )
            return self.refused(wish._replace(asked=(wish.python, *wish.asked)), refusal)
        if wish.misspelled:
            first, *others = wish.misspelled
            summary = f"pip cannot read `{first.place.text}`" + f", nor {len(others)} more like it" * bool(
                others
            )
            advice = f"Write `{first.requirement}`, or keep conda's packages in an environment.yml."
            return self.refused(
                wish._replace(asked=(first,)), Hindrance("spelling", (first.name,), summary, advice=advice)
            )
        if wish.syntax in LOCKS:
            return self._of_lock(wish)
        if wish.syntax == "conda":
            return self._with_conda(wish)
        return self.of_pip(wish, {} if wish.tool else self.seeds())  # a project's tool removes them

    def _of_lock(self, wish: Wish) -> Snapshot:
        there = future.copies_of_conda([each.conda for each in wish.locked if each.conda])
        if "python" in there:
            self._take_python(there["python"].version)
        builder = Builder(self.catalog, Search(), self._request.variables)
        outcome = installing.of_lock(
            wish, builder, self.python, self.target.management.tools.get("poetry", "")
        )
        if wish.syntax == "poetry" and (lack := libraries.lacks_cuda(wish.locked, self.python)):
            own = self._libraries(wish)
            if not (own and {"libcudnn", "libcublas"} <= own):
                outcome = outcome._replace(hindrances=(*outcome.hindrances, lack._replace(is_sure=bool(own))))
        snapshot = self._snapshot(wish, outcome, there)
        opened = tuple(libraries.opened_by(snapshot.installed(), wish.named))
        present = self._libraries(wish) if opened else None
        return snapshot._replace(imports=future.without_met_libraries(Imports(broken=opened), present))

    def seeds(self) -> dict[str, Distribution]:
        """A new environment has what this one was seeded with, or what another Python's venv gives."""
        found = {name: copy for name, copy in self.target.installed().items() if package(name).seeded}
        for row in (each for each in known() if each.in_venv and not self.python.path):
            found.pop(row.name, None)
            if is_within(self.python, row.in_venv["pythons"]):
                modules = tuple(row.in_venv["modules"].split())
                found[row.name] = Distribution(
                    row.name, row.in_venv["version"], modules=modules, installer="pip"
                )
        return found

    def refused(self, wish: Wish, hindrance: Hindrance) -> Snapshot:
        return self._snapshot(wish, Outcome({}, (hindrance,)), {})

    def of_pip(
        self, wish: Wish, there: Mapping[str, Distribution], only: Mapping[str, Release] = {}
    ) -> Snapshot:
        """With `there` installed already."""
        try:
            outcome = self.outcome(wish, there, only)
        except UnreachableError as error:
            wish = _noting(wish, "which releases would be installed", error)
            outcome = Outcome(installing.pinned([each for each in wish.asked if not each.of_conda]))
        snapshot = self._snapshot(wish, outcome, there)
        if not (outcome.whole and outcome.releases):
            return snapshot
        releases = sorted(outcome.releases.values())
        releases += [
            Release(name, copy.version)
            for name, copy in there.items()
            if package(name).seeded and name not in outcome.releases
        ]
        if self._request.progress:
            self._request.progress(f"reading the Python files of {len(releases)} packages")
        try:
            found = future.read(releases, there, self.catalog, self._cache)
            unknown = [
                each.name for each in releases if each.has_file and self.catalog.requirements(each) is None
            ]
        except UnreachableError as error:
            return self._snapshot(_noting(wish, "what the packages import", error), outcome, there)
        opaque = [each.name for each in wish.asked if each.url and each.name not in outcome.releases]
        notes = (
            *future.unread(opaque, "it comes from no index"),
            *future.unread(unknown, "no metadata of it can be read"),
        )
        is_closed = not (notes or wish.unchecked or wish.syntax == "conda")
        borrowed = [each.name for each in releases if each.by_table]
        if "torch" in borrowed and (torch := snapshot.builds.torch):
            companions = (_under(torch.cuda, each) for each in found.builds.companions)
            found = found._replace(builds=found.builds._replace(companions=tuple(companions)))
        found = found._replace(imports=future.without_met_libraries(found.imports, self._libraries(wish)))
        snapshot = future.with_contents(snapshot, found, borrowed, is_closed)
        return snapshot._replace(unchecked=(*snapshot.unchecked, *notes))

    def _libraries(self, wish: Wish) -> set[str] | None:
        """None where it is not known which the job will find."""
        is_known = self.python.platform == "linux" and not self.target.machine.assumed
        by_conda = wish.syntax in ("conda", "pixi") or self.target.packages.conda
        return libraries.on_this_machine(self._request.variables) if is_known and not by_conda else None

    def outcome(
        self, wish: Wish, there: Mapping[str, Distribution], only: Mapping[str, Release] = {}
    ) -> Outcome:
        """Raises UnreachableError."""
        asked = [each for each in wish.asked if not each.of_conda]
        if not any(each.role == "requirement" for each in asked):
            return Outcome({}, whole=True)
        wheels = {each.name: wheel for each in asked if each.url and (wheel := self._readable_wheel(each))}
        problem = Problem(
            [*asked, *wishes.constraints_in(self._settings.constraints, self.python)],
            search := self.search(wish.search),
            present=list(_seen_by_pip(there)),
            only={**wheels, **only},
            opaque={each.name for each in asked if each.url} - wheels.keys(),
            prereleases=wish.prereleases,
            upgraded=[each.name for each in asked if wish.syntax == "conda" and conda.upgrades(self.target)],
        )
        pip = there.get("pip")
        is_strict = self.installer == "pip" and pip is not None and matches(pip.version, _STRICT_PIP)
        builder = Builder(
            self.catalog, search, self._request.variables, there if self.installer == "pip" else {}
        )
        return Installation(problem, self.catalog, builder, self.deadline).outcome(wish.unisolated, is_strict)

    def _readable_wheel(self, line: Asked) -> Release | None:
        if (wheel := installing.wheel_at(line, self.python)) and wheel.wheel:
            with suppress(UnreachableError):
                self.catalog.requirements(wheel := wheel._replace(wheel=self._web.adopt(wheel.wheel)))
                return wheel
        return None

    def _with_conda(self, wish: Wish) -> Snapshot:
        lines = [each for each in wish.asked if each.of_conda]
        offline, variables = self._settings.access.offline, self._request.variables
        if self._request.progress:
            self._request.progress(f"waiting for conda to solve {len(wish.conda_specs)} packages")
        try:
            solved = conda.solve(
                wish.channels, wish.conda_specs, self.target, variables, self.store, self.deadline, offline
            )
        except UnreachableError as error:
            pins = [CondaPackage(name, each.version) for name, each in installing.pinned(lines).items()]
            return self._snapshot(
                _noting(wish, "which packages conda would install", error),
                Outcome({}),
                future.copies_of_conda(pins),
            )
        except ConflictError as error:
            named = (
                [each.name for each in lines if _is_named(each, str(error))]
                or [each.name for each in lines[:1]]
                or ["python"]
            )
            blamed = tuple(sorted(named, key=lambda name: name == "python"))
            advice = "Loosen that line, or add the channel that has it."
            summary = f"conda finds no packages that meet the file on {conda_platform(self.python.markers)}"
            return self.refused(wish, Hindrance("conflict", blamed, summary, (str(error),), advice=advice))
        there = future.copies_of_conda(solved)
        if "python" in there:
            self._take_python(there.pop("python").version)
            wish = wishes.read(wish.file, self.python)  # pip's lines may have markers
        self.installer = "pip"
        return future.with_numpy_1(self.of_pip(wish, there), [each for each in solved if solved[each]])

    def _take_python(self, version: str) -> None:
        self.python = as_version(self.python, version)
        self.catalog = Catalog(self.python, self._web, self.store, self._settings.indexes.default)

    def _snapshot(self, wish: Wish, outcome: Outcome, there: Mapping[str, Distribution]) -> Snapshot:
        needs = {each.name: each.needs for each in wish.locked}
        copies = {name: future.copy_of(each, needs.get(name, ())) for name, each in outcome.releases.items()}
        copies = {
            name: copy
            for name, copy in copies.items()
            if name not in there or parse(there[name].version) != parse(copy.version)
        }
        wheels = (installing.wheel_at(each, self.python) for each in wish.asked if each.url)
        by_url = {each.name: future.copy_of(each) for each in wheels if each}
        preview = Preview(
            wish.syntax,
            wish.file,
            asked=tuple(
                each for each in wish.asked if not (each.of_conda and each.name in copies)
            ),  # pip runs last
            index_lines=wish.index_lines,
            hindrances=outcome.hindrances,
            at_newest=outcome.at_newest,
            installer=self.installer,
            hashed=wish.hashed,
        )
        unchecked = (*self.target.unchecked, *wish.unchecked, *self.catalog.unchecked, _NOT_RUN)
        base = self.target._replace(interpreter=self.python, preview=preview, unchecked=unchecked)
        return future.by_versions(base, [*(dict(there) | by_url | copies).values()], outcome.whole)


def _under(cuda: str, build: CompanionBuild) -> CompanionBuild:
    """One that picks its library by torch's CUDA was read beside a stand-in, which may have another."""
    if not (build.cuda_variants and build.cuda_match):
        return build
    chosen = chosen_variant(build, series(cuda))
    chosen = chosen if chosen in build.cuda_variants else ""
    return build._replace(cuda=chosen, library=chosen and f"its library for CUDA {chosen}")


def _seen_by_pip(there: Mapping[str, Distribution]) -> Iterator[Release]:
    for name, copy in there.items():
        if (version := parse(copy.version)) and (not copy.conda or "py" in copy.conda.build):
            yield Release(name, str(version))


def _noting(wish: Wish, what: str, error: UnreachableError) -> Wish:
    return wish._replace(unchecked=(*wish.unchecked, Unchecked(what, str(error), needed=True)))


def _is_named(line: Asked, account: str) -> bool:
    spelled = {line.name, package(line.name).conda_name} - {""}
    return not spelled.isdisjoint(re.split(r"[^\w-]+", account.lower().replace("_", "-")))
