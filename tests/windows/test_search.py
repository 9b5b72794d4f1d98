"""Where Windows looks for a DLL, and what it says when the copy that it takes will not do."""

import json

import pytest

from envscan.model.faults import Administrator, DropPathEntry, SetAside, SetVariable
from envscan.sources.native import which
from envscan.system.comparison import Comparison, packed
from tests.support.envs import write
from tests.windows.machine import Windows
from tests.windows.writing import X86, dll

NEEDS = {"helper.dll": ["work"]}
HELPER = dll(exports=["work"])
OLD_HELPER = dll(exports=["rest"])


def test_a_missing_dll_is_named_however_deep_it_lies(windows):
    windows.extension(NEEDS, files={"fast/helper.dll": dll({"deeper.dll": ["f"]}, ["work"])})
    fault = windows.fault("library-missing")
    assert fault.summary == "import fast fails: fast 1.0 needs deeper.dll, which Windows cannot find"
    assert "helper.dll needs deeper.dll" in fault.evidence[0]
    assert "WinError 126" in fault.evidence[-1]


@pytest.mark.parametrize(
    "place", ["Python/HELPER.DLL", "Windows/System32/Helper.dll", "Python/Lib/site-packages/fast/helper.dll"]
)
def test_searched_folders_serve_in_any_case(windows, place):
    windows.extension(NEEDS)
    write(windows.root / place, HELPER)
    assert windows.faults() == []


def test_what_needs_no_file_is_not_missed(windows):
    needs = {"api-ms-win-crt-heap-l1-1-0.dll": ["free"], "USER32.dll": ["f"], "MSVCR90.dll": ["f"]}
    windows.extension(needs, delayed={"late.dll": ["f"]})
    assert windows.faults() == []


def test_a_known_dll_cannot_be_hidden(windows):
    windows.extension({"kernel32.dll": ["Sleep"]}, files={"fast/kernel32.dll": OLD_HELPER})
    assert windows.faults() == []


def test_what_system_dlls_need_is_trusted(windows):
    windows.extension(NEEDS)
    write(windows.system / "helper.dll", dll({"inner.dll": ["f"]}, ["work=elsewhere.work"], machine=X86))
    assert windows.faults() == []


def test_a_function_that_a_system_dll_lacks_is_only_suspected(windows):
    windows.extension(NEEDS)
    write(windows.system / "helper.dll", OLD_HELPER)
    fault = windows.fault("library-incompatible", "warning")
    assert (fault.if_reproduced, fault.trial.module) == ("error", "fast")
    assert fault.summary.startswith("import fast may fail")


def test_folders_that_packages_add_are_taken_for_granted(windows):
    write(windows.system / "helper.dll", OLD_HELPER)
    windows.install("runtime", files={"runtime/bin/shared.dll": HELPER})
    needs = {**NEEDS, "shared.dll": ["work"]}
    windows.extension(needs, files={"fast.libs/helper.dll": HELPER}, requires=["runtime"])
    assert windows.faults() == []


def test_a_packages_unused_copy_does_no_harm(windows):
    write(windows.prefix / "helper.dll", HELPER)
    windows.extension(NEEDS, files={"fast/tools/helper.dll": OLD_HELPER})
    assert windows.faults() == []


def test_a_file_that_its_package_has_lost(windows):
    windows.extension(NEEDS, files={"fast.libs/helper.dll": HELPER})
    (windows.site / "fast.libs" / "helper.dll").unlink()
    assert "helper.dll of fast 1.0 is gone" in windows.fault("library-missing").summary


def test_code_that_may_add_a_folder_makes_it_a_suspect(windows):
    windows.extension(NEEDS, start="import os; os.add_dll_directory(os.environ['SDK'])")
    assert windows.fault("library-missing", "warning").if_reproduced == "error"


def test_a_job_that_adds_a_folder_leaves_it_unchecked(windows):
    windows.extension(NEEDS)
    write(windows.project / "job.py", "import os\nos.add_dll_directory('D:/sdk')\nimport fast\n")
    snapshot = windows.snapshot(scripts=(str(windows.project / "job.py"),))
    assert snapshot.native.failures == ()
    assert "helper.dll" in snapshot.unchecked[0].why


def test_the_drivers_dll_is_unchecked_without_a_driver(windows):
    windows.extension({"nvcuda.dll": ["cuInit"]})
    snapshot = windows.snapshot()
    assert (snapshot.native.failures, snapshot.unchecked[0].what) == ((), "whether fast loads")


@pytest.mark.parametrize(
    ("version", "conda", "searched"),
    [((3, 7), False, True), ((3, 8), False, False), ((3, 9), True, True), ((3, 10), True, False)],
)
def test_only_older_pythons_search_path(tmp_path, version, conda, searched):
    windows = Windows(tmp_path, version, conda)
    windows.extension(NEEDS)
    folder = windows.on_path("tools", "helper.dll", HELPER)
    if searched:
        assert windows.faults() == []
    else:
        assert f"os.add_dll_directory({folder!r})" in windows.fault("library-off-the-path", "warning").advice


def test_an_older_conda_needs_activation(tmp_path):
    old, new = Windows(tmp_path / "old", (3, 7), conda=True), Windows(tmp_path / "new", conda=True)
    for windows in (old, new):
        windows.extension(NEEDS)
        write(windows.prefix / "Library" / "bin" / "helper.dll", HELPER)
    assert new.faults() == []
    steps = old.fault("library-off-the-path", "warning").steps
    assert steps == (SetVariable("PATH", str(old.prefix / "Library" / "bin")),)


def test_a_conda_package_has_lost_its_dll(tmp_path):
    windows = Windows(tmp_path, conda=True)
    windows.extension(NEEDS)
    write(
        windows.prefix / "conda-meta" / "libhelper-2.0-0.json",
        json.dumps({"files": ["Library/bin/helper.dll"]}),
    )
    assert windows.fault("library-missing").packages == ("libhelper",)


