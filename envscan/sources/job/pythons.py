"""A Python's command line as a launch: its interpreter, its variables and what it imports."""

import os
import re
from collections.abc import Mapping, Sequence

from envscan import knowledge
from envscan.model.facts.job_file import ONLY_ASKS
from envscan.model.variables import allowed
from envscan.sources.job import installs, launchers, syntax
from envscan.sources.job.arguments import deciding
from envscan.sources.job.launch import Launch
from envscan.sources.job.shell import builtins, paths
from envscan.sources.job.shell.state import SEARCH_PATHS, Shell, Status
from envscan.sources.job.shell.unknowns import plain, shown, unknown, why_unknown, why_unsure
from envscan.system.inputs import head

_DECISIVE = (*SEARCH_PATHS[1:], "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE")
_PER_RUN = ("RANK", "LOCAL_RANK", "PYTHONHASHSEED", "OMP_NUM_THREADS")
_MOST_COMMAND_LINES = 3
_LONGEST_SCRIPT = 1 << 18


def is_python(name: str) -> bool:
    return bool(re.fullmatch(r"(platform-)?(python|pypy)[0-9.]*[dmtw]*(-dbg)?", name))


def default_launch(shell: Shell, python: str | None = None) -> Launch:
    """The scan cannot be given what is not known, nor start in a folder that is yet to be made."""
    variables = {}
    for name, value in shell.environment().items():
        if name in SEARCH_PATHS:
            variables[name] = ":".join(each for each in plain(value).split(":") if not why_unknown(each))
        elif not why_unknown(value):
            variables[name] = plain(value)
    folder = paths.nearest_present(shell.folder)
    return Launch(variables, folder, python, node=shell.node, doubt=_doubt(shell, python or ""))


def start(shell: Shell, python: str, arguments: Sequence[str]) -> Status:
    builtins.say(shell, unknown("it is the output of Python"))
    call, launch = syntax.python_call(arguments), default_launch(shell, python)
    subject = plain(call.subject)
    if call.mode == "module" and subject in installs.TOOLS:
        return installs.note_tool(shell, subject, call.arguments, python)
    if call.mode == "script" and os.path.basename(subject) == "setup.py" and call.arguments:
        return installs.note_tool(shell, "pip", ["install"], python)
    if shell.place.file and {"-V", "-VV", "--version", "-h", "--help"}.intersection(arguments[:1]):
        return Status.LIKELY
    if workers := _launcher(call.mode, subject, call.arguments):  # they do not inherit the flags
        return start_workers(shell, python, workers)
    if "S" in call.flags:
        shell.place = shell.place.up_to(os.path.basename(python))
        return shell.skip("with -S, Python finds no installed package until the job sets its own path", True)
    # Before Python 3.11, no variable keeps the script's folder off the path.
    flags = ["-I"] if "I" in call.flags else []
    flags += [f"-X{option}" for option in call.options if option.startswith("frozen_modules")]
    variables = _as_variables(call.flags, launch.variables)
    for name, _, value in (option.partition("=") for option in call.options):
        if name == "pycache_prefix" and not why_unknown(value):
            variables["PYTHONPYCACHEPREFIX"] = plain(value)
    launch = launch._replace(variables=variables, python_flags=tuple(flags))
    script = next((word for word in call.arguments if word.endswith(".py")), "")
    if script and os.path.basename(subject) in knowledge.load("wrappers")["runners"]:
        launch = launch._replace(require=(subject,) if call.mode == "module" else ())
        return _record(shell, launch, "script", script, arguments)
    if (call.mode == "other" or subject == "/dev/stdin") and shell.input is not None:
        return _record(shell, launch, "code", shell.input, arguments)
    return _record(
        shell, launch._replace(arguments=tuple(call.arguments)), call.mode, call.subject, arguments
    )


def start_workers(shell: Shell, python: str | None, workers: launchers.Launch) -> Status:
    shell = shell.child()
    shell.adopt(launchers.variables(workers, shell.environment(), shell.folder))
    launch = default_launch(shell, python)._replace(require=(workers.package,))
    words = list(workers.words)
    while len(words) > 1 and why_unknown(words[0]) and any(each.endswith(".py") for each in words[1:]):
        words = list(launchers.after_options(workers, words[1:]))  # options that are put together later
    if workers.mode == "program":
        before = len(shell.reading.launches)
        shell.reading.start(shell, words)
        return (
            _record(shell, launch, "other", "", words)
            if len(shell.reading.launches) == before
            else Status.LIKELY
        )
    if shell.get(workers.python_variable) and (chosen := shell.locate(shell.get(workers.python_variable))):
        launch = default_launch(shell, chosen)
    launch = launch._replace(arguments=tuple(words[1:]))
    return _record(shell, launch, workers.mode if words else "other", "".join(words[:1]), words)


def _launcher(mode: str, subject: str, arguments: Sequence[str]) -> launchers.Launch | None:
    if mode == "module":
        return launchers.of_module(subject, arguments)
    return launchers.of_program(os.path.basename(subject), arguments) if mode == "script" else None


def _doubt(shell: Shell, python: str) -> str:
    if why := shell.unread or installs.before(shell, python):
        return why
    for name in _DECISIVE:
        for entry in filter(None, shell.environment().get(name, "").split(":")):
            is_absent = name in SEARCH_PATHS and not os.path.exists(shell.path(entry))
            if why := why_unknown(entry) or (paths.why_it_may_come(shell, entry) if is_absent else ""):
                return f"a part of {name} is not known: {why}"
    return ""


