"""On a shared file system, a scan looks at what the job can reach, and outlives a mount that hangs."""

import contextlib
import os
import shutil
import sys

import pytest

from envscan.engine.answers import Answers
from envscan.formats.python.essence import essence
from envscan.model.report import snapshot_of
from envscan.sources.proofs import pool
from envscan.system import comparison, inputs
from tests.hardening.commands import need
from tests.native.compiling import SUFFIX, extension, library
from tests.native.stack import install
from tests.support.envs import problems, write

JOB = "import app\napp.train(rate=1)\n"


@pytest.fixture
def scan(env, monkeypatch):
    """Scans a script, and gives what was done: probes that ran, "import" for a proof, and paths compared."""
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    log = env.root / "log"

    def note(owner, name, text):
        def noting(*arguments, real=getattr(owner, name)):  # noqa: B008
            with open(log, "a") as file:  # from a worker too
                print(text(*arguments), file=file)
            return real(*arguments)

        monkeypatch.setattr(owner, name, noting)

    note(Answers, "read", lambda _, name, *rest: name)
    note(pool, "run", lambda *_: "import")
    note(inputs.Inputs, "stamped_listing", lambda _, folder, kept: f"listing {os.path.basename(folder)}")
    note(comparison, "_stamp_now", lambda path: path.removeprefix(f"{env.site}/"))

    def scan(script="job.py"):
        log.write_text("")
        scan.report = env.scan(scripts=[env.project / script])
        return set(log.read_text().splitlines())

    files = {"app/__init__.py": "from app.core import train\n", "app/core.py": "def train(rate): pass\n"}
    env.install("app", files=files | {"app/lazy.py": "value = (1, 2)\n"}, requires=["needed"])
    env.install(
        "needed",
        files={
            "needed/__init__.py": "import needed.core\n",
            "needed/core.py": "a = (1)\n",
            "needed/lazy.py": "c = (1)\n",
        },
    )
    env.install("other", files={"other/__init__.py": "import other.core\n", "other/core.py": "b = (1)\n"})
    write(env.project / "job.py", JOB)
    (env.home / ".cache").mkdir()
    assert {"import", "packages"} <= scan()
    return scan


def test_a_repeat_compares_the_files_in_reach_and_no_others(scan):
    done = scan()
    assert {"app/core.py", "app/lazy.py", "needed/core.py"} <= done
    assert done.isdisjoint({"other/core.py", "imports", "import"})


@pytest.mark.parametrize("file", ["app/core.py", "app/lazy.py", "needed/core.py", "needed/lazy.py"])
@pytest.mark.parametrize("script", ["job.py", "new.py"])
def test_an_edit_in_place_is_seen_by_the_next_scan(env, scan, file, script):
    write(env.project / "new.py", JOB)
    os.truncate(env.site / file, (env.site / file).read_text().index("(") + 1)
    scan(script)
    assert "files-cut-short" in problems(scan.report)


def test_an_edit_out_of_reach_is_seen_by_the_first_job_that_reaches_it(env, scan):
    os.truncate(env.site / "other/core.py", 5)
    scan()
    assert scan.report.exit_code == 0
    write(env.project / "new.py", "import other\n")
    scan("new.py")
    assert (scan.report.exit_code, list(problems(scan.report))) == (1, ["files-cut-short"])


def test_a_missing_stub_waits_for_a_scan_with_no_scope_and_missing_data_does_not(env, scan):
    env.install("app", "2.0", {"app/__init__.py": "", "app/a/core.pyi": "", "app/b/words.txt": ""})
    shutil.rmtree(env.site / "app-1.0.dist-info")
    scan()
    (env.site / "app/a/core.pyi").unlink()
    assert "integrity" not in scan()
    assert "files-missing" in {each.id for each in env.scan().findings}
    (env.site / "app/b/words.txt").unlink()
    scan()
    assert "files-missing" in problems(scan.report)


@pytest.mark.parametrize(("imports", "is_in_reach"), [("app", False), ("app, other", True)])
def test_an_extra_is_in_reach_with_the_package_that_asks_for_it(env, scan, imports, is_in_reach):
    env.install("needed", requires=['transport; extra == "http"'])
    env.install("other", requires=["needed[http]"])
    env.install("transport")
    write(env.project / "new.py", f"import {imports}\n")
    scan("new.py")
    assert ("transport" in snapshot_of(scan.report).imports.in_scope) == is_in_reach


