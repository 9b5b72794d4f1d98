"""Toolkits, compilers, cuDNN and NCCL: real files on disk, probed and judged."""

import subprocess
import sys

import pytest

from envscan.model.facts.builds import Builds, TorchBuild
from envscan.model.facts.cuda import Cuda, CudaLibrary, Tool, Toolkit
from envscan.model.facts.distributions import Requirement
from envscan.model.facts.job import Job
from envscan.model.facts.machine import Driver, Gpu, Machine
from envscan.model.facts.native import Native, VariableEntry
from envscan.model.faults import DropPathEntry, Install, Reinstall, Remove, ReplaceTorch, SetVariable
from envscan.sources.cuda import probe
from envscan.sources.cuda.tools import read_banner
from envscan.system.inputs import Inputs
from tests.support.driver import need_gcc
from tests.support.envs import write
from tests.support.snapshots import dist, results, snapshot

TORCH = TorchBuild("2.5.1", "/env/torch", "cuda", "12.4", "9.1.0", architectures=("sm_70", "sm_80"))
TORCH_WHEEL = dist("torch", "2.5.1", requires=(Requirement("nvidia-cudnn-cu12", "==9.1.0.70"),))
A100, V100 = Gpu("A100", "8.0"), Gpu("V100", "7.0")
posix = pytest.mark.skipif(sys.platform == "win32", reason="its tools are shell scripts")


def faults(*extra, torch=TORCH, gpus=(), driver="", job=None, native=None, **cuda):
    facts = snapshot(
        TORCH_WHEEL,
        *extra,
        builds=Builds(torch),
        cuda=Cuda(**cuda),
        native=native or Native(),
        job=job or Job(),
        machine=Machine(driver=Driver(driver), gpus=gpus),
    )
    return {fault.id: fault for fault in results("cuda", facts)}


def cudnn(version, cuda="12", package="nvidia-cudnn-cu12"):
    return (CudaLibrary("cudnn", "/x/libcudnn.so.9", version, cuda, loaded=True, package=package),)


def toolkit(root, version, newest_gcc=13):
    script = (
        f'#!/bin/sh\necho >> {root}/runs\necho "Cuda compilation tools, release {version}, V{version}.99"\n'
    )
    write(root / "bin" / "nvcc", script)
    (root / "bin" / "nvcc").chmod(0o755)
    write(
        root / "include" / "crt" / "host_config.h", f"#if __GNUC__ > {newest_gcc}\n\n#error -- unsupported\n"
    )
    return root


@pytest.mark.parametrize(
    ("banner", "expected"),
    [
        (
            "gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0\nCopyright (C) 2021 Free Software Foundation",
            ("11.4.0", "gcc"),
        ),
        (
            "c++ (GCC) 8.5.0 20210514 (Red Hat 8.5.0-20)\nCopyright (C) Free Software Foundation",
            ("8.5.0", "gcc"),
        ),
        ("Apple clang version 15.0.0 (clang-1500.1.0.2.5)", ("15.0.0", "clang")),
        ("cmake version 3.25.1\n", ("3.25.1", "")),
        ("Cuda compilation tools, release 13.0, V13.0.88", ("13.0.88", "")),
        ("sh: 1: not found", ("", "")),
    ],
)
def test_banners(banner, expected):
    assert read_banner(banner) == expected


@posix
def test_cuda_home_beats_path_and_every_toolkit_is_listed(tmp_path):
    named, on_path = toolkit(tmp_path / "a", "11.8", 11), toolkit(tmp_path / "b", "12.4")
    variables = {"CUDA_HOME": str(named), "PATH": str(on_path / "bin")}
    found = probe(Inputs(variables, "/"), snapshot(dist("nvidia-cuda-runtime-cu12", "12.4.127")))
    assert [(each.version, each.found_by, each.newest_gcc) for each in found.toolkits[:3]] == [
        ("11.8.99", "CUDA_HOME", 11),
        ("12.4.99", "PATH", 13),
        ("12.4.127", "wheel", None),
    ]
    fault = faults(dist("deepspeed"), **found._asdict())["nvcc-torch-mismatch"]
    assert (fault.severity, fault.steps) == ("warning", (SetVariable("CUDA_HOME", str(on_path)),))


@posix
def test_tool_is_run_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("envscan.system.inputs.SETTLE_NS", -(10**9))
    root, known = toolkit(tmp_path, "12.4"), {}

    def version():
        inputs = Inputs({"PATH": str(root / "bin")}, "/")
        inputs.begin(dict(known))
        found = probe(inputs, snapshot()).tool("nvcc").version
        known.update(inputs.file_facts)
        return found, len((root / "runs").read_text())

    assert [version(), version()] == [("12.4.99", 1)] * 2
    toolkit(root, "12.10")
    assert version() == ("12.10.99", 2)


@posix
def test_tool_in_the_working_folder_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(toolkit(tmp_path, "12.4"))
    assert probe(Inputs({"PATH": "bin"}, str(tmp_path)), snapshot()).tool("nvcc") is None
    assert not (tmp_path / "runs").exists()


