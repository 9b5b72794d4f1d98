import pytest

from envscan.model.facts.builds import CompanionBuild
from envscan.model.facts.distributions import Requirement
from envscan.model.facts.native import LibraryCopy, LoadFailure, Native, RequestedLibrary
from envscan.model.faults import Install, MatchTorch, SetVariable
from tests.builds.support import faults, machine, torch_build, verdicts
from tests.support.snapshots import PYTHON, dist

TORCH = torch_build("2.5.1", "cu124")
OTHER_CUDA = "companion-cuda-mismatch"


def build(name, version="1.0", **fields):
    return [CompanionBuild(name, version, name.replace("-", "_"), **fields)]


def test_other_torch_is_an_error_once_something_shows_that_it_does_not_load():
    stack = {"torch": TORCH, "companions": build("torchvision", "0.16.2")}
    [suspect] = faults(**stack)
    assert (suspect.id, suspect.severity, suspect.if_reproduced) == (
        "companion-torch-mismatch",
        "warning",
        "error",
    )
    assert suspect.steps == (MatchTorch("torchvision"),) and "0.20.1" in suspect.evidence[-1]
    failure = LoadFailure(
        RequestedLibrary("_C.so", "torchvision"), "torchvision", "symbol", LibraryCopy("_C.so")
    )
    assert faults(**stack, native=Native(failures=(failure,)))[0].severity == "error"
    assert faults(**stack, interpreter=PYTHON._replace(platform="win32"))[0].severity == "error"


@pytest.mark.parametrize(
    "companions",
    [
        build("torchvision", "0.20.0", torch="2.5.0"),
        build("torchvision", "0.99.0"),
        build("torchaudio", "2.11.0"),
        build("torch-scatter", torch="2.5"),
        build("xformers", accelerator="cuda", cuda="12.1"),
        build("torchvision", "0.20.1", accelerator="cpu"),
    ],
)
def test_harmless_differences(companions):
    assert verdicts(torch=TORCH, companions=companions) == []


def test_a_declared_range_outranks_the_torch_it_was_compiled_with():
    stack = {"torch": TORCH, "companions": build("xformers", torch="2.4.0", torch_source="its cpp_lib.json")}
    assert verdicts(dist("xformers", requires=(Requirement("torch", ">=2.4"),)), **stack) == []
    assert verdicts(dist("xformers", requires=(Requirement("torch"),)), **stack) != []


@pytest.mark.parametrize(
    ("cuda", "demand", "expected"),
    [
        ("12.1", "major", []),
        ("12.1", "minor", [(OTHER_CUDA, "error")]),
        ("12.4", "minor", []),
        ("12", "minor", []),
        ("11", "minor", [(OTHER_CUDA, "error")]),
        ("11.8", "major", [(OTHER_CUDA, "error")]),
        ("11.8", "", [(OTHER_CUDA, "warning")]),
    ],
)
def test_cuda_is_compared_as_the_package_itself_does(cuda, demand, expected):
    companions = build("torchaudio", "2.5.1", accelerator="cuda", cuda=cuda, cuda_match=demand)
    assert verdicts(torch=TORCH, companions=companions) == expected


def test_another_release_with_another_cuda_is_one_fault():
    companions = build("torchaudio", "2.1.2", accelerator="cuda", cuda="12.1", cuda_match="minor")
    assert verdicts(torch=TORCH, companions=companions) == [("companion-torch-mismatch", "error")]


def test_cuda_build_under_cpu_torch():
    cpu = torch_build(variant="cpu")
    [fault] = faults(torch=cpu, companions=build("pyg-lib", accelerator="cuda", cuda="12.4"))
    assert (fault.id, fault.if_reproduced) == (OTHER_CUDA, "error")
    assert (
        verdicts(torch=cpu, companions=build("bitsandbytes", accelerator="cuda", cuda_variants=("12.4",)))
        == []
    )


def test_cpu_build_beside_a_gpu():
    stack = {"torch": TORCH, "machine": machine("A100")}
    scatter = build("torch-scatter", accelerator="cpu")
    assert verdicts(**stack, companions=scatter) == [("companion-without-cuda", "warning")]
    assert verdicts(**stack, companions=build("tensorflow", accelerator="cpu")) == []


def test_bitsandbytes_without_torchs_cuda():
    [old] = build(
        "bitsandbytes", "0.41.1", accelerator="cuda", cuda_variants=("11.8", "12.2"), cuda_match="minor"
    )
    stack = {"torch": TORCH, "machine": machine("A100")}
    [fault] = faults(**stack, companions=[old])
    assert (fault.id, fault.steps) == ("bitsandbytes-library-missing", (Install("bitsandbytes", ">0.41.1"),))
    [fault] = faults(**stack, companions=[old._replace(cuda_override="99")])
    assert fault.steps == (SetVariable("BNB_CUDA_VERSION", None),)
    assert verdicts(**stack, companions=[old._replace(library="libbitsandbytes_cuda122.so")]) == []
    assert verdicts(torch=TORCH, companions=[old]) == []
