"""CPU feature detection. Compiled once, for the baseline architecture."""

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
    """
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()

RUNS_AVX2 = cpu_runs_avx2()
RUNS_AVX512 = RUNS_AVX2 and cpu_runs_avx512()
