#pragma once

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace wheelfarm {

// Runs work on a few threads of its own, which it starts as they are needed. Thread-safe.
class ThreadPool {
 public:
  ~ThreadPool() { Close(); }

  // Calls `prepare` at once and `work` later; or, once it is closed, neither, and returns false.
  bool Add(absl::FunctionRef<void()> prepare, std::function<void()> work);
  // Waits for all the work that it took.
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
