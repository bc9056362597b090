#pragma once

#include <absl/time/time.h>

#include <map>

#include "common/base/mutex.h"
#include "coordinator/scheduler/listener.h"

namespace wheelfarm {

// Wakes the threads that follow a job whenever the job or its log may have changed. It is thread-safe.
class JobWatchers : public SchedulerListener {
 public:
  // Watches one job until it is destroyed. Make it before reading the job, so that no change is missed.
  class Watch {
   public:
    Watch(JobWatchers& watchers, int64_t job_id);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    // Waits up to `timeout` for a change since the last call, and returns whether there was one.
    bool Wait(absl::Duration timeout);

   private:
    friend class JobWatchers;
    JobWatchers& watchers_;
    std::multimap<int64_t, Watch*>::iterator entry_;
    CondVar changed_;
    bool has_changed_ ABSL_GUARDED_BY(watchers_.mutex_) = false;
  };

  void OnJobChanged(const v1::Job& job) override;
  void OnAttemptReported(const v1::Job& job) override { OnJobChanged(job); }

 private:
  Mutex mutex_;
  std::multimap<int64_t, Watch*> watches_by_job_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace wheelfarm
