#include "cli/render.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <map>
#include <vector>

#include "common/base/clock.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/spec/request_flags.h"
#include "common/spec/toolchain_parts.h"
#include "common/wheel/report.h"

namespace wheelfarm {
namespace {

std::string TimeUntil(const google::protobuf::Timestamp& stamp) {
  return ShortDuration(absl::ToInt64Seconds(FromTimestamp(stamp) - absl::Now()));
}

std::string Gigabytes(int64_t megabytes) { return absl::StrFormat("%.1f GB", static_cast<double>(megabytes) / 1024); }

std::string JobNote(const v1::Job& job) {
  if (job.state() == v1::Job::WAITING) return WaitInWords(job);
  if (job.state() == v1::Job::RUNNING && !job.attempts().empty())
    return Activity(*job.attempts().rbegin()) + TimeLeft(job);
  if (job.preflight() && job.state() == v1::Job::SUCCEEDED) return "the preflight passed";
  if (!job.has_wheel()) return job.failure();
  return absl::StrCat("wheel ", job.wheel().id(),
                      job.wheel().caveats().empty() ? "" : " (" + Caveats(job.wheel()) + ")");
}

std::string AttemptLine(const v1::Attempt& attempt) {
  const absl::Time end = attempt.has_end_time() ? FromTimestamp(attempt.end_time()) : absl::Now();
  Row parts = {absl::StrCat(EnumWord(v1::Attempt::State_Name(attempt.state())), " on ", attempt.worker_name()),
               attempt.kind() == v1::Attempt::VERIFY ? "checking the kept wheel" : "",
               absl::StrCat("toolchain '", attempt.toolchain(), "'"),
               ShortDuration(absl::ToInt64Seconds(end - FromTimestamp(attempt.start_time()))),
               CacheSummary(attempt.progress())};
  parts.push_back(attempt.state() == v1::Attempt::FAILED ? attempt.diagnosis().cause() : attempt.failure());
  std::erase(parts, "");
  return absl::StrJoin(parts, ", ");
}

void AddDiagnosis(const v1::Diagnosis& diagnosis, std::vector<Row>& rows) {
  rows.push_back({"cause", absl::StrCat(diagnosis.cause(), ": ", diagnosis.summary())});
  for (const v1::Diagnosis::Line& line : diagnosis.lines())
    rows.push_back({absl::StrCat("line ", line.number()), line.text()});
  rows.push_back({"fix", diagnosis.fix()});
  rows.push_back({"retry", diagnosis.retry()});
}

std::string CheckVerdict(const v1::Check& check) {
  const bool awaits_gpu = check.name() == kGpuCheck && check.result() == v1::Check::NOT_RUN;
  return absl::StrCat(awaits_gpu ? kNotRunOnGpu : EnumWord(v1::Check::Result_Name(check.result())), ": ",
                      check.detail());
}

void AddChecks(const v1::Report& report, std::vector<Row>& rows) {
  for (const v1::Check& check : report.checks()) {
    if (FindCheck(report, check.name()) == &check) rows.push_back({"  " + check.name(), CheckVerdict(check)});
  }
}

std::string GpuSummary(const v1::Machine& machine) {
  std::map<std::string, int> counts;
  for (const v1::Gpu& gpu : machine.gpus())
    ++counts[absl::StrCat(gpu.name(), gpu.capability().empty() ? "" : " (" + gpu.capability() + ")")];
  if (counts.empty()) return "none";
  const auto entry = [](std::string* out, const auto& kind) { absl::StrAppend(out, kind.second, " x ", kind.first); };
  return absl::StrCat(absl::StrJoin(counts, ", ", entry), ", driver ", machine.gpu_driver());
}

}  // namespace

std::string JobsTable(const v1::ListJobsResponse& response) {
  std::vector<Row> rows = {{"JOB", "STATE", "SUBMITTED", "BY", "WHAT", "NOTE"}};
  for (const v1::Job& job : response.jobs()) {
    rows.push_back({std::to_string(job.id()), EnumWord(v1::Job::State_Name(job.state())), LocalTime(job.create_time()),
                    PrintableLine(Askers(job), 40), JobTitle(job), PrintableLine(JobNote(job), 200)});
  }
  return Table(rows);
}

std::string WheelsTable(const v1::ListWheelsResponse& response) {
  std::vector<Row> rows = {{"WHEEL", "PUBLISHED", "SIZE", "FILE", "NOTE"}};
  for (const v1::Wheel& wheel : response.wheels()) {
    rows.push_back({wheel.id(), LocalTime(wheel.create_time()), Megabytes(wheel.file().size_bytes()), wheel.filename(),
                    absl::StrCat(wheel.pinned() ? "pinned" : "", wheel.pinned() && !wheel.caveats().empty() ? "; " : "",
                                 Caveats(wheel))});
  }
  return Table(rows);
}

std::string RankingText(const v1::RankWheelsResponse& response) {
  std::vector<Row> rows;
  int rank = 0;
  for (const auto& entry : response.entries()) {
    const v1::Fitness& fitness = entry.fitness();
    rows.push_back(
        {fitness.runs() ? std::to_string(++rank) + "." : "no", entry.wheel().id(), entry.wheel().filename()});
    for (const std::string& line : fitness.runs() ? fitness.notes() : fitness.reasons())
      rows.push_back({"", "", "  " + line});
    if (fitness.runs() && !entry.wheel().caveats().empty()) rows.push_back({"", "", "  " + Caveats(entry.wheel())});
  }
  if (rank == 0)
    return Table(rows) + "\nnone runs there; 'wheelfarm build --tf VERSION --for' that machine makes one\n";
  const v1::Wheel& best = response.entries(0).wheel();
  return absl::StrCat(Table(rows), "\n",
                      PrintableLine(best.pip_command().empty() ? "wheelfarm get " + best.id() : best.pip_command()),
                      "\n");
}

std::string WorkersTable(const v1::ListWorkersResponse& response) {
  std::vector<Row> rows;
  for (const v1::Worker& worker : response.workers()) {
    const v1::Machine& machine = worker.machine();
    if (!rows.empty()) rows.emplace_back();
    rows.push_back({worker.name(), WorkerState(worker)});
    rows.push_back({"  machine", absl::StrCat(machine.cores(), " cores, ", Gigabytes(machine.memory_mb()), " memory, ",
                                              Gigabytes(machine.free_disk_mb()), " free disk")});
    rows.push_back({"  CPU", absl::StrJoin(machine.cpu_features(), " ")});
    rows.push_back({"  GPUs", GpuSummary(machine)});
    for (const v1::Toolchain& toolchain : worker.toolchains())
      rows.push_back({"  toolchain", ToolchainInWords(toolchain)});
    for (const v1::Layer& entry : worker.folder()) rows.push_back({"  in its folder", entry.origins(0).folder()});
    rows.push_back(
        {"  prepares from", worker.origins().empty() ? "its folder only" : absl::StrJoin(worker.origins(), ", ")});
    for (const std::string& limit : worker.unenforced()) rows.push_back({"  no limit on", limit});
  }
  return Table(rows);
}

std::string LayersTable(const v1::ListLayersResponse& response) {
  std::vector<Row> rows = {{"PART", "VERSION", "SIZE", "LAST USED", "JOB", "FROM"}};
  for (const v1::StoredLayer& layer : response.layers()) {
    rows.push_back({layer.part(), layer.version(), layer.size_bytes() == 0 ? "evicted" : Megabytes(layer.size_bytes()),
                    LocalTime(layer.use_time()), layer.job_id() == 0 ? "" : std::to_string(layer.job_id()),
                    layer.origin()});
  }
  return Table(rows);
}

std::string JobDetails(const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  const std::string note = JobNote(job);
  std::vector<Row> rows = {
      {absl::StrCat("job ", job.id()), JobTitle(job)},
      {"state", absl::StrCat(EnumWord(v1::Job::State_Name(job.state())), note.empty() ? "" : ": ", note)},
      {"submitted", LocalTime(job.create_time()) + ", by " + Askers(job)}};
  if (job.has_expected_end_time()) rows.push_back({"should end", LocalTime(job.expected_end_time())});
  if (job.has_request()) rows.push_back({"request", RequestFlags(job.request())});
  if (const v1::Source::Git& git = spec.source().git(); !git.commit().empty())
    rows.push_back({"source", git.url() + " at " + git.commit()});
  if (!spec.cuda().empty())
    rows.push_back({"CUDA", absl::StrCat(spec.cuda(), " for ", absl::StrJoin(spec.caps(), ", "))});
  if (!spec.isa().empty()) rows.push_back({"CPU features", absl::StrJoin(spec.isa(), " ")});
  if (!spec.bazel().empty())
    rows.push_back(
        {"tools", absl::StrCat("Bazel ", spec.bazel(), ", ", spec.compiler(), " ", spec.compiler_version())});
  for (const v1::Attempt& attempt : job.attempts()) {
    rows.push_back({absl::StrCat("attempt ", attempt.number()), AttemptLine(attempt)});
    // The wheel's report has the later checks too.
    AddChecks(attempt.state() == v1::Attempt::SUCCEEDED && job.has_wheel() ? job.wheel().report() : attempt.report(),
              rows);
  }
  if (job.has_diagnosis()) AddDiagnosis(job.diagnosis(), rows);
  if (job.has_wheel()) {
    const v1::Wheel& wheel = job.wheel();
    rows.push_back({"wheel", absl::StrCat(wheel.filename(), ", ", Megabytes(wheel.file().size_bytes()))});
    rows.push_back(wheel.pip_command().empty() ? Row{"download", "wheelfarm get " + wheel.id()}
                                               : Row{"install", wheel.pip_command()});
  }
  if (job.has_kept_wheel() && job.has_end_time())
    rows.push_back({"unproven wheel", absl::StrCat("wheelfarm get job-", job.id())});
  return Table(rows);
}

std::string DiagnosisText(const v1::Diagnosis& diagnosis) {
  std::vector<Row> rows;
  AddDiagnosis(diagnosis, rows);
  return Table(rows);
}

std::string JobTitle(const v1::Job& job) {
  return PrintableLine(
      absl::StrCat(job.spec().package(), " ", job.spec().version(), "+", job.variant(), ", Python ",
                   job.spec().python(), job.preflight() ? " (preflight)" : "",
                   job.gpu_check_of().empty() ? "" : " (GPU check of wheel " + job.gpu_check_of() + ")"));
}

std::string Askers(const v1::Job& job) {
  const bool all_withdrew = absl::c_all_of(job.askers(), std::mem_fn(&v1::Asker::withdrawn));
  Row names;
  for (const v1::Asker& asker : job.askers()) {
    if (asker.withdrawn() && !all_withdrew) continue;
    names.push_back(asker.user() + (asker.priority() == v1::Asker::NORMAL
                                        ? ""
                                        : " (" + EnumWord(v1::Asker::Priority_Name(asker.priority())) + " priority)"));
  }
  return names.empty() ? "the farm" : Listed(names);
}

std::string WaitInWords(const v1::Job& job) {
  return PrintableLine(absl::StrCat(
      job.waiting_reason(),
      job.blocked() || job.queue_position() == 0 ? ""
                                                 : absl::StrCat("; number ", job.queue_position(), " in the queue"),
      job.has_expected_start_time() ? ", to start in about " + TimeUntil(job.expected_start_time()) : ""));
}

std::string TimeLeft(const v1::Job& job) {
  return job.has_expected_end_time() ? ", about " + TimeUntil(job.expected_end_time()) + " left" : "";
}

std::string WorkerState(const v1::Worker& worker) {
  Row jobs;
  for (const v1::Share& share : worker.shares()) jobs.push_back(std::to_string(share.job_id()));
  std::string state = !worker.online() ? "offline since " + LocalTime(worker.last_contact_time())
                      : jobs.empty()   ? "idle"
                                       : absl::StrCat("running job", jobs.size() == 1 ? " " : "s ", Listed(jobs));
  if (!worker.has_hold()) return state;
  const v1::Hold& hold = worker.hold();
  return absl::StrCat(state, ", and ", EnumWord(v1::Hold::Kind_Name(hold.kind())), hold.reason().empty() ? "" : ": ",
                      hold.reason());
}

std::string LocalTime(const google::protobuf::Timestamp& stamp) {
  return absl::FormatTime("%Y-%m-%d %H:%M", FromTimestamp(stamp), absl::LocalTimeZone());
}

std::string Activity(const v1::Attempt& attempt) {
  const v1::Progress& progress = attempt.progress();
  const bool counting = progress.step() == "build" && progress.actions_total() > 0;
  return absl::StrCat(progress.step().empty() ? "starting" : progress.step(),
                      counting ? absl::StrCat(" ", progress.actions_done(), "/", progress.actions_total()) : "", " on ",
                      attempt.worker_name());
}

std::string ReportLines(const v1::Report& report) {
  std::vector<Row> rows;
  AddChecks(report, rows);
  return Table(rows);
}

std::string Caveats(const v1::Wheel& wheel) { return PrintableLine(absl::StrJoin(wheel.caveats(), "; ")); }

std::string Megabytes(int64_t bytes) { return absl::StrFormat("%.1f MB", static_cast<double>(bytes) / (1 << 20)); }

std::string CacheSummary(const v1::Progress& progress) {
  const int64_t cacheable = progress.actions_cached() + progress.actions_run();
  return cacheable == 0 ? ""
                        : absl::StrCat(progress.actions_cached(), " of ", cacheable, " actions came from the cache");
}

std::string ShortDuration(int64_t seconds) {
  if (seconds < 60) return absl::StrFormat("%ds", std::max<int64_t>(0, seconds));
  if (seconds < 3600) return absl::StrFormat("%dm%02ds", seconds / 60, seconds % 60);
  return absl::StrFormat("%dh%02dm", seconds / 3600, seconds / 60 % 60);
}

}  // namespace wheelfarm
