#pragma once

#include <absl/functional/function_ref.h>

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace wheelfarm {

// Lets calls that arrive together share one sync of the disk. The first to find no work under way does that of all who
// are waiting. Thread-safe.
template <typename Item>
class GroupCommit {
 public:
  // Returns once this caller's `work`, or another's, has had the item.
  void Run(Item& item, absl::FunctionRef<void(std::vector<Item*>)> work) {
    std::unique_lock lock(mutex_);
    waiting_.push_back(&item);
    const int64_t own_round = rounds_begun_ + 1;
    round_ended_.wait(lock, [&] { return rounds_ended_ >= own_round || rounds_ended_ == rounds_begun_; });
    if (rounds_ended_ >= own_round) return;
    ++rounds_begun_;
    std::vector<Item*> items = std::exchange(waiting_, {});
    lock.unlock();
    work(std::move(items));
    lock.lock();
    ++rounds_ended_;
    round_ended_.notify_all();
  }

 private:
  std::mutex mutex_;  // Guards all below.
  std::condition_variable round_ended_;
  std::vector<Item*> waiting_;
  int64_t rounds_begun_ = 0;
  int64_t rounds_ended_ = 0;
};

}  // namespace wheelfarm
