"""The command takes its own bytecode from the cache, and only while that is safe."""

import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import packaging
import pytest

import envscan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork")

# Its first argument is a folder of packages. At the end it says which it has read, and packaging's version.
COMMAND = """
import sys
sys.path.insert(0, sys.argv.pop(1))
opened = set()
sys.addaudithook(lambda event, arguments: event == "open" and opened.add(str(arguments[0])))
from envscan.__main__ import main
from envscan.system import watchdog
watchdog.status_of = lambda work, seconds: work()
from envscan.system import inputs
inputs.SETTLE_NS = 0
status = main()
import packaging
names = ("/argparse.", "/packaging/", "/envscan/engine/")
print(status, packaging.__version__, *(name for name in names if name in str(opened)))
"""


@pytest.fixture
def run(env):
    site = env.root / "own/site-packages"
    shutil.copytree(Path(packaging.__file__).parent, site / "packaging")
    env.variables["ENVSCAN_CACHE_DIR"] = str(env.root / "cache")

    def run(*words, **options):
        words = ("--no-confirm", "--python", env.python, *words)
        done = env.run(sys.executable, "-c", COMMAND, site, *words, **options)
        return done.stdout.splitlines()[-1].split()

    run.site, run.entry = site, lambda: next((env.root / "cache").glob("*-code-*"))
    assert "/argparse." in run()
    return run


def test_a_second_run_reads_only_what_may_be_edited_in_place(run):
    is_a_checkout = "site-packages" not in envscan.__file__
    assert run() == ["0", packaging.__version__, *["/envscan/engine/"] * is_a_checkout]
    assert "/argparse." in run("--no-cache")


def test_it_serves_a_job_that_ignores_its_childrens_ends(env, run):
    ignoring = partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    assert "/argparse." not in run(preexec_fn=ignoring)


def test_an_upgrade_is_seen(run):
    (run.site / "new.py").write_text("__version__ = '1000'\n")
    os.replace(run.site / "new.py", run.site / "packaging/__init__.py")
    assert run()[:2] == ["0", "1000"]


HARMS = {
    "damaged": lambda entry: entry.write_bytes(entry.read_bytes()[:-9] + b"\0" * 9),
    "open to others": lambda entry: entry.chmod(0o666),
}


@pytest.mark.parametrize("harm", HARMS)
def test_an_entry_in_doubt_is_not_run(run, harm):
    HARMS[harm](run.entry())
    status, _, *read = run()
    assert (status, "/argparse." in read) == ("0", True)
