// The default number of threads, as a library that threadpoolctl finds.
//
// threadpoolctl takes a loaded library for an OpenMP runtime if its name starts with "libgomp" and
// it has these two functions. So it limits us whichever of the two packages is imported first.

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>

static void* const process = dlopen(nullptr, RTLD_LAZY);  // its global symbols, which ours are not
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
    // Such as PyTorch's, whose count a data loader sets to one in its workers.
    if (void* theirs = dlsym(process, "omp_get_max_threads"))
        return reinterpret_cast<int (*)()>(theirs)();
    return asked > 0 ? asked : usable_cpus();
}

void omp_set_num_threads(int count) { limit = count > 0 ? count : 1; }
}
#pragma GCC visibility pop
