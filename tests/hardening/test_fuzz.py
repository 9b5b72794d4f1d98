"""The fuzzer's targets keep up with the readers, and what it found stays mended."""

import json

import pytest

from envscan.formats.python import notebook, patterns, scanner
from envscan.formats.python.changes import change_by
from scripts.fuzz import seeds, snapshots
from scripts.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_every_target_reads_its_seeds_whole_and_cut(name):
    examples = TARGETS[name].seeds()[:4]
    assert examples
    for example in examples:
        TARGETS[name].read(example)
        TARGETS[name].read(example[: len(example) // 2])


def test_mutated_reports_differ_and_are_judged():
    mutants = {snapshots.mutate(seeds.own_report(), seed) for seed in range(10)}
    assert len(mutants) == 10
    for mutant in mutants:
        TARGETS["reports"].read(mutant)


def test_a_report_that_contradicts_itself_is_judged():
    document = json.loads(seeds.own_report())
    facts = document["snapshot"]
    facts["packages"]["distributions"][0] |= {"fits_interpreter": False, "tags": []}
    facts["cuda"]["libraries"] = [{"name": "from the future", "path": "/lib", "loaded": True}]
    file = {"path": "/a.py", "state": "from the future", "size": 0, "recorded_size": 1}
    facts["integrity"]["damage"] = [
        {"package": "a", "version": "1", "location": "/", "total": 1, "files": [file]}
    ]
    facts["machine"]["assumed"] = False
    facts["machine"]["driver"]["in_the_way"] = [
        {"kind": "from the future", "path": "/lib", "stub": True, "status": 1}
    ]
    for padding in range(3):  # the length chooses the format
        TARGETS["reports"].read(json.dumps(document).encode() + b" " * padding)


def test_long_lines_that_took_hours():
    spaces = " " * 1_000_000 + "x"
    assert notebook.as_python(spaces) == spaces
    assert not change_by(notebook.tree(["!" + "pip " * 25_000]).body[0], ()).installs
    assert not patterns.has_finder("__path__:" * 100_000)


def test_a_comment_full_of_quotes_hides_no_import():
    source = b"x = 1  # " + b'"' * 1_000_001 + b"\nimport a\n"
    assert [each.module for each in scanner.scan(source)] == ["a"]
