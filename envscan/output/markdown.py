"""The report as a GitHub comment: the verdict, each finding with its fix, and the details folded."""

from collections.abc import Sequence
from typing import NamedTuple

from envscan.model.facts.snapshot import Snapshot
from envscan.model.report import Finding, Report, snapshot_of
from envscan.model.wording import printable
from envscan.output import inventory, stack
from envscan.output.markup import code, fenced, folded, prose
from envscan.output.text import verdict_line, verdict_word
from envscan.sources.saved import MARKDOWN_MARK

# A comment holds 65,536 characters. Counting bytes errs on the safe side, and its author gets room to write.
MAX_BYTES = 60_000


class Room(NamedTuple):
    findings: int
    evidence: int  # lines for a finding
    listed: int  # lines for a folded list
    width: int


# Tried in turn until one fits. The last always does, even at four bytes a character.
_ROOMS = (
    Room(100, 40, 2000, 2000),
    Room(50, 12, 400, 600),
    Room(25, 6, 100, 400),
    Room(12, 4, 40, 240),
    Room(3, 2, 3, 80),
)


def render(report: Report) -> str:
    for room in _ROOMS:
        text = "\n\n".join(_blocks(report, room)) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def listing(title: str, lines: Sequence[str]) -> str:
    """Lines of plain text as a comment."""
    for room in _ROOMS:
        text = f"### {title}\n\n{fenced(_fitted(lines, room.listed, room.width))}"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def _blocks(report: Report, room: Room) -> list[str]:
    snapshot = snapshot_of(report)
    shown = report.findings[: room.findings]
    blocks = [MARKDOWN_MARK + f"{verdict_word(report)}, {prose(_cut(verdict_line(report), 300))}"]
    blocks += [_finding(finding, room) for finding in shown if _counts(finding)]
    if context := [_finding(finding, room) for finding in shown if not _counts(finding)]:
        blocks.append(folded(f"Notes and waived findings ({len(context)})", "\n\n".join(context)))
    if left_out := len(report.findings) - len(shown):
        blocks.append(f"{left_out} more findings are in the JSON report.")
    if summary := _aligned(stack.rows(snapshot)):
        blocks.append(fenced(_fitted(summary, room.listed, room.width)))
    lists = {"Not checked": [f"{each.what}: {each.why}" for each in report.unchecked], **_lists(snapshot)}
    for title, lines in lists.items():
        if lines:
            count = "" if title == "System" else f" ({len(lines)})"
            blocks.append(folded(title + count, fenced(_fitted(lines, room.listed, room.width))))
    version = prose(_cut(snapshot.envscan_version, 40))
    blocks.append(f"From envscan {version}. `envscan -o report.json` writes every fact, for `envscan show`.")
    return blocks


def _counts(finding: Finding) -> bool:
    return finding.severity != "info" and not finding.waived


def _finding(finding: Finding, room: Room) -> str:
    marks = [code(_cut(finding.id, 80))]
    marks += [f"owner: {prose(_cut(finding.owner, 20))}"] * (finding.owner != "environment")
    marks += ["reproduced"] * (finding.confirmation == "reproduced") + ["waived"] * finding.waived
    label = {"error": "Error", "warning": "Warning"}.get(finding.severity, "Note")
    blocks = [f"**{label}:** {prose(_cut(finding.summary, room.width))} ({', '.join(marks)})"]
    commands = finding.fix.commands
    if sum(map(len, commands)) > room.width * room.evidence:  # half a command is worse than none
        blocks.append("Fix: `envscan fix` prints the commands.")
    elif commands:
        blocks.append(fenced(commands, "sh"))
    if finding.fix.note:
        blocks.append(f"Advice: {prose(_cut(finding.fix.note, room.width))}")
    evidence = [line for each in finding.evidence for line in each.splitlines()]
    if finding.packages:
        evidence.insert(0, f"to blame: {', '.join(finding.packages)}")
    if evidence:
        blocks.append(folded("Evidence", fenced(_fitted(evidence, room.evidence, room.width))))
    return "\n\n".join(blocks)


def _lists(snapshot: Snapshot) -> dict[str, list[str]]:
    return {
        "System": [f"{label}: {value}" for label, value in inventory.system(snapshot)],
        "Packages": inventory.packages(snapshot),
        "Conda packages": inventory.conda_packages(snapshot),
        "Import path": inventory.import_path(snapshot),
        "Variables": [f"{name}={value}" for name, value in snapshot.variables.items()],
    }


def _aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    width = min(max((len(label) for label, _ in rows), default=0), 24)
    return [f"{label:{width}}  {value}" for label, value in rows]


def _fitted(lines: Sequence[str], count: int, width: int) -> list[str]:
    rest = [f"... {len(lines) - count} more in the JSON report"] * (len(lines) > count)
    return [_cut(line, width) for line in lines[:count]] + rest


def _cut(text: str, width: int) -> str:
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."
