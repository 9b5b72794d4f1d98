"""Calls that reading does not suspect are tried on stand-ins. Each job is also really run."""

import pytest

from tests.proofs.test_imports import job, only
from tests.proofs.test_stale import runs
from tests.support.envs import problems

SKLEARN = """
class Result:
    score = 1.0
def check(data, strict=True): return Result()
def measure(data, by):
    if by != "squares":
        raise ValueError("Unknown metric %r" % by)
class Scorer:
    def measure(self, data, by): return [*map(measure, [data], [by])]
def cross(model, data): model.fit(data)
LATER = {"import": lambda: __import__("sklearn.externals")}
def later(data): LATER.get("import")()
def positive(data):
    if min(data) < 5:
        raise ValueError("too small")
"""
# Reading sees nothing in a lambda that comes from a table.
APP = """
import sklearn, threading
STEPS = {
    "name": lambda data: sklearn.validate(data),
    "keyword": lambda data: sklearn.check(data, finite=True),
    "choice": lambda data: sklearn.measure(data, "ls"),
    "member": lambda data: sklearn.check(data).scores,
    "class": lambda data: sklearn.check(data).score[0],
    "module": lambda data: __import__("sklearn.externals"),
    "values": lambda data: sklearn.positive(data),
    "nothing": lambda data: None,
    "python": lambda data: threading.Thread(data),
    "view": lambda data: exec("raise ValueError('assignment destination is read-only')"),
}
class Model:
    def __init__(self, step): self.step = step
    summary = property(lambda self: STEPS.get(self.step)(0))
    def relax(self): self.step = "nothing"
    def fit(self, data):
        STEPS.get(self.step)(data)
        return self
class Chain:
    def __init__(self, models): self.models = models
    def fit(self, data): return [each.fit(data) for each in self.models]
def run(step): STEPS.get(step)(None)
def call(function, data): function(data)
def show(data): STEPS.get("name")(data)
class Registry:
    def __getattr__(self, _): return lambda name: lambda function: STEPS.update({name: function})
registry = Registry()
def choose(step): return [Model(step)].pop()
def save(model, data, path): open(path, "w").write(model.step)
def load(path): return [Model(open(path).read())].pop()
class Writer:
    def __init__(self, **options): [sklearn.check(0, **each) for each in filter(None, [options])]
def tidy(data, step):
    try: STEPS.get(step)(data)
    except TypeError:
        raise SyntaxError("it could not be tidied")
def create_model(name):
    if [name].count("small") == 0:
        raise RuntimeError("Unknown model (%s)" % name)
    return choose("nothing")
def compare(data, span=None):
    if [span].count(None):
        raise ValueError("you must specify the span parameter")
"""
HEAD = "import app, os\nrows = [7, 8, 9]\n"


@pytest.fixture(autouse=True)
def packages(env, monkeypatch):
    monkeypatch.setattr("envscan.knowledge.uses.of", lambda _: [])
    env.install("scikit-learn", "1.8.0", {"sklearn/__init__.py": SKLEARN})
    env.install("app", "1.0", {"app.py": APP}, requires=["scikit-learn"])


@pytest.mark.parametrize("step", ["name", "keyword", "choice", "member", "class", "module"])
def test_a_failure_between_releases_is_an_error(env, step):
    source = f"def fit(model):\n    return model.fit(rows)\nfit(app.Model({step!r}))\n"
    finding = only(job(env, HEAD + source))
    assert finding.severity == "error"
    assert set(finding.packages) == ({"app"} if step == "class" else {"app", "scikit-learn"})
    assert not runs(env)


def test_a_mode_of_the_jobs_that_is_refused(env):
    finding = only(job(env, HEAD + "import sklearn\nsklearn.Scorer().measure(rows, by='ls')\n"))
    assert (finding.id, finding.packages) == ("arguments-refused", ("scikit-learn",))
    assert not finding.fix.commands
    assert not runs(env)


@pytest.mark.parametrize(
    ("source", "failing", "working"),
    [
        ("app.choose({!r}).fit(rows)", "name", "nothing"),
        ("app.save(app.Model({!r}), rows, 'a.bin')\napp.load('./a.bin').fit(rows)", "name", "nothing"),
        ("import torch\napp.Model({!r}).fit(torch.ones(3).numpy())", "name", "nothing"),
        ("app.Model({!r}).fit(eval('rows'))", "member", "nothing"),
        ("app.Model({!r}).summary", "keyword", "nothing"),
        ("app.tidy(rows, {!r})", "keyword", "nothing"),
        ("app.Writer({}=False)", "finite", "strict"),
        ("app.create_model({!r}).fit(rows)", "later", "small"),
        ("app.compare(rows{})", "", ", span=1"),
    ],
)
def test_the_ways_to_a_call_that_fails(env, source, failing, working):
    tensor = "class Tensor:\n    def numpy(self): pass\ndef ones(_): return Tensor()"
    env.install("torch", "2.5.1", {"torch/__init__.py": tensor})
    arrays = "class RandomState:\n    def __init__(self, seed): pass\n    def rand(self, *_): return [0.5]"
    env.install("numpy", "2.1.0", {"numpy/__init__.py": "from . import random", "numpy/random.py": arrays})
    head = HEAD + "import numpy\n" * ("numpy" in source)
    assert "app" in only(job(env, head + source.format(failing))).packages
    assert not runs(env)
    assert not problems(job(env, head + source.format(working)))
    assert runs(env)


