"""CPU feature detection, and huge pages. Compiled once, for the baseline architecture."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    static bool cpu_runs_avx2() {
        unsigned a, b, c, d;
        // The builtin also checks that the operating system saves the wide registers.
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
            && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    }
    static bool cpu_runs_avx512() {
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")
            && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    }
    #else
    static bool cpu_runs_avx2() { return false; }
    static bool cpu_runs_avx512() { return false; }
    #endif
    #include <sys/mman.h>
    #include <unistd.h>
    static void advise_huge(size_t start, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t skipped = -start % getpagesize();
        if (size > skipped) madvise((void*)(start + skipped), size - skipped, MADV_HUGEPAGE);
    #endif
    }
    """
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()
    void advise_huge(size_t start, size_t size)

RUNS_AVX2 = cpu_runs_avx2()
RUNS_AVX512 = RUNS_AVX2 and cpu_runs_avx512()


def ask_for_huge_pages(size_t address, size_t size):
    """Advise huge pages for untouched memory, whose page faults would cost more than filling it."""
    advise_huge(address, size)
