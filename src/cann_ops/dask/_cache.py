"""A per-process LRU cache of blocks read from stores. Neighbouring tiles share most blocks."""

import itertools
import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from cann_ops._chunked.reader import BlockBounds
from cann_ops._core import Array, Shape, register_at_fork
from cann_ops._foreign.stores import Store

CACHED_BYTES = 128 << 20
_BYTES_A_REQUEST = 16 << 20
_LEAST_BYTES = 4096  # the minimum charged for a block, to cover its bookkeeping


class _LruBudget:
    """Keeps the blocks of all the computations in a process within one budget.

    It holds only weak references, so blocks are freed when their computation ends.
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


_budget = _LruBudget()
register_at_fork(after_in_child=_budget.reset)


def _covering_boxes(indices: Sequence[Shape]) -> Iterator[list[range]]:
    """Yield a few boxes that together cover exactly these indices."""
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
    """The cached blocks of one store. A task creates this, so they last for one computation."""

    def __init__(self, store: Store, bounds: BlockBounds, bytes_each: int) -> None:
        self.store, self.bounds, self.bytes_each = store, bounds, max(bytes_each, _LEAST_BYTES)
        self.kept: dict[Shape, Future[Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self.store, self.bounds, self.bytes_each)

    def __call__(self, indices: Sequence[Shape]) -> Iterator[Array]:
        count = math.ceil(_BYTES_A_REQUEST / self.bytes_each)
        for start in range(0, len(indices), count):
            for future in self._fetch(indices[start : start + count]):
                yield future.result()

    def _fetch(self, indices: Sequence[Shape]) -> list[Future[Array]]:
        """Read the blocks that no other thread has started. Callers wait only after that."""
        with _budget.lock:
            ours: dict[Shape, Future[Array]] = {i: Future() for i in indices if i not in self.kept}
            self.kept.update(ours)
            futures = [self.kept[index] for index in indices]
            for index in indices:
                _budget.use(self, index)
            _budget.trim()
        try:
            # A store fetches the chunks of one slice concurrently, which hides request latency.
            for box in _covering_boxes(list(ours)):
                for index, block in self._read(box):
                    ours.pop(index).set_result(block)
        except BaseException as error:
            for index, future in ours.items():
                with _budget.lock:
                    self.kept.pop(index, None)  # so that a task that is retried reads again
                future.set_exception(error)
            raise
        return futures

    def _read(self, box: list[range]) -> Iterator[tuple[Shape, Array]]:
        cuts = [bounds[r.start : r.stop + 1] for bounds, r in zip(self.bounds, box, strict=True)]
        array = self.store[tuple([slice(each[0], each[-1]) for each in cuts])]
        spans = [[slice(a - c[0], b - c[0]) for a, b in itertools.pairwise(c)] for c in cuts]
        for index, part in zip(itertools.product(*box), itertools.product(*spans), strict=True):
            # A view would keep the whole box in memory.
            yield index, array if array[part].size == array.size else array[part].copy("K")
