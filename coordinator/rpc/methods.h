// Each function adds a group of RPCs to a service. What it is given must outlive the server.
#pragma once

#include "coordinator/api/queries.h"
#include "coordinator/api/token_service.h"
#include "coordinator/auth/upload_quota.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/config/config.h"
#include "coordinator/events/job_watchers.h"
#include "coordinator/execution/helper_pool.h"
#include "coordinator/maintenance/store_maintenance.h"
#include "coordinator/rpc/reapi_access.h"
#include "coordinator/rpc/server.h"
#include "coordinator/submit/submitter.h"
#include "coordinator/wheelhouse/coverage.h"

namespace wheelfarm {

// These make up the Farm service of farm.proto.
void AddSubmitMethods(Service& service, const FarmPlanner& planner, const Submitter& submitter, Database& database);
void AddUploadMethods(Service& service, const SourcePolicy& source_policy, UploadQuota& uploads,
                      const BlobStore& blobs);
void AddJobMethods(Service& service, const JobQueries& jobs, Scheduler& scheduler, JobWatchers& watchers,
                   LogStore& logs, Database& database);
void AddWheelMethods(Service& service, const WheelRepository& wheels, const FarmPlanner& planner, Database& database);
void AddMaintenanceMethods(Service& service, StoreMaintenance& maintenance, const BazelCache& cache,
                           Database& database);
void AddLabMethods(Service& service, LabRegistry& lab, const CoverageTable& coverage);
void AddCacheMethods(Service& service, BazelCache& cache, bool cache_is_external, LayerStore& layers,
                     const QueueReader& queue, Database& database);
void AddAdministrationMethods(Service& service, Scheduler& scheduler, const TokenService& tokens, Database& database);

struct WorkerSettings {
  absl::Duration sync_interval;
  // Workers use the cache at this port of the coordinator, unless there is an external one.
  int http_port = 0;
  std::optional<ExternalCache> external_cache;
  // Whether builds may use helpers, and how many slots for compiles could be had besides those of the workers.
  bool has_helpers = false;
  int extra_helper_slots = 0;
  v1::LabTest lab_test;
};

// This makes up the Workers service of workers.proto.
void AddWorkerMethods(Service& service, Scheduler& scheduler, const BlobStore& blobs, LogStore& logs,
                      LayerStore& layers, HelperPool& helpers, const WorkerSettings& settings);

// This makes up the Helpers service of helpers.proto.
void AddHelperMethods(Service& service, HelperPool& helpers, ActionQueue& actions, BazelCache& cache);

// These make up the Remote Execution API.
void AddReapiCacheMethods(Service& service, const ReapiAccess& access);
void AddReapiExecutionMethods(Service& service, const ReapiAccess& access, ActionQueue& actions);

}  // namespace wheelfarm
