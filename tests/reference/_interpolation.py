"""Interpolation at positions in pixels, as a weighted sum over the corners of a stencil.

A stencil has one list of taps for each spatial axis, and a corner takes one tap from each.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

CUBIC_A = -0.75


class Tap(NamedTuple):
    index: np.ndarray
    weight: np.ndarray
    slope: np.ndarray  # The weight's derivative with respect to the position.


def nearby(position, size):
    """Move NaN and far positions to where every tap is still outside, but indices are small."""
    return np.clip(np.where(np.isnan(position), -4, position), -4, size + 3).astype(np.float64)


def reflect(position, low, high):
    """Fold finite positions into [low, high]. Also return the derivative, 1 or -1."""
    if low == high:
        return np.zeros_like(position), np.zeros_like(position)
    span = high - low
    phase = np.abs(position - low) % (2 * span)
    slope = np.sign(position - low) * np.where(phase < span, 1, -1)
    return np.minimum(phase, 2 * span - phase) + low, slope


def pad(position, size, padding_mode, align_corners=False):
    """Apply a padding to positions along one axis. Also return the derivative."""
    slope = np.isfinite(position).astype(np.float64)
    if padding_mode == "zeros":
        return position, slope
    if padding_mode == "reflection":
        margin = 0 if align_corners else 0.5
        finite = np.where(np.isfinite(position), position, 0)
        position, slope = reflect(finite, -margin, size - 1 + margin)
    inside = (position > 0) & (position < size - 1)
    return np.clip(np.nan_to_num(position), 0, size - 1), slope * inside


def linear_taps(position, size):
    position = nearby(position, size)
    low = np.floor(position)
    return [Tap(low, low + 1 - position, -1), Tap(low + 1, position - low, 1)]


def cubic_taps(position):
    """Keys' cubic convolution kernel on the four pixels round each position."""
    taps = []
    for step in (-1, 0, 1, 2):
        index = np.floor(position) + step
        if step in (0, 1):
            kernel = np.poly1d([CUBIC_A + 2, -CUBIC_A - 3, 0, 1])
        else:
            kernel = CUBIC_A * np.poly1d([1, -5, 8, -4])
        distance = np.abs(position - np.floor(position) - step)
        taps.append(Tap(index, kernel(distance), kernel.deriv()(distance) * (-1) ** (step > 0)))
    return taps


def corners(stencil, shape):
    """Yield each corner's taps, a safe index into [C, *shape], and where it is truly inside."""
    for taps in itertools.product(*stencil):
        safe = [np.clip(tap.index, 0, size - 1) for tap, size in zip(taps, shape, strict=True)]
        inside = np.all([tap.index == i for tap, i in zip(taps, safe, strict=True)], axis=0)
        yield taps, (slice(None), *(i.astype(np.intp) for i in safe)), inside


def weight_of(taps):
    return math.prod(tap.weight for tap in taps)


@np.errstate(invalid="ignore")
def interpolate(x, stencil):
    """Sample x [C, *spatial], giving [C, *points]. A corner outside adds exactly 0."""
    return sum(
        np.where(inside, weight_of(taps) * x[index], 0)
        for taps, index, inside in corners(stencil, x.shape[1:])
    )


@np.errstate(invalid="ignore")
def interpolate_backward(grad, x, stencil):
    """Return the gradients of x and of the positions [k, *points], given grad [C, *points]."""
    grad_x = np.zeros(x.shape)
    grad_position = np.zeros((len(stencil), *grad.shape[1:]))
    for taps, index, inside in corners(stencil, x.shape[1:]):
        np.add.at(grad_x, index, np.where(inside, weight_of(taps) * grad, 0))
        pull = (grad * x[index]).sum(axis=0)
        for axis, tap in enumerate(taps):
            slope = tap.slope * weight_of(taps[:axis] + taps[axis + 1 :])
            grad_position[axis] += np.where(inside, slope * pull, 0)
    return grad_x, grad_position
