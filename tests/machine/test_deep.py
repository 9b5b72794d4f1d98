"""How --deep survives its children and shares out blame. test_real.py runs the operations themselves."""

import ast
from pathlib import Path

import pytest

from envscan.api import report_on
from envscan.model.facts.deep import Deep, DeepStep
from envscan.model.facts.job import Job
from envscan.model.facts.machine import Gpu, Machine
from envscan.model.facts.trials import Trial, TrialResult
from envscan.model.faults import Fault
from envscan.model.request import Request
from envscan.rules.deep import check
from envscan.system.children import agent
from tests.support.envs import problems, write
from tests.support.snapshots import dist, snapshot

GOOD, BAD = (
    DeepStep("matmul", "torch", "cuda:0"),
    DeepStep("matmul", "torch", "cuda:1", "failed", "RuntimeError: x"),
)


def judged(*steps, **sections):
    results = check(snapshot(dist("torch"), deep=Deep(True, steps), **sections))
    return [(each.id, each.severity, each.owner) for each in results if isinstance(each, Fault)]


def test_agent_is_python_3_6():
    tree = ast.parse(Path(agent("deep")).read_text(), feature_version=(3, 6))
    assert not any(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)


def test_crash_is_named_and_the_other_steps_still_run(env):
    env.install("numpy")
    env.install("torchvision", files={"torchvision/__init__.py": "import ctypes\nctypes.string_at(0)\n"})
    env.install("dgl", files={"dgl/__init__.py": "raise OSError('no such thing')"})
    env.install("torchaudio", files={"torchaudio/__init__.py": "raise OSError('libcuda.so.1: not found')"})
    shown = []
    request = Request(env.variables, str(env.project), str(env.python), Job(deep=True), progress=shown.append)
    report = report_on(request)
    found = problems(report)
    crash = found["deep-step-crashed"]
    assert (crash.packages, "import torchvision" in crash.summary) == (("torchvision",), True)
    assert "SIGSEGV" in crash.evidence[0]
    assert found["deep-step-failed"].packages == ("dgl",)
    assert "--deep: import torchaudio" in [each.what for each in report.unchecked]
    assert "import dgl" in shown


def test_hang_is_named_and_its_process_ended(env):
    code = f"import os, time\nopen({str(env.root / 'pid')!r}, 'w').write(str(os.getpid()))\ntime.sleep(600)"
    env.install("dgl", files={"dgl/__init__.py": code})
    found = problems(env.scan(deep=True, timeout=8))
    assert "import dgl" in found["deep-step-hung"].summary
    assert not Path("/proc", (env.root / "pid").read_text()).exists()


def test_users_own_file_is_never_run(env):
    env.install("numpy", files={"numpy/__init__.py": "import helper"})
    write(env.project / "helper.py", f"open({str(env.root / 'ran')!r}, 'w')")
    [step] = env.document("--deep")["snapshot"]["deep"]["steps"]
    assert (step["outcome"], "helper.py" in step["error"]) == ("not tried", True)
    assert not (env.root / "ran").exists()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ((GOOD, BAD), [("deep-step-failed", "error", "node")]),
        ((GOOD, BAD._replace(outcome="wrong")), [("deep-wrong-result", "error", "node")]),
        ((BAD._replace(device="cuda:0"), BAD), [("deep-step-failed", "error", "environment")]),
        ((GOOD._replace(device="cpu"), BAD), [("deep-step-failed", "error", "environment")]),
        (
            (BAD._replace(error="CUDA error: uncorrectable ECC error"),),
            [("deep-step-failed", "error", "node")],
        ),
        ((GOOD, BAD._replace(error="CUDA out of memory")), [("deep-step-failed", "warning", "node")]),
        ((DeepStep("all-reduce", "torch", "gloo", "hung"),), [("deep-step-hung", "warning", "environment")]),
        ((DeepStep("all-reduce", "torch", "nccl", "hung"),), [("deep-step-hung", "error", "environment")]),
        ((GOOD, BAD._replace(outcome="not tried")), []),
    ],
)
def test_blame(steps, expected):
    assert judged(*steps) == expected


def test_failure_on_a_gpu_of_another_model_is_not_the_nodes():
    machine = Machine(gpus=(Gpu("A100", "8.0"), Gpu("V100", "7.0")))
    assert judged(GOOD, BAD, machine=machine) == [("deep-step-failed", "error", "environment")]


def test_job_with_one_gpu_needs_no_all_reduce():
    step = DeepStep("all-reduce", "torch", "nccl", "failed", "NCCL error")
    assert judged(step, job=Job(gpus=1)) == [("deep-step-failed", "warning", "environment")]


def test_failure_that_a_trial_has_met_is_not_told_twice():
    trial = TrialResult(Trial("torch", "torch-numpy"), "failed", BAD.error)
    assert judged(BAD, trials=(trial,)) == []
