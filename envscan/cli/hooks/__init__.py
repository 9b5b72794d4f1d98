"""The hooks: a template beside this file for each, with @NAME@ where a value goes."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

KINDS = {
    "slurm": ("gate", "prolog", "health-check"),
    "pbs": ("gate", "prolog"),
    "lsf": ("gate",),
    "sge": ("gate",),
    "kubernetes": ("gate",),
}


class Hook(NamedTuple):
    scheduler: str
    kind: str
    check: Sequence[str]  # the command that scans
    retries: int
    strict: bool
    gpus: int
    timeout: float
    image: str
    command: Sequence[str]  # the job's own


def render(hook: Hook, variables: Mapping[str, str]) -> str:
    """`variables` tell where this site keeps its scheduler."""
    if hook.scheduler == "kubernetes":
        return _filled("kubernetes-gate.yaml", _manifest_values(hook))
    values = {
        "CHECK": shlex.join(hook.check),
        "RETRIES": str(hook.retries),
        "STRICT": "true" if hook.strict else "false",
        "GPUS": str(hook.gpus),
        "TIMEOUT": f"{hook.timeout:g}",
        "PBSNODES": _program("pbsnodes", "/opt/pbs/bin", variables),
        "SLURM": _slurm_setup(variables),
    }
    parts = {"NODE": _filled("part-node.sh", values), "ATTEMPT": _filled("part-retries.sh", values)}
    values |= {name: text.removesuffix("\n") for name, text in parts.items()}
    return _filled(f"{hook.scheduler}-{hook.kind}.sh", values)


def _filled(template: str, values: Mapping[str, str]) -> str:
    with open(os.path.join(os.path.dirname(__file__), template), encoding="utf-8") as file:
        return re.sub(r"@([A-Z]+)@", lambda match: values[match[1]], file.read())


def _program(name: str, usual_folder: str, variables: Mapping[str, str]) -> str:
    from envscan.sources.python.target import programs

    return shlex.quote(next(programs(name, variables), f"{usual_folder}/{name}"))


def _slurm_setup(variables: Mapping[str, str]) -> str:
    """slurmd gives its hooks no PATH, and the health check no SLURM_CONF."""
    lines = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", f"scontrol={_program('scontrol', '/usr/bin', variables)}"]
    if settings := variables.get("SLURM_CONF"):
        lines.append(f"export SLURM_CONF={shlex.quote(os.path.abspath(settings))}")
    return "\n".join(lines)


def _manifest_values(hook: Hook) -> dict[str, str]:
    def command(words: Sequence[str]) -> str:
        # Kubernetes expands $(NAME) in a command, and reads $$ as $.
        return "[" + ", ".join(_yaml_text(word.replace("$", "$$")) for word in words) + "]"

    return {
        "CHECK": command(hook.check),
        "COMMAND": command(hook.command) if hook.command else "[]  # the image's own",
        "IMAGE": _yaml_text(hook.image),
        "RESOURCES": f"{{limits: {{nvidia.com/gpu: {hook.gpus}}}}}" if hook.gpus else "{}",
        "RETRIES": str(hook.retries),
    }


def _yaml_text(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08x}", escaped) + '"'
