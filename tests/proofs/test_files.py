"""A file that another release has saved is read, never loaded, and judged against what is installed."""

import argparse
import collections
import fractions
import json
import pickle
import queue
import zipfile

import pytest

from envscan.agent.rehearsal.pickles import names_in
from envscan.knowledge import uses
from envscan.system import inputs
from tests.proofs.test_imports import job, only
from tests.proofs.test_models import TORCH
from tests.proofs.test_stale import runs
from tests.support.envs import problems, write

THINGS = [
    queue.Queue,
    argparse.Namespace(rate=fractions.Fraction(1, 3)),
    collections.OrderedDict(a=argparse.Action),
] * 2
NAMES = {("argparse", "Namespace"), ("argparse", "Action"), ("fractions", "Fraction")}
NAMES |= {("collections", "OrderedDict"), ("queue", "Queue")}


def naming(module, name):
    return f"c{module}\n{name}\n.".encode()


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_the_names_are_those_that_python_has_pickled(tmp_path, protocol):
    write(tmp_path / "plain", data := pickle.dumps(THINGS, protocol))
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("model/data.pkl", data)
    head = [0x1950A86A20F9469CFC6C, 1001, {}]  # as torch wrote before 1.6
    write(tmp_path / "early", b"".join(pickle.dumps(each, 2) for each in head) + data)
    assert [set(names_in(str(tmp_path / each))) for each in ("plain", "zipped", "early")] == [NAMES] * 3


@pytest.mark.parametrize(
    "data", [b"", b"PK\x03\x04", b"\x80\x04\x95\xff", b"a,b\n1,2\n", naming("os; 1", "a")]
)
def test_another_file_names_nothing(tmp_path, data):
    write(tmp_path / "file", data)
    assert names_in(str(tmp_path / "file")) == []


LOADS = "import pickle\nwith open('model.pkl', 'rb') as file:\n    pickle.load(file)\n"


@pytest.fixture
def forest(env):
    env.install(
        "forest", "2.0", {"forest/__init__.py": "class Tree: pass\ndef fetch(to): open(to, 'w').write('N.')"}
    )
    return env.project / "model.pkl"


@pytest.mark.parametrize("named", [("forest.trees", "Tree"), ("forest", "Stump")])
def test_a_pickle_of_another_release(env, forest, named):
    write(forest, naming(*named))
    finding = only(job(env, LOADS))
    assert (finding.severity, finding.packages) == ("error", ("forest",))
    assert finding.summary.startswith("Loading model.pkl fails")
    assert not runs(env)


@pytest.mark.parametrize(
    ("named", "before"),
    [
        (("__main__", "Mine"), "class Mine: pass"),
        (("forest", "Stump"), "import forest\nforest.Stump = forest.Tree"),
        (("__mp_main__", "Mine"), "import multiprocessing\nclass Mine: pass"),
        (("forest", "Stump"), "import forest\nforest.fetch('model.pkl')"),
        (("forest", "Stump"), "open('model.pkl', 'wb').write(b'N.')"),
    ],
)
def test_a_pickle_that_will_load(env, forest, named, before):
    write(forest, naming(*named))
    assert not problems(job(env, f"{before}\n{LOADS}"))
    assert runs(env)


def test_a_pickle_is_not_loaded_and_is_watched(env, forest, monkeypatch):
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    (env.home / ".cache").mkdir()
    write(forest, b"cforest\nTree\n(I1\ntR.")  # to load it would fail
    assert not problems(job(env, LOADS))
    write(forest, naming("forest", "Stump"))
    assert env.scan(scripts=[env.project / "job.py"]).exit_code == 1


@pytest.mark.parametrize(("more", "status"), [("", 1), (", weights_only=False", 0)])
def test_a_checkpoint_that_holds_more_than_tensors(env, monkeypatch, more, status):
    monkeypatch.setattr(
        uses, "of", lambda tops, of=uses.of: [use for use in of(tops) if "more" in use["title"]]
    )
    env.install("torch", "2.10.0", TORCH)
    write(env.project / "last.pt", pickle.dumps(THINGS))
    assert job(env, f"import torch\ntorch.load('last.pt'{more})\n").exit_code == status
    assert runs(env) == (status == 0)


TRANSFORMERS = """
import json
class AutoConfig:
    @classmethod
    def from_pretrained(cls, folder, **options):
        with open(folder + "/config.json") as file:
            kind = json.load(file)["model_type"]
        if kind != "llama": raise ValueError("this release does not know " + kind)
class AutoModel:
    @classmethod
    def from_pretrained(cls, name, **options): pass
"""


@pytest.mark.parametrize(
    ("arguments", "settings", "status"),
    [
        ("'local'", {"model_type": "later"}, 1),
        ("'org/model', device_map='auto'", {"model_type": "later"}, 1),
        ("'org/model'", {"model_type": "llama"}, 0),
        ("'org/model', revision='first'", {"model_type": "later"}, 0),
        ("'local', trust_remote_code=True", {"model_type": "later", "auto_map": {}}, 0),
    ],
)
def test_a_model_that_is_newer_than_transformers(env, monkeypatch, arguments, settings, status):
    monkeypatch.setattr(uses, "of", lambda tops, of=uses.of: [use for use in of(tops) if use["of_a_model"]])
    env.install("transformers", "4.40.0", {"transformers/__init__.py": TRANSFORMERS})
    cached = env.root / "models/hub/models--org--model"
    env.variables["HF_HOME"] = str(env.root / "models")
    write(cached / "refs/main", "abc")
    for folder in (env.project / "local", cached / "snapshots/abc"):
        write(folder / "config.json", json.dumps(settings))
        write(folder / "tokenizer_config.json", "")
    report = job(env, f"import transformers\ntransformers.AutoModel.from_pretrained({arguments})\n")
    assert report.exit_code == status
    assert not status or "transformers>4.40.0" in only(report).fix.commands[-1]


def test_pickled_weights_are_refused_until_the_folder_has_others(env, monkeypatch):
    monkeypatch.setattr(uses, "of", lambda tops, of=uses.of: [use for use in of(tops) if use["of_a_model"]])
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    check = "def check_torch_load_is_safe(): raise ValueError('torch.load is not safe in this torch')"
    files = {"transformers/__init__.py": TRANSFORMERS, "transformers/modeling_utils.py": check}
    env.install("transformers", "4.52.0", files)
    write(env.project / "local/pytorch_model.bin", "")
    report = job(env, "import transformers\ntransformers.AutoModel.from_pretrained('local')\n")
    assert "safetensors" in only(report).fix.note
    write(env.project / "local/model.safetensors", "")
    assert env.scan(scripts=[env.project / "job.py"]).exit_code == 0
