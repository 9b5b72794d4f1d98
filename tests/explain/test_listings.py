"""Version lists go through the same checks and the same planner as a scan."""

import pytest

from envscan.api import assess
from tests.support.explaining import diagnoses, first, traceback
from tests.support.snapshots import dist, snapshot

COLLECT_ENV = """PyTorch version: {}
CUDA used to build PyTorch: {}
ROCM used to build PyTorch: N/A
Python version: 3.11.9 (main) [GCC 11.2.0] (64-bit runtime)
Is CUDA available: {}
CUDA runtime version: Could not collect
GPU models and configuration: GPU 0: NVIDIA {}
Nvidia driver version: {}
cuDNN version: Could not collect
"""


@pytest.mark.parametrize(
    ("listing", "good", "bad", "id"),
    [
        ("torch     2.5.1\ntorchvision     {}", "0.20.1", "0.16.2", "listed-torchvision-mismatch"),
        (
            "[pip3] torch==2.5.1+cu124\n[pip3] torchaudio==2.5.1+{}",
            "cu124",
            "cu118",
            "listed-torchaudio-mismatch",
        ),
        ("  - pytorch=2.1.2=py3.10_cuda12.1_0\n  - numpy={}", "1.26.4", "2.1.3", "listed-numpy-mismatch"),
        (
            "CUDA used to build PyTorch: 13.0\nNvidia driver version: {}",
            "580.65.06",
            "535.54",
            "listed-driver-too-old",
        ),
        ("PyTorch version: 2.5.1+{}\nDriver Version: 550.54", "cu124", "cpu", "listed-cpu-build"),
        ("dgl==0.9.1\ntorch=={}", "1.12.1", "1.13.1", "listed-dgl-mismatch"),
        ("torch==1.13.1\nPython {}", "3.10.2", "3.12.2", "listed-python-mismatch"),
    ],
)
def test_listed_versions_are_judged_by_the_matrix(listing, good, bad, id):
    assert diagnoses(listing.format(good)) == []
    assert [each.id for each in diagnoses(listing.format(bad))] == [id]


def test_a_package_listed_in_two_versions_is_not_judged():
    assert diagnoses("torch==2.1.2\ntorchvision==0.20.1\ntorch==2.5.1") == []


def test_a_list_gets_the_error_and_the_command_of_a_scan():
    versions = {"dgl": "2.1.0", "torch": "2.1.2", "torchdata": "0.10.0", "pip": "24.0"}
    [finding] = assess(snapshot(*(dist(*each) for each in versions.items()))).findings
    [found] = diagnoses("\n".join(f"{name}=={version}" for name, version in versions.items()))
    assert (found.id, found.summary) == ("dgl-torchdata-without-datapipes", finding.summary)
    assert found.commands == ["python -m pip install 'torchdata>=0.6,<0.8' torch==2.1.2"]
    assert [each.partition(" ")[2] for each in finding.fix.commands] == [found.commands[0].partition(" ")[2]]


@pytest.mark.parametrize(
    "text",
    [
        COLLECT_ENV.format("2.5.1+cu124", "12.4", True, "GeForce RTX 4090", "535.129.03"),
        COLLECT_ENV.format("2.5.1+cu124", "12.4", True, "A100-SXM4-40GB", "470.82.01"),
        COLLECT_ENV.format("2.6.0a0+ecf3bae", "12.8", True, "GeForce RTX 5090", "570.86"),
        "PyTorch version: 2.5.1+rocm6.2\nCUDA used to build PyTorch: N/A\nROCM used to build PyTorch: 6.2.41",
        "dgl==2.1.0",
        "dgl==2.1.0+cu121\ntorch==2.1.2\ntorchvision==0.16.2+cu121\nDriver Version: 550.54",
        "dgl 2.1.0\ntorch 2.1.2+cu121\ntorchvision 0.16.2\nGPU 0: Tesla T4 (UUID: GPU-1)",
        "I use dgl 2.1.0 with PyTorch 2.2",
        "dgl 2.1.0 cpu_py311h1_2 conda-forge\npytorch 2.3.0 cpu_mkl_py311h2_101 conda-forge",
        "pytorch 1.11.0 py3.8_cuda11.3_cudnn8.2.0_0 pytorch\ntorchaudio 0.11.0 py38_cu113 pytorch",
        "torch==2.6.0.dev20240914\ntorchvision==0.20.0.dev20240914",
        "torch==1.6.0",
    ],
    ids=[
        "collect_env", "forward compatibility", "NVIDIA's build", "ROCm", "torch not told",
        "torch's tag not told",
        "the others' tags not told", "patch not told",
        "conda-forge's DGL", "conda", "nightlies", "a side feature",
    ],
)  # fmt: skip
def test_what_a_list_does_not_tell_is_no_fault(text):
    assert diagnoses(text) == []


@pytest.mark.parametrize(
    ("text", "id", "command"),
    [
        (
            COLLECT_ENV.format("2.6.0+cu126", "12.6", True, "GeForce RTX 5090", "570.124.04"),
            "gpu-architecture-unsupported",
            "+cu128",
        ),
        (
            COLLECT_ENV.format("2.1.2", "Could not collect", False, "GeForce RTX 3060", "535.54"),
            "listed-cpu-build",
            "torch==",
        ),
        ("PyTorch 2.1 and numpy 2.0.1", "listed-numpy-mismatch", "'numpy<2' 'torch==2.1.*'"),
        (
            "torch==2.5.1+cu124\ntorch_scatter==2.1.2+pt21cu121",
            "listed-torch-scatter-mismatch",
            "torch-2.5.0+cu124",
        ),
        ("dgl-cu113==0.9.1\ntorch==1.13.1+cu117", "listed-dgl-mismatch", "uninstall --yes dgl-cu113"),
        (
            "pytorch 2.1.2 py3.10_cuda12.1_0 pytorch\nnumpy 2.0.1 py310h5_1 defaults",
            "listed-numpy-mismatch",
            "conda install --yes -c defaults -c pytorch 'numpy<2'",
        ),
    ],
    ids=["GPU", "CPU build", "a series", "build tag", "DGL's old names", "conda"],
)
def test_findings_come_with_commands(text, id, command):
    [found] = diagnoses(text)
    assert found.id == id and command in "\n".join(found.commands)


def test_the_frames_tell_which_python_ran():
    failure = traceback("OSError: no", "@torch/a.py f g()") + "torch==1.13.1"
    assert "listed-python-mismatch" not in [each.id for each in diagnoses(failure)]
    assert "listed-python-mismatch" in [each.id for each in diagnoses(failure.replace("3.10", "3.12"))]


def test_a_listed_cause_takes_in_its_symptom():
    found = first("torch==2.5.1+cpu\nDriver Version: 550.54\nRuntimeError: No CUDA GPUs are available")
    assert found.id == "listed-cpu-build" and "No CUDA GPUs" in found.evidence[-1]
