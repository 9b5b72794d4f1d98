"""The job's names and calls against the real objects. Each verdict is compared with really running the job."""

import json

import pytest

from envscan.model.report import snapshot_of
from envscan.sources.proofs import pool
from tests.support.envs import Env, problems, write
from tests.support.pythons import python
from tests.support.sweeps import sweep

LIBRARY = """
import abc, functools, sys
__version__ = "2.1.0"

def load(path, *, strict=False): return Table()
def make() -> "Table": return eval("Table()")
def forwarded(**options): return load("x", **options)
def popping(**options):
    options.pop("verbose", None)
    return load("x", **options)

def renaming(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        options = {key.replace("n_iter", "steps"): value for key, value in options.items()}
        return function(*arguments, **options)
    return wrapper

@renaming
def fit(steps=1): pass

def passing(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options): return function(*arguments, **options)
    return wrapper
@passing
def weigh(mode, *, classes=None): pass
def command():
    def register(function): return eval("lambda: function()", {"function": function})
    return register
def read(chunks=0) -> "Table | Chunks": return eval("Chunks()" if chunks else "Table()")
class Chunks:
    def next(self): pass
    __next__ = next

def safe_load():
    message = f"{__name__}.safe_load has been removed"
    message += sys.argv[0]
    raise AttributeError(message)
def symeig(): raise RuntimeError("symeig was removed. Use eigh.")
def rank():
    if _group is None:
        raise RuntimeError("call start() first, or upgrade: it is no longer implicit")
def start():
    global _group, run
    _group = run = 1
_group = None

def score(mode="mean"):
    if mode not in ("mean", "sum"):
        raise ValueError("unknown mode")

def resize(fast=True):
    import neighbour
    return neighbour.cubic() if fast else neighbour.ANTIALIAS
def scale(fast):
    import neighbour
    return neighbour.cubic() if fast else neighbour.LINEAR
def export():
    try:
        import absent
    except ImportError:
        raise ImportError("export needs absent")
def plot():
    try:
        import absent
    except ImportError:
        pass
class Info: pass
class Sized(map):
    __slots__ = ()
def Field(default): return Info()
class Model:
    def __init__(self): self.name = "run"
def lazy(function): return property(function)
class Switch:
    def __bool__(self): raise TypeError("ask for its value")
    def read(self): return eval("1")
switch = Switch()
def register_accessor(name): eval("setattr")(Table, name, lambda self: 1)
def extend():
    Table.progress = lambda self: 1

class Table:
    '''
    append : bool
        A help text is no attribute.
    '''
    def __init__(self, rows=0):
        self.rows, self.hook = rows, print
    def __iter__(self): return Chunks()
    def concat(self, other=None): return self
class Wrapper:
    def __init__(self, inner): self.inner = inner
    def __getattr__(self, name): return getattr(self.inner, name)
class Metric(abc.ABC):
    @abc.abstractmethod
    def compute(self): pass
    @abc.abstractmethod
    def reset(self): pass
class Stage:
    def apply(self, image, boxes): raise NotImplementedError
    def __call__(self, image): return self.apply(image, None)
    def leniently(self, image):
        try: return self.apply(image, None)
        except TypeError: return self.apply(image)
"""

