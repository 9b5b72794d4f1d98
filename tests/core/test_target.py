"""Which interpreter is scanned, and what is said of one that does not answer."""

import glob
import os
import shutil
import subprocess
import sys

import pytest

import envscan
from envscan.sources.python import target
from tests.support.envs import Env, problems, write


def interpreter(env, *arguments):
    return env.document(*arguments)["snapshot"]["interpreter"]


def other_python(version):
    """A real CPython of that version, from PATH or pyenv."""
    pyenv = glob.glob(os.path.expanduser(f"~/.pyenv/versions/{version}.*/bin/python"))
    for path in [*pyenv, shutil.which(f"python{version}")]:
        if path and subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return path
    return pytest.skip(f"no Python {version} here")


def program(path, text):
    write(path, text)
    path.chmod(0o755)
    return path


def test_the_shells_python_is_scanned_and_the_lack_of_torch_is_said_first(env):
    done = env.envscan()
    first, second = done.stdout.splitlines()[:2]
    assert done.returncode == 0
    assert "has no torch" in first
    assert str(env.python) in second


def test_envscans_private_environment_on_path_is_passed_over(env, tmp_path, monkeypatch):
    private = Env(tmp_path / "tool")
    write(private.prefix / "uv-receipt.toml", "")
    monkeypatch.setattr(sys, "prefix", str(private.prefix))
    both = {"PATH": f"{private.python.parent}:{env.python.parent}"}
    assert target.choose(None, both, str(env.project)) == (str(env.python), "")
    (private.prefix / "uv-receipt.toml").unlink()  # now it is an environment like any other
    assert target.choose(None, both, str(env.project)) == (str(private.python), "")


def test_python_dash_m_scans_that_interpreter(env):
    done = env.run(sys.executable, "-m", "envscan", "--require", "os")
    assert sys.executable in done.stdout.splitlines()[1]


@pytest.mark.parametrize("inside", ["", "bin"])
def test_an_environment_folder_stands_for_its_interpreter(env, inside):
    assert interpreter(env, "--python", env.prefix / inside)["executable"] == str(env.python)


@pytest.mark.parametrize("version", ["3.6", "3.8", "3.13"])
def test_other_pythons_are_scanned_and_their_suspects_tried(tmp_path, version):
    env = Env(tmp_path, other_python(version))
    env.install("app", files={"app.py": "import lib\nassert lib.NEW\n"}, requires=["lib>=2"])
    env.install("lib", files={"lib.py": "NEW = False\n"})
    report = env.scan()
    assert report.to_dict()["snapshot"]["interpreter"]["version"].startswith(f"{version}.")
    assert problems(report)["requirement-violated"].confirmation == "reproduced"


def test_python_2_is_refused_by_name():
    with pytest.raises(envscan.ScanError, match=r"is Python 2\.7"):
        envscan.scan(other_python("2.7"), cache=False)


def test_each_path_entry_has_its_origin(tmp_path):
    env = Env(tmp_path, user_site=True)
    env.user_site.mkdir(parents=True)
    for name in ("extra", "checkout", "shared"):
        (tmp_path / name).mkdir()
    write(env.site / "shared.pth", f"{tmp_path / 'shared'}\n")
    write(env.site / "__editable__.app-1.0.pth", f"{tmp_path / 'checkout'}\n")
    env.variables["PYTHONPATH"] = "../extra"
    origins = {entry["path"]: entry["origin"] for entry in interpreter(env)["path"]}
    real = env.run(env.python, "-c", "import os, sys; print(*map(os.path.abspath, sys.path), sep='\\n')")
    assert list(origins) == real.stdout.splitlines()
    assert {path: origin for path, origin in origins.items() if origin != "standard library"} == {
        str(env.project): "working folder",
        str(tmp_path / "extra"): "PYTHONPATH",
        str(env.user_site): "user site",
        str(env.site): "environment",
        str(tmp_path / "checkout"): "editable",
        str(tmp_path / "shared"): ".pth",
    }


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("#!/bin/sh\necho hello\n", "is not a working Python"),
        ("#!/bin/sh\nkill -SEGV $$\n", "SIGSEGV"),
        ("#!/bin/sh\nexit 3\n", "status 3"),
        ("#!/bin/sh\nexec sleep 60\n", "did not answer in time"),
        ("no program at all", "cannot run"),
    ],
)
def test_a_program_that_is_no_python_gets_a_message(env, script, message):
    done = env.envscan("--python", program(env.root / "odd", script), "--timeout", "3")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_missing_interpreter_and_a_dead_link_are_told_apart(env):
    assert "no interpreter at" in env.envscan("--python", env.root / "nothing").stderr
    (env.root / "link").symlink_to(env.root / "gone")
    assert "which does not exist" in env.envscan("--python", env.root / "link").stderr


def test_a_hanging_start_up_hook_is_named(env):
    write(env.site / "slow.pth", "import time; time.sleep(60)\n")
    done = env.envscan("--timeout", "8")
    assert done.returncode == 2
    assert ".pth files" in done.stderr


def test_a_start_up_hook_that_prints_is_harmless_and_one_that_fails_is_a_warning(env):
    write(env.site / "noisy.pth", "import sys; sys.stdout.write('{\"not\": json')\n")
    assert problems(env.scan()) == {}
    write(env.site / "broken.pth", "import long_gone\n")
    assert "long_gone" in " ".join(problems(env.scan())["startup-hook-fails"].evidence)


def test_torchrun_of_another_environment_is_a_warning_and_its_own_is_not(env, tmp_path):
    other = Env(tmp_path / "other")
    env.install("torch", "2.5.1")
    env.variables["PATH"] += f":{other.python.parent}"

    def mismatches():
        return [each for each in env.document()["findings"] if each["id"] == "command-of-another-python"]

    program(other.prefix / "bin/torchrun", f"#!{other.python}\n")
    [finding] = mismatches()
    assert (finding["severity"], str(other.prefix) in finding["summary"]) == ("warning", True)
    program(env.prefix / "bin/torchrun", f'#!/bin/sh\n\'\'\'exec\' "{env.python}" "$0" "$@"\n')
    assert mismatches() == []


def test_an_activated_environment_that_path_passes_over_is_named_with_its_torch(env, tmp_path):
    other = Env(tmp_path / "other")
    write(other.site / "torch/version.py", "__version__ = '2.5.1+cu124'\n")
    env.variables["VIRTUAL_ENV"] = str(other.prefix)
    findings = {each["id"]: each for each in env.document()["findings"]}
    assert findings["activated-environment-unused"]["severity"] == "warning"
    assert f"torch 2.5.1+cu124 is in {other.prefix}" in findings["torch-not-installed"]["evidence"]
    env.variables["VIRTUAL_ENV"] = str(env.prefix)
    assert "activated-environment-unused" not in [each["id"] for each in env.document()["findings"]]


def test_the_report_tells_how_python_was_built(env):
    python = interpreter(env)
    assert f"{python['version']} {python['build']}" == " ".join(sys.version.split())