def test_a_package_that_its_framework_calls_back_should_move(env):
    finding = only(job(env, HEAD + "import sklearn\nsklearn.cross(app.Model('class'), rows)\n"))
    assert finding.packages == ("app", "scikit-learn")
    assert "app>1.0" in finding.fix.commands[-1]


def test_pythons_own_library_refuses_a_package(env):
    assert only(job(env, HEAD + "app.Model('python').fit(rows)\n")).packages == ("app",)
    assert not runs(env)


@pytest.mark.parametrize("is_known", [True, False])
def test_what_a_foundation_has_come_to_refuse_counts_for_data_of_a_known_form(env, is_known):
    env.install("pandas", "3.0.0", {"pandas/__init__.py": "def __getattr__(_): raise AttributeError"})
    report = job(
        env, HEAD + f"import pandas\napp.Model('view').fit({'rows' if is_known else 'eval(os.sep)'})"
    )
    assert report.exit_code == is_known
    assert not is_known or only(report).packages == ("app", "pandas")
    assert not is_known or "<3" in only(report).fix.commands[-1]


def test_nor_for_a_table_whose_columns_differ_in_type(env):
    env.install("pandas", "3.0.0", {"pandas/__init__.py": "def __getattr__(_): raise AttributeError"})
    assert not problems(
        job(env, HEAD + "import pandas\napp.Model('view').fit([[1, 0.5], [2, 0.1], [3, 0.3]])")
    )


SKIMAGE = """
def structural_similarity(a, channel_axis=None, **kwargs):
    if channel_axis:
        options = {}
        options.update(kwargs)
        return structural_similarity(a, **options)
    if len(a) < eval("kwargs.get('win', 7)"):
        raise ValueError("win_size exceeds image extent")
"""


@pytest.mark.parametrize(
    ("arguments", "more", "severities"),
    [
        ("rows, multichannel=True", "", ["error"]),
        ("rows, multichannel=True, data_range=255", "", ["error"]),
        ("rows, multichannel=True, win=0.5", "", ["warning"]),
        ("rows * 3, multichannel=True", "", ["warning"]),
        ("rows * 3, multichannel=False", "", []),
        ("rows * 3, multichannel=True", "    print(kwargs)", []),
    ],
)
def test_a_dropped_keyword_that_is_ignored(env, arguments, more, severities):
    env.install("scikit-image", "0.25.2", {"skimage/__init__.py": "import sklearn" + SKIMAGE + more})
    found = problems(job(env, HEAD + f"import skimage\nskimage.structural_similarity({arguments})")).values()
    assert [each.severity for each in found] == severities
    assert all("multichannel=" in each.summary for each in found)
    assert runs(env) == (severities != ["error"])


@pytest.mark.parametrize(
    "source",
    [
        "@app.registry.steps('name')\ndef mine(data): pass",
        "app.STEPS.update(name=len)",
    ],
)
def test_a_job_that_changes_a_packages_table(env, source):
    assert job(env, f"{HEAD}{source}\napp.Model('name').fit(rows)").exit_code == 0
    assert runs(env)


def test_a_job_that_avoids_it_is_left_alone(env):
    source = """
app.Model("values").fit(rows)
mended = app.Model("name")
mended.relax()
mended.fit(rows)
perhaps = app.Model("name")
chain = app.Chain([perhaps])
if os.getpid():
    perhaps.step = "nothing"
chain.fit(rows)
listed = [app.Model("name")]
for each in filter(None, listed):
    each.relax()
app.Chain(listed).fit(rows)
options = {"step": "name"}
alias = options
alias.update(step="nothing")
app.Model(**options).fit(rows)
try:
    app.Model("name").fit(rows)
except AttributeError:
    app.STEPS.update(name=len)
app.Model("name").fit(rows)
"""
    assert job(env, HEAD + source).exit_code == 0
    assert runs(env)


@pytest.mark.parametrize(
    "source",
    [
        "app.run('name')",  # there is no data to stand in for
        "app.call(lambda data: app.run('name'), rows)",  # a function of the job's is never called
        "app.show(rows)",  # it may act outside its process
        "import torch\napp.Model('name').fit(torch.Model(rows))",  # nor is torch, for another package's sake
    ],
)
def test_what_is_not_tried(env, source):
    env.install("torch", "2.5.1", {"torch/__init__.py": "class Model(list): pass"})
    assert job(env, HEAD + source + "\n").exit_code == 0
