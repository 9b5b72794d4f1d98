"""argparse, with examples in the help and no credential in a complaint."""

import argparse
from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from envscan.model.redact.secrets import without_secrets

_WIDTH = 79


class Parser(argparse.ArgumentParser):
    commands: Mapping[str, str] = {}
    examples: Mapping[str, str] = {}  # a command line, and what it does

    def __init__(self, prog: str, **options: Any) -> None:
        # Asking for the terminal's width would import shutil, and with it three compression libraries.
        formatter = partial(argparse.RawDescriptionHelpFormatter, width=_WIDTH)
        # An abbreviation that works today would break when an option is added.
        super().__init__(prog, allow_abbrev=False, formatter_class=formatter, **options)

    def error(self, message: str) -> NoReturn:
        # It repeats the arguments that it does not know. The usage would bury the message.
        self.exit(2, f"{self.prog}: error: {without_secrets(message)}\nhint: see {self.prog} --help\n")

    def format_help(self) -> str:
        from textwrap import fill

        commands = [
            fill(job, _WIDTH, initial_indent=f"  {name:<9}", subsequent_indent=" " * 11)
            for name, job in self.commands.items()
        ]
        examples = [f"  # {meaning}\n  {line}" for line, meaning in self.examples.items()]
        parts = (
            fill(self.description or "", _WIDTH),
            "\n".join(["commands:", *commands]) if commands else "",
            "\n".join(["examples:", *examples]) if examples else "",
        )
        self.description = "\n\n".join(filter(None, parts))
        self.epilog = fill(self.epilog or "", _WIDTH)
        return super().format_help()
