"""The command, and what a scan or a report adds."""

import gzip
import json

import pytest

from envscan.model.facts import Unchecked
from envscan.model.facts.builds import Builds, TorchBuild
from envscan.model.report import Finding, Fix, Report
from tests.support.explaining import SITE, explanation, first, traceback
from tests.support.snapshots import dist, snapshot

NMS = "RuntimeError: operator torchvision::nms does not exist"
STACK = snapshot(dist("torch", "2.5.1"), dist("torchvision", "0.20.1"))
MISMATCH = Finding(
    "companion-torch-mismatch",
    "error",
    "environment",
    ("torchvision", "torch"),
    "Old torchvision",
    fix=Fix(("mend",)),
)


def _run(env, *arguments, **options):
    result = env.envscan("explain", "--json", *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_json_from_standard_input_a_file_and_a_gzip(env):
    (env.project / "job.log").write_text(NMS)
    (env.project / "job.log.gz").write_bytes(gzip.compress(NMS.encode()))
    document = _run(env, input=NMS)
    assert document == _run(env, "job.log") == _run(env, "job.log.gz")
    [entry] = document["diagnoses"]
    assert {"id", "cause", "summary", "evidence", "fix"} <= set(entry)
    assert (document["schema_version"], entry["cause"], set(entry["fix"])) == (
        1,
        "environment",
        {"commands", "note"},
    )


def test_nothing_recognised_is_no_failure(env):
    assert _run(env, input="")["diagnoses"] == []
    assert "Nothing in this text is recognised" in env.envscan("explain", input="hello").stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent.log"], "cannot read absent.log: No such file"),
        (["."], "Is a directory"),
        (["cut.gz"], "cannot read cut.gz"),
        (["--report", "-"], "cannot both come from standard input"),
        (["RuntimeError: oops"], "pipe it in"),
    ],
)
def test_unreadable_input_is_named(env, arguments, complaint):
    (env.project / "cut.gz").write_bytes(gzip.compress(b"x" * 9999)[:20])
    result = env.envscan("explain", *arguments, input="")
    assert (result.returncode, result.stdout) == (2, "") and complaint in result.stderr


def test_escapes_and_credentials_do_not_reach_the_terminal(env):
    text = traceback(
        "KeyError: \x1b]0;owned\x07 \u202e https://kim:hunter2@example.org/x", "a.py <module> f()"
    )
    output = env.envscan("explain", input=text).stdout
    assert r"\x1b]0;owned\x07" in output and "\x1b" not in output and "\u202e" not in output
    assert "hunter2" not in output


@pytest.mark.slow
def test_a_scan_and_its_report_confirm_a_real_failure_until_it_is_mended(env):
    env.install("tool", files={"tool/__init__.py": "from base import gone\n"}, requires=["base<2"])
    env.install("base", "2.0")
    error = env.run(env.python, "-c", "import tool").stderr
    env.envscan("-o", "report.json")
    for facts in (["--python", env.python], ["--report", "report.json"]):
        found = _run(env, *facts, input=error)["diagnoses"][0]
        assert (found["status"], set(found["packages"])) == ("confirmed", {"base", "tool"})
    env.install("tool", files={"tool/__init__.py": "import base\n"})
    document = _run(env, "--python", env.python, input=error)
    assert [each["id"] for each in document["ruled_out"]] == ["name-missing-from-package"]
    assert document["diagnoses"][0]["cause"] == "undetermined"


def test_a_finding_lends_its_fix():
    found = first(NMS, Report([MISMATCH], [], STACK))
    assert (found.status, found.commands) == ("confirmed", ["mend"])


def test_a_clean_scan_rules_the_fault_out():
    result = explanation(NMS, Report([], [], STACK))
    assert [each.id for each in result.ruled_out] == ["torchvision-torch-mismatch"]
    assert [each.cause for each in result.diagnoses] == ["undetermined"]


@pytest.mark.parametrize(
    ("text", "report"),
    [
        (NMS, Report([], [Unchecked("torchvision", "no permission", packages=("torchvision",))], STACK)),
        (NMS, Report([], [], snapshot(dist("numpy")))),
        (traceback(NMS, f"{SITE}/torch/library.py f g()"), Report([], [], STACK)),
        ("CUDA error: no kernel image is available for execution", Report([], [], STACK)),
    ],
    ids=["unchecked", "not installed", "another environment", "no GPU in the report"],
)
def test_silence_rules_nothing_out_where_the_scan_could_not_look(text, report):
    result = explanation(text, report)
    assert (result.diagnoses[0].status, result.ruled_out) == ("unchecked", [])


def test_a_gap_that_only_mentions_the_package_hides_nothing():
    gap = Unchecked("the version of /opt/torchvision-tools/nvcc", "it did not start")
    assert [each.id for each in explanation(NMS, Report([], [gap], STACK)).ruled_out] == [
        "torchvision-torch-mismatch"
    ]


def test_a_broken_environment_does_not_excuse_a_bug_in_the_code():
    found = explanation(
        traceback("KeyError: 'x'", "a.py <module> f()"), Report([MISMATCH], [], STACK)
    ).diagnoses
    assert [each.cause for each in found] == ["code"]


def test_a_module_that_the_scan_finds_means_another_interpreter_ran():
    found = first("ModuleNotFoundError: No module named 'torch'", Report([], [], STACK))
    assert (found.id, found.status) == ("another-interpreter-ran", "confirmed")


@pytest.mark.parametrize(
    ("accelerator", "id"), [("cpu", "cpu-only-torch"), ("cuda", "not-in-this-environment")]
)
def test_the_build_settles_whether_torch_has_cuda(accelerator, id):
    facts = STACK._replace(builds=Builds(torch=TorchBuild("2.5.1", accelerator=accelerator)))
    assert first("AssertionError: Torch not compiled with CUDA enabled", Report([], [], facts)).id == id


def test_a_sick_node_settles_a_vague_error():
    lost = Finding("gpu-lost", "error", "node", (), "GPU 3 has fallen off the bus")
    found = first("RuntimeError: CUDA error: unspecified launch failure", Report([lost], [], STACK))
    assert (found.cause, found.summary) == ("node", lost.summary)


def test_json_hides_whom_the_report_is_about(env):
    env.variables |= {"USER": "jmarlow", "HOSTNAME": "zeta17"}
    env.envscan("--no-redact", "-o", "raw.json")
    text = traceback("KeyError: '/data/jmarlow/runs on zeta17'", "train.py <module> main()")
    for facts in (("--report", "raw.json"), ("--python", env.python)):
        assert "/data/USER/runs on HOST" in json.dumps(_run(env, *facts, input=text))
        assert "jmarlow" not in json.dumps(_run(env, *facts, input=text))
    assert "jmarlow" in json.dumps(_run(env, "--report", "raw.json", "--no-redact", input=text))
