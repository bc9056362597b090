#include "coordinator/autoscale/slurm_pool.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <spdlog/spdlog.h>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

// A job that one worker could not take is tried again, since the next allocation may be on another kind of node.
constexpr Backoff kDeclinedJobBackoff{absl::Minutes(30)};
constexpr absl::Duration kDeclinedJobMemory = absl::Hours(7 * 24);

bool HasEnded(const Allocation& allocation) {
  return absl::c_linear_search(std::array{"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL",
                                          "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"},
                               allocation.state);
}

bool IsIdle(const v1::Worker& worker) { return worker.online() && !worker.has_hold() && worker.shares().empty(); }

}  // namespace

SlurmPool::SlurmPool(const SlurmConfig& config, const fs::path& state, const std::string& installer,
                     Scheduler& scheduler, const HelperPool& helpers, InvitationSource invite)
    : config_(config),
      slurm_(config, state, installer),
      scheduler_(scheduler),
      helpers_(helpers),
      invite_(std::move(invite)) {
  Publish(FormatStatus({}), absl::InfinitePast());
}

void SlurmPool::Tick(absl::Time now) {
  std::erase_if(declined_, [&](const auto& entry) { return entry.second.pause_end + kDeclinedJobMemory < now; });
  UnmetDemand demand = scheduler_.reader().FindUnmetDemand(config_.max_workers, kSlurmWorkerPrefix);
  const int64_t wanted_helpers = CountWantedHelpers();
  if (demand.reason_by_job.empty() && wanted_helpers == 0 && tracked_.empty() && has_listed_)
    return Publish(FormatStatus({}), now);
  absl::StatusOr<AllocationCounts> counts = CountAllocations(demand.workers, now);
  if (!counts.ok())
    return Publish(absl::StrCat("Slurm cannot be asked for a worker: ", counts.status().message()), now);
  has_listed_ = true;
  if (counts->idle > 0) {
    for (const auto& [id, reason] : std::exchange(demand.reason_by_job, {})) {
      const int count = declined_[id].count + 1;
      declined_[id] = {reason, count, now + kDeclinedJobBackoff.After(count)};
    }
  }
  Adjust(*counts, std::ssize(demand.reason_by_job) + wanted_helpers, now);
  Publish(FormatStatus(*counts), now);
}

int64_t SlurmPool::CountWantedHelpers() const {
  if (config_.helpers_after_seconds == 0) return 0;
  return helpers_.CountWaitingActions(absl::Seconds(config_.helpers_after_seconds), kSlurmWorkerPrefix) / config_.cores;
}

absl::StatusOr<SlurmPool::AllocationCounts> SlurmPool::CountAllocations(const std::vector<v1::Worker>& workers,
                                                                        absl::Time now) {
  ASSIGN_OR_RETURN(const std::vector<Allocation> allocations, slurm_.List());
  std::map<std::string, const v1::Worker*> by_name;
  for (const v1::Worker& worker : workers) by_name[worker.name()] = &worker;
  std::map<std::string, bool> unseen = std::exchange(tracked_, {});
  AllocationCounts counts;
  for (const Allocation& allocation : allocations) {
    const auto before = unseen.extract(allocation.id);
    if (HasEnded(allocation) && before.empty()) continue;
    const auto worker = by_name.find(kSlurmWorkerPrefix + allocation.id);
    const bool had_joined = !before.empty() && before.mapped();
    const bool has_joined = had_joined || worker != by_name.end();
    if (has_joined && !had_joined) std::tie(last_error_, failures_, pause_end_) = std::tuple("", 0, now);
    if (HasEnded(allocation)) {
      if (allocation.state == "COMPLETED" && has_joined) continue;
      RecordError(absl::StrCat("Slurm allocation ", allocation.id, " was lost (", FormatEnumName(allocation.state),
                               has_joined ? "" : ", before its worker joined", "); its log is ",
                               slurm_.LogOf(allocation.id).string(), " on its node"),
                  now);
      continue;
    }
    tracked_[allocation.id] = has_joined;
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
    tracked_.erase(counts.pending.back().id);
    counts.pending.pop_back();
    --counts.all;
  }
  while (coming() < wanted && counts.all < config_.max_workers && now >= pause_end_) {
    const absl::StatusOr<std::string> invitation = invite_();
    const absl::StatusOr<std::string> id = invitation.ok() ? slurm_.StartWorker(*invitation) : invitation;
    if (!id.ok()) return RecordError(absl::StrCat("Slurm refused a worker: ", id.status().message()), now);
    spdlog::info("asked Slurm for a worker: allocation {}", *id);
    tracked_[*id] = false;
    counts.pending.push_back({*id, "PENDING", "None"});
    ++counts.all;
  }
}

void SlurmPool::RecordError(const std::string& error, absl::Time now) {
  if (std::exchange(last_error_, error) != error) spdlog::warn("{}", error);
  if (now < pause_end_) return;  // Allocations that end together count as one failure.
  pause_end_ =
      now + Backoff{.first = 3 * absl::Seconds(config_.poll_seconds), .max = absl::Minutes(10)}.After(++failures_);
}

std::string SlurmPool::FormatStatus(const AllocationCounts& counts) const {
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

void SlurmPool::Publish(const std::string& status, absl::Time now) {
  AutoscalerState autoscaler{config_.memory_mb, status};
  autoscaler.explain_too_small = [memory_mb = config_.memory_mb](int64_t needed_mb) {
    return absl::StrCat("a worker from Slurm gets ", memory_mb, " MB of the ", needed_mb,
                        " needed; raise memory_mb in the coordinator's [slurm]");
  };
  for (const auto& [id, backoff] : declined_) {
    if (now < backoff.pause_end)
      autoscaler.declined[id] = "the last worker from Slurm could not take it (" + backoff.reason + ")";
  }
  scheduler_.SetAutoscalerState(std::move(autoscaler));
}

}  // namespace wheelfarm
