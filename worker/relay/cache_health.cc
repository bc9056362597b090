#include "worker/relay/cache_health.h"

#include <algorithm>
#include <utility>

namespace wheelfarm {
namespace {

constexpr int kUptimePerAllowance = 100;
constexpr int kPatiencesInLongestPause = 60;
constexpr double kMinBytesPerSecond = 256 << 10;

}  // namespace

absl::Duration CacheHealth::AllowanceAt(absl::Time time) const {
  if (is_away_ || time < settled_until_) return allowance_;
  return std::min(patience_, allowance_ + (time - settled_until_) / kUptimePerAllowance);
}

absl::Duration CacheHealth::CallTimeout(absl::Time now) const { return std::max(grace(), AllowanceAt(now)); }

void CacheHealth::Charge(absl::Time from, absl::Time to) {
  from = std::max(from, settled_until_);
  if (to < from) return;
  if (AllowanceAt(from) == patience_) pause_ = absl::ZeroDuration();
  allowance_ = std::max(absl::ZeroDuration(), AllowanceAt(from) - (to - from));
  settled_until_ = to;
}

void CacheHealth::NoteFailedCall(absl::Time start, absl::Time now) {
  if (is_away_) return;
  Charge(start, now);
  is_away_ = true;
  hold_until_ = now + allowance_;
  next_probe_ = now;
  if (allowance_ > absl::ZeroDuration()) return;
  pause_ = std::clamp(2 * pause_, grace(), kPatiencesInLongestPause * patience_);
  next_probe_ += pause_;
}

void CacheHealth::NoteProbe(bool answered, absl::Time now) {
  next_probe_ = now + (now < hold_until_ ? grace() / 5 : grace());
  if (!answered) return;
  Charge(settled_until_, now);
  is_away_ = false;
}

void CallWatch::Look(absl::Time now, int64_t own_bytes, int64_t all_bytes) {
  const auto moved = static_cast<double>(all_bytes - std::exchange(all_bytes_, all_bytes));
  const absl::Duration passed = now - std::exchange(last_look_, now);
  lag_ = std::max(absl::ZeroDuration(), lag_ + passed - absl::Seconds(moved / kMinBytesPerSecond));
  if (std::exchange(own_bytes_, own_bytes) != own_bytes) last_progress_ = now;
}

}  // namespace wheelfarm
