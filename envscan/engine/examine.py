"""A live scan: probe, then try the suspects, all within the request's deadline."""

import time

from envscan import knowledge
from envscan.cache import Cache, private_folder
from envscan.engine.collect import collect
from envscan.engine.judge import judge, predict, suspects
from envscan.engine.request import Request
from envscan.findings import Judgement
from envscan.redact.secrets import without_collected_secrets


def examine(request: Request) -> Judgement:
    deadline = time.monotonic() + request.timeout
    cache = Cache(private_folder(request.variables) if request.cache and not request.job.node_only else None)
    knowledge.tables.update(compiled := cache.get("tables") or {})
    snapshot = collected = collect(request, cache, deadline)
    predicted = predict(snapshot)
    if len(knowledge.tables) > len(compiled):
        cache.put("tables", knowledge.tables)
    if request.confirm and not request.job.node_only and (trials := suspects(predicted)):
        from envscan.probes.trials import run_trials

        snapshot = snapshot._replace(trials=run_trials(snapshot, trials, request.variables, deadline))
    if request.job.deep:
        from envscan.probes import deep

        snapshot = snapshot._replace(deep=deep.probe(snapshot, request.variables, deadline, request.progress))
    snapshot = without_collected_secrets(snapshot, request.variables)
    return judge(snapshot, predicted if snapshot is collected else None)
