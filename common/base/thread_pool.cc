#include "common/base/thread_pool.h"

#include <utility>

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxThreads = 8;

}  // namespace

bool ThreadPool::Add(absl::FunctionRef<void()> prepare, std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return false;
  prepare();
  queue_.push_back(std::move(work));
  if (threads_.size() < kMaxThreads) threads_.emplace_back(&ThreadPool::Work, this);
  changed_.notify_one();
  return true;
}

void ThreadPool::Close() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  std::vector<std::thread> threads = std::exchange(threads_, {});
  lock.unlock();
  changed_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_closed_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
    lock.lock();
  }
}

}  // namespace wheelfarm
