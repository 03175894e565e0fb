// The thread pool behind `prange`.
//
// The usual OpenMP runtimes spin at a barrier until every member of a team arrives, so on a shared
// machine each call waits out another program's time slice. Here the caller is member 0, and the
// other members are only offered to idle workers. An offer that no worker has taken when member 0
// returns is withdrawn, and that member never runs. The members of a region must therefore steal
// each other's work, as in team.pyx, and must not wait for each other. A worker's states are:
//
//     ABSENT --> RESERVED --> a region --> BUSY --> IDLE --> QUITTING --> ABSENT
//                   ^            |                  ^  |
//                   |            +--- withdrawn ----+  |
//                   +----------------------------------+
//
// All callers share the workers, which exit before a fork and restart on demand.
#pragma once

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <cstdint>
#include <new>

#include "event.h"

namespace runtime {

constexpr int MAX_THREADS = 512;
constexpr size_t STACK_BYTES = 1 << 20;
constexpr int SIGNAL_CHECK_US = 50'000;  // Getting the GIL from a busy Python thread takes 5 ms.
#ifdef _OPENMP
constexpr bool HAS_OPENMP = true;
#else
constexpr bool HAS_OPENMP = false;
#endif

// The GOMP_parallel of another runtime.
using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

// The settings that a caller passes to `enter`.
struct Options {
    int max_workers;  // in the pool
    Parallel host;  // the runtime whose team to borrow, or null
    void (*check_signals)(void*);  // called periodically while the caller waits for other members
    void* context;         // its argument
};

// The per-thread state that the OpenMP entry points need.
struct Member {
    int number, team_size;
    const Options* options;  // until a region is entered
};

struct Region {
    void (*body)(void*);
    void* data;
    int size;
    const Options* options;
    std::atomic<int> unfinished{0};  // members other than the caller, offered or running
};

enum : uintptr_t { ABSENT, RESERVED, BUSY, IDLE, QUITTING };

struct alignas(64) Slot {
    std::atomic<uintptr_t> state{ABSENT};  // or the address of the region on offer
    int member = 0;
    pthread_t thread{};
    Event offered;

