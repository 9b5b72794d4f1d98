"""Start-up hooks, streams, disks and variables that work against the scan."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.hardening.commands import (
    ERROR,
    UNPRIVILEGED,
    answer,
    blamed,
    errors,
    need,
    report,
    survivors,
    with_a_fault,
)
from tests.support.envs import write

HOOKS = {
    "noisy": """
        import os, pathlib, sys
        os.write(1, bytes(range(256)) * 4000)
        os.write(2, b"no end of line")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.path += [pathlib.Path("/"), "", "a" * 5000]
        os.chdir("/")
        input()
        """,
    "lingering": """
        import atexit, os, threading, time
        if not os.fork():
            time.sleep(1000)
        threading.Thread(target=time.sleep, args=(1000,)).start()
        atexit.register(os.mkdir, os.path.expanduser("~/exited"))
        """,
    "twin": "import os; os.fork()",
}


@pytest.mark.parametrize("hook", HOOKS)
def test_a_start_up_hook_that_python_survives_hides_nothing(env, hook):
    with_a_fault(env).customize_site(HOOKS[hook])
    document = report(env)
    assert [finding["confirmation"] for finding in errors(document)] == ["reproduced"]
    assert document["snapshot"]["interpreter"]["path"][0]["origin"] == "working folder"
    assert (survivors(env), (env.home / "exited").exists()) == ([], False)


def test_a_start_up_hook_that_kills_python_is_named(env):
    env.customize_site("import os; os.kill(os.getpid(), 15)")
    done = answer(env)
    assert (done.returncode, "SIGTERM" in done.stderr, "sitecustomize" in done.stderr) == (2, True, True)


@pytest.mark.slow
def test_closed_streams_change_no_status(env):
    shell = ("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh")
    saved = with_a_fault(env).root / "report.json"
    write(env.root / "log", ERROR)
    assert answer(env, "-o", saved, under=shell).returncode == 1
    assert [finding["confirmation"] for finding in errors(json.loads(saved.read_text()))] == ["reproduced"]
    for arguments, status in [
        (["which", "lib"], 0),
        (["fix", "--offline"], 0),
        (["show", saved], 1),
        (["diff", saved, saved], 0),
        (["explain", env.root / "log"], 0),
        (["run", "--", "python", "-c", "raise SystemExit(7)"], 7),
    ]:
        assert answer(env, *arguments, under=shell).returncode == status, arguments
    done = answer(env, "show", "absent.json", under=("sh", "-c", 'exec "$@" 2>&-', "sh"))
    assert (done.returncode, done.stdout) == (2, "")
    assert answer(env, "show", saved, under=("sh", "-c", 'exec "$@" >/dev/full 2>&1', "sh")).returncode == 2


@pytest.mark.parametrize("home", ["read-only", "unset"])
def test_a_home_is_optional(env, home):
    need(*UNPRIVILEGED, "true")
    with_a_fault(env).home.chmod(0o500)
    if home == "unset":
        del env.variables["HOME"]
    assert "app" in blamed(report(env, under=UNPRIVILEGED))
    assert list(env.project.iterdir()) == []


def full(*folders):
    """A command prefix, under which each folder is a small file system without a free byte."""
    need("unshare", "-rm", "mount", "-t", "tmpfs", "none", folders[0])
    fill = 'while [ "$1" != -- ]; do mount -t tmpfs -o size=4k none "$1"; head -c 4096 /dev/zero >"$1/x"'
    return ("unshare", "-rm", "sh", "-ec", f'{fill}; shift; done; shift; exec "$@"', "sh", *folders, "--")


def test_full_disks(env):
    scratch = with_a_fault(env).root / "tmp"
    scratch.mkdir()
    env.variables["TMPDIR"] = str(scratch)
    done = answer(env, "-o", "report.json", under=full(env.home, scratch, env.project))
    assert (done.returncode, "No space left" in done.stderr) == (2, True)
    assert "app" in blamed(json.loads(done.stdout))


def test_a_deleted_working_folder(env):
    under = ("sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh")
    saved = with_a_fault(env).root / "report.json"
    saved.write_text(json.dumps(report(env)))
    done = answer(env, under=under)
    assert (done.returncode, "working folder no longer exists" in done.stderr) == (2, True)
    assert answer(env, "show", saved, under=under).returncode == 1
    assert answer(env, "explain", input=ERROR, under=under).returncode == 0
    assert answer(env, "--node-only", under=under).returncode == 0
    assert answer(env, "run", "--", "sh", "-c", "exit 7", under=under).returncode == 7


def test_variables_and_limits_that_reach_envscan_too(env):
    settings = (
        "LD_PRELOAD=/absent/libhook.so PYTHONWARNINGS=error PYTHONSAFEPATH=1"
        " PYTHONINSPECT=1 PYTHONIOENCODING=ascii LC_ALL=xx_XX.bogus COLUMNS=-5 TMPDIR=/absent PATH="
    )
    under = ("sh", "-c", f'ulimit -n 20; exec env {settings} "$@"', "sh")
    document = report(with_a_fault(env), "--python", env.python, under=under)
    assert [finding["confirmation"] for finding in errors(document)] == ["reproduced"]


@pytest.mark.skipif(sys.prefix == sys.base_prefix, reason="only a venv knows where its Python came from")
def test_pythonhome_is_the_targets_and_not_envscans(env):
    library = Path(os.__file__).parent
    foreign = env.root / "foreign" / library.relative_to(library.parent.parent)
    foreign.mkdir(parents=True)
    for path in library.iterdir():
        if path.name != "argparse.py":
            (foreign / path.name).symlink_to(path)
    env.variables["PYTHONHOME"] = str(env.root / "foreign")
    document = report(with_a_fault(env), "--no-confirm")
    assert "app" in blamed(document)
    assert document["snapshot"]["interpreter"]["base_prefix"] == env.variables["PYTHONHOME"]


def test_a_damaged_loader_cache_and_no_room_for_a_trial(env):
    write(env.root / "cache", "glibc-ld.so.cache libcudnn.so.9")
    mounts = f"mount --bind '{env.root}/cache' /etc/ld.so.cache; for f in /var/tmp '{env.root}' /tmp; do"
    mounts += ' mount --rbind "$f" "$f"; mount -o remount,bind,ro "$f"; done; cd "$PWD"; exec "$@"'
    under = ("unshare", "-rm", "sh", "-ec", mounts, "sh")
    need(*under, "true")
    assert [each["confirmation"] for each in errors(report(with_a_fault(env), under=under))] == ["not tried"]
