"""What the indexes offer: each package's releases, their requirements and their archives."""

import json
import os
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import urljoin, urlsplit

from envscan import __version__
from envscan.formats import index_page, source_archive
from envscan.formats.index_page import File
from envscan.formats.record import local_path
from envscan.model.facts import Unchecked
from envscan.model.facts.interpreter import Interpreter
from envscan.model.redact.secrets import holds_secret, known_secrets
from envscan.model.versions import parse
from envscan.sources.preview import makers, source_tree
from envscan.sources.preview.releases import Release, among, is_within, platform_of
from envscan.sources.preview.settings import PYPI, Indexes
from envscan.sources.preview.source_tree import Declared, SourceTree
from envscan.sources.python.distributions import metadata
from envscan.system.remote_zip import RemoteZip
from envscan.system.store import Store
from envscan.system.web import CONNECTIONS, TooLargeError, UnreachableError, Web

T = TypeVar("T")
R = TypeVar("R")

FRESH_SECONDS = 600  # as PyPI asks of a cache
_LARGEST_METADATA = 4 << 20


class Search(NamedTuple):
    """Where an installer looks, and what it takes."""

    indexes: Indexes = Indexes()
    own_indexes: Mapping[str, str] = {}  # by package
    as_uv: bool = False  # it stops at the first index that has a name, and ignores a ceiling on Python
    only_binary: tuple[str, ...] = ()
    prefers_binary: bool = False


