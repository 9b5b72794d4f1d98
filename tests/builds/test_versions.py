import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envscan.model import versions

RELEASES = st.lists(st.integers(0, 3), min_size=1, max_size=4).map(lambda parts: ".".join(map(str, parts)))
VERSIONS = st.builds(str.__add__, RELEASES, st.sampled_from(["", "", "a0", ".dev1", ".post100", "+cu121"]))
FORMS = "<{} <={} >{} >={} =={} !={} =={}.* !={}.* ~={}.0 >{}rc1 =={}.post100".split()
SPECIFIERS = st.lists(st.builds(str.format, st.sampled_from(FORMS), RELEASES), max_size=3).map(", ".join)


@seed(1)
@given(VERSIONS, SPECIFIERS)
def test_specifiers_mean_what_packaging_says(version, specifier):
    oracle = SpecifierSet(specifier, prereleases=True)
    assert versions.admits(specifier, version) == oracle.contains(version)
    assert versions.matches(version, specifier) == oracle.contains(Version(version).base_version)


@seed(1)
@given(VERSIONS, VERSIONS)
def test_releases_are_ordered_as_by_packaging(left, right):
    first, second = (Version(Version(each).base_version) for each in (left, right))
    assert versions.numbers(left) == first.release
    assert versions.compare(left, right) == (first > second) - (first < second)


@pytest.mark.parametrize("text", ["2.3.0a0+git1", "2.3.0.post100", "2.3.0+cu121", "v2.3.0", "2.3.0.dev2024"])
def test_suffixes_are_not_part_of_a_release(text):
    assert versions.release(text) == "2.3.0" and versions.matches(text, "==2.3.0")


@pytest.mark.parametrize("text", ["", "unknown", "٣.1", "9" * 5000])
def test_an_unreadable_version_meets_no_bound(text):
    assert not versions.matches(text, "<99") and not versions.matches(text, "~=0.0")
    assert not versions.admits(">=0", text) and versions.admits("", text)


def test_a_malformed_specifier_is_refused_in_a_table_and_passed_over_in_metadata():
    with pytest.raises(ValueError, match="~=1"):
        versions.matches("1.0", ">2,~=1")
    assert versions.admits(">2,~=1", "1.0")
