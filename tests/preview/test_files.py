"""Requirements files, resolved by the real uv over a real index."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv
import yaml

from envscan.formats.ldcache import LoaderCacheEntry
from envscan.sources.native.elf import search
from envscan.sources.preview.settings import of_pip
from tests.preview.index import stack
from tests.support.envs import Env, write

OLD = "cp36-cp36m-manylinux1_x86_64"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the wheels are tagged for Linux")


def follow(note):
    """Edit the files as a fix says."""
    for number, file, new in re.findall(r"Replace line (\d+) of (\S+) with `(.*?)`\.", note):
        lines = Path(file).read_text().split("\n")
        lines[int(number) - 1] = new
        Path(file).write_text("\n".join(lines))
    for new, file in re.findall(r"Add `(.*?)` to (\S+)\.(?: |$)", note):
        Path(file).write_text(f"{Path(file).read_text()}\n{new}")


def really_works(index, module):
    options = [
        "--target",
        "site",
        "--no-cache",
        "--default-index",
        f"{index.url}/simple",
        "-p",
        sys.executable,
    ]
    installing = [uv.find_uv_bin(), "pip", "install", "--exact", "-r", "requirements.txt", *options]
    importing = [sys.executable, "-SBc", f"import sys; sys.path.insert(0, 'site'); import {module}"]
    return all(subprocess.run(each, capture_output=True).returncode == 0 for each in (installing, importing))


@pytest.fixture
def shelf(index):
    index.wheel("hub", "1.0", files={"hub/__init__.py": "def fetch(): pass"})
    index.wheel("hub", "2.0", files={"hub/__init__.py": "def get(): pass"})
    index.wheel("app", "1.0", "hub<2", files={"app/__init__.py": "from hub import fetch"})
    index.wheel("loose", "1.0", "hub", files={"loose/__init__.py": "import yaml"})
    index.wheel("pyyaml", "6.0", files={"yaml/__init__.py": ""})
    index.wheel("fast", "1.0", tag=OLD)
    for version in ("1.5", "1.5.1", "2.0"):
        index.wheel("fast", version)
    index.wheel("future", "1.0")
    index.wheel("future", "2.0", python=">=3.99")  # the page does not say so
    index.wheel("setuptools", "82.0.0")
    return index


@pytest.mark.parametrize(
    ("text", "module", "check", "line", "mended"),
    [
        ("app\nhub==2.0  # new", "app", "requirements-unsatisfiable", 2, "hub==1.0  # new"),
        ("fast==1.0 ; os_name == 'posix'", "fast", "release-unavailable", 1, "fast==1.5.1 ; os_name"),
        ("\nFast == 1.2", "fast", "release-unavailable", 2, "Fast==1.5.1"),
        ("future==2.0", "future", "release-unavailable", 1, "future==1.0"),
        ("fast\nloose", "loose", "module-missing", 2, "pyyaml"),
    ],
)
def test_it_foretells_the_installer_and_its_line_mends(shelf, preview, text, module, check, line, mended):
    answer = preview(text=text)
    assert (answer.status, answer.problems) == (1, [("error", check)])
    assert answer.findings[0]["summary"].startswith(f"requirements.txt:{line}: ")
    assert not really_works(shelf, module)
    follow(answer.note)
    assert mended in Path("requirements.txt").read_text()
    assert preview("requirements.txt").problems == []
    assert really_works(shelf, module)


def test_a_name_that_a_neighbour_dropped_is_found_in_the_wheels(shelf, preview):
    shelf.wheel("tool", "1.0", "hub", files={"tool/__init__.py": "from hub import fetch"})
    shelf.wheel("suite", "1.0", "tool", files={"suite/__init__.py": "import tool"})
    shelf.wheel("idle", "1.0", "tool")
    answer = preview(text="# ours\nsuite")
    assert answer.problems == [("error", "imported-name-missing")]
    assert "line 2 of requirements.txt: suite, which brings in tool" in answer.findings[0]["evidence"]
    assert preview(text="suite\nhub<2").problems == []
    assert preview(text="idle").problems == []  # nothing imports the broken one


def test_of_two_wheels_with_one_file_the_dependants_is_read(shelf, preview):
    shelf.wheel("zippy", "1.0", files={"zippy/__init__.py": "", "alias/__init__.py": "import zippy"})
    shelf.wheel("alias", "1.0", "zippy", files={"alias/__init__.py": "from zippy import old"})
    assert preview(text="alias").problems == [("error", "imported-name-missing")]
    shelf.wheel("idle", "1.0", "alias")
    assert preview(text="zippy").problems == preview(text="zippy\nidle").problems == []


def test_generated_code_that_protobuf_refuses_is_found_in_any_package(shelf, preview):
    compiled = {"google/protobuf/__init__.py": "", "google/_upb/_message.abi3.so": ""}
    shelf.wheel("protobuf", "3.20.3", files={"google/protobuf/__init__.py": ""})
    shelf.wheel("protobuf", "5.0", files=compiled)
    old = "_descriptor.FieldDescriptor(name='a')"
    for version, code in {"1.0": old, "2.0": f"{old} if slow else pool.AddSerializedFile(b'')"}.items():
        files = {"board/__init__.py": "from . import a_pb2", "board/a_pb2.py": code}
        shelf.wheel("board", version, "protobuf", files=files)
    answer = preview(text="board==1.0")
    assert answer.problems == [("error", "source-unloadable")] and "protobuf<4" in answer.note
    assert preview(text="board==1.0\nprotobuf<4").problems == preview(text="board").problems == []


def test_a_library_that_a_wheel_leaves_to_the_system_must_be_there(shelf, preview, monkeypatch, tmp_path):
    shelf.wheel("sounddevice", "0.5")
    guarded = {"player/__init__.py": "try:\n    import sounddevice\nexcept OSError:\n    pass"}
    shelf.wheel("player", "1.0", "sounddevice", files=guarded)
    monkeypatch.setattr(search, "read_entries", lambda _: [LoaderCacheEntry("libc.so.6", "/lib", False)])
    assert preview(text="sounddevice").problems == [("error", "system-library-missing")]
    assert (
        preview("--assume-gpu", "A100", text="sounddevice").problems == preview(text="player").problems == []
    )
    (tmp_path / "libportaudio.so.2").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert preview(text="sounddevice").problems == []


@pytest.mark.parametrize(
    ("statement", "problems"),
    [
        ("from pydantic import BaseSettings", [("error", "imported-name-missing")]),
        ("from pydantic.utils import deep_update", []),
    ],
)
def test_a_name_that_is_served_on_demand_is_not_gone(shelf, preview, statement, problems):
    on_demand = "from ._migration import serve\n__getattr__ = serve(__name__)\n"
    files = {"pydantic/__init__.py": on_demand, "pydantic/utils.py": on_demand}
    files["pydantic/_migration.py"] = "MOVED, GONE = ['deep_update'], ['BaseSettings']\ndef serve(name): pass"
    shelf.wheel("pydantic", "2.9.2", files=files)
    shelf.wheel("tool", "1.0", "pydantic", files={"tool/__init__.py": statement})
    assert preview(text="tool").problems == problems


@pytest.mark.parametrize(
    ("code", "problems"),
    [
        ("from ctypes import WinDLL", [("error", "standard-module-missing")]),
        ("import os\nif os.name == 'nt':\n    from ctypes import WinDLL", []),
    ],
)
def test_a_package_for_windows_cannot_be_imported_elsewhere(shelf, preview, code, problems):
    shelf.wheel("store", "1.0", files={"store.py": code})
    answer = preview(text="store")
    assert answer.problems == problems and ("win32" in answer.note) == bool(problems)


@pytest.mark.parametrize(
    ("call", "status"), [("fill(__name__, {'path': 1})", 0), ("log = fill(__name__)", 1)]
)
def test_a_module_that_hands_itself_on_may_gain_anything(shelf, preview, call, status):
    shelf.wheel("py", "1.0", files={"py/__init__.py": f"def fill(*_): pass\n{call}"})
    shelf.wheel("runner", "1.0", "py", files={"runner.py": "import py\nimport py.io\nPath = py.path"})
    assert preview(text="runner").status == status


def test_includes_and_constraints_keep_their_own_lines(shelf, preview):
    Path("sub").mkdir()
    Path("sub/base.txt").write_text("-c limits.txt\n-r ../requirements.txt\napp")
    Path("sub/limits.txt").write_text("unused==9\nhub>=2")
    answer = preview(text="-r sub/base.txt")
    assert f"Replace line 2 of {Path('sub/limits.txt')} with `hub==1.0`" in answer.note


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfAPP\r\n\r\nFuture\r\n",
        "app\r\nfuture\r\n".encode("utf-16"),
        b"(venv) me@node:~$ pip freeze\napp \\\n   --hash=sha256:00\n\tfuture\n",
        b"app\rfuture # caf\xe9\rpywin32; sys_platform == 'win32'",
    ],
)
def test_a_file_as_it_is_saved_reads_like_a_clean_one(shelf, preview, saved):
    assert preview(text=saved).versions == {"app": "1.0", "hub": "1.0", "future": "1.0"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("app\nhub 1.0", "requirements.txt:2: `hub 1.0` is not a requirement"),
        ("pip install app", "requirements.txt:1:"),
        ("app\n-r gone.txt", "requirements.txt:2 includes gone.txt"),
        ("--python evil\napp", "cannot have the option --python"),
        (b"PK\x03\x04", "a zip archive"),
        ("".join(f"p{n}\n" for n in range(3001)), "more than 3,000"),
    ],
    ids=range(6),
)
def test_bad_input_names_its_line_or_cause(preview, text, message):
    answer = preview(text=text)
    assert answer.status == 2
    assert message in answer.err


OWN_ROW = '[[package]]\nname = "me"\nsource = { virtual = "." }\ndependencies = [{ name = "six" }]\n'


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("uv.lock", "version = 1\n", "empty or cut short"),
        ("uv.lock", f"version = 1\n{OWN_ROW}", "no entry for six"),
        ("poetry.lock", "", "empty or cut short"),
        ("poetry.lock", OWN_ROW, "empty or cut short"),
        ("pylock.toml", 'lock-version = "1.0"\n', "empty or cut short"),
    ],
)
def test_a_lock_that_its_tool_would_refuse_is_no_ok(preview, name, text, cause):
    answer = preview(text=text, name=name)
    assert (answer.status, cause in answer.err) == (2, True)


def test_an_index_that_is_down_gives_no_verdict_unless_it_answered_before(shelf, preview):
    assert preview(text="app").status == 0
    shelf.asked.clear()
    assert (preview("--offline", text="app").status, shelf.asked) == (0, [])
    shelf.down.add("simple")
    answer = preview("--no-cache", text="app")
    assert answer.status == 2
    assert "answers 451" in answer.unchecked


def test_credentials_reach_their_index_and_no_report(shelf, preview, monkeypatch):
    shelf.login = "me:hunter2-secret"
    monkeypatch.setenv("TOKEN", "hunter2-secret")
    assert preview(text=f"-i {shelf.url.replace('//', '//me:${TOKEN}@')}/simple\napp").status == 2
    answer = preview(text=f"-i {shelf.url.replace('//', '//me:hunter2-secret@')}/simple\napp")
    assert answer.status == 0
    assert "hunter2" not in str(answer.document)
    assert not any(b"hunter2" in it.read_bytes() for it in Path("cache").rglob("*") if it.is_file())


def test_only_the_python_files_of_a_wheel_are_downloaded(index, preview):
    index.wheel("big", "1.0", files={"big/__init__.py": "import yaml", "big/blob": os.urandom(4 << 20)})
    assert preview(text="big").status == 1
    assert index.sent < 1 << 18
    index.serves_ranges = False
    assert preview("--no-cache", text="big").status == 1


@pytest.mark.parametrize(
    ("setup", "files", "why"),
    [
        ("import torch", {}, "setup.py imports torch"),
        ("import pkg_resources", {}, "setuptools 82.0.0 does not have"),
        ("from lib import x", {"lib/__init__.py": "from . import a", "lib/a.py": "import numpy"}, "lib/a.py"),
        ("text = open('README.md').read()", {}, "reads README.md"),
        ("ext_modules = [1]", {"a.c": "/* Generated by Cython 0.25.2 */"}, "Cython 0.25.2"),
        ("raise SystemExit(1)", {}, "refuses to be installed, at line 2"),
        ("import sys\nif 'sdist' not in sys.argv:\n sys.exit('no')", {}, "refuses to be installed"),
        ("print 'building'", {}, "Python 2"),
        ("try:\n import pip._internal\nexcept ImportError:\n import pip.req", {}, "imports pip"),
        ("import sys\nif sys.version_info < (3,) or 'install' in sys.argv:\n sys.exit(1)", {}, None),
        ("try:\n import torch\nexcept ImportError: pass", {}, None),
        ("import lib.a", {"lib/__init__.py": "", "lib/a.py": "if not __LIB_SETUP__:\n import joblib"}, None),
        ("text = open('README.md').read()", {"README.md": ""}, None),
        ("import hub", {"pyproject.toml": "[build-system]\nrequires=['setuptools','hub']"}, None),
    ],
)
def test_a_source_archive_is_read_and_never_run(shelf, preview, setup, files, why):
    shelf.wheel("lib", "0.1")
    shelf.source("lib", "1.0", f"open({os.path.abspath('ran')!r}, 'w')\n{setup}", "app", files=files)
    answer = preview(text="lib")
    assert answer.problems[:1] == [("error", "source-build-fails")] * bool(why)
    assert why is None or why in answer.findings[0]["summary"]
    assert (answer.versions["lib"], answer.versions["hub"]) == (
        "1.0",
        "1.0",
    )  # as pip would, not the old wheel
    assert not Path("ran").exists()


def test_a_python_without_a_patch_number_is_not_taken_for_its_first_release(shelf, preview):
    shelf.source("lib", "1.0", "import sys\nif sys.version_info < (3, 9, 2):\n sys.exit('too old')")
    assert [preview("--python-version", each, text="lib").status for each in ("3.9", "3.9.1")] == [0, 1]


@pytest.mark.skipif(os.name == "nt", reason="pip's file has another name")
def test_pips_settings_may_be_spelled_in_any_of_its_ways(tmp_path):
    write(tmp_path / ".pip/pip.conf", "[global]\nindex-url = a\n--find-links = b")
    write(tmp_path / ".config/pip/pip.conf", "[global]\nindex_url = c")
    write(tmp_path / "pip.conf", "[global]\nindex-url = d")
    found = of_pip({"HOME": str(tmp_path)}, str(tmp_path))
    assert (found["index-url"], found["find-links"]) == ("d", "b")


@pytest.mark.parametrize(("pip", "severity"), [("23.0.1", "warning"), ("23.2.1", "error")])
def test_an_old_pip_builds_with_the_environments_own_setuptools(shelf, preview, tmp_path, pip, severity):
    env = Env(tmp_path / "seeded")
    env.install("pip", pip, {"pip/__init__.py": ""})
    env.install("setuptools", "65.5.0", {"setuptools/__init__.py": "", "pkg_resources/__init__.py": ""})
    shelf.source("lib", "1.0", "import pkg_resources")
    assert [each[0] for each in preview("--python", str(env.python), text="lib").problems] == [severity]


def test_a_line_in_condas_spelling_stops_pip(preview):
    answer = preview(text="app\nhub=1.0=py_0\nfast=2.0")
    assert answer.problems == [("error", "requirement-misspelled")] and "`hub==1.0`" in answer.note
    assert answer.findings[0]["summary"].startswith("requirements.txt:2: ")


def test_nothing_that_a_line_points_at_is_run(shelf, preview):
    Path("local").mkdir()
    Path("local/setup.py").write_text(f"open({os.path.abspath('ran')!r}, 'w')")
    answer = preview(text="-e ./local\n-e .\nother @ git+https://github.com/a/b\napp")
    assert (answer.status, Path("ran").exists()) == (0, False)
    assert "what other requires" in answer.unchecked
    assert not any("github" in path for path in shelf.asked)
    assert preview(text="hub @ file:///croot/hub_1690000000000/work").problems == [
        ("error", "release-unavailable")
    ]


def test_a_build_is_judged_for_the_machine_and_the_new_lines_hold(index, preview):
    stack(index, ("2.5.1", "12.4", "0.20.1"), ("2.7.1", "12.6", "0.22.1"))
    text = "torch==2.5.1\ntorchvision==0.20.1"
    assert preview("--assume-gpu", "A100", "--assume-driver", "535", text=text).problems == []
    answer = preview("--assume-gpu", "B200", "--assume-driver", "570", text=text)
    assert answer.problems == [("error", "gpu-architecture-unsupported")]
    follow(answer.note)
    mended = preview("requirements.txt", "--assume-gpu", "B200", "--assume-driver", "570")
    assert (mended.problems, mended.versions["torchvision"]) == ([], "0.22.1+cu128")
    assert "tables of 20" in mended.unchecked


def test_a_cpu_build_fails_only_where_a_gpu_is_wanted(index, preview, tmp_path, monkeypatch):
    stack(index, ("2.5.1", "12.4", "0.20.1"))
    text = "--extra-index-url https://download.pytorch.org/whl/cpu\ntorch==2.5.1"
    assert preview(text=text).problems == []
    (tmp_path / "site.toml").write_text('[partitions.gpu]\ngpu = "A100"\ndriver = "550"')
    monkeypatch.setenv("ENVSCAN_SITE", str(tmp_path / "site.toml"))
    answer = preview("--partition", "gpu", "--gpus", "1", text=text)
    assert answer.problems == [("error", "torch-without-cuda")]
    assert "has gpu" in preview("--partition", "other", text=text).err


def test_a_local_build_gets_its_index(index, preview):
    stack(index, ("2.5.1", "12.4", "0.20.1"))
    answer = preview(text="torch==2.5.1+cu118\ntorchvision==0.20.1+cu118")
    assert answer.problems == [("error", "release-unavailable")]
    assert "Add `--extra-index-url https://download.pytorch.org/whl/cu118`" in answer.note


PROJECT = """[project]
name = "mine"
version = "1"
requires-python = ">=3.8"
dependencies = ["app"]
[project.optional-dependencies]
dev = [
    "fast==1.0",
]
all = ["mine[dev]"]
"""


def test_a_project_is_judged_with_the_extras_that_are_asked_for(shelf, preview):
    assert preview(text=PROJECT, name="pyproject.toml").problems == []
    assert (
        'line 8 of pyproject.toml with `"fast==1.5.1",`' in preview("pyproject.toml", "--extra", "all").note
    )
    assert "no extra or group called new" in preview("pyproject.toml", "--extra", "new").err
    assert preview("pyproject.toml", "--python-version", "3.7").problems == [("error", "release-unavailable")]
    poetry = '[tool.poetry.dependencies]\npython = "^3.8"\nfast = { version = "1.0" }'
    assert '`fast = { version = "1.5.1" }`' in preview(text=poetry, name="pyproject.toml").note


def test_locks_that_uv_wrote_are_judged_without_the_index(shelf, preview):
    stack(shelf, ("2.5.1", "12.4", "0.20.1"))
    Path("pyproject.toml").write_text(PROJECT.replace('["app"]', '["app", "torch"]').replace("1.0", "2.0"))
    exporting = ["export", "--all-extras", "-o", "pylock.toml", "--no-cache", "-p", sys.executable]
    subprocess.run([uv.find_uv_bin(), *exporting, "--default-index", f"{shelf.url}/simple"], check=True)
    shelf.asked.clear()
    assert preview("uv.lock").versions == {"app": "1.0", "hub": "1.0", "torch": "2.5.1"}
    answer = preview("uv.lock", "--assume-gpu", "B200")
    line = Path("uv.lock").read_text().split("\n").index('name = "torch"') + 1
    assert answer.findings[0]["summary"].startswith(f"uv.lock:{line}: torch 2.5.1 has no kernels")
    assert answer.commands[0].startswith("uv add torch==2.7.1+cu128 --index")
    assert preview("pylock.toml", "--assume-gpu", "B200").problems == [
        ("error", "gpu-architecture-unsupported")
    ]
    assert shelf.asked == []


POETRY = """[[package]]
name = "app"
version = "1.0"
python-versions = "*"
files = [{file = "app-1.0-py3-none-any.whl"}]
[package.dependencies]
pywin32 = {version = "*", markers = "sys_platform == \\"win32\\""}
fast = "*"

