"""Find the environments of a machine, and judge each in a process of its own."""

import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from envscan.api import assess, report_on
from envscan.engine.examine import examine
from envscan.model import codec
from envscan.model.errors import BrokenInterpreter, ScanError
from envscan.model.facts import Unchecked
from envscan.model.facts.machine import Machine
from envscan.model.facts.snapshot import Snapshot
from envscan.model.redact.secrets import known_secrets, scrubbed, without_secrets
from envscan.model.report import Finding, Report, counts, snapshot_of
from envscan.model.request import Request
from envscan.model.survey import Row, Survey, redacted
from envscan.model.wording import natural_order
from envscan.sources.jupyter import kernels
from envscan.sources.probes import PROBES
from envscan.sources.survey import search, trust
from envscan.system import ownership
from envscan.system.cache_folder import private_folder
from envscan.system.restraint import restrained
from envscan.system.workers import WorkFailed, side_by_side

# Proving takes seconds where reading takes a fraction of one.
MOST_PROVED = 20
_CACHES = 32  # for a large survey, each with the usual limits
_SEARCHES_AT_ONCE = 8
_SECONDS_TO_REPORT = 5  # after its own deadline, for work that has noticed it

Progress = Callable[[str], None]


class _Subject(NamedTuple):
    row: Row  # what is known before its scan
    request: Request | None  # None: the row is final


def survey(
    folders: Sequence[str], request: Request, prove: bool | None, jobs: int, say: Progress, redact: bool
) -> Survey:
    """`request` holds what all scans share. With `prove` None, the number of own environments decides."""
    with ExitStack() as stack:
        stack.enter_context(restrained(own_programs=True))
        say("looking for environments")
        found = _search(_roots(folders, request), request.timeout)
        request = _shared(request, stack)
        node = _node(request)
        here = None
        if node.machine.assumed:
            here = _node(request._replace(host=None, assume_gpu=None, assume_driver=None)).machine
        subjects = _subjects(found, request._replace(host=node.machine))
        why_read = _why_all_are_read(subjects, prove)
        if len(subjects) > MOST_PROVED:
            subjects = list(map(_with_own_cache, subjects))
        rows = _rows(subjects, partial(_judged, why_read=why_read, here=here), jobs, request.timeout, say)
    findings = [each for each in assess(node).findings if each.owner == "node" and counts(each)]
    rows.sort(key=lambda row: natural_order(row.path))
    result = scrubbed(Survey(tuple(rows), tuple(findings), (*found.unchecked, *node.unchecked)))
    return redacted(result, node) if redact else result


def _roots(folders: Sequence[str], request: Request) -> list[search.Root]:
    for folder in folders:
        try:
            os.scandir(folder).close()
        except OSError as error:
            raise ScanError(f"cannot search {folder}: {error.strerror}") from None
    named = [search.Root(os.path.abspath(folder)) for folder in folders]
    return named or search.usual_roots(request.variables, request.working_folder)


def _search(roots: list[search.Root], timeout: float) -> search.Found:
    """Each root in a worker, so that a file server that hangs costs only its own folders."""

    def under(root: search.Root) -> object:
        return codec.encode(search.search(root, time.monotonic() + timeout))

    prefixes: list[str] = []
    specs: list[str] = []
    unchecked = []
    for root, answer in side_by_side(under, roots, _SEARCHES_AT_ONCE, timeout + _SECONDS_TO_REPORT):
        if isinstance(answer, WorkFailed):
            unchecked.append(Unchecked(root.folder, f"the search {answer}", needed=True))
            continue
        found = codec.decode(search.Found, answer)
        prefixes += found.prefixes
        specs += found.kernels
        unchecked += found.unchecked
    return search.Found(_each_once(prefixes), _each_once(specs), tuple(dict.fromkeys(unchecked)))


