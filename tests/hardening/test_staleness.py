"""After each real change, a scan with the cache equals one without."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from envscan.model.report import snapshot_of
from envscan.system import inputs
from tests.hardening.commands import need
from tests.native.compiling import SUFFIX, extension, library
from tests.native.stack import install
from tests.support.envs import problems, write


@pytest.fixture
def found(env, monkeypatch):
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)  # trust fresh files, or nothing here would be a hit

    def scan():
        cached, fresh = env.scan(confirm=False), env.scan(confirm=False, cache=False)
        for section in ("packages", "builds", "imports", "native", "integrity", "cuda", "unchecked"):
            assert getattr(snapshot_of(cached), section) == getattr(snapshot_of(fresh), section)
        return set(problems(cached)) - {"disk-space-low"}

    return scan


def wheel(folder, version, source):
    path, info = folder / f"lib-{version}-py3-none-any.whl", f"lib-{version}.dist-info"
    files = {
        "lib.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: lib\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in (*files.items(), (f"{info}/RECORD", "".join(f"{name},,\n" for name in files))):
            archive.writestr(name, text)
    return path


def test_installs_by_uv(env, found):
    def uv(*arguments):
        command = (Path(sys.executable).with_name("uv"), "pip", *arguments, "--offline", "-p", env.python)
        assert env.run(*command).returncode == 0

    env.install("app", files={"app.py": "from lib import new\n"})
    uv("install", wheel(env.root, "1", "new = 1\n"))
    assert found() == set()
    uv("install", "--reinstall", wheel(env.root, "1", "old = 1\n"))
    assert found() == {"imported-name-missing"}
    uv("install", wheel(env.root, "2", "new = 2\n"))
    assert found() == set()
    write(env.project / "lib.py", "")
    assert found()
    (env.project / "lib.py").unlink()
    uv("uninstall", "lib")
    assert found() == {"module-missing"}


def test_libraries_links_and_variables(env, found):
    need("gcc", "--version")
    good = library(env.root / "good/libhelp.so.1", ["one"])
    bad = library(env.root / "bad/libhelp.so.1", ["two"])
    install(env, "fast", {f"fast{SUFFIX}": extension(env.root / f"fast{SUFFIX}", [], ["one"], [good])}, {})
    current = env.root / "current"
    env.variables["LD_LIBRARY_PATH"] = str(current)
    missing = found()
    current.symlink_to("bad")
    wrong = found()
    assert missing and wrong and missing != wrong
    current.unlink()
    current.symlink_to("good")
    assert found() == set()
    before = good.stat()
    shutil.copyfile(bad, good)
    os.utime(good, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found() == wrong
    del env.variables["LD_LIBRARY_PATH"]
    assert found() == missing
