#include "coordinator/background_tasks.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "coordinator/maintenance/database_identity.h"
#include "coordinator/scheduler/gpu_checks.h"
#include "coordinator/webhook/webhook.h"

namespace wheelfarm {
namespace {

// Logs each new error of `work`.
void EverySecond(const CancellationToken& stop, absl::FunctionRef<absl::Status(int64_t seconds)> work) {
  absl::Status last;
  for (int64_t seconds = 0; !stop.Wait(absl::Seconds(1)); ++seconds) {
    const absl::Status status = work(seconds);
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
}

void RunSchedulerTicks(const Services& farm) {
  GpuChecks gpu_checks(farm.database, farm.scheduler, SteadyNow);
  EverySecond(farm.stop, [&](int64_t /*seconds*/) {
    farm.calls.Tick();
    absl::Status status = farm.scheduler.Tick();
    status.Update(gpu_checks.Tick());
    status.Update(farm.cache.Maintain());
    return status;
  });
  farm.scheduler.Tick().IgnoreError();  // It saves the workers that came in the last second.
}

// Compressing a large log takes longer than a lease can wait.
void RunFileMaintenance(const Services& farm, const fs::path& state, const JoinCommand& join_command) {
  EverySecond(farm.stop, [&](int64_t seconds) {
    absl::Status status = SaveIdentity(state, farm.database);
    status.Update(farm.logs.ArchiveEnded(farm.stop));
    status.Update(join_command.WriteCommand());
    if (seconds % 60 == 0) status.Update(farm.layers.Evict());
    return status;
  });
}

// Not at once, so that an administrator who has changed the retention can try a dry run first.
void CollectGarbageHourly(const Services& farm) {
  while (!farm.stop.Wait(absl::Hours(1))) {
    const absl::StatusOr<v1::CollectGarbageResponse> collected = farm.maintenance.CollectGarbage(/*dry_run=*/false);
    if (!collected.ok()) {
      spdlog::warn("no garbage was collected: {}", std::string(collected.status().message()));
      continue;
    }
    for (const auto& item : collected->items()) spdlog::info("removed {}: {}", item.name(), item.reason());
    if (collected->items().empty()) continue;
    const AuditEvent audit_event{{}, "gc", absl::StrCat(collected->items_size(), " files of the store")};
    farm.database.Write([&](Sqlite& sqlite) { return AppendAuditEvent(sqlite, audit_event, absl::Now()); })
        .IgnoreError();
  }
}

void KeepSlurmWorkers(const Services& farm, SlurmPool& slurm) {
  while (!farm.stop.Wait(absl::Seconds(farm.config.slurm->poll_seconds))) slurm.Tick(SteadyNow());
}

}  // namespace

void RunBackgroundTasks(const Services& farm, const fs::path& state, const JoinCommand& join_command,
                        SlurmPool* slurm) {
  std::vector<std::jthread> threads;
  threads.emplace_back([&] { CollectGarbageHourly(farm); });
  threads.emplace_back([&] { RunFileMaintenance(farm, state, join_command); });
  if (farm.config.webhook) threads.emplace_back([&] { RunWebhook(farm, *farm.config.webhook); });
  if (slurm != nullptr) threads.emplace_back([&] { KeepSlurmWorkers(farm, *slurm); });
  RunSchedulerTicks(farm);
}

}  // namespace wheelfarm
