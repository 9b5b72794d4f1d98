"""The real operations that `--deep` ran."""

from typing import Literal, NamedTuple

# wrong: it ran, and its result differs from the reference.
Outcome = Literal["passed", "failed", "wrong", "crashed", "hung", "not tried"]


class DeepStep(NamedTuple):
    name: str  # "import torch", "matmul", "all-reduce"
    module: str  # whose work it is
    device: str = ""  # "cpu", "cuda:0" as torch numbers them; for an all-reduce, "gloo" or "nccl"
    outcome: Outcome = "passed"
    error: str = ""  # or why it was not tried
    raised_in: str = ""  # file and line of the innermost frame
    cut_short: bool = False  # not tried for want of time, memory or a child

    @property
    def title(self) -> str:
        if not self.device:
            return self.name
        return f"{self.name} {'over' if self.device in ('gloo', 'nccl') else 'on'} {self.device}"


class Deep(NamedTuple):
    ran: bool = False
    steps: tuple[DeepStep, ...] = ()
