"""Run the probes, side by side where they do not need each other."""

import os
import time
from functools import reduce

from envscan import __version__
from envscan.cache import Cache, private_folder
from envscan.engine.integrity import united
from envscan.engine.request import Request
from envscan.engine.sections import Runner, Section, preload
from envscan.facts import Unchecked
from envscan.facts.builds import Builds
from envscan.facts.cuda import Cuda
from envscan.facts.distributions import Packages
from envscan.facts.imports import ImportWalk
from envscan.facts.integrity import Integrity
from envscan.facts.machine import Machine
from envscan.facts.native import Native
from envscan.facts.snapshot import Snapshot
from envscan.inputs import Inputs
from envscan.probes import interpreter, management, target, variables

# A hanging driver must leave time for the verdict, and for the trials.
_DRIVER_SHARE_OF_TIME = 0.6


def collect(request: Request, deadline: float | None = None) -> Snapshot:
    """Everything that can be known without importing from the target."""
    keep = request.cache and not request.job.node_only
    inputs = Inputs(request.variables, request.working_folder)
    runner = Runner(
        inputs,
        Cache(private_folder(request.variables) if keep else None),
        time.monotonic() + request.timeout if deadline is None else deadline,
    )
    try:
        machine = _start_machine(request, runner)
        snapshot = Snapshot() if request.job.node_only else _environment(request, runner, inputs)
        return snapshot._replace(
            envscan_version=__version__,
            job=request.job,
            variables=variables.allowed(request.variables),
            machine=machine.result(),
            unchecked=tuple(dict.fromkeys(runner.unchecked)),
            failed_probes=tuple(runner.failed),
        )
    finally:
        runner.close()


def _start_machine(request: Request, runner: Runner) -> Section[Machine]:
    if request.host is not None:
        from envscan import saved

        other = saved.load(request.host).machine._replace(assumed=True)
        return runner.live("machine", Machine(), lambda: (other, ()))
    deadline = min(runner.deadline, time.monotonic() + request.timeout * _DRIVER_SHARE_OF_TIME)

    def probe() -> tuple[Machine, tuple[Unchecked, ...]]:
        from envscan.probes import machine

        return machine.probe(
            request.variables, request.job, deadline, request.assume_gpu, request.assume_driver
        )

    return runner.live("machine", Machine(), probe)


def _environment(request: Request, runner: Runner, inputs: Inputs) -> Snapshot:
    executable, project = target.choose(request.python, request.variables, request.working_folder)
    next_needed = request.preload if request.cache else ("envscan.probes.distributions",)
    python = interpreter.probe(
        executable,
        request.variables,
        request.working_folder,
        runner.deadline,
        lambda: preload(*next_needed),
        request.job.python_flags,
    )
    inputs.installation = tuple(
        os.path.join(entry.path, "")
        for entry in python.path
        if entry.origin not in ("working folder", "PYTHONPATH")
    )
    # What start-up printed may differ each time, and would spoil the cache's keys.
    known = Snapshot(working_folder=request.working_folder, interpreter=python._replace(startup_output=""))
    listing = runner.cached("distributions", Packages(listed=False), known)
    listing.meanwhile(
        *(f"envscan.probes.{name}" for name in ("imports", "builds", "integrity", "native", "cuda"))
    )
    known = known._replace(packages=listing.result())

    job = request.job
    scope = job.scope()
    walking = runner.cached("imports", ImportWalk(), known._replace(job=scope))
    building = runner.cached("builds", Builds(), known)
    verifying = [runner.cached("integrity", Integrity(), known, job.deep)]
    managed = management.probe(python, known.packages, request.variables, request.working_folder)
    walking.meanwhile(*request.preload)
    builds, walk = building.result(), walking.result()

    loadable = known._replace(job=scope, builds=builds, imports=walk.imports)
    loading = runner.cached("native", Native(), loadable)
    if not job.deep:
        verifying.append(runner.cached("integrity:probe_sources", Integrity(), known, walk.sources))
    known = loadable._replace(native=loading.result())
    cuda = runner.cached("cuda", Cuda(), known, request.confirm)
    return known._replace(
        interpreter=python,
        management=managed._replace(chosen_by_user=request.python is not None, project=project),
        cuda=cuda.result(),
        integrity=reduce(united, [section.result() for section in verifying]),
    )
