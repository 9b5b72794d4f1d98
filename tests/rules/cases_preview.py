"""What stands in an installer's way."""

from functools import partial

from envscan.model.facts.imports import BrokenImport, Imports
from envscan.model.facts.preview import Choice, Hindrance, Preview
from tests.rules.pairs import Pair, stack


def hindered(kind, count):
    hindrances = (Hindrance(kind, ("lib",), "lib 1.0 has no wheel, and may fail", instead={"lib": "2.0"}),)
    return stack(preview=Preview("requirements", "requirements.txt", hindrances=hindrances * count))


def opening(count):
    broken = BrokenImport("library", "lib", provider="lib", detail="libGL", stops=("lib",))
    return stack(preview=Preview("requirements"), imports=Imports(broken=(broken,) * count))


def choosing(count):
    return stack(preview=Preview("names", chosen=(Choice("lib", "2.0"),) * count))


PAIRS = {
    "release-unavailable": Pair("error", "lib", partial(hindered, "wheel"), 1, 0),
    "requirements-unsatisfiable": Pair("error", "lib", partial(hindered, "conflict"), 1, 0),
    "source-build-fails": Pair("error", "lib", partial(hindered, "build"), 1, 0),
    "source-build-needed": Pair("warning", "lib", partial(hindered, "compiles"), 1, 0),
    "builds-incompatible": Pair("error", "lib", partial(hindered, "set"), 1, 0),
    "lock-outdated": Pair("error", "lib", partial(hindered, "lock"), 1, 0),
    "lock-lacks-cuda": Pair("error", "lib", partial(hindered, "cuda"), 1, 0),
    "requirement-misspelled": Pair("error", "lib", partial(hindered, "spelling"), 1, 0),
    "system-library-missing": Pair("error", "lib", opening, 1, 0),
    "builds-chosen": Pair("info", "lib", choosing, 1, 0),
}
