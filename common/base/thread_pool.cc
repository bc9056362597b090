#include "common/base/thread_pool.h"

#include <utility>

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxThreads = 8;

}  // namespace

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
