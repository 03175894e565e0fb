// The OpenMP entry points that GCC and Clang emit for our one `prange`, implemented on pool.h.
//
// Cython includes this in place of the compiler's <omp.h>, and no OpenMP library is linked. The
// symbols are hidden, so another runtime in the process neither sees nor replaces them.
#pragma once

#include <cstdarg>

#include "runtime/pool.h"

// Cython marks the loop index lastprivate, which would need a barrier. Nothing reads it afterwards.
#define lastprivate(index)

#pragma GCC visibility push(hidden)
extern "C" {

int omp_get_max_threads() noexcept { return 1; }

#ifndef __clang__

int omp_get_thread_num() noexcept { return runtime::this_member().number; }
int omp_get_num_threads() noexcept { return runtime::this_member().team_size; }
void GOMP_barrier() {}

void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned) {
    runtime::run_region(body, data, threads);
}

#else

int __kmpc_global_thread_num(void*) { return 0; }
void __kmpc_barrier(void*, int) {}
void __kmpc_for_static_fini(void*, int) {}
void __kmpc_push_num_threads(void*, int, int size) { runtime::this_member().team_size = size; }

// The body takes two thread numbers, followed by a pointer to each shared variable.
void __kmpc_fork_call(void*, int count, void (*body)(), ...) {
    struct Call {
        void (*body)(int*, int*, void*, void*, void*, void*, void*, void*);
        void* shared[6];
    } call{reinterpret_cast<decltype(Call::body)>(body), {}};
    if (count > 6) __builtin_trap();
    va_list arguments;
    va_start(arguments, body);
    for (int i = 0; i < count; i++) call.shared[i] = va_arg(arguments, void*);
    va_end(arguments);
    const auto run = [](void* data) {
        const auto& [body, s] = *static_cast<Call*>(data);
        int number = runtime::this_member().number;
        body(&number, &number, s[0], s[1], s[2], s[3], s[4], s[5]);
    };
    runtime::run_region(run, &call, runtime::this_member().team_size);
}

// Cython counts iterations in an int or in a long, by its version.
#define STATIC_SCHEDULE(name, Index)                                                            \
    void name(void*, int, int, int* is_last, Index* first, Index* last, Index* stride, Index,   \
              Index) {                                                                          \
        const runtime::Member& member = runtime::this_member();                                 \
        *is_last = *first + member.number == *last;                                             \
        *last = *first += member.number;                                                        \
        *stride = member.team_size;                                                             \
    }
STATIC_SCHEDULE(__kmpc_for_static_init_4, int32_t)
STATIC_SCHEDULE(__kmpc_for_static_init_8, int64_t)

#endif
}
#pragma GCC visibility pop
