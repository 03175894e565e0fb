"""The commands' shared options and output. Progress goes to stderr, and Markdown to stdout."""

import argparse
import platform
import re
import sys
from pathlib import Path

import cann_ops


def progress(text):
    print(text, file=sys.stderr, flush=True)


def figure(number):
    """Format with three significant digits and no exponent."""
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"


def milliseconds(seconds):
    return figure(seconds * 1e3)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def add_targets_option(parser):
    parser.add_argument(
        "--targets", action="store_true", help="add the developers' targets, with misses marked"
    )


def flagged(text, ok):
    return text if ok else f"**{text}** (missed)"


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        padded = [*cells, *[""] * (len(header) - len(cells))]
        print(f"| {' | '.join(padded)} |")
    print(flush=True)


def print_measured(header, rows, targets):
    """Print a table whose rows may end in one cell more, a target, which shows only if asked."""
    if targets and any(len(cells) > len(header) for cells in rows):
        header = [*header, "Target"]
    print_table(header, [cells[: len(header)] for cells in rows])


def cpu_name():
    if sys.platform == "linux":
        text = Path("/proc/cpuinfo").read_text()
        fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
        if len(fields) == 3:
            # Virtual machines often give only the brand, so the numbers tell the generation.
            return "{model name} (family {cpu family}, model {model})".format_map(fields)
    return platform.machine()


def machine():
    """Describe the CPU, the level in use and the number of threads."""
    threads = cann_ops.get_num_threads()
    level = cann_ops.runtime_info()["level"]
    return f"{cpu_name()}, {level} level, {threads} thread{'s' * (threads > 1)}"
