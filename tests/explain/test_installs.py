"""Installs and builds that fail, and builds for another CUDA or GPU."""

import pytest

from envscan.formats.index_page import File
from scripts.history.newest import wheels
from tests.support.explaining import diagnoses, explanation, first, verdict, wanted

CONFLICT = "The conflict is caused by:\n    {}\n    torchvision 0.11.2 depends on torch==1.10.1"
NOT_FOUND = "ERROR: Could not find a version that satisfies the requirement "


def test_a_pin_that_a_package_contradicts():
    note = first(CONFLICT.format("The user requested torch==1.10.0")).note
    assert "torch==1.10.1" in note and "torchvision==0.11.1" in note
    assert not diagnoses(CONFLICT.format("The user requested torch>=1.7,<2"))


def test_two_packages_that_contradict_each_other():
    assert "kit or on torchvision" in first(CONFLICT.format("kit 1.0 depends on torch<1.9 and >=1.8")).note
    assert not diagnoses(CONFLICT.format("torchvision 0.11.1 depends on torch==1.10.0"))


def test_uv_words_it_otherwise():
    text = "Because kit==1.0 depends on numpy>=2 and you require numpy==1.26.4, we can conclude"
    assert verdict(text) == ("pins-contradict", "environment")


def test_uv_wraps_its_lines_and_joins_requirements():
    text = "Because kit==1.0 depends on\n      numpy>=2 and you\n      require six==1.0 and numpy==1.26.4, we"
    assert "pin numpy==1.26.4, but kit 1.0" in first(text).summary
    assert not diagnoses("kit==1.0 depends on numpy>=2. So we can conclude that you require numpy<2.")


@pytest.mark.parametrize(
    ("pin", "needed"), [("==1.0.post1", "==1.0.post1"), ("==0.45b0", ">=0.40b0"), ("==2.1.*", ">2.1.3")]
)
def test_ranges_that_meet_are_no_contradiction(pin, needed):
    assert not diagnoses(f"The user requested acme{pin}\nkit 1.0 depends on acme{needed}")


def test_an_index_that_does_not_answer_is_no_fault_of_the_python():
    retry = (
        "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by 'NewConnectionError'\n"
    )
    assert [each.id for each in diagnoses(f"{retry}{NOT_FOUND}numpy==1.26.4 (from versions: none)")] == [
        "index-unreachable"
    ]
    assert first(f"{retry}{NOT_FOUND}kit==1.0 (from versions: 2.0)").id == "no-wheel-for-this-python"


@pytest.mark.parametrize(
    "asked",
    [
        "torch==2.1.0+cu118 (from versions: 2.0.1, 2.1.0)",
        "tensorflow==2.16.0 (from versions: 2.15.0, 2.16.0rc0, 2.16.1)",
        "numpy==1.26\nPython 3.12.1",
    ],
)
def test_the_tables_do_not_contradict_what_this_python_can_have(asked):
    assert "has wheels only" not in first(NOT_FOUND + asked).note


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ("sentencepiece==0.1.91\nPython 3.10.2", "use sentencepiece>=0.1.96"),
        ("torch==1.13.1", "Python 3.7 to 3.10"),
        ("kit==1.0 (from versions: 2.0, 2.1)", "use kit>=2.0, or an older Python"),
        ("kit==3.0 (from versions: 2.0, 2.1)", "use a newer Python"),
        ("kit==2.0.1 (from versions: 2.0, 2.1)", "use kit==2.1"),
        ("cv2 (from versions: none)", "Install opencv-python"),
        ("dataclasses==0.8", "remove it"),
    ],
)
def test_a_release_that_is_not_found(asked, advice):
    assert advice in first(NOT_FOUND + asked).note


def test_a_release_with_a_wheel_for_this_python_is_not_blamed_on_it():
    assert "has wheels only" not in first(NOT_FOUND + "sentencepiece==0.1.91\nPython 3.8.2").note


def test_a_build_for_want_of_a_wheel():
    log = "Using cached numpy-1.23.5.tar.gz\na-1-cp312-cp312-x.whl\nFailed building wheel for numpy"
    assert first(log).id == "built-from-source" and "numpy>=1.26" in first(log).note
    for extension in ("flash-attn", "pytorch3d", "my-kernels"):
        assert first(f"ERROR: Failed building wheel for {extension}").id == "build-failed"


def test_a_package_that_pip_says_is_installed_may_be_moved():
    text = "kit 1.0 requires acme>=0.23, but you have acme 0.21 which is incompatible."
    assert wanted(text) == ["acme>=0.23"]


def test_a_cpu_build_explains_a_gpu_that_is_not_found():
    text = "torch.cuda.is_available() returns False\ntorch==2.4.0+{}"
    assert first(text.format("cpu")).id == "cpu-torch-finds-no-gpu" and not diagnoses(text.format("cu121"))


