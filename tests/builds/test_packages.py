from typing import Literal, get_args, get_origin, get_type_hints

import pytest

from envscan import knowledge
from envscan.knowledge.packages import known, package
from tests.support.sources import is_source


@pytest.mark.parametrize("key", knowledge.load("packages"))
def test_a_row_has_only_known_fields_and_values(key):
    row = package(key.replace("*", "12"))
    for record in filter(None, (row, row.compiled)):
        for field, kind in get_type_hints(type(record)).items():
            assert get_origin(kind) is not Literal or getattr(record, field) in get_args(kind)
    if row.compiled:
        assert is_source(row.source)
        assert row.compiled.operation in ("", *knowledge.entries("operations"))


def test_a_row_adds_to_the_defaults_of_its_family():
    assert (package("torchvision").weight, package("torchvision").wheels) == ("stack", "torch")
    assert (package("nvidia-nccl-cu12").weight, package("nvidia-nccl-cu12").ranks_share) == (
        "library",
        "version",
    )
    assert package("jax-cuda12-plugin").module == "jax" and package("jax-cuda12-pjrt").compiled is None


def test_a_package_without_a_row_gets_the_defaults():
    assert package("some-thing").module == "some_thing" and package("some-thing") not in known()


def test_lists_keep_the_order_of_the_file():
    assert [row.name for row in known() if row.exercised][:2] == ["torch", "numpy"]
