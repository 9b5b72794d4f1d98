"""pip and uv, aimed at one interpreter."""

from collections.abc import Sequence
from typing import NamedTuple

from envscan.model.versions import compare
from envscan.repair.draft import Draft
from envscan.repair.plan import Action, Source, run


class Installer(NamedTuple):
    program: tuple[str, ...]
    aim: tuple[str, ...] = ()  # follows the verb
    is_uv: bool = False
    has_dry_run: bool = True
    first: Action | None = None  # gives the target a pip

    def command(self, verb: str, *arguments: str) -> tuple[str, ...]:
        return (*self.program, verb, *self.aim, *arguments)

    def install(self, *arguments: str, preview: bool = True) -> Action:
        dry_run = self.command("install", "--dry-run", *arguments) if preview and self.has_dry_run else ()
        return run(*self.command("install", *arguments), dry_run=dry_run)

    def uninstall(self, *names: str) -> Action:
        return run(*self.command("uninstall", *(() if self.is_uv else ("--yes",)), *names))

    def fetch(self, folder: str, *arguments: str) -> Action:
        """Either fills the installer's cache."""
        verb, option = ("install", "--target") if self.is_uv else ("download", "--dest")
        return run(*self.command(verb, option, folder, *arguments))

    @property
    def again(self) -> tuple[str, ...]:
        return ("--no-deps", "--reinstall" if self.is_uv else "--force-reinstall")

    @property
    def uncached(self) -> str:
        return "--no-cache" if self.is_uv else "--no-cache-dir"

    def options(self, source: Source, names: Sequence[str] = ()) -> tuple[str, ...]:
        options = ["--index-url", source.index_url] if source.index_url else []
        options += ["--find-links", source.links] if source.links else []
        if source.build:
            # A cached wheel was built for the torch of its day.
            options += ["--no-build-isolation", self.uncached]
            options += [word for name in names if not source.direct for word in ("--no-binary", name)]
        return tuple(options)


def pip_of(draft: Draft, python: str) -> Installer:
    pip = draft.present.get("pip")
    return Installer((python, "-m", "pip"), has_dry_run=pip is None or compare(pip.version, "22.2") >= 0)


def choose(draft: Draft) -> Installer:
    """The tool that owns the packages, if it sees them all: uv sees neither the user site nor a base's."""
    python, management = draft.interpreter.executable, draft.snapshot.management
    copies = list(draft.snapshot.installed().values())
    has_pip = any(copy.name == "pip" for copy in copies) or "management" in draft.snapshot.not_collected
    elsewhere = [copy for copy in copies if copy.location != draft.interpreter.site_packages]
    inherits = any(copy.origin in ("user site", "system", ".pth") and not copy.editable for copy in elsewhere)
    owned = [change.old for change in (*draft.changes.values(), *draft.removals) if change.old] or copies
    by_uv = any(copy.installer == "uv" for copy in owned) or (
        management.manager == "uv" and not draft.changes
    )
    if "uv" in management.tools and not inherits and (by_uv or not has_pip):
        return Installer(("uv", "pip"), ("--python", python), is_uv=True)
    if has_pip:
        return pip_of(draft, python)
    if borrowed := draft.disk.borrowed_pip():
        return Installer(borrowed, has_dry_run=draft.interpreter.version_info >= (3, 9))
    return Installer((python, "-m", "pip"), has_dry_run=False, first=run(python, "-m", "ensurepip"))
