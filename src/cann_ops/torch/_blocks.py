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

from cann_ops.torch._private import uncompiled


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
    """Counts the open blocks of all threads. The first installs something, the last removes it.

    `prepare` runs before each entry, outside the lock. `remove` must undo any part of `install`,
    and finish any part of itself.
    """

    __exit__ = _FreshExit()

    def __init__(
        self, prepare: Callable[[], None], install: Callable[[], None], remove: Callable[[], None]
    ) -> None:
        self._prepare, self._install, self._remove = prepare, install, remove
        self._count = 0
        self._lock = threading.RLock()
        # A forked child must not inherit a held lock, or half of an installation.
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )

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

    @uncompiled
    def _next_block(self) -> _Block:
        """The block of the ``with`` statement that is being entered, or one for a call by hand."""
        exit = _statement.exit() if _statement.exit else None
        _statement.exit = None
        if exit is None:
            return _Block()
        block: _Block = exit.args[0]
        block.watch = weakref.ref(exit, lambda _: self._recover(block))
        return block

    @uncompiled
    def _open(self, block: _Block) -> None:
        self._prepare()
        with self._lock:
            if self._count == 0:
                self._remove()  # Another thread may have been interrupted.
                self._install()
            # Python handles no signal between the two stores of one assignment.
            self._count, block.counted = self._count + 1, True

    @uncompiled
    def _close(self, block: _Block) -> None:
        with self._lock:
            if block.counted:
                self._count, block.counted = max(self._count - 1, 0), False
            if self._count == 0:
                self._remove()
        block.watch = None

    def _recover(self, block: _Block) -> None:
        # Under a debugger or another tracer, an interrupt can skip the release of a lock.
        with suppress(RuntimeError):
            self._lock.release()
        self._close(block)