TIMED = "def timed(f):\n    def wrapper(): return f()\n    return wrapper\n"
FAILING = {
    "a name": ("lib.loads('x')", "imported-name-missing"),
    "a submodule's name, by an alias": (
        "import lib.io as io\nopener = io\nopener.read()",
        "imported-name-missing",
    ),
    "after an object that has no truth": ("lib.switch.read()\nlib.gone()", "imported-name-missing"),
    "a keyword": ("lib.load('x', verbose=True)", "arguments-refused"),
    "a keyword from a dict": ("options = {'verbose': 1}\nlib.load('x', **options)", "arguments-refused"),
    "a keyword that is passed on": ("lib.forwarded(verbose=True)", "arguments-refused"),
    "a keyword behind a decorator": ("lib.fit(epochs=1)", "arguments-refused"),
    "too many arguments": ("lib.load('x', True)", "arguments-refused"),
    "too few": ("lib.load()", "arguments-refused"),
    "a base's keyword": (
        "class Mine(lib.Table):\n    def __init__(self):\n        super().__init__(size=1)\nMine()",
        "arguments-refused",
    ),
    "a method": ("table = lib.Table()\ntable.append(1)", "attribute-missing"),
    "a result's method": ("lib.load('x').concat().append(1)", "attribute-missing"),
    "an annotated result's": ("lib.make().append(1)", "attribute-missing"),
    "an annotated parameter's": (
        "def f(table: lib.Table):\n    table.append(1)\nf(eval('lib.Table()'))",
        "attribute-missing",
    ),
    "a member's": (
        "class Run:\n    def __init__(self):\n        self.table = lib.Table()\n    def go(self):\n        self.table.append(1)\nRun().go()",
        "attribute-missing",
    ),
    "a method under its earlier name": (
        "class Mine(lib.Stage):\n    def _apply(self, image, boxes): pass\nMine()(1)",
        "call-fails",
    ),
    "a method that its base gives more": (
        "class Mine(lib.Stage):\n    def apply(self, image): pass\nMine()(1)",
        "arguments-refused",
    ),
    "a new abstract method": ("class Mine(lib.Metric):\n    def compute(self): pass\nMine()", "call-fails"),
    "a function that says it is gone": ("lib.symeig()", "call-fails"),
    "a value": ("lib.score(mode='max')", "call-fails"),
    "a neighbour's name": ("lib.resize(fast=False)", "imported-name-missing"),
    "a neighbour that is absent": ("lib.export()", "module-missing"),
    "in main": (
        "def main():\n    for _ in range(len(sys.argv)):\n        lib.gone()\nif __name__ == '__main__':\n    main()",
        "imported-name-missing",
    ),
    "in another file": ("import local\nlocal.train()", "imported-name-missing"),
    "a module that another file's function imports": ("import local\nlocal.log()", "required-module-missing"),
    "under a decorator": (
        "def timed(f):\n    return lambda: f()\n@timed\ndef main():\n    lib.gone()\nmain()",
        "imported-name-missing",
    ),
    "past a usage check": ("if not sys.argv:\n    sys.exit(2)\nlib.gone()", "imported-name-missing"),
    "the wrong handler": ("try:\n    lib.gone()\nexcept KeyError:\n    pass", "imported-name-missing"),
    "a handler that gives up": (
        "try:\n    lib.gone()\nexcept Exception:\n    sys.exit(1)",
        "imported-name-missing",
    ),
    "the fallback too": (
        "try:\n    lib.gone()\nexcept AttributeError:\n    lib.older()",
        "imported-name-missing",
    ),
    "a version test that holds": (
        "if tuple(map(int, lib.__version__.split('.')[:2])) >= (2, 0):\n    lib.gone()",
        "imported-name-missing",
    ),
    "the second function under one decorator": (
        f"{TIMED}@timed\ndef a(): pass\n@timed\ndef b(): lib.gone()\na()\nb()",
        "imported-name-missing",
    ),
    "a handler for the job's own error": (
        "class Stop(Exception): pass\ntry:\n    lib.gone()\nexcept Stop:\n    pass",
        "imported-name-missing",
    ),
    "after its retries": (
        "def f():\n    for _ in range(3):\n        try:\n            return lib.gone()\n        except Exception as e:\n            last = e\n    raise last\nf()",
        "imported-name-missing",
    ),
    "a flag that a handler sets": (
        "try:\n    lib.gone\n    FINE = True\nexcept AttributeError:\n    FINE = False\nif not FINE:\n    raise RuntimeError",
        "imported-name-missing",
    ),
    "in finally": (
        "try:\n    try:\n        lib.load()\n    finally:\n        lib.gone()\nexcept TypeError:\n    pass",
        "imported-name-missing",
    ),
    "past the help": ("if '--help' in sys.argv:\n    sys.exit(0)\nlib.load()", "arguments-refused"),
    "past advice to install": (
        "sys.stderr.write('try: pip install -r a.txt')\nlib.load()",
        "arguments-refused",
    ),
    "a name like a display's": ("lib.DISPLAY", "imported-name-missing"),
    "a name that its own object has": ("def f(self):\n    self.gone = 1\nlib.gone", "imported-name-missing"),
    "a generator that is run through": (
        "def rows():\n    yield lib.gone()\nfor _ in enumerate(rows()): pass",
        "imported-name-missing",
    ),
    "a partial": ("import functools\nfunctools.partial(lib.load, verbose=1)('x')", "arguments-refused"),
    "a private method of a manager": (
        "class Run:\n    def __go(self): lib.gone()\n    def __enter__(self): self.__go()\n    def __exit__(self, *_): pass\nwith Run(): pass",
        "imported-name-missing",
    ),
    "its own refusal of the version": (
        "if lib.__version__ < '3':\n    sys.exit('needs lib 3')",
        "call-fails",
    ),
    "its own refusal of this Python": (
        "if sys.version_info < (4,):\n    raise OSError('too old')",
        "call-fails",
    ),
    "options in a global dict": (
        "OPTIONS = dict(verbose=1)\ndef f(): lib.load('x', **OPTIONS)\nf()",
        "arguments-refused",
    ),
    "a table of functions": (
        "def a(): lib.gone()\nJOBS = {'a': a}\ndef f(): JOBS['a']()\nf()",
        "imported-name-missing",
    ),
    "too many arguments behind a decorator": ("lib.weigh('even', lib.Sized(str, []))", "arguments-refused"),
    "a method that neither result has": ("lib.read().append(1)", "attribute-missing"),
    "a refusal that is put together": ("lib.safe_load()", "call-fails"),
    "on the first process": (
        "import os\nrank = int(os.getenv('RANK', 0))\ndef save():\n    if rank != 0:\n        return\n    lib.gone()\nsave()",
        "imported-name-missing",
    ),
    "an iterator's method": ("iter(lib.Table()).previous()", "attribute-missing"),
    "the status of main": ("def main(): lib.gone()\nraise SystemExit(main())", "imported-name-missing"),
    "an item of its own object": (
        "class Rows:\n    def __getitem__(self, at): lib.gone()\nRows()[0]",
        "imported-name-missing",
    ),
    "a loop over its own object": (
        "class Rows:\n    def __iter__(self): yield lib.gone()\nfor _ in Rows(): pass",
        "imported-name-missing",
    ),
    "steps that an object keeps": (
        "class Chain:\n    def __init__(self, steps): self.steps = steps\n    def run(self):\n        for step in self.steps: step()\nChain([lambda: lib.gone()]).run()",
        "imported-name-missing",
    ),
    "its own test of the version": ("assert lib.__version__.startswith('1.'), 'needs lib 1'", "call-fails"),
}
WORKING = {
    "a name that the job registers": "lib.register_accessor('mine')\nlib.Table().mine()",
    "a base that tries both": "class Mine(lib.Stage):\n    def apply(self, image): pass\nMine().leniently(1)",
    "a method that a decorator gives": (
        "def give(kind): return eval('type')('Mine', (kind,), {'apply': print})\n"
        "@give\nclass Mine(lib.Stage): pass\nMine()(1)"
    ),
    "plain": "lib.load('x', strict=True).concat().hook()\nlib.resize()\nlib.plot()\nlib.score('sum')",
    "a keyword that is taken out": "lib.popping(verbose=True)",
    "a keyword that a decorator renames": "lib.fit(n_iter=1)",
    "a dict that was changed": "options = {'verbose': 1}\noptions.clear()\nlib.load('x', **options)",
    "state that a call sets": "lib.start()\nlib.rank()\nlib.run",
    "a method that a call adds": "lib.extend()\nlib.Table().progress()",
    "a method that the job adds": "lib.Table.append = lambda self, row: 1\nlib.Table().append(1)",
    "a function that the job replaces": "lib.load = lambda verbose: 1\nlib.load(verbose=1)",
    "a class that the job replaces": "class Mine:\n    def __init__(self, size): pass\nlib.Table = Mine\nlib.Table(size=1)",
    "a shim in a module's dict": "vars(lib).update(gone=print)\nlib.gone()",
    "a mock": "from unittest import mock\nmock.patch.object(lib, 'load').start()\nlib.load(verbose=1)",
    "a model's field": "class Config(lib.Model):\n    name = lib.Field('run')\nConfig().name.upper()",
    "two results under one decorator": f"{TIMED}@timed\ndef a(): return lib.Table()\n@timed\ndef b(): return []\na()\nb().append(1)",
    "a result that has changed": "rows = lib.Table()\ndef get(): return rows\nget()\nrows = []\nget().append(1)",
    "its own test, which raises": "def old():\n    if lib.__version__ > '2':\n        raise OSError\ntry:\n    old()\n    lib.gone()\nexcept OSError:\n    pass",
    "a handler that raises other errors": "try:\n    lib.load()\nexcept TypeError as error:\n    if 'path' not in str(error):\n        raise",
    "a method that one result has": "lib.read(9).next()\nlib.read().concat()",
    "a global dict that is changed": "OPTIONS = {'verbose': 1}\ndef tidy(): OPTIONS.pop('verbose')\neval('tidy()')\ndef f(): lib.load('x', **OPTIONS)\nf()",
    "an empty dict": "for name, value in {}.items():\n    lib.gone()",
    "an inner dict that is changed": "ALL = {'a': {}}\nfor each in ALL.values():\n    each['path'] = 'x'\nlib.load(**ALL['a'])",
    "one of two dicts that is changed": "a, b = {}, {}\nc = a if sys.argv else b\nc['path'] = 'x'\nlib.load(**a)",
    "an object's dict that is changed": "class Run:\n    def __init__(self): self.options = {}\n    def fill(self): self.options['path'] = 'x'\nrun = Run()\neval('run.fill()')\nlib.load(**run.options)",
    "a wrapper": "lib.Wrapper([]).append(1)",
    "a name that is bound again": "table = lib.Table()\ntable = eval('[]')\ntable.append(1)",
    "a parameter of the same name": "def f(lib):\n    lib.append(1)\nf([])",
    "a package's branch for another release": "lib.resize(fast=bool(sys.argv))",
    "try": "try:\n    lib.gone()\nexcept AttributeError:\n    pass",
    "try, in the caller": "import local\ntry:\n    local.train()\nexcept Exception:\n    pass",
    "suppress": "import contextlib\nwith contextlib.suppress(TypeError):\n    lib.load()",
    "a manager of its own": "class Quiet:\n    def __enter__(self): pass\n    def __exit__(self, *_): return True\nwith Quiet():\n    lib.gone()",
    "hasattr": "if hasattr(lib, 'gone'):\n    lib.gone()\nelse:\n    lib.start()",
    "hasattr of an object": "table = lib.Table()\nhasattr(table, 'append') and table.append(1)",
    "getattr": "getattr(lib, 'gone', print)()",
    "a version test": "if lib.__version__ < '2':\n    lib.gone()",
    "one that cannot be read": "version = eval('2')\nif version < 2:\n    lib.gone()",
    "a constant": "LEGACY = False\nif LEGACY:\n    lib.gone()",
    "an argument": "def f(legacy=False):\n    if legacy:\n        lib.gone()\nf()",
    "never called": "import local\ndef old():\n    lib.gone()",
    "after a return": "def f():\n    return\n    lib.gone()\nf()",
    "an empty loop": "for each in []:\n    lib.gone()",
    "another file's main block": "import program",
    "an annotation that is postponed": "def f(x: 'lib.Gone'): pass",
    "a vendored copy": "import os\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'vendor'))\nimport neighbour\nneighbour.ANTIALIAS",
}
PERHAPS = {
    "a flag": "if len(sys.argv) > 5:\n    lib.gone()",
    "after an early return": "def f():\n    if sys.argv:\n        return\n    lib.gone()\nf()",
    "a property with a setter": "class Run:\n    @property\n    def old(self): return sys.argv[1:]\n    @old.setter\n    def old(self, value): pass\nif Run().old:\n    lib.gone()",
    "a package's kind of property": "class Run:\n    @lib.lazy\n    def old(self): pass\nif Run().old is not None:\n    lib.gone()",
    "after a raise that leaves a try": "try:\n    if sys.argv:\n        raise OSError\n    lib.gone()\nexcept OSError:\n    pass",
    "an argument that may be absent": "try:\n    sys.argv[1]\nexcept IndexError:\n    pass\nelse:\n    lib.gone()",
    "after an exit with a result": "def check(): pass\nif sys.argv:\n    sys.exit(check())\nlib.gone()",
    "an option that is empty": "import argparse\np = argparse.ArgumentParser()\np.add_argument('--more', nargs='*', default=[])\nfor each in p.parse_args().more:\n    lib.gone()",
    "a task whose error is kept": "import asyncio\nasync def f(): lib.gone()\nasync def main(): await asyncio.gather(f(), return_exceptions=True)\nasyncio.run(main())",
    "a count that is 0": "import argparse\np = argparse.ArgumentParser()\np.add_argument('--n', default=0)\nfor _ in range(p.parse_args().n):\n    lib.gone()",
    "behind a decorator with arguments": "@lib.command()\ndef main():\n    if not sys.argv:\n        lib.gone()\nmain()",
    "a rank that may be -1": "import os\nrank = int(os.getenv('RANK', -1))\nif rank == 0:\n    lib.gone()",
    "a matrix's rank": "rank = len(sys.argv)\nif rank == 0:\n    lib.gone()",
    "a transform": "class Flip:\n    def __call__(self): lib.gone()\nlib.Wrapper([Flip()])",
    "a function that is mapped": "list(map(lambda _: lib.gone(), sys.argv[1:]))",
    "a callback": "import atexit\natexit.unregister(lambda: lib.gone())",
    "files that may not be there": "import glob\nfor each in glob.glob('*.csv'):\n    lib.gone()",
    "a package's branch with a name that has gone": "lib.scale(fast=bool(sys.argv))",
}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return installed(Env(tmp_path_factory.mktemp("calls")))


