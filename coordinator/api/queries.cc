#include "coordinator/api/queries.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <set>

#include "common/base/status.h"
#include "common/spec/tree_archive.h"
#include "coordinator/artifacts/wheels.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/submit/farm_plan.h"

namespace wheelfarm {

absl::StatusOr<v1::PlanResponse> PlanOnFarm(const Services& farm, const v1::Request& request, PlanDetail detail) {
  return ResolveOnFarm(
      farm, request, [](const fs::path& tree) { return DigestTree(tree); }, detail);
}

absl::StatusOr<v1::Job> GetJob(const Services& farm, const Caller& caller, int64_t id) {
  ASSIGN_OR_RETURN(v1::Job job, farm.scheduler.GetJob(id));
  AddDerivedFields(farm, job);
  RETURN_IF_ERROR(Redact(farm.database, caller, job));
  return job;
}

absl::StatusOr<v1::ListJobsResponse> ListJobs(const Services& farm, const Caller& caller,
                                              const v1::ListJobsRequest& request) {
  std::set<v1::Job::State> states;
  for (const int state : request.states()) {
    if (!v1::Job::State_IsValid(state)) return absl::InvalidArgumentError(absl::StrCat(state, " is not a Job.State"));
    states.insert(static_cast<v1::Job::State>(state));
  }
  ASSIGN_OR_RETURN(const Page page, Page::FromRequest(request.page_size(), request.page_token()));
  ASSIGN_OR_RETURN(const SqlFilter filter, FilterSpecs(request.filter(), farm.catalog));
  ASSIGN_OR_RETURN(const PageOfNumbers ids,
                   ListJobIds(farm.database, {states.begin(), states.end()}, request.user(), filter, page));
  v1::ListJobsResponse response;
  for (const int64_t id : ids.numbers) {
    ASSIGN_OR_RETURN(v1::Job job, GetJob(farm, caller, id));
    if (states.empty() || states.contains(job.state())) *response.add_jobs() = std::move(job);  // It may have moved on.
  }
  response.set_next_page_token(ids.next_token);
  return response;
}

v1::ListWorkersResponse WorkersNamed(const Services& farm, const std::string& name) {
  std::vector<v1::Worker> workers = farm.scheduler.Workers();
  absl::c_stable_sort(workers, [](const auto& a, const auto& b) { return a.name() < b.name(); });
  v1::ListWorkersResponse response;
  for (v1::Worker& worker : workers) {
    if (name.empty() || worker.name() == name) *response.add_workers() = std::move(worker);
  }
  return response;
}

v1::ListLayersResponse ListLayers(const Services& farm) {
  v1::ListLayersResponse response;
  for (v1::StoredLayer& layer : farm.layers.List()) *response.add_layers() = std::move(layer);
  return response;
}

v1::ListTokensResponse ListTokens(const Services& farm) {
  v1::ListTokensResponse response;
  for (v1::Token& token : farm.tokens.List()) *response.add_tokens() = std::move(token);
  return response;
}

absl::Status CheckAttemptNumber(const v1::Job& job, int64_t number) {
  if (number >= 0 && number <= job.attempts_size()) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("job ", job.id(), " has no attempt ", number, "; 'wheelfarm status ", job.id(), "' lists them"));
}

}  // namespace wheelfarm
