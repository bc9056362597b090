#pragma once

#include <string>

#include "coordinator/db/job_records.h"

namespace wheelfarm {

// Hears what the scheduler does. Its methods run under the scheduler's lock, so they must be quick and must not call
// the scheduler.
class SchedulerListener {
 public:
  virtual ~SchedulerListener() = default;

  // The job is new, has changed, has made a step of progress, or its worker has disconnected.
  virtual void OnJobChanged(const v1::Job& /*job*/) {}
  // The job's running attempt has reported, so its log may have grown.
  virtual void OnAttemptReported(const v1::Job& /*job*/) {}
  // The worker has gained or lost an attempt.
  virtual void OnAssignmentsChanged(const std::string& /*worker_id*/) {}
  // The job's running attempt has opened the cache. This is repeated, also when the scheduler starts.
  virtual void OnCacheOpened(const v1::Job& /*job*/, const Lease& /*lease*/) {}
  // The lease has ended, or its worker's token was revoked. This may be repeated.
  virtual void OnLeaseEnded(const Lease& /*lease*/) {}
};

}  // namespace wheelfarm
