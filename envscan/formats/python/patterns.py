"""What a module defines, and the tricks that put it beyond reading. Generous: a tree has the last word."""

import re
from collections.abc import Iterable, Sequence

from envscan.model.facts.statements import Import, names_in

_TOP_BINDING = re.compile(r"\n(?=\w)(?:(?:async +)?def +(\w+)|class +(\w+)|(\w+) *[=:])")
_BLOCK = re.compile(r"\n(?:if|try|with|for|else|elif|except)\b.*(?:\n(?:[\s#)\]}].*)?(?=\n|\Z))*")
_INNER_BINDING = re.compile(r"\n[ \t]+(?:(?:async +)?def +(\w+)|class +(\w+)|(\w+) *(?::[^=\n]+)?= )")
_MODULE_GETATTR = re.compile(r"def __getattr__\((?!\s*(?:self|cls|_)\b)|\n *(?:\w+, *)*__getattr__ *[,=]")
_WRITES_MODULES = r"modules(?:\[.{1,200}\] *=[^=]|\.(?:setdefault|update)\(|\[__name__\])"
_HANDS_ITSELF_ON = r"\n[\w.]+\(\s*__name__,"  # as to apipkg, which puts another module in its place
_NAMESPACE_TRICKS = tuple(
    re.compile(pattern)  # one pattern each: a literal start is searched far faster than alternatives
    for pattern in (
        r"globals\(\)",
        r"locals\(\)(?:\[|\.update|\.setdefault)",
        r"vars\(\)",
        r"exec\(",
        r"global_enum|_convert_\(|Enum\._convert\(|__members__\)|f_globals|f_locals",
        _WRITES_MODULES,
        _HANDS_ITSELF_ON,
    )
)
_LOCALS_AT_TOP = re.compile(r"\n(?:\S.*)?locals\(\)")
_FINDER_TRICKS = re.compile(
    r"__path__ *(?::.{0,200})?(?:\+?=[^=]|\.(?:append|insert|extend)|\[:)"
    rf"|__path__['\"]|meta_path|declare_namespace|{_HANDS_ITSELF_ON}"
)
_PATH_EDIT = (
    r"sys\.path(?:\.(?:insert|append|extend)\b| *\+?=[^=]|\[.{1,200}\] *=[^=])|addsitedir"
    r"|from sys import .*\bpath\b|sys\.(?:meta_path|path_hooks)"
)


def bound_at_top(text: str, imports: Iterable[Import]) -> set[str]:
    """Names that column-0 lines bind, and its from-imports."""
    imported = (name for each in imports if each.listed for name in names_in(each.listed, -1))
    return {*map("".join, _TOP_BINDING.findall(text)), *imported}


def bound_in_blocks(text: str) -> set[str]:
    return {"".join(groups) for block in _BLOCK.findall(text) for groups in _INNER_BINDING.findall(block)}


def declares_global(text: str, name: str) -> bool:
    return bool(re.search(rf"global [\w, ]*\b{re.escape(name)}\b", text))


def has_getattr(text: str) -> bool:
    return "__getattr__" in text and bool(_MODULE_GETATTR.search(text))


def fills_its_namespace(text: str) -> bool:
    """Whether it binds names that it never spells as a target."""
    return any(trick.search(text) for trick in _NAMESPACE_TRICKS) or bool(_LOCALS_AT_TOP.search(text))


def has_finder(text: str) -> bool:
    """Whether its submodules may come from anywhere."""
    return bool(_FINDER_TRICKS.search(text))


def registers_modules(text: str) -> bool:
    return bool(re.search(_WRITES_MODULES, text))


def registers_any_child(statement: str) -> bool:
    """Whether it registers a module under a computed name, which is not inside some fixed subpackage."""
    statement = re.sub(r"modules\[__name__\](?! *=)", "", statement)
    return registers_modules(statement) and not re.search(r"""\.\w+["'] *[],]|\w\.\w+\.[{%"']""", statement)


def edits_path(text: str, helpers: Sequence[str]) -> bool:
    """`helpers` are the packages that edit sys.path for whoever uses them."""
    if not any(word in text for word in ("sys", "addsitedir", *helpers)):
        return False
    pattern = re.compile("|".join((_PATH_EDIT, *map(re.escape, helpers))))
    return bool(pattern.search(text) and pattern.search(re.sub(r"(?m)^[ \t]*#.*", "", text)))


def sets_attribute(text: str, name: str) -> bool:
    return name in text and bool(
        re.search(rf"(?<!self)(?<!cls)\.{re.escape(name)} *=[^=]|setattr\(.*\b{re.escape(name)}\b", text)
    )


def has_word(text: str, word: str) -> bool:
    # The look-behind comes last so that the search can start from the literal.
    return word in text and bool(re.search(rf"{re.escape(word)}\b(?<!\w{re.escape(word)})", text))


def keeps_from_star(text: str, name: str) -> bool:
    return "\n__all__" in text and not re.search(rf"""__all__[^\]]*['"]{re.escape(name)}['"]""", text)


def registers_quoted(text: str, module: str) -> bool:
    """Whether it registers modules, and a string ends in that name."""
    pattern = rf"""["'.]{re.escape(module)}["']"""
    return module in text and registers_modules(text) and bool(re.search(pattern, text))


def discovered_suffix(text: str) -> str | None:
    """For a package that imports whatever is in its folder: how those modules' names end. Else None."""
    if not re.search(r"listdir|scandir|iter_modules|walk_packages", text):
        return None
    loads = re.compile(r"import_module\(|exec_module\(|__import__\(")
    top = [line for line in text.split("\n") if line[:1].isidentifier() and not line.startswith("def ")]
    called = (name for line in top for name in re.findall(r"^(?:\w+(?::.*)? = )?(\w+)\(", line))
    bodies = (text.partition(f"\ndef {name}(")[2].partition("\ndef ")[0] for name in called)
    if not any(map(loads.search, (*top, *_BLOCK.findall(text)))) and not (
        loads.search(text) and any("listdir" in body or "iter_modules" in body for body in bodies)
    ):
        return None
    suffix = re.search(r"""endswith\(['"](\w*)\.py['"]""", text)
    return suffix[1] if suffix else ""


def mentions_outside_functions(source: bytes, attributes: "re.Pattern[bytes]") -> set[str]:
    """The pattern's first group, wherever a match may run at import."""
    found = set()
    function = block = line = -1  # where the latest of each starts
    searched = 0
    for match in attributes.finditer(source):
        at = match.start()
        function = max(function, source.rfind(b"def ", searched, at))
        block = max(block, *(source.rfind(start, searched, at) for start in (b"\nclass ", b"\nif ")))
        line, searched = max(line, source.rfind(b"\n", searched, at)), at
        if function <= block or source[line + 1 : line + 2].isalpha():
            found.add(match[1].decode())
    return found