def _each_once(paths: list[str]) -> tuple[str, ...]:
    """Under its real name, where that was found too."""
    by_real_name: dict[str, str] = {}
    for path in sorted(paths):
        real = os.path.realpath(path)
        if path == real or real not in by_real_name:
            by_real_name[real] = path
    return tuple(by_real_name.values())


def _shared(request: Request, stack: ExitStack) -> Request:
    """In an empty working folder, so that no file of the caller's counts as a part of every job."""
    cache = private_folder(request.variables) if request.cache else None
    folder = os.path.join(cache or stack.enter_context(tempfile.TemporaryDirectory()), "empty")
    os.makedirs(folder, 0o700, exist_ok=True)
    variables = trust.without_others_code(request.variables) | {"ENVSCAN_CACHE_DIR": cache or ""}
    return request._replace(variables=variables, working_folder=folder, cache=bool(cache), progress=None)


def _node(request: Request) -> Snapshot:
    return examine(request._replace(job=request.job._replace(node_only=True))).snapshot


def _subjects(found: search.Found, request: Request) -> list[_Subject]:
    """A kernel that only starts an environment shares that one's row."""
    subjects = {os.path.realpath(prefix): _environment(prefix, request) for prefix in found.prefixes}
    for file in found.kernels:
        if not (kernel := _kernel(file, request)):
            continue
        key = os.path.realpath(file)
        if prefix := _plain_environment(kernel, request):
            key = os.path.realpath(prefix)
            row, its = subjects.get(key) or _environment(prefix, request)
            if its and kernel.request and kernel.request.kernel:  # its file has no say in what is run
                its = its._replace(kernel=kernel.request.kernel._replace(file=""))
            kernel = _Subject(row._replace(kernels=tuple(sorted({*row.kernels, *kernel.row.kernels}))), its)
        subjects[key] = kernel
    return list(subjects.values())


def _environment(prefix: str, request: Request) -> _Subject:
    row = Row(prefix, search.kind_of(prefix), ownership.account(ownership.owner_of(prefix))[0])
    return _Subject(
        row, request._replace(python=prefix, variables=trust.as_its_owner(prefix, request.variables))
    )


def _kernel(file: str, request: Request) -> _Subject | None:
    folder = os.path.dirname(file)
    owner = ownership.account(ownership.owner_of(folder))[0]
    row = Row(folder, "kernel", owner, (os.path.basename(folder).lower(),))
    try:
        with restrained(own_programs=False):
            its = kernels.for_file(
                request._replace(variables=trust.as_its_owner(folder, request.variables)), file
            )
    except kernels.NotPython:
        return None
    except Exception as error:  # whatever a stranger's file leads to, the other rows stand
        return _Subject(row._replace(summary=f"what it starts cannot be told: {error}"), None)
    if its.kernel and its.kernel.state == "stuck" and not ownership.is_mine(folder):
        return _Subject(row._replace(summary=f"it needs its user's own shell: {its.kernel.problem}"), None)
    # The file must not choose where the caller writes.
    variables = {**its.variables, "ENVSCAN_CACHE_DIR": request.variables["ENVSCAN_CACHE_DIR"]}
    return _Subject(row, its._replace(variables=variables))


def _plain_environment(kernel: _Subject, request: Request) -> str:
    """The environment whose Python it starts, if it sets nothing else."""
    its = kernel.request
    if not (its and its.python) or its.variables != trust.as_its_owner(kernel.row.path, request.variables):
        return ""
    prefix = os.path.dirname(os.path.dirname(its.python))
    is_default = os.path.realpath(its.python) == os.path.realpath(os.path.join(prefix, "bin", "python3"))
    return prefix if is_default and search.kind_of(prefix) else ""


def _with_own_cache(subject: _Subject) -> _Subject:
    """In the one that scans share, a large survey would push out their entries, and then its own."""
    row, request = subject
    if not (request and request.cache):
        return subject
    number = zlib.crc32(os.fsencode(row.path)) % _CACHES
    folder = os.path.join(request.variables["ENVSCAN_CACHE_DIR"], f"survey-{number}")
    return _Subject(row, request._replace(variables={**request.variables, "ENVSCAN_CACHE_DIR": folder}))


