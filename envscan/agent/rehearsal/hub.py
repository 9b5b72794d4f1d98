"""Stands in for a model hub: a tiny model of the same family, in a scratch folder of the name asked for.

A loader first looks whether the name is a folder's, and the folder is made at that moment. So this also
serves a package that has chosen the name itself. Its weights are left to chance.
"""

import json
import os
import re
import shutil
import string
import struct
import sys

MYPY = False
if MYPY:
    from collections.abc import Callable, Iterator
    from typing import Any

NAME = re.compile(r"(?:[A-Za-z\d][\w.-]*/)?[A-Za-z\d][\w.-]*\Z")
_MARK = "stand-in"


class Hub:
    def __init__(self, tables: "dict[str, Any]", turn: int, spelled: str, is_foreign: bool) -> None:
        """What the job has `spelled` tells which families to try in turn, where a name does not.

        If a model `is_foreign`, it may bring its own code, and its name tells nothing.
        """
        self._tables, self._is_foreign = tables, is_foreign
        row = next(each for each in tables["otherwise"] if re.search(each["when"], spelled))
        self._otherwise: str = row["families"][turn % len(row["families"])]
        self._made: "dict[str, str]" = {}  # the family, by name
        self.served: "list[bool]" = []  # for each request, whether that is known to be the real one's
        for name in ("isdir", "exists"):
            setattr(os.path, name, self._serving(getattr(os.path, name)))

    def _serving(self, look: "Callable[[Any], bool]") -> "Callable[[Any], bool]":
        def serving(path: "Any") -> bool:
            frame = sys._getframe(1)
            if type(path) is str and frame.f_globals.get("__name__", "").startswith(
                tuple(self._tables["loaders"])
            ):
                is_asked = any(frame.f_locals.get(each) == path for each in self._tables["asked_as"])
                is_new = is_asked and NAME.match(path) and path not in self._made
                if is_new and os.path.isfile(os.path.join(path, _MARK)):  # an earlier turn has made it
                    shutil.rmtree(path)
                if is_new and not look(path):
                    self._make(path, self._classes_loading(frame))
                if path in self._made:  # a tokenizer's class tells nothing of the model's
                    told = self._told(self._classes_loading(frame))
                    self.served.append(self._made[path] in told + self._named(path))
            return look(path)

        return serving

    def _classes_loading(self, frame: "Any") -> str:
        """For another package's class, or the job's, the base that knows how to load."""
        names, loaders = [], tuple(self._tables["loaders"])
        while frame:
            kind = frame.f_locals.get("cls") if frame.f_code.co_name == "from_pretrained" else None
            bases = (each for each in getattr(kind, "__mro__", ()) if each.__module__.startswith(loaders))
            names.append(next(bases, type).__name__)
            frame = frame.f_back
        return " ".join(names)

    def _told(self, classes: str) -> "list[str]":
        rows = self._tables["families"].items()
        return [each for each, row in rows if re.search(r"\b%s(?![a-z])" % row["prefix"], classes)]

    def _named(self, name: str) -> "list[str]":
        title = name.rpartition("/")[2].lower()
        if self._is_foreign or re.search(self._tables["mixed"], title):
            return []
        return [each for each, row in self._tables["families"].items() if re.match(row["names"], title)]

    def _make(self, name: str, classes: str) -> None:
        told, named = self._told(classes), self._named(name)
        if re.search(self._tables["of_one_family"], classes) and not told:
            return
        if re.search(self._tables["needs_its_family"], classes) and not (told or named):
            return
        family = (named if set(told) <= set(named) and named else told or [self._otherwise])[0]
        self._made[name] = family
        os.makedirs(name)
        for file, content in _files(family, self._tables["families"][family], self._tables):
            with open(os.path.join(name, file), "wb") as out:
                out.write(content if isinstance(content, bytes) else json.dumps(content).encode())


def _files(family: str, row: "dict[str, Any]", tables: "dict[str, Any]") -> "Iterator[tuple[str, Any]]":
    yield (
        "config.json",
        dict(tables["configs"].get(row.get("like"), {}), model_type=family, **row.get("config", {})),
    )
    yield _MARK, b""
    entry = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
    header = json.dumps({"__metadata__": {"format": "pt"}, "none": entry}).encode().ljust(256)
    yield "model.safetensors", struct.pack("<Q", len(header)) + header + bytes(4)
    if "preprocessor" in row:
        yield "preprocessor_config.json", row["preprocessor"]
    if "marks" in row:
        yield from _tokenizer(dict(zip(tables["mark_names"], row["marks"])), row, tables["chat"])


def _tokenizer(marks: "dict[str, str]", row: "dict[str, Any]", chat: str) -> "Iterator[tuple[str, Any]]":
    """Of single characters, in each of the forms that a class may want."""
    settings = {name + "_token": each for name, each in marks.items()}
    yield (
        "tokenizer_config.json",
        dict(settings, model_max_length=128, chat_template=chat, **row.get("tokenizer", {})),
    )
    special = sorted(set(marks.values()), key=list(marks.values()).index)
    letters = list(string.ascii_letters + string.digits + string.punctuation)
    if row["pieces"] == "##":
        pieces = special + letters + ["##" + each for each in string.ascii_lowercase]
        yield "vocab.txt", "\n".join(pieces).encode()
        return
    pieces = (
        special
        + letters
        + ["\u0120", "\u010a", "\u2581"]
        + [each + "</w>" for each in string.ascii_lowercase]
    )
    numbers = {piece: at for at, piece in enumerate(pieces)}
    if row["pieces"] == "merges":
        yield "vocab.json", numbers
        yield "merges.txt", b"#version: 0.2\n"
        return
    model: "dict[str, Any]" = {"type": "BPE", "vocab": numbers, "merges": [], "unk_token": marks["unk"]}
    if row["pieces"] == "scores":
        model = {
            "type": "Unigram",
            "vocab": [[each, -1.0] for each in pieces],
            "unk_id": numbers[marks["unk"]],
        }
    yield "tokenizer.json", {"version": "1.0", "added_tokens": [], "model": model}
