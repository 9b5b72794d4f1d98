"""First inputs, generated or taken from this machine."""

import gzip
import json
import os
import re
import struct
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the fuzzer instruments envscan as it is imported
    from envscan.model.facts.snapshot import Snapshot

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARY, SITE = Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("purelib"))

_TRACEBACK = """\
[rank0]: Traceback (most recent call last):
[rank0]:   File "/home/u/train.py", line 3, in <module>
[rank0]:     import dgl
[rank0]:   File "/home/u/.local/lib/python3.8/site-packages/dgl/base.py", line 9, in load
[rank0]:     from torch import thing
[rank0]: {}
PyTorch version: 2.1.2+cu121
Nvidia driver version: 535.104.05
[pip3] numpy==2.0.1
"""
_ERRORS = (
    "ImportError: cannot import name 'thing' from 'torch' (/opt/lib/python3.8/site-packages/torch/a.py)",
    "ImportError: /opt/site-packages/torch/lib/libtorch.so: undefined symbol: _ZN3c104cuda3fooEv",
    "OSError: libcudnn.so.8: cannot open shared object file: No such file or directory",
    "ModuleNotFoundError: No module named 'torch._six'",
    "AttributeError: module 'numpy' has no attribute 'float'",
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of "
    "79.15 GiB of which 1.50 GiB is free. Of the allocated memory 3.20 GiB is allocated by PyTorch",
)


def libraries() -> list[bytes]:
    folders = (LIBRARY / "lib-dynload", *Path("/usr/lib").glob("*-linux-gnu"), Path("/usr/lib64"))
    return [data for folder in folders for data in _smallest(folder.glob("*.so*"), 6, b"\x7fELF")]


def fatbins() -> list[bytes]:
    entries = b"".join(
        struct.pack("<H2xIQ8xHHI8xQ", kind, 48, 8, 4, 8, 90, flags) + bytes(8)
        for kind, flags in ((1, 0), (2, 0x100000))
    )
    section = (struct.pack("<I2xHQ", 0xBA55ED50, 16, len(entries)) + entries + bytes(8)) * 2
    return [section, b"MZ.nv_fatb" + struct.pack("<I4xII", len(section), len(section), 26) + section]


def windows_libraries() -> list[bytes]:
    """The launchers that pip and setuptools carry, and a DLL with an import and two exports."""
    base = 0x200
    body = struct.pack("<16x6I", 1, 2, 2, base + 40, base + 48, base + 56)
    body += struct.pack("<4I2H", 0x1000, base + 64, base + 72, base + 76, 0, 1).ljust(24, b"\0")
    body += b"lib.#12\0one\0two\0" + struct.pack("<I8xII20x", base + 120, base + 144, base + 120)
    body += struct.pack("<3Q", base + 150, 1 << 63 | 7, 0) + b"a.dll\0\0\0three\0"
    body += struct.pack("<II4H", 0xFEEF04BD, 0x10000, 1, 2, 3, 4)
    head = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xH2x", 64, b"PE", 0x8664, 1, 128)
    head += struct.pack("<HBB104x5I", 0x20B, 14, 0, 2, base, 72, base + 80, 40)
    head += struct.pack("<8s4I", b".rsrc", len(body), base, len(body), base)
    return [head.ljust(base, b"\0") + body, *_smallest(LIBRARY.glob("site-packages/*/**/*.exe"), 4, b"MZ")]


def loader_caches() -> list[bytes]:
    new = b"glibc-ld.so.cache1.1" + struct.pack("=I24x4xII4xQ", 1, 77, 72, 0) + b"/lib/libz.so.1\0"
    return [new, b"ld.so-1.7.0\0" + bytes(4) + new]


def records() -> list[bytes]:
    entry = {"_path": "lib/a.so", "path_type": "hardlink", "sha256": "ab" * 32, "size_in_bytes": 3}
    paths = [entry, entry | {"prefix_placeholder": "/opt", "sha256_in_prefix": "cd" * 32}]
    conda = json.dumps({"files": ["lib/a.so", "b.pyc"], "paths_data": {"paths": paths}}).encode()
    return [conda, b'"a,""b.py",sha256=AAAA,3\r\nc\\d.py,,\n', *_smallest(SITE.glob("*/RECORD"), 3)]


