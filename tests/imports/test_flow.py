"""Guards, dead code and edits of sys.path in the user's files: the verdict against really running each."""

import json

import pytest

from tests.support.envs import Env, problems, write


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    env = Env(tmp_path_factory.mktemp("flow"))
    env.install("good", files={"good/__init__.py": "name = 1", "good/extra.py": "import absent"})
    env.install("bad", files={"bad/__init__.py": "from good import gone"})
    env.install(
        "wraps", files={"wraps.py": "try:\n    import lost\nexcept ImportError:\n    raise RuntimeError"}
    )
    env.install("pinned", files={"pinned.py": "raise ValueError('good is too old')"}, requires=["good>9"])
    env.install("crashes", files={"crashes.py": "import os\nos._exit(9)"}, requires=["good>9"])
    for name, text in {
        "helper.py": "import bad",
        "tools.py": "def plot():\n    import bad\ndef fine(): ...\nif __name__ == '__main__':\n    plot()",
        "vendor/vend.py": "import good",
        "vendor/rotten.py": "import absent",
        "vendor/bad.py": "",
        "_init_paths.py": "import sys\ndef add(p):\n    if p not in sys.path:\n"
        "        sys.path.insert(0, p)\nadd('vendor')",
    }.items():
        write(env.project / name, text)
    return env


def verdict(env, code, **options):
    write(env.project / "job.py", code)
    real = env.run(env.python, "-B", "job.py")
    report = env.scan(scripts=[env.project / "job.py"], **options)
    assert report.exit_code == bool(real.returncode), (real.stderr, report.findings, report.unchecked)
    return "dies" if real.returncode else "warned" if problems(report) else "runs"


def guarded(statement, caught="ImportError", handler="pass", then=""):
    return f"try:\n    {statement}\nexcept {caught}:\n    {handler}\n{then}"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (guarded("import bad"), "warned"),
        (guarded("import helper"), "warned"),
        (guarded("import good.extra", then="import good"), "warned"),
        (guarded("import pinned", "(OSError, ValueError)"), "warned"),
        (guarded("import wraps", "Exception"), "warned"),
        (guarded("import bad", handler="bad = None", then="if bad:\n    bad.use()"), "warned"),
        (guarded("import bad", handler="import good as bad", then="bad.name"), "warned"),
        ("def f():\n    import bad\n" + guarded("f()"), "warned"),
        ("import contextlib\nwith contextlib.suppress(ImportError):\n    import bad", "warned"),
        (guarded("import good", handler="import bad"), "runs"),
        (guarded("good.gone", "AttributeError").replace("try", "import good\ntry"), "runs"),
        (guarded("import bad", "ModuleNotFoundError"), "dies"),
        (guarded("from good import gone", "ModuleNotFoundError"), "dies"),
        (guarded("import pinned"), "dies"),
        (guarded("import wraps"), "dies"),
        (guarded("import crashes", "BaseException"), "dies"),
        (guarded("import bad", handler="raise", then="except Exception:\n    pass"), "dies"),
        (guarded("import bad", handler="import absent"), "dies"),
        (guarded("import bad", handler="bad = None", then="bad.use()"), "dies"),
        (guarded("import bad", then="import bad"), "dies"),
        (guarded("import absent", handler="import bad"), "dies"),
        (guarded("import good.extra", then="import absent"), "dies"),
        ("def f():\n    import bad\ndef g():\n    f()", "runs"),
        ("class Unused:\n    def f(self):\n        import bad", "runs"),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import bad", "runs"),
        ("DEBUG = False\nif DEBUG:\n    import bad", "runs"),
        ("import sys\nsys.exit()\nimport bad", "runs"),
        ("from tools import fine\nfine()", "runs"),
        ("def f(skip):\n    if skip:\n        return\n    import absent\nf(True)", "runs"),
        ("def f():\n    import absent\n    yield\nf()", "runs"),
        ("from tools import plot\nplot()", "dies"),
        ("from . import tools", "dies"),
        (guarded("from . import tools", handler="import tools"), "runs"),
        ("import functools\n@functools.cache\ndef f():\n    import absent\nf()", "dies"),
        ("@(lambda f: f())\ndef f():\n    import bad", "dies"),
        ("def f():\n    import bad\nglobals()['F'.lower()]()", "dies"),
        ("def f():\n    import bad\nlist(map(lambda g: g(), [f]))", "dies"),
        ("def f():\n    import absent\ndef main():\n    f()\nif __name__ == '__main__':\n    main()", "dies"),
        ("import importlib\nimportlib.import_module('absent')", "dies"),
    ],
)
def test_guards_and_dead_code(env, code, expected):
    assert verdict(env, code) == expected


def test_without_trials_the_predicted_exception_decides(env):
    assert verdict(env, guarded("import bad"), confirm=False) == "warned"
    assert verdict(env, guarded("import bad", "ModuleNotFoundError"), confirm=False) == "dies"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("sys.path.insert(0, 'vendor')\nimport vend, bad", "runs"),
        (
            "sys.path.append(os.path.join(os.path.dirname(os.path.abspath(__file__)), 'vendor'))\n"
            "import vend",
            "runs",
        ),
        (
            "ROOT = Path(__file__).resolve().parents[0]\nsys.path += [str(ROOT / 'vendor')]\nimport vend",
            "runs",
        ),
        ("for p in ('x', 'vendor'):\n    sys.path.insert(1, f'{os.getcwd()}/{p}')\nimport vend", "runs"),
        ("import _init_paths\nimport vend", "runs"),
        ("sys.path.append('VENDOR'.lower())\nimport vend", "warned"),
        ("sys.path.append('vendor')\nimport bad", "dies"),
        ("sys.path.append('vendor')\nimport rotten", "dies"),
        ("sys.path.append('vendr')\nimport vend", "dies"),
        ("import vend\nsys.path.append('vendor')", "dies"),
    ],
)
def test_edits_of_the_path(env, code, expected):
    assert verdict(env, f"import os, sys\nfrom pathlib import Path\n{code}") == expected


def test_notebook_adds_a_folder_relative_to_its_own(env):
    cell = {"cell_type": "code", "source": "import sys\nsys.path.append('../vendor')\nimport vend"}
    write(env.project / "notes/job.ipynb", json.dumps({"cells": [cell]}))
    assert problems(env.scan(scripts=[env.project / "notes/job.ipynb"])) == {}
