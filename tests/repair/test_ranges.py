from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from envscan.model import ranges
from envscan.model.versions import admits, parse
from envscan.repair.choosing.names import nearest

BOUNDS = st.tuples(st.integers(1, 3), st.integers(0, 2)).map(lambda pair: "{}.{}".format(*pair))
CLAUSES = st.builds(
    str.format, st.sampled_from("<{} <={} >{} >={} =={} !={} ~={} =={}.* !={}.*".split()), BOUNDS
)
SPECIFIERS = st.lists(CLAUSES, max_size=3).map(",".join)
GRID = [f"{major}.{minor}.{patch}" for major in range(6) for minor in range(5) for patch in range(2)]


def members(*specifiers):
    return [version for version in GRID if all(version in SpecifierSet(each) for each in specifiers)]


@given(SPECIFIERS, SPECIFIERS)
def test_overlap_and_join_agree_with_enumeration(first, second):
    assert ranges.overlap(first, second) == bool(members(first, second))
    if members(first, second):
        assert members(ranges.join(first, second)) == members(first, second)


def test_join_keeps_only_the_tightest_bounds():
    assert ranges.join(">=0.4", ">=0.19.3,<1.0", "<0.26,!=0.1") == ">=0.19.3,<0.26"


def test_text_that_is_no_specifier_constrains_nothing():
    assert (ranges.join("--pre x", "<2"), admits("<2", "unknown")) == ("<2", False)


@given(st.integers(0, 70), st.integers(0, 70))
def test_nearest_finds_the_boundary_in_few_reads(count, first):
    read = []

    def fits(release):
        read.append(release)
        return int(release) >= first

    assert nearest([str(number) for number in range(count)], fits) == (str(first) if first < count else "")
    assert len(read) <= (14 if first < count else 20)


def test_nearest_finds_a_short_lived_name():
    assert nearest(list("abcdefgh"), lambda release: release == "f") == "f"


def test_join_says_a_series_once():
    assert ranges.join("<2.5", "~=1.23.5", ">=1.17", "~=1.20") == "~=1.23.5"
    assert ranges.join("==1.23.*", "<1.23.4") == ">=1.23,<1.23.4"


def test_a_version_of_thousands_of_digits_is_no_version():
    assert parse("1" * 5000) is None
