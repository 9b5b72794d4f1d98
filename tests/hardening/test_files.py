"""Whatever lies in an environment, the fault beside it is still found."""

import os
import sys
import zipfile

import pytest

from tests.hardening.commands import (
    UNPRIVILEGED,
    answer,
    blamed,
    every_command_finds_the_fault,
    need,
    report,
    with_a_fault,
)
from tests.support.envs import Env, write

LATIN = os.fsdecode(b"caf\xe9")
METADATA_FILES = ("METADATA", "RECORD", "WHEEL", "INSTALLER", "direct_url.json", "top_level.txt")
PACKAGE_FILES = ("{}/__init__.py", "{}/part.py", "{}/fast.abi3.so", "{}/libhelp.so.1")


def replace_each_file(env, replace):
    """One package for each kind of file that a scan reads."""
    for number, victim in enumerate((*METADATA_FILES, *PACKAGE_FILES)):
        name = f"odd{number}"
        files = {path.format(name): "" for path in PACKAGE_FILES}
        info = env.install(name, files=files | {f"{name}/__init__.py": "from . import part, fast\n"})
        path = env.site / victim.format(name) if "/" in victim else info / victim
        path.unlink(missing_ok=True)
        replace(path)
    env.install("torch", "2.1.2", files={"torch/__init__.py": ""})
    env.install("dgl", "2.1.0", files={"dgl/__init__.py": ""})
    env.variables["LD_LIBRARY_PATH"] = env.variables["CUDA_HOME"] = str(env.root / "cuda")
    for path in (
        *(env.site / name for name in ("torch/version.py", "torch/lib/libtorch_cuda.so", "dgl/libdgl.so")),
        *(env.site / name for name in ("stray-1.dist-info", "stray.egg-info", "stray.egg-link")),
        *(env.root / "cuda" / name for name in ("libcudnn.so.9", "libcuda.so.1", "bin/nvcc")),
        *(env.home / name for name in (".dgl/config.json", ".conda/environments.txt")),
        *(env.prefix / name for name in ("bin/torchrun", "conda-meta/zlib-1.3-0.json", "conda-meta/pinned")),
        env.project / "helper.py",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace(path)


MISFORTUNES = {
    "pipe": os.mkfifo,
    "loop": lambda path: path.symlink_to(path.name),
    "endless": lambda path: path.symlink_to("/dev/zero"),
    "noise": lambda path: path.write_bytes(bytes(range(255, -1, -1)) * 8),
    "unreadable": lambda path: path.touch(mode=0),
}


@pytest.mark.parametrize("misfortune", MISFORTUNES)
def test_something_else_in_place_of_each_file(env, misfortune):
    need(*UNPRIVILEGED, "true")
    replace_each_file(with_a_fault(env), MISFORTUNES[misfortune])
    if misfortune == "pipe":
        every_command_finds_the_fault(env, UNPRIVILEGED)
    assert {"app", "odd6", "odd7", "odd8"} <= blamed(report(env, "--no-confirm", under=UNPRIVILEGED))


def test_unreadable_and_circular_folders(env):
    need(*UNPRIVILEGED, "true")
    with_a_fault(env).install("closed").chmod(0)
    env.install("shut", files={"shut/__init__.py": "name = 1\n"})
    (env.site / "shut").chmod(0)
    env.install("ring", files={"ring/__init__.py": "import ring.ring.up\n"})
    (env.site / "ring/ring").symlink_to(".")
    (env.site / "ring/up").symlink_to("..")
    (env.project / "again").symlink_to(".")
    document = report(env, under=UNPRIVILEGED)
    assert blamed(document) == {"app", "lib", "shut"}
    assert [each["id"] for each in document["findings"] if "shut" in each["packages"]] == ["files-unreadable"]
    assert any("closed-1.0.dist-info" in item["what"] for item in document["unchecked"] if item["needed"])


def test_names_that_are_not_utf8_in_the_c_locale(tmp_path):
    env = with_a_fault(Env(tmp_path / "my 环境 'a' $b"))
    env.project = env.root / LATIN
    env.variables |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    env.variables |= {"PYTHONPATH": str(env.project), "LD_LIBRARY_PATH": str(env.project), LATIN: LATIN}
    env.install("accents", files={"accents/__init__.py": "", "accents/données.py": "", "accents/环.txt": ""})
    info = env.install("latin", files={"latin.py": b"# coding: latin-1\nname = 'caf\xe9'\n"})
    write(info / "METADATA", b"Name: latin\nVersion: 1\xe9\nAuthor: Andr\xe9\nRequires-Dist: caf\xe9\n")
    for path in (f"{LATIN}.py", f"{LATIN}-1.dist-info/RECORD", f"latin.libs/lib{LATIN}.so"):
        write(env.site / path, "")
        write(env.project / path, "")
    document = every_command_finds_the_fault(env)
    assert {name for each in document["findings"] for name in each["packages"]} & {"accents"} == set()


def test_eggs_and_legacy_versions_are_installed_packages_like_any_other(env):
    def egg(name, version):
        return f"Metadata-Version: 1.0\nName: {name}\nVersion: {version}\n"

    write(env.site / "flat-2004d-py3.11.egg-info", egg("flat", "2004d"))
    write(env.site / "flat.py", "")
    write(env.site / "folder-1.0-py3.11.egg/EGG-INFO/PKG-INFO", egg("folder", "1.0-dev-r12"))
    write(
        env.site / "folder-1.0-py3.11.egg/EGG-INFO/requires.txt", "flat>=2003a\n[x:python_version<'3']\nb\n"
    )
    write(env.site / "folder-1.0-py3.11.egg/folder/__init__.py", "import flat\n")
    with zipfile.ZipFile(env.site / "zipped-1.0-py3.11.egg", "w") as archive:
        archive.writestr("EGG-INFO/PKG-INFO", egg("zipped", "1.0"))
        archive.writestr("zipped/__init__.py", "name = 1\n")
    write(env.root / "checkout/linked.egg-info/PKG-INFO", egg("linked", "0.1"))
    write(env.root / "checkout/linked/__init__.py", "")
    write(env.site / "linked.egg-link", f"{env.root / 'checkout'}\n.")
    write(env.site / "cut-1.0-py3.11.egg", b"PK\3\4")
    eggs = "".join(f"./{name}-1.0-py3.11.egg\n" for name in ("folder", "zipped", "cut"))
    write(env.site / "easy-install.pth", f"{eggs}{env.root / 'checkout'}\n")
    source = "import flat, folder, linked\nfrom zipped import name\n"
    env.install("user", files={"user.py": source}, requires=["flat>=2003", "folder", "zipped>=1", "linked"])
    assert env.run(env.python, "-B", "-c", "import user").returncode == 0
    document = report(env, "--no-confirm")
    assert {each["id"] for each in document["findings"]} - {"disk-space-low"} == {"torch-not-installed"}
    found = {each["name"] for each in document["snapshot"]["packages"]["distributions"]}
    assert found == {"flat", "folder", "zipped", "linked", "user"}
    assert answer(env, "which", "zipped").returncode == 0


@pytest.mark.parametrize("name", ["pyvenv.cfg", "stuck.pth"])
def test_a_pipe_that_stops_python_itself_is_named(env, name):
    if name == "pyvenv.cfg" and sys.version_info < (3, 11):
        pytest.skip("this Python starts all the same")
    path = (env.prefix if name == "pyvenv.cfg" else env.site) / name
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    done = answer(env, "--timeout", "2")
    assert done.returncode == 2
    assert str(path) in done.stderr
