"""Home folders, names and e-mail addresses, replaced without touching the words that they resemble.

A path keeps its shape: one name becomes one stand-in, and different users get different ones. So whatever
was inside, equal to or apart from something else still is, and the rules judge it as before.
"""

import re
from collections.abc import Collection, Iterable

from envscan.model.redact.identity import Identity

USER, HOST, HOME, EMAIL = "USER", "HOST", "HOME", "EMAIL"

# Names that identify nobody and mean something else in a report. They are hidden only where they name a
# folder of that user.
_ORDINARY = """
    root admin administrator user users guest nobody default public shared test tests dev runner build
    builder ubuntu debian centos rocky fedora alpine linux windows darwin macos docker container localhost
    local host node login master main head worker server compute cluster slurm job jobs batch app apps
    service system python pip conda mamba pixi poetry anaconda miniconda venv env envs site lib lib64 bin
    usr opt var tmp etc home share include src data work scratch project projects model models train module
    modules package packages gpu gpus cpu cuda cudnn nccl nvidia amd intel rocm xpu tesla ampere hopper ada
    volta turing pascal maxwell blackwell titan quadro geforce rtx dgx v100 a100 h100 h200 b200 a10 a40 l40
    x86_64 aarch64 arm64 gcc glibc torch pytorch dgl numpy triton jupyter envscan driver library symbol
    version error warning info code file name object import the and not for from has can may will max min
    mark none true false all any one new old
    active wheel editable release debug support research student students lab team group cloud ops core base
"""
ORDINARY = frozenset(_ORDINARY.split())
_TAGS = ("", "cu", "cuda", "cp", "py", "python", "rocm", "gcc", "gfx", "sm_")  # ordinary too, before digits
_PUBLIC_HOMES = frozenset(("conda", "linuxbrew", "public", "shared", "default", "all users"))
_SYSTEM_FOLDERS = frozenset(("", "/usr", "/usr/local", "/usr/sbin", "/opt", "/tmp", "/var", "/bin", "/home"))

_WORD = r"(?:[\w.-]|['\u2019](?=\w))"
_GAP = r"(?:,? |\\ |%20)"
_ON_WINDOWS = r"(?:(?<=\\)|(?<=(?i:(?:/[a-z]|[a-z]:)/users/))|(?<=ettings/))"  # or on its drive, under WSL
_SURNAME = rf"(?:(?:d[aeiu]|v[ao]n|der|la) ){{0,2}}(?![a-z\d_-]|[A-Z]:[/\\])\w{_WORD}*"
_SOMEONES_HOME = (
    # Large sites sort homes into buckets: /global/homes/a/alice, /home1/04321/alice.
    r"([/\\](?i:homes?\d*|users|documents and settings)[/\\]+(?:(?:[a-z]|\d+)/(?=\w))?)"
    # A name may hold spaces. Where a path ends in it, only capitals tell it from a sentence.
    rf"({_ON_WINDOWS}\w{_WORD}*(?:{_GAP}{_WORD}+){{1,4}}(?=[/\\])"
    rf"|(?:{_ON_WINDOWS}|(?<=/Users/))(?!USER\d*\b)\w{_WORD}*(?:{_GAP}{_SURNAME}){{1,4}}(?<!\.)"
    rf"|\w(?:(?:{_WORD}|[@~+])*\w)?)"
)
_ADDRESS = (
    rf"(?<![\w.+-])(?!git@|REDACTED@)\w(?:{_WORD}|\+){{0,63}}(?:@|%40)"
    r"(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}(?![\w-]|\.\w)"
)
_PER_USER_FOLDER = r"[/\\](?i:scratch\d*|homes?\d*|users?|people|u)[/\\]+$"
_PATH_BREAKS = " \t\n:;'\"=,("
_WORD_MARKS = "_.+-"


def is_stand_in(name: str) -> bool:
    return name.rstrip("0123456789") in (USER, HOST, HOME)


