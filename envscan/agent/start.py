"""`python start.py AGENT ORDER`: run an agent in the target, with the job's sys.path.

The order is a JSON file with `first_on_path` and `last_on_path`, and whatever that agent needs.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any


def load(name: str, scratch: str = "") -> "tuple[Any, Any]":
    """The agent and `json`. They import from the standard library alone, whatever hides it from the job."""
    here, library = os.path.dirname(os.path.realpath(__file__)), os.path.dirname(os.__file__)
    is_first = bool(sys.path) and sys.path[0] in (here, os.path.dirname(__file__))  # not under -I or -P
    path = sys.path[is_first:]
    sys.path[:] = [library] + [each for each in path if str(each).endswith(("lib-dynload", "DLLs", ".zip"))]
    package: "Any" = type(sys)("envscan")  # its real __init__.py needs a newer Python
    package.__path__ = [os.path.dirname(here)]
    sys.modules["envscan"] = package
    if scratch:
        __import__("envscan.agent.replay", fromlist=["start_in"]).start_in(scratch)
    modules = __import__("envscan.agent." + name, fromlist=["main"]), __import__("json")
    for loaded in list(sys.modules):
        if loaded.partition(".")[0] == "envscan":
            del sys.modules[loaded]
    sys.path[:] = path
    return modules


def open_channel() -> int:
    """Both descriptors lead to envscan, unless a start-up hook has redirected one."""
    for descriptor in (1, 2):
        try:
            if os.fstat(descriptor).st_mode & 0o170000 == 0o010000:
                return os.dup(descriptor)
        except OSError:
            pass
    return os.dup(1)


def main() -> None:
    order_file, name = sys.argv.pop(), sys.argv.pop()
    started_with, channel = list(sys.modules), open_channel()
    agent, json = load(name, os.path.dirname(order_file))
    with open(order_file, encoding="ascii") as file:
        order = json.load(file)
    order["confined_by"] = list(filter(None, os.environ.pop("ENVSCAN_CONFINED_BY", "").split(",")))
    sys.path[:] = order["first_on_path"] + sys.path + order["last_on_path"]

    def say(**message: "Any") -> None:
        data = ("\n@@envscan " + json.dumps(message) + "\n").encode("ascii")
        while data:
            data = data[os.write(channel, data) :]

    agent.main(dict(order, started_with=started_with), say)
    os._exit(0)  # a package's threads or exit handlers could hang or crash


if __name__ == "__main__":
    main()
