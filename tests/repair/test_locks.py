"""Locked projects: drift, the tool's own sync, and edits of the manifest."""

import pytest

from envscan.api import assess
from envscan.formats.declarations import declarations
from envscan.knowledge import parse_toml
from envscan.model.facts.distributions import Requirement
from envscan.model.facts.interpreter import Drift, Management
from envscan.model.faults import Fault, Install
from envscan.repair import advise
from tests.repair.workshop import UV, commands, hub_that_dropped_a_name
from tests.support.envs import write
from tests.support.snapshots import dist, snapshot

HEAD = '[project]\nname = "job"\nversion = "1"\nrequires-python = ">=3.10"\n'
AIMS = {"uv": "--project /job", "poetry": "--directory /job", "pixi": "--manifest-path /job/pyproject.toml"}


def fix_of(tool, manifest, *steps, drift=(), blamed=("hub", "app")):
    declared = declarations(parse_toml(HEAD + manifest), tool, False)
    management = Management(tool, "/job/pyproject.toml", declared=declared, drift=drift)
    app, tool_ = (dist(name, requires=(Requirement("hub", ">=0.1"),)) for name in ("app", "tool"))
    state = snapshot(app, tool_, dist("hub", "0.8"), dist("other"), management=management)
    state = state._replace(interpreter=state.interpreter._replace(prefix="/job/.pixi/envs/default"))
    [fix] = advise(state, [Fault("clash", "error", "", blamed, steps=steps)])
    return fix


def advice(tool, *given, **options):
    return [command.replace(f" {AIMS[tool]}", "") for command in fix_of(tool, *given, **options).commands]


CAP, FLOOR = Install("hub", "<0.4"), Install("app", ">=2")
IN_A_GROUP = 'dependencies = ["tool"]\n[dependency-groups]\ntest = ["app"]'
IN_AN_EXTRA = 'dependencies = ["other"]\n[project.optional-dependencies]\nweb = ["app"]'


@pytest.mark.parametrize(
    ("tool", "manifest", "step", "expected"),
    [
        # The group of the package that needs the cap, and none of the bounds that packages declare.
        ("uv", IN_A_GROUP, CAP, ["uv add --group test 'hub<0.4'"]),
        ("uv", IN_AN_EXTRA, CAP, ["uv add --optional web 'hub<0.4'"]),
        ("uv", '[tool.uv]\ndev-dependencies = ["app"]', CAP, ["uv add --dev 'hub<0.4'"]),
        ("uv", IN_A_GROUP, Install("new"), ["uv add new"]),
        (
            "poetry",
            '[tool.poetry.group.ci.dependencies]\napp = "*"',
            CAP,
            ["poetry add --group ci 'hub<0.4'", "poetry install --no-root --with ci"],
        ),
        (
            "pixi",
            '[tool.pixi.feature.ci.pypi-dependencies]\napp = "*"',
            CAP,
            ["pixi add --feature ci --pypi 'hub<0.4'"],
        ),
        # A declaration keeps what still holds of it.
        ("uv", 'dependencies = ["hub[cli]>=0.2,<1"]', CAP, ["uv add 'hub[cli]>=0.2,<0.4'"]),
        ("uv", 'dependencies = ["hub>=0.8"]', CAP, ["uv add 'hub<0.4'"]),
        ("uv", 'dependencies = ["app>=1,<2"]', FLOOR, ["uv add 'app>=2'"]),
        # An upgrade that the manifest allows changes only the lock.
        (
            "uv",
            IN_AN_EXTRA,
            FLOOR,
            ["uv lock --upgrade-package 'app>=2'", "uv sync --frozen --inexact --extra web"],
        ),
        ("poetry", 'dependencies = ["app"]', FLOOR, ["poetry update app"]),
    ],
)
def test_manifest_gets_only_what_it_needs_where_it_needs_it(tool, manifest, step, expected):
    assert advice(tool, manifest, step) == expected


