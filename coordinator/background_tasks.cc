// The coordinator's periodic work.
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "coordinator/api/webhook.h"
#include "coordinator/execution/cluster_helper.h"
#include "coordinator/maintenance/database_identity.h"
#include "coordinator/services.h"
#include "coordinator/submit/gpu_checks.h"
#include "coordinator/wheelhouse/order_keeper.h"

namespace wheelfarm {
namespace {

// Runs `work` every second until `stop`, and logs each new error.
void EverySecond(const CancellationToken& stop, absl::FunctionRef<absl::Status(int64_t seconds)> work) {
  absl::Status last;
  for (int64_t seconds = 0; !stop.Wait(absl::Seconds(1)); ++seconds) {
    const absl::Status status = work(seconds);
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
}

void RunSchedulerTicks(Scheduler& scheduler, Database& database, RateLimiter& limiter, BazelCache& cache,
                       const CancellationToken& stop) {
  GpuChecks gpu_checks(database, scheduler, SteadyNow);
  EverySecond(stop, [&](int64_t /*seconds*/) {
    limiter.Tick();
    absl::Status status = scheduler.Tick();
    status.Update(gpu_checks.Tick());
    status.Update(cache.Maintain());
    return status;
  });
  scheduler.Tick().IgnoreError();  // It saves the workers that came in the last second.
}

void AssignHelpers(HelperPool& helpers, const QueueReader& queue, const std::optional<ClusterConfig>& cluster,
                   RateLimiter& limiter, const CancellationToken& stop) {
  while (!stop.Wait(absl::Milliseconds(200))) {
    limiter.Tick();
    helpers.Tick([&] {
      std::vector<v1::Worker> workers = queue.AvailableHelpers();
      if (cluster) workers.push_back(ClusterHelper::Describe(*cluster));
      return workers;
    });
  }
}

// This has its own thread, since compressing a large log takes longer than a lease can wait.
void RunFileMaintenance(const fs::path& state, Database& database, LogStore& logs, LayerStore& layers,
                        const JoinCommand& join_command, const CancellationToken& stop) {
  EverySecond(stop, [&](int64_t seconds) {
    absl::Status status = UpdateIdentityFile(state, database);
    status.Update(logs.ArchiveEnded(stop));
    status.Update(join_command.WriteCommands());
    if (seconds % 60 == 0) status.Update(layers.Evict());
    return status;
  });
}

void WatchTokens(Tokens& tokens, const TokenService& service, const CancellationToken& stop) {
  absl::Time checked = absl::InfinitePast();
  EverySecond(stop, [&](int64_t seconds) {
    const absl::Time now = absl::Now();
    absl::Status status = service.EndExpired(std::exchange(checked, now), now);
    if (seconds % 60 == 59) status.Update(tokens.SaveUses());
    return status;
  });
}

// The first run is an hour after the start, so that an administrator who has changed the retention can try a dry run.
void CollectGarbageHourly(StoreMaintenance& maintenance, Database& database, const CancellationToken& stop) {
  while (!stop.Wait(absl::Hours(1))) {
    const absl::StatusOr<v1::CollectGarbageResponse> collected = maintenance.CollectGarbage(/*dry_run=*/false);
    if (!collected.ok()) {
      spdlog::warn("no garbage was collected: {}", std::string(collected.status().message()));
      continue;
    }
    for (const auto& item : collected->items()) spdlog::info("removed {}: {}", item.name(), item.reason());
    if (collected->items().empty()) continue;
    const AuditEvent audit_event{{}, "gc", absl::StrCat(collected->items_size(), " files of the store")};
    database.Write([&](Sqlite& sqlite) { return AppendAuditEvent(sqlite, audit_event, absl::Now()); }).IgnoreError();
  }
}

}  // namespace

void RunBackgroundTasks(Services& services, const JoinCommand& join_command, SlurmPool* slurm) {
  const CoordinatorConfig& config = services.config;
  const CancellationToken& stop = services.stop;
  Database& database = services.database;
  std::vector<std::jthread> threads;
  threads.emplace_back([&] { CollectGarbageHourly(services.maintenance, database, stop); });
  threads.emplace_back([&] {
    RunFileMaintenance(services.state_directory, database, services.logs, services.layers, join_command, stop);
  });
  threads.emplace_back([&] {
    AssignHelpers(services.helpers, services.scheduler.reader(), config.cluster, services.reapi_limiter, stop);
  });
  threads.emplace_back([&] { WatchTokens(services.tokens, services.token_service, stop); });
  threads.emplace_back([&] {
    OrderKeeper keeper({services.catalog, database, services.lab, services.scheduler, services.submitter,
                        services.matcher, services.machine_index, services.cell_plans, services.coverage},
                       stop);
    EverySecond(stop, [&](int64_t /*seconds*/) { return keeper.Tick(); });
  });
  if (config.cluster) {
    threads.emplace_back(
        [&] { ClusterHelper(*config.cluster, services.helpers, services.actions, services.cache).Run(stop); });
  }
  if (config.webhook) {
    threads.emplace_back(
        [&] { WebhookSender(*config.webhook, services.site.public_url, database, services.wheels).Run(stop); });
  }
  if (slurm != nullptr) {
    threads.emplace_back([&] {
      while (!stop.Wait(absl::Seconds(config.slurm->poll_seconds))) slurm->Tick(SteadyNow());
    });
  }
  RunSchedulerTicks(services.scheduler, database, services.limiter, services.cache, stop);
}

}  // namespace wheelfarm
