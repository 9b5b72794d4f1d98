"""The scan that stands before a job's command."""

from collections.abc import Collection, Mapping, Sequence

from envscan.model.errors import ScanError
from envscan.model.facts.job import Job
from envscan.model.request import Request
from envscan.sources.job.command import Target, target_of
from envscan.sources.job.grants import granted_gpus
from envscan.sources.python.target import find, users_program


def program_called(name: str, variables: Mapping[str, str]) -> str | None:
    return Target(variables, "").locate(name)


def open_named(request: Request, given: Collection[str]) -> None:
    """Raises ScanError if the interpreter or the report that the user named is not there."""
    if "python" in given and request.python is not None and not request.job.node_only:
        find(request.python, request.variables)
    if request.host is not None:
        from envscan.sources import saved

        saved.load(request.host)


def for_command(request: Request, command: Sequence[str], given: Collection[str]) -> Request:
    """With the command's interpreter, variables and scope. What the user has `given` stays."""
    target = target_of(command, request.variables, request.working_folder)
    job = request.job
    if "gpus" not in given and not (request.assume_gpu or request.host):
        job = job._replace(gpus=granted_gpus(target.variables))
    python = ("python" in given and request.python) or target.python or request.python
    if command and not job.node_only:
        if target.is_known and "script" not in given:  # the command's own program replaces the file's
            job = job._replace(scripts=())
        if target.without_site:
            raise ScanError("with -S, Python finds no installed package until the job sets its own path")
        if python or job.has_scope or any(users_program(n, target.variables) for n in ("python", "python3")):
            job = _with_scope(job, target)
        else:  # a node without Python has no torch to be at fault
            job = job._replace(node_only=True)
    return request._replace(
        variables=target.variables, working_folder=target.working_folder, python=python, job=job
    )


def _with_scope(job: Job, target: Target) -> Job:
    # The command's script goes first: its folder is where the required modules are looked for too.
    return job._replace(
        require=tuple(dict.fromkeys((*target.require, *job.require))),
        scripts=tuple(dict.fromkeys((*target.scripts, *job.scripts))),
        if_installed=target.if_installed,
        module=target.module,
        statements=target.statements,
        application=target.application,
        python_flags=target.python_flags,
    )
