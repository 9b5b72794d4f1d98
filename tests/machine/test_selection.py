import pytest
from hypothesis import given
from hypothesis import strategies as st

from envscan.model.facts.machine import Gpu, MigInstance
from envscan.sources.machine.visible import select

GPUS = (
    Gpu("A", uuid="GPU-8932f937-aa", index=0),
    Gpu("B", uuid="GPU-8932aaaa-bb", index=1),
    Gpu("C", uuid="GPU-c0ffee00-cc", index=2, mig=True, mig_instances=(MigInstance("1g", "MIG-77"),)),
)


@pytest.mark.parametrize(
    ("value", "names", "problem"),
    [
        ("", "", ""),
        ("-1", "", ""),
        ("NoDevFiles", "", ""),
        ("2,1", "BC", ""),
        ("0, 1,", "AB", ""),
        ("0,2,-1,1", "AC", ""),
        ("1gpu2, 2x", "BC", ""),
        ("0,3,1", "A", "no such GPU"),
        ("0,0", "", "repeated"),
        ("0,,1", "A", "not understood"),
        ("all", "", "not understood"),
        ("[0]", "", "not understood"),
        ('"0"', "", "not understood"),
        ("GPU-8932f", "A", ""),
        ("GPU-8932", "", "ambiguous"),
        ("GPU-dead", "", "no such GPU"),
        ("GPU-c0,0", "C", "not understood"),
        ("MIG-77", "C", ""),
        ("MIG-GPU-c0ffee00-cc/1/0", "C", ""),
    ],
)
def test_value_is_read_as_cuda_reads_it(value, names, problem):
    gpus, selection = select(value, GPUS)
    assert ("".join(gpu.name for gpu in gpus if gpu.visible), selection.problem) == (names, problem)


@given(st.text("012,- GPUMI/²x") | st.text())
def test_whatever_follows_a_negative_index_changes_nothing(tail):
    select(tail, GPUS)
    assert select(f"1,-1,{tail}", GPUS)[0] == select("1", GPUS)[0]
