"""Where the environment may not be changed: a virtual environment of the user's own, on top of it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from envscan.repair import wheels
from envscan.repair.draft import Draft
from envscan.repair.installers import Installer
from envscan.repair.plan import Action, Change, Source, Stage, faults_of, run
from envscan.repair.surroundings import holds_secret, paths, setting

# A venv made from a venv inherits nothing from it. addsitedir also runs the base's .pth files.
_INHERIT = (
    "import sys, sysconfig; open(sysconfig.get_path('purelib') + '/base.pth', 'w')"
    ".write('import site; site.addsitedir(' + ascii(sys.argv[1]) + ')')"
)


def is_needed(draft: Draft) -> bool:
    management = draft.snapshot.management
    return management.externally_managed or not management.writable


def _home(draft: Draft) -> str:
    above_user_site = re.split(r"[/\\](?:\.local|AppData|Library)[/\\]", draft.interpreter.user_site)
    return draft.disk.home or (above_user_site[0] if above_user_site[1:] else draft.snapshot.working_folder)


def stages(draft: Draft, changes: Sequence[Change], variables: Mapping[str, str]) -> Iterator[Stage]:
    python, path, faults = draft.interpreter, paths(draft), faults_of(changes)
    name = (
        "python{}.{}".format(*python.version_info)
        if python.kind == "system"
        else path.basename(python.prefix)
    )
    folder = draft.disk.unused(path.join(_home(draft), f"{name}-overlay"))
    programs = path.join(folder, "Scripts" if python.platform == "win32" else "bin")
    own = path.join(programs, "python.exe" if python.platform == "win32" else "python")
    on_venv = python.kind in ("venv", "uv")
    inherits = not on_venv or any(entry.origin == "system" for entry in python.path)
    # pip, because uv does not count inherited packages and would add a second torch.
    installer = wheels.pip_of(draft, own)
    options = ["--system-site-packages"] if inherits else []
    if "pip" in draft.present:
        options.append("--without-pip")  # which Debian cannot supply without python3-venv
    elif borrowed := draft.disk.borrowed_pip():
        options.append("--without-pip")
        installer = Installer(tuple(own if word == python.executable else word for word in borrowed))
    actions = [run(python.executable, "-m", "venv", *options, folder)]
    actions += [run(own, "-c", _INHERIT, python.site_packages)] if on_venv else []
    state = "externally managed" if draft.snapshot.management.externally_managed else "read-only"
    note = f"The environment is {state} and stays as it is. From now on, run your jobs with {own}."
    undo = (Action("discard", (folder,)),)
    yield Stage(
        "overlay",
        f"Make an environment of your own on top of it, in {folder}",
        faults,
        tuple(actions),
        undo,
        (note,),
    )
    from_index = [change._replace(source=Source()) if change.source.conda else change for change in changes]
    yield from wheels.install_stages(draft, installer, from_index, preview=False)
    before = variables.get("PATH")
    if before is None or holds_secret(before):
        return
    yield Stage(
        "variable",
        "Use that environment in this shell",
        faults,
        (setting("PATH", programs + path.pathsep + before), setting("VIRTUAL_ENV", folder)),
        (setting("PATH", before), setting("VIRTUAL_ENV", variables.get("VIRTUAL_ENV"))),
        routine=True,
    )
