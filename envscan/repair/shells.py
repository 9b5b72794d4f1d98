"""Actions as commands of a POSIX shell or of PowerShell. Whatever a name or a path holds stays text."""

import os
import re
from itertools import groupby

from envscan.repair.plan import Action

_PROGRAMS = {"copy": "cp -p", "rename": "mv", "folder": "mkdir -p", "discard": "rm -rf", "unset": "unset"}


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


Shell = Posix | PowerShell


def for_platform(platform: str) -> Shell:
    return PowerShell() if platform == "win32" else Posix()


def _bytes(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode("utf-8", "surrogatepass")
