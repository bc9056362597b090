#include "coordinator/scheduler/policy/job_table.h"

#include <absl/strings/str_cat.h>

#include "common/resolver/job_template.h"
#include "common/spec/job_kind.h"
#include "coordinator/scheduler/policy/transitions.h"

namespace wheelfarm {

std::string WorkKey(const v1::Job& job) {
  return absl::StrCat(job.spec_id(), KindOf(job) == JobKind::kPreflight ? " preflight " : " ", job.gpu_check_of());
}

v1::Job WithNeedsOfAttempt(v1::Job job) {
  const bool is_building = job.state() == v1::Job::RUNNING && job.attempts().rbegin()->kind() == v1::Attempt::BUILD;
  if (job.has_kept_wheel() && !is_building) *job.mutable_needs() = NeedsForChecks(job.needs(), job.kept_wheel());
  return job;
}

absl::InlinedVector<const v1::Asker*, 2> AskersOf(const v1::Job& job) {
  absl::InlinedVector<const v1::Asker*, 2> askers;
  for (const v1::Asker& asker : job.askers()) {
    if (!asker.withdrawn()) askers.push_back(&asker);
  }
  if (askers.empty()) askers.push_back(&v1::Asker::default_instance());
  return askers;
}

const ActiveJob* JobTable::Put(JobRecord record, absl::Time now) {
  const auto [entry, is_new] = jobs_.try_emplace(record.job.id());
  ActiveJob& active = entry->second;
  if (!is_new) Unindex(active, now);

  if (record.job.has_end_time()) {
    jobs_.erase(entry);
    return nullptr;
  }
  if (is_new) active.create_time = FromTimestamp(record.job.create_time());
  if (record.job.state() != active.job.state()) {
    if (record.lease) active.attempt_start = FromTimestamp(record.job.attempts().rbegin()->start_time());
    active.lease_end = now + policy_.lease;
    active.last_feasible_time = now;
    active.reserved_worker_id.clear();
    active.times_overtaken = 0;
    active.position = 0;
    active.expected_start = absl::InfiniteFuture();
  }
  active.job = WithNeedsOfAttempt(std::move(record.job));
  active.lease = std::move(record.lease);
  active.equivalence_class = ClassOf(active.job);
  active.retry_time = RetryTime(active.job, policy_);
  Index(active, now);
  return &active;
}

void JobTable::ShiftTimes(absl::Duration jump) {
  for (auto& [id, active] : jobs_) {
    for (absl::Time* time : {&active.create_time, &active.attempt_start, &active.lease_end, &active.retry_time,
                             &active.last_feasible_time})
      *time += jump;
  }
  for (auto& [user, usage] : usage_by_user_) {
    usage.all.last_served += jump;
    for (UserUsage::Counts& counts : usage.by_level) counts.last_served += jump;
  }
}

ActiveJob* JobTable::Find(int64_t id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

ActiveJob* JobTable::Find(const std::map<std::string, int64_t>& index, const std::string& key) {
  const auto found = index.find(key);
  return found == index.end() ? nullptr : Find(found->second);
}

std::vector<ActiveJob*> JobTable::OnWorker(const std::string& worker_id) {
  std::vector<ActiveJob*> jobs;
  for (auto entry = by_worker_.lower_bound({worker_id, 0}); entry != by_worker_.end() && entry->first == worker_id;
       ++entry) {
    jobs.push_back(Find(entry->second));
  }
  return jobs;
}

std::vector<ActiveJob*> JobTable::Select(bool running) {
  std::vector<ActiveJob*> jobs;
  for (auto& [id, active] : jobs_) {
    if (active.lease.has_value() == running) jobs.push_back(&active);
  }
  return jobs;
}

UserUsage JobTable::UsageOf(const std::string& user) const {
  const auto found = usage_by_user_.find(user);
  return found == usage_by_user_.end() ? UserUsage() : found->second;
}

void JobTable::Index(const ActiveJob& active, absl::Time now) {
  by_work_[WorkKey(active.job)] = active.job.id();
  Count(active, 1, now);
  if (!active.lease) return;
  by_attempt_[active.attempt().id()] = active.job.id();
  by_worker_.emplace(active.lease->worker_id, active.job.id());
}

void JobTable::Unindex(const ActiveJob& active, absl::Time now) {
  by_work_.erase(WorkKey(active.job));
  Count(active, -1, now);
  if (!active.lease) return;
  by_attempt_.erase(active.attempt().id());
  by_worker_.erase({active.lease->worker_id, active.job.id()});
}

void JobTable::Count(const ActiveJob& active, int step, absl::Time now) {
  for (const v1::Asker* asker : AskersOf(active.job)) {
    UserUsage& usage = usage_by_user_[asker->user()];
    for (UserUsage::Counts* counts : {&usage.all, &usage.by_level.at(PriorityLevel(*asker))}) {
      counts->jobs += step;
      if (!active.lease) continue;
      counts->running += step;
      counts->last_served = now;
    }
  }
}

}  // namespace wheelfarm
