// The overview, and the lists of all jobs and all workers.
#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <optional>

#include "common/base/text.h"
#include "common/format/format.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/api/queries.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/db/build_records.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

using Totals = v1::History::Totals;

struct Measure {
  const char* title;
  const char* meaning;
  // It returns nothing for a day without builds.
  std::optional<double> (*of)(const Totals&);
  std::string (*format)(double);
  // The top of the axis, or 0 to use the highest bar.
  double top;
};

std::optional<double> Ratio(int64_t part, int64_t whole) {
  return whole == 0 ? std::nullopt : std::optional(static_cast<double>(part) / static_cast<double>(whole));
}

std::optional<double> MeanBuildTime(const Totals& totals) { return Ratio(totals.build_seconds(), totals.builds()); }

std::optional<double> CacheHits(const Totals& totals) {
  return Ratio(totals.actions_cached(), totals.actions_cached() + totals.actions_run());
}

std::optional<double> TimeSaved(const Totals& totals) {
  const int64_t saved = totals.seconds_saved_by_cache() + totals.seconds_saved_by_sharing();
  return Ratio(saved, saved > 0 || totals.builds() > 0 ? 1 : 0);
}

std::string FormatSeconds(double seconds) {
  if (seconds < 120) return absl::StrFormat("%.0f s", seconds);
  return seconds < 3600 ? absl::StrFormat("%.0f min", seconds / 60) : absl::StrFormat("%.1f h", seconds / 3600);
}

std::string FormatShare(double share) { return absl::StrFormat("%.0f%%", 100 * share); }

constexpr Measure kMeasures[] = {
    {"Build time", "for a wheel, on average", MeanBuildTime, FormatSeconds, 0},
    {"Cache hits", "of Bazel's actions", CacheHits, FormatShare, 1},
    {"Hours saved", "by the cache and by sharing", TimeSaved, FormatSeconds, 0},
};

std::string DayName(const v1::History::Day& day) {
  return absl::FormatTime("%b %e", FromTimestamp(day.start_time()), absl::UTCTimeZone());
}

View Chart(const Measure& measure, const v1::History& history) {
  double top = measure.top;
  for (const v1::History::Day& day : history.days()) top = std::max(top, measure.of(day.totals()).value_or(0));
  Views bars;
  for (int index = 0; index < history.days_size(); ++index) {
    const std::optional<double> value = measure.of(history.days(index).totals());
    if (!value) continue;
    const double height = std::max(0.02, top > 0 ? *value / top : 0);  // A value of 0 must look unlike no builds.
    bars.push_back({{"x", Percent(index, history.days_size())},
                    {"width", Percent(0.78, history.days_size())},
                    {"y", Percent(1 - height, 1)},
                    {"height", Percent(height, 1)},
                    {"label", absl::StrCat(DayName(history.days(index)), ": ", measure.format(*value))}});
  }
  const std::optional<double> overall = measure.of(history.all_time());
  return {{"name", measure.title},
          {"figure", overall ? measure.format(*overall) : ""},
          {"meaning", measure.meaning},
          {"axis", bars.empty() ? "" : measure.format(top)},
          {"bars", bars},
          {"first_day", DayName(history.days(0))}};
}

// Returns the charts of build time, cache hits and time saved, each with a bar for every day.
Views Charts(const v1::History& history) {
  Views charts;
  for (const Measure& measure : kMeasures) charts.push_back(Chart(measure, history));
  return charts;
}

constexpr std::size_t kMaxInOverview = 12;
constexpr int kMaxFinished = 5;
constexpr int kJobsPerPage = 50;

Views JobRows(const v1::ListJobsResponse& page, const Catalog& catalog) {
  Views rows;
  for (const v1::Job& job : page.jobs()) rows.push_back(JobRow(job, catalog));
  return rows;
}

absl::Status AddActiveJobs(const QueueReader& queue, Database& database, const Catalog& catalog, View& view) {
  std::map<v1::Job::State, Views> rows;
  for (const v1::Job& job : queue.HeadOfQueue(kMaxInOverview)) rows[job.state()].push_back(JobRow(job, catalog));
  for (const v1::Job::State state : {v1::Job::RUNNING, v1::Job::WAITING}) {
    const std::string word = FormatEnumName(v1::Job::State_Name(state));
    ASSIGN_OR_RETURN(const int64_t count, CountJobs(database, state));
    view.insert({{word, rows[state]}, {word + "_count", count}, {"has_more_" + word, count > std::ssize(rows[state])}});
  }
  return absl::OkStatus();
}

