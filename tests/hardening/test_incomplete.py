"""OK is said only by a scan that looked."""

import errno
import json
import os
import random
import re
import sys
import time

import pytest

from envscan.engine.gaps import softened_by_unread_files
from envscan.model.facts import Unchecked
from envscan.model.facts.interpreter import Interpreter, PathEntry
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Fault
from envscan.system import inputs
from tests.hardening.commands import UNPRIVILEGED, answer, need, with_a_fault
from tests.support.envs import problems, write
from tests.support.sweeps import sweep

FILE_CALLS = "openat,getdents64,newfstatat,statx,read,readlink,access,mmap"


@pytest.fixture
def broken(env):
    """No pin tells of the fault: it takes a listing and three reads to find."""
    env.install("lib", files={"lib/__init__.py": "from .inner import old\n", "lib/inner.py": "old = 1\n"})
    env.install(
        "app", files={"app/__init__.py": "from . import core\n", "app/core.py": "from lib import new\n"}
    )
    time.sleep(inputs.SETTLE_NS / 1e9)  # fresher files are never cached
    return env


def failing(call, error, *paths, when=""):
    need("strace", "-o", os.devnull, "true")
    watched = [word for path in paths for word in ("-P", path)]
    return (
        "strace",
        "-f",
        "-o",
        os.devnull,
        *watched,
        f"-etrace={call}",
        f"-einject={call}:error={error}{when}",
    )


def forget(env):
    for file in env.home.glob(".cache/envscan/*"):
        file.unlink()


def test_a_failed_read_is_named_and_not_cached(broken):
    for call, name in [("getdents64", "app"), ("getdents64", ""), ("openat", "lib/__init__.py")]:
        forget(broken)
        done = answer(broken, under=failing(call, "EIO", broken.site / name))

        assert done.returncode in (1, 2)
        assert str(broken.site / name) in done.stdout.splitlines()[0]
        assert answer(broken).returncode == 1


@pytest.mark.parametrize("when", sweep([":when=1"], slow=[""]))
def test_a_read_that_fails_while_the_target_starts_gives_no_exit_0(env, when):
    elsewhere = env.root / "more"
    env.install("app", files={"app.py": "import gone"}, into=elsewhere)
    write(env.site / "more.pth", str(elsewhere))
    for call, path in [
        ("newfstatat", env.site),
        ("newfstatat", env.prefix / "pyvenv.cfg"),
        ("openat", env.site / "more.pth"),
    ]:
        done = answer(env, "--no-cache", "--no-confirm", under=failing(call, "EIO", path, when=when))
        assert done.returncode in (1, 2), path


def test_a_hook_may_take_a_folder_off_the_path(env):
    env.customize_site(f"import sys; sys.path.remove({str(env.site)!r})")
    assert env.scan().complete


@pytest.mark.parametrize("error", sweep(["EIO"], slow=["EACCES", "ESTALE"]))
def test_a_failure_at_any_point_never_gives_exit_0_then_or_later(broken, monkeypatch, error):
    """The Nth call that touches the environment fails: once, or from then on."""
    plan = {"left": 0, "lasting": False, "calls": 0}

    def unreliable(call):
        def wrapped(path, *arguments, **options):
            if str(path).startswith(str(broken.site)):
                plan["calls"] += 1
                plan["left"] -= 1
                if plan["left"] == 0 or (plan["lasting"] and plan["left"] < 0):
                    raise OSError(getattr(errno, error), "injected", str(path))
            return call(path, *arguments, **options)

        return wrapped

    for name in ("stat", "lstat", "open", "scandir", "listdir"):
        monkeypatch.setattr(os, name, unreliable(getattr(os, name)))
    monkeypatch.setattr(os, "fork", lambda: os.close(-1))  # so that one counter sees every call
    assert broken.scan(confirm=False).exit_code == 1
    calls, chance, statuses = plan["calls"], random.Random(error), set()
    for point in chance.sample(range(1, calls + 1), 20):
        forget(broken)
        plan.update(left=point, lasting=chance.random() < 0.5)
        statuses.add(broken.scan(confirm=False).exit_code)
        plan.update(left=0, lasting=False)
        assert broken.scan(confirm=False).exit_code == 1, point
    assert {2} <= statuses <= {1, 2}


@pytest.mark.slow
def test_failures_of_real_system_calls_never_give_exit_0(broken):
    chance = random.Random(1)
    paths = [broken.site, *broken.site.rglob("*")]
    for error in ("EIO", "EACCES", "ESTALE") * 2:
        forget(broken)
        when = f":when={chance.randint(1, 25)}{chance.choice(['', '+'])}"
        done = answer(broken, under=failing(FILE_CALLS, error, *paths, when=when))
        assert (done.returncode in (1, 2), answer(broken).returncode) == (True, 1), (error, when, done)