def test_stray_entries_of_path_are_blamed(tmp_path):
    windows = Windows(tmp_path, (3, 7))
    windows.extension(NEEDS)
    windows.on_path("harmless", "other.dll", HELPER)
    strays = [windows.on_path(name, "helper.dll", OLD_HELPER) for name in ("first", "second")]
    windows.on_path("right", "helper.dll", HELPER)
    assert windows.fault("stray-library").steps == tuple(DropPathEntry("PATH", each) for each in strays)
    found = which.search(windows.inputs(), windows.snapshot(), "Helper.dll")
    assert (found.winner, found.imported_with) == (f"{strays[0]}/helper.dll", "fast")
    assert [copy.reason.partition(" ")[0] for copy in found.copies] == ["wins:", "hidden", "hidden"]


def test_a_copy_beside_python_hides_a_better_one(windows):
    windows.extension(NEEDS)
    write(windows.prefix / "helper.dll", OLD_HELPER)
    write(windows.system / "helper.dll", HELPER)
    assert windows.fault("library-hidden").steps == (SetAside(str(windows.prefix / "helper.dll")),)


@pytest.mark.parametrize(
    ("wanted", "lacking"), [("moved", ""), (2, ""), (9, "ordinal 9"), ("astray", "absent"), ("round", "")]
)
def test_ordinals_and_forwarders(windows, wanted, lacking):
    helper = dll(exports=["moved=inner.work", None, "astray=inner.absent", "round=helper.round"])
    windows.extension({"helper.dll": [wanted]}, files={"fast/helper.dll": helper, "fast/inner.dll": HELPER})
    assert [failure.names for failure in windows.snapshot().native.failures] == [(lacking,)] * bool(lacking)


def test_another_processor_is_passed_over_or_reported(windows):
    windows.extension(NEEDS, files={"fast/helper.dll": dll(exports=["work"], machine=X86)})
    fault = windows.fault("library-for-another-processor")
    assert "built for x86" in fault.summary and "WinError 193" in fault.evidence[-1]
    write(windows.system / "helper.dll", HELPER)
    assert windows.faults() == []


@pytest.mark.parametrize(
    ("data", "damage"), [(HELPER[:600], "cut short"), (b"", "empty"), (b"<html>", "not a")]
)
def test_damaged_files(windows, data, damage):
    windows.extension(NEEDS, files={"fast/helper.dll": data})
    assert damage in windows.fault("library-damaged").summary


@pytest.mark.parametrize("needs", [{"python39.dll": ["PyLong_FromLong"]}, {"python3.dll": ["PyNewer"]}])
def test_an_extension_for_another_python(windows, needs):
    windows.extension({"python3.dll": ["PyLong_FromLong"]}, name="stable")
    windows.extension(needs)
    assert windows.fault("library-for-another-python").packages == ("fast",)


def test_the_visual_cpp_runtime_is_one_finding_for_all_who_need_it(windows):
    for name in ("one", "two"):
        windows.extension({"MSVCP140.dll": ["f"]}, name=name)
    fault = windows.fault("visual-cpp-runtime-missing")
    assert fault.packages == ("one", "two") and isinstance(fault.steps[0], Administrator)


def test_a_debug_build_is_not_mended_by_the_redistributable(windows):
    windows.extension({"MSVCP140D.dll": ["f"]})
    assert "debug build" in windows.fault("library-missing").summary


@pytest.mark.parametrize(
    ("runtime", "linker", "symbols", "suspected"),
    [
        ((14, 34), (14, 42), ["_Mtx_lock"], True),
        ((14, 38), (14, 42), ["_Mtx_lock"], False),
        ((14, 34), (14, 38), ["_Mtx_lock"], False),
        ((14, 34), (14, 42), ["_Mtx_lock", "_Mtx_init_in_situ"], False),
    ],
)
def test_a_runtime_older_than_the_compiler(windows, runtime, linker, symbols, suspected):
    write(windows.system / "msvcp140.dll", dll(exports=symbols, version=runtime))
    windows.extension({"msvcp140.dll": symbols}, linker=linker)
    found = [(fault.id, fault.severity) for fault in windows.faults()]
    assert found == [("compiler-runtime-too-old", "warning")] * suspected


def test_without_a_system_folder_nothing_is_judged(windows):
    windows.extension(NEEDS)
    windows.variables["SYSTEMROOT"] = str(windows.root / "nowhere")
    snapshot = windows.snapshot()
    assert (snapshot.native.failures, snapshot.unchecked[0].what) == ((), "native libraries")


def test_a_dll_that_appears_spoils_the_cached_result(windows, monkeypatch):
    monkeypatch.setattr("envscan.system.inputs.SETTLE_NS", -(10**10))
    windows.extension(NEEDS)
    inputs = windows.inputs()
    windows.snapshot(inputs=inputs)
    write(windows.project / "job.log", "")
    assert Comparison(windows.inputs()).holds(packed(inputs.stamps))
    write(windows.system / "HELPER.DLL", HELPER)
    assert not Comparison(windows.inputs()).holds(packed(inputs.stamps))


def test_a_folder_put_ahead_of_a_damaged_copy_is_joined_to_path_with_a_semicolon(tmp_path):
    windows = Windows(tmp_path, (3, 7), conda=True)
    windows.extension(NEEDS)
    folder = windows.prefix / "Library" / "bin"
    write(folder / "helper.dll", HELPER)
    windows.on_path("tools", "helper.dll", b"no library")
    step = SetVariable("PATH", f"{folder};{windows.variables['PATH']}")
    assert windows.fault("library-damaged").steps == (step,)
