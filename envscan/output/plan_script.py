"""The plan as a script to source. A failing step stops the rest, and never the user's shell."""

import textwrap
from collections.abc import Callable, Iterable, Iterator

from envscan.model.redact.secrets import without_secrets
from envscan.model.shells import Action, Posix, PowerShell, Shell, run
from envscan.model.wording import printable
from envscan.repair import wording
from envscan.repair.plan import Plan, Remark, Stage
from envscan.repair.transaction import commands
from envscan.repair.wording import starting, way_back

WIDTH = 110
_KEEPING = "Keep all that the steps could replace or remove, for `envscan fix --undo`."


def shown(text: str) -> str:
    return printable(without_secrets(text))


def backup(plan: Plan) -> tuple[Action, ...]:
    """What comes before the first step and after the last, if any file changes."""
    python = plan.snapshot.interpreter
    if plan.reach is None or python is None:
        return ()
    return run(*commands.own("keep", python.prefix, *plan.reach.words())), run(
        *commands.own("seal", python.prefix)
    )


def render(plan: Plan, shell: Shell) -> str:
    lines = [f"# {line}".rstrip() for line in overview(plan)]
    stages = plan.stages
    if stages:
        how = ". .\\fix.ps1" if isinstance(shell, PowerShell) else ". ./fix.sh"
        lines += ["#", f"# Save this and source it, so that it can change your shell's variables:  {how}", ""]
        lines += _powershell(plan, shell) if isinstance(shell, PowerShell) else _posix(plan, shell)
    return "\n".join(lines) + "\n"


def _wrapped(text: str, first: str = "  ") -> list[str]:
    indents = {"initial_indent": first, "subsequent_indent": " " * (len(first) + 2)}
    return textwrap.wrap(shown(text), WIDTH, **indents, break_long_words=False, break_on_hyphens=False)  # type: ignore[arg-type]


def remark_text(plan: Plan, remark: Remark) -> str:
    ids = ", ".join(plan.ids(remark.faults))
    return f"{ids}: {remark.text}" if ids else remark.text


def overview(plan: Plan) -> Iterator[str]:
    """What is wrong, what will change and what will not, as printable lines."""
    python = plan.snapshot.interpreter
    subject = shown(python.executable if python else "this node")
    if plan.stages:
        yield f"Repair of {subject}"
    elif plan.unjudged:
        yield f"The scan of {subject} is incomplete, so there is no telling what it needs"
    else:
        yield f"{'No command mends' if plan.left else 'Nothing to repair in'} {subject}"
    sections = {
        "Findings": [f"{fault.severity} {fault.id}: {fault.summary}" for fault in plan.faults],
        "Packages": [*map(wording.line, plan.changes), *filter(None, [plan.index_note])],
        "Notes": [remark.text for remark in plan.notes],
        "Not mended": [remark_text(plan, remark) for remark in plan.left],
        "Not checked": [f"{each.what}: {each.why}" for each in plan.unjudged],
    }
    for heading, items in sections.items():
        if items:
            yield from ("", f"{heading}:")
            yield from (line for item in dict.fromkeys(items) for line in _wrapped(item))


def comments(number: int, stage: Stage, shell: Shell) -> Iterator[str]:
    yield from _wrapped(f"{number}. {stage.title}", "")
    for note in stage.notes:
        yield from _wrapped(note, "   ")
    for action in stage.undo:
        yield f"   Undo: {shown(shell.command(action))}"
    if stage.undo and stage.undo_note:
        yield f"   {stage.undo_note}"


def proposal(plan: Plan, shell: Shell, dry_run: Callable[[Action], Iterable[str]]) -> Iterator[str]:
    """What --apply shows before it asks. `dry_run` is given every action in turn."""
    yield from overview(plan)
    for number, stage in enumerate(plan.stages, 1):
        yield from ("", *comments(number, stage, shell))
        for action in stage.actions:
            yield f"   $ {shell.command(action)}"
            yield from dry_run(action)
    yield ""


