import pytest

from envscan.model.facts.builds import DglBuild
from envscan.model.facts.job import Job
from envscan.model.facts.trials import Trial
from envscan.model.faults import DropPathEntry, MatchTorch, SetAside, SetVariable
from tests.builds.support import faults, machine, torch_build, verdicts
from tests.support.snapshots import PYTHON, USER_SITE, dist

TORCH = torch_build("2.1.2", "cu121")
OWN, OLDER = ("2.1.2",), ("2.0.1", "2.1.1")


def dgl(version="2.1.0", **fields):
    return DglBuild(version, **({"library": "/dgl/libdgl.so", "adapters": OWN} | fields))


def test_user_site_dgl_without_an_adapter_tells_the_whole_story():
    [fault] = faults(
        dist("dgl", "0.9.1", origin="user site"),
        torch=torch_build("1.13.1", "cpu"),
        dgl=dgl("0.9.1", adapters=("1.12.0", "1.12.1")),
        interpreter=PYTHON._replace(kind="conda"),
    )
    assert (fault.id, fault.severity, fault.packages) == ("dgl-adapter-missing", "error", ("dgl", "torch"))
    assert "RecordStream" in fault.summary
    assert fault.evidence == (
        f"dgl comes from the user site, which precedes the conda environment: {USER_SITE}",
        "it ships adapters for torch 1.12.0, 1.12.1; none for 1.13.1",
    )
    assert (fault.steps, fault.trial) == ((MatchTorch("dgl"),), Trial("dgl", "dgl-record-stream"))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (dgl("0.9.1"), []),
        (dgl("0.5.3", adapters=()), []),
        (dgl("0.9.0", adapters=OLDER), [("dgl-adapter-missing", "warning")]),
        (dgl("0.9.1.post1", adapters=OLDER), [("dgl-adapter-missing", "error")]),
        (dgl("1.1.3", adapters=OLDER, sparse=OLDER), [("dgl-adapter-missing", "warning")]),
        (dgl("7.0.0", adapters=OLDER), [("dgl-adapter-missing", "warning")]),
        (dgl(graphbolt=OWN, imports_graphbolt=True), []),
        (dgl(adapters=OLDER, graphbolt=OLDER, imports_graphbolt=True), [("dgl-graphbolt-missing", "error")]),
        (dgl("2.4.0", graphbolt=OLDER), [("dgl-extension-missing", "warning")]),
        (dgl(library=""), [("dgl-library-missing", "error")]),
        (dgl(cuda="12.4"), []),
        (dgl(cuda="11.8"), [("dgl-cuda-mismatch", "warning")]),
    ],
)
def test_each_generation_has_its_own_severity(build, expected):
    assert verdicts(torch=TORCH, dgl=build) == expected


def test_torch_below_dgls_own_minimum():
    assert verdicts(torch=torch_build("2.0.1"), dgl=dgl("2.4.0")) == [("dgl-torch-too-old", "error")]
    assert verdicts(torch=torch_build("2.0.1"), dgl=dgl("2.2.1", adapters=OLDER)) == []


def test_repackaged_torch_is_told_why_the_adapter_does_not_match():
    [fault] = faults(torch=TORCH._replace(version="2.1.2.post100"), dgl=dgl())
    assert "as text" in fault.evidence[0]


def test_conda_forges_patched_loaders_find_their_libraries():
    torch = TORCH._replace(version="2.1.2.post300")
    build = dgl("2.3.0", adapters=(torch.version,), graphbolt=OWN, sparse=OLDER, imports_graphbolt=True)
    assert verdicts(torch=torch, dgl=build) == [("dgl-graphbolt-missing", "error")]
    assert verdicts(torch=torch, dgl=build._replace(graphbolt_match="release", sparse_match="any")) == []


@pytest.mark.parametrize(
    ("job", "severity"), [(Job(), "warning"), (Job(gpus=1), "warning"), (Job(("dgl",), gpus=1), "error")]
)
def test_cpu_dgl_beside_a_gpu(job, severity):
    stack = {"torch": TORCH, "machine": machine("A100"), "job": job}
    assert verdicts(dgl=dgl(), **stack) == [("dgl-without-cuda", severity)]
    assert verdicts(dgl=dgl(cuda="12.1"), **stack) == []


@pytest.mark.parametrize(
    ("fields", "step"),
    [
        ({"backend": "mxnet", "backend_source": "DGLBACKEND"}, SetVariable("DGLBACKEND", "pytorch")),
        ({"backend": "mxnet", "backend_source": "/h/config.json"}, SetAside("/h/config.json")),
        (
            {"backend_problem": "is not valid JSON", "backend_source": "/h/config.json"},
            SetAside("/h/config.json"),
        ),
    ],
)
def test_unusable_backend(fields, step):
    [fault] = faults(torch=TORCH, dgl=dgl(**fields))
    assert (fault.id, fault.severity, fault.steps) == ("dgl-backend-unusable", "error", (step,))


def test_another_installed_backend_matters_only_beside_torch():
    build = dgl(backend="mxnet", backend_source="DGLBACKEND", adapters=())
    assert verdicts(dist("mxnet"), dgl=build) == []
    assert verdicts(dist("mxnet"), dgl=build, torch=TORCH) == [("dgl-backend-not-torch", "warning")]


def test_foreign_library_takes_the_blame_for_what_is_missing_beside_it():
    build = dgl(library_variable="LD_LIBRARY_PATH", library_entry="/opt/dgl", imports_graphbolt=True)
    [fault] = faults(torch=TORCH, dgl=build._replace(own_library="/env/dgl/libdgl.so"))
    assert (fault.id, fault.severity) == ("dgl-foreign-library", "error")
    assert fault.steps == (DropPathEntry("LD_LIBRARY_PATH", "/opt/dgl"),)
    # A source tree has no library of its own: the variable is how it finds one.
    assert verdicts(torch=TORCH, dgl=build._replace(graphbolt=OWN)) == []