void AddWorkers(const QueueReader& queue, View& view) {
  v1::ListWorkersResponse all = ListWorkers(queue);
  // The overview shows few workers, so those that need attention come first, and then the busy ones.
  const auto rank = [](const v1::Worker& worker) {
    return std::tuple(worker.online(), !worker.has_hold(), worker.shares().empty());
  };
  absl::c_stable_sort(*all.mutable_workers(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  const int64_t online = absl::c_count_if(all.workers(), std::mem_fn(&v1::Worker::online));
  Views rows;
  for (const v1::Worker& worker : all.workers()) {
    if (rows.size() < kMaxInOverview) rows.push_back(WorkerRow(worker));
  }
  view.insert({{"workers", rows},
               {"online_count", online},
               {"is_one_online", online == 1},
               {"worker_count", all.workers_size()},
               {"has_more_workers", all.workers_size() > std::ssize(rows)}});
}

absl::Status AddJobs(const JobQueries& jobs, Database& database, const Catalog& catalog, const WebCall& call,
                     View& view) {
  ASSIGN_OR_RETURN(auto request, MessageFrom<v1::ListJobsRequest>(WithoutFields(call.fields, {"newer"}), catalog));
  request.set_page_size(kJobsPerPage);
  ASSIGN_OR_RETURN(const v1::ListJobsResponse page, jobs.List(call.caller, request));
  view["jobs"] = JobRows(page, catalog);
  AddPaging(call.fields, page.next_page_token(), view);
  std::vector<v1::Job::State> states;
  states.reserve(request.states_size());
  for (int index = 0; index < request.states_size(); ++index) states.push_back(request.states(index));
  ASSIGN_OR_RETURN(const SqlFilter filter, FilterSpecs(request.filter(), catalog));
  ASSIGN_OR_RETURN(const RowIdPage all, ListJobIds(database, states, request.user(), filter, {.size = 1000}));
  view["count"] = (all.next_token.empty() ? "" : "Over ") + FormatCount(std::ssize(all.row_ids), "job");
  return absl::OkStatus();
}

constexpr int kWorkersPerPage = 60;

View WorkerCard(const v1::Worker& worker, const Catalog& catalog) {
  const v1::Machine& machine = worker.machine();
  v1::Spec cpu;
  *cpu.mutable_isa() = machine.cpu_features();
  View card = WorkerRow(worker);
  Views facts;
  AddFact(facts, "Held because", worker.hold().reason());
  AddFact(facts, "CPU", absl::StrJoin(LeadingFeatures(cpu, catalog), ", "));
  AddFact(facts, "GPUs", FormatGpus(machine));
  AddFact(facts, "Memory", FormatGigabytes(machine.memory_mb()));
  AddFact(facts, "Free disk", FormatGigabytes(machine.free_disk_mb()));
  for (const v1::Toolchain& toolchain : worker.toolchains()) AddFact(facts, "Toolchain", FormatToolchain(toolchain));
  AddFact(facts, "Prepares from", absl::StrJoin(worker.origins(), ", "));
  for (const std::string& limit : worker.unenforced()) AddFact(facts, "No limit on", limit);
  AddFact(facts, "Last contact", Ago(worker.last_contact_time()));
  card["facts"] = facts;
  return card;
}

}  // namespace

absl::StatusOr<HttpResponse> ListPages::Overview(const WebCall& call) const {
  ASSIGN_OR_RETURN(const v1::History history, ReadHistory(database, absl::Now()));
  ASSIGN_OR_RETURN(const std::vector<int64_t> ids, LastFinishedJobIds(database, kMaxFinished));
  v1::ListJobsResponse ended;
  for (const int64_t id : ids) {
    ASSIGN_OR_RETURN(*ended.add_jobs(), jobs.Get(call.caller, id));
  }
  View view = {{"is_live", true},
               {"has_slurm", has_slurm},
               {"charts", Charts(history)},
               {"ended", JobRows(ended, catalog)},
               {"is_one_built", history.all_time().builds() == 1},
               {"built_count", history.all_time().builds()}};
  RETURN_IF_ERROR(AddActiveJobs(queue, database, catalog, view));
  AddWorkers(queue, view);
  return frame.Show(call, "overview", "Overview", std::move(view));
}

absl::StatusOr<HttpResponse> ListPages::Jobs(const WebCall& call) const {
  Views states;
  for (const char* word : {"waiting", "running", "succeeded", "failed", "cancelled"})
    states.push_back({{"text", word}, {"is_chosen", FieldValue(call.fields, "state") == word}});
  View view = {{"is_live", true}, {"states", states}};
  const absl::Status listed = AddJobs(jobs, database, catalog, call, view);
  view["problem"] = Capitalize(WithFormLabels(std::string(listed.message())));
  AddTyped(call.fields, view);
  return frame.Show(call, "jobs", "Jobs", std::move(view));
}

absl::StatusOr<HttpResponse> ListPages::Workers(const WebCall& call) const {
  ASSIGN_OR_RETURN(const int64_t skipped, IntegerField(call.fields, "page_token", 0));
  const std::string name = LowerAndTrim(FieldValue(call.fields, "name"));
  const v1::ListWorkersResponse all = ListWorkers(queue);
  Views cards;
  int64_t seen = 0;
  bool has_more = false;
  for (const v1::Worker& worker : all.workers()) {
    if (!absl::StrContains(LowerAndTrim(worker.name()), name) || ++seen <= skipped) continue;
    has_more = std::ssize(cards) == kWorkersPerPage;
    if (has_more) break;
    cards.push_back(WorkerCard(worker, catalog));
  }
  View view = {{"is_live", true}, {"workers", cards}, {"has_slurm", has_slurm}};
  AddPaging(call.fields, has_more ? absl::StrCat(seen - 1) : "", view);
  AddTyped(call.fields, view);
  return frame.Show(call, "workers", "Workers", std::move(view));
}

}  // namespace wheelfarm
