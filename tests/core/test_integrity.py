"""Installed files against RECORD and conda-meta."""

import errno
import hashlib
import json
import os

import pytest

from envscan.model.facts.distributions import Packages
from envscan.model.report import snapshot_of
from envscan.sources.python import integrity
from envscan.sources.python.installed_files import owner_of
from envscan.system.inputs import Inputs
from tests.support.envs import problems, write


def test_a_same_size_edit_of_torch_is_found_even_where_no_import_reaches_it(env):
    env.install("torch", "2.1.2", {"torch/__init__.py": "", "torch/rnn.py": "gates = 3\n"})
    assert "files-changed" not in problems(env.scan())
    write(env.site / "torch/rnn.py", "gates = 5\n")
    finding = problems(env.scan())["files-changed"]
    assert (finding.severity, finding.packages) == ("warning", ("torch",))
    assert "torch/rnn.py" in finding.summary


def test_only_deep_hashes_a_file_that_nothing_imports(env):
    env.install("lib", files={"lib/__init__.py": "", "lib/table.json": "[1]"})
    write(env.site / "lib/table.json", "[2]")
    assert problems(env.scan()) == {}
    assert "files-changed" in problems(env.scan(deep=True))


def test_a_cut_source_is_one_error_that_lists_the_bystanders(env):
    env.install("lib", files={"lib/__init__.py": "values = [1, 2, 3]\n"})
    env.install("app", files={"app.py": "import lib\n"})
    write(env.site / "lib/__init__.py", "values = [1,")
    [finding] = problems(env.scan()).values()
    assert (finding.id, finding.severity, finding.packages) == ("files-cut-short", "error", ("lib",))
    assert finding.evidence[-1].endswith("app")


def test_a_missing_module_is_one_error_and_missing_tests_are_a_note(env):
    files = {"lib/__init__.py": "import lib.core\n", "lib/core.py": "", "lib/tests/test_core.py": ""}
    env.install("lib", files=files)
    (env.site / "lib/tests/test_core.py").unlink()
    assert problems(env.scan()) == {}
    (env.site / "lib/core.py").unlink()
    [finding] = problems(env.scan()).values()
    assert (finding.id, finding.severity) == ("files-missing", "error")


def test_a_file_owned_twice_is_one_warning_unless_both_copies_are_the_same(env):
    env.install("cv-full", files={"cv/__init__.py": "", "cv/core.py": "x = 1\n", "cv/libcv.so": "full build"})
    env.install("cv-lite", files={"cv/__init__.py": "", "cv/core.py": "x = 1\n"})
    assert problems(env.scan()) == {}
    env.install("cv-lite", files={"cv/__init__.py": "", "cv/libcv.so": "lite"})
    [finding] = problems(env.scan()).values()
    assert (finding.id, finding.severity, finding.packages) == (
        "files-owned-twice",
        "warning",
        ("cv-lite", "cv-full"),
    )
    assert owner_of(Inputs({}, "/"), Packages(), str(env.site / "cv/libcv.so")).name == "cv-lite"


def test_a_conda_package_is_held_to_conda_meta_and_not_to_its_stale_record(env):
    info = env.install("torch", "2.3.1", {"torch/__init__.py": "", "torch/where.py": "at = '/build'\n"})
    write(info / "INSTALLER", "conda")
    installed = write(env.site / "torch/where.py", f"at = {str(env.prefix)!r}\n")
    site = env.site.relative_to(env.prefix)
    entry = {
        "_path": f"{site}/torch/where.py",
        "sha256": "0" * 64,
        "size_in_bytes": 14,
        "sha256_in_prefix": hashlib.sha256(installed).hexdigest(),
    }
    record = {"files": [entry["_path"], f"{site}/{info.name}/METADATA"], "paths_data": {"paths": [entry]}}
    write(env.prefix / "conda-meta/pytorch-2.3.1-cpu_0.json", json.dumps(record))
    assert snapshot_of(env.scan(confirm=False)).integrity.damage == ()
    write(env.site / "torch/where.py", installed.replace(b"at", b"in", 1))
    assert problems(env.scan(confirm=False))["files-changed"].packages == ("torch",)


def test_a_package_without_its_init_is_an_error_but_a_namespace_does_without(env):
    for name in ("blas", "dnn"):
        env.install(f"maker-{name}", files={"maker/__init__.py": "# a namespace\n", f"maker/{name}/a.py": ""})
    env.install("cv", files={"cv/__init__.py": "def read(): ...\n", "cv/data.py": ""})
    (env.site / "maker/__init__.py").unlink()
    assert problems(env.scan()) == {}
    (env.site / "cv/__init__.py").unlink()
    for confirm in (True, False):
        assert problems(env.scan(confirm=confirm))["files-missing"].severity == "error"


