#include "cli/output/format_farm.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <vector>

#include "cli/output/format_plan.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/format/format.h"
#include "common/format/format_profile.h"
#include "common/request/request_flags.h"
#include "common/resolver/resolve.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

absl::Duration LengthOfAttempt(const v1::Attempt& attempt) {
  return (attempt.has_end_time() ? FromTimestamp(attempt.end_time()) : absl::Now()) -
         FromTimestamp(attempt.start_time());
}

std::string FormatAttempt(const v1::Attempt& attempt) {
  TableRow parts = {
      absl::StrCat(FormatEnumName(v1::Attempt::State_Name(attempt.state())), " on ", attempt.worker_name()),
      attempt.kind() == v1::Attempt::VERIFY ? "checking the kept wheel" : "",
      absl::StrCat("toolchain '", attempt.toolchain(), "'"),
      FormatShortDuration(absl::ToInt64Seconds(LengthOfAttempt(attempt))), FormatCacheHits(attempt.progress())};
  parts.push_back(attempt.state() == v1::Attempt::FAILED ? attempt.diagnosis().cause() : attempt.failure());
  std::erase(parts, "");
  return absl::StrJoin(parts, ", ");
}

void AddProfileRows(const v1::Attempt& attempt, std::vector<TableRow>& rows) {
  if (const std::string steps = FormatStepTimes(attempt.progress(), LengthOfAttempt(attempt)); !steps.empty())
    rows.push_back({"  steps", steps});
  for (const ProfileTopic& topic : FormatBuildProfile(attempt)) {
    std::string name = "  " + topic.name;
    for (const std::string& line : topic.lines) rows.push_back({std::exchange(name, ""), line});
  }
}

void AddDiagnosisRows(const v1::Diagnosis& diagnosis, std::vector<TableRow>& rows) {
  rows.push_back({"cause", absl::StrCat(diagnosis.cause(), ": ", diagnosis.summary())});
  for (const v1::Diagnosis::Line& line : diagnosis.lines())
    rows.push_back({absl::StrCat("line ", line.number()), line.text()});
  rows.push_back({"fix", diagnosis.fix()});
  rows.push_back({"retry", diagnosis.retry()});
}

std::string FormatWarnings(const google::protobuf::RepeatedPtrField<v1::Finding>& warnings) {
  std::string text;
  for (const v1::Finding& warning : warnings)
    absl::StrAppend(&text, "warning: ", PrintableLine(warning.message()), "\n");
  return text;
}

std::string FormatBuildAdvice(const v1::PlanResponse& plan) {
  if (plan.verdict() == kRefuse)
    return PrintableLine(absl::StrCat("none can be built: ", CheckNotRefused(plan).message())) + "\n";
  return absl::StrCat("none runs there; this builds one: wheelfarm build ", PrintableLine(plan.flags()), "\n",
                      FormatWarnings(plan.warnings()));
}

void AddCheckRows(const v1::Report& report, std::vector<TableRow>& rows) {
  for (const v1::Check& check : report.checks()) {
    if (FindCheck(report, check.name()) == &check) rows.push_back({"  " + check.name(), FormatCheckResult(check)});
  }
}

}  // namespace

std::string FormatJobTable(const v1::ListJobsResponse& response) {
  std::vector<TableRow> rows = {{"JOB", "STATE", "SUBMITTED", "BY", "WHAT", "NOTE"}};
  for (const v1::Job& job : response.jobs()) {
    rows.push_back({std::to_string(job.id()), FormatEnumName(v1::Job::State_Name(job.state())),
                    FormatLocalTime(job.create_time()), PrintableLine(FormatAskers(job), 40), FormatJobTitle(job),
                    PrintableLine(FormatJobStatus(job), 200)});
  }
  return FormatTable(rows);
}

std::string FormatWheelTable(const v1::ListWheelsResponse& response) {
  std::vector<TableRow> rows = {{"WHEEL", "PUBLISHED", "SIZE", "FILE", "NOTE"}};
  for (const v1::Wheel& wheel : response.wheels()) {
    rows.push_back({wheel.id(), FormatLocalTime(wheel.create_time()), FormatMegabytes(wheel.file().size_bytes()),
                    wheel.filename(),
                    absl::StrCat(wheel.pinned() ? "pinned" : "", wheel.pinned() && !wheel.caveats().empty() ? "; " : "",
                                 FormatCaveats(wheel))});
  }
  return FormatTable(rows);
}

std::string FormatWheelRanking(const v1::RankWheelsResponse& response) {
  std::vector<TableRow> rows;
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
  const std::string official = FormatTable(OfficialWheelRows(response.plan().official()));
  return absl::StrCat(
      official, official.empty() ? "" : "\n", FormatTable(rows), rows.empty() ? "" : "\n",
      rank == 0 ? FormatBuildAdvice(response.plan()) : FormatInstallCommand(response.entries(0).wheel()) + "\n");
}

std::string FormatSubmission(const v1::SubmitResponse& response) {
  std::string text = absl::StrCat("job ", response.job().id(), ": ", FormatJobTitle(response.job()));
  if (response.outcome() == v1::SubmitResponse::ALREADY_BUILT)
    return text + " (already in the store, so nothing is built)\n";
  if (response.outcome() == v1::SubmitResponse::COVERED)
    return text + " (in the store, with those capabilities and more; --force builds one with just those)\n";
  if (response.outcome() == v1::SubmitResponse::JOINED) text += " (already under way)";
  if (response.job().has_kept_wheel()) text += " (its wheel is made, and has only to be checked)";
  text += '\n';
  if (const v1::Wheel& fallback = response.meanwhile(); response.has_meanwhile()) {
    const std::string caveats = fallback.caveats().empty() ? "" : absl::StrCat(" (", FormatCaveats(fallback), ")");
    const std::string line =
        absl::StrCat("meanwhile, this slower wheel runs there too", caveats, ": ", FormatInstallCommand(fallback));
    absl::StrAppend(&text, PrintableLine(line), "\n");
  }
  return text + FormatTable(OfficialWheelRows(response.official())) + FormatWarnings(response.warnings());
}

