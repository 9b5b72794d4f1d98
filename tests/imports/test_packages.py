"""Installed packages that import what is not there, in real environments."""

import importlib.machinery
import json
import sys

import pytest

from envscan.engine.examine import examine
from envscan.model.request import Request
from tests.support.envs import problems, write

SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]


def pair(env, app, library):
    env.install("app", files={"app/__init__.py": app}, requires=["lib"])
    env.install("lib", "2.0", {f"lib/{name}": text for name, text in library.items()})


def really_imports(env, module):
    return env.run(env.python, "-B", "-c", f"import {module}").returncode == 0


def facts(env):
    request = Request(env.variables, str(env.project), str(env.python), cache=False)
    return examine(request._replace(confirm=False)).snapshot.imports


@pytest.mark.parametrize(
    ("app", "library"),
    [
        ("from lib import gone", {"__init__.py": "# gone\nclass K:\n    def gone(self): ...\n_gone = 1"}),
        ("import lib.gone", {"__init__.py": ""}),
        ("import lib.gone", {"__init__.py": "import sys\nsys.modules[f'{__name__}.ops'] = sys"}),
        ("from lib import gone", {"__init__.py": "from .inner import *", "inner.py": "kept = 1"}),
        ("try:\n    from lib import gone\nexcept ImportError:\n    raise", {"__init__.py": ""}),
        ("import sys\nif sys.version_info >= (3,):\n    from lib import gone", {"__init__.py": ""}),
    ],
)
def test_dropped_name_blames_both_without_running_anything(env, app, library):
    pair(env, app, library)
    assert not really_imports(env, "app")
    [finding] = problems(env.scan(confirm=False)).values()
    assert (finding.id, finding.severity, finding.packages) == (
        "imported-name-missing",
        "error",
        ("app", "lib"),
    )
    assert "lib.gone" in finding.summary


def test_ways_to_have_a_name_or_to_do_without_raise_no_suspect(env):
    library = {
        "__init__.py": "",
        "branch.py": "if True:\n    a, b = 1, 2",
        "late.py": "def set_up():\n    global a\n    a = 1\nset_up()",
        "made.py": "globals()['a' + 'b'] = 1",
        "shim.py": "def __getattr__(name):\n    return {'old': 1}[name] if name == 'old' else None",
        "alias.py": "import sys, json\nsys.modules[__name__ + '.' + 'js' 'on'] = json",
        "kin/__init__.py": "import sys\nfor n in 'xy':\n    sys.modules[f'{__name__}.{n}z'] = sys",
        "shell/__init__.py": "from . import _hook",
        "shell/_hook.py": "import sys\nsys.meta_path\nvars(sys.modules['lib.shell']).update(made=1)",
        "star.py": "from os.path import *",
        "vendoring/__init__.py": "import sys\nsys.path.append(__path__[0] + '/_vendor')\nimport bundled",
        "vendoring/_vendor/bundled.py": "",
    }
    app = '''
        """
        import documented
        """
        import sys, typing
        from lib.branch import b
        from lib.late import a
        from lib.made import ab
        from lib.shim import old
        from lib.star import join
        from lib.shell import made
        import lib.kin.xz, lib.alias.json, lib.vendoring, os.path
        try:
            import absent
        except ImportError:
            absent = None
        if typing.TYPE_CHECKING:
            import absent
        if sys.platform == "no such":
            import absent
        def later():
            import absent
        '''
    pair(env, app, library)
    assert really_imports(env, "app")
    assert facts(env).broken == ()


def test_violated_pin_puts_the_provider_first(env):
    env.install("app", files={"app/__init__.py": "from lib import new"}, requires=["lib>=2"])
    env.install("lib")
    [finding] = problems(env.scan()).values()
    assert finding.packages == ("lib", "app")
    assert any("cannot import name 'new'" in line for line in finding.evidence)


