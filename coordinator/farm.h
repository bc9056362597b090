#pragma once

#include <semaphore>
#include <string>

#include "common/base/stop_flag.h"
#include "common/spec/catalog.h"
#include "coordinator/access/calls.h"
#include "coordinator/access/sessions.h"
#include "coordinator/access/tokens.h"
#include "coordinator/access/uploads.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/config.h"
#include "coordinator/keeping/keeper.h"
#include "coordinator/news/job_events.h"
#include "coordinator/scheduler/dispatcher.h"
#include "coordinator/store/blob_store.h"
#include "coordinator/store/database.h"
#include "coordinator/store/layer_store.h"
#include "coordinator/store/log_store.h"

namespace wheelfarm {

// The parts that the gRPC and HTTP sides serve from. All are thread-safe and outlive both servers.
struct Farm {
  const CoordinatorConfig& config;
  const Catalog& catalog;
  Tokens& tokens;
  Calls& calls;
  Sessions& sessions;
  Uploads& uploads;
  Database& database;
  const BlobStore& blobs;
  LogStore& logs;
  LayerStore& layers;
  BazelCache& cache;
  CacheGrants& cache_grants;
  Dispatcher& dispatcher;
  Keeper& keeper;
  const JobEvents& events;
  // Raised when the coordinator is to stop, or to start again with new settings.
  const StopFlag& stop;
  std::string public_url;
  int http_port;
  // Inspecting an imported wheel takes every core and gigabytes of disk, so few may at once.
  mutable std::counting_semaphore<> inspections{2};
};

}  // namespace wheelfarm
