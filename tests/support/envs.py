"""Real throwaway virtual environments, holding small packages that the test writes."""

import base64
import hashlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import envscan

ENVSCAN = str(Path(sys.executable).with_name("envscan"))
WIDE = "5000"  # as COLUMNS: no sentence that a test looks for is folded


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
    path.write_bytes(data)
    return data


class Env:
    """A venv with its own home and working folder. With `user_site`, that precedes it, as in conda."""

    def __init__(self, root, python=sys.executable, user_site=False):
        self.root = Path(root)
        self.prefix, self.home, self.project = (self.root / name for name in ("env", "home", "project"))
        self.home.mkdir(parents=True)
        self.project.mkdir()
        subprocess.run([python, "-m", "venv", "--without-pip", self.prefix], check=True)
        self.python = self.prefix / "bin" / "python"
        [self.site] = self.prefix.glob("lib/python*/site-packages")
        self.user_site = self.home / ".local" / self.site.relative_to(self.prefix)
        self.variables = {
            "HOME": str(self.home),
            "PATH": f"{self.prefix / 'bin'}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "COLUMNS": WIDE,
        }
        if user_site:
            self._enable_user_site()

    def _enable_user_site(self):
        # A venv's own packages precede the user site, so put the entries in the order that conda has.
        hook = f"""
            import os, site, sys
            if not os.environ.get("PYTHONNOUSERSITE"):
                site.ENABLE_USER_SITE = True
                if os.path.isdir(site.getusersitepackages()):
                    sys.path.insert(sys.path.index({str(self.site)!r}), site.getusersitepackages())
            """
        self.customize_site(hook)

    def customize_site(self, code):
        """Install a sitecustomize, in front of the one that Debian's Python brings along."""
        folder = str(self.prefix / "customized")
        leave = f"import sys\nsys.path[:] = [entry for entry in sys.path if entry != {folder!a}]\n"
        write(Path(folder, "sitecustomize.py"), leave + textwrap.dedent(code))
        write(self.site / "customized.pth", f"import sys; sys.path.insert(0, {folder!a})\n")

    def install(
        self, name, version="1.0", files=None, requires=(), into=None, tag="py3-none-any", headers=""
    ):
        """Lay out a distribution as pip would. `files` maps relative paths to text or bytes."""
        folder = Path(into or self.site)
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        lines = "".join(f"Requires-Dist: {line}\n" for line in requires)
        files = {f"{module}/__init__.py": ""} if files is None else dict(files)
        files[f"{info}/METADATA"] = (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}{lines}"
        )
        files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nTag: {tag}\n"
        files[f"{info}/INSTALLER"] = "pip\n"
        rows = []
        for path, content in files.items():
            data = write(folder / path, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            rows.append(f"{path},sha256={digest},{len(data)}\n")
        write(folder / info / "RECORD", "".join(rows) + f"{info}/RECORD,,\n")
        return folder / info

    def scan(self, **options):
        """envscan.scan(), from this environment's working folder and with its variables."""
        before = os.getcwd()
        os.chdir(self.project)
        try:
            return envscan.scan(self.python, variables=self.variables, **options)
        finally:
            os.chdir(before)

    def run(self, *command, **options):
        options = {"capture_output": True, "text": True, "timeout": 120, "cwd": self.project} | options
        return subprocess.run(list(map(str, command)), env=self.variables, check=False, **options)

    def envscan(self, *arguments, **options):
        """The real command, as a user with this environment activated would run it."""
        return self.run(ENVSCAN, *arguments, **options)

    def document(self, *arguments):
        return json.loads(self.envscan("--json", "--no-redact", *arguments).stdout)


def write_bytecode(env, module):
    """As a job does."""
    env.run(env.python, "-c", f"import sys; sys.dont_write_bytecode = False; import {module}")


def cut_bytecode(env, stem):
    """As Python leaves it on a full disk: written in part, then renamed."""
    [file] = env.root.rglob(f"app/**/{stem}.*.pyc")
    (draft := file.with_suffix(".draft")).write_bytes(file.read_bytes()[:40])
    draft.replace(file)


def problems(report):
    """Errors and warnings by id."""
    beside_the_point = ("torch-not-installed", "disk-space-low")
    found = [each for each in report.findings if each.severity != "info" and each.id not in beside_the_point]
    return {each.id: each for each in found}
