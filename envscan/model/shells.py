"""Actions as commands of a POSIX shell or of PowerShell. Whatever a name or a path holds stays text."""

import os
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

_PROGRAMS = {"copy": "cp -p", "rename": "mv", "folder": "mkdir -p", "discard": "rm -rf", "unset": "unset"}


class Action(NamedTuple):
    """run: a command. copy, rename: FROM, TO. folder, discard: make one, or delete one that the plan made.
    set: NAME, VALUE. unset: NAME.
    """

    kind: Literal["run", "copy", "rename", "folder", "discard", "set", "unset"]
    arguments: tuple[str, ...]
    has_dry_run: bool = False  # with --dry-run, the command shows what it would change


def run(*command: str) -> Action:
    return Action("run", command)


class Posix:
    name = "posix"

    def quote(self, word: str) -> str:
        # zsh expands a leading `=`, also after a colon in an assignment.
        if re.fullmatch(r"[\w@%+=:,./-]+", word, re.ASCII) and not word.startswith("=") and ":=" not in word:
            return word
        parts = []
        # $(...) drops a final line break, so one takes the next character in with it, or stays in the quotes.
        body = word.rstrip("\n")
        plain = [char.isprintable() and body[at - 1 : at] != "\n" for at, char in enumerate(body)]
        for is_plain, run in groupby(enumerate(word), lambda pair: pair[0] >= len(body) or plain[pair[0]]):
            text = "".join(char for _, char in run)
            if is_plain:
                parts.append("'" + text.replace("'", "'\\''") + "'")
            else:
                parts.append("\"$(printf '" + "".join(f"\\{byte:03o}" for byte in _bytes(text)) + "')\"")
        return "".join(parts) or "''"

    def command(self, action: Action) -> str:
        words = [self.quote(word) for word in action.arguments]
        if action.kind == "run":
            if "=" in words[0] and "'" not in words[0] and not words[0].startswith("/"):
                words[0] = f"'{words[0]}'"  # or it would be an assignment
            return " ".join(words)
        if action.kind == "set":
            return f"export {words[0]}={words[1]}"
        program = _PROGRAMS[action.kind]
        dashed = any(word.startswith("-") for word in action.arguments)
        return " ".join([program, *(["--"] if dashed else []), *words])

    def comment(self, text: str) -> str:
        return f"# {text}"

    def complaint(self, text: str) -> str:
        return f"printf '%s\\n' {self.quote(text)} >&2"

    def or_return(self, command: str) -> list[str]:
        return [f"{command} || return 1"]

    def attempt(self, actions: Sequence[Action], failing: Sequence[str]) -> list[str]:
        """The actions; or, from the first that fails, the commands of `failing` and a return."""
        steps = []
        for action in actions:
            if action.kind in ("copy", "rename"):  # run twice, a script must not overwrite what it set aside
                steps.append(f"[ ! -e {self.quote(action.arguments[1])} ]")
            past_aliases = "command " if action.kind in ("copy", "rename", "discard") else ""
            steps.append(past_aliases + self.command(action))
        return [" &&\n  ".join(steps) + " ||", f"  {{ {'; '.join(failing)}; return 1; }}"]

    def with_variables(self, command: str, home: str, user: str, has_variable: bool) -> str:
        """`command`, in which the shell fills in its user's home folder and name for `home` and `user`."""
        quote = ""

        def expand(match: re.Match[str]) -> str:
            nonlocal quote
            if match[0] in ("'", '"'):
                quote = "" if quote == match[0] else quote or match[0]
                return match[0]
            value = "${HOME}" if match["home"] else "${USER}" if has_variable else "$(id -un)"
            return value if quote == '"' else f'{quote}"{value}"{quote}'

        own_home = rf"(?<![\w.~+-]){re.escape(home)}(?![\w@~+-]|\.\w)" if home else "(?!)"
        own_name = rf"(?:(?<=/)|(?<=[a-z\d][_.-])){user}(?![^\W_])"
        return re.sub(rf"['\"]|(?P<home>{own_home})|{own_name}", expand, command)


class PowerShell:
    name = "powershell"

    def quote(self, word: str) -> str:
        return word if re.fullmatch(r"-{0,2}[A-Za-z][A-Za-z0-9_-]*", word) else self.string(word)

    def string(self, text: str) -> str:
        """ASCII alone: Windows PowerShell reads scripts in the legacy code page, and obeys curly quotes."""
        parts = []
        for plain, run in groupby(text, lambda char: " " <= char <= "~"):
            piece = "".join(run)
            if plain:
                parts.append("'" + piece.replace("'", "''") + "'")
            else:
                units = piece.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
                parts += [f"[char]0x{unit}" for unit in units]
        if len(parts) <= 1 and not "".join(parts).startswith("["):
            return "".join(parts) or "''"
        return "(" + " + ".join(["''", *parts] if parts[0].startswith("[") else parts) + ")"

    def command(self, action: Action) -> str:
        if action.kind == "run":
            words = [self.quote(word) for word in action.arguments]
            return " ".join(words if words[0] == action.arguments[0] else ["&", *words])
        first, last = self.string(action.arguments[0]), self.string(action.arguments[-1])
        return {
            "copy": f"Copy-Item -LiteralPath {first} -Destination {last}",
            "rename": f"Move-Item -LiteralPath {first} -Destination {last}",
            "folder": f"$null = [IO.Directory]::CreateDirectory({first})",
            "discard": f"Remove-Item -Recurse -Force -LiteralPath {first}",
            "set": f"$env:{action.arguments[0]} = {last}",
            "unset": f"$env:{action.arguments[0]} = $null",
        }[action.kind]

    def comment(self, text: str) -> str:
        return f"# {text}".encode("ascii", "backslashreplace").decode()

    def complaint(self, text: str) -> str:
        return f"[Console]::Error.WriteLine({self.string(text)})"

    def or_return(self, command: str) -> list[str]:
        return [command, "if (-not $?) { $global:LASTEXITCODE = 1; return }"]

    def attempt(self, actions: Sequence[Action], failing: Sequence[str]) -> list[str]:
        lines = ["try {"]
        for action in actions:
            if action.kind == "copy":
                copy = self.string(action.arguments[1])
                lines.append(f"  if (Test-Path -LiteralPath {copy}) {{ throw 'that copy exists already' }}")
            stop = " -ErrorAction Stop" if action.kind in ("copy", "rename", "discard") else ""
            lines.append(f"  {self.command(action)}{stop}")
            if action.kind == "run":
                lines.append('  if ($LASTEXITCODE) { throw "exit status $LASTEXITCODE" }')
        handler = ["[Console]::Error.WriteLine($_)", *failing, "$global:LASTEXITCODE = 1", "return"]
        return [*lines, "} catch {", *(f"  {line}" for line in handler), "}"]

    def with_variables(self, command: str, home: str, user: str, has_variable: bool) -> str:
        def expand(string: re.Match[str]) -> str:
            pieces = re.split(rf"((?i:{re.escape(home)})|(?<=\\){user})(?![^\W_])", string[1])
            terms = [f"'{piece}'" if piece else "" for piece in pieces]
            terms[1::2] = ("$env:USERNAME" if piece == user else "$HOME" for piece in pieces[1::2])
            return f"({' + '.join(filter(None, terms))})" if pieces[1:] else string[0]

        return re.sub(r"'((?:[^']|'')*)'", expand, command) if home else command


Shell = Posix | PowerShell


def for_platform(platform: str) -> Shell:
    return PowerShell() if platform == "win32" else Posix()


def _bytes(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")
