"""Arrays that overlap although their addresses differ, since they are two maps of one file."""

import os
import sys
from bisect import bisect
from collections.abc import Hashable, Iterator
from functools import cached_property
from mmap import PAGESIZE, mmap
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from .contracts import Array
from .runtime.status import read_status

# An output and then other arrays, each with the object whose memory it borrows.
Suspects: TypeAlias = list[tuple[Array, object]]

_COPY_BELOW = 1 << 16  # bytes; a copy then costs less than finding out whether it is needed
# Bits of a page's entry in /proc/self/pagemap.
_PRESENT, _FILE_OR_SHARED = 1 << 63, 1 << 61


class Anonymous:
    """A lender of memory whose maker vouches that no result is another map of it."""

    __slots__ = ()


class _Mapping(NamedTuple):
    addresses: range
    file: Hashable  # None for memory that is no file's
    origin: int  # the address that the file's first byte has, or would have


_known: WeakKeyDictionary[mmap, _Mapping] = WeakKeyDictionary()


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def is_anonymous(array: Array) -> bool:
    """Whether its memory is surely no file's. This takes a hundredth of the time of the table."""
    if not array.size:
        return True
    array[(0,) * array.ndim]  # Only a page that is present has its kind listed.
    try:
        pages = os.open("/proc/self/pagemap", os.O_RDONLY)
        try:
            entry = os.pread(pages, 8, _address(array) // PAGESIZE * 8)
        finally:
            os.close(pages)
    except OSError:
        return False
    return int.from_bytes(entry, sys.byteorder) & (_PRESENT | _FILE_OR_SHARED) == _PRESENT


class _Table:
    """The process's mappings. They are read at most once, and only for a map that is new to us."""

    @cached_property
    def _lines(self) -> list[str]:
        return read_status("/proc/self/maps").split("\n")[:-1]

    def find(self, array: Array, lender: object) -> _Mapping | None:
        address = _address(array)
        mapping = _known.get(lender) if isinstance(lender, mmap) else None
        if mapping is None or address not in mapping.addresses:  # Resizing may move a map.
            mapping = self._listed(address) if self._lines else _named(array)
            if mapping is not None and isinstance(lender, mmap):
                _known[lender] = mapping
        return mapping

    def _listed(self, address: int) -> _Mapping | None:
        index = bisect(self._lines, address, key=lambda line: int(line.partition("-")[0], 16))
        span, _, offset, device, inode = self._lines[index - 1].split()[:5]
        start, stop = (int(bound, 16) for bound in span.split("-"))
        if not start <= address < stop:
            return None
        file = (device, inode) if int(inode) else None
        return _Mapping(range(start, stop), file, start - int(offset, 16))


def _named(array: Any) -> _Mapping | None:
    """Where the system lists no mappings, only a numpy.memmap knows its file."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    if not isinstance(array, np.memmap) or array.filename is None:
        return None
    try:
        status = os.stat(array.filename)
    except OSError:
        return None
    start = _address(array)
    file = status.st_dev, status.st_ino
    return _Mapping(range(start, start + array.nbytes), file, start - array.offset)


def _moved(array: Array, distance: int) -> Array:
    """The array's elements at other addresses, which must never be read."""
    interface = array.__array_interface__ | {"data": ((_address(array) + distance) % 2**64, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _verdicts(suspects: Suspects, max_work: Any) -> Iterator[bool | None]:
    """Whether each array shares bytes of a file with the first; None if that cannot be told."""
    (out, lender), *others = suspects
    if not out.size:
        return
    table = _Table()
    ours = table.find(out, lender)
    for array, lender in others:
        if not array.size:
            continue
        theirs = table.find(array, lender)
        if ours is None or theirs is None:
            yield None
        elif ours.file is not None and ours.file == theirs.file:
            yield np.may_share_memory(out, _moved(array, ours.origin - theirs.origin), max_work)


def share_file_bytes(suspects: Suspects, max_work: int) -> bool:
    """Whether the first array is known to overlap another. `max_work` is NumPy's."""
    return any(_verdicts(suspects, max_work))


def may_share_file_bytes(suspects: Suspects) -> bool:
    """Whether to write the first array by way of a copy."""
    if suspects[0][0].nbytes < _COPY_BELOW:
        return True
    return any(verdict is not False for verdict in _verdicts(suspects, None))
