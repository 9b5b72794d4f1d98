"""Suspects tried in a throwaway child of the target."""

from typing import Literal, NamedTuple


class Trial(NamedTuple):
    """Import `module`, then run the named operation of checks/operations, if any."""

    module: str
    operation: str = ""
    name: str = ""  # also run `from module import name`
    argument: str = ""  # like `module`, a global in the operation's code


class TrialResult(NamedTuple):
    trial: Trial
    outcome: Literal["failed", "passed", "not tried"]
    error: str = ""  # the real error, or why it was not tried
    raised_in: str = ""  # file and line of the innermost frame
    cut_short: bool = False  # not tried for want of time, memory or a child
    raised: tuple[str, ...] = ()  # the exception's class and its bases; empty after a crash
