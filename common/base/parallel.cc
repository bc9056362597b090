#include "common/base/parallel.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "common/base/mutex.h"

namespace wheelfarm {

int UsableCores() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

absl::Status ForEachInParallel(std::size_t count, absl::FunctionRef<absl::Status(std::size_t)> work) {
  std::atomic<std::size_t> next = 0;
  Mutex mutex;
  std::size_t first_failed = count;
  absl::Status failure;
  const auto run_remaining = [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      absl::Status status = work(index);
      if (status.ok()) continue;
      next = count;
      const MutexLock lock(mutex);
      if (index < first_failed) std::tie(first_failed, failure) = std::pair(index, std::move(status));
    }
  };
  std::vector<std::thread> threads;
  while (threads.size() + 1 < std::min<std::size_t>(count, std::min(UsableCores(), 16)))
    threads.emplace_back(run_remaining);
  run_remaining();
  for (std::thread& thread : threads) thread.join();
  return failure;
}

}  // namespace wheelfarm
