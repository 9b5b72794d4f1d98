"""A job's file, judged where it will run: one scan for each Python that it starts, and one report."""

import os
import time
from collections.abc import Collection, Sequence

from envscan import __version__
from envscan.api import assess, report_on
from envscan.formats.text import opened
from envscan.model.errors import ScanError
from envscan.model.facts import Unchecked
from envscan.model.facts.job import Job
from envscan.model.facts.job_file import JobFile
from envscan.model.facts.machine import Machine
from envscan.model.facts.snapshot import Snapshot
from envscan.model.joining import joined
from envscan.model.report import Report
from envscan.model.request import Request
from envscan.model.wording import timestamp
from envscan.sources.job import site
from envscan.sources.job.command import Outline, Setting, read_script
from envscan.sources.job.grants import granted_gpus
from envscan.sources.job.launch import Launch
from envscan.sources.job.shell.paths import LARGEST_SCRIPT
from envscan.sources.job.site import Node, Site
from envscan.sources.machine import amd, host
from envscan.system.cache_folder import private_folder

MOST_SCANS = 30


def report_on_file(path: str, arguments: Sequence[str], request: Request, given: Collection[str]) -> Report:
    """`given` names the options that the user chose, which win over what the file says."""
    from envscan.api import notebook  # late: `run` has no use for it

    if notebook.is_notebook(path):
        return notebook.report_on_notebook(path, request, "python" in given or "kernel" in given)
    if "kernel" in given:
        raise ScanError(f"--kernel is for a notebook, which {path} is not")
    if request.job.node_only:
        raise ScanError("--node-only judges no job", "use `envscan --node-only`")
    _refuse_unless_script(path)
    described = site.load(request.variables)
    outline = read_script(path, arguments, setting_of(request, described))
    if not (outline.launches or any(item.needed for item in outline.unchecked)):
        why = f"it ends at {outline.exit.label} before any" if outline.exit else "none was found in it"
        nothing = Unchecked(f"any Python command of {path}", why, needed=True)
        outline = outline._replace(unchecked=(nothing, *outline.unchecked))
    return report_on_outline(request._replace(job_file=JobFile(path)), outline, described, given)


def setting_of(request: Request, described: Site) -> Setting:
    return Setting(request.variables, request.working_folder, request.timeout, described.node_local)


def report_on_outline(request: Request, outline: Outline, described: Site, given: Collection[str]) -> Report:
    requests = [
        each for launch in outline.launches for each in requests_for(request, launch, described, given)
    ]
    unchecked = list(outline.unchecked)
    if _is_stopped(outline, request.job):  # what follows a fault is no second finding
        unchecked = [item._replace(needed=False) for item in unchecked]
    for each in requests[MOST_SCANS:]:
        why = f"a job gets at most {MOST_SCANS} scans"
        unchecked += [Unchecked(place.label, why, needed=True) for place in each.job_file.places]
    first, *others = requests[:MOST_SCANS] or [request]
    first = first._replace(
        job_file=first.job_file._replace(obstacles=outline.obstacles),
        unchecked=(*unchecked, *first.unchecked),
    )
    return report_on_all([first, *others]) if requests else without_scan(first)


def requests_for(request: Request, launch: Launch, described: Site, given: Collection[str]) -> list[Request]:
    """One for each kind of node that it may land on."""
    job = request.job
    if launch.is_known and "script" not in given:  # the command's own program replaces the settings'
        job = job._replace(scripts=())
    # The job's variables must not move envscan's own cache.
    cache = private_folder(request.variables) if request.cache else None
    request = request._replace(
        variables={**launch.variables, "ENVSCAN_CACHE_DIR": cache or ""},
        cache=cache is not None,
        working_folder=launch.working_folder,
        python=("python" in given and request.python) or launch.python or request.python,
        job=_with_scope(job, launch),
        job_file=JobFile(request.job_file.path, launch.places, launch.origins, doubt=launch.doubt),
    )
    is_assumed = request.assume_gpu or request.host
    if launch.node is None or is_assumed:
        needed = launch.node.gpus if launch.node else 0
        return [_needing(request, needed if is_assumed else granted_gpus(launch.variables), given)]
    wanted = launch.node._replace(gpus=job.gpus) if "gpus" in given else launch.node
    return [
        _on(node, request) for node in dict.fromkeys(site.nodes(wanted, described, request.assume_driver))
    ]


def _needing(request: Request, gpus: int, given: Collection[str]) -> Request:
    return request if "gpus" in given else request._replace(job=request.job._replace(gpus=gpus))


def _on(node: Node, request: Request) -> Request:
    machine = node.machine
    machine = machine._replace(amd=amd.overridden(machine.amd, request.variables))
    if not machine.host.platform:  # but for its GPUs, a node is taken to be like this one
        machine = machine._replace(host=host.describe(request.variables))
    return request._replace(host=machine, job=request.job._replace(gpus=node.gpus), unchecked=node.unchecked)


def _with_scope(job: Job, launch: Launch) -> Job:
    # The command's script goes first: its folder is where the required modules are looked for too.
    return job._replace(
        require=tuple(dict.fromkeys((*launch.require, *job.require))),
        scripts=tuple(dict.fromkeys((*launch.scripts, *job.scripts))),
        if_installed=launch.if_installed,
        module=launch.module,
        statements=launch.statements,
        application=launch.application,
        python_flags=launch.python_flags,
        arguments=launch.arguments,
    )


def _is_stopped(outline: Outline, job: Job) -> bool:
    may_pass = job.fail_on == "never" or any(waiver.startswith("job-") for waiver in job.ignore)
    return not may_pass and any(not each.doubt for each in outline.obstacles)


def _refuse_unless_script(path: str) -> None:
    if not os.path.isfile(path):
        raise ScanError(
            f"cannot read {path}: it {'is not a file' if os.path.exists(path) else 'does not exist'}"
        )
    with opened(path) as file:
        start = file.read(2)
    if os.path.getsize(path) > LARGEST_SCRIPT:
        raise ScanError(f"{path} is larger than {LARGEST_SCRIPT >> 20} MiB, too large for a job's script")
    if path.endswith(".py") and start != b"#!":
        raise ScanError(f"{path} is a Python script", "give the shell script that starts it, or use --script")


def report_on_all(requests: Sequence[Request]) -> Report:
    """The scans share the first one's deadline."""
    deadline = time.monotonic() + requests[0].timeout
    return joined([_report_by(deadline, request) for request in requests])


def without_scan(request: Request) -> Report:
    """What the job's file shows by itself, where there is no Python to scan."""
    job = request.job._replace(node_only=True, deep=False, gpus=0)
    facts = Snapshot(__version__, job, request.working_folder, machine=Machine(assumed=True, counted=False))
    return assess(facts._replace(time=timestamp(), job_file=request.job_file, unchecked=request.unchecked))


def _report_by(deadline: float, request: Request) -> Report:
    why = "the scan ran out of time (see --timeout)"
    if (left := deadline - time.monotonic()) > 0:
        try:
            return report_on(request._replace(timeout=left))
        except ScanError as error:  # one interpreter must not cost the others their findings
            why = str(error)
    what = next((place.label for place in request.job_file.places), "the job")
    return without_scan(request._replace(unchecked=(*request.unchecked, Unchecked(what, why, needed=True))))
