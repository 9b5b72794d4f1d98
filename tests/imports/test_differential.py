"""envscan's verdict on a command, against what happens when real interpreters run it."""

import os
import re
import shutil
import subprocess
import zipapp

import pytest

from envscan.sources.job.command import Setting, read_command
from tests.schedulers.jobs import program
from tests.support import pythons
from tests.support.envs import Env, problems, write
from tests.support.sweeps import sweep


def agree(env, *command, runs=None, options=()):
    """Returns what envscan said."""
    real = env.run(env.python, "-B", *command)
    scan = env.envscan("run", "--check", *options, "--", env.python, *command)
    assert scan.returncode == (1 if real.returncode else 0), (command, real.stderr, scan.stderr)
    assert "unchecked" not in scan.stderr
    assert runs in (None, real.returncode == 0), real.stderr
    return scan.stderr


def files(env, contents):
    for name, text in contents.items():
        write(env.project / name, text)


def frozen_modules(env, minor):
    files(
        env,
        {"src/runpy.py": "", "src/zipimport/__init__.py": "", "job.py": "from zipimport import zipimporter"},
    )
    if minor >= 11:
        files(
            env,
            {"src/io/__init__.py": "", "src/stat.py": "", "job.py": "from stat import S_ISDIR\nimport io"},
        )
    env.variables["PYTHONPATH"] = "src"
    assert not agree(env, "job.py", runs=True)
    files(env, {"job.py": "from runpy import run_path"})
    agree(env, "job.py", runs=minor >= 11)
    del env.variables["PYTHONPATH"]


def applications(env, minor):
    files(env, {"app/__main__.py": "import sibling", "app/sibling.py": ""})
    assert not agree(env, "-P" if minor >= 11 and minor % 2 else "-I", "app/", runs=True)
    agree(env, "-I", "app/__main__.py", runs=False)
    files(env, {"app/sibling.py": "import gone" if minor % 2 else ""})
    zipapp.create_archive(env.project / "app", env.project / "app.pyz", "/usr/bin/env python")
    agree(env, "-I", "app.pyz", runs=not minor % 2)


def modules_as_programs(env, minor):
    main = "open('ran', 'w')\nif __name__ == '__main__':\n    from . import cli"
    env.install(
        "tool", files={"tool/__init__.py": "", "tool/__main__.py": main, "tool/cli.py": "import gone"}
    )
    env.install("library")
    assert "gone" in agree(env, "-m", "tool", runs=False)
    assert "without a __main__.py" in agree(env, "-m", "library", runs=False)


def dangling_links(env, minor):
    env.install("linked")
    files(env, {"job.py": "import linked"})
    (env.project / "linked.py").symlink_to("nowhere")
    assert not agree(env, "job.py", runs=True)


def standard_library(env, minor):
    """One line a script, in one scan."""
    lines = [
        *(
            "from ast import Num",
            "import ast\nast.Str",
            "from pkgutil import find_loader",
            "import sre_parse",
        ),
        *("from pkgutil import get_loader", "from typing import Self", "from itertools import batched"),
        *("from importlib.abc import Finder", "from urllib.request import URLopener", "import typing.io"),
        *("from pathlib import UnsupportedOperation", "from os.path import join", "from ast import Name"),
        *("from collections.abc import Mapping", "from re import IGNORECASE", "from glob import glob1"),
        *("match 1:\n    case 1: pass", "type X = int", "def broken(:"),
    ]
    scripts = {f"job{number:02}.py": line for number, line in enumerate(lines)}
    files(env, scripts)
    failing = {name for name in scripts if env.run(env.python, name).returncode}
    report = env.scan(scripts=[env.project / name for name in scripts])
    said = " ".join(f"{each.summary} {each.evidence}" for each in report.findings if each.severity == "error")
    for name, line in scripts.items():
        wanted = re.sub(r"from (.*) import ", r"\1.", line.splitlines()[-1]).removeprefix("import ")
        assert (name in said or wanted in said) == (name in failing), (line, said)


KINDS = [frozen_modules, applications, modules_as_programs, dangling_links, standard_library]


