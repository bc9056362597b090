#include "tests/simulation/worker.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include "common/base/status.h"

namespace wheelfarm::simulation {
namespace {

// Of a wheel that the attempt built.
std::string DigestOf(const v1::Assignment& assignment) {
  return assignment.has_kept_wheel() ? assignment.kept_wheel().file().sha256() : "wheel of " + assignment.attempt_id();
}

}  // namespace

Worker::Worker(World& world, Ledger& ledger, std::string name)
    : world_(world),
      ledger_(ledger),
      name_(std::move(name)),
      caller_{"worker", v1::Token::WORKER, "", name_},
      is_broken_(world.Chance(15)) {
  ledger_.cores[name_] = 2 + 2 * world_.Below(3);
  world_.After(world_.UpTo(absl::Seconds(30)), [this] { Start(); });
}

void Worker::Start() {
  const std::string id = absl::StrCat("run", ++runs_);
  run_ = std::make_shared<Run>(Run{id, SyncLoop(*this, id, absl::InfiniteDuration(), world_.now)});
  Sync(run_, run_->loop.NextRequest());
}

void Worker::Kill() {
  if (run_ == nullptr) return;
  ++world_.tally["kills of a worker"];
  if (world_.Chance(60))  // Otherwise its machine lost power, and no connection was closed.
    world_.Serve([&](Coordinator& coordinator) { coordinator.scheduler->Disconnect(name_, run_->id); });
  run_.reset();
  world_.After(world_.UpTo(world_.Chance(50) ? absl::Seconds(5) : 3 * world_.policy.lease), [this] { Start(); });
}

void Worker::ShutDown() {
  if (run_ != nullptr) Sync(run_, run_->loop.Deregister());
  Kill();
}

v1::Worker Worker::Describe() {
  v1::Worker worker;
  worker.set_name(name_);
  worker.mutable_machine()->set_cores(ledger_.cores.at(name_));
  worker.mutable_machine()->set_memory_mb(16000);
  worker.mutable_machine()->set_free_disk_mb(!world_.is_calm() && world_.Chance(5) ? 10 : 100000);
  v1::Toolchain& toolchain = *worker.add_toolchains();
  toolchain.set_name("host");
  toolchain.set_python("3.11.2");
  toolchain.set_bazel("4.2.3");
  toolchain.set_gcc("12.2.0");
  return worker;
}

void Worker::Sync(const std::weak_ptr<Run>& run, const v1::SyncRequest& request) {
  const auto hear = [this, request](Coordinator& coordinator) -> absl::StatusOr<v1::SyncResponse> {
    RETURN_IF_ERROR(coordinator.scheduler->Sync(request, caller_));
    v1::SyncResponse orders = coordinator.scheduler->reader().AssignmentsFor(name_, request.run_id());
    if (!orders.assignments().empty()) ledger_.last_heard[name_] = world_.now;
    return orders;
  };
  world_.Call<v1::SyncResponse>(link, hear, [this, run](const absl::StatusOr<v1::SyncResponse>& orders) {
    if (run.expired()) return;
    const SyncLoop::Next next = run_->loop.HandleReply(orders, world_.now);
    if (next.end) {
      Require(!run_->loop.has_joined(), "a worker that had joined gave up on its coordinator");
      return Kill();
    }
    // The coordinator would hold a call back for up to its interval, and a failure takes its time too.
    const absl::Duration held = orders.ok() ? world_.policy.sync_interval() : absl::Seconds(2);
    world_.After(next.pause + held / 2 + world_.UpTo(held / 2), [this, run] {
      if (!run.expired()) Sync(run, run_->loop.NextRequest());
    });
  });
}

class Worker::AttemptHandle : public SyncLoop::Attempt {
 public:
  AttemptHandle(World& world, std::shared_ptr<Worker::Attempt> attempt) : world_(world), attempt_(std::move(attempt)) {}

  void Stop() override {
    attempt_->cleared_up = std::min(attempt_->cleared_up, world_.now + world_.UpTo(absl::Seconds(5)));
  }
  bool HasEnded() const override { return attempt_->is_over || attempt_->cleared_up <= world_.now; }

