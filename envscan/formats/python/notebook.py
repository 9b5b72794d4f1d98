"""A Jupyter notebook's code cells as Python source."""

import ast
import json
import re
from textwrap import dedent

from envscan.formats.python import parser, scanner

MAX_BYTES = 256 << 20  # outputs count, and GitHub takes files of up to 100 MiB

# Cell magics whose body is still Python.
_PYTHON_CELLS = re.compile(r"%%(?:time|timeit|capture|prun)\b")
_MAGIC = re.compile(
    r"^([ \t]*)(?:\w[\w, ]*= *)?[%!](?![ =]).*(?:\\\n.*)*|^([ \t]*)(?:! .*|\?.*|[\w.]+\?\??)$", re.M
)
_PROMPT = re.compile(r"^(?:>>>|\.\.\.|In \[\d+\]:| +\.\.\.:) ", re.M)  # IPython drops them from a paste
_INSTALLS = re.compile(
    r"^[ \t]*[%!].{0,500}\b(?:pip3?|conda|mamba|micromamba|uv)\b.{0,500}\b(?:install|add)\b|^%cd\b", re.M
)
_START = re.compile(rb'[^\w#"\'{]*\{\s*"(?:cells|metadata|nbformat\w*|worksheets)"\s*:')


def starts_one(head: bytes) -> bool:
    return bool(_START.match(head.replace(b"\0", b"")))


def cells(data: bytes) -> list[str]:
    """The code cells as written. Raises ValueError unless it is a notebook."""
    try:
        notebook = json.loads(data)
        sheets = notebook.get("worksheets") or [notebook]
        code = [cell for sheet in sheets for cell in sheet["cells"] if cell["cell_type"] == "code"]
        return ["".join(cell.get("source", cell.get("input", ""))) for cell in code]
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not a Jupyter notebook: its JSON breaks at line {error.lineno}") from error
    except (AttributeError, KeyError, TypeError, RecursionError, ValueError) as error:
        raise ValueError("it is not a Jupyter notebook") from error


def tree(cells: list[str]) -> ast.Module | None:
    """All cells as one module, in which a line number is that of the cell. None: too large or too deep."""
    if parser.is_too_long("\n".join(cells).encode(errors="replace")):
        return None
    body: list[ast.stmt] = []
    for number, cell in enumerate(cells, 1):
        parsed = _cell_tree(cell.replace("\r\n", "\n"))
        if parsed is None:
            return None
        for node in ast.walk(parsed):
            vars(node)["lineno"] = number
        body += parsed.body
    return ast.Module(body, [])


def _cell_tree(cell: str) -> ast.Module | None:
    if isinstance(parsed := parser.parse(cell), SyntaxError):
        source = as_python(dedent(_PROMPT.sub("", cell)))
        if isinstance(parsed := parser.parse(source), SyntaxError):
            # IPython takes `ls data` too, and the kernel may have a newer grammar. Its imports still run.
            trees = (
                parser.parse(
                    f"from {each.module} import {','.join(each.names)}"
                    if each.listed
                    else f"import {each.module}"
                )
                for each in scanner.scan(source.encode(errors="replace"))
                if not each.guard
            )
            return ast.Module([each.body[0] for each in trees if isinstance(each, ast.Module)], [])
    return parsed


def as_python(cell: str) -> str:
    """The cell with `pass` for each line of IPython's own; empty if it is in another language."""
    if cell.lstrip().startswith("%%") and not _PYTHON_CELLS.match(cell.lstrip()):
        return ""
    return _MAGIC.sub(lambda line: f"{line[1] or line[2] or ''}pass", cell)


def changes_what_is_importable(cell: str) -> bool:
    return bool(_INSTALLS.search(cell))
