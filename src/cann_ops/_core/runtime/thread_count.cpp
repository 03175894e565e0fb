// A limit on each thread's calls, packaged as a library that threadpoolctl can find.
//
// threadpoolctl treats a loaded library as an OpenMP runtime if its name starts with "libgomp" and
// it exports the two omp_ functions. Its limits therefore apply whichever package is imported first.
// Nothing here calls a real runtime: to start a second copy of LLVM's or Intel's aborts the process.

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

static thread_local int limit = 0;
static int (*default_count)();

extern "C" {

EXPORT int omp_get_max_threads() { return limit ? limit : default_count ? default_count() : 1; }
EXPORT void omp_set_num_threads(int count) { limit = count > 0 ? count : 1; }

EXPORT int cann_ops_get_limit() { return limit; }
EXPORT void cann_ops_set_default(int (*count)()) { default_count = count; }
}
