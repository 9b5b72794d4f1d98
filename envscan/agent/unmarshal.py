"""Whether this Python can load all of its bytecode in the order's `folders`. None of it is run."""

import marshal
import os
import sys
from importlib.util import MAGIC_NUMBER

MYPY = False
if MYPY:
    from collections.abc import Callable
    from typing import Any

_HEADER = 16 if sys.version_info[:2] >= (3, 7) else 12


def main(order: "dict[str, Any]", say: "Callable[..., None]") -> None:
    """Says nothing where one is damaged, which may also crash `marshal`."""
    for folder in filter(os.path.isdir, order["folders"]):
        for name in os.listdir(folder):
            if name.endswith(".pyc") and sys.implementation.cache_tag in name:
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    data = file.read()
                if data.startswith(MAGIC_NUMBER):  # the importer passes over any other
                    marshal.loads(data[_HEADER:])
    say(whole=True)
