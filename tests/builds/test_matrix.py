from itertools import pairwise

import pytest

from envscan import knowledge
from envscan.knowledge import matrix
from envscan.model import versions
from tests.support.sources import is_source


def test_every_table_has_sources():
    for file in (knowledge.load(f"matrix/{name}") for name in knowledge.names_in("matrix")):
        for table in file.values():
            assert table["sources"] and all(is_source(source) for source in table["sources"])


def test_newer_toolkits_come_with_newer_drivers():
    for older, newer in pairwise(knowledge.load("matrix/cuda")["paired_driver"]["rows"]):
        assert all(versions.compare(old, new) < 0 for old, new in zip(older, newer, strict=True))


@pytest.mark.parametrize(
    ("cuda", "driver", "reported", "platform", "fit"),
    [
        ("12.4", "550.54.14", "", "linux", "full"),
        ("12.4", "550", "", "linux", "full"),
        ("12.4", "535.104.05", "", "linux", "minor"),
        ("12.4", "535.104.05", "12.2", "linux", "minor"),
        ("12.1", "525.60.12", "", "linux", "too old"),
        ("12.1", "526.98", "", "linux", "minor"),
        ("12.1", "526.98", "", "win32", "too old"),
        ("11.8", "450.51.05", "11.0", "linux", "too old"),
        ("11.8", "450.80.02", "11.0", "linux", "minor"),
        ("11.0", "450.51.05", "", "linux", "full"),
        ("10.2", "430.50", "", "linux", "too old"),
        ("10.2", "430.50", "10.1", "linux", "too old"),
        ("13.0", "535.104.05", "13.0", "linux", "full"),  # a compatibility package
        ("13.9", "580.65.06", "", "linux", "minor"),
        ("14.0", "580.65.06", "", "linux", "too old"),
        ("14.0", "700.1", "", "linux", "unknown"),
        ("14.0", "700.1", "14.1", "linux", "full"),
        ("12.4", "", "", "linux", "unknown"),
    ],
)
def test_driver_fit(cuda, driver, reported, platform, fit):
    assert matrix.driver_fit(cuda, driver, reported, platform) == fit


@pytest.mark.parametrize(
    ("code", "capability", "cuda", "fit"),
    [
        ("sm_86", "8.9", "", "cubin"),
        ("sm_86", "8.0", "", "none"),
        ("sm_86", "9.0", "", "none"),
        ("sm_100", "12.0", "", "none"),
        ("sm_86 compute_86", "12.0", "", "ptx"),
        ("compute_90", "8.9", "", "none"),
        ("sm_90a", "9.0", "", "cubin"),
        ("sm_100a compute_100a", "10.3", "", "none"),
        ("sm_100f", "10.3", "", "cubin"),
        ("compute_100f", "12.0", "", "none"),
        ("sm_86", "8.7", "13.0", "none"),
        ("sm_86", "8.7", "13.2", "cubin"),
        ("sm_87", "8.9", "13.2", "none"),
        ("sm_101", "11.0", "12.9", "cubin"),
        ("gfx90a sm_ sm_x", "9.0", "", "none"),
    ],
)
def test_code_fit(code, capability, cuda, fit):
    assert matrix.code_fit(code.split(), capability, cuda) == fit


def test_each_torch_variant_holds_only_what_its_toolkit_can_compile():
    for release in matrix.torch_releases():
        assert release.default in release.variants
        assert matrix.cudnn_fits(release.cudnn, matrix.cuda_of(release.default))
        assert (
            len(release.versions)
            == len(release.partners["torchvision"])
            == len(release.partners["torchaudio"])
        )
        for variant in release.variants:
            cuda, codes = matrix.cuda_of(variant), matrix.torch_architectures(release.versions[0], variant)
            assert codes and matrix.minimum_driver(cuda)
            for code in codes:
                assert not matrix.toolkit_gap(cuda, "{}.{}".format(*matrix.parse_architecture(code)[1]))


def test_partners_are_exact_and_end_where_lockstep_does():
    assert matrix.partner("torchvision", "2.0.1+cu117") == "0.15.2"
    assert matrix.partner_series("torchaudio", "0.13.1") == "1.13"
    assert matrix.partner_series("torchaudio", "2.11.0") == matrix.partner("torchvision", "9.0.0") == ""


def test_dgl_releases_match_torch_as_text():
    assert matrix.dgl_releases_for("1.13.1+cu117")[0].version == "1.0.0"
    assert matrix.dgl_releases_for("2.3.0.post100") == ()
    assert matrix.dgl_source("0.9.1", "1.12.1", "cu113") == (
        "dgl-cu113",
        "https://data.dgl.ai/wheels/repo.html",
    )
    assert matrix.dgl_source("2.4.0", "2.4.0", "cu124")[1].endswith("/torch-2.4/cu124/repo.html")


def test_compilers_and_cudnn():
    assert [matrix.newest_gcc(cuda) for cuda in ("11.8", "12.4.1", "99.0")] == [11, 13, None]
    assert [matrix.cudnn_fits(cudnn, "11.8") for cudnn in ("9.10.2", "9.11.0", "12.0")] == [True, False, None]
