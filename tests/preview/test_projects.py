"""What a project's tool installs, and fixes that its real tool accepts."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import uv

from envscan.formats.ldcache import LoaderCacheEntry
from envscan.sources.native.elf import search
from tests.preview.index import stack
from tests.preview.test_files import OLD, POETRY, follow
from tests.support.envs import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the wheels are tagged for Linux")
NEW_GPU = ("--assume-gpu", "B200", "--assume-driver", "570")
START = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.10"\n'
TORCH = "https://download.pytorch.org"


@pytest.fixture
def shelf(index):
    stack(index, ("2.5.1", "12.4", "0.20.1"), ("2.7.1", "12.6", "0.22.1"))
    for version, build in (("2.5.1", "cu118"), ("2.7.1", "cu128")):
        index.wheel("torch", f"{version}+{build}", page=f"/whl/{build}/torch")
    for name in ("a", "b", "c"):
        index.wheel(name, "1.0")
    return index


def run_uv(index, *words):
    words = [each.replace(TORCH, index.url) for each in words]
    options = ["--no-cache", "-p", sys.executable, "--default-index", f"{index.url}/simple"]
    subprocess.run([uv.find_uv_bin(), *words, *options], check=True)


def test_a_lock_gives_what_uv_sync_installs(shelf, preview, tmp_path):
    parts = """[dependency-groups]
dev = ["a"]
train = ["b"]
[project.optional-dependencies]
cpu = []
gpu = []
[tool.uv]
default-groups = ["train"]
conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
workspace.members = ["side"]
"""
    write(tmp_path / "pyproject.toml", START + parts)
    write(tmp_path / "side/pyproject.toml", START.replace("mine", "side") + 'dependencies = ["c"]')
    run_uv(shelf, "lock")
    assert preview("uv.lock", "--extra", "GPU").versions == {"b": "1.0"}
    assert "no extra or group called gpuu" in preview("uv.lock", "--extra", "gpuu").err
    assert "cpu and gpu exclude" in preview("uv.lock", "--extra", "gpu", "--extra", "cpu").err


def test_poetry_leaves_an_optional_group_out(preview):
    lock = POETRY.replace("TAG", OLD).replace('name = "fast"', 'groups = ["old"]\nname = "fast"')
    lock = lock.replace('version = "300"', "markers = \"os_name == 'nt'\"")
    assert "Choose another release of it, or use Python 3.6" in preview(text=lock, name="poetry.lock").note
    Path("pyproject.toml").write_text("[tool.poetry.group.old]\noptional = true")
    assert preview("poetry.lock").problems == [("error", "lock-outdated")]
    assert ("error", "release-unavailable") in preview("poetry.lock", "--extra", "old").problems


# Each with the hash that Poetry 2.5.4 gives it.
BY_POETRY = (
    '[tool.poetry.dependencies]\npython = "^3.8"\n',
    "935b488be9f11b23f14aa1ce3bed4013d88bd77462534b5e4fe5bb82b485bfe9",
)
STANDARD = (
    '[project]\ndependencies = ["sounddevice"]\n',
    "41cdf28232366a8cc812b7085f32bba517d1f8b35d2ef113b05b56ecd13f53dd",
)
GROUPS = (
    STANDARD[0] + '[dependency-groups]\ndev = ["a"]\n',
    "881e0cd89d1d510618d5b1fcc9cd6cb23e99aa35738a1a9e558325eb9cfd75a9",
)


def poetry_lock(project, digest, version='lock-version = "2.0"'):
    Path("pyproject.toml").write_text(project)
    Path("poetry.lock").write_text(f'[metadata]\n{version}\ncontent-hash = "{digest}"')
    return "poetry.lock"


def test_poetry_refuses_a_lock_that_is_for_another_project_or_too_old(preview, tmp_path):
    for fresh in (BY_POETRY, STANDARD, GROUPS, (GROUPS[0], STANDARD[1])):
        assert preview(poetry_lock(*fresh)).problems == []
    stale = preview(poetry_lock(BY_POETRY[0] + 'app = "*"', BY_POETRY[1]))
    assert stale.problems == [("error", "lock-outdated")] and "poetry lock" in stale.note
    assert "with Poetry 1" in preview(poetry_lock(*BY_POETRY, version="")).note
    assert "with Poetry 1" in preview(poetry_lock(BY_POETRY[0] + STANDARD[0], BY_POETRY[1])).note


def test_the_poetry_that_is_installed_may_take_an_old_lock(preview, tmp_path, monkeypatch):
    write(tmp_path / "tool/bin/poetry", "")
    (tmp_path / "tool/bin/poetry").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "tool/bin"), prepend=":")
    assert preview(poetry_lock(*BY_POETRY, version="")).problems == [("warning", "lock-outdated")]
    (record := tmp_path / "tool/lib/python3/dist-packages/poetry-2.1.0.dist-info").mkdir(parents=True)
    assert preview("poetry.lock").problems == [("error", "lock-outdated")]
    record.rename(record.with_name("poetry-1.8.5.dist-info"))
    assert preview(poetry_lock(*BY_POETRY, version="")).problems == []
    assert preview(poetry_lock(BY_POETRY[0], "0")).status == 1


def test_a_locked_package_needs_its_system_library(preview, monkeypatch):
    monkeypatch.setattr(search, "read_entries", lambda _: [LoaderCacheEntry("libc.so.6", "/lib", False)])
    lock = Path(poetry_lock(*STANDARD)).read_text() + '\n[[package]]\nname = "sounddevice"\nversion = "0.5"'
    assert preview(text=lock, name="poetry.lock").problems == [("error", "system-library-missing")]
    assert preview("poetry.lock", "--assume-gpu", "A100").problems == []
    Path("pyproject.toml").unlink()
    assert preview("poetry.lock").problems == [("warning", "system-library-missing")]


def test_a_poetry_lock_needs_the_cuda_wheels_of_its_torch(preview, monkeypatch):
    def problems(*releases, libraries=("libc.so.6",), options=()):
        entries = [LoaderCacheEntry(name, "/lib", False) for name in libraries]
        monkeypatch.setattr(search, "read_entries", lambda _: entries)
        lock = Path(poetry_lock(*STANDARD)).read_text()
        lock += "".join('\n[[package]]\nname = "{}"\nversion = "{}"'.format(*it.split()) for it in releases)
        Path("poetry.lock").write_text(lock)
        return preview("poetry.lock", *options).problems

    assert problems("torch 2.1.0") == [("error", "lock-lacks-cuda")]
    assert problems("torch 2.1.0", options=("--assume-gpu", "A100")) == [("warning", "lock-lacks-cuda")]
    assert problems("torch 2.1.0", libraries=("libcudnn.so.8", "libcublas.so.12")) == []
    assert problems("torch 2.1.0", "nvidia-cudnn-cu12 8.9.2.26") == []
    assert problems("torch 2.1.0+cpu") == []


def test_the_command_for_a_lock_goes_to_its_folder_and_its_extra(shelf, preview, tmp_path):
    write(tmp_path / "sub/pyproject.toml", START + 'optional-dependencies.gpu = ["torch==2.5.1"]')
    run_uv(shelf, "lock", "--directory", "sub")
    [command] = preview("sub/uv.lock", "--extra", "gpu", *NEW_GPU).commands
    run_uv(shelf, *shlex.split(command)[1:], "--no-sync")
    mended = preview("sub/uv.lock", "--extra", "gpu", *NEW_GPU)
    assert (mended.problems, mended.versions) == ([], {"torch": "2.7.1+cu128"})


def test_a_package_that_is_kept_to_an_index_moves_with_that_index(shelf, preview):
    old = f"{shelf.url}/whl/cu118"
    parts = f"""dependencies = ["torch==2.5.1"]
