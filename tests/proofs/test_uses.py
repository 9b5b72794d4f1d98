"""Everyday operations: when one is run, and how grave its failure is."""

import ast
import re

import pytest

from envscan import knowledge
from envscan.knowledge import uses
from tests.support.envs import problems, write

SOURCE = """
import neighbour
def save(kind="file"):
    getattr(neighbour, "".join(sorted("tsil")))()
def other(): pass
class Box:
    def __init__(self, steps=()): pass
    def __getitem__(self, at): pass
    def play(self): pass
"""


@pytest.fixture
def scan(env, monkeypatch):
    def scan(source=None, use=(), library=SOURCE, **options):
        row = {"title": "saving", "calls": ["sound.save"], "code": "import sound\nsound.save()", **dict(use)}
        monkeypatch.setattr(uses, "names_in", lambda _: ["mine"])
        monkeypatch.setattr(uses, "load", lambda _: {"sound": [row]})
        env.install("sound", files={"sound.py": library}, requires=["neighbour"])
        env.install("neighbour")
        write(env.project / "job.py", f"import sys, sound\n{source}\n")
        report = env.scan(scripts=[env.project / "job.py"] * (source is not None), **options)
        return [(each.severity, each.packages) for each in problems(report).values()]

    return scan


BLAMED = ("sound", "neighbour")
HOLDS_A_BOX = {"calls": ["sound.Box.play"], "code": "import sound\nif held[-1] is sound.Box: sound.save()"}


@pytest.mark.parametrize(
    ("source", "use", "expected"),
    [
        ("sound.save()", {}, [("error", BLAMED)]),
        ("from sound import save as keep\nkeep()", {"slow": True}, [("error", BLAMED)]),
        ("if sys.argv[1:]:\n    sound.save()", {}, [("warning", BLAMED)]),
        ("try:\n    sound.save()\nexcept Exception:\n    pass", {}, []),
        ("try:\n    sound.save()\nexcept KeyError:\n    pass", {}, [("error", BLAMED)]),
        ("sound.other()", {}, []),
        ("sound.other()", {"essential": True}, [("error", BLAMED)]),
        ("sound.save('url')", {"when": "url"}, [("error", BLAMED)]),
        ("sound.save()", {"when": "url"}, []),
        ("sound.other()\nsound.save()", {"after": ["other"]}, [("error", BLAMED)]),
        ("sound.save()", {"after": ["other"]}, []),
        ("sound.Box()[0]", {"calls": ["sound.__getitem__"]}, [("error", BLAMED)]),
        ("sound.Box([sound.Box()]).play()", HOLDS_A_BOX, [("error", BLAMED)]),
        ("sound.Box([sound.Box(), sys.argv[0]]).play()", HOLDS_A_BOX, []),
        ("sound.save()", {"with": ["absent"]}, []),
        ("sound.Box.form = 1\nsound.save()", {"unless_spelled": ["form"]}, []),
        ("sound.save()", {"unless_spelled": ["form"]}, [("error", BLAMED)]),
        ("sound.save = lambda: 0\nsound.other()", {"calls": ["sound.other"]}, []),
        ("sound.other = lambda: 0\nsound.save()", {}, [("error", BLAMED)]),
        ("sound.save()", {"code": "import sound\nsound.store()"}, []),
        (None, {}, []),
        (None, {"essential": True}, [("error", BLAMED)]),
    ],
)
def test_a_failing_use_counts_where_the_job_reaches_it(scan, source, use, expected):
    assert scan(source, use) == expected


@pytest.mark.parametrize(("call", "status"), [("load_dataset('json')", 1), ("Dataset()", 0)])
def test_an_advisorys_operation_stops_only_a_script_that_names_it(env, call, status):
    source = "import types\nconfig = types.SimpleNamespace()\nDataset = dict\ndef load_dataset(*_, **__):\n    1 / 0\n"
    env.install("datasets", "2.14.4", {"datasets/__init__.py": source})
    env.install("fsspec", "2025.7.0")
    write(env.project / "job.py", f"import datasets\ndatasets.{call}\n")
    report = env.scan(scripts=[env.project / "job.py"])
    assert (report.exit_code, "datasets-fsspec-local" in problems(report)) == (status, True)


def test_deep_runs_every_use(scan):
    assert scan(deep=True) == [("warning", BLAMED)]


@pytest.mark.parametrize(("error", "wanted"), [("no backend", "codec"), ("no rate", "'sound>1.0'")])
def test_a_missing_back_end_is_installed(env, scan, error, wanted):
    scan("sound.save()", {"backend": "codec"}, f"def save(): raise RuntimeError({error!r})\n")
    [finding] = problems(env.scan(scripts=[env.project / "job.py"])).values()
    assert finding.fix.commands[-1].endswith(wanted)


