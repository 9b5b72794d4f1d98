"""The installations that each advisory gives as its examples."""

from typing import NamedTuple

from envscan import knowledge


class Example(NamedTuple):
    advisory: str
    change: str
    pins: dict  # name -> version, or "" for any
    error: str | None  # None where it works

    def __str__(self):
        return f"{self.advisory}:{self.change or 'base'}"


def _pins(text):
    return {name: version for name, _, version in (pin.partition("==") for pin in text.split())}


def examples():
    for name in knowledge.names_in("advisories"):
        entry = knowledge.load(f"advisories/{name}")
        example = entry["example"]
        base = _pins(example["install"])
        for change in ["", *example.get("fails", [])]:
            yield Example(name, change, base | _pins(change), example.get("error", ""))
        for change in example["works"]:
            yield Example(name, change, base | _pins(change), None)
