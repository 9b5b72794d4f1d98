"""Which texts hold a credential. Every secret here is made up."""

import random
import string

import pytest

from envscan.model.redact.secrets import holds_secret, known_secrets, scrubbed, without_secrets

DRAW = random.Random(0)
KEY = "".join(DRAW.choices(string.ascii_letters + string.digits, k=36))
HEX = "".join(DRAW.choices("0123456789abcdef", k=40))

# What is to be masked stands between «».
SECRETS = [
    f'wandb.login(key="«{HEX}»")',
    "Server=db;Uid=bob;Pwd=«Winter2024»;",
    "get(url, auth=('bob', '«Tr0ub4dor»'))",
    'HTTPBasicAuth("bob", "«hunter»")',
    "the password is «Tr0ub4dor2»",
    "https://«me:s3cr3t»@pypi.example.org/simple",
    "https://«me:p@s3cr3t»@pypi.example.org/simple",
    "https://«me:a/s3cr3t»@pypi.example.org/simple",
    "https://«user:1234/pw»@host",
    "https://«ann.lee:1234/pw»@host/simple",
    "https://«a:it's»@one.example.org https://«b:#x?»@two.example.org",
    "https://«a:b»@one.example.org,https://«c:d»@two.example.org",
    "git+https://«s3cr3t»@example.org/x.git@main",
    "that line is 'index = https://me:«s3cr3t-cut-sho»'",
    "proxy me:«s3cr3t»@proxy.example.org:3128",
    "https://conda.example.org/t/«ab-s3cr3t-0000»/channel",
    "https://pypi.fury.io/«1aB2c-s3cr3t»/acme/",
    "https://dl.cloudsmith.io/«plainwords»/acme/wheels/python/simple/",
    f"https://wheels.example.org/«{KEY[:16]}»/x-1.0-py3-none-any.whl",
    f"https://wheels.example.org/«{HEX}»/simple",
    f"https://hooks.example.org/services/T01/B02/«{KEY[:24]}»",
    "https://example.org/x.whl?X-Amz-Signature=«s3cr3t»&a=1",
    "https://example.org/x.whl?sv=1&sig=«s3cr3t»",
    f"https://example.org/x.whl?k=«{HEX}»#sha256={HEX}",
    "https://example.org/x?key=«s3cr3t»&a=1",
    f"«hf_{KEY}»",
    f"/opt/«ghp_{KEY}»/lib",
    f"«sk-proj-{KEY}»",
    "«AKIA" + "QW3ERT7Y" * 2 + "»",
    f"«eyJ{KEY}.eyJ{KEY}.{KEY}»",
    f"401 for '«{KEY}»'",
    f"invalid API key «{HEX}»",
    f"bad token: «{HEX}»",
    "Authorization: Bearer «s3cr3ts3cr3t»",
    "{'Authorization': '«Basic dXNlcjpwYXNz»'}",
    "{'api_key': '«s3cr3t»', 'a': 1}",
    r"{\"password\": \"«two words»\"}",
    "os.environ['HF_TOKEN'] = '«abc»'",
    "WANDB_API_KEY=«s3cr3t»",
    "AWS_SECRET_ACCESS_KEY: «x»",
    "aws_secret_access_key = «a/b+c»",
    "DB_PASS=«hunter»",
    "password: «123456»",
    "-DAPI_TOKEN=«s3cr3t» -O2",
    "--password «s3cr3t» --hf-token «abc» --api-key=«abc»",
    "AccountName=a;AccountKey=«s3cr3t==»",
    "curl -u me:«s3cr3t» example.org",
    "-----BEGIN RSA PRIVATE KEY-----\n«s3cr3t\nmore»",
]
HARMLESS = [
    "a token is required, and the password was incorrect",
    "sorted(rows, key=('name', 'version'))",
    "PWD=/data/run2024",
    "git+ssh://git@example.org/x.git@v1",
    "https://example.org:8443/x.git@v1",
    "https://example.org:8443/x@v1",
    "https://${USER}:${TOKEN}@example.org/simple",
    f"https://example.org/a/b/archive/{HEX}.zip https://example.org/{HEX}/x.whl#sha256={HEX}",
    f"git+https://example.org/x@{HEX}#egg=x",
    "https://download.pytorch.org/whl/cu121/torch-2.4.0%2Bcu121-cp311-cp311-linux_x86_64.whl",
    "https://data.pyg.org/whl/torch-2.4.0+cu121.html https://huggingface.co/Qwen/Qwen2-VL-7B-Instruct/x",
    "https://dl.cloudsmith.io/public/acme/wheels/python/simple/ https://pypi.fury.io/arrow-nightlies/pyarrow/",
    "https://discuss.pytorch.org/t/cuda-error-on-a100/12345/2",
    "cannot import name 'hf_hub_download_with_retries' from tokenizers",
    "cannot import name 'Qwen2VLForConditionalGeneration'",
    "from m import SeamlessM4Tv2ForTextToText, TFAutoModelForSeq2SeqLM, Wav2Vec2BertForXVector",
    "SyntaxError: invalid token at line 12; unexpected token: name",
    "undefined symbol: _ZN3c106detail23torchInternalAssertFailEPKcS2_jS2_RKSs@@GLIBCXX_3.4",
    "undefined symbol: __nvJitLinkAddData_12_1, ?x@QEAA1a2B3c4D5e6F7g8H9@@Z",
    "task-specific-fine-tuning-of-models /srv/sk-learn-2024-experiments-final/env",
    "KeyError: 'token_type_ids'; key=lambda x: 1; dispatch key: AutogradCUDA",
    "load(token=token, use_auth_token=True, eos_token='</s>', max_token=512, secret=self.secret)",
    "pip install azure-secret==1.0 'x-token>=2' access-key=1.2.0",
    "/data/token=bpe/lr=0.1/env /etc/passwd: denied PWD=/home/x",
    f"in /nix/store/{KEY.lower()}-glibc/lib, commit {HEX}, sha256={KEY}",
    "GPU-8f1e2d3c-4b5a-6978-8a9b-0c1d2e3f4a5b is 2.6.0a0+df5bbc09d1.nv24.12",
]


