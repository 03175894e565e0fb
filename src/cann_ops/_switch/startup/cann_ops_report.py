"""Print ``--report`` from the counters that the program's processes have left in one file.

`_switch/report.py` gives each process `ROWS` rows of `ROW` bytes: seconds and calls as two doubles,
then "function<tab>reason", padded with zeros. Calls that were served have no reason.
"""

import atexit
import io
import os
import sys

SETTING = "CANN_OPS_REPORT"  # Holds "id of the process that prints:device:inode:path".
ROWS, ROW, NUMBERS = 1024, 256, 16

Totals = dict[tuple[str, str], tuple[int, float]]


def print_at_exit(setting: str) -> None:
    if setting.startswith(f"{os.getpid()}:"):
        # It is the first exit function to be registered, so it runs last.
        atexit.register(_print_report, os.getpid(), setting)


def open_file(setting: str) -> io.FileIO:
    """Check the inode, since the path may name a descriptor that the program closed and reused."""
    _, device, inode, path = setting.split(":", 3)
    status = os.stat(path)
    # Windows may give a busy file no number.
    if status.st_ino and (status.st_dev, status.st_ino) != (int(device), int(inode)):
        raise FileNotFoundError(path)
    return io.FileIO(path, "r+")


def _print_report(process: int, setting: str) -> None:
    if os.getpid() != process:  # A forked child has inherited the exit function.
        return
    from contextlib import suppress

    text = "cann_ops: no report, since the program has closed or removed its file\n"
    with suppress(OSError):
        with open_file(setting) as file:
            text = _table(_read(file))
        os.unlink(file.name)  # On Linux it is already unlinked, and this fails.
    # Flush the program's output first. If its pipe is broken, Python reports that later.
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    with suppress(OSError):
        os.write(2, text.encode())


def _read(file: io.FileIO) -> Totals:
    totals: Totals = {}
    for block in map(io.BytesIO, iter(lambda: file.read(ROWS * ROW), b"")):
        while (row := block.read(ROW))[NUMBERS:].strip(b"\0"):
            seconds, calls = memoryview(row[:NUMBERS]).cast("d")
            text = row[NUMBERS:].rstrip(b"\0").decode(errors="ignore")
            function, _, reason = text.partition("\t")
            before = totals.get((function, reason), (0, 0.0))
            totals[function, reason] = before[0] + int(calls), before[1] + seconds
    return totals


def _table(totals: Totals) -> str:
    width = max((len(function) for function, _ in totals), default=0) + 2
    served, passed = [], []
    for (function, reason), (calls, seconds) in sorted(totals.items()):
        start = f"  {function:{width - 2}} {calls:9}"
        if reason:
            passed.append(f"{start}  {reason}")
        else:
            served.append(f"{start} {seconds:10.4f}")
    lines = ["cann_ops report"]
    if served:
        lines += [f"{'served':{width}} {'calls':>9} {'seconds':>10}", *served]
    else:
        lines += ["no call was served"]
    if passed:
        lines += [f"{'passed on':{width}} {'calls':>9}  reason", *passed]
    return "\n".join(lines) + "\n"
