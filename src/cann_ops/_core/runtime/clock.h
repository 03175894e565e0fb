// The clock that a worker reads between tasks. Linux has a coarse one, which is quicker to read.
#pragma once

#include <time.h>

#ifdef CLOCK_MONOTONIC_COARSE
constexpr clockid_t QUICK_CLOCK = CLOCK_MONOTONIC_COARSE;
#else
constexpr clockid_t QUICK_CLOCK = CLOCK_MONOTONIC;
#endif
