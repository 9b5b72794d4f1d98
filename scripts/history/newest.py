"""python -m scripts.history.newest [PACKAGE...]

checks/newest.toml: what the newest release of each package offers, and the Pythons that it has wheels for.
"""

import argparse
import base64
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envscan import knowledge
from envscan.formats.index_page import File
from envscan.knowledge.newest import LIKELY, SURE, places
from envscan.model.versions import matches
from scripts.history.fetching import downloaded, on_index, replace_table
from scripts.history.reading import Offers, read_release

FILE = Path(__file__).parents[2] / "checks" / "newest.toml"
_TAG = re.compile(r"-(?:cp3(?P<minor>\d+)|py3|py2\.py3)-(?P<abi>\w+)-[\w.]*linux[\w.]*x86_64\.whl$")
_MINORS = range(6, 15)


def keys(offers: Offers) -> Iterator[tuple[str, int]]:
    for (section, holder), held in offers.items():
        if section == "names" and holder:
            yield f"module {holder}", LIKELY
            yield from ((f"{holder}.{each}", LIKELY if "." in holder else SURE) for each in held)
        elif section == "members":
            yield f"class {holder}", SURE
            named = [each for each in held if not each.startswith("__")]
            yield from ((f"{cls}:{each}", LIKELY) for each in named for cls in (holder, ""))
        elif section == "keywords" and not re.search(r"(?:^|\.)_(?!_)", holder):
            functions = [holder.rpartition(".")[2], *["__init__"] * (("bases", holder) in offers)]
            yield from ((f"{function}({each}", LIKELY) for each in held for function in functions)


def packed(offers: Offers) -> str:
    wanted = dict(keys(offers))
    table = bytearray(math.ceil(sum(wanted.values()) / math.log(2) / 8) + 8)
    for key, bits in wanted.items():
        for at in places(key, bits, 8 * len(table)):
            table[at >> 3] |= 1 << (at & 7)
    return base64.b64encode(table).decode()


def wheels(files: Mapping[str, Sequence[File]]) -> str:
    """Nothing for a package whose newest release has a wheel for every Python."""
    if any(each.name.endswith("-any.whl") for each in list(files.values())[-1]):
        return ""
    rows = []
    for minor in _MINORS:
        if having := [version for version in files if any(_suits(each, minor) for each in files[version])]:
            rows.append(f"3.{minor}:{having[0]}:{having[-1]}")
    return " ".join(rows)


def _suits(file: File, minor: int) -> bool:
    if not (tag := _TAG.search(file.name)):
        return False
    built = int(tag["minor"] or 0)
    try:
        is_allowed = f"3.{minor}.9" in SpecifierSet(file.requires_python)
    except InvalidSpecifier:
        is_allowed = True
    return is_allowed and (built == minor or (tag["abi"] in ("abi3", "none") and built < minor))


def write(name: str, row: Mapping[str, Any]) -> str:
    tops = row.get("modules", [name.replace("-", "_")])
    skipped = row.get("skipped", "<0")
    version = [each for each in on_index(name) if not matches(each, skipped)][-1]
    fields = {"release": version, "wheels": wheels(on_index(name))}
    for _, sources in downloaded(name, [version], tops) if tops else ():
        fields["modules"] = " ".join(tops).replace("/", ".")
        unread = map(re.escape, row.get("unread", "").split())
        fields["skimmed"] = "|".join(filter(None, (row.get("skimmed"), *unread)))
        fields["offers"] = packed(read_release(sources, row.get("skimmed", "")))
    rows = (f"{key} = '{value}'" for key, value in fields.items() if value)
    replace_table(FILE, name, "\n".join((f"[{name}]", *rows)))
    return version


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("packages", nargs="*")
    tables = knowledge.load("history")
    rows = tables["packages"] | tables["for_advice"] | tables["newest_only"]
    for name in parser.parse_args().packages or rows:
        print(name, write(name, rows[name]), flush=True)


if __name__ == "__main__":
    main()
