#pragma once

#include <absl/time/time.h>

#include <cstdint>

namespace wheelfarm {

// Decides how long a build may wait for a cache that is failing. It reads no clock. Not thread-safe.
//
// All calls share one allowance, which starts at `patience` and is earned back at a hundredth of the time that the
// cache is up. Time in failed calls, in slow ones and in outages is taken from it, once however many calls wait. While
// the cache is away only probes go to it, and calls are held for the rest of the allowance and then fail at once. With
// the allowance spent, each further failure doubles the pause before the next probe.
class CacheHealth {
 public:
  explicit CacheHealth(absl::Duration patience) : patience_(patience), allowance_(patience) {}

  bool is_away() const { return is_away_; }
  // These two have meaning while it is away.
  absl::Time hold_until() const { return hold_until_; }
  absl::Time next_probe() const { return next_probe_; }

  // What any call may take for free, besides the time for its bytes.
  absl::Duration grace() const { return patience_ / 10; }
  // How long a call may go without progress.
  absl::Duration CallTimeout(absl::Time now) const;

  void NoteSlowCall(absl::Duration lateness, absl::Time now) { Charge(now - lateness, now); }
  void NoteFailedCall(absl::Time start, absl::Time now);
  void NoteProbe(bool answered, absl::Time now);
  // Cuts short the pause before the next probe.
  void ProbeAt(absl::Time now) { next_probe_ = now; }

 private:
  absl::Duration AllowanceAt(absl::Time time) const;
  void Charge(absl::Time from, absl::Time to);

  const absl::Duration patience_;
  // As of settled_until_.
  absl::Duration allowance_;
  absl::Time settled_until_ = absl::UnixEpoch();
  absl::Duration pause_;
  bool is_away_ = false;
  absl::Time hold_until_;
  absl::Time next_probe_;
};

// Tells when a call has stalled or is only trickling. A call that is slow because others are filling the link has not.
class CallWatch {
 public:
  // `all_bytes` counts what all calls have moved so far, and `own_bytes` what this one has.
  CallWatch(absl::Duration timeout, absl::Time now, int64_t all_bytes)
      : timeout_(timeout), last_look_(now), last_progress_(now), all_bytes_(all_bytes) {}

  void Look(absl::Time now, int64_t own_bytes, int64_t all_bytes);
  // How far it is behind the slowest rate that is worth having.
  absl::Duration lag() const { return lag_; }
  bool IsStuck(absl::Duration timeout) const { return lag_ > timeout || last_look_ - last_progress_ > timeout; }
  bool IsStuck() const { return IsStuck(timeout_); }

 private:
  const absl::Duration timeout_;
  absl::Time last_look_;
  absl::Time last_progress_;
  absl::Duration lag_;
  int64_t own_bytes_ = 0;
  int64_t all_bytes_;
};

}  // namespace wheelfarm
