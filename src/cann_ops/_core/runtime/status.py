"""What Linux's status files say of this process."""

_FORKED_WITHOUT_EXEC = 0x40


def read_status(path: str) -> str:
    """The text of a status file, or nothing where there is no such file."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def was_forked() -> bool:
    """Whether this process is a fork of its parent, even if that was before we were imported."""
    fields = read_status("/proc/self/stat").rpartition(")")[2].split()
    return bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)