def _why_all_are_read(subjects: list[_Subject], prove: bool | None) -> str:
    if prove is not None:
        return "" if prove else "--no-confirm"
    own = sum(ownership.is_mine(subject.row.path) for subject in subjects)
    return f"you have over {MOST_PROVED} environments (see --prove)" if own > MOST_PROVED else ""


def _rows(
    subjects: list[_Subject], judge: Callable[[_Subject], Row], jobs: int, timeout: float, say: Progress
) -> list[Row]:
    with suppress(Exception):  # once for all workers, each of which would meet a failure and report it
        for probe in PROBES.values():
            probe.load()
    rows: list[Row] = []
    limit = timeout + _SECONDS_TO_REPORT
    for subject, answer in side_by_side(lambda each: codec.encode(judge(each)), subjects, jobs, limit):
        failed = isinstance(answer, WorkFailed)
        rows.append(
            subject.row._replace(summary=f"its scan {answer}") if failed else codec.decode(Row, answer)
        )
        say(f"[{len(rows)}/{len(subjects)}] {rows[-1].path}: {rows[-1].verdict}")
    return rows


def _judged(subject: _Subject, why_read: str, here: Machine | None) -> Row:
    row, request = subject
    if request is None:
        return row
    try:
        with restrained(own_programs=False):
            is_mine = ownership.is_mine(row.path)
            row = row._replace(why_only_read=(is_mine and why_read) or trust.why_not_run(request, row.path))
        may_run = not row.why_only_read
        with restrained(own_programs=may_run):
            report = report_on(request._replace(confirm=may_run, read_only=not may_run, memory="none"))
    except ScanError as error:
        row = row._replace(summary=without_secrets(str(error), known_secrets(request.variables)))
        is_broken = isinstance(error, BrokenInterpreter)
        return row._replace(verdict="error", culprit="python") if is_broken else row
    row = _with_verdict(_with_stack(row, snapshot_of(report)), report)
    if here and row.verdict == "error":
        today = assess(snapshot_of(report)._replace(machine=here))
        return row._replace(breaks=not any(each.severity == "error" for each in _own_findings(today)))
    return row


def _with_stack(row: Row, snapshot: Snapshot) -> Row:
    if python := snapshot.interpreter:
        kind = row.kind
        if kind == "venv":
            kind = "poetry" if snapshot.management.manager == "poetry" else python.kind
        is_proved = snapshot.proofs.state == "ran"
        row = row._replace(executable=python.executable, python=python.version, kind=kind, proved=is_proved)
    if torch := snapshot.builds.torch:
        builds = {"cuda": f"CUDA {torch.cuda}", "rocm": f"ROCm {torch.hip}", "cpu": "CPU", "xpu": "XPU"}
        return row._replace(torch=torch.version, torch_build=builds.get(str(torch.accelerator), ""))
    copy = snapshot.installed().get("torch")
    return row._replace(torch=copy.version if copy else "")


def _with_verdict(row: Row, report: Report) -> Row:
    row = row._replace(findings=report.findings, unchecked=report.unchecked)
    chief = next(_own_findings(report), None)
    if chief and chief.severity == "error":
        row = row._replace(verdict="error")
    elif not report.complete:
        missing = next(item for item in report.unchecked if item.needed)
        return row._replace(summary=f"{missing.what}: {missing.why}")
    else:
        row = row._replace(verdict="warning" if chief else "ok")
    return row._replace(culprit=(*chief.packages, chief.id)[0], summary=chief.summary) if chief else row


def _own_findings(report: Report) -> Iterator[Finding]:
    """Those that count, gravest first. The node's are the same in every row, and are told once."""
    counting = filter(counts, report.findings)
    return (each for each in counting if each.owner != "node" and each.id != "scan-incomplete")
