"""The blocks that a process has lately read from stores, since neighbouring tiles share most."""

import itertools
import math
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from cann_ops._chunked.reader import Edges
from cann_ops._core import Array, Shape
from cann_ops._foreign.stores import Store

CACHED_BYTES = 128 << 20
_BYTES_A_REQUEST = 16 << 20
_LEAST_BYTES = 4096  # that a block counts for, to cover its bookkeeping


class _Ledger:
    """Keeps the blocks of all the computations in a process within one budget.

    It does not own them, so that they are freed when their computation ends.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.total = threading.Lock(), 0
        self.sizes: OrderedDict[tuple[weakref.ref[Blocks], Shape], int] = OrderedDict()

    def use(self, blocks: "Blocks", index: Shape) -> None:
        key = weakref.ref(blocks), index
        self.total += blocks.bytes_each - self.sizes.pop(key, 0)
        self.sizes[key] = blocks.bytes_each

    def trim(self) -> None:
        while self.total > CACHED_BYTES:
            (owner, index), size = self.sizes.popitem(last=False)
            self.total -= size
            if (blocks := owner()) is not None:
                blocks.kept.pop(index, None)


_ledger = _Ledger()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ledger.reset)


def _covering_boxes(indices: Sequence[Shape]) -> Iterator[list[range]]:
    """A few boxes that hold just these indices."""
    left = set(indices)
    for first in sorted(left):
        if first in left:
            box = [range(i, i + 1) for i in first]
            for axis in reversed(range(len(box))):
                before, after = box[:axis], box[axis + 1 :]
                while left.issuperset(itertools.product(*before, [box[axis].stop], *after)):
                    box[axis] = range(box[axis].start, box[axis].stop + 1)
            left.difference_update(itertools.product(*box))
            yield box


class Blocks:
    """A store's blocks. A task makes this, so what it keeps lasts for one computation."""

    def __init__(self, store: Store, edges: Edges, bytes_each: int) -> None:
        self.store, self.edges, self.bytes_each = store, edges, max(bytes_each, _LEAST_BYTES)
        self.kept: dict[Shape, Future[Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self.store, self.edges, self.bytes_each)

    def __call__(self, indices: Sequence[Shape]) -> Iterator[Array]:
        count = math.ceil(_BYTES_A_REQUEST / self.bytes_each)
        for start in range(0, len(indices), count):
            for future in self._fetch(indices[start : start + count]):
                yield future.result()

    def _fetch(self, indices: Sequence[Shape]) -> list[Future[Array]]:
        """Read those that no other thread has begun, and only then wait, so none waits for us."""
        with _ledger.lock:
            ours: dict[Shape, Future[Array]] = {i: Future() for i in indices if i not in self.kept}
            self.kept.update(ours)
            futures = [self.kept[index] for index in indices]
            for index in indices:
                _ledger.use(self, index)
            _ledger.trim()
        try:
            # A store fetches the chunks of one slice at once, which hides slow requests.
            for box in _covering_boxes(list(ours)):
                for index, block in self._read(box):
                    ours.pop(index).set_result(block)
        except BaseException as error:
            for index, future in ours.items():
                with _ledger.lock:
                    self.kept.pop(index, None)  # so that a task that is retried reads again
                future.set_exception(error)
            raise
        return futures

    def _read(self, box: list[range]) -> Iterator[tuple[Shape, Array]]:
        cuts = [edges[r.start : r.stop + 1] for edges, r in zip(self.edges, box, strict=True)]
        array = self.store[tuple([slice(each[0], each[-1]) for each in cuts])]
        spans = [[slice(a - c[0], b - c[0]) for a, b in itertools.pairwise(c)] for c in cuts]
        for index, part in zip(itertools.product(*box), itertools.product(*spans), strict=True):
            # A view would keep the whole box in memory.
            yield index, array if array[part].size == array.size else array[part].copy("K")
