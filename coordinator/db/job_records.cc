#include "coordinator/db/job_records.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "common/base/status.h"
#include "common/checks/report.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "common/spec/label.h"
#include "coordinator/db/build_records.h"
#include "coordinator/db/labels.h"
#include "coordinator/db/wheel_records.h"

namespace wheelfarm {
namespace {

// A space on both sides of each item lets a filter match a whole item with instr.
std::string SpacedList(const google::protobuf::RepeatedPtrField<std::string>& items) {
  return absl::StrCat(" ", absl::StrJoin(items, " "), " ");
}

v1::Attempt::State ParseAttemptState(const std::string& name) {
  v1::Attempt::State state = v1::Attempt::STATE_UNSPECIFIED;
  v1::Attempt::State_Parse(name, &state);
  return state;
}

absl::Status SaveAttempt(Sqlite& sqlite, int64_t job_id, const v1::Attempt& attempt) {
  return sqlite.Run(
      "INSERT INTO attempts (id, job_id, number, state, worker_name, toolchain, toolchain_fingerprint, start_us, "
      "end_us, failure, progress, report, diagnosis, kind, profile) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
      "?) "
      "ON CONFLICT (id) DO UPDATE SET "
      "state = excluded.state, toolchain_fingerprint = excluded.toolchain_fingerprint, "
      "end_us = excluded.end_us, failure = excluded.failure, progress = excluded.progress, "
      "report = excluded.report, diagnosis = excluded.diagnosis, profile = excluded.profile",
      {attempt.id(), job_id, attempt.number(), v1::Attempt::State_Name(attempt.state()), attempt.worker_name(),
       attempt.toolchain(), attempt.toolchain_fingerprint(), SqlTime(attempt.start_time()), SqlTime(attempt.end_time()),
       attempt.failure(), &attempt.progress(), &attempt.report(), &attempt.diagnosis(),
       v1::Attempt::Kind_Name(attempt.kind()), &attempt.profile()});
}

absl::Status SaveAskers(Sqlite& sqlite, int64_t job_id, const v1::Job& job) {
  for (int number = 0; number < job.askers_size(); ++number) {
    const v1::Asker& asker = job.askers(number);
    RETURN_IF_ERROR(sqlite.Run("REPLACE INTO askers (job_id, number, user, priority, withdrawn) VALUES (?, ?, ?, ?, ?)",
                               {job_id, number, asker.user(), v1::Asker::Priority_Name(asker.priority()),
                                static_cast<int64_t>(asker.withdrawn())}));
  }
  return absl::OkStatus();
}

absl::Status ReadAskers(Database& database, v1::Job& job) {
  const auto read = [&](SqlRow& row) {
    v1::Asker& asker = *job.add_askers();
    asker.set_user(row.Text());
    if (v1::Asker::Priority priority{}; v1::Asker::Priority_Parse(row.Text(), &priority)) asker.set_priority(priority);
    asker.set_withdrawn(row.Integer() != 0);
  };
  return database.Query("SELECT user, priority, withdrawn FROM askers WHERE job_id = ? ORDER BY number", {job.id()},
                        read);
}

// Adds the result of a GPU check to its wheel's report. A NOT_RUN result only replaces an earlier NOT_RUN, so it never
// hides a pass or a failure.
absl::Status AppendGpuCheck(Sqlite& sqlite, const v1::Job& job) {
  if (KindOf(job) != JobKind::kGpuCheck || job.attempts().empty()) return absl::OkStatus();
  const v1::Check* check = FindCheck(job.attempts().rbegin()->report(), kGpuCheck);
  if (check == nullptr) return absl::OkStatus();
  return UpdateWheel(sqlite, job.gpu_check_of(), [&](v1::Wheel& wheel) {
    auto& checks = *wheel.mutable_report()->mutable_checks();
    if (check->result() != v1::Check::NOT_RUN) {
      *checks.Add() = *check;
    } else if (AwaitsGpuCheck(wheel)) {
      *checks.rbegin() = *check;
    }
    if (check->result() == v1::Check::FAILED && wheel.state() != v1::Wheel::REMOVED) {
      wheel.set_state(v1::Wheel::UNPROVEN);
      *wheel.mutable_use_time() = job.attempts().rbegin()->end_time();
    } else if (check->result() == v1::Check::PASSED && wheel.state() == v1::Wheel::UNPROVEN) {
      wheel.set_state(wheel.reason().empty() ? v1::Wheel::PUBLISHED : v1::Wheel::YANKED);
    }
    return absl::OkStatus();
  });
}

absl::Status ReadAttempts(Database& database, v1::Job& job) {
  const auto read = [&](SqlRow& row) {
    v1::Attempt& attempt = *job.add_attempts();
    attempt.set_id(row.Text());
    attempt.set_number(static_cast<int>(row.Integer()));
    attempt.set_state(ParseAttemptState(row.Text()));
    attempt.set_worker_name(row.Text());
    attempt.set_toolchain(row.Text());
    attempt.set_toolchain_fingerprint(row.Text());
    *attempt.mutable_start_time() = TimeFromSql(row.Integer());
    if (const int64_t end = row.Integer(); end != 0) *attempt.mutable_end_time() = TimeFromSql(end);
    attempt.set_failure(row.Text());
    row.Message(attempt.mutable_progress());
    row.Message(attempt.mutable_report());
    if (attempt.report().checks().empty()) attempt.clear_report();
    row.Message(attempt.mutable_diagnosis());
    if (attempt.diagnosis().cause().empty()) attempt.clear_diagnosis();
    if (v1::Attempt::Kind kind{}; v1::Attempt::Kind_Parse(row.Text(), &kind)) attempt.set_kind(kind);
    row.Message(attempt.mutable_profile());
    if (attempt.profile().ByteSizeLong() == 0) attempt.clear_profile();
  };
  return database.Query(
      "SELECT id, number, state, worker_name, toolchain, toolchain_fingerprint, start_us, end_us, failure, progress, "
      "report, diagnosis, kind, profile FROM attempts WHERE job_id = ? ORDER BY number",
      {job.id()}, read);
}

absl::StatusOr<std::vector<JobRecord>> SelectJobs(Database& database, const std::string& condition,
                                                  const SqlValues& values) {
  std::vector<JobRecord> records;
  const auto read = [&](SqlRow& row) {
    JobRecord& record = records.emplace_back();
    v1::Job& job = record.job;
    job.set_id(row.Integer());
    if (v1::Job::State state{}; v1::Job::State_Parse(row.Text(), &state)) job.set_state(state);
    job.set_spec_id(row.Text());
    row.Message(job.mutable_spec());
    job.set_variant(row.Text());
    row.Message(job.mutable_needs());
    job.set_build_number(static_cast<int>(row.Integer()));
    *job.mutable_create_time() = TimeFromSql(row.Integer());
    if (const int64_t end = row.Integer(); end != 0) *job.mutable_end_time() = TimeFromSql(end);
    job.set_failure(row.Text());
    row.Message(job.mutable_diagnosis());
    if (job.diagnosis().cause().empty()) job.clear_diagnosis();
    row.Message(job.mutable_request());
    if (job.request().ByteSizeLong() == 0) job.clear_request();
    job.set_preflight(row.Integer() != 0);
    row.Message(job.mutable_kept_wheel());
    if (!job.kept_wheel().has_file()) job.clear_kept_wheel();
    job.set_gpu_check_of(row.Text());
    job.set_cancelled_by(row.Text());
    job.set_forced(row.Integer() != 0);
    if (job.state() != v1::Job::RUNNING) return;
    record.lease = Lease{row.Text(), row.Text(), row.Text(), row.Text()};
    row.Message(&record.lease->supply);
    row.Message(&record.lease->share);
  };
  RETURN_IF_ERROR(database.Query(
      "SELECT jobs.id, state, spec_id, spec, label, needs, build_number, create_us, end_us, failure, diagnosis, "
      "request, preflight, kept_wheel, gpu_check_of, cancelled_by, forced, "
      "worker_id, run_id, token_name, cache_token_sha256, supply, share "
      "FROM jobs JOIN specs ON specs.id = spec_id LEFT JOIN leases ON job_id = jobs.id WHERE " +
          condition,
      values, read));
  for (JobRecord& record : records) {
    RETURN_IF_ERROR(ReadAskers(database, record.job));
    RETURN_IF_ERROR(ReadAttempts(database, record.job));
  }
  return records;
}

}  // namespace

absl::StatusOr<int64_t> InsertJob(Sqlite& sqlite, const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  RETURN_IF_ERROR(
      sqlite.Run("INSERT INTO specs (id, spec, variant, package, version, cuda, caps, isa, python, bazel, compiler, "
                 "compiler_version, toolchain, cudnn, nccl, glibc, family_id) "
                 "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                 {job.spec_id(), &spec, StripLabelSuffix(job.variant()), spec.package(), spec.version(), spec.cuda(),
                  SpacedList(spec.caps()), SpacedList(spec.isa()), spec.python(), spec.bazel(), spec.compiler(),
                  spec.compiler_version(), spec.toolchain(), spec.cudnn(), spec.nccl(), spec.glibc(), FamilyId(spec)}));
  ASSIGN_OR_RETURN(
      const int64_t id,
      sqlite.QueryInteger(
          "INSERT INTO jobs (spec_id, state, needs, build_number, create_us, request, preflight, kept_wheel, "
          "gpu_check_of, label, forced) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
          {job.spec_id(), v1::Job::State_Name(job.state()), &job.needs(), job.build_number(),
           SqlTime(job.create_time()), &job.request(), static_cast<int64_t>(job.preflight()), &job.kept_wheel(),
           job.gpu_check_of(), job.variant(), static_cast<int64_t>(job.forced())}));
  RETURN_IF_ERROR(SaveAskers(sqlite, id, job));
  return id;
}