def test_an_install_out_of_reach_is_seen(env, scan):
    env.install("other", files={"other/__init__.py": "import absent\n"})
    scan()
    assert any("absent" in each.summary for each in scan.report.findings)


def test_a_folder_that_got_bytecode_is_listed_once(env, scan):
    (env.site / "app/__pycache__").mkdir()
    assert ["listing app" in scan() for _ in range(2)] == [True, False]


def test_a_copy_in_another_folder_repeats_no_import_and_no_probe_of_the_installation(env, scan):
    write(env.project / "job.py", "import local\n")
    write(env.project / "local.py", JOB)
    assert "import" in scan()
    env.project = shutil.copytree(env.project, env.root / "copy")
    write(env.project / "new.py", '"""Second try."""\nimport local  # as before\nprint("done")\n')
    assert scan("new.py").isdisjoint({"import", "packages", "integrity", "builds", "native", "cuda"})
    assert scan.report.exit_code == 0
    write(env.project / "local.py", JOB.replace("rate", "rata"))
    assert "import" in scan("new.py")
    assert list(problems(scan.report)) == ["arguments-refused"]


def test_a_risk_inside_a_package_does_not_bind_a_proof_to_its_script(env, scan):
    source = "import os, needed\ndef train(rate):\n    if os.getpid() < 0:\n        needed.later\n"
    env.install("app", files={"app/__init__.py": source}, requires=["needed"])
    scan()
    assert [each.site for each in snapshot_of(scan.report).proofs.failures] == [f"{env.project}/job.py:2"]
    write(env.project / "new.py", f"# Another.\n{JOB}")
    assert "import" not in scan("new.py")
    assert [each.site for each in snapshot_of(scan.report).proofs.failures] == [f"{env.project}/new.py"]


def test_a_copy_is_proved_again_where_its_place_matters(env, scan):
    write(env.project / "job.py", "import sys\nsys.path.insert(0, '../lib')\nimport local\n")
    write(env.root / "lib/local.py", JOB)
    scan()
    assert scan.report.exit_code == 0
    env.project = shutil.copytree(env.project, env.root / "elsewhere/copy")
    write(env.root / "elsewhere/lib/local.py", JOB.replace("rate", "rata"))
    scan()
    assert list(problems(scan.report)) == ["arguments-refused"]


def test_a_copy_rests_on_the_original_that_it_still_imports(env, scan):
    env.variables["PYTHONPATH"] = str(env.project / "src")
    write(env.project / "job.py", "import local\n")
    write(original := env.project / "src/local.py", JOB)
    scan()
    env.project = shutil.copytree(env.project, env.root / "copy")
    write(original, JOB.replace("rate", "rata"))
    scan()
    assert list(problems(scan.report)) == ["arguments-refused"]


def test_a_script_that_imports_from_the_working_folder_is_proved_again_in_another(env, scan):
    write(script := env.project / "job.py", "import sys\nsys.path.insert(0, '.')\nimport local\n")
    write(env.project / "local.py", JOB)
    scan()
    env.project = env.root / "elsewhere"
    write(env.project / "local.py", JOB.replace("rate", "rata"))
    scan(script)
    assert list(problems(scan.report)) == ["arguments-refused"]


@pytest.mark.parametrize("entry", ["", "lib", "ROOT/link"])
def test_a_proof_is_made_again_where_a_library_path_leads_elsewhere(env, monkeypatch, entry):
    need("gcc", "--version")
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    env.install("app", files={"app.py": "import ctypes\nctypes.CDLL('libhelp' + '.so.1').good\n"})
    env.variables["LD_LIBRARY_PATH"] = f"/absent:{entry.replace('ROOT', str(env.root))}"
    statuses = []
    for name in ("good", "bad"):
        folder = library(env.root / name / ("lib" if entry else "") / "libhelp.so.1", [name]).parent
        (env.root / "link").unlink(missing_ok=True)
        (env.root / "link").symlink_to(folder)
        env.project = env.project if "link" in entry else env.root / name
        statuses.append(env.scan(require=["app"]).exit_code)
    assert statuses == [0, 1]


