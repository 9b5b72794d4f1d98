"""The offline plan: what to change, and with which tool."""

import pytest

from envscan.model.facts.builds import Builds, DglBuild, TorchBuild
from envscan.model.facts.distributions import CondaPackage, Packages
from envscan.model.facts.integrity import Damage, DamagedFile, Integrity, Overlap
from envscan.model.facts.interpreter import Management
from envscan.model.facts.job import Job
from envscan.model.facts.machine import Gpu, Machine
from envscan.model.facts.trials import Trial
from envscan.model.faults import (
    Administrator,
    DropPathEntry,
    Install,
    MatchTorch,
    Reinstall,
    Remove,
    RestoreName,
    SetAside,
    SetVariable,
)
from envscan.repair import advise
from tests.repair.planning import PIP, environment, error, fix, needing
from tests.support.snapshots import PYTHON, SITE, USER_SITE, dist, snapshot

OLD_TORCH, TORCH = dist("torch", "2.1.2"), dist("torch", "2.5.1")
NUMPY_2 = dist("numpy", "2.1.3")


def test_torch_is_held_and_a_dependant_that_objects_moves_too():
    state = environment(
        OLD_TORCH,
        NUMPY_2,
        needing("opencv", "4.12", ("numpy", ">=2")),
        needing("scipy", "1.14", ("numpy", ">=1.23")),
    )
    assert fix(state, Install("numpy", "<2")).commands == (
        f"{PIP} install 'numpy>=1.23,<2' 'opencv<4.12' torch==2.1.2",
    )


def test_warning_gives_way_to_an_error_and_says_why():
    faults = [error(Install("hub", ">=2"), severity="warning"), error(Install("hub", "<1"))]
    warned, failed = advise(environment(dist("hub", "1.5")), faults)
    assert failed.commands == (f"{PIP} install 'hub<1'",)
    assert warned.commands == ()
    assert "hub>=2 is needed here, but another step needs hub<1" in warned.note


def test_waived_fault_is_advised_apart_from_the_plan():
    faults = [error(Install("hub", ">=2"), waived=True), error(Install("hub", "<1"))]
    assert [each.commands for each in advise(environment(dist("hub", "1.5")), faults)] == [
        (f"{PIP} install 'hub>=2'",),
        (f"{PIP} install 'hub<1'",),
    ]


def test_what_torch_pins_is_not_moved():
    state = environment(needing("torch", "2.5.1", ("sympy", "==1.13.1")), dist("sympy", "1.13.1"))
    result = fix(state, Install("sympy", ">=1.14"))
    assert (result.commands, "torch 2.5.1 requires sympy==1.13.1" in result.note) == ((), True)


def test_pin_on_torch_moves_the_leaf():
    state = environment(TORCH, needing("xformers", "0.0.23", ("torch", "==2.1.2", False)))
    assert fix(state, Install("torch", "==2.1.2"), packages=("torch", "xformers")).commands == (
        f"{PIP} install 'xformers>0.0.23' torch==2.5.1",
    )


def test_fault_without_steps_is_mended_by_the_pins_that_it_violates():
    state = environment(needing("app", "1", ("tok", "<0.21", False), ("six", "")), dist("tok", "0.21"))
    assert fix(state, packages=("app",), trial=Trial("app")).commands == (f"{PIP} install 'tok<0.21'",)
    assert fix(state, packages=("app",), advice="Look.") == ((), "Look.")


@pytest.mark.parametrize(
    ("torch", "vision", "expected"),
    [
        ("2.5.1", "0.16.2", "torchvision==0.20.1 torch==2.5.1"),
        ("2.5.1+cu124", "0.16.2", "torchvision==0.20.1 torch==2.5.1+cu124"),
        ("2.5.1", "0.20.1+cpu", "torchvision===0.20.1 torch==2.5.1"),
        ("2.5.1", "0.20.1", "--no-deps --force-reinstall torchvision==0.20.1"),
        (
            "2.5.1+cpu",
            "0.20.1",
            "--index-url https://download.pytorch.org/whl/cpu torchvision==0.20.1+cpu torch==2.5.1+cpu",
        ),
    ],
)
def test_partner_comes_from_where_torch_did(torch, vision, expected):
    state = environment(dist("torch", torch), dist("torchvision", vision))
    assert fix(state, MatchTorch("torchvision")).commands == (f"{PIP} install {expected}",)


