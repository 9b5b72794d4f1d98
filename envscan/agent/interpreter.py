"""Describe the interpreter that runs this.

It imports only what start-up has loaded already, so no file on the job's path can stand in for a module.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any


def to_json(value: "Any") -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, dict):
        return "{%s}" % ",".join(to_json(key) + ":" + to_json(item) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return "[%s]" % ",".join(map(to_json, value))
    units = memoryview(str(value).encode("utf-16", "surrogatepass")).cast("H")[1:]
    return '"%s"' % "".join(chr(u) if 32 <= u < 127 and u not in (34, 92) else "\\u%04x" % u for u in units)


def libc() -> str:
    try:
        return getattr(os, "confstr")("CS_GNU_LIBC_VERSION") or ""  # noqa: B009
    except (AttributeError, ValueError, OSError):
        return ""


def finders() -> "list[str]":
    kinds = [finder if isinstance(finder, type) else type(finder) for finder in sys.meta_path]
    return [
        kind.__module__ + "." + kind.__name__ for kind in kinds if not kind.__module__.startswith("_frozen_")
    ]


def describe() -> "dict[str, Any]":
    import _imp

    site: "Any" = sys.modules.get("site")
    frozen = getattr(_imp, "_frozen_module_names", sys.modules.keys)()
    here = os.path.dirname(os.path.abspath(__file__))
    path = [entry for entry in sys.path if isinstance(entry, str)]
    starts_in_folder = bool(path) and (path[0] == here or os.path.realpath(path[0]) == os.path.realpath(here))
    if hasattr(os, "uname"):
        system, machine = os.uname()[0], os.uname()[4]
    else:
        system, machine = "Windows", os.environ.get("PROCESSOR_ARCHITECTURE", "")
    return {
        "executable": sys.executable,
        "version": sys.version.split()[0].rstrip("+"),
        "build": " ".join(sys.version.split()[1:]),
        "prefix": sys.prefix,
        "base_prefix": getattr(sys, "real_prefix", sys.base_prefix),
        "implementation": sys.implementation.name,
        "platform": sys.platform,
        "os_name": os.name,
        "system": system,
        "machine": machine,
        "bits": 64 if sys.maxsize > 2**32 else 32,
        "abi_flags": getattr(sys, "abiflags", ""),
        "libc": libc(),
        "starts_in_folder": starts_in_folder,
        "sys_path": path[1:] if starts_in_folder else path,
        "standard_library": os.path.dirname(getattr(os, "__file__", "")),
        "site_folders": site.getsitepackages() if hasattr(site, "getsitepackages") else [],
        "user_site": getattr(site, "USER_SITE", None) or "",
        "user_site_enabled": bool(getattr(site, "ENABLE_USER_SITE", False)),
        "extension_suffixes": _imp.extension_suffixes(),
        "builtin_modules": sys.builtin_module_names,
        "frozen_modules": [name for name in frozen if "." not in name and _imp.is_frozen(name)],
        "finders": finders(),
        "startup_modules": sorted({name.partition(".")[0] for name in sys.modules} - {"__main__"}),
    }


def main() -> None:
    answer = ("\n@@envscan " + to_json(describe()) + "\n").encode("ascii")
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:  # a start-up hook may have put anything there
            pass
    # Both descriptors lead to envscan, unless a start-up hook has redirected one.
    channel = 1 if is_pipe(1) or not is_pipe(2) else 2
    while answer:
        answer = answer[os.write(channel, answer) :]
    os._exit(0)  # a hook's threads would be waited for, and its exit handlers could write files


def is_pipe(descriptor: int) -> bool:
    try:
        return os.fstat(descriptor).st_mode & 0o170000 == 0o010000
    except OSError:
        return False


if __name__ == "__main__":
    main()
