#include "coordinator/dashboard/views.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/text.h"
#include "common/checks/report.h"
#include "common/format/format.h"
#include "common/spec/identity.h"
#include "common/spec/job_kind.h"
#include "common/spec/label.h"
#include "coordinator/scheduler/policy/feasibility.h"

namespace wheelfarm {
namespace {

std::string Spaced(const google::protobuf::RepeatedPtrField<std::string>& items) { return absl::StrJoin(items, " "); }

const char* KindLabel(JobKind kind) {
  switch (kind) {
    case JobKind::kBuild:
      return "";
    case JobKind::kPreflight:
      return "preflight";
    case JobKind::kImport:
      return "import";
    case JobKind::kGpuCheck:
      return "GPU check";
  }
  return "";
}

std::string FormatSource(const v1::Source& source) {
  if (source.has_wheel_sha256()) return "an imported wheel";
  if (source.has_tree_sha256()) return "the tree " + source.tree_sha256().substr(0, 12);
  const v1::Source::Git& git = source.git();
  return absl::StrCat(git.url(), " at ", git.tag(), git.commit(), git.ref());
}

}  // namespace

std::string Ago(const google::protobuf::Timestamp& stamp) {
  const int64_t seconds = absl::ToInt64Seconds(absl::Now() - FromTimestamp(stamp));
  if (seconds < 60) return absl::StrCat(std::max<int64_t>(0, seconds), " s ago");
  if (seconds < 2 * 3600) return absl::StrCat(seconds / 60, " min ago");
  return seconds < 2 * 86400 ? absl::StrCat(seconds / 3600, " h ago") : absl::StrCat(seconds / 86400, " days ago");
}

std::string ExactTime(const google::protobuf::Timestamp& stamp) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", FromTimestamp(stamp), absl::UTCTimeZone());
}

std::string Percent(double part, double whole) {
  return absl::StrFormat("%.2f", whole > 0 ? std::clamp(100 * part / whole, 0.0, 100.0) : 0);
}

std::string Capitalize(std::string text) {
  static const RE2 kOrdinaryWord(
      R"((?:an?|the|this|that|there|its?|no|none|not|nothing|every|only|another|job|attempt|wheel|workers|cancelled|cannot|give|name|read|unless) )");
  re2::StringPiece start(text);
  if (RE2::Consume(&start, kOrdinaryWord)) text.front() = absl::ascii_toupper(text.front());
  return text;
}

void AddFact(Views& facts, const std::string& name, const std::string& value) {
  if (!value.empty()) facts.push_back({{"name", name}, {"value", value}});
}

Views SpecFacts(const v1::Spec& spec) {
  Views facts;
  AddFact(facts, "Release", spec.package() + " " + spec.version());
  AddFact(facts, "Source", FormatSource(spec.source()));
  AddFact(facts, "CUDA", spec.cuda().empty() ? "none" : spec.cuda());
  AddFact(facts, "GPU code", FormatCapabilities(spec));
  AddFact(facts, "cuDNN", spec.cudnn());
  AddFact(facts, "NCCL", spec.nccl());
  AddFact(facts, "CPU features", spec.isa().empty() ? "plain x86-64" : Spaced(spec.isa()));
  AddFact(facts, "Python", spec.python());
  AddFact(facts, "Bazel", spec.bazel());
  AddFact(facts, "Compiler", spec.compiler().empty() ? "" : spec.compiler() + " " + spec.compiler_version());
  AddFact(facts, "Toolchain", spec.toolchain());
  AddFact(facts, "glibc", spec.glibc());
  AddFact(facts, "Features on", Spaced(spec.features()));
  AddFact(facts, "Configs", Spaced(spec.configs()));
  AddFact(facts, "Bazel flags", Spaced(spec.bazel_flags()));
  AddFact(facts, "Requirements", Spaced(spec.pip()));
  return facts;
}

std::string FormatSpec(const v1::Spec& spec, const Catalog& catalog) {
  std::vector<std::string> parts = {spec.cuda().empty() && spec.caps().empty()
                                        ? "CPU only"
                                        : absl::StrCat("CUDA ", spec.cuda(), " for ", FormatCapabilities(spec)),
                                    absl::StrJoin(LeadingFeatures(spec, catalog), ", "), "Python " + spec.python(),
                                    spec.source().custom() ? "own source or patches" : ""};
  std::erase(parts, "");
  return absl::StrJoin(parts, " \u00b7 ");
}

