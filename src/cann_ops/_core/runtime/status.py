"""Reading Linux's status files for this process."""

import math

_FORKED_WITHOUT_EXEC = 0x40


def read_status(path: str) -> str:
    """The text of a status file, or an empty string if it cannot be read."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def cpu_quota() -> float:
    """The container's CPU quota in cores, from cgroup v2 or v1."""
    words = read_status("/sys/fs/cgroup/cpu.max").split() or [
        read_status(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    return math.ceil(int(words[0]) / int(words[1])) if words[0].isdigit() else math.inf


def was_forked() -> bool:
    """Whether this process is a fork of its parent, even if that was before we were imported."""
    fields = read_status("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)
