"""A snapshot without personal details, which is judged exactly like the original."""

from collections.abc import Callable
from functools import cache

from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.identity import Identity, identity_in, with_this_process
from envscan.model.redact.names import HOST, Names, is_stand_in
from envscan.model.redact.secrets import rewritten
from envscan.model.variables import HOST_VARIABLES, USER_VARIABLES


def without_personal_details(
    snapshot: Snapshot, *, keep_host: bool = False
) -> tuple[Snapshot, Callable[[str], str]]:
    """The redacted snapshot, and what redacts envscan's own sentences about it."""
    identity = identity_in(snapshot)
    if not is_redacted(snapshot):
        identity = with_this_process(identity)
    if keep_host:
        identity = identity._replace(hosts=())
    names = Names(identity, snapshot.software(), _main_paths(snapshot))
    return _redact_snapshot(snapshot, names, identity), _cleaner(names, own_prose=True)


def redactor(snapshot: Snapshot) -> Callable[[str], str]:
    """Redacts any text about `snapshot`."""
    identity = identity_in(snapshot)
    return _cleaner(Names(identity, snapshot.software(), _main_paths(snapshot)), own_prose=False)


def is_redacted(snapshot: Snapshot) -> bool:
    identity = identity_in(snapshot)
    hosts = (
        () if snapshot.machine.assumed else identity.hosts
    )  # --host may have brought in a redacted machine
    return any(map(is_stand_in, (*identity.users, *hosts, identity.home[-4:])))


def _redact_snapshot(snapshot: Snapshot, names: Names, identity: Identity) -> Snapshot:
    clean = _cleaner(names, own_prose=False)
    variables = {}
    for name, value in snapshot.variables.items():
        if name in USER_VARIABLES:
            variables[name] = names.whole(value)
        elif name in HOST_VARIABLES:
            variables[name] = HOST if value and identity.hosts else value
        else:
            variables[name] = clean(value)
    machine = snapshot.machine
    host = HOST if machine.host.name and identity.hosts else machine.host.name
    # Set aside what names a user or a host for certain, so that it does not count as a mention in prose.
    rest = snapshot._replace(variables={}, machine=machine._replace(host=machine.host._replace(name="")))
    rest = rewritten(rest, clean)
    return rest._replace(
        variables=variables, machine=rest.machine._replace(host=rest.machine.host._replace(name=host))
    )


def _main_paths(snapshot: Snapshot) -> list[str]:
    paths = [snapshot.working_folder, *snapshot.variables.values()]
    if snapshot.interpreter:
        paths += [snapshot.interpreter.base_prefix, *(entry.path for entry in snapshot.interpreter.path)]
    return paths


def _cleaner(names: Names, *, own_prose: bool) -> Callable[[str], str]:
    return cache(lambda text: names.hidden(text, own_prose=own_prose))
