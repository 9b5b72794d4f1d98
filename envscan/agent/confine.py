"""`python confine.py COMMAND...`: give up the network and all writes but those here, then run it.

It runs on Linux in envscan's own Python, or in a fork of it, so the target's start-up hooks are confined too.
Nothing needs root. Each means that the kernel lacks is left out; ENVSCAN_CONFINED_BY lists those that hold.
The command's other variables are those of this process that begin with JOB_.
The constants are those of Linux's uapi headers: sched.h, mount.h, landlock.h, seccomp.h, filter.h, audit.h.
"""

import ctypes
import errno
import os
import struct
import sys

NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
KEPT_OPTIONS = {"nosuid": 2, "nodev": 4, "noexec": 8, "noatime": 0x400, "nodiratime": 0x800}
SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 22, 38
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
WRITE_FILE, TRUNCATE = 1 << 1, 1 << 14
# What each version of Landlock can forbid: writing, removing and making; moving between folders; truncating.
WRITES = (0x1FF2, 0x3FF2, 0x7FF2)
HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# Processor -> its audit number, and the number of socket().
ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198), "ppc64le": (0xC0000015, 326)}
AF_UNIX, AF_NETLINK = 1, 16

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: "int | bytes | None") -> int:
    typed = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(libc, function)(*typed)
    if result < 0:
        raise OSError(ctypes.get_errno(), function)
    return result


def enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    # In a namespace of users, root could no longer read other people's files.
    call("unshare", NEW_MOUNTS | (NEW_USERS if user else 0))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items() if user else ():
        with open(f"/proc/self/{name}", "w", encoding="ascii") as file:
            file.write(text)
    call("mount", None, b"/", None, RECURSIVE | PRIVATE, None)


def mount_read_only(scratch: str) -> bool:
    """Also gives a /dev/shm of its own, without which no multiprocessing lock can be made."""
    if not os.fork():  # a namespace that is only half granted cannot be left again
        try:
            enter_namespace()
            os._exit(0)
        finally:
            os._exit(1)
    if os.wait()[1]:
        return False
    enter_namespace()
    with open("/proc/self/mountinfo", "rb") as file:
        mounts = [line.split()[4:6] for line in file]
    folder = os.fsencode(scratch)
    call("mount", folder, folder, None, BIND, None)
    os.chdir(scratch)
    is_whole = True
    for escaped, options in mounts:
        point, names = escaped.decode("unicode_escape").encode("latin-1"), options.decode().split(",")
        if "rw" in names and not point.startswith((b"/proc", b"/dev/pts")):
            kept = sum(KEPT_OPTIONS.get(name, 0) for name in names)
            try:
                call("mount", None, point, None, REMOUNT | BIND | READ_ONLY | kept, None)
            except OSError as error:  # one that is out of reach is out of the command's reach too
                is_whole &= error.errno in (errno.EACCES, errno.ENOENT, errno.EINVAL)
    if not os.path.realpath(scratch).startswith("/dev/shm/"):
        call("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, b"size=256m")
        writable.append("/dev/shm")
    return is_whole


def landlock(scratch: str) -> bool:
    """A GPU's device file cannot be opened under it either."""
    rights = WRITES[min(call("syscall", CREATE_RULESET, None, 0, 1), len(WRITES)) - 1]
    ruleset = call("syscall", CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for path in filter(os.path.exists, (scratch, *writable)):
        allowed = rights if os.path.isdir(path) else rights & (WRITE_FILE | TRUNCATE)
        call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, os.open(path, os.O_PATH)), 0)
    call("prctl", SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    return not call("syscall", RESTRICT_SELF, ruleset, 0)


def seccomp(_: str) -> bool:
    """Local sockets stay, as a cluster's users and groups are looked up through them."""
    if os.uname().machine not in ARCHITECTURES:
        return False
    architecture, socket = ARCHITECTURES[os.uname().machine]
    load, equals, answer, allow, refuse = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000 | errno.ENETUNREACH
    steps = (
        *((load, 0, 0, 4), (equals, 0, 6, architecture)),
        *((load, 0, 0, 0), (equals, 0, 4, socket)),
        *((load, 0, 0, 16), (equals, 2, 0, AF_UNIX), (equals, 1, 0, AF_NETLINK)),
        *((answer, 0, 0, refuse), (answer, 0, 0, allow)),
    )
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    return not call("prctl", SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)


writable = list(HARMLESS_DEVICES)
MEANS = {"read-only mounts": mount_read_only, "Landlock": landlock, "seccomp": seccomp}


def become(command: "list[str]", variables: "dict[bytes, bytes]") -> None:
    held = []
    for name, apply in MEANS.items():
        try:
            held += [name] if apply(os.getcwd()) else []
        except OSError:  # contextlib would double the files that this script reads
            continue
    os.execve(command[0], command, variables | {b"ENVSCAN_CONFINED_BY": ",".join(held).encode()})


if __name__ == "__main__":
    become(sys.argv[1:], {name[4:]: value for name, value in os.environb.items() if name.startswith(b"JOB_")})
