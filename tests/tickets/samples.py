"""Snapshots of a node with faults, as a given user would have them."""

import json

from envscan.api import assess
from envscan.model.facts.builds import Builds, DglBuild, TorchBuild
from envscan.model.facts.distributions import Requirement
from envscan.model.facts.integrity import Damage, DamagedFile, Integrity
from envscan.model.facts.interpreter import Command, Interpreter, Management, PathEntry
from envscan.model.facts.machine import Driver, Gpu, Host, Machine
from envscan.model.facts.native import Native
from envscan.model.facts.trials import Trial, TrialResult
from tests.support.snapshots import dist, snapshot


def machine(host="gpu-17", driver="550.54.15", gpus=4, model="NVIDIA A100", capability="8.0"):
    cards = tuple(Gpu(model, capability, f"GPU-{index}-{hash(host):x}", index=index) for index in range(gpus))
    return Machine(Host(host, "Debian 12", architecture="x86_64"), Driver(driver, "12.4"), cards)


def healthy(user="alice", home=None, host="gpu-17", prefix=None, python="3.11.7", variables=None, **versions):
    home = home or f"/home/{user}"
    prefix = prefix or f"{home.rstrip('/')}/envs/train"
    site = f"{prefix}/lib/python{python.rpartition('.')[0]}/site-packages"
    user_site = f"{home.rstrip('/')}/.local/lib/python3.11/site-packages"
    versions = {"torch": "2.4.0", "numpy": "1.26.4", "tqdm": "4.66.1", "pip": "24.0"} | versions
    copies = [dist(name.replace("_", "-"), each, location=site) for name, each in versions.items() if each]
    path = (PathEntry(f"/scratch/{user}/run", "working folder"), PathEntry(site, "environment"))
    torch = TorchBuild(
        f"{versions['torch']}+cu121", f"{site}/torch", "cuda", "12.1", architectures=("sm_80",)
    )
    return snapshot(
        *copies,
        interpreter=Interpreter(
            f"{prefix}/bin/python",
            python,
            prefix,
            "/usr",
            "venv",
            path=path,
            site_packages=site,
            user_site=user_site,
        ),
        working_folder=path[0].path,
        variables={"HOME": home, "USER": user, "PATH": f"{prefix}/bin:/usr/bin", **(variables or {})},
        builds=Builds(torch),
        native=Native({"libc10.so": f"{site}/torch/lib/libc10.so"}),
        machine=machine(host),
    )


def faulty(user="alice", home=None, host="gpu-17", prefix=None):
    base = healthy(user, home, host, prefix)
    python = base.interpreter
    site, user_site = python.site_packages, python.user_site
    copies = (
        dist("dgl", "0.9.1", location=user_site, origin="user site"),
        dist("dgl", "2.4.0", location=site, status="shadowed"),
        dist("plots", location=site, requires=(Requirement("numpy", ">=2", met=False),)),
        *base.packages.distributions,
    )
    damaged = DamagedFile(f"{site}/tqdm/std.py", "missing", role="imported")
    error = f"ImportError: {site}/plots/_c.so: undefined symbol: draw"
    return base._replace(
        interpreter=python._replace(
            path=(PathEntry(user_site, "user site"), *python.path), user_site_enabled=True
        ),
        management=Management(
            commands=(Command("pip", "/home/colleague/env/bin/pip", "/home/colleague/env"),)
        ),
        packages=base.packages._replace(distributions=copies),
        builds=base.builds._replace(
            dgl=DglBuild(
                "0.9.1", f"{user_site}/dgl", f"{user_site}/dgl/libdgl.so", "11.3", adapters=("1.12.0",)
            )
        ),
        integrity=Integrity((Damage("tqdm", "4.66.1", site, 1, (damaged,)),)),
        trials=(TrialResult(Trial("plots"), "failed", error, f"{site}/plots/__init__.py:1"),),
    )


def save(path, facts, **layout):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(assess(facts).to_dict(redact=False), **layout))
    return str(path)