std::string FormatInstallCommand(const v1::Wheel& wheel) {
  return PrintableLine(wheel.pip_command().empty() ? "wheelfarm get " + wheel.id() : wheel.pip_command());
}

std::string FormatWorkerTable(const v1::ListWorkersResponse& response) {
  std::vector<TableRow> rows;
  for (const v1::Worker& worker : response.workers()) {
    const v1::Machine& machine = worker.machine();
    if (!rows.empty()) rows.emplace_back();
    rows.push_back({worker.name(), FormatWorkerStatus(worker)});
    rows.push_back({"  machine", absl::StrCat(machine.cores(), " cores, ", FormatGigabytes(machine.memory_mb()),
                                              " memory, ", FormatGigabytes(machine.free_disk_mb()), " free disk")});
    rows.push_back({"  CPU", absl::StrJoin(machine.cpu_features(), " ")});
    rows.push_back({"  GPUs", FormatGpus(machine)});
    for (const v1::Toolchain& toolchain : worker.toolchains())
      rows.push_back({"  toolchain", FormatToolchain(toolchain)});
    for (const v1::Layer& entry : worker.folder()) rows.push_back({"  in its folder", entry.origins(0).folder()});
    rows.push_back(
        {"  prepares from", worker.origins().empty() ? "its folder only" : absl::StrJoin(worker.origins(), ", ")});
    for (const std::string& limit : worker.unenforced()) rows.push_back({"  no limit on", limit});
  }
  return FormatTable(rows);
}

std::string FormatLayerTable(const v1::ListLayersResponse& response) {
  std::vector<TableRow> rows = {{"PART", "VERSION", "SIZE", "LAST USED", "JOB", "FROM"}};
  for (const v1::StoredLayer& layer : response.layers()) {
    rows.push_back(
        {layer.part(), layer.version(), layer.size_bytes() == 0 ? "evicted" : FormatMegabytes(layer.size_bytes()),
         FormatLocalTime(layer.use_time()), layer.job_id() == 0 ? "" : std::to_string(layer.job_id()), layer.origin()});
  }
  return FormatTable(rows);
}

std::string FormatJobDetails(const v1::Job& job) {
  const v1::Spec& spec = job.spec();
  const std::string note = FormatJobStatus(job);
  std::vector<TableRow> rows = {
      {absl::StrCat("job ", job.id()), FormatJobTitle(job)},
      {"state", absl::StrCat(FormatEnumName(v1::Job::State_Name(job.state())), note.empty() ? "" : ": ", note)},
      {"submitted", FormatLocalTime(job.create_time()) + ", by " + FormatAskers(job)}};
  if (job.has_expected_end_time()) rows.push_back({"should end", FormatLocalTime(job.expected_end_time())});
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
    rows.push_back({absl::StrCat("attempt ", attempt.number()), FormatAttempt(attempt)});
    AddProfileRows(attempt, rows);
    // The wheel's report has the later checks too.
    AddCheckRows(attempt.state() == v1::Attempt::SUCCEEDED && job.has_wheel() ? job.wheel().report() : attempt.report(),
                 rows);
  }
  if (job.has_diagnosis()) AddDiagnosisRows(job.diagnosis(), rows);
  if (job.has_wheel()) {
    const v1::Wheel& wheel = job.wheel();
    rows.push_back({"wheel", absl::StrCat(wheel.filename(), ", ", FormatMegabytes(wheel.file().size_bytes()))});
    if (wheel.state() != v1::Wheel::YANKED)
      rows.push_back(wheel.pip_command().empty() ? TableRow{"download", "wheelfarm get " + wheel.id()}
                                                 : TableRow{"install", wheel.pip_command()});
  }
  if (job.has_kept_wheel() && job.has_end_time())
    rows.push_back({"unproven wheel", absl::StrCat("wheelfarm get job-", job.id())});
  return FormatTable(rows);
}

std::string FormatDiagnosis(const v1::Diagnosis& diagnosis) {
  std::vector<TableRow> rows;
  AddDiagnosisRows(diagnosis, rows);
  return FormatTable(rows);
}

std::string FormatWorkerStatus(const v1::Worker& worker) {
  TableRow jobs;
  for (const v1::Share& share : worker.shares()) jobs.push_back(std::to_string(share.job_id()));
  const std::string job_list = absl::StrCat(jobs.size() == 1 ? "job " : "jobs ", JoinWithAnd(jobs));
  std::string state = jobs.empty() ? "idle" : "running " + job_list;
  if (!worker.online())
    state = absl::StrCat("absent since ", FormatLocalTime(worker.last_contact_time()),
                         jobs.empty() ? "" : ", with " + job_list);
  if (!worker.has_hold()) return state;
  const v1::Hold& hold = worker.hold();
  return absl::StrCat(state, ", and ", FormatEnumName(v1::Hold::Kind_Name(hold.kind())),
                      hold.reason().empty() ? "" : ": ", hold.reason());
}

std::string FormatLocalTime(const google::protobuf::Timestamp& stamp) {
  return absl::FormatTime("%Y-%m-%d %H:%M", FromTimestamp(stamp), absl::LocalTimeZone());
}

std::string FormatCheckTable(const v1::Report& report) {
  std::vector<TableRow> rows;
  AddCheckRows(report, rows);
  return FormatTable(rows);
}

}  // namespace wheelfarm
