#include "coordinator/execution/helper_pool.h"

#include <absl/algorithm/container.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/execution/cache_view.h"
#include "coordinator/scheduler/policy/feasibility.h"

namespace wheelfarm {
namespace {

// Each build costs its helper a toolchain and a copy of its inputs.
constexpr std::size_t kMaxBuildsOfHelper = 4;
// A helper's token is for blobs. No build reads the results in this namespace.
constexpr const char* kHelpersNamespace = "helpers";

// A helper takes the lead's own root and layers, which gives it the best chance of the same fingerprint.
v1::HelpAssignment HelpAssignmentFor(const v1::Job& job, const Lease& lease) {
  v1::HelpAssignment help;
  help.set_toolchain_fingerprint(job.attempts().rbegin()->toolchain_fingerprint());
  v1::Assignment& attempt = *help.mutable_attempt();
  attempt.set_attempt_id(job.attempts().rbegin()->id());
  attempt.set_job_id(job.id());
  *attempt.mutable_spec() = job.spec();
  *attempt.mutable_needs() = job.needs();
  *attempt.mutable_supply() = lease.supply;
  return help;
}

}  // namespace

void HelperPool::OnCacheOpened(const v1::Job& job, const Lease& lease) {
  const std::string& attempt_id = job.attempts().rbegin()->id();
  const MutexLock lock(mutex_);
  if (builds_.contains(attempt_id)) return;
  builds_[attempt_id] = {HelpAssignmentFor(job, lease), lease.worker_id, lease.cache_token_sha256};
  actions_.AddBuild(attempt_id, job.needs().memory_per_compile_mb());
}

void HelperPool::OnLeaseEnded(const Lease& lease) {
  const MutexLock lock(mutex_);
  const auto found = absl::c_find_if(
      builds_, [&](const auto& entry) { return entry.second.lead_token_sha256 == lease.cache_token_sha256; });
  if (found == builds_.end()) return;
  Build& build = found->second;
  while (!build.helpers.empty()) Detach(build, std::string(build.helpers.begin()->first));
  actions_.RemoveBuild(found->first);
  builds_.erase(found);
}

void HelperPool::SetListener(SchedulerListener* listener) {
  const MutexLock lock(mutex_);
  listener_ = listener;
}

void HelperPool::Tick(absl::FunctionRef<std::vector<v1::Worker>()> list_workers) {
  actions_.Tick();
  std::map<std::string, ActionQueue::Demand> demands = actions_.Demands();
  const absl::Time now = clock_();
  std::erase_if(demands, [&](const auto& entry) { return now - entry.second.last_active >= kIdleBuildTimeout; });
  std::vector<v1::Worker> idle = demands.empty() ? std::vector<v1::Worker>() : list_workers();
  std::erase_if(idle, [](const v1::Worker& worker) { return !worker.shares().empty(); });

  const MutexLock lock(mutex_);
  Release(idle, demands);
  Recruit(idle, demands);
  if (std::exchange(have_offers_changed_, false)) actions_.SetHelpers(offers_);
}

int HelperPool::SlotsOf(const Build& build, const v1::Worker& worker) {
  const v1::Assignment& attempt = build.assignment.attempt();
  const v1::Machine& machine = worker.machine();
  if (worker.id() == kClusterId) return machine.cores();
  const bool has_root = FindLayer(attempt.supply(), layer_part::kRoot) != nullptr ||
                        absl::c_any_of(worker.toolchains(), [&](const v1::Toolchain& installed) {
                          return installed.name() == attempt.supply().root().name();
                        });
  // A compile may run a tool that the build has made for its own CPU features.
  const bool has_features = MissingCpuFeatures(attempt.spec(), machine).empty();
  if (worker.id() == build.lead_id || !has_root || !has_features || build.unable.contains(worker.id())) return 0;
  const int64_t compile_mb = std::max<int64_t>(1, attempt.needs().memory_per_compile_mb());
  return static_cast<int>(std::min<int64_t>(machine.cores(), machine.memory_mb() / compile_mb));
}

void HelperPool::Release(const std::vector<v1::Worker>& idle,
                         const std::map<std::string, ActionQueue::Demand>& demands) {
  std::set<std::string> idle_ids;
  for (const v1::Worker& worker : idle) idle_ids.insert(worker.id());
  for (auto& [attempt_id, build] : builds_) {
    for (const auto& [worker_id, token] : std::map(build.helpers)) {
      if (!idle_ids.contains(worker_id) || !demands.contains(attempt_id)) Detach(build, worker_id);
    }
  }
}

void HelperPool::Recruit(const std::vector<v1::Worker>& idle,
                         const std::map<std::string, ActionQueue::Demand>& demands) {
  const auto builds_of = [&](const v1::Worker* worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return offers_.contains(worker->id()) ? offers_.at(worker->id()).attempt_ids.size() : 0;
  };
  for (const auto& [attempt_id, demand] : demands) {
    const auto found = builds_.find(attempt_id);
    if (found == builds_.end() || demand.queued == 0) continue;
    Build& build = found->second;
    double slots = 0;
    std::vector<const v1::Worker*> candidates;
    for (const v1::Worker& worker : idle) {
      if (build.helpers.contains(worker.id())) {
        slots += SlotsOf(build, worker) / static_cast<double>(builds_of(&worker));
      } else if (SlotsOf(build, worker) == 0) {
        if (!build.unable.emplace(worker.id(), worker.name()).second || worker.id() == build.lead_id) continue;
        spdlog::info(
            "worker {} cannot help job {}: it lacks the toolchain '{}', a CPU feature, or the memory for a compile",
            worker.name(), build.assignment.attempt().job_id(), build.assignment.attempt().supply().root().name());
      } else if (builds_of(&worker) < kMaxBuildsOfHelper) {
        candidates.push_back(&worker);
      }
    }
    absl::c_stable_sort(candidates, [&](const auto* a, const auto* b)
                                        ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return builds_of(a) < builds_of(b); });
    for (const v1::Worker* worker : candidates) {
      if (slots >= demand.queued + demand.running) break;
      Attach(build, *worker);
      slots += SlotsOf(build, *worker) / static_cast<double>(builds_of(worker));
    }
  }
}

