"""Made-up secrets, planted in every kind of string that a probe reads, reach no output and no cache."""

import json
import random
import string

import pytest

from envscan.api import assess
from envscan.model import codec
from envscan.model.facts.trials import Trial, TrialResult
from envscan.system import inputs
from tests.support.envs import Env, problems, write
from tests.support.sweeps import sweep
from tests.tickets.samples import faulty

URLS = (
    "https://ann:{}@example.invalid/x",
    "https://ann:1234/{}@example.invalid/x",
    "git+https://{}@example.invalid/x.git@v1",
    "https://dl.cloudsmith.io/{}/acme/wheels/python/simple/",
    "https://pypi.fury.io/{}/acme/",
    "https://example.invalid/t/{}/channel",
    "https://example.invalid/x.whl?token={}",
)
WORDS = ("hf_{}", "ghp_{}", "glpat-{}")
SENTENCES = (*URLS, *WORDS, "AWS_SECRET_ACCESS_KEY: {}", "password={}", "Bearer {}", "refused {}")


class Planter:
    def __init__(self, seed):
        self.draw, self.planted = random.Random(seed), []

    def __call__(self, forms=SENTENCES, letters=string.ascii_letters + string.digits):
        self.planted.append("".join(self.draw.choices(letters, k=32)))
        return self.draw.choice(forms).format(self.planted[-1])

    def found_in(self, text):
        """Also in part, as a cut would leave them; each with its surroundings."""
        places = (text.find(each[at : at + 8]) for each in self.planted for at in range(25))
        return [text[max(place - 60, 0) : place + 40] for place in places if place >= 0][::10]


def planted_environment(root, plant):
    env = Env(root)
    env.variables |= {
        "PIP_INDEX_URL": plant(URLS),
        "UV_EXTRA_INDEX_URL": f"{plant(URLS)} {plant(URLS)}",
        "CONDA_CHANNELS": plant(URLS),
        "CFLAGS": f"-O2 -DAPI_TOKEN={plant(['{}'])}",
        "NCCL_LICENCE": plant(["{}"]),
        "LD_LIBRARY_PATH": f"/absent/{plant(WORDS)}/lib",
        "PYTHONPATH": f"/absent/{plant(WORDS)}",
        "CC": f"cc {plant()}",
        "WANDB_API_KEY": plant(["{}"], "0123456789abcdef"),
        "LAB_PASSWORD": plant(["{}"], "aeiou"),
    }
    requires = [f"gone @ {plant(URLS)}", f"malformed {'x' * 50} {plant(URLS)}"]
    info = env.install("needy", files={"needy/__init__.py": "import gone"}, requires=requires)
    write(info / "direct_url.json", json.dumps({"url": plant(URLS), "archive_info": {}}))
    (info / "WHEEL").write_text(f"Tag: py3-none-any\nTag: {plant(WORDS)}\n")
    info = env.install("damaged", files={"damaged/__init__.py": "from . import a", "damaged/a.py": ""})
    write(info / "direct_url.json", json.dumps({"url": plant(URLS), "archive_info": {}}))
    (env.site / "damaged/a.py").unlink()
    # The long text is cut in the middle of a secret.
    said = {"short": plant(), "long": f"{'. ' * 145}{plant(URLS)} {'. ' * 200}{plant()} {'. ' * 62}"}
    for name, text in said.items():
        code = f"import os\nraise OSError({text!r}, os.getenv('WANDB_API_KEY'), os.getenv('LAB_PASSWORD'))"
        code = code if name == "short" else f"raise OSError({text!r})"
        env.install(name, files={f"{name}/__init__.py": f"{code}\nimport absent_{name}"}, requires=["absent"])
    write(env.site / "a.pth", f"{plant(URLS)}\nimport os; print({plant()!r}); raise OSError({plant()!r})\n")
    write(env.home / ".config/pip/pip.conf", f"[global]\nextra-index-url = {plant(URLS)}\n")
    write(env.home / ".config/uv/uv.toml", f"index-url = '{plant(URLS)}'\n")
    write(env.home / ".condarc", f"channels:\n  - {plant(URLS)}\n")
    for number in range(3):
        record = {"channel": plant(URLS), "url": plant(URLS)}
        write(env.prefix / f"conda-meta/lib{number}-1.0-0.json", json.dumps(record))
    write(
        env.project / "job.py", f"import sys\nsys.path.append('/absent/{plant(WORDS)}')\nimport short, needy"
    )
    return env


