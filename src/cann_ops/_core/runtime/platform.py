"""Every call that only Linux has, each with its answer elsewhere. The C++ needs only POSIX."""

import ctypes
import math
import mmap
import os
import sys

# Not a test of whether /proc exists: under Wine it does, and describes another process.
IS_LINUX = sys.platform == "linux"
# CLOCK_MONOTONIC_COARSE, which is quicker to read than the usual clock.
COARSE_CLOCK = 6 if IS_LINUX else None

_FORKED_WITHOUT_EXEC = 0x40
_MADV_HUGEPAGE = 14  # Not every build of Python names it.
_PRESENT, _FILE_OR_SHARED = 1 << 63, 1 << 61  # bits of a page's entry in pagemap

_libc = ctypes.CDLL(None) if IS_LINUX else None
# Windows never forks.
register_at_fork = getattr(os, "register_at_fork", lambda **handlers: None)


def _read_status(path: str) -> str:
    """The text of a status file, or an empty string if it cannot be read."""
    if not IS_LINUX:
        return ""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if IS_LINUX else os.cpu_count() or 1


def cpu_quota() -> float:
    """The container's CPU quota in cores, from cgroup v2 or v1."""
    words = _read_status("/sys/fs/cgroup/cpu.max").split() or [
        _read_status(f"/sys/fs/cgroup/cpu/cpu.cfs_{n}_us").strip() for n in ("quota", "period")
    ]
    return math.ceil(int(words[0]) / int(words[1])) if words[0].isdigit() else math.inf


def was_forked() -> bool:
    """Whether this process is known to be a fork, even if that was before we were imported."""
    fields = _read_status("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)


def list_mappings() -> list[str]:
    """A line for each of the process's mappings in order of address, or none if unknown."""
    return _read_status("/proc/self/maps").split("\n")[:-1]


def is_anonymous_page(address: int) -> bool:
    """Whether a page is certainly present, and neither a file's nor shared."""
    if not IS_LINUX:
        return False
    try:
        pages = os.open("/proc/self/pagemap", os.O_RDONLY)
        try:
            entry = os.pread(pages, 8, address // mmap.PAGESIZE * 8)
        finally:
            os.close(pages)
    except OSError:
        return False
    return int.from_bytes(entry, sys.byteorder) & (_PRESENT | _FILE_OR_SHARED) == _PRESENT


def ask_for_huge_pages(address: int, size: int) -> None:
    """Advise huge pages for untouched memory, whose page faults would cost more than filling it."""
    skipped = -address % mmap.PAGESIZE
    if _libc and size > skipped:
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        _libc.madvise(start, length, _MADV_HUGEPAGE)


def hide_file(descriptor: int, path: str) -> str:
    """Take over an open file, and return the path by which children can open it.

    On Linux the file loses its name, and so ends with this process however that ends.
    """
    if not IS_LINUX:
        os.close(descriptor)
        return path
    os.unlink(path)
    os.set_inheritable(descriptor, True)
    return f"/proc/{os.getpid()}/fd/{descriptor}"
