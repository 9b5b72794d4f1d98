"""Where pip and uv look for packages on this machine. Their files are read, since neither need be there."""

import configparser
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from envscan.formats.manifests import items, table
from envscan.formats.text import decode
from envscan.knowledge import parse_toml
from envscan.model.errors import ScanError
from envscan.system.inputs import head
from envscan.system.web import Access

PYPI = "https://pypi.org/simple"
_LARGEST = 1 << 20


class Indexes(NamedTuple):
    default: str = ""
    extra: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    none: bool = False  # --no-index

    def over(self, weaker: "Indexes") -> "Indexes":
        extra, links = (*self.extra, *weaker.extra), (*self.links, *weaker.links)
        lists = tuple(dict.fromkeys(extra)), tuple(dict.fromkeys(links))
        return Indexes(self.default or weaker.default, *lists, self.none or weaker.none)


class Settings(NamedTuple):
    indexes: Indexes
    access: Access
    constraints: tuple[str, ...] = ()  # files


def read(variables: Mapping[str, str], prefix: str, by_uv: bool, offline: bool) -> Settings:
    """The other tool's index counts where this one names none: a cluster often sets up only one."""
    pips = of_pip(variables, prefix)

    def words(key: str) -> tuple[str, ...]:
        return tuple(pips.get(key, "").split())

    by_pip = Indexes(
        pips.get("index-url", ""), words("extra-index-url"), words("find-links"), is_on(pips, "no-index")
    )
    own, other = (_uvs(variables), by_pip)[:: 1 if by_uv else -1]
    access = Access(
        offline=offline or is_on(variables, "UV_OFFLINE"),
        mirrors=dict(_mirrors(variables.get("ENVSCAN_MIRRORS", ""))),
        certificates=pips.get("cert") or variables.get("SSL_CERT_FILE", ""),
        client_certificate=pips.get("client-cert") or variables.get("SSL_CLIENT_CERT", ""),
        proxy=pips.get("proxy", ""),
        trusted_hosts=(*words("trusted-host"), *variables.get("UV_INSECURE_HOST", "").split()),
    )
    constraints = tuple(variables.get("UV_CONSTRAINT", "").split()) if by_uv else words("constraint")
    return Settings(own._replace(default=own.default or other.default), access, constraints)


def in_uvs_table(settings: Mapping[str, Any]) -> Indexes:
    """Of uv.toml, or of [tool.uv]."""
    listed = [each for each in items(settings.get("index"), dict) if not each.get("explicit")]
    default = (str(each.get("url", "")) for each in listed if each.get("default"))
    extra = [str(each.get("url", "")) for each in listed if not each.get("default")]
    return Indexes(
        next(default, str(settings.get("index-url", ""))),
        (*extra, *items(settings.get("extra-index-url"), str)),
        tuple(items(settings.get("find-links"), str)),
        bool(settings.get("no-index")),
    )


def is_on(settings: Mapping[str, str], key: str) -> bool:
    return settings.get(key, "").lower() in ("1", "true", "yes", "on")


def _mirrors(text: str) -> Iterator[tuple[str, str]]:
    for pair in text.split():
        start, _, mirror = pair.partition("=")
        if "://" not in start or "://" not in mirror:
            raise ScanError("ENVSCAN_MIRRORS must hold pairs such as https://ORIGINAL=https://MIRROR")
        yield start.rstrip("/"), mirror.rstrip("/")


def _home(variables: Mapping[str, str]) -> str:
    return variables.get("USERPROFILE" if sys.platform == "win32" else "HOME") or os.path.expanduser("~")


def _folders(variables: Mapping[str, str]) -> list[str]:
    """Those of configuration, the weakest first."""
    if sys.platform == "win32":
        return [variables.get("PROGRAMDATA", ""), variables.get("APPDATA", "")]
    shared = (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return [*shared, variables.get("XDG_CONFIG_HOME") or os.path.join(_home(variables), ".config")]


def of_pip(variables: Mapping[str, str], prefix: str) -> dict[str, str]:
    """What `pip install` goes by in that environment, under the names of its options. Raises ScanError."""
    name, named = "pip.ini" if sys.platform == "win32" else "pip.conf", variables.get("PIP_CONFIG_FILE", "")
    *shared, own = (os.path.join(folder, "pip") for folder in _folders(variables))
    home = _home(variables)
    older = [os.path.join(home, "pip" if sys.platform == "win32" else ".pip")]
    if sys.platform == "darwin":
        shared.append("/Library/Application Support/pip")
        older.append(f"{home}/Library/Application Support/pip")
    personal = () if os.path.exists(named) else (*older, own)
    paths = [*(os.path.join(folder, name) for folder in (*shared, "/etc", *personal, prefix)), named]
    parser = configparser.RawConfigParser(strict=False)
    setattr(parser, "optionxform", _option)  # noqa: B010
    for path in paths if named != os.devnull else ():
        try:
            parser.read_string(decode(head(path, _LARGEST)), path)
        except configparser.Error as error:
            raise ScanError(f"pip's settings in {path} are malformed: {type(error).__name__}") from None
    rows = [row for each in ("global", "install") if parser.has_section(each) for row in parser.items(each)]
    rows += [(key[4:], value) for key, value in variables.items() if key.startswith("PIP_") and value]
    return {_option(key): value for key, value in rows}


def _option(key: str) -> str:
    """As pip takes it, so that a later file overrides any spelling."""
    return key.lower().replace("_", "-").removeprefix("--")


def _uvs(variables: Mapping[str, str]) -> Indexes:
    usual = [os.path.join(folder, "uv", "uv.toml") for folder in ("/etc", *_folders(variables))]
    named = variables.get("UV_CONFIG_FILE")
    found = Indexes()
    for path in [named] if named else [] if is_on(variables, "UV_NO_CONFIG") else usual:
        try:
            settings = parse_toml(decode(head(path, _LARGEST)))
        except ValueError as error:
            raise ScanError(f"{path} is not valid TOML: {error}") from None
        found = in_uvs_table(table(settings, "pip")).over(in_uvs_table(settings)).over(found)

    def urls(*names: str) -> tuple[str, ...]:
        words = (word for name in names for word in variables.get(name, "").replace(",", " ").split())
        return tuple(word.partition("=")[2] if "=" in word.partition("/")[0] else word for word in words)

    default = next(iter(urls("UV_DEFAULT_INDEX", "UV_INDEX_URL")), "")
    return Indexes(default, urls("UV_INDEX", "UV_EXTRA_INDEX_URL"), urls("UV_FIND_LINKS")).over(found)
