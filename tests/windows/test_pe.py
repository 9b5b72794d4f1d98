"""The PE reader against pefile, and against hostile bytes."""

import ensurepip
import struct
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envscan.formats import pe
from envscan.formats.pe import Forwarder, Pe, PeError
from envscan.sources.native.pe.analysis import readable
from scripts.wine.reader import differences
from tests.windows.writing import AMD64, X86, dll

IMPORTS = {"KERNEL32.dll": ["Sleep", "GetTickCount"], "other.dll": [7, "f"]}
EXPORTS = ["zeta", None, "moved=other.f", "numbered=other.#7"]
SAMPLE = dll(IMPORTS, EXPORTS, delayed={"late.dll": ["g"]}, version=(14, 40))


def read_all(data):
    file = Pe(data)
    return file.needed, file.imports, file.exports, file.file_version


@pytest.mark.parametrize(("machine", "processor", "bits"), [(AMD64, "AMD64", 64), (X86, "x86", 32)])
def test_tables_agree_with_pefile(machine, processor, bits):
    data = dll(IMPORTS, EXPORTS, delayed={"late.dll": ["g"]}, machine=machine)
    assert list(differences(data)) == []
    file = Pe(data)
    assert (file.processor, file.bits, file.needed) == (processor, bits, ("KERNEL32.dll", "other.dll"))
    assert file.imports["other.dll"] == [7, b"f"]
    assert file.exports[b"moved"] == file.exports[3] == Forwarder("other.dll", b"f")
    assert (file.exports[b"numbered"], file.exports[2]) == (Forwarder("other.dll", 7), None)


def test_real_programs_agree_with_pefile():
    """pip carries launchers for three processors, made by Microsoft's linker."""
    wheels = list(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    if not wheels:
        pytest.skip("this Python bundles no pip")
    with zipfile.ZipFile(wheels[0]) as wheel:
        programs = [wheel.read(name) for name in wheel.namelist() if name.endswith(".exe")]
    assert {Pe(data).processor for data in programs} >= {"x86", "AMD64"}
    assert [list(differences(data)) for data in programs] == [[]] * len(programs)


def test_every_cut_is_noticed():
    for size in range(0, len(SAMPLE), 7):
        with pytest.raises(PeError):
            Pe(SAMPLE[:size])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 1100), st.binary(min_size=1, max_size=4)), min_size=1, max_size=8))
def test_changed_bytes_raise_only_the_one_error(changes):
    data = bytearray(SAMPLE)
    for at, new in changes:
        data[at : at + len(new)] = new
    try:
        needed, imports, _, _ = read_all(bytes(data))
    except PeError as error:
        assert str(error).startswith(("it ", "one of its "))
    else:
        assert tuple(imports) == needed


def test_a_huge_count_is_refused_before_anything_is_allocated():
    data = bytearray(dll(exports=["f"]))
    struct.pack_into("<I", data, data.index(struct.pack("<3I", 1, 1, 1)) + 4, 0xFFFFFFFF)
    with pytest.raises(PeError, match="too many"):
        read_all(bytes(data))


@pytest.mark.parametrize("limit", ["MAX_LIBRARIES", "MAX_SYMBOLS", "MAX_NAME", "MAX_TEXT"])
def test_each_limit_ends_the_work(monkeypatch, limit):
    assert read_all(SAMPLE)[3] == (14, 40, 0, 0)
    monkeypatch.setattr(pe, limit, 2)
    with pytest.raises(PeError):
        read_all(SAMPLE)


@pytest.mark.parametrize(
    ("symbol", "shown"),
    [
        (b"?sum@Tensor@at@@QEBA?AV12@XZ", "at::Tensor::sum"),
        (b"??0Error@c10@@QEAA@XZ", "c10::Error::Error"),
        (b"??1Error@c10@@UEAA@XZ", "c10::Error::~Error"),
        (b"??$item@M@Tensor@at@@QEBAMXZ", "??$item@M@Tensor@at@@QEBAMXZ"),
        (b"cudaMalloc", "cudaMalloc"),
        (12, "ordinal 12"),
    ],
)
def test_names_are_made_readable(symbol, shown):
    assert readable(symbol) == shown
