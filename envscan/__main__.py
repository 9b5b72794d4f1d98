"""The `envscan` command and `python -m envscan`."""

import os
import sys


def _put_own_imports_first() -> None:
    """PYTHONPATH and the working folder are the job's, and may hold anything.

    They go last instead of away, because envscan itself may be installed there.
    """
    jobs = {_absolute(entry) for entry in ["", *os.environ.get("PYTHONPATH", "").split(os.pathsep)]}
    jobs.discard(os.path.dirname(os.__file__))
    jobs.discard(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    home = os.path.join(sys.prefix, "")
    sys.path.sort(key=lambda entry: _absolute(entry) in jobs and not entry.startswith(home))


def _leave_foreign_library() -> None:
    """The job's PYTHONHOME gives envscan's own environment the standard library of another Python."""
    own_programs = getattr(sys, "_home", None)  # from pyvenv.cfg
    if own_programs and os.environ.get("PYTHONHOME") and not sys.flags.ignore_environment and os.name != "nt":
        foreign = os.path.realpath(os.path.dirname(own_programs)) != os.path.realpath(sys.base_prefix)
        source = os.path.dirname(os.path.dirname(__file__))
        if foreign and source not in os.environ.get("PYTHONPATH", "").split(os.pathsep):
            os.execv(sys.executable, [sys.executable, "-E", *sys.orig_argv[1:]])


def _absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except OSError:  # the working folder is gone, which matters only to a scan
        return path


def main(default_python: str | None = None) -> int:
    try:
        _leave_foreign_library()
        _put_own_imports_first()
        import gc

        from envscan.system import own_imports

        own_imports.use_fewer_file_calls(from_cache={"--no-cache", "--node-only"}.isdisjoint(sys.argv))
        from envscan import cli

        status = cli.main(sys.argv[1:], default_python, may_fork=True)
    except KeyboardInterrupt:  # before the command line is ready for it, or a second one
        return 130
    except SystemExit as ending:  # argparse's
        status = int(ending.code or 0)
    if sys.flags.inspect:  # PYTHONINSPECT would give a traceback and a prompt
        os._exit(status)
    gc.freeze()  # or Python would search all that it holds for cycles, just to exit
    return status


if __name__ == "__main__":
    sys.exit(main(default_python=sys.executable))