@pytest.mark.parametrize(
    "files",
    [
        {"app/__init__.py": "HAS_LIB = True\nif HAS_LIB:\n    import lib.gone"},
        {"app/__init__.py": "try:\n    import absent\nexcept ImportError:\n    import lib.gone"},
        {
            "app/__init__.py": "import importlib, os\nfor f in os.listdir(__path__[0]):\n"
            "    if f.endswith('_plugin.py'):\n        importlib.import_module('app.' + f[:-3])",
            "app/a_plugin.py": "import lib.gone",
        },
    ],
)
def test_import_that_is_only_likely_needs_a_trial_to_be_an_error(env, files):
    env.install("app", files=files)
    env.install("lib")
    assert problems(env.scan(confirm=False)) == {}
    assert problems(env.scan())["imported-name-missing"].severity == "error"


def test_failing_fallback_blames_the_first_choice(env):
    env.install(
        "app", files={"app/__init__.py": "try:\n    import yaml\nexcept ImportError:\n    import old"}
    )
    assert problems(env.scan())["module-missing"].packages == ("pyyaml", "app")


def test_likely_import_that_does_not_happen_is_dropped(env):
    pair(env, "def is_lib_available(): ...\nif is_lib_available():\n    import lib.gone", {"__init__.py": ""})
    assert "imported-name-missing" not in [finding.id for finding in env.scan().findings]


def test_lazy_package_is_followed_for_the_name_that_is_asked(env):
    lazy = """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from .bad import Bad
            from .good import Good
        def __getattr__(name):
            if name not in ("Bad", "Good"):
                raise AttributeError(name)
            return getattr(__import__("lib." + name.lower(), fromlist=[name]), name)
        """
    library = {"__init__.py": lazy, "bad.py": "import absent", "good.py": "Good = 1"}
    pair(env, "from lib import Good", library)
    assert problems(env.scan()) == {}
    write(env.project / "job.py", "from lib import Bad")
    finding = problems(env.scan(scripts=[env.project / "job.py"]))["module-missing"]
    assert (finding.severity, finding.packages) == ("error", ("absent", "lib"))


def test_undeclared_module_counts_only_where_something_comes_to_it(env):
    pair(env, "", {"__init__.py": "import yaml"})
    assert problems(env.scan()) == {}
    env.install("user", files={"user/__init__.py": "import lib"})
    finding = problems(env.scan())["module-missing"]
    assert finding.packages == ("pyyaml", "lib")
    assert "pyyaml" in finding.fix.commands[-1]


def test_unknown_module_name_is_never_offered_to_an_installer(env):
    env.install("app", files={"app/__init__.py": "import some_helper"})
    assert not problems(env.scan())["module-missing"].fix.commands


@pytest.mark.parametrize("code", ["import formatter", "from collections import Mapping"])
def test_what_the_standard_library_removed(env, code):
    env.install("app", files={"app/__init__.py": code})
    env.install("fine", files={"fine/__init__.py": "from collections.abc import Mapping"})
    assert problems(env.scan(confirm=False))["standard-module-missing"].packages == ("app",)


def test_removed_attribute_is_suspected_only_where_the_import_reads_it(env):
    env.install("fine", files={"fine/__init__.py": "import collections\ndef f():\n    collections.Mapping"})
    assert facts(env).broken == ()
    env.install("app", files={"app/__init__.py": "import collections\nclass A(collections.Mapping): ..."})
    assert problems(env.scan())["standard-module-missing"].packages == ("app",)


def test_extension_of_another_python_names_the_variable(env):
    other = env.root / "other"
    files = {"fast/__init__.py": "from . import _core", "fast/_core.cpython-39-x86_64-linux-gnu.so": b""}
    env.install("fast", "1.0", files, into=other)
    env.install("fast", "2.0")
    assert problems(env.scan()) == {}
    env.variables["PYTHONPATH"] = f"{other}:{env.root}"
    finding = problems(env.scan())["extension-for-another-python"]
    assert finding.packages == ("fast",)
    assert "from PYTHONPATH was built for Python 3.9" in finding.summary
    assert str(other) not in finding.fix.commands[0]


def test_deleted_module_is_its_own_packages_fault(env):
    pair(env, "import lib.part", {"__init__.py": "", "part.py": ""})
    (env.site / "lib/part.py").unlink()
    [broken] = facts(env).broken
    assert broken.recorded
    assert {finding.packages for finding in problems(env.scan()).values()} == {("lib",)}


def test_source_with_nul_bytes(env):
    env.install("app", files={"app/__init__.py": "from . import zeroed", "app/zeroed.py": b"\0" * 64})
    assert problems(env.scan(confirm=False))["source-unloadable"].packages == ("app",)


