"""`envscan which` for a shared library."""

from envscan.model.report import snapshot_of
from envscan.output.which import library_lines
from envscan.sources.native.which import search
from envscan.system.inputs import Inputs
from tests.native.compiling import library
from tests.native.stack import JIT


def which(env, name):
    return search(Inputs(env.variables, str(env.project)), snapshot_of(env.scan(confirm=False)), name)


def test_copies_come_in_the_order_of_the_library_that_asks(env, stack):
    stack.install(env)
    data = stack.jit.read_bytes()
    (env.home / stack.jit.name).write_bytes(data[:18] + (22).to_bytes(2, "little") + data[20:])
    env.variables["LD_LIBRARY_PATH"] = f"{env.home}:{stack.old_jit.parent}"
    result = which(env, "libnvJitLink.so")
    assert (result.name, result.winner, result.imported_with) == (stack.jit.name, str(stack.old_jit), "torch")
    assert result.asked_by.endswith("libcusparse.so.12")
    assert [(copy.route, copy.reason.split()[0], copy.package) for copy in result.copies][:3] == [
        ("LD_LIBRARY_PATH", "passed", ""),
        ("LD_LIBRARY_PATH", "wins:", ""),
        ("RUNPATH of libcusparse.so.12", "hidden", "nvidia-nvjitlink-cu12"),
    ]
    assert f"* {stack.old_jit}" in library_lines(result)


def test_copy_that_torch_preloads_wins_before_any_search(env, stack):
    stack.install(env, preloads=True)
    env.variables["LD_LIBRARY_PATH"] = str(stack.old_jit.parent)
    result = which(env, stack.jit.name)
    assert [copy.path for copy in result.copies][:2] == [result.winner, str(stack.old_jit)]
    assert result.winner == str(env.site / JIT)


def test_copy_off_the_path_is_listed_and_does_not_win(env):
    path = library(env.prefix / "lib/libaside.so.1")
    result = which(env, path.name)
    assert (result.winner, [copy.path for copy in result.copies]) == ("", [str(path)])
    assert "The loader finds no copy that it can use." in library_lines(result)
