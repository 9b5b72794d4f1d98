"""Runs one real step, such as an import, and tells a failure from what only a proof would meet."""

import os
import re
import sys

from envscan.agent import failures
from envscan.agent.guard import ProjectGuard
from envscan.agent.watch import Watch

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any

_SHORTEST_TELLING_VALUE = 4
_ENVSCAN = sys.modules["envscan"]  # start.py takes it out of there before the first task


class Failed(Exception):
    """A step raised `error`. With an `excuse`, that says nothing about the job."""

    def __init__(self, error: BaseException, facts: "dict[str, Any]", excuse: str = "") -> None:
        super().__init__()
        self.error, self.facts, self.excuse = error, facts, excuse


class Attempts:
    def __init__(self, order: "dict[str, Any]", say: "Callable[..., None]") -> None:
        self.order, self.say = order, say
        self.guard, self.watch = ProjectGuard(order), Watch(order)
        self.task = -1  # which the announcements are about
        self._given = dict(os.environ)
        self.guard.loaded.update(filter(None, map(_file_of, list(sys.modules.values()))))
        self.guard.watch()
        self.watch.start(open=self.guard.opening, compile=self.guard.compiling, exec=self.guard.executing)

    def announce(self, **step: "Any") -> None:
        """So that the parent can show it, and can name it if this process dies."""
        self.say(task=self.task, step=step)

    def run(self, action: "Callable[..., Any]", *arguments: "Any") -> "Any":
        """Raises Failed."""
        del self.watch.refusals[:]
        self.guard.begin_step()
        try:
            return action(*arguments)
        except BaseException as error:
            path = (
                str(error.filename) if isinstance(error, PermissionError) and not self.watch.refusals else ""
            )
            if failures.is_passing(error) or (os.path.isfile(path) and os.access(path, os.R_OK)):
                self.watch.mishap = failures.text_of(error)
            refusals, own_file = list(self.watch.refusals), self.guard.refused
            excuse = "it would run your own file " + own_file if own_file else ""
            facts = dict(failures.describe(error), variables=self._variables_in(error))
            raise Failed(error, facts, excuse or failures.excuse(error, refusals)) from None

    def run_code(self, code: str, **names: "Any") -> None:
        self.run(exec, code, dict(names, __name__="trial"))

    def load_late(self, name: str) -> "Any":
        """A module of the agent's that most proofs can do without. Only for a fork that ends soon."""
        waiting, path, project = [_ENVSCAN], sys.path[:], self.guard.project
        while waiting:
            module = waiting.pop()
            sys.modules[module.__name__] = module
            inner = vars(module).values() if hasattr(module, "__path__") else ()
            waiting += [
                each for each in inner if type(each) is type(sys) and each.__name__.startswith("envscan.")
            ]
        library = os.path.dirname(os.__file__)
        sys.path[:] = [each for each in path if each.startswith(library) and "-packages" not in each]
        self.guard.project = ()
        try:
            return __import__("envscan.agent." + name, fromlist=["_"])
        finally:
            sys.path[:], self.guard.project = path, project

    def by_nature(self, facts: "dict[str, Any]") -> str:
        """What a proof lacks and the job may have; empty if the failure is not for want of that."""
        last = " ".join(each["place"] + " " + each["code"] for each in facts.get("frames", [])[-1:])
        error = re.sub(r"\b%s\b" % re.escape(facts.get("name", "")), "", facts["error"])  # as NVMLError
        is_plain = facts.get("lacks") or failures.is_mismatch(error)
        for what, signs in self.order["tables"]["by_nature"].items():
            is_hinted = re.search(signs["hint"], error + "\n" + last) and not is_plain
            if re.search(signs["sure"], error) or (is_hinted and not re.search(signs["unless"], error)):
                return "it needs %s" % what
        return ""

    def read(self, has_failed: bool = False) -> "dict[str, list[str]]":
        return self.watch.take(self.guard.loaded, has_failed)

    def _variables_in(self, error: BaseException) -> "list[str]":
        """The job's variables that were read, and whose value the error quotes."""
        text = " ".join(map(failures.text_of, failures.chain(error)))
        lines = " ".join(each["code"] for each in failures.describe(error)["frames"])
        found = []
        for name in sorted(
            self.watch.variables.intersection(self._given).difference(self.order["our_variables"])
        ):
            value = self._given[name]
            # The package may quote a part of it: "module://matplotlib_inline.backend_inline".
            word = value.rpartition("://")[2].partition(".")[0]
            is_quoted = any("'%s'" % each in text for each in (value, word) if each)
            if is_quoted and (len(word) >= _SHORTEST_TELLING_VALUE or name in lines + text):
                found.append(name)
        return found


def _file_of(module: "Any") -> "str | None":
    file = getattr(module, "__file__", None)
    return file if isinstance(file, str) else None