@pytest.mark.parametrize("seed", sweep([0], slow=[1, 2]))
def test_no_planted_secret_leaves(tmp_path, monkeypatch, seed):
    plant = Planter(seed)
    env = planted_environment(tmp_path, plant)
    monkeypatch.setattr(inputs, "SETTLE_NS", 0)
    report = env.scan()
    assert "OSError" in str(report.findings) and "startup-hook-fails" in problems(report)
    assert not plant.found_in(json.dumps(report.to_dict(redact=False)))

    log = (
        f"Traceback (most recent call last):\nImportError: libx.so: {plant()} undefined symbol: f {plant()}\n"
    )
    for status, *command in (
        (1, "-v", "--no-redact", "-o", "a.json"),
        (1, "-v"),
        (1, "--format", "markdown"),
        (0, "fix", "--offline"),
        (0, "fix", "--offline", "--json"),
        (1, "run", "--", "env", f"TORCH_HOME={plant(URLS)}", "python", "job.py", f"--token={plant(['{}'])}"),
        (127, "run", "--", plant(URLS)),
        (1, "which", "gone"),
        (1, "which", "libgone.so", "--json"),
        (0, "explain", "--no-redact", "--report", "a.json"),
        (2, "--python", plant(URLS)),
        (2, f"--index={plant(URLS)}"),
    ):
        done = env.envscan(*command, input=log)
        assert done.returncode == status, (command, done.stderr)
        assert not plant.found_in(done.stdout + done.stderr), (command, done.stdout + done.stderr)
    kept = [
        *(env.home / ".cache/envscan").iterdir(),
        *env.home.glob(".local/state/envscan/passed/*"),
        env.project / "a.json",
    ]
    assert len(kept) > 3
    assert not [file for file in kept if plant.found_in(file.read_text(errors="replace"))]


@pytest.mark.parametrize("seed", range(10))
def test_an_older_report_is_cleaned_when_shown(envscan, tmp_path, seed):
    plant, clean = Planter(seed), faulty()
    for name in "abc":
        facts = clean._replace(
            variables={
                **clean.variables,
                "PIP_INDEX_URL": f"{plant(URLS)} {name}",
                "NCCL_X": f"{name} {plant()}",
            },
            trials=(
                *(each._replace(error=f"{each.error} {plant()}") for each in clean.trials),
                TrialResult(Trial("tqdm"), "not tried", plant()),
            ),
        )
        document = {"schema_version": 1, "findings": [], "snapshot": codec.encode(facts)}
        write(tmp_path / f"{name}.json", json.dumps(document))
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    assert envscan("show", a).status == assess(clean).exit_code
    for command in (("show", a), ("diff", a, b), ("diff", tmp_path)):
        for options in (["-v"], ["--json", "--no-redact"]):
            done = envscan(*command, *options)
            assert done.out and not plant.found_in(done.out + done.err)


def test_entries_that_were_never_screened_are_deleted(env):
    old = env.home / ".cache/envscan" / f"{'0' * 32}.entry"
    write(old, "0\n[]")
    old.parent.chmod(0o700)
    env.scan()
    assert not old.exists()


def test_a_secret_in_a_folders_name_changes_neither_verdict_nor_repair(tmp_path):
    plant = Planter(0)
    env = Env(tmp_path / plant(WORDS))
    env.install("needy", files={"needy/__init__.py": "import gone"}, requires=["gone"])
    report = env.scan()
    assert report.exit_code == env.scan().exit_code == 1
    assert not plant.found_in(json.dumps(report.to_dict(redact=False)))
    kept = (env.home / ".cache/envscan").iterdir()
    assert not [file for file in kept if plant.found_in(file.read_text(errors="replace"))]
    assert str(env.python) in env.envscan("fix", "--offline").stdout


def test_a_password_that_is_also_a_package_hides_no_package(env):
    env.variables |= {"DEMO_PASSWORD": "transformers", "LAB_PASSWORD": "correct horse"}
    code = "raise OSError('transformers: correct horse')"
    env.install("transformers", files={"transformers/__init__.py": code}, requires=["absent"])
    assert "transformers: REDACTED" in str(env.scan().findings)
