"""Calls into packages that build on torch are tried on tiny models and on hollow classes."""

import pytest

from envscan.knowledge import uses
from tests.proofs.test_imports import job, only
from tests.proofs.test_stale import runs
from tests.support.envs import problems

TORCH = {
    "torch/__init__.py": """
import pickle
from torch import nn
class Tensor:
    shape = ()
class Sampler: pass
class Optimizer:
    def step(self): return [each.defaults for each in filter(None, [self])]
def set_num_threads(count): pass
def save(thing, path):
    with open(path, "wb") as file: pickle.dump(thing, file)
def load(path, weights_only=True):
    with open(path, "rb") as file:
        if weights_only and b"argparse" in file.read(): raise pickle.UnpicklingError("Weights only load failed")
""",
    "torch/nn.py": "class Module: pass\n",
}
# Reading sees nothing of what goes through `getattr` with a name that is put together.
TRANSFORMERS = {
    "transformers/__init__.py": """
import torch
from transformers.loading import AutoTokenizer
def hidden(thing, *words): return getattr(thing, "_".join(sorted(words)))
class Trainer:
    def __init__(self, report_to="all"): assert report_to != "all", "it would start a tracker"
    def compute_loss(self, model, num_items_in_batch=None): pass
    def training_step(self, batch): pass
    def train(self):
        if hasattr(self, "on_epoch_end"): raise NotImplementedError("`on_epoch_end` has been removed")
        hidden(self, "compute", "loss")(None, num_items_in_batch=1)
        [*map(self.training_step, [None])]
class Distance:
    def __init__(self, encoder=2048):
        if [type(encoder)].count(int):
            raise ImportError("the usual encoder needs an extra")
class Batches:
    world_size = 1
    def __init__(self, size):
        if [size].count(4) * self.world_size: raise ValueError("size must be divisible by 8")
class Encoder:
    def run(self): return [{"states": 1, "pooled": 2}].pop()
class Crop:
    def __init__(self, size, device=None):
        if [size].count(size) and size < 300: raise ValueError("size must be 300 or more")
        if {device} == {"cpu"}: raise ValueError("size must be even on a cpu")
""",
    "transformers/loading.py": """
import json, os
class Encoding:
    def __getattr__(self, name): raise AttributeError
class PreTrainedTokenizerBase:
    def __call__(self, text): return [Encoding()].pop()
    def __getattr__(self, name): raise AttributeError(type(self).__name__ + " has no attribute " + name)
class AutoTokenizer:
    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path):
        if os.path.isdir(pretrained_model_name_or_path):
            with open(pretrained_model_name_or_path + "/config.json") as file:
                family = json.load(file)["model_type"]
        assert family == "roberta" or "roberta" not in pretrained_model_name_or_path
        return type(family.title() + "Tokenizer", (PreTrainedTokenizerBase,), {"__module__": __name__})()
""",
}
SCORER = """
import transformers
STEPS = {"old": lambda words: words.encode_plus("a"), "files": lambda words: words.im_start_id}
def score(sentences, way, model_name="org/roberta-large"):
    name = model_name
    words = transformers.AutoTokenizer.from_pretrained(name)
    assert __import__("os").listdir(name)
    STEPS.get(way)(words)
class Averaged(transformers.torch.Optimizer):
    def __init__(self): pass
def measure(ids): return [each.shape for each in filter(None, [ids])]
"""
LOADS = "import scorer, transformers\nwords = transformers.AutoTokenizer.from_pretrained('roberta-base')\n"


@pytest.fixture(autouse=True)
def packages(env, monkeypatch):
    every = uses.of
    monkeypatch.setattr(
        uses, "of", lambda tops: [each for each in every(tops) if "more than tensors" in each["title"]]
    )
    env.install("torch", "2.10.0", TORCH)
    env.install("transformers", "5.1.0", TRANSFORMERS)
    env.install("scorer", "1.0", {"scorer.py": SCORER}, requires=["transformers"])


@pytest.mark.parametrize("name", ["", "'org/of-no-known-family'"])
def test_a_package_that_loads_a_model_gets_a_tiny_one(env, name):
    finding = only(job(env, f"import scorer\nscorer.score(['the cat sat'], 'old', {name})\n"))
    assert finding.packages == ("scorer", "transformers")
    assert "encode_plus" in finding.summary


def test_a_result_that_is_no_longer_a_tensor(env):
    finding = only(job(env, LOADS + "scorer.measure(words('the cat sat'))\n"))
    assert finding.packages == ("transformers",)
    assert "cannot use the Encoding" in finding.summary


def test_a_result_that_is_no_longer_a_tuple(env):
    finding = only(job(env, LOADS + "states, _ = transformers.Encoder().run()\nscorer.measure(states)\n"))
    assert finding.packages == ("transformers",)
    assert "cannot use the str" in finding.summary


