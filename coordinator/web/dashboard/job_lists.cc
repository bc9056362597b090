// The overview, and the list of all jobs.
#include <absl/algorithm/container.h>

#include "common/base/text.h"
#include "coordinator/queries.h"
#include "coordinator/store/build_records.h"
#include "coordinator/web/dashboard/charts.h"
#include "coordinator/web/dashboard/frame.h"
#include "coordinator/web/dashboard/links.h"
#include "coordinator/web/dashboard/pages.h"
#include "coordinator/web/dashboard/views.h"
#include "coordinator/web/fields.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMostInOverview = 12;
constexpr int kJobsPerPage = 50;

Views JobRows(const v1::ListJobsResponse& page, const Catalog& catalog) {
  Views rows;
  for (const v1::Job& job : page.jobs()) rows.push_back(JobRow(job, catalog));
  return rows;
}

absl::Status AddActiveJobs(const Farm& farm, View& view) {
  std::map<v1::Job::State, Views> rows;
  for (const v1::Job& job : farm.dispatcher.Foremost(kMostInOverview))
    rows[job.state()].push_back(JobRow(job, farm.catalog));
  for (const v1::Job::State state : {v1::Job::RUNNING, v1::Job::WAITING}) {
    const std::string word = EnumWord(v1::Job::State_Name(state));
    ASSIGN_OR_RETURN(const int64_t count, CountJobs(farm.database, state));
    view.insert({{word, rows[state]}, {word + "_count", count}, {"has_more_" + word, count > std::ssize(rows[state])}});
  }
  return absl::OkStatus();
}

void AddWorkers(const Farm& farm, View& view) {
  const v1::ListWorkersResponse all = WorkersNamed(farm, "");
  Views rows;
  for (const v1::Worker& worker : all.workers()) {
    if (rows.size() < kMostInOverview) rows.push_back(WorkerRow(worker));
  }
  view.insert({{"workers", rows},
               {"online_count", absl::c_count_if(all.workers(), std::mem_fn(&v1::Worker::online))},
               {"has_more_workers", all.workers_size() > std::ssize(rows)},
               {"has_slurm", farm.config.slurm.has_value()}});
}

}  // namespace

absl::StatusOr<HttpResponse> OverviewPage(const WebCall& call) {
  const Farm& farm = call.farm;
  ASSIGN_OR_RETURN(const v1::History history, ReadHistory(farm.database, absl::Now()));
  v1::ListJobsRequest latest;
  latest.set_page_size(5);
  for (const v1::Job::State state : {v1::Job::SUCCEEDED, v1::Job::FAILED}) latest.add_states(state);
  ASSIGN_OR_RETURN(const v1::ListJobsResponse ended, ListJobs(farm, latest));
  View view = {{"is_live", true},
               {"charts", Charts(history)},
               {"ended", JobRows(ended, farm.catalog)},
               {"built_count", history.all_time().builds()}};
  RETURN_IF_ERROR(AddActiveJobs(farm, view));
  AddWorkers(farm, view);
  return ShowPage(call, "overview", "Overview", std::move(view));
}

absl::StatusOr<HttpResponse> JobsPage(const WebCall& call) {
  absl::StatusOr<v1::ListJobsRequest> request = MessageFrom<v1::ListJobsRequest>(call.fields, call.farm.catalog);
  if (request.ok()) request->set_page_size(kJobsPerPage);
  const absl::StatusOr<v1::ListJobsResponse> page = request.ok() ? ListJobs(call.farm, *request) : request.status();
  Views states;
  for (const char* word : {"waiting", "running", "succeeded", "failed", "cancelled"})
    states.push_back({{"text", word}, {"is_chosen", FieldValue(call.fields, "state") == word}});
  View view = {{"is_live", true}, {"states", states}, {"problem", std::string(page.status().message())}};
  AddTyped(call.fields, view);
  if (page.ok()) view["jobs"] = JobRows(*page, call.farm.catalog);
  if (page.ok()) view["older"] = NextPageQuery(call.fields, page->next_page_token());
  return ShowPage(call, "jobs", "Jobs", std::move(view));
}

}  // namespace wheelfarm
