"""A live scan: probe, then try the suspects, all within the request's deadline."""

import time

from envscan import knowledge
from envscan.engine.collect import collect
from envscan.model.faults import Judgement
from envscan.model.redact.secrets import without_collected_secrets
from envscan.model.request import Request
from envscan.sources.proofs.means import Means
from envscan.system import watchdog
from envscan.system.cache import Cache
from envscan.system.cache_folder import private_folder


def examine(request: Request) -> Judgement:
    deadline = time.monotonic() + request.timeout
    watchdog.allow(request.timeout)
    folder = private_folder(request.variables) if request.cache and not request.job.node_only else None
    cache = Cache(folder, knowledge.roots())
    snapshot = collected = collect(request, cache, deadline)
    from envscan.engine.judge import judge, predict, suspects

    predicted = predict(snapshot)
    if request.confirm and not request.job.node_only and (trials := suspects(predicted)):
        from envscan.sources.proofs.prover import run_trials

        means = Means(request.variables, cache, deadline, request.progress)
        snapshot = snapshot._replace(trials=run_trials(snapshot, trials, means))
    if request.job.deep:
        from envscan.sources.proofs import deep

        snapshot = snapshot._replace(deep=deep.probe(snapshot, request.variables, deadline, request.progress))
    screened = without_collected_secrets(snapshot, request.variables)
    judgement = judge(screened, predicted if screened is collected else None)
    return judgement._replace(snapshot_has_no_secret=screened is snapshot)
