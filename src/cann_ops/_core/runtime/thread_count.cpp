// The default number of threads, packaged as a library that threadpoolctl can find.
//
// threadpoolctl treats a loaded library as an OpenMP runtime if its name starts with "libgomp" and
// it exports these two functions. Its limits therefore apply whichever package is imported first.

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

static void* const process = dlopen(nullptr, RTLD_LAZY);  // global symbols, which exclude ours
static const char* const setting = getenv("OMP_NUM_THREADS");
static const int asked = setting ? atoi(setting) : 0;
static thread_local int limit = 0;

static int usable_cpus() {
#ifdef __linux__
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

#pragma GCC visibility push(default)
extern "C" {

int omp_get_max_threads() {
    if (limit) return limit;
    // Follow a global OpenMP runtime such as PyTorch's, which data loader workers limit to one.
    if (void* theirs = dlsym(process, "omp_get_max_threads"))
        return reinterpret_cast<int (*)()>(theirs)();
    return asked > 0 ? asked : usable_cpus();
}

void omp_set_num_threads(int count) { limit = count > 0 ? count : 1; }
}
#pragma GCC visibility pop
