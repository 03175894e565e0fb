"""Paths of pack that only some sizes take, on both sides of each threshold.

The sizes follow the library's constants, so a change to one of those needs a change here.
"""

import numpy as np
import pytest

from cann_ops._core import kernels
from cann_ops.ops import _memory
from tests.ops.calls import (
    Pack,
)
from tests.routes import calls_of
from tests.support import (
    LAYOUTS,
    place,
)

pytestmark = pytest.mark.usefixtures("level")


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("rows", "widths"),
    [
        pytest.param(17, [3, 5] * 8, id="one block of narrow strips"),
        pytest.param(17, [3, 5] * 8 + [1], id="two blocks"),
        pytest.param(35, [1, 2, 3, 70, 5] * 60, id="strips across blocks"),
        pytest.param(3, [127, 128], id="under 512 bytes a strip"),
        pytest.param(3, [128, 128], id="512 bytes a strip"),
        pytest.param(3, [2**15, 2**15], id="one block of wide strips"),
        pytest.param(3, [2**15, 2**15 + 1], id="two wide blocks"),
    ],
)
def test_pack_cuts_rows_into_blocks(rows, widths, threads):
    threads(3)
    Pack([(rows, width) for width in widths], axis=1).verify_into()


@pytest.mark.kernels
@pytest.mark.parametrize(
    "shape",
    [
        pytest.param((8, 8, 64), id="16 KiB"),
        pytest.param((8, 8, 65), id="over 16 KiB, in runs of over 256 bytes"),
        pytest.param((9, 8, 64), id="over 16 KiB, in runs of 256 bytes"),
        pytest.param((2, 2, 4097), id="runs longer than a block"),
        pytest.param((2, 2, 2**16 + 1), id="runs longer than a task"),
    ],
)
def test_pack_copies_a_large_awkward_input_in_place(shape, threads):
    threads(3)
    call = Pack([shape, shape], axis=0)
    call = call.replace(array1=call["array1"].astype(np.float16).astype(np.float32))
    for awkward in (
        place(call["array1"], steps=(3, 2, 1)),
        LAYOUTS["fortran"](call["array1"]),
        LAYOUTS["swapped"](call["array1"]),
        call["array1"].astype(np.float16),
        LAYOUTS["fortran"](call["array1"].astype(np.float16)),
    ):
        call.verify_into(array1=awkward)


@pytest.mark.parametrize(
    ("rows", "widths"),
    [
        pytest.param(1535, [512, 512], id="under 12 MiB"),
        pytest.param(1536, [512, 512], id="rows that fit a piece"),
        pytest.param(768, [512, 513, 1024], id="strips of 4 KiB and over"),
        pytest.param(2**19, [1, 1, 1], id="interleaved"),
        pytest.param(24_576, [1] * 64, id="transposed"),
        pytest.param(24_198, [1] * 65, id="transposed in two blocks"),
        pytest.param(1, [2**21, 2**21], id="a new result of 32 MiB"),
    ],
)
def test_a_large_pack_bypasses_the_cache(rows, widths, threads, monkeypatch):
    threads(3)
    # With wide vectors, the portable level stands in for AVX-512.
    monkeypatch.setattr(_memory, "_PORTABLE_STREAM_FROM", _memory._STREAM_FROM)
    with calls_of(kernels.pack, "pack") as calls:
        Pack([(rows, width) for width in widths], np.int64, axis=1).verify_into(["unaligned"])
    mib = rows * sum(widths) * 8 / 2**20
    assert [streams for *_, streams, _ in calls] == [12 <= mib < 32, mib >= 12]
