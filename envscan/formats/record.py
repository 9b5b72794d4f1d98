"""The lists of files that installers keep: a wheel's RECORD, and conda-meta."""

import csv
import json
from binascii import a2b_base64
from contextlib import suppress

# "sha256=DIGEST,SIZE", as in RECORD. It stays text until it is needed, since most rows never are.
Recorded = str


def size_of(recorded: Recorded) -> int | None:
    text = recorded.rpartition(",")[2]
    return int(text) if text.isdecimal() and len(text) < 20 else None


def sha256_of(recorded: Recorded) -> str:
    """In hexadecimal; empty where the installer recorded none."""
    algorithm, _, value = recorded.partition(",")[0].partition("=")
    if algorithm != "sha256":
        return ""
    if len(value) == 64:  # conda, and some of Debian's packages
        return value
    try:
        return a2b_base64(value.replace("-", "+").replace("_", "/") + "==").hex()
    except ValueError:
        return ""


def wheel_record(text: str, containing: str = "") -> dict[str, Recorded]:
    """By path, relative to the folder that holds the .dist-info."""
    lines = text.replace("\\", "/").splitlines() if containing in text else ()
    lines = [line for line in lines if containing in line] if containing else lines
    if '"' not in text and "\0" not in text:  # twice as fast
        split = (line.partition(",") for line in lines)
        return {path: rest for path, comma, rest in split if comma and not path.endswith(".pyc")}
    rows = {}
    with suppress(csv.Error):  # a RECORD that turns into garbage counts as one that is cut short there
        for row in csv.reader(lines):
            if len(row) > 1 and not row[0].endswith(".pyc"):
                rows[row[0]] = ",".join(row[1:])
    return rows


def conda_record(data: bytes) -> dict[str, Recorded]:
    """By path, relative to the prefix. Raises ValueError if the record is damaged."""
    try:
        record = json.loads(data)
        files = {path.replace("\\", "/"): "," for path in record.get("files", ())}
        for entry in record.get("paths_data", {}).get("paths", ()):
            path = entry["_path"].replace("\\", "/")
            if path in files and entry.get("path_type", "hardlink") == "hardlink":
                packed, installed = entry.get("sha256"), entry.get("sha256_in_prefix")
                # The size is that of the packed file, which is stale once the prefix is written into it.
                as_packed = "prefix_placeholder" not in entry and installed in (None, packed)
                digest = packed if as_packed else installed
                size = entry.get("size_in_bytes") if as_packed else None
                files[path] = f"{f'sha256={digest}' if digest else ''},{size}"
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"unexpected layout ({error})") from None
    return {path: recorded for path, recorded in files.items() if not path.endswith(".pyc")}


def local_path(url: str) -> str:
    """What a file: URL of direct_url.json names, on any platform."""
    from urllib.parse import unquote, urlsplit

    path = unquote(urlsplit(url).path)
    return path[1:] if path[2:3] == ":" else path
