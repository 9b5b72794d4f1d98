import json
import pwd
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envscan.api import assess
from envscan.model import codec
from envscan.model.facts.interpreter import Interpreter
from envscan.model.facts.snapshot import Snapshot
from envscan.model.facts.trials import Trial, TrialResult
from envscan.model.report import Finding, Fix, Report, redacted, snapshot_of
from envscan.model.variables import allowed
from tests.tickets.samples import faulty, healthy

AWKWARD = ["root", "torch", "ubuntu", "dgl", "a", "gpu", "cu121", "lib", "tqdm", "plots", "site", "1"]
names = st.sampled_from([*AWKWARD, "active", "train", "python3", "colleague", "USER"]) | st.from_regex(
    r"[a-z][a-z0-9._-]{0,8}[a-z0-9]", fullmatch=True
)
homes = st.sampled_from(
    ["/home/{}", "/", "/root", "/scratch/{}", "/u/{}/", "/home/{}/my home", "/usr", "/app"]
)
prefixes = st.sampled_from([None, "/opt/conda", "/scratch/{}/env", "/home/colleague/env", "/home/{}2/env"])


def error_text(text, facts=None):
    """What becomes of `text` as a trial's real error."""
    facts = (facts or healthy())._replace(trials=(TrialResult(Trial("torch"), "failed", text),))
    return snapshot_of(redacted(Report([], [], facts))).trials[0].error


def command(text, facts):
    finding = Finding("id", "error", "environment", (), "", fix=Fix((text,)))
    return redacted(Report([finding], [], facts)).findings[0].fix


def judgement(report):
    findings = [
        (f.id, f.severity, f.owner, f.packages, f.confirmation, len(f.evidence)) for f in report.findings
    ]
    return report.exit_code, findings, len(report.unchecked), [len(f.fix.commands) for f in report.findings]


@settings(max_examples=60)
@given(names, homes, names, prefixes)
def test_a_redacted_report_is_judged_like_the_original(user, home, host, prefix):
    facts = faulty(user, home.format(user), host, prefix and prefix.format(user))
    original = assess(facts)
    assert original.verdict == "error"
    once = redacted(original)
    saved = codec.decode(Snapshot, json.loads(json.dumps(once.to_dict(redact=False)))["snapshot"])
    assert judgement(assess(saved)) == judgement(original)
    software = [
        [(d.name, d.version, d.modules, d.metadata) for d in s.packages.distributions] for s in (saved, facts)
    ]
    assert software[0] == software[1]
    assert saved.builds.torch.root == f"{saved.interpreter.site_packages}/torch"
    assert saved.interpreter.executable == f"{saved.interpreter.prefix}/bin/python"
    assert redacted(once).to_dict(redact=False) == once.to_dict(redact=False)


@settings(max_examples=30)
@given(st.from_regex(r"zq[a-z0-9._-]{2,8}[a-z]", fullmatch=True), homes, prefixes)
def test_no_name_is_left(user, home, prefix):
    prefix = prefix and prefix.format(user)
    text = json.dumps(assess(faulty(user, home.format(user), "xjnode7.example.org", prefix)).to_dict())
    assert not [name for name in ("zq", "xjnode7", "example.org", "colleague") if name in text]


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_that_is_also_a_word_spoils_no_text(name):
    text = (
        "a torch 1.1 on ubuntu: gpu 1 is active, /opt/root/lib/libtorch.so, tqdm.std, "
        "/opt/lib/python3.11/site-packages/dgl/plots/envs/a.py, https://download.pytorch.org/whl/cu121/torch/"
    )
    facts = faulty(name, host=name)
    assert error_text(text, facts) == text
    assert error_text(f"/home/{name}/x", facts) == "/home/USER/x"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("/home/alice/x /home/alice2/x /home/alice", "/home/USER/x /home/USER2/x /home/USER"),
        ("/home/bob/a:/Users/carol/b:/home/bob/c", "/home/USER2/a:/Users/USER3/b:/home/USER2/c"),
        ("/global/homes/b/bob/x /home1/0432/eve/x", "/global/homes/b/USER2/x /home1/0432/USER3/x"),
        ("/mnt/c/Users/Bob/x", "/mnt/c/Users/USER2/x"),
        (r"in C:\Users\Ann Lee\AppData\x.dll now", r"in C:\Users\USER2\AppData\x.dll now"),
        (r"'C:\\Users\\ann\\x'", r"'C:\\Users\\USER2\\x'"),
        ("/tmp/torchinductor_alice/x /gpfs/alice-envs", "/tmp/torchinductor_USER/x /gpfs/USER-envs"),
        ("denied to alice, not malice", "denied to USER, not malice"),
        ("alice@gpu-17:~$ gpu-17:29500 gpu-170", "USER@HOST:~$ HOST:29500 gpu-170"),
        ("/home/alice/site/users/models.py", "/home/USER/site/users/models.py"),
        ("/home/conda/feedstock_root/x.cpp", "/home/conda/feedstock_root/x.cpp"),
    ],
)
def test_names_in_error_text(before, after):
    assert error_text(before) == after


def test_roots_home_is_replaced_only_as_a_whole_path():
    text = "/root/miniconda3 -L/root/lib file:///root/x /rootfs/x /opt/root/x root cause"
    expected = "/HOME/miniconda3 -L/HOME/lib file:///HOME/x /rootfs/x /opt/root/x root cause"
    assert error_text(text, healthy("root", "/root")) == expected


