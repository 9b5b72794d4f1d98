"""A printed script calls: `keep PREFIX REACH...`, `seal PREFIX FOLDER...`, `run FILE... -- COMMAND...`."""

import os
import sys

from envscan.model.errors import ScanError
from envscan.repair.plan import Reach
from envscan.repair.transaction import commands
from envscan.repair.transaction.apply import undo
from envscan.repair.transaction.journal import Journal
from envscan.repair.transaction.namesakes import strangers


def _say(text: str) -> None:
    print(f"envscan: {text}", file=sys.stderr)


def main(verb: str, *arguments: str) -> int:
    if verb == "run":
        split = arguments.index("--")
        command = commands.with_credentials(arguments[split + 1 :], arguments[:split])
        return commands.run(command, os.environ, os.getcwd())
    journal = Journal(arguments[0], os.environ)
    with journal.locked(_say):
        if verb == "keep":
            journal.keep(Reach.from_words(arguments[1:]))
        elif journal.is_unfinished():
            if complaints := " ".join(strangers(journal, arguments[1:])):
                _say(complaints)
                undo(journal, _say, at_once=True)
                return 1
            journal.seal()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except (ScanError, OSError) as error:
        _say(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
