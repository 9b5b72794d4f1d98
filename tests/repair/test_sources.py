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


def test_another_version_of_a_local_wheel_comes_from_its_folder(shop):
    shop.publish("lib", "2.0", "new = 'theirs'\n")
    shop.publish("app", "1.0", "from lib import new\n", ["lib>=2"])
    shop.force("app", build_wheel(shop.root, "lib", "1.0"))
    assert shop.plan()["steps"] == []
    build_wheel(shop.root, "lib", "2.0", "new = 'ours'\n")
    shop.mend("import app; assert app.new == 'ours'")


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
def test_another_version_must_be_of_the_same_project(shop, author, steps):
    shop.install("lib", headers="Author: Us\n")
    shop.install("app", files={"app.py": "from lib import new\n"}, requires=["lib>=2"])
    shop.publish("lib", "2.0", "new = 1\n", headers=f"Author: {author}\n")
    assert len(shop.plan()["steps"]) == steps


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
