// The reads of jobs, workers, layers and the disk that gRPC and HTTP both serve, as farm.proto describes them.
#pragma once

#include <absl/status/statusor.h>

#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/maintenance/store_maintenance.h"
#include "coordinator/storage/layer_store.h"

namespace wheelfarm {

// Reads jobs as a caller may see them: with their wheels' derived fields, and without other users' code. It is
// thread-safe.
class JobQueries {
 public:
  JobQueries(const Catalog& catalog, Database& database, const QueueReader& queue, const WheelRepository& wheels)
      : catalog_(catalog), database_(database), queue_(queue), wheels_(wheels) {}

  absl::StatusOr<v1::Job> Get(const Caller& caller, int64_t id) const;
  absl::StatusOr<v1::ListJobsResponse> List(const Caller& caller, const v1::ListJobsRequest& request) const;

 private:
  const Catalog& catalog_;
  Database& database_;
  const QueueReader& queue_;
  const WheelRepository& wheels_;
};

// Lists the workers with that name, or all of them if it is empty, in the order of their names.
v1::ListWorkersResponse ListWorkers(const QueueReader& queue, const std::string& name = "");
v1::ListLayersResponse ListLayers(LayerStore& layers);
absl::StatusOr<v1::DiskUsageResponse> ReadDiskUsage(const StoreMaintenance& maintenance, const BazelCache& cache);

// Returns NOT_FOUND unless the job has that attempt, or `number` is 0, which means the latest.
absl::Status CheckAttemptNumber(const v1::Job& job, int64_t number);

}  // namespace wheelfarm
