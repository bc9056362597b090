// Decides what becomes of a submission: a stored wheel answers it, it joins a job, it makes a new job, or it is
// refused.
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
#include "coordinator/scheduler/policy/scheduler_view.h"
#include "wheelfarm/v1/farm.pb.h"

namespace wheelfarm {

inline constexpr std::size_t kMaxActiveJobs = 50'000;

// A wheel that an earlier job built and did not verify.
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

// What one call submits. No two of its submissions may be for the same work.
struct SubmitCall {
  Caller caller;
  v1::Asker::Priority priority = v1::Asker::PRIORITY_UNSPECIFIED;
  std::vector<Submission> submissions;
  // If it is set, it runs inside the transaction that stores the jobs, and is given each submission's job id.
  StoreWithJobs store_with_jobs;
};

// What the database has for a submission.
struct StoreLookup {
  // The job whose wheel answers it, if there is one.
  std::optional<v1::Job> built;
  // Otherwise, the name that a new wheel would get.
  WheelName name;
};

// Returns one result for each of the call's submissions.
absl::StatusOr<std::vector<StoreLookup>> LookUpInStore(Database& database, const SubmitCall& call);

v1::Job NewJob(const JobTemplate& job_template, const WheelName& name, absl::Time now);

// Returns FAILED_PRECONDITION if workers are connected, and no known worker can get the job's toolchain.
absl::Status CheckToolchainObtainable(const v1::Job& job, const SchedulerView& view);

// Adds the user to the job's askers, or updates the user's priority. Returns whether that changed the job.
bool AddAsker(const std::string& user, v1::Asker::Priority priority, v1::Job& job);

// Collects the calls that go into one commit, and enforces quotas across them.
class AdmissionController {
 public:
  struct Decision {
    v1::SubmitResponse::Outcome outcome;
    // The ended job that answers the submission, if one does.
    v1::Job built;
    // The id of that job, or of the job that is joined. For a new job it is 0, and `record` is its index in the
    // records.
    int64_t job_id = 0;
    std::size_t record = 0;
  };

  // Unless `all_workers_are_known`, nothing is refused for lack of a worker.
  AdmissionController(const SchedulerView& view, bool all_workers_are_known)
      : view_(view), all_workers_are_known_(all_workers_are_known) {}

  // Returns whether the call has a spec that an admitted call has too. It must then wait for the next commit.
  bool Overlaps(const SubmitCall& call) const;

  // Returns a decision for each submission. Returns FAILED_PRECONDITION, and admits none of them, if a quota is used up
  // or a toolchain cannot be had.
  absl::StatusOr<std::vector<Decision>> Admit(const SubmitCall& call, const std::vector<StoreLookup>& lookups);

  // Each audit event belongs to the record with the same index.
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

  absl::StatusOr<Decision> Decide(const Submission& submission, const StoreLookup& lookup, const SubmitCall& call,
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