class Catalog:
    """Any method may raise UnreachableError. Threads share each answer."""

    def __init__(self, python: Interpreter, web: Web, store: Store, usual_index: str) -> None:
        self.python, self._web, self._store = python, web, store
        self._usual = usual_index or PYPI
        self.unchecked: dict[Unchecked, None] = {}
        self._by_table: set[str] = set()  # the places that could not be asked
        self._answers: dict[tuple[object, ...], Any] = {}
        self._locks: dict[tuple[object, ...], threading.Lock] = {}
        self._suits = cache(self._is_met)  # a package's releases share a few spellings

    def releases(self, name: str, search: Search) -> list[Release]:
        """Newest first, those that this Python cannot install included."""
        return self._once(("releases", name, repr(search)), lambda: self._releases(name, search))

    def _releases(self, name: str, search: Search) -> list[Release]:
        indexes = search.indexes
        simple = () if indexes.none else (*indexes.extra, indexes.default or PYPI)
        found = [each for page in indexes.links for each in self.listed(name, page, is_index=False)]
        for index in [search.own_indexes[name]] if name in search.own_indexes else simple:
            found += (listed := self.listed(name, index))
            if not listed and search.own_indexes.get(name, indexes.default) == index and not indexes.extra:
                found += self._hosted_by_maker(name, index)
            if listed and search.as_uv:
                break
        if not {":all:", name}.isdisjoint(search.only_binary):
            found = [each._replace(source="") for each in found]
        best: dict[str, Release] = {}
        for each in sorted(found, key=lambda each: (not each.wheel, not each.has_file)):
            best.setdefault(each.version, each)
        return sorted(best.values(), key=lambda each: cast(Any, parse(each.version)), reverse=True)

    def installable(self, name: str, search: Search) -> list[Release]:
        found = [each for each in self.releases(name, search) if each.has_file and self.suits(each, search)]
        return (search.prefers_binary and [each for each in found if each.wheel]) or found

    def suits(self, release: Release, search: Search) -> bool:
        return self._suits(release.requires_python, search.as_uv)

    def _is_met(self, requires_python: str, as_uv: bool) -> bool:
        clauses = (each for each in requires_python.split(",") if not (as_uv and "<" in each))
        return is_within(self.python, ",".join(clauses))

    def listed(self, name: str, place: str, is_index: bool = True) -> list[Release]:
        """What one index or page has. A maker's own that cannot be asked is answered from the tables."""
        place = self._web.adopt(place).rstrip("/")

        def read() -> list[Release]:
            try:
                found = self._read_listing(name, f"{place}/{name}/" if is_index else place)
            except UnreachableError as error:
                if (files := makers.files_at(place, name, self.python)) is None:
                    raise
                why = f"{error}, so envscan's tables of {makers.date()} stand in for it"
                self.unchecked[Unchecked(f"what {urlsplit(place).netloc} offers today", why)] = None
                self._by_table.add(place)
                found = [each._replace(by_table=True) for each in among(files, name, self.python)]
            return [each._replace(listed_at=place) for each in found]

        return self._once(("listed", name, place), read)

    def requirements(self, release: Release) -> list[str] | None:
        """As its metadata spells them; None where only a build would tell."""
        return self._declared(release)[1]

    def completed(self, release: Release) -> Release:
        """With the Requires-Python of its metadata, which an index need not repeat on its page."""
        return release._replace(requires_python=release.requires_python or self._declared(release)[0])

    def archive(self, release: Release) -> zipfile.ZipFile:
        url = release.wheel or release.other_wheel
        return self._once(("archive", url), lambda: self._open(url))

    def source(self, release: Release) -> SourceTree:
        def read() -> SourceTree:
            key = f"source {__version__} {release.source}"
            if (kept := self._store.get(key)) is None:
                try:
                    kept = source_tree.distilled(source_archive.read(self._whole(release.source) or b""))
                except TooLargeError:
                    kept = source_tree.distilled({})
                except ValueError as error:
                    raise UnreachableError(f"the source of {release.label} cannot be read: {error}") from None
                self._store.put(key, kept)
            return SourceTree(kept)

        return self._once(("source", release.source), read)

    def _once(self, key: tuple[object, ...], work: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._answers:
                self._answers[key] = work()
        return cast(T, self._answers[key])

    def _hosted_by_maker(self, name: str, index: str) -> list[Release]:
        """A maker's index has copies of what its own packages need. The tables do not list those."""
        place = self._web.adopt(index).rstrip("/")
        if place not in self._by_table:
            return []
        if not makers.is_copied(name):
            why = "it is the only index, and has little but PyTorch's own packages"
            self.unchecked[Unchecked(f"whether {place} has {name}", why, needed=True)] = None
        return self.listed(name, self._usual if self._usual != index else PYPI)

    def _read_listing(self, name: str, page: str) -> list[Release]:
        if "://" not in page or page.startswith("file:"):
            return among(self._once(("page", page), lambda: list(_local_files(page))), name, self.python)
        python = self.python
        key = f"listing {__version__} {page} {name} {python.version_info} {platform_of(python)}"
        kept = self._store.get(key, FRESH_SECONDS)
        if kept is None:
            try:
                files, url = self._once(("page", page), lambda: self._files_on(page))
            except UnreachableError as error:
                if (kept := self._store.get(key)) is None:
                    raise
                why = f"{error}, so what it said last time counts"
                self.unchecked[Unchecked("the index's newest releases", why)] = None
            else:
                try:
                    found = among(files, name, python, url)
                except ValueError as error:
                    raise UnreachableError(f"{page} has a malformed link: {error}") from None
                if not holds_secret([url, *(each.url for each in files[:1])], known_secrets()):
                    self._store.put(key, json.dumps(found).encode())
                if page.endswith(f"/{name}/"):  # no other name needs it, and some have megabytes
                    del self._answers["page", page]
                return found
        return [Release(*row) for row in json.loads(kept)]

    def _files_on(self, page: str) -> tuple[list[File], str]:
        answer = self._web.get(page, index_page.ACCEPT)
        try:
            return (list(index_page.files(answer.body)), answer.url) if answer else ([], page)
        except ValueError as error:
            raise UnreachableError(f"{page} cannot be read: {error}") from None

    def stand_in(self, release: Release) -> Release:
        """For a release from the tables: the usual index's build of that version."""
        public = release.version.partition("+")[0]
        twins = (each for each in self.listed(release.name, self._usual) if each.version == public)
        return next(twins, Release(release.name, public))

    def _declared(self, release: Release) -> Declared:
        return self._once(("declared", release), lambda: self._read_declared(release))

    def _read_declared(self, release: Release) -> Declared:
        if release.by_table:
            twin = self.stand_in(release)
            lines = self.requirements(twin) if twin.has_file or twin.other_wheel else None
            return "", lines and makers.without_runtime(lines)
        if not (url := release.wheel or release.other_wheel):
            return self.source(release).declared()
        if (kept := self._store.get(key := f"declared {url}")) is None:
            text = self._whole(f"{url}.metadata") if release.has_metadata else None
            fields = metadata.parse((text or self._metadata_in(release)).decode("utf-8", "replace"))
            kept = json.dumps(fields[2:] or ["", None]).encode()
            if url.startswith("http"):
                self._store.put(key, kept)
        return cast(Declared, tuple(json.loads(kept)))

    def _metadata_in(self, release: Release) -> bytes:
        archive = self.archive(release)
        names = [each for each in archive.namelist() if each.partition(".dist-info/")[2] == "METADATA"]
        try:
            return archive.open(min(names, key=lambda each: each.count("/"))).read(_LARGEST_METADATA)
        except (ValueError, zipfile.BadZipFile):
            raise UnreachableError(f"the wheel of {release.label} has no readable metadata") from None

    def _open(self, url: str) -> zipfile.ZipFile:
        try:
            if url.startswith("http"):
                return RemoteZip(self._web.adopt(url), self._web, self._store)
            return zipfile.ZipFile(local_path(url))
        except (OSError, zipfile.BadZipFile) as error:
            raise UnreachableError(f"{index_page.name_in(url)} cannot be read: {error}") from None

    def _whole(self, url: str) -> bytes | None:
        if url.startswith("http"):
            return answer.body if (answer := self._web.get(url)) else None
        with suppress(OSError):
            return Path(local_path(url)).read_bytes() if os.path.isfile(local_path(url)) else None
        return None


def side_by_side(work: Callable[[T], R], things: Iterable[T]) -> Sequence[R]:
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return list(pool.map(work, things))


def _local_files(place: str) -> Iterator[File]:
    path = Path(local_path(place) if place.startswith("file:") else place).absolute()
    page = path / "index.html" if path.is_dir() else path
    with suppress(OSError, ValueError):  # an installer passes over a folder that is not there
        if page.is_file():
            for file in index_page.files(page.read_bytes()):
                yield file._replace(url=urljoin(page.as_uri(), file.url))
        yield from (File(each.name, each.as_uri()) for each in path.iterdir())
