"""A proof is made again when anything that it read has changed, and only then."""

import pytest

from envscan.sources.proofs import pool
from envscan.system import inputs
from tests.support.envs import cut_bytecode, write, write_bytecode


@pytest.fixture
def proved(env, monkeypatch):
    """Scans, and gives the titles of the proofs that were really run."""
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    log, run = env.root / "log", pool.run

    def logged(tasks, setting):  # in a worker
        log.write_text(
            log.read_text() + "".join(f"{task.title}\n" for task in tasks if "trial" not in task.order)
        )
        return run(tasks, setting)

    def scan(**options):
        log.write_text("")
        scan.status = env.scan(**options).exit_code
        return sorted(log.read_text().splitlines())

    monkeypatch.setattr(pool, "run", logged)
    source = """
        import importlib.util, os
        here = os.path.dirname(__file__)
        assert open(os.path.join(here, "data.txt")).read() == "good"
        assert not os.path.exists(os.path.join(here, "poison.txt"))
        assert not os.environ.get("APP_MODE")
        assert not importlib.util.find_spec("rival")
        assert not importlib.util.find_spec("app.plugin")
        from app import core
        """
    env.install(
        "app", files={"app/__init__.py": source, "app/core.py": "x = 1 / 1\n", "app/data.txt": "good"}
    )
    env.install("other")
    (env.home / ".cache").mkdir()
    assert scan() == ["import app", "import other"]
    return scan


CHANGES = {
    "a source, in place": lambda env: (env.site / "app/core.py").write_text("x = 1 / 0\n"),
    "a data file": lambda env: (env.site / "app/data.txt").write_text("evil"),
    "a file that was looked for": lambda env: write(env.site / "app/poison.txt", ""),
    "a variable": lambda env: env.variables.update(APP_MODE="1"),
    "a module that was looked for": lambda env: write(env.site / "rival.py", ""),
    "the same in the working folder": lambda env: write(env.project / "rival.py", ""),
    "a submodule that was looked for": lambda env: write(env.site / "app/plugin.py", ""),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_proves_again_what_read_it(env, proved, change):
    CHANGES[change](env)
    assert proved() == ["import app"]
    assert proved.status == 1
    assert (proved(), proved.status) == ([], 1)


def test_what_no_proof_read_changes_nothing(env, proved):
    env.variables["UNRELATED"] = "1"
    write(env.project / "train.log", "")
    assert proved() == []
    env.install("third")
    assert proved() == ["import third"]


@pytest.mark.parametrize(
    ("code", "again"),
    [
        ("dict(os.environ)", []),
        ("[*os.environ.items()]", []),
        ("dict(os.environ), os.getenv('RANK')", ["import app"]),
    ],
)
def test_going_through_all_variables_binds_a_proof_to_none_of_a_schedulers(env, proved, code, again):
    env.install("app", files={"app/__init__.py": f"import os\n{code}\n"})
    env.variables["RANK"] = "0"
    proved()
    env.variables["RANK"] = "1"
    assert proved() == again


def test_the_loaders_variables_and_the_driver_count_for_all(env, proved, monkeypatch):
    env.variables["LD_LIBRARY_PATH"] = str(env.project)
    assert len(proved()) == 2
    write(env.project / "libstray.so.1", "")
    assert len(proved()) == 2
    monkeypatch.setattr("envscan.system.node.fingerprint", lambda: 1)
    assert len(proved()) == 2


def test_a_job_is_proved_again_when_one_of_its_files_changes(env, proved):
    script = env.project / "job.py"
    write(script, "import local\n")
    write(env.project / "local.py", "import other\n")
    assert len(proved(scripts=[script])) == 1
    assert proved(scripts=[script]) == []
    write(env.project / "local.py", "import other\nother.gone()\n")
    assert (len(proved(scripts=[script])), proved.status) == (1, 1)


def test_a_crash_is_not_remembered(env, proved):
    env.install("crashes", files={"crashes.py": "import os\nos.abort()\n"})
    assert proved() == proved() == ["import crashes"]


@pytest.mark.parametrize("scope", [{}, {"require": ["app"]}])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_the_bytecode_that_a_job_writes_counts_only_where_it_is_cut_short(env, proved, scope, elsewhere):
    if elsewhere:
        env.variables["PYTHONPYCACHEPREFIX"] = str(env.root / "bytecode")
    proved(**scope)
    write_bytecode(env, "app")
    assert (proved(**scope), proved.status) == ([], 0)
    cut_bytecode(env, "core")
    assert proved(**scope)
    assert proved.status == 1
    assert "marshal data too short" in env.run(env.python, "-c", "import app").stderr


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def fit(rows):\n    if rows is None:\n        other.gone()\n", 0),
        ("open(__file__ + '.log', 'w')\nfit = len\n", 0),
        ("def fit(rows):\n    other.gone()\n", 1),
    ],
)
def test_new_bytecode_repeats_only_a_proof_that_it_may_have_failed(env, proved, source, status):
    env.install("app", files={"app/__init__.py": f"import other\n{source}"}, requires=["other"])
    write(script := env.project / "job.py", "import app\napp.fit(eval('[1]'))\n")
    assert (len(proved(scripts=[script])), proved.status) == (1, status)
    write_bytecode(env, "app")
    assert (len(proved(scripts=[script])), proved.status) == (status, status)