    bool change(uintptr_t from, uintptr_t to) {
        return state == from && state.compare_exchange_strong(from, to);
    }
};

struct Pool {
    Slot slots[MAX_THREADS - 1];
    Event finished;  // not a member of Region, which is destroyed as soon as it is finished
    std::atomic<Clock::time_point> backoff_until{};
    std::atomic<int> probation{0};  // borrowed calls during which another late one starts a backoff
};

// Never destroyed: workers may still be waiting while the process exits.
inline Pool* const pool = new Pool;

// A key is used because glibc allocates thread_local storage lazily, and aborts if that fails.
inline pthread_key_t member_key;

inline Member& this_member() { return *static_cast<Member*>(pthread_getspecific(member_key)); }

// Returns false, without calling the function, if the member could not be recorded.
inline bool run_as(Member member, void (*function)(void*), void* data) {
    void* outer = pthread_getspecific(member_key);  // A signal handler may make a call of its own.
    if (pthread_setspecific(member_key, &member) != 0) return false;
    function(data);
    pthread_setspecific(member_key, outer);
    return true;
}

inline void run_member(const Region& region, int number) {
    run_as({number, region.size, nullptr}, region.body, region.data);
}

inline void finish_member(Region& region) {
    if (--region.unfinished == 0) pool->finished.notify();
}

inline void wait_for_members(const Region& region) {
    while (!pool->finished.wait_for(SIGNAL_CHECK_US * 1us, [&] { return region.unfinished == 0; }))
        region.options->check_signals(region.options->context);
}

inline void* take_offers(void* argument) {
    Slot& slot = *static_cast<Slot*>(argument);
    while (true) {
        slot.offered.wait_for(24h, [&] { return slot.state >= QUITTING; });
        const uintptr_t state = slot.state;
        if (state == QUITTING) return nullptr;
        if (state < QUITTING || !slot.change(state, BUSY)) continue;
        Region& region = *reinterpret_cast<Region*>(state);
        run_member(region, slot.member);
        slot.state = IDLE;
        finish_member(region);
    }
}

// A worker blocks the program's signals, and receives only those of its own faults.
struct BlockedSignals {
#ifndef _WIN32  // There a signal has a thread of its own.
    sigset_t before;
    BlockedSignals() {
        sigset_t blocked;
        sigfillset(&blocked);
        for (int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&blocked, fault);
        pthread_sigmask(SIG_SETMASK, &blocked, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
#endif
};

inline bool start_worker(Slot& slot) {
    [[maybe_unused]] const BlockedSignals inherited_by_the_worker{};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const bool started = pthread_create(&slot.thread, &attributes, take_offers, &slot) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

inline void run_on_pool(Region& region) {
    const auto offer = reinterpret_cast<uintptr_t>(&region);
    Slot* const end = pool->slots + std::min(region.options->max_workers, MAX_THREADS - 1);
    Slot* slot = pool->slots;
    for (int member = 1; member < region.size && slot < end; slot++) {
        if (slot->change(ABSENT, RESERVED)) {
            if (!start_worker(*slot)) {
                slot->state = ABSENT;
                break;
            }
        } else if (!slot->change(IDLE, RESERVED)) {
            continue;
        }
        region.unfinished++;
        slot->member = member++;
        slot->state = offer;
        slot->offered.notify();
    }
    run_member(region, 0);
    while (slot > pool->slots)
        if ((--slot)->change(offer, IDLE)) region.unfinished--;
    wait_for_members(region);
}

// PyTorch's workers spin between its operators, so ours would compete with them for cores.
// Borrowing them is faster, unless the machine is shared and their barriers delay the caller. After
// two late calls close together, we back off for long enough to make the delay a small share.
constexpr auto LATE = 1ms;
constexpr int PROBATION_CALLS = 4;
constexpr int BACKOFF_FACTOR = 100;
constexpr Clock::duration MAX_BACKOFF = 2s;

struct HostCall {
    Region& region;
    pthread_t caller = pthread_self();
    std::atomic<int> joined{0};
    Clock::duration worked{};  // the caller's own work, plus its wait for members that had started
};

inline void run_borrowed(void* argument) {
    HostCall& call = *static_cast<HostCall*>(argument);
    if (pthread_equal(pthread_self(), call.caller)) {
        const auto start = Clock::now();
        run_member(call.region, 0);
        wait_for_members(call.region);
        call.worked = Clock::now() - start;
    } else {
        call.region.unfinished++;
        run_member(call.region, ++call.joined);
        finish_member(call.region);
    }
}

inline bool avoids_host() { return Clock::now() < pool->backoff_until.load(); }

inline void run_region(void (*body)(void*), void* data, int size) {
    Region region{body, data, size, this_member().options};
    const Parallel host = region.options->host;
    if (!host || avoids_host()) return run_on_pool(region);
    const auto start = Clock::now();
    HostCall call{region};
    host(run_borrowed, &call, size, 0);
    const auto end = Clock::now();
    const auto delay = end - start - call.worked;
    if (delay <= LATE) pool->probation = std::max(pool->probation - 1, 0);
    else if (pool->probation.exchange(PROBATION_CALLS) > 0)
        pool->backoff_until = end + std::min(BACKOFF_FACTOR * delay, MAX_BACKOFF);
}

// Call a function that contains one `prange`. Returns false, without calling it, if out of memory.
inline bool enter(const Options* options, void (*function)(void*), void* data) {
    return run_as({0, 1, options}, function, data);
}

// Runs before a fork, so that a program with no threads of its own forks single-threaded.
inline void end_idle_workers() {
    for (Slot& slot : pool->slots) {
        if (!slot.change(IDLE, QUITTING)) continue;
        slot.offered.notify();
        pthread_join(slot.thread, nullptr);
        slot.state = ABSENT;
    }
}

// Runs in the child, where the parent's busy workers do not exist but may have left locks held.
inline void reset_pool() { new (pool) Pool; }

// Returns an error number, or 0.
inline int start_runtime([[maybe_unused]] void (*in_forked_child)()) {
    int error = pthread_key_create(&member_key, nullptr);
#ifndef _WIN32
    if (!error) error = pthread_atfork(end_idle_workers, nullptr, reset_pool);
    if (!error) error = pthread_atfork(nullptr, nullptr, in_forked_child);
#endif
    return error;
}

}  // namespace runtime
