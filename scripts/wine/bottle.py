"""A Wine prefix of its own, with Windows Pythons from conda-forge and Windows wheels from PyPI."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
PYTHON = "3.10"
_OWN_NEEDS = "charset-normalizer importlib-metadata nvidia-ml-py packaging psutil tabulate tomli"
_LONGEST_RUN = 900


class Ran(NamedTuple):
    status: int
    output: str
    errors: str


def windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


class Bottle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment, self.profile, self.project = (
            folder / each for each in ("env", "profile", "project")
        )
        self.site = self.environment / "Lib" / "site-packages"
        self.user_site = self.profile / f"Python{PYTHON.replace('.', '')}" / "site-packages"
        self.python = self.environment / "python.exe"
        self._variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(folder / "prefix"),
            "WINEDEBUG": "-all",
            # With Wine's own C runtime, `import torch` aborts; its C++ one would hide an old real one.
            "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase,msvcp140=n,b",
            "PYTHONUSERBASE": windows(self.profile),
            "PYTHONPYCACHEPREFIX": windows(folder / "bytecode"),
            "DGLBACKEND": "pytorch",
        }

    def open(self) -> None:
        """Make the prefix, and the Python that envscan runs in."""
        self.project.mkdir(parents=True, exist_ok=True)
        (self.folder / "prefix").mkdir(exist_ok=True)
        # Wine's services start with its first program, and would hold that one's pipes open.
        for command in (["wineserver", "-p"], ["wine", "cmd", "/c", "exit"]):
            quiet = subprocess.DEVNULL
            subprocess.run(command, env=self._variables, stdin=quiet, stdout=quiet, stderr=quiet, check=False)
        scanner = self.folder / "scanner"
        if not scanner.exists():
            link(self.conda(f"python={PYTHON} vc14_runtime"), scanner)
            link(self.wheels(_OWN_NEEDS), scanner / "Lib" / "site-packages")
        (scanner / "Lib" / "site-packages" / "envscan.pth").write_text(windows(CHECKOUT))

    def close(self) -> None:
        subprocess.run(["wineserver", "-k"], env=self._variables, check=False)

    def conda(self, packages: str) -> Path:
        prefix = self._store(packages)
        if not any(prefix.glob("conda-meta/*.json")):
            shutil.rmtree(prefix, ignore_errors=True)
            command = ["micromamba", "create", "-qy", "-r", str(self.folder / "conda"), "-p", str(prefix)]
            subprocess.run(
                [*command, "--platform", "win-64", "-c", "conda-forge", *packages.split()], check=True
            )
            # micromamba puts pure Python packages where Linux has them, and `lib` would hide `Lib`.
            for record in prefix.glob("conda-meta/*-pyh*.json"):
                record.unlink()
            shutil.rmtree(prefix / "lib", ignore_errors=True)
        return prefix

    def wheels(self, requirements: str, processor: str = "x86_64") -> Path:
        folder = self._store(f"{requirements} {processor}")
        if not folder.exists():
            command = [
                sys.executable,
                "-m",
                "uv",
                "pip",
                "install",
                "-q",
                "--no-cache",
                "--only-binary",
                ":all:",
            ]
            command += ["--python", sys.executable, "--python-version", PYTHON, "--target", str(folder)]
            command += ["--python-platform", f"{processor}-pc-windows-msvc"]
            subprocess.run([*command, *requirements.split()], check=True)
            for archive in folder.glob("torch/lib/*.lib"):  # only a linker reads these, so they may be holes
                size = archive.stat().st_size
                os.truncate(archive, 0)
                os.truncate(archive, size)
        return folder

    def reset(self, packages: str) -> None:
        """A fresh conda environment, always at one path so that bytecode is compiled once."""
        for folder in (self.environment, self.profile):
            shutil.rmtree(folder, ignore_errors=True)
        link(self.conda(packages), self.environment)

    def run(self, command: Sequence[str | Path], variables: Mapping[str, str] = {}, text: str = "") -> Ran:
        # Under Wine, Python cannot write to a file that it inherits, so its streams are pipes.
        done = subprocess.run(
            ["wine", *map(str, command)],
            env={**self._variables, **variables},
            cwd=self.project,
            input=text.encode("cp1252"),
            capture_output=True,
            timeout=_LONGEST_RUN,
            check=False,
        )
        output, errors = (
            each.decode("cp1252", "replace").replace("\r\n", "\n") for each in (done.stdout, done.stderr)
        )
        return Ran(done.returncode, output, errors)

    def envscan(self, *arguments: str, variables: Mapping[str, str] = {}, text: str = "") -> Ran:
        return self.run(
            [self.folder / "scanner" / "python.exe", "-m", "envscan", *arguments], variables, text
        )

    def _store(self, words: str) -> Path:
        return self.folder / "store" / "".join(char if char.isalnum() else "_" for char in words)[:120]


def link(source: Path, destination: Path) -> None:
    """Hard links: to change a file, replace it."""

    def put(old: str, new: str) -> None:
        Path(new).unlink(missing_ok=True)
        os.link(old, new)

    shutil.copytree(source, destination, copy_function=put, dirs_exist_ok=True)
