#include "coordinator/chores.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "coordinator/keeping/own_database.h"
#include "coordinator/news/webhook.h"
#include "coordinator/scheduler/gpu_checks.h"

namespace wheelfarm {
namespace {

// Logs each new error of `work`.
void EverySecond(const StopFlag& stop, absl::FunctionRef<absl::Status(int64_t seconds)> work) {
  absl::Status last;
  for (int64_t seconds = 0; !stop.Wait(absl::Seconds(1)); ++seconds) {
    const absl::Status status = work(seconds);
    if (!status.ok() && status != last) spdlog::error("{}", std::string(status.message()));
    last = status;
  }
}

void KeepTime(const Farm& farm) {
  GpuChecks gpu_checks(farm.database, farm.dispatcher, SteadyNow);
  EverySecond(farm.stop, [&](int64_t /*seconds*/) {
    farm.calls.Tick();
    absl::Status status = farm.dispatcher.Tick();
    status.Update(gpu_checks.Tick());
    status.Update(farm.cache.Maintain());
    return status;
  });
  farm.dispatcher.Tick().IgnoreError();  // It saves the workers that came in the last second.
}

// Compressing a large log takes longer than a lease can wait.
void KeepFiles(const Farm& farm, const fs::path& state, const Joining& joining) {
  EverySecond(farm.stop, [&](int64_t seconds) {
    absl::Status status = SaveIdentity(state, farm.database);
    status.Update(farm.logs.ArchiveEnded(farm.stop));
    status.Update(joining.WriteCommand());
    if (seconds % 60 == 0) status.Update(farm.layers.Evict());
    return status;
  });
}

// Not at once, so that an administrator who has changed the retention can try a dry run first.
void CollectGarbageHourly(const Farm& farm) {
  while (!farm.stop.Wait(absl::Hours(1))) {
    const absl::StatusOr<v1::CollectGarbageResponse> collected = farm.keeper.CollectGarbage(/*dry_run=*/false);
    if (!collected.ok()) {
      spdlog::warn("no garbage was collected: {}", std::string(collected.status().message()));
      continue;
    }
    for (const auto& item : collected->items()) spdlog::info("removed {}: {}", item.name(), item.reason());
    if (collected->items().empty()) continue;
    const Deed deed{{}, "gc", absl::StrCat(collected->items_size(), " files of the store")};
    farm.database.Write([&](Sqlite& sqlite) { return RecordDone(sqlite, deed, absl::Now()); }).IgnoreError();
  }
}

void KeepSlurmWorkers(const Farm& farm, SlurmPool& slurm) {
  while (!farm.stop.Wait(absl::Seconds(farm.config.slurm->poll_seconds))) slurm.Tick(SteadyNow());
}

}  // namespace

void DoChores(const Farm& farm, const fs::path& state, const Joining& joining, SlurmPool* slurm) {
  std::vector<std::jthread> threads;
  threads.emplace_back([&] { CollectGarbageHourly(farm); });
  threads.emplace_back([&] { KeepFiles(farm, state, joining); });
  if (farm.config.webhook) threads.emplace_back([&] { RunWebhook(farm, *farm.config.webhook); });
  if (slurm != nullptr) threads.emplace_back([&] { KeepSlurmWorkers(farm, *slurm); });
  KeepTime(farm);
}

}  // namespace wheelfarm
