"""Matrices for `warp`. Each function takes the input's shape, and also returns the output's."""

import numpy as np


def turn(shape, degrees=15):
    """A turn about the centre; in 3-D, about an oblique axis."""
    if len(shape) == 2:
        generator = np.array([[0, -1], [1, 0]])
    else:
        generator = np.cross(np.eye(3), np.array([1, 2, 3]) / np.sqrt(14))
    angle = np.radians(degrees)
    linear = np.eye(len(shape)) + np.sin(angle) * generator
    linear += (1 - np.cos(angle)) * generator @ generator
    centre = (np.array(shape) - 1) / 2
    return np.column_stack([linear, centre - linear @ centre]), shape


def shift(shape, pixels=5):
    """The same move along every axis."""
    return np.column_stack([np.eye(len(shape)), np.full(len(shape), -pixels)]), shape


def zoom(shape, factor):
    """An enlargement by `factor`, or below 1 a reduction, in which the outer edges stay put."""
    matrix = np.column_stack([np.eye(len(shape)), np.full(len(shape), (1 - factor) / 2)]) / factor
    return matrix, tuple(round(size * factor) for size in shape)


def quarter_turns(shape, count):
    """`numpy.rot90` of an image."""
    output_shape = shape[::-1] if count % 2 else shape
    linear = np.linalg.matrix_power([[0.0, 1], [-1, 0]], count)
    centre, output_centre = (np.array([shape, output_shape]) - 1) / 2
    return np.column_stack([linear, centre - linear @ output_centre]), output_shape


def stack(shape, count):
    """A turn of its own for each of `count` items, as in augmentation."""
    return np.array([turn(shape, degrees)[0] for degrees in np.linspace(5, 25, count)]), shape


def perspective(shape):
    """An image seen at a slant: the divisor runs from 0.8 at one corner to 1.2 at the opposite."""
    slopes = np.array([0.25, 0.15]) / shape
    return np.vstack([turn(shape, 5)[0], [*slopes, 0.8]]), shape


def deskew(shape, step=2.3):
    """A light-sheet stack put upright: each plane lies `step` rows beyond the one before."""
    planes, rows, columns = shape
    matrix = np.eye(3, 4)
    matrix[1, 0] = -step
    return matrix, (planes, rows + round(step * planes), columns)
