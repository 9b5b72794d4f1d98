"""Where the cache is. The command asks before its own imports, so this has none that Python has not made."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

SCREENED = "screened-"  # begins the name of an entry that holds no credential; others are deleted
SUFFIX = ".entry"


def private_folder(variables: "Mapping[str, str]", make: bool = True) -> str | None:
    """The user's cache folder; None if it cannot be had, or others could write to it.

    Not platformdirs, which reads os.environ where the job's variables decide, and takes 13 ms to import.
    """
    folder = variables.get("ENVSCAN_CACHE_DIR")
    if not folder:
        base = variables.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
        if not os.path.isabs(base):
            home = variables.get("HOME", "")
            if not os.path.isdir(home):
                return None
            base = os.path.join(home, ".cache")
        folder = os.path.join(base, "envscan")
    try:
        if make and not os.path.isdir(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        status = os.stat(folder)
    except (OSError, ValueError):
        return None
    return folder if is_private(status) else None


def is_private(status: os.stat_result) -> bool:
    """Whether nobody else can have written to that file or folder."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def entry_path(folder: str, name: str) -> str:
    return os.path.join(folder, f"{SCREENED}{name}{SUFFIX}")
