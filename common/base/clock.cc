#include "common/base/clock.h"

#include <absl/time/clock.h>

#include <chrono>
#include <thread>

#include "common/base/mutex.h"

namespace wheelfarm {
namespace {

// The kernel's monotonic clock runs on while a process is stopped or frozen. So a thread reads this clock regularly,
// and a longer gap between two readings is not counted.
class SteadyClock {
 public:
  SteadyClock() {
    std::thread([this] {
      for (;; Now()) std::this_thread::sleep_for(kMaxGap / 4);
    }).detach();
  }

  absl::Time Now() {
    const MutexLock lock(mutex_);
    const auto reading = std::chrono::steady_clock::now();
    now_ += absl::FromChrono(std::min(reading - std::exchange(last_reading_, reading), kMaxGap));
    return now_;
  }

 private:
  static constexpr std::chrono::nanoseconds kMaxGap = std::chrono::seconds(1);

  Mutex mutex_;
  std::chrono::steady_clock::time_point last_reading_ ABSL_GUARDED_BY(mutex_) = std::chrono::steady_clock::now();
  absl::Time now_ ABSL_GUARDED_BY(mutex_) = absl::Now();
};

}  // namespace

absl::Time SteadyNow() {
  static auto* const clock = new SteadyClock;  // Its thread runs until the process ends.
  return clock->Now();
}

}  // namespace wheelfarm
