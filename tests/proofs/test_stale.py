"""What an installed package asks of a neighbour that has dropped it. Each job is also really run."""

import pytest

from tests.proofs.test_imports import job, only
from tests.support.envs import Env, problems

PANDAS = """
class Column:
    def items(self): return []
class DatetimeIndex: pass
class Index:
    def append(self, other): pass
def column(): return eval("Column()")
def stamp(): return eval("DatetimeIndex()")
class Client:
    def __init__(self, timeout=1): pass
"""
APP = """
import collections, os, pandas

class _Client(pandas.Client):
    def __init__(self, **options):
        options.setdefault("timeout", 5)
        super().__init__(**options)
def connect(): return _Client(proxies=None)

def _walk(column): return column.iteritems()
def _deep(column, depth): return _deep(column, depth - 1) if depth else _walk(column)
def summary(verbose=False):
    return _deep(pandas.column(), 9) if verbose else None
def each():
    for _ in os.environ:
        _walk(pandas.column())
def lazily():
    yield _walk(pandas.column())
def by_callback(): return list(map(_walk, [pandas.column()]))
def grow(): return pandas.column().append({}, ignore_index=True)
def frequency(): return pandas.stamp().is_all_dates

class Step:
    def apply(self, column): return _walk(column)
def pipeline(): return eval("Step()").apply(pandas.column())

def caught():
    try:
        _walk(pandas.column())
    except AttributeError:
        pass
def tested():
    column = pandas.column()
    if hasattr(column, "items"):
        return column.items()
    return column.iteritems()
def grow_a_list():
    rows = eval("[]")
    return rows.append({})
def other_arguments(): return eval("collections.Counter()").update(rows=1)
"""


@pytest.fixture(autouse=True)
def no_operations(monkeypatch):
    monkeypatch.setattr("envscan.knowledge.uses.of", lambda _: [])


def install(env: Env, more: str = "") -> None:
    env.install("pandas", "2.2.3", {"pandas/__init__.py": PANDAS})
    env.install("app", "1.0", {"app.py": APP + more}, requires=["pandas"])


def runs(env: Env) -> bool:
    return env.run(env.python, env.project / "job.py").returncode == 0


@pytest.mark.parametrize(
    ("call", "severity", "word"),
    [
        ("app.connect()", "error", "proxies"),
        ("app.summary(verbose=True)", "error", "iteritems"),
        ("app.grow()", "error", "append"),
        ("app.frequency()", "error", "is_all_dates"),
        ("app.each()", "warning", "iteritems"),
        ("list(app.lazily())", "warning", "iteritems"),
        ("app.by_callback()", "warning", "iteritems"),
        ("app.pipeline()", "warning", "iteritems"),
    ],
)
def test_both_ends_are_named(env, call, severity, word):
    install(env)
    finding = only(job(env, f"import app\n{call}\n"))
    assert (finding.severity, finding.packages) == (severity, ("app", "pandas"))
    assert word in finding.summary
    assert word == "proxies" or "pandas<" in finding.fix.commands[-1]
    assert not runs(env)


def test_what_is_guarded_or_not_reached(env):
    install(env)
    calls = "summary caught tested grow_a_list other_arguments".split()
    assert not problems(job(env, "import app\n" + "".join(f"app.{each}()\n" for each in calls)))
    assert runs(env)


def test_a_module_that_is_imported_after_the_first_call(env):
    env.install("pandas", "2.2.3", {"pandas/__init__.py": PANDAS})
    env.install("app", "1.0", {"app/__init__.py": "def start(): print()\n", "app/late.py": APP})
    assert job(env, "import app\napp.start()\nimport app.late\napp.late.summary(True)\n").exit_code == 1


def test_an_unknown_object_that_has_the_member_is_no_error(env):
    install(env, "def count(table): return table.iteritems()\n")
    env.install("tables", files={"tables.py": "def iteritems(): pass\n"})
    assert job(env, "import app, tables\napp.count(eval('tables'))\n").exit_code == 0
    assert runs(env)


@pytest.mark.parametrize(("member", "is_said"), [("iteritems", False), ("items", True)])
def test_a_neighbour_that_is_not_loaded_yet_is_read(env, member, is_said):
    env.install("pandas", "2.2.3", {"pandas/__init__.py": f"class Column:\n    def {member}(self): pass\n"})
    late = "import os\ndef walk(column):\n    if os.getenv('FANCY'):\n        column.iteritems()\n"
    env.install("app", "1.0", {"app.py": late + "def make():\n    import pandas\n"}, requires=["pandas"])
    assert bool(problems(job(env, "import app\napp.walk(eval('0'))\n"))) == is_said


def test_a_package_may_bring_the_member_back(env):
    install(env, "def mend(): pandas.Column.iteritems = pandas.Column.items\n")
    assert not problems(job(env, "import app\napp.mend()\napp.summary(True)\n"))
    assert runs(env)


@pytest.mark.parametrize(
    ("rows", "severities"),
    [
        ("rows = [x for x in (1, 2) if x > 1]", ["error"]),
        ("rows = [x for x in (1, 2) if x > 2]", []),
        ("rows = sorted([x for x in sys.argv if x == '-v'])", ["warning"]),
        ("rows = filter(str.isdigit, sys.argv)", ["warning"]),
        ("rows = {x: 1 for x in sys.argv if x == '-v'}.items()", ["warning"]),
        ("rows = []\nfor x in sys.argv:\n    if x == '-v':\n        rows.append(x)", ["warning"]),
        ("rows = []\nfor x in sys.argv:\n    rows.append(x)", ["error"]),
    ],
)
def test_a_filter_may_leave_nothing_for_a_loop(env, rows, severities):
    install(env)
    report = job(env, f"import pandas, sys\n{rows}\nfor _ in rows:\n    pandas.absent()\n")
    assert [each.severity for each in problems(report).values()] == severities
    assert runs(env) == (severities != ["error"])
