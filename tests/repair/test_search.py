"""The search, with real wheels, a real uv and an index on this machine that gives upload times."""

import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
import threading
import time

import psutil
import pytest

from envscan.cli import main
from envscan.repair.search.shield import Shield
from tests.repair.workshop import build_wheel
from tests.support.envs import write

CALLER = "import hub\ndef run(): hub.Client(proxies=None)\n"
ACCEPTS, REFUSES = (
    f"class Client:\n    def __init__(self, {word}=None): pass\n" for word in ("proxies", "proxy")
)
JOB = ("--", "python", "job.py")
needs_namespace = pytest.mark.skipif(
    subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode != 0,
    reason="the kernel grants no mount namespace",
)


@pytest.fixture
def dated(shop):
    """`shop.release(date, ...)` publishes to a PEP 691 index, which uv and pip are both told of."""
    dates = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.strip("/").rpartition("/")[2]
            files = [
                {"filename": file, "url": f"/{file}", "hashes": {}, "upload-time": f"{date}T12:00:00Z"}
                for file, date in dates.items()
                if file.startswith(name.replace("-", "_") + "-")
            ]
            listing = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": files}).encode()
            body = (shop.wheels / name).read_bytes() if name in dates else listing
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Cache-Control", "no-cache")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def release(date, name, *arguments, **options):
        dates[shop.publish(name, *arguments, headers=f"Summary: all about {name}\n", **options).name] = date

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/simple"
        shop.uv_settings.write_text(f'index-url = "{url}"\n')
        del shop.variables["PIP_NO_INDEX"], shop.variables["PIP_FIND_LINKS"]
        shop.variables["PIP_INDEX_URL"] = url
        shop.release = release
        yield shop
        server.shutdown()


def job(shop, code):
    write(shop.project / "job.py", code)


def changed_signature(shop):
    for minor in range(1, 6):
        shop.release(f"202{minor}-01-01", "hub", f"1.{minor}", ACCEPTS if minor <= 3 else REFUSES)
    shop.release("2022-06-01", "app", "1.0", CALLER, ["hub"])
    shop.force("app", "hub")
    job(shop, "import app\napp.run()\n")


def test_a_namesake_on_another_index_is_never_tried(dated):
    private = dated.root / "private"
    private.mkdir()
    build_wheel(private, "app", "2.0", "def run(): raise TypeError('broken')\n", headers="Author: Us\n")
    dated.release("2020-01-01", "app", "1.0", "def run(): pass\n")
    dated.variables |= {"UV_FIND_LINKS": str(private), "UV_INDEX_STRATEGY": "unsafe-best-match"}
    dated.force("app==2.0")
    job(dated, "import app\napp.run()\n")
    plan = json.loads(dated.envscan("fix", "--json", *JOB).stdout)
    assert (plan["steps"], "private package" in str(plan["left"])) == ([], True)


def moved(plan):
    return {change["package"]: change["to"] for change in plan["changes"]}


def files_of(shop):
    return {path: path.lstat().st_mtime_ns for path in shop.prefix.rglob("*")}


def test_nearest_release_that_passes_is_found_proved_and_applied(dated):
    changed_signature(dated)
    write(dated.project / "requirements.txt", "app\nhub>=1\n")
    before = files_of(dated)
    plan = dated.plan(*JOB)
    assert (moved(plan), plan["proved"], files_of(dated)) == ({"hub": "1.3"}, True, before)
    assert plan["tried"][0] == "hub 1.2: passes"  # that of app's own day
    assert [(pin["line"], pin["replaces"]) for pin in plan["pins"]] == [
        ("hub>=1,<=1.3", "requirements.txt:2")
    ]
    assert not list(dated.home.glob(".cache/envscan/search-*"))
    assert dated.envscan("fix", "--apply", "--yes", *JOB).returncode == 0
    assert dated.works("import app; app.run()")
    again = dated.plan(*JOB)
    assert (again["steps"], again["tried"]) == ([], [])