MINORS = sweep([8, 13], slow=sorted(set(pythons.MINORS) - {8, 13}))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("minor", MINORS)
def test_each_python(tmp_path, minor, kind):
    kind(Env(tmp_path, pythons.python(minor) or pytest.skip(f"no Python 3.{minor}")), minor)


@pytest.mark.real
@pytest.mark.parametrize("minor", pythons.MINORS[-2:])
@pytest.mark.slow
def test_newest_pythons_from_conda_forge(tmp_path, minor):
    if pythons.python(minor) or not shutil.which("micromamba"):
        pytest.skip("it is tested above, or there is no micromamba")
    create = [
        "micromamba",
        "create",
        "-qy",
        "-p",
        tmp_path / "base",
        "-c",
        "conda-forge",
        f"python=3.{minor}",
    ]
    subprocess.run(create, check=True)
    pythons.compile_agents(tmp_path / "base/bin/python")
    for kind in KINDS:
        kind(Env(tmp_path / kind.__name__, tmp_path / "base/bin/python"), minor)


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("-m src.proj", False),
        ("-m src.proj.tool", False),
        ("-m src.proj.fine", True),
        ("-m src", False),
        ("-m json.tool --help", True),
        ("-m email", False),
        ("-m math", False),
        ("src", False),
    ],
)
def test_programs_of_the_project(env, command, runs):
    files(
        env,
        {
            "src/proj/__init__.py": "",
            "src/proj/__main__.py": "import gone",
            "src/proj/fine.py": "from . import tool",
        },
    )
    files(env, {"src/proj/tool.py": "if __name__ == '__main__':\n    import gone"})
    agree(env, *command.split(), runs=runs)


@pytest.mark.parametrize(("code", "runs"), [("from shutil import gone", False), ("if 0: import gone", True)])
def test_code_on_the_command_line(env, code, runs):
    agree(env, "-c", code, runs=runs)


def test_installed_program_is_never_started_by_a_trial(env):
    env.install(
        "tool",
        files={
            "tool.py": f"open({str(env.root / 'ran')!r}, 'w')\nif __name__ == '__main__':\n    import gone"
        },
    )
    assert env.envscan("run", "--check", "--", env.python, "-m", "tool").returncode == 1
    assert not (env.root / "ran").exists()


def test_package_whose_links_all_dangle(env):
    env.install("app", files={"app.py": "from linked import name"})
    (env.site / "linked").mkdir()
    (env.site / "linked/__init__.py").symlink_to("nowhere")
    files(env, {"job.py": "import app"})
    agree(env, "job.py", runs=False)


def test_submodule_whose_link_dangles(env):
    env.install("app", files={"app/__init__.py": "from . import part"})
    (env.site / "app/part.py").symlink_to("nowhere")
    agree(env, "-c", "import app", runs=False)


def test_archive_on_the_path_is_read_again_once_it_changes(env):
    env.variables["PYTHONPATH"] = "lib.zip"
    for code in ("", "import gone"):
        files(
            env,
            {
                "lib/zipped/__init__.py": "from . import part",
                "lib/zipped/part.py": code,
                "job.py": "import zipped",
            },
        )
        shutil.make_archive(env.project / "lib", "zip", env.project / "lib")
        agree(env, "job.py", runs=not code)


def test_no_number_of_waived_suspects_hides_another(env):
    for number in range(251):
        env.install(f"p{number:03}", files={f"p{number:03}.py": f"import gone{number}"})
    report = env.scan(ignore=[f"module-missing:p{number:03}" for number in range(250)], confirm=False)
    assert report.exit_code == 1
    assert [each.packages[1] for each in report.findings if each.severity == "error" and not each.waived] == [
        "p250"
    ]


