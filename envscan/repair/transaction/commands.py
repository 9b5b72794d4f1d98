"""Run a plan's command: give it the credentials that the plan leaves out, and keep them out of its output."""

import os
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from envscan import repair
from envscan.model.errors import ScanError
from envscan.model.redact.secrets import MASK, without_secrets
from envscan.model.shells import Action
from envscan.repair.disk import Disk
from envscan.system import interruptions

_URL = r"\w+://[^\s\"';]+"


def own(*arguments: str) -> tuple[str, ...]:
    """The command of repair/__main__.py. The user's folder and variables may be what is broken."""
    home = str(Path(os.path.abspath(repair.__file__)).parents[2])
    found_by_user = home in (site.USER_SITE, *os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return (sys.executable, "-B" if found_by_user else "-IB", "-m", repair.__name__, *arguments)


def masking(action: Action) -> Action:
    """The same action, through `run`: an installer prints its index's URL, with any token in its path."""
    is_bare = action.kind == "run" and action.arguments[: len(own())] != own()
    return Action("run", own("run", "--", *action.arguments)) if is_bare else action


def with_credentials(command: Sequence[str], files: Sequence[str]) -> list[str]:
    """Each masked URL, as one of `files` spells it."""
    urls = [url for file in files for url in re.findall(_URL, Disk(os.environ).text(file))]
    spelled = {masked: url for url in urls if MASK in (masked := without_secrets(url))}
    longest_first = sorted(spelled, key=len, reverse=True)
    words = []
    for word in command:
        if masked := next((each for each in longest_first if each in word), ""):
            word = word.replace(masked, os.path.expandvars(spelled[masked]))
        elif MASK in word and "://" in word:
            raise ScanError(f"the credentials of {word} are no longer in {', '.join(files)}")
        words.append(word)
    return words


def run(command: Sequence[str], variables: Mapping[str, str], folder: str, lock: int | None = None) -> int:
    """If this is interrupted, the command and its children have ended by the time it returns."""
    with suppress(ImportError):  # now, and if possible: it may be the very package that is replaced
        import psutil

    program = shutil.which(command[0], path=variables.get("PATH")) or command[0]
    process = None
    try:
        with interruptions.postponed():
            process = subprocess.Popen(
                [program, *command[1:]],
                bufsize=0,
                env=variables,
                cwd=folder,
                stdout=subprocess.PIPE,  # envscan's own is for the JSON document alone
                stderr=subprocess.STDOUT,
                pass_fds=(lock,) if lock is not None and os.name == "posix" else (),
            )
        assert process.stdout
        pending = b""
        while chunk := process.stdout.read(1 << 16):
            # Whole lines, so that no secret is cut in two; or a prompt for a user name.
            pending += chunk
            end = len(pending) if pending.endswith(b": ") else pending.rfind(b"\n") + 1
            _relay(pending[:end])
            pending = pending[end:]
        _relay(pending)
        return process.wait()
    finally:
        with interruptions.postponed():
            if process and process.poll() is None:
                import psutil

                family = psutil.Process(process.pid).children(recursive=True)
                process.kill()
                for member in family:
                    with suppress(psutil.Error):
                        member.kill()
                process.wait()
                psutil.wait_procs(family, timeout=2)


def _relay(output: bytes) -> None:
    with suppress(OSError):  # a closed terminal must not leave an install half done
        print(without_secrets(os.fsdecode(output)), end="", file=sys.stderr, flush=True)
