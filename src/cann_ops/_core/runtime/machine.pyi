THREAD_LIMIT: int
OPENMP_VERSION: int
RUNS_AVX2: bool
RUNS_AVX512: bool

def max_threads() -> int: ...
def ask_for_huge_pages(address: int, size: int) -> None: ...
