#include "worker/store/housekeeper.h"

#include <absl/time/clock.h>

#include "common/base/clock.h"
#include "common/machine/probe.h"
#include "worker/store/failed_attempts.h"
#include "worker/toolchain/parts_folder.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kBetweenRounds = absl::Minutes(1);
// These go with every Sync.
constexpr int kMaxWarm = 256;
constexpr std::size_t kWarmDigits = 12;
constexpr int64_t kNoLimitMb = int64_t{1} << 40;

}  // namespace

Housekeeper::Housekeeper(const WorkerConfig& config, const Shelf& shelf, fs::path work_directory)
    : config_(config), shelf_(shelf), work_directory_(std::move(work_directory)) {
  MakeRound();
  watcher_ = std::thread([this] { Watch(); });
}

Housekeeper::~Housekeeper() {
  ending_.Cancel();
  watcher_.join();
}

void Housekeeper::Watch() {
  std::vector<fs::path> entries = ListOrEmpty(config_.parts);
  for (absl::Time last = SteadyNow(); !ending_.Wait(absl::Seconds(1));) {
    const bool same = std::exchange(entries, ListOrEmpty(config_.parts)) == entries;
    if (same && SteadyNow() - last < kBetweenRounds) continue;
    MakeRound();
    last = SteadyNow();
  }
}

void Housekeeper::MakeRound() {
  const std::lock_guard round(round_mutex_);
  const absl::Time now = absl::Now();
  int64_t failed_mb = 0;
  for (const FailedAttempt& attempt : FailedAttempt::List(work_directory_)) {
    if (attempt.time > now - config_.keep_failed || !attempt.Remove()) failed_mb += attempt.step.size_mb();
  }
  const Shelf::Inventory inventory = shelf_.Evict(config_.store_mb, now - config_.store_time);
  v1::Worker stock;
  for (const std::string& digest : inventory.digests) {
    if (stock.warm_size() < kMaxWarm) stock.add_warm(digest.substr(0, kWarmDigits));
  }
  for (const fs::path& entry : ListOrEmpty(config_.parts)) {
    if (std::optional<v1::Layer> layer = FolderLayer(entry)) *stock.add_folder() = *std::move(layer);
  }
  const std::lock_guard lock(stock_mutex_);
  stock_ = std::move(stock);
  reclaimable_mb_ = failed_mb + inventory.evictable_mb;
}

void Housekeeper::MakeRoom(int64_t free_mb, bool from_shelf) {
  const auto missing_mb = [&] { return free_mb - FreeDiskMb(work_directory_); };
  if (missing_mb() <= 0) return;
  {
    const std::lock_guard round(round_mutex_);
    for (const FailedAttempt& attempt : FailedAttempt::List(work_directory_)) {
      if (missing_mb() > 0) attempt.Remove();
    }
    if (from_shelf && missing_mb() > 0) {
      shelf_.Evict(std::max<int64_t>(0, shelf_.Evict(kNoLimitMb, absl::InfinitePast()).total_mb - missing_mb()),
                   absl::InfinitePast());
    }
  }
  MakeRound();
}

void Housekeeper::Describe(v1::Worker& worker) {
  const std::lock_guard lock(stock_mutex_);
  *worker.mutable_warm() = stock_.warm();
  *worker.mutable_folder() = stock_.folder();
  worker.mutable_machine()->set_free_disk_mb(FreeDiskMb(work_directory_) + reclaimable_mb_);
}

}  // namespace wheelfarm
