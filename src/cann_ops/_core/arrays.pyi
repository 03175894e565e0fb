from .contracts import Array, DType

FLOAT32: DType
FLOAT64: DType

def bfloat16() -> DType: ...
def is_float(type: DType) -> bool:
    """Whether this is float16, bfloat16, float32 or float64."""

def holds(type: DType, value: float) -> bool:
    """Whether a real type has this number, or for a float type one near it."""

def computed_type(*types: DType) -> DType:
    """FLOAT32 if that holds every value, or every complex part, of all these; or else FLOAT64."""

def needs_doubles(coordinates: DType, longest_axis: int) -> bool:
    """Whether float32 would lose part of a coordinate, or of an index."""

def native_type(type: DType) -> DType: ...
def meets_any(out: Array, arrays: tuple[Array | None, ...]) -> bool:
    """Whether out's span of memory, or of a mapped file, may meet that of one of the arrays."""

def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays share an element, or might and are too intricate to tell quickly."""

def overlaps_itself(array: Array) -> bool: ...
def check_writable(name: str, array: Array) -> None: ...
def copy_into(destination: Array, source: Array) -> None:
    """Copy between arrays of one shape, with any strides, types and overlap."""

def halves(destination: Array, source: Array) -> list[tuple[Array, Array]]:
    """Both, cut across the destination's slowest axis."""

def is_below(array: Array, limit: float) -> bool:
    """Whether every magnitude in a native array of reals is below the limit. NaN is not."""

def duplicate(array: Array) -> Array:
    """A dense copy. Unlike NumPy's, it uses the threads and can be interrupted."""

def clear(array: Array) -> None: ...
def native(array: Array) -> Array:
    """The kernels read any strides and alignment, but only the machine's byte order."""

def readable(array: Array) -> Array:
    """An array of reals in a type that the kernels compute with."""

def stand_in(out: Array, *inputs: Array | None, usable: bool = True) -> Array:
    """The array that a kernel may write: `out`, unless that is not usable or overlaps an input."""

def deliver(out: Array, written: Array) -> None:
    """Finish what `stand_in` began."""

def bytes_to_line(array: Array) -> int:
    """How far the array's first byte is from the start of the next cache line."""
