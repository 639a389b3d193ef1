"""Has Linux stop a process at each system call that names a path, until a listener lets it go on.

This is seccomp's user notification. It needs no privilege, passes to every child, and sees
compiled code as it sees Python. The supervisor imports this file by itself, so it uses the
standard library alone.
"""

import ctypes
import errno
import os
import struct

# By processor: its number in the audit system, that of seccomp(2), and those of the calls to stop.
_MACHINES = {
    "x86_64": (
        0xC000003E,
        317,
        {
            2: "open",
            4: "stat",
            6: "stat",
            21: "stat",
            42: "connect",
            59: "execve",
            76: "creat",
            80: "chdir",
            81: "chdir",
            82: "rename",
            83: "mkdir",
            84: "unlink",
            85: "creat",
            86: "link",
            87: "unlink",
            88: "symlink",
            257: "openat",
            258: "mkdirat",
            262: "fstatat",
            263: "unlinkat",
            264: "renameat",
            265: "linkat",
            266: "symlinkat",
            269: "accessat",
            316: "renameat",
            332: "statx",
            437: "openat2",
            439: "accessat",
        },
    ),
    "aarch64": (
        0xC00000B7,
        277,
        {
            34: "mkdirat",
            35: "unlinkat",
            36: "symlinkat",
            37: "linkat",
            38: "renameat",
            45: "creat",
            48: "accessat",
            49: "chdir",
            50: "chdir",
            56: "openat",
            79: "fstatat",
            203: "connect",
            221: "execve",
            276: "renameat",
            291: "statx",
            437: "openat2",
            439: "accessat",
        },
    ),
}
_ARCHITECTURE, _SECCOMP, CALLS = _MACHINES.get(os.uname().machine, (0, 0, {}))
_IO_URING_SETUP = 425
_AT_EMPTY_PATH = 0x1000  # The call only asks about a file that is already open.

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_MODE_FILTER = 1
_KEEP_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS = 4, 8, 32
_SET_PARENT_DEATH_SIGNAL, _SET_NO_NEW_PRIVILEGES = 1, 38

RECEIVE, SEND, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
STAY_ON_THIS_CORE = GO_ON = 1
# The notification's id, the thread, the number of the call, and its six arguments.
NOTIFICATION = struct.Struct("=QI4xi12x6Q")
# The notification's id, the call's result and error, and GO_ON if it is to be carried out.
RESPONSE = struct.Struct("=QqiI")

_libc = ctypes.CDLL(None, use_errno=True)


def _program(logged: int) -> list[tuple[int, int, int, int]]:
    """Return the filter in BPF: an operation, its jumps if true and if false, and its operand."""
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, _ARCHITECTURE),
        (_RETURN, 0, 0, _ALLOW),
        (_LOAD, 0, 0, 0),
        # A ring opens files with no system call. Programs do without one, as they must in Docker.
        (_IF_EQUAL, 0, 1, _IO_URING_SETUP),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
    ]
    # A call is let through if the argument of this number has this flag.
    exempt = {"fstatat": (3, _AT_EMPTY_PATH), "statx": (2, _AT_EMPTY_PATH), "openat": (2, logged)}
    for number, name in CALLS.items():
        verdict = [(_RETURN, 0, 0, _NOTIFY)]
        if name in exempt:
            argument, flag = exempt[name]
            verdict[:0] = [
                (_LOAD, 0, 0, 16 + 8 * argument),
                (_IF_ANY_BIT, 0, 1, flag),
                (_RETURN, 0, 0, _ALLOW),
            ]
        program += [(_IF_EQUAL, 0, len(verdict), number), *verdict]
    return [*program, (_RETURN, 0, 0, _ALLOW)]


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def die_with_parent(signal: int) -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal)


def install(logged: int) -> int:
    """Put the filter on this process for good, and return the listener's file descriptor.

    A file that is opened with the flag `logged` is not reported.
    """
    if not CALLS:
        raise OSError(errno.ENOSYS, "The system calls of this processor are not known")
    instructions = [struct.pack("=HBBI", *instruction) for instruction in _program(logged)]
    code = ctypes.create_string_buffer(b"".join(instructions))
    header = struct.pack("HP", len(instructions), ctypes.addressof(code))
    _prctl(_SET_NO_NEW_PRIVILEGES, 1)
    flags = _NEW_LISTENER | _KEEP_SPECULATION
    for chosen in (flags | _IGNORE_SIGNALS, flags):  # The third flag came with Linux 5.19.
        arguments = map(ctypes.c_long, (_SECCOMP, _SET_MODE_FILTER, chosen))
        if (listener := int(_libc.syscall(*arguments, header))) >= 0:
            return listener
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