void HelperPool::Attach(Build& build, const v1::Worker& worker) {
  const v1::Assignment& attempt = build.assignment.attempt();
  const std::string& token = build.helpers[worker.id()] = RandomHex(32);
  grants_.Add(Sha256Hex(token), {.name_space = kHelpersNamespace, .job_id = attempt.job_id()});
  ActionQueue::Offer& offer = offers_[worker.id()];
  offer.cores = worker.machine().cores();
  offer.memory_mb = worker.machine().memory_mb();
  offer.attempt_ids.insert(attempt.attempt_id());
  offer.worker_name = worker.name();
  have_offers_changed_ = true;
  if (listener_ != nullptr) listener_->OnAssignmentsChanged(worker.id());
}

void HelperPool::Detach(Build& build, const std::string& worker_id) {
  grants_.Remove(Sha256Hex(build.helpers.extract(worker_id).mapped()));
  std::set<std::string>& attempt_ids = offers_.at(worker_id).attempt_ids;
  attempt_ids.erase(build.assignment.attempt().attempt_id());
  if (attempt_ids.empty()) offers_.erase(worker_id);
  have_offers_changed_ = true;
  if (listener_ != nullptr) listener_->OnAssignmentsChanged(worker_id);
}

int HelperPool::CountSlots(const std::string& attempt_id, const std::vector<v1::Worker>& workers) const {
  const MutexLock lock(mutex_);
  const auto build = builds_.find(attempt_id);
  int64_t slots = 0;
  for (const v1::Worker& worker : workers) slots += build == builds_.end() ? 0 : SlotsOf(build->second, worker);
  return static_cast<int>(std::min<int64_t>(slots, ActionQueue::kMaxActionsOfBuild));
}

int HelperPool::CountWaitingActions(absl::Duration min_backlog, const std::string& prefix) const {
  const MutexLock lock(mutex_);
  int count = 0;
  for (const auto& [attempt_id, demand] : actions_.Demands()) {
    const bool is_futile = absl::c_any_of(builds_.at(attempt_id).unable,
                                          [&](const auto& worker) { return worker.second.starts_with(prefix); });
    if (!is_futile && clock_() - demand.backlog_since >= min_backlog) count += demand.queued;
  }
  return count;
}

std::vector<v1::HelpAssignment> HelperPool::AssignmentsFor(const std::string& worker_id) const {
  const MutexLock lock(mutex_);
  std::vector<v1::HelpAssignment> assignments;
  const auto offer = offers_.find(worker_id);
  if (offer == offers_.end()) return assignments;
  for (const std::string& attempt_id : offer->second.attempt_ids) {
    const Build& build = builds_.at(attempt_id);
    assignments.emplace_back(build.assignment).set_cache_token(build.helpers.at(worker_id));
  }
  return assignments;
}

bool HelperPool::IsHelping(const std::string& worker_id, const std::string& attempt_id) const {
  const MutexLock lock(mutex_);
  const auto build = builds_.find(attempt_id);
  return build != builds_.end() && build->second.helpers.contains(worker_id);
}

void HelperPool::Decline(const std::string& worker_id, const std::string& attempt_id, const std::string& reason) {
  const MutexLock lock(mutex_);
  const auto found = builds_.find(attempt_id);
  if (found == builds_.end() || !found->second.helpers.contains(worker_id)) return;
  Build& build = found->second;
  const std::string& name = build.unable[worker_id] = offers_.at(worker_id).worker_name;
  spdlog::info("worker {} cannot help job {}: {}", name, build.assignment.attempt().job_id(), PrintableLine(reason));
  Detach(build, worker_id);
}

void HelperPool::FinishAction(const std::string& worker_id, v1::FinishActionRequest request, BazelCache& cache) {
  const std::optional<ActionQueue::LeasedAction> action = actions_.FindLease(worker_id, request.lease_id());
  std::optional<CacheGrant> grant;
  if (action && HasSucceeded(request.response())) {
    const MutexLock lock(mutex_);
    const auto build = builds_.find(action->attempt_id);
    if (build == builds_.end() || !offers_.contains(worker_id)) return;
    request.mutable_response()->mutable_result()->mutable_execution_metadata()->set_worker(
        offers_.at(worker_id).worker_name);
    if (!action->do_not_cache) grant = grants_.Find(build->second.lead_token_sha256);
  }
  // A result that a full cache refuses is still the build's.
  if (action && grant)
    CacheView(cache, *grant).PutResult(action->action_digest, request.response().result()).IgnoreError();
  actions_.Finish(worker_id, request);
}

}  // namespace wheelfarm
