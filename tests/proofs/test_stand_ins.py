"""What reading only suspects is settled by a call on envscan's own data. Each job is also really run."""

import pytest

from envscan import knowledge
from tests.proofs.test_imports import job, only
from tests.proofs.test_stale import PANDAS, runs
from tests.support.envs import problems

APP = """
import pandas
def _walk(): return pandas.column().iteritems()
def each(data, mode="all", verbose=True, rounds=3):
    for _ in data:
        if eval("mode == 'all' and verbose and rounds"):
            _walk()
def set_quiet(): each.__defaults__ = ("all", False, 3)
def of_tuples(data):
    if type(data) is tuple:
        _walk()
def log(data, path="log"):
    for _ in data:
        if eval("'mine' not in path"):
            _walk()
class Model:
    def __init__(self, strict=True): self.strict = strict
    def relax(self): self.strict = False
    def fit(self, X):
        for _ in X:
            if eval("self.strict"):
                _walk()
MODES = ("all", "none")
"""


@pytest.fixture(autouse=True)
def no_operations(monkeypatch):
    monkeypatch.setattr("envscan.knowledge.uses.of", lambda _: [])


@pytest.mark.parametrize(
    ("source", "fails"),
    [
        ("app.each(rows)", True),
        ("app.Model().fit(rows)", True),
        ("app.each(rows, 'none')", False),
        ("app.each(rows, verbose=False)", False),
        ("app.each(rows, rounds=0)", False),
        ("app.each(rows, mode=eval('None'))", False),
        ("app.set_quiet()\napp.each(rows)", False),
        ("app.of_tuples(rows)", False),
        ("app.Model(strict=False).fit(rows)", False),
        ("model = app.Model()\nmodel.relax()\nmodel.fit(rows)", False),
        ("try:\n    app.each(rows)\nexcept AttributeError:\n    pass", False),
    ],
)
def test_a_risk_becomes_an_error_only_where_it_is_reproduced(env, source, fails):
    env.install("pandas", "2.2.3", {"pandas/__init__.py": PANDAS})
    env.install("app", "1.0", {"app.py": APP}, requires=["pandas"])
    report = job(env, f"import app\nrows = eval('[1]')\n{source}\n")
    assert report.exit_code == fails != runs(env)
    assert not fails or only(report).packages == ("app", "pandas")


def test_no_path_of_the_jobs_is_passed_on(env):
    env.install("pandas", "2.2.3", {"pandas/__init__.py": PANDAS})
    env.install("app", "1.0", {"app.py": APP}, requires=["pandas"])
    assert only(job(env, "import app\napp.log(eval('[1]'), path='mine.txt')\n")).severity == "error"


AXES = """
class Axes:
    def grid(self, visible=None, **options):
        for name in eval("options"):
            if name not in TAKEN:
                raise ValueError("keyword grid_%s is not recognized" % name)
class GridSpec:
    def get_geometry(self): pass
"""
FIGURE = (
    "class Figure:\n    def add_subplot(self, _): return eval(\"__import__('matplotlib').axes.Axes()\")\n"
)
PYPLOT = """
from matplotlib import axes, figure
def subplots(count=1, **_):
    made = eval("figure.Figure().add_subplot(1)")
    return eval("figure.Figure(), made if count == 1 else [made] * count")
"""
SOLID = "class Solid(Axes):\n    def grid(self, *_): pass\nAxes.__new__ = lambda _: object.__new__(Solid)\n"
MIXED_IN = "class AxesSubplot(GridSpec, Axes): pass\nAxes.__new__ = lambda _: object.__new__(AxesSubplot)\n"


