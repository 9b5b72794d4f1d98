"""Import the order's `base` once, then do each of its `tasks` in a fork: a trial, or the proof of a job.

Every task is answered with its result and with what it read. sources/proofs/ writes the order.
"""

import functools
import gc
import os
import re
import sys
import tempfile

from envscan.agent import bytecode, forks
from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal import rehearse
from envscan.agent.rehearsal.attributes import by_a_shim
from envscan.agent.rehearsal.members import is_standard
from envscan.agent.rehearsal.state import matches

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any

_SECONDS_FOR_A_USE = 30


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
    failures, read = job.failures, [attempts.read(bool(job.failures))]
    read += map(_without_relative_paths, job.stand_ins.read)
    loaded = sorted(name for name in list(sys.modules) if "." not in name and not is_standard(name))
    attempts.announce(kind="use", subject="")
    uses = [
        each
        for each in map(functools.partial(_reached, job, task.get("all_uses", False)), attempts.order["uses"])
        if each
    ]
    passed = ["%(module)s: %(title)s" % use for use, _ in uses if use.get("is_done")]
    uses = [(use, step) for use, step in uses if not use.get("is_done")]
    works = [(functools.partial(_use, attempts, use), _SECONDS_FOR_A_USE) for use, _ in uses]
    for position, answer in forks.answers(works, attempts.order["width"]):
        use, step = uses[position]
        read += map(_without_relative_paths, answer.pop("read", []))
        if answer.get("passed"):
            passed.append("%(module)s: %(title)s" % use)
        elif answer and set(step.get("survives", ())).isdisjoint(answer.get("raised", ())):
            if step["sure"] and answer.get("name"):  # what reading took for a risk is now settled
                failures = [each for each in failures if each["sure"] or each.get("name") != answer["name"]]
            failures.append(dict(answer, kind="use", subject=use["module"], doing=use["title"], **step))
    return {
        "imported": job.imported,
        "loaded": loaded,
        "calls": job.checked_calls,
        "uses": sorted(passed),
        "failures": failures,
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


def _reached(
    job: "Any", all_uses: bool, use: "dict[str, Any]"
) -> "tuple[dict[str, Any], dict[str, Any]] | None":
    """The use with its place in the job, if it is to be run."""
    if use["module"] not in job.packages() or not all(map(job.is_installed, use["with"])):
        return None
    if any(matches(call.names, use["unless"]) for call in job.calls):
        return None
    if any(word in text for word in use["unless_spelled"] for text in job.own_texts):
        return None
    told = [" ".join(call.names + [call.text]) for call in job.calls] if use["after"] else []
    if not all(any(re.search(sign, each) for each in told) for sign in use["after"]):
        return None
    for call in sorted(job.calls, key=lambda call: not call.sure):
        is_meant = matches(call.names, use["calls"]) and re.search(use["when"], call.text)
        if is_meant and (call.sure or not use["slow"]):
            is_done = use["only_the_call"] and job.stand_ins.has_passed(call.site, call.names)
            return dict(use, given=call.given, held=call.held, is_done=is_done), {
                "site": call.site,
                "sure": call.sure or use["essential"],
                "survives": call.survives,
            }
    is_wanted = use["essential"] or all_uses
    return (use, {"sure": use["essential"]}) if is_wanted and not use["slow"] else None


def _use(attempts: Attempts, use: "dict[str, Any]") -> "dict[str, Any]":
    """Empty where the operation itself does not suit this release."""
    os.chdir(tempfile.mkdtemp(dir=attempts.order["scratch"]))  # others run beside it, and write files too
    try:
        attempts.run_code(use["code"], given=use.get("given", []), held=use.get("held", []))
    except Failed as failed:
        if attempts.watch.mishap:
            return {"broke": attempts.watch.mishap}
        # Compiled code has no frame. What the operation itself gets wrong is one of Python's plain errors.
        is_compiled = isinstance(failed.error, RuntimeError) or type(failed.error).__module__ != "builtins"
        is_the_packages = is_compiled or any(
            "-packages" in frame["place"] for frame in failed.facts["frames"]
        )
        is_own_name = failed.facts.get("lacks") == "name" and all(
            frame["code"].startswith("raise") for frame in failed.facts["frames"]
        )
        is_own_call = failed.facts.get("lacks") in ("keyword", "arguments") and all(
            frame["module"].partition(".")[0] == failed.facts["holder"].partition(".")[0]
            for frame in failed.facts["frames"]
        )
        excuse = failed.excuse or attempts.by_nature(failed.facts) or by_a_shim(failed.error)
        facts = dict(failed.facts, excuse=excuse)
        facts = facts if is_the_packages and not (is_own_name or is_own_call) else {}
        return dict(facts, read=[attempts.read(True)])
    return {"passed": True, "read": [attempts.read()]}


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
