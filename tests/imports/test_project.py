"""What the project asks for: reading its files, and the commands that follow from them."""

import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.markers import default_environment

from envscan.formats import requirements
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.job import Job
from envscan.model.facts.snapshot import Snapshot
from envscan.sources.python import project_files
from envscan.system.inputs import Inputs
from tests.support.envs import problems, write

MARKERS = {**default_environment(), "python_version": "3.9", "sys_platform": "linux"}
FROZEN = "# mine\n\nPyYAML==6.0.1 \\\n    --hash=sha256:ab  # why\nray[tune] >= 2\nnot a line\nnumpy<2"


def read(folder, files, script="job.py"):
    for name, content in files.items():
        write(folder / name, content)
    python = Interpreter("python", "3.9.1", "", markers=MARKERS)
    snapshot = Snapshot(job=Job(scripts=(str(folder / script),)), interpreter=python)
    return project_files.probe(Inputs({}, str((folder / script).parent)), snapshot)


def asked(project):
    return [each.name + (f" @ {each.url}" if each.url else each.specifier) for each in project.wanted]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_requirements_as_users_save_them(tmp_path, encoding, end):
    project = read(tmp_path, {"requirements.txt": FROZEN.replace("\n", end).encode(encoding)})
    assert asked(project) == ["pyyaml==6.0.1", "ray>=2", "numpy<2"]
    assert project.pin("Ray")[2:5] == (("tune",), "", f"{tmp_path / 'requirements.txt'}:5")
    assert project.pin("torch") is None


def test_reader_keeps_options_and_unreadable_lines():
    lines = list(requirements.read("--pre -i https://a.example/s\n-f='my wheels'\n\n==1\n-rmore.txt"))
    assert [(each.number, each.option, each.value) for each in lines] == [
        (1, "--pre", ""),
        (1, "--index-url", "https://a.example/s"),
        (2, "--find-links", "my wheels"),
        (4, "", "==1"),
        (5, "--requirement", "more.txt"),
    ]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("git+https://a.example/o/CLIP.git@v1", "clip"),
        ("-e git+ssh://git@a.example/o/r.git#subdirectory=api&egg=pycocotools", "pycocotools"),
        (
            "https://a.example/flash_attn-2.5.8%2Bcu122-cp39-cp39-linux_x86_64.whl ; os_name != 'x'",
            "flash-attn",
        ),
        ("https://a.example/o/peft/archive/refs/heads/main.zip", "peft"),
        ("mine @ git+https://a.example/o/r.git", "mine"),
    ],
)
def test_address_stays_an_address(tmp_path, line, name):
    [found] = read(tmp_path, {"requirements.txt": line}).wanted
    assert (found.name, "://" in found.url and found.url in line.split()) == (name, True)


def test_includes_constraints_and_markers(tmp_path):
    files = {
        "requirements.txt": "-r deps/a.txt\n-c c.txt\n-r gone.txt\nnumpy>=1\n"
        "six; python_version > '3.9'\n-e .",
        "deps/a.txt": "-r ../requirements.txt\ntoml; python_version == '3.9'\nodd; python_version ~= 'x'",
        "c.txt": "numpy<2\nidna @ file:///croot/idna_1666125576474/work",
    }
    assert asked(read(tmp_path, files)) == ["toml", "numpy<2,>=1", "idna"]


def test_nearest_file_speaks_first_and_the_root_ends_the_search(tmp_path):
    files = {"requirements.txt": "outside", "p/.git/HEAD": "", "p/requirements.txt": "a==1\nb==1"}
    files |= {"p/x/requirements-dev.txt": "a==3", "p/x/requirements.txt": "a==2"}
    project = read(tmp_path, files, "p/x/job.py")
    assert [project.pin(name).specifier for name in "ab"] == ["==2", "==1"]
    assert project.pin("outside") is None


def test_pyproject(tmp_path):
    text = """
        [project]
        name = "mine"
        requires-python = ">=3.10"
        dependencies = ["a>=1", 5, "b; sys_platform == 'win32'",
            "fork"]
        optional-dependencies.all = ["mine[x]", "a==9"]
        [dependency-groups]
        dev = ["c~=2.1", {include-group = "x"}]
        [tool.uv.sources]
        fork = {git = "https://a.example/fork", tag = "v1"}
        [tool.poetry.dependencies]
        d = "^0.2.3"
        e = {version = "~1.4", extras = ["x"], source = "own"}
        f = [{version = "1.0", python = "<3.9"}, {version = "^2", python = "^3.9"}]
        g = "*"
        [[tool.poetry.source]]
        name = "own"
        url = "https://a.example/simple"
        """
    project = read(tmp_path, {"pyproject.toml": text})
    assert asked(project) == [
        *("a>=1", "fork @ git+https://a.example/fork@v1"),
        *("d<0.3,>=0.2.3", "e<1.5,>=1.4", "f<3,>=2", "g", "c~=2.1"),
    ]
    assert [project.pin(name).short_place for name in ("fork", "d")] == [
        "pyproject.toml:6",
        "pyproject.toml:13",
    ]
    assert project.pin("e").options == ("--index-url", "https://a.example/simple")
    assert project.python.specifier == ">=3.10"


@pytest.mark.parametrize("text", ["[project", "project = 1\ntool.poetry.group = [2]", b"\0\xff\xfe\x01"])
def test_malformed_pyproject_loses_no_other_file(tmp_path, text):
    assert asked(read(tmp_path, {"pyproject.toml": text, "requirements.txt": "a"})) == ["a"]