 private:
  World& world_;
  const std::shared_ptr<Worker::Attempt> attempt_;
};

std::unique_ptr<SyncLoop::Attempt> Worker::Start(const v1::Assignment& given) {
  const auto attempt = std::make_shared<Attempt>(
      Attempt{given, world_.now + world_.UpTo(absl::Seconds(given.has_kept_wheel() ? 5 : 90))});
  attempt->has_kept_wheel = given.has_kept_wheel() || given.preflight();
  if (world_.Chance(is_broken_ ? 90 : 20)) {
    attempt->outcome = world_.Chance(50) ? v1::Attempt::FAILED : v1::Attempt::WORKER_FAULT;
    attempt->has_kept_wheel = attempt->has_kept_wheel || world_.Chance(70);  // It fails before it has one to keep.
  }
  Advance(attempt);
  return std::make_unique<AttemptHandle>(world_, attempt);
}

// Each of these attempts ends only once the coordinator has taken its report, or has superseded it.
void Worker::Report(const v1::FinishAttemptRequest& /*report*/) {
  Require(false, "a worker gave up an attempt that was over");
}

void Worker::Advance(const AttemptRef& ref) {
  const std::shared_ptr<Attempt> attempt = ref.lock();
  if (attempt == nullptr || attempt->is_over || attempt->cleared_up != absl::InfiniteFuture()) return;
  const v1::Assignment assignment = attempt->assignment;
  const bool is_building = world_.now < attempt->build_end;
  if (is_building) attempt->printed += 1 + world_.Below(40);
  if (!attempt->has_cache) {
    const auto open = [id = assignment.attempt_id()](Coordinator& coordinator) -> absl::StatusOr<int64_t> {
      RETURN_IF_ERROR(coordinator.scheduler->OpenCache(id, "print", id).status());
      return 0;
    };
    Report(ref, open, [](Attempt& opened, int64_t) { opened.has_cache = true; });
  } else if (attempt->delivered < attempt->printed) {
    AppendLog(ref);
  } else if (!attempt->has_kept_wheel) {
    const auto keep = [this, assignment](Coordinator& coordinator) -> absl::StatusOr<int64_t> {
      v1::KeptWheel kept;
      kept.mutable_file()->set_sha256(DigestOf(assignment));
      RETURN_IF_ERROR(coordinator.scheduler->KeepWheel(assignment.attempt_id(), kept));
      ledger_.promised_wheels[assignment.job_id()] = DigestOf(assignment);
      return 0;
    };
    Report(ref, keep, [](Attempt& kept, int64_t) { kept.has_kept_wheel = true; });
  } else {
    Finish(ref);
  }
}

void Worker::AppendLog(const AttemptRef& ref) {
  const Attempt attempt = *ref.lock();
  const auto append = [this, id = attempt.assignment.attempt_id(), offset = attempt.delivered,
                       end = attempt.printed](Coordinator& coordinator) -> absl::StatusOr<int64_t> {
    const auto check_running = [&] { return coordinator.scheduler->reader().CheckRunning(id); };
    ASSIGN_OR_RETURN(const int64_t size,
                     coordinator.logs->Append(id, offset, LogText(offset, end - offset), check_running));
    int64_t& promised = ledger_.promised_log_sizes[id];
    if (offset < promised) ++world_.tally["pieces of a log sent again"];
    Require(size == std::max(promised, end), "a log has a gap or a repeat");
    return promised = size;
  };
  Report(ref, append, [](Attempt& logged, int64_t size) { logged.delivered = size; });
}

void Worker::Finish(const AttemptRef& ref) {
  const v1::Assignment assignment = ref.lock()->assignment;
  AttemptEnd end{ref.lock()->outcome};
  if (end.state == v1::Attempt::SUCCEEDED) end.report.add_checks()->set_result(v1::Check::PASSED);
  if (end.state == v1::Attempt::FAILED) end.diagnosis.set_cause("simulated");
  end.diagnosis.set_retry(
      std::array{"no", "same", "elsewhere", "fewer-jobs"}.at((assignment.job_id() + assignment.attempt_number()) % 4));
  end.progress.emplace().set_parallel_jobs(assignment.most_parallel_jobs() > 0 ? assignment.most_parallel_jobs() : 4);
  end.wheel.set_id(DigestOf(assignment));
  end.wheel.set_filename(DigestOf(assignment));
  end.wheel.mutable_file()->set_sha256(DigestOf(assignment));
  const auto finish = [this, id = assignment.attempt_id(), end](Coordinator& coordinator) -> absl::StatusOr<int64_t> {
    const absl::Status status = coordinator.scheduler->EndAttempt(id, end);
    const bool was_accepted_before = ledger_.promised_ends.contains(id);
    Require(status.ok() || !was_accepted_before, "a report that was accepted cannot be repeated");
    RETURN_IF_ERROR(status);
    if (was_accepted_before) ++world_.tally["reports repeated"];
    ledger_.promised_ends[id] = v1::Attempt::State_Name(end.state);
    return 0;
  };
  Report(ref, finish, [](Attempt& finished, int64_t) { finished.is_over = true; });
}

void Worker::Report(const AttemptRef& ref, const std::function<absl::StatusOr<int64_t>(Coordinator&)>& handle,
                    const std::function<void(Attempt&, int64_t)>& accepted) {
  const auto checked = [this, handle, id = ref.lock()->assignment.attempt_id()](Coordinator& coordinator) {
    const std::string state = ledger_.StateOfAttempt(id);
    const bool is_running = state == "RUNNING";
    Require(coordinator.scheduler->reader().CheckOwner(id, name_).ok(), "a worker is refused its own attempt");
    Require(!is_running || !coordinator.scheduler->reader().CheckOwner(id, "another").ok(),
            "a worker may report on another's attempt");
    const int64_t commits = world_.commits();
    absl::StatusOr<int64_t> reply = handle(coordinator);
    if (absl::IsAborted(reply.status())) ++world_.tally["calls from a superseded attempt"];
    Require(!is_running || !absl::IsAborted(reply.status()), "a running attempt is taken for superseded");
    Require(is_running || (commits == world_.commits() && (!reply.ok() || ledger_.promised_ends.contains(id))),
            "a superseded attempt was heard");
    return reply;
  };
  world_.Call<int64_t>(link, checked, [this, ref, accepted](const absl::StatusOr<int64_t>& reply) {
    if (ref.expired()) return;
    if (reply.ok()) accepted(*ref.lock(), *reply);
    if (absl::IsAborted(reply.status())) ref.lock()->is_over = true;
    world_.After(world_.UpTo(absl::Seconds(12)), [this, ref] { Advance(ref); });
  });
}

}  // namespace wheelfarm::simulation