@pytest.mark.parametrize(
    ("drift", "expected"),
    [
        (Drift("hub", "0.8", "0.3"), "uv sync --frozen --inexact"),
        (Drift("app", "1.0", "2.0", ("group:test",)), "uv sync --frozen --inexact --group test"),
        (Drift("hub", "0.8", "0.5"), "uv add --group test 'hub<0.4'"),  # the lock has the fault too
        (Drift("other", "1.0", "2.0"), "uv add --group test 'hub<0.4'"),
    ],
)
def test_sync_is_the_fix_only_where_the_lock_would_mend(drift, expected):
    assert advice("uv", IN_A_GROUP, CAP, drift=(drift,)) == [expected]


def openai_beside_a_new_httpx(declared, *others):
    manifest = parse_toml(HEAD + f'dependencies = ["{declared}"]')
    management = Management("uv", "/job/pyproject.toml", declared=declarations(manifest, "uv", False))
    state = snapshot(dist("openai", "1.30.1"), dist("httpx", "0.28.1"), *others, management=management)
    [finding] = [each for each in assess(state).findings if each.id == "openai-httpx-proxies"]
    return finding.fix.commands[0].replace(" --project /job", "")


def test_an_upgrade_that_is_known_to_mend_is_advised_unless_something_pins_the_package():
    assert openai_beside_a_new_httpx("openai>=1") == "uv lock --upgrade-package openai==1.55.3"
    assert openai_beside_a_new_httpx("openai==1.30.1") == "uv add 'httpx<0.28'"
    holder = dist("app", requires=(Requirement("openai", "<1.40"),))
    assert openai_beside_a_new_httpx("app", holder) == "uv add 'httpx<0.28'"


@pytest.mark.parametrize(
    ("declared", "step", "pin"), [("app==1.0", FLOOR, "app==1.0"), ("hub>=0.2", CAP, "")]
)
def test_an_edit_that_overrules_the_projects_pin_says_so(declared, step, pin):
    note = fix_of("uv", f'dependencies = ["{declared}"]', step).note
    assert f"own pin: {pin} no longer holds" in note if pin else "own pin" not in note


def project(shop, manifest, *options):
    write(shop.project / "pyproject.toml", HEAD + manifest)
    shop.must(UV, "sync", "--python", shop.python.resolve(), *options)
    shop.python = shop.project / ".venv/bin/python"
    shop.variables["PATH"] = f"{shop.python.parent}:{shop.tools}:/usr/bin:/bin"


@pytest.mark.slow
def test_uv_restores_what_drifted_and_keeps_what_it_does_not_know(shop):
    hub_that_dropped_a_name(shop, releases=3, install=False)
    shop.publish("other", "1.0")
    project(shop, '[project.optional-dependencies]\nweb = ["app"]\nspare = ["other"]\n', "--extra", "web")
    lock = shop.project / "uv.lock"
    lock.write_bytes(lock.read_bytes().replace(b"\n", b"\r\n"))
    shop.force("hub==0.2.0")
    report = shop.scan(confirm=False)
    [note] = [each for each in report.findings if each.id == "lock-drift"]
    assert (report.exit_code, note.severity, note.packages) == (0, "info", ("hub",))

    wheel = shop.publish("hub", "0.4.0", "other = 1\n")
    shop.publish("stray", "1.0")
    shop.force(wheel, "stray")  # from a file, which no index would be allowed to replace
    plan = shop.mend("import app, stray", "--no-confirm")
    assert commands(plan)[-1] == f"uv sync --project {shop.project} --frozen --inexact --extra web"
    lock.write_text("<<<<<<< HEAD\n")
    report = shop.scan(confirm=False)
    assert report.exit_code == 0 and any("uv.lock" in each.what for each in report.unchecked)


@pytest.mark.slow
def test_package_at_fault_is_upgraded_before_its_neighbour_is_capped(shop):
    hub_that_dropped_a_name(shop, releases=4, install=False)
    project(shop, manifest := 'dependencies = ["app"]\n')
    shop.publish("app", "1.1", "from hub import other\n", ["hub>=0.1"])
    shop.mend("import app")
    assert (shop.project / "pyproject.toml").read_text() == HEAD + manifest
    shop.must(UV, "run", "python", "-c", "from hub import other; import app")
