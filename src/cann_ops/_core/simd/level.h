// Selects the header of primitives for the CPU level being compiled.
#pragma once

#if defined(__AVX512F__) && CANN_OPS_VECTOR_BYTES == 64
#include "avx512.h"
#elif defined(__AVX2__) && CANN_OPS_VECTOR_BYTES == 32
#include "avx2.h"
#elif defined(__x86_64__) && CANN_OPS_VECTOR_BYTES == 16
#include "sse2.h"
#elif defined(__aarch64__) && CANN_OPS_VECTOR_BYTES == 16
#include "neon.h"
#else
#include "portable.h"
#endif
