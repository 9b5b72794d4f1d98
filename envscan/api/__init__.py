"""The scan as a Python call. The modules beside this one join the lower layers for the other commands.

The engine is imported where it is used: `show` starts no probe, and `diff` of many reports judges none.
"""

import math
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager

from envscan import knowledge
from envscan.model.errors import ScanError, failure_text
from envscan.model.facts import Unchecked
from envscan.model.facts.job import FAIL_ON, FailOn, Job
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Judgement
from envscan.model.joining import joined
from envscan.model.redact.secrets import known_secrets, scrubbed
from envscan.model.report import Finding, Fix, Report, snapshot_of
from envscan.model.request import DEFAULT_TIMEOUT, Request

Path = str | os.PathLike[str]


def scan(
    python: Path | None = None,
    *,
    require: Iterable[str] = (),
    scripts: Iterable[Path] = (),
    gpus: int = 0,
    assume_gpu: str | None = None,
    assume_driver: str | None = None,
    host: Path | None = None,
    node_only: bool = False,
    deep: bool = False,
    confirm: bool = True,
    fail_on: FailOn = "error",
    ignore: Iterable[str] = (),
    timeout: float = DEFAULT_TIMEOUT,
    cache: bool = True,
    variables: Mapping[str, str] | None = None,
) -> Report:
    """Scan an interpreter or an environment folder; by default, the interpreter that makes this call.

    The arguments mean what the command line's options do, and `variables` replaces os.environ as the job's.
    A broken environment gives a report; ScanError means that there could be no scan.
    """
    job = Job(
        require=_texts(require),
        scripts=tuple(map(os.path.abspath, _texts(scripts))),
        gpus=gpus,
        node_only=node_only,
        deep=deep,
        ignore=_texts(ignore),
        fail_on=fail_on,
    )
    request = Request(
        variables=dict(os.environ) if variables is None else _as_environ(variables),
        working_folder=os.getcwd(),
        python=sys.executable if python is None else os.fspath(python),
        job=job,
        timeout=timeout,
        cache=cache,
        confirm=confirm,
        assume_gpu=assume_gpu,
        assume_driver=assume_driver,
    )
    with kept_tables(request.variables, cache and not node_only):
        if python is None and variables is None and "ipykernel.kernelapp" in sys.modules:
            from envscan.sources.jupyter import running

            request = running.as_it_is(request)
        report = report_on(validated(request, host))
    from envscan.output.display import DisplayedReport

    return DisplayedReport(report.findings, report.unchecked, snapshot_of(report))


def kept_tables(variables: Mapping[str, str], enabled: bool) -> AbstractContextManager[None]:
    from envscan.sources import tables
    from envscan.system.cache import Cache
    from envscan.system.cache_folder import private_folder

    return tables.kept_in(Cache(private_folder(variables) if enabled else None, knowledge.roots()), "tables")


def report_on(request: Request) -> Report:
    """Scan a live environment."""
    from envscan.api.past import with_its_past
    from envscan.engine.examine import examine

    return _with_fixes(with_its_past(examine(request), request))


def assess(snapshot: Snapshot) -> Report:
    """Judge a snapshot from elsewhere: a saved report, or pasted text."""
    from envscan.engine.judge import judge

    first = snapshot._replace(other_scans=())
    scans = [each._replace(job=_as_strict(each.job, first.job)) for each in snapshot.other_scans]
    return joined([_with_fixes(judge(each)) for each in (first, *scans)])


def _as_strict(job: Job, model: Job) -> Job:
    return job._replace(ignore=model.ignore, fail_on=model.fail_on)


def _with_fixes(judgement: Judgement) -> Report:
    snapshot, faults, unchecked, snapshot_has_no_secret = judgement
    fixes = [Fix(note=fault.advice) for fault in faults]
    has_lead = snapshot.earlier or snapshot.preview
    if has_lead or any(fault.steps or (fault.trial and fault.severity != "info") for fault in faults):
        from envscan.repair import advise

        try:
            fixes = advise(snapshot, faults)
        except Exception as error:  # the findings are worth having without their commands
            unchecked = (
                *unchecked,
                Unchecked("how to fix the findings", f"the planner {failure_text(error)}"),
            )
    fixes = [fix._replace(commands=fix.commands or f.commands) for f, fix in zip(faults, fixes, strict=True)]
    findings = [
        Finding(f.id, f.severity, f.owner, f.packages, f.summary, f.evidence, fix, f.confirmation, f.waived)
        for f, fix in zip(faults, fixes, strict=True)
    ]
    # Only now, so that no verdict can change: an older report holds secrets, and so may a folder's name.
    known = known_secrets(snapshot.variables)
    snapshot = snapshot if snapshot_has_no_secret else scrubbed(snapshot, known)
    return Report(*scrubbed((findings, unchecked), known), snapshot)


def validated(request: Request, host: Path | None) -> Request:
    """The request, for the machine of the report `host` if there is one. A ScanError names what is wrong."""
    job = request.job
    check_job(job, request.timeout)
    assumes = request.assume_gpu is not None or request.assume_driver is not None
    if host is not None and assumes:
        raise ScanError(
            "--host describes the whole machine, so it cannot go with --assume-gpu or --assume-driver"
        )
    if assumes:
        from envscan.knowledge.gpus import parse_assumptions

        parse_assumptions(request.assume_gpu, request.assume_driver)
    if job.node_only and (assumes or host is not None or job.deep):
        raise ScanError(
            "--node-only judges this machine alone, so it cannot go with --deep, --host or --assume-*"
        )
    if job.deep and not request.confirm:
        raise ScanError("--deep imports from the target, which --no-confirm forbids")
    if any(map(os.path.isdir, job.scripts)):
        from envscan.sources.python import script_folders

        request = script_folders.expanded(request)
    if host is None:
        return request
    from envscan.sources import saved

    return request._replace(host=saved.load(os.fspath(host)).machine._replace(assumed=True))


def check_job(job: Job, timeout: float = DEFAULT_TIMEOUT) -> None:
    """Raises ScanError for what would be wrong in any request."""
    if not (timeout > 0 and math.isfinite(timeout)):
        raise ScanError(f"the timeout must be a positive number of seconds, not {timeout}")
    if job.gpus < 0:
        raise ScanError(f"the number of GPUs cannot be {job.gpus}")
    if job.fail_on not in FAIL_ON:
        raise ScanError(f"fail-on must be error, warning or never, not {job.fail_on!r}")
    for module in job.require:
        if not all(part.isidentifier() for part in module.split(".")):
            raise ScanError(
                f"{module!r} is not a module name", "give what you import, such as sklearn or torch.nn"
            )
    for script in job.scripts:
        if not ((os.path.isfile(script) or os.path.isdir(script)) and os.access(script, os.R_OK)):
            raise ScanError(f"cannot read the script {script}")
    for waiver in job.ignore:
        from envscan.engine import catalogue

        catalogue.describe(waiver.partition(":")[0])


def _as_environ(variables: Mapping[str, str]) -> dict[str, str]:
    """On Windows, Path is PATH."""
    return {name.upper() if os.name == "nt" else name: value for name, value in variables.items()}


def _texts(values: Iterable[Path]) -> tuple[str, ...]:
    # A lone string would otherwise be taken letter by letter.
    items = [values] if isinstance(values, (str, os.PathLike)) else values
    return tuple(os.fspath(item) for item in items)
