#include "coordinator/execution/action_queue.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <vector>

namespace wheelfarm {
namespace {

using Stages = bazel::ExecuteOperationMetadata;

constexpr absl::Duration kResultLifetime = absl::Seconds(30);
// An action that takes its helpers down with it must not go round the farm.
constexpr int kMaxLostLeases = 3;
// A helper with a full disk fails at once, and would otherwise pass every action on to the build's own worker.
constexpr int kFailuresBeforePause = 4;
constexpr absl::Duration kFailurePause = absl::Seconds(30);
constexpr int kMemoryGrowth = 4;

absl::Status UnknownOperationError() {
  return absl::NotFoundError("no operation has that name; execute the action again");
}

}  // namespace

void ActionQueue::AddBuild(const std::string& attempt_id, int64_t memory_mb) {
  const MutexLock lock(mutex_);
  builds_[attempt_id].memory_mb = memory_mb;
}

void ActionQueue::RemoveBuild(const std::string& attempt_id) {
  const MutexLock lock(mutex_);
  const auto build = builds_.find(attempt_id);
  if (build == builds_.end()) return;
  build->second.queued.clear();
  while (!build->second.by_name.empty()) CancelLocked(OperationPtr(build->second.by_name.begin()->second));
  builds_.erase(build);
  for (const auto& [id, helper] : helpers_) helper->builds.erase(attempt_id);
  FillAll();
}

void ActionQueue::SetHelpers(const std::map<std::string, Offer>& offers) {
  const MutexLock lock(mutex_);
  for (auto entry = helpers_.begin(); entry != helpers_.end();) {
    Helper& helper = *entry->second;
    const auto offer = offers.find(entry->first);
    const auto is_over = [&](const std::string& attempt_id) {
      return offer == offers.end() || !offer->second.attempt_ids.contains(attempt_id);
    };
    RevokeLeases(helper,
                 [&](const std::string&, const ActionLease& lease) { return is_over(lease.operation->attempt_id); });
    std::erase_if(helper.builds, [&](const auto& build) { return is_over(build.first); });
    entry = offer == offers.end() ? helpers_.erase(entry) : std::next(entry);
  }
  for (const auto& [worker_id, offer] : offers) {
    std::shared_ptr<Helper>& helper = helpers_[worker_id];
    if (helper == nullptr) helper = std::make_shared<Helper>();
    helper->worker_id = worker_id;
    helper->cores = offer.cores;
    helper->memory_mb = offer.memory_mb;
    for (const std::string& attempt_id : offer.attempt_ids) {
      if (builds_.contains(attempt_id)) helper->builds.try_emplace(attempt_id);
    }
  }
  FillAll();
}

void ActionQueue::Tick() {
  const MutexLock lock(mutex_);
  const absl::Time now = clock_();
  for (const auto& [id, helper] : helpers_) {
    if (now - helper->last_heard > kHelperTimeout) RevokeLeases(*helper, [](const auto&, const auto&) { return true; });
  }
  FillAll();
  for (auto& [id, build] : builds_) {
    for (; !build.completed.empty() && build.completed.front().first <= now; build.completed.pop_front()) {
      const OperationPtr& operation = build.completed.front().second;
      const auto named = build.by_name.find(OperationName(operation->state.action_digest));
      if (named != build.by_name.end() && named->second == operation) build.by_name.erase(named);
    }
    Demand& demand = build.demand;
    if (!build.queued.empty() || demand.running > 0) demand.last_active = now;
    demand.backlog_since = build.queued.empty() ? absl::InfiniteFuture() : std::min(demand.backlog_since, now);
  }
}

std::map<std::string, ActionQueue::Demand> ActionQueue::Demands() const {
  const MutexLock lock(mutex_);
  std::map<std::string, Demand> demands;
  for (const auto& [id, build] : builds_) (demands[id] = build.demand).queued = static_cast<int>(build.queued.size());
  return demands;
}

absl::Status ActionQueue::Submit(const std::string& attempt_id, const bazel::Digest& digest,
                                 const bazel::Action& action) {
  const MutexLock lock(mutex_);
  const auto found = builds_.find(attempt_id);
  if (found == builds_.end()) return absl::FailedPreconditionError("the farm runs no actions for this build");
  Build& build = found->second;
  const std::string name = OperationName(digest);
  if (const OperationPtr same = Find(attempt_id, name); same != nullptr && same->state.stage != Stages::COMPLETED)
    return absl::OkStatus();
  if (build.queued.size() + build.demand.running >= kMaxActionsOfBuild) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a build may have ", kMaxActionsOfBuild, " actions at once; lower its --jobs"));
  }
  const auto operation = std::make_shared<Operation>();
  operation->attempt_id = attempt_id;
  operation->action = action;
  operation->state.action_digest = digest;
  operation->min_memory_mb = build.memory_mb;
  build.by_name[name] = operation;
  build.queued.push_back(operation);
  build.demand.last_active = clock_();
  if (build.queued.size() == 1) FillAll();  // Otherwise the helpers are full.
  return absl::OkStatus();
}

