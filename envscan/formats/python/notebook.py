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
        for count, node in enumerate(ast.walk(parsed)):
            # A `try` is known by its line, so each needs its own.
            vars(node)["lineno"] = f"{number}.{count}" if isinstance(node, ast.Try) else number
        body += parsed.body
    return ast.Module(body, [])


def _cell_tree(cell: str) -> ast.Module | None:
    parsed = parser.parse(cell.encode(errors="replace"))
    if isinstance(parsed, SyntaxError):
        source = as_python(dedent(_PROMPT.sub("", cell))).encode(errors="replace")
        if isinstance(parsed := parser.parse(source), SyntaxError):
            # IPython takes `ls data` too, and the kernel may have a newer grammar. Its imports still run.
            lines = (
                f"from {module} import {','.join(scanner.names_of(names))}" if names else f"import {module}"
                for module, names, guard in scanner.scan(source)
                if not guard
            )
            trees = (parser.parse(line.encode()) for line in lines)
            return ast.Module([each.body[0] for each in trees if isinstance(each, ast.Module)], [])
    return parsed


def as_python(cell: str) -> str:
    """The cell with `pass` for each line of IPython's own; empty if it is in another language."""
    if cell.lstrip().startswith("%%") and not _PYTHON_CELLS.match(cell.lstrip()):
        return ""
    return _MAGIC.sub(lambda line: f"{line[1] or line[2] or ''}pass", cell)


def changes_what_is_importable(cell: str) -> bool:
    return bool(_INSTALLS.search(cell))