def installed(env):
    env.install("lib", "2.1.0", {"lib/__init__.py": LIBRARY, "lib/io.py": ""})
    gone = "def __getattr__(name):\n    raise AttributeError(name + ' was removed' * (name == 'LINEAR'))\n"
    env.install("neighbour", files={"neighbour.py": f"def cubic(): pass\n{gone}"})
    write(
        env.project / "local.py", "import lib\ndef train():\n    lib.gone()\ndef log():\n    import absent\n"
    )
    write(env.project / "program.py", "import lib\nif __name__ == '__main__':\n    lib.gone()\n")
    write(env.project / "vendor/neighbour.py", "ANTIALIAS = 1\n")
    return env


def judged(env, source, runs):
    write(env.project / "job.py", f"import sys\nimport lib\n{source}\n")
    assert (env.run(env.python, "-B", "job.py").returncode == 0) == runs
    report = env.scan(scripts=[env.project / "job.py"])
    assert report.complete
    return list(problems(report).values())


@pytest.mark.parametrize("case", FAILING)
def test_what_the_job_surely_reaches_is_an_error(env, case):
    source, check = FAILING[case]
    [finding] = judged(env, source, runs=False)
    assert (finding.severity, finding.id) == ("error", check)
    assert any(".py:" in line and str(env.project) in line for line in finding.evidence)


