#include "cli/render.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <vector>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/format/table.h"
#include "common/request/request_flags.h"
#include "common/resolver/resolve.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

std::string AttemptLine(const v1::Attempt& attempt) {
  const absl::Time end = attempt.has_end_time() ? FromTimestamp(attempt.end_time()) : absl::Now();
  Row parts = {absl::StrCat(EnumWord(v1::Attempt::State_Name(attempt.state())), " on ", attempt.worker_name()),
               attempt.kind() == v1::Attempt::VERIFY ? "checking the kept wheel" : "",
               absl::StrCat("toolchain '", attempt.toolchain(), "'"),
               FormatShortDuration(absl::ToInt64Seconds(end - FromTimestamp(attempt.start_time()))),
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

std::string HowToMakeOne(const v1::PlanResponse& plan) {
  if (plan.verdict() == kRefuse)
    return PrintableLine(absl::StrCat("none can be built: ", CheckNotRefused(plan).message())) + "\n";
  std::string text = "none runs there; this builds one: wheelfarm build " + PrintableLine(plan.flags()) + "\n";
  for (const v1::Finding& warning : plan.warnings())
    absl::StrAppend(&text, "warning: ", PrintableLine(warning.message()), "\n");
  return text;
}

void AddChecks(const v1::Report& report, std::vector<Row>& rows) {
  for (const v1::Check& check : report.checks()) {
    if (FindCheck(report, check.name()) == &check) rows.push_back({"  " + check.name(), CheckVerdict(check)});
  }
}

}  // namespace

std::string JobsTable(const v1::ListJobsResponse& response) {
  std::vector<Row> rows = {{"JOB", "STATE", "SUBMITTED", "BY", "WHAT", "NOTE"}};
  for (const v1::Job& job : response.jobs()) {
    rows.push_back({std::to_string(job.id()), EnumWord(v1::Job::State_Name(job.state())), LocalTime(job.create_time()),
                    PrintableLine(FormatAskers(job), 40), JobTitle(job), PrintableLine(JobNote(job), 200)});
  }
  return Table(rows);
}

std::string WheelsTable(const v1::ListWheelsResponse& response) {
  std::vector<Row> rows = {{"WHEEL", "PUBLISHED", "SIZE", "FILE", "NOTE"}};
  for (const v1::Wheel& wheel : response.wheels()) {
    rows.push_back({wheel.id(), LocalTime(wheel.create_time()), FormatMegabytes(wheel.file().size_bytes()),
                    wheel.filename(),
                    absl::StrCat(wheel.pinned() ? "pinned" : "", wheel.pinned() && !wheel.caveats().empty() ? "; " : "",
                                 FormatCaveats(wheel))});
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
    if (fitness.runs() && !entry.wheel().caveats().empty())
      rows.push_back({"", "", "  " + FormatCaveats(entry.wheel())});
  }
  if (rank == 0) return absl::StrCat(Table(rows), rows.empty() ? "" : "\n", HowToMakeOne(response.plan()));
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
    rows.push_back({"  machine", absl::StrCat(machine.cores(), " cores, ", FormatGigabytes(machine.memory_mb()),
                                              " memory, ", FormatGigabytes(machine.free_disk_mb()), " free disk")});
    rows.push_back({"  CPU", absl::StrJoin(machine.cpu_features(), " ")});
    rows.push_back({"  GPUs", GpuSummary(machine)});
    for (const v1::Toolchain& toolchain : worker.toolchains())
      rows.push_back({"  toolchain", FormatToolchain(toolchain)});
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
    rows.push_back(
        {layer.part(), layer.version(), layer.size_bytes() == 0 ? "evicted" : FormatMegabytes(layer.size_bytes()),
         LocalTime(layer.use_time()), layer.job_id() == 0 ? "" : std::to_string(layer.job_id()), layer.origin()});
  }
  return Table(rows);
}

std::string JobDetails(const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  const std::string note = JobNote(job);
  std::vector<Row> rows = {
      {absl::StrCat("job ", job.id()), JobTitle(job)},
      {"state", absl::StrCat(EnumWord(v1::Job::State_Name(job.state())), note.empty() ? "" : ": ", note)},
      {"submitted", LocalTime(job.create_time()) + ", by " + FormatAskers(job)}};
  if (job.has_expected_end_time()) rows.push_back({"should end", LocalTime(job.expected_end_time())});
  if (job.is_private())
    rows.push_back({"private", job.redacted() ? "it has a user's own code, so its log and diagnosis are hidden"
                                              : absl::StrCat("'wheelfarm share ", job.id(),
                                                             "' lets the lab read its log and provenance")});
  if (job.has_request()) rows.push_back({"request", RequestFlags(job.request())});
  if (const v1::Source::Git& git = spec.source().git(); !git.commit().empty())
    rows.push_back({"source", git.url() + " at " + git.commit()});
  if (!spec.cuda().empty()) rows.push_back({"CUDA", absl::StrCat(spec.cuda(), " for ", FormatCapabilities(spec))});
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
    rows.push_back({"wheel", absl::StrCat(wheel.filename(), ", ", FormatMegabytes(wheel.file().size_bytes()))});
    if (wheel.state() != v1::Wheel::YANKED)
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

std::string WorkerState(const v1::Worker& worker) {
  Row jobs;
  for (const v1::Share& share : worker.shares()) jobs.push_back(std::to_string(share.job_id()));
  std::string state = !worker.online() ? "absent since " + LocalTime(worker.last_contact_time())
                      : jobs.empty()   ? "idle"
                                       : absl::StrCat("running job", jobs.size() == 1 ? " " : "s ", JoinWithAnd(jobs));
  if (!worker.online() && !jobs.empty())
    absl::StrAppend(&state, ", with job", jobs.size() == 1 ? " " : "s ", JoinWithAnd(jobs));
  if (!worker.has_hold()) return state;
  const v1::Hold& hold = worker.hold();
  return absl::StrCat(state, ", and ", EnumWord(v1::Hold::Kind_Name(hold.kind())), hold.reason().empty() ? "" : ": ",
                      hold.reason());
}

std::string LocalTime(const google::protobuf::Timestamp& stamp) {
  return absl::FormatTime("%Y-%m-%d %H:%M", FromTimestamp(stamp), absl::LocalTimeZone());
}

std::string ReportLines(const v1::Report& report) {
  std::vector<Row> rows;
  AddChecks(report, rows);
  return Table(rows);
}

}  // namespace wheelfarm