@pytest.mark.slow
def test_a_deadline_at_any_point_never_gives_exit_0_then_or_later(broken):
    chance = random.Random(2)
    for _ in range(8):
        forget(broken)
        timeout = 10 ** chance.uniform(-2, 0)
        assert answer(broken, "--timeout", timeout).returncode in (1, 2), timeout
        assert answer(broken).returncode == 1, timeout


def test_a_failed_read_of_a_healthy_package_is_no_error(env):
    env.install("lib", files={"lib/__init__.py": "from .inner import old\n", "lib/inner.py": "old = 1\n"})
    done = answer(env, "--no-confirm", "--json", under=failing("getdents64", "EIO", env.site / "lib"))
    document = json.loads(done.stdout)

    assert (done.returncode, document["verdict"], document["complete"]) == (2, "warning", False)
    assert answer(env).returncode == 0


def test_a_closed_package_matters_only_to_a_job_that_may_import_it(env):
    env.install("lib")
    env.install("other").chmod(0)

    assert answer(env, under=UNPRIVILEGED).returncode == 2
    assert answer(env, "--require", "lib", under=UNPRIVILEGED).returncode == 0


def crashing(env, *arguments):
    sabotage = (
        "from envscan import rules; rules.CHECKS = [rules.CHECKS[0]._replace(rule=None), *rules.CHECKS]"
    )
    main = "import sys; from envscan.__main__ import main; sys.exit(main())"
    return env.run(sys.executable, "-c", f"{sabotage}\n{main}", *arguments)


@pytest.mark.parametrize(
    "options", [[], ["--fail-on=never"], ["--fail-on=warning"], ["--ignore=scan-incomplete"]]
)
def test_a_crashing_rule_is_said_first_and_no_option_makes_it_ok(env, options):
    done = crashing(env, *options)

    assert done.returncode == 2
    assert re.match("INCOMPLETE: .*could not check", done.stdout)
    assert "fit to run" not in done.stdout


def test_a_crashing_rule_loses_only_its_own_findings(env):
    env.install("gensim", "4.3.2")
    env.install("scipy", "1.13.0")
    done = crashing(env, "--no-confirm")

    assert done.returncode == 1
    assert "gensim-scipy-triu" in done.stdout
    assert "incomplete" in done.stdout.splitlines()[0]


def test_every_suspect_is_tried(env):
    env.install("lib")
    for number in range(33):
        code = "raise RuntimeError('lib is too old')" if number == 32 else ""
        env.install(f"p{number:02}", files={f"p{number:02}.py": code}, requires=["lib>=2"])

    assert problems(env.scan())["requirement-violated"].packages[0] in ("p32", "lib")


def test_a_suspect_whose_trial_is_cut_short_leaves_the_scan_incomplete(env):
    env.install("lib")
    env.install("app", files={"app.py": "import os; os.kill(os.getpid(), 9)"}, requires=["lib>=2"])

    assert env.scan().exit_code == 2
    assert env.scan(require=["lib"]).exit_code == 0


def test_an_error_stands_in_an_incomplete_scan_and_in_its_saved_report(env):
    write(with_a_fault(env).project / "note", "")
    assert crashing(env).returncode == 1

    answer(env, "-o", "cut.json", under=failing("getdents64", "EIO", env.site))
    assert answer(env, "show", "cut.json").returncode == 2


@pytest.mark.parametrize(
    ("unread", "severity"),
    [
        *((name, "warning") for name in ("torch/lib", "typing_extensions.py", "libcudnn.so.9", "app", "")),
        *((name, "error") for name in ("ten.py", "typing.py", "cu/core.py", "lib", "env", "extensions")),
    ],
)
def test_a_failed_read_casts_doubt_only_on_an_error_that_names_it(unread, severity):
    site = "/env/lib/site-packages"
    evidence = (f"{site}/app/_C.so needs libtorch_cuda.so and libcudnn.so.9",)
    fault = Fault("import-broken", "error", "It needs typing-extensions", evidence=evidence)
    snapshot = Snapshot(
        interpreter=Interpreter("python", "3.11.7", "/env", path=(PathEntry(site, "environment"),)),
        unchecked=(Unchecked(f"{site}/{unread}".rstrip("/"), "cannot be read", True, "failed"),),
    )
    assert [each.severity for each in softened_by_unread_files([fault], snapshot)] == [severity]