@pytest.mark.parametrize("case", WORKING)
def test_a_job_that_works_is_left_alone(env, case):
    assert not judged(env, WORKING[case], runs=True)


@pytest.mark.parametrize("case", PERHAPS)
def test_what_it_only_may_reach_is_a_warning(env, case):
    assert [each.severity for each in judged(env, PERHAPS[case], runs=True)] == ["warning"]


@pytest.mark.parametrize("minor", sweep([6, 13], slow=[7, 9, 14]))
def test_other_pythons_are_judged_alike(tmp_path, minor):
    env = installed(Env(tmp_path, python(minor) or pytest.skip(f"no Python 3.{minor}")))
    scripts = {
        f"{number}.py": case
        for number, case in enumerate([*WORKING.values(), *(each for each, _ in FAILING.values())])
    }
    for name, source in scripts.items():
        write(env.project / name, f"import sys\nimport lib\n{source}\n")
    proofs = snapshot_of(env.scan(scripts=[env.project / name for name in scripts])).proofs
    # A failure in local.py is that of the script which calls it, and is told once.
    failing = {each.site.rpartition("/")[2].partition(":")[0] for each in proofs.failures if each.sure}
    assert not proofs.unproved
    assert failing == {
        name for name, source in list(scripts.items())[len(WORKING) :] if "local." not in source
    } | {"local.py"}


