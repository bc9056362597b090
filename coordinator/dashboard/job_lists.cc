// The overview, and the list of all jobs.
#include <absl/algorithm/container.h>

#include "common/base/text.h"
#include "common/format/format.h"
#include "coordinator/api/queries.h"
#include "coordinator/dashboard/charts.h"
#include "coordinator/dashboard/frame.h"
#include "coordinator/dashboard/links.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/request_form.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/db/build_records.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxInOverview = 12;
constexpr int kMaxFinished = 5;
constexpr int kJobsPerPage = 50;

Views JobRows(const v1::ListJobsResponse& page, const Catalog& catalog) {
  Views rows;
  for (const v1::Job& job : page.jobs()) rows.push_back(JobRow(job, catalog));
  return rows;
}

absl::Status AddActiveJobs(const Services& farm, View& view) {
  std::map<v1::Job::State, Views> rows;
  for (const v1::Job& job : farm.scheduler.HeadOfQueue(kMaxInOverview))
    rows[job.state()].push_back(JobRow(job, farm.catalog));
  for (const v1::Job::State state : {v1::Job::RUNNING, v1::Job::WAITING}) {
    const std::string word = EnumWord(v1::Job::State_Name(state));
    ASSIGN_OR_RETURN(const int64_t count, CountJobs(farm.database, state));
    view.insert({{word, rows[state]}, {word + "_count", count}, {"has_more_" + word, count > std::ssize(rows[state])}});
  }
  return absl::OkStatus();
}

void AddWorkers(const Services& farm, View& view) {
  v1::ListWorkersResponse all = WorkersNamed(farm, "");
  // There is room for few, so those that need attention come first, and then the busy ones.
  const auto turn = [](const v1::Worker& worker) {
    return std::tuple(worker.online(), !worker.has_hold(), worker.shares().empty());
  };
  absl::c_stable_sort(*all.mutable_workers(), [&](const auto& a, const auto& b) { return turn(a) < turn(b); });
  const int64_t online = absl::c_count_if(all.workers(), std::mem_fn(&v1::Worker::online));
  Views rows;
  for (const v1::Worker& worker : all.workers()) {
    if (rows.size() < kMaxInOverview) rows.push_back(WorkerRow(worker));
  }
  view.insert({{"workers", rows},
               {"online_count", online},
               {"is_one_online", online == 1},
               {"worker_count", all.workers_size()},
               {"has_more_workers", all.workers_size() > std::ssize(rows)},
               {"has_slurm", farm.config.slurm.has_value()}});
}

absl::Status AddJobs(const WebCall& call, View& view) {
  ASSIGN_OR_RETURN(auto request, MessageFrom<v1::ListJobsRequest>(Without(call.fields, {"newer"}), call.farm.catalog));
  request.set_page_size(kJobsPerPage);
  ASSIGN_OR_RETURN(const v1::ListJobsResponse page, ListJobs(call.farm, call.caller, request));
  view["jobs"] = JobRows(page, call.farm.catalog);
  AddPaging(call.fields, page.next_page_token(), view);
  std::vector<v1::Job::State> states;
  states.reserve(request.states_size());
  for (int index = 0; index < request.states_size(); ++index) states.push_back(request.states(index));
  ASSIGN_OR_RETURN(const SqlFilter filter, FilterSpecs(request.filter(), call.farm.catalog));
  ASSIGN_OR_RETURN(const PageOfNumbers all,
                   ListJobIds(call.farm.database, states, request.user(), filter, {.size = 1000}));
  view["count"] = (all.next_token.empty() ? "" : "Over ") + FormatCount(std::ssize(all.numbers), "job");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HttpResponse> OverviewPage(const WebCall& call) {
  const Services& farm = call.farm;
  ASSIGN_OR_RETURN(const v1::History history, ReadHistory(farm.database, absl::Now()));
  ASSIGN_OR_RETURN(const std::vector<int64_t> ids, LastFinishedJobIds(farm.database, kMaxFinished));
  v1::ListJobsResponse ended;
  for (const int64_t id : ids) {
    ASSIGN_OR_RETURN(*ended.add_jobs(), GetJob(farm, call.caller, id));
  }
  View view = {{"is_live", true},
               {"charts", Charts(history)},
               {"ended", JobRows(ended, farm.catalog)},
               {"is_one_built", history.all_time().builds() == 1},
               {"built_count", history.all_time().builds()}};
  RETURN_IF_ERROR(AddActiveJobs(farm, view));
  AddWorkers(farm, view);
  return ShowPage(call, "overview", "Overview", std::move(view));
}

absl::StatusOr<HttpResponse> JobsPage(const WebCall& call) {
  Views states;
  for (const char* word : {"waiting", "running", "succeeded", "failed", "cancelled"})
    states.push_back({{"text", word}, {"is_chosen", FieldValue(call.fields, "state") == word}});
  View view = {{"is_live", true}, {"states", states}};
  const absl::Status listed = AddJobs(call, view);
  view["problem"] = Sentence(InFormWords(std::string(listed.message())));
  AddTyped(call.fields, view);
  return ShowPage(call, "jobs", "Jobs", std::move(view));
}

}  // namespace wheelfarm
