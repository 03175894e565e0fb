"""The method of every comparison: check the answers, interleave, rest, and keep the best time."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import cann_ops
from benchmarks.cases import as_arrays

ALL_THREADS = cann_ops.get_num_threads()  # before any benchmark sets another count
NAP = 0.01  # no shorter than a scheduler tick, at which other threads' CPU time is counted
MOST_NAPS = 50
LONG_CALL = 0.1  # seconds from which warm caches no longer matter to a call
# A peer this many times behind the leading one is not there through noise, and retires.
FIRST_ROUND_REACH, REACH = 6, 2.5


@dataclass(eq=False)
class Contender:
    name: str
    call: Callable
    reuses: bool = False  # whether it writes into memory that it has used before
    answer: Callable = lambda result: result  # makes arrays of a result, outside the timing
    best: float = math.inf
    slow: bool = False  # may take seconds and needs no warming, so its checked call is timed too
    prepared: bool = False  # whether its operands were put in its library's own layout beforehand


class Race:
    """Our calls on one case, against the peers that give the same answer."""

    def __init__(self, case, peers=()):
        self.result = case.run()
        self.allocating = self.reusing = Contender("ours", case.run)
        if case.takes_out:
            call = partial(case.run, out=np.zeros_like(self.result))
            self.reusing = Contender("ours, out=", call, reuses=True)
            if not np.array_equal(call(), self.result):
                raise AssertionError("the result with out= differs from the one without")
        self.ours = list(dict.fromkeys([self.allocating, self.reusing]))
        self.peers, self.disagreeing = [], []
        expected = case.channels_first(self.result)
        for peer in peers:
            start = time.perf_counter()
            result = peer.call()
            if peer.slow:
                peer.best = time.perf_counter() - start
            same = agree(peer.answer(result), expected, case.tolerance, case.outliers)
            (self.peers if same else self.disagreeing).append(peer)

    def like(self, peer):
        """Return the call of ours that `peer` is set against."""
        return self.reusing if peer.reuses else self.allocating

    def ratio(self, peer):
        return peer.best / self.like(peer).best

    def closest(self):
        """Return the peer with the lowest ratio, or None if there is no peer."""
        return min(self.peers, key=self.ratio, default=None)

    def run(self, rounds, turn, beside=()):
        for _ in self.rounds(rounds, turn, beside):
            pass

    def rounds(self, rounds, turn, beside=()):
        """Give each contender, and those `beside` the race, `rounds` turns of `turn` seconds.

        Peers far behind the closest one sit rounds out, and a slow one that has shown a long call
        also the first. The peer that ends closest never has fewer turns than we do, however long
        its call takes. This yields after each round, so that several races can be interleaved.
        """
        peers = [peer for peer in self.peers if not (peer.slow and peer.best > LONG_CALL)]
        turns = Counter()
        for number in range(rounds):
            for contender in [*self.ours, *peers, *beside]:
                take_turn(contender, turn)
                turns[contender] += 1
            reach = REACH if number else FIRST_ROUND_REACH
            peers = [
                peer
                for peer in self.peers
                if self.ratio(peer) <= reach * self.ratio(self.closest())
            ]
            yield
        # A retired peer can come to lead, when our call that it meets improves less than the other.
        if leader := self.closest():
            for _ in range(rounds - turns[leader]):
                take_turn(leader, turn)


def agree(result, expected, tolerance, outliers):
    """Tell whether two results are the same, within a share of the largest value."""
    for got, wanted in zip(as_arrays(result), as_arrays(expected), strict=True):
        if got.shape != wanted.shape:
            return False
        if tolerance == 0:
            close = got == wanted
        else:
            wanted = wanted.astype(np.promote_types(wanted.dtype, np.float32), copy=False)
            close = np.abs(got - wanted) <= tolerance * np.abs(wanted).max()
        if close.size - np.count_nonzero(close) > outliers * close.size:
            return False
    return True


def rest():
    """Sleep until the process is idle.

    Thread pools spin for a while after a call, each for its own time, and would take a core from
    the next contender.
    """
    for _ in range(MOST_NAPS):
        before = time.process_time()
        time.sleep(NAP)
        if time.process_time() - before < NAP / 10:
            return
    raise RuntimeError("threads keep spinning between calls: is OMP_WAIT_POLICY set to active?")


def take_turn(contender, seconds):
    """Rest, then repeat the call for `seconds`: at least twice, unless it is a long one."""
    rest()
    times, total = [], 0
    while total < (seconds if len(times) > 1 else max(seconds, LONG_CALL)):
        start = time.perf_counter()
        contender.call()
        times.append(time.perf_counter() - start)
        total += times[-1]
    contender.best = min(contender.best, *times)


def best_times(calls, rounds=5, turn=0.04):
    """Return the best time of each call, in seconds, over interleaved rounds."""
    contenders = [Contender("", call) for call in calls]
    for contender in contenders * rounds:
        take_turn(contender, turn)
    return [contender.best for contender in contenders]