def test_editable_install_is_dead_once_its_folder_moves(env):
    checkout = env.root / "checkout"
    write(checkout / "mine/__init__.py", "")
    mapping = {"mine": str(checkout / "mine")}
    origin = json.dumps({"url": checkout.as_uri(), "dir_info": {"editable": True}})
    files = {
        "__editable___mine_1_0_finder.py": f"MAPPING: dict[str, str] = {mapping!r}",
        "mine-1.0.dist-info/direct_url.json": origin,
        "mine-1.0.dist-info/top_level.txt": "mine",
    }
    env.install("mine", files=files)
    env.install("app", files={"app/__init__.py": "import mine"})
    assert problems(env.scan(confirm=False)) == {}
    checkout.rename(env.root / "moved")
    [finding] = problems(env.scan(confirm=False)).values()
    assert (finding.id, finding.packages) == ("editable-install-dead", ("mine",))


def test_only_unconditional_imports_give_edges_and_extensions(env):
    app = "import lib\ntry:\n    import lib.optional, other\nexcept ImportError:\n    pass"
    pair(env, app, {"__init__.py": "from . import _c", f"_c{SUFFIX}": b"", f"optional{SUFFIX}": b""})
    env.install("other")
    imports = facts(env)
    assert imports.edges == {"app": ("lib",)}
    assert [(each.module, each.importer) for each in imports.extensions] == [("lib._c", "lib")]


def test_chain_deeper_than_the_recursion_limit(env):
    depth = sys.getrecursionlimit() + 200
    files = {f"app/m{at}.py": f"from . import m{at + 1}" for at in range(depth)}
    env.install(
        "app", files={**files, "app/__init__.py": "from . import m0", f"app/m{depth}.py": "import absent"}
    )
    [broken] = facts(env).broken
    assert (broken.module, len(broken.chain)) == ("absent", depth + 2)


@pytest.mark.parametrize(("exported", "status"), [("'kept'", 1), ("'kept', 'old'", 0)])
def test_a_name_that_a_star_import_does_not_pass_on(env, exported, status):
    library = {
        "lib/__init__.py": "from .core import *\n",
        "lib/__init__.pyi": "kept: int\n",
        "lib/core.py": f"__all__ = [{exported}]\nkept = 1\nold = 2\n",
    }
    env.install("lib", files=library)
    env.install("app", files={"app/__init__.py": "from lib import old\n"})
    assert env.scan().exit_code == status


@pytest.mark.parametrize(("hook", "severity"), [("_pynvml_redirector", "error"), ("_stranger", "info")])
def test_only_an_unknown_import_hook_makes_a_missing_module_a_guess(env, hook, severity):
    finder = "import sys\nclass Finder:\n    def find_spec(*_): ...\nsys.meta_path.append(Finder())\n"
    env.install("hooked", files={f"{hook}.py": finder, "hook.pth": f"import {hook}\n"})
    env.install("app", files={"app.py": "import absent\n"})
    [finding] = [each for each in env.scan(confirm=False).findings if each.id == "module-missing"]
    assert (finding.severity, finding.summary.startswith("Unconfirmed")) == (severity, severity == "info")


@pytest.mark.parametrize(("built", "found"), [(True, ["extension-for-another-python"]), (False, [])])
def test_a_folder_of_stubs_does_not_stand_in_for_another_pythons_extension(env, built, found):
    files = {"lib/__init__.py": "from lib._C import *\n", "lib/_C/__init__.pyi": ""}
    env.install("lib", files=files | ({"lib/_C.cpython-37m-x86_64-linux-gnu.so": ""} if built else {}))
    assert list(problems(env.scan(confirm=False))) == found


@pytest.mark.parametrize(("first", "blamed"), [("", True), ("raise OSError('no sound card')", False)])
def test_a_guess_is_confirmed_only_by_a_failure_that_shows_it(env, first, blamed):
    lazy = "def __getattr__(name):\n    raise AttributeError(name)\n"
    pair(env, "import app.start\nfrom lib import gone\n", {"__init__.py": lazy})
    write(env.site / "app/start.py", first)
    assert ("imported-name-missing" in problems(env.scan())) == blamed
