"""What a real scan of a small environment says about its libraries."""

from envscan.engine.judge import judge
from envscan.model.report import snapshot_of
from envscan.rules import native


def faults(env, **options):
    """The errors and warnings of the native checks, after trials and merging."""
    report = env.scan(cache=False, **options)
    assert [each for each in report.unchecked if "native" in each.what] == []
    checks = native.check.ids
    return [
        each for each in judge(snapshot_of(report)).faults if each.id in checks and each.severity != "info"
    ]


def reproduced(env, check):
    """The only native fault, which the real loader has confirmed."""
    [fault] = faults(env)
    assert (fault.id, fault.severity, fault.confirmation) == (check, "error", "reproduced")
    return fault


def assert_healthy(env, code):
    """The code really runs, and reading alone suspects nothing."""
    assert env.run(env.python, "-c", code).stderr == ""
    assert faults(env, confirm=False) == []
