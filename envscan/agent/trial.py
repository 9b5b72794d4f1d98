"""Import one module, run one operation, and say what happened.

The order (a JSON file, named by the argument) has a Trial's fields, the operation's `code`,
`first_on_path`, `last_on_path`, and `project`: the folders of the user's own files, which are never run.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any


def own_import(name: str) -> "Any":
    """Import from the standard library alone, and leave no trace that would change the trial."""
    path, loaded = sys.path[:], set(sys.modules)
    library = os.path.dirname(os.__file__)
    sys.path[:] = [library] + [each for each in path if str(each).endswith(("lib-dynload", "DLLs", ".zip"))]
    try:
        return __import__(name)
    finally:
        sys.path[:] = path
        for added in set(sys.modules) - loaded:
            if added.partition(".")[0] == name:
                del sys.modules[added]


class ProjectFile(BaseException):
    """Not an Exception, so that the importing package does not swallow it."""


class ProjectGuard:
    def __init__(self, project: "list[str]", installed: "list[str]") -> None:
        self.project = tuple(os.path.join(os.path.normcase(folder), "") for folder in project)
        self.installed = tuple(os.path.join(os.path.normcase(folder), "") for folder in installed)
        self.refused = ""

    def is_users(self, path: str) -> bool:
        # A venv may lie inside the project, and a project inside a prefix: the nearer folder decides.
        def nearest(folders: "tuple[str, ...]") -> int:
            return max([len(folder) for folder in folders if path.startswith(folder)] or [0])

        return nearest(self.project) > nearest(self.installed)

    def watch(self) -> None:
        """Stop any file of the project as it is about to be loaded, whichever finder found it."""
        bootstrap: "Any" = sys.modules["_frozen_importlib"]
        create = bootstrap.module_from_spec

        def guarded(spec: "Any") -> "Any":
            if spec.has_location and self.is_users(os.path.normcase(os.path.abspath(spec.origin))):
                self.refuse(spec.origin)
            return create(spec)

        bootstrap.module_from_spec = guarded
        # The hooks of meson-python and scikit-build-core would rebuild the project before they answer.
        hooks: "list[Any]" = list(sys.meta_path)
        for hook in hooks:
            if type(hook).__name__ == "MesonpyMetaFinder":
                hook._rebuild = lambda build=hook._build_path: self.refuse(build)
            elif type(hook).__name__.startswith("ScikitBuild"):
                hook.rebuild_flag = False

    def refuse(self, path: str) -> None:
        self.refused = path
        raise ProjectFile(path)


def innermost_frame(error: BaseException) -> str:
    place, trace = "", error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if not file.startswith("<") and file != __file__:
            place = "%s:%d" % (file, trace.tb_lineno)
        trace = trace.tb_next
    return place


def attempt(order: "dict[str, Any]") -> "dict[str, str]":
    guard = ProjectGuard(order["project"], order["installed"])
    guard.watch()
    try:
        __import__(order["module"])
        if order["name"].isidentifier() and order["module"].replace(".", "_").isidentifier():
            exec("from %(module)s import %(name)s" % order, {})
        exec(order["code"], {"__name__": "trial", "module": order["module"], "argument": order["argument"]})
    except BaseException as error:
        if guard.refused:
            return {"outcome": "not tried", "error": "it would run your own file " + guard.refused}
        text = "%s: %s" % (type(error).__name__, error)
        # Packages wrap a loader's one telling line in a page of advice.
        cause = error.__cause__ or error.__context__
        if cause is not None and len(text) > 400 and str(cause) in text:
            text = "%s: %s" % (type(cause).__name__, cause)
        kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
        return {"outcome": "failed", "error": text, "raised_in": innermost_frame(error), "raised": kinds}
    return {"outcome": "passed"}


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
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    json = own_import("json")
    channel = open_channel()
    with open(sys.argv.pop(), encoding="ascii") as file:
        order = json.load(file)
    sys.path[:] = order["first_on_path"] + sys.path + order["last_on_path"]
    os.write(channel, b'\n@@envscan {"started": true}\n')
    answer = {key: value[:4000] for key, value in attempt(order).items()}
    os.write(channel, ("\n@@envscan " + json.dumps(answer) + "\n").encode("ascii"))
    os._exit(0)  # a package's threads or exit handlers could hang or crash


if __name__ == "__main__":
    main()