def test_it_works_without_fork_as_on_windows(env, monkeypatch):
    monkeypatch.setattr(pool, "_CAN_FORK", False)
    assert [each.severity for each in judged(env, "lib.load()", runs=False)] == ["error"]
    assert [each.severity for each in judged(env, "import neighbour\nneighbour.cubic(1)", runs=False)] == [
        "error"
    ]
    assert env.scan().exit_code == 0


def test_a_finding_has_the_line_and_what_is_there_instead(env):
    [finding] = judged(env, "lib.load('x', strickt=True)", runs=False)
    assert f"the job comes to it in {env.project / 'job.py'}:3" in finding.evidence
    assert "this release has strict" in finding.evidence


def test_the_projects_own_pin_is_the_release_that_has_it(env):
    write(env.project / "requirements.txt", "lib==1.4\n")
    [finding] = judged(env, "lib.Table().append(1)", runs=False)
    (env.project / "requirements.txt").unlink()
    assert "lib==1.4" in finding.fix.commands[-1]


def test_a_notebook_is_gone_through_by_its_cells(env):
    cells = [{"cell_type": "code", "source": each} for each in ("%time x = 1\nimport lib", "lib.load()")]
    write(env.project / "job.ipynb", json.dumps({"cells": cells}))
    [finding] = problems(env.scan(scripts=[env.project / "job.ipynb"])).values()
    assert f"the job comes to it in {env.project / 'job.ipynb'}, code cell 2" in finding.evidence


@pytest.mark.parametrize(
    ("command", "status"),
    [("python -m program", 1), ("timeout 9 python program.py", 1), ("python -m local", 0)],
)
def test_a_command_is_gone_through(env, command, status):
    assert env.envscan("run", "--check", "--", *command.split()).returncode == status
