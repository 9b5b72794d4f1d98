"""Whether the stamps of an earlier scan still hold. Probes share most files, and each is looked at once."""

import os
import stat

from envscan.system import stamps
from envscan.system.inputs import Inputs
from envscan.system.stamps import ABSENT, DENIED, FAILED, FOLDER, UNSETTLED, Stamp, Stamps


def packed(noted: Stamps, folder: str = "") -> Stamps:
    """As `holds` takes them. The files, all in `folder`, have one digest: a third as much to decode."""
    files = noted.get("file", {})
    digest = None if UNSETTLED in files.values() else hash(tuple(files.values()))
    names = [path[len(folder) :] for path in files]
    return {**noted, "file": {"in": folder, "names": names, "digest": digest}}


def files_in(noted: Stamps) -> int:
    return len(noted["file"]["names"])


class _Now(dict[str, int]):
    """Each path's stamp as a file, taken when it is first asked for: a repeat scan's hot loop."""

    def __init__(self) -> None:
        self.folders: dict[str, int] = {}

    def __missing__(self, path: str) -> int:
        stamp, is_folder = _stamp_now(path)
        if is_folder:
            self.folders[path], stamp = stamp, FOLDER
        self[path] = stamp
        return stamp


class Comparison:
    def __init__(self, inputs: Inputs, relisted: dict[str, list[int]] | None = None) -> None:
        # Folders whose stamp has moved and whose listing has not, as when a job leaves __pycache__ in them.
        self.relisted = relisted or {}
        self._inputs = inputs
        self._now = _Now()
        self._real_paths: dict[str, str] = {}

    def holds(self, noted: Stamps) -> bool:
        """Of stamps that are `packed`."""
        variables, folders, files, links = (noted.get(kind, {}) for kind in stamps.KINDS)
        paths = map(files["in"].__add__, files["names"])
        return (
            files["digest"] is not None
            and all(self._inputs.variable_stamp(name) == stamp for name, stamp in variables.items())
            and all(self._same_listing(key, *stamp) for key, stamp in folders.items())
            and hash(tuple(map(self._now.__getitem__, paths))) == files["digest"]
            and all(self._resolved(path) == real for path, real in links.items())
        )

    def _same_listing(self, key: str, changed: Stamp, digest: int | None) -> bool:
        folder, *suffixes = key.split("\0")
        now = self._now[folder]
        now = self._now.folders.get(folder, now)
        if now == changed or self.relisted.get(key) == [now, digest]:
            return True
        if digest is None:  # no listing can vouch for it
            return False
        stamp, entries = self._inputs.stamped_listing(folder, tuple(suffixes))
        if stamps.of_listing(entries) != digest or self._inputs.failures:
            return False
        if stamp == now and os.path.join(folder, "").startswith(self._inputs.installation):
            self.relisted[key] = [now, digest]
        return True

    def _resolved(self, path: str) -> str:
        """os.path.realpath, with one look at each folder on the way."""
        if path not in self._real_paths:
            folder, name = os.path.split(path)
            is_plain = os.name != "nt" and folder and name not in ("", ".", "..") and not os.path.islink(path)
            real = os.path.join(self._resolved(folder), name) if is_plain else os.path.realpath(path)
            self._real_paths[path] = real
        return self._real_paths[path]


def _stamp_now(path: str) -> tuple[int, bool]:
    """And whether it is a folder's. Never UNSETTLED: what equals a settled stamp is settled too."""
    try:
        status = os.stat(path)
    except PermissionError:
        return DENIED, False
    except OSError as error:
        return ABSENT if error.errno in stamps.NO_SUCH_FILE else FAILED, False
    except ValueError:
        return ABSENT, False
    return stamps.of_status(status), stat.S_ISDIR(status.st_mode)
