"""Go through a job as Python would, without running it, and ask the real objects for all that it uses.

The job's own files are parsed, and a package is called only with stand-ins. Their imports of installed
packages are real, and so are the attributes that they read. docs/proofs.md has the rules. The layers, each a
subclass of the one before: state, importing, attributes, following, installed, changes, reflection, options,
plain_calls, inheritance, files, calls, products, stale, expressions, branching, raising, handling,
statements, sketching, tracking.
"""

import sys
from importlib.machinery import PathFinder

from envscan.agent.attempts import Attempts
from envscan.agent.rehearsal.tracking import Tracking
from envscan.agent.rehearsal.values import UNKNOWN, Module

MYPY = False
if MYPY:
    from typing import Any


def rehearse(attempts: Attempts, task: "dict[str, Any]") -> Tracking:
    """The task has one of: `script`, with `cells` if it is a notebook; `module`, for -m; `code`."""
    job = Tracking(attempts)
    job.working_folder = task.get("working_folder", job.working_folder)
    job.command_line = task.get("arguments")
    sys.path[:0] = task.get("first_on_path", [])
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 3000))
    if task.get("cells") is not None:
        scope = job.new_module(task["script"], "__main__", None).scope
        scope.source.text = "\n".join(text for _, text in task["cells"])
        scope.source.has_cells = True
        job.run_text(scope, task["cells"])
    elif task.get("script"):
        job.run_file(task["script"], "__main__")
    if task.get("module"):
        _run_module(job, task["module"])
    present = [name for name in task.get("if_installed", ()) if job.spec_of(name.partition(".")[0])]
    lines = task.get("code", []) + ["import " + name for name in present]
    lines += ["try:\n import %s\nexcept ModuleNotFoundError: pass" % name for name in task.get("cores", ())]
    job.run_text(job.new_module("", "__main__", None).scope, [(0, line) for line in lines])
    job.visit_hooks()
    job.try_stand_ins()
    return job


def _run_module(job: Tracking, name: str) -> None:
    """Its package is imported, and its program gone through, be it the user's or an installed one."""
    scope = job.new_module("", "__main__", None).scope
    package, _, last = name.rpartition(".")
    job.run_text(scope, [(0, "import %s as parent" % package)] if package else [])
    parent = scope.names.get("parent", UNKNOWN)
    folders = parent.folders if isinstance(parent, Module) else getattr(parent.thing, "__path__", None)
    spec = PathFinder.find_spec(last, list(folders or ())) if package else job.spec_of(name)
    if spec and spec.submodule_search_locations is not None:
        _run_module(job, name + ".__main__")
    elif spec and spec.origin and spec.origin.endswith(".py"):
        program = job.new_module(spec.origin, "__main__", None)
        job.run_file(spec.origin, "__main__", program, package)