def test_releases_that_a_table_rules_out_are_not_tried(dated):
    for version in ("9.5", "10.0", "10.1", "10.2"):
        files = {"PIL/__init__.py": "", "PIL/Image.py": "ANTIALIAS = 1" if version == "9.5" else ""}
        dated.release("2023-01-01", "pillow", version, files)
    dated.force("pillow")
    job(dated, "from PIL import Image\nImage.ANTIALIAS\n")
    plan = dated.plan(*JOB)
    assert moved(plan) == {"pillow": "9.5"} and "pillow 10" not in str(plan["tried"])


def test_failing_proof_is_the_test_where_there_is_no_command(dated):
    changed_signature(dated)
    dated.release("2022-07-01", "app", "1.1", CALLER + "run()\n", ["hub"])
    dated.force("app==1.1")
    plan = dated.plan()
    assert (moved(plan), plan["proved"], plan["left"]) == ({"hub": "1.3"}, True, [])


@pytest.mark.slow
def test_one_failure_gives_way_to_the_next_without_uv_on_path(dated):
    changed_signature(dated)
    dated.release("2022-01-01", "plots", "1.0")
    dated.release(
        "2022-07-01", "app", "1.1", CALLER + "def draw(): import plots\n", ["hub", 'plots; extra == "x"']
    )
    dated.force("app==1.1")
    job(dated, "import app\napp.run()\napp.draw()\n")
    (dated.tools / "uv").unlink()
    dated.uv_settings.write_text("no-index = true\n")  # pip owns it now, so only pip's settings count
    assert moved(dated.plan(*JOB)) == {"hub": "1.3", "plots": "1.0"}


@pytest.mark.slow
def test_overlay_has_the_new_scripts_metadata_and_namespace(dated):
    for date, version, module in (("2021-01-01", "1.0", "old"), ("2023-01-01", "2.0", "new")):
        dated.release(date, "space-a", version, {f"space/a/{module}.py": "", "space/a/__init__.py": ""})
    main = """
        import importlib.metadata as metadata, importlib.util, space.a.old, space.b
        def main():
            assert [each.version for each in metadata.distributions(name="space-a")] == ["1.0"]
            assert importlib.util.find_spec("space.a.new") is None
        """
    files = {"tool.py": main, "space/b/__init__.py": ""}
    files["tool-1.0.dist-info/entry_points.txt"] = "[console_scripts]\ntool = tool:main\n"
    dated.release("2022-01-01", "tool", "1.0", files, ["space-a"])
    dated.force("tool", "space-a")
    assert moved(dated.plan("--", dated.prefix / "bin/tool")) == {"space-a": "1.0"}


def test_pin_of_the_project_is_kept_and_named(dated):
    changed_signature(dated)
    write(dated.project / "requirements.txt", "hub==1.5\n")
    result = dated.envscan("fix", "--json", "--apply", "--yes", *JOB)
    plan = json.loads(result.stdout)
    assert (result.returncode, plan["steps"], dated.versions()["hub"]) == (1, [], "1.5")
    assert "within the project's pins" in plan["left"][0]["text"]
    assert "relax hub==1.5 in requirements.txt:1" in plan["left"][-1]["text"]


@pytest.mark.slow
def test_change_that_breaks_a_bystander_gives_way_to_a_later_dependant(dated):
    changed_signature(dated)
    dated.release("2025-02-01", "other", "1.0", "import hub\nhub.Client(proxy=None)\n", ["hub"])
    dated.release("2025-02-01", "app", "2.0", CALLER.replace("proxies", "proxy"), ["hub"])
    dated.force("other")
    plan = dated.plan(*JOB)
    assert moved(plan) == {"app": "2.0"}
    assert "breaks import other" in plan["tried"][0]


def test_old_repository_gets_the_releases_of_its_last_commit(dated):
    for year in (2020, 2024):
        dated.release(f"{year}-01-01", "hub", f"{year}.0", ACCEPTS if year == 2020 else REFUSES)
        dated.release(f"{year}-01-01", "plots", f"{year}.0")
    write(dated.project / "requirements.txt", "hub\nplots\n")
    job(dated, CALLER + "run()\n")
    when = {"GIT_COMMITTER_DATE": "2021-03-04T12:00:00", "PATH": os.environ["PATH"]}
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@localhost commit -qm old"):
        subprocess.run(["git", *words.split()], cwd=dated.project, env=when, check=True)
    assert moved(dated.plan(*JOB)) == {"hub": "2020.0", "plots": "2020.0"}


