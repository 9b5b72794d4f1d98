"""A package is replaced only from where it came, and no credential is in a plan."""

import functools
import http.server
import json
import threading

import pytest

from envscan.model.faults import Fault, Reinstall
from envscan.repair import advise
from tests.repair.planning import environment, fix
from tests.repair.workshop import UV, build_wheel, commands
from tests.support.envs import write
from tests.support.snapshots import dist
from tests.support.sweeps import sweep

OURS = {"lib/__init__.py": "from lib import core\n", "lib/core.py": "ours = 1\n"}
THEIRS = OURS | {"lib/core.py": "theirs = 1\n"}


def test_git_package_comes_from_its_commit_even_offline():
    url = "git+https://example.org/lib.git@0123abc#subdirectory=python"
    [command] = fix(environment(dist("lib", source=url)), Reinstall("lib")).commands
    assert command.endswith(f"'lib @ {url}'")


def test_commit_is_read_from_the_installers_record(shop):
    info = shop.install("lib", files=OURS)
    origin = {"url": "ssh://git@example.org/lib.git", "vcs_info": {"vcs": "git", "commit_id": "0123abc"}}
    write(info / "direct_url.json", json.dumps(origin))
    (shop.site / "lib/core.py").unlink()
    assert commands(shop.plan("--offline"))[0].endswith("'lib @ git+ssh://git@example.org/lib.git@0123abc'")


@pytest.mark.slow
def test_local_wheel_is_used_again_and_never_its_namesake(shop):
    wheel = build_wheel(shop.root, "lib", "1.0", OURS)
    shop.publish("lib", "1.0", THEIRS)
    shop.force(wheel)
    (shop.site / "lib/core.py").unlink()
    shop.mend("from lib.core import ours")
    (shop.site / "lib/core.py").unlink()
    wheel.unlink()
    plan = shop.plan()
    assert (plan["steps"], "which is gone" in plan["left"][0]["text"]) == ([], True)


@pytest.mark.slow
def test_another_version_of_a_local_wheel_comes_from_its_folder(shop):
    shop.publish("lib", "2.0", "new = 'theirs'\n")
    shop.publish("app", "1.0", "from lib import new\n", ["lib>=2"])
    shop.force("app", build_wheel(shop.root, "lib", "1.0"))
    assert shop.plan()["steps"] == []
    build_wheel(shop.root, "lib", "2.0", "new = 'ours'\n")
    shop.mend("import app; assert app.new == 'ours'")


@pytest.mark.slow
def test_package_of_a_private_index_is_told_from_its_namesake(shop):
    shop.variables["UV_NO_CACHE"] = "1"  # which would hold on to the first of the two
    shop.install("lib", files=OURS)
    (shop.site / "lib/core.py").unlink()
    shop.publish("lib", "1.0", THEIRS)
    plan = shop.plan()
    assert (plan["steps"], "private package" in plan["left"][0]["text"]) == ([], True)
    shop.publish("lib", "1.0", OURS)
    shop.mend("from lib.core import ours")


@pytest.mark.parametrize(("author", "steps"), [("Us", 1), ("Them", 0)])
@pytest.mark.slow
def test_another_version_must_be_of_the_same_project(shop, author, steps):
    shop.install("lib", headers="Author: Us\n")
    shop.install("app", files={"app.py": "from lib import new\n"}, requires=["lib>=2"])
    shop.publish("lib", "2.0", "new = 1\n", headers=f"Author: {author}\n")
    assert len(shop.plan()["steps"]) == steps


def repair_offline(shop, how):
    if how == "apply":
        return shop.envscan("fix", "--offline", "--apply", "--yes")
    return shop.source(shop.plan("--offline")["script"])


@pytest.mark.parametrize("how", sweep(["script"], slow=["apply"]))
def test_namesake_that_is_seen_only_after_the_step_is_taken_out_again(shop, how):
    shop.variables["UV_NO_CACHE"] = "1"
    shop.install("lib", files=OURS)
    (shop.site / "lib/core.py").unlink()
    shop.publish("lib", "1.0", THEIRS | {"lib/__init__.py": "open('imported', 'w')\n"})
    before = sorted(shop.prefix.rglob("*"))
    result = repair_offline(shop, how)
    assert (result.returncode, "private package" in result.stderr) == (1, True), result.stderr
    assert (sorted(shop.prefix.rglob("*")), (shop.project / "imported").exists()) == (before, False)
    assert "to go back" not in result.stderr
    shop.publish("lib", "1.0", OURS)
    assert (repair_offline(shop, how).returncode, shop.works("from lib.core import ours")) == (0, True)


@pytest.mark.parametrize(("author", "version"), [("Us", "2.0"), ("Them", "1.0")])
def test_package_that_the_installer_moves_unasked_is_compared_too(shop, author, version):
    shop.install("lib", headers="Author: Us\n")
    shop.install("app", files={"app.py": "import extra\n"}, requires=["extra"])
    shop.publish("extra", "1.0", requires=["lib>=2"])
    shop.publish("lib", "2.0", headers=f"Author: {author}\n")
    result = repair_offline(shop, "apply")
    assert shop.versions()["lib"] == version, result.stderr


@pytest.mark.parametrize(("name", "cautioned"), [("lib", True), ("torch", False)])
def test_pasted_command_says_that_it_cannot_check_the_source(name, cautioned):
    result = fix(environment(dist(name, "2.1.2")), Reinstall(name))
    assert (len(result.commands), "private package" in result.note) == (1, cautioned)


def test_script_masks_what_the_installer_prints(shop):
    token = "Zq8vT3mK9xW2pL7nR4sB6yD1"
    shop.install("lib", files=OURS)
    (shop.site / "lib/core.py").unlink()
    script = shop.plan("--offline")["script"]
    assert "uv pip install" in script
    (shop.tools / "uv").unlink()
    write(shop.tools / "uv", f"#!/bin/sh\necho Looking in indexes: http://127.0.0.1/{token}/simple/\n")
    (shop.tools / "uv").chmod(0o755)
    result = shop.source(script)
    assert ("Looking in indexes" in result.stderr, token in result.stdout + result.stderr) == (True, False)


def test_credential_is_read_when_the_fix_runs(shop):
    secret, served = "k9Zq81xLm3", shop.root / "served"
    served.mkdir()
    wheel = build_wheel(served, "lib", "1.0", OURS)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if secret in self.path else self.send_error(403)

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{wheel.name}?token={secret}"
        shop.install("app", files={"app.py": "import lib\n"}, requires=[f"lib @ {url}"])
        result = shop.envscan("fix", "--apply", "--yes", "--json")
        server.shutdown()
    assert (result.returncode, shop.works("from lib.core import ours")) == (0, True), result.stderr
    assert secret not in result.stdout + result.stderr


def test_links_into_a_cleaned_cache_are_missing_files(shop):
    shop.variables["UV_CACHE_DIR"] = str(shop.root / "uv-cache")
    shop.publish("lib", "1.0", OURS)
    shop.force("--link-mode", "symlink", "lib")
    assert shop.problems() == {}
    shop.must(UV, "cache", "clean")
    assert shop.problems()["files-missing"].severity == "error"
    shop.mend("from lib.core import ours")


def test_unknown_step_is_not_passed_over():
    with pytest.raises(TypeError, match="no step"):
        advise(environment(), [Fault("some-check", "error", "It fails", steps=(object(),))])