def test_no_partner_is_guessed_for_a_nightly():
    state = environment(dist("torch", "2.5.0a0+git1"), dist("torchvision", "0.16.2"))
    assert fix(state, MatchTorch("torchvision")).commands == ()


@pytest.mark.parametrize(
    ("torch", "dgl", "expected"),
    [
        ("1.13.1", dist("dgl", "0.9.1"), "dgl==1.0.0 torch==1.13.1"),
        ("2.5.1", dist("dgl", "2.1.0"), "dgl==1.1.3 torch==2.5.1"),
        ("2.1.2", dist("dgl", "1.1.3"), "dgl==2.1.0 'torchdata<0.8' pandas pydantic pyyaml torch==2.1.2"),
        (
            "2.4.0",
            dist("dgl", "2.1.0+cu118"),
            "--find-links https://data.dgl.ai/wheels/torch-2.4/cu121/repo.html dgl==2.4.0+cu121 torch==2.4.0",
        ),
    ],
)
def test_dgl_moves_and_torch_stays(torch, dgl, expected):
    assert fix(environment(dist("torch", torch), dgl), MatchTorch("dgl")).commands == (
        f"{PIP} install {expected}",
    )


def test_dgl_under_its_old_name_is_removed_first():
    state = environment(
        dist("torch", "1.13.1"), dist("dgl-cu113", "0.9.1"), builds=Builds(dgl=DglBuild("0.9.1"))
    )
    first, second = fix(state, MatchTorch("dgl")).commands
    assert (first, "dgl==1.0.0+cu117" in second) == (f"{PIP} uninstall --yes dgl-cu113", True)


def test_dgl_that_no_release_would_improve_says_so():
    result = fix(environment(TORCH, dist("dgl", "1.1.3")), MatchTorch("dgl"))
    assert (result.commands, "No DGL release ships libraries for torch 2.5.1" in result.note) == ((), True)


def test_extension_is_built_here_unless_a_gpu_calls_for_the_ready_wheel():
    state = environment(TORCH, dist("torch-scatter", "2.1.2"), builds=Builds(TorchBuild("2.5.1+cu124")))
    tools, build = fix(state, MatchTorch("torch-scatter")).commands
    assert tools == f"{PIP} install setuptools wheel torch==2.5.1"
    assert build.endswith(
        "--no-build-isolation --no-cache-dir --no-binary torch-scatter torch-scatter==2.1.2"
    )
    [wheel] = fix(
        state._replace(machine=Machine(gpus=(Gpu("A100", "8.0"),))), MatchTorch("torch-scatter")
    ).commands
    assert wheel.endswith(
        "--no-index --find-links https://data.pyg.org/whl/torch-2.5.0+cu124.html torch-scatter"
    )


@pytest.mark.parametrize(
    ("torch", "bound"), [(OLD_TORCH, "torchdata<0.8"), (TORCH, "torchdata>=0.8,<0.10.0")]
)
def test_tabled_bound_has_two_sides_and_depends_on_torch(torch, bound):
    state = environment(torch, dist("torchdata", "0.11.0"))
    result = fix(state, RestoreName("torchdata", "torchdata.datapipes", "", "app"))
    assert (f"'{bound}'" in result.commands[0], "verified" in result.note) == (True, True)


def test_untabled_bound_is_a_guess_at_the_highest_floor():
    state = environment(
        dist("hub", "0.26.2"),
        needing("app", "1", ("hub", ">=0.4")),
        needing("other", "1", ("hub", ">=0.19.3")),
    )
    result = fix(state, RestoreName("hub", "hub", "fetch", "app"))
    assert (result.commands, "guessed" in result.note) == ((f"{PIP} install 'hub~=0.19.3'",), True)


def test_name_that_came_later_is_looked_up():
    state = environment(dist("transformers", "4.40.2"), needing("other", "1", ("transformers", ">=4.6")))
    result = fix(state, RestoreName("transformers", "transformers", "EncoderDecoderCache", "peft"))
    assert result.commands == (f"{PIP} install 'transformers>=4.43.0,<5'",)
    assert "verified" in result.note


