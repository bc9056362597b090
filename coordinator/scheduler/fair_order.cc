#include "coordinator/scheduler/fair_order.h"

#include <absl/algorithm/container.h>

namespace wheelfarm {
namespace {

bool HasEnough(const Standing& standing, const Policy& policy) {
  return policy.running_per_user > 0 && standing.all.running >= policy.running_per_user;
}

}  // namespace

FairOrder::FairOrder(const std::vector<ActiveJob*>& waiting, const Standings& standings, const Policy& policy,
                     absl::Time now)
    : policy_(policy), now_(now) {
  std::map<std::string, std::array<Line, kLevels>> lines_by_user;
  for (ActiveJob* active : waiting) {
    for (const v1::Asker* asker : AskersOf(active->job))
      lines_by_user[asker->user()].at(LevelOf(*asker)).jobs.push_back(active);
  }
  for (auto& [name, lines] : lines_by_user) {
    users_.push_back({name, standings.at(name), std::move(lines)});
    Enter(users_.size() - 1);
  }
}

ActiveJob* FairOrder::Next() {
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

void FairOrder::NoteStarted() {
  User& user = users_[*current_];
  ++user.standing.all.running;
  ++user.standing.by_level.at(user.level).running;
}

int FairOrder::AgedLevel(const User& user, int level) const {
  const Line& line = user.lines.at(level);
  const Standing::Part& part = user.standing.by_level.at(level);
  absl::Time since = part.running > 0 ? now_ : std::max(line.jobs[line.next]->create_time, part.last_served);
  for (; level + 1 < kLevels && since + policy_.ageing <= now_; since += policy_.ageing) ++level;
  return level;
}

void FairOrder::Enter(std::size_t index) {
  User& user = users_[index];
  if (HasEnough(user.standing, policy_)) return;
  std::optional<Rank> best;
  for (int level = 0; level < kLevels; ++level) {
    const Line& line = user.lines.at(level);
    if (line.next == line.jobs.size()) continue;
    const Standing::Part& all = user.standing.all;
    const Rank rank(-AgedLevel(user, level), all.running, all.last_served, line.jobs[line.next]->job.id(), index);
    if (!best || rank < *best) std::tie(best, user.level) = std::pair(rank, level);
  }
  if (best) ranks_.push(*best);
}

bool IsOverQuota(const v1::Job& job, const ActiveJobs& jobs, const Policy& policy) {
  return absl::c_all_of(AskersOf(job),
                        [&](const v1::Asker* asker) { return HasEnough(jobs.StandingOf(asker->user()), policy); });
}

}  // namespace wheelfarm
