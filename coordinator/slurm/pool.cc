#include "coordinator/slurm/pool.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kLongestPause = absl::Minutes(10);
// The next allocation may be on another kind of node.
constexpr absl::Duration kFirstPauseOfUnfit = absl::Minutes(30);
constexpr absl::Duration kUnfitIsForgottenAfter = absl::Hours(7 * 24);

bool HasEnded(const Allocation& allocation) {
  return absl::c_linear_search(std::array{"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL",
                                          "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"},
                               allocation.state);
}

bool IsIdle(const v1::Worker& worker) { return worker.online() && !worker.has_hold() && worker.shares().empty(); }

}  // namespace

SlurmPool::SlurmPool(const SlurmConfig& config, const fs::path& state, Dispatcher& dispatcher, Inviter invite)
    : config_(config), slurm_(config, state), dispatcher_(dispatcher), invite_(std::move(invite)) {
  Publish(InWords({}), absl::InfinitePast());
}

void SlurmPool::Tick(absl::Time now) {
  std::erase_if(unfit_, [&](const auto& entry) { return entry.second.pause_end + kUnfitIsForgottenAfter < now; });
  Dispatcher::Shortage shortage = dispatcher_.FindShortage(config_.most_workers, kSlurmWorkerPrefix);
  if (shortage.reason_by_job.empty() && followed_.empty() && has_looked_) return Publish(InWords({}), now);
  absl::StatusOr<Census> census = TakeCensus(shortage.workers, now);
  if (!census.ok())
    return Publish(absl::StrCat("Slurm cannot be asked for a worker: ", census.status().message()), now);
  has_looked_ = true;
  if (census->idle > 0) {
    for (const auto& [id, reason] : std::exchange(shortage.reason_by_job, {})) {
      const absl::Duration pause = std::max(kFirstPauseOfUnfit, 2 * unfit_[id].pause);
      unfit_[id] = {reason, pause, now + pause};
    }
  }
  Adjust(*census, std::ssize(shortage.reason_by_job), now);
  Publish(InWords(*census), now);
}

absl::StatusOr<SlurmPool::Census> SlurmPool::TakeCensus(const std::vector<v1::Worker>& workers, absl::Time now) {
  ASSIGN_OR_RETURN(const std::vector<Allocation> allocations, slurm_.List());
  std::map<std::string, const v1::Worker*> by_name;
  for (const v1::Worker& worker : workers) by_name[worker.name()] = &worker;
  std::map<std::string, bool> unseen = std::exchange(followed_, {});
  Census census;
  for (const Allocation& allocation : allocations) {
    const auto before = unseen.extract(allocation.id);
    if (HasEnded(allocation) && before.empty()) continue;
    const auto worker = by_name.find(kSlurmWorkerPrefix + allocation.id);
    const bool had_joined = !before.empty() && before.mapped();
    const bool has_joined = had_joined || worker != by_name.end();
    if (has_joined && !had_joined) std::tie(trouble_, pause_, pause_end_) = std::tuple("", absl::ZeroDuration(), now);
    if (HasEnded(allocation)) {
      if (allocation.state == "COMPLETED" && has_joined) continue;
      NoteTrouble(absl::StrCat("Slurm allocation ", allocation.id, " was lost (", EnumWord(allocation.state),
                               has_joined ? "" : ", before its worker joined", "); its log is ",
                               slurm_.LogOf(allocation.id).string(), " on its node"),
                  now);
      continue;
    }
    followed_[allocation.id] = has_joined;
    ++census.all;
    if (worker != by_name.end() && IsIdle(*worker->second)) ++census.idle;
    if (has_joined || allocation.state == "COMPLETING") continue;
    (allocation.state == "PENDING" ? census.pending : census.starting).push_back(allocation);
  }
  for (const auto& [id, has_joined] : unseen) {
    if (has_joined || by_name.contains(kSlurmWorkerPrefix + id)) continue;
    NoteTrouble(absl::StrCat("Slurm allocation ", id, " was lost (Slurm no longer knows it)"), now);
  }
  return census;
}

void SlurmPool::Adjust(Census& census, int64_t wanted, absl::Time now) {
  const auto coming = [&] { return std::ssize(census.pending) + std::ssize(census.starting); };
  while (coming() > wanted && !census.pending.empty() && slurm_.CancelPending(census.pending.back().id).ok()) {
    spdlog::info("gave up Slurm allocation {}, which no job needs", census.pending.back().id);
    followed_.erase(census.pending.back().id);
    census.pending.pop_back();
    --census.all;
  }
  while (coming() < wanted && census.all < config_.most_workers && now >= pause_end_) {
    const absl::StatusOr<std::string> invitation = invite_();
    const absl::StatusOr<std::string> id = invitation.ok() ? slurm_.StartWorker(*invitation) : invitation;
    if (!id.ok()) return NoteTrouble(absl::StrCat("Slurm refused a worker: ", id.status().message()), now);
    spdlog::info("asked Slurm for a worker: allocation {}", *id);
    followed_[*id] = false;
    census.pending.push_back({*id, "PENDING", "None"});
    ++census.all;
  }
}

void SlurmPool::NoteTrouble(const std::string& trouble, absl::Time now) {
  if (std::exchange(trouble_, trouble) != trouble) spdlog::warn("{}", trouble);
  if (now < pause_end_) return;  // Several that end together are one failure.
  pause_ = std::clamp(2 * pause_, 3 * absl::Seconds(config_.poll_seconds), kLongestPause);
  pause_end_ = now + pause_;
}

std::string SlurmPool::InWords(const Census& census) const {
  std::vector<std::string> parts;
  if (!trouble_.empty()) parts.push_back(trouble_);
  if (!census.starting.empty()) {
    parts.push_back("a worker is starting in Slurm allocation " + census.starting.front().id);
  } else if (!census.pending.empty()) {
    const Allocation& first = census.pending.front();
    parts.push_back(absl::StrCat("Slurm allocation ", first.id, " is pending",
                                 first.reason == "None" ? "" : " (" + first.reason + ")"));
  } else if (census.all >= config_.most_workers) {
    parts.push_back(absl::StrCat("the farm has its limit of ", config_.most_workers, " from Slurm"));
  } else {
    parts.emplace_back(trouble_.empty() ? "Slurm will be asked for a worker" : "Slurm will be asked again");
  }
  return absl::StrJoin(parts, "; ");
}

void SlurmPool::Publish(const std::string& note, absl::Time now) {
  Reinforcement reinforcement{config_.memory_mb, note};
  for (const auto& [id, unfit] : unfit_) {
    if (now < unfit.pause_end) reinforcement.unfit[id] = unfit.reason;
  }
  dispatcher_.SetReinforcement(std::move(reinforcement));
}

}  // namespace wheelfarm
