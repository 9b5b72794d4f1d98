"""An import statement, and the branches that decide whether it runs."""

from itertools import accumulate
from typing import Literal, NamedTuple


class Branch(NamedTuple):
    kind: Literal[
        "if",  # `subject` holds
        "unless",  # with a `block`, nor does any condition that an earlier import lists for that block
        "try",  # whose handlers swallow an ImportError
        "fallback",  # a handler that catches one
        "maybe",  # a function, a loop, a context manager
        # In the user's own files only, but for a `try` that catches nothing of interest but an OSError:
        "catches",  # a `try` with the exceptions `subject`, in order; `!` marks those at which it gives up
        "instead",  # one of the imports `subject`, each `module` or `module:name`, has failed
        "after",  # the imports `subject` have passed, in a `try` with the exceptions `block`
        "outside",  # another file, or a computed name, uses the function or switch `subject`
    ]
    subject: str = ""
    # Tells one `try`, or one long chain of `elif`, from another; or marks a test of what a `try` set.
    block: str = ""


Guard = tuple[Branch, ...]  # outermost first
MAYBE = Branch("maybe")
CONDITIONS = ("if", "unless")


class Import(NamedTuple):
    """A read of `module.attribute` asks as much as a from-import does, and has the same form."""

    module: str  # dotted, with the leading dots of a relative import
    listed: str = ""  # what follows `import` in a from-import, as in `a as b,c`: most are never split
    guard: Guard = ()
    line: int = 0  # in a notebook, the cell; 0 unless the file was parsed

    @property
    def names(self) -> list[str]:
        return names_in(self.listed)

    @property
    def source(self) -> str:
        """The statement, without its aliases."""
        return (
            f"from {self.module} import {', '.join(self.names)}" if self.listed else f"import {self.module}"
        )


def names_in(listed: str, word: int = 0) -> list[str]:
    """Those in `a as b,c`: a and c. With -1, the names that it binds: b and c."""
    return [words[word] for part in listed.split(",") if (words := part.split())]


def with_packages(module: str) -> list[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`: all that its import runs, in order."""
    return list(accumulate(module.split("."), "{}.{}".format))
