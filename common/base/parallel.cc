#include "common/base/parallel.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

namespace wheelfarm {

int UsableCores() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

absl::Status ForEachInParallel(std::size_t count, absl::FunctionRef<absl::Status(std::size_t)> work) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t first_failed = count;
  absl::Status failure;
  const auto take_turns = [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      absl::Status status = work(index);
      if (status.ok()) continue;
      next = count;
      const std::lock_guard lock(mutex);
      if (index < first_failed) std::tie(first_failed, failure) = std::pair(index, std::move(status));
    }
  };
  std::vector<std::thread> helpers;
  while (helpers.size() + 1 < std::min<std::size_t>(count, std::min(UsableCores(), 16)))
    helpers.emplace_back(take_turns);
  take_turns();
  for (std::thread& helper : helpers) helper.join();
  return failure;
}

}  // namespace wheelfarm