absl::Status UpdateJob(Sqlite& sqlite, const JobRecord& record) {
  const v1::Job& job = record.job;
  RETURN_IF_ERROR(
      sqlite.Run("UPDATE jobs SET state = ?, end_us = ?, failure = ?, diagnosis = ?, cancelled_by = ?, kept_wheel = ? "
                 "WHERE id = ?",
                 {v1::Job::State_Name(job.state()), SqlTime(job.end_time()), job.failure(), &job.diagnosis(),
                  job.cancelled_by(), &job.kept_wheel(), job.id()}));
  RETURN_IF_ERROR(SaveAskers(sqlite, job.id(), job));
  if (!job.attempts().empty()) RETURN_IF_ERROR(SaveAttempt(sqlite, job.id(), *job.attempts().rbegin()));
  if (job.has_wheel()) {
    RETURN_IF_ERROR(InsertWheel(sqlite, job.wheel()));
    RETURN_IF_ERROR(RecordBuild(sqlite, job));
  }
  RETURN_IF_ERROR(AppendGpuCheck(sqlite, job));
  if (!record.lease) return sqlite.Run("DELETE FROM leases WHERE job_id = ?", {job.id()});
  const Lease& lease = *record.lease;
  return sqlite.Run(
      "REPLACE INTO leases (job_id, worker_id, run_id, token_name, cache_token_sha256, supply, share) "
      "VALUES (?, ?, ?, ?, ?, ?, ?)",
      {job.id(), lease.worker_id, lease.run_id, lease.token_name, lease.cache_token_sha256, &lease.supply,
       &lease.share});
}

