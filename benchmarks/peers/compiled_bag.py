"""Deformable attention as one `embedding_bag`, its rows and weights found by compiled code.

No library ships this, but it is the fastest way that we know of in PyTorch. It needs a C++
compiler, and the first run on a machine spends a while compiling.
"""

from functools import partial

import torch
from torch.nn import functional

from benchmarks import cases
from benchmarks.peers import is_plain
from benchmarks.peers.pytorch import bind


def contenders(case):
    if isinstance(case, cases.Attention) and is_plain(case.x):
        heights, widths = torch.tensor(case.levels).T[..., None].int()
        areas = heights * widths
        starts = areas.cumsum(0).int() - areas
        compiled = partial(torch.compile(attend, dynamic=False), heights, widths, starts)
        yield bind("compiled bag", compiled, case.x, case.locations, case.weights)


def taps(position, size):
    """Yield the index and weight of the pixel on each side. One outside has no weight."""
    below = position.floor()
    for index, weight in [(below, 1 - (position - below)), (below + 1, position - below)]:
        inside = (index >= 0) & (index < size)
        yield torch.where(inside, index, 0).int(), torch.where(inside, weight, 0)


def attend(heights, widths, starts, value, locations, weights):
    _, _, heads, channels = value.shape
    head = torch.arange(heads, dtype=torch.int32)[:, None, None]
    rows, shares = [], []
    for y, y_weight in taps(locations[..., 1] * heights - 0.5, heights):
        for x, x_weight in taps(locations[..., 0] * widths - 0.5, widths):
            rows.append((starts + y * widths + x) * heads + head)
            shares.append(y_weight * x_weight * weights)
    # One bag for each query and head, with four corners for each level and point.
    rows, shares = (torch.stack(parts, 3).flatten(3).flatten(0, 2) for parts in (rows, shares))
    table = value.view(-1, channels)
    sums = functional.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")
    return sums.view(1, -1, heads * channels)
