"""The files of a Windows machine, laid out on this one. The real probes read them; nothing is run."""

from envscan.engine.judge import judge
from envscan.model.facts.interpreter import Interpreter, PathEntry
from envscan.model.facts.job import Job
from envscan.model.facts.snapshot import Snapshot
from envscan.sources import native
from envscan.sources.python import builds, distributions, imports
from envscan.system.inputs import Inputs
from tests.support.envs import Env, write
from tests.windows.writing import dll

TORCH_START = "dlls = glob.glob(os.path.join(th_dll_path, '*.dll'))\nfrom torch._C import *\n"


class Windows(Env):
    def __init__(self, root, version=(3, 11), conda=False):
        self.root, self.version = root, version
        self.prefix, self.system, self.project = (
            root / "Python",
            root / "Windows" / "System32",
            root / "project",
        )
        self.site = self.prefix / "Lib" / "site-packages"
        self.core = "python{}{}.dll".format(*version)
        self.variables = {"SYSTEMROOT": str(self.system.parent), "PATH": "", "USERPROFILE": str(root)}
        for folder in (self.site, self.project, *([self.prefix / "conda-meta"] if conda else [])):
            folder.mkdir(parents=True)
        write(self.system / "kernel32.dll", dll())
        write(self.prefix / self.core, dll(exports=["PyLong_FromLong"]))
        write(self.prefix / "python3.dll", dll(exports=[f"PyLong_FromLong={self.core[:-4]}.PyLong_FromLong"]))

    def extension(self, needs, name="fast", files=None, start="", requires=(), **options):
        """A package whose import loads one extension module."""
        files = {
            f"{name}/__init__.py": f"{start}\nfrom . import _core\n",
            f"{name}/_core.pyd": needs if isinstance(needs, bytes) else dll(needs, **options),
            **(files or {}),
        }
        self.install(name, files=files, requires=requires, tag="cp36-abi3-win_amd64")

    def torch(self, version="2.5.1+cpu", cuda=None, **libraries):
        libraries = {
            "c10": dll(exports=["?warn@c10@@YAXXZ"]),
            "torch_python": dll(
                {"c10.dll": ["?warn@c10@@YAXXZ"], self.core: ["PyLong_FromLong"]}, ["initModule"]
            ),
            **libraries,
        }
        files = {
            "torch/__init__.py": TORCH_START,
            "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
            "torch/_C.pyd": dll({"torch_python.dll": ["initModule"]}),
            **{f"torch/lib/{name}.dll": data for name, data in libraries.items()},
        }
        self.install("torch", version, files, tag="cp36-abi3-win_amd64")

    def on_path(self, folder, name, data):
        write(self.root / folder / name, data)
        self.variables["PATH"] += f"{self.root / folder};"
        return str(self.root / folder)

    def inputs(self):
        return Inputs(self.variables, str(self.project))

    def snapshot(self, scripts=(), inputs=None):
        python = Interpreter(
            executable=str(self.prefix / "python.exe"),
            version="{}.{}.0".format(*self.version),
            prefix=str(self.prefix),
            base_prefix=str(self.prefix),
            platform="win32",
            machine="AMD64",
            path=(PathEntry(str(self.site), "system"),),
            site_packages=str(self.site),
            extension_suffixes=(".cp{}{}-win_amd64.pyd".format(*self.version), ".pyd"),
        )
        known = Snapshot(interpreter=python, working_folder=str(self.project), job=Job(scripts=scripts))
        known = known._replace(packages=distributions.probe(self.inputs(), known), variables=self.variables)
        known = known._replace(
            builds=builds.probe(self.inputs(), known), imports=imports.probe(self.inputs(), known).imports
        )
        inputs = inputs or self.inputs()
        return known._replace(native=native.probe(inputs, known), unchecked=tuple(inputs.unchecked))

    def faults(self):
        """The errors and warnings, with nothing left unchecked."""
        judgement = judge(self.snapshot())
        assert [each for each in judgement.unchecked if "GPU" not in each.what + each.why] == []
        return [fault for fault in judgement.faults if fault.severity != "info"]

    def fault(self, check, severity="error"):
        [fault] = self.faults()
        assert (fault.id, fault.severity) == (check, severity), fault
        return fault
