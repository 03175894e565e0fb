"""Print ``--report`` from the tallies that the program's processes have left in one folder.

A tally is a file of `ROW`-byte rows: seconds and calls as two doubles, then "function<tab>reason",
padded with zeros. Calls that were served have no reason. `_switch/_tally.py` writes them.
"""

import atexit
import os
import sys

SETTING = "CANN_OPS_REPORT"  # The variable that holds "process that prints:folder".
ROW, NUMBERS = 256, 16

Totals = dict[tuple[str, str], tuple[int, float]]


def print_at_exit() -> None:
    process, _, folder = os.environ.get(SETTING, "").partition(":")
    if process == str(os.getpid()):
        # Being the first handler, it runs last.
        atexit.register(_finish, os.getpid(), folder)


def _finish(process: int, folder: str) -> None:
    if os.getpid() != process:  # A forked child has inherited the handler.
        return
    import shutil
    from contextlib import suppress

    totals = _read(folder)
    shutil.rmtree(folder, ignore_errors=True)
    # The program's output comes first. If its pipe is broken, Python says so afterwards.
    with suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os.write(2, _table(totals).encode())


def _read(folder: str) -> Totals:
    totals: Totals = {}
    for entry in os.scandir(folder):
        with open(entry, "rb") as file:
            while (row := file.read(ROW))[NUMBERS:].strip(b"\0"):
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
