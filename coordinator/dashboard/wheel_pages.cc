// The pages that show the wheels as a grid, a list or a ranking for one machine, and the page of one wheel.
#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/format/install_file.h"
#include "common/resolver/resolve.h"
#include "coordinator/api/queries.h"
#include "coordinator/api/ranking.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/http/fields.h"
#include "coordinator/submit/farm_planner.h"

namespace wheelfarm {
namespace {

constexpr int kWheelsPerPage = 30;
constexpr int64_t kMaxProvenanceShown = 256 << 10;

bool CanBeBuilt(const FarmPlanner& planner, const HttpFields& fields) {
  absl::StatusOr<v1::Request> request = MessageFrom<v1::Request>(fields, planner.catalog());
  const auto any_digest = [](const fs::path&) { return Sha256Hex(""); };
  const absl::StatusOr<v1::PlanResponse> plan =
      request.ok() ? planner.PlanAndComplete(*request, any_digest, PlanDetail::kVerdict) : request.status();
  return plan.ok() && plan->verdict() != kRefuse;
}

View Cell(const FarmPlanner& planner, const WebCall& call, const WheelCount& count) {
  const Project* project = planner.catalog().ProjectOfPackage(count.package);
  const HttpFields own = {{"sample", project != nullptr && project->name == kSampleProject ? "true" : ""},
                          {"tf", count.version},
                          {"cuda", count.cuda.empty() ? "none" : count.cuda}};
  HttpFields fields = WithoutFields(WithoutPaging(call.fields), {"sample", "tf", "cuda", "package", "all"});
  fields.insert(fields.begin(), own.begin(), own.end());
  const bool can_be_built = count.wheels == 0 && CanBeBuilt(planner, fields);
  if (count.wheels > 0) fields.push_back({"package", count.package});
  const auto is_typed = [&](const HttpField& field) { return FieldValue(call.fields, field.name) == field.value; };
  return {{"count", count.wheels == 0 ? "" : absl::StrCat(count.wheels)},
          {"can_be_built", can_be_built},
          {"query", QueryOf(fields)},
          {"column", count.cuda.empty() ? "the CPU" : "CUDA " + count.cuda},
          {"is_chosen", absl::c_all_of(own, is_typed)}};
}

// The grid shows every release and CUDA version whatever the filter, so that one can go from cell to cell.
absl::Status AddGrid(const WheelRepository& repository, const FarmPlanner& planner, const WebCall& call,
                     v1::Request filter, View& view) {
  filter.clear_tf();
  filter.clear_cuda();
  filter.clear_sample();
  ASSIGN_OR_RETURN(std::vector<WheelCount> counts, repository.CountOnIndex(filter));
  absl::c_stable_sort(counts, [](const auto& a, const auto& b) { return CompareVersions(a.version, b.version) > 0; });
  std::vector<std::string> cudas;
  std::vector<std::pair<std::string, std::string>> releases;
  std::map<std::tuple<std::string, std::string, std::string>, int64_t> wheels;
  for (const WheelCount& count : counts) {
    if (!count.cuda.empty() && !absl::c_linear_search(cudas, count.cuda)) cudas.push_back(count.cuda);
    if (!absl::c_linear_search(releases, std::pair(count.package, count.version)))
      releases.emplace_back(count.package, count.version);
    wheels[{count.package, count.version, count.cuda}] = count.wheels;
  }
  SortVersions(cudas);
  view["cudas"] = Texts(cudas);
  cudas.insert(cudas.begin(), "");
  for (const auto& [package, version] : releases) {
    Views cells;
    for (const std::string& cuda : cudas)
      cells.push_back(Cell(planner, call, {package, version, cuda, wheels[{package, version, cuda}]}));
    view["releases"].list.push_back({{"release", absl::StrCat(package, " ", version)}, {"cells", cells}});
  }
  view["has_grid"] = !releases.empty();
  return absl::OkStatus();
}

std::string FormatMachine(const v1::Machine& machine) {
  if (!machine.notes().empty()) return PrintableLine(absl::StripPrefix(absl::StrJoin(machine.notes(), "; "), "read: "));
  std::vector<std::string> parts = {
      machine.cpu_features().empty() ? "no word of its CPU"
                                     : "a CPU with " + PrintableLine(absl::StrJoin(machine.cpu_features(), " "), 400),
      machine.gpus().empty() ? "no GPU" : FormatGpus(machine)};
  if (!machine.python().empty()) parts.push_back("Python " + machine.python());
  if (!machine.glibc().empty()) parts.push_back("glibc " + machine.glibc());
  return absl::StrJoin(parts, "; ");
}

absl::Status AddRanking(const WheelRepository& repository, const FarmPlanner& planner, const v1::Request& filter,
                        View& view) {
  v1::RankWheelsRequest request;
  *request.mutable_filter() = filter;
  request.set_limit(kWheelsPerPage);
  ASSIGN_OR_RETURN(const v1::RankWheelsResponse ranking, RankWheels(repository, planner, request));
  for (const auto& entry : ranking.entries()) {
    const v1::Fitness& fitness = entry.fitness();
    View card = WheelCard(entry.wheel(), planner.catalog());
    const bool is_best = fitness.runs() && view["best"].list.empty();
    card["fitness"] = fitness.runs() ? "runs there" : "does not run there";
    for (const std::string& remark : fitness.runs() ? fitness.notes() : fitness.reasons())
      card["remarks"].list.push_back({{"text", Capitalize(remark)}});
    if (!fitness.runs()) card["command"] = "";
    view[is_best ? "best" : "wheels"].list.push_back(std::move(card));
  }
  view["machine"] = filter.machines().empty() ? "" : FormatMachine(filter.machines(0));
  view["has_best"] = !view["best"].list.empty();
  view["hides_list"] = view["wheels"].list.empty();
  v1::SubmitRequest submission;
  *submission.mutable_request() = ranking.request();
  View offer = VerdictView(ranking.plan(), submission);
  offer["request_query"] = QueryOf(FieldsOf(submission));
  view["offer"] = Views{std::move(offer)};
  return absl::OkStatus();
}

absl::Status AddWheels(const WheelRepository& repository, const FarmPlanner& planner, const WebCall& call, View& view) {
  ASSIGN_OR_RETURN(auto request,
                   MessageFrom<v1::ListWheelsRequest>(WithoutFields(call.fields, {"newer"}), planner.catalog()));
  if (!request.filter().machines().empty() || !request.filter().machine_names().empty())
    return AddRanking(repository, planner, request.filter(), view);
  RETURN_IF_ERROR(AddGrid(repository, planner, call, request.filter(), view));
  request.set_page_size(kWheelsPerPage);
  ASSIGN_OR_RETURN(const v1::ListWheelsResponse page, repository.List(request));
  for (const v1::Wheel& wheel : page.wheels()) {
    if (request.all() || wheel.state() == v1::Wheel::PUBLISHED)
      view["wheels"].list.push_back(WheelCard(wheel, planner.catalog()));
  }
  AddPaging(call.fields, page.next_page_token(), view);
  ASSIGN_OR_RETURN(const std::vector<WheelCount> counts, repository.CountOnIndex(request.filter()));
  int64_t published = 0;
  for (const WheelCount& count : counts)
    published += request.package().empty() || request.package() == count.package ? count.wheels : 0;
  view["count"] = FormatCount(published, "published wheel");
  return absl::OkStatus();
}

Views Needs(const v1::Requirements& needs) {
  Views facts;
  AddFact(facts, "Platform", needs.platform());
  AddFact(facts, "Python", needs.python());
  AddFact(facts, "glibc", needs.glibc().empty() ? "" : needs.glibc() + " or newer");
  AddFact(facts, "libstdc++", needs.glibcxx().empty() ? "" : "GLIBCXX_" + needs.glibcxx());
  AddFact(facts, "CPU features", needs.isa().empty() ? "plain x86-64" : absl::StrJoin(needs.isa(), " "));
  AddFact(facts, "CUDA libraries", absl::StrJoin(needs.cuda_libraries(), " "));
  return facts;
}

}  // namespace

absl::StatusOr<HttpResponse> WheelPages::List(const WebCall& call) const {
  // A pasted text is too long for a URL, and the profile that was read from it is not. Redirecting makes the page one
  // that can be shared and returned to.
  if (const auto request = MessageFrom<v1::ListWheelsRequest>(call.fields, planner.catalog());
      call.request.method == "POST" && request.ok())
    return GoTo(call, "wheels" + QueryOf(FieldsOf(request->filter())));
  View view = {{"is_live", call.request.method == "GET"}, {"is_filtered", !QueryOf(call.fields).empty()}};
  const absl::Status listed = AddWheels(wheels, planner, call, view);
  view["problem"] = Capitalize(WithFormLabels(std::string(listed.message())));
  view["has_machine_problem"] = !listed.ok() && !FieldValue(call.fields, "machine").empty();
  AddTyped(call.fields, view);
  return frame.Show(call, "wheels", "Wheels", std::move(view));
}

absl::StatusOr<HttpResponse> WheelPages::Show(const WebCall& call) const {
  ASSIGN_OR_RETURN(const v1::Wheel wheel, wheels.Get(call.subject));
  ASSIGN_OR_RETURN(const v1::Job job, jobs.Get(call.caller, wheel.job_id()));
  Views origin;
  for (const v1::Attempt& attempt : job.attempts()) {
    AddFact(origin, absl::StrCat("Attempt ", attempt.number()),
            absl::StrCat(FormatEnumName(v1::Attempt::State_Name(attempt.state())), " on ", attempt.worker_name(),
                         " with '", attempt.toolchain(), "', ", ExactTime(attempt.start_time())));
  }
  AddFact(origin, "Asked for by", FormatAskers(job));
  AddFact(origin, "SHA-256", wheel.file().sha256());
  const absl::StatusOr<Fd> provenance = wheels.OpenProvenance(call.caller, wheel);
  View view = WheelCard(wheel, planner.catalog());
  for (const InstallFormat& format : InstallFormats()) {
    if (wheel.state() != v1::Wheel::PUBLISHED) break;
    view["install_files"].list.push_back({{"name", format.filename},
                                          {"needs_download", format.needs_download},
                                          {"text", format.write(wheel, wheel.url())}});
  }
  view.insert({{"is_live", true},
               {"job_id", wheel.job_id()},
               {"checks", CheckRows(wheel.report())},
               {"spec", Views{View{{"facts", SpecFacts(wheel.spec())}}}},
               {"needs", Views{View{{"facts", Needs(wheel.requirements())}}}},
               {"origin", Views{View{{"facts", origin}}}},
               {"may_download", wheel.state() != v1::Wheel::REMOVED && wheel.state() != v1::Wheel::YANKED &&
                                    wheels.CheckMayDownload(call.caller, wheel).ok()},
               {"may_yank", call.session && IsOnIndex(wheel) && MayYank(call.caller, wheel)},
               {"redacted", job.redacted()},
               {"provenance", provenance.ok() ? ReadAt(*provenance, 0, kMaxProvenanceShown).value_or("") : ""}});
  return frame.Show(call, "wheel", wheel.filename(), std::move(view));
}

absl::StatusOr<HttpResponse> WheelPages::Yank(const WebCall& call) const {
  v1::MarkWheelRequest request;
  request.set_wheel(PrintableLine(call.subject));
  request.set_undo(!FieldValue(call.fields, "undo").empty());
  request.set_reason("withdrawn by " + call.caller.name);
  ASSIGN_OR_RETURN(const v1::Wheel wheel, wheels.Yank(call.caller, request));
  return GoTo(call, "wheels/" + wheel.id());
}

}  // namespace wheelfarm
