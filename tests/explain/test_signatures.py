"""The data in checks/signatures."""

import re

import pytest

from envscan import knowledge
from envscan.engine import catalogue
from envscan.explain import long_logs
from envscan.explain.diagnosis import from_table, reasoned
from envscan.explain.signatures import signatures, template
from envscan.formats.logs import words
from envscan.knowledge.owners import distribution, names
from envscan.knowledge.packages import known
from envscan.knowledge.removed import removal
from tests.support.explaining import diagnoses, first

ALL = pytest.mark.parametrize("signature", signatures(), ids=lambda signature: signature.id)
IDS = {*knowledge.rows("diagnoses"), *(each.id for each in signatures())}


def _spelled_out(text):
    return re.sub(r"\{\w+\}", "7x", text).replace(" ... ", " and so on ")


def test_no_id_is_in_two_files():
    assert sum(len(knowledge.rows(f"signatures/{name}")) for name in knowledge.names_in("signatures")) == len(
        signatures()
    )


def _reasoned():
    for id, table in knowledge.rows("diagnoses").items():
        yield from (reasoned(f"{id}/{variant}") for variant in ("", *table.get("variants", ())))


def test_every_check_and_diagnosis_that_is_named_exists():
    every = [*_reasoned(), *(from_table(each.id, each.table, {}) for each in signatures())]
    listed = knowledge.load("explain-names")["listed"]
    checks = {name for row in listed.values() for name in row["checks"]}
    checks |= {*names("loader_checks"), *(name for each in every for name in each.confirmed_by)}
    assert checks <= set(catalogue.descriptions())
    symptoms = [*(each.explains for each in every), *(row.get("explains", ()) for row in listed.values())]
    assert set().union(*symptoms, names("fallbacks"), names("tensor_errors")) <= IDS
    assert {each.cause for each in every} == {"environment", "node", "code", "undetermined"}


def test_no_name_is_in_two_tables():
    own, imports = knowledge.load("explain-names"), knowledge.load("imports")
    assert {*names("modules"), *(part for row in known() for part in row.parts)}.isdisjoint(
        [*imports["named_like_their_module"], *imports["distributions"]]
    )
    prefixes = {each for row in own["libraries"] for each in row["prefixes"]}
    assert prefixes.isdisjoint(knowledge.load("native")["nvidia"])
    assert not [each for each in names("version_bound") if removal(distribution(each), *each.rsplit(".", 1))]


@ALL
def test_entry_is_well_formed(signature):
    table = signature.table
    advice = " ".join([table.get("note", ""), *table.get("commands", ()), *table.get("install", ())])
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", signature.id)
    assert re.match(r"https://\S+$|[\w+-]+ [\d.]+|Slurm", table["source"])
    assert advice
    assert all(map(template, (*signature.unless, *(each for group in signature.needs for each in group))))
    captured = {"package", "extension", "importer", "file", "suspects"}.union(
        *(re.findall(r"\{(\w+)\}", each) for each in signature.match)
    )
    used = re.findall(r"\{(\w+)", " ".join([table["summary"], advice, *table.get("packages", ())]))
    assert set(used) <= captured
    if table["cause"] == "code":
        assert "packages" not in table and not re.search(r"\binstall", advice)


@ALL
def test_each_message_is_recognised_even_in_a_long_log(signature):
    context = "".join(f"{_spelled_out(group[0])}\n" for group in signature.needs)
    for text in signature.match:
        line = f"RuntimeError: {_spelled_out(text)} today"
        found = diagnoses(context + line)
        assert any(each.id == signature.id or signature.id in each.explains for each in found), text
        plain = _spelled_out(text)
        assert long_logs.is_suspect(b" ".join(words(plain))) and long_logs.classify(plain), text


@pytest.mark.parametrize(
    ("text", "cause", "culprit"),
    [
        ("NVRM: Xid (PCI:0000:3b:00): 48, pid=9, An uncorrectable double bit error", "node", "ECC"),
        ("slurmstepd: error: *** JOB 5 ON g7 CANCELLED AT 10:00 DUE TO NODE FAILURE ***", "node", "node"),
        (
            "ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found",
            "environment",
            "libstdc++",
        ),
        (
            "AssertionError: MMCV==2.2.0 is used but incompatible. Please install mmcv<2.2.0.",
            "environment",
            "MMCV",
        ),
        ("AttributeError: 'MMDataParallel' object has no attribute 'infer'", "code", ".module"),
        ("AttributeError: 'NoneType' object has no attribute 'kernel'", "undetermined", "another version"),
        ("AttributeError: 'list' object has no attribute 'cuda'", "code", "another type"),
        (
            "line 9: activate: No such file or directory\nImportError: No module named dgl",
            "environment",
            "activate",
        ),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED", "undetermined", "embedding index"),
    ],
)
def test_messages_as_printed(text, cause, culprit):
    [found] = diagnoses(text)
    assert found.cause == cause and culprit in found.summary


def test_of_two_readings_of_one_message_the_first_entry_leads():
    found = diagnoses("Error 803: system has unsupported display driver / cuda driver combination")
    assert [each.cause for each in found] == ["environment", "node"]


def test_captured_text_is_quoted_in_commands():
    found = first("PackageNotFoundError: No package metadata was found for a$HOME|b")
    assert found.commands == ["envscan which 'a$HOME|b'"]


def test_carriage_returns_alone_count_as_line_ends():
    assert "line 3" in first("one\rtwo\rRuntimeError: CUDA out of memory\r").evidence[0]


@pytest.mark.parametrize(
    ("caller", "who"), [("/job/train.py", "The code"), ("/e/site-packages/app/a.py", "app")]
)
def test_a_package_is_not_said_to_be_written_for_itself(caller, who):
    text = f"""Traceback (most recent call last):
  File "{caller}", line 1, in <module>
    from pydantic import BaseSettings
  File "/e/site-packages/pydantic/_migration.py", line 296, in wrapper
    raise PydanticImportError(
pydantic.errors.PydanticImportError: `BaseSettings` has been moved to the `pydantic-settings` package.
"""
    assert first(text).summary == f"{who} was written for pydantic 1"