absl::StatusOr<ActionQueue::OperationState> ActionQueue::Await(const std::string& attempt_id, const std::string& name,
                                                               ExecutionStage known, absl::Duration timeout) {
  const MutexLock lock(mutex_);
  const OperationPtr operation = Find(attempt_id, name);
  if (operation == nullptr) return UnknownOperationError();
  operation->changed.Wait(
      mutex_, [&] { return operation->is_cancelled || operation->state.stage != known; }, timeout);
  if (operation->is_cancelled) return UnknownOperationError();
  return operation->state;
}

absl::Status ActionQueue::Cancel(const std::string& attempt_id, const std::string& name) {
  const MutexLock lock(mutex_);
  const OperationPtr operation = Find(attempt_id, name);
  if (operation == nullptr) return UnknownOperationError();
  const bool frees_a_core = operation->state.stage == Stages::EXECUTING;
  CancelLocked(operation);
  if (frees_a_core) FillAll();
  return absl::OkStatus();
}

v1::TakeActionsResponse ActionQueue::Take(const std::string& worker_id, const v1::TakeActionsRequest& request,
                                          absl::Duration timeout) {
  const MutexLock lock(mutex_);
  const auto found = helpers_.find(worker_id);
  // A worker that is no helper waits too, so that it does not call again at once.
  const std::shared_ptr<Helper> helper = found == helpers_.end() ? std::make_shared<Helper>() : found->second;
  const int64_t call = ++helper->last_call;
  helper->changed.NotifyAll();
  helper->last_heard = clock_();
  for (auto& [attempt_id, standing] : helper->builds)
    standing.is_ready = absl::c_linear_search(request.ready_attempt_ids(), attempt_id);
  const std::set<std::string> running(request.lease_ids().begin(), request.lease_ids().end());
  RevokeLeases(*helper, [&](const std::string& id, const ActionLease& lease) {
    return lease.is_delivered && !running.contains(id);
  });
  Fill(*helper);
  helper->changed.Wait(
      mutex_, [&] { return helper->has_news || helper->last_call != call; }, timeout);

  v1::TakeActionsResponse response;
  if (helper->last_call != call) return response;
  helper->has_news = false;
  for (auto& [id, lease] : helper->leases) {
    if (std::exchange(lease.is_delivered, true)) continue;
    v1::ActionLease& delivered = *response.add_leases();
    delivered.set_id(id);
    delivered.set_attempt_id(lease.operation->attempt_id);
    *delivered.mutable_action() = lease.operation->action;
    delivered.set_memory_mb(lease.memory_mb);
  }
  for (const std::string& id : running) {
    if (!helper->leases.contains(id)) response.add_cancelled_lease_ids(id);
  }
  return response;
}

std::optional<ActionQueue::LeasedAction> ActionQueue::FindLease(const std::string& worker_id,
                                                                const std::string& lease_id) const {
  const MutexLock lock(mutex_);
  const auto helper = helpers_.find(worker_id);
  if (helper == helpers_.end() || !helper->second->leases.contains(lease_id)) return std::nullopt;
  const Operation& operation = *helper->second->leases.at(lease_id).operation;
  return LeasedAction{operation.attempt_id, operation.state.action_digest, operation.action.do_not_cache()};
}

void ActionQueue::Finish(const std::string& worker_id, const v1::FinishActionRequest& request) {
  const MutexLock lock(mutex_);
  const auto found = helpers_.find(worker_id);
  if (found == helpers_.end() || !found->second->leases.contains(request.lease_id())) return;
  Helper& helper = *found->second;
  const ActionLease lease = helper.leases.at(request.lease_id());
  Operation& operation = *lease.operation;
  EndLease(operation);
  if (const int64_t largest_mb = request.out_of_memory() ? LargestHelperMemoryMb(operation.attempt_id) : 0;
      largest_mb > lease.memory_mb) {
    operation.min_memory_mb = std::min(largest_mb, kMemoryGrowth * lease.memory_mb);
    Requeue(lease.operation);
    return FillAll();
  }
  Standing& standing = helper.builds.at(operation.attempt_id);
  standing.failures_in_a_row = HasSucceeded(request.response()) ? 0 : standing.failures_in_a_row + 1;
  if (standing.failures_in_a_row >= kFailuresBeforePause) standing.paused_until = clock_() + kFailurePause;
  Complete(lease.operation, request.response());
  Fill(helper);
}

ActionQueue::OperationPtr ActionQueue::Find(const std::string& attempt_id, const std::string& name) const {
  const auto build = builds_.find(attempt_id);
  if (build == builds_.end()) return nullptr;
  const auto found = build->second.by_name.find(name);
  return found == build->second.by_name.end() ? nullptr : found->second;
}

