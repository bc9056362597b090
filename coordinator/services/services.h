#pragma once

#include <semaphore>
#include <string>

#include "common/base/cancellation.h"
#include "common/catalog/catalog.h"
#include "coordinator/auth/rate_limiter.h"
#include "coordinator/auth/sessions.h"
#include "coordinator/auth/tokens.h"
#include "coordinator/auth/upload_quota.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/config/config.h"
#include "coordinator/db/database.h"
#include "coordinator/events/job_events.h"
#include "coordinator/maintenance/store_maintenance.h"
#include "coordinator/scheduler/scheduler.h"
#include "coordinator/storage/blob_store.h"
#include "coordinator/storage/layer_store.h"
#include "coordinator/storage/log_store.h"

namespace wheelfarm {

// The parts that the gRPC and HTTP sides serve from. All are thread-safe and outlive both servers.
struct Services {
  const CoordinatorConfig& config;
  const Catalog& catalog;
  Tokens& tokens;
  RateLimiter& calls;
  Sessions& sessions;
  UploadQuota& uploads;
  Database& database;
  const BlobStore& blobs;
  LogStore& logs;
  LayerStore& layers;
  BazelCache& cache;
  CacheGrants& cache_grants;
  Scheduler& scheduler;
  StoreMaintenance& maintenance;
  const JobEvents& events;
  // Raised when the coordinator is to stop, or to start again with new settings.
  const CancellationToken& stop;
  std::string public_url;
  int http_port;
  // Inspecting an imported wheel takes every core and gigabytes of disk, so few may at once.
  mutable std::counting_semaphore<> inspections{2};
};

}  // namespace wheelfarm
