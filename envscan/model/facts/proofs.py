"""What really importing from the target showed."""

from typing import Literal, NamedTuple

from envscan.model.facts import Unchecked


class Frame(NamedTuple):
    """One line of a traceback, in an installed file."""

    module: str
    place: str  # file and line
    code: str = ""
    object: str = ""  # the module of its first argument's class


class Failure(NamedTuple):
    kind: Literal["import", "name", "call", "use"]
    subject: str  # the dotted name that was imported, read or called; for a use, its package's module
    error: str
    site: str = ""  # file and line of the job's statement
    sure: bool = True  # the job gets there, and does not survive it
    doing: str = ""  # a use's title
    raised: tuple[str, ...] = ()  # the exception's class and its bases; empty after a crash
    raised_in: str = ""
    foretold: bool = False  # the real object shows that it would be raised; the call was not made
    frames: tuple[Frame, ...] = ()  # outermost first
    # Where something is simply not there: the module `holder`, or in it a name, or a class's member; or a
    # function's keyword, or its other arguments; or the job's method `owner` does not fit `holder`'s call; or
    # `holder` has returned an object of the class `owner`, where the job counts on another.
    lacks: Literal["", "module", "name", "member", "keyword", "arguments", "override", "result"] = ""
    holder: str = ""
    owner: str = ""  # that class or function
    name: str = ""
    offered: tuple[str, ...] = ()  # names like it that are there
    variables: tuple[str, ...] = ()  # those of the job that were read, and whose value the error quotes
    bytecode: str = ""  # a file of it that cannot be loaded
    is_ignored: bool = False  # the keyword is not refused, and has no effect; `error` only says so

    @property
    def tops(self) -> set[str]:
        """The top-level modules that it involves."""
        modules = (self.subject, self.holder, *(frame.module for frame in self.frames))
        return {name.partition(".")[0] for name in modules if name}


class Proofs(NamedTuple):
    state: Literal["", "ran", "declined"] = ""  # declined: --no-confirm
    imported: tuple[str, ...] = ()  # as the job, or a package's user, names them
    loaded: tuple[str, ...] = ()  # with a scope: the top-level modules that those brought in
    calls: int = 0  # the job's, checked against the real functions
    spelled: tuple[str, ...] = ()  # of the operations' `called_as`, those that the job's files hold
    uses: tuple[str, ...] = ()  # the everyday operations that worked, as "module: title"
    failures: tuple[Failure, ...] = ()
    unproved: tuple[Unchecked, ...] = ()
    confined_by: tuple[str, ...] = ()  # the kernel's means; an audit hook always stands behind them
