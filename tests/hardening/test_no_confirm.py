"""Under --no-confirm, nothing of the target runs but its start-up, whatever the cache holds."""

import pytest

from envscan.model.report import snapshot_of
from envscan.system import inputs
from tests.hardening.commands import answer, need
from tests.native.compiling import SUFFIX, extension, library
from tests.native.stack import install
from tests.support.envs import write


@pytest.fixture
def marks(env):
    """A folder in which a nameless cuDNN and the environment's own cmake each say that they ran."""
    need("gcc", "--version")
    folder = env.root / "marks"
    folder.mkdir()
    code = f"""
        int mkdir(const char *, int);
        __attribute__((constructor)) void mark(void) {{ mkdir("{folder}/cudnn", 0700); }}
        long cudnnGetVersion(void) {{ return 90501; }}
        """
    cudnn = library(env.root / "stray/libcudnn.so.9", code=code)
    module = extension(env.root / f"built/_C{SUFFIX}", needs=[cudnn])
    sources = {
        "torch/__init__.py": "import torch._C",
        "torch/version.py": "__version__ = '2.5.1'\ncuda = '12.4'",
    }
    install(env, "torch", {f"torch/_C{SUFFIX}": module}, sources, "2.5.1")
    write(env.prefix / "bin/cmake", f"#!/bin/sh\nmkdir '{folder}/cmake'\necho cmake version 3.30.1\n")
    (env.prefix / "bin/cmake").chmod(0o755)
    env.variables["LD_LIBRARY_PATH"] = str(cudnn.parent)
    return folder


def versions(report):
    cuda = snapshot_of(report).cuda
    return cuda.loaded("cudnn").version, cuda.tool("cmake").version


def test_versions_that_need_the_targets_code_are_unchecked_until_it_may_run(env, marks, monkeypatch):
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    cautious = env.scan(confirm=False)
    assert (versions(cautious), list(marks.iterdir())) == (("", ""), [])
    assert sum("--no-confirm forbids" in each.why for each in cautious.unchecked) == 2
    assert versions(env.scan()) == ("9.5.1", "3.30.1")
    assert {mark.name for mark in marks.iterdir()} == {"cudnn", "cmake"}
    assert env.scan(confirm=False).unchecked == cautious.unchecked


@pytest.mark.parametrize("arguments", [["--node-only"], ["which", "torch"], ["run", "--no-confirm", "true"]])
def test_other_commands_that_run_nothing(env, marks, arguments):
    assert answer(env, *arguments).returncode == 0
    assert list(marks.iterdir()) == []