def test_folder_of_many_runs_is_still_no_package(env):
    files(env, {f"wandb/run_{number}/log": "" for number in range(60)})
    (env.project / "wandb/latest").symlink_to(".")
    assert "required-module-missing" in problems(env.scan(require=["wandb"]))


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("accelerate launch --use_deepspeed", "x:."),
        ("accelerate launch --config_file=zero.yaml", "x:."),
        ("accelerate launch --config_file zero.yaml --multi_gpu", "x"),
        ("accelerate launch", "x"),
        ("deepspeed --hostfile hosts", ".:x"),
        ("deepspeed --force_multi -H none", ".:x"),
        ("deepspeed -H hosts --num_nodes 1", "x"),
        ("deepspeed -H hosts --include=a:0", "x"),
        ("deepspeed -H none", "x"),
    ],
)
def test_launchers_that_add_the_working_folder(env, line, path):
    files(
        env,
        {"zero.yaml": "distributed_type: DEEPSPEED\n", "hosts": "a slots=2\nb slots=2\n", "bin/job.py": ""},
    )
    program(env.python.with_name(line.split()[0]), f"#!{env.python}\n")
    setting = Setting(env.variables | {"PYTHONPATH": "x"}, str(env.project))
    [target] = read_command([*line.split(), "bin/job.py"], setting).launches
    assert target.variables["PYTHONPATH"] == path.replace(".", str(env.project)).replace(":", os.pathsep)


def tried(then, handler="HAS = False"):
    return f"try:\n    import bad\n    HAS = True\nexcept ImportError:\n    {handler}\n{then}"


# Python is asked to echo the install, so a job that needs one to work is not here.
INSTALL = "os.system('echo pip install -q %s')\n"


@pytest.mark.parametrize(
    ("code", "runs"),
    [
        ("sys.path.append(os.getenv('ROOT', '.'))\nimport torch", False),
        ("sys.path.append(os.environ.get('ROOT') or 'lib')\nimport inner", True),
        ("os.environ['ROOT'] = 'lib'\nsys.path.append(os.getenv('ROOT', '.'))\nimport inner", True),
        ("sys.path.append(os.path.expanduser('~/code'))\nimport torch", False),
        ("sys.path.insert(0, os.path.split(os.path.realpath(__file__))[0])\nimport torch", False),
        ("import torch\nsys.path.append(sys.argv[0])", False),
        ("def add():\n    sys.path.append('LIB'.lower())\n    return 1\nif add():\n    import inner", True),
        ("def setup():\n    " + INSTALL % "foo" + "import torch", False),
        ("import torch\n" + INSTALL % "torch", False),
        (INSTALL % "six transformers==4.40" + "import torch", False),
        ("with open('made.py', 'w'):\n    pass\nimport made", True),
        (tried("if HAS:\n    from bad import name"), True),
        (tried("else:\n    import bad.part"), True),
        (
            tried(
                "def f():\n    if bad is None:\n        return\n    import bad.part as p\nf()", "bad = None"
            ),
            True,
        ),
        (tried("if not HAS:\n    from bad import name"), False),
        (tried("else:\n    import bad").replace("bad", "good", 1), False),
        ("with open(__file__) as f:\n    import gone", False),
        ("import unittest\nwith unittest.TestCase().assertRaises(ImportError):\n    import gone", True),
        ("class T(dict):\n    def __init__(self):\n        import gone\nT()", False),
        ("class T(dict):\n    def __init__(self):\n        import gone\nkind = T", True),
        ("from __future__ import annotations", False),
        ("return 1", False),
        ("from os import process_cpu_count", None),
        ("from os import getcwd, getcwdu", False),
    ],
)
def test_what_is_sure_to_run_and_what_may_mend_it(env, code, runs):
    env.install("good")
    env.install("bad", files={"bad/__init__.py": "from good import gone", "bad/part.py": ""})
    files(env, {"job.py": f"import os, sys\n{code}", "lib/inner.py": ""})
    agree(env, "job.py", runs=runs)


@pytest.mark.parametrize(
    ("job", "first", "runs"),
    [
        ("import ca", "import cb\nA = 1", False),
        ("import ca", "A = 1\nimport cb", True),
        ("import cb, ca", "import cb\nA = 1", True),
        ("if len(__file__):\n    import cb\nimport ca", "import cb\nA = 1", True),
        ("import ca", "def f():\n    import cb\nA = 1\nf()", True),
    ],
)
def test_circular_import(env, job, first, runs):
    files(env, {"job.py": job, "ca.py": first, "cb.py": "from ca import A"})
    agree(env, "job.py", runs=runs)
