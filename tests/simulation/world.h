// One simulated farm: time, chance, the network, and the real scheduler and store on a disk that fails.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>

#include "coordinator/events/attempt_grants.h"
#include "coordinator/scheduler/scheduler.h"
#include "coordinator/storage/log_store.h"

namespace wheelfarm::simulation {

// A broken invariant ends the run.
inline void Require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

template <typename Value>
Value Must(absl::StatusOr<Value> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// How often each thing happened, so that a run in which nothing did cannot pass for a test.
using Tally = std::map<std::string, int64_t>;

// All that a coordinator's process holds.
struct Coordinator {
  absl::Time start_time;
  std::unique_ptr<Database> database;
  BlobStore blobs;
  CacheGrants grants;
  AttemptGrants attempt_grants{grants};
  std::unique_ptr<LogStore> logs;
  std::unique_ptr<Scheduler> scheduler;
};

// A client's way to the coordinator.
struct Link {
  absl::Time cut_until = absl::InfinitePast();
};

class World {
 public:
  World(uint64_t seed, fs::path directory);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  // The library's distributions differ between its versions, so these are made by hand.
  int Below(int count) { return static_cast<int>(random_() % count); }
  bool Chance(int percent) { return Below(100) < percent; }
  absl::Duration UpTo(absl::Duration limit) { return limit * Below(1001) / 1000; }

  void After(absl::Duration delay, std::function<void()> event) { events_.emplace(now + delay, std::move(event)); }
  // Runs the next event, and returns whether the coordinator had a part in it.
  bool Step();

  // The request and the reply may each be lost, late or, for the request, repeated. `done` is called once: with a
  // reply, or with UNAVAILABLE.
  template <typename Response>
  void Call(Link& link, std::function<absl::StatusOr<Response>(Coordinator&)> handle,
            std::function<void(absl::StatusOr<Response>)> done) {
    const auto finish = [done = std::make_shared<decltype(done)>(std::move(done))](absl::StatusOr<Response> outcome) {
      if (*done) std::exchange(*done, nullptr)(std::move(outcome));
    };
    After(absl::Seconds(1) + UpTo(absl::Seconds(8)), [finish] { finish(absl::UnavailableError("no reply")); });
    for (int copies = IsStormy(repeats_) ? 2 : 1; copies > 0; --copies) {
      Carry(link, [this, &link, handle, finish] {
        absl::StatusOr<Response> reply;
        if (Serve([&](Coordinator& coordinator) { reply = handle(coordinator); }))
          Carry(link, [finish, reply] { finish(reply); });
      });
    }
  }

  // Returns whether the coordinator was up, and lived to the end of it.
  bool Serve(absl::FunctionRef<void(Coordinator&)> work);

  // At once, or between two commits of a call to come.
  void KillCoordinator();
  void FillDisk(absl::Duration time) { full_until_ = now + time; }
  // From now on nothing more goes wrong.
  void Calm();

  // Null while it is down.
  Coordinator* coordinator() { return coordinator_.get(); }
  bool is_calm() const { return is_calm_; }
  // How many transactions have been committed.
  int64_t commits() const { return commits_; }

  absl::Time now = absl::FromUnixSeconds(1'000'000'000);
  Policy policy;
  Tally tally;

 private:
  bool IsStormy(int percent) { return !is_calm_ && Chance(percent); }
  void Carry(const Link& link, std::function<void()> arrive);
  void StartCoordinator();
  void StopCoordinator();
  void Tick();
  bool LetsCommit();

  std::mt19937_64 random_;
  const fs::path directory_;
  // In percent, and different for each seed.
  int losses_;
  int delays_;
  int repeats_;
  std::multimap<absl::Time, std::function<void()>> events_;
  std::unique_ptr<Coordinator> coordinator_;
  bool is_calm_ = false;
  bool has_served_ = false;
  int64_t commits_ = 0;
  absl::Time full_until_ = absl::InfinitePast();
  // It dies in place of making this commit.
  std::optional<int64_t> fatal_commit_;
  bool is_dying_ = false;
};

}  // namespace wheelfarm::simulation
