"""Proofs and trials: each is recalled if nothing that it read has changed, and else run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envscan import knowledge
from envscan.model import codec
from envscan.model.facts import Unchecked
from envscan.model.facts.proofs import Failure, Proofs
from envscan.model.facts.snapshot import Snapshot
from envscan.model.facts.trials import Trial, TrialResult
from envscan.sources import tables
from envscan.sources.proofs import bytecode, tasks
from envscan.sources.proofs.means import Means
from envscan.sources.proofs.memory import Memory
from envscan.sources.proofs.tasks import Task
from envscan.system.inputs import Inputs

_SECONDS_TO_REPORT = 0.7


def probe(inputs: Inputs, snapshot: Snapshot, means: Means, every_use: bool, _node: int) -> Proofs:
    wanted = list(
        tasks.of_job(inputs, snapshot)
        if snapshot.job.has_scope
        else tasks.of_packages(inputs, snapshot, every_use)
    )
    means = means._replace(deadline=means.deadline - _SECONDS_TO_REPORT)
    with tables.kept_in(means.cache, "the proofs' tables"):
        answers = _answers(wanted, inputs, snapshot, means, of_job=snapshot.job.has_scope)
    failures, unproved = [], []
    for task, answer in zip(wanted, answers, strict=True):
        if "undone" in answer or "died" in answer or answer.get("fleeting"):
            inputs.unsettle()
        if "died" in answer or answer.get("fleeting"):  # it has not said which answers of the replay it took
            inputs.rest_on_all_seen()
        if "undone" in answer:
            unproved.append(_undone(task, answer))
        for path in answer.get("unfollowed", ()):
            unproved.append(
                Unchecked(f"some calls in {path}", "the job is too large to be followed to its end")
            )
        for failure in _failures(answer):
            if failure.get("excuse"):
                what = f"import {failure['subject']}" if failure["kind"] == "import" else failure["subject"]
                what = f"{what} at {failure['doing']}" if failure.get("doing") else what
                unproved.append(Unchecked(what, f"not proved: {failure['excuse']}"))
            else:
                failures.append(codec.decode(Failure, failure))

    def gathered(field: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(each for answer in answers for each in answer.get(field, ())))

    return Proofs(
        state="ran",
        imported=gathered("imported"),
        loaded=gathered("loaded") if snapshot.job.has_scope else (),
        calls=sum(answer.get("calls", 0) for answer in answers),
        spelled=gathered("spelled"),
        uses=gathered("uses"),
        failures=tuple(dict.fromkeys(failures)),
        unproved=tuple(dict.fromkeys(unproved)),
        confined_by=gathered("confined_by"),
    )


def _undone(task: Task, answer: Mapping[str, Any]) -> Unchecked:
    step = answer.get("step") or {}
    stuck = f", at import {step['subject']}" if step.get("subject", "") not in task.title else ""
    return Unchecked(task.title, answer["undone"] + stuck, needed=True)


def _failures(answer: Mapping[str, Any]) -> list[dict[str, Any]]:
    died = [{**answer["step"], "name": "", "error": answer["died"]}] if "died" in answer else []
    return [*answer.get("failures", ()), *died]


def run_trials(snapshot: Snapshot, trials: Sequence[Trial], means: Means) -> tuple[TrialResult, ...]:
    """A plain import that a proof has made is not made again."""
    known = dict(_proved(snapshot.proofs, snapshot.job.has_scope))
    bases, operations = tasks.SharedBases(snapshot), knowledge.entries("operations")
    wanted = {
        trial: Task(
            trial.module,
            {
                "trial": trial._asdict(),
                "code": operations[trial.operation]["code"] if trial.operation else "",
            },
            # A fault of the loader's may show only where its library comes first.
            bases.of(trial.module) if trial.operation or trial.name else "",
            tasks.own_folders(snapshot),
        )
        for trial in trials
        if trial not in known
    }
    inputs = Inputs(means.variables, snapshot.working_folder)
    for trial, answer in zip(wanted, _answers(list(wanted.values()), inputs, snapshot, means), strict=True):
        known[trial] = _result(trial, answer)
    return tuple(known[trial] for trial in trials)


def _proved(proofs: Proofs, has_scope: bool) -> Iterator[tuple[Trial, TrialResult]]:
    for name in (*proofs.loaded, *proofs.imported):
        yield Trial(name), TrialResult(Trial(name), "passed")
    imports = [each for each in proofs.failures if each.kind == "import"]
    for each in imports[:1] if has_scope else imports:  # a later one may only be a consequence
        trial = Trial(each.subject)
        yield trial, TrialResult(trial, "failed", each.error, each.raised_in, raised=each.raised)


def _result(trial: Trial, answer: Mapping[str, Any]) -> TrialResult:
    if "undone" in answer:
        return TrialResult(trial, "not tried", answer["undone"], cut_short=True)
    for each in _failures(answer):
        if each.get("excuse"):
            return TrialResult(trial, "not tried", each["excuse"])
        return TrialResult(
            trial, "failed", each["error"], each.get("raised_in", ""), raised=tuple(each.get("raised", ()))
        )
    return TrialResult(trial, "passed")


def _answers(
    wanted: Sequence[Task], inputs: Inputs, snapshot: Snapshot, means: Means, of_job: bool = False
) -> list[dict[str, Any]]:
    if not (wanted and (python := snapshot.interpreter)):
        return [{"undone": "there is no interpreter"} for _ in wanted]
    memory = Memory(means.cache, inputs, python, snapshot.job.python_flags)
    answers = [memory.recall(task) for task in wanted]
    if memory.rewritten:
        if bytecode.is_whole(memory.rewritten, snapshot, python, means):
            memory.accept_rewritten()
        else:
            answers = [None] * len(wanted)
    if fresh := [at for at, answer in enumerate(answers) if answer is None]:
        from envscan.sources.proofs import pool, replay, sandbox

        try:
            with (
                sandbox.sandbox(snapshot, python, means.variables) as box,
                replay.lent(means.cache, inputs, python, box.folder, of_job),
            ):
                setting = pool.Setting(snapshot, box, memory, means.deadline, means.progress)
                found = pool.run([wanted[at] for at in fresh], setting)
        except OSError as error:
            found = [{"undone": f"no child could be started: {error.strerror or error}"}] * len(fresh)
        for at, answer in zip(fresh, found, strict=True):
            answers[at] = answer
    memory.save()
    return answers
