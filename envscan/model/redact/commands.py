"""Redacted commands that their owner can still paste: the shell fills in home folder and user name."""

import re

from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.identity import identity_in
from envscan.model.redact.names import EMAIL, HOME, USER

NOTE = "Names in capitals, such as USER2, stand for redacted ones: `envscan fix` prints the real commands."
_EMPTY_STRING = "''"
_LEFT_OVER = r"[/\\_-](?:USER|HOST|HOME|EMAIL)\d*(?![A-Za-z0-9_=])(?:[/\\'\":]|$)|REDACTED"


def pasteable(commands: tuple[str, ...], note: str, redacted: Snapshot) -> tuple[tuple[str, ...], str]:
    if not any(mark in command for command in commands for mark in (USER, HOME, "HOST", EMAIL, "REDACTED")):
        return commands, note
    identity = identity_in(redacted)
    home = identity.home if identity.home.endswith((USER, HOME)) else ""
    if identity.windows:
        commands = tuple(_for_powershell(command, home, "$env:USERNAME") for command in commands)
    else:
        user = "${USER}" if "USER" in redacted.variables else "$(id -un)"
        commands = tuple(_for_posix(command, home, user) for command in commands)
    if NOTE not in note and any(re.search(_LEFT_OVER, command) for command in commands):
        return commands, f"{note} {NOTE}".lstrip()
    return commands, note


def _for_posix(command: str, home: str, user: str) -> str:
    quote = ""

    def expand(match: re.Match[str]) -> str:
        nonlocal quote
        text = match[0]
        if text in ("'", '"'):
            quote = "" if quote == text else quote or text
            return text
        value = "${HOME}" if match["home"] else user
        return value if quote == '"' else f'{quote}"{value}"{quote}'

    own_home = rf"(?<![\w.~+-]){re.escape(home)}(?![\w@~+-]|\.\w)" if home else "(?!)"
    own_name = rf"(?<=/){USER}(?![^\W_])|(?<=[a-z\d][_.-]){USER}(?![^\W_])"
    return re.sub(rf"['\"]|(?P<home>{own_home})|{own_name}", expand, command)


def _for_powershell(command: str, home: str, user: str) -> str:
    def expand(string: re.Match[str]) -> str:
        pieces = re.split(rf"((?i:{re.escape(home)})|(?<=\\){USER})(?![^\W_])", string[1])
        if len(pieces) == 1:
            return string[0]
        variables = (user if piece == USER else "$HOME" for piece in pieces[1::2])
        terms = [f"'{piece}'" for piece in pieces]
        terms[1::2] = variables
        return f"({' + '.join(term for term in terms if term != _EMPTY_STRING)})"

    return re.sub(r"'((?:[^']|'')*)'", expand, command) if home else command
