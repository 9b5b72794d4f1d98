"""`envscan fix` from end to end, with real installers."""

import functools
import http.server
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

from tests.repair.workshop import UV, Workshop, build_wheel, commands, hub_that_dropped_a_name
from tests.support.envs import write


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


def test_healthy_environment_gets_an_empty_plan(shop):
    shop.install("app")
    plan = shop.plan()
    assert (plan["steps"], plan["changes"], plan["left"]) == ([], [], [])
    assert all(line.startswith("#") for line in plan["script"].splitlines())
    assert shop.envscan("fix", "--apply").returncode == 0


def test_dropped_name_is_found_by_reading_releases_and_can_be_undone(shop):
    hub_that_dropped_a_name(shop)
    before = files_of(shop.prefix)
    printed = shop.envscan("fix")
    assert "asking the index" in printed.stderr
    assert files_of(shop.prefix) == before

    plan = shop.mend("import app")
    assert plan["script"] == printed.stdout
    assert [(each["package"], each["to"], each["basis"]) for each in plan["changes"]] == [
        ("hub", "0.3.0", "verified")
    ]
    assert shop.problems() == {}
    shop.must("sh", "-c", plan["steps"][0]["undo"][0])
    assert shop.versions()["hub"] == "0.8.0"


def test_releases_are_read_and_never_run(shop):
    hub_that_dropped_a_name(shop, releases=2, last_with=1)
    trace = shop.root / "ran"
    shop.publish("hub", "0.1.1", f"open({str(trace)!r}, 'w')\ndef fetch(): pass\n")
    assert shop.plan()["changes"][0]["to"] == "0.1.1"
    assert not trace.exists()


@pytest.mark.slow
def test_target_without_pip_or_uv_borrows_a_pip_and_keeps_none(tmp_path):
    shop = Workshop(tmp_path, uv=False)
    hub_that_dropped_a_name(shop, releases=2, last_with=1)
    shop.mend("import app")
    assert shop.versions() == {"app": "1.0", "hub": "0.1.0"}


def test_name_that_came_later_moves_the_provider_up_no_further_than_needed(shop):
    for minor in range(1, 6):
        shop.publish("hub", f"0.{minor}", "def fetch(): pass\n" if minor >= 3 else "")
    shop.publish("app", "1.0", "from hub import fetch\n", ["hub"])
    shop.force("app", "hub==0.1")
    shop.mend("import app")
    assert shop.versions()["hub"] == "0.3"


def test_importer_moves_where_the_provider_is_pinned_by_another(shop):
    hub_that_dropped_a_name(shop, releases=4)
    shop.publish("app", "1.1", "from hub import fetch\n", ["hub"])
    shop.publish("app", "1.2", "import hub\n", ["hub"])
    shop.publish("app", "2.0", "import hub\n", ["hub"])
    shop.publish("modern", "1.0", "from hub import other\n", ["hub>=0.4"])
    shop.force("modern")
    shop.mend("import app, modern")
    assert shop.versions() == {"app": "1.2", "hub": "0.4.0", "modern": "1.0"}


def test_dependants_of_a_dependency_that_moves_are_kept_content(shop):
    """An installer alone would take base 1.0 and break `reader`."""
    shop.publish("base", "1.0")
    shop.publish("base", "2.0")
    shop.publish("hub", "1.0", "def fetch(): pass\n", ["base<2"])
    shop.publish("hub", "2.0", "", ["base"])
    shop.publish("app", "1.0", "from hub import fetch\n", ["hub"])
    shop.publish("reader", "1.0", "", ["base>=1"])
    shop.publish("reader", "2.0", "", ["base>=2"])
    shop.force("app", "hub", "base", "reader")
    plan = shop.mend("import app")
    assert shop.versions() == {"app": "1.0", "hub": "1.0", "base": "1.0", "reader": "1.0"}
    assert {each["package"] for each in plan["changes"] if each["incidental"]} == {"base", "reader"}