[[package]]
name = "pywin32"
version = "300"
files = [{file = "pywin32-300-cp36-cp36m-win_amd64.whl"}]

[[package]]
name = "fast"
version = "1.0"
files = [{file = "fast-1.0-TAG.whl"}]

[metadata]
python-versions = "^3.6"
content-hash = "0"
lock-version = "2.0"
"""


def test_an_old_poetry_lock_is_followed_by_its_markers(preview):
    assert preview(text=POETRY.replace("TAG", "py3-none-any"), name="poetry.lock").problems == []
    answer = preview(text=POETRY.replace("TAG", OLD), name="poetry.lock")
    assert [each["packages"] for each in answer.findings] == [["fast"]]
    assert preview("poetry.lock", "--python-version", "3.6").problems == []
    assert "cannot read poetry.lock" in preview(text=POETRY[:30], name="poetry.lock").err


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_conda_solves_its_part_and_pip_goes_on_from_there(shelf, preview, tmp_path, monkeypatch):
    rows = [
        ("python", "3.10.4", []),
        ("pip", "24.0", []),
        ("hub", "2.0", ["python"]),
        ("old", "1.0", ["python <3"]),
        ("numpy", "1.26.4", []),
        ("frames", "1.0", ["numpy >=1.22,<2.0a0"]),
    ]
    packages = {
        f"{name}-{version}-py_0.tar.bz2": {
            "name": name,
            "version": version,
            "build": "py_0",
            "build_number": 0,
            "depends": needs,
        }
        for name, version, needs in rows
    }
    for subdir, listed in (("noarch", packages), ("linux-64", {}), ("linux-aarch64", {})):
        write(tmp_path / "channel" / subdir / "repodata.json", json.dumps({"packages": listed}))
    for name, value in (
        ("ROOT_PREFIX", str(tmp_path / "mamba")),
        ("NO_RC", "true"),
        ("ADD_PIP_AS_PYTHON_DEPENDENCY", "false"),
    ):
        monkeypatch.setenv(f"MAMBA_{name}", value)
    start = (
        f"channels: [{(tmp_path / 'channel').as_uri()}, nodefaults]\ndependencies:\n- python=3.10\n- hub\n"
    )
    answer = preview(text=f"{start}- pip:\n  - fast==1.0\n", name="environment.yml")
    assert "environment.yml:6: fast 1.0 has no wheel for Python 3.10" in answer.findings[0]["summary"]
    assert preview(text=f"{start}- pip: [loose, pyyaml]", name="environment.yml").versions["hub"] == "2.0"
    assert preview(text=f"{start}- old", name="environment.yml").findings[0]["packages"][0] == "old"
    shelf.wheel("numpy", "2.1")
    shelf.wheel("vision", "1.0", "numpy")
    shelf.wheel("vision", "2.0", "numpy>=2")
    shelf.wheel("kit", "1.0", "numpy", "vision")
    shelf.wheel("frames", "1.0", "numpy<2")
    assert preview(text=f"{start}- frames\n- pip: [kit]", name="environment.yml").status == 1
    answer = preview(text=f"{start}- frames\n- pip: [kit, frames]", name="environment.yml")
    assert (answer.status, answer.versions["numpy"]) == (0, "1.26.4")
    assert "neither a package nor a channel" in preview(text=f"{start}- --file=x", name="environment.yml").err


def test_a_solver_that_ran_out_of_time_is_not_waited_for_again(preview, tmp_path, monkeypatch):
    write(tmp_path / "bin/micromamba", f"#!/bin/sh\necho >> {tmp_path}/calls\nexec sleep 60")
    (tmp_path / "bin/micromamba").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    for seconds in ("3", "1"):
        answer = preview("--timeout", seconds, text="dependencies: [python]", name="environment.yml")
        assert answer.status == 2 and "micromamba found no answer" in answer.unchecked
    assert Path("calls").read_text() == "\n"


def test_the_hook_takes_the_files_that_preview_reads():
    [hook] = yaml.safe_load(Path(__file__).parents[2].joinpath(".pre-commit-hooks.yaml").read_text())
    taken = ["requirements-dev.txt", "a/pyproject.toml", "pylock.gpu.toml", "uv.lock", "environment.yaml"]
    taken += ["pixi.lock", "requirements/gpu.txt"]
    assert [each for each in [*taken, "notes.txt", "Cargo.lock"] if re.search(hook["files"], each)] == taken
