"""What a package's history adds: members of objects whose class is not plain, and the release that has one."""

import pytest

from tests.proofs.test_imports import job, only
from tests.support.envs import problems

MATPLOTLIB = """
class Figure:
    def __init__(self): self.canvas = eval("FigureCanvasAgg()")
class FigureCanvasAgg: pass
def subplots(): return eval("Figure(), None")
def stem(x): pass
"""
DRAWS = "import matplotlib\ndef draw(fig):\n    fig.canvas.tostring_rgb()\nfig, ax = matplotlib.subplots()\n"
CANVAS = "class Canvas:\n    def tostring_rgb(self): pass\n"


@pytest.fixture(autouse=True)
def no_operations(monkeypatch):
    monkeypatch.setattr("envscan.knowledge.uses.of", lambda _: [])


def install(env, version="3.10.1", backend=""):
    files = {"matplotlib/__init__.py": MATPLOTLIB, "matplotlib/backend.py": backend}
    env.install("matplotlib", version, files)


def test_a_method_that_no_class_has_any_more(env):
    install(env)
    finding = only(job(env, DRAWS + "draw(fig)"))
    assert (finding.id, finding.severity) == ("attribute-missing", "error")
    assert "matplotlib 3.9.4 has it, and 3.10.9 does not" in finding.evidence
    assert "matplotlib<3.10" in finding.fix.commands[-1]


@pytest.mark.parametrize(
    ("backend", "source"),
    [
        (CANVAS, "draw(fig)"),
        ("", "type(fig.canvas).tostring_rgb = print\ndraw(fig)"),
        ("", "if hasattr(fig.canvas, 'tostring_rgb'):\n    draw(fig)"),
        ("", "fig.canvas.never_in_any_release()"),
    ],
)
def test_a_method_that_may_be_there(env, backend, source):
    install(env, backend=backend)
    assert not problems(job(env, DRAWS + source))


def test_a_keyword_gets_the_release_that_has_it(env):
    install(env)
    finding = only(job(env, "import matplotlib\nmatplotlib.stem(1, use_line_collection=True)"))
    assert "matplotlib<3.8" in finding.fix.commands[-1]


ESTIMATOR = """
class Model:
    def __init__(self, penalty="l2"): self.penalty = penalty
    def _validate_params(self):
        if self.penalty not in ("l2", None):
            raise ValueError("The 'penalty' parameter of Model must be 'l2' or None")
    def fit(self): eval("self._validate_params()")
"""


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("Model(penalty='none').fit()", 1),
        ("Model(penalty=None).fit()", 0),
        ("model = Model(penalty='none')\nmodel.penalty = None\nmodel.fit()", 0),
    ],
)
def test_an_estimator_checks_its_options(env, source, status):
    env.install("scikit-learn", "1.6.0", {"sklearn/__init__.py": ESTIMATOR})
    assert job(env, f"from sklearn import Model\n{source}").exit_code == status


STORE = """
class Table:
    def __init__(self): self.shape = ()
class Group:
    def __init__(self): pass
    def __enter__(self): return self
    def __exit__(self, *_): pass
    def __getitem__(self, name): return self._open(name)
    def _open(self, name):
        if name.endswith("/"):
            return Group()
        return Table()
class Loose(Table):
    def __getitem__(self, name): return Table() if name else eval("__import__('re').I")
"""


def test_an_item_of_one_of_the_classes_that_the_source_names(env):
    env.install("store", files={"store.py": STORE})
    works = "import store\nstore.Loose()[''].value\nwith store.Group() as file:\n    file['x'].shape\n"
    assert not problems(job(env, works))
    finding = only(job(env, works + "    file['x'].value\n"))
    assert (finding.id, finding.severity, finding.packages) == ("attribute-missing", "error", ("store",))


NN = """
class Module:
    def __init__(self): object.__setattr__(self, "children", {})
    def add_module(self, name, child): self.children[name] = child
    def __getattr__(self, name):
        if name in self.__dict__.get("children", ()):
            return self.children[name]
        raise AttributeError(name)
class Linear(Module):
    def __init__(self): super().__init__()
class ModuleDict(Module):
    def __init__(self, children):
        super().__init__()
        for name in children:
            self[name] = children[name]
    def __setitem__(self, name, child): self.add_module(name, child)
class Backbone(Module):
    def __init__(self):
        super().__init__()
        self._build()
    def _build(self): self.add_module("stage%d" % 1, print)
"""
CHILDREN = {
    "nn.ModuleDict({'head': print}).head()\nnn.Backbone().stage1()\n": 0,
    "layer = nn.Linear()\nlayer.add_module('he' + 'ad', print)\nlayer.head()\n": 0,
    "nn.Linear().head()\n": 1,
}


@pytest.mark.parametrize("source", CHILDREN)
def test_a_child_that_a_module_is_given_by_name_can_be_called(env, source):
    env.install("torch", "2.5.1", {"torch/__init__.py": "", "torch/nn.py": NN})
    report = job(env, f"from torch import nn\n{source}")
    assert env.run(env.python, "-c", f"from torch import nn\n{source}").returncode == CHILDREN[source]
    assert ("attribute-missing" in problems(report)) == bool(CHILDREN[source])


OPTIONAL = """
class NotInstalled:
    def __getattr__(self, name): raise ModuleNotFoundError("pip install kit[text]")
    def __call__(self, *arguments): raise ModuleNotFoundError("pip install kit[text]")
class Touchy:
    def __getattr__(self, name): raise RuntimeError("not set up")
    def __call__(self, *arguments): pass
Encoder, log = NotInstalled(), Touchy()
"""


def test_a_placeholder_fails_only_where_it_is_called(env):
    env.install("kit", files={"kit.py": OPTIONAL})
    works = "from kit import Encoder, log\nlog('start')\n"
    assert job(env, works).exit_code == 0
    finding = only(job(env, works + "Encoder('tiny')\n"))
    assert (finding.severity, finding.packages, "kit[text]" in finding.summary) == ("error", ("kit",), True)


BASES = """
class Env:
    @property
    def device(self): return "cpu"
class Lenient(Env):
    def __setattr__(self, name, value): pass
"""
HEIRS = {
    "class Mine(Env):\n    def __init__(self): self.device = 'cpu'\nMine()": 1,
    (
        "class Mine(Env):\n    device = None\n    def reset(self): self.device = 'cpu'\nMine().reset()\n"
        "Lenient().device = 'cpu'\n"
        "try:\n    Env().device = 'cpu'\nexcept AttributeError:\n    pass"
    ): 0,
}


@pytest.mark.parametrize("source", HEIRS)
def test_a_property_without_a_setter(env, source):
    env.install("arena", files={"arena.py": BASES})
    text = f"from arena import Env, Lenient\n{source}\n"
    assert env.run(env.python, "-c", text).returncode == HEIRS[source]
    found = [(each.severity, each.packages) for each in problems(job(env, text)).values()]
    assert found == [("error", ("arena",))] * HEIRS[source]


@pytest.mark.parametrize(("holder", "severities"), [("encoder", ["warning"]), ("config", [])])
def test_a_configuration_has_what_its_file_has(env, holder, severities):
    env.install("transformers", "5.1.0", {"transformers/__init__.py": "def build(): return eval('1')"})
    report = job(env, f"import transformers\ntransformers.build().{holder}.task_specific_params\n")
    assert [each.severity for each in problems(report).values()] == severities
