"""Try each suspect in its own throwaway child of the target."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence

from envscan import knowledge
from envscan.model.facts.snapshot import Snapshot
from envscan.model.facts.trials import Trial, TrialResult
from envscan.sources.proofs.sandbox import NO_TIME, Sandbox, sandbox
from envscan.system import children

MOST_AT_ONCE = 4
LONGEST_TRIAL = 60.0


def run_trials(
    snapshot: Snapshot, trials: Sequence[Trial], variables: Mapping[str, str], deadline: float
) -> tuple[TrialResult, ...]:
    results: dict[Trial, TrialResult] = {}
    reason = NO_TIME
    if snapshot.interpreter:
        try:
            with sandbox(snapshot, snapshot.interpreter, variables) as box:
                results.update((result.trial, result) for result in _run_all(list(trials), box, deadline))
        except OSError as error:
            reason = f"no child could be started: {error.strerror or error}"
    return tuple(
        results.get(trial) or TrialResult(trial, "not tried", reason, cut_short=True) for trial in trials
    )


def _run_all(waiting: list[Trial], box: Sandbox, deadline: float) -> Iterator[TrialResult]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    longest = max(LONGEST_TRIAL, (deadline - time.monotonic()) / 2)  # one that hangs leaves time for others
    running: dict[Trial, tuple[children.Child, float]] = {}
    while running or (waiting and time.monotonic() < deadline):
        while waiting and len(running) < min(cores, MOST_AT_ONCE) and time.monotonic() < deadline:
            trial = waiting.pop(0)
            code = knowledge.entries("operations")[trial.operation]["code"] if trial.operation else ""
            limit = min(deadline, time.monotonic() + longest)
            running[trial] = box.start("trial", {**trial._asdict(), "code": code}), limit
        for trial, (child, limit) in list(running.items()):
            if child.has_ended() or time.monotonic() >= limit:
                yield _result(trial, running.pop(trial)[0].wait(limit), box)
        time.sleep(0.01)


def _result(trial: Trial, ended: children.Ended, box: Sandbox) -> TrialResult:
    answer = ended.messages[-1] if ended.messages else {}
    if "outcome" in answer:
        error, raised = box.one_line(answer.get("error", "")), tuple(answer.get("raised", "").split())
        return TrialResult(trial, answer["outcome"], error, answer.get("raised_in", ""), raised=raised)
    # SIGKILL comes from outside: a memory limit, or an administrator.
    if not answer or ended.status in (None, -9):
        return TrialResult(trial, "not tried", f"the child {ended.describe()}", cut_short=True)
    return TrialResult(trial, "failed", box.death(ended, ended.output))