def stopped(number: int, total: int) -> str:
    """Where things stand after step `number` failed."""

    def span(first: int, last: int) -> str:
        return f"Step {first} was" if first == last else f"Steps {first} to {last} were"

    done = f"{span(1, number - 1)} done" if number > 1 else "No step was done before it"
    rest = f" {span(number + 1, total)} not run." if number < total else ""
    return f"envscan: step {number} of {total} failed. {done}.{rest} `envscan fix` plans again from here."


def _finished(plan: Plan, shell: Shell) -> list[str]:
    left = [f"envscan: not mended: {remark_text(plan, remark)}" for remark in plan.left]
    return [*left, *way_back(plan, shell), "envscan: every step is done. `envscan` checks the result."]


def _posix(plan: Plan, shell: Posix) -> Iterator[str]:
    def say(text: str) -> str:
        return f"printf '%s\\n' {shell.quote(shown(text))} >&2"

    stages = plan.stages
    yield from ("envscan_fix() {", "  unset -f envscan_fix")
    sealing = ""
    if journal := [shell.command(action) for action in backup(plan)]:
        yield from ("", f"  # {_KEEPING}", f"  {journal[0]} || return 1")
        sealing = "".join(f"{line}; " for line in (journal[1], *map(say, way_back(plan, shell))))
    for number, stage in enumerate(stages, 1):
        yield ""
        yield from (f"  # {line}" for line in comments(number, stage, shell))
        yield f"  {say(starting(number, plan))}"
        yield (
            " &&\n".join(f"  {_guard(action, shell)}{shell.command(action)}" for action in stage.actions)
            + " ||"
        )
        yield f"    {{ {say(stopped(number, len(stages)))}; {sealing}return 1; }}"
    yield ""
    yield from (f"  {command}" for command in journal[1:])
    yield from (f"  {say(line)}" for line in _finished(plan, shell))
    yield "}"
    yield "# Under `set -e`, a failing status would close the shell that sources this."
    yield "envscan_fix || case $- in *e*) ;; *) false ;; esac"


def _guard(action: Action, shell: Posix) -> str:
    """Run twice, a script must not overwrite what it set aside. `command` passes by aliases."""
    if action.kind in ("copy", "rename"):
        return f"[ ! -e {shell.quote(action.arguments[1])} ] &&\n  command "
    return "command " if action.kind == "discard" else ""


def _powershell(plan: Plan, shell: PowerShell) -> Iterator[str]:
    def say(text: str) -> str:
        return f"[Console]::Error.WriteLine({shell.string(shown(text))})"

    stages = plan.stages
    # Under 'Stop', Windows PowerShell can take an installer's progress on standard error for a failure.
    yield from ("& {", "  $ErrorActionPreference = 'Continue'")
    if journal := [shell.command(action) for action in backup(plan)]:
        yield from (
            "",
            f"  # {_KEEPING}",
            f"  {journal[0]}",
            "  if (-not $?) { $global:LASTEXITCODE = 1; return }",
        )
    for number, stage in enumerate(stages, 1):
        yield ""
        yield from (
            f"  # {line}".encode("ascii", "backslashreplace").decode()
            for line in comments(number, stage, shell)
        )
        yield from (f"  {say(starting(number, plan))}", "  try {")
        for action in stage.actions:
            if action.kind == "copy":
                copy = shell.string(action.arguments[1])
                yield f"    if (Test-Path -LiteralPath {copy}) {{ throw 'that copy exists already' }}"
            stop = " -ErrorAction Stop" if action.kind in ("copy", "rename", "discard") else ""
            yield f"    {shell.command(action)}{stop}"
            if action.kind == "run":
                yield '    if ($LASTEXITCODE) { throw "exit status $LASTEXITCODE" }'
        yield from (
            "  } catch {",
            "    [Console]::Error.WriteLine($_)",
            f"    {say(stopped(number, len(stages)))}",
        )
        yield from (f"    {line}" for line in (*journal[1:], *map(say, way_back(plan, shell))))
        yield from ("    $global:LASTEXITCODE = 1", "    return", "  }")
    yield ""
    yield from (f"  {command}" for command in journal[1:])
    yield from (f"  {say(line)}" for line in _finished(plan, shell))
    yield "}"