@pytest.mark.slow
def test_old_repository_is_told_which_python_it_needs(dated):
    older = sys.version_info.minor - 1
    dated.release("2020-01-01", "hub", "1.0", ACCEPTS, tag=f"cp3{older}-none-any")
    dated.release("2024-01-01", "hub", "2.0", REFUSES)
    dated.force("hub")
    job(dated, CALLER + "run()\n")

    def advice(date):
        return dated.envscan("fix", "--json", "--as-of", date, *JOB).stdout

    assert f"with Python 3.{older} and run this again" in advice("2021-01-01")
    assert "no wheel for Python" not in advice("2025-01-01")


def test_running_command_has_passed_and_its_whole_tree_is_ended(shop):
    job(
        shop,
        """
        import subprocess, time
        worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
        open("pid", "w").write(str(worker.pid))
        time.sleep(600)
        """,
    )
    plan = shop.plan("--startup", "2", *JOB)
    assert (plan["steps"], "still running" in plan["notes"][0]["text"]) == ([], True)
    pid = int((shop.project / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_command_that_is_still_importing_has_not_passed(shop):
    for number in range(40):
        write(shop.project / f"part{number}.py", "import time; time.sleep(0.05)")
    job(shop, "for number in range(40): __import__(f'part{number}')\nopen('absent.csv')\n")
    assert shop.envscan("fix", "--offline", "--startup", "1.5", *JOB).returncode == 1


def test_variable_that_the_error_quotes_is_unset(shop):
    shop.variables["APP_BACKEND"] = "gone"
    job(shop, "import os\nname = os.environ.get('APP_BACKEND')\nif name: raise ValueError(f'no {name!r}')\n")
    assert [step["commands"] for step in shop.plan(*JOB)["steps"]] == [["unset APP_BACKEND"]]


@pytest.mark.parametrize(
    ("code", "options", "said"),
    [
        ("open('absent.csv')", (), "Nothing in the failure points at a package"),
        ("import app\nraise ValueError('no such mode')", (), "Nothing in the failure points at a package"),
        ("import app; app.run()", ("--budget", "0.001"), "Not tried yet:"),
        ("import app; app.run()", ("--offline",), "Without an index"),
    ],
)
def test_search_that_finds_nothing_says_why(dated, code, options, said):
    changed_signature(dated)
    job(dated, code)
    plan = json.loads(dated.envscan("fix", "--json", *options, *JOB).stdout)
    assert (plan["proved"], plan["tried"]) == (False, [])
    assert said in " ".join(note["text"] for note in plan["left"])


def test_command_that_passes_only_because_it_ran_before_proves_nothing(dated):
    changed_signature(dated)
    job(dated, "import app, os\nif not os.path.exists('ran'):\n    open('ran', 'w')\n    app.run()\n")
    plan = json.loads(dated.envscan("fix", "--json", *JOB).stdout)
    assert (plan["proved"], plan["changes"]) == (False, [])


@pytest.mark.parametrize(
    "words", [("--", "no-such-program"), ("--budget", "0"), ("--as-of", "May"), ("python",)]
)
def test_bad_usage_is_named(shop, words):
    result = shop.envscan("fix", *words)
    assert (result.returncode, words[-1] in result.stderr, "Traceback" in result.stderr) == (2, True, False)


def test_old_code_that_no_torch_for_this_gpu_runs_is_told_what_must_change(dated):
    dated.release("2022-12-15", "torch", "1.13.1", "__version__ = '1.13.1'\ndef lstsq(): pass\n")
    dated.release("2024-10-29", "torch", "2.5.1", "__version__ = '2.5.1'\n")
    dated.force("torch")
    job(dated, "import torch\ntorch.lstsq()\n")
    result = dated.envscan("fix", "--json", "--as-of", "2023-01-05", "--assume-gpu", "sm_90", *JOB)
    plan = json.loads(result.stdout)
    said = plan["left"][-1]["text"]
    assert (plan["changes"], "torch was then 1.13.1" in said, "job.py:2" in said) == ([], True, True)


@pytest.mark.parametrize(
    "script",
    [
        '. "$1/bin/activate"\npython job.py',
        pytest.param('export PYTHONPATH=.\n"$1/bin/python" job.py', marks=needs_namespace),
    ],
)
@pytest.mark.slow
def test_script_that_picks_the_environment_itself_runs_in_the_overlay(dated, script):
    changed_signature(dated)
    write(dated.project / "job.sh", script)
    plan = dated.plan("--python", dated.python, "--", "bash", "job.sh", dated.prefix)
    assert (moved(plan), plan["proved"]) == ({"hub": "1.3"}, True)


@needs_namespace
def test_nothing_that_the_command_installs_or_edits_reaches_the_environment(dated):
    changed_signature(dated)
    dated.release("2022-01-01", "plots", "1.0")
    edit = "import app; open(app.__file__, 'a').write('# patched')"
    script = (
        f'set -e\nuv pip install plots\npython -c "import plots; {edit}"\npython job.py\nuv pip uninstall app'
    )
    write(dated.project / "job.sh", script)
    before = files_of(dated)
    plan = dated.plan("--", "bash", "job.sh")
    assert (moved(plan), files_of(dated)) == ({"hub": "1.3"}, before)


def test_without_a_namespace_an_installer_in_a_try_removes_only_links(dated, monkeypatch):
    changed_signature(dated)
    monkeypatch.setattr(Shield, "is_granted", False)
    write(dated.project / "job.sh", "python job.py && uv pip uninstall app")
    monkeypatch.chdir(dated.project)
    monkeypatch.setattr(os, "environ", dated.variables)
    before = files_of(dated)
    assert main(["fix", "--", "bash", "job.sh"]) == 0
    assert files_of(dated) == before


def test_interrupted_try_leaves_nothing(dated):
    changed_signature(dated)
    job(dated, "import app, os, time\napp.run()\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)\n")
    before, pid = files_of(dated), dated.project / "pid"
    command = [sys.executable, "-m", "envscan", "fix", "--python", dated.python, *JOB]
    with subprocess.Popen(command, cwd=dated.project, env=dated.variables) as search:
        while search.poll() is None and not (pid.exists() and pid.read_text()):
            time.sleep(0.02)
        search.send_signal(signal.SIGINT)
    assert (files_of(dated), list(dated.home.glob(".cache/envscan/search-*"))) == (before, [])
    assert not psutil.pid_exists(int(pid.read_text()))


@pytest.mark.slow
def test_release_that_deadlocks_has_not_passed_and_is_blamed(dated):
    stuck = "import threading\ndef connect(): threading.Event().wait()\n"
    dated.release("2021-01-01", "hub", "1.0", "def connect(): pass\n")
    dated.release("2022-01-01", "hub", "1.1", stuck)
    dated.force("hub")
    job(dated, "import hub\nhub.connect()\n")
    plan = dated.plan("--startup", "2", *JOB)
    assert (moved(plan), "it hangs" in plan["findings"][-1]["summary"]) == ({"hub": "1.0"}, True)


def test_bytecode_and_sitecustomize_of_the_environment_are_used(shop):
    write(shop.site / "sitecustomize.py", "import builtins; builtins.customised = True")
    write(shop.site / "big/__init__.py", "")
    shop.must(shop.python, "-m", "compileall", shop.site / "big")
    job(shop, "import big, os\nassert customised and os.path.islink(big.__cached__)\n")
    assert shop.plan(*JOB)["proved"]


@pytest.mark.parametrize(
    ("new", "code"),
    [
        ("def step(): return 1, 2, 3\n", "import hub\nstate, reward = hub.step()\n"),
        ("open(__file__ + '.json')\n", "import hub\n"),
    ],
)
@pytest.mark.slow
def test_changed_result_and_lost_file_of_a_package_are_searched(dated, new, code):
    dated.release("2021-01-01", "hub", "1.0", "def step(): return 1, 2\n")
    dated.release("2022-01-01", "hub", "1.1", new)
    dated.force("hub")
    job(dated, code)
    assert moved(dated.plan(*JOB)) == {"hub": "1.0"}


def test_index_that_does_not_answer_gives_the_tables_plan_as_unproved(dated):
    dated.release("2024-01-01", "numpy", "1.26.4", "__version__ = '1.26.4'\n")
    dated.release("2024-01-01", "app", "1.0", "from numpy import float\n", ["numpy"])
    dated.force("app", "numpy")
    job(dated, "import app\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dated.uv_settings.write_text(f'index-url = "http://127.0.0.1:{deaf.getsockname()[1]}"\n')
        dated.variables["UV_HTTP_RETRIES"] = "0"
        plan = dated.plan(*JOB)
    assert (plan["proved"], [change["specifier"] for change in plan["changes"]]) == (False, ["<1.24.0"])
    assert "The index did not answer" in plan["left"][-1]["text"]


@pytest.mark.slow
def test_older_release_takes_its_requirement_along_at_the_next_try(dated):
    frame = "import nums\n{}class Series:\n    def __getattr__(self, name):\n        {}\n"
    old = frame.format("assert nums.ABI == 1, 'nums is incompatible'\n", "pass")
    for year, abi, code in (
        (2021, 1, old),
        (2024, 2, frame.format("", "object.__getattribute__(self, name)")),
    ):
        dated.release(
            f"{year}-01-01",
            "nums",
            f"{abi}.0",
            {"nums/__init__.py": f"ABI = {abi}", "nums/a.py": "class Series: ..."},
        )
        dated.release(f"{year}-02-01", "frames", f"{abi}.0", code, ["nums"])
    dated.release("2022-01-01", "app", "1.0", "import frames\nframes.Series().iteritems\n", ["frames"])
    dated.force("app", "frames", "nums")
    job(dated, "import app\n")
    tried = dated.plan(*JOB)["tried"]
    assert (tried[0].startswith("frames 1.0: fails"), tried[1]) == (True, "frames 1.0 and nums 1.0: passes")


@pytest.mark.parametrize("is_installed", [False, True])
def test_old_code_gets_the_first_torch_for_the_assumed_gpu_that_the_index_has(dated, is_installed):
    for date, version, cuda in (
        ("2022-12-15", "1.13.1", None),
        ("2023-12-14", "2.1.2", "12.1"),
        ("2024-10-29", "2.5.1", "12.4"),
    ):
        files = {"torch/version.py": f"__version__ = '{version}'\ncuda = {cuda!r}\n", "torch/__init__.py": ""}
        dated.release(date, "torch", version, files)
    if is_installed:  # the command then passes here, on no GPU
        dated.force("torch==1.13.1")
    write(dated.project / "requirements.txt", "torch\n")
    job(dated, "import torch\n")
    with socket.socket() as deaf:  # in the place of PyTorch's own index
        deaf.bind(("127.0.0.1", 0))
        dated.variables |= {
            "HTTPS_PROXY": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "UV_HTTP_RETRIES": "0",
        }
        plan = dated.plan("--as-of", "2023-01-05", "--assume-gpu", "sm_90", "--gpus", "1", *JOB)
    assert (moved(plan), plan["proved"]) == ({"torch": "2.1.2"}, True)


@pytest.mark.parametrize("only_binary", ["", ":all:"])
def test_no_source_is_built_where_pip_is_told_to_take_wheels_alone(shop, only_binary):
    source, mark = shop.root / "hub-1.0", shop.root / "built"
    write(
        source / "pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]'
    )
    write(source / "b.py", f"open({str(mark)!r}, 'w')")
    write(source / "PKG-INFO", "Metadata-Version: 2.2\nName: hub\nVersion: 1.0\n")
    with tarfile.open(shop.wheels / "hub-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    shop.publish("hub", "1.1")
    shop.force("hub")
    (shop.tools / "uv").unlink()
    shop.variables["PIP_ONLY_BINARY"] = only_binary
    job(shop, "from hub import fetch\n")
    assert shop.envscan("fix", *JOB).returncode == 1
    assert mark.exists() == (not only_binary)