[tool.uv]
sources.torch = {{ index = "own" }}
index = [{{ name = "own", url = "{old}", explicit = true }}]
"""
    Path("pyproject.toml").write_text(START + parts)
    run_uv(shelf, "lock")
    answer = preview("uv.lock", *NEW_GPU)
    assert answer.commands == []
    assert answer.note == (
        "Ask for `torch==2.7.1+cu128` in pyproject.toml. "
        f"In pyproject.toml, change the index `{old}` to `{TORCH}/whl/cu128`. Then run `uv lock`."
    )


def test_a_line_is_that_of_the_chosen_extra_and_is_replaced_once(shelf, preview):
    parts = '[project.optional-dependencies]\nold = ["a==2"]\na = ["a==2", "b==2"]  # both\n'
    follow(preview("--extra", "a", text=START + parts, name="pyproject.toml").note)
    assert Path("pyproject.toml").read_text().endswith('old = ["a==2"]\na = ["a==1.0", "b==1.0"]  # both\n')


def test_a_member_of_the_workspace_is_said_to_be_unread(preview):
    text = START + 'dependencies = ["side"]\n[tool.uv.sources]\nside = { workspace = true }'
    assert "member side requires" in preview(text=text, name="pyproject.toml").unchecked


def test_a_line_with_hashes_is_locked_again(shelf, preview):
    note = preview(text="a==2 \\\n  --hash=sha256:00").note
    assert note.startswith("Lock again with `a==1.0`.")
    assert "Replace" not in note


def test_another_python_has_its_own_setuptools(index, preview):
    index.wheel("old", "1.0", files={"old/__init__.py": "import pkg_resources"})
    assert preview("--python-version", "3.9", text="old").problems == []
    assert preview("--python-version", "3.14", text="old").status == 1


def test_a_fallback_to_another_pythons_standard_library_works(index, preview, env, monkeypatch):
    write(env.site / "early.pth", "import collections")  # which does not make the rest of it readable
    monkeypatch.setenv("VIRTUAL_ENV", str(env.prefix))
    monkeypatch.setenv("PATH", str(env.python.parent))
    code = "try:\n    import pickle5 as pickle\nexcept ImportError:\n    import pickle\n"
    index.wheel("lib", "1.0", files={"lib/__init__.py": code})
    assert preview("--python-version", "3.8", text="lib").problems == []