def test_versions_come_from_names_headers_text_or_the_library_itself(tmp_path):
    need_gcc()
    bare, named, headed = (tmp_path / name / "lib" for name in ("bare", "named", "headed"))
    write(
        bare / "cudnn.c",
        "long cudnnGetVersion() { return 90501; } long cudnnGetCudartVersion() { return 11080; }",
    )
    subprocess.run(["gcc", "-shared", "-fPIC", "cudnn.c", "-o", "libcudnn.so.9"], cwd=bare, check=True)
    write(named / "libcudnn.so.8.0.3", "")
    (named / "libcudnn.so.8").symlink_to("libcudnn.so.8.0.3")
    write(headed / "libcudnn.so.8", "")
    header = "#define CUDNN_MAJOR {}\n#define CUDNN_MINOR 9\n#define CUDNN_PATCHLEVEL 2\n"
    write(headed.parent / "include" / "cudnn_version_v8.h", header.format(8))
    write(headed.parent / "include" / "cudnn_version.h", header.format(9))
    write(headed / "libnccl.so.2", b"\0NCCL version 2.%d\0NCCL version 2.21.5+cuda12.4\0")
    facts = snapshot(native=Native({"libcudnn.so.9": str(bare / "libcudnn.so.9")}))
    found = probe(Inputs({"LD_LIBRARY_PATH": f"{named}:{headed}:{bare}"}, "/"), facts).libraries
    assert [(each.version, each.cuda, each.loaded) for each in found if str(tmp_path) in each.path] == [
        ("9.5.1", "11.8", True),
        ("8.0.3", "", False),
        ("8.9.2", "", False),
        ("2.21.5", "12.4", False),
    ]


@pytest.mark.parametrize(
    ("version", "refused"), [("9.0.0", True), ("8.9.7", True), ("9.1.1", False), ("9.10.2", False)]
)
def test_cudnn_needs_torchs_major_and_no_lower_minor(version, refused):
    found = faults(libraries=cudnn(version))
    expected = [("error", (Install("nvidia-cudnn-cu12", "==9.1.0.70"),))] if refused else []
    assert [(fault.severity, fault.steps) for fault in found.values()] == expected


def test_stray_cudnn_is_blamed_on_its_variable():
    native = Native(sources={"libcudnn.so.9": VariableEntry("LD_LIBRARY_PATH", "/x")})
    fault = faults(libraries=cudnn("9.0.0", package=""), native=native)["cudnn-version-mismatch"]
    assert (fault.packages, fault.steps) == (("cudnn", "torch"), (DropPathEntry("LD_LIBRARY_PATH", "/x"),))
    skipped = faults(libraries=cudnn("9.0.0"), cudnn_check_skipped=True)
    assert skipped["cudnn-version-mismatch"].severity == "warning"


def test_cudnn_that_has_dropped_the_gpu():
    fault = faults(libraries=cudnn("9.12.0"), gpus=(A100, V100))["cudnn-gpu-unsupported"]
    assert fault.steps == (Install("nvidia-cudnn-cu12", "==9.1.0.*"),)
    newer = TORCH._replace(cudnn="9.12.0")
    assert faults(torch=newer, libraries=cudnn("9.12.0"), gpus=(V100,))[fault.id].steps == (ReplaceTorch(),)
    assert faults(libraries=cudnn("9.10.2"), gpus=(V100,)) == {}
    assert faults(libraries=cudnn("9.12.0"), gpus=(A100, V100._replace(visible=False))) == {}


@pytest.mark.parametrize(
    ("name", "driver", "gpus", "severity"),
    [
        ("cudnn", "580.65.06", 1, "warning"),
        ("cudnn", "550.54.15", 1, "error"),
        ("nccl", "580.65.06", 2, "info"),
        ("nccl", "550.54.15", 1, "warning"),
        ("nccl", "550.54.15", 2, "error"),
    ],
)
def test_library_for_another_cuda(name, driver, gpus, severity):
    library = CudaLibrary(name, "/x/lib.so", "9.12.0", "13.0", loaded=True, package=f"nvidia-{name}-cu13")
    found = faults(dist(f"nvidia-{name}-cu12"), libraries=(library,), driver=driver, job=Job(gpus=gpus))
    fault = found[f"{name}-cuda-mismatch"]
    assert fault.severity == severity
    assert fault.steps == (
        () if severity == "info" else (Remove(library.package), Reinstall(f"nvidia-{name}-cu12"))
    )


@pytest.mark.parametrize(
    ("nvcc", "gcc", "gpu", "expected"),
    [
        ("12.1.66", "12.2.0", A100, []),
        ("13.0.88", "12.2.0", A100, ["nvcc-torch-mismatch"]),
        ("12.1.66", "13.2.0", A100, ["gcc-too-new"]),
        ("12.4.99", "13.2.0", Gpu("RTX 5090", "12.0"), ["nvcc-gpu-unsupported"]),
    ],
)
def test_toolchain_matters_only_to_packages_that_compile(nvcc, gcc, gpu, expected):
    facts = {
        "toolkits": (Toolkit(nvcc, "/cuda", "PATH", "/cuda/bin/nvcc"),),
        "home": "/cuda",
        "tools": (Tool("cc", "/usr/bin/gcc", gcc, "gcc"),),
        "gpus": (gpu,),
    }
    for extra, severity in (((), "info"), ((dist("deepspeed"),), "warning")):
        found = faults(*extra, **facts)
        assert {name: fault.severity for name, fault in found.items()} == dict.fromkeys(expected, severity)


def test_missing_nvcc():
    assert faults(gpus=(A100,)) == faults(dist("deepspeed")) == {}
    assert faults(dist("deepspeed"), gpus=(A100,))["nvcc-missing"].severity == "warning"
    assert faults(home="/gone", home_variable="CUDA_HOME")["nvcc-missing"].severity == "info"


def test_triton_needs_a_compiler_and_headers_only_on_a_gpu():
    tools = (Tool("cc", "/usr/bin/gcc", "12.2.0", "gcc"),)
    assert faults(dist("triton"), gpus=(A100,), tools=tools, python_headers=True) == {}
    assert faults(dist("triton"), python_headers=False) == {}
    fault = faults(dist("triton"), gpus=(A100,), tools=tools, python_headers=False)["triton-cannot-compile"]
    assert "Python.h" in fault.summary and "python3.11-dev" in fault.steps[0].request
