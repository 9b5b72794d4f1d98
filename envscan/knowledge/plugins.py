"""The packages that add checks and data through the entry point. See docs/plugins.md."""

import os
import site
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from envscan.model.check import Check

GROUP = "envscan.plugins"


class Plugin(NamedTuple):
    name: str
    checks: tuple[Check, ...] = ()
    data: str = ""  # its own checks/ folder
    failure: str = ""  # why it could not be loaded


@cache
def installed() -> tuple[Plugin, ...]:
    """Only those installed beside envscan: PYTHONPATH and the working folder are the job's, and never run."""
    own = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    homes = [own, *site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    folders = [folder for folder in dict.fromkeys(homes) if _mentions_the_group(folder)]
    if not folders:
        return ()
    from importlib.metadata import distributions

    points = [
        point for each in distributions(path=folders) for point in each.entry_points.select(group=GROUP)
    ]
    plugins = {}
    for point in sorted(points, key=lambda point: point.name):
        try:
            module = point.load()
            checks = tuple(getattr(module, "CHECKS", ()))
            if not all(isinstance(check, Check) for check in checks):
                raise TypeError("each of its CHECKS must be made with envscan.plugin.declare")
            data = os.path.join(os.path.dirname(module.__file__), "checks")
            plugins[point.name] = Plugin(point.name, checks, data if os.path.isdir(data) else "")
        except Exception as error:
            plugins[point.name] = Plugin(point.name, failure=f"{type(error).__name__}: {error}")
    return tuple(plugins.values())


def _mentions_the_group(folder: str) -> bool:
    """Under 1 ms for envscan's own environment, where importing importlib.metadata takes over 20."""
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        if name.endswith((".dist-info", ".egg-info")):
            path = os.path.join(folder, name, "entry_points.txt")
            with (
                suppress(FileNotFoundError, NotADirectoryError, PermissionError),
                open(path, "rb", 0) as file,
            ):
                if GROUP.encode() in file.read():
                    return True
    return False
