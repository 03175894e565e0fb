"""Run the operators on a brain scan and a photograph, print the times, and save a picture.

Needs the `examples` extra. The data ships inside nilearn (the MNI152 template) and scikit-image
(Rachel Michetti's cup of coffee), so nothing is downloaded.
"""

import argparse
import timeit
from functools import partial
from itertools import chain

import numpy as np
import skimage.data
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from nilearn import datasets

import cann_ops

SLICE = 88  # the axial slice that the picture shows
PATCH = 48
TISSUES = ListedColormap(["black", "#3b7dd8", "#e8833a", "#f7f1dc"])


def timed(title, function, *arguments, **options):
    """Return the result of a call, and print the best time of three more."""
    call = partial(function, *arguments, **options)
    result = call()
    milliseconds = 1e3 * min(timeit.repeat(call, number=1, repeat=3))
    shape = "x".join(map(str, result.shape))
    print(f"{title:<38}{shape:>18} {result.dtype.name:<8}{milliseconds:8.2f} ms")
    return result


def load_brain():
    """Return the scan, and its labels: 0 outside, 1 fluid, 2 grey matter, 3 white matter."""
    scan = datasets.load_mni152_template(resolution=1).get_fdata(dtype=np.float32)
    grey = datasets.load_mni152_gm_template(resolution=1).get_fdata(dtype=np.float32)
    white = datasets.load_mni152_wm_template(resolution=1).get_fdata(dtype=np.float32)
    labels = np.zeros_like(scan, np.uint8)
    brain = scan > 0
    labels[brain] = 1 + np.argmax(
        [1 - grey[brain] - white[brain], grey[brain], white[brain]], axis=0
    )
    return scan, labels


def rotation_about_centre(shape, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    linear = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    centre = (np.array(shape) - 1) / 2
    return np.column_stack([linear, centre - linear @ centre])


def elastic_field(shape, pixels):
    """Return a smooth random displacement: a few knots, enlarged by `warp` itself."""
    knots = np.random.default_rng(0).normal(0, pixels, (3, 7, 7, 7)).astype(np.float32)
    enlarge = np.column_stack([np.diag(6 / (np.array(shape) - 1)), np.zeros(3)])
    return cann_ops.warp(knots, matrix=enlarge, output_shape=shape, padding_mode="border")


def lens_grid(shape):
    """Return a grid that magnifies the middle of a volume. Its last axis runs over W, H, D."""
    axes = [np.linspace(-1, 1, size, dtype=np.float32) for size in shape]
    d, h, w = np.meshgrid(*axes, indexing="ij", sparse=True)
    scale = 1 - 0.55 * np.exp(-3 * (d**2 + h**2 + w**2))
    return np.stack([w * scale, h * scale, d * scale], axis=-1)[None]


def brain_panels(scan, labels):
    """Return two lists of panels, before and after. A panel is (title, image, colour map)."""
    transform = {
        "matrix": rotation_about_centre(scan.shape, 20),
        "displacement": elastic_field(scan.shape, pixels=4),
    }
    warped = timed("warp, matrix and displacement", cann_ops.warp, scan, **transform)
    moved = timed("warp, the same on labels", cann_ops.warp, labels, mode="vote", **transform)
    grid = lens_grid(scan.shape)
    lens = timed("grid_sample", cann_ops.grid_sample, scan[None, None], grid, align_corners=True)

    def axial(volume):
        return np.rot90(volume[:, :, SLICE])

    before = [("MNI152 brain", axial(scan), "gray"), ("Its tissue labels", axial(labels), TISSUES)]
    return before, [
        ("warp: rotated and bent", axial(warped), "gray"),
        ('warp with mode="vote"', axial(moved), TISSUES),
        ("grid_sample: a lens", axial(lens[0, 0]), "gray"),
    ]


def spline_panels(scan):
    """Return the same as `brain_panels`, for a coarse scan that is resampled to the fine grid."""
    coarse = scan[::3, ::3, ::3]
    enlarge = {"matrix": np.eye(3, 4) / 3, "output_shape": scan.shape, "padding_mode": "border"}

    def close_up(volume):
        # As RGB, so that the panels share one scale of greys, which a cubic overshoots.
        grey = np.rot90(volume[54:144, 90:180, SLICE]) / scan.max()
        return np.dstack([grey.clip(0, 1)] * 3)

    def enlarged(mode):
        fine = timed(f"warp, 3 mm to 1 mm, {mode}", cann_ops.warp, coarse, mode=mode, **enlarge)
        error = np.abs(fine - scan)[scan > 0].mean() / scan.max()
        return f'"{mode}": mean error {error:.1%}', close_up(fine), None

    voxels = close_up(cann_ops.warp(coarse, mode="nearest", **enlarge))
    before = [("Close up, at 1 mm", close_up(scan), None), ("Every third voxel", voxels, None)]
    return before, [enlarged(mode) for mode in ("linear", "bicubic", "spline")]


def as_tiles(photo):
    """Cut a photograph into patches with im2col, and lay them out with gaps."""
    columns = timed("im2col, patches", cann_ops.im2col, photo, PATCH, stride=PATCH)
    count = photo.shape[-1] // PATCH
    patches = columns.reshape(3, PATCH, PATCH, count, count).transpose(3, 1, 4, 2, 0)
    tiles = np.pad(patches, [(0, 0), (3, 3), (0, 0), (3, 3), (0, 0)], constant_values=1)
    return tiles.reshape(count * (PATCH + 6), -1, 3)


def rippled_and_sharpened(photo):
    """Sharpen each colour with a 3x3 kernel whose taps are all moved along waves."""
    rows, columns = np.indices(photo.shape[2:], np.float32)
    shift = 5 * np.stack([np.sin(columns / 10), np.sin(rows / 10)])
    offset = np.tile(shift, (1, 9, 1, 1))  # (dy, dx) for each of the nine taps
    sharpen = np.float32([[0, -0.5, 0], [-0.5, 3, -0.5], [0, -0.5, 0]])
    weight = np.tile(sharpen, (3, 1, 1, 1))
    result = timed("deform_conv2d", cann_ops.deform_conv2d, photo, offset, weight, padding=1)
    return result[0].transpose(1, 2, 0).clip(0, 1)


def round_alpha(shape):
    """Return a disc with a soft edge."""
    radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, size) for size in shape], indexing="ij"))
    return (255 * np.clip(4 * (1 - radius), 0, 1)).astype(np.uint8)