def test_a_binary_that_was_packed_with_a_stale_record_is_only_a_note(env):
    info = env.install("codec", files={"codec/__init__.py": "", "codec/libcodec.so": "as built"})
    write(env.site / "codec/libcodec.so", "patched before packing")
    os.utime(info / "RECORD", (0, 0))
    assert list(problems(env.scan())) == ["files-changed"]
    (info / "RECORD").touch()
    assert problems(env.scan()) == {}


LAZY = {"torch/__init__.py": "", "torch/late.py": "import an_extra\nsizes = [1, 2, 3]\nlast = 4"}


def test_a_source_that_is_broken_off_is_an_error_though_no_import_reaches_it(env):
    env.install("torch", "2.1.2", LAZY)
    write(env.site / "torch/late.py", "import an_extra\nsizes = [1,")
    assert problems(env.scan(confirm=False))["files-cut-short"].severity == "error"
    finding = problems(env.scan())["files-cut-short"]
    assert (finding.severity, finding.confirmation) == ("error", "reproduced")


def test_an_edit_is_an_error_only_if_the_edited_module_fails_by_it(env):
    env.install("torch", "2.1.2", LAZY)
    write(env.site / "torch/late.py", "import an_extra\nlast = 4")
    assert problems(env.scan())["files-changed"].severity == "warning"
    write(env.site / "torch/late.py", "last = undefined\n")
    assert problems(env.scan())["files-changed"].severity == "error"


def test_an_emptied_init_is_no_error_without_a_trial(env):
    env.install("maker", files={"maker/__init__.py": "__path__ = list(__path__)\n"})
    write(env.site / "maker/__init__.py", "")
    assert problems(env.scan(confirm=False))["files-cut-short"].severity == "warning"


def test_a_cut_source_that_no_import_reaches_is_found_by_its_size(env):
    whole = "sizes = [1, 2, 3]\n"
    env.install("lib", files={"lib/__init__.py": "", "lib/lazy.py": whole, "lib/tests/test_it.py": whole})
    write(env.site / "lib/tests/test_it.py", whole[:10])
    assert problems(env.scan()) == {}
    write(env.site / "lib/lazy.py", whole[:10])
    assert problems(env.scan())["files-cut-short"].confirmation == "reproduced"


def test_a_file_that_both_parts_of_the_probe_see_counts_once(env):
    env.install("lib", files={"lib/__init__.py": "import lib.core\n", "lib/core.py": "x = 1\n"})
    write(env.site / "lib/core.py", "x = 1000\n")
    [damage] = snapshot_of(env.scan(confirm=False)).integrity.damage
    assert (damage.total, [file.role for file in damage.files]) == (1, ["imported"])


def test_a_recorded_bytecode_folder_need_not_be_there(env):
    info = env.install("pip", files={"pip/__init__.py": ""})
    with open(info / "RECORD", "a") as record:
        record.write("pip/__pycache__,,\n")
    assert snapshot_of(env.scan()).integrity.damage == ()


@pytest.mark.parametrize("call", ["stat", "open", "scandir"])
def test_a_failing_disk_is_neither_damage_nor_health(env, monkeypatch, call):
    env.install("lib", files={"lib/__init__.py": "x = 1\n"})
    snapshot, real = snapshot_of(env.scan()), getattr(os, call)

    def failing(path, *arguments):
        if str(path).endswith(("/lib", "/lib/__init__.py")):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments)

    monkeypatch.setattr(os, call, failing)
    inputs = Inputs({}, "/")
    assert integrity.probe(inputs, snapshot, deep=True).damage == ()
    assert any(each.needed for each in inputs.unchecked)


def test_only_the_records_of_reached_packages_are_read_again(env):
    used = env.install("used", files={"used/__init__.py": "x = 1\n"})
    other = env.install("other", files={"other/__init__.py": "x = 1\n"})
    snapshot, inputs = snapshot_of(env.scan(confirm=False)), Inputs({}, "/")
    sources = [str(env.site / "used/__init__.py")]
    assert integrity.probe_sources(inputs, snapshot, sources).damage == ()
    assert [str(info / "RECORD") in inputs.stamps["file"] for info in (used, other)] == [True, False]
    write(env.site / "used/__init__.py", "x = 2\n")
    [damage] = integrity.probe_sources(Inputs({}, "/"), snapshot, sources).damage
    assert (damage.package, damage.files[0].state) == ("used", "changed")
