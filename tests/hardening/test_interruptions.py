"""However and whenever a scan is ended, no child and no scratch folder stays."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from envscan.system import children, interruptions
from tests.hardening.commands import survivors, with_a_fault
from tests.support.envs import ENVSCAN, write

STALL = "import os, time\nos.mkdir({mark!r})\nif not os.fork():\n    time.sleep(100)\ntime.sleep(100)\n"


def while_python_starts(env, mark):
    env.customize_site(STALL.format(mark=mark))
    return ["run", "--", "python", "-c", "print('the job ran')"]


def while_a_worker_waits_for_a_compiler(env, mark):
    write(env.prefix / "bin/cmake", f"#!/bin/sh\nmkdir '{mark}'\nsleep 100\n")
    (env.prefix / "bin/cmake").chmod(0o755)
    return ["--json"]


def during_a_trial(env, mark):
    env.install("app", files={"app.py": STALL.format(mark="mark")}, requires=["lib>=2"])
    return ["fix", "--offline"]


def during_deep(env, mark):
    in_deep = f"import os\nif 'GLOO_SOCKET_IFNAME' in os.environ:\n    exec({STALL.format(mark=mark)!r})"
    env.install("torch", "2.1.2", files={"torch/__init__.py": in_deep})
    return ["--deep", "--require", "torch"]


@pytest.mark.parametrize(
    ("moment", "ending"),
    [
        (while_python_starts, signal.SIGINT),
        (while_a_worker_waits_for_a_compiler, signal.SIGINT),
        (during_a_trial, signal.SIGHUP),
        (during_deep, signal.SIGINT),
    ],
)
def test_an_ending_leaves_nothing_behind(env, moment, ending):
    mark, scratch = with_a_fault(env).root / "mark", env.root / "tmp"
    scratch.mkdir()
    with subprocess.Popen(
        ["env", "--default-signal", ENVSCAN, *moment(env, str(mark))],
        env=env.variables | {"TMPDIR": str(scratch)},
        cwd=env.project,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as scan:
        while not (mark.exists() or list(scratch.glob("*/mark"))):  # a proof writes nowhere else
            assert scan.poll() is None, scan.stdout.read()
            time.sleep(0.02)
        os.killpg(scan.pid, ending)  # as a terminal does
        assert (scan.stdout.read(), scan.wait()) == (b"", 128 + ending)
    assert (survivors(env), list(scratch.iterdir())) == ([], [])


@pytest.mark.skipif(sys.platform != "linux", reason="the watchdog needs fork")
def test_no_report_follows_once_the_command_is_killed(env):
    pipe = env.root / "pipe"
    os.mkfifo(pipe)
    env.customize_site(f"import os\nif os.path.exists({str(pipe)!r}): open({str(pipe)!r}).read()")
    command = [ENVSCAN, "--no-confirm", "--no-cache"]
    with subprocess.Popen(command, env=env.variables, cwd=env.project, stdout=subprocess.PIPE) as scan:
        with open(pipe, "w"):
            pipe.unlink()
            scan.kill()
            scan.wait()
        assert scan.stdout.read() == b""


def test_a_child_that_starts_as_the_signal_arrives_is_known(monkeypatch):
    started, start = [], subprocess.Popen

    def interrupted_start(*arguments, **options):
        started.append(start(*arguments, **options))
        signal.raise_signal(signal.SIGINT)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", interrupted_start)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            children.Child(["sleep", "100"], os.environ)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    children.kill_all()
    assert started[0].wait(10) == -signal.SIGKILL


def test_an_ignored_signal_stays_ignored_in_a_child():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with interruptions.postponed():
            assert subprocess.run(["sh", "-c", "kill -HUP $$"], check=False).returncode == 0
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_signal_that_arrives_inside_a_finaliser_is_not_lost():
    program = """
import signal, time, weakref
from envscan.system import interruptions
interruptions.unwind_on_endings()
try:
    watcher = weakref.ref(set(), lambda _: signal.raise_signal(signal.SIGTERM))
    time.sleep(30)
except interruptions.Interrupted as ending:
    print(ending.number)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.stdout, done.stderr) == (b"15\n", b"")


def test_a_child_that_no_thread_can_listen_to_is_ended(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("threading.Thread.start", refuse)
    before = psutil.Process().children()
    with pytest.raises(BlockingIOError):
        children.Child(["/bin/sleep", "60"], {})
    assert psutil.Process().children() == before
