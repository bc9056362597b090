// The composition root. Only the files of this folder can include it, so no library depends on the whole.
#pragma once

#include "coordinator/api/queries.h"
#include "coordinator/api/token_service.h"
#include "coordinator/auth/join_command.h"
#include "coordinator/auth/upload_quota.h"
#include "coordinator/autoscale/slurm_pool.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/config/config.h"
#include "coordinator/dashboard/templates.h"
#include "coordinator/events/attempt_grants.h"
#include "coordinator/events/job_events.h"
#include "coordinator/events/job_watchers.h"
#include "coordinator/execution/helper_pool.h"
#include "coordinator/http/router.h"
#include "coordinator/install/installer.h"
#include "coordinator/install/program_archive.h"
#include "coordinator/maintenance/store_maintenance.h"
#include "coordinator/rpc/server.h"
#include "coordinator/submit/submitter.h"
#include "coordinator/wheelhouse/coverage.h"
#include "coordinator/wheelhouse/machine_index.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {

// The parts of a running coordinator, each declared after those that it uses. All are thread-safe, and outlive both
// servers.
struct Services {
  const CoordinatorConfig& config;
  const Catalog& catalog;
  const fs::path state_directory;
  const Site site;
  // It is cancelled when the coordinator is to stop, or to start again with new settings.
  const CancellationToken& stop;
  Sessions& sessions;
  ProgramArchive& archive;
  Database& database;
  Tokens& tokens;
  const BlobStore& blobs;
  LogStore& logs;
  LayerStore& layers;
  BazelCache& cache;
  const CacheGrants& cache_grants;
  Scheduler& scheduler;
  const JobEvents& events;
  JobWatchers& watchers;
  ActionQueue& actions;
  HelperPool& helpers;
  LabRegistry& lab;

  RateLimiter limiter{config.call_limits, SteadyNow};
  RateLimiter reapi_limiter{
      {.per_second = 1'000'000, .at_once = 2 * ActionQueue::kMaxActionsOfBuild, .stall = config.call_limits.stall},
      SteadyNow};
  UploadQuota uploads{database, config.upload_mb_per_day << 20};
  StoreMaintenance maintenance{{state_directory, database, blobs, logs, layers}, config.retention, absl::Now};
  const WheelRepository wheels{
      {site.public_url, config.require_gpu_check}, catalog, database, blobs, scheduler.reader(), tokens};
  const JobQueries jobs{catalog, database, scheduler.reader(), wheels};
  const FarmPlanner planner{catalog, database, layers, scheduler.reader(), lab};
  const Submitter submitter{config.source_policy, database, blobs, scheduler, planner, wheels, stop};
  WheelMatcher matcher{catalog, database, wheels};
  MachineIndex machine_index{database, lab, matcher};
  PlanCache cell_plans{planner, scheduler.reader()};
  CoverageTable coverage{catalog, database, lab, wheels, matcher, cell_plans};
  const TokenService token_service{site.public_url, site.ca_pem, tokens, limiter, scheduler};
};

// These two are in routes.cc.
Router MakeRouter(Services& services, const DashboardFiles& files, const v1::FarmInfo& info,
                  const Installer& installer);
void AddRpcMethods(Services& services, const RpcServices& rpc);

// Runs the coordinator's periodic work until it stops. `slurm` may be null. It is in background_tasks.cc.
void RunBackgroundTasks(Services& services, const JoinCommand& join_command, SlurmPool* slurm);

}  // namespace wheelfarm
