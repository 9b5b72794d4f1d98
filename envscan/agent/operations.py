"""Runs the everyday operations that a job reaches, each in a fork and a folder of its own."""

import functools
import os
import re
import tempfile

from envscan.agent import forks
from envscan.agent.attempts import Attempts, Failed
from envscan.agent.rehearsal.attributes import by_a_shim
from envscan.agent.rehearsal.state import Call, matches
from envscan.agent.rehearsal.tracking import Tracking

MYPY = False
if MYPY:
    from typing import Any

_SECONDS = 30
_MOST_MODELS = 4


class Done:
    def __init__(self, failures: "list[dict[str, Any]]") -> None:
        self.failures = failures  # the rehearsal's too
        self.passed: "set[str]" = set()
        self.read: "list[dict[str, list[str]]]" = []

    def fail(self, failure: "dict[str, Any]") -> None:
        name = failure.get("name")
        if failure["sure"] and name:  # what reading took for a risk is now settled
            self.failures = [each for each in self.failures if each["sure"] or each.get("name") != name]
        self.failures.append(failure)


def run(attempts: Attempts, job: Tracking, all_uses: bool) -> Done:
    done = Done(list(job.failures))
    due: "list[tuple[dict[str, Any], ...]]" = []  # each use, the names in its code, and its place in the job
    for use in filter(functools.partial(_applies, job), attempts.order["uses"]):
        calls = _calls_for(job, use)
        for call in calls:
            if use["only_the_call"] and job.stand_ins.has_passed(call.site, call.names):
                done.passed.add("%(module)s: %(title)s" % use)
            else:
                step = {"site": call.site, "sure": call.sure or use["essential"], "survives": call.survives}
                due.append((use, {"given": call.given, "held": call.held, "folder": call.folder}, step))
        if (use["essential"] or all_uses) and not (calls or use["slow"] or use["of_a_model"]):
            due.append((use, {"given": [], "held": []}, {"sure": use["essential"]}))
    works = [(functools.partial(_perform, attempts, use["code"], names), _SECONDS) for use, names, _ in due]
    for position, answer in forks.answers(works, attempts.order["width"]):
        use, _, step = due[position]
        done.read += answer.pop("read", [])
        if answer.get("passed"):
            done.passed.add("%(module)s: %(title)s" % use)
        elif answer and set(step.get("survives", ())).isdisjoint(answer.get("raised", ())):
            done.fail(dict(answer, kind="use", subject=use["module"], doing=use["title"], **step))
    return done


def _applies(job: Tracking, use: "dict[str, Any]") -> bool:
    if use["module"] not in job.packages() or not all(map(job.is_installed, use["with"])):
        return False
    if any(matches(call.names, use["unless"]) for call in job.calls):
        return False
    if any(word in text for word in use["unless_spelled"] for text in job.own_texts):
        return False
    told = [" ".join([*call.names, call.text]) for call in job.calls] if use["after"] else []
    return all(any(re.search(sign, each) for each in told) for sign in use["after"])


def _calls_for(job: Tracking, use: "dict[str, Any]") -> "list[Call]":
    """The surest one that does the same; or one for each model on the disk."""
    found: "dict[Any, Call]" = {}
    for call in sorted(job.calls, key=lambda call: not call.sure):
        is_meant = matches(call.names, use["calls"]) and re.search(use["when"], call.text)
        if is_meant and (call.sure or not use["slow"]):
            if not use["of_a_model"]:
                return [call]
            if call.folder:
                found.setdefault((call.folder, *call.given), call)
    return list(found.values())[:_MOST_MODELS]


def _perform(attempts: Attempts, code: str, names: "dict[str, Any]") -> "dict[str, Any]":
    """Empty where the operation itself does not suit this release."""
    os.chdir(tempfile.mkdtemp(dir=attempts.order["scratch"]))  # others run beside it, and write files too
    try:
        attempts.run_code(code, **names)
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
        is_refused = failed.facts.get("lacks") in ("keyword", "arguments") and not names.get("folder")
        is_own_call = is_refused and all(
            frame["module"].partition(".")[0] == failed.facts["holder"].partition(".")[0]
            for frame in failed.facts["frames"]
        )
        excuse = failed.excuse or attempts.by_nature(failed.facts) or by_a_shim(failed.error)
        facts = dict(failed.facts, excuse=excuse)
        facts = facts if is_the_packages and not (is_own_name or is_own_call) else {}
        return dict(facts, read=[attempts.read(True)])
    return {"passed": True, "read": [attempts.read()]}
