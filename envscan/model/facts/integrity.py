"""Installed files, compared with what their installer recorded."""

from typing import Literal, NamedTuple, get_args

# imported: an import reaches it. expendable: tests and headers, which slim images drop on purpose, stray
# top-level files, and whole binaries that have differed since they were installed.
Role = Literal["imported", "library", "other", "expendable"]
EXPENDABLE_FOLDERS = frozenset("test tests testing doc docs example examples include benchmarks".split())
EXPENDABLE_ENDINGS = (".a", ".h", ".pyi", ".md", ".rst", ".pth", "py.typed")


class DamagedFile(NamedTuple):
    path: str
    state: Literal["missing", "cut", "changed", "unreadable"]
    size: int = 0
    recorded_size: int = 0
    role: Role = "other"
    garbled: bool = False  # it has its recorded size, and is no text, or a source that does not parse


class Damage(NamedTuple):
    """What is wrong with one package's files."""

    package: str
    version: str
    location: str
    total: int
    files: tuple[DamagedFile, ...]  # the gravest few
    conda: bool = False


class Overlap(NamedTuple):
    """Files that two packages both own, with different contents."""

    winner: str  # whose files are on disk
    loser: str
    total: int
    paths: tuple[str, ...]  # the first few


class Integrity(NamedTuple):
    damage: tuple[Damage, ...] = ()
    overlaps: tuple[Overlap, ...] = ()

    def plus(self, imported: "Integrity") -> "Integrity":
        """A file of another size is in both; `imported` knows that an import reaches it."""
        damage = {each.package: each for each in self.damage}
        for later in imported.damage:
            earlier = damage.get(later.package, later)
            files = {file.path: file for file in (*earlier.files, *later.files)}
            damage[later.package] = earlier._replace(
                total=max(earlier.total + len(files) - len(earlier.files), later.total),
                files=tuple(sorted(files.values(), key=lambda file: get_args(Role).index(file.role))),
            )
        overlaps = {(each.winner, each.loser): each for each in (*imported.overlaps, *self.overlaps)}
        return Integrity(tuple(damage.values()), tuple(overlaps.values()))
