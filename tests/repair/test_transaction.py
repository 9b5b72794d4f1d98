"""A repair is proved or undone, and `--undo` gives back every byte."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from envscan.model.errors import ScanError
from envscan.repair.plan import Reach
from envscan.repair.transaction.journal import Journal
from tests.repair.workshop import UV, Workshop, hub_that_dropped_a_name
from tests.support.envs import ENVSCAN, write
from tests.support.sweeps import sweep

APPLY = ("fix", "--apply", "--yes")


def state(*roots):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: (path.lstat().st_mode, content(path)) for root in roots for path in root.rglob("*")}


def broken_with_edits(shop):
    hub_that_dropped_a_name(shop, releases=2, last_with=1, install=False)
    shop.publish("hub", "0.2.0", {"hub/__init__.py": "", "hub/fast.c": "int a;\n"})
    shop.force("--link-mode", "copy", "app", "hub")
    write(shop.site / "hub/fast.c", "int mine;\n")
    (shop.site / "hub/fast.c").chmod(0o640)
    (shop.site / "hub/link").symlink_to("fast.c")
    return state(shop.prefix)


def after_installing(shop, command):
    """Make uv run `command` once it has installed into the environment."""
    (shop.tools / "uv").unlink()
    looks_only = "*--dry-run*|*--target*|*compile*"
    script = f'#!/bin/sh\n{UV} "$@" || exit\ncase "$*" in {looks_only}) ;; *) {command} ;; esac\n'
    write(shop.tools / "uv", script)
    (shop.tools / "uv").chmod(0o755)


def start(shop, *arguments):
    command = [ENVSCAN, *arguments]
    return subprocess.Popen(command, env=shop.variables, cwd=shop.project, stderr=subprocess.PIPE, text=True)


def installing(shop):
    """An apply whose installer has done its work, and stays until the file `hold` is gone."""
    hold = shop.root / "hold"
    after_installing(shop, f"touch {hold}; while [ -e {hold} ]; do sleep 0.05; done")
    process = start(shop, *APPLY)
    while not hold.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process, hold


@pytest.mark.parametrize("how", sweep(["apply"], slow=["script"]))
def test_undo_restores_every_byte_and_only_what_changed_stays_kept(shop, how):
    before = broken_with_edits(shop)
    if how == "apply":
        assert shop.envscan(*APPLY).returncode == 0
    else:
        shop.mend("import app")
    shop.must(shop.python, "-c", "import hub")  # which leaves bytecode
    kept = {path.name for path in (shop.prefix / "envscan-backup/1/files").rglob("*")}
    assert ("fast.c" in kept, "app" in kept) == (True, False)
    assert shop.envscan("fix", "--undo").returncode == 0
    assert state(shop.prefix) == before
    again = shop.envscan("fix", "--undo")
    assert (again.returncode, "no repair" in again.stderr) == (2, True)


@pytest.mark.parametrize("failing", ["step", "proof"])
def test_failure_restores_by_itself(shop, failing):
    before = broken_with_edits(shop)
    if failing == "step":
        after_installing(shop, "exit 7")
    else:
        shop.publish("hub", "0.1.0", "def fetch(): pass\n1 / 0\n")
    result = shop.envscan(*APPLY, "--json")
    assert (result.returncode, json.loads(result.stdout)["applied"]["restored"]) == (1, True)
    assert {"step": "step 1 of 1 failed", "proof": "ZeroDivisionError"}[failing] in result.stderr
    assert state(shop.prefix) == before


def test_repair_stays_though_a_fault_that_no_step_was_meant_for_is_left(shop):
    broken_with_edits(shop)
    shop.install("needy", files={"needy.py": "import absent\n"}, requires=["absent>=3"])
    assert (shop.envscan(*APPLY).returncode, shop.works("import app")) == (1, True)


def test_signal_ends_the_installer_and_restores(shop):
    before = broken_with_edits(shop)
    process, _ = installing(shop)
    installer = psutil.Process(process.pid).children()
    process.terminate()
    process.communicate()
    assert (process.returncode, [each for each in installer if each.is_running()]) == (
        128 + signal.SIGTERM,
        [],
    )
    assert state(shop.prefix) == before


def test_undo_after_kill_waits_for_the_orphaned_installer(shop):
    before = broken_with_edits(shop)
    process, hold = installing(shop)
    process.kill()
    undo = start(shop, "fix", "--undo")
    first = undo.stderr.readline()
    hold.unlink()
    undo.communicate()
    process.communicate()
    assert ("waiting" in first, undo.returncode) == (True, 0)
    assert state(shop.prefix) == before


@pytest.mark.slow
def test_second_apply_waits_and_finds_nothing_to_do(shop):
    broken_with_edits(shop)
    first, hold = installing(shop)
    second = start(shop, *APPLY)
    said = second.stderr.readline()
    hold.unlink()
    first.communicate()
    assert ("waiting" in said, "Nothing to repair" in second.communicate()[1]) == (True, True)
    assert (first.returncode, second.returncode) == (0, 0)


def test_edit_that_makes_it_work_stays(shop):
    hub_that_dropped_a_name(shop, releases=2, last_with=1)
    (shop.site / "hub/__init__.py").unlink()
    write(shop.site / "hub/__init__.py", "other = 1\nfetch = other\n")
    before = state(shop.prefix)
    assert (shop.envscan(*APPLY).returncode, state(shop.prefix)) == (0, before)


@pytest.mark.parametrize(
    ("name", "content", "steps"),
    [
        ("limits.py", "MAX = 22\n", 0),
        ("limits.py", "MAX = 2(\n", 1),
        ("limits.cfg", "MAX = 22\n", 0),
        ("limits.cfg", "\0" * 9, 1),
    ],
)
def test_change_of_the_same_size_is_damage_only_if_no_editor_made_it(shop, name, content, steps):
    shop.install("lib", files={"lib/__init__.py": "", f"lib/{name}": "MAX = 21\n"})
    write(shop.site / "lib" / name, content)
    assert len(shop.plan("--offline", "--deep")["steps"]) == steps


def test_edit_is_not_reverted_for_a_missing_file_that_nothing_needs(shop):
    shop.install("lib", files={"lib/__init__.py": "", "lib/a.py": "", "lib/b.py": "b = 1\n"})
    (shop.site / "lib/a.py").unlink()
    assert len(shop.plan("--offline")["steps"]) == 1
    write(shop.site / "lib/b.py", "b = 100\n")
    assert shop.plan("--offline")["steps"] == []


def test_incomplete_scan_is_not_nothing_to_repair(shop):
    shop.install("app", files={"app/__init__.py": ""})
    os.truncate(shop.site / "app-1.0.dist-info/RECORD", 65 << 20)
    for arguments in (("fix",), APPLY):
        result = shop.envscan(*arguments)
        assert (result.returncode, "Nothing to repair" in result.stdout + result.stderr) == (2, False)


@pytest.fixture
def journal(tmp_path):
    write(tmp_path / "env/pyvenv.cfg", "")
    return Journal(str(tmp_path / "env"), {"HOME": str(tmp_path / "home")})


def churn(folder, choose, rounds):
    for _ in range(rounds):
        path = folder.joinpath(*choose.choices("abc", k=choose.randint(1, 3)))
        if any(each.is_symlink() or each.is_file() for each in path.parents):
            continue
        kind = choose.choice(["write", "large", "link", "folder", "mode", "delete"])
        if kind == "mode" and path.exists():
            path.chmod(choose.choice([0o700, 0o755, 0o775]))
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif kind != "write" or path.is_symlink() or (path.exists() and path.stat().st_size > 99):
            path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind in ("write", "large"):
            path.write_bytes(choose.randbytes(8 if kind == "write" else 1 << 20))
        elif kind == "link":
            path.symlink_to(choose.choice("abc"))
        elif kind == "folder":
            path.mkdir()


def test_any_change_is_undone_sealed_or_not(journal, tmp_path, monkeypatch):
    monkeypatch.setattr("envscan.repair.transaction.journal._flush", lambda _: None)
    choose, env = random.Random(1), tmp_path / "env"
    for turn in range(40):
        churn(env, choose, 10)
        before = state(env)
        with journal.locked(print):
            journal.keep(Reach([str(env)]))
            time.sleep(0.01)  # past the file system's clock tick
            churn(env, choose, 10)
            if turn % 2:
                journal.seal()
            assert not journal.undo().lost
        assert state(env) == before


def test_later_work_is_left_or_rescued(journal, tmp_path):
    env, mine, aside = tmp_path / "env", tmp_path / "torch.py", tmp_path / "torch_local.py"
    for name in ("hub/a.py", "hub-1.dist-info/RECORD", "other.py", "lib/b.py"):
        write(env / name, "first")
    write(mine, "first")
    with journal.locked(print):
        journal.keep(Reach([str(env)], [(str(mine), str(aside))]))
        mine.rename(aside)
        (env / "hub-1.dist-info").rename(env / "hub-2.dist-info")
        for name in ("hub/a.py", "new/a.py", "lib/b.py"):
            write(env / name, "repaired")
        journal.seal()
        (env / "hub-2.dist-info").rename(env / "hub-3.dist-info")
        (env / "lib").rename(tmp_path / "checkout")
        (env / "lib").symlink_to(tmp_path / "checkout")
        for path in (env / "hub/a.py", env / "new/notes", env / "other.py", aside):
            write(path, "later")
        rescued = tmp_path / journal.undo().rescued
    assert [(rescued / name).read_text() for name in ("hub/a.py", "new/notes")] == ["later"] * 2
    assert [(env / name).read_text() for name in ("hub/a.py", "lib/b.py")] == ["first"] * 2
    assert [path.read_text() for path in (env / "other.py", mine)] == ["later"] * 2
    assert (tmp_path / "checkout/b.py").read_text() == "repaired"
    assert [path.name for path in env.glob("*.dist-info")] == ["hub-1.dist-info"]


def test_large_file_survives_an_installer_that_writes_into_it(journal, tmp_path):
    library = tmp_path / "env/lib.so"
    write(library, bytes(2 << 20))
    with journal.locked(print):
        journal.keep(Reach([str(library)], overwritten=True))
        library.write_bytes(b"another")
        journal.undo()
    assert library.read_bytes() == bytes(2 << 20)


def test_copy_of_an_environment_does_not_undo_the_original(journal, tmp_path):
    with journal.locked(print):
        journal.keep(Reach([journal.prefix]))
    shutil.copytree(tmp_path / "env", tmp_path / "copy")
    with pytest.raises(ScanError, match="moved or copied"):
        Journal(str(tmp_path / "copy"), {}).undo()


def test_files_outside_the_environment_come_back_too(tmp_path):
    shop = Workshop(tmp_path, user_site=True)
    shop.install("hub", "1.0", {"hub/__init__.py": "fetch = 1\n"})
    shop.install("hub", "2.0", into=shop.user_site)
    shop.install("app", files={"app.py": "from hub import fetch\n"}, requires=["hub"])
    shop.install("torch", files={"torch/__init__.py": "ones = 1\n"})
    write(shop.project / "torch.py", "mine = 1\n")
    places = (shop.prefix, shop.project, shop.user_site)
    before = state(*places)
    result = shop.envscan(*APPLY, "--offline")
    assert (result.returncode, shop.works("import app; from torch import ones")) == (0, True), result.stderr
    assert (shop.envscan("fix", "--undo").returncode, state(*places)) == (0, before)
