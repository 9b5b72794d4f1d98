"""The builder and the repair harness, on environments that need no network."""

import os
import sys
from dataclasses import replace

import pytest

from scripts.environments import SuiteError, steps
from scripts.environments.build import build
from scripts.environments.place import Place
from scripts.environments.recipes import Case, Copy, Cut, Delete, Edit, Write
from scripts.environments.repair import repair

VERSION = "{}.{}".format(*sys.version_info)
SHADOWED = Case(
    "shadowed",
    "import csv; csv.reader",
    python=VERSION,
    steps=(Write("{case}/it's here/csv.py", ""),),
    variables={"PYTHONPATH": "{case}/it's here"},
    fails_with="no attribute 'reader'",
    culprits=("csv",),
)


@pytest.fixture
def place(tmp_path):
    place = Place.under(tmp_path / "all cases", SHADOWED)
    # An empty stand-in for pip, which would have to be downloaded.
    runner = place.shared / f"pip{VERSION}/pip/__pip-runner__.py"
    runner.parent.mkdir(parents=True)
    runner.touch()
    return place


def test_the_launcher_gives_the_case_its_own_variables(place):
    truth = build(place)
    shown = place.run(
        "sh", "-c", 'echo "$HOME|$PWD|$LD_PRELOAD|$(command -v python)"', variables={"LD_PRELOAD": " "}
    )

    assert (truth.code.status, truth.import_torch) == (1, None)
    assert shown.stdout.strip() == f"{place.home}|{place.work}||{place.python}"


def test_only_a_changed_recipe_is_built_again(place):
    build(place)
    (place.work / "mark").touch()
    build(place)
    assert (place.work / "mark").exists()

    build(replace(place, case=replace(SHADOWED, steps=(*SHADOWED.steps, Write("{work}/new", "")))))
    assert os.listdir(place.work) == ["new"]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"variables": {}}, "but it worked"),
        ({"fails_with": "SIGBUS"}, "should fail with 'SIGBUS', but it said"),
        ({"fails_with": ""}, "should work, but it failed"),
    ],
)
def test_a_recipe_that_does_not_behave_as_stated_is_an_error(place, changes, complaint):
    with pytest.raises(SuiteError, match=complaint):
        build(replace(place, case=replace(SHADOWED, **changes)))


@pytest.mark.parametrize(
    ("step", "content"),
    [
        (Cut("{work}/linked", 2), "on"),
        (Edit("{work}/linked", "one", "two"), "two"),
        (Write("{work}/linked", "new"), "new"),
        (Copy("{home}/linked", "{work}"), "copied"),
    ],
)
def test_a_change_never_reaches_the_other_end_of_a_hard_link(place, tmp_path, step, content):
    cached = tmp_path / "cached"
    cached.write_text("one")
    steps.apply(Write("{home}/linked", "copied"), place)
    place.work.mkdir()
    os.link(cached, place.work / "linked")

    steps.apply(step, place)

    assert ((place.work / "linked").read_text(), cached.read_text()) == (content, "one")


def test_a_folder_that_the_suite_did_not_make_is_left_alone(place):
    place.work.mkdir(parents=True)

    with pytest.raises(SuiteError, match="not built by this suite"):
        build(place)
    assert os.listdir(place.folder) == ["work"]


def test_a_step_stays_inside_its_case(place, tmp_path):
    (tmp_path / "precious").touch()

    with pytest.raises(SuiteError, match="outside the case's folder"):
        steps.apply(Delete(str(tmp_path / "precious")), place)
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize(
    ("script", "complaints"),
    [
        ("unset PYTHONPATH", []),
        ('rm "$PYTHONPATH/csv.py"', []),
        ("(unset PYTHONPATH)", ["the code still fails"]),
        ("unset PYTHONPATH; exit", ["the script ended the shell"]),
        ("unset PYTHONPATH; export VERDICT=1", ["new scan: exit 1, not 0"]),
    ],
)
def test_a_repair_is_judged_in_the_shell_that_sourced_it(place, tmp_path, monkeypatch, script, complaints):
    stand_in = tmp_path / "envscan"
    report = """echo '{"findings": [], "unchecked": []}'; exit ${VERDICT:-0}"""
    stand_in.write_text(f'#!/bin/sh\nif [ "$1" = fix ]; then echo "$SCRIPT"; else {report}; fi\n')
    stand_in.chmod(0o755)
    monkeypatch.setenv("SCRIPT", script)
    build(place)

    assert repair(place, str(stand_in)).complaints == complaints
    assert place.run("python", "-c", SHADOWED.code).status == 1
    assert os.listdir(place.folder.parent / ".repairs") == []


def test_a_plan_that_names_another_index_is_not_run(place, tmp_path):
    stand_in = tmp_path / "envscan"
    stand_in.write_text("#!/bin/sh\necho ': pip install --index-url https://index.invalid/simple torch'\n")
    stand_in.chmod(0o755)

    with pytest.raises(SuiteError, match=r"index\.invalid"):
        repair(place, str(stand_in))
