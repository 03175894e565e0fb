"""What Linux's status files say of this process."""

_FORKED_WITHOUT_EXEC = 0x40


def read_status(path: str) -> str:
    """The text of a status file, or nothing where there is no such file."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _forked_with_libgomp() -> bool:
    fields = read_status("/proc/self/stat").rpartition(")")[2].split()
    forked = bool(fields and int(fields[6]) & _FORKED_WITHOUT_EXEC)
    return forked and "libgomp" in read_status("/proc/self/maps")


# Whether a libgomp, such as PyTorch's, may have had threads at a fork that no hook of ours saw.
# Even a wheel binds to that one rather than its own. Whether it was loaded before the fork cannot
# be told, since the parent may be gone. This is read before we load libgomp ourselves.
MAY_HAVE_LOST_POOL = _forked_with_libgomp()
