"""Whether the switch is on: the open ``with`` blocks, counted so that Ctrl-C cannot corrupt them.

Each step of opening and closing is idempotent, and is repeated if it is interrupted. An interrupt
can still arrive where no ``try`` covers it, such as the first instruction of ``__exit__``. So each
``with`` statement gets its own ``__exit__`` object, which nothing else refers to. Python frees it
however the statement ends, and a weak reference's callback then closes the block if it is open.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import ContextDecorator, suppress
from contextvars import ContextVar
from functools import partial

from .._core import register_at_fork
from .dynamo import never_compile

Undo = list[Callable[[], object]]  # The steps that reverse a backend's changes, run last to first.

# Guards the counts and the backends' changes. It is held across a fork, so that a child never
# inherits a change that is half made.
LOCK = threading.RLock()
register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


class _Block:
    counted = False
    finalizer: object = None  # The weak reference whose callback closes the block.


class _Statement(threading.local):
    """The latest ``__exit__``. A ``with`` statement looks it up just before ``__enter__``."""

    exit: weakref.ref[partial[None]] | None = None


_statement = _Statement()


class _FreshExit:
    """A descriptor that makes a new ``__exit__`` at each look-up."""

    def __get__(self, blocks: "Blocks | None", owner: type) -> Callable[..., None]:
        if blocks is None:  # ExitStack looks it up on the class.
            return lambda blocks, *exception: blocks._exit(_Block())
        exit = partial(blocks._exit, _Block())
        _statement.exit = weakref.ref(exit)
        return exit


class Blocks(ContextDecorator):
    """A re-entrant context manager that counts its open blocks across all threads.

    `on_open` runs after each entry is counted, without the lock. `on_close` runs after each exit,
    with the lock, and must cope with an earlier call of either that was interrupted.
    """

    on_open: Callable[[], None]
    on_close: Callable[[], None]
    count = 0
    __exit__ = _FreshExit()

    def __enter__(self) -> None:
        block = self._next_block()
        try:
            self._open(block)
        except BaseException:
            self._recover(block)
            raise

    def _exit(self, block: _Block, *exception: object) -> None:
        try:
            # An explicit __exit__() call has a new block, standing for one entered earlier.
            block.counted = True
            self._close(block)
        except BaseException:
            self._recover(block)
            raise

    @never_compile
    def _next_block(self) -> _Block:
        """The block of the ``with`` statement being entered, or a new one for an explicit call."""
        exit = _statement.exit() if _statement.exit else None
        _statement.exit = None
        if exit is None:
            return _Block()
        block: _Block = exit.args[0]
        block.finalizer = weakref.ref(exit, lambda _: self._recover(block))
        return block

    @never_compile
    def _open(self, block: _Block) -> None:
        with LOCK:
            # Python handles no signal between the two stores of one assignment.
            self.count, block.counted = self.count + 1, True
        self.on_open()

    @never_compile
    def _close(self, block: _Block) -> None:
        with LOCK:
            if block.counted:
                self.count, block.counted = max(self.count - 1, 0), False
            self.on_close()
        block.finalizer = None

    def _recover(self, block: _Block) -> None:
        # Under a debugger or another tracer, an interrupt can skip the release of a lock.
        with suppress(RuntimeError):
            LOCK.release()
        self._close(block)


EVERYTHING = Blocks()  # Those of cann_ops.accelerate().
PYTORCH = Blocks()  # Those of cann_ops.torch.accelerate(), which leave other libraries alone.
# Set while a function runs whose labels hang on the last bits of SciPy's results.
needs_scipys_bits = ContextVar("needs_scipys_bits", default=False)
permanent = False  # Whether the switch is on for the rest of the process.
