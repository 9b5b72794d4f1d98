"""Time a scan beside what it competes with: `python -m scripts.benchmark PYTHON`, or `--scale`."""

import argparse
import base64
import hashlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from tabulate import tabulate

from envscan.system.inputs import SETTLE_NS

ENVSCAN = str(Path(sys.executable).with_name("envscan"))
SIZES = (150, 500, 1500)
MODULES_EACH = 30
FILE_CALLS = "%file,getdents64,fstat,read,pread64,lseek,close"

Commands = Mapping[str, Sequence[str]]


class Bench:
    """Runs commands in an empty folder, with a cache of their own and bytecode allowed, as users have it."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.folder = scratch / "work"
        self.folder.mkdir()
        self.variables = {**os.environ, "ENVSCAN_CACHE_DIR": str(scratch / "cache")}
        self.variables.pop("PYTHONDONTWRITEBYTECODE", None)

    def start(self, command: Sequence[str]) -> psutil.Popen:
        quiet = subprocess.DEVNULL
        return psutil.Popen(list(command), cwd=self.folder, env=self.variables, stdout=quiet, stderr=quiet)

    def seconds(self, command: Sequence[str]) -> float:
        began = time.perf_counter()
        status = subprocess.call(command, cwd=self.folder, env=self.variables, stdout=subprocess.DEVNULL)
        if status and (command[0] == ENVSCAN or "import torch" in command):
            sys.exit(f"{' '.join(command)} exited with status {status}")
        return time.perf_counter() - began

    def interleaved(self, commands: Commands, rounds: int) -> dict[str, list[float]]:
        """An unmeasured round comes first, to fill the page cache, the bytecode and envscan's cache."""
        runs = [
            {name: self.seconds(command) for name, command in commands.items()} for _ in range(rounds + 1)
        ]
        return {name: [run[name] for run in runs[1:]] for name in commands}

    def private_megabytes(self, command: Sequence[str]) -> float:
        """The sampled peak of anonymous memory over the process tree. Shared pages count once."""
        process, peak = self.start(command), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(map(_anonymous_kilobytes, [process, *process.children(recursive=True)])))
            time.sleep(0.002)
        return peak / 1000

    def file_calls(self, command: Sequence[str]) -> int | None:
        if shutil.which("strace") is None:
            return None
        log = self.scratch / "strace"
        self.start(
            ["strace", "-f", "-c", "-U", "calls", "-e", f"trace={FILE_CALLS}", "-o", str(log), *command]
        ).wait()
        return int(log.read_text().splitlines()[-1].split()[0])


def _anonymous_kilobytes(process: psutil.Process) -> int:
    with suppress(OSError):
        for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss_Anon:"):
                return int(line.split()[1])
    return 0


def scans(python: str) -> dict[str, list[str]]:
    return {
        "first scan": [ENVSCAN, "--python", python, "--no-cache"],
        "repeat scan": [ENVSCAN, "--python", python],
    }


def against_torch(bench: Bench, python: str, rounds: int) -> str:
    commands = {
        **scans(python),
        "import torch": [python, "-c", "import torch"],
        "collect_env": [python, "-m", "torch.utils.collect_env"],
        "pip check": [python, "-m", "pip", "check"],
    }
    times = bench.interleaved(commands, rounds)
    baseline = statistics.median(times["import torch"])
    rows = [
        [
            name,
            f"{statistics.median(times[name]):.2f} ({min(times[name]):.2f}-{max(times[name]):.2f})",
            f"{statistics.median(times[name]) / baseline:.2f}",
            f"{bench.private_megabytes(command):.0f}",
            bench.file_calls(command),
        ]
        for name, command in commands.items()
    ]
    headers = ["command", "seconds: median (range)", "of `import torch`", "private MB", "file-system calls"]
    return tabulate(rows, headers, "github", disable_numparse=True)


def generate(prefix: Path, count: int) -> None:
    """Packages of MODULES_EACH modules, each of which requires and imports two earlier packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    [site] = prefix.glob("lib/python*/site-packages")
    body = "".join(
        f'def function_{n}(value):\n    """Add {n}."""\n    return value + {n}\n\n\n' for n in range(100)
    )
    for number in range(count):
        name, needs = f"package{number}", sorted({number // 2, number - 1} - {number, -1})
        imports = [f"from package{need}.module0 import function_0\n" for need in needs]
        imports += [f"from .module{n} import function_{n}\n" for n in range(MODULES_EACH)]
        files = {f"{name}/module{n}.py": f"import os\n{body}" for n in range(MODULES_EACH)}
        files[f"{name}/__init__.py"] = "".join(imports)
        requires = "".join(f"Requires-Dist: package{need}>=1\n" for need in needs)
        files[f"{name}-1.0.dist-info/METADATA"] = f"Name: {name}\nVersion: 1.0\n{requires}"
        rows = []
        for path, text in files.items():
            (site / path).parent.mkdir(exist_ok=True)
            (site / path).write_text(text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
            rows.append(f"{path},sha256={digest},{len(text)}\n")
        (site / f"{name}-1.0.dist-info/RECORD").write_text("".join(rows))


def scale(bench: Bench, rounds: int) -> str:
    rows = []
    for count in SIZES:
        prefix = bench.scratch / f"size-{count}"
        generate(prefix, count)
        time.sleep(SETTLE_NS / 1e9)
        commands = scans(str(prefix))
        medians = [f"{statistics.median(runs):.2f}" for runs in bench.interleaved(commands, rounds).values()]
        memory = bench.private_megabytes(commands["first scan"])
        rows.append([count, count * (MODULES_EACH + 1), *medians, f"{memory:.0f}"])
        shutil.rmtree(prefix)
    headers = ["distributions", "modules", "first scan (s)", "repeat scan (s)", "private MB"]
    return tabulate(rows, headers, "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument(
        "python", nargs="?", help="the interpreter of a healthy environment with torch and pip"
    )
    subject.add_argument("--scale", action="store_true", help="scan generated environments of growing size")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        if arguments.scale:
            print(scale(bench, arguments.rounds))
        else:
            print(against_torch(bench, os.path.abspath(arguments.python), arguments.rounds))


if __name__ == "__main__":
    main()
