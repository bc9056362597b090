// Runs work on several threads.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "common/base/mutex.h"

namespace wheelfarm {

// Returns the number of cores that this process may use.
int UsableCores();

// Calls `work` with each index below `count`, lowest first, on one thread for each core, up to 16. After an error it
// starts no more calls, and returns the error of the lowest index.
absl::Status ForEachInParallel(std::size_t count, absl::FunctionRef<absl::Status(std::size_t)> work);

// Runs tasks on up to eight threads, which it starts as they are needed. It is thread-safe.
class ThreadPool {
 public:
  ~ThreadPool() { Close(); }

  // Calls `prepare` at once and `work` later. If the pool is closed, calls neither and returns false.
  bool Add(absl::FunctionRef<void()> prepare, std::function<void()> work);
  // Refuses further tasks, and waits for those that were added.
  void Close();

 private:
  void Work();

  Mutex mutex_;
  CondVar changed_;
  std::deque<std::function<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace wheelfarm
