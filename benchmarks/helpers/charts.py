"""The pictures that the race and the sweep draw."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.workloads import SECTIONS

OURS, PEER, LOSS = "#1f6fb2", "#8a8a8a", "#d1402f"


def plain_log_ticks(axis):
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def draw_ratios(records, machine, path):
    """Draw a bar for each row, from parity to its ratio."""
    labels, headings, bars = [], [], {}
    for section, rows in SECTIONS.items():
        names = [row.name for row in rows if records.get(row.name, {}).get("peers")]
        if names:
            headings.append(len(labels))
            labels.append(section)
        for name in names:
            bars[len(labels)] = records[name]["peers"][0]
            labels.append(name)

    figure = Figure(figsize=(8.5, 1.3 + 0.2 * len(labels)), layout="constrained")
    axes = figure.subplots()
    for line, peer in bars.items():
        ratio = peer["ratio"]
        axes.barh(line, ratio - 1, left=1, height=0.72, color=OURS if ratio >= 1 else LOSS)
        note = f" {ratio:.{1 if ratio >= 2 else 2}f}x  {peer['name']}"
        axes.text(max(ratio, 1), line, note, va="center", fontsize=8)
    ratios = [1, *(peer["ratio"] for peer in bars.values())]
    axes.set(xscale="log", xlim=(0.9 * min(ratios), 4 * max(ratios)), ylim=(len(labels), -1))
    plain_log_ticks(axes.xaxis)
    axes.set_yticks(range(len(labels)), labels, fontsize=8.5)
    for line in headings:
        axes.get_yticklabels()[line].set_fontweight("bold")
    axes.tick_params(axis="y", length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel("The fastest peer's time over ours (higher is better)")
    figure.suptitle(f"cann_ops against the fastest peer on each workload\n{machine}", fontsize=10)
    figure.savefig(path, dpi=130)


def draw_sweep(curves, title, path):
    """Draw a panel for each series: time per unit of work, ours and the closest peer's."""
    columns = 3
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(5 * columns, 3.8 * rows), layout="constrained")
    for number, (name, curve) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        first_point, first_record = next(iter(curve.items()))
        named = isinstance(first_point, str)
        for side, colour in [("ours", OURS), ("peer", PEER)]:
            costs = [1e9 * record[side] / record["work"] for record in curve.values()]
            axes.plot(list(curve), costs, "o" if named else ".-", color=colour, label=side)
        for point, record in curve.items():
            if record["lost"]:
                axes.plot([point], [1e9 * record["ours"] / record["work"]], "X", color=LOSS, ms=9)
        axes.set(title=name, yscale="log", ylabel=f"ns per {first_record['unit']}")
        plain_log_ticks(axes.yaxis)
        if named:
            axes.set_xticks(range(len(curve)), list(curve), rotation=30, ha="right")
        else:
            axes.set_xscale("log")
            plain_log_ticks(axes.xaxis)
            axes.tick_params("x", which="both", labelrotation=90)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.suptitle(f"{title}. A red cross marks a point that a peer wins.")
    figure.savefig(path, dpi=90)