def sources() -> list[bytes]:
    files = [*LIBRARY.glob("*/__init__.py"), *SITE.glob("*/__init__.py"), *SITE.glob("*/*compat*.py")]
    texts = [data[:2500] for file in sorted(files) if re.search(rb"\n +import ", data := file.read_bytes())]
    guarded = (
        "import sys\nif sys.version_info[:2] >= (3, 8) and not sys.platform.lower().startswith('win'):\n"
        "    from a import (b, c as d)\nelif find_spec('x') is not None or is_x_available():\n    import x\n"
        "try:\n    import y\nexcept ImportError:\n    import z\n"
    )
    return [guarded.encode(), *texts[:40]]


def notebooks() -> list[bytes]:
    texts = [
        "%%time\n!pip install a\nimport a as b\nx = %env X\nb.c?\n",
        ">>> try:\n...     import a\n... except ImportError:\n...     pass\n",
        "ls my data\nfrom a import (b,\n  c)\n",
    ]
    cells = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in texts]
    return [text.encode() for text in (json.dumps({"cells": cells, "nbformat": 4}), *texts)]


def settings() -> list[bytes]:
    text = (
        '[tool.envscan]  # é\nrequire = ["a.b"]\nscripts = ["a.py"]\nignore = ["module-missing:a"]\n'
        'gpus = 1\nfail-on = "never"\ntimeout = 1.5\nstrict = true\n'
    )
    return [text.encode(encoding) for encoding in ("utf-8", "utf-16", "cp1252")]


def metadata() -> list[bytes]:
    header = (
        b"Name: a\nVersion: 1.0+cu121\nRequires-Python: >=3.8\nTag: cp311-abi3-manylinux_2_17_x86_64\n"
        b"Requires-Dist: a[x]~=2.0; os_name == 'posix'\nRequires-Dist: c @ https://u:p@host.example/c.whl\n"
    )
    return [
        header,
        b"MAPPING = {'a': '/src/a'}\nNAMESPACES = {}\n",
        header + b"a.py,,\n[x:os_name=='nt']\nb>1\n",
        b'{"url": "file:///a", "dir_info": {"editable": true}, "vcs_info": {"vcs": "git"}}',
        b'{"channel": "https://host.example/t/a/b/noarch", "files": ["lib/site-packages/a-1.dist-info/A"]}',
    ]


def commands() -> list[bytes]:
    lines = (
        "env -iu A -C . B=1 python3 -IX utf8 -m torch.distributed.run --nproc-per-node 2 job -x",
        "accelerate launch --use_deepspeed -m a.b",
        "torchrun --standalone job",
        "deepspeed --num_gpus=2 job",
    )
    return [
        *(line.replace(" ", "\n").encode() for line in lines),
        b"python3\n-c\nimport a; from b import c",
        b"#!/usr/bin/env -S python3 -u\n",
        b'#!/bin/sh\n\'\'\'exec\' "/a b/python3" "$0" "$@"\n',
    ]


def secrets() -> list[bytes]:
    return [
        b"x @ git+https://user:1234/pw@host.example/t/abc123/x.whl?token=abc#egg=x a@host.example",
        b"AWS_SECRET_ACCESS_KEY: x\n--password 'a b' Authorization: Bearer abc.def",
    ]


def logs() -> list[bytes]:
    """Tracebacks, and the long strings of explain's tests and signatures."""
    files = [*CHECKOUT.glob("tests/explain/*.py"), *CHECKOUT.glob("checks/signatures/*.toml")]
    quoted = re.compile(r'"""(.{40,3000}?)"""|"([^"\n]*(?:Error|error|Warning)[^"\n]{20,})"', re.S)
    texts = ["".join(groups) for file in sorted(files) for groups in quoted.findall(file.read_text("utf-8"))]
    tracebacks = [_TRACEBACK.format(error) for error in _ERRORS]
    packed = gzip.compress(tracebacks[0].encode("utf-16"))
    return [tracebacks[0].encode("utf-16"), packed, *(text.encode() for text in (*tracebacks, *texts))]


@cache
def own_report() -> bytes:
    command = [sys.executable, "-m", "envscan", "--json", "--no-cache", "--no-confirm", "--assume-gpu=A100"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout


@cache
def own_snapshot() -> "Snapshot":
    from envscan.sources import saved

    return saved.parse(own_report(), "the seed")[0]


def _smallest(files: Iterable[Path], count: int, magic: bytes = b"") -> list[bytes]:
    real = sorted((file for file in files if file.is_file() and not file.is_symlink()), key=os.path.getsize)
    return [data for file in real[: count * 10] if (data := file.read_bytes()).startswith(magic)][:count]
