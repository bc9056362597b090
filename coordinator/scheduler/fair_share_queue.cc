#include "coordinator/scheduler/fair_share_queue.h"

#include <absl/algorithm/container.h>

namespace wheelfarm {
namespace {

bool HasEnough(const UserUsage& usage, const Policy& policy) {
  return policy.running_per_user > 0 && usage.all.running >= policy.running_per_user;
}

}  // namespace

FairShareQueue::FairShareQueue(const std::vector<ActiveJob*>& waiting, const UsageByUser& usage_by_user,
                               const Policy& policy, absl::Time now)
    : policy_(policy), now_(now) {
  std::map<std::string, std::array<Line, kLevels>> lines_by_user;
  for (ActiveJob* active : waiting) {
    for (const v1::Asker* asker : AskersOf(active->job))
      lines_by_user[asker->user()].at(LevelOf(*asker)).jobs.push_back(active);
  }
  for (auto& [name, lines] : lines_by_user) {
    users_.push_back({name, usage_by_user.at(name), std::move(lines)});
    Enter(users_.size() - 1);
  }
}

ActiveJob* FairShareQueue::Next() {
  while (true) {
    if (current_) Enter(*std::exchange(current_, std::nullopt));
    if (ranks_.empty()) return nullptr;
    current_ = std::get<std::size_t>(ranks_.top());
    ranks_.pop();
    Line& line = users_[*current_].lines.at(users_[*current_].level);
    ActiveJob* active = line.jobs[line.next++];
    if (active->job.askers_size() <= 1 || shared_and_given_.insert(active).second) return active;
  }
}

void FairShareQueue::RecordStart() {
  User& user = users_[*current_];
  ++user.usage.all.running;
  ++user.usage.by_level.at(user.level).running;
}

int FairShareQueue::AgedLevel(const User& user, int level) const {
  const Line& line = user.lines.at(level);
  const UserUsage::Part& part = user.usage.by_level.at(level);
  absl::Time since = part.running > 0 ? now_ : std::max(line.jobs[line.next]->create_time, part.last_served);
  for (; level + 1 < kLevels && since + policy_.ageing <= now_; since += policy_.ageing) ++level;
  return level;
}

void FairShareQueue::Enter(std::size_t index) {
  User& user = users_[index];
  if (HasEnough(user.usage, policy_)) return;
  std::optional<Rank> best;
  for (int level = 0; level < kLevels; ++level) {
    const Line& line = user.lines.at(level);
    if (line.next == line.jobs.size()) continue;
    const UserUsage::Part& all = user.usage.all;
    const Rank rank(-AgedLevel(user, level), all.running, all.last_served, line.jobs[line.next]->job.id(), index);
    if (!best || rank < *best) std::tie(best, user.level) = std::pair(rank, level);
  }
  if (best) ranks_.push(*best);
}

bool IsOverQuota(const v1::Job& job, const ActiveJobs& jobs, const Policy& policy) {
  return absl::c_all_of(AskersOf(job),
                        [&](const v1::Asker* asker) { return HasEnough(jobs.UsageOf(asker->user()), policy); });
}

}  // namespace wheelfarm
