"""Scripts, run by the real shells."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envscan.model.faults import Fault
from envscan.model.shells import Action, Posix, PowerShell, run
from envscan.output.plan_script import render
from envscan.repair.plan import Note, Plan, Stage
from tests.support.snapshots import snapshot

NASTY = [
    "", "a b", "it's", '"q"', "$(touch pwned)", "`touch pwned`", "$HOME", "~", "=ls", "a:=ls", "*",
    "a\ntouch pwned\n", "\r", "\\", "; touch pwned #", "’; touch pwned; ’", "\x1b[2J", "é☃\U0001f600",
    "{a,b}", "!!", "-n", "@a", "numpy<2", "a,b", "1e3", "#> <#", "\u2028touch pwned",
]  # fmt: skip
RECORD = "import json, os, sys; json.dump([sys.argv[1:], os.environ.get('KEPT')], open('seen', 'w'))"


def needing(*programs):
    return [
        pytest.param(
            name, marks=pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")
        )
        for name in programs
    ]


POSIX = needing("bash", "dash", "zsh")
ALL = POSIX + needing("pwsh")


def stage(*actions, text="step"):
    return Stage("install", text, frozenset({0}), actions, undo=(run("echo", text),), notes=(text,))


def source(shell, folder, stages, before="", after="", text="fault"):
    note = (Note(frozenset({0}), text),)
    repair = Plan(snapshot(), (Fault("id", "error", text),), tuple(stages), (), note, note)
    script = render(repair, PowerShell() if shell == "pwsh" else Posix())
    (folder / "fix.ps1").write_text(script, encoding="utf-8")
    options = ["-NoProfile", "-Command"] if shell == "pwsh" else ["-c"]
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
    variables |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    command = [shell, *options, f"{before}\n. ./fix.ps1\n{after}"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)


def python(code, *arguments):
    return run(sys.executable, "-S", "-c", code, *arguments)


@pytest.mark.parametrize("shell", ALL)
def test_any_text_stays_text(shell, tmp_path):
    everything = " ".join(NASTY)
    stages = [stage(Action("set", ("KEPT", everything)), python(RECORD, *NASTY), text=everything)]
    result = source(shell, tmp_path, stages, text=everything)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "seen").read_text()) == [NASTY, everything]
    assert not (tmp_path / "pwned").exists()
    assert "\x1b" not in result.stderr + (tmp_path / "fix.ps1").read_text()


@settings(max_examples=40)
@given(
    st.lists(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])) | st.just("\udcff"))
)
def test_posix_quoting_gives_back_the_bytes(words):
    command = Posix().command(run("printf", "%s\\0", "first", *words))
    printed = subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[1:-1] == [os.fsencode(word) for word in words]


@pytest.mark.parametrize("shell", ALL)
def test_files_and_variables_change_in_the_sourcing_shell(shell, tmp_path):
    name = "-a [b]'s *"
    (tmp_path / name).write_text("mine")
    actions = [
        Action("folder", (str(tmp_path / "x" / "y"),)),
        Action("copy", (name, "x/y/copy")),
        Action("rename", (name, "moved")),
        Action("folder", (str(tmp_path / "gone"),)),
        Action("discard", ("gone",)),
        Action("unset", ("HOME",)),
        Action("set", ("KEPT", "yes")),
    ]
    variables = source(shell, tmp_path, [stage(*actions)], after="env").stdout.splitlines()
    assert "KEPT=yes" in variables
    assert not any(line.startswith("HOME=") for line in variables)
    assert (tmp_path / "x/y/copy").read_text() == (tmp_path / "moved").read_text() == "mine"
    assert not (tmp_path / "gone").exists()


@pytest.mark.parametrize(
    "failing", [python("exit(3)"), run("no-such-program"), Action("rename", ("no", "x"))]
)
@pytest.mark.parametrize("shell", ALL)
def test_failing_step_stops_the_rest_but_not_a_strict_shell(shell, failing, tmp_path):
    stages = [
        stage(run("touch", "first")),
        stage(failing, run("touch", "third")),
        stage(run("touch", "third")),
    ]
    strict = "$ErrorActionPreference = 'Stop'" if shell == "pwsh" else "set -eu"
    result = source(shell, tmp_path, stages, before=strict, after="echo alive")
    assert result.stdout.strip() == "alive"
    assert "step 2 of 3 failed. Step 1 was done. Step 3 was not run." in result.stderr
    assert ((tmp_path / "first").exists(), (tmp_path / "third").exists()) == (True, False)


@pytest.mark.parametrize("kind", ["copy", "rename"])
@pytest.mark.parametrize("shell", ALL)
def test_nothing_is_overwritten(shell, kind, tmp_path):
    (tmp_path / "file").write_text("pristine")
    (tmp_path / "backup").write_text("edited")
    result = source(shell, tmp_path, [stage(Action(kind, ("file", "backup")))])
    assert ((tmp_path / "backup").read_text(), "failed" in result.stderr) == ("edited", True)


@pytest.mark.parametrize("shell", POSIX)
@pytest.mark.parametrize(("program", "status"), [("true", "0"), ("false", "1")])
def test_status_tells_and_no_function_is_left(shell, program, status, tmp_path):
    result = source(shell, tmp_path, [stage(run(program))], after="echo $?; command -v envscan_fix")
    assert result.stdout.strip() == status


def test_line_break_in_a_path_leaves_the_command_on_one_line():
    command = Posix().command(run("printf", "%s", "/a\n\nb/python"))
    assert command.isprintable()
    assert subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout == b"/a\n\nb/python"
