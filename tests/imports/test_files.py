"""Scripts and notebooks as users name and save them, and at the limits of size."""

import json
import os

import pytest

from envscan.formats.python import scanner
from tests.support.envs import problems, write

CODE = "# café\nimport os\nif os.name != 'java':\n    import absent\n"


def notebook(*cells, **more):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell, **more} for cell in cells]}, indent=1)


def scan(env, name, content):
    write(env.project / name, content)
    return env.scan(scripts=[env.project / name], confirm=False)


def missing(report):
    return {name for each in problems(report).values() if each.severity == "error" for name in each.packages}


def refusals(report):
    return [each.why for each in report.unchecked if each.needed]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("nb.IPYNB", notebook(CODE)),
        ("nb.ipynb.txt", notebook(CODE).encode("utf-8-sig")),
        ("nb", notebook(CODE).encode("utf-16")),
        ("nb.ipynb", notebook("%matplotlib inline\r\nimport absent\r\n")),
        ("nb.ipynb", notebook("  import absent\n  x = 1")),
        ("nb.ipynb", notebook(">>> import absent")),
        ("nb.ipynb", notebook("ls my data\nfrom absent import (a,\n  b)")),
        ("JOB.PY", CODE.replace("\n", "\r").encode("utf-8-sig")),
        ("job", ("# coding: latin-1\n" + CODE).encode("latin-1")),
        ("job.py", "{'cells': 1}\n" + CODE),
    ],
    ids=range(10),
)
def test_an_import_is_found_however_the_file_is_named_and_saved(env, name, content):
    assert missing(scan(env, name, content)) == {"absent"}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_scanner_reads_what_python_imports(line_end):
    source = b"\xef\xbb\xbfimport a # \xe9\nfrom \xc3\xa9 import b\nx = 1\n".replace(b"\n", line_end.encode())
    assert scanner.scan(source) == [("a", "", (), 0), ("é", "b", (), 0)]


def chain(count, body):
    branches = "".join(f"elif sys.platform == 'os{number}':\n    {body}\n" for number in range(count))
    return f"import sys\nif sys.platform == 'os':\n    pass\n{branches}"


@pytest.mark.parametrize(("last", "found"), [("", {"gone", "lib"}), ("elif True:\n    pass\n", set())])
@pytest.mark.parametrize("count", [30, 400, 5000])
def test_the_else_after_many_branches(env, count, last, found):
    env.install("lib", files={"lib.py": chain(count, "import other") + last + "else:\n    import gone\n"})
    assert missing(env.scan(require=["lib"], confirm=False)) == found


def test_a_notebook_with_large_outputs_is_read(env):
    report = scan(env, "nb.ipynb", notebook(CODE, outputs=["A" * (70 << 20)]))
    assert (missing(report), refusals(report)) == ({"absent"}, [])


@pytest.mark.parametrize(("name", "limit"), [("job.py", 64), ("nb.ipynb", 256)])
def test_a_file_that_is_too_large_is_refused_and_not_blamed(env, name, limit):
    write(env.project / name, "")
    os.truncate(env.project / name, (limit << 20) + 1)
    report = env.scan(scripts=[env.project / name])
    assert (refusals(report), report.exit_code) == ([f"it is larger than {limit} MiB"], 2)


def test_code_that_is_too_long_to_parse_is_no_pass(env):
    data = "D = [" + "1," * 300_000 + "]\n"
    report = scan(env, "job.py", data + CODE)
    assert missing(report) == {"absent"} and "500,000 tokens" in refusals(report)[0]
    assert scan(env, "nb.ipynb", notebook(data)).exit_code == 2
