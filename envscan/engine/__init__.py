"""From a request to a snapshot, and from a snapshot to the faults in it."""

import time

from envscan.engine.request import Request
from envscan.facts.snapshot import Snapshot
from envscan.redact.secrets import without_collected_secrets


def examine(request: Request) -> Snapshot:
    """Probe, then try the suspects, all within the request's deadline."""
    return without_collected_secrets(_probed(request), request.variables)


def _probed(request: Request) -> Snapshot:
    from envscan.engine.collect import collect
    from envscan.engine.judge import suspects

    deadline = time.monotonic() + request.timeout
    snapshot = collect(request, deadline)
    if request.job.node_only:
        return snapshot
    if request.confirm and (trials := suspects(snapshot)):
        from envscan.probes.trials import run_trials

        snapshot = snapshot._replace(trials=run_trials(snapshot, trials, request.variables, deadline))
    if request.job.deep:
        from envscan.probes import deep

        snapshot = snapshot._replace(deep=deep.probe(snapshot, request.variables, deadline, request.progress))
    return snapshot
