#include "worker/sandbox/disk_watch.h"

#include "common/base/clock.h"
#include "common/machine/probe.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kGlance = absl::Milliseconds(250);
// Others may free what the directory takes, so the disk's own figure is not relied on for longer than this.
constexpr absl::Duration kMaxTrust = absl::Minutes(1);
// Measuring takes at most one part in so many of the time: as a rule, and when the limit may be near.
constexpr int kUsualRest = 100;
constexpr int kShortRest = 10;

}  // namespace

DiskWatch::DiskWatch(fs::path directory, int64_t max_mb)
    : directory_(std::move(directory)), max_mb_(max_mb), watcher_([this] { Watch(); }) {}

DiskWatch::~DiskWatch() {
  ending_.Cancel();
  watcher_.join();
}

void DiskWatch::Watch() {
  int64_t used_mb = 0;
  int64_t free_then_mb = FreeDiskMb(directory_);
  absl::Time measured = SteadyNow();
  absl::Duration cost;
  while (!is_over_ && !ending_.Wait(kGlance)) {
    const absl::Time now = SteadyNow();
    const int64_t free_mb = FreeDiskMb(directory_);
    const bool may_be_over = used_mb + free_then_mb - free_mb > max_mb_;
    if (now - measured < (may_be_over ? kShortRest * cost : std::max(kMaxTrust, kUsualRest * cost))) continue;
    used_mb = DiskUse(directory_) >> 20;
    free_then_mb = free_mb;
    measured = SteadyNow();
    cost = measured - now;
    is_over_ = used_mb > max_mb_;
  }
}

}  // namespace wheelfarm
