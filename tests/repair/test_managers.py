"""conda, Poetry and pixi, for real. These need the network, and the tool on PATH."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.repair.workshop import UV, commands
from tests.support.envs import write

pytestmark = pytest.mark.real

# jinja2 2.11 imports markupsafe.soft_unicode, which 2.1 dropped.
CODE = "import jinja2"


def connect(shop, tool):
    """Give the workshop the caller's own index settings and caches."""
    path = shutil.which(tool)
    if path is None:
        pytest.skip(f"{tool} is not installed")
    (shop.tools / tool).symlink_to(path)
    kept = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    shop.variables = kept | {"PATH": f"{shop.tools}:/usr/bin:/bin", "PYTHONNOUSERSITE": "1"}


def activate(shop, prefix):
    shop.prefix, shop.python = prefix, prefix / "bin/python"
    shop.variables["PATH"] = f"{prefix / 'bin'}:{shop.variables['PATH']}"


def conda_environment(shop, *packages):
    connect(shop, "micromamba")
    prefix = shop.root / "conda"
    shop.must(
        "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.9", "pip", *packages
    )
    activate(shop, prefix)


@pytest.mark.slow
def test_condas_package_is_restored_after_pip_overwrote_it(shop):
    conda_environment(shop, "jinja2=2.11.3", "markupsafe=2.0.1")
    shop.force("markupsafe==2.1.5")
    plan = shop.mend(CODE)
    assert commands(plan)[-1].startswith("micromamba install")
    assert shop.problems() == {}


@pytest.mark.slow
def test_condas_package_is_moved_by_conda_and_apply_shows_its_dry_run(shop):
    conda_environment(shop, "markupsafe=2.1")
    shop.force("jinja2==2.11.3")
    write(shop.project / "environment.yml", "dependencies:\n  - markupsafe\n")
    result = shop.envscan("fix", "--apply", "--yes", timeout=600)
    assert (
        ": - markupsafe" in result.stdout + result.stderr and "under pip" not in result.stdout + result.stderr
    )
    assert (result.returncode, "Its dry run says" in result.stderr) == (0, True), result.stderr
    assert len(list(shop.prefix.glob("conda-meta/markupsafe-2.0.*.json"))) == 1


@pytest.mark.slow
def test_wheel_takes_the_place_of_what_condas_channels_lack(shop):
    conda_environment(shop, "six=1.16")
    shop.publish("six", "1.999", {"six.py": "brand_new = 1\n"})
    shop.publish("app", "1.0", "from six import brand_new\n", ["six>=1.999"])
    shop.variables["PIP_FIND_LINKS"] = str(shop.wheels)
    shop.force("--find-links", shop.wheels, "--no-index", "app")
    write(shop.project / "environment.yml", "dependencies:\n  - six\n")
    assert shop.mend("import app")["pins"][0]["line"].endswith("# under pip:")
    assert not list(shop.prefix.glob("conda-meta/six-*"))


@pytest.mark.slow
def test_edit_that_reached_condas_cache_is_not_linked_back(shop):
    connect(shop, "micromamba")
    shop.variables["MAMBA_ROOT_PREFIX"] = str(shop.root / "mamba")  # a cache that may be damaged
    prefix = shop.root / "conda"
    shop.must(
        "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.9", "markupsafe=2.0.1"
    )
    activate(shop, prefix)
    [edited] = prefix.glob("lib/python3.9/site-packages/markupsafe/__init__.py")
    edited.write_text(edited.read_text().replace('"2.0.1"', "unknown"))
    shop.mend("import markupsafe; assert markupsafe.__version__ == '2.0.1'", "--deep")


def poetry_project(shop, requirement):
    connect(shop, "poetry")
    python = "{}.{}".format(*sys.version_info)
    text = f'[project]\nname = "job"\nrequires-python = "=={python}.*"\ndependencies = ["{requirement}"]\n'
    write(shop.project / "pyproject.toml", text + "[tool.poetry]\npackage-mode = false\n")
    shop.must(UV, "venv", "--python", Path(sys.executable).resolve())
    shop.must("poetry", "install")
    activate(shop, shop.project / ".venv")


def pixi_project(shop, tables):
    connect(shop, "pixi")
    # Without these, pixi asks a service for the names.
    write(shop.project / "names.json", '{"markupsafe": "markupsafe", "pyjwt": "pyjwt"}')
    text = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
    text += 'conda-pypi-map = { conda-forge = "names.json" }\n'
    text += f'[dependencies]\npython = "3.9.*"\n{tables.get("dependencies", "")}'
    write(shop.project / "pixi.toml", f"{text}[pypi-dependencies]\n{tables.get('pypi-dependencies', '')}")
    shop.must("pixi", "install")
    activate(shop, shop.project / ".pixi/envs/default")


def test_poetry_keeps_the_repair(shop):
    poetry_project(shop, "jinja2==2.11.3")
    shop.mend(CODE)
    shop.must("poetry", "install")
    assert shop.works(CODE)


@pytest.mark.parametrize("by_conda", ['markupsafe = "2.1.*"\n', ""])
def test_pixi_keeps_the_repair(shop, by_conda):
    pixi_project(shop, {"dependencies": by_conda, "pypi-dependencies": 'jinja2 = "==2.11.3"\n'})
    shop.mend(CODE)
    shop.must("pixi", "reinstall")
    assert shop.works(CODE)


# No table knows that PyJWT 2 returns text, and only running the job shows it.
JOB = "import jwt\njwt.encode({}, 'key').decode()\n"


def searched_and_applied(shop, *command):
    write(shop.project / "job.py", JOB)
    assert not shop.works(JOB)
    result = shop.envscan("fix", "--apply", "--yes", "--", *command, "job.py", timeout=600)
    assert result.returncode == 0 and "passes" in result.stderr, result.stderr
    assert shop.works(JOB)


def test_a_search_in_a_poetry_project_ends_in_its_manifest(shop):
    poetry_project(shop, "pyjwt")
    searched_and_applied(shop, "poetry", "run", "python")
    shop.must("poetry", "update")
    assert shop.works(JOB)


@pytest.mark.parametrize("table", ["dependencies", "pypi-dependencies"])
def test_a_search_in_a_pixi_project_ends_in_its_manifest(shop, table):
    pixi_project(shop, {table: 'pyjwt = "*"\n'})
    searched_and_applied(shop, "pixi", "run", "python")
    shop.must("pixi", "update")
    shop.must("pixi", "install")
    assert shop.works(JOB)
