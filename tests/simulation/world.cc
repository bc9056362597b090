#include "tests/simulation/world.h"

#include <sqlite3.h>

namespace wheelfarm::simulation {
namespace {

// Of the world that this thread runs. SQLite asks it before every commit, on every connection.
thread_local std::function<bool()> lets_commit;

int AddCommitHook(sqlite3* connection, char** /*error*/, const sqlite3_api_routines* /*routines*/) {
  sqlite3_commit_hook(
      connection, [](void*) { return lets_commit() ? 0 : 1; }, nullptr);
  return SQLITE_OK;
}

}  // namespace

World::World(uint64_t seed, fs::path directory)
    : random_(seed), directory_(std::move(directory)), losses_(Below(15)), delays_(Below(10)), repeats_(Below(15)) {
  sqlite3_auto_extension(reinterpret_cast<void (*)()>(AddCommitHook));
  lets_commit = [this] { return LetsCommit(); };
  policy = {.lease = absl::Seconds(20 + Below(40)),
            .retry = absl::Seconds(Below(4)),
            .ageing = absl::Minutes(1 + Below(5)),
            .max_faults = 2 + Below(4),
            .jobs_per_user = 2 + Below(6),
            .high_per_user = Below(3),
            .running_per_user = Below(3)};
  Require(MakeDirectories(directory_ / "logs").ok(), "cannot make the state directory");
  StartCoordinator();
  Tick();
}

World::~World() {
  coordinator_.reset();
  RemoveTree(directory_).IgnoreError();
}

bool World::Step() {
  const auto event = events_.extract(events_.begin());
  now = event.key();
  has_served_ = false;
  event.mapped()();
  return has_served_;
}

void World::Carry(const Link& link, std::function<void()> arrive) {
  if (IsStormy(losses_) || (now < link.cut_until && !is_calm_)) return;
  After(UpTo(IsStormy(delays_) ? 3 * policy.lease : absl::Milliseconds(50)), std::move(arrive));
}

bool World::Serve(absl::FunctionRef<void(Coordinator&)> work) {
  if (coordinator_ == nullptr) return false;
  has_served_ = true;
  work(*coordinator_);
  if (!is_dying_) return true;
  ++tally["kills within a call"];
  StopCoordinator();
  return false;
}

bool World::LetsCommit() {
  if (coordinator_ == nullptr) return true;  // It is starting.
  is_dying_ = is_dying_ || fatal_commit_ == commits_;
  if (is_dying_) return false;
  const bool is_full = now < full_until_;
  ++(is_full ? tally["commits refused by a full disk"] : commits_);
  return !is_full;
}

void World::KillCoordinator() {
  if (coordinator_ == nullptr) return;
  if (Chance(50)) {
    fatal_commit_ = commits_ + Below(4);
  } else {
    StopCoordinator();
  }
}

void World::Calm() {
  is_calm_ = true;
  fatal_commit_.reset();
  full_until_ = absl::InfinitePast();
}

void World::StopCoordinator() {
  ++tally["kills of the coordinator"];
  coordinator_.reset();
  fatal_commit_.reset();
  is_dying_ = false;
  After(UpTo(Chance(70) ? absl::Seconds(3) : 3 * policy.lease), [this] { StartCoordinator(); });
}

void World::StartCoordinator() {
  std::unique_ptr<Coordinator> started(
      new Coordinator{now, Must(Database::Open(directory_ / "farm.db")), Must(BlobStore::Open(directory_ / "blobs"))});
  started->logs = std::make_unique<LogStore>(directory_ / "logs", *started->database, started->blobs);
  Require(started->logs->RemoveArchived().ok(), "cannot tidy the logs");
  started->scheduler = Must(Scheduler::Start(
      *started->database, {&started->attempt_grants}, [this] { return now; }, policy));
  coordinator_ = std::move(started);
  has_served_ = true;
}

void World::Tick() {
  After(absl::Seconds(1 + Below(3)), [this] { Tick(); });
  Serve([this](Coordinator& coordinator) {
    absl::Status status = coordinator.scheduler->Tick();
    if (Chance(10)) status.Update(coordinator.logs->ArchiveEnded());
    Require(status.ok() || !is_calm_, "a tick failed on a sound disk");
  });
}

}  // namespace wheelfarm::simulation
