"""A uv that looks where the environment's own installer would."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from envscan.knowledge import parse_toml
from envscan.repair.draft import Draft
from envscan.repair.installers import Installer
from envscan.repair.search.moves import PointlessError, Variables
from envscan.repair.stages.wheels import installer_for
from envscan.sources.preview.settings import is_on, of_pip

# pip's setting: uv's variable, and what separates the items of its list.
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", ""),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "constraint": ("UV_CONSTRAINT", " "),
    "cert": ("SSL_CERT_FILE", ""),
    "client-cert": ("SSL_CLIENT_CERT", ""),
    "proxy": ("ALL_PROXY", ""),
}
_UVS_OWN = (
    "UV_CONFIG_FILE",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
)


def searching_uv(draft: Draft, variables: Variables, python: str) -> tuple[Installer, Variables]:
    """Aimed at `python`. Variables carry the settings, because a command line would show credentials."""
    owner, options = installer_for(draft), []
    if not owner.is_uv:
        settings = of_pip(variables, draft.interpreter.prefix)
        variables = {name: value for name, value in variables.items() if name not in _UVS_OWN}
        variables |= {"UV_NO_CONFIG": "1", "UV_INDEX_STRATEGY": "unsafe-best-match"}
        for key, (name, separator) in _FROM_PIP.items():
            if value := settings.get(key):
                variables[name] = separator.join(value.split()) if separator else value
        if is_on(settings, "no-index"):
            options.append("--no-index")
        for name in settings.get("only-binary", "").replace(",", " ").split():
            options += ["--only-binary", name]
    variables = {**variables, **dict(_projects_indexes(draft)), "UV_PYTHON_DOWNLOADS": "never"}
    return Installer((_uv(variables), "pip"), ("--python", python, *options), is_uv=True), variables


def _uv(variables: Variables) -> str:
    """envscan's own, whose options are known; the user's where envscan runs without its dependencies."""
    with suppress(ImportError, FileNotFoundError):
        import uv

        return os.fsdecode(uv.find_uv_bin())
    if found := shutil.which("uv", path=variables.get("PATH")):
        return found
    raise PointlessError("The search needs uv, which is neither installed with envscan nor on PATH.")


def _projects_indexes(draft: Draft) -> Iterator[tuple[str, str]]:
    """Those of a Poetry or pixi manifest. uv reads its own."""
    if not draft.management.manifest:
        return
    with suppress(ValueError, TypeError, AttributeError):  # the project's own tool will say what is wrong
        table = parse_toml(draft.disk.text(draft.management.manifest))
        tool = table.get("tool", {})
        pixi = tool.get("pixi", table).get("pypi-options", {})
        sources = tool.get("poetry", {}).get("source", ())
        primary = [each.get("url", "") for each in sources if each.get("priority", "primary") == "primary"]
        if default := pixi.get("index-url") or "".join(primary[-1:]):
            yield "UV_DEFAULT_INDEX", default
        if others := [*pixi.get("extra-index-urls", ()), *filter(None, primary[:-1])]:
            yield "UV_INDEX", " ".join(others)
