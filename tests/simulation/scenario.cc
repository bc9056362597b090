#include "tests/simulation/scenario.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <deque>

#include "common/base/status.h"
#include "common/resolver/resolve.h"
#include "tests/simulation/worker.h"

namespace wheelfarm::simulation {
namespace {

constexpr absl::Duration kStorm = absl::Minutes(10);
constexpr absl::Duration kMaxCalm = absl::Hours(6);

// Few, so that users often ask for the same; of several sizes, and with a preflight of the first.
const std::vector<JobTemplate>& Orders() {
  static const std::vector<JobTemplate> kOrders = [] {
    const Catalog catalog = Must(Catalog::Load());
    std::vector<JobTemplate> orders;
    for (int number = 0; number < 12; ++number) {
      v1::Request request;
      request.set_sample(true);
      request.add_bazel_flag(absl::StrCat("--define=n=", number % 11));
      v1::PlanResponse plan = Must(ResolveRequest(request, catalog, [](const fs::path&) { return Sha256Hex("tree"); }));
      plan.mutable_needs()->set_most_cores(1 << number % 3);
      orders.push_back(JobTemplate::For(plan.spec(), plan.needs(), catalog));
    }
    orders.back().preflight = true;
    return orders;
  }();
  return kOrders;
}

class Story {
 public:
  Story(uint64_t seed, const fs::path& directory) : world_(seed, directory) {
    for (int count = 1 + world_.Below(4); count > 0; --count)
      workers_.emplace_back(world_, ledger_, absl::StrCat("w", count));
    Scatter(5 + world_.Below(20), [this] { Submit(); });
    Scatter(world_.Below(8), [this] { Cancel(); });
    Scatter(world_.Below(3), [this] { Drain(SomeWorker().name(), /*undo=*/world_.Chance(30)); });
    Scatter(world_.Below(6), [this] { world_.KillCoordinator(); });
    Scatter(world_.Below(3), [this] { world_.FillDisk(world_.UpTo(absl::Minutes(1))); });
    Scatter(world_.Below(6), [this] { SomeWorker().Kill(); });
    Scatter(world_.Below(3), [this] { SomeWorker().ShutDown(); });
    Scatter(world_.Below(6),
            [this] { SomeWorker().link.cut_until = world_.now + world_.UpTo(4 * world_.policy.lease); });
  }

  Outcome Run() {
    RunUntil(world_.now + kStorm);
    world_.Calm();
    RunUntil(world_.now + 3 * world_.policy.lease);  // The last late message has arrived.
    for (const absl::Time give_up = world_.now + kMaxCalm; !HasSettled(); RunUntil(world_.now + absl::Seconds(20))) {
      Require(world_.now < give_up, "a job never ended");
      for (const std::string& name : ledger_.snapshot().held_workers) Drain(name, /*undo=*/true);
    }
    ledger_.CheckLogs();
    return {world_.tally, ledger_.history()};
  }

 private:
  void Scatter(int count, const std::function<void()>& event) {
    for (; count > 0; --count) world_.After(world_.UpTo(kStorm), event);
  }

  void RunUntil(absl::Time end) {
    while (world_.now < end) {
      ++world_.tally["steps"];
      if (world_.Step()) ledger_.Check();
    }
  }

  bool HasSettled() {
    return world_.coordinator() != nullptr && absl::c_all_of(workers_, std::mem_fn(&Worker::is_idle)) &&
           absl::c_none_of(ledger_.snapshot().jobs, [](const auto& entry) { return entry.second.is_active(); });
  }

  Worker& SomeWorker() { return workers_[world_.Below(static_cast<int>(workers_.size()))]; }
  Caller SomeUser() { return {absl::StrCat("user", world_.Below(3)), v1::Token::SUBMITTER}; }

  void Ask(const std::function<absl::Status(Coordinator&)>& handle) {
    const auto reply = [handle](Coordinator& coordinator) -> absl::StatusOr<bool> {
      RETURN_IF_ERROR(handle(coordinator));
      return true;
    };
    world_.Call<bool>(users_link_, reply, [](const absl::StatusOr<bool>&) {});
  }

  void Submit() {
    SubmitCall call{SomeUser(), static_cast<v1::Asker::Priority>(world_.Below(4))};
    const int count = world_.Chance(80) ? 1 : 3;
    for (int index = world_.Below(12); std::ssize(call.submissions) < count; index += 2)
      call.submissions.push_back({Orders()[index % 12], /*force=*/world_.Chance(20)});
    Ask([this, call](Coordinator& coordinator) {
      ASSIGN_OR_RETURN(const std::vector<v1::SubmitResponse> answers, coordinator.scheduler->Submit(call));
      for (std::size_t index = 0; index < answers.size(); ++index) Note(call, call.submissions[index], answers[index]);
      return absl::OkStatus();
    });
  }

  void Note(const SubmitCall& call, const Submission& submission, const v1::SubmitResponse& answer) {
    const bool had_wheel = absl::c_any_of(ledger_.snapshot().jobs, [&](const auto& entry) {
      return entry.second.spec_id == submission.job_template.spec_id && !entry.second.wheel_sha256.empty();
    });
    Require(answer.job().has_wheel() == (had_wheel && !submission.force), "a wheel that exists is being built again");
    ++world_.tally["submissions " + v1::SubmitResponse::Outcome_Name(answer.outcome())];
    ledger_.promised_specs[answer.job().id()] = submission.job_template.spec_id;
    if (!answer.job().has_wheel()) ledger_.promised_askers.emplace(answer.job().id(), call.caller.name);
  }

  void Cancel() {
    const int64_t id = std::ssize(ledger_.snapshot().jobs) - world_.Below(3);
    const bool for_everyone = world_.Chance(20);
    if (for_everyone) ledger_.cancelled_for_everyone.insert(id);
    const Caller caller = for_everyone ? Caller{"admin", v1::Token::ADMINISTRATOR} : SomeUser();
    Ask([=](Coordinator& coordinator) { return coordinator.scheduler->Cancel(id, caller, for_everyone); });
  }

  void Drain(const std::string& name, bool undo) {
    v1::DrainWorkerRequest request;
    request.set_name(name);
    request.set_undo(undo);
    Ask([request](Coordinator& coordinator) { return coordinator.scheduler->Drain(request, {"admin"}); });
  }

  World world_;
  Ledger ledger_{world_};
  std::deque<Worker> workers_;
  Link users_link_;
};

}  // namespace

Outcome RunSeed(uint64_t seed, const fs::path& directory) { return Story(seed, directory).Run(); }

}  // namespace wheelfarm::simulation
