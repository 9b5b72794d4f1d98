"""Try each suspect in its own throwaway child of the target."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from envscan import knowledge
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.snapshot import Snapshot
from envscan.model.facts.trials import Trial, TrialResult
from envscan.model.redact.secrets import known_secrets, without_secrets
from envscan.sources.proofs.sandbox import Sandbox, sandbox
from envscan.system import children

MOST_AT_ONCE = 4
LONGEST_TRIAL = 60.0
_LONGEST_ERROR = 500


def run_trials(
    snapshot: Snapshot, trials: Sequence[Trial], variables: Mapping[str, str], deadline: float
) -> tuple[TrialResult, ...]:
    python = snapshot.interpreter
    results: dict[Trial, TrialResult] = {}
    reason = "the scan ran out of time (see --timeout)"
    if python is not None:
        try:
            with ExitStack() as stack:
                box = stack.enter_context(sandbox(snapshot, variables))
                stack.callback(children.kill_all)
                _run_all(snapshot, python, trials, box, deadline, results)
        except OSError as error:
            reason = f"no child could be started: {error.strerror or error}"
    return tuple(
        results.get(trial) or TrialResult(trial, "not tried", reason, cut_short=True) for trial in trials
    )


def _run_all(
    snapshot: Snapshot,
    python: Interpreter,
    trials: Sequence[Trial],
    box: Sandbox,
    deadline: float,
    results: dict[Trial, TrialResult],
) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    paths = search_order(snapshot, python)
    waiting = list(enumerate(trials))
    longest = max(LONGEST_TRIAL, (deadline - time.monotonic()) / 2)  # one that hangs leaves time for others
    running: dict[Trial, tuple[children.Child, float]] = {}
    while running or (waiting and time.monotonic() < deadline):
        while waiting and len(running) < min(cores, MOST_AT_ONCE) and time.monotonic() < deadline:
            number, trial = waiting.pop(0)
            code = knowledge.entries("operations")[trial.operation]["code"] if trial.operation else ""
            order = os.path.join(box.folder, f"trial-{number}.json")
            with open(order, "w", encoding="ascii") as file:
                json.dump({**trial._asdict(), "code": code, **paths}, file)
            command = [python.executable, "-B", children.agent("trial"), order]
            limit = min(deadline, time.monotonic() + longest)
            running[trial] = children.Child(command, box.variables, box.folder), limit
        for trial, (child, limit) in list(running.items()):
            if child.has_ended() or time.monotonic() >= limit:
                results[trial] = _result(trial, running.pop(trial)[0].wait(limit), box)
        time.sleep(0.01)


def search_order(snapshot: Snapshot, python: Interpreter) -> dict[str, list[str]]:
    """What a child needs in order to import as the job would, without running the user's own files."""
    copies = snapshot.packages.distributions
    holds_packages = {
        copy.location for copy in copies if not copy.editable and copy.metadata.endswith("dist-info")
    }
    job = snapshot.job
    scripts = [os.path.dirname(script) for script in job.scripts]
    first = [entry.path for entry in python.path if entry.origin == "working folder"]
    if (first or job.application) and not job.module:
        first = scripts or first
    first, last = [*snapshot.imports.first_on_path, *first], list(snapshot.imports.last_on_path)
    known = {entry.path for entry in python.path}
    project = [
        *(each for each in (*first, *last) if each not in known),
        *scripts,
        *(copy.editable for copy in copies if copy.editable),
    ]
    installed: list[str] = []
    for entry in python.path:
        users = (
            entry.origin in ("working folder", "editable", "PYTHONPATH") and entry.path not in holds_packages
        )
        (project if users else installed).append(entry.path)
    return {"first_on_path": first, "last_on_path": last, "project": project, "installed": installed}


def _result(trial: Trial, ended: children.Ended, box: Sandbox) -> TrialResult:
    answer = ended.messages[-1] if ended.messages else {}
    if "outcome" in answer:
        error = _one_line(answer.get("error", ""), box).replace(box.folder, "~")
        raised = tuple(answer.get("raised", "").split())
        return TrialResult(trial, answer["outcome"], error, answer.get("raised_in", ""), raised=raised)
    # SIGKILL comes from outside: a memory limit, or an administrator.
    if not answer or ended.status in (None, -9):
        return TrialResult(trial, "not tried", f"the child {ended.describe()}", cut_short=True)
    last_words = _one_line(ended.output.rpartition("\n")[2], box)
    return TrialResult(trial, "failed", f"Python {ended.describe()}{': ' if last_words else ''}{last_words}")


def _one_line(text: str, box: Sandbox) -> str:
    line = " ".join(without_secrets(text, known_secrets(box.variables)).split())  # before a cut can hide one
    return line if len(line) <= _LONGEST_ERROR else f"{line[: _LONGEST_ERROR - 160]} ... {line[-150:]}"
