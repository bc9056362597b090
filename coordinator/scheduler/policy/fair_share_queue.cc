#include "coordinator/scheduler/policy/fair_share_queue.h"

#include <absl/algorithm/container.h>

namespace wheelfarm {
namespace {

bool HasReachedQuota(const UserUsage& usage, const Policy& policy) {
  return policy.running_per_user > 0 && usage.all.running >= policy.running_per_user;
}

}  // namespace

FairShareQueue::FairShareQueue(const std::vector<ActiveJob*>& waiting, const UsageByUser& usage_by_user,
                               const Policy& policy, absl::Time now)
    : policy_(policy), now_(now) {
  std::map<std::string, std::array<UserQueue, kPriorityLevels>> queues_by_user;
  for (ActiveJob* active : waiting) {
    for (const v1::Asker* asker : AskersOf(active->job))
      queues_by_user[asker->user()].at(PriorityLevel(*asker)).jobs.push_back(active);
  }
  for (auto& [name, queues] : queues_by_user) {
    users_.push_back({name, usage_by_user.at(name), std::move(queues)});
    PushUser(users_.size() - 1);
  }
}

ActiveJob* FairShareQueue::Next() {
  while (true) {
    if (current_) PushUser(*std::exchange(current_, std::nullopt));
    if (ranks_.empty()) return nullptr;
    current_ = std::get<std::size_t>(ranks_.top());
    ranks_.pop();
    UserQueue& queue = users_[*current_].queues.at(users_[*current_].level);
    ActiveJob* active = queue.jobs[queue.next++];
    if (active->job.askers_size() <= 1 || returned_shared_jobs_.insert(active).second) return active;
  }
}

void FairShareQueue::RecordStart() {
  User& user = users_[*current_];
  ++user.usage.all.running;
  ++user.usage.by_level.at(user.level).running;
}

int FairShareQueue::AgedLevel(const User& user, int level) const {
  const UserQueue& queue = user.queues.at(level);
  const UserUsage::Counts& counts = user.usage.by_level.at(level);
  absl::Time since = counts.running > 0 ? now_ : std::max(queue.jobs[queue.next]->create_time, counts.last_served);
  for (; level + 1 < kPriorityLevels && since + policy_.ageing <= now_; since += policy_.ageing) ++level;
  return level;
}

void FairShareQueue::PushUser(std::size_t index) {
  User& user = users_[index];
  if (HasReachedQuota(user.usage, policy_)) return;
  std::optional<Rank> best;
  for (int level = 0; level < kPriorityLevels; ++level) {
    const UserQueue& queue = user.queues.at(level);
    if (queue.next == queue.jobs.size()) continue;
    const UserUsage::Counts& all = user.usage.all;
    const Rank rank(-AgedLevel(user, level), all.running, all.last_served, queue.jobs[queue.next]->job.id(), index);
    if (!best || rank < *best) std::tie(best, user.level) = std::pair(rank, level);
  }
  if (best) ranks_.push(*best);
}

bool IsOverRunningQuota(const v1::Job& job, const JobTable& jobs, const Policy& policy) {
  return absl::c_all_of(AskersOf(job),
                        [&](const v1::Asker* asker) { return HasReachedQuota(jobs.UsageOf(asker->user()), policy); });
}

}  // namespace wheelfarm