def _as_variables(flags: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables under which a plain start finds what a start with `flags` does."""
    variables = dict(inherited)
    if "E" in flags or "I" in flags:
        # site.py reads PYTHONUSERBASE by itself, in spite of -E.
        kept = (name for name in variables if not name.startswith("PYTHON") or name == "PYTHONUSERBASE")
        variables = {name: variables[name] for name in kept}
    if "s" in flags or "I" in flags:
        variables["PYTHONNOUSERSITE"] = "1"
    if "P" in flags or "I" in flags:
        variables["PYTHONSAFEPATH"] = "1"
    return variables


def _record(shell: Shell, launch: Launch, mode: str, subject: str, words: Sequence[str]) -> Status:
    if shell.borrowed:
        return Status.LIKELY
    shell.reading.started += 1
    last = os.path.basename(plain(subject)) if mode in ("script", "module") else "-c" if "-c" in words else ""
    shell.place = shell.place.up_to(last or os.path.basename(launch.python or ""))
    if mode == "script" and not os.path.isfile(shell.path(subject)):
        if original := paths.original_of(shell, subject):
            doubt = launch.doubt or f"the job runs a copy of {original}, and other files may lie beside that"
            subject, launch = original, launch._replace(doubt=doubt)
        elif why := why_unsure(subject):
            subject = unknown(why)
    if shell.path(subject) in shell.reading.written and mode == "script":
        mode, subject = "code", builtins.content(shell, subject)
    scoped = _scoped(shell, launch, mode, subject)
    if not scoped.is_known and shell.place.file and (mode != "script" or os.path.exists(shell.path(subject))):
        shell.skip(why_unknown(subject) or "what it imports cannot be read", needed=not scoped.require)
    if mode == "code" and shell.tested:
        scoped = scoped._replace(doubt=scoped.doubt or ONLY_ASKS)
    places = (shell.told(shell.place),) if shell.place.file else ()
    scoped = scoped._replace(arguments=_arguments(shell, scoped))
    # Rounds of a loop, and commands that differ only in the values of their options, need one scan.
    variables = {name: value for name, value in allowed(scoped.variables).items() if name not in _PER_RUN}
    if shell.node:  # its GPUs are only described
        variables.pop("CUDA_VISIBLE_DEVICES", None)
    key = (*variables.items(), *scoped._replace(variables={})[1:])
    earlier = shell.reading.launches.get(key) or scoped._replace(origins=shell.current_origins())
    shell.reading.launches[key] = earlier._replace(places=tuple(dict.fromkeys(earlier.places + places)))
    is_absent = mode == "script" and not os.path.exists(shell.path(subject))
    paths.note_program(shell, "python", ["", *(each for each in words if each != subject or not is_absent)])
    return Status.LIKELY


def _arguments(shell: Shell, launch: Launch) -> tuple[str, ...] | None:
    """After a few sets of options for one program, one more scan stands for all the others."""
    if launch.arguments is None or not (launch.scripts or launch.module):
        return None
    source = head(launch.scripts[0], _LONGEST_SCRIPT).decode("latin-1") if launch.scripts else ""
    found, program = deciding(launch.arguments, source), (launch.scripts, launch.module)
    earlier = [each for each in shell.reading.launches.values() if (each.scripts, each.module) == program]
    if found is None:  # in the rest of a long loop, its first rounds tell more
        return next((each.arguments for each in earlier if shell.told(shell.place) in each.places), None)
    known = {each.arguments for each in earlier}
    return found if found in known or len(known) < _MOST_COMMAND_LINES else None


def _scoped(shell: Shell, launch: Launch, mode: str, subject: str) -> Launch:
    """A program that cannot be read, or that is not there, keeps the default scope."""
    if mode != "script" or not os.path.exists(shell.path(subject)):
        is_elsewhere = launch.working_folder != shell.folder
        launch = launch._replace(
            doubt=launch.doubt or ("its working folder is not there yet" if is_elsewhere else "")
        )
    if mode == "code":
        return _with_code(launch, subject)
    module = plain(subject)
    if mode == "module" and all(part.isidentifier() for part in module.split(".")):
        package = shell.path(module.partition(".")[0])
        if not (os.path.exists(package) or os.path.exists(f"{package}.py")):
            launch = launch._replace(doubt=launch.doubt or paths.unpacked_by(shell, package))
        return launch._replace(require=(*launch.require, module), module=module, if_installed=())
    path = shell.path(subject)
    if mode != "script" or path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return launch  # what is read from a stream is lost to the job
    if not os.path.exists(path) and shell.place.file:
        certain = shell.fork()
        certain.maybe = False  # whenever this line is reached, it fails
        paths.missing(certain, subject)
    return _with_file(launch, path)


def _with_code(launch: Launch, code: str) -> Launch:
    is_hidden = why_unknown(code) and not shown(code).replace("...", "").strip()
    found = None if is_hidden else syntax.imports_of(re.sub("[\U000f0000-\U000fffff]", "0", plain(code)))
    if found is None:
        return launch
    sure = dict.fromkeys(each.module for each in found if not each.guard)
    possible = tuple(dict.fromkeys(each.module for each in found if each.module not in sure))
    # An empty scope would stand for everything.
    return launch._replace(require=tuple(sure), if_installed=possible or ("builtins",), statements=found)


def _with_file(launch: Launch, path: str) -> Launch:
    if members := _members(path):
        if "__main__.pyc" in members and "__main__.py" not in members:
            return launch
        main = os.path.join(path, "__main__.py")
        return launch._replace(scripts=(main,), application=path, if_installed=())
    is_source = os.path.isfile(path) and b"\0" not in head(path, 1024)  # else bytecode
    return launch._replace(scripts=(path,), if_installed=()) if is_source else launch


def _members(path: str) -> list[str]:
    """What a folder or a zip archive holds; nothing for any other file."""
    if os.path.isdir(path):
        return os.listdir(path)
    if b"PK\3\4" not in head(path):
        return []
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        return []
