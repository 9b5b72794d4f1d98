"""A stand-in for cuDNN that opens its parts by name, as the real one does."""

import pytest

from envscan.model.faults import DropPathEntry
from envscan.model.report import snapshot_of
from tests.native.compiling import library
from tests.native.scanning import faults, reproduced
from tests.native.stack import install

MAIN = """
void *dlopen(const char *, int);
int cudnnCnnVersionCheck(void) { return !dlopen("libcudnn_cnn.so.9", 2); }
"""


def parts(folder, symbol, suffix=""):
    graph = library(folder / f"libcudnn_graph.so.9{suffix}", [symbol], soname="libcudnn_graph.so.9")
    cnn = library(
        folder / f"libcudnn_cnn.so.9{suffix}",
        [],
        [symbol],
        [graph],
        soname="libcudnn_cnn.so.9",
        runpath="$ORIGIN",
    )
    return graph, cnn


@pytest.fixture
def system(env, stack):
    """An empty folder on LD_LIBRARY_PATH, beside a torch whose wheel of cuDNN is 9.1.0."""
    main = library(env.home / "libcudnn.so.9", code=MAIN, runpath="$ORIGIN")
    binaries = {f"nvidia/cudnn/lib/{each.name}": each for each in (main, *parts(env.home, "graph_9_1"))}
    install(env, "nvidia-cudnn-cu12", binaries, {}, "9.1.0.70")
    dependencies = library(
        env.home / "libtorch_global_deps.so", needs=[main], rpath="$ORIGIN/../../nvidia/cudnn/lib"
    )
    stack.install(env, global_deps=dependencies)
    env.variables["LD_LIBRARY_PATH"] = str(env.root / "system")
    return env.root / "system"


def provide(system, release, symbol, names):
    for part in parts(system, symbol, release):
        part.write_bytes(part.read_bytes() + b"\0")
        if part.name.split(".")[0] in names:
            (system / part.name.removesuffix(release)).symlink_to(part.name)


def test_own_parts_are_among_the_loaded_libraries(env, system):
    loaded = snapshot_of(env.scan()).native.loaded
    assert loaded["libcudnn_cnn.so.9"] == str(env.site / "nvidia/cudnn/lib/libcudnn_cnn.so.9")
    assert faults(env) == []


def test_parts_that_cannot_be_linked_together_are_an_error(env, system):
    provide(system, ".5.1", "graph_9_5", ["libcudnn_cnn"])
    fault = reproduced(env, "stray-library")
    assert fault.packages[0] == "nvidia-cudnn-cu12"
    assert fault.steps == (DropPathEntry("LD_LIBRARY_PATH", str(system)),)


def test_parts_of_another_release_that_link_are_a_warning(env, system):
    provide(system, ".5.1", "graph_9_5", ["libcudnn_cnn", "libcudnn_graph"])
    [fault] = faults(env)
    assert (fault.id, fault.severity) == ("cudnn-parts-mixed", "warning")
    assert "cuDNN 9.1.0 will load parts of cuDNN 9.5.1" in fault.summary


def test_parts_of_the_same_release_are_harmless(env, system):
    provide(system, ".1.0", "graph_9_1", ["libcudnn_cnn", "libcudnn_graph"])
    assert faults(env) == []
