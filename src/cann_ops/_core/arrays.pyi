from .contracts import Array, DType

FLOAT32: DType
FLOAT64: DType

def bfloat16() -> DType: ...
def is_float(type: DType) -> bool:
    """Whether this is float16, bfloat16, float32 or float64."""

def can_hold(type: DType, value: float) -> bool:
    """Whether a real type can represent this number: exactly, or for floats without overflow."""

def computed_type(*types: DType) -> DType:
    """FLOAT32 if it holds every value (or complex part) of all these types, otherwise FLOAT64."""

def needs_doubles(coordinates: DType, longest_axis: int) -> bool:
    """Whether float32 would lose part of a coordinate, or of an index."""

def native_type(type: DType) -> DType: ...
def may_alias_any(out: Array, arrays: tuple[Array | None, ...]) -> bool:
    """Whether out's address range, or its range of a mapped file, may intersect an array's."""

def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays share an element. True also if that is too costly to decide."""

def overlaps_itself(array: Array) -> bool: ...
def check_writable(name: str, array: Array) -> None: ...
def copy_into(destination: Array, source: Array) -> None:
    """Copy between arrays of one shape, with any strides, types and overlap."""

def halves(destination: Array, source: Array) -> list[tuple[Array, Array]]:
    """Split both arrays in two along the destination's slowest axis."""

def is_below(array: Array, limit: float) -> bool:
    """Whether every magnitude in a real, native-endian array is below the limit. NaN fails."""

def duplicate(array: Array) -> Array:
    """A contiguous copy. Unlike NumPy's, it uses the threads and can be interrupted."""

def clear(array: Array) -> None: ...
def native(array: Array) -> Array:
    """The array in native byte order, which kernels need. They accept any strides."""

def readable(array: Array) -> Array:
    """A real array in a form that kernels can read: native-endian, and at most 64 bits wide."""

def safe_output(out: Array, *inputs: Array | None, usable: bool = True) -> Array:
    """The array for a kernel to write: `out`, or a temporary if that is unusable or aliased."""

def write_back(out: Array, written: Array) -> None:
    """Copy the result of `safe_output` to out, if it was a temporary."""

def bytes_to_cache_line(array: Array) -> int:
    """The distance from the array's first byte to the next cache-line boundary."""