def test_release_that_would_fail_in_another_way_is_passed_over(shop):
    shop.publish("torch", "2.1.2", {"torch/__init__.py": "", "torch/utils/__init__.py": ""})
    shop.publish("data", "0.7", "def pipe(): pass\n", ["torch>=2"])
    shop.publish("data", "0.8", "import torch.utils._newer\ndef pipe(): pass\n", ["torch>=2"])
    shop.publish("data", "0.9", "", ["torch>=2"])
    shop.publish("app", "1.0", "from data import pipe\n", ["data"])
    shop.force("torch", "data", "app")
    shop.mend("import app")
    assert shop.versions() == {"torch": "2.1.2", "data": "0.7", "app": "1.0"}


def test_fault_that_the_repair_would_uncover_is_mended_in_the_same_plan(shop):
    shop.publish("base", "1.0", "def old(): pass\n")
    shop.publish("base", "2.0")
    shop.publish("hub", "1.0", "from base import old\ndef fetch(): pass\n", ["base"])
    shop.publish("hub", "2.0", "", ["base"])
    shop.publish("app", "1.0", "from hub import fetch\n", ["hub"])
    shop.force("app", "hub", "base")
    shop.mend("import app")
    assert shop.versions() == {"app": "1.0", "hub": "1.0", "base": "1.0"}


def test_uncovered_fault_behind_a_getattr_is_mended_where_the_table_knows_it(shop):
    shop.publish("markupsafe", "2.0.1", "def soft_unicode(): pass\n")
    shop.publish("markupsafe", "3.0", "def __getattr__(name):\n    raise AttributeError(name)\n")
    shop.publish("hub", "1.0", "from markupsafe import soft_unicode\ndef fetch(): pass\n", ["markupsafe"])
    shop.publish("hub", "2.0", "", ["markupsafe"])
    shop.publish("app", "1.0", "from hub import fetch\n", ["hub"])
    shop.force("app", "hub", "markupsafe")
    shop.mend("import app")
    assert shop.versions() == {"app": "1.0", "hub": "1.0", "markupsafe": "2.0.1"}


def test_requirement_with_a_url_does_not_come_from_its_namesake_in_the_index(shop):
    private = build_wheel(shop.root, "clip", "1.0", "ours = 1\n")
    shop.publish("clip", "9.0")
    shop.install("app", files={"app/__init__.py": "import clip\n"}, requires=[f"clip @ {private.as_uri()}"])
    shop.mend("import app; from clip import ours")


def test_pin_that_only_a_trial_exposes_is_met(shop):
    for version in ("0.20", "0.21"):
        shop.publish("tok", version, f"version = {version!r}\n")
    shop.publish("app", "1.0", "import tok\nassert tok.version == '0.20'\n", ["tok>=0.20,<0.21"])
    shop.force("app", "tok")
    shop.mend("import app")
    assert shop.versions()["tok"] == "0.20"


def test_impossible_repair_names_the_constraint_and_spares_the_others(shop):
    hub_that_dropped_a_name(shop, releases=4)
    shop.publish("needy", "1.0", "import absent\n", ["absent>=3"])
    shop.publish("absent", "1.0")
    shop.force("needy")
    plan = shop.mend("import app")
    [left] = plan["left"]
    assert "absent>=3" in left["text"]
    assert "absent" not in shop.versions()


@pytest.mark.slow
def test_offline_asks_no_index_and_marks_its_guess(shop):
    hub_that_dropped_a_name(shop)
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=str(shop.wheels))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        shop.uv_settings.write_text(
            f'no-index = true\nfind-links = ["http://127.0.0.1:{server.server_port}/"]\n'
        )
        [guess] = shop.plan("--offline")["changes"]
        shop.envscan()
        assert shop.envscan("fix", "--offline", "--apply", "--yes").returncode == 1
        assert (guess["basis"], guess["specifier"], asked) == ("guessed", "==0.1.*", [])
        [change] = shop.plan()["changes"]
        server.shutdown()
    assert (change["basis"], bool(asked)) == ("verified", True)


def test_index_that_does_not_answer_leaves_the_offline_plan(shop):
    hub_that_dropped_a_name(shop)
    shutil.rmtree(shop.wheels)
    result = shop.envscan("fix")
    assert "did not answer" in result.stderr
    assert "guessed" in result.stdout