@pytest.mark.parametrize("declared", ["", ">=0.26.0"])
def test_untabled_name_gets_no_command_where_nothing_tells_the_direction(declared):
    state = environment(dist("hub", "0.26.2"), needing("app", "1", ("hub", declared)))
    result = fix(state, RestoreName("hub", "hub", "fetch", "app"))
    assert (result.commands, "`envscan fix`" in result.note) == ((), True)


def test_only_the_importers_own_floor_tells_the_direction():
    state = environment(dist("core", "0.0.17"), needing("app", "1", ("core", ">=0.0.15")))
    assert fix(state, RestoreName("core", "core", "clip", "app")).commands == (f"{PIP} install core==0.0.15",)
    assert fix(state, RestoreName("core", "core", "clip")).commands == ()


def test_name_that_torch_dropped_moves_its_importer():
    state = environment(TORCH, dist("timm", "0.4.5"))
    assert fix(state, RestoreName("torch", "torch._six", "", "timm")).commands == (
        f"{PIP} install 'timm>0.4.5' torch==2.5.1",
    )


def test_survivor_is_reinstalled_after_the_removal():
    state = environment(
        dist("nccl-cu11"),
        dist("nccl-cu12", "2.21"),
        integrity=Integrity(overlaps=(Overlap("nccl-cu11", "nccl-cu12", 1, ()),)),
    )
    assert fix(state, Remove("nccl-cu11")).commands == (
        f"{PIP} uninstall --yes nccl-cu11",
        f"{PIP} install --no-deps --force-reinstall nccl-cu12==2.21",
    )


def test_edits_are_kept_also_when_the_package_only_moves():
    damage = Damage("hub", "2", SITE, 1, (DamagedFile(f"{SITE}/hub/a.py", "changed"),))
    commands = fix(
        environment(dist("hub", "2"), integrity=Integrity((damage,))), Install("hub", "<2")
    ).commands
    assert commands[1] == f"cp -p {SITE}/hub/a.py /env/envscan-backup/hub--a.py"


def test_system_python_owns_its_own_folder_but_not_the_distributions():
    own, packaged = dist("hub", origin="system"), dist("six", origin="system", location="/usr/lib/python3")
    state = environment(own, packaged, interpreter=PYTHON._replace(kind="system"))
    assert fix(state, Remove("hub")).commands == (f"{PIP} uninstall --yes hub",)
    assert fix(state, Remove("six")) == ((), "Only the owner of /usr/lib/python3 can remove six from it.")


def test_own_checkout_is_never_replaced():
    result = fix(environment(dist("hub", "2", editable="/src/hub")), Install("hub", "<2"))
    assert (result.commands, "/src/hub" in result.note) == ((), True)


@pytest.mark.parametrize("name", ["a @ https://example.org/a.whl", "a b", "a/b", "a\n"])
def test_name_that_an_installer_would_misread_gets_no_command(name):
    assert fix(environment(dist(name)), Reinstall(name)).commands == ()


@pytest.mark.parametrize(
    ("hidden", "expected"),
    [((), "install 'hub<2'"), (("1",), "uninstall --yes hub"), (("3",), "install --user 'hub<2'")],
)
def test_copy_in_the_user_site_is_judged_with_the_one_that_it_hides(hidden, expected):
    copies = [
        dist("hub", "2", origin="user site"),
        *(dist("hub", each, status="shadowed") for each in hidden),
    ]
    result = fix(environment(*copies, interpreter=PYTHON._replace(kind="conda")), Install("hub", "<2"))
    assert (result.commands, "user site" in result.note) == ((f"{PIP} {expected}",), True)


def test_user_site_of_an_externally_managed_python_is_mended_by_renaming():
    state = environment(
        dist("numpy", "2", origin="user site"), management=Management("system", externally_managed=True)
    )
    assert fix(state, Remove("numpy")).commands[0] == f"mv {USER_SITE}/numpy {USER_SITE}/numpy.set-aside"


