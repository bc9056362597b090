#include "common/base/parallel.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>
#include <vector>

#include "common/base/mutex.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxThreads = 8;

}  // namespace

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

bool ThreadPool::Add(absl::FunctionRef<void()> prepare, std::function<void()> work) {
  const MutexLock lock(mutex_);
  if (is_closed_) return false;
  prepare();
  queue_.push_back(std::move(work));
  if (threads_.size() < kMaxThreads) threads_.emplace_back(&ThreadPool::Work, this);
  changed_.NotifyOne();
  return true;
}

void ThreadPool::Close() {
  std::vector<std::thread> threads;
  {
    const MutexLock lock(mutex_);
    is_closed_ = true;
    threads.swap(threads_);
  }
  changed_.NotifyAll();
  for (std::thread& thread : threads) thread.join();
}

void ThreadPool::Work() {
  while (true) {
    std::function<void()> work;
    {
      const MutexLock lock(mutex_);
      changed_.Wait(mutex_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_closed_ || !queue_.empty(); });
      if (queue_.empty()) return;
      work = std::move(queue_.front());
      queue_.pop_front();
    }
    work();
  }
}

}  // namespace wheelfarm
