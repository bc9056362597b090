#include "worker/cache_relay/cache_health.h"

#include <algorithm>
#include <utility>

#include "common/base/backoff.h"

namespace wheelfarm {
namespace {

constexpr int kUptimePerBudget = 100;
constexpr int kMaxPauseFactor = 60;
constexpr double kMinBytesPerSecond = 256 << 10;

}  // namespace

absl::Duration CacheHealth::BudgetAt(absl::Time time) const {
  if (is_down_ || time < settled_until_) return wait_budget_;
  return std::min(max_wait_, wait_budget_ + (time - settled_until_) / kUptimePerBudget);
}

absl::Duration CacheHealth::CallTimeout(absl::Time now) const { return std::max(grace(), BudgetAt(now)); }

void CacheHealth::Charge(absl::Time from, absl::Time to) {
  from = std::max(from, settled_until_);
  if (to < from) return;
  if (BudgetAt(from) == max_wait_) unbudgeted_failures_ = 0;
  wait_budget_ = std::max(absl::ZeroDuration(), BudgetAt(from) - (to - from));
  settled_until_ = to;
}

void CacheHealth::RecordFailedCall(absl::Time start, absl::Time now) {
  if (is_down_) return;
  Charge(start, now);
  is_down_ = true;
  wait_until_ = now + wait_budget_;
  next_probe_ = now;
  if (wait_budget_ > absl::ZeroDuration()) return;
  next_probe_ += Backoff{.first = grace(), .max = kMaxPauseFactor * max_wait_}.After(++unbudgeted_failures_);
}

void CacheHealth::RecordProbe(bool answered, absl::Time now) {
  next_probe_ = now + (now < wait_until_ ? grace() / 5 : grace());
  if (!answered) return;
  Charge(settled_until_, now);
  is_down_ = false;
}

void StallDetector::Update(absl::Time now, int64_t own_bytes, int64_t all_bytes) {
  const auto moved = static_cast<double>(all_bytes - std::exchange(all_bytes_, all_bytes));
  const absl::Duration passed = now - std::exchange(last_update_, now);
  lag_ = std::max(absl::ZeroDuration(), lag_ + passed - absl::Seconds(moved / kMinBytesPerSecond));
  if (std::exchange(own_bytes_, own_bytes) != own_bytes) last_progress_ = now;
}

}  // namespace wheelfarm
