"""The cache is never stale, and never in the way."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envscan import knowledge
from envscan.engine.answers import Answers
from envscan.model.redact.secrets import holds_secret
from envscan.model.report import snapshot_of
from envscan.system import cache, inputs
from envscan.system.cache import Cache
from envscan.system.cache_folder import private_folder
from envscan.system.comparison import Comparison, packed
from envscan.system.inputs import Inputs
from tests.support.envs import problems, write


@pytest.fixture
def settled(monkeypatch):
    """Trust files that were written a moment ago, which a real scan does not."""
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)


def test_a_repeat_scan_runs_no_probe_and_says_the_same(env, settled, monkeypatch):
    env.install("app", requires=["lib"])
    first = env.scan(confirm=False)
    monkeypatch.setattr(Answers, "read", None)
    write(env.project / "train.log", "epoch 1")
    (env.site / "app/__pycache__").mkdir()
    again = env.scan(confirm=False)
    assert (again.findings, again.unchecked) == (first.findings, first.unchecked)
    assert "scan-incomplete" in problems(env.scan(confirm=False, cache=False))


def test_installs_uninstalls_and_edits_are_seen(env, settled):
    env.install("app", files={"app.py": "from lib import one\n"}, requires=["lib"])
    assert env.scan().exit_code == 1
    info = env.install("lib", files={"lib.py": "one = 1\n"})
    assert env.scan().exit_code == 0
    before = (env.site / "lib.py").stat()
    write(env.site / "lib.py", "two = 2\n")
    os.utime(env.site / "lib.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert env.scan().exit_code == 1
    shutil.rmtree(info)
    assert "lib" not in snapshot_of(env.scan(confirm=False)).installed()


@pytest.mark.parametrize("change", ["variable", "absent file", "listing", "link"])
def test_every_kind_of_input_is_watched(tmp_path, settled, change):
    variables = {"A": "1"}
    (tmp_path / "link").symlink_to("one")
    (tmp_path / "folder").mkdir()
    read = Inputs(variables, "/")
    read.variable("A"), read.stat(f"{tmp_path}/absent"), read.real_path(f"{tmp_path}/link")
    read.listing(f"{tmp_path}/folder")
    assert Comparison(Inputs(variables, "/")).holds(packed(read.stamps))
    if change == "variable":
        variables["A"] = "2"
    elif change == "link":
        (tmp_path / "link").unlink()
        (tmp_path / "link").symlink_to("two")
    else:
        write(tmp_path / ("absent" if change == "absent file" else "folder/new"), "")
    assert not Comparison(Inputs(variables, "/")).holds(packed(read.stamps))


def test_a_file_written_just_now_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "SETTLE_NS", 10**12)
    write(tmp_path / "file", "1")
    read = Inputs({}, "/")
    read.fact("text", f"{tmp_path}/file", read.read_text)
    later = Inputs({}, "/")
    later.begin(read.file_facts)
    assert not Comparison(later).holds(packed(read.stamps))
    assert later.fact("text", f"{tmp_path}/file", lambda _: "read again") == "read again"


def test_a_pipe_is_never_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    read = Inputs({}, "/")
    assert (read.read_bytes(f"{tmp_path}/pipe"), read.map(f"{tmp_path}/pipe")) == (None, None)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-3], lambda data: data.replace(b"7", b"8")]
)
def test_a_damaged_entry_is_a_miss(tmp_path, damage):
    store = Cache(str(tmp_path))
    store.put("key", [7, 7])
    assert store.get("key") == [7, 7]
    [entry] = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert store.get("key") is None


def test_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 5000)
    store = Cache(str(tmp_path))
    for number in range(20):
        store.put(str(number), "x" * 1000)
    assert 0 < sum(entry.stat().st_size for entry in tmp_path.iterdir()) <= 5000


def test_the_cache_is_private_and_optional(env):
    folder = private_folder(env.variables)
    assert os.stat(folder).st_mode & 0o777 == 0o700
    os.chmod(folder, 0o777)
    assert private_folder(env.variables) is None
    env.variables["HOME"] = str(env.root / "absent")
    assert env.envscan().returncode == 0
    assert not (env.root / "absent").exists()


@pytest.mark.slow
def test_hundreds_of_writers_take_turns_and_never_tear_an_entry(tmp_path):
    crowd = """
import os, sys, time
from envscan.system.cache import Cache
store = Cache(sys.argv[1])
for number in range(200):
    if os.fork() == 0:
        with store.lock("count", time.monotonic() + 100):
            store.put("count", (store.get("count") or 0) + 1)
        store.put("shared", [number] * 5000)
        os._exit(len(set(store.get("shared"))) - 1)
print(sum(os.wait()[1] for _ in range(200)), store.get("count"))
"""
    done = subprocess.run([sys.executable, "-c", crowd, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["0", "200"]


def test_the_tables_are_parsed_once_for_all_commands_and_kept_unchanged(env):
    write(text := env.project / "post.txt", "torch 2.5.1\ntorchvision 0.15.2\nCUDA error: out of memory\n")
    commands = [("explain", text), ("--no-confirm",), ("run", "--check")]
    env.envscan("explain", "--no-cache", text)
    assert not (env.home / ".cache").exists()
    first = [env.envscan(*command).stdout for command in commands]

    kept = Cache(private_folder(env.variables), knowledge.roots()).get("tables")
    assert {"packages", "signatures/loading"} <= kept.keys()
    assert kept == {name: knowledge.load(name) for name in kept}
    env.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    again = env.envscan(*commands[0])
    assert (again.stdout, "toml" in again.stderr, "argparse" in again.stderr) == (first[0], False, True)


def test_no_table_looks_like_a_credential_which_would_keep_all_out_of_the_cache():
    root = Path(knowledge.roots()[0])
    names = [path.relative_to(root).with_suffix("").as_posix() for path in root.rglob("*.toml")]
    assert names
    cached = [name for name in names if not name.startswith(("history/", "newest"))]  # those are read anew
    assert [name for name in cached if holds_secret(knowledge.load(name), ())] == []


def test_a_worker_answers_before_what_it_does_afterwards_and_is_waited_for(env):
    program = """
import os, time
from envscan.system.workers import Worker
gate, opener = os.pipe()
worker = Worker(lambda: 7, True, time.monotonic() + 60, lambda: os.read(gate, 1) and os.mkdir("kept"))
print(worker.result(), os.path.exists("kept"))
os.write(opener, b"x")
worker.finish()
print(os.path.exists("kept"))
"""
    assert env.run(sys.executable, "-c", program).stdout.split() == ["7", "False", "True"]
