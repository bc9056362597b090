#include "tests/simulation/helping.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include <list>
#include <optional>

#include "coordinator/execution/cache_view.h"
#include "coordinator/execution/helper_pool.h"

namespace wheelfarm::simulation {
namespace {

using HelpStages = bazel::ExecuteOperationMetadata;

constexpr int kFaultySteps = 600;
constexpr int kCalmSteps = 2000;
constexpr int64_t kCompileMb = 1000;

// An action's right result names the action, so that a result which reaches another action or build shows.
bazel::ActionResult ResultOf(const bazel::Digest& command) {
  bazel::ActionResult result;
  result.add_output_files()->set_path(command.hash());
  return result;
}

// One action in sixteen needs three times the usual memory.
bool IsHungry(const bazel::Digest& command) { return command.hash()[0] == '0'; }

struct HelpedBuild {
  v1::Job job;
  Lease lease;
  std::vector<bazel::Digest> unfinished;
  std::vector<bazel::Digest> all;

  const std::string& attempt_id() const { return job.attempts(0).id(); }
};

struct SimulatedHelper {
  v1::Worker worker;
  std::map<std::string, v1::ActionLease> running;
  absl::Time silent_until = absl::InfinitePast();
};

// All that a coordinator's process holds of helpers.
struct HelpingCoordinator {
  HelpingCoordinator(const Clock& clock, const fs::path& directory)
      : actions(clock), pool(actions, grants, clock), cache(Must(BazelCache::Open(directory, 64 << 20, grants))) {}

  CacheGrants grants;
  AttemptGrants attempt_grants{grants};
  ActionQueue actions;
  HelperPool pool;
  std::unique_ptr<BazelCache> cache;
};

class HelpingScenario {
 public:
  HelpingScenario(uint64_t seed, fs::path directory) : random_(seed), directory_(std::move(directory)) {
    for (int i = 0; i < 4; ++i) {
      v1::Worker& worker = helpers_.emplace_back().worker;
      worker.set_id(absl::StrCat("helper", i));
      worker.add_toolchains();
      worker.mutable_machine()->set_cores(1 + Below(4));
      worker.mutable_machine()->set_memory_mb(kCompileMb * (1 + Below(8)));
      if (i > 0) worker.mutable_machine()->add_cpu_features("avx2");
    }
    Restart();
  }

  Tally Run() {
    for (int step = 0; step < kFaultySteps; ++step) {
      InjectFaults();
      Step();
    }
    is_calm_ = true;
    for (SimulatedHelper& helper : helpers_) helper.worker.clear_shares();
    for (int step = 0; step < kCalmSteps && !builds_.empty(); ++step) Step();
    Require(builds_.empty(), "an action was never answered");
    Step();
    Require(!coordinator_->grants.OldestJobGrantTime(), "a helper has kept its token after the builds");
    return tally_;
  }

 private:
  int Below(int limit) { return static_cast<int>(random_() % limit); }
  bool Fault(int one_in) { return !is_calm_ && Below(one_in) == 0; }

  void Restart() {
    coordinator_.reset();
    coordinator_.emplace([this] { return now_; }, directory_);
    for (const HelpedBuild& build : builds_) Announce(build);
  }

  void Announce(const HelpedBuild& build) {
    coordinator_->attempt_grants.OnCacheOpened(build.job, build.lease);
    coordinator_->pool.OnCacheOpened(build.job, build.lease);
  }

  void StartBuild() {
    HelpedBuild& build = builds_.emplace_back();
    build.job.set_id(++last_job_);
    build.job.mutable_needs()->set_memory_per_compile_mb(kCompileMb);
    build.job.add_attempts()->set_id(absl::StrCat("attempt", last_job_));
    build.job.mutable_attempts(0)->set_toolchain_fingerprint("shared");
    if (Below(2) == 0) build.job.mutable_spec()->add_isa("avx2");
    if (Below(2) == 0) build.job.mutable_spec()->add_bazel_flags(build.attempt_id());
    build.lease = {.worker_id = "lead", .cache_token_sha256 = build.attempt_id()};
    for (int i = 1 + Below(30); i > 0; --i) build.all.push_back(BlobDigest(absl::StrCat(last_job_, " ", i)));
    build.unfinished = build.all;
    Announce(build);
  }

  void EndBuild(const HelpedBuild& build) {
    const CacheView shared(*coordinator_->cache, {"shared"});
    for (const bazel::Digest& action : build.all) {
      const absl::StatusOr<bazel::ActionResult> result = shared.GetResult(action);
      Require(!result.ok() || build.job.spec().bazel_flags().empty(), "a user's code has written to the shared cache");
      Require(!result.ok() || result->output_files(0).path() == action.hash(), "the cache has a wrong result");
      tally_["results of helpers in the shared cache"] += result.ok() ? 1 : 0;
    }
    coordinator_->attempt_grants.OnLeaseEnded(build.lease);
    coordinator_->pool.OnLeaseEnded(build.lease);
  }

  void InjectFaults() {
    if (builds_.size() < 6 && Fault(10)) StartBuild();
    if (!builds_.empty() && Fault(100)) builds_.front().unfinished.clear();
    if (Fault(300)) Restart();
    SimulatedHelper& helper = helpers_[Below(4)];
    if (Fault(50)) helper.running.clear();
    if (Fault(50)) helper.silent_until = now_ + absl::Seconds(Below(40));
    if (Fault(30))
      helper.worker.shares().empty() ? static_cast<void>(helper.worker.add_shares()) : helper.worker.clear_shares();
  }

