"""The memory of aclrtMalloc and aclrtMallocHost, and finding it from an address."""

import sys

import numpy as np
from numpy.typing import NDArray

from . import _constants as c
from ._status import StatusError

Bytes = NDArray[np.uint8]

ALIGNMENT = 64


class Allocation:
    """Freeing it retires the address; the bytes go with their last view."""

    def __init__(self, size: int, is_host: bool) -> None:
        if size > sys.maxsize - ALIGNMENT:
            raise MemoryError(f"cannot allocate {size} bytes")
        memory = np.empty(size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        self.memory = memory[start : start + size]
        self.address: int = self.memory.ctypes.data
        self.is_host, self.freed = is_host, False
        # No two that are at least 2**scale long start in one stretch of that length.
        scale = size.bit_length() - 1
        self.key = scale, self.address >> scale


class Allocations:
    """Each change is one step of a dict, so neither a signal handler nor a thread sees it half."""

    def __init__(self) -> None:
        self._live: dict[tuple[int, int], Allocation] = {}
        self._scales: set[int] = set()

    def add(self, size: int, is_host: bool) -> int:
        allocation = Allocation(size, is_host)
        self._scales.add(allocation.key[0])
        self._live[allocation.key] = allocation
        return allocation.address

    def containing(self, name: str, address: int) -> Allocation:
        for scale in tuple(self._scales):
            for back in range(3):
                found = self._live.get((scale, (address >> scale) - back))
                if found is not None and 0 <= address - found.address < found.memory.size:
                    return found
        raise _invalid(f"{name} must lie inside a live allocation of aclrtMalloc, got {address:#x}")

    def free(self, address: int, is_host: bool) -> None:
        allocation = self.containing("address", address)
        if address != allocation.address:
            raise _invalid(
                f"address must be {allocation.address:#x}, the start of its allocation, "
                f"got {address:#x}"
            )
        if allocation.is_host != is_host:
            raise _invalid(f"address must be freed by aclrtFree{'Host' * allocation.is_host}")
        allocation.freed = True
        if self._live.pop(allocation.key, None) is None:
            raise _invalid(f"address {address:#x} is freed already")

    def free_device_memory(self) -> None:
        for allocation in self._live.copy().values():
            if not allocation.is_host:
                allocation.freed = True
                self._live.pop(allocation.key, None)


def _invalid(message: str) -> StatusError:
    return StatusError(c.ACL_ERROR_RT_PARAM_INVALID, message)