def test_a_library_is_watched_in_a_package_that_nothing_imports_or_requires(env, monkeypatch):
    need("gcc", "--version")
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    helper = library(env.root / "libhelp.so.1", ["one"])
    fast = extension(env.root / f"fast{SUFFIX}", [], ["one"], [helper], rpath="$ORIGIN/holder")
    install(env, "holder", {"holder/libhelp.so.1": helper})
    install(env, "fast", {fast.name: fast}, {})
    assert env.scan(require=["fast"], confirm=False).exit_code == 0
    (env.site / "holder/libhelp.so.1").unlink()
    assert "library-missing" in problems(env.scan(require=["fast"], confirm=False))


def test_a_copy_is_proved_again_beside_a_file_that_hides_a_package(env, scan):
    env.project = shutil.copytree(env.project, env.root / "copy")
    write(env.project / "app.py", "from needed import train\n")
    assert "import" in scan()
    assert scan.report.exit_code == 1


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("f(a, 1)", "# note\nf(a,\n  1)\nprint('x', a, f'{a}')", True),
        ("f(a, 1)", "f(a, 2)", False),
        ("f(a)", "f(a)\nprint(f'{a=}')", False),
        ("with a as b, c: pass", "with (a as b, c): pass", False),
        ("f(a)", "f(a)\nprint(a.gone)", False),
        ("from m import print", "from m import print\nprint(1)", False),
        ("f(", "f( ", False),
    ],
)
def test_what_cannot_decide_whether_a_program_runs(first, second, is_same):
    assert (essence(first.encode()) == essence(second.encode())) is is_same


HANGING = """
import os, sys
from envscan.__main__ import main
from envscan.system import watchdog
ending, *sys.argv[1:] = sys.argv[1:]
def hanging(real):
    return lambda path, **how: open(os.environ["PIPE"]) if str(path).endswith(ending) else real(path, **how)
watchdog.GRACE_SECONDS, os.stat, os.lstat = 0.2, hanging(os.stat), hanging(os.lstat)
sys.exit(main())
"""
STARTED = ("--", "python", "-c", "print('started')")


@pytest.fixture
def hanging_at(env):
    """The command, where a look at one file waits for a pipe that nobody opens."""
    if sys.platform != "linux":
        pytest.skip("the watchdog needs fork")
    os.mkfifo(pipe := env.root / "pipe")
    env.variables["PIPE"] = str(pipe)
    return lambda ending, *words: env.run(sys.executable, "-c", HANGING, ending, *words)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [((), 2, ""), (("run",), 0, "started\n"), (("run", "--strict"), 2, "")],
)
def test_a_mount_that_hangs_does_not_hang_the_gate(env, hanging_at, words, status, said):
    done = hanging_at("pyvenv.cfg", *words, "--timeout", "0.3", *(STARTED if words else ()))
    assert (done.returncode, done.stdout) == (status, said)
    assert "a file system does not answer" in done.stderr


def test_nor_does_a_cache_that_hangs_before_the_watchdog_has_begun(env, hanging_at):
    env.variables["ENVSCAN_CACHE_DIR"] = "/mnt/cache"
    done = hanging_at("/mnt/cache", "run", "--timeout", "0.3", *STARTED)
    assert (done.returncode, done.stdout) == (0, "started\n")


def test_nor_does_a_report_that_cannot_be_written_and_the_file_is_named(env, hanging_at):
    done = hanging_at("out.json", "--node-only", "--timeout", "1", "-o", "out.json")
    assert done.returncode == 2
    with contextlib.suppress(OSError), open("/proc/self/syscall"):
        assert f"hangs at {env.root}/pipe" in done.stderr


def test_a_mount_that_only_a_variable_names_is_left_alone(env, hanging_at):
    env.variables["ARCHIVE"] = "/mnt/archive"
    done = hanging_at("/mnt/archive", "run", "--strict", "--node-only", *STARTED)
    assert (done.returncode, done.stdout) == (0, "started\n")
