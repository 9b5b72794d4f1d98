"""Where a report goes, in which format, and whether it is redacted."""

import argparse
import contextlib
import os
import stat
import sys
from collections.abc import Callable
from typing import NamedTuple

from envscan.model.errors import ScanError
from envscan.model.report import Report, redacted, snapshot_of
from envscan.model.wording import printable
from envscan.output.terminal import wants_colour

HOST_FIELD = "{host}"
_SUFFIXES = {".json": "json", ".md": "markdown", ".markdown": "markdown"}
_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    formats = group.add_mutually_exclusive_group()
    formats.add_argument(
        "--json", dest="format", action="store_const", const="json", help="same as --format json"
    )
    formats.add_argument(
        "--format",
        choices=("text", "json", "markdown"),
        help="default: what the suffix of FILE implies, else text",
    )
    group.add_argument(
        "-o",
        "--output",
        action="append",
        dest="outputs",
        metavar="FILE",
        help="write to FILE (repeatable); {host} in it is the node's name",
    )
    group.add_argument(
        "--no-redact",
        action="store_true",
        help="keep home folders, names and e-mail addresses in JSON, Markdown and files",
    )


class Destination(NamedTuple):
    file: str | None  # None: standard output
    form: str
    redact: bool

    @property
    def is_standard_output(self) -> bool:
        return self.file is None or self.file in _STANDARD_OUTPUT


def destinations(arguments: argparse.Namespace) -> list[Destination]:
    """--format wins over the suffix of a lone file. Among several, a known suffix wins."""
    files: list[str | None] = list(dict.fromkeys(arguments.outputs or [None]))
    found = []
    for file in files:
        implied = _SUFFIXES.get(os.path.splitext(file or "")[1].lower())
        form = (implied if len(files) > 1 else None) or arguments.format or implied or "text"
        found.append(
            Destination(file, form, not arguments.no_redact and (file is not None or form != "text"))
        )
    return found


def to_each(arguments: argparse.Namespace, write: Callable[[Destination], None]) -> None:
    """One file that cannot be written does not cost the others."""
    failures = []
    for destination in destinations(arguments):
        try:
            write(destination)
        except ScanError as error:
            failures.append(error)
    if failures:
        raise ScanError("; ".join(map(str, failures)), failures[0].hint)


def emit(report: Report, arguments: argparse.Namespace) -> None:
    to_each(arguments, lambda destination: _emit(report, destination, getattr(arguments, "verbose", False)))


def _emit(report: Report, destination: Destination, verbose: bool) -> None:
    target, form = destination.file or "", destination.form
    shown = report
    if destination.redact:
        shown = redacted(report, keep_host=HOST_FIELD in target)
    if destination.is_standard_output:
        print_text(_render(shown, form, in_colour(), verbose))
        return
    path = target.replace(HOST_FIELD, _node_name(report)) if HOST_FIELD in target else target
    try:
        write_file(path, _render(shown, form, False, verbose))
    except ScanError:
        print_text(_render(shown, form, False, verbose))  # the scan is not lost
        raise
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"envscan: {report.verdict}; the report is in {printable(path)}", file=sys.stderr)


def in_colour() -> bool:
    return sys.stdout is not None and wants_colour(sys.stdout)


def deliver(text: str, destination: Destination) -> None:
    if destination.is_standard_output:
        print_text(text)
    else:
        write_file(destination.file or "", text)


def print_text(text: str) -> None:
    if sys.stdout is None:  # closed: only the exit status is wanted
        return
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def write_file(path: str, text: str) -> None:
    """A reader sees the old file or the new one, never a part. Pipes and devices are written in place."""
    data = text.encode("utf-8", "backslashreplace")
    try:
        if not os.path.basename(path) or os.path.isdir(path):
            raise ScanError(
                f"cannot write {path!r}: it names a folder", "name a file, as in -o 'reports/{host}.json'"
            )
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and (not stat.S_ISREG(mode) or path.startswith(("/dev/std", "/dev/fd/"))):
            with open(path, "ab") as stream:
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data, mode)
    except OSError as error:
        raise ScanError(f"cannot write {path}: {error.strerror or error}") from None


def _replace(path: str, data: bytes, mode: int | None) -> None:
    folder = os.path.dirname(path)
    if not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)
    # Nodes that share a folder may share process ids too.
    draft = os.path.join(folder, f".envscan-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def _node_name(report: Report) -> str:
    snapshot = snapshot_of(report)
    name = snapshot.variables.get("SLURMD_NODENAME") or snapshot.machine.host.name
    if not name:
        import socket

        name = socket.gethostname()
    # The name may come from someone else's report: it must not lead out of the folder.
    return "".join(char if char.isalnum() or char in "._-" else "_" for char in name).strip(".") or "unknown"


def _render(report: Report, form: str, colour: bool, verbose: bool) -> str:
    if form == "json":
        return _json(report)
    if form == "markdown":
        from envscan.output import markdown

        return markdown.render(report)
    from envscan.output import text

    return text.render(report, colour, verbose).rstrip("\n") + "\n"


def _json(report: Report) -> str:
    """Findings are indented for people. A section of the snapshot takes one line, which is much faster."""
    import json

    document = report.to_dict(redact=False)
    sections = (f'    "{name}": {json.dumps(value)}' for name, value in document.pop("snapshot").items())
    head = json.dumps(document, indent=2).removesuffix("\n}")
    return head + ',\n  "snapshot": {\n' + ",\n".join(sections) + "\n  }\n}\n"
