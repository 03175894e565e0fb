RUNS_AVX2: bool
RUNS_AVX512: bool

def ask_for_huge_pages(address: int, size: int) -> None: ...