@pytest.mark.parametrize("marked", SECRETS)
def test_a_credential_is_masked_and_nothing_else(marked):
    parts = marked.replace("»", "«").split("«")
    text = "".join(parts)
    parts[1::2] = ["REDACTED"] * len(parts[1::2])
    masked = "".join(parts)
    assert without_secrets(text, ()) == without_secrets(masked, ()) == masked
    assert scrubbed({"a": [*HARMLESS, (text,)]}, ()) == {"a": [*HARMLESS, (masked,)]}
    assert not holds_secret(masked, ())


@pytest.mark.parametrize("text", HARMLESS)
def test_what_only_resembles_a_credential_stays(text):
    assert without_secrets(text, ()) == text


def test_variables_tell_secrets_that_have_no_shape():
    secret = {"WANDB_API_KEY": HEX, "LICENCE": KEY, "INDEX": "https://me:p%40ssw0rd99@example.org"}
    plain = {"AUTH_MODE": "oauth2-flow", "SSH_AUTH_SOCK": "/tmp/ssh-1/agent.2", "COMMIT": HEX[::-1]}
    plain |= {"USER": "alice2024", "DEMO_PASSWORD": "alice2024", "DB_PASSWORD": "transformers"}
    assert known_secrets(secret | plain) - known_secrets() == {HEX, KEY, "p%40ssw0rd99", "p@ssw0rd99"}


def test_a_path_that_exists_can_be_kept(tmp_path):
    folder = tmp_path / "my envs" / f"ghp_{KEY}"
    folder.mkdir(parents=True)
    text = f"-L{folder}/lib /absent/ghp_{KEY} ghp_{KEY}"
    assert without_secrets(text, keep_paths=True) == f"-L{folder}/lib /absent/REDACTED REDACTED"
