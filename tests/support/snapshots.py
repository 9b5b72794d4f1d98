"""Facts built by hand, for tests of the rules."""

from envscan.model.facts.distributions import Distribution, Packages
from envscan.model.facts.interpreter import Interpreter, PathEntry
from envscan.model.facts.snapshot import Snapshot
from envscan.rules import CHECKS

SITE = "/env/lib/python3.11/site-packages"
USER_SITE = "/home/me/.local/lib/python3.11/site-packages"
PYTHON = Interpreter(
    executable="/env/bin/python",
    version="3.11.7",
    prefix="/env",
    base_prefix="/usr",
    kind="venv",
    libc="glibc 2.36",
    path=(PathEntry("/project", "working folder"), PathEntry(SITE, "environment")),
    site_packages=SITE,
    user_site=USER_SITE,
)


def dist(name, version="1.0", **fields):
    module = name.replace("-", "_")
    defaults = {
        "location": USER_SITE if fields.get("origin") == "user site" else SITE,
        "metadata": f"{module}-{version}.dist-info",
        "installer": "pip",
        "modules": (module,),
        "main_imports": (module,),
    }
    return Distribution(name, version, **(defaults | fields))


def snapshot(*distributions, **sections):
    defaults = {"interpreter": PYTHON, "working_folder": "/project", "packages": Packages(distributions)}
    return Snapshot(**(defaults | sections))


def results(folder, facts):
    """What the checks of envscan/rules/FOLDER say."""
    chosen = (check for check in CHECKS if check.rule.__module__.split(".")[2] == folder)
    return [result for check in chosen for result in check(facts)]
