"""Imports that will fail."""

from envscan.model.facts.imports import BrokenImport, DeadEditable, Imports, Shadow
from envscan.model.facts.trials import Trial, TrialResult
from tests.rules.pairs import Pair, stack
from tests.support.snapshots import SITE, dist


def imports(*trials, **fields):
    return stack(dist("app"), dist("lib"), imports=Imports(**fields), trials=trials)


def predicted(failure, module, error, importer="app", **fields):
    """Reading predicts a failure; the fact that varies is the outcome of its trial."""
    trial = Trial(importer or module)
    broken = BrokenImport(failure, module, importer=importer, stops=(trial.module,), trial=trial, **fields)
    return lambda outcome: imports(
        TrialResult(trial, outcome, error if outcome == "failed" else ""), broken=(broken,)
    )


def refutable(culprit, *arguments, **fields):
    return Pair("error", culprit, predicted(*arguments, **fields), "failed", "passed")


def shadowing(shadows):
    return imports(shadows=shadows)


SHADOW = Shadow(
    "lib", "/project/lib.py", "working folder", f"{SITE}/lib/__init__.py", "lib", breaks="app needs lib.core"
)


PAIRS = {
    "module-missing": refutable("yaml", "module", "yaml", "No module named 'yaml'"),
    "required-module-missing": refutable(
        "yaml", "module", "yaml", "No module named 'yaml'", importer="", need="required"
    ),
    "imported-name-missing": refutable(
        "app", "name", "lib", "cannot import name 'old' from 'lib'", name="old", provider="lib"
    ),
    "package-incomplete": refutable(
        "app", "module", "app.core", "No module named 'app.core'", provider="app"
    ),
    "standard-module-missing": refutable(
        "app",
        "standard library",
        "tkinter",
        "No module named '_tkinter'",
        name="_tkinter",
        detail="not built",
    ),
    "extension-for-another-python": refutable(
        "lib", "other python", "lib._C", "No module named 'lib._C'", provider="lib", detail="cpython-39"
    ),
    "source-unloadable": refutable(
        "lib", "unreadable", "lib", "Permission denied", provider="lib", found=f"{SITE}/lib.py"
    ),
    "editable-install-dead": Pair(
        "error",
        "app",
        lambda dead: imports(dead_editables=dead),
        (DeadEditable("app", "/gone", ("app",)),),
        (),
    ),
    "project-file-shadows-module": Pair("error", "lib", shadowing, (SHADOW,), ()),
}