absl::StatusOr<v1::Job> ReadJob(Database& database, int64_t id) {
  ASSIGN_OR_RETURN(std::vector<JobRecord> records, SelectJobs(database, "jobs.id = ?", {id}));
  if (records.empty())
    return absl::NotFoundError(absl::StrCat("there is no job ", id, "; 'wheelfarm jobs' lists them"));
  v1::Job job = std::move(records.front().job);
  if (job.state() == v1::Job::SUCCEEDED && MakesWheel(KindOf(job))) {
    ASSIGN_OR_RETURN(*job.mutable_wheel(), WheelOfJob(database, id));
  }
  return job;
}

absl::StatusOr<std::optional<v1::Job>> LastJobWithKeptWheel(Database& database, const std::string& spec_id) {
  ASSIGN_OR_RETURN(std::vector<JobRecord> records,
                   SelectJobs(database,
                              "spec_id = ? AND end_us IS NOT NULL AND kept_wheel != x'' "
                              "ORDER BY jobs.id DESC LIMIT 1",
                              {spec_id}));
  return records.empty() ? std::nullopt : std::optional(std::move(records.front().job));
}

absl::StatusOr<JobSummary> LastBuildOfSpec(Database& database, const std::string& spec_id, const std::string& user) {
  JobSummary job;
  const auto read = [&](SqlRow& row) {
    job.id = row.Integer();
    v1::Job::State_Parse(row.Text(), &job.state);
    job.end_time = absl::FromUnixMicros(row.Integer());
    job.failure = row.Text();
    job.is_wanted = row.Integer() != 0;
  };
  RETURN_IF_ERROR(
      database.Query("SELECT id, state, end_us, failure, EXISTS (SELECT 1 FROM askers WHERE job_id = id AND user = ? "
                     "AND NOT withdrawn) "
                     "FROM jobs WHERE spec_id = ? AND NOT preflight AND gpu_check_of = '' ORDER BY id DESC LIMIT 1",
                     {user, spec_id}, read));
  return job;
}

absl::StatusOr<std::map<int64_t, std::string>> FirstAskers(Sqlite& sqlite) {
  std::map<int64_t, std::string> users;
  RETURN_IF_ERROR(sqlite.Query("SELECT job_id, user FROM askers WHERE number = 0", {}, [&](SqlRow& row) {
    const int64_t id = row.Integer();
    users[id] = row.Text();
  }));
  return users;
}

absl::StatusOr<std::vector<JobRecord>> ReadActiveJobs(Database& database) {
  return SelectJobs(database, "state IN ('WAITING', 'RUNNING')", {});
}

absl::StatusOr<v1::Attempt::State> ReadAttemptState(Database& database, const std::string& id) {
  ASSIGN_OR_RETURN(const std::string name, database.QueryText("SELECT state FROM attempts WHERE id = ?", {id}));
  return ParseAttemptState(name);
}

