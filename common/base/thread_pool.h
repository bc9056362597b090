#pragma once

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace wheelfarm {

// Runs tasks on up to eight threads, which it starts as they are needed. Thread-safe.
class ThreadPool {
 public:
  ~ThreadPool() { Close(); }

  // Calls `prepare` at once and `work` later. If the pool is closed, calls neither and returns false.
  bool Add(absl::FunctionRef<void()> prepare, std::function<void()> work);
  // Refuses further tasks, and waits for those that were added.
  void Close();

 private:
  void Work();

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> threads_;
  bool is_closed_ = false;
};

}  // namespace wheelfarm
