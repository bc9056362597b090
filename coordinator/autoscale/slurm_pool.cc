#include "coordinator/autoscale/slurm_pool.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kMaxPause = absl::Minutes(10);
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

SlurmPool::SlurmPool(const SlurmConfig& config, const fs::path& state, Scheduler& scheduler, Inviter invite)
    : config_(config), slurm_(config, state), scheduler_(scheduler), invite_(std::move(invite)) {
  Publish(InWords({}), absl::InfinitePast());
}

void SlurmPool::Tick(absl::Time now) {
  std::erase_if(unfit_, [&](const auto& entry) { return entry.second.pause_end + kUnfitIsForgottenAfter < now; });
  Scheduler::UnmetDemand demand = scheduler_.FindUnmetDemand(config_.max_workers, kSlurmWorkerPrefix);
  if (demand.reason_by_job.empty() && followed_.empty() && has_looked_) return Publish(InWords({}), now);
  absl::StatusOr<AllocationCounts> counts = CountAllocations(demand.workers, now);
  if (!counts.ok())
    return Publish(absl::StrCat("Slurm cannot be asked for a worker: ", counts.status().message()), now);
  has_looked_ = true;
  if (counts->idle > 0) {
    for (const auto& [id, reason] : std::exchange(demand.reason_by_job, {})) {
      const absl::Duration pause = std::max(kFirstPauseOfUnfit, 2 * unfit_[id].pause);
      unfit_[id] = {reason, pause, now + pause};
    }
  }
  Adjust(*counts, std::ssize(demand.reason_by_job), now);
  Publish(InWords(*counts), now);
}

absl::StatusOr<SlurmPool::AllocationCounts> SlurmPool::CountAllocations(const std::vector<v1::Worker>& workers,
                                                                        absl::Time now) {
  ASSIGN_OR_RETURN(const std::vector<Allocation> allocations, slurm_.List());
  std::map<std::string, const v1::Worker*> by_name;
  for (const v1::Worker& worker : workers) by_name[worker.name()] = &worker;
  std::map<std::string, bool> unseen = std::exchange(followed_, {});
  AllocationCounts counts;
  for (const Allocation& allocation : allocations) {
    const auto before = unseen.extract(allocation.id);
    if (HasEnded(allocation) && before.empty()) continue;
    const auto worker = by_name.find(kSlurmWorkerPrefix + allocation.id);
    const bool had_joined = !before.empty() && before.mapped();
    const bool has_joined = had_joined || worker != by_name.end();
    if (has_joined && !had_joined)
      std::tie(last_error_, pause_, pause_end_) = std::tuple("", absl::ZeroDuration(), now);
    if (HasEnded(allocation)) {
      if (allocation.state == "COMPLETED" && has_joined) continue;
      RecordError(absl::StrCat("Slurm allocation ", allocation.id, " was lost (", EnumWord(allocation.state),
                               has_joined ? "" : ", before its worker joined", "); its log is ",
                               slurm_.LogOf(allocation.id).string(), " on its node"),
                  now);
      continue;
    }
    followed_[allocation.id] = has_joined;
    ++counts.all;
    if (worker != by_name.end() && IsIdle(*worker->second)) ++counts.idle;
    if (has_joined || allocation.state == "COMPLETING") continue;
    (allocation.state == "PENDING" ? counts.pending : counts.starting).push_back(allocation);
  }
  for (const auto& [id, has_joined] : unseen) {
    if (has_joined || by_name.contains(kSlurmWorkerPrefix + id)) continue;
    RecordError(absl::StrCat("Slurm allocation ", id, " was lost (Slurm no longer knows it)"), now);
  }
  return counts;
}

void SlurmPool::Adjust(AllocationCounts& counts, int64_t wanted, absl::Time now) {
  const auto coming = [&] { return std::ssize(counts.pending) + std::ssize(counts.starting); };
  while (coming() > wanted && !counts.pending.empty() && slurm_.CancelPending(counts.pending.back().id).ok()) {
    spdlog::info("gave up Slurm allocation {}, which no job needs", counts.pending.back().id);
    followed_.erase(counts.pending.back().id);
    counts.pending.pop_back();
    --counts.all;
  }
  while (coming() < wanted && counts.all < config_.max_workers && now >= pause_end_) {
    const absl::StatusOr<std::string> invitation = invite_();
    const absl::StatusOr<std::string> id = invitation.ok() ? slurm_.StartWorker(*invitation) : invitation;
    if (!id.ok()) return RecordError(absl::StrCat("Slurm refused a worker: ", id.status().message()), now);
    spdlog::info("asked Slurm for a worker: allocation {}", *id);
    followed_[*id] = false;
    counts.pending.push_back({*id, "PENDING", "None"});
    ++counts.all;
  }
}

void SlurmPool::RecordError(const std::string& trouble, absl::Time now) {
  if (std::exchange(last_error_, trouble) != trouble) spdlog::warn("{}", trouble);
  if (now < pause_end_) return;  // Several that end together are one failure.
  pause_ = std::clamp(2 * pause_, 3 * absl::Seconds(config_.poll_seconds), kMaxPause);
  pause_end_ = now + pause_;
}

std::string SlurmPool::InWords(const AllocationCounts& counts) const {
  std::vector<std::string> parts;
  if (!last_error_.empty()) parts.push_back(last_error_);
  if (!counts.starting.empty()) {
    parts.push_back("a worker is starting in Slurm allocation " + counts.starting.front().id);
  } else if (!counts.pending.empty()) {
    const Allocation& first = counts.pending.front();
    parts.push_back(absl::StrCat("Slurm allocation ", first.id, " is pending",
                                 first.reason == "None" ? "" : " (" + first.reason + ")"));
  } else if (counts.all >= config_.max_workers) {
    parts.push_back(absl::StrCat("the farm has its limit of ", config_.max_workers, " from Slurm"));
  } else {
    parts.emplace_back(last_error_.empty() ? "Slurm will be asked for a worker" : "Slurm will be asked again");
  }
  return absl::StrJoin(parts, "; ");
}

void SlurmPool::Publish(const std::string& note, absl::Time now) {
  AutoscalerState autoscaler{config_.memory_mb, note};
  for (const auto& [id, unfit] : unfit_) {
    if (now < unfit.pause_end) autoscaler.unfit[id] = unfit.reason;
  }
  scheduler_.SetAutoscalerState(std::move(autoscaler));
}

}  // namespace wheelfarm
