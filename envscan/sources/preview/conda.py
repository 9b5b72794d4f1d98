"""conda's own solution of an environment.yml, by a dry run."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any

from envscan.knowledge import matrix
from envscan.model.facts.distributions import CondaPackage
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import without_secrets
from envscan.sources.preview.catalog import FRESH_SECONDS
from envscan.sources.preview.resolver import ConflictError
from envscan.system.store import Store
from envscan.system.web import UnreachableError

_A_DAY = 86_400
_REFUSAL = re.compile(
    r"Could not solve|PackagesNotFound|Unsatisfiable|ResolvePackageNotFound|solver_problems"
)
_NO_CHANNEL = re.compile(r"not loaded|Download error|Failed to load subdir|CondaHTTPError")
_BRANCH = re.compile(
    r"(?m)^ {0,4}[├└]─ (.*?)(?: with the potential options| because.*|[;.])?$"
)  # of mamba's tree


def solve(
    channels: Sequence[str],
    specs: Sequence[str],
    snapshot: Snapshot,
    variables: Mapping[str, str],
    store: Store,
    deadline: float,
    offline: bool,
) -> dict[CondaPackage, bool]:
    """Each package, and whether it is compiled against NumPy 1. Raises ConflictError or UnreachableError."""
    tools, driver = snapshot.management.tools, snapshot.machine.driver
    tool = next((tools[name] for name in ("micromamba", "mamba", "conda") if name in tools), None)
    if tool is None:
        raise UnreachableError("neither conda, mamba nor micromamba is on PATH")
    options = [word for channel in channels if channel != "nodefaults" for word in ("--channel", channel)]
    options += ["--override-channels"] * bool(options and "nodefaults" in channels) + ["--offline"] * offline
    assumed = {}
    if snapshot.machine.assumed and snapshot.machine.gpus:  # or else conda takes the CPU builds
        newest = matrix.cuda_of(matrix.torch_releases()[-1].default)
        assumed["CONDA_OVERRIDE_CUDA"] = driver.cuda or matrix.driver_cuda(driver.version) or newest
    key = (
        f"solution {tool} {options} {specs} {assumed} {driver.version} {variables.get('CONDA_OVERRIDE_CUDA')}"
    )
    if (kept := store.get(key, FRESH_SECONDS)) is None:
        command = [tool, "create", "--dry-run", "--json", "--yes", *options, *specs]
        seconds, spent = deadline - time.monotonic(), float(store.get(f"slow {key}", _A_DAY) or 0)
        try:
            if spent and seconds < spent * 1.25:  # it would only run out again
                raise subprocess.TimeoutExpired(command, spent)
            store.put(key, kept := json.dumps(_dry_run(command, {**variables, **assumed}, seconds)).encode())
        except subprocess.TimeoutExpired as error:
            if error.timeout != spent:
                store.put(f"slow {key}", str(seconds).encode())
            why = f"{os.path.basename(tool)} found no answer in {error.timeout:.0f} s, and would take as long"
            raise UnreachableError(f"{why} to install it: pin Python, or give a longer --timeout") from None
    if isinstance(answer := json.loads(kept), str):
        raise ConflictError(answer)
    return {CondaPackage(*row): for_numpy_1 for *row, for_numpy_1 in answer}


def upgrades(snapshot: Snapshot) -> bool:
    """conda gives its pip --upgrade. micromamba does not."""
    return {"micromamba", "mamba"}.isdisjoint(snapshot.management.tools)


def _dry_run(command: list[str], variables: Mapping[str, str], seconds: float) -> list[list[object]] | str:
    """The packages, or why there are none."""
    with tempfile.TemporaryDirectory(prefix="envscan-") as folder:
        ended = subprocess.run(
            [*command, "--prefix", f"{folder}/env"],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    try:
        answer = json.loads(ended.stdout)
    except ValueError:
        answer = {}
    if ended.returncode == 0:
        rows = answer.get("actions", {}).get("LINK", ())
        return [
            [row["name"], row["version"], row.get("build_string") or row["build"], _is_for_numpy_1(row)]
            for row in rows
        ]
    logged = (
        str(each.get("message"))
        for each in answer.get("log_history", ())
        if each.get("level") in ("error", "critical")
    )
    said = answer.get("message") or "\n".join(logged) or ended.stderr[-2000:]
    said = "; ".join(_BRANCH.findall(said)) or said
    said = without_secrets(" ".join(said.split()))[:600]
    if _REFUSAL.search(output := ended.stdout + ended.stderr) and not _NO_CHANNEL.search(output):
        return said
    raise UnreachableError(f"conda could not solve them: {said}")


def _is_for_numpy_1(row: Mapping[str, Any]) -> bool:
    """conda-forge's compilers add this bound, which pip does not see."""
    return any(re.fullmatch(r"numpy >=1\.[\d.]+,<2\.0a0", each) for each in row.get("depends", ()))