  void Step() {
    now_ += absl::Milliseconds(500);
    for (HelpedBuild& build : builds_)
      std::erase_if(build.unfinished, [&](const auto& action) { return Follow(build, action); });
    builds_.remove_if([&](const HelpedBuild& build) {
      if (build.unfinished.empty()) EndBuild(build);
      return build.unfinished.empty();
    });
    coordinator_->pool.Tick([&] {
      std::vector<v1::Worker> workers;
      for (const SimulatedHelper& helper : helpers_) workers.push_back(helper.worker);
      return workers;
    });
    for (SimulatedHelper& helper : helpers_) {
      if (now_ < helper.silent_until) continue;
      Work(helper);
      Poll(helper);
      CheckLimits(helper);
    }
  }

  // Does what the build's own worker would for one action, and returns whether that is the end of the action.
  bool Follow(const HelpedBuild& build, const bazel::Digest& digest) {
    ActionQueue& actions = coordinator_->actions;
    const auto state =
        actions.Await(build.attempt_id(), OperationName(digest), HelpStages::UNKNOWN, absl::ZeroDuration());
    if (!state.ok()) {
      bazel::Action action;
      *action.mutable_command_digest() = digest;
      Require(actions.Submit(build.attempt_id(), digest, action).ok(), "a running build's action was refused");
      return false;
    }
    // Once the faults stop, helpers must finish all but an action whose only large enough helper has left.
    const bool may_take_back = !is_calm_ || (IsHungry(digest) && state->stage == HelpStages::QUEUED);
    if (state->stage != HelpStages::COMPLETED)
      return may_take_back && Below(100) == 0 && actions.Cancel(build.attempt_id(), OperationName(digest)).ok();
    const bool has_succeeded = HasSucceeded(state->response);
    Require(!has_succeeded || state->response.result().output_files(0).path() == digest.hash(),
            "a build got a wrong result");
    ++tally_[has_succeeded ? "actions that helpers ran" : "actions that went back to their builds"];
    return true;
  }

  void Work(SimulatedHelper& helper) {
    std::erase_if(helper.running, [&](const auto& entry) {
      if (Below(4) != 0) return false;
      const v1::ActionLease& lease = entry.second;
      v1::FinishActionRequest report;
      report.set_lease_id(lease.id());
      report.set_out_of_memory(IsHungry(lease.action().command_digest()) && lease.memory_mb() < 3 * kCompileMb);
      tally_["actions out of memory"] += report.out_of_memory() ? 1 : 0;
      if (report.out_of_memory()) {
        *report.mutable_response()->mutable_status() = ToStatusMessage(absl::ResourceExhaustedError("memory"));
      } else if (Fault(15)) {
        report.mutable_response()->mutable_result()->set_exit_code(1);
      } else {
        *report.mutable_response()->mutable_result() = ResultOf(lease.action().command_digest());
      }
      for (int calls = Fault(10) ? Below(3) : 1; calls > 0; --calls)
        coordinator_->pool.FinishAction(helper.worker.id(), report, *coordinator_->cache);
      return true;
    });
  }

  void Poll(SimulatedHelper& helper) {
    v1::TakeActionsRequest request;
    for (const v1::HelpAssignment& help : coordinator_->pool.AssignmentsFor(helper.worker.id())) {
      Require(helper.worker.shares().empty(), "a worker with a job is helping");
      Require(help.attempt().spec().isa_size() <= helper.worker.machine().cpu_features_size(),
              "a helper lacks a CPU feature");
      request.add_ready_attempt_ids(help.attempt().attempt_id());
    }
    for (const auto& [id, lease] : helper.running) request.add_lease_ids(id);
    const v1::TakeActionsResponse response =
        coordinator_->actions.Take(helper.worker.id(), request, absl::ZeroDuration());
    if (Fault(15)) return;
    for (const std::string& id : response.cancelled_lease_ids()) helper.running.erase(id);
    tally_["actions taken from their helpers"] += response.cancelled_lease_ids_size();
    for (const v1::ActionLease& lease : response.leases()) helper.running[lease.id()] = lease;
  }

  static void CheckLimits(const SimulatedHelper& helper) {
    int64_t memory_mb = 0;
    for (const auto& [id, lease] : helper.running) memory_mb += lease.memory_mb();
    Require(std::ssize(helper.running) <= helper.worker.machine().cores(), "a helper has more actions than cores");
    Require(memory_mb <= helper.worker.machine().memory_mb(), "a helper's actions have more memory than it has");
  }

  std::mt19937_64 random_;
  const fs::path directory_;
  absl::Time now_ = absl::UnixEpoch();
  bool is_calm_ = false;
  int64_t last_job_ = 0;
  std::list<HelpedBuild> builds_;
  std::vector<SimulatedHelper> helpers_;
  std::optional<HelpingCoordinator> coordinator_;
  Tally tally_;
};

}  // namespace

Tally RunHelpingSeed(uint64_t seed, const fs::path& directory) {
  const absl::Cleanup remove = [&] { RemoveTree(directory).IgnoreError(); };
  return HelpingScenario(seed, directory).Run();
}

}  // namespace wheelfarm::simulation
