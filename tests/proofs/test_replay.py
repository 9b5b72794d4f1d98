"""A new script's proof imports from what the last one read, and comes to the same verdict as one that does not."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from envscan.agent.replay import LENT
from envscan.system import inputs
from tests.support import pythons
from tests.support.envs import Env, cut_bytecode, problems, write, write_bytecode

FILES = {
    "app/__init__.py": "import os\nfrom app.core import train\nhome = os.path.realpath(__file__)\n",
    "app/core.py": "def train(rate): pass\n",
    "app/extra/__init__.py": "def helper(): pass\n",
}
# Notes each file that the importer opens, in a failure that a report shows.
SPY = """
import sys
opened = []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
import app
raise RuntimeError("read app: %s" % any("core" in each for each in opened))
"""


@pytest.fixture
def scan(env, monkeypatch):
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)

    def scan(source, **options):
        scan.count = getattr(scan, "count", 0) + 1
        write(script := env.project / f"job{scan.count}.py", source)
        return env.scan(scripts=[script], **options)

    env.install("app", files=FILES)
    env.install("spy", files={"spy.py": SPY})
    (env.home / ".cache").mkdir()
    return scan


def evidence(report):
    return " ".join(line for each in report.findings for line in (each.summary, *each.evidence))


def test_a_second_script_reads_no_installed_module_again(scan):
    assert "read app: True" in evidence(scan("import spy\n"))
    assert "read app: False" in evidence(scan("import spy\nspy.opened\n"))
    assert "read app: True" in evidence(scan("import spy\nspy.app\n", cache=False))


def test_its_calls_are_still_put_to_the_real_objects(scan):
    assert scan("import app\napp.train(rate=1)\n").exit_code == 0
    assert list(problems(scan("import app\napp.train(rata=1)\n"))) == ["arguments-refused"]


CHANGES = {
    "in place": lambda site: (site / "app/core.py").write_text("def train(rata): pass\n"),
    "removed": lambda site: (site / "app/core.py").unlink(),
    "hidden by a package": lambda site: write(site / "app/core/__init__.py", "def train(): pass\n"),
    "to a crash": lambda site: (site / "app/core.py").write_text("import os; os.abort()\n"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_module_is_not_replayed(env, scan, change):
    assert scan("import app\napp.train(1)\n").exit_code == 0
    CHANGES[change](env.site)
    assert scan("import app\napp.train(rate=2)\n").exit_code == 1


READS = {
    "app/core.py": "import linecache\ntext = linecache.getline(site + '/app/core.py', 1)",
    "app-1.0.dist-info/entry_points.txt": (
        "import importlib.metadata, colorsys, pathlib\n"
        "app = importlib.metadata.PathDistribution(pathlib.Path(site, 'app-1.0.dist-info'))\n"
        "text = app.read_text('entry_points.txt')"
    ),
}
READER = """
import os, sys
site, opened = os.path.dirname(__file__), []
sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
{}
raise RuntimeError("%s; read: %s" % (text.strip(), any("/app" in each for each in opened)))
"""


@pytest.mark.parametrize("file", READS)
def test_a_text_that_an_import_reads_is_replayed_until_it_is_edited(env, scan, file):
    env.install("reader", files={"reader.py": READER.format(READS[file])})
    write(env.site / file, "# one\n")
    assert "# one; read: True" in evidence(scan("import reader\n"))
    assert "# one; read: False" in evidence(scan("import reader\nreader.a\n"))
    (env.site / file).write_text("# two\n")
    assert "# two" in evidence(scan("import reader\nreader.b\n"))


def test_a_package_opens_files_with_pythons_own_means(env, scan):
    source = "import io, pickle, tokenize\npickle.dumps([open, io.open])\ntokenize.open(__file__).fileno()\n"
    env.install("plain", files={"plain.py": source})
    assert [scan(job).exit_code for job in ("import plain\n", "import plain\nplain.io\n")] == [0, 0]


def test_nor_one_whose_bytecode_has_been_cut_short(env, scan):
    write_bytecode(env, "app")
    assert scan("import app\napp.train(1)\n").exit_code == 0
    cut_bytecode(env, "core")
    report = scan("import app\napp.train(rate=2)\n")
    assert (report.exit_code, "marshal data too short" in evidence(report)) == (1, True)
    assert f"damaged bytecode: {env.site}/app/__pycache__/core." in evidence(report)
    env.run("sh", "-c", "\n".join(report.findings[0].fix.commands))
    assert scan("import app\napp.train(rate=2)\n").exit_code == 0


@pytest.mark.parametrize("minor", [6, 11])
@pytest.mark.parametrize("is_own", [False, True])
def test_cut_bytecode_comes_and_goes_for_a_repeated_scan(tmp_path, monkeypatch, minor, is_own):
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    env = Env(tmp_path, pythons.python(minor) or pytest.skip(f"no Python 3.{minor}"))
    (env.home / ".cache").mkdir()
    for name, text in FILES.items():
        write((env.project if is_own else env.site) / name, text)
    write(script := env.project / "job.py", "import app\n")
    write_bytecode(env, "app")
    assert env.scan(scripts=[script]).exit_code == 0
    cut_bytecode(env, "core")
    [finding] = problems(env.scan(scripts=[script])).values()
    env.run("sh", "-c", "\n".join(finding.fix.commands))
    assert (finding.severity, env.scan(scripts=[script]).exit_code) == ("error", 0)


def test_nor_where_the_script_is_too_fresh_to_be_remembered(env, scan, monkeypatch):
    assert scan("import app\napp.train(1)\n").exit_code == 0
    CHANGES["in place"](env.site)
    stamp = inputs.Inputs.stamp
    monkeypatch.setattr(
        inputs.Inputs, "stamp", lambda self, path: None if "job2" in path else stamp(self, path)
    )
    assert scan("import app\napp.train(rate=2)\n").exit_code == 1


def test_a_crash_that_is_mended_is_not_replayed(env, scan):
    (env.site / "app/extra/__init__.py").write_text("import os\nif os.environ.get('MODE'): os.abort()\n")
    assert scan("import app.extra\n").exit_code == 0
    env.variables["MODE"] = "1"
    assert scan("import app.extra\napp.train(1)\n").exit_code == 1
    (env.site / "app/extra/__init__.py").write_text("")
    assert scan("import app.extra\napp.train(2)\n").exit_code == 0


@pytest.mark.skipif(os.name == "nt", reason="makes a link")
def test_a_module_that_is_a_link_still_leads_to_its_target(env, scan):
    source = "import os\nassert os.path.realpath(__file__).endswith('stored.py')\ndef run(): pass\n"
    env.install("linked", files={"linked.py": source})
    (env.site / "linked.py").rename(env.root / "stored.py")
    (env.site / "linked.py").symlink_to(env.root / "stored.py")
    assert [scan(f"import linked\n{rest}").exit_code for rest in ("", "linked.run()\n")] == [0, 0]


USES_ITS_OWN_FILES = """
import importlib.machinery, inspect, pathlib, shutil
from app import core
here = pathlib.Path(core.__file__)
shutil.copy2(str(here), "copy.py")
assert pathlib.Path("copy.py").stat().st_mtime == here.stat().st_mtime
assert inspect.getsource(core.train).startswith("def train")
assert importlib.machinery.SourceFileLoader("again", str(here)).get_code("again")
"""


@pytest.mark.parametrize("minor", [6, 8, 13])
def test_a_package_may_look_at_its_own_files_in_any_python(tmp_path, monkeypatch, minor):
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    env = Env(tmp_path, pythons.python(minor) or pytest.skip(f"no Python 3.{minor}"))
    env.install("app", files=FILES | {"app/looking.py": USES_ITS_OWN_FILES})
    (env.home / ".cache").mkdir()
    found = []
    for number, keyword in enumerate(("rate", "rata")):
        write(script := env.project / f"job{number}.py", f"import app.looking\napp.train({keyword}=1)\n")
        found.append(list(problems(env.scan(scripts=[script]))))
    assert found == [[], ["arguments-refused"]]


def test_code_that_holds_a_credential_is_not_kept(env, scan, monkeypatch):
    secret = "q7Zk2mXw9Lp4Rt8Vb3Nc"
    monkeypatch.setenv("APP_TOKEN", secret)
    env.install("app", files=FILES | {"app/core.py": f"def train(rate={secret!r}): pass\n"})
    assert scan("import app\n").exit_code == 0
    entries = list((env.home / ".cache").rglob("*.entry"))
    assert entries
    assert not any(secret.encode() in each.read_bytes() for each in entries)


LOADS = {
    "runpy": "import runpy\nrunpy.run_module('app.' + 'plug')\n",
    "a loader": "from importlib.machinery import SourceFileLoader as Loader\n"
    "exec(Loader('plug', __file__.replace('core.py', 'plug.py')).get_code('plug'))\n",
}


@pytest.mark.parametrize("way", LOADS)
def test_code_that_is_run_without_an_import_is_compared_too(env, scan, way):
    env.install("app", files=FILES | {"app/core.py": LOADS[way] + FILES["app/core.py"]})
    write(env.site / "app/plug.py", "")
    assert scan("import app.plug\n").exit_code == 0
    write(env.site / "app/plug.py", "1 / 0\n")
    assert scan("import app\napp.train(1)\n").exit_code == 1


def test_a_folder_that_becomes_a_package_is_not_replayed(env, scan):
    core = "__import__('app.' + 'plain')\n" + FILES["app/core.py"]
    env.install("app", files=FILES | {"app/core.py": core, "app/plain/part.py": ""})
    assert scan("import app.plain.part\n").exit_code == 0
    write(env.site / "app/plain/__init__.py", "1 / 0\n")
    assert scan("import app\napp.train(1)\n").exit_code == 1


@pytest.mark.parametrize(("name", "value"), [("PYTHONWARNINGS", "error"), ("PYTHONOPTIMIZE", "2")])
def test_code_is_compiled_again_where_that_may_end_otherwise(env, scan, name, value):
    core = "def train(rate):\n    'Matches \\d.'\ntrain.__doc__.upper()\n"
    env.install("app", files=FILES | {"app/core.py": core})
    assert scan("import app\n").exit_code == 0
    env.variables[name] = value
    assert scan("import app\napp.train(1)\n").exit_code == 1


def test_a_scratch_folder_with_little_room_is_left_to_the_proof(scan, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=100 << 20)
    assert "read app: True" in evidence(scan("import spy\n"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "read app: True" in evidence(scan("import spy\nspy.opened\n"))


def test_a_proof_goes_on_where_the_answers_exceed_a_quota(scan, monkeypatch):
    def cut_short(path, data):
        write_bytes(path, data[:9] if path.name == LENT else data)
        if path.name == LENT:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")

    write_bytes = Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", cut_short)
    assert scan("import app\n").exit_code == 0
