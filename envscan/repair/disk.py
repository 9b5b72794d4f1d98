"""What a plan takes from the files themselves. A saved report has none: `Disk` gives the likely answer."""

from typing import NamedTuple

from envscan.model.facts.distributions import Distribution


class Declared(NamedTuple):
    """Where a locked project's manifest names a requirement."""

    table: str = ""  # group, optional or feature; empty for the main list
    name: str = ""


class Disk:
    home = ""

    def unused(self, path: str) -> str:
        """`path`, or a name like it that nothing has yet."""
        return path

    def exists(self, path: str) -> bool:
        return True

    def is_on_path(self, program: str) -> bool:
        return True

    def can_rename(self, path: str) -> bool | None:
        return None

    def top_level(self, copy: Distribution, module: str) -> list[str]:
        """The names in `copy.location` that make up `module`."""
        return [module]

    def is_linked(self, path: str) -> bool:
        """Whether the file has another name, such as one in an installer's cache."""
        return False

    def sharers(self, copy: Distribution, others: list[Distribution]) -> list[str]:
        """The packages that own one of `copy`'s files too."""
        return []

    def has_name(self, copy: Distribution, module: str, name: str) -> bool:
        return False

    def wheels_beside(self, wheel: str) -> list[str]:
        return []

    def moved_checkout(self, copy: Distribution, working_folder: str) -> str:
        """The one folder nearby that holds the project of a dead editable install."""
        return ""

    def borrowed_pip(self) -> tuple[str, ...]:
        """A command that runs some pip for a target that has none."""
        return ()

    def setters(self, variable: str, entry: str) -> list[str]:
        """The start-up and module files that may have put `entry` in `variable`."""
        return []

    def declared(self, manifest: str, name: str) -> Declared | None:
        return None
