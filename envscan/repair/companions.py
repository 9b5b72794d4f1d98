"""The release and build of a package that goes with the planned torch."""

import re

from envscan.knowledge import matrix
from envscan.model import ranges
from envscan.model.facts.distributions import Distribution
from envscan.model.versions import compare, matches, numbers, series
from envscan.repair.draft import Draft
from envscan.repair.family import (
    BUILT_HERE,
    DGL_WITHOUT_ADAPTER,
    ON_TORCH_INDEX,
    PARTNERS,
    PYG,
    Torch,
    dgl_variant,
    is_compiled,
    is_dgl,
    is_variant,
    pyg_page,
)
from envscan.repair.plan import Faults, ImpossibleError, Source


def exactly(version: str, variant: str, source: Source, installed: Distribution | None) -> str:
    """A specifier that no other build of that version meets: `==2.5.1` is content with 2.5.1+cpu."""
    if source.index_url:
        return f"=={version}+{variant}"
    tagged = installed and installed.local_version and installed.public_version == version
    return f"==={version}" if tagged and not source.conda else f"=={version}"


def match_torch(draft: Draft, name: str, faults: Faults) -> None:
    name = next(filter(is_dgl, draft.present), name) if is_dgl(name) else name
    torch, copy = draft.torch, draft.present.get(name)
    if torch is None:
        raise ImpossibleError(f"There is no torch for {name} to match.")
    if name in draft.changes and draft.moves("torch"):
        draft.reinstall(name, faults)  # it follows the new torch already
    elif copy and copy.installer == "conda" and _can_restore_condas_torch(draft):
        draft.reinstall("torch", faults, f"conda's {name} goes with conda's torch, which pip replaced")
        original = draft.present["torch"].conda
        assert original
        draft.torch = Torch(original.version, "", Source(conda=True), "")
    elif copy and copy.editable:
        _build(draft, name, faults, Source(direct=copy.editable, editable=True, build=True))
    elif torch.source.conda and (name in (*PARTNERS, *PYG[:-1]) or (copy and copy.conda)):
        # Conda's torch has another C++ ABI than the wheels, and conda's solver knows which builds go with it.
        draft.install(name, "", faults, f"conda picks the build for torch {torch.version}", "", torch.source)
    elif is_dgl(name):
        _match_dgl(draft, torch, name, faults)
    elif name in PARTNERS and _is_official(torch) and (version := matrix.partner(name, torch.version)):
        _match_partner(draft, torch, name, version, faults)
    elif name in PYG:
        _match_pyg(draft, torch, name, faults)
    elif name in PARTNERS and not _is_official(torch):
        raise ImpossibleError(f"No {name} is published for torch {torch.version}: build both from source.")
    else:
        _match_other(draft, torch, name, faults)


def _can_restore_condas_torch(draft: Draft) -> bool:
    """pip has put its torch over conda's, and nothing has come to depend on that."""
    torch = draft.present.get("torch")
    if torch is None or torch.conda is None or torch.installer == "conda" or draft.moves("torch"):
        return False
    return not draft.objectors("torch", f"=={torch.conda.version}")


def _is_official(torch: Torch) -> bool:
    return torch.version.replace(".", "").isdecimal() and (is_variant(torch.variant) or not torch.variant)


def torch_of(draft: Draft, name: str) -> str:
    """The torch releases that the installed `name` was built for, or "" where nothing tells."""
    copy = draft.present.get(name)
    pins = [each.specifier for each in (copy.requires if copy else ()) if each.name == "torch"]
    records = [each.torch for each in draft.snapshot.builds.companions if each.name == name and each.torch]
    if pins and ranges.exact(pins[0]):
        return "==" + ranges.exact(pins[0]).partition("+")[0]
    # A binary that declares a floor was built against that floor.
    floors = [pin.removeprefix(">=") for pin in pins if is_compiled(name) and re.fullmatch(r">=[\d.]+", pin)]
    return next((f"=={series(version)}.*" for version in (*records, *floors)), "")


def _match_partner(draft: Draft, torch: Torch, name: str, version: str, faults: Faults) -> None:
    copy = draft.present.get(name)
    untagged = name == "torchaudio" and compare(version, "0.10") < 0
    specifier = f"=={version}" if untagged else exactly(version, torch.variant, torch.source, copy)
    why = f"the partner of torch {torch.version}"
    if torch.source.index_url and not draft.moves("torch"):
        draft.note(faults, f"Without that index, take torch==={torch.version} and its partners from PyPI.")
    if copy and ranges.admits(specifier, copy.version):
        draft.reinstall(name, faults, why, torch.source, "verified")
    else:
        draft.install(name, specifier, faults, why, "verified", torch.source)


