"""Detecting arrays at different addresses that overlap because they map the same file."""

import os
from bisect import bisect
from collections.abc import Hashable, Iterator
from functools import cached_property
from mmap import mmap
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from .contracts import Array
from .runtime.platform import is_anonymous_page, list_mappings

# An output followed by other arrays, each with the object that owns its memory.
Candidates: TypeAlias = list[tuple[Array, object]]

_COPY_BELOW = 1 << 16  # bytes; a copy then costs less than finding out whether it is needed


class Anonymous:
    """A base class for owners of memory that promise that no output is another mapping of it."""

    __slots__ = ()


class _Mapping(NamedTuple):
    addresses: range
    file: Hashable  # None for anonymous memory
    origin: int  # the address that the file's first byte has, or would have


_known: WeakKeyDictionary[mmap, _Mapping] = WeakKeyDictionary()


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def is_anonymous(array: Array) -> bool:
    """Whether the memory is certainly anonymous. This is 100 times faster than reading the maps."""
    if not array.size:
        return True
    array[(0,) * array.ndim]  # Touch the page, since only a present one can be described.
    return is_anonymous_page(_address(array))


class _Table:
    """The process's mappings. They are read at most once, and only to look up a new one."""

    @cached_property
    def _lines(self) -> list[str]:
        return list_mappings()

    def find(self, array: Array, owner: object) -> _Mapping | None:
        address = _address(array)
        mapping = _known.get(owner) if isinstance(owner, mmap) else None
        if mapping is None or address not in mapping.addresses:  # Resizing may move it.
            mapping = self._listed(address) if self._lines else _named(array)
            if mapping is not None and isinstance(owner, mmap):
                _known[owner] = mapping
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
    """Without a list of mappings, only a numpy.memmap reveals its file."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    if not isinstance(array, np.memmap) or array.filename is None:
        return None
    try:
        status = os.stat(array.filename)
        if not status.st_ino:  # Windows may number a busy file only through a handle.
            with open(array.filename, "rb") as opened:
                status = os.fstat(opened.fileno())
    except OSError:
        return None
    if not status.st_ino:  # Some file systems number none.
        return None
    start = _address(array)
    file = status.st_dev, status.st_ino
    return _Mapping(range(start, start + array.nbytes), file, start - array.offset)


def _moved(array: Array, distance: int) -> Array:
    """A view shifted by `distance` bytes, for overlap tests only. It must never be read."""
    interface = array.__array_interface__ | {"data": ((_address(array) + distance) % 2**64, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _overlaps(candidates: Candidates, max_work: Any) -> Iterator[bool | None]:
    """For each other array, whether it shares file bytes with the first, or None if unknown."""
    (out, owner), *others = candidates
    if not out.size:
        return
    table = _Table()
    ours = table.find(out, owner)
    for array, owner in others:
        if not array.size:
            continue
        theirs = table.find(array, owner)
        if ours is None or theirs is None:
            yield None
        elif ours.file is not None and ours.file == theirs.file:
            yield np.may_share_memory(out, _moved(array, ours.origin - theirs.origin), max_work)


def share_file_bytes(candidates: Candidates, max_work: int) -> bool:
    """Whether the first array is known to overlap another. `max_work` is NumPy's."""
    return any(_overlaps(candidates, max_work))


def may_share_file_bytes(candidates: Candidates) -> bool:
    """Whether the first array may overlap another, and so should be written through a temporary."""
    if candidates[0][0].nbytes < _COPY_BELOW:
        return True
    return any(overlaps is not False for overlaps in _overlaps(candidates, None))
