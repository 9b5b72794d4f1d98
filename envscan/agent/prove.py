"""Import the order's `base` once, then do each of its `tasks` in a fork: a trial, or the proof of a job.

Every task is answered with its result and with what it read. sources/proofs/ writes the order.
"""

import functools
import gc
import os
import sys

from envscan.agent import bytecode, forks, operations
from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import rehearse
from envscan.agent.rehearsal.members import is_standard

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any


def try_suspect(attempts: Attempts, task: "dict[str, Any]") -> "dict[str, Any]":
    trial = task["trial"]
    attempts.announce(kind="import", subject=trial["module"])
    try:
        attempts.run(__import__, trial["module"])
        if trial["name"].isidentifier() and trial["module"].replace(".", "_").isidentifier():
            attempts.run_code("from %(module)s import %(name)s" % trial)
        attempts.run_code(task["code"], module=trial["module"], argument=trial["argument"])
    except Failed as failed:
        return {"failures": [dict(failed.facts, excuse=failed.excuse)], "read": [attempts.read(True)]}
    return {"read": [attempts.read()]}


def prove_job(attempts: Attempts, task: "dict[str, Any]") -> "dict[str, Any]":
    job = rehearse(attempts, task)
    read = [attempts.read(bool(job.failures))]
    read += map(_without_relative_paths, job.stand_ins.read)
    loaded = sorted(name for name in list(sys.modules) if "." not in name and not is_standard(name))
    attempts.announce(kind="use", subject="")
    done = operations.run(attempts, job, task.get("all_uses", False))
    read += map(_without_relative_paths, done.read)
    return {
        "imported": job.imported,
        "loaded": loaded,
        "calls": job.checked_calls,
        "uses": sorted(done.passed),
        "failures": done.failures,
        "spelled": [
            word for word in attempts.order["called_as"] if any(word in text for text in job.own_texts)
        ],
        "unfollowed": job.unfollowed,
        # From another place, the same edit of sys.path may mean another folder.
        "adds_own_folder": any(sys.path.count(each) > 1 for each in task.get("first_on_path", ())),
        "read": read,
    }


def _without_relative_paths(read: "dict[str, list[str]]") -> "dict[str, list[str]]":
    """An operation's are its own, and not the job's."""
    return dict(read, files=list(filter(os.path.isabs, read["files"])))


def _do(attempts: Attempts, task: "dict[str, Any]") -> "dict[str, Any]":
    attempts.task = task["number"]
    answer = (try_suspect if "trial" in task else prove_job)(attempts, task)
    return {"mishap": attempts.watch.mishap} if attempts.watch.mishap else answer


def main(order: "dict[str, Any]", say: "Callable[..., None]") -> None:
    gc.set_threshold(100000)  # an import makes much, and little garbage: this saves a tenth of its time
    attempts = Attempts(order, say)
    if order["shares_bytecode"]:
        bytecode.share_in(order["scratch"])
    try:
        if order["base"]:
            attempts.announce(kind="import", subject=order["base"])
            attempts.run(__import__, order["base"])
    except Failed:
        return  # each task then has to show for itself what this means
    say(confined_by=order["confined_by"], read=attempts.read())
    if hasattr(gc, "freeze"):
        gc.freeze()  # so that the forks go on sharing these pages
    tasks = order["tasks"]
    works = [(functools.partial(_do, attempts, task), order["seconds"]) for task in tasks]
    for position, answer in forks.answers(works, order["width"]):
        say(task=tasks[position]["number"], answer=answer)
