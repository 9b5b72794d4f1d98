"""Encodings, prefixes, traceback styles and long logs."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envscan.api.explain import read_paste
from envscan.formats import logs
from envscan.formats.text import unpacked
from envscan.output import explanation as render
from tests.support.explaining import SITE, diagnoses, explanation, first, traceback, verdict

BUG = traceback("KeyError: 'label'", "train.py <module> main()", "/work/data.py load y = row['label']")
HUB = traceback(
    f"ImportError: cannot import name 'fetch' from 'huggingface_hub' ({SITE}/huggingface_hub/__init__.py)",
    "train.py <module> import diffusers",
    "@diffusers/utils.py <module> from huggingface_hub import fetch",
)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline):
    text = ("é " + HUB).replace("'fetch'", "‘fetch’").replace("\n", newline)
    assert first(text.encode(encoding)).packages == ["huggingface-hub", "diffusers"]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_logs(pack):
    stream = unpacked(io.BufferedReader(io.BytesIO(pack(HUB.encode("utf-16")))))
    assert read_paste(stream).text == read_paste(io.BytesIO(HUB.encode())).text != ""


@pytest.mark.parametrize(
    "before", [bytes(300_000), "训练开始\n".encode("gbk") * 50, b"10%|\xe2\x96\n"], ids=range(3)
)
def test_bytes_that_are_not_utf8_hide_nothing_after_them(before):
    assert first(before + HUB.encode()).packages == ["huggingface-hub", "diffusers"]


def test_a_package_list_as_json():
    listed = [{"name": "torch", "version": "2.1.2"}, {"name": "torchvision", "version": "0.19.0"}]
    assert first(json.dumps(listed)).id == "listed-torchvision-mismatch"


def test_utf16_appended_to_a_narrow_file():
    assert first(b"started\n" * 2000 + HUB.encode("utf-16-le")).packages == ["huggingface-hub", "diffusers"]


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank3]: ",
        "2026-03-01T10:00:00.123456789Z ",
        "[2026-03-01 10:00:00,123] ",
        " 7: [rank7]: ",
        "[1,0]<stderr>:",
        "gpu-node12: ",
        "\x1b[36m(RayTrainWorker pid=71, ip=10.0.0.1)\x1b[0m ",
        "(EngineCore_0 pid=9) ERROR 03-01 10:00:00 [core.py:70] ",
        "trainer_1  | ",
        "#9 1.204 ",
        "Mar 01 10:00:00 box python[812]: ",
        "^[[31m",
    ],
)
def test_prefixes(prefix):
    found = first("".join(prefix + line for line in BUG.splitlines(keepends=True)))
    assert found.cause == "code"
    assert found.evidence[1] == "reached from /work/data.py, line 12: y = row['label']"


def test_interleaved_ranks_keep_their_own_frames():
    pairs = zip(BUG.splitlines(), HUB.splitlines(), strict=True)
    found = diagnoses("".join(f"[rank0]: {one}\n[rank1]: {other}\n" for one, other in pairs))
    assert {each.cause: each.packages for each in found} == {
        "code": [],
        "environment": ["huggingface-hub", "diffusers"],
    }


def test_a_traceback_inside_a_json_log():
    assert (
        first(json.dumps({"level": "error", "message": BUG}))
        .evidence[1]
        .startswith("reached from /work/data.py")
    )


@pytest.mark.parametrize(
    "text",
    [
        "ValueError      Traceback (most recent call last)\nCell In[4], line 2\n      1 import torch\n"
        "----> 2 go(x)\n\nFile /work/a.py:9, in go(x)\n      8 if cpu:\n"
        "      9     raise AssertionError('Torch not compiled with CUDA enabled')\n---> 10 a, b = x\n\n"
        "ValueError: too many values to unpack",
        "<ipython-input-4-0a1b2c> in <module>\n----> 2 go(x)\n\n/work/a.py in go(x)\n---> 10 a, b = x\n\n"
        "ValueError: too many values to unpack",
        "╭── Traceback (most recent call last) ──╮\n│ /work/a.py:10 in go   │\n"
        "│    9 │ pass │\n│ ❱ 10 │ a, b = x  │\n"
        "╰──╯\nValueError: too many values to unpack",
    ],
    ids=["IPython 8", "IPython 7", "rich"],
)
def test_notebook_and_rich_tracebacks(text):
    [found] = diagnoses(text)
    assert found.cause == "code" and found.evidence[1].endswith(": a, b = x")


def test_a_message_wrapped_by_a_narrow_window():
    assert (
        verdict("RuntimeError: CUDA error: no kernel image is\n  available for execution")[0]
        == "no-kernel-image"
    )


def _steps(count):
    return "".join(
        f"[rank{n % 8}]: step {n} loss {n % 97}.5 mean_error 0.{n}\n" for n in range(count)
    ).encode()


def test_an_error_deep_inside_a_long_log_is_found_with_its_line_number():
    found = first(_steps(40_000) + HUB.encode() + _steps(40_000))
    assert found.packages == ["huggingface-hub", "diffusers"]
    assert found.evidence[0].startswith("line 40006: ImportError")


@pytest.mark.parametrize("shift", range(-300, 1, 60))
@pytest.mark.slow
def test_a_traceback_across_a_block_boundary(shift):
    padding = b"." * 99 + b"\n"
    before = (padding * 9000)[: 2 * logs.BLOCK + shift] + b"\n"
    assert first(before + BUG.encode() + padding * 9000).cause == "code"


def test_an_error_inside_one_endless_line():
    assert verdict(b"ab " * 400_000 + b"uncorrectable ECC error " + b"cd " * 400_000)[1] == "node"


class _Endless(io.RawIOBase):
    def __init__(self, blocks):
        self.left, self.block = blocks, (_steps(2000) + BUG.encode()) * 3

    def read(self, size=-1):
        self.left -= 1
        return self.block if self.left > 0 else b""


@pytest.mark.slow
def test_the_excerpt_does_not_grow_with_the_log():
    def peak(blocks):
        tracemalloc.start()
        logs.excerpt(logs.blocks(_Endless(blocks)), lambda shape: True, lambda text: text[:8])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(60) < 1.2 * peak(8)


def test_a_healthy_log_has_no_diagnosis():
    noise = (
        "host:1:1 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file: No such file\n"
        "except RuntimeError: pass\nvalidation error: 0.12\n"
        "PyTorch version: 2.5.1+cu124\ntorchvision==0.20.1\n"
    )
    assert diagnoses(noise.encode() + _steps(50)) == []


_FRAGMENTS = st.sampled_from(
    [*HUB.split(), *BUG.splitlines(), "\n", "\\", "\x1b]0;", "torch==9", "undefined symbol: _ZN9"]
)


@settings(max_examples=60)
@given(st.one_of(st.binary(max_size=300), st.lists(_FRAGMENTS, max_size=40).map(" ".join)))
def test_any_input_renders_as_plain_text(data):
    assert render.text(explanation(data)).replace("\n", "").isprintable()


def test_lines_are_bounded():
    reading = read_paste(io.BytesIO(b"x" * 50_000))
    assert max(len(line.text) for line in reading.lines) == logs.LONGEST_LINE


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_a_long_log_is_numbered_by_its_own_line_ends(end):
    filler = f"step 1 loss 0.5 and some words{end}" * 60_000
    [found] = diagnoses(f"{filler}RuntimeError: CUDA out of memory{end}{filler}")
    assert found.evidence[0].startswith("line 60001:")


def test_a_long_progress_bar_is_one_line():
    [found] = diagnoses("\r 5%|#   | 1/20" * 60_000 + "\nRuntimeError: CUDA out of memory\n")
    assert found.evidence[0].startswith("line 2:")
