"""What agent/replay.py is lent: the scan's last look at the installation, and the code that proofs loaded.

A confined child cannot keep bytecode itself, not even that of envscan's agents.
"""

import marshal
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import Any

from envscan.agent.replay import CONTENT, FORMAT, LENT, RECORDED
from envscan.model.facts.interpreter import SITES, Interpreter
from envscan.sources.proofs import bytecode
from envscan.system import children
from envscan.system.cache import Cache
from envscan.system.inputs import Inputs
from envscan.system.stamps import UNSETTLED, Stamp

_MOST_BYTES = 128 << 20  # half of the cache. A job with transformers loads 95 MiB
_ROOM = 3 * _MOST_BYTES  # in the scratch folder: for what is lent, what is recorded, and the proof itself
_WORTH_KEEPING = 20  # modules; for fewer new ones, writing all the others again costs more than it saves

Code = tuple[bool, bytes]  # whether the source is a link, and its marshalled code


@contextmanager
def lent(store: Cache, inputs: Inputs, python: Interpreter, scratch: str, of_job: bool) -> Iterator[None]:
    """Installed code is kept only for the proof `of_job`, which every edit of a script repeats."""
    of_job = of_job and shutil.disk_usage(scratch).free >= _ROOM
    agents = os.path.join(os.path.dirname(os.path.realpath(children.agent("start"))), "")
    installed = python.folders((*SITES, "standard library"))
    compiler = f"{python.implementation} {python.version} {python.build}"
    own_key, installed_key = f"agents {agents} {compiler}", f"code {installed} {compiler}"
    own: dict[str, Code] = _load(store, own_key)
    kept: dict[str, tuple[Stamp, Code]] = _load(store, installed_key) if of_job else {}
    kept = {path: each for path, each in kept.items() if each[0] == _stamp(inputs, python, path)}
    statuses, listings = inputs.seen_in(installed if of_job else ())
    answers = {
        "folders": (agents, *installed),
        "to_record": (agents, *(installed if of_job else ())) if store.enabled else (),
        "statuses": statuses,
        "listings": listings,
        "codes": own | {path: code for path, (_, code) in kept.items()},
    }
    try:
        Path(scratch, LENT).write_bytes(marshal.dumps(answers, FORMAT))
    except OSError:  # such as a quota: the proof is made from the files
        Path(scratch, LENT).unlink(missing_ok=True)
    yield
    recorded = dict(_recorded(Path(scratch, RECORDED)))
    if new_own := {path: code for path, code in recorded.items() if path.startswith(agents)}:
        store.put_bytes(own_key, marshal.dumps(own | new_own))
    stamped = ((path, _stamp(inputs, python, path)) for path in recorded if path not in new_own)
    new = {path: (stamp, recorded[path]) for path, stamp in stamped if stamp is not UNSETTLED}
    if len(new) >= min(_WORTH_KEEPING, len(kept) + 1):
        store.put_bytes(installed_key, marshal.dumps(_within_limit(new | kept)))


def _stamp(inputs: Inputs, python: Interpreter, source: str) -> Stamp:
    """Of its bytecode too, from which the job would take that code."""
    if source.endswith(CONTENT):
        return inputs.last_stamp(source.removesuffix(CONTENT))
    folder = bytecode.folder_for(os.path.dirname(source), inputs, python)
    both = inputs.last_stamp(source), inputs.last_stamp(folder)
    return UNSETTLED if UNSETTLED in both else hash(both)


def _load(store: Cache, key: str) -> dict[str, Any]:
    data = store.get_bytes(key)
    with suppress(EOFError, ValueError):  # written by another release of Python
        return dict(marshal.loads(data or b""))
    return {}


def _recorded(path: Path) -> Iterator[tuple[str, Code]]:
    """Up to the end, or to where a child was killed."""
    with suppress(OSError, EOFError, ValueError, TypeError):
        records = BytesIO(path.read_bytes())
        while True:
            source, is_link, checksum, code = marshal.load(records)
            if zlib.crc32(code) != checksum:
                return
            yield source, (is_link, code)


def _within_limit(codes: dict[str, tuple[Stamp, Code]]) -> dict[str, tuple[Stamp, Code]]:
    sizes = accumulate(len(code) for _, (_, code) in codes.values())
    return {
        path: each for (path, each), size in zip(codes.items(), sizes, strict=True) if size <= _MOST_BYTES
    }
