"""The other way out of a missing name: a release of the package that asks for it, which does not."""

import re
from typing import NamedTuple

from envscan.knowledge import askers
from envscan.knowledge.history import Life
from envscan.model.versions import numbers
from envscan.sources.pasted.paste import Paste

_MOST_GUESSED = 3  # a name that more packages import is one that programs import too


class WayOut(NamedTuple):
    package: str
    specifier: str
    is_shown: bool  # by a frame, or by a listed version that does import it

    def __str__(self) -> str:
        return self.package + self.specifier


def ways_out(dotted: str, life: Life, importer: str, paste: Paste, at: int) -> list[WayOut]:
    """Likeliest first. `life` is the provider's, and `importer` the package that the frames show."""
    frames = paste.frames_at(at)
    if (
        frames
        and not importer
        and re.search(rf"\b{re.escape(dotted.rpartition('.')[2])}\b", frames[-1].source)
    ):
        return []  # the user's own line asks for it
    ways = [
        way
        for package, lives in askers.of(dotted).items()
        if importer in ("", package) and (way := _way(lives, life, bool(importer), paste))
    ]
    named = [each for each in ways if paste.names(each.package)]
    likeliest = [each for each in ways if each.is_shown] or named
    return likeliest[:_MOST_GUESSED] or (ways if len(ways) <= _MOST_GUESSED else [])


def _way(lives: list[Life], provided: Life, is_framed: bool, paste: Paste) -> WayOut | None:
    package = lives[0].package
    version = paste.listing.versions.get(package, "")
    # The releases next to a run were not all read, and may import it too.
    near = [each for each in lives if not version or _may_cover(each, version)]
    if not near:
        return None
    is_shown = is_framed or bool(version and near[0].covers(version))
    had = paste.listing.versions.get(provided.package, "")
    is_too_old = not provided.after or bool(had and numbers(had) < numbers(provided.first))
    if is_too_old:
        return WayOut(package, f"<{near[0].earlier.ceiling}", is_shown) if near[0].before else None
    return WayOut(package, f">={lives[-1].after}", is_shown) if lives[-1].after else None


def _may_cover(life: Life, version: str) -> bool:
    is_late_enough = not life.before or numbers(version) > numbers(life.before)
    return is_late_enough and (not life.after or numbers(version) < numbers(life.after))
