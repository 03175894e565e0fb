"""resize, as one dense matrix for each axis. Positions are exact fractions."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np

from tests.reference._prefilter import MARGIN, b_spline, padded_coefficients

HALF = Fraction(1, 2)


def scale(old, new, align_corners):
    if align_corners:
        return Fraction(old - 1, new - 1) if new > 1 else Fraction(0)
    return Fraction(old, new)


def _position_terms(old, new, align_corners):
    """i * step, or else (i + 1/2) * step - 1/2, as integers over one divisor."""
    p, q = scale(int(old), int(new), align_corners).as_integer_ratio()
    return [2 * i * p + (0 if align_corners else p - q) for i in range(new)], 2 * q


def positions(old, new, align_corners):
    numerators, divisor = _position_terms(old, new, align_corners)
    return [Fraction(numerator, divisor) for numerator in numerators]


def nearest_pixels(old, new, align_corners):
    numerators, divisor = _position_terms(old, new, align_corners)
    return [(numerator + divisor // 2) // divisor for numerator in numerators]


def triangle(d):
    return np.maximum(1 - np.abs(d), 0)


def keys(d, a):
    d = np.abs(d)
    inner, outer = np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d)
    return np.where(d < 1, inner, np.where(d < 2, outer, 0))


def lanczos(d):
    return np.sinc(d) * np.sinc(d / 3) * (abs(d) < 3) * ((d == 0) | (d % 1 != 0))


def overlaps(old, new):
    """[new, old], in whole units of which a pixel has `new`."""
    pixels, results = np.arange(old), np.arange(new)[:, None]
    stops = np.minimum((pixels + 1) * new, (results + 1) * old)
    return np.maximum(stops - np.maximum(pixels * new, results * old), 0)


def weights(old, new, mode, align_corners=False, antialias=False):
    """[new, old]."""
    pixels, results = np.arange(old), np.arange(new)[:, None]
    if mode == "nearest":
        return (pixels == np.array(nearest_pixels(old, new, align_corners))[:, None]) * 1.0
    if mode == "area" and antialias:
        return overlaps(old, new) / old
    if mode == "area":
        touches = ((pixels + 1) * new > results * old) & (pixels * new < (results + 1) * old)
        return touches / touches.sum(axis=1, keepdims=True)
    if mode == "lanczos" and not antialias:
        found = lanczos(pixels - np.array(positions(old, new, align_corners), float)[:, None])
        return found / found.sum(axis=1, keepdims=True)
    if antialias:
        step = float(scale(old, new, align_corners))
        d = (pixels + 0.5 - (results + 0.5) * step) / max(step, 1)
        found = {"bicubic": keys(d, -0.5), "lanczos": lanczos(d)}.get(mode, triangle(d))
        return found / found.sum(axis=1, keepdims=True)
    numerators, divisor = _position_terms(old, new, align_corners)
    at = np.array([numerator / divisor for numerator in numerators])[:, None]
    if mode == "spline":
        edge = "mirror" if align_corners else "reflection"
        coefficients = padded_coefficients(np.eye(old), 3, edge)
        knots = np.arange(-2, old + 2)  # No position is a whole pixel outside.
        return b_spline(3, at - knots) @ coefficients[:, MARGIN + knots].T
    taps = np.floor(at).astype(int) + np.arange(-1, 3)
    found = np.zeros((new, old))
    each = keys(at - taps, -0.75) if mode == "bicubic" else triangle(at - taps)
    np.add.at(found, (results, np.clip(taps, 0, old - 1)), each)
    return found


def resize(x, output_shape, mode="bilinear", align_corners=False, antialias=False):
    """Any mode but "vote"."""
    x = x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)
    for axis, new in enumerate(output_shape, -len(output_shape)):
        matrix = weights(x.shape[axis], new, mode, align_corners, antialias)
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ matrix.T, -1, axis)
    return x


def vote(x, output_shape, align_corners=False):
    """For an x without channels."""
    axes = [
        [min(max(p, 0), old - 1) for p in positions(old, new, align_corners)]
        for old, new in zip(x.shape, output_shape, strict=True)
    ]
    labels = []
    for point in itertools.product(*axes):
        votes = Counter()
        for corner in itertools.product(*({math.floor(p), math.ceil(p)} for p in point)):
            votes[x[corner]] += math.prod(
                1 - abs(p - c) for p, c in zip(point, corner, strict=True)
            )
        winners = [label for label, total in votes.items() if total == max(votes.values())]
        nearest = x[tuple(math.floor(p + HALF) for p in point)]
        labels.append(nearest if nearest in winners else min(winners))
    return np.array(labels, x.dtype).reshape(output_shape)


def vote_by_area(x, output_shape, holes=False):
    """For an x without channels. Holes have no votes."""
    lengths = list(zip(x.shape, output_shape, strict=True))
    labels, valid = np.unique(x), ~np.broadcast_to(holes, x.shape)
    votes = (x == labels.reshape(-1, *[1] * x.ndim)) & valid
    for axis, (old, new) in enumerate(lengths, 1):
        votes = np.moveaxis(np.moveaxis(votes, axis, -1) @ overlaps(old, new).T, -1, axis)
    wins = votes == votes.max(axis=0)
    centres = np.ix_(*[nearest_pixels(old, new, False) for old, new in lengths])
    nearest = np.searchsorted(labels, x[centres])
    prevails = np.take_along_axis(wins, nearest[None], 0)[0] & valid[centres]
    return labels[np.where(prevails, nearest, wins.argmax(axis=0))]


def picked(x, output_shape, mode, align_corners=False, antialias=False):
    """Modes "nearest" and "vote", whose results are among x's values and keep its type."""
    old = x.shape[-len(output_shape) :]
    if mode == "nearest":
        lengths = zip(old, output_shape, strict=True)
        return x[..., *np.ix_(*[nearest_pixels(*pair, align_corners) for pair in lengths])]
    planes = (x if x.dtype.kind in "biu" else x.astype(np.float64)).reshape(-1, *old)
    winners = [
        vote_by_area(plane, output_shape) if antialias else vote(plane, output_shape, align_corners)
        for plane in planes
    ]
    return np.reshape(winners, (*x.shape[: -len(old)], *output_shape)).astype(x.dtype)
