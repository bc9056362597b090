// What the coordinator has promised and done so far, and the invariants that hold it to that.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/simulation/world.h"

namespace wheelfarm::simulation {

// The log that every attempt prints: a gap or a repeat anywhere in it changes what follows.
std::string LogText(int64_t offset, int64_t size);

// The database, read without the product's own code.
struct Snapshot {
  struct Attempt {
    std::string id;
    std::string state;
    std::string kind;
    std::string worker;
    std::string failure;
    bool has_fingerprint = false;
    absl::Time start;
    absl::Time end;

    bool operator==(const Attempt&) const = default;
  };
  struct Job {
    bool is_active() const { return state == "WAITING" || state == "RUNNING"; }
    bool operator==(const Job&) const = default;

    std::string state;
    std::string spec_id;
    bool preflight = false;
    int64_t build_number = 0;
    std::string kept_sha256;
    std::vector<Attempt> attempts;
    // By user: whether they have withdrawn.
    std::map<std::string, bool> askers;
    // Those who want it with high priority.
    std::set<std::string> in_a_hurry;
    // Empty without a lease.
    std::string leased_to;
    int leased_cores = 0;
    // Empty without a wheel.
    std::string wheel_sha256;
    bool wheel_has_report = false;
  };

  static Snapshot Read(Database& database);

  std::map<int64_t, Job> jobs;
  std::set<std::string> held_workers;
};

class Ledger {
 public:
  explicit Ledger(World& world) : world_(world) {}

  // Call it after each step of the coordinator's. It throws if an invariant is broken.
  void Check();
  // Also reads every log.
  void CheckLogs();

  // As of the last Check.
  const Snapshot& snapshot() const { return snapshot_; }
  // Empty if there is none.
  std::string StateOfAttempt(const std::string& attempt_id) const;
  // A digest of every state so far, and when it came about.
  std::string history() const { return history_; }

  // What the coordinator has said is done.
  std::map<int64_t, std::string> promised_specs;
  std::set<std::pair<int64_t, std::string>> promised_askers;
  std::map<std::string, std::string> promised_ends;
  std::map<int64_t, std::string> promised_wheels;
  std::map<std::string, int64_t> promised_log_sizes;
  // What it has been told.
  std::map<std::string, absl::Time> last_heard;
  std::map<std::string, int> cores;
  std::set<int64_t> cancelled_for_everyone;

 private:
  void CheckPromises() const;
  void CheckJob(int64_t id, const Snapshot::Job& job) const;
  void CheckChange(const Snapshot::Job& before, const Snapshot::Job& job, const Snapshot& earlier);
  void CheckShares() const;
  void CheckMemory(Coordinator& coordinator) const;

  World& world_;
  Snapshot snapshot_;
  int64_t commits_ = -1;
  absl::Time start_time_;
  std::string history_;
};

}  // namespace wheelfarm::simulation
