"""What the importer will do, worked out by reading."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from envscan.model.facts.trials import Trial

FailureKind = Literal[
    "module",
    "name",
    "attribute",
    "standard library",
    "other python",
    "unreadable",
    "syntax",
    "no program",
    "generated code",
    "library",
]
ON_A_CONDITION = "it is imported on a condition, or lazily"  # a doubt
CHANGES_IMPORTS = "changes what can be imported"  # a doubt, after a file's path
ON_WINDOWS = "only on Windows"  # a detail
IN_THE_FILE = ("unreadable", "syntax", "no program")  # nothing that runs earlier can mend these
# required: the job cannot start without it. used: the job imports it, perhaps later.
# possible: the job may come to it. installed: only a distribution's main import leads to it.
ImportNeed = Literal["required", "used", "possible", "installed"]


class Extension(NamedTuple):
    """A compiled module that an unconditional import reaches."""

    module: str  # dotted
    path: str
    importer: str = ""  # the module whose import statement reaches it first


class Guarded(NamedTuple):
    """An import in the user's files whose failure need not stop the job."""

    trial: Trial  # the import
    handlers: tuple[str, ...] = ()  # for each `try` around it, the exceptions in order; `!` where it gives up
    instead_of: tuple[Trial, ...] = ()  # it runs only if one of these fails
    modules: tuple[str, ...] = ()  # top-level modules that it comes to, and no unguarded import does
    follows: bool = False  # it is not `trial` itself, but runs only where that has passed
    optional: bool = False  # it waits on a flag, or on another test that reading cannot decide


def catches(handlers: Iterable[str], raised: Sequence[str]) -> bool:
    """`raised` names an exception's class and all its bases."""
    kinds = {*raised, *(("IOError", "EnvironmentError") if "OSError" in raised else ())}
    matches = ([name for name in each.split(",") if name.lstrip("!") in kinds] for each in handlers)
    return any(names and not names[0].startswith("!") for names in matches)


def raised_by(failure: FailureKind, name: str) -> tuple[str, ...]:
    """The exception and its bases, as `catches` takes them; empty where reading cannot tell."""
    if failure in ("unreadable", "no program", "generated code", "library"):
        return ()
    special = {"attribute": ("AttributeError",), "syntax": ("SyntaxError",), "name": ("ImportError",)}
    usual = () if name else ("ModuleNotFoundError", "ImportError")  # of a standard name, either may be raised
    return (*special.get(failure, usual), "Exception", "BaseException")


class BrokenImport(NamedTuple):
    """An import that is predicted to fail."""

    failure: FailureKind
    module: str  # what is missing or damaged, or lacks `name`
    name: str = ""
    provider: str = ""  # the distribution that holds, or should hold, `module`
    found: str = ""  # the file or folder that is there instead
    detail: str = ""  # the Python that it is for, the version that removed it, the error, or the library
    python_path_entry: str | None = None  # as spelled in PYTHONPATH, if `found` comes from there
    recorded: bool = False  # `provider` installed the module, and its file is gone
    importer: str = ""  # the distribution that asks for it; empty for the job and its own files
    site: str = ""  # file and line of the statement
    chain: tuple[str, ...] = ()  # the modules from the job, or from a main import, to that statement
    stops: tuple[str, ...] = ()  # the main imports that fail with it, nearest first
    need: ImportNeed = "installed"
    incidental: bool = False  # `importer` is only a dependency, and nothing else imports that part of it
    doubt: str = ""  # why reading cannot be sure
    changed_by_job: bool = False  # the job's own files may put it in place, which no trial would see
    trial: Trial | None = None
    guards: tuple[Guarded, ...] = ()  # the job's imports that come to it, if all of them are guarded

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    @property
    def wanted(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module

    def doubted(self, is_doubtful: bool) -> "BrokenImport":
        return self._replace(doubt=f"{self.module} may gain it at run time" if is_doubtful else "")


class Shadow(NamedTuple):
    """A project file or folder that is imported in place of an installed or standard module."""

    module: str
    path: str
    place: Literal["working folder", "script's folder", "PYTHONPATH"]
    hidden: str  # the file that it hides
    provider: str = ""  # the distribution of that file; empty for the standard library
    python_path_entry: str | None = None
    is_package: bool = False
    checkout: bool = False  # another copy of the same package
    breaks: str = ""  # what goes through it and needs the hidden one; empty if nothing does
    stops: tuple[str, ...] = ()  # main imports that go through it
    in_job: bool = True  # whether the job's scope goes through it


class DeadEditable(NamedTuple):
    """An editable install whose code is gone."""

    package: str
    project: str
    modules: tuple[str, ...]
    project_exists: bool = False
    lost: str = ""  # what its import hook needs, and is gone


class Imports(NamedTuple):
    # Top-level module -> the other top-level modules that importing it imports directly.
    edges: Mapping[str, tuple[str, ...]] = {}
    # Top-level modules that the job can reach; None where the job has no scope.
    in_scope: tuple[str, ...] | None = None
    extensions: tuple[Extension, ...] = ()  # in import order
    broken: tuple[BrokenImport, ...] = ()
    shadows: tuple[Shadow, ...] = ()
    dead_editables: tuple[DeadEditable, ...] = ()
    guarded: tuple[Guarded, ...] = ()
    first_on_path: tuple[str, ...] = ()  # folders that the job's files add to sys.path
    last_on_path: tuple[str, ...] = ()

    def led_to_by(self, module: str) -> set[str]:
        """The top-level modules that its import comes to."""
        queue, reached = [module], set[str]()
        for each in queue:
            fresh = set(self.edges.get(each, ())) - reached
            reached |= fresh
            queue += fresh
        return reached

    def leading_to(self, modules: Iterable[str]) -> set[str]:
        """The top-level modules whose import comes to one of `modules`, those included."""
        importers: dict[str, list[str]] = {}
        for module, imported in self.edges.items():
            for name in imported:
                importers.setdefault(name, []).append(module)
        queue = list(modules)
        reached = set(queue)
        for module in queue:
            fresh = [name for name in importers.get(module, ()) if name not in reached]
            reached.update(fresh)
            queue += fresh
        return reached


class ImportWalk(NamedTuple):
    imports: Imports = Imports()
    sources: tuple[str, ...] = ()  # every .py file reached: for the integrity probe, too many for a snapshot
