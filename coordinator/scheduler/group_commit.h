#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "common/base/mutex.h"

namespace wheelfarm {

// Lets calls that arrive together share one sync of the disk. The first caller to find no round under way commits the
// items of all who are waiting. It is thread-safe.
template <typename Item>
class GroupCommit {
 public:
  // Returns once this caller's `commit`, or another's, has handled the item.
  void Run(Item& item, absl::FunctionRef<void(std::vector<Item*>)> commit) {
    std::vector<Item*> items;
    {
      const MutexLock lock(mutex_);
      waiting_.push_back(&item);
      const int64_t own_round = rounds_begun_ + 1;
      round_ended_.Wait(mutex_, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return rounds_ended_ >= own_round || rounds_ended_ == rounds_begun_;
      });
      if (rounds_ended_ >= own_round) return;
      ++rounds_begun_;
      items = std::exchange(waiting_, {});
    }
    commit(std::move(items));
    const MutexLock lock(mutex_);
    ++rounds_ended_;
    round_ended_.NotifyAll();
  }

 private:
  Mutex mutex_;
  CondVar round_ended_;
  std::vector<Item*> waiting_ ABSL_GUARDED_BY(mutex_);
  int64_t rounds_begun_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t rounds_ended_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace wheelfarm