absl::Status VisitSuccessfulAttempts(Database& database, int count,
                                     absl::FunctionRef<void(const v1::Job&, v1::Attempt::Kind, absl::Duration)> visit) {
  const auto read = [&](SqlRow& row) {
    v1::Job job;
    row.Message(job.mutable_spec());
    job.set_preflight(row.Integer() != 0);
    job.set_gpu_check_of(row.Text());
    v1::Attempt::Kind kind{};
    v1::Attempt::Kind_Parse(row.Text(), &kind);
    v1::Attempt& attempt = *job.add_attempts();
    row.Message(attempt.mutable_progress());
    row.Message(attempt.mutable_profile());
    visit(job, kind, absl::Microseconds(row.Integer()));
  };
  return database.Query(
      "SELECT spec, preflight, gpu_check_of, kind, progress, profile, attempts.end_us - start_us FROM attempts "
      "CROSS JOIN jobs ON jobs.id = job_id CROSS JOIN specs ON specs.id = spec_id "
      "WHERE attempts.state = 'SUCCEEDED' ORDER BY attempts.rowid DESC LIMIT ?",
      {count}, read);
}

absl::StatusOr<int64_t> CountJobs(Database& database, v1::Job::State state) {
  return database.QueryInteger("SELECT count(*) FROM jobs WHERE state = ?", {v1::Job::State_Name(state)});
}

absl::StatusOr<std::vector<int64_t>> LastFinishedJobIds(Database& database, int count) {
  std::vector<int64_t> ids;
  RETURN_IF_ERROR(
      database.Query("SELECT id FROM jobs INDEXED BY jobs_by_end WHERE end_us IS NOT NULL AND state != 'CANCELLED' "
                     "ORDER BY end_us DESC LIMIT ?",
                     {count}, [&](SqlRow& row) { ids.push_back(row.Integer()); }));
  return ids;
}

absl::StatusOr<RowIdPage> ListJobIds(Database& database, const std::vector<v1::Job::State>& states,
                                     const std::string& user, SqlFilter filter, const PageRequest& page) {
  if (!user.empty()) {
    filter.terms += " AND EXISTS (SELECT 1 FROM askers WHERE job_id = jobs.id AND user = ? COLLATE NOCASE)";
    filter.values.emplace_back(user);
  }
  constexpr const char* kSelect = "SELECT jobs.id FROM jobs JOIN specs ON specs.id = spec_id";
  if (states.empty()) return ListPage(database, kSelect, "jobs.id", std::move(filter), page);
  // Each state has its own query, since for several at once SQLite would sort all of their jobs.
  filter.terms += " AND state = ?";
  filter.values.emplace_back();
  std::set<int64_t, std::greater<>> ids;
  bool has_more = false;
  for (const v1::Job::State state : states) {
    filter.values.back() = v1::Job::State_Name(state);
    ASSIGN_OR_RETURN(const RowIdPage of_state, ListPage(database, kSelect, "jobs.id", filter, page));
    ids.insert(of_state.row_ids.begin(), of_state.row_ids.end());
    has_more = has_more || !of_state.next_token.empty();
  }
  RowIdPage merged{{ids.begin(), std::next(ids.begin(), std::min(std::ssize(ids), page.size))}};
  if (has_more || std::ssize(ids) > page.size) merged.next_token = std::to_string(merged.row_ids.back());
  return merged;
}

absl::StatusOr<bool> HasAnyAttempt(Database& database) { return database.HasRow("SELECT 1 FROM attempts"); }

absl::StatusOr<absl::Time> OldestWaitingJobTime(Database& database) {
  ASSIGN_OR_RETURN(const int64_t micros,
                   database.QueryInteger("SELECT create_us FROM jobs WHERE state = 'WAITING' ORDER BY id LIMIT 1"));
  return micros == 0 ? absl::InfiniteFuture() : absl::FromUnixMicros(micros);
}

absl::Status EnableWebhookOutbox(Database& database) {
  // A temporary trigger belongs to the one connection that writes, so a farm without a webhook has none.
  return database.Write([](Sqlite& sqlite) {
    return sqlite.RunScript(
        "CREATE TEMP TRIGGER announce AFTER UPDATE OF end_us ON main.jobs "
        "WHEN old.end_us IS NULL AND new.end_us IS NOT NULL "
        "BEGIN INSERT INTO unannounced (job_id) VALUES (new.id); END");
  });
}

absl::StatusOr<int64_t> PeekWebhookOutbox(Database& database) {
  return database.QueryInteger("SELECT job_id FROM unannounced ORDER BY number LIMIT 1");
}

absl::Status PopWebhookOutbox(Database& database) {
  return database.Write([](Sqlite& sqlite) {
    return sqlite.Run("DELETE FROM unannounced WHERE number = (SELECT min(number) FROM unannounced)", {});
  });
}

}  // namespace wheelfarm
