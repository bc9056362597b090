#include "tests/simulation/invariant_checker.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/base/text.h"

namespace wheelfarm::simulation {
namespace {

bool IsFault(const Snapshot::Attempt& attempt) { return attempt.state == "LOST" || attempt.state == "WORKER_FAULT"; }

}  // namespace

std::string LogText(int64_t offset, int64_t size) {
  std::string text;
  for (int64_t place = offset; place < offset + size; ++place) text += static_cast<char>(place * place / 7 + place);
  return text;
}

Snapshot Snapshot::Read(Database& database) {
  Snapshot snapshot;
  const auto each_of_a_job = [&](const char* sql, absl::FunctionRef<void(Job&, SqlRow&)> read) {
    Require(database.Query(sql, {}, [&](SqlRow& row) { read(snapshot.jobs[row.Integer()], row); }).ok(), sql);
  };
  each_of_a_job("SELECT id, state, spec_id, preflight, build_number, kept_wheel FROM jobs", [](Job& job, SqlRow& row) {
    job = {row.Text(), row.Text(), row.Integer() != 0, row.Integer()};
    v1::KeptWheel kept;
    row.Message(&kept);
    job.kept_sha256 = kept.file().sha256();
  });
  each_of_a_job(
      "SELECT job_id, id, state, kind, worker_name, failure, toolchain_fingerprint != '', start_us, end_us "
      "FROM attempts ORDER BY job_id, number",
      [](Job& job, SqlRow& row) {
        job.attempts.push_back({row.Text(), row.Text(), row.Text(), row.Text(), row.Text(), row.Integer() != 0,
                                absl::FromUnixMicros(row.Integer()), absl::FromUnixMicros(row.Integer())});
      });
  each_of_a_job("SELECT job_id, user, withdrawn, priority FROM askers", [](Job& job, SqlRow& row) {
    const std::string user = row.Text();
    job.askers[user] = row.Integer() != 0;
    if (!job.askers[user] && row.Text() == "HIGH") job.in_a_hurry.insert(user);
  });
  each_of_a_job("SELECT job_id, worker_id, share FROM leases", [](Job& job, SqlRow& row) {
    job.leased_to = row.Text();
    v1::Share share;
    row.Message(&share);
    job.leased_cores = share.cores();
  });
  each_of_a_job("SELECT job_id, wheel FROM wheels", [](Job& job, SqlRow& row) {
    v1::Wheel wheel;
    row.Message(&wheel);
    job.wheel_sha256 = wheel.file().sha256();
    job.wheel_has_report = !wheel.report().checks().empty();
  });
  const auto hold = [&](SqlRow& row) { snapshot.held_workers.insert(row.Text()); };
  Require(database.Query("SELECT worker_name FROM holds WHERE hold != x''", {}, hold).ok(), "cannot read the holds");
  return snapshot;
}

void Ledger::Check() {
  Coordinator* coordinator = world_.coordinator();
  if (coordinator == nullptr) return;
  const bool has_restarted = std::exchange(start_time_, coordinator->start_time) != coordinator->start_time;
  if (std::exchange(commits_, world_.commits()) != world_.commits() || has_restarted) {
    const Snapshot earlier = std::exchange(snapshot_, Snapshot::Read(*coordinator->database));
    for (const auto& [id, before] : earlier.jobs) Require(snapshot_.jobs.contains(id), "a job has vanished");
    for (const auto& [id, job] : snapshot_.jobs) {
      const Snapshot::Job before = earlier.jobs.contains(id) ? earlier.jobs.at(id) : Snapshot::Job{"WAITING"};
      if (job == before) continue;
      const std::string change = absl::StrCat(absl::ToUnixMillis(world_.now), ": job ", id, " is ", job.state,
                                              " after ", job.attempts.size(), " attempts ", job.leased_to);
      spdlog::debug("{}", change);
      history_ = Sha256Hex(history_ + change);
      CheckJob(id, job);
      CheckChange(before, job, earlier);
    }
    CheckShares();
  }
  CheckPromises();
  CheckMemory(*coordinator);
  if (has_restarted) CheckLogs();
}

void Ledger::CheckPromises() const {
  for (const auto& [id, spec_id] : promised_specs)
    Require(snapshot_.jobs.contains(id) && snapshot_.jobs.at(id).spec_id == spec_id, "an acknowledged job is lost");
  for (const auto& [id, user] : promised_askers)
    Require(snapshot_.jobs.at(id).askers.contains(user), "an acknowledged asker is lost");
  for (const auto& [id, sha256] : promised_wheels) {
    const Snapshot::Job& job = snapshot_.jobs.at(id);
    Require(job.kept_sha256 == sha256 || job.wheel_sha256 == sha256, "an acknowledged wheel is lost");
  }
  std::size_t kept = 0;
  for (const auto& [id, job] : snapshot_.jobs) {
    for (const Snapshot::Attempt& attempt : job.attempts) {
      const auto promise = promised_ends.find(attempt.id);
      kept += promise != promised_ends.end() && promise->second == attempt.state ? 1 : 0;
    }
  }
  Require(kept == promised_ends.size(), "an acknowledged report is lost");
}

void Ledger::CheckJob(int64_t id, const Snapshot::Job& job) const {
  const auto running = absl::c_count_if(job.attempts, [](const auto& attempt) { return attempt.state == "RUNNING"; });
  Require(running == (job.state == "RUNNING" ? 1 : 0), "a job and its attempts disagree on whether it runs");
  Require(job.leased_to == (running == 1 ? job.attempts.back().worker : ""), "a lease is not the running attempt's");
  Require(job.wheel_sha256.empty() == (job.state != "SUCCEEDED" || job.preflight),
          "a wheel and its job's success are apart");
  Require(job.wheel_sha256.empty() || job.wheel_has_report, "a wheel has no report");
  Require(absl::c_count_if(job.attempts, IsFault) <= world_.policy.max_faults, "a job was retried too often");
  const bool is_wanted = absl::c_any_of(job.askers, [](const auto& asker) { return !asker.second; });
  Require(job.state == "CANCELLED" ? !is_wanted || cancelled_for_everyone.contains(id) : is_wanted,
          "a job is cancelled though someone wants it, or goes on for nobody");
  for (const auto& [other_id, other] : snapshot_.jobs) {
    if (other_id == id || other.spec_id != job.spec_id || other.preflight != job.preflight) continue;
    Require(!other.is_active() || !job.is_active(), "two jobs are building one spec");
    Require(other.wheel_sha256.empty() || job.wheel_sha256.empty() || other.build_number != job.build_number,
            "a wheel was published twice");
  }
}

void Ledger::CheckChange(const Snapshot::Job& before, const Snapshot::Job& job, const Snapshot& earlier) {
  Require(before.is_active(), "a job changed after its end");
  Require(job.attempts.size() >= before.attempts.size(), "an attempt has vanished");
  for (std::size_t index = 0; index < job.attempts.size(); ++index) {
    const Snapshot::Attempt& attempt = job.attempts[index];
    if (index >= before.attempts.size()) {
      Require(!earlier.held_workers.contains(attempt.worker) || !snapshot_.held_workers.contains(attempt.worker),
              "a worker with a hold got a job");
      Require((attempt.kind == "VERIFY") == !job.kept_sha256.empty(), "a wheel that is kept is being built again");
      if (index > 0 && IsFault(job.attempts[index - 1]))
        Require(attempt.start - job.attempts[index - 1].end >= world_.policy.retry, "a retry did not wait");
    } else if (before.attempts[index].state != "RUNNING") {
      Require(attempt == before.attempts[index], "an attempt changed after its end");
      continue;
    }
    if (attempt.state != "RUNNING") ++world_.tally["attempts that ended " + FormatEnumName(attempt.state)];
    if (attempt.kind == "VERIFY" && attempt.state == "SUCCEEDED") ++world_.tally["wheels proven by a later attempt"];
    // One that died between this commit and the next is not here to say when it started.
    if (attempt.state != "LOST" || !absl::StartsWith(attempt.failure, "nothing was heard") || attempt.end < start_time_)
      continue;
    Require(attempt.end - std::max({last_heard[attempt.worker], attempt.start, start_time_}) >= world_.policy.lease,
            "a job was taken from a worker whose lease had not run out");
  }
}

void Ledger::CheckShares() const {
  std::map<std::string, int> cores_taken;
  std::map<std::string, int> jobs_by_user;
  std::map<std::string, int> high_by_user;
  std::map<std::string, int> running_alone_by_user;
  for (const auto& [id, job] : snapshot_.jobs) {
    if (!job.leased_to.empty()) cores_taken[job.leased_to] += job.leased_cores;
    for (const std::string& user : job.in_a_hurry)
      Require(!job.is_active() || ++high_by_user[user] <= world_.policy.high_per_user,
              "a user has too many of high priority");
    // Joining a job that runs is free.
    if (job.state == "RUNNING" && job.askers.size() == 1 && world_.policy.running_per_user > 0)
      Require(++running_alone_by_user[job.askers.begin()->first] <= world_.policy.running_per_user,
              "a user has too many running");
    for (const auto& [user, has_withdrawn] : job.askers)
      jobs_by_user[user] += job.is_active() && !has_withdrawn ? 1 : 0;
  }
  for (const auto& [worker, taken] : cores_taken)
    Require(taken <= cores.at(worker), "a worker has more than it can run");
  for (const auto& [user, jobs] : jobs_by_user)
    Require(jobs <= world_.policy.jobs_per_user, "a user is over the quota");
}

// Nobody may see what a kill would undo.
void Ledger::CheckMemory(Coordinator& coordinator) const {
  for (const auto& [id, stored] : snapshot_.jobs) {
    for (const Snapshot::Attempt& attempt : stored.attempts) {
      // A worker's token for the cache is its attempt's id.
      Require(
          coordinator.grants.Find(attempt.id).has_value() == (attempt.state == "RUNNING" && attempt.has_fingerprint),
          "the cache is open to an attempt that has ended, or shut to one that runs");
    }
    if (!stored.is_active()) continue;
    const v1::Job job = Must(coordinator.scheduler->reader().GetJob(id));
    Require(v1::Job::State_Name(job.state()) == stored.state && job.attempts_size() == std::ssize(stored.attempts) &&
                job.askers_size() == std::ssize(stored.askers) &&
                job.kept_wheel().file().sha256() == stored.kept_sha256,
            "a job is not in memory as it is on the disk");
  }
}

void Ledger::CheckLogs() {
  for (const auto& [attempt_id, promised] : promised_log_sizes) {
    std::string text;
    const auto gather = [&](absl::string_view piece) {
      absl::StrAppend(&text, piece);
      return absl::OkStatus();
    };
    Require(world_.coordinator()->logs->Read(attempt_id, 0, gather).ok(), "a log cannot be read");
    Require(text == LogText(0, std::ssize(text)), "a log has a gap or a repeat");
    Require(std::ssize(text) == promised, "a log is not as long as was last acknowledged");
  }
}

std::string Ledger::StateOfAttempt(const std::string& attempt_id) const {
  for (const auto& [id, job] : snapshot_.jobs) {
    for (const Snapshot::Attempt& attempt : job.attempts) {
      if (attempt.id == attempt_id) return attempt.state;
    }
  }
  return "";
}

}  // namespace wheelfarm::simulation