def test_conda_environment(tmp_path):
    text = """
        channels:
        - numpy
        dependencies:
        - python=3.8
        - pytorch::pytorch=1.7.0=py3.8_cuda10.2_0  # mine
        - cudatoolkit=10.2
        - scipy=1.5
        - pip:
          - "einops==0.3.0"
          - -r more.txt
        - pandas >=1,<2
        """
    project = read(tmp_path, {"environment.yml": text, "more.txt": "b"})
    assert asked(project) == ["torch==1.7.0", "scipy==1.5.*", "pandas<2,>=1", "einops==0.3.0", "b"]
    assert project.python.specifier == "==3.8.*"


def test_yaml_that_conda_would_refuse_is_unchecked(env):
    write(env.project / "environment.yml", "dependencies:\n- numpy\n- [")
    report = env.scan(require=["json"], confirm=False)
    assert [each.needed for each in report.unchecked if "not valid YAML" in each.why] == [False]


PIECES = [
    *"-[];@#=\\'\"/.:\n\0 a1",
    "-r",
    "-e ",
    "-f ",
    "file://",
    "git+",
    "egg=",
    "==",
    "\n- ",
    "pip:",
    "os_name",
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_line_loses_the_others(tmp_path_factory, noise):
    files = {"requirements.txt": f"first\n{noise}"}
    files["environment.yml"] = f"dependencies:\n- numpy\n- {json.dumps(noise)}\n- pip: [{json.dumps(noise)}]"
    files["pyproject.toml"] = f"[tool.poetry.dependencies]\nthird = '*'\nb = {json.dumps(noise)}"
    project = read(tmp_path_factory.mktemp("noise"), files)
    assert project.pin("third")
    assert project.pin("first")
    assert project.pin("numpy")


def scan(env, code, listed):
    write(env.project / "requirements.txt", listed)
    write(env.project / "job.py", code)
    env.install("pip", "24.0")
    return env.scan(scripts=[env.project / "job.py"])


def installs(report):
    """The words after `install`, for each distinct command."""
    commands = {command for each in report.findings for command in each.fix.commands}
    return [set(shlex.split(command)[4:]) for command in sorted(commands)]


def test_missing_modules_get_one_command_with_what_the_project_asks_for(env):
    git = "git+https://a.example/o/CLIP.git"
    listed = f"PyYAML==6.0.1\nopencv-python-headless<5\nrare-python[x]>=2\n{git}\nsklearn\nunused==1"
    report = scan(env, "import yaml, cv2, rare, clip, sklearn", listed)
    assert installs(report) == [
        {"pyyaml==6.0.1", "opencv-python-headless<5", "rare-python[x]>=2", git, "scikit-learn"}
    ]
    assert [len(each.fix.commands) for each in report.findings if each.severity == "error"] == [1] * 5
    for arguments in (["--script", "job.py"], ["--script", "job.py", "--format", "markdown"]):
        shown = env.envscan(*arguments).stdout
        assert (shown.count("-m pip install"), shown.count("The fix above for pyyaml mends")) == (1, 4)


def test_namesake_on_the_index_is_never_installed(env):
    report = scan(env, "import clip, apex, whisper, dotenv, unlisted", "clip==1.0\napex\nwhisper\ndotenv")
    assert installs(report) == [{"openai-whisper", "python-dotenv"}]


def test_torch_comes_with_the_partner_that_the_project_pins(env):
    [words] = installs(scan(env, "import torchvision, torch", "torch\ntorchvision==0.21.0"))
    assert {each.partition("+")[0] for each in words} >= {"torch==2.6.0", "torchvision==0.21.0"}


def test_private_index_is_kept_and_its_login_is_not(env):
    report = scan(env, "import inhouse", "--index-url https://a.example/simple\ninhouse==2")
    assert installs(report) == [{"--index-url", "https://a.example/simple", "inhouse==2"}]
    listed = "-i https://me:hunter2pw@a.example/simple\ninhouse\nb @ git+https://tok3nvalue@a.example/b.git"
    report = scan(env, "import inhouse, b", listed)
    document = json.dumps(report.to_dict(redact=False))
    assert "hunter2pw" not in document
    assert "tok3nvalue" not in document
    assert installs(report) == []
    assert "needs a login" in problems(report)["required-module-missing"].fix.note


def test_project_that_is_not_installed_is_installed_in_place(env):
    write(env.project / "pyproject.toml", "[build-system]\n[project]\nname = 'my-lab'")
    assert installs(scan(env, "import my_lab", "")) == [{"--editable", str(env.project)}]


@pytest.mark.parametrize(("listed", "is_the_fix"), [("good==1.4", True), ("good>=1.4", False)])
def test_missing_name_is_mended_by_the_pin_that_is_not_met(env, listed, is_the_fix):
    env.install("good", "2.0")
    assert (installs(scan(env, "from good import gone", listed)) == [{listed}]) == is_the_fix


def test_files_are_read_only_for_a_scope_and_again_when_they_change(env):
    for version in "12":
        assert installs(scan(env, "import yaml", f"pyyaml=={version}")) == [{f"pyyaml=={version}"}]
    assert env.document()["snapshot"]["project"]["wanted"] == []


@pytest.mark.parametrize("before", [["timeout", "1h"], ["nice", "-n", "5", "timeout", "-k", "9", "1h"]])
def test_run_takes_the_script_behind_a_wrapper(env, before):
    scan(env, "import yaml, cv2", "pyyaml==6.0.1")
    result = env.envscan("run", "--", *before, "python", "job.py")
    assert (result.returncode, result.stderr.count("pyyaml==6.0.1")) == (1, 1)
