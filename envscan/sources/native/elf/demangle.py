"""C++ names as their authors wrote them, by the C++ runtime's own demangler."""

import ctypes
from collections.abc import Callable
from functools import cache

# The demangler recurses on the C stack.
_LONGEST = 1024
_PLAINER = {
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >": "std::__cxx11::string",
    "std::basic_string<char, std::char_traits<char>, std::allocator<char> >": "std::string",
}


def demangle(symbol: bytes) -> str:
    """`symbol` itself where it is no C++ name, or where this machine has no C++ runtime."""
    function = _demangler() if symbol.startswith(b"_Z") and len(symbol) <= _LONGEST else None
    text = ((function and function(symbol)) or symbol).decode("utf-8", "replace")
    for long, short in _PLAINER.items():
        text = text.replace(long, short)
    return text


@cache
def _demangler() -> Callable[[bytes], bytes | None] | None:
    try:
        function, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return None
    function.restype = ctypes.c_void_p
    function.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
    free.argtypes = [ctypes.c_void_p]

    def call(symbol: bytes) -> bytes | None:
        address = function(symbol, None, None, None)
        text = ctypes.string_at(address) if address else None
        free(address)
        return text

    return call
