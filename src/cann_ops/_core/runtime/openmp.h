// Every OpenMP call, so that a build without OpenMP compiles and runs.
#pragma once

#include <cstdint>

constexpr int MAX_THREADS = 512;

inline int64_t take_ticket(int64_t* counter) {
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>

inline int openmp_version() { return _OPENMP; }
inline int openmp_max_threads() { return omp_get_max_threads(); }
inline void openmp_release_threads() { omp_pause_resource_all(omp_pause_soft); }
inline const char* openmp_library() {
    Dl_info found;
    return dladdr(reinterpret_cast<void*>(&omp_get_max_threads), &found) ? found.dli_fname : "";
}
#else
inline int openmp_version() { return 0; }
inline int openmp_max_threads() { return 1; }
inline void openmp_release_threads() {}
inline const char* openmp_library() { return ""; }
#endif