bool ActionQueue::LeaseNext(Helper& helper) {
  const absl::Time now = clock_();
  if (std::ssize(helper.leases) >= helper.cores || now - helper.last_heard > kHelperTimeout) return false;
  Build* neediest = nullptr;
  std::list<OperationPtr>::iterator next;
  for (const auto& [attempt_id, standing] : helper.builds) {
    Build& build = builds_.at(attempt_id);
    if (!standing.is_ready || now < standing.paused_until) continue;
    // After a pause, one action is enough to see whether the helper works again.
    const auto is_of_build = [&, &id = attempt_id](const auto& lease) {
      return lease.second.operation->attempt_id == id;
    };
    if (standing.failures_in_a_row >= kFailuresBeforePause && absl::c_any_of(helper.leases, is_of_build)) continue;
    if (neediest != nullptr && neediest->demand.running <= build.demand.running) continue;
    const auto first = absl::c_find_if(
        build.queued, [&](const OperationPtr& each) { return each->min_memory_mb <= helper.memory_mb; });
    if (first != build.queued.end()) std::tie(neediest, next) = std::pair(&build, first);
  }
  if (neediest == nullptr) return false;
  // No smaller action overtakes one that waits for memory, or a large one would never run.
  const int64_t memory_mb = std::max((*next)->min_memory_mb, helper.memory_mb / helper.cores);
  if (helper.used_memory_mb + memory_mb > helper.memory_mb) return false;

  const OperationPtr operation = *next;
  neediest->queued.erase(next);
  ++neediest->demand.running;
  operation->worker_id = helper.worker_id;
  operation->lease_id = absl::StrCat(lease_prefix_, ++last_lease_);
  operation->state.stage = Stages::EXECUTING;
  operation->changed.NotifyAll();
  helper.leases[operation->lease_id] = {operation, memory_mb};
  helper.used_memory_mb += memory_mb;
  helper.has_news = true;
  helper.changed.NotifyAll();
  return true;
}

void ActionQueue::Fill(Helper& helper) {
  while (LeaseNext(helper)) {
  }
}

void ActionQueue::FillAll() {
  for (const auto& [id, helper] : helpers_) Fill(*helper);
}

void ActionQueue::EndLease(Operation& operation) {
  Helper& helper = *helpers_.at(std::exchange(operation.worker_id, ""));
  helper.used_memory_mb -= helper.leases.extract(operation.lease_id).mapped().memory_mb;
  --builds_.at(operation.attempt_id).demand.running;
}

void ActionQueue::RevokeLeases(Helper& helper,
                               absl::FunctionRef<bool(const std::string& id, const ActionLease&)> is_lost) {
  std::vector<OperationPtr> lost;
  for (const auto& [id, lease] : helper.leases) {
    if (is_lost(id, lease)) lost.push_back(lease.operation);
  }
  for (const OperationPtr& operation : lost) {
    EndLease(*operation);
    if (++operation->lost_leases < kMaxLostLeases) {
      Requeue(operation);
      continue;
    }
    bazel::ExecuteResponse response;
    *response.mutable_status() = ToStatusMessage(absl::UnavailableError("the action lost one helper after another"));
    Complete(operation, std::move(response));
  }
}

void ActionQueue::Requeue(const OperationPtr& operation) {
  builds_.at(operation->attempt_id).queued.push_front(operation);
  operation->state.stage = Stages::QUEUED;
  operation->changed.NotifyAll();
}

void ActionQueue::Complete(const OperationPtr& operation, bazel::ExecuteResponse response) {
  builds_.at(operation->attempt_id).completed.emplace_back(clock_() + kResultLifetime, operation);
  operation->state.stage = Stages::COMPLETED;
  operation->state.response = std::move(response);
  operation->changed.NotifyAll();
}

void ActionQueue::CancelLocked(const OperationPtr& operation) {
  Build& build = builds_.at(operation->attempt_id);
  if (operation->state.stage == Stages::QUEUED) build.queued.remove(operation);
  if (operation->state.stage == Stages::EXECUTING) {
    Helper& helper = *helpers_.at(operation->worker_id);
    EndLease(*operation);
    helper.has_news = true;
    helper.changed.NotifyAll();
  }
  build.by_name.erase(OperationName(operation->state.action_digest));
  operation->is_cancelled = true;
  operation->changed.NotifyAll();
}

int64_t ActionQueue::LargestHelperMemoryMb(const std::string& attempt_id) const {
  int64_t largest_mb = 0;
  for (const auto& [id, helper] : helpers_) {
    if (helper->builds.contains(attempt_id)) largest_mb = std::max(largest_mb, helper->memory_mb);
  }
  return largest_mb;
}

}  // namespace wheelfarm
