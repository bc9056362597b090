#pragma once

#include <list>
#include <memory>
#include <string>

#include "tests/simulation/invariant_checker.h"
#include "worker/sync/sync_loop.h"

namespace wheelfarm::simulation {

// The real worker's loop, around attempts that keep to workers.proto and build nothing.
class Worker : private SyncLoop::Host {
 public:
  Worker(World& world, Ledger& ledger, std::string name);

  // Either way it comes back later, as a new run.
  void Kill();
  void ShutDown();

  const std::string& name() const { return name_; }
  bool is_idle() const { return run_ != nullptr && run_->loop.is_idle(); }
  Link link;

 private:
  struct Attempt {
    v1::Assignment assignment;
    absl::Time build_end;
    bool has_cache = false;
    int64_t printed = 0;
    int64_t delivered = 0;
    bool has_kept_wheel = false;
    v1::Attempt::State outcome = v1::Attempt::SUCCEEDED;
    bool is_over = false;
    // Set once it is told to stop. It keeps its share until then.
    absl::Time cleared_up = absl::InfiniteFuture();
  };
  class AttemptHandle;
  struct Run {
    std::string id;
    SyncLoop loop;
  };
  // Whatever is under way for a run or an attempt ends with it.
  using AttemptRef = std::weak_ptr<Attempt>;

  void Start();
  void Sync(const std::weak_ptr<Run>& run, const v1::SyncRequest& request);

  v1::Worker Describe() override;
  std::unique_ptr<SyncLoop::Attempt> Start(const v1::Assignment& given) override;
  void Report(const v1::FinishAttemptRequest& report) override;
  // Helpers have a scenario of their own, in helping.cc.
  void Help(const std::vector<v1::HelpAssignment>& /*assignments*/) override {}

  void Advance(const AttemptRef& ref);
  void AppendLog(const AttemptRef& ref);
  void Finish(const AttemptRef& ref);
  // Makes a call about the attempt, tells `accepted` if it worked, and goes on.
  void Report(const AttemptRef& ref, const std::function<absl::StatusOr<int64_t>(Coordinator&)>& handle,
              const std::function<void(Attempt&, int64_t)>& accepted);

  World& world_;
  Ledger& ledger_;
  const std::string name_;
  const Caller caller_;
  // It fails nearly all that it is given.
  const bool is_broken_;
  int runs_ = 0;
  std::shared_ptr<Run> run_;
};

}  // namespace wheelfarm::simulation
