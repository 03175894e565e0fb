"""Draw sampling.svg from what `warp` gives along one row of pixels. Needs Matplotlib."""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import cann_ops

ROW = np.array([[2.0, 5, 5, 1, 3]])
LENGTH = ROW.size
POSITIONS = np.linspace(-4.5, LENGTH + 3.5, 1301)
COLOURS = {"nearest": "#8a8a8a", "bilinear": "#1f6fb2", "bicubic": "#2a9d6f", "spline": "#d1402f"}
BOUNDARIES = ["zeros", "hard", "extent", "border", "reflection", "mirror", "wrap"]


def draw(axes, title, modes, padding_mode):
    for mode in modes:
        points = [np.zeros_like(POSITIONS), POSITIONS]
        values = cann_ops.warp(ROW, coordinates=points, mode=mode, padding_mode=padding_mode)
        axes.plot(POSITIONS, values, color=COLOURS[mode], linewidth=1.4, label=mode)
    axes.plot(ROW[0], "ko", markersize=4, label="the pixels")
    axes.axvspan(-0.5, LENGTH - 0.5, color="#eeeeee", label="their extent")
    axes.set(title=title, ylim=(-0.8, 6.4), yticks=[], xticks=range(-4, LENGTH + 4, 2))
    axes.margins(x=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default=Path(__file__).with_name("sampling.svg"))
    # A fixed salt and no date make the file the same each time.
    matplotlib.rcParams.update({"font.size": 9, "svg.hashsalt": "", "svg.fonttype": "none"})
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[1.1, 2], hspace=0.05)

    top.suptitle("mode", fontweight="bold")
    for axes, mode in zip(top.subplots(1, 4), COLOURS, strict=True):
        draw(axes, f'"{mode}"', [mode], "border")
        axes.set(xlim=(-0.5, LENGTH - 0.5), xticks=range(LENGTH))

    bottom.suptitle("padding_mode, with fill=0", fontweight="bold")
    *panels, key = bottom.subplots(2, 4).flat
    for axes, boundary in zip(panels, BOUNDARIES, strict=True):
        draw(axes, f'"{boundary}"', ["bilinear", "spline"], boundary)
    key.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    key.set_axis_off()
    figure.savefig(parser.parse_args().picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
