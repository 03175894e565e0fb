// An event that a thread can wait for without starving other programs of a core.
#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace runtime {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Waking a thread takes about as long as a small call, so a waiter first polls for this long. It
// yields between polls, which gives its core to any thread that has work.
constexpr auto POLL_FOR = 200us;

class Event {
  public:
    // Returns whether `ready` became true before the timeout. `ready` must read only atomics.
    template <class Ready>
    bool wait_for(Clock::duration timeout, Ready ready) {
        if (ready()) return true;
        for (const auto stop = Clock::now() + POLL_FOR; Clock::now() < stop;) {
            sched_yield();
            if (ready()) return true;
        }
        std::unique_lock lock(mutex);
        sleepers++;
        const bool in_time = condition.wait_for(lock, timeout, ready);
        sleepers--;
        return in_time;
    }

    // Call after making `ready` true. Either the waiter sees the change, or this sees the waiter.
    void notify() {
        if (sleepers == 0) return;
        { std::lock_guard until_it_sleeps(mutex); }
        condition.notify_all();
    }

  private:
    std::atomic<int> sleepers{0};
    std::mutex mutex;
    std::condition_variable condition;
};

}  // namespace runtime
