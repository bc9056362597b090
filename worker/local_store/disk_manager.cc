#include "worker/local_store/disk_manager.h"

#include <absl/time/clock.h>

#include "common/base/clock.h"
#include "common/machine/probe.h"
#include "worker/local_store/failed_attempts.h"
#include "worker/local_store/parts_folder.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kSweepInterval = absl::Minutes(1);
// The list of warm layers is sent with every Sync, so it must stay small.
constexpr int kMaxWarm = 256;
constexpr std::size_t kWarmDigits = 12;
constexpr int64_t kNoLimitMb = int64_t{1} << 40;

}  // namespace

DiskManager::DiskManager(const LocalStore& store, Options options) : store_(store), options_(std::move(options)) {
  Sweep();
  watcher_ = std::thread([this] { Watch(); });
}

DiskManager::~DiskManager() {
  shutdown_.Cancel();
  watcher_.join();
}

void DiskManager::Watch() {
  std::vector<fs::path> entries = ListOrEmpty(options_.parts);
  for (absl::Time last = SteadyNow(); !shutdown_.Wait(absl::Seconds(1));) {
    const bool same = std::exchange(entries, ListOrEmpty(options_.parts)) == entries;
    if (same && SteadyNow() - last < kSweepInterval) continue;
    Sweep();
    last = SteadyNow();
  }
}

void DiskManager::Sweep() {
  const MutexLock sweep_lock(sweep_mutex_);
  const absl::Time now = absl::Now();
  int64_t failed_mb = 0;
  for (const FailedAttempt& attempt : FailedAttempt::List(options_.work_directory)) {
    if (attempt.time > now - options_.max_failed_age || !attempt.Remove()) failed_mb += attempt.step.size_mb();
  }
  const LocalStore::Inventory inventory = store_.Evict(options_.max_store_mb, now - options_.max_item_age);
  v1::Worker on_disk;
  for (const std::string& digest : inventory.digests) {
    if (on_disk.warm_size() < kMaxWarm) on_disk.add_warm(digest.substr(0, kWarmDigits));
  }
  for (const fs::path& entry : ListOrEmpty(options_.parts)) {
    if (std::optional<v1::Layer> layer = FolderLayer(entry)) *on_disk.add_folder() = *std::move(layer);
  }
  const MutexLock lock(mutex_);
  on_disk_ = std::move(on_disk);
  reclaimable_mb_ = failed_mb + inventory.evictable_mb;
}

void DiskManager::FreeSpace(int64_t free_mb, bool from_store) {
  const auto missing_mb = [&] { return free_mb - FreeDiskMb(options_.work_directory); };
  if (missing_mb() <= 0) return;
  {
    const MutexLock sweep_lock(sweep_mutex_);
    for (const FailedAttempt& attempt : FailedAttempt::List(options_.work_directory)) {
      if (missing_mb() > 0) attempt.Remove();
    }
    if (from_store && missing_mb() > 0) {
      store_.Evict(std::max<int64_t>(0, store_.Evict(kNoLimitMb, absl::InfinitePast()).total_mb - missing_mb()),
                   absl::InfinitePast());
    }
  }
  Sweep();
}

void DiskManager::Describe(v1::Worker& worker) {
  const MutexLock lock(mutex_);
  *worker.mutable_warm() = on_disk_.warm();
  *worker.mutable_folder() = on_disk_.folder();
  worker.mutable_machine()->set_free_disk_mb(FreeDiskMb(options_.work_directory) + reclaimable_mb_);
}

}  // namespace wheelfarm
