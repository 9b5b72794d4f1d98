"""Whom a report could give away."""

import os
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

from envscan.model.facts.snapshot import Snapshot
from envscan.model.variables import HOST_VARIABLES, USER_VARIABLES

SECONDS_FOR_ACCOUNT = 0.5


class Identity(NamedTuple):
    home: str = ""
    users: tuple[str, ...] = ()  # the report's own user first
    hosts: tuple[str, ...] = ()
    windows: bool = False
    full_name: str = ""


def identity_in(snapshot: Snapshot) -> Identity:
    variables = snapshot.variables
    windows = snapshot.interpreter.platform == "win32" if snapshot.interpreter else "USERPROFILE" in variables
    home = variables.get("USERPROFILE" if windows else "HOME", "")
    hosts = [snapshot.machine.host.name, *(variables.get(name, "") for name in HOST_VARIABLES)]
    users = [variables.get(name, "") for name in USER_VARIABLES]
    return Identity(home.rstrip("/\\"), _distinct(users), _distinct(hosts), windows)


def with_this_process(identity: Identity) -> Identity:
    """Add what a snapshot lacks: a batch job may have no USER, and no variable holds the full name."""
    if sys.platform == "win32":
        return identity
    import pwd

    accounts = []

    def look_up() -> None:
        with suppress(KeyError):  # a container's made-up uid
            accounts.append(pwd.getpwuid(os.getuid()))

    asking = threading.Thread(target=look_up, daemon=True)  # it may go over the network
    asking.start()
    asking.join(SECONDS_FOR_ACCOUNT if identity.users else None)
    return identity._replace(
        users=identity.users or tuple(account.pw_name for account in accounts),
        hosts=_distinct([*identity.hosts, os.uname().nodename]),
        full_name=accounts[0].pw_gecos.partition(",")[0] if accounts else "",
    )


def _distinct(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name))