def test_edited_file_is_kept_and_a_poisoned_cache_is_passed_by(shop):
    shop.publish("torch", "2.1.2", "gates = 3\n")
    shop.variables["UV_LINK_MODE"] = "hardlink"
    shop.force("torch")
    edited = shop.site / "torch/__init__.py"
    assert edited.stat().st_nlink > 1
    edited.write_text("gates = x\n")
    shop.mend("import torch; assert torch.gates == 3")
    assert [path.read_text() for path in (shop.prefix / "envscan-backup").rglob("*.py")] == ["gates = x\n"]


def test_own_file_is_renamed_under_any_name_and_nothing_is_overwritten(tmp_path):
    shop = Workshop(tmp_path / 'it\'s $(touch x) `y` "z" \\ \x1b[2J é\n#')
    shop.install("torch", files={"torch/__init__.py": "ones = 1\n"})
    write(shop.project / "torch.py", "mine = 1\n")
    write(shop.project / "torch_local.py", "older = 1\n")
    plan = shop.mend("import torch; torch.ones")
    assert "\x1b" not in plan["script"]
    kept = {path.name: path.read_text() for path in shop.project.iterdir()}
    assert kept == {"torch_local.py": "older = 1\n", "torch_local2.py": "mine = 1\n"}


def foreign_copy_on_pythonpath(shop):
    other, mine = shop.root / "python3.9", shop.root / "mine"
    mine.mkdir()
    files = {"fast/__init__.py": "from fast import _core\n", "fast/_core.cpython-39-x86_64-linux-gnu.so": b""}
    shop.install("fast", "0.9", files, into=other, tag="cp39-cp39-linux_x86_64")
    shop.variables["PYTHONPATH"] = f"{other}:{mine}"
    return other, mine


def test_only_the_guilty_entry_goes_and_the_copy_that_it_hid_is_mended_too(shop):
    shop.publish("fast", "1.0", {"fast/__init__.py": "from fast import _core\n", "fast/_core.py": "x = 1\n"})
    shop.force("fast")
    (shop.site / "fast/_core.py").unlink()
    other, mine = foreign_copy_on_pythonpath(shop)
    write(shop.home / ".bashrc", f"# PYTHONPATH\nexport PYTHONPATH={other}:$PYTHONPATH\n")
    plan = shop.mend("import fast")
    assert commands(plan)[0] == f"export PYTHONPATH={mine}"
    assert f"{shop.home}/.bashrc:2" in plan["steps"][0]["notes"][0]


def test_moved_checkout_is_found_only_where_there_is_no_doubt(shop):
    info = shop.install("trainer", files={"_trainer.pth": f"{shop.root}/gone\n"})
    origin = {"url": (shop.root / "gone").as_uri(), "dir_info": {"editable": True}}
    write(info / "direct_url.json", json.dumps(origin))
    write(shop.home / "src/other/pyproject.toml", '[project]\nname = "trainer-tools"\n')
    write(shop.home / "src/new/pyproject.toml", '[project]\nname = "Trainer"\n')
    assert commands(shop.plan("--offline"))[0].endswith(f"--editable {shop.home}/src/new")
    write(shop.home / "copy/setup.py", "setup(name='trainer')")
    assert "uninstall" in commands(shop.plan("--offline"))[0]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the matrix has no torch 2.3 for this Python")
def test_torch_moves_only_where_no_release_of_its_companion_will_do(shop):
    for version in ("2.3.1", "2.5.1"):
        shop.publish("torch", version, f"version = {version!r}\n")
    shop.publish("text", "0.18", "import torch\nassert torch.version == '2.3.1'\n", ["torch==2.3.1"])
    shop.force("torch", "text")
    assert [(each["package"], each["to"]) for each in shop.plan()["changes"]] == [("torch", "2.3.1")]
    shop.publish("text", "0.20", "import torch\n", ["torch==2.5.1"])
    shop.publish("text", "0.21", "import torch\n", ["torch==2.6.0"])
    shop.mend("import text")
    assert shop.versions() == {"torch": "2.5.1", "text": "0.20"}


