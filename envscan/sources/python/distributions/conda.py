"""The packages of a conda environment, and the Python distributions that they claim."""

import os
import re
from typing import Any, NamedTuple

from envscan.model.facts.distributions import CondaPackage, normalise
from envscan.model.redact.secrets import MASK, without_secrets
from envscan.system.inputs import Inputs

# A record can be megabytes of JSON, of which these few strings are wanted.
_CHANNEL = re.compile(rb'"channel":\s*"([^"]*)"')
_METADATA = re.compile(rb'site-packages[/\\]+([^/\\"]+\.(?:dist|egg)-info)')
_PLATFORM = re.compile(r"/(?:noarch|(?:linux|osx|win)-\w+)/?$")


class Claim(NamedTuple):
    package: CondaPackage
    metadata: str
    signs_as_conda: bool

    def made(self, metadata: str, installer: str) -> bool:
        """False where another installer has put its own copy in this package's place."""
        return metadata == self.metadata and not (self.signs_as_conda and installer in ("pip", "uv"))


def read(inputs: Inputs, prefix: str) -> tuple[tuple[CondaPackage, ...], dict[str, Claim]]:
    folder = os.path.join(prefix, "conda-meta")
    packages, claims = [], {}
    for file in sorted(inputs.listing(folder, (".json",))):
        parts = file.removesuffix(".json").rsplit("-", 2)
        if len(parts) != 3:
            continue
        channel, folders, signs = inputs.fact(
            "conda", os.path.join(folder, file), lambda path: _scan(inputs, path)
        )
        package = CondaPackage(parts[0], parts[1], parts[2], channel, file)
        packages.append(package)
        for name in folders:
            claims[normalise(name.rpartition(".")[0].partition("-")[0])] = Claim(package, name, signs)
    return tuple(packages), claims


def _scan(inputs: Inputs, path: str) -> list[Any]:
    from hashlib import sha256

    data = inputs.read_bytes(path) or b""
    found = _CHANNEL.search(data)
    channel = _PLATFORM.sub("", found[1].decode("utf-8", "replace")) if found else ""
    if "://" in channel:  # keep the name, drop the host and any token
        channel = without_secrets(channel).split("/", 3)[-1].removeprefix(f"{MASK}/")
    channel = re.sub(r"^(?:[^/]*\.[^/]*/)?t/[^/]+/", "", channel)
    folders = sorted({os.fsdecode(name) for name in _METADATA.findall(data)})
    signs = bool(folders) and any(
        sha256(text).hexdigest().encode() in data for text in (b"conda", b"conda\n")
    )
    return [channel, folders, signs]
