"""Editable installs that work through an import hook."""

import json
import shutil
import subprocess

import pytest
from uv import find_uv_bin

from tests.support.envs import problems, write
from tests.support.sweeps import sweep

MESON = """
project('proj')
import('python').find_installation().install_sources(
    'src/mine/__init__.py', 'src/mine/core.py', subdir: 'mine')
"""
BACKENDS = {
    "hatchling.build": (
        "hatchling editables",
        '[tool.hatch.build.targets.wheel]\npackages = ["src/mine"]\ndev-mode-exact = true',
    ),
    "mesonpy": ("meson-python ninja", ""),
    "pdm.backend": ("pdm-backend editables", '[tool.pdm.build]\neditable-backend = "editables"'),
    "scikit_build_core.build": (
        "scikit-build-core",
        '[tool.scikit-build]\nwheel.cmake = false\nwheel.packages = ["src/mine"]',
    ),
    "setuptools.build_meta": (
        "setuptools",
        '[tool.setuptools]\npackages = ["mine", "other"]\npackage-dir = {mine = "src/mine", other = "x"}',
    ),
}


def agrees_as_the_project_changes(env, checkout):
    write(env.project / "job.py", "import mine.core")
    for code, expected in (
        ("", []),
        ("import absent", ["module-missing"]),
        (None, ["editable-install-dead"]),
    ):
        if code is None:
            shutil.rmtree(checkout)
        else:
            write(checkout / "src/mine/core.py", code)
        assert list(problems(env.scan(scripts=[env.project / "job.py"]))) == expected
        yield bool(expected)


@pytest.mark.real
@pytest.mark.parametrize("backend", sweep(list(BACKENDS)[:2], slow=list(BACKENDS)[2:]))
def test_real_backends(env, backend):
    tools, settings = BACKENDS[backend]
    checkout = env.root / "checkout"
    head = f'[build-system]\nrequires = []\nbuild-backend = "{backend}"\n'
    head += '[project]\nname = "proj"\nversion = "1"\n'
    files = {"pyproject.toml": head + settings, "meson.build": MESON, "x/__init__.py": ""}
    for name, text in (
        files | {"src/mine/__init__.py": "from . import core", "src/mine/core.py": ""}
    ).items():
        write(checkout / name, text)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", env.python]
    subprocess.run([*install, *tools.split()], check=True)
    env.run(*install, "--no-index", "--no-build-isolation", "-e", checkout).check_returncode()
    for fails in agrees_as_the_project_changes(env, checkout):
        assert bool(env.run(env.python, "-B", "job.py").returncode) == fails


@pytest.fixture
def meson(env):
    """The call that meson-python writes, around a hook that must never be asked for the project."""
    checkout = env.root / "checkout"
    sources = [checkout / "src/mine" / name for name in ("__init__.py", "core.py")]
    plan = {str(path): {"destination": f"{{py_purelib}}/mine/{path.name}"} for path in sources}
    write(checkout / "build/meson-info/intro-install_plan.json", json.dumps({"python": plan}))
    write(sources[0], "from . import core")
    for path in (sources[1], checkout / "src/mine/unlisted.py", checkout / "ninja"):
        write(path, "")
    hook = f"""
        import sys
        class MesonpyMetaFinder:
            def __init__(self, name, modules, build, command, verbose):
                self._build_path = build
            def find_spec(self, name, *_):
                return self._rebuild() if name == "mine" else None
            def _rebuild(self):
                open({str(env.root / "rebuilt")!r}, "w")
        finder = MesonpyMetaFinder("proj", {{"mine"}}, "{checkout}/build", ["{checkout}/ninja"], False)
        sys.meta_path.insert(0, finder)
        """
    origin = json.dumps({"url": checkout.as_uri(), "dir_info": {"editable": True}})
    files = {"_proj_editable_loader.py": hook, "proj.pth": "import _proj_editable_loader"}
    env.install("proj", files=files | {"proj-1.0.dist-info/direct_url.json": origin})
    return checkout


def test_meson_hook_is_read(env, meson):
    assert list(agrees_as_the_project_changes(env, meson)) == [False, True, True]


def test_meson_supplies_only_what_it_would_install_and_no_trial_rebuilds(env, meson):
    env.install("app", files={"app.py": "import mine.unlisted"})
    assert "mine.unlisted" in problems(env.scan())["imported-name-missing"].summary
    assert not (env.root / "rebuilt").exists()


def test_meson_without_the_ninja_that_built_it(env, meson):
    (meson / "ninja").unlink()
    finding = problems(env.scan())["editable-install-dead"]
    assert "ninja, which is gone" in finding.summary
    assert not finding.fix.commands