View JobRow(const v1::Job& job, const Catalog& catalog) {
  const bool is_running = job.state() == v1::Job::RUNNING;
  const v1::Progress& progress = is_running ? job.attempts().rbegin()->progress() : v1::Progress::default_instance();
  const google::protobuf::Timestamp& time = job.has_end_time() ? job.end_time() : job.create_time();
  return {
      {"id", job.id()},
      {"state", FormatEnumName(v1::Job::State_Name(job.state()))},
      {"release", job.spec().package() + " " + job.spec().version()},
      {"kind", KindLabel(KindOf(job))},
      {"summary", FormatSpec(job.spec(), catalog)},
      {"askers", FormatAskers(job)},
      {"note", Capitalize(PrintableLine(job.has_diagnosis() ? job.diagnosis().summary() : FormatJobStatus(job), 600))},
      {"is_running", is_running && !job.worker_absent()},
      {"worker_absent", job.worker_absent()},
      {"percent", progress.actions_total() > 0 ? Percent(static_cast<double>(progress.actions_done()),
                                                         static_cast<double>(progress.actions_total()))
                                               : ""},
      {"ago", Ago(time)},
      {"time", ExactTime(time)}};
}

View WheelCard(const v1::Wheel& wheel, const Catalog& catalog) {
  return {{"id", wheel.id()},
          {"release", wheel.spec().package() + " " + wheel.spec().version()},
          {"summary", FormatSpec(wheel.spec(), catalog)},
          {"filename", wheel.filename()},
          {"size", FormatMegabytes(wheel.file().size_bytes())},
          {"is_published", wheel.state() == v1::Wheel::PUBLISHED},
          {"caveats", Texts(wheel.caveats())},
          {"command", wheel.pip_command()},
          {"ago", wheel.has_create_time() ? Ago(wheel.create_time()) : ""},
          {"time", ExactTime(wheel.create_time())}};
}

View WorkerRow(const v1::Worker& worker) {
  Views jobs;
  for (const v1::Share& share : worker.shares()) jobs.push_back({{"id", share.job_id()}});
  return {{"name", worker.name()},
          {"state", !worker.online()    ? "absent"
                    : worker.has_hold() ? FormatEnumName(v1::Hold::Kind_Name(worker.hold().kind()))
                    : jobs.empty()      ? "idle"
                                        : "busy"},
          {"busy_cores", worker.online() ? WorkerLoad::Of(worker).cores : 0},
          {"cores", worker.machine().cores()},
          {"gpus", worker.machine().gpus().empty() ? "no GPU" : FormatGpus(worker.machine())},
          {"jobs", jobs}};
}

Views CheckRows(const v1::Report& report) {
  Views rows;
  for (const v1::Check& check : report.checks()) {
    if (FindCheck(report, check.name()) != &check) continue;
    rows.push_back({{"name", check.name()},
                    {"state", FormatEnumName(v1::Check::Result_Name(check.result()))},
                    {"detail", check.detail()}});
  }
  return rows;
}

void AddTyped(const HttpFields& fields, View& view) {
  for (const HttpField& field : fields) {
    if (field.filename.empty()) view.emplace("typed_" + field.name, field.value);
  }
}

HttpFields WithoutFields(HttpFields fields, std::initializer_list<absl::string_view> names) {
  std::erase_if(fields, [&](const HttpField& field) { return absl::c_linear_search(names, field.name); });
  return fields;
}

std::string QueryOf(const HttpFields& fields) {
  std::string query;
  for (const HttpField& field : fields) {
    if (!field.value.empty())
      absl::StrAppend(&query, query.empty() ? "?" : "&", UrlEscape(field.name), "=", UrlEscape(field.value));
  }
  return query;
}

HttpFields WithoutPaging(const HttpFields& fields) { return WithoutFields(fields, {"page_token", "newer"}); }

void AddPaging(const HttpFields& fields, const std::string& next_token, View& view) {
  const auto query = [&](std::vector<std::string> tokens) {
    HttpFields page = WithoutPaging(fields);
    if (tokens.empty()) return QueryOf(page).empty() ? "?" : QueryOf(page);
    page.push_back({"page_token", tokens.back()});
    tokens.pop_back();
    page.push_back({"newer", absl::StrJoin(tokens, ".")});
    return QueryOf(page);
  };
  std::vector<std::string> tokens = absl::StrSplit(FieldValue(fields, "newer"), '.', absl::SkipEmpty());
  if (const std::string own = FieldValue(fields, "page_token"); !own.empty()) {
    view["previous_page"] = query(tokens);
    tokens.push_back(own);
  }
  tokens.push_back(next_token);
  if (!next_token.empty()) view["next_page"] = query(tokens);
}

std::string JobLink(const v1::SubmitResponse& response) {
  const bool is_new = response.outcome() == v1::SubmitResponse::CREATED;
  return absl::StrCat("jobs/", response.job().id(),
                      QueryOf({{"outcome", is_new ? "" : v1::SubmitResponse::Outcome_Name(response.outcome())},
                               {"meanwhile", response.meanwhile().id()}}));
}

}  // namespace wheelfarm