@pytest.mark.parametrize(
    ("source", "more", "fails"),
    [
        ("plt.subplots()[1].grid(b=True)", "TAKEN = ()", True),
        ("for ax in plt.subplots(2)[1]:\n    ax.grid(b=True)", "TAKEN = ()", True),
        ("plt.subplots()[1].grid(b=True)", "TAKEN = 'b'", False),
        ("plt.subplots()[1].grid(1, 2)", SOLID, False),
        ("plt.subplots(2)[1][0].get_geometry()", "", True),
        ("plt.subplots()[1].get_geometry()", MIXED_IN, False),
    ],
)
def test_the_axes_of_a_figure(env, source, more, fails):
    files = {"__init__": "rcParams = {}\nuse = str", "axes": AXES + more, "figure": FIGURE, "pyplot": PYPLOT}
    env.install("matplotlib", "3.9.4", {f"matplotlib/{name}.py": text for name, text in files.items()})
    report = job(env, f"import matplotlib.pyplot as plt\n{source}\n")
    assert len(problems(report)) == report.exit_code == fails != runs(env)


@pytest.mark.parametrize(
    ("source", "fails"),
    [
        ("numpy.array([1], copy=False)", True),
        ("app.convert(eval('[1]'))", True),
        ("numpy.array(eval('bytes()'), copy=False)", False),
        ("app.view(eval('[1]'))", False),
    ],
)
def test_an_option_that_is_refused_for_some_data(env, source, fails):
    numpy = """
def array(data, copy=True):
    if eval("type(data) is list and not copy"):
        raise ValueError("Unable to avoid copy")
"""
    app = """
import numpy
def convert(data): return numpy.array(data, copy=False)
def view(data): return numpy.array(bytes(len(data)), copy=False)
"""
    env.install("numpy", "2.2.6", {"numpy/__init__.py": numpy})
    env.install("app", "1.0", {"app.py": app}, requires=["numpy"])
    report = job(env, f"import app, numpy\n{source}\n")
    assert report.exit_code == fails != runs(env)
    assert not fails or "numpy<2" in only(report).fix.commands[-1]


def test_the_stand_ins_are_expressions():
    tables = knowledge.load("proofs")["rehearsal"]["stand_ins"]
    rows = [tables[name] for name in ("first", "parts", "objects")] + tables["data"]
    models = tables["models"]
    rows += [models["first"], *models["data"], *models["heirs"].values()]
    rows += [
        {"": row.get("makes") or row.get("to", "0")} for row in models["roles"] + [*models["forced"].values()]
    ]
    for code in [code for row in rows for code in row.values()] + [row["makes"] for row in tables["sources"]]:
        compile(code, "", "eval")


SKLEARN = {
    "sklearn/__init__.py": """
from sklearn import utils
class BaseEstimator: pass
class Metric:
    def _validate_data(self, X): pass
""",
    "sklearn/utils.py": "def get_tags(estimator): return estimator.__sklearn_tags__()\n",
}
ESTIMATORS = """
import sklearn
class Old(sklearn.BaseEstimator):
    def fit(self, X): self._validate_data(X)
class Asking(sklearn.BaseEstimator):
    def fit(self, X): eval("sklearn.utils.get_tags(self)")
class Silent(sklearn.BaseEstimator):
    def fit(self, X): pass
class Choosy(sklearn.BaseEstimator):
    def fit(self, X): assert X == [1], "X has no tags"
"""


@pytest.mark.parametrize(
    ("kind", "fails"), [("Old", True), ("Asking", True), ("Silent", False), ("Choosy", False)]
)
def test_another_packages_estimator(env, kind, fails):
    env.install("scikit-learn", "1.8.0", SKLEARN)
    env.install("app", "1.0", {"app.py": ESTIMATORS}, requires=["scikit-learn"])
    report = job(env, f"import app\napp.{kind}().fit(eval('[1]'))\n")
    assert report.exit_code == fails != runs(env)
    assert not fails or set(only(report).packages) == {"app", "scikit-learn"}
    assert kind != "Asking" or "app>1.0" in only(report).fix.commands[-1]


def test_names_that_no_source_spells(env):
    maker = """
def create(name):
    globals()[name] = dict
class Message:
    DESCRIPTOR = type("Descriptor", (), {"fields_by_name": {"node": None}})
    def __init__(self): eval("exec('self.' + 'node=1')")
"""
    env.install("maker", files={"maker.py": maker})
    assert not problems(job(env, "import maker\nmaker.create('Fit')\nmaker.Fit()\nmaker.Message().node\n"))
    assert runs(env)
