"""NumPy 1 builds, told by the strings that NumPy's headers, pybind11 and rust-numpy leave in a binary."""

import pytest

from envscan.model.faults import Install, Remove
from tests.native.compiling import SUFFIX, extension, library
from tests.native.scanning import faults
from tests.native.stack import install

C_API_1 = ["numpy.core._multiarray_umath", "_ARRAY_API", "module compiled against ABI version 0x%x"]
C_API_2 = [*C_API_1, "numpy._core._multiarray_umath"]
PYBIND_1 = ["numpy.core.multiarray", "_ARRAY_API"]
RUST_2 = ["numpy._corenumpy.core_ARRAY_APImultiarray"]


def holding(strings):
    return "".join(f'const char text{number}[] = "{text}";\n' for number, text in enumerate(strings))


def package(env, strings, name="pkg", source="from . import _core", **options):
    module = extension(env.home / f"_core{SUFFIX}", code=holding(strings))
    install(env, name, {f"{name}/_core{SUFFIX}": module}, {f"{name}/__init__.py": source}, **options)


@pytest.mark.parametrize(
    ("numpy", "strings", "severities"),
    [
        ("2.1.3", C_API_1, ["error"]),
        ("2.1.3", PYBIND_1, ["warning"]),
        ("2.1.3", C_API_2, []),
        ("2.1.3", RUST_2, []),
        ("2.1.3", [], []),
        ("1.26.4", C_API_1, []),
        ("1.26.4", C_API_2, []),
    ],
)
def test_only_a_numpy_1_build_under_numpy_2_is_a_fault(env, numpy, strings, severities):
    env.install("numpy", numpy)
    package(env, strings)
    found = faults(env, confirm=False)
    assert [fault.severity for fault in found] == severities
    assert all(
        fault.packages == ("numpy", "pkg") and fault.steps == (Install("numpy", "<2"),) for fault in found
    )


def test_import_that_succeeds_leaves_a_warning(env):
    env.install("numpy", "2.1.3")
    package(env, C_API_1)
    assert [fault.severity for fault in faults(env)] == ["warning"]


def test_evidence_in_a_dependency(env):
    env.install("numpy", "2.1.3")
    bridge = library(env.home / "libbridge.so", uses=["PyImport_ImportModule"], code=holding(C_API_1))
    module = extension(env.home / f"_core{SUFFIX}", needs=[bridge], runpath="$ORIGIN")
    binaries = {f"pkg/{each.name}": each for each in (bridge, module)}
    install(env, "pkg", binaries, {"pkg/__init__.py": "from . import _core"})
    [fault] = faults(env, confirm=False)
    assert "libbridge.so" in fault.evidence[0]


def test_several_packages_are_one_finding_though_a_main_import_reaches_nothing(env):
    env.install("numpy", "2.1.3")
    package(env, C_API_1, "eager")
    package(env, C_API_1, "lazy", source="", requires=["numpy"])
    [fault] = faults(env, confirm=False)
    assert fault.packages == ("numpy", "eager", "lazy")


def test_numpy_2_that_hides_a_numpy_1_is_removed(env):
    env.install("numpy", "1.26.4")
    env.install("numpy", "2.1.3", into=env.home / "extra")
    env.variables["PYTHONPATH"] = str(env.home / "extra")
    package(env, C_API_1)
    assert faults(env, confirm=False)[0].steps == (Remove("numpy", str(env.home / "extra")),)
