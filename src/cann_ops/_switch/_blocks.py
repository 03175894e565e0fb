"""Count open ``with`` blocks so that no KeyboardInterrupt can leave the count wrong.

Each step can be repeated, and is repeated if it is interrupted. That leaves the moments which no
``try`` of ours covers, such as the first instruction of ``__exit__``. For those, each ``with``
statement gets an ``__exit__`` of its own, which nothing else refers to. Python drops it however the
statement ends, and a block that is still counted then is closed.
"""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import ContextDecorator, suppress
from functools import partial

from ._dynamo import untraced

# Guards the counts and whatever they install. A forked child must not inherit it held, or half of
# an installation.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


class _Block:
    counted = False
    watch: object = None  # The weak reference whose callback closes the block.


class _Statement(threading.local):
    """A ``with`` statement looks up ``__exit__`` just before it calls ``__enter__``."""

    exit: weakref.ref[partial[None]] | None = None


_statement = _Statement()


class _FreshExit:
    """Makes a new ``__exit__`` at each look-up."""

    def __get__(self, blocks: "Blocks | None", owner: type) -> Callable[..., None]:
        if blocks is None:  # As ExitStack looks it up.
            return lambda blocks, *exception: blocks._exit(_Block())
        exit = partial(blocks._exit, _Block())
        _statement.exit = weakref.ref(exit)
        return exit


class Blocks(ContextDecorator):
    """Counts the open blocks of all threads.

    `opened` runs after each entry is counted, outside the lock. `closed` runs after each exit,
    under it, and must undo any part of `opened` and finish any part of itself.
    """

    __exit__ = _FreshExit()

    def __init__(self, opened: Callable[[], None], closed: Callable[[], None]) -> None:
        self._opened, self._closed = opened, closed
        self.count = 0

    def __enter__(self) -> None:
        block = self._next_block()
        try:
            self._open(block)
        except BaseException:
            self._recover(block)
            raise

    def _exit(self, block: _Block, *exception: object) -> None:
        try:
            # A call by hand has a new block, which stands for one that was entered earlier.
            block.counted = True
            self._close(block)
        except BaseException:
            self._recover(block)
            raise

    @untraced
    def _next_block(self) -> _Block:
        """The block of the ``with`` statement that is being entered, or one for a call by hand."""
        exit = _statement.exit() if _statement.exit else None
        _statement.exit = None
        if exit is None:
            return _Block()
        block: _Block = exit.args[0]
        block.watch = weakref.ref(exit, lambda _: self._recover(block))
        return block

    @untraced
    def _open(self, block: _Block) -> None:
        with LOCK:
            # Python handles no signal between the two stores of one assignment.
            self.count, block.counted = self.count + 1, True
        self._opened()

    @untraced
    def _close(self, block: _Block) -> None:
        with LOCK:
            if block.counted:
                self.count, block.counted = max(self.count - 1, 0), False
            self._closed()
        block.watch = None

    def _recover(self, block: _Block) -> None:
        # Under a debugger or another tracer, an interrupt can skip the release of a lock.
        with suppress(RuntimeError):
            LOCK.release()
        self._close(block)
