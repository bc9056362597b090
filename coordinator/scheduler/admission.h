// What becomes of a submission: it is answered by a wheel, joins a job, makes a new one, or is refused.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/resolver/job_template.h"
#include "coordinator/db/audit_records.h"
#include "coordinator/db/labels.h"
#include "coordinator/scheduler/scheduler_view.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

inline constexpr std::size_t kMaxActiveJobs = 50'000;

// A wheel that an earlier job made and did not prove.
struct UnverifiedWheel {
  v1::KeptWheel wheel;
  WheelName name;
};

struct Submission {
  JobTemplate job_template;
  bool force = false;
  std::optional<UnverifiedWheel> unverified_wheel;
};

using StoreWithJobs = std::function<absl::Status(Sqlite&, const std::vector<int64_t>& job_ids)>;

// What one call asks for. No two of its submissions may be for the same work.
struct SubmitCall {
  Caller caller;
  v1::Asker::Priority priority = v1::Asker::PRIORITY_UNSPECIFIED;
  std::vector<Submission> submissions;
  // If it is set, it is given each submission's job, within the transaction that stores them.
  StoreWithJobs store_with_jobs;
};

// What the database has for a submission.
struct Precedent {
  // The job whose wheel answers it, if there is one.
  std::optional<v1::Job> built;
  // Otherwise that of its wheel.
  WheelName name;
};

// One for each of its submissions.
absl::StatusOr<std::vector<Precedent>> FindPrecedents(Database& database, const SubmitCall& call);

v1::Job NewJob(const JobTemplate& job_template, const WheelName& name, absl::Time now);

// FAILED_PRECONDITION if workers are connected, and none that the farm knows can get the job's toolchain.
absl::Status CheckToolchainObtainable(const v1::Job& job, const SchedulerView& view);

// Returns whether that changed the job.
bool AddAsker(const std::string& user, v1::Asker::Priority priority, v1::Job& job);

// The petitions that go into one commit.
class AdmissionController {
 public:
  struct Verdict {
    v1::SubmitResponse::Outcome outcome;
    // The job that has ended and answers it, if one does.
    v1::Job built;
    // Of that, or of the job that it joins. For a new job it is 0, and `record` is that job's place in the records.
    int64_t job_id = 0;
    std::size_t record = 0;
  };

  // Until `all_workers_are_known`, nothing is refused for want of one.
  AdmissionController(const SchedulerView& view, bool all_workers_are_known)
      : view_(view), all_workers_are_known_(all_workers_are_known) {}

  // Whether it is for a spec that an earlier one was, and so has to wait for the next commit.
  bool Overlaps(const SubmitCall& call) const;

  // A verdict on each of its submissions. FAILED_PRECONDITION, with nothing added to the changes, if a quota is used
  // up, or if workers are connected and a toolchain cannot come.
  absl::StatusOr<std::vector<Verdict>> Consider(const SubmitCall& call, const std::vector<Precedent>& precedents);

  // Each deed goes with the record in its place.
  std::vector<JobRecord> TakeRecords() { return std::move(records_); }
  const std::vector<AuditEvent>& audit_events() const { return audit_events_; }

 private:
  struct Added {
    int jobs = 0;
    int high = 0;
  };
  struct Draft {
    std::vector<JobRecord> records;
    Added added;
    std::size_t new_jobs = 0;
  };

  absl::StatusOr<Verdict> Judge(const Submission& submission, const Precedent& precedent, const SubmitCall& call,
                                Draft& draft) const;
  absl::Status CheckQuotas(const std::string& user, const Draft& draft) const;

  const SchedulerView& view_;
  const bool all_workers_are_known_;
  std::vector<JobRecord> records_;
  std::vector<AuditEvent> audit_events_;
  std::set<std::string> spec_ids_;
  std::map<std::string, Added> added_;
  std::size_t new_jobs_ = 0;
};

}  // namespace wheelfarm