def test_the_wheels_of_each_python():
    def files(*tags):
        return [File(f"kit-1-{each}.whl", "") for each in tags]

    old, stable = (
        files("cp38-cp38-manylinux1_x86_64", "cp39-cp39-win_amd64"),
        files("cp313-abi3-linux_x86_64"),
    )
    assert wheels({"1": old, "2": stable}) == "3.8:1:1 3.13:2:2 3.14:2:2"
    assert not wheels({"1": old, "2": files("py3-none-any")})


def test_the_gpu_decides_which_way_cuda_moves():
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    assert "CUDA 11.8 or later" in first(f"{error}\non my RTX 4090").note
    assert "older torch" in first(f"{error}\non a Tesla K80").note
    assert "nvidia-smi -L" in first(error).note
    assert "newer torch" not in first(f"{error}\nRTX 4090\ntorch==2.4.0+cu121").note


def test_only_torchs_own_warning_replaces_torch():
    warning = "GPU with CUDA capability sm_120 is not compatible with the current PyTorch installation"
    assert wanted(warning)[-1].endswith("/cu128") and not wanted(warning.replace("120", "37"))


def test_the_new_torch_suits_the_python_and_the_driver():
    warning = "GPU with CUDA capability sm_{} is not compatible with the current PyTorch installation\n{}"
    assert wanted(warning.format(86, "Python 3.7.9"))[-1].endswith("/cu117")
    assert wanted(warning.format(86, "Nvidia driver version: 470.82.01"))[-1].endswith("/cu118")
    found = first(warning.format(120, "Python 3.8.10"))
    assert "Python 3.8: replace" in found.note and not found.has_install_command
    assert not wanted(warning.format(87, ""))  # a Jetson takes NVIDIA's builds


def test_a_toolkit_that_is_too_old_or_too_new():
    error = "nvcc fatal   : Unsupported gpu architecture 'compute_{}'"
    assert "newer CUDA toolkit, 11.1" in first(error.format(86)).note
    assert "older CUDA toolkit" in first(error.format(35)).note


def test_cudnn_fails_on_a_gpu_that_is_newer_than_torch():
    error = "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\nRTX 3090\ntorch=="
    assert "newer torch" in first(error + "1.4.0").note and "newer" not in first(error + "2.4.0").note


@pytest.mark.parametrize(
    ("library", "advice"),
    [
        ("libcublas.so.11", "nvidia-cublas-cu11"),
        ("libcudart.so.10.1", "cudatoolkit=10.1"),
        ("libcudnn_ops_infer.so.8", "cuDNN 8"),
        ("libcurand.so.10", "the version that the name shows"),
        ("libtorch_cuda_cu.so", "torch<2"),
    ],
)
def test_a_librarys_name_gives_its_version(library, advice):
    assert advice in first(f"ImportError: {library}: cannot open shared object file").note


def test_numpy_2_is_no_suspect_under_an_old_python():
    error = 'File "/e/lib/python3.{}/site-packages/cv2/x.py", line 1\n'
    error += "ImportError: numpy.core.multiarray failed to import"
    assert wanted(error.format(8)) == ["--upgrade", "numpy"] and wanted(error.format(10)) == ["numpy<2"]


@pytest.mark.parametrize(
    "text",
    [
        "Name: torch\nVersion: 2.1.0\n---\nName: torchvision\nVersion: {}",
        ">>> torch.__version__\n'2.1.0'\n>>> print(torchvision.__version__)\n{}",
        "I run torch2.1.0 with torchvision-{}.",
        "torch==2.1.0\ntorchvision[scipy]=={}  # install this last",
        "torch @ file:///w/torch-2.1.0%2Bcpu-cp310-cp310-linux_x86_64.whl#sha256=ab\ntorchvision=={}",
        "torch        2.1.0  Tensors that work on a GPU\ntorchvision  {} image models for torch",
        " - torch==2.0.1\n + torch==2.1.0\n - torchvision==0.14.0\n + torchvision=={}",
        " - torch==2.1.0\n - torchvision=={}",
        "# torch==2.1.0\n# torchvision=={}",
        "My networks run on torch 2.1.0 and torchvision {}",
    ],
)
def test_more_ways_to_state_versions(text):
    assert first(text.format("0.15.2")).id == "listed-torchvision-mismatch"
    assert not explanation(text.format("0.16.0")).diagnoses


def test_a_pin_that_is_struck_out_states_no_version():
    assert not diagnoses("torch==2.1.0\n# torchvision==0.15.2")
    assert not diagnoses(" + torch==2.1.0\n - torchvision==0.15.2")


def test_a_files_name_states_no_version():
    assert not diagnoses("torch==2.1.0\nUsing cached torchvision-0.15.2-cp310-cp310-linux_x86_64.whl")