def test_torch_is_not_blamed_for_a_call_that_it_hands_on(env):
    caller = (
        "class Called:\n    def __call__(self, **given): [vars(type(self))].pop()['forward'](self, **given)"
    )
    env.install("torch", "2.10.0", TORCH | {"torch/nn.py": "", "torch/utils/_contextlib.py": caller})
    source = """
from torch.utils._contextlib import Called
import torch
class Net(Called):
    forward = int  # its error names no function of a package, as before Python 3.10
"""
    env.install("nets", files={"nets.py": source})
    assert only(job(env, "import nets\nnets.Net()(past=None)\n")).packages == ("nets",)


def test_a_package_whose_class_lacks_what_its_base_needs_should_move(env):
    env.install("scorer", "1.0", {"scorer.py": SCORER}, requires=["torch"])
    finding = only(job(env, "import scorer\nscorer.Averaged().step()\n"))
    assert "scorer>1.0" in finding.fix.commands[-1]
    assert not runs(env)


def trainer(method):
    return (
        f"import transformers\nclass Mine(transformers.Trainer):\n    def {method}: pass\nMine([]).train()\n"
    )


@pytest.mark.parametrize(
    ("source", "culprit", "said", "command"),
    [
        (trainer("compute_loss(self, model)"), "transformers", "Mine.compute_loss", "<4.46"),
        (trainer("on_epoch_end(self)"), "transformers", "no longer allows", ""),
        ("import transformers\ntransformers.Crop(224)\n", "transformers", "Crop", ""),
        (
            "import torch\nclass Rows(torch.Sampler):\n    def __init__(self): super().__init__([])\nRows()\n",
            "torch",
            "Sampler",
            "",
        ),
        (
            "import argparse, torch\ntorch.save([argparse.Namespace()], 'a.pt')\ntorch.load('a.pt')\n",
            "torch",
            "Weights only",
            "",
        ),
    ],
)
def test_what_a_release_no_longer_takes(env, source, culprit, said, command):
    finding = only(job(env, source))
    assert (finding.severity, finding.packages) == ("error", (culprit,))
    assert said in finding.summary
    assert command in "".join(finding.fix.commands)
    assert not runs(env)


def test_the_near_misses(env):
    source = """
import argparse, torch
class Mine(transformers.Trainer):
    def compute_loss(self, model, **more): pass
    def training_step(self, batch, optimizer_idx): pass  # it is given that where there are several
class Rows(torch.Sampler):
    def __init__(self): super().__init__()
Rows()
class Own(transformers.Distance):
    def __init__(self): super().__init__(encoder=len)
Own()
transformers.Distance(encoder=eval("len"))
transformers.Batches(size=4)  # there may be several processes
transformers.Crop(512)  # a smaller number stands in for it
transformers.Crop(512, device="cuda")
torch.save([argparse.Namespace()], "a.pt")
torch.load("a.pt", weights_only=False)
torch.load("b.pt")
Mine().train()
other = transformers.AutoTokenizer.from_pretrained("org/of-no-known-family")
other("the cat sat", language="en")  # its real class may take that
transformers.AutoTokenizer.from_pretrained("org/w2v-bert-2.0")("the cat sat", language="en")
scorer.score(["the cat sat"], "files")  # the real model's files may give it that
"""
    assert not problems(job(env, LOADS + source))


def test_a_method_that_another_base_of_tokenizers_has_kept(env):
    kept = {"transformers/tokenization_python.py": "class Backend:\n    def encode_plus(self, text): pass\n"}
    env.install("transformers", "5.1.0", TRANSFORMERS | kept)
    source = "import scorer\nscorer.score(['the cat sat'], 'old', 'org/of-no-known-family')\n"
    assert job(env, source).exit_code == 0


def test_a_model_that_is_annotated_for_torchscript(env):
    source = """
import collections, torch
Outputs = collections.namedtuple("Outputs", "logits")
class Net:
    def forward(self) -> Outputs: return eval("[]")
"""
    env.install("nets", files={"nets.py": source})
    assert not problems(job(env, "import nets\nnets.Net().forward().append(1)\n"))


def test_no_cache_of_the_users_reaches_a_package(env):
    env.variables["HF_HUB_CACHE"] = str(env.home)
    env.install("careful", files={"careful.py": "import os\nassert 'HF_HUB_CACHE' not in os.environ\n"})
    assert not problems(job(env, "import careful\n"))


TIMM = """
ENTRIES = {}
def register_model(function):
    return ENTRIES.setdefault(function.__name__, function)
def create_model(name, **kwargs):
    if name not in ENTRIES: raise ValueError("Unknown model %r" % name)
    make = ENTRIES[name]
    return make(pretrained_cfg=None, **kwargs)
"""


@pytest.mark.parametrize(("more", "fails"), [("", True), (", pretrained_cfg=None", False)])
def test_a_registered_function_is_given_a_new_keyword(env, more, fails):
    env.install("timm", "1.0.0", {"timm.py": "import torch\n" + TIMM})
    source = f"""
import timm
class Net:
    def __init__(self, width=1{more}): pass
@timm.register_model
def net(**kwargs): return Net(**kwargs)
timm.create_model("net")
"""
    assert [each.packages for each in problems(job(env, source)).values()] == [("timm",)] * fails
    assert runs(env) != fails