def photo_panels():
    """Return the same as `brain_panels`, for the photograph."""
    rgb = skimage.data.coffee()[8:392, 108:492]  # a square of whole patches
    photo = np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32) / 255
    alpha = round_alpha(rgb.shape[:2])
    rgba = timed("pack, RGB and alpha", cann_ops.pack, [rgb, alpha[..., None]], axis=-1)
    return [("Photograph", rgb, None), ("An alpha channel", alpha, "gray")], [
        ("im2col: columns as patches", as_tiles(photo), None),
        ("deform_conv2d: wavy offsets", rippled_and_sharpened(photo), None),
        ("pack: RGB and alpha", rgba, None),
    ]


def save_picture(rows, path):
    """Draw the inputs on the left and the results on the right, with the brain's row first."""
    figure = Figure(figsize=(13, 9.3), layout="constrained")
    halves = figure.subfigures(1, 2, width_ratios=[2, 3], wspace=0.04)
    for half, heading, *panels in zip(halves, ["Before", "After"], *rows, strict=True):
        half.suptitle(heading, fontsize=15, fontweight="bold")
        grid = half.subplots(3, len(panels[0]), height_ratios=[1.18, 1, 1])
        for axes, (title, image, colours) in zip(grid.flat, chain(*panels), strict=True):
            axes.imshow(image, cmap=colours, interpolation_stage="rgba")
            axes.set_title(title, fontsize=11)
            axes.set_axis_off()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", default="cann_ops_example.png", help="file to write")
    path = parser.parse_args().picture
    print(cann_ops.runtime_info())
    scan, labels = load_brain()
    save_picture([brain_panels(scan, labels), spline_panels(scan), photo_panels()], path)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
