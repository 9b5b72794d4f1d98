"""What an unpacked wheel defines and imports, found by reading it. Nothing in it is run."""

import ast
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from envscan.system.inputs import Inputs


def read(path: str | Path) -> bytes:
    """Empty for what cannot be read, or is no regular file."""
    return Inputs({}, "/").read_bytes(str(path)) or b""


def _module_file(folder: str, module: str) -> Path | None:
    """Its source, its extension, or the folder of a namespace package."""
    base = Path(folder, *module.split("."))
    compiled = (path for suffix in (".so", ".pyd") for path in base.parent.glob(f"{base.name}.*{suffix[1:]}"))
    sources = (base / "__init__.py", base.with_name(f"{base.name}.py"))
    return next(filter(Path.is_file, (*sources, *compiled)), base if base.is_dir() else None)


def _parse(path: Path) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(read(path))
    except (SyntaxError, ValueError, RecursionError):
        return None


def _top_level(node: ast.AST, *, optional: bool) -> Iterator[ast.AST]:
    """What runs on import; with `optional`, also what a `try` or TYPE_CHECKING guards."""
    for child in ast.iter_child_nodes(node):
        yield child
        guarded = isinstance(child, ast.Try) and any(not _raises(handler) for handler in child.handlers)
        guarded = guarded or (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.dump(child.test))
        is_scope = isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda))
        if not is_scope and (optional or not guarded):
            yield from _top_level(child, optional=optional)


def _raises(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Raise)


def has_name(folder: str, module: str, name: str = "", seen: frozenset[str] = frozenset()) -> bool:
    path = _module_file(folder, module)
    if path is None or not name or module in seen:
        return path is not None and not name
    if _module_file(folder, f"{module}.{name}"):
        return True
    if path.is_dir() or (name.encode() not in (data := read(path)) and b"import *" not in data):
        return False
    tree = _parse(path) if path.suffix == ".py" else None
    if tree is None:
        return name.encode() in data
    nodes = list(_top_level(tree, optional=True))
    is_lazy = b"__getattr__" in data or b"LazyModule" in data
    if seen and not _is_exported(tree, name):
        return False
    if any(name in _bound_by(node, is_lazy) for node in nodes):
        return True
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    stars = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"]
    return any(has_name(folder, _absolute(node, package), name, seen | {module}) for node in stars)


def _is_exported(tree: ast.Module, name: str) -> bool:
    """Whether a star import would take it. An `__all__` that is computed may hold anything."""
    mentions = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == "__all__"]
    for node in tree.body if len(mentions) == 1 else ():
        if (
            isinstance(node, ast.Assign)
            and node.targets == mentions
            and isinstance(node.value, (ast.List, ast.Tuple))
        ):
            return name in _bound_by(node.value, is_lazy=True)
    return bool(mentions) or not name.startswith("_")


def _bound_by(node: ast.AST, is_lazy: bool) -> list[object]:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return [node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if is_lazy and isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [item.value for item in node.elts if isinstance(item, ast.Constant)]
    if is_lazy and isinstance(node, ast.Dict):
        # Name -> module. A table of farewell messages has spaces in its values.
        pairs = zip(node.keys, node.values, strict=True)
        return [
            key.value for key, value in pairs if isinstance(key, ast.Constant) and " " not in _text(value)
        ]
    return []


def _text(node: ast.AST) -> str:
    return "".join(str(each.value) for each in ast.walk(node) if isinstance(each, ast.Constant))


def _absolute(node: ast.ImportFrom, package: str) -> str:
    parts = package.split(".")
    base = parts[: len(parts) - node.level + 1] if node.level else []
    return ".".join([*base, *filter(None, [node.module])])


def imports_name(folder: str, module: str, name: str = "") -> bool:
    """Whether any module of the wheel, tests aside, cannot be imported without it."""
    wanted = f"{module}.{name}." if name else f"{module}."
    word = wanted.split(".")[-2].encode()
    for root, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if each not in ("tests", "test")]
        for path in (Path(root, file) for file in files if file.endswith(".py")):
            if word in read(path):
                tree = _parse(path)
                if tree is None or any(f"{dotted}.".startswith(wanted) for dotted in _imported(tree)):
                    return True
    return False


def _imported(tree: ast.Module) -> Iterator[str]:
    for node in _top_level(tree, optional=False):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
