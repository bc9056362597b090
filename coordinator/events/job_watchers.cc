#include "coordinator/events/job_watchers.h"

#include <utility>

namespace wheelfarm {

JobWatchers::Watch::Watch(JobWatchers& watchers, int64_t job_id) : watchers_(watchers) {
  const MutexLock lock(watchers_.mutex_);
  entry_ = watchers_.watches_by_job_.emplace(job_id, this);
}

JobWatchers::Watch::~Watch() {
  const MutexLock lock(watchers_.mutex_);
  watchers_.watches_by_job_.erase(entry_);
}

bool JobWatchers::Watch::Wait(absl::Duration timeout) {
  const MutexLock lock(watchers_.mutex_);
  changed_.Wait(
      watchers_.mutex_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(watchers_.mutex_) { return has_changed_; }, timeout);
  return std::exchange(has_changed_, false);
}

void JobWatchers::OnJobChanged(const v1::Job& job) {
  const MutexLock lock(mutex_);
  for (auto [entry, end] = watches_by_job_.equal_range(job.id()); entry != end; ++entry) {
    Watch& watch = *entry->second;
    watch.watchers_.mutex_.AssertHeld();
    watch.has_changed_ = true;
    watch.changed_.NotifyOne();
  }
}

}  // namespace wheelfarm
