"""The plan as JSON. Within a schema_version, fields are only added."""

from typing import Any

from envscan.model.redact.secrets import without_secrets
from envscan.model.shells import Shell
from envscan.output import plan_script
from envscan.repair.plan import Plan, Remark

SCHEMA_VERSION = 1


def without_credentials(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: without_credentials(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(without_credentials, data))
    return without_secrets(data) if isinstance(data, str) else data


def to_dict(plan: Plan, shell: Shell) -> dict[str, Any]:
    python = plan.snapshot.interpreter

    def remarks(items: tuple[Remark, ...]) -> list[dict[str, Any]]:
        return [{"findings": plan.ids(remark.faults), "text": remark.text} for remark in items]

    return {
        "schema_version": SCHEMA_VERSION,
        "python": python.executable if python else None,
        "shell": shell.name,
        "complete": not plan.unjudged,
        "findings": [
            {
                "id": fault.id,
                "severity": fault.severity,
                "packages": list(fault.packages),
                "summary": fault.summary,
            }
            for fault in plan.faults
        ],
        "changes": [
            {
                "package": change.name,
                "change": change.kind,
                "from": change.old.version if change.old else None,
                "to": change.target or None,
                "specifier": change.specifier,
                "basis": change.basis or None,
                "why": change.why,
                "incidental": change.incidental,
            }
            for change in plan.changes
        ],
        "steps": [
            {
                "kind": stage.kind,
                "title": stage.title,
                "findings": plan.ids(stage.faults),
                "actions": [{"kind": each.kind, "arguments": list(each.arguments)} for each in stage.actions],
                "commands": [shell.command(action) for action in stage.actions],
                "undo": [shell.command(action) for action in stage.undo],
                "notes": list(stage.notes),
            }
            for stage in plan.stages
        ],
        "backup": dict(zip(("before", "after"), map(shell.command, plan_script.backup(plan)), strict=False)),
        "notes": remarks(plan.notes),
        "left": remarks(plan.left),
        "script": plan_script.render(plan, shell),
    }
