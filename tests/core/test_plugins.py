"""A site's or a library's own checks and data, from a real wheel installed beside envscan."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.envs import Env

# The files are those of the manual, so that its example is known to work.
MANUAL = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (acme_envscan/\S+)\n(.*?)```", MANUAL, re.DOTALL))


def with_plugin(folder, files):
    """An environment of envscan's that holds the plug-in."""
    tool = Env(folder)
    (tool.site / "envscan.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    info, wheel = "acme_envscan-1.dist-info", folder / "acme_envscan-1-py3-none-any.whl"
    files = files | {
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: acme-envscan\nVersion: 1\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[envscan.plugins]\nacme = acme_envscan\n",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD")))
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-cache", "--python", tool.python, wheel]
    subprocess.run(install, check=True, capture_output=True)
    return tool


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    return with_plugin(tmp_path_factory.mktemp("tool"), FILES)


def envscan(tool, env, *arguments):
    main = "import sys; from envscan.__main__ import main; sys.exit(main())"
    return env.run(tool.python, "-c", main, *arguments)


def found(tool, env, *arguments):
    document = json.loads(envscan(tool, env, "--json", *arguments).stdout)
    return {each["id"]: each for each in document["findings"] if each["id"].startswith("acme")}


def test_a_sites_check_is_run_described_and_waived_like_any_other(tool, env):
    env.variables["LOADEDMODULES"] = "gcc/12:cuda/12.4"
    assert found(tool, env) == {}

    env.variables["LOADEDMODULES"] = "gcc/12:cuda/11.2"
    assert found(tool, env)["acme-module-retired"]["fix"]["note"] == "Load cuda/12.4 instead."
    assert envscan(tool, env).returncode == 1
    assert envscan(tool, env, "--ignore", "acme-module-retired").returncode == 0
    assert "retired" in envscan(tool, env, "checks", "acme-module-retired").stdout


def test_a_librarys_table_is_data_alone(tool, env):
    env.install("acme-kernels", "1.4")
    old = env.install("numpy", "1.26.4")
    assert found(tool, env) == {}

    shutil.rmtree(old)
    env.install("numpy", "2.1.0")
    assert "numpy<2" in found(tool, env, "--no-confirm")["acme-kernels-numpy-2"]["fix"]["commands"][-1]


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("__init__.py", "import gone", "the plug-in acme"),
        ("__init__.py", "CHECKS = [len]", "declare"),
        ("checks/acme.toml", "[retired", "acme.toml"),
    ],
)
def test_a_broken_plugin_is_named_and_leaves_the_scan_incomplete(env, tmp_path, name, text, named):
    done = envscan(with_plugin(tmp_path / "tool", FILES | {f"acme_envscan/{name}": text}), env)

    assert (done.returncode, done.stderr) == (2, "")
    assert named in done.stdout


def test_a_plugin_on_the_jobs_path_is_not_run(tool, env):
    env.variables |= {"LOADEDMODULES": "cuda/11.2", "PYTHONPATH": str(tool.site)}

    assert "acme-module-retired" not in env.run(sys.executable, "-m", "envscan", "checks").stdout
