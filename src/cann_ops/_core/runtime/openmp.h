// Every OpenMP call, so that a build without OpenMP compiles and runs.
#pragma once

constexpr int MAX_THREADS = 512;

#ifdef _OPENMP
#include <omp.h>

inline int openmp_version() { return _OPENMP; }
inline int openmp_max_threads() { return omp_get_max_threads(); }
inline bool openmp_release_threads() { return omp_pause_resource_all(omp_pause_soft) == 0; }
#else
inline int openmp_version() { return 0; }
inline int openmp_max_threads() { return 1; }
inline bool openmp_release_threads() { return true; }
#endif
