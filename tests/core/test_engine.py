"""Merging, scope, waivers, and the failure of one part."""

import os
import signal
import time

import pytest

from envscan import rules
from envscan.engine.merge import merge
from envscan.model import codec
from envscan.model.facts.imports import Imports
from envscan.model.facts.snapshot import Snapshot
from envscan.model.faults import Depth, Fault
from envscan.model.report import snapshot_of
from envscan.sources.python import integrity
from tests.support.envs import problems
from tests.support.snapshots import snapshot

SYMPTOM = Fault(
    "symbol", "error", "a symbol is missing", ("vision", "torch"), modules=("vision",), stops_import=True
)


def test_views_of_one_cause_become_the_deepest_and_list_who_else_fails():
    pin = SYMPTOM._replace(id="pin", severity="warning", summary="a pin", depth=Depth.DECLARED)
    known = SYMPTOM._replace(id="pairing", summary="built for another torch", depth=Depth.KNOWN)
    edges = {"timm": ("vision",), "app": ("timm",), "vision": ("torch",), "other": ("torch",)}
    [fault] = merge([pin, SYMPTOM, known], snapshot(imports=Imports(edges)))
    assert fault.id == "pairing"
    assert fault.evidence[-1].endswith(": app and timm")


def test_separate_causes_stay_apart():
    other = SYMPTOM._replace(packages=("audio", "torch"), modules=("audio",))
    edit = Fault("edit", "warning", "edited", ("vision",), modules=("vision",), depth=Depth.ROOT)
    assert len(merge([SYMPTOM, other, edit], snapshot())) == 3


@pytest.fixture
def broken(env):
    env.install("app", files={"app.py": "raise ImportError('lib')\n"}, requires=["lib>=2"])
    env.install("lib")
    return env


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 1),
        ({"fail_on": "never"}, 0),
        ({"confirm": False}, 0),
        ({"confirm": False, "fail_on": "warning"}, 1),
        ({"require": ["lib"]}, 0),
        ({"require": "app"}, 1),
        ({"ignore": ["requirement-violated"]}, 0),
        ({"ignore": ["requirement-violated:App"]}, 0),
        ({"ignore": ["requirement-violated:other"]}, 1),
    ],
)
def test_the_gate(broken, options, status):
    report = broken.scan(**options)
    [finding] = [each for each in report.findings if each.id == "requirement-violated"]
    assert report.exit_code == status
    assert finding.waived == ("ignore" in options and status == 0)


def test_a_waiver_for_one_package_leaves_the_others_and_an_idle_one_is_mentioned(env):
    for name in ("pillow", "psutil"):
        env.install(name, "2.0")
        env.install(name, "1.0")
    report = env.scan(ignore=["leftover-metadata:Pillow", "leftover-metadata:numpy"])

    found = {each.packages: each.waived for each in report.findings if each.id == "leftover-metadata"}
    assert found == {("psutil",): False, ("pillow",): True}
    [idle] = [each for each in report.findings if each.id == "waiver-unused"]
    assert "numpy" in idle.summary


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda *_: time.sleep(60), "in time"),
    ],
)
def test_one_probes_failure_loses_no_other_result(broken, failure, reason):
    child = os.fork()  # alone in a process, as the command is: a test runner has threads
    if child == 0:
        try:
            integrity.probe = failure
            report = broken.scan(confirm=False, timeout=6)
            said = any(item.what == "file integrity" and reason in item.why for item in report.unchecked)
            os._exit(
                0 if said and set(problems(report)) == {"requirement-violated", "scan-incomplete"} else 1
            )
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_one_rules_failure_loses_no_other_finding(env, monkeypatch):
    monkeypatch.setattr(rules, "CHECKS", (rules.CHECKS[0]._replace(rule=lambda _: 1 / 0), *rules.CHECKS))
    report = env.scan()
    assert "torch-not-installed" in [each.id for each in report.findings]
    assert any("ZeroDivisionError" in item.why for item in report.unchecked)


def test_a_snapshot_survives_json_and_a_wrong_field_is_named(broken):
    report = broken.scan()
    data = report.to_dict(redact=False)["snapshot"]
    assert codec.decode(Snapshot, data | {"added_later": 1}) == snapshot_of(report)
    data["interpreter"]["bits"] = "64"
    with pytest.raises(codec.DecodeError, match=r"interpreter\.bits: expected int"):
        codec.decode(Snapshot, data)
