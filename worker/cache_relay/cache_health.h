#pragma once

#include <absl/time/time.h>

#include <cstdint>

namespace wheelfarm {

// Decides how long a build may wait for a failing cache. It reads no clock. It is not thread-safe.
//
// All calls share one wait budget, which starts at `max_wait` and is refilled at a hundredth of the time that the cache
// is up. Time spent in failed calls, slow calls and outages is charged to it, once however many calls wait. While the
// cache is down only probes are sent; calls wait for the rest of the budget and then fail at once. When the budget is
// empty, each further failure doubles the pause before the next probe.
class CacheHealth {
 public:
  explicit CacheHealth(absl::Duration max_wait) : max_wait_(max_wait), wait_budget_(max_wait) {}

  bool is_down() const { return is_down_; }
  // These two are meaningful only while the cache is down.
  absl::Time wait_until() const { return wait_until_; }
  absl::Time next_probe() const { return next_probe_; }

  // Returns how long any call may take without charge, besides the time for its bytes.
  absl::Duration grace() const { return max_wait_ / 10; }
  // Returns how long a call may go without progress.
  absl::Duration CallTimeout(absl::Time now) const;

  void RecordSlowCall(absl::Duration lateness, absl::Time now) { Charge(now - lateness, now); }
  void RecordFailedCall(absl::Time start, absl::Time now);
  void RecordProbe(bool answered, absl::Time now);
  // Cuts short the pause before the next probe.
  void ProbeAt(absl::Time now) { next_probe_ = now; }

 private:
  absl::Duration BudgetAt(absl::Time time) const;
  void Charge(absl::Time from, absl::Time to);

  const absl::Duration max_wait_;
  // This is the budget at the time `settled_until_`.
  absl::Duration wait_budget_;
  absl::Time settled_until_ = absl::UnixEpoch();
  // The failures with an empty budget, since the budget was last full.
  int unbudgeted_failures_ = 0;
  bool is_down_ = false;
  absl::Time wait_until_;
  absl::Time next_probe_;
};

// Detects a call that has stalled or is very slow. A call that is slow because other calls fill the network is not
// stalled. It is not thread-safe.
class StallDetector {
 public:
  // `all_bytes` counts what all calls have moved so far, and `own_bytes` what this one has.
  StallDetector(absl::Duration timeout, absl::Time now, int64_t all_bytes)
      : timeout_(timeout), last_update_(now), last_progress_(now), all_bytes_(all_bytes) {}

  void Update(absl::Time now, int64_t own_bytes, int64_t all_bytes);
  // Returns how far the call is behind the slowest useful rate.
  absl::Duration lag() const { return lag_; }
  bool IsStalled(absl::Duration timeout) const { return lag_ > timeout || last_update_ - last_progress_ > timeout; }
  bool IsStalled() const { return IsStalled(timeout_); }

 private:
  const absl::Duration timeout_;
  absl::Time last_update_;
  absl::Time last_progress_;
  absl::Duration lag_;
  int64_t own_bytes_ = 0;
  int64_t all_bytes_;
};

}  // namespace wheelfarm