@pytest.mark.slow
def test_read_only_environment_gets_an_overlay_and_never_the_user_site():
    state = environment(
        NUMPY_2, interpreter=PYTHON._replace(kind="conda"), management=Management(writable=False)
    )
    assert fix(state, Install("numpy", "<2")).commands == (
        "/env/bin/python -m venv --system-site-packages --without-pip /home/me/env-overlay",
        "/home/me/env-overlay/bin/python -m pip install 'numpy<2'",
    )
    assert "owner" in fix(state, Remove("numpy")).note


@pytest.mark.parametrize(
    ("copies", "tools", "expected"),
    [
        (
            [dist("hub", "2", installer="uv"), dist("pip")],
            ["uv"],
            ["uv pip install --python /env/bin/python 'hub<2'"],
        ),
        ([dist("hub", "2"), dist("pip")], ["uv"], [f"{PIP} install 'hub<2'"]),
        ([dist("hub", "2", installer="uv"), dist("pip")], [], [f"{PIP} install 'hub<2'"]),
        ([dist("hub", "2")], ["pip"], ["/env/bin/python -m ensurepip", f"{PIP} install 'hub<2'"]),
    ],
)
def test_installer_is_the_owner_and_always_aimed_at_the_target(copies, tools, expected):
    state = snapshot(*copies, management=Management(tools=dict.fromkeys(tools, "/bin/tool")))
    assert list(fix(state, Install("hub", "<2")).commands) == expected


PYTORCH = CondaPackage("pytorch", "2.3.1", "cpu_0", "conda-forge")
CONDA_NUMPY = CondaPackage("numpy", "1.24.4", "py_0", "conda-forge")
CONDA_TORCH = dist("torch", "2.3.1.post100", installer="conda", conda=PYTORCH)
MAMBA = "mamba install --yes --prefix /env -c conda-forge"


def conda_environment(*copies, manager="conda", manifest=""):
    copies = (dist("pip"), *copies)
    packages = Packages(copies, tuple(copy.conda for copy in copies if copy.conda))
    return snapshot(
        packages=packages, management=Management(manager, manifest, tools={"mamba": "/bin/mamba"})
    )


def test_condas_package_is_condas_to_change():
    state = conda_environment(CONDA_TORCH, dist("numpy", "1.24.4", installer="conda", conda=CONDA_NUMPY))
    assert fix(state, Install("numpy", ">=1.26")).commands == (f"{MAMBA} 'numpy>=1.26' pytorch=2.3.1=cpu_0",)


def test_pips_copy_goes_before_condas_is_restored():
    state = conda_environment(CONDA_TORCH, dist("numpy", "2.0", conda=CONDA_NUMPY))
    assert fix(state, Install("numpy", "<2")).commands == (
        f"{MAMBA} --download-only --force-reinstall --no-deps numpy=1.24.4=py_0",
        f"{PIP} uninstall --yes numpy",
        f"{MAMBA} --force-reinstall --no-deps numpy=1.24.4=py_0",
    )


def test_companion_of_condas_torch_comes_from_conda():
    assert fix(
        conda_environment(CONDA_TORCH, dist("torch-scatter")), MatchTorch("torch-scatter")
    ).commands == (
        f"{MAMBA} --download-only pytorch_scatter pytorch=2.3.1=cpu_0",
        f"{PIP} uninstall --yes torch-scatter",
        f"{MAMBA} pytorch_scatter pytorch=2.3.1=cpu_0",
    )


def test_conda_record_with_an_underscore_is_found_without_an_installed_copy():
    state = conda_environment(CONDA_TORCH)
    records = (*state.packages.conda, CondaPackage("pytorch_scatter", "2.1.1", "cpu_0"))
    state = state._replace(packages=state.packages._replace(conda=records))
    assert fix(state, Install("torch-scatter", ">=2.1.2")).commands == (
        f"{MAMBA} 'pytorch_scatter>=2.1.2' pytorch=2.3.1=cpu_0",
    )


def test_condas_torch_is_restored_for_condas_companions():
    vision = dist("torchvision", "0.18.1", installer="conda", conda=CondaPackage("torchvision", "0.18.1"))
    state = conda_environment(dist("torch", "2.13.0", conda=PYTORCH), vision)
    assert fix(state, MatchTorch("torchvision")).commands[-1].endswith("--no-deps pytorch=2.3.1=cpu_0")


