#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "common/base/mutex.h"
#include "coordinator/scheduler/listener.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// A ring buffer of the latest changes of jobs, numbered from 1, which each reader reads at its own pace. It is
// thread-safe.
class JobEvents : public SchedulerListener {
 public:
  JobEvents();

  void OnJobChanged(const v1::Job& job) override;

  // Returns an id that tells the numbers of this run of the coordinator from those of an earlier one.
  const std::string& run_id() const { return run_id_; }
  int64_t last_number() const;
  // Returns the next few events after `number`. Returns nothing if some have been dropped, or `number` is yet to come.
  std::optional<std::vector<v1::JobEvent>> After(int64_t number) const;

 private:
  const std::string run_id_;
  mutable Mutex mutex_;
  std::deque<v1::JobEvent> events_ ABSL_GUARDED_BY(mutex_);
  int64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace wheelfarm