def test_envscans_own_words_survive_a_user_of_that_name():
    finding = Finding("id", "error", "environment", (), "the adapter in /data/adapter/x is missing")
    [after] = redacted(Report([finding], [], healthy("adapter"))).findings
    assert after.summary == "the adapter in /data/USER/x is missing"


WINDOWS = Snapshot(
    variables={"USERPROFILE": r"C:\Users\Ann Lee", "USERNAME": "Ann Lee", "COMPUTERNAME": "DESKTOP-7Q"},
    interpreter=Interpreter("python.exe", "3.11.7", r"C:\Python", platform="win32"),
)


def test_a_windows_profile_in_any_spelling():
    text = r"c:\users\ann lee\x C:/Users/Ann Lee 'C:\\Users\\Ann Lee\\y' on desktop-7q"
    assert error_text(text, WINDOWS) == r"c:\users\USER\x C:/Users/USER 'C:\\Users\\USER\\y' on HOST"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("/mnt/c/Users/First Last/x:/usr/bin", "/mnt/c/Users/USER2/x:/usr/bin"),
        ("/mnt/c/Users/first last/x", "/mnt/c/Users/USER2/x"),
        ("/mnt/c/Users/First Last:/usr/bin", "/mnt/c/Users/USER2:/usr/bin"),
        ("cannot read /mnt/d/Users/José de la Peña now", "cannot read /mnt/d/Users/USER2 now"),
        (r"/c/Users/First\ Last/x", "/c/Users/USER2/x"),
        ("file:///C:/Users/First%20Last/x", "file:///C:/Users/USER2/x"),
        (r"'C:\Users\O'Hara, Pat\x' 'C:\Users\Ann Lee'", r"'C:\Users\USER2\x' 'C:\Users\USER3'"),
        ("/Users/First Last/Library", "/Users/USER2/Library"),
        ("/Users/bob is not in lib/python", "/Users/USER2 is not in lib/python"),
        (r"C:\Users\bob C:\x", r"C:\Users\USER2 C:\x"),
        ("ask <ann.o'hara+ml@example.org> or b@example.co.uk.", "ask <EMAIL> or EMAIL2."),
        ("/Workspace/Repos/ann@example.org/x ann%40example.org", "/Workspace/Repos/EMAIL/x EMAIL2"),
        ("alice.smith@example.org", "EMAIL"),
    ],
)
def test_whole_names_and_addresses(before, after):
    assert error_text(before) == after


@pytest.mark.parametrize(
    "text",
    ["git@example.org:a/b.git@release.next", "/opt/python@3.11/bin", "f@@GLIBC_2.2.5", "user@1000.service"],
)
def test_what_only_resembles_an_address_stays(text):
    assert error_text(text) == text


def test_a_full_name_is_known_in_other_spellings(monkeypatch):
    account = pwd.struct_passwd(("alice", "x", 1, 1, "Alice Zqmarlow,Room 4,,", "/home/alice", "/bin/sh"))
    monkeypatch.setattr(pwd, "getpwuid", lambda _: account)
    facts = healthy(variables={"PATH": "/mnt/c/Users/Bo Xjones/bin"})
    text = "by Alice Zqmarlow in /data/alice.zqmarlow/Zqmarlow-lab, /mnt/d/BoXjones and /mnt/d/Xjones"
    assert error_text(text, facts) == "by USER in /data/USER/USER-lab, /mnt/d/USER2 and /mnt/d/USER2"


def test_variables_come_from_an_allow_list():
    kept = ["LD_LIBRARY_PATH", "NCCL_DEBUG", "PYTHONPATH", "TOKENIZERS_PARALLELISM", "TORCH_KEYWORD"]
    withheld = ["EDITOR", "HF_TOKEN", "NCCL_AUTH_TOKEN", "TORCH_API_KEY", "CUDA_PASSWORD", "PYTHON_secret"]
    withheld += ["CUDA_LICENSEKEY", "TORCH_KEY2"]
    assert list(allowed(dict.fromkeys(kept + withheld, "1"))) == kept


@pytest.mark.parametrize("home", ["/home/alice", "/root", "/data/my home"])
def test_a_redacted_command_does_what_the_original_does(home):
    original = f"printf '%s\\n' '{home}/my env/$x' \"{home}/b\" /scratch/alice/c 'A={home}/d:{home}' $USER"
    fix = command(original, healthy(home=home))
    assert "alice" not in fix.commands[0] and home not in fix.commands[0] and not fix.note
    variables = {"HOME": home, "USER": "alice"}
    outputs = [
        subprocess.check_output(["/bin/sh", "-c", each], env=variables) for each in (original, *fix.commands)
    ]
    assert outputs[0] == outputs[1]


def test_a_redacted_powershell_command_names_the_profile():
    fix = command(r"& 'C:\Users\Ann Lee\env\python.exe' -m pip install 'numpy<2'", WINDOWS)
    assert fix.commands == (r"& ($HOME + '\env\python.exe') -m pip install 'numpy<2'",)


def test_a_command_that_cannot_be_pasted_says_so():
    assert "envscan fix" in command("/home/bob/env/bin/python -m pip install x", healthy()).note


def test_a_host_with_an_everyday_name_is_hidden_in_a_login():
    assert error_text("alice@gpu has no gpu", healthy(host="gpu")) == "USER@HOST has no gpu"
