"""envscan.toml and [tool.envscan]."""

import json
import subprocess
import sys

import pytest

from envscan.cli import config
from envscan.cli.config import Settings, SettingsError
from tests.schedulers.jobs import install_broken
from tests.support.envs import write

ALL = """\
# Réglages
require = ["torch", "dgl.nn"]
scripts = ["src/train.py"]
ignore = ["module-missing:trainer"]
gpus = 2
fail-on = "warning"
timeout = 30
strict = true
"""


def everything(folder):
    scripts = (str(folder / "src" / "train.py"),)
    return Settings(("torch", "dgl.nn"), scripts, ("module-missing:trainer",), 2, "warning", 30, True)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize(("name", "head"), [("envscan.toml", ""), ("pyproject.toml", "[tool.envscan]\n")])
def test_files_open_however_they_were_saved(tmp_path, name, head, encoding, line_end):
    write(tmp_path / name, (head + ALL).replace("\n", line_end).encode(encoding))
    assert config.discover(str(tmp_path)) == everything(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", "[tool]\nenvscan = {gpus = 2}"),
        ("pyproject.toml", "[tool]\nenvscan.gpus = 2"),
        ("pyproject.toml", "tool.envscan.gpus = 2"),
        ("pyproject.toml", "tool = {envscan = {gpus = 2}}"),
        ("pyproject.toml", "  [ \"tool\" . 'envscan' ]\ngpus = 2\n[tool.mypy]\nstrict = true"),
        ("envscan.toml", "[tool.envscan]\ngpus = 2"),
        ("envscan.toml", "[project]\nname = 'copied'\n[tool.envscan]\ngpus = 2"),
        ("pyproject.toml", "[tool.EnvScan]\ngpus = 2\n[tool.other]\nrates = [" + "0.5, " * 500 + "]"),
        ("Envscan.TOML", "gpus = 2"),
        ("envscan.toml.txt", "gpus = 2"),
        (".envscan.toml", "gpus = 2"),
        ("envscan.toml", "[envscan]\ngpus = 2"),
        ("pyproject.toml", "[envscan]\ngpus = 2"),
    ],
)
def test_every_way_to_write_the_table(tmp_path, name, text):
    write(tmp_path / name, text)
    assert config.discover(str(tmp_path)) == Settings(gpus=2)


def test_the_nearest_settings_inside_the_repository_count(tmp_path):
    inner = tmp_path / "repository" / "package"
    write(tmp_path / "envscan.toml", "gpus = 1")
    write(inner / "pyproject.toml", "[project]\nname = 'other'")
    assert config.discover(str(inner)).gpus == 1
    (inner.parent / ".git").mkdir()
    assert config.discover(str(inner)) == Settings()
    write(inner.parent / "pyproject.toml", "[tool.envscan]\ngpus = 2\nstrict = true")
    assert config.discover(str(inner)).gpus == 2
    write(inner.parent / "envscan.toml", "gpus = 3")
    assert config.discover(str(inner)) == Settings(gpus=3)


def test_a_file_in_a_folder_that_everyone_shares_is_passed_over(tmp_path):
    write(tmp_path / "envscan.toml", 'fail-on = "never"')
    (tmp_path / "mine").mkdir()
    tmp_path.chmod(0o1777)
    assert config.discover(str(tmp_path / "mine")) == Settings()


