"""A real PyTorch and a real DGL, built from nothing. docs/accuracy.md describes the whole suite."""

import os

import pytest

from scripts.environments import SuiteError, recipes, tools
from scripts.environments.build import build
from scripts.environments.compare import compare_case
from scripts.environments.place import Place
from scripts.environments.repair import repair
from tests.schedulers.ranks import torchrun

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("environments")]


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    if not os.environ.get("CI"):
        skip_without_conda_forge()
    root = tmp_path_factory.mktemp("environments")
    cases = recipes.load().cases
    return lambda name: Place.under(root, cases[name])


def skip_without_conda_forge():
    micromamba = tools.find("micromamba")
    if micromamba is None:
        pytest.skip("micromamba is not on PATH")
    search = [micromamba, "search", "--override-channels", "--channel", "conda-forge", "pytorch=1.13.1"]
    try:
        outcome = tools.run(search, timeout=120)
    except SuiteError as error:
        pytest.skip(f"conda-forge cannot be reached: {error}")
    if outcome.status or "pytorch" not in outcome.stdout:
        pytest.skip(
            f"conda-forge cannot be reached, or has no PyTorch for this platform: {outcome.last_line}"
        )


def test_dgl_in_the_user_site_really_fails_and_only_envscan_sees_it(place):
    result = compare_case(place("user-dgl-over-conda"), tools.need("envscan"))

    assert "RecordStream only works when TensorAdaptor is available" in result.truth.code.output
    assert (result.truth.pip_check.status, result.truth.import_torch.status) == (0, 0)
    for scan in (result.scan, result.unconfirmed):
        [error] = scan.with_severity("error")
        assert (scan.status, error.packages[0]) == (1, "dgl")
        assert error.mentions("user site")
        assert error.mentions("1.13.1")


@pytest.mark.slow
def test_the_printed_script_mends_it(place):
    result = repair(place("user-dgl-over-conda"), tools.need("envscan"))

    assert result.complaints == [], "\n".join(result.details)


def test_a_dgl_that_has_the_adapter_is_left_alone(place):
    result = compare_case(place("harmless-user-site"), tools.need("envscan"))

    assert result.truth.code.status == 0
    assert result.complaints == [], "\n".join(result.details)


def test_a_scan_writes_nothing_but_its_cache(place):
    broken = place("user-dgl-over-conda")
    build(broken)

    def files():
        paths = (
            path for path in broken.folder.rglob("*") if ".cache" not in path.relative_to(broken.folder).parts
        )
        return {path: path.lstat().st_mtime_ns for path in paths if not path.is_dir()}

    before = files()
    outcome = broken.run(tools.need("envscan"), "--no-cache", variables={"PYTHONDONTWRITEBYTECODE": ""})

    assert outcome.status == 1
    assert files() == before


@pytest.mark.slow
def test_torchrun_works_through_the_gate_unless_its_workers_would_fail(place, tmp_path):
    healthy, broken = place("harmless-user-site"), place("user-dgl-over-conda")
    build(healthy)
    build(broken)

    ran = torchrun(healthy, tmp_path / "train.py")
    assert (ran.status, sorted(ran.stdout.splitlines())) == (0, ["rank 0 has 3", "rank 1 has 3"]), ran.output

    stopped = torchrun(broken, tmp_path / "train.py")
    assert (stopped.status, stopped.stdout) == (1, "")
    assert "dgl-adapter-missing" in stopped.stderr
