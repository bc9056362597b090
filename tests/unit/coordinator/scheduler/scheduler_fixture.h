#pragma once

#include <spdlog/spdlog.h>

#include "coordinator/events/attempt_grants.h"
#include "coordinator/scheduler/scheduler.h"
#include "tests/unit/support.h"

namespace wheelfarm {

inline constexpr absl::Duration kLease = absl::Seconds(100);

inline Caller User(const std::string& name) { return {name, v1::Token::SUBMITTER}; }
inline Caller Administrator() { return {"admin", v1::Token::ADMINISTRATOR}; }
inline Caller WorkerCalled(const std::string& name) { return {"worker", v1::Token::WORKER, "", name}; }

// A real scheduler on a real database, with time moved by hand. A worker has the capacity for one job of the sample.
class SchedulerTest : public testing::Test {
 protected:
  SchedulerTest() {
    spdlog::set_level(spdlog::level::warn);
    Restart();
  }

  void Restart() {
    scheduler.reset();
    database = Must(Database::Open(directory / "farm.db"));
    scheduler = Must(Scheduler::Start(
        *database, {&attempt_grants}, [this] { return now; }, policy));
  }

  absl::StatusOr<v1::SubmitResponse> Submit(const JobTemplate& job_template, bool force = false,
                                            const std::string& user = "ann",
                                            v1::Asker::Priority priority = v1::Asker::NORMAL) const {
    const auto answers = scheduler->Submit({User(user), priority, {{job_template, force}}});
    return answers.ok() ? absl::StatusOr<v1::SubmitResponse>(answers->front()) : answers.status();
  }

  v1::SubmitResponse Submit(bool force = false) const { return Must(Submit(JobTemplateFor("--sample"), force)); }

  static v1::SyncRequest Hello(const std::string& name, const std::string& more) {
    auto request = Proto<v1::SyncRequest>("run_id: 'first'");
    *request.mutable_worker() = SampleWorker(name, "machine { cores: 4 }");
    request.MergeFrom(Proto<v1::SyncRequest>(more));
    return request;
  }

  // Returns an empty assignment if the worker is to run nothing.
  v1::Assignment Sync(const std::string& name, const std::string& more = "") const {
    Must(scheduler->Sync(Hello(name, more), WorkerCalled(name)));
    Must(scheduler->Tick());
    const v1::SyncResponse response = scheduler->reader().AssignmentsFor(name, Hello(name, more).run_id());
    return response.assignments().empty() ? v1::Assignment() : response.assignments(0);
  }

  void Pass(absl::Duration time) {
    now += time;
    Must(scheduler->Tick());
  }

  // Lets time pass while the worker stays in touch.
  void PassWith(const std::string& name, absl::Duration time) {
    for (const absl::Time end = now + time; now < end; Sync(name)) now = std::min(end, now + kLease / 10);
  }

  absl::Status Succeed(const v1::Assignment& assignment) const {
    v1::Wheel wheel;
    wheel.set_id(assignment.attempt_id());
    wheel.set_filename(assignment.attempt_id() + ".whl");
    return scheduler->EndAttempt(assignment.attempt_id(), {.state = v1::Attempt::SUCCEEDED, .wheel = wheel});
  }

  v1::Job Job(int64_t id = 1) const { return Must(scheduler->reader().GetJob(id)); }

  const TempDirectory directory;
  absl::Time now = absl::FromUnixSeconds(1000);
  // A change takes effect at the next Restart.
  Policy policy{.lease = kLease, .toolchain_wait = 3 * kLease, .retry = absl::ZeroDuration()};
  CacheGrants grants;
  AttemptGrants attempt_grants{grants};
  std::unique_ptr<Database> database;
  std::unique_ptr<Scheduler> scheduler;
};

}  // namespace wheelfarm