@pytest.mark.parametrize(
    ("text", "named", "hint"),
    [
        ("ignroe = []", "'ignroe'", "did you mean ignore?"),
        ('python = "./evil"', "'python'", "--python"),
        ('require = "torch"', "require must be a list", ""),
        ('require = ["scikit-learn"]', "'scikit-learn'", "sklearn"),
        ('ignore = ["module-mising"]', "'module-mising'", "module-missing"),
        ("gpus = true", "gpus must be a whole number, not true", ""),
        ("gpus = -1", "cannot be -1", ""),
        ("timeout = nan", "timeout must be", ""),
        ('fail-on = ["error"]', "fail-on must be", ""),
        ('fail-on = "error"\nfail_on = "never"', "repeats", ""),
        ('strict = "yes"', "strict must be true or false", ""),
        ("gpus =\xa02", "line 2", r"gpus =\xa02"),
        ("gpus = " + "[" * 5000, "not valid TOML", ""),
        (".".join(["a", " 'b'", '"c.d" '] * 7000) + "=1", "more than 32 parts", ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, named, hint):
    write(tmp_path / "pyproject.toml", f"[tool.envscan]\n{text}\n")
    with pytest.raises(SettingsError) as raised:
        config.discover(str(tmp_path))

    assert str(raised.value).startswith(str(tmp_path / "pyproject.toml"))
    assert named in str(raised.value)
    assert hint in raised.value.hint


@pytest.mark.parametrize(
    "content",
    [
        b"[project\n",
        b"\xff\xfe\x00",
        b"[tool]\n# envscan\noops",
        b"[project]\ndependencies = ['envscan']\noops",
    ],
)
def test_a_broken_pyproject_with_nothing_for_envscan_is_not_its_business(tmp_path, content):
    write(tmp_path / "pyproject.toml", content)
    assert config.discover(str(tmp_path)) == Settings()


@pytest.mark.parametrize("comment", ["#" * 70, "# " + "═╗🚀" * 30, "# 训练的设置", "# " + "-=*~" * 200])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_ornaments_do_not_hide_the_encoding(tmp_path, comment, encoding):
    write(tmp_path / "envscan.toml", f'{comment}\nscripts = ["é.py"]\n'.encode(encoding))
    assert config.discover(str(tmp_path)).scripts == (str(tmp_path / "é.py"),)


def test_settings_that_cannot_be_read_are_not_passed_over(tmp_path):
    (tmp_path / "pyproject.toml").symlink_to("unmounted")
    with pytest.raises(SettingsError, match="is not a file"):
        config.discover(str(tmp_path))


def test_no_parser_is_imported_for_nothing(tmp_path):
    write(tmp_path / "pyproject.toml", "[project]\ndependencies = ['torch']\n[tool.ruff]\n")
    code = "import sys, envscan.cli.config as c; c.discover(sys.argv[1])\n"
    code += "print({'tomllib', 'tomli', 'charset_normalizer'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"


def test_options_win_and_waivers_add_up(env):
    write(env.project / "envscan.toml", ALL)
    write(env.project / "src" / "train.py", "")

    job = env.document()["snapshot"]["job"]
    assert (job["require"], job["gpus"], job["fail_on"]) == (["torch", "dgl.nn"], 2, "warning")

    options = ("--require=os", "--gpus=0", "--fail-on=error", "--ignore=gpus-hidden")
    job = env.document(*options)["snapshot"]["job"]
    assert (job["require"], job["scripts"], job["gpus"], job["fail_on"]) == (["os"], [], 0, "error")
    assert job["ignore"] == ["module-missing:trainer", "gpus-hidden"]


@pytest.mark.slow
def test_scan_fix_and_run_obey_the_same_file(env):
    install_broken(env, "trainer")
    write(env.project / "pyproject.toml", '[tool.envscan]\nrequire = ["os"]')
    write(env.project / "job.toml", 'require = ["trainer"]')

    def outcomes(*options):
        plan = json.loads(env.envscan("fix", "--offline", "--json", *options).stdout)
        gates = env.envscan(*options), env.envscan("run", *options, "true")
        return *(done.returncode for done in gates), "helper" in json.dumps(plan)

    assert outcomes() == (0, 0, False)
    assert outcomes("--config", "job.toml") == (1, 1, True)
    assert env.envscan("--no-config").returncode == 1
    assert "nothing.toml is not a file" in env.envscan("--config", "nothing.toml").stderr


def test_node_only_reads_no_settings(env):
    write(env.project / "envscan.toml", "gpus = 64\noops = 1")
    done = env.envscan()

    assert (done.returncode, done.stdout) == (2, "")
    assert "envscan.toml: there is no setting called 'oops'" in done.stderr
    assert env.document("--node-only")["snapshot"]["job"]["gpus"] == 0


def test_the_files_scripts_stand_in_only_for_a_program_that_cannot_be_read(env):
    install_broken(env, "trainer")
    write(env.project / "envscan.toml", 'scripts = ["tools/train.py"]')
    write(env.project / "tools" / "train.py", "import trainer")
    write(env.project / "prepare.py", "print('ran')")

    assert env.envscan("run", "python", "-m", "prepare").stdout == "ran\n"
    assert env.envscan("run", "sh", "-c", "true").returncode == 1
