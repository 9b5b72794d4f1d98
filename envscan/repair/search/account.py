"""What a search came to, as a plan or in words."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from envscan.formats import import_errors
from envscan.knowledge import owners
from envscan.model.faults import Fault
from envscan.model.request import Request
from envscan.model.versions import compare, series
from envscan.model.wording import listed
from envscan.repair import wording
from envscan.repair.choosing.torch_choice import first_usable, why_unusable
from envscan.repair.draft import Draft
from envscan.repair.family import is_torch_or_partner
from envscan.repair.index import UnreachableError
from envscan.repair.plan import ImpossibleError, Plan, Positions
from envscan.repair.search.bench import Bench
from envscan.repair.search.moves import Try
from envscan.repair.search.walk import Walk
from envscan.system import children

_MOST_REFUSALS = 3
_SECONDS_FOR_GIT = _SECONDS_TO_ASK = 10.0


def date_of_the_code(request: Request) -> str:
    """That of the last commit, where the job lies in a repository."""
    folder = os.path.dirname(request.job.scripts[0]) if request.job.scripts else request.working_folder
    command = ("git", "log", "-1", "--no-show-signature", "--date=short", "--format=%cd")
    try:
        ended = children.Child(command, request.variables, folder).wait(time.monotonic() + _SECONDS_FOR_GIT)
    except OSError:
        return ""
    return ended.output[-10:] if ended.status == 0 else ""


def pinned_exactly(draft: Draft) -> Draft:
    """Conda and a project's tool resolve for themselves, and must come to what was proved."""
    for name, change in draft.changes.items():
        if change.kind == "install" and change.version and not change.specifier.startswith("==="):
            draft.amend(name, specifier=f"=={change.version}", basis="" if change.incidental else "verified")
        for position in change.faults:
            if why := draft.faults[position].summary:
                draft.amend(name, why=why if name in draft.faults[position].steps[0] else change.why)
    return draft


def attributed(plan: Plan, faults: Sequence[Fault], mended: Positions) -> Plan:
    """A search's moves stood in for faults; the user is told of the real ones."""
    return plan._replace(
        faults=tuple(faults),
        stages=tuple(each._replace(faults=mended) for each in plan.stages),
        changes=tuple(each._replace(faults=mended) for each in plan.changes),
        notes=tuple(each._replace(faults=mended) for each in plan.notes),
        left=tuple(each._replace(faults=mended) for each in plan.left),
    )


def why_not(walk: Walk, bench: Bench, start: Try, date: str) -> Iterator[str]:
    """Where nothing passes: how far it came, what is left, and what would have to change."""
    if walk.ran_out:
        yield f"The time ran out (see --budget). Not tried yet: {'; '.join(walk.untried) or 'nothing'}."
    elif bench.account or bench.refusals:
        allowed = " within the project's pins" if bench.met_a_pin else ""
        yield f"No set of versions that was tried{allowed} makes it pass."
    else:
        yield "Nothing in the failure points at a package or a variable that envscan could change."
    last = walk.furthest or start
    assert last.setback
    if walk.furthest:
        yield f"It comes further with {changes_of(last)}, and then fails with {last.setback.raised.error}"
    missing = import_errors.parse(last.setback.raised.error)
    top = missing.module.partition(".")[0] if missing and missing.kind == "module" else ""
    if top and not owners.providers(top) and top not in (*last.stack.providers(), *sys.stdlib_module_names):
        yield f"If a package provides {top}, list it in requirements.txt: envscan does not guess names."
    yield from (
        f"Could not be tried: {each}" for each in list(dict.fromkeys(bench.refusals))[:_MOST_REFUSALS]
    )
    if date and not walk.ran_out:
        yield from _torch_of_its_day(bench, last, date)
    if date and (bench.account or not walk.ran_out):
        yield from _python_of_its_day(bench, last, walk.suspects.get(last.setback.signature, ()), date)


def _python_of_its_day(bench: Bench, last: Try, suspects: Sequence[str], date: str) -> list[str]:
    """No try can change the Python. It is worth a few questions to the index, even past the budget."""
    python, told = series(bench.start.interpreter.version), []
    bench.index.deadline = max(bench.deadline, time.monotonic() + _SECONDS_TO_ASK)
    with suppress(UnreachableError):
        for name in (each for each in suspects if not is_torch_or_partner(each)):
            pin = last.stack.project.pin(name)
            if found := bench.catalog.for_an_older_python(name, pin.specifier if pin else "", date, python):
                told.append(
                    f"On {date}, the date of the code, {name} was {found[0]}, which has no wheel for Python"
                    f" {python}. Make the environment with Python {found[1]} and run this again, or port the"
                    f" code{_where(last)}."
                )
                break
    bench.index.deadline = bench.deadline
    return told


def _where(failed: Try) -> str:
    calls = failed.setback.raised.calls if failed.setback else ()
    own = [call for call in calls if "-packages" not in call.file and call.line]
    return f", starting at {own[-1].file}:{own[-1].line}" if own else ""


def changes_of(tried: Try) -> str:
    lines = (wording.line(each._replace(why="", basis="")) for each in tried.draft.changes.values())
    return listed([each.removesuffix(", new") for each in lines], 6)


def _torch_of_its_day(bench: Bench, last: Try, date: str) -> Iterator[str]:
    if "torch" not in last.stack.installed() and not last.draft.snapshot.project.pin("torch"):
        return
    version = bench.catalog.on_any_python("torch", date)
    if version and (reason := why_unusable(bench.start, version)):
        try:
            first = first_usable(bench.start, version)
        except ImpossibleError:
            first = version
        port = f"port the code to torch {first}{_where(last)}, or " if compare(first, version) > 0 else ""
        yield (
            f"No set of versions as of {date} runs here: torch was then {version}, and {reason}"
            f" Either {port}use a Python and a GPU that torch {version} supports."
        )
