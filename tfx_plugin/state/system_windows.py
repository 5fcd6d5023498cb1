"""`system` on Windows. The other half says what each name is for."""

# ruff: noqa: E402 (the assert keeps mypy on other systems from reading the imports)

from __future__ import annotations

import sys

assert sys.platform == "win32"

import _winapi
import ctypes
import msvcrt
import os
import stat
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from typing import Any, BinaryIO

OPEN_PLAIN_FILE = os.O_RDONLY | os.O_BINARY

_SHARE_READ_AND_DELETE = 5
_OPEN_ALWAYS = 4
_SHARING_VIOLATION = 32
_POLL_SECONDS = 0.01

# Before Python 3.13, _winapi.CreateFile garbles a path that is not ASCII.
_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.argtypes = (LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_create_file.restype = HANDLE


def replace(source: str, target: str) -> None:
    """Windows refuses while someone is reading the target."""
    for _ in range(100):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(_POLL_SECONDS)
    return os.replace(source, target)


def session_of(pid: int) -> int:
    """There are no sessions of this kind, so each process leads its own."""
    return pid


def user_id() -> int:
    """The owner that stat gives for every file."""
    return 0


def open_locked(path: str, *, shared: bool, wait: bool, create: bool = True) -> BinaryIO:
    """The lock is a handle that lets no other write. Like flock, and unlike LockFile, it passes to a child."""
    access = _winapi.GENERIC_READ if shared else _winapi.GENERIC_WRITE
    disposition = _OPEN_ALWAYS if create else _winapi.OPEN_EXISTING
    while True:
        handle = _create_file(path, access, _SHARE_READ_AND_DELETE, None, disposition, 0, None)
        if handle != HANDLE(-1).value:
            descriptor = msvcrt.open_osfhandle(handle, os.O_APPEND | os.O_NOINHERIT)
            return open(descriptor, "rb") if shared else open(descriptor, "ab")
        if (error := ctypes.get_last_error()) != _SHARING_VIOLATION:
            raise ctypes.WinError(error)
        if not wait:
            raise BlockingIOError(path)
        time.sleep(_POLL_SECONDS)


def sharing(lock: BinaryIO) -> dict[str, Any]:
    handle = msvcrt.get_osfhandle(lock.fileno())
    os.set_handle_inheritable(handle, True)
    return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}


def apart() -> dict[str, Any]:
    # A hidden console, since without any each program that the child starts would open a window.
    return {"creationflags": subprocess.CREATE_NO_WINDOW}


def ask(argv: Sequence[str], env: Mapping[str, str]) -> Callable[[bytes], bytes | None]:
    process = subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def finish(data: bytes) -> bytes | None:
        output = process.communicate(data)[0]
        return None if process.returncode else output

    return finish


def kill_tree(pid: int) -> None:
    taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
    subprocess.run([taskkill, "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)


def give_way(pid: int) -> None:
    """Nothing that runs here needs it."""


def require_process(pid: int) -> None:
    # os.kill(pid, 0) would send Ctrl-C here.
    _winapi.CloseHandle(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid))


def open_folder(path: str) -> str:
    # A junction passes for a plain folder, and may lead out of the tree.
    if os.lstat(path.rstrip("/")).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        raise OSError(f"{path} is a junction")
    return path


def close_folder(folder: str) -> None:
    pass