class StandIns:
    def __init__(self, identity: Identity, software: Collection[str], paths: Iterable[str]) -> None:
        """`software` are the names and versions that must survive; `paths` are searched for other users."""
        self._windows = identity.windows
        self._flags = re.IGNORECASE if identity.windows else 0
        self._software = software
        self._stand_ins: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self._others = 0
        self._met_in_prose: set[str] = set()
        self._homes = re.compile(_SOMEONES_HOME)
        self._home = "" if identity.home in _SYSTEM_FOLDERS or len(identity.home) < 3 else identity.home
        self._home_name = self._home.replace("\\", "/").rpartition("/")[2]
        for position, user in enumerate(identity.users):
            self._add_user(user, own=position == 0)
        self._add_spellings(identity.full_name, USER)
        for host in identity.hosts:
            short = host.partition(".")[0]
            for name in (host,) if short.isdecimal() else (host, short):
                self._stand_ins.setdefault(self._key(name), name if is_stand_in(name) else HOST)
        for path in paths:
            self._without_homes(path)
        self._names = sorted((name for name in self._stand_ins if name), key=len, reverse=True)

    def whole(self, name: str) -> str:
        """The stand-in for a value that is known to be a user's or a host's name."""
        return self._stand_ins.get(self._key(name), name)

    def hidden(self, text: str, *, own_prose: bool = False) -> str:
        """In envscan's `own_prose`, a bare word is a name only if it has been met as one in the snapshot."""
        if "/" in text or "\\" in text:
            text = self._without_homes(text)
        for name in self._names:
            if name in self._key(text):
                text = self._without_name(text, name, own_prose)
        return re.sub(_ADDRESS, self._address, text) if "@" in text or "%40" in text else text

    def _address(self, match: re.Match[str]) -> str:
        if ".git@" in match[0] or match[0].endswith((".so", ".dll", ".py", ".service", ".whl")):
            return match[0]
        number = len(self._addresses) + 1
        return self._addresses.setdefault(match[0], f"{EMAIL}{number}" if number > 1 else EMAIL)

    def _add_spellings(self, full_name: str, stand_in: str) -> None:
        """Ann Lee is also Lee, ann.lee and AnnLee."""
        words = re.findall(r"[^\s,\\]+", full_name.replace("%20", " "))
        if len(words) > 1 and not all(map(self._is_ordinary, words)):
            orders = (words, [words[0], words[-1]], [words[-1], words[0]])
            joined = [mark.join(order) for order in orders for mark in (" ", ", ", ".", "_", "-", "")]
            alone = [word for word in words if word.istitle() and not self._is_ordinary(word)]
            for name in (*joined, *map(str.lower, joined), *alone):
                self._stand_ins.setdefault(self._key(name), stand_in)

    def _key(self, name: str) -> str:
        return name.lower() if self._windows else name

    def _add_user(self, name: str, *, own: bool = False) -> str:
        key = self._key(name)
        if is_stand_in(name):
            return name
        if key not in self._stand_ins:
            self._others += not own
            self._stand_ins[key] = USER if own else f"{USER}{self._others + 1}"
            self._add_spellings(name, self._stand_ins[key])
        return self._stand_ins[key]

    def _without_homes(self, text: str) -> str:
        return self._homes.sub(self._someones_home, self._without_own_home(text))

    def _without_own_home(self, text: str) -> str:
        name = self._home_name
        if not self._home or is_stand_in(name) or self._key(name) not in self._key(text):
            return text
        parent = self._home[: -len(name)]
        separator = r"[/\\]+" if self._windows else "/"
        before = separator.join(map(re.escape, parent.replace("\\", "/").split("/")))
        # /root is the home at the start of a path and after -L, but not in /opt/root.
        pattern = rf"((?:(?<![\w.~+-])|(?<=-[LI])){before}){re.escape(name)}(?![\w@~+-]|\.\w)"
        stand_in = USER if self.whole(name) == USER and parent != "/" else HOME
        return re.sub(pattern, rf"\g<1>{stand_in}", text, flags=self._flags)

    def _someones_home(self, match: re.Match[str]) -> str:
        folder, name = match.groups()
        before = _path_before(match.string, match.start())
        public = name.lower() in _PUBLIC_HOMES and self._key(name) not in self._stand_ins
        # Far down a path, "home" is as likely to be some folder that holds an environment.
        doubtful = bool(before) and not self._windows and self._is_ordinary(name) and self.whole(name) != USER
        inside = (
            HOME in before + folder or USER in before or "-packages" in before or self._homes.search(before)
        )
        if public or doubtful or inside or name.endswith((".py", ".so")):
            return match[0]
        return folder + self._add_user(name)

    def _without_name(self, text: str, name: str, own_prose: bool) -> str:
        def replacement(match: re.Match[str]) -> str:
            return self._stand_ins[name] if self._is_name(match, name, own_prose) else match[0]

        pattern = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
        return re.sub(pattern, replacement, text, flags=self._flags)

    def _is_ordinary(self, name: str) -> bool:
        name = name.lower()
        return (
            len(name) < 3 or name in ORDINARY or name in self._software or name.rstrip("0123456789") in _TAGS
        )

    def _is_name(self, match: re.Match[str], name: str, own_prose: bool) -> bool:
        text, (start, end) = match.string, match.span()
        before, word = _path_before(text, start), _word_around(text, start, end).lower()
        if "-packages" in before or "/lib/python" in before or is_stand_in(match[0]):
            return False
        if self._is_ordinary(name):
            if word != name.lower() or word in self._software:
                return False
            if self._stand_ins[name] == HOST:
                return text[:start].endswith("@")
            return re.search(_PER_USER_FOLDER, before) is not None
        if self._is_software(word):
            return False
        if "/" in before or "\\" in before or "@" in text[max(start - 1, 0) : end + 1] or not name.isalpha():
            return True
        if not own_prose:
            self._met_in_prose.add(name)
        return name in self._met_in_prose

    def _is_software(self, word: str) -> bool:
        """A package, a module inside one, a version, a dist-info folder or a shared library."""
        parts = (word, word.replace("_", "-"), word.partition(".")[0], word.partition("-")[0])
        in_library = word.endswith((".so", ".dll", ".pyd", ".dist-info")) or ".so." in word
        return (
            in_library
            or any(part in self._software and part not in ORDINARY for part in parts)
            or (word.startswith(("torch.", "dgl.", "numpy.")))
        )


def _path_before(text: str, position: int) -> str:
    start = max(position - 1024, 0)
    return text[max(start, *(text.rfind(mark, start, position) + 1 for mark in _PATH_BREAKS)) : position]


def _word_around(text: str, start: int, end: int) -> str:
    first, last = max(start - 100, 0), min(end + 100, len(text))
    while start > first and (text[start - 1].isalnum() or text[start - 1] in _WORD_MARKS):
        start -= 1
    while end < last and (text[end].isalnum() or text[end] in _WORD_MARKS):
        end += 1
    return text[start:end].rstrip(".")
