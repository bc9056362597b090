#include "coordinator/api/queries.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <set>

#include "common/base/status.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/job_records.h"

namespace wheelfarm {

absl::StatusOr<v1::Job> JobQueries::Get(const Caller& caller, int64_t id) const {
  ASSIGN_OR_RETURN(v1::Job job, queue_.GetJob(id));
  wheels_.AddDerivedFields(job);
  RETURN_IF_ERROR(Redact(database_, caller, job));
  return job;
}

absl::StatusOr<v1::ListJobsResponse> JobQueries::List(const Caller& caller, const v1::ListJobsRequest& request) const {
  std::set<v1::Job::State> states;
  for (const int state : request.states()) {
    if (!v1::Job::State_IsValid(state)) return absl::InvalidArgumentError(absl::StrCat(state, " is not a Job.State"));
    states.insert(static_cast<v1::Job::State>(state));
  }
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::FromRequest(request.page_size(), request.page_token()));
  ASSIGN_OR_RETURN(const SqlFilter filter, FilterSpecs(request.filter(), catalog_));
  ASSIGN_OR_RETURN(const RowIdPage ids,
                   ListJobIds(database_, {states.begin(), states.end()}, request.user(), filter, page));
  v1::ListJobsResponse response;
  for (const int64_t id : ids.row_ids) {
    ASSIGN_OR_RETURN(v1::Job job, Get(caller, id));
    if (states.empty() || states.contains(job.state()))
      *response.add_jobs() = std::move(job);  // The job may have changed its state since it was listed.
  }
  response.set_next_page_token(ids.next_token);
  return response;
}

v1::ListWorkersResponse ListWorkers(const QueueReader& queue, const std::string& name) {
  std::vector<v1::Worker> workers = queue.Workers();
  absl::c_stable_sort(workers, [](const auto& a, const auto& b) { return a.name() < b.name(); });
  v1::ListWorkersResponse response;
  for (v1::Worker& worker : workers) {
    if (name.empty() || worker.name() == name) *response.add_workers() = std::move(worker);
  }
  return response;
}

v1::ListLayersResponse ListLayers(LayerStore& layers) {
  v1::ListLayersResponse response;
  for (v1::StoredLayer& layer : layers.List()) *response.add_layers() = std::move(layer);
  return response;
}

absl::StatusOr<v1::DiskUsageResponse> ReadDiskUsage(const StoreMaintenance& maintenance, const BazelCache& cache) {
  const EntryStore::Usage usage = cache.usage();
  return maintenance.DiskUsage(usage.entries, usage.bytes);
}

absl::Status CheckAttemptNumber(const v1::Job& job, int64_t number) {
  if (number >= 0 && number <= job.attempts_size()) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("job ", job.id(), " has no attempt ", number, "; 'wheelfarm status ", job.id(), "' lists them"));
}

}  // namespace wheelfarm
