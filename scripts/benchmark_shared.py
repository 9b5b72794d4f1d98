"""What the gate costs a file server: `python -m scripts.benchmark_shared PYTHON`. It needs strace."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from envscan.system.inputs import SETTLE_NS
from scripts.benchmark import ENVSCAN, FILE_CALLS, JOBS, Bench

# What a new script does with the same imports.
OTHER_CODE = {
    "torch": "with torch.no_grad():\n    print(nn.Conv2d(3, 8, 3)(torch.zeros(1, 3, 8, 8)).mean())\n",
    "transformers": """tokenizer = AutoTokenizer.from_pretrained("out")
model = AutoModelForCausalLM.from_pretrained("out").eval()
for row in load_dataset("json", data_files="test.json")["train"]:
    print(tokenizer.decode(model.generate(**tokenizer(row["text"], return_tensors="pt"))[0]))
""",
}


def gate(envscan: str, python: str, script: object, *options: str) -> list[str]:
    return [envscan, "run", "--check", *options, "--", python, str(script)]


def file_calls(bench: Bench, envscan: str, python: str) -> str:
    rows = []
    for name, source in JOBS.items():
        script, copy = bench.folder / f"with_{name}.py", bench.scratch / name / "second.py"
        other, head = copy.with_name("other.py"), source.partition("\n\n")[0]
        for folder in (copy.parent, empty := bench.scratch / f"{name}-empty"):
            folder.mkdir()
        script.write_text(source)
        copy.write_text(f'# A second try.\n{source}print("done")\n')
        other.write_text(f"{head}\n\n{OTHER_CODE[name]}")
        imports = [python, "-c", head]
        bench.seconds(imports)
        time.sleep(SETTLE_NS / 1e9)
        own, home = bench.file_calls(imports) or 0, bench.folder
        runs = [("first", home, script), ("repeat", home, script), ("from a new folder", empty, script)]
        runs += [("a copy of the script", copy.parent, copy), ("a new script", copy.parent, other)]
        shutil.rmtree(bench.scratch / "cache", ignore_errors=True)
        for kind, bench.folder, path in runs:
            calls = bench.file_calls(gate(envscan, python, path)) or 0
            rows.append([name, kind, f"{calls:,}", f"{own:,}", f"{calls / own:.2f}"])
        bench.folder = home
    return tabulate(
        rows, ["job", "scan", "file calls", "its imports'", "ratio"], "github", disable_numparse=True
    )


def slowed(bench: Bench, envscan: str, python: str) -> str:
    shutil.rmtree(bench.scratch / "cache")
    slow = ["strace", "-f", "--seccomp-bpf", "-o", os.devnull, "-e", f"trace={FILE_CALLS}"]
    slow += ["-e", f"inject={FILE_CALLS}:delay_enter=2ms"]
    scan = [envscan, "--python", python, "--script", "with_torch.py", "--timeout", "5", "--json"]
    began = time.perf_counter()
    done = subprocess.run([*slow, *scan], cwd=bench.folder, env=bench.variables, capture_output=True)
    missed = [each["what"] for each in json.loads(done.stdout)["unchecked"] if each["needed"]]
    took = time.perf_counter() - began
    return f"--timeout 5, 2 ms a call: exit {done.returncode} after {took:.1f} s; not reached: {missed}"


def crowd(bench: Bench, envscan: str, python: str, ranks: int) -> str:
    """Opens of one file of torch tell how often the environment was read."""
    ask = [python, "-c", "import importlib.util as u; print(u.find_spec('torch').origin, end='')"]
    watched = os.path.join(os.path.dirname(subprocess.check_output(ask, text=True)), "nn/modules/linear.py")
    log, opens = bench.scratch / "opens", []
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=openat", "-P", watched, "-o", str(log)]
    each = 'for rank in $(seq "$0"); do SLURM_PROCID=$rank "$@" || echo failed & done; wait'
    for count in (1, ranks):
        shutil.rmtree(bench.scratch / "cache", ignore_errors=True)
        command = [*trace, "sh", "-c", each, str(count)]
        command += gate(envscan, python, "with_torch.py", "--strict")
        began = time.perf_counter()
        said = subprocess.run(command, cwd=bench.folder, env=bench.variables, capture_output=True, text=True)
        opens.append(log.read_text().count("openat("))
    took, failed = time.perf_counter() - began, said.stdout.count("failed")
    return f"{ranks} ranks: {opens[1]} opens of a source, {opens[0]} for one; {failed} failed; {took:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=os.path.abspath, help="the interpreter of the suite's llm environment")
    parser.add_argument("--envscan", default=ENVSCAN, help="the program to measure")
    parser.add_argument("--ranks", type=int, default=64)
    arguments = parser.parse_args()
    if not shutil.which("strace"):
        parser.error("strace is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        given = Bench(Path(scratch)), arguments.envscan, arguments.python
        print(file_calls(*given), slowed(*given), sep="\n\n", flush=True)
        print(crowd(*given, arguments.ranks))


if __name__ == "__main__":
    main()