def every_use():
    return uses.of(
        {module for name in knowledge.names_in("uses") for module in knowledge.load(f"uses/{name}")}
    )


def test_an_operation_that_rests_on_a_dropped_name_gets_the_releases_with_it(env, monkeypatch):
    monkeypatch.setattr(uses, "of", lambda tops, of=uses.of: [use for use in of(tops) if use["rests_on"]])
    files = {
        "transformers/__init__.py": "def pipeline(task): pass",
        "transformers/pipelines.py": "def check_task(task): raise KeyError('Unknown task')",
    }
    env.install("transformers", "5.1.0", files)
    write(env.project / "job.py", "import transformers\ntransformers.pipeline('summarization')\n")
    [finding] = problems(env.scan(scripts=[env.project / "job.py"])).values()
    assert "<5" in finding.fix.commands[-1]


def test_the_operations_are_well_formed():
    rows = every_use()
    assert len({use["module"] for use in rows}) >= 140
    assert len({(use["module"], use["title"]) for use in rows}) == len(rows)
    for use in rows:
        assert set(use) == set(
            "module title calls when after unless unless_spelled with essential slow backend rests_on advice only_the_call of_a_model code".split()
        )
        assert use["calls"] or use["essential"], use
        ast.parse(use["code"], feature_version=(3, 6))
        for sign in use["when"], *use["after"]:
            re.compile(sign)


def test_an_operation_has_a_folder_of_its_own(scan):
    code = "import os, sound\nif os.getcwd() == os.path.expanduser('~') or os.listdir(): sound.save()"
    assert scan("sound.save()", {"code": code}) == []


@pytest.mark.parametrize(
    ("title", "call", "near_miss"),
    [
        (
            "finding the summarization pipeline",
            'pipeline("summarization")',
            'pipeline(model="summarization")',
        ),
        (
            "loading a model with a device map",
            'f(device_map="auto")',
            'f(device_map="auto" if gpu else None)',
        ),
        (
            "resuming a Trainer from a checkpoint",
            "f(resume_from_checkpoint=True)",
            "f(resume_from_checkpoint=x)",
        ),
        (
            "setting up reports to TensorBoard",
            'f(report_to=["tensorboard"])',
            'f(report_to=["tensorboard"] * x)',
        ),
        ("taking an STFT without return_complex", "stft(x, 400, 100)", "stft(x, 400, **options)"),
        ("loading processed graphs", "data, slices = load(p)", "data, slices = load(p, weights_only=False)"),
        ("decoding a sound", "Audio(sampling_rate=16000)", "Audio(decode=False)"),
        ("streaming a data set", "f(streaming=True)", "f(streaming=False)"),
        ("loading the accuracy metric", 'load("f1")', 'load("me/f1")'),
        ("preparing to compile", "compile(model)", "compile(model, disable=True)"),
        ("shifting an image's hue", "ColorJitter(0.4, 0.4, 0.4, 0.1)", "ColorJitter(0.4, 0.4, 0.4, 0.0)"),
        ("shifting an image's hue", "ColorJitter(hue=.1)", "ColorJitter(0.4, 0.4, 0.4)"),
        ("writing a GIF at a frame rate", 'f("a.gif", x, fps=2)', 'f("a.gif", x, duration=2)'),
        ("drawing labelled boxes", "f(labels=names)", "f(labels = None)"),
    ],
)
def test_an_operation_applies_only_with_the_options_that_lead_to_it(title, call, near_miss):
    [when] = [use["when"] for use in every_use() if use["title"] == title]
    assert (bool(re.search(when, call)), bool(re.search(when, near_miss))) == (True, False)


@pytest.mark.parametrize(("between", "status"), [("", 1), ("model.ir_version = 9", 0)])
def test_a_runtime_must_load_what_onnx_makes_unless_the_job_sets_the_version(env, between, status):
    helper = "def make_model(*_, **__): return __import__('onnx').Model()\n" + "".join(
        f"def make_{each}(*_): pass\n" for each in ("tensor_value_info", "graph", "node", "opsetid")
    )
    onnx = "class TensorProto: FLOAT = 1\nclass Model:\n    def SerializeToString(self): return b'11'\n"
    runtime = "class InferenceSession:\n    def __init__(self, model, **_): 1 / (model != b'11')\n"
    env.install("onnx", "1.18.0", {"onnx/__init__.py": onnx, "onnx/helper.py": helper})
    env.install("onnxruntime", "1.20.1", {"onnxruntime/__init__.py": runtime})
    job = f"import onnx.helper, onnxruntime\nmodel = onnx.helper.make_model()\n{between}\n"
    write(env.project / "job.py", job + "onnxruntime.InferenceSession(model.SerializeToString())\n")
    assert env.scan(scripts=[env.project / "job.py"]).exit_code == status