def test_apply_asks_first_and_proves_the_repair(shop):
    hub_that_dropped_a_name(shop, releases=4)
    declined = shop.envscan("fix", "--apply", input="n\n")
    assert (declined.returncode, shop.versions()["hub"]) == (1, "0.4.0")
    assert "hub 0.4.0 -> 0.3.0" in declined.stderr
    unasked = shop.envscan("fix", "--apply", "--offline", input="")
    assert (unasked.returncode, "--yes" in unasked.stderr, shop.versions()["hub"]) == (2, True, "0.4.0")
    accepted = shop.envscan("fix", "--apply", "--json", input="y\n")
    assert accepted.returncode == 0, accepted.stderr
    assert json.loads(accepted.stdout)["applied"] == {
        "works": True,
        "steps_done": 1,
        "left": [],
        "restored": False,
    }
    assert "import app works" in accepted.stderr


def test_apply_says_that_only_the_shell_can_change_a_variable(shop):
    shop.install("fast")
    _, mine = foreign_copy_on_pythonpath(shop)
    result = shop.envscan("fix", "--apply", "--yes")
    assert result.returncode == 1
    assert f"it then works: export PYTHONPATH={mine}" in result.stderr


def test_yes_alone_is_refused(shop):
    result = shop.envscan("fix", "--yes")
    assert (result.returncode, result.stdout, "--apply" in result.stderr) == (2, "", True)


def test_uv_project_has_its_requirement_changed_in_its_own_group(shop):
    hub_that_dropped_a_name(shop, releases=4, install=False)
    manifest = shop.project / "pyproject.toml"
    text = '[project]\nname = "job"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["app"]\n'
    text += '[dependency-groups]\ndev = ["hub==0.4.0"]\n'
    manifest.write_text(text)
    shop.must(UV, "sync", "--python", shop.python.resolve())
    shop.python = shop.project / ".venv/bin/python"
    shop.variables["PATH"] = f"{shop.python.parent}:{shop.tools}:/usr/bin:/bin"
    plan = shop.mend("import app")
    shop.must(UV, "run", "python", "-c", "import app")
    assert plan["steps"][-1]["undo"] == [f"envscan fix --undo --python {shop.python}"]
    assert shop.envscan("fix", "--undo").returncode == 0
    assert (manifest.read_text(), shop.works("import app")) == (text, False)


@pytest.mark.slow
def test_read_only_environment_gets_an_overlay(shop, monkeypatch):
    from envscan.api.fix import Wishes, plan_repair
    from envscan.model import shells
    from envscan.model.request import Request
    from envscan.output import plan_script

    hub_that_dropped_a_name(shop, releases=4)
    before = files_of(shop.site)
    # Permissions do not bind root.
    allows = os.access
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode: allows(path, mode) and not (mode == os.W_OK and Path(path) == shop.site),
    )
    repair = plan_repair(Request(shop.variables, str(shop.project)), Wishes(False, 60), say=print)
    result = shop.source(
        plan_script.render(repair, shells.Posix()), "python -B -c 'import app; print(app.__file__)'"
    )
    assert result.stdout.splitlines()[-1] == str(shop.site / "app/__init__.py"), result.stderr
    assert files_of(shop.site) == before
    assert shop.envscan("fix", "--undo").returncode == 0
    assert not list(shop.home.glob("*-overlay"))


@pytest.mark.skipif(
    not list(Path("/usr/lib").glob("python3*/EXTERNALLY-MANAGED")), reason="needs Debian's Python"
)
@pytest.mark.real
@pytest.mark.slow
def test_externally_managed_python_gets_an_overlay(tmp_path):
    shop = Workshop(tmp_path, python="/usr/bin/python3", uv=False)
    hub_that_dropped_a_name(shop, releases=4, install=False)
    shop.force("--target", shop.user_site, "app", "hub")
    shop.python = Path("/usr/bin/python3")
    shop.variables["PATH"] = "/usr/bin:/bin"
    plan = shop.mend("import app", "--require", "app")
    assert not any(word in plan["script"] for word in ("sudo", "--break-system-packages", "--user"))
    assert not shop.works("import app")
