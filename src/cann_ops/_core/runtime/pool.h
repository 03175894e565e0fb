// The threads under `prange`.
//
// The usual OpenMP runtimes spin at a barrier until every member of a team has come, so on a shared
// machine each call waits out the time slice of another program. Here the caller is member 0, and
// the other members are only offered to idle workers. An offer that no worker has taken when member
// 0 returns is withdrawn, and that member never runs. So the members of a region must take over
// each other's work, as those of team.pyx do, and may not wait for each other.
//
//     ABSENT --> RESERVED --> a region --> BUSY --> IDLE --> QUITTING --> ABSENT
//                   ^            |                  ^  |
//                   |            +--- withdrawn ----+  |
//                   +----------------------------------+
//
// All callers share the workers. These end before a fork, and start again on demand.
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
constexpr int WATCH_MICROSECONDS = 50'000;  // Getting the GIL from a busy Python thread takes 5 ms.
#ifdef _OPENMP
constexpr bool HAS_OPENMP = true;
#else
constexpr bool HAS_OPENMP = false;
#endif

// The GOMP_parallel of another runtime.
using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

// What a caller settles before it enters a region.
struct Options {
    int most_workers;      // of the pool
    Parallel host;         // whose team to borrow, or null
    void (*watch)(void*);  // called now and then while the caller waits for other members
    void* context;         // its argument
};

// What the compiler's calls need to know of their thread.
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
    Event finished;  // not the region's own, since a region is gone as soon as it is finished
    std::atomic<Clock::time_point> shuns_host_until{};
    std::atomic<int> loans_to_forgive{0};  // after a late one, before lateness is taken for chance
};

// Never destroyed: workers may still be waiting while the process exits.
inline Pool* const pool = new Pool;

// Not thread_local, which glibc allocates on first use, ending the process if it cannot.
inline pthread_key_t member_key;

inline Member& this_member() { return *static_cast<Member*>(pthread_getspecific(member_key)); }

// Whether the function could be run.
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
    while (!pool->finished.wait_for(WATCH_MICROSECONDS * 1us, [&] { return region.unfinished == 0; }))
        region.options->watch(region.options->context);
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

// A worker takes no signal that is meant for the program, only those of its own faults.
inline bool start_worker(Slot& slot) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&blocked, fault);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const bool started = pthread_create(&slot.thread, &attributes, take_offers, &slot) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    return started;
}

inline void run_on_pool(Region& region) {
    const auto offer = reinterpret_cast<uintptr_t>(&region);
    Slot* const end = pool->slots + std::min(region.options->most_workers, MAX_THREADS - 1);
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

// PyTorch's workers spin between its operators, so ours would have to fight them for their cores.
// Borrowing them is faster, until the machine is shared: then its barriers keep the caller waiting,
// and the team is shunned for long enough to make that loss a small share of the time.
constexpr auto LATE = 1ms;
constexpr int LOANS_TO_FORGIVE = 4;
constexpr int SHUNNED_PER_DELAY = 100;
constexpr Clock::duration LONGEST_SHUNNED = 2s;

struct Loan {
    Region& region;
    pthread_t caller = pthread_self();
    std::atomic<int> joined{0};
    Clock::duration worked{};  // by the caller, with its wait for the members that had started
};

inline void run_borrowed(void* argument) {
    Loan& loan = *static_cast<Loan*>(argument);
    if (pthread_equal(pthread_self(), loan.caller)) {
        const auto start = Clock::now();
        run_member(loan.region, 0);
        wait_for_members(loan.region);
        loan.worked = Clock::now() - start;
    } else {
        loan.region.unfinished++;
        run_member(loan.region, ++loan.joined);
        finish_member(loan.region);
    }
}

inline bool shuns_host() { return Clock::now() < pool->shuns_host_until.load(); }

inline void run_region(void (*body)(void*), void* data, int size) {
    Region region{body, data, size, this_member().options};
    const Parallel host = region.options->host;
    if (!host || shuns_host()) return run_on_pool(region);
    const auto start = Clock::now();
    Loan loan{region};
    host(run_borrowed, &loan, size, 0);
    const auto end = Clock::now();
    const auto delay = end - start - loan.worked;
    if (delay <= LATE) pool->loans_to_forgive = std::max(pool->loans_to_forgive - 1, 0);
    else if (pool->loans_to_forgive.exchange(LOANS_TO_FORGIVE) > 0)
        pool->shuns_host_until = end + std::min(SHUNNED_PER_DELAY * delay, LONGEST_SHUNNED);
}

// Call a function that has one `prange`. Returns false, having called nothing, for lack of memory.
inline bool enter(const Options* options, void (*function)(void*), void* data) {
    return run_as({0, 1, options}, function, data);
}

// So that a program that started no thread of its own has none when it forks.
inline void end_idle_workers() {
    for (Slot& slot : pool->slots) {
        if (!slot.change(IDLE, QUITTING)) continue;
        slot.offered.notify();
        pthread_join(slot.thread, nullptr);
        slot.state = ABSENT;
    }
}

// The parent's busy workers do not exist in the child, and any lock of theirs may be held.
inline void reset_pool() { new (pool) Pool; }

// Returns an error number, or 0.
inline int start_runtime() {
    const int error = pthread_key_create(&member_key, nullptr);
    return error ? error : pthread_atfork(end_idle_workers, nullptr, reset_pool);
}

}  // namespace runtime
