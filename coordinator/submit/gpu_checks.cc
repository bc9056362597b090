#include "coordinator/submit/gpu_checks.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/spec/resources.h"
#include "coordinator/db/wheel_records.h"

namespace wheelfarm {

absl::Status GpuChecks::Tick() {
  const absl::Time now = clock_();
  RETURN_IF_ERROR(scheduler_.CancelUnschedulableGpuChecks());
  const std::vector<v1::Worker> workers = scheduler_.reader().AvailableWorkersWithGpus();
  if (workers.empty()) {
    tries_.clear();
    last_seen_.clear();
    return absl::OkStatus();
  }
  std::string seen = absl::StrCat(absl::ToUnixSeconds(now) / 60, " ");
  for (const v1::Worker& worker : workers) absl::StrAppend(&seen, worker.id(), " ");
  ASSIGN_OR_RETURN(const int64_t newest_wheel, NewestWheelNumber(database_));
  absl::StrAppend(&seen, newest_wheel);
  if (std::exchange(last_seen_, seen) == seen) return absl::OkStatus();

  ASSIGN_OR_RETURN(const std::vector<v1::Wheel> wheels, WheelsAwaitingGpu(database_));
  std::map<std::string, LastTry> earlier = std::exchange(tries_, {});
  absl::Status status;
  for (const v1::Wheel& wheel : wheels) {
    tries_[wheel.id()] = std::move(earlier[wheel.id()]);
    status.Update(StartIfDue(wheel, workers, now));
  }
  return status;
}

absl::Status GpuChecks::StartIfDue(const v1::Wheel& wheel, const std::vector<v1::Worker>& workers, absl::Time now) {
  std::set<std::string> matching;
  for (const v1::Worker& worker : workers) {
    if (!MatchingGpus(wheel.spec(), worker.machine()).empty()) matching.insert(worker.id());
  }
  LastTry& last = tries_[wheel.id()];
  const bool is_due = !absl::c_includes(last.workers, matching) || (!matching.empty() && now - last.time >= kPause);
  last.workers = std::move(matching);
  if (!is_due) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::Job built, ReadJob(database_, wheel.job_id()));
  const absl::Status status = scheduler_.StartGpuCheck(built, Caller()).status();
  last.time = status.ok() ? now : absl::InfinitePast();
  return absl::IsFailedPrecondition(status) ? absl::OkStatus() : status;  // The GPU's worker lacks something else.
}

}  // namespace wheelfarm
