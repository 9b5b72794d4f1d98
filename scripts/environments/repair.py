"""Prove `envscan fix` on a throwaway copy of a broken case."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scripts.environments import UnavailableError, steps, tables
from scripts.environments.build import run_code, verify
from scripts.environments.judge import Scan, judge_healthy
from scripts.environments.place import Place
from scripts.environments.recipes import Case
from scripts.environments.tools import Outcome

# One shell does it all, as the user's would: the variables that the script sets must count, and a script that
# ends the shell leaves no status behind.
SESSION = """
suite_out=$1 suite_envscan=$2 suite_code=$3
suite_record() {
    suite_name=$1; shift
    "$@" >"$suite_out/$suite_name.out" 2>"$suite_out/$suite_name.err"
    echo $? >"$suite_out/$suite_name.status"
}
suite_record plan "$suite_envscan" fix
suite_record script . "$suite_out/plan.out"
suite_record code python3 -c "$suite_code"
suite_record scan "$suite_envscan" --json
"""


@dataclass(frozen=True)
class RepairResult:
    case: Case
    plan: Outcome | None
    script: Outcome | None
    code: Outcome | None
    scan: Outcome | None

    @property
    def complaints(self) -> list[str]:
        if self.plan is None or self.plan.status not in (0, 1):
            return ["envscan fix failed"]
        if self.code is None or self.scan is None:
            return ["the script ended the shell"]
        complaints = ["the code still fails"] if self.code.status else []
        return complaints + [f"new scan: {text}" for text in judge_healthy(Scan.of(self.scan))]

    @property
    def details(self) -> list[str]:
        if not self.complaints:
            return []
        parts = {"plan": self.plan, "script": self.script, "code": self.code}
        lines = [
            f"{name}: {line}"
            for name, outcome in parts.items()
            for line in (outcome.output.splitlines()[-(60 if name == "plan" else 6) :] if outcome else ())
            if line.strip()
        ]
        errors = Scan.of(self.scan).with_severity("error") if self.scan else []
        return lines + [f"scan: {finding}" for finding in errors]


def repair(original: Place, envscan: str, *, keep: bool = False, other_indexes: bool = False) -> RepairResult:
    """Build the case again beside the original, which stays broken, and mend that copy."""
    copies = original.folder.parent / ".repairs"
    copies.mkdir(parents=True, exist_ok=True)
    copy = replace(original, folder=Path(tempfile.mkdtemp(prefix=f"{original.case.name}.", dir=copies)))
    try:
        steps.create(copy)
        verify(copy, run_code(copy))
        named = re.search(r"(?m)^[^#\n]*https://([\w.-]+)", copy.run(envscan, "fix", "--offline").stdout)
        if named and not other_indexes:
            raise UnavailableError(f"its plan installs from {named[1]}, which --other-indexes allows")
        return mend(copy, envscan)
    finally:
        if not keep:
            shutil.rmtree(copy.folder, ignore_errors=True)


def mend(place: Place, envscan: str) -> RepairResult:
    """Source the printed repair, then run the case's code and a new scan in the same shell."""
    out = place.folder / "repair"
    out.mkdir()
    # The case's home is empty, but the installers need the real user's index settings.
    settings = {"XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")}
    place.run("bash", "-c", SESSION, "bash", out, envscan, place.case.code, variables=settings)
    plan, script, code, scan = (_recorded(out / name) for name in ("plan", "script", "code", "scan"))
    return RepairResult(place.case, plan, script, code, scan)


def _recorded(stem: Path) -> Outcome | None:
    if not stem.with_suffix(".status").exists():
        return None
    status, out, err = (stem.with_suffix(s).read_text(errors="replace") for s in (".status", ".out", ".err"))
    return Outcome(int(status), out, err)


def render(results: Sequence[RepairResult]) -> Iterator[str]:
    if not results:
        return
    mended = sum(not result.complaints for result in results)
    yield f"{mended} of {len(results)} repairs work the first time ({mended / len(results):.0%})."
    rows = ([result.case.name, "; ".join(result.complaints) or "mended"] for result in results)
    yield tables.markdown(["Broken case", "After the script"], rows)