def _match_dgl(draft: Draft, torch: Torch, name: str, faults: Faults) -> None:
    copy = draft.present.get(name)
    current = copy.public_version if copy else "0"
    variant = (
        torch.variant
        if dgl_variant(draft.snapshot, copy) != "cpu" and torch.variant.startswith("cu")
        else "cpu"
    )
    serving = list(matrix.dgl_releases_for(torch.version))
    why = f"it ships the libraries for torch {torch.version}"
    if not serving:
        lacking = f"No DGL release ships libraries for torch {torch.version}"
        newest = matrix.dgl_releases()[-1].torch[-1]
        whole = f"All of DGL needs a torch from PyPI or pytorch.org, {newest} or older."
        serving = [
            release
            for release in matrix.dgl_releases()
            if matches(release.version, DGL_WITHOUT_ADAPTER)
            and compare(torch.version, matrix.dgl_oldest_torch(release.version) or "1.12") >= 0
        ]
        if not serving or (matches(current, DGL_WITHOUT_ADAPTER) and not draft.moves("torch")):
            raise ImpossibleError(f"{lacking}. {whole}")
        serving.reverse()
        why = "it runs without libraries for this torch"
        draft.note(faults, f"{lacking}, so dgl.sparse and GraphBolt stay unusable. {whole}")
    else:
        # The nearest release: the next newer one first.
        older = [release for release in serving if compare(release.version, current) < 0]
        serving = [release for release in serving if release not in older] + older[::-1]
    release = next((each for each in serving if each.on_pypi and variant == "cpu"), serving[0])
    wanted, page = matrix.dgl_source(release.version, torch.version, variant)
    source = Source() if release.on_pypi and variant == "cpu" else Source(links=page)
    tag = f"+{variant}" if variant != "cpu" and wanted == "dgl" else ""
    if copy and wanted != name:
        draft.remove(copy, faults, f"{wanted} owns the same files")
    if copy and wanted == name and copy.version == release.version + tag:
        draft.reinstall(name, faults, why, source, "verified")
    else:
        draft.install(wanted, f"=={release.version}{tag}", faults, why, "verified", source)


def _match_pyg(draft: Draft, torch: Torch, name: str, faults: Faults) -> None:
    """Prefer the ready wheel where there is a GPU to build for, or the old copy was such a wheel."""
    copy, page = draft.present.get(name), pyg_page(torch)
    wants_wheel = name == "pyg-lib" or draft.snapshot.machine.gpus or (copy and copy.local_version)
    if not (wants_wheel and _is_official(torch)):
        _build(draft, name, faults, Source(build=True))
        draft.note(faults, f"Built where no GPU is visible, it has no CUDA kernels. Ready wheels: {page}")
        return
    draft.reinstall(name, faults, f"the wheel for torch {torch.version}", Source(links=page), "guessed")
    draft.changes[name] = draft.changes[name]._replace(specifier="", source=Source(links=page))


def _match_other(draft: Draft, torch: Torch, name: str, faults: Faults) -> None:
    copy = draft.present.get(name)
    source = torch.source if name in ON_TORCH_INDEX and not torch.source.conda else Source()
    why = f"a release that accepts torch {torch.version}"
    if copy is None:
        draft.install(name, "", faults, why, source=source)
        return
    pins = [each.specifier for each in copy.requires if each.name == "torch"]
    built_for = next((each.torch for each in draft.snapshot.builds.companions if each.name == name), "")
    if refusing := [pin for pin in pins if not ranges.admits(pin, torch.version)]:
        side = "<" if ranges.lies_above(refusing[0], torch.version) else ">"
        draft.install(name, side + copy.public_version, faults, why, source=source)
    elif name in ON_TORCH_INDEX and any(map(ranges.exact, pins)):
        draft.reinstall(name, faults, f"its build for {torch.variant or 'this torch'}", source)
    elif direct := draft.source_of(copy).direct:
        _build(draft, name, faults, Source(direct="" if direct.endswith(".whl") else direct, build=True))
    elif name not in BUILT_HERE and (version := _rehearsed_release(draft, copy)):
        draft.install(name, f"=={version}", faults, f"its binaries fit torch {torch.version}", "verified")
    elif name == "bitsandbytes" or name in ON_TORCH_INDEX:
        side = "<" if numbers(built_for) > numbers(torch.version) else ">"
        draft.install(name, side + copy.public_version, faults, why, "guessed", source)
    else:
        _build(draft, name, faults, Source(build=True))


def _rehearsed_release(draft: Draft, copy: Distribution) -> str:
    """The nearest release whose wheel scans clean against the installed torch."""
    if draft.index is None or draft.moves("torch"):
        return ""
    newer = draft.index.releases(copy.name, draft.narrowed(copy.name, f">={copy.public_version}"))[::-1]
    older = draft.index.releases(copy.name, draft.narrowed(copy.name, f"<{copy.public_version}"))
    nearest = sorted([*enumerate(newer), *enumerate(older)], key=lambda pair: pair[0])[:8]
    others = (version for _, version in nearest if version != copy.version)
    return next((version for version in others if draft.index.scans_clean(copy.name, version)), "")


def _build(draft: Draft, name: str, faults: Faults, source: Source) -> None:
    """Build isolation would compile against another torch, so the build's tools go in the environment."""
    setuptools = draft.present.get("setuptools")
    old = setuptools is None or compare(setuptools.version, "70.1") < 0  # from then on it builds wheels alone
    for tool in ("setuptools", *(["wheel"] if old else []), *BUILT_HERE.get(name, ())):
        if tool not in draft.present:
            draft.install(tool, "", faults, f"needed to build {name}")
    draft.reinstall(name, faults, "compiled against the installed torch", source)
    draft.changes[name] = draft.changes[name]._replace(source=source)
    draft.note(
        faults, f"Compiling {name} takes minutes and a C++ compiler; for GPUs, also torch's CUDA toolkit."
    )