@pytest.mark.parametrize(
    ("manager", "conda", "expected"),
    [
        ("uv", None, "uv add --project /job 'numpy<1.24'"),
        ("poetry", None, "poetry add --directory /job 'numpy<1.24'"),
        ("pixi", None, "pixi add --manifest-path /job/pyproject.toml --pypi 'numpy<1.24'"),
        ("pixi", CONDA_NUMPY, "pixi add --manifest-path /job/pyproject.toml 'numpy<1.24'"),
    ],
)
def test_locked_project_has_its_manifest_changed(manager, conda, expected):
    numpy = dist("numpy", "1.24.4", conda=conda, installer="conda" if conda else "uv")
    state = conda_environment(numpy, manager=manager, manifest="/job/pyproject.toml")
    state = state._replace(interpreter=PYTHON._replace(prefix="/job/.pixi/envs/default"))
    assert fix(state, Install("numpy", "<1.24")).commands == (expected,)


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("LD_LIBRARY_PATH", "/a:/bad/:/my lib:/bad", "export LD_LIBRARY_PATH='/a:/my lib'"),
        ("LD_LIBRARY_PATH", "/bad:", "unset LD_LIBRARY_PATH"),
        ("LD_PRELOAD", "/bad /bad2", "export LD_PRELOAD=/bad2"),
    ],
)
def test_only_the_guilty_entry_is_dropped(variable, value, expected):
    assert fix(environment(variables={variable: value}), DropPathEntry(variable, "/bad")).commands == (
        expected,
    )


def test_two_faults_in_one_variable_do_not_undo_each_other():
    faults = [error(DropPathEntry("PYTHONPATH", entry)) for entry in ("/a", "/c")]
    fixes = advise(environment(variables={"PYTHONPATH": "/a:/b:/c"}), faults)
    assert {each.commands for each in fixes} == {("export PYTHONPATH=/b",)}


def test_windows_report_is_advised_in_powershell():
    python = PYTHON._replace(platform="win32", executable="C:\\My Env\\python.exe")
    state = environment(NUMPY_2, interpreter=python, variables={"PATH": "C:\\bad;C:\\good"})
    steps = (DropPathEntry("PATH", "C:\\bad"), SetAside("C:\\job\\torch.py"), Install("numpy", "<2"))
    assert fix(state, *steps).commands == (
        "$env:PATH = 'C:\\good'",
        "Move-Item -LiteralPath 'C:\\job\\torch.py' -Destination 'C:\\job\\torch_local.py'",
        "& 'C:\\My Env\\python.exe' -m pip install 'numpy<2'",
    )


def test_node_report_without_an_interpreter_is_advised():
    result = fix(
        snapshot(interpreter=None), SetVariable("CUDA_VISIBLE_DEVICES", None), Administrator("reboot")
    )
    assert (result.commands, "administrator: reboot" in result.note) == (
        ("unset CUDA_VISIBLE_DEVICES",),
        True,
    )


@pytest.mark.parametrize(("specifier", "mark"), [(">=2", "verified: app requires it"), (">1.5", "guessed")])
def test_a_declared_bound_is_verified_and_a_mere_step_up_is_guessed(specifier, mark):
    state = environment(needing("app", "1.0", ("hub", ">=2")), dist("hub", "1.5"))
    [advised] = advise(state, [error(Install("hub", specifier))._replace(packages=("hub", "app"))])
    assert mark in advised.note


def test_cpu_dgl_becomes_the_cuda_build_where_a_gpu_is_needed():
    state = environment(dist("torch", "2.1.2"), dist("dgl", "2.1.0"), job=Job(gpus=1))
    assert "/cu121/repo.html dgl==2.1.0+cu121" in fix(state, MatchTorch("dgl")).commands[0]


def test_pyg_has_no_page_for_rocm():
    state = environment(dist("torch", "2.7.0+rocm6.3"), dist("torch-scatter", "2.1.2+pt26cpu"))
    commands = " ".join(fix(state, MatchTorch("torch-scatter")).commands)
    assert ("--no-binary torch-scatter" in commands, "data.pyg.org" in commands) == (True, False)
