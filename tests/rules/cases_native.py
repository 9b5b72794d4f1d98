"""Libraries that cannot be loaded. Most near misses fail too, for the neighbouring reason."""

from envscan.model.facts.distributions import Requirement
from envscan.model.facts.integrity import Integrity, Overlap
from envscan.model.facts.native import (
    CudnnParts,
    LibraryCopy,
    LoadFailure,
    Native,
    Numpy1Build,
    RequestedLibrary,
    StrayPython,
    VariableEntry,
)
from envscan.model.facts.trials import Trial, TrialResult
from tests.rules.pairs import Pair, stack
from tests.support.snapshots import PYTHON, SITE, dist


def copy(package, name):
    return LibraryCopy(f"{SITE}/{package}/{name}", "RPATH", package, "1.0", "environment")


LIB = copy("lib", "libx.so")
SYSTEM = LibraryCopy("/opt/lib/libx.so")
ENTRY = VariableEntry("LD_LIBRARY_PATH", "/opt/lib")
APP = dist("app", requires=(Requirement("torch"),))


def failure(problem, name, package="app", **fields):
    binary = copy(package, "_C.so")
    failed = LoadFailure(
        RequestedLibrary(binary.path, package), package, problem, binary, (name,), 1, **fields
    )
    return Native(failures=(failed,))


def fails(problem, name, **fields):
    return stack(APP, dist("lib"), native=failure(problem, name, **fields))


def lacks_symbol(**fields):
    return fails("symbol", "f()", **fields)


def missing(name, **fields):
    return fails("missing", name, **fields)


def unusable(problem):
    return fails(problem, "libx.so", provider=LIB, detail="aarch64")


def old(library):
    return lambda version: fails("version", version, provider=LibraryCopy(f"/usr/lib/{library}"))


def overwrites(winner):
    integrity = Integrity(overlaps=(Overlap(winner, "other", 1, (LIB.path,)),) if winner else ())
    native = failure("symbol", "f()", provider=LIB)
    return stack(APP, dist("lib"), dist("other"), native=native, integrity=integrity)


def declaring(wheel):
    app = dist("app", requires=(Requirement(wheel, met=False),) if wheel else ())
    return stack(app, native=failure("missing", "libcudnn.so.9"))


def on_windows(name):
    return stack(interpreter=PYTHON._replace(platform="win32"), native=failure("missing", name, "torch"))


def tried(outcome):
    return stack(APP, native=failure("missing", "libx.so"), trials=(TrialResult(Trial("app"), outcome),))


def numpy_1_torch(outcome):
    build = Numpy1Build(RequestedLibrary(f"{SITE}/torch/_C.so", "torch"), "torch", f"{SITE}/torch/_C.so")
    trials = (TrialResult(Trial("torch", "torch-numpy"), outcome),)
    return stack(dist("numpy", "2.0.0"), native=Native(numpy1_builds=(build,)), trials=trials)


def native(field):
    return lambda value: stack(native=Native(**{field: value}))


PARTS = CudnnParts(
    copy("nvidia-cudnn-cu12", "libcudnn.so.9"),
    "9.1.0",
    (LibraryCopy("/opt/lib/libcudnn_ops.so.9"),),
    "9.8.0",
    ENTRY,
)
LIBPYTHON = StrayPython("/opt/lib/libpython3.11.so", "/usr/lib/libpython3.11.so", ENTRY)


PAIRS = {
    "stray-library": Pair(
        "error",
        "lib",
        lambda strays: lacks_symbol(provider=SYSTEM, working=LIB, strays=strays),
        (ENTRY,),
        (),
        "library-hidden",
    ),
    "library-hidden": Pair(
        "error",
        "lib",
        lambda working: lacks_symbol(provider=SYSTEM, working=working),
        LIB,
        None,
        "library-incompatible",
    ),
    "library-damaged": Pair(
        "error", "lib", unusable, "damaged", "processor", "library-for-another-processor"
    ),
    "library-for-another-processor": Pair(
        "error", "lib", unusable, "processor", "damaged", "library-damaged"
    ),
    "library-overwritten": Pair("error", "lib", overwrites, "lib", None, "library-incompatible"),
    "library-from-another-build": Pair(
        "error",
        "app",
        lambda owner: lacks_symbol(provider=copy(owner, "libx.so")),
        "app",
        "lib",
        "library-incompatible",
    ),
    "library-missing": Pair("error", "app", tried, "failed", "passed"),
    "library-off-the-path": Pair(
        "error", "app", lambda entry: missing("libx.so", override=entry), ENTRY, None, "library-missing"
    ),
    "nvidia-wheel-missing": Pair(
        "error", "nvidia-cudnn-cu12", declaring, "nvidia-cudnn-cu12", None, "library-missing"
    ),
    "library-incompatible": Pair(
        "error", "lib", lambda provider: lacks_symbol(provider=provider), LIB, None, "undefined-symbol"
    ),
    "undefined-symbol": Pair(
        "error",
        "app",
        lambda whose: lacks_symbol(expected_from=whose),
        "",
        "python",
        "library-for-another-python",
    ),
    "glibc-too-old": Pair(
        "error", "app", old("libc.so.6"), "GLIBC_2.38", "OTHER_2.38", "library-incompatible"
    ),
    "compiler-runtime-too-old": Pair(
        "error",
        "app",
        lambda library: old(library)("GLIBCXX_3.4.32"),
        "libstdc++.so.6",
        "libx.so",
        "library-incompatible",
    ),
    "extension-for-another-torch": Pair(
        "error", "app", lambda whose: lacks_symbol(expected_from=whose), "torch", "", "undefined-symbol"
    ),
    "extension-for-other-cxx-abi": Pair(
        "error",
        "app",
        lambda abi: lacks_symbol(expected_from="torch", cxx11_abi=abi),
        True,
        False,
        "extension-for-another-torch",
    ),
    "extension-for-another-accelerator": Pair(
        "error",
        "app",
        lambda name: missing(name, expected_from="torch"),
        "libc10_hip.so",
        "libc10_cuda.so",
        "extension-for-another-torch",
    ),
    "extension-for-another-cuda": Pair(
        "error", "app", missing, "libcudart.so.11.0", "libcudart.so.12", "library-missing"
    ),
    "library-for-another-python": Pair(
        "error", "app", missing, "libpython3.9.so.1.0", "libpython3.11.so.1.0", "library-missing"
    ),
    "cudnn-parts-mixed": Pair("warning", "nvidia-cudnn-cu12", native("foreign_cudnn_parts"), PARTS, None),
    "built-for-numpy-1": Pair("error", "numpy", numpy_1_torch, "failed", "passed"),
    "stray-libpython": Pair("warning", "python", native("stray_python"), LIBPYTHON, None),
    "dll-not-shipped": Pair(
        "error", "torch", on_windows, "libomp140.x86_64.dll", "other.dll", "library-missing"
    ),
    "visual-cpp-runtime-missing": Pair(
        "error", "torch", on_windows, "msvcp140.dll", "msvcp140d.dll", "library-missing"
    ),
}
