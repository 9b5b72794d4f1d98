"""The commands other than a scan, and the handling of children, on Windows."""

import json
import shutil
from collections.abc import Iterator

from scripts.wine.bottle import PYTHON, Bottle, link, windows
from scripts.wine.cases import TORCH_1_13

# A grandchild holds the pipe, and must end with the child.
_ORPHAN = """
import os, psutil, sys, time
from envscan.system.children import Child
code = '''import subprocess, sys
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdout=1).pid, "caf\\\\xe9")'''
number, word = Child([sys.executable, "-c", code], os.environ).wait(time.monotonic() + 120).output.split()
assert word == "caf\\xe9", ascii(word)
try:
    psutil.Process(int(number)).wait(30)
except psutil.NoSuchProcess:
    pass
"""
_TRACEBACK = """Traceback (most recent call last):
  File "C:\\Users\\Ren\xe9e\\env\\Lib\\site-packages\\torch\\__init__.py", line 148, in <module>
    raise err
OSError: [WinError 126] The specified module could not be found. Error loading \
"C:\\Users\\Ren\xe9e\\env\\Lib\\site-packages\\torch\\lib\\fbgemm.dll" or one of its dependencies.
"""


def problems(bottle: Bottle) -> Iterator[str]:
    for name, holds, seen in _observations(bottle):
        print(f"  {name}: {'as expected' if holds else 'NOT as expected'}", flush=True)
        if not holds:
            yield f"{name}: {str(seen)[-1500:]}"


def _observations(bottle: Bottle) -> Iterator[tuple[str, bool, object]]:
    ran = bottle.run([bottle.folder / "scanner" / "python.exe", "-c", _ORPHAN])
    yield "a child's descendants end with it", ran.status == 0, ran

    ran = bottle.envscan("explain", "-", text=_TRACEBACK)
    yield "explain reads a cp1252 pipe", ran.status == 0 and "libomp140" in ran.output, ran

    # A venv inside the user's profile, whose names no legacy code page can spell.
    bottle.reset(f"python={PYTHON} vc14_runtime")
    [home] = (each for each in (bottle.folder / "prefix/drive_c/users").iterdir() if each.name != "Public")
    venv = home / "my \u74b0\u5883"
    shutil.rmtree(venv, ignore_errors=True)
    spelled = f"C:\\users\\{home.name}\\{venv.name}"
    bottle.run([bottle.python, "-m", "venv", "--without-pip", spelled])
    link(bottle.wheels("psutil==5.9.8", "i686"), venv / "Lib" / "site-packages")
    ran = bottle.envscan("--python", spelled.upper(), "--json")
    report = json.loads(ran.output or "{}")
    yield "a venv is scanned", ran.status == 1 and report["snapshot"]["interpreter"]["kind"] == "venv", ran
    yield "the profile's path is redacted", f"users\\\\{home.name}".lower() not in ran.output.lower(), ran
    ran = bottle.envscan("fix", "--python", spelled, "--offline")
    code = ran.output.partition("& {")[2]
    yield "fix prints PowerShell commands in ASCII", "[char]0x74b0" in code and code.isascii(), ran
    on_path = {"WINEPATH": f"{spelled}\\Scripts"}
    ran = bottle.envscan("run", "--", "python", "-c", "import psutil", variables=on_path)
    yield "run stops a job that would fail", ran.status == 1 and "is not started" in ran.errors, ran
    job = "import sys; print(sys.argv[1]); sys.exit(7)"
    ran = bottle.envscan("run", "--", "python", "-c", job, 'a "b" c', variables=on_path)
    yield "run passes arguments and status on", ran[:2] == (7, 'a "b" c\n'), ran

    link(bottle.wheels(TORCH_1_13), bottle.site)
    target = ("--python", windows(bottle.environment), "--timeout", "800")
    ran = bottle.envscan("which", "C10.DLL", *target)
    yield (
        "which finds a DLL",
        ran.status == 0 and "* " in ran.output and "from torch 1.13.1" in ran.output,
        ran,
    )
    ran = bottle.envscan("--deep", "--json", "--require", "torch", *target)
    steps = json.loads(ran.output)["snapshot"]["deep"]["steps"] if ran.output else []
    outcomes = {step["outcome"] for step in steps}
    yield (
        "--deep computes",
        ran.status == 0 and "passed" in outcomes and "failed" not in outcomes,
        steps or ran,
    )
